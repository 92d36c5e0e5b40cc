"""`octaseg average`: one image from the registered repeats of an eye."""
