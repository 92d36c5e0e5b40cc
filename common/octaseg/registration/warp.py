"""The result of registering two scans."""

from dataclasses import dataclass

import cv2
import numpy as np

from ..core.arrays import Mask, Pixels
from .fields import Shape, build_coordinate_grid, get_extent, is_in_bounds, sample_array

Crop = tuple[slice, slice]
FULL_IMAGE: Crop = (slice(None), slice(None))


@dataclass(frozen=True)
class Window:
    """The bounds of the scanned field in an image: the full image, unless it has a frame."""

    image_shape: Shape
    origin: tuple[int, int]  # x, y
    shape: Shape

    @classmethod
    def from_image(cls, pixels: Pixels, field: Crop = FULL_IMAGE) -> "Window":
        top, left = (axis_slice.indices(size)[0] for axis_slice, size in zip(field, pixels.shape, strict=True))
        return cls(pixels.shape, (left, top), pixels[field].shape)


@dataclass(frozen=True, eq=False)
class Registration:
    """`source` and `overlap` are computed on each access, so that thousands of registrations fit in memory."""

    shift: Pixels  # a coarse displacement field over the fixed window, as fractions of its width and height
    fixed: Window
    moving: Window
    correlation: float  # of the two band-pass images in the overlap

    @property
    def source(self) -> Pixels:
        """[H, W, 2]: the (x, y) in the moving scan of each fixed pixel, in the format of `cv2.remap`."""
        return self.locate(build_coordinate_grid(self.fixed.image_shape))[0]

    @property
    def overlap(self) -> Mask:
        """The fixed pixels whose source is inside the moving scan."""
        return self.locate(build_coordinate_grid(self.fixed.image_shape))[1]

    def warp(self, array: np.ndarray, *, nearest: bool = False) -> np.ndarray:
        """Resample `array` from the moving grid to the fixed grid, with 0 outside the overlap.

        Floats are interpolated linearly unless `nearest`; masks and integers always use the nearest neighbour.
        """
        if array.shape[:2] != self.moving.image_shape:
            raise ValueError(f"array has shape {array.shape}, but the moving scan has {self.moving.image_shape}")
        source, overlap = self.locate(build_coordinate_grid(self.fixed.image_shape))
        interpolation = cv2.INTER_LINEAR if array.dtype.kind == "f" and not nearest else cv2.INTER_NEAREST
        warped = sample_array(array.astype(np.float32), source, interpolation).astype(array.dtype)
        warped[~overlap] = 0
        return warped.reshape(overlap.shape + array.shape[2:])

    def inverse(self) -> "Registration":
        """The same alignment with the fixed and moving scans exchanged."""
        grid, extent = build_coordinate_grid(self.shift.shape), get_extent(self.shift.shape)
        inverse_shift = -self.shift
        for _ in range(30):  # fixed-point iteration, damped so that it also converges under strong stretching
            inverse_shift = (inverse_shift - sample_array(self.shift, grid + inverse_shift * extent)) / 2
        return Registration(shift=inverse_shift, fixed=self.moving, moving=self.fixed, correlation=self.correlation)

    def locate(self, points: Pixels) -> tuple[Pixels, Mask]:
        """Map (x, y) `points` from the fixed to the moving scan. The mask marks those inside both windows."""
        fixed_points = points - np.array(self.fixed.origin, np.float32)
        normalised_points = (fixed_points + 0.5) / get_extent(self.fixed.shape)
        normalised_points += sample_array(self.shift, normalised_points * get_extent(self.shift.shape) - 0.5)
        moving_points = normalised_points * get_extent(self.moving.shape) - 0.5
        overlap = is_in_bounds(fixed_points, self.fixed.shape) & is_in_bounds(moving_points, self.moving.shape)
        return moving_points + np.array(self.moving.origin, np.float32), overlap
