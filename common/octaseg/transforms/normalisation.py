"""Global corrections that undo an export's black level, gamma and blur, so that they do not change measurements."""

from functools import lru_cache

import cv2
import numpy as np

from ..core.arrays import Pixels

TONE_QUANTILES, GAMMA_RANGE, TONE_SAMPLE_SIZE = (0.005, 0.5, 0.95), (0.4, 2.5), 12_000
COARSE_BAND, FINE_BAND = (0.08, 0.13), (0.23, 0.30)  # in cycles per pixel
VARIANCE_RANGE = (-0.6, 1.1)  # of the Gaussian blur that is removed, in squared pixels; a negative one is added
MAX_SQUARED_FREQUENCY, MAX_GAIN = 0.175, 16.0  # a sampled Gaussian levels off there; more gain amplifies rounding


def normalise_tone(pixels: Pixels, like: Pixels, median_level: float) -> tuple[Pixels, Pixels]:
    """`pixels` and a sample of `like`, under one offset, gain and gamma.

    They map the `TONE_QUANTILES` of `like` to 0, `median_level` and 1.
    """
    sample = like.ravel()[:: like.size // TONE_SAMPLE_SIZE | 1]
    black, median, white = np.quantile(sample, TONE_QUANTILES).tolist()
    span = max(white - black, 1e-3)
    gamma = float(np.clip(np.log(median_level) / np.log(np.clip((median - black) / span, 0.01, 0.99)), *GAMMA_RANGE))
    first, second = (np.clip((values - black) / span, 0, 4) ** np.float32(gamma) for values in (pixels, sample))
    return first, second


def normalise_sharpness(pixels: Pixels, log_power_ratio: float) -> Pixels:
    """Add or remove the Gaussian blur that gives `FINE_BAND` over `COARSE_BAND` this log ratio of mean power."""
    height, width = pixels.shape
    # OpenCV's transform is fast only for even sizes with small prime factors.
    padding = [(0, 2 * cv2.getOptimalDFTSize((side + 1) // 2) - side) for side in pixels.shape]
    spectrum = np.asarray(cv2.dct(np.pad(pixels, padding, mode="symmetric")), np.float32)
    exponents, bands, ratio_per_variance = _build_frequency_grid(spectrum.shape)
    coarse_power, fine_power = (float(np.mean(spectrum.take(band) ** 2)) + 1e-12 for band in bands)
    variance = float(
        np.clip((log_power_ratio - np.log(fine_power / coarse_power)) / ratio_per_variance, *VARIANCE_RANGE)
    )
    gain = np.minimum(np.outer(*(np.exp(variance * exponent) for exponent in exponents)), MAX_GAIN)
    return np.ascontiguousarray(cv2.idct(spectrum * gain)[:height, :width], np.float32)


@lru_cache(maxsize=8)
def _build_frequency_grid(shape: tuple[int, int]) -> tuple[list[Pixels], list[np.ndarray], float]:
    """Each axis's log gain per unit variance, the flat indices of both bands, and their log power ratio's slope."""
    squared = [(np.arange(side, dtype=np.float32) / (2 * side)) ** 2 for side in shape]
    squared_radius = np.add.outer(*squared).ravel()
    bands = [
        np.flatnonzero((squared_radius > low**2) & (squared_radius < high**2)) for low, high in (COARSE_BAND, FINE_BAND)
    ]
    slope = 4 * np.pi**2 * float(squared_radius[bands[1]].mean() - squared_radius[bands[0]].mean())
    return [2 * np.pi**2 * np.minimum(values, MAX_SQUARED_FREQUENCY) for values in squared], bands, slope
