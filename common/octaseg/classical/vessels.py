"""Vessel segmentation by a ridge filter."""

from collections.abc import Sequence

import numpy as np

from ..core.arrays import Pixels
from .thresholds import otsu


def frangi(pixels: Pixels, *, sigmas: Sequence[float] = (0.6, 1, 2), power: float = 0.4) -> Pixels:
    """Otsu's threshold on the vesselness of Frangi et al. (MICCAI 1998). A `power` below 1 amplifies capillaries."""
    from skimage import filters

    if not np.ptp(pixels):
        return np.zeros_like(pixels)
    return otsu(filters.frangi(pixels, sigmas=sigmas, black_ridges=False) ** power)
