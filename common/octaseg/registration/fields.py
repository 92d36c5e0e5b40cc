"""Displacement fields: float32 [H, W, 2] arrays of the (x, y) offset from each output pixel to its source pixel."""

import cv2
import numpy as np

from ..core.arrays import Mask, Pixels

Shape = tuple[int, ...]


def get_extent(shape: Shape) -> Pixels:
    """(width, height), in the order of a field's last axis."""
    return np.array([shape[1], shape[0]], np.float32)


def build_coordinate_grid(shape: Shape) -> Pixels:
    grid = np.empty((shape[0], shape[1], 2), np.float32)
    grid[..., 0], grid[..., 1] = np.arange(shape[1], dtype=np.float32), np.arange(shape[0], dtype=np.float32)[:, None]
    return grid


def is_in_bounds(points: Pixels, shape: Shape) -> Mask:
    x, y = points[..., 0], points[..., 1]
    return (x > -0.5) & (x < shape[1] - 0.5) & (y > -0.5) & (y < shape[0] - 0.5)


def sample_array(array: np.ndarray, points: Pixels, interpolation: int = cv2.INTER_LINEAR) -> np.ndarray:
    return cv2.remap(array, points, None, interpolation, borderMode=cv2.BORDER_REPLICATE)  # type: ignore[call-overload]


def warp_image(pixels: Pixels, displacement: Pixels) -> tuple[Pixels, Mask]:
    """The warped image, 0 where the source is out of bounds, and the mask of the other pixels."""
    points = build_coordinate_grid(displacement.shape) + displacement
    in_bounds = is_in_bounds(points, pixels.shape)
    return sample_array(pixels, points) * in_bounds, in_bounds


def compose_fields(first: Pixels, second: Pixels) -> Pixels:
    """The field that is equivalent to warping by `first` and then by `second`."""
    return second + sample_array(first, build_coordinate_grid(first.shape) + second)


def transpose_field(displacement: Pixels) -> Pixels:
    return np.ascontiguousarray(displacement.transpose(1, 0, 2)[..., ::-1])


def resize_array(array: Pixels, shape: Shape) -> Pixels:
    interpolation = cv2.INTER_AREA if shape[0] <= array.shape[0] and shape[1] <= array.shape[1] else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(array, (shape[1], shape[0]), interpolation=interpolation), np.float32)


def downsample_array(array: Pixels, factor: int) -> Pixels:
    return resize_array(array, (array.shape[0] // factor, array.shape[1] // factor))


def resize_field(displacement: Pixels, shape: Shape) -> Pixels:
    """Resample `displacement` to `shape`, and convert its values to pixels of the new grid."""
    return resize_array(displacement * (get_extent(shape) / get_extent(displacement.shape)), shape)
