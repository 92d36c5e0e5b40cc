"""Random fields and other building blocks of the training images, which are INPUT_SIZE pixels a side."""

import cv2
import numpy as np
from numpy.random import Generator

from ...core.arrays import Pixels
from ...quality.network_io import INPUT_SIZE
from ...transforms.textures import draw_log_uniform

SHAPE = (INPUT_SIZE, INPUT_SIZE)
ROWS, COLUMNS = np.indices(SHAPE, np.float32)


def apply_ramp(values: Pixels | float, start: float | np.floating, end: float | np.floating) -> Pixels:
    """0 at `start` and 1 at `end`, constant beyond them."""
    return np.clip((np.asarray(values, np.float32) - float(start)) / float(end - start), 0, 1)


def blur_image(image: Pixels, sigma: float) -> Pixels:
    if sigma <= 5:
        return np.asarray(cv2.GaussianBlur(image, (0, 0), max(sigma, 0.1)))
    reduced = cv2.resize(image, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.resize(blur_image(np.asarray(reduced), sigma / 4), image.shape[::-1]))


def standardize_image(image: Pixels) -> Pixels:
    mean, deviation = cv2.meanStdDev(image)
    return (image - mean.item()) / (deviation.item() + 1e-6)


def generate_field(rng: Generator, period: float, *, aspect_ratio: float = 1.0) -> Pixels:
    """Unit-variance noise with one sample every `period` rows and every `period × aspect_ratio` columns."""
    shape = [max(3, round(INPUT_SIZE / max(step, 1))) for step in (period, period * aspect_ratio)]
    noise = rng.standard_normal(shape, np.float32)
    return standardize_image(np.asarray(cv2.resize(noise, SHAPE, interpolation=cv2.INTER_CUBIC)))


def generate_grain(rng: Generator, sigma: float) -> Pixels:
    """Isotropic unit-variance noise, correlated over `sigma` pixels."""
    return standardize_image(blur_image(rng.standard_normal(SHAPE, np.float32), sigma))


def generate_speckle(rng: Generator) -> Pixels:
    """Unit-variance noise with a scanner's random grain size, skewness and streaks."""
    noise = generate_field(rng, rng.choice([1, 1, 1.3, 1.7]), aspect_ratio=rng.choice([1, 1, 1.5]))
    if rng.random() < 0.5:
        noise += rng.uniform(0, 0.7) * generate_field(rng, 1.2, aspect_ratio=draw_log_uniform(5, 100, rng))
    return standardize_image(np.exp(rng.uniform(0.05, 0.5) * noise))


def compute_distance(row: float, column: float) -> Pixels:
    return np.asarray(cv2.magnitude(ROWS - float(row), COLUMNS - float(column)))


def generate_disc(rng: Generator, centre: tuple[float, float], radius: float, *, edge_width: float) -> Pixels:
    """1 inside an irregular disc, falling to 0 over `edge_width` pixels."""
    distance = compute_distance(*centre) * (1 + rng.uniform(0, 0.2) * generate_field(rng, max(radius, 3)))
    return apply_ramp(distance, radius + edge_width / 2, radius - edge_width / 2)


def compute_level(image: np.ndarray, percentile: float = 50) -> float:
    return max(float(np.percentile(image[::5, ::5], percentile)), 0.02)
