"""Where one of two aligned scans lacks the fine structure of the other.

A segmenter can draw capillaries into the featureless grey of non-perfused tissue. The other scan exposes that: the
contrast is gone, and what remains does not correlate with it. A shadow lowers only the contrast.
"""

import numpy as np

from ...core.arrays import Mask, Pixels
from ...registration.similarity import apply_band_pass
from .perfusion import DENSITY_SIGMA_MM, blur_image

CAPILLARY_BAND_MM = (0.007, 0.03)  # the sigmas of a difference of Gaussians
MAX_CONTRAST_RATIO, MAX_CORRELATION = 0.4, 0.2


def find_featureless_regions(
    first: Pixels, second: Pixels, *, region: Mask, spacing_mm: tuple[float, float]
) -> tuple[Mask, Mask]:
    """One mask for each scan. Contrast is taken relative to its median ratio in `region`."""

    def compute_contrast(pixels: Pixels) -> Pixels:
        fine, coarse = (blur_image(pixels, sigma_mm, spacing_mm) for sigma_mm in CAPILLARY_BAND_MM)
        return blur_image(np.abs(fine - coarse), CAPILLARY_BAND_MM[1], spacing_mm) + 1e-6

    ratio = compute_contrast(second) / compute_contrast(first)
    ratio /= np.median(ratio[region])
    x, y = apply_band_pass(first), apply_band_pass(second)
    xy, xx, yy = (blur_image(product, DENSITY_SIGMA_MM, spacing_mm) for product in (x * y, x * x, y * y))
    is_uncorrelated = xy < MAX_CORRELATION * np.sqrt(xx * yy + 1e-9)
    return is_uncorrelated & (ratio > 1 / MAX_CONTRAST_RATIO), is_uncorrelated & (ratio < MAX_CONTRAST_RATIO)
