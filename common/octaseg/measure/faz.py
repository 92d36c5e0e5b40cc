"""The foveal avascular zone (FAZ)."""

from dataclasses import dataclass
from math import ceil, sqrt

import cv2
import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Mask, Pixels
from .grid import Grid, Pair

MAX_OCCLUDED_CONTOUR_FRACTION = 0.1  # a chord that cuts this fraction off a circle removes under 1% of its area
MIN_SMOOTHED_AREA_FRACTION = 0.75  # a contour that retains less area after smoothing no longer represents the region


@dataclass(frozen=True, kw_only=True)
class FazRegion:
    mask: Mask  # with the shape of the scan
    bounding_box: tuple[slice, slice]
    pixel_count: int
    centroid: Pair
    is_truncated: bool  # by the image border or by invalid pixels


def find_faz(mask: Mask, valid: Mask) -> FazRegion | None:
    """The largest connected component of `mask`, with its holes filled."""
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    if not contours:
        return None
    contour = max(contours, key=cv2.contourArea)
    filled_mask = np.zeros(mask.shape, np.uint8)
    cv2.drawContours(filled_mask, [contour], 0, 1, cv2.FILLED)
    left, top, width, height = cv2.boundingRect(contour)
    bounding_box = slice(top, top + height), slice(left, left + width)
    moments = cv2.moments(filled_mask[bounding_box], binaryImage=True)
    touches_border = min(top, left) == 0 or top + height == mask.shape[0] or left + width == mask.shape[1]
    columns, rows = contour[:, 0].T
    is_visible = cv2.erode(valid.view(np.uint8), np.ones((3, 3), np.uint8))[rows, columns]
    return FazRegion(
        mask=filled_mask.view(bool),
        bounding_box=bounding_box,
        pixel_count=round(moments["m00"]),
        centroid=(top + moments["m01"] / moments["m00"], left + moments["m10"] / moments["m00"]),
        is_truncated=bool(touches_border or 1 - is_visible.mean() > MAX_OCCLUDED_CONTOUR_FRACTION),
    )


def measure_faz_shape(faz: FazRegion, *, spacing_mm: Pair, smoothing_um: float) -> dict[str, float]:
    """Area A (mm²), perimeter P (mm), circularity 4πA/P² and acircularity P/√(4πA) (Tam et al. 2011), by column name.

    The pixel staircase inflates P, so it is the length of the 0.5 isoline of the blurred region, rescaled to enclose A.
    It is NaN for a region that is too thin to have an isoline at this scale.
    """
    area = faz.pixel_count * spacing_mm[0] * spacing_mm[1]
    margins = [(ceil(4 * smoothing_um / 1000 / pixel_mm) + 1,) * 2 for pixel_mm in spacing_mm]
    mask = np.pad(faz.mask[faz.bounding_box], margins)
    grid = Grid(mask.shape, spacing_mm)
    coverage = grid.blur_coverage(grid.compute_coverage(mask), sigma_um=smoothing_um)
    isolines = [(isoline * grid.cell_size_mm).astype(np.float32) for isoline in find_isolines(coverage, 0.5)]
    isoline, perimeter = max(isolines, key=cv2.contourArea, default=None), np.nan
    if isoline is not None and cv2.contourArea(isoline) >= MIN_SMOOTHED_AREA_FRACTION * area:
        perimeter = cv2.arcLength(isoline, closed=True) * sqrt(area / cv2.contourArea(isoline))
    return {
        "faz_area_mm2": area,
        "faz_perimeter_mm": perimeter,
        "faz_circularity": 4 * np.pi * area / perimeter**2,
        "faz_acircularity": perimeter / sqrt(4 * np.pi * area),
    }


def find_isolines(image: Pixels, level: float) -> list[NDArray[np.float64]]:
    """The sub-pixel (row, column) outer contours of the 4-connected components above `level` (marching squares)."""
    values = cv2.copyMakeBorder(image, 1, 1, 1, 1, cv2.BORDER_CONSTANT).astype(float)
    # On the lattice of pixels and the midpoints between them, the contour of a component visits, in order, every
    # midpoint at which `level` is crossed. It is traced as a hole in the background.
    upsampled = (values > level).repeat(2, axis=1).repeat(2, axis=0)
    background = ~(upsampled[:-1, :-1] & upsampled[1:, :-1] & upsampled[:-1, 1:] & upsampled[1:, 1:])
    contours, hierarchy = cv2.findContours(background.view(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE)
    isolines = []
    for hole_index in np.flatnonzero(hierarchy[0, :, 3] >= 0).tolist():
        points = contours[hole_index][:, 0, ::-1]
        midpoints = points[points.sum(axis=1) % 2 == 1]
        start, end = midpoints // 2, (midpoints + 1) // 2
        start_values, end_values = values[tuple(start.T)], values[tuple(end.T)]
        isolines.append(start - 1 + ((level - start_values) / (end_values - start_values))[:, None] * (end - start))
    return isolines
