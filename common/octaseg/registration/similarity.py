"""Similarity of scans, measured on a band-pass image that is invariant to brightness, contrast and shadows."""

from collections.abc import Sequence

import cv2
import numpy as np

from ..core.arrays import Pixels
from .fields import resize_array

Band = tuple[float, float]  # the sigmas of a difference of Gaussians, in pixels

SCORING_BAND = (0.7, 5.8)
DUPLICATE_CORRELATION = 0.95  # JPEG at quality 30 scores higher; repeats, whose noise is independent, score lower


def apply_band_pass(pixels: Pixels, band: Band = SCORING_BAND) -> Pixels:
    """The difference of Gaussians, divided by its local root mean square."""
    fine_sigma, coarse_sigma = band
    normalised = (pixels - pixels.mean()) / (np.ptp(pixels) or 1)
    filtered = _blur_image(normalised, fine_sigma) - _blur_image(normalised, coarse_sigma)
    power = _blur_image(filtered**2, coarse_sigma)
    return filtered / np.sqrt(power + 0.01 * power.mean() + 1e-10)  # the offset keeps constant regions near 0


def compute_repeat_detail(pixels: Pixels) -> Pixels:
    """The band-pass filter of repeat correlation: Gaussians of 0.5 and 5 px, over the local RMS within 12 px."""
    filtered = _blur_image(pixels, 0.5) - _blur_image(pixels, 5.0)
    power = _blur_image(filtered**2, 12.0)
    return filtered / np.sqrt(power + 1e-3 * power.mean() + 1e-12)


def compute_correlation(first: Pixels, second: Pixels) -> float:
    """Pearson's r; 0 if either array is empty or constant."""
    if first.size == 0 or np.ptp(first) == 0 or np.ptp(second) == 0:
        return 0.0
    return float(np.corrcoef(first.ravel(), second.ravel())[0, 1])


def group_duplicates(images: Sequence[Pixels]) -> list[list[int]]:
    """The indices of `images`, grouped by acquisition. A duplicate may differ in size, encoding or contrast."""
    groups: list[tuple[Pixels, list[int]]] = []
    for index, image in enumerate(images):
        descriptor = apply_band_pass(resize_array(image, (256, 256))).ravel()
        descriptor /= np.linalg.norm(descriptor) or 1
        for group_descriptor, indices in groups:
            if descriptor @ group_descriptor >= DUPLICATE_CORRELATION:
                indices.append(index)
                break
        else:
            groups.append((descriptor, [index]))
    return [indices for _, indices in groups]


def _blur_image(pixels: Pixels, sigma: float) -> Pixels:
    return np.asarray(cv2.GaussianBlur(pixels, (0, 0), sigma, borderType=cv2.BORDER_REFLECT), np.float32)
