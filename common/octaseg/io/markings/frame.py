"""Detection of uniform borders around a scan."""

import numpy as np

from ...core.arrays import Pixels

Box = tuple[slice, slice]
FULL_IMAGE: Box = (slice(None), slice(None))

_LEVEL_TOLERANCE = 0.04  # maximum deviation of a border pixel from the border's level
_MIN_UNIFORM_FRACTION = 0.9
_MIN_BLANK_EDGE_FRACTION = 0.03  # of the side length; scanners often drop one or two lines
_MAX_BLANK_LEVEL = 0.15
_MIN_INTERIOR_SIZE = 24  # pixels
_MAX_FRAME_COUNT = 3


def find_borders(pixels: Pixels) -> tuple[Box, Box]:
    """The field (the region inside the frame, to which `fov_mm` applies), and the field without its blank edges.

    A frame was added by the exporter. A blank edge is a part of the acquisition that has no signal.
    """
    field = FULL_IMAGE
    for _ in range(_MAX_FRAME_COUNT):
        shape = pixels[field].shape
        widths = _measure_border_widths(pixels[field])
        if not _is_frame(widths, pixels[field]):
            is_blank = widths >= _MIN_BLANK_EDGE_FRACTION * np.repeat(shape, 2)
            return field, _shrink_box(field, shape, widths * is_blank)
        field = _shrink_box(field, shape, widths)
    return field, field


def _is_frame(widths: np.ndarray, pixels: Pixels) -> bool:
    if not widths.any():
        return False
    top, bottom, left, right = widths
    height, width = pixels.shape
    is_interior_square = abs((height - top - bottom) - (width - left - right)) <= 1
    widest_edge = (pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1])[widths.argmax()]
    # Lost signal is black, so a wide border of another level was added, unless it covers part of a square image.
    is_light = np.median(widest_edge) > _MAX_BLANK_LEVEL and widths.max() >= _MIN_BLANK_EDGE_FRACTION * min(
        height, width
    )
    pads_scan = (height != width or is_interior_square) if is_light else (height != width and is_interior_square)
    has_equal_bars = any(
        min(first, second) >= _MIN_BLANK_EDGE_FRACTION * length and abs(first - second) <= 1
        for first, second, length in ((top, bottom, height), (left, right, width))
    )
    return bool(widths.all() or pads_scan or has_equal_bars)


def _shrink_box(box: Box, shape: tuple[int, ...], widths: np.ndarray) -> Box:
    if not widths.any():
        return box
    top, bottom, left, right = map(int, widths)
    row, column = box[0].start or 0, box[1].start or 0
    return slice(row + top, row + shape[0] - bottom), slice(column + left, column + shape[1] - right)


def _measure_border_widths(pixels: Pixels) -> np.ndarray:
    """Top, bottom, left and right, in pixels."""
    edges = (pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1])
    levels = [np.sort(edge)[len(edge) // 2] for edge in edges]
    uniformity = [np.mean(np.abs(edge - level) <= _LEVEL_TOLERANCE) for edge, level in zip(edges, levels, strict=True)]
    if max(uniformity) < _MIN_UNIFORM_FRACTION or min(pixels.shape) < _MIN_INTERIOR_SIZE:
        return np.zeros(4, int)
    is_content = np.abs(pixels - levels[int(np.argmax(uniformity))]) > _LEVEL_TOLERANCE
    by_row, by_column = is_content.mean(axis=1), is_content.mean(axis=0)
    widths = np.array([_count_border_lines(profile) for profile in (by_row, by_row[::-1], by_column, by_column[::-1])])
    interior = pixels[_shrink_box(FULL_IMAGE, pixels.shape, widths)]
    return widths * (min(interior.shape) >= _MIN_INTERIOR_SIZE and np.ptp(interior) > _LEVEL_TOLERANCE)


def _count_border_lines(profile: np.ndarray) -> int:
    """The number of lines before the content, given each line's fraction of pixels that differ from the border.

    A border ends in a step, which distinguishes it from a shadow, a circular field or a caption on the border.
    """
    content_fraction = np.quantile(profile, 0.9)
    first_content_index = int(np.argmax(profile >= 0.7 * content_fraction))
    if first_content_index == 0 or content_fraction < 0.3:
        return 0
    width = int(np.argmax(np.diff(profile[: first_content_index + 1]))) + 1
    step = profile[width : width + 2].max() - profile[max(width - 2, 0) : width].min()
    is_uniform = np.median(profile[:width]) < 0.3 * content_fraction and profile[0] <= 1 - _MIN_UNIFORM_FRACTION
    return width if is_uniform and step >= 0.35 * content_fraction else 0
