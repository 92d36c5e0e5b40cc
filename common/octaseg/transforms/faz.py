"""Selecting the one region that is the foveal avascular zone. Lengths are in pixels of the network's grid."""

import cv2
import numpy as np

from ..core.arrays import Mask


def find_vessel_free_regions(vessel: Mask, *, radius: int) -> Mask:
    """The background of the vessel mask after closing with a disc: the first step of the ACRROSS paper's rule."""
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2)
    return cv2.morphologyEx(vessel.view(np.uint8), cv2.MORPH_CLOSE, disc) == 0


def select_main_region(
    candidates: Mask, *, centre: tuple[float, float], reach: float | None, min_area: int = 1
) -> Mask:
    """The largest 4-connected region, with its holes filled; empty if there is none.

    With `reach`, area is weighted by a Gaussian of that SD around `centre`, so that a larger region of non-perfusion
    elsewhere is not selected.
    """
    region_count, labels, statistics, _ = cv2.connectedComponentsWithStats(candidates.view(np.uint8), connectivity=4)
    rows, columns = np.divmod(np.flatnonzero(candidates), candidates.shape[1])
    distance = np.hypot(rows - centre[0], columns - centre[1])
    weights = np.ones(len(rows)) if reach is None else np.exp(-0.5 * np.minimum(distance / reach, 30) ** 2)
    scores = np.bincount(np.asarray(labels, np.int32)[rows, columns], weights, minlength=region_count)
    scores = scores * (statistics[:, cv2.CC_STAT_AREA] >= min_area)
    region = np.zeros_like(candidates)
    if scores.max() > 0:
        left, top, width, height, _ = statistics[best_label := scores.argmax()]
        box = np.s_[top : top + height, left : left + width]
        _, background_labels = cv2.connectedComponents(
            np.pad(labels[box] != best_label, 1, constant_values=True).view(np.uint8), connectivity=4
        )
        region[box] = background_labels[1:-1, 1:-1] != background_labels[0, 0]
    return region
