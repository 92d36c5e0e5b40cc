"""Measurements of the tissue between vessels."""

import cv2
import numpy as np

from ..core.arrays import Mask, Pixels
from .sectors import RegionMap, RegionValues
from .settings import CELL_SIZE_UM, FD300_BAND_WIDTH_UM, VESSEL_THRESHOLD

EDGE_OFFSET_CELLS = 0.25  # from a shape's edge to the nearest centre of a half-covered cell, averaged over all angles


def find_avascular_cells(vessels: Mask, *, min_distance_um: float) -> Mask:
    """The cells that are more than `min_distance_um` from every vessel."""
    threshold_dilation = 0.5 - VESSEL_THRESHOLD  # a threshold below 0.5 has already widened the vessels
    radius = min_distance_um / CELL_SIZE_UM + EDGE_OFFSET_CELLS - threshold_dilation
    offsets = np.arange(-int(radius), int(radius) + 1)
    kernel = np.hypot(offsets, offsets[:, None]) <= radius
    return cv2.dilate(vessels.view(np.uint8), kernel.view(np.uint8)) == 0


def count_components(mask: Mask, regions: RegionMap) -> RegionValues:
    """The number of 8-connected components. One that crosses sectors counts in each by its area fraction."""
    cells = np.flatnonzero(mask)
    labels = cv2.connectedComponents(mask.view(np.uint8))[1].take(cells).astype(np.intp)
    return regions.sum_cells(cells, 1 / np.bincount(labels).take(labels))


def compute_fd300(vessel_coverage: Pixels, valid_coverage: Pixels, faz: Mask, *, min_in_frame: float) -> float:
    """Vessel area / valid area within 300 µm outside `faz`, from 0 to 1; NaN if under `min_in_frame` of it is valid."""
    radius = FD300_BAND_WIDTH_UM / CELL_SIZE_UM + EDGE_OFFSET_CELLS
    margin = int(radius) + 1
    left, top, width, height = cv2.boundingRect(faz.view(np.uint8))
    is_outside_faz = np.pad(~faz[top : top + height, left : left + width], margin, constant_values=True)
    distances = cv2.distanceTransform(is_outside_faz.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    band = (distances > 0) & (distances <= radius)
    window = np.s_[max(top - margin, 0) : top + height + margin, max(left - margin, 0) : left + width + margin]
    valid_coverage, vessel_coverage = valid_coverage[window], vessel_coverage[window]
    band_in_frame = band[max(margin - top, 0) :, max(margin - left, 0) :][
        : len(valid_coverage), : valid_coverage.shape[1]
    ]
    valid_area = valid_coverage[band_in_frame].sum()
    if not valid_area or valid_area < min_in_frame * np.count_nonzero(band):
        return np.nan
    return float(vessel_coverage[band_in_frame].sum() / valid_area)
