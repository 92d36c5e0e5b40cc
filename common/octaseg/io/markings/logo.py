"""Detection of burnt-in text and boxes near the top and bottom edges of a scan."""

from collections.abc import Iterator
from functools import reduce

import cv2
import numpy as np

from ...core.arrays import Mask, Pixels

_STRIP_FRACTION = 0.18  # of the height: the maximum distance of a marking from the edge
_MIN_IMAGE_SIZE, _MAX_IMAGE_SIZE = 96, 1024  # smaller images are skipped; larger ones are downscaled

# Rendered strokes have steeper edges than imaged vessels. For white and for grey text: the minimum level of a stroke,
# its minimum difference from the adjacent pixel, and the minimum score of a text line.
_STROKE_THRESHOLDS = ((0.9, 0.35, 1.35), (0.65, 0.3, 1.7))
_LETTER_HEIGHTS = (6, 9, 12, 18, 27, 39)  # pixels; multiples of 3
_WORD_WIDTH = 5  # letter heights
_BASELINE_STROKE_COUNT = 2  # strokes per row of a window that occur without text
_MIN_CONTINUATION_SCORE = 0.75  # the lower hysteresis threshold, for the rest of a line

_MIN_BOX_FRACTION = 0.035  # of the height; rounded to odd, as an even kernel would shift the box
_LEVEL_TOLERANCE = 0.06  # the deviation from black or white that JPEG can cause

Rectangle = tuple[int, int, int, int]  # top, bottom, left, right


def find_logos(pixels: Pixels) -> Mask:
    """A mask of the bounding boxes of light text and of uniform black or white boxes."""
    if min(pixels.shape) < _MIN_IMAGE_SIZE:
        return np.zeros(pixels.shape, bool)
    scale = _MAX_IMAGE_SIZE / min(pixels.shape)
    resized = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA) if scale < 1 else pixels
    logo_mask = np.zeros(resized.shape, np.uint8)
    for view, mask_view in (resized, logo_mask), (resized[::-1], logo_mask[::-1]):
        strip = np.ascontiguousarray(view[: round(_STRIP_FRACTION * len(view))], np.float32)
        min_box_size = round(_MIN_BOX_FRACTION * len(view)) | 1
        for top, bottom, left, right in (*_find_text(strip), *_find_boxes(strip, min_box_size)):
            mask_view[max(top, 0) : bottom, max(left, 0) : right] = 1
    return cv2.resize(logo_mask, pixels.shape[::-1], interpolation=cv2.INTER_NEAREST).astype(bool)


def _find_text(strip: Pixels) -> Iterator[Rectangle]:
    level, step = np.maximum(strip[:, :-1], strip[:, 1:]), np.abs(np.diff(strip, axis=1))
    heights = [height for height in _LETTER_HEIGHTS if len(strip) / 16 <= height <= len(strip) / 3]
    for min_level, min_step, min_score in _STROKE_THRESHOLDS:
        strokes = (level > min_level) & (step > min_step)
        stroke_counts = strokes.sum(axis=1)
        if stroke_counts.max() <= min_score * _BASELINE_STROKE_COUNT:
            continue
        stroke_density = np.sort(stroke_counts)[len(stroke_counts) // 2] / strokes.shape[1]
        for height in heights:
            scores = _compute_text_scores(strokes, height, stroke_density, min_score)
            if scores.max() > min_score:
                is_text = (scores > _MIN_CONTINUATION_SCORE) & (scores.max(axis=1, keepdims=True) > min_score)
                for top, bottom, left, right in _find_bounding_boxes(is_text.astype(np.uint8)):
                    yield top - height, bottom + 3 * height // 2, left - height, right + (_WORD_WIDTH + 1) * height


def _compute_text_scores(strokes: Mask, height: int, stroke_density: float, min_score: float) -> np.ndarray:
    """The ratio of observed to expected strokes per row in each word-sized window, indexed by its top left corner.

    Letters cross every third of the window, unlike a horizontal vessel, and end at its boundary, unlike capillaries.
    All scores are zero if none can reach `min_score`.
    """
    band, width = height // 3, _WORD_WIDTH * height
    y_count = len(strokes) - 2 * height
    sums = cv2.integral(cv2.copyMakeBorder(strokes.view(np.uint8), 2 * height, 0, 0, 0, cv2.BORDER_CONSTANT))
    window_sums = (sums[:, width:] - sums[:, :-width]).astype(np.float32)

    def count_per_row(offset: int, row_count: int) -> np.ndarray:
        shifted_sums = window_sums[offset + 2 * height :]
        return (shifted_sums[row_count:][:y_count] - shifted_sums[:y_count]) / row_count

    band_counts = (window_sums[2 * height + band :] - window_sums[2 * height : -band]) / band
    inner_count = reduce(np.minimum, (band_counts[index * band :][:y_count] for index in range(3)))
    expected_count = float(_BASELINE_STROKE_COUNT + 1.5 * stroke_density * width)
    if inner_count.max() / expected_count < min_score:
        return np.zeros_like(inner_count)
    outer_count = np.maximum(count_per_row(-height - band, 2 * band), count_per_row(height + 2 * band - 1, band + 1))
    return inner_count / (0.5 * outer_count + expected_count)


def _find_boxes(strip: Pixels, min_size: int) -> Iterator[Rectangle]:
    for is_uniform in strip == 0, strip <= _LEVEL_TOLERANCE, strip >= 1 - _LEVEL_TOLERANCE:
        horizontal_runs = _apply_opening(is_uniform, (1, min_size))
        if not horizontal_runs.any():
            continue
        # The square opening finds a solid box that touches vessels; the linear ones find the margins of a text box.
        linear_runs = horizontal_runs | _apply_opening(is_uniform, (min_size, 1))
        for candidates in _apply_opening(is_uniform, (min_size, min_size)), linear_runs:
            for top, bottom, left, right in _find_bounding_boxes(candidates):
                if min(bottom - top, right - left) < min_size:
                    continue
                region = candidates[top:bottom, left:right]
                rows, columns = (np.flatnonzero(region.mean(axis=axis) > 0.8).tolist() for axis in (1, 0))
                if rows and columns:
                    box = (top + rows[0], top + rows[-1] + 1, left + columns[0], left + columns[-1] + 1)
                    if _is_box(is_uniform, box, min_size):
                        yield box[0] - 1, box[1] + 1, box[2] - 1, box[3] + 1


def _is_box(is_uniform: Mask, box: Rectangle, min_size: int) -> bool:
    """Shadows and saturated vessels do not end along straight lines on every side."""
    top, bottom, left, right = box
    strip_height, strip_width = is_uniform.shape
    if min(bottom - top, right - left) < min_size or bottom == strip_height or right - left > 0.6 * strip_width:
        return False
    padded = np.pad(is_uniform, 1)
    rows, columns = padded[:, left + 1 : right + 1].mean(axis=1), padded[top + 1 : bottom + 1].mean(axis=0)
    inner = np.array([rows[top + 1], rows[bottom], columns[left + 1], columns[right]])
    outer = np.array([rows[top], rows[bottom + 1], columns[left], columns[right + 1]])
    return bool(inner.min() > 0.95 and outer.max() < 0.4)


def _apply_opening(mask: Mask, size: tuple[int, int]) -> np.ndarray:
    kernel = np.ones(size, np.uint8)
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, kernel, borderType=cv2.BORDER_CONSTANT, borderValue=0)


def _find_bounding_boxes(mask: np.ndarray) -> list[Rectangle]:
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return [(y, y + height, x, x + width) for x, y, width, height in map(cv2.boundingRect, contours)]
