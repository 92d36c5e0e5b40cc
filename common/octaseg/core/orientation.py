"""Conversion between a file's pixel order and the standard view: superior up, the patient's left on the right."""

from enum import IntFlag

import numpy as np


class Orientation(IntFlag):
    """The operations, in this order, that convert a file's pixel order to the standard view. Stored as an integer."""

    TRANSPOSE = 1
    FLIP_VERTICAL = 2
    FLIP_HORIZONTAL = 4
    FROM_AFFINE = 8  # no operation: the file has an affine, so the affine of a label can be compared with it


_FLIP_VALUES = Orientation.FLIP_VERTICAL.value, Orientation.FLIP_HORIZONTAL.value


def build_orientation(*, transpose: bool, flip_vertical: bool, flip_horizontal: bool) -> Orientation:
    return Orientation(int(transpose) + 2 * int(flip_vertical) + 4 * int(flip_horizontal))


def orient_array(values: np.ndarray, orientation: int) -> np.ndarray:
    """A view of [row, column, ...] `values` in the standard view."""
    return _flip_axes(values.swapaxes(0, 1) if orientation & Orientation.TRANSPOSE else values, orientation)


def restore_pixel_order(values: np.ndarray, orientation: int) -> np.ndarray:
    """The inverse of `orient_array`."""
    values = _flip_axes(values, orientation)
    return values.swapaxes(0, 1) if orientation & Orientation.TRANSPOSE else values


def orient_point(point: tuple[float, float], shape: tuple[int, ...], orientation: int) -> tuple[float, float]:
    """Convert (row, column) in the file's pixel order to the standard view, in which the image has `shape`."""
    row, column = point[::-1] if orientation & Orientation.TRANSPOSE else point
    return (
        shape[0] - 1 - row if orientation & Orientation.FLIP_VERTICAL else row,
        shape[1] - 1 - column if orientation & Orientation.FLIP_HORIZONTAL else column,
    )


def restore_point(point: tuple[float, float], shape: tuple[int, ...], orientation: int) -> tuple[float, float]:
    """The inverse of `orient_point`."""
    row, column = orient_point(point, shape, orientation & ~Orientation.TRANSPOSE.value)
    return (column, row) if orientation & Orientation.TRANSPOSE else (row, column)


def _flip_axes(values: np.ndarray, orientation: int) -> np.ndarray:
    row_step, column_step = (-1 if orientation & flip else 1 for flip in _FLIP_VALUES)
    return values[::row_step, ::column_step]
