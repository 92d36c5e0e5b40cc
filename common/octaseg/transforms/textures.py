"""Random textures and regions for augmentation. Lengths are in pixels."""

import math

import cv2
import numpy as np
from numpy.random import Generator

from ..core.arrays import Pixels
from .appearance import generate_smooth_field

Shape = tuple[int, ...]


def apply_gaussian(pixels: Pixels, sigma: float) -> Pixels:
    """A `sigma` under 0.2 returns `pixels`."""
    return np.asarray(cv2.GaussianBlur(pixels, (0, 0), sigma), np.float32) if sigma >= 0.2 else pixels


def standardise_pixels(pixels: Pixels) -> Pixels:
    return (pixels - pixels.mean()) / max(float(pixels.std()), 1e-6)


def interpolate_linearly(start: Pixels, end: Pixels | float, weight: Pixels | float) -> Pixels:
    return start + (end - start) * weight


def draw_log_uniform(low: float, high: float, rng: Generator) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def generate_noise(shape: Shape, sigma: float, rng: Generator) -> Pixels:
    """White noise, blurred by `sigma` and scaled to unit variance."""
    return standardise_pixels(apply_gaussian(rng.standard_normal(shape, np.float32), sigma))


def generate_streaks(shape: Shape, rng: Generator) -> Pixels:
    """Noise of about unit variance that is correlated along rows, as it is within a B-scan."""
    nodes = rng.standard_normal((round(shape[0] / 1.5), shape[1] // 24 + 2), np.float32)
    streaks = np.asarray(cv2.resize(nodes, shape[::-1], interpolation=cv2.INTER_CUBIC), np.float32)
    return streaks + 0.6 * rng.standard_normal((shape[0], 1), np.float32)


def generate_region(shape: Shape, radius: float, rng: Generator) -> Pixels:
    """1 inside an ellipse with a random centre and outline and 0 outside, with a transition of 0.7 to 5 px."""
    rows, columns = (np.arange(side, dtype=np.float32) - rng.uniform(0, side) for side in shape)
    aspect_ratio = draw_log_uniform(0.7, 1.4, rng)
    deformation = generate_smooth_field(shape, 20, rng) * min(radius, 50) * max(0.0, rng.uniform(-0.1, 0.3))
    depth = radius - np.hypot(rows[:, None] * aspect_ratio, columns / aspect_ratio) + deformation
    return np.clip(depth / draw_log_uniform(0.7, 5, rng) + 0.5, 0, 1)
