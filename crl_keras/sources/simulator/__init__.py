"""The benchmark scene, the poses it is put in, and two ways to draw it."""
