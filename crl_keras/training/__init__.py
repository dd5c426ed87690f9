"""One loop, run over a method's phases."""
