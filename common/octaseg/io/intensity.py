"""Intensity normalization that is independent of the storage format."""

import numpy as np

from ..core.arrays import Mask, Pixels

# 8-bit values are exact multiples of one step, which absorbs the rounding errors of their 12-bit and float copies.
_STEP_COUNT = 4 * 255
_ROUNDING_OFFSET = 0.501  # above 0.5, so that floating-point error cannot decide a tie
_MAX_HOT_PIXEL_FRACTION = 0.001
_MAX_8_BIT_FLOOR = 0.55  # the minimum as a fraction of the median level
_MIN_LEVEL_COUNT = 16  # fewer levels are no evidence of a pedestal


def normalize_intensity(values: np.ndarray, *, where: Mask | None = None) -> Pixels:
    """Map the black level to 0 and the maximum to 1. If `where` is given, only its pixels determine the scale."""
    if values.dtype not in (np.uint8, np.bool_):
        black, saturation = find_signal_range(values if where is None else values[where])
        # Subtracted in double precision, which preserves a narrow range on a high pedestal.
        values = np.minimum(values, saturation, dtype=np.float64) - black
    pixels = values.astype(np.float32, order="C")
    sample = pixels if where is None else pixels[where]
    white = float(sample.max())
    if np.count_nonzero(sample > white / 4) < _MAX_HOT_PIXEL_FRACTION * sample.size:
        robust_maximum = float(np.quantile(sample, 1 - _MAX_HOT_PIXEL_FRACTION, method="lower"))
        white = robust_maximum if robust_maximum > sample.min() else white
    pixels *= _STEP_COUNT / (white or 1.0)
    pixels += _ROUNDING_OFFSET
    np.floor(pixels, out=pixels)
    pixels /= _STEP_COUNT
    return np.clip(pixels, 0, 1, out=pixels)


def find_signal_range(values: np.ndarray) -> tuple[float, float]:
    """The black level, and the level above which values are padding.

    Black is zero in 8-bit data and in its scaled copies. Otherwise it is the minimum: an angiogram has pixels without
    flow, so a minimum above zero is an offset of the storage format.
    """
    levels = np.unique(values).astype(np.float64)
    if len(levels) < _MIN_LEVEL_COUNT or values.dtype == np.uint8:
        return min(levels[0], 0.0), levels[-1]
    # Padding and dead pixels are separated from the signal by more than its range.
    signal_range = levels[-2] - levels[1]
    levels = levels[int(levels[1] - levels[0] > signal_range) : -1 if levels[-1] - levels[-2] > signal_range else None]
    # The second candidate is for unsigned data that was shifted into the signed range.
    candidates = (0.0, float(np.iinfo(values.dtype).min)) if values.dtype.kind == "i" else (0.0,)
    return next((black for black in candidates if _is_scaled_8_bit(levels - black)), levels[0]), levels[-1]


def _is_scaled_8_bit(levels: np.ndarray) -> bool:
    """Whether the sorted `levels` are multiples of one step, up to 255 steps. A few hot pixels may lie above them."""
    if len(levels) > 256 + _MIN_LEVEL_COUNT or not 0 <= levels[0] <= _MAX_8_BIT_FLOOR * np.median(levels):
        return False
    gaps = np.diff(levels)
    step = gaps[gaps < 1.5 * np.median(gaps)].mean()
    indices = levels / step
    # A small offset moves the brightest levels just beyond index 255, whereas hot pixels lie far beyond it.
    is_in_range = np.quantile(indices, 0.95) < 255.5 and not ((indices > 255.5) & (indices < 320)).any()
    return bool(is_in_range and abs(indices[0] - round(indices[0])) < 0.1)
