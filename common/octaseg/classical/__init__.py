"""Training-free methods. Each returns a score per pixel, which is positive inside its mask.

Input intensities are from 0 to 1. Lengths are in pixels and suit a 3 mm scan of about 304 px, the bundles' grid.
scikit-image is imported on first use, so that the thresholds work without the `train` extra.
"""

from .faz import diaz_faz, snake_faz
from .thresholds import local_mean, otsu
from .vessels import frangi

__all__ = ["diaz_faz", "frangi", "local_mean", "otsu", "snake_faz"]
