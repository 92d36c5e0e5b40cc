"""Vessel segmentation by thresholding."""

import cv2
import numpy as np

from ..core.arrays import Mask, Pixels

BIN_COUNT = 256


def otsu(pixels: Pixels, *, valid: Mask | None = None) -> Pixels:
    """A global threshold (Otsu, 1979), estimated from a histogram over the range of the `valid` pixels."""
    values = pixels.ravel() if valid is None else pixels[valid]
    minimum, bin_width = float(values.min()), float(np.ptp(values)) / BIN_COUNT
    bins = np.minimum((values - minimum) / (bin_width or 1), BIN_COUNT - 1).astype(np.uint8)
    threshold_bin, _ = cv2.threshold(bins, 0, 1, cv2.THRESH_OTSU)
    return pixels - np.float32(minimum + (threshold_bin + 0.5) * bin_width)


def local_mean(pixels: Pixels, *, window: int = 15) -> Pixels:
    """A threshold at the mean of a square of `window` pixels. It selects about 43% of any image, including noise."""
    return pixels - cv2.blur(pixels, (window, window))
