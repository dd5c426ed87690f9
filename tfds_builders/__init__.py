"""One TFDS builder for each regime."""
