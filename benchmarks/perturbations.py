"""Edits of real 8-bit scans for `accuracy.py`. They share no code with the augmentations of training."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

from octaseg.core.arrays import Mask


def quantise(values: np.ndarray) -> np.ndarray:
    return np.rint(np.clip(values, 0, 255)).astype(np.uint8)


def compress_jpeg(image: np.ndarray, quality: int) -> np.ndarray:
    return cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], cv2.IMREAD_GRAYSCALE)


CORRUPTIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "gamma 0.7": lambda image: quantise(255 * (image / 255) ** 0.7),
    "gamma 1.5": lambda image: quantise(255 * (image / 255) ** 1.5),
    "JPEG quality 65": lambda image: compress_jpeg(image, 65),
    "black level 60": lambda image: quantise(60 + 0.75 * image),
    "blur 0.7 px": lambda image: cv2.GaussianBlur(image, (0, 0), 0.7),
}


def generate_noise(shape: tuple[int, ...], sigma: float, rng: Generator) -> np.ndarray:
    noise = rng.standard_normal(shape, np.float32)
    noise = cv2.GaussianBlur(noise, (0, 0), sigma) if sigma else noise
    return noise / noise.std()


def shuffle_pixels(image: np.ndarray, region: Mask, sigma: float, rng: Generator) -> np.ndarray:
    """Permute the pixels of `region` into the rank order of noise that is correlated over `sigma` pixels."""
    shuffled = image.copy()
    shuffled[region] = np.sort(image[region])[generate_noise(image.shape, sigma, rng)[region].argsort().argsort()]
    return shuffled


def fill_with_grey_noise(image: np.ndarray, region: Mask, rng: Generator) -> np.ndarray:
    """Noise with a correlation length of 1 px, half the scan's median, and a standard deviation of 5."""
    return np.where(region, quantise(np.median(image) / 2 + 5 * generate_noise(image.shape, 1, rng)), image)


def draw_disc(faz: Mask, radius: float, rng: Generator) -> Mask:
    """A disc outside the FAZ and inside the scan or, if none fits, the one that comes closest."""
    clearance = cv2.distanceTransform(np.pad(~faz[1:-1, 1:-1], 1).view(np.uint8), cv2.DIST_L2, 5)
    row, column = rng.choice(np.argwhere(clearance >= min(radius + 3, clearance.max())))
    rows, columns = np.indices(faz.shape)
    return np.hypot(rows - row, columns - column) <= radius
