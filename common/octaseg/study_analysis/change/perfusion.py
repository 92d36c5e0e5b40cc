"""Patches in which perfusion was lost or gained between two aligned vessel masks."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from ...core.arrays import Mask, Pixels

LOSS, GAIN = "largest_perfusion_loss_mm2", "largest_perfusion_gain_mm2"
MIN_PATCH_AREA_MM2 = 0.02  # about three intercapillary gaps
DENSITY_SIGMA_MM = 0.045  # about the distance between capillaries, so that a misplaced one has no effect
MAX_DENSITY_RATIO, MIN_DENSITY_DIFFERENCE = 0.4, 0.2
MIN_WINDOW_COVERAGE = 0.3


@dataclass(frozen=True)
class Patches:
    labels: NDArray[np.int32]  # 0 outside the patches
    areas_mm2: NDArray[np.float64]  # by label

    @property
    def largest_area_mm2(self) -> float:
        return float(self.areas_mm2.max())

    def select_larger(self, area_mm2: float) -> Mask:
        return (self.areas_mm2 > area_mm2)[self.labels]


def find_perfusion_changes(
    baseline: Pixels, followup: Pixels, *, region: Mask, large_vessels: Mask, spacing_mm: tuple[float, float]
) -> dict[str, Patches]:
    """The patches of LOSS and GAIN in `region`, where the local capillary density changes by a large factor.

    Large vessels are left out of the density, because they stay open where they cross non-perfused tissue.
    """
    near_large_vessels = cv2.dilate(large_vessels.astype(np.uint8), np.ones((3, 3), np.uint8)) > 0
    weights = (region & ~near_large_vessels).astype(np.float32)
    coverage = np.maximum(blur_image(weights, DENSITY_SIGMA_MM, spacing_mm), 1e-6)
    before, after = (
        blur_image(each * weights, DENSITY_SIGMA_MM, spacing_mm) / coverage for each in (baseline, followup)
    )
    patches = {}
    for name, higher, lower in ((LOSS, before, after), (GAIN, after, before)):
        is_changed = (lower < MAX_DENSITY_RATIO * higher) & (higher - lower > MIN_DENSITY_DIFFERENCE)
        is_changed &= region & (coverage > MIN_WINDOW_COVERAGE)
        labels = np.asarray(cv2.connectedComponents(is_changed.view(np.uint8))[1], np.int32)
        patches[name] = Patches(labels, np.bincount(labels.ravel(), is_changed.ravel()) * spacing_mm[0] * spacing_mm[1])
    return patches


def blur_image(image: Pixels, sigma_mm: float, spacing_mm: tuple[float, float]) -> Pixels:
    sigma_y, sigma_x = (sigma_mm / spacing for spacing in spacing_mm)
    return np.asarray(cv2.GaussianBlur(image, (0, 0), sigma_x, sigmaY=sigma_y), np.float32)
