"""Types, errors and file primitives that every other layer uses."""
