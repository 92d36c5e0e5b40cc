"""Small ungradable regions that a second scan shows to be non-perfusion rather than shadow.

In one scan the two look alike. But an opacity lies out of focus, so its shadow has a soft edge, and the vessels of
the other scan remain faintly visible in it.
"""

import cv2
import numpy as np

from ...core.arrays import Mask, Pixels
from ...registration.similarity import apply_band_pass, compute_correlation

AREA_RANGE_MM2 = (0.02, 0.3)
MAX_SIGNAL_RATIO = 0.5  # inside the island, relative to its surroundings
MIN_EDGE_STEP = 0.85  # the fraction of the signal loss that occurs between the two edge bands
MAX_CORRELATION = 0.3
RATIO_SIGMA_MM, EDGE_BAND_MM, SURROUNDING_BAND_MM = 0.03, (0.015, 0.06), (0.15, 0.3)


def find_nonperfused_islands(
    pixels: Pixels, other_pixels: Pixels, *, ungradable: Mask, comparable: Mask, spacing_mm: tuple[float, float]
) -> Mask:
    """The components of `ungradable` that qualify. `other_pixels` is aligned, and usable where `comparable` is set."""
    pixel_size_mm, islands = float(np.sqrt(np.prod(spacing_mm))), np.zeros_like(ungradable)
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(ungradable.astype(np.uint8))
    areas_mm2 = statistics[:, cv2.CC_STAT_AREA] * pixel_size_mm**2
    for label in np.flatnonzero((areas_mm2 > AREA_RANGE_MM2[0]) & (areas_mm2 < AREA_RANGE_MM2[1])):
        island = labels == label
        if (
            label
            and comparable[island].mean() > 0.9
            and _has_sharp_signal_loss(pixels * comparable, other_pixels * comparable, island, pixel_size_mm)
            and compute_correlation(*(apply_band_pass(each)[island] for each in (pixels, other_pixels)))
            < MAX_CORRELATION
        ):
            islands |= island
    return islands


def _has_sharp_signal_loss(pixels: Pixels, other_pixels: Pixels, island: Mask, pixel_size_mm: float) -> bool:
    def select_band(region: Mask, band_mm: tuple[float, float]) -> Mask:
        distances_mm = cv2.distanceTransform((~region).view(np.uint8), cv2.DIST_L2, 3) * pixel_size_mm
        return (distances_mm > band_mm[0]) & (distances_mm < band_mm[1])

    def compute_ratio(region: Mask) -> float:
        return float(pixels[region].sum() / (other_pixels[region].sum() or np.nan))

    inner_ratio, outer_ratio = compute_ratio(island), compute_ratio(select_band(island, SURROUNDING_BAND_MM))
    if not inner_ratio < MAX_SIGNAL_RATIO * outer_ratio:
        return False
    # The check's outline is coarse, so the edge is located where half of the signal is lost.
    blurred, other = (cv2.GaussianBlur(each, (0, 0), RATIO_SIGMA_MM / pixel_size_mm) for each in (pixels, other_pixels))
    is_dark = (blurred < other * (inner_ratio + outer_ratio) / 2) & select_band(island, (-1, SURROUNDING_BAND_MM[0]))
    labels = cv2.connectedComponents(is_dark.view(np.uint8))[1]
    patch = is_dark & np.isin(labels, labels[island & is_dark])
    step = compute_ratio(select_band(patch, EDGE_BAND_MM)) - compute_ratio(select_band(~patch, EDGE_BAND_MM))
    return step > MIN_EDGE_STEP * (outer_ratio - inner_ratio)
