"""Pixel spacing, from a file's header and from `fov_mm`."""

import math

import cv2
import numpy as np

from ..core.arrays import Pixels
from ..core.errors import UserError
from ..core.record import FOV_RANGE_MM, WidthOnly

Pair = tuple[float, float]  # vertical, horizontal

_RELATIVE_TOLERANCE = 0.05
_MIN_ANISOTROPY = 0.06  # the logarithm of the ratio of zero-crossing rates
_DISPLAY_ASPECT_RATIOS = (5 / 4, 4 / 3, 16 / 10, 16 / 9)  # common targets of a resize, which need less evidence
_MAX_SPACING_MM = 0.15  # excludes the defaults of 1 mm, 72 dpi and 96 dpi
_PRINT_SPACINGS_MM = (25.4 / 200, 25.4 / 300, 25.4 / 600)


def compute_pixel_spacing(shape: tuple[int, ...], *, fov_mm: Pair | None, header_mm: Pair | None) -> Pair | None:
    """The spacing of a field of `shape` pixels. `fov_mm` overrides a header spacing that is within tolerance of it."""
    row_count, column_count = shape
    header = header_mm if header_mm and is_plausible_spacing(header_mm, column_count) else None
    if fov_mm is None:
        return header
    height, width = fov_mm
    aspect_ratio = header[0] / header[1] if header else 1
    column_spacing = width / column_count
    spacing = (column_spacing * aspect_ratio if isinstance(fov_mm, WidthOnly) else height / row_count, column_spacing)
    if header and not all(map(are_lengths_close, spacing, header)):
        raise UserError(
            f"the header gives a field of {header[1] * column_count:.3g}x{header[0] * row_count:.3g} mm but fov_mm is "
            f"{width:g}x{spacing[0] * row_count:.3g}; correct fov_mm, or omit it to use the header"
        )
    if not header and not are_lengths_close(*spacing) and are_lengths_close(width / row_count, height / column_count):
        raise UserError(
            f"fov_mm is {width:g}x{height:g} but the image is {column_count}x{row_count}; put the width first"
        )
    return spacing


def rescale_spacing(spacing_mm: Pair | None, shape: tuple[int, ...], fov_mm: Pair) -> Pair:
    """The spacing that gives a field of `shape` pixels the size `fov_mm`. A width alone keeps the pixels' shape."""
    column_spacing, aspect_ratio = fov_mm[1] / shape[1], spacing_mm[0] / spacing_mm[1] if spacing_mm else 1
    return column_spacing * aspect_ratio if isinstance(fov_mm, WidthOnly) else fov_mm[0] / shape[0], column_spacing


def validate_square_pixels(pixels: Pixels, width_mm: float) -> None:
    """Reject a non-square image whose texture is stretched like the image: it is a square field that was resized.

    With square pixels, the band-pass image has about the same rate of zero crossings along both axes. Stretching one
    axis lowers its rate in proportion; shrinking one raises its rate less, because it also removes the finest detail.
    """
    row_count, column_count = pixels.shape
    if are_lengths_close(row_count, column_count) or min(pixels.shape) < 96:
        return
    pixels = np.ascontiguousarray(pixels)
    is_ridge = cv2.GaussianBlur(pixels, (0, 0), 0.7) > cv2.GaussianBlur(pixels, (0, 0), 1.4)
    vertical_rate, horizontal_rate = (np.diff(is_ridge, axis=axis).mean() + 1e-9 for axis in (0, 1))
    anisotropy = math.log(vertical_rate / horizontal_rate) * (1 if column_count > row_count else -1)
    aspect_ratio = max(pixels.shape) / min(pixels.shape)
    is_display_ratio = any(math.isclose(aspect_ratio, ratio, rel_tol=0.005) for ratio in _DISPLAY_ASPECT_RATIOS)
    if anisotropy > max(_MIN_ANISOTROPY, (0.2 if is_display_ratio else 0.45) * math.log(aspect_ratio)):
        raise UserError(
            f"the image is {column_count}x{row_count} pixels and its texture is stretched, so fov_mm {width_mm:g} is "
            f"ambiguous; specify {width_mm:g}x{width_mm:g} for a resized square field, or "
            f"{width_mm:g}x{width_mm * row_count / column_count:.3g} for square pixels"
        )


def are_lengths_close(first: float, second: float) -> bool:
    return math.isclose(first, second, rel_tol=_RELATIVE_TOLERANCE)


def is_plausible_spacing(spacing: Pair, column_count: int) -> bool:
    """False for a converter's default and for a print resolution."""
    return (
        all(0 < step < _MAX_SPACING_MM for step in spacing)
        and FOV_RANGE_MM[0] <= spacing[1] * column_count <= FOV_RANGE_MM[1]
        and not any(math.isclose(spacing[1], step, rel_tol=1e-4) for step in _PRINT_SPACINGS_MM)
    )
