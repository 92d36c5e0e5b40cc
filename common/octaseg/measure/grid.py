"""The coordinate systems of the measurements: the cropped scan, and a physical grid that is independent of its size."""

from functools import lru_cache
from math import ceil, sqrt

import cv2
import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Mask, Pixels
from ..core.errors import UserError
from .settings import CELL_SIZE_UM

MAX_FIELD_SIZE_MM = 50.0  # exceeds the diameter of a retina
Pair = tuple[float, float]  # (row, column) order


class CanonicalView:
    """The bounding box of the valid pixels, mirrored for a left eye so that nasal is on the right.

    Thinning and box counting are not symmetric, so only mirroring gives an eye and its reflection identical values.
    """

    def __init__(self, valid: Mask, *, is_mirrored: bool) -> None:
        self._column_step = -1 if is_mirrored else 1
        left, self._top, width, height = cv2.boundingRect(np.ascontiguousarray(valid).view(np.uint8))
        self._first_column = left + width - 1 if is_mirrored else left
        self._bounding_box = np.s_[self._top : self._top + height, left : left + width]

    def crop_mask(self, mask: Mask) -> Mask:
        return np.ascontiguousarray(mask[self._bounding_box][:, :: self._column_step])

    def map_from_scan(self, point: Pair) -> Pair:
        # Rounding removes the floating-point error of mirroring, which could move a cell into the adjacent sector.
        return point[0] - self._top, round((point[1] - self._first_column) * self._column_step, 6)

    def map_to_scan(self, point: Pair) -> Pair:
        return point[0] + self._top, self._first_column + point[1] * self._column_step


class Grid:
    """Cells of approximately CELL_SIZE_UM that tile a scan exactly."""

    def __init__(self, scan_shape: tuple[int, ...], spacing_mm: Pair) -> None:
        height_mm, width_mm = scan_shape[0] * spacing_mm[0], scan_shape[1] * spacing_mm[1]
        if max(height_mm, width_mm) > MAX_FIELD_SIZE_MM:
            raise UserError(f"a field of {height_mm:g} × {width_mm:g} mm is larger than a retina; give its size in mm")
        row_count, column_count = (max(1, round(1000 * size_mm / CELL_SIZE_UM)) for size_mm in (height_mm, width_mm))
        self.shape = row_count, column_count
        self.pixel_size_mm = spacing_mm
        self.cell_size_mm = height_mm / row_count, width_mm / column_count
        self.cell_area_mm2 = self.cell_size_mm[0] * self.cell_size_mm[1]

    def compute_coverage(self, mask: Mask) -> Pixels:
        """The fraction of each cell that `mask` covers. Area is preserved, even for lines thinner than a cell."""
        coverage = mask.astype(np.float32)
        for cell_count in self.shape:
            indices, weights = _compute_overlap_weights(len(coverage), cell_count)
            coverage = np.asarray(cv2.transpose(np.einsum("tcw,tc->cw", coverage.take(indices, axis=0), weights)))
        return coverage

    def blur_coverage(self, coverage: Pixels, *, sigma_um: float) -> Pixels:
        """Blur to a total standard deviation of `sigma_um`, which includes the box filters of pixels and cells."""
        sigma_y, sigma_x = (
            sqrt(max((sigma_um / 1000 / cell_mm) ** 2 - ((pixel_mm / cell_mm) ** 2 + 1) / 12, 0.01))
            for pixel_mm, cell_mm in zip(self.pixel_size_mm, self.cell_size_mm, strict=True)
        )
        return np.asarray(cv2.GaussianBlur(coverage, (0, 0), sigmaX=sigma_x, sigmaY=sigma_y))


@lru_cache(maxsize=64)
def _compute_overlap_weights(pixel_count: int, cell_count: int) -> tuple[NDArray[np.intp], Pixels]:
    """The pixels that overlap each cell along one axis, and the fraction of it that each covers; both [tap, cell].

    OpenCV's INTER_AREA is unsuitable: when upsampling, it drops a whole cell where a pixel edge meets a cell edge.
    """
    cell_starts = np.arange(cell_count) * pixel_count
    indices = cell_starts // cell_count + np.arange(ceil(pixel_count / cell_count) + 1)[:, None]
    pixel_starts = indices * cell_count - cell_starts
    overlaps = (pixel_starts + cell_count).clip(0, pixel_count) - pixel_starts.clip(0, pixel_count)
    return indices.clip(max=pixel_count - 1), (overlaps / pixel_count).astype(np.float32)
