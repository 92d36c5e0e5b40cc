"""Random square crops on the network's grid, each extracted from a scan with one resampling."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Pixels


@dataclass(frozen=True)
class Crop:
    """The position of a crop in a scan. Images and labels that are extracted with the same `Crop` are aligned."""

    to_scan: NDArray[np.float64]  # the 2×3 affine matrix from the crop's (x, y) to the scan's
    size: int

    @property
    def zoom(self) -> float:
        return float(abs(np.linalg.det(self.to_scan[:, :2])) ** -0.5)

    def compute_positions(self) -> Pixels:
        """Each pixel's (x, y) in the scan, with shape [size, size, 2]."""
        coordinates = np.arange(self.size, dtype=np.float32)
        return np.asarray(cv2.transform(np.dstack(np.meshgrid(coordinates, coordinates)), self.to_scan))

    def extract_image(self, pixels: Pixels) -> Pixels:
        return self._warp_array(pixels, cv2.INTER_CUBIC, cv2.BORDER_REFLECT)

    def extract_label(self, array: NDArray[Any]) -> NDArray[Any]:
        """For labels and weights, which are 0 outside the scan."""
        return self._warp_array(array, cv2.INTER_LINEAR, cv2.BORDER_CONSTANT)

    def _warp_array(self, array: NDArray[Any], interpolation: int, border_mode: int) -> NDArray[Any]:
        flags = interpolation | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(array, self.to_scan, (self.size, self.size), flags=flags, borderMode=border_mode)


@dataclass(frozen=True, kw_only=True)
class Cropper:
    """Samples crops with random zoom, flips and 90° rotations."""

    max_zoom: float = 1.25  # the zoom is between its inverse and this value
    zoom_probability: float = 0.6  # the other crops have exactly the scale of inference
    unknown_scale_probability: float = 0.25  # of using the scale that inference uses without a field of view
    flips: bool = True
    rotations: bool = True  # they swap the fast and the slow scan axis, which differ in appearance

    def sample_crop(
        self,
        rng: np.random.Generator,
        size: int,
        shape: tuple[int, ...],
        zoom: tuple[float, float],
        *,
        zoom_without_scale: tuple[float, float],
        anchor: tuple[float, float] | None = None,
    ) -> Crop:
        """A crop that contains `anchor` (row, column), and lies inside a scan of `shape` if it fits."""
        scale = np.array(zoom_without_scale if rng.random() < self.unknown_scale_probability else zoom)
        if rng.random() < self.zoom_probability:
            scale = scale * self.max_zoom ** rng.uniform(-1, 1)
        extent = (size - 1) / scale
        point, margin = rng.uniform(0, shape) if anchor is None else np.array(anchor), np.array(shape) - 1 - extent
        corner = np.clip(point - rng.uniform(0.2, 0.8, 2) * extent, np.minimum(margin, 0), np.maximum(margin, 0))
        is_flipped = (rng.random(2) < 0.5) & self.flips
        matrix = np.diag(np.where(is_flipped, -1, 1) / scale)
        if rng.random() < 0.5 or not self.rotations:  # the rows are reversed below, so this is the unrotated crop
            matrix = matrix[:, ::-1]
        return Crop(np.column_stack([matrix, np.round(corner) + is_flipped * extent])[::-1].copy(), size)
