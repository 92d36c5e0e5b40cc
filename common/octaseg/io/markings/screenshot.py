"""Detection of a scan that is embedded in a screenshot or a report page, where its scale is unknown."""

import math

import cv2
import numpy as np

from ...core.arrays import Pixels
from ...core.errors import UserError

_MIN_BACKGROUND_FRACTION = 0.06
_MIN_IMAGE_SIZE = 96
_MAX_BLACK_LEVEL = 0.06
_UNIFORM_TOLERANCE = 0.012
_ANALYSIS_SIZE = 300  # the image is subsampled to about this many pixels along its shorter side


def validate_not_screenshot(pixels: Pixels) -> None:
    if min(pixels.shape) >= _MIN_IMAGE_SIZE and (_has_background(pixels) or _has_gutter(pixels)):
        raise UserError(
            "the image is a screenshot or a report page, so the extent of the scan is unknown; "
            "crop it to the scan, or export the en-face image alone"
        )


def _has_background(pixels: Pixels) -> bool:
    """Whether `pixels`, without its frame, has the uniform background of a user interface.

    A scan has no large uniform region at its boundary that is not black. On black, the evidence is a textured
    rectangle that is smaller than the image, or a background that covers most of it.
    """
    coarse = pixels[:: max(1, len(pixels) // 48), :: max(1, pixels.shape[1] // 48)]
    is_constant = (coarse[1:, 1:] == coarse[:-1, 1:]) & (coarse[1:, 1:] == coarse[1:, :-1])
    if is_constant.mean() < _MIN_BACKGROUND_FRACTION / 2:
        return False
    step = max(1, min(pixels.shape) // _ANALYSIS_SIZE)
    pixels = np.ascontiguousarray(pixels[::step, ::step])
    size = round(0.015 * min(pixels.shape)) | 1
    is_uniform = cv2.morphologyEx(pixels, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) <= _UNIFORM_TOLERANCE
    background = _apply_opening(is_uniform, max(size, 5))
    _, components = cv2.connectedComponents((background & (pixels > _MAX_BLACK_LEVEL)).view(np.uint8))
    boundary_labels = np.setdiff1d(np.r_[components[[0, -1]].ravel(), components[:, [0, -1]].ravel()], 0)
    if np.isin(components, boundary_labels).mean() > _MIN_BACKGROUND_FRACTION:
        return True

    panels = _apply_opening(~background, 5 * size)  # the opening removes text
    panel_count, _, statistics, _ = cv2.connectedComponentsWithStats(panels.view(np.uint8))
    if panel_count < 2:
        return False
    _, _, width, height, area = statistics[1 + statistics[1:, cv2.CC_STAT_AREA].argmax()]
    is_inset = height < 0.97 * pixels.shape[0] and width < 0.97 * pixels.shape[1]
    is_square_panel = math.isclose(height, width, rel_tol=0.03) and not math.isclose(*pixels.shape, rel_tol=0.1)
    is_rectangle = area > 0.93 * width * height and area < 0.9 * pixels.size and (is_inset or is_square_panel)
    return bool(area > 0.01 * pixels.size and (is_rectangle or (is_inset and background.mean() > 0.7)))


def _has_gutter(pixels: Pixels) -> bool:
    """Whether a uniform band divides a non-square image into panels. A blink is black, and crosses a square image."""
    if math.isclose(*pixels.shape, rel_tol=0.1):
        return False
    is_landscape = pixels.shape[1] > pixels.shape[0]
    lines = pixels.T if is_landscape else pixels
    is_uniform = lines[:, :: max(1, lines.shape[1] // 64)].std(axis=1) <= _UNIFORM_TOLERANCE
    textured_indices = np.flatnonzero(~is_uniform)
    return bool((np.diff(textured_indices) > 2).any())


def _apply_opening(mask: np.ndarray, size: int) -> np.ndarray:
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, np.ones((size, size), np.uint8)).view(bool)
