"""Registration of scans of one eye, with NumPy and OpenCV."""

from .engine import register
from .pairs import MIN_CORRELATION, Pair, RegisteredPairs, register_repeats
from .warp import Registration

__all__ = ["MIN_CORRELATION", "Pair", "RegisteredPairs", "Registration", "register", "register_repeats"]
