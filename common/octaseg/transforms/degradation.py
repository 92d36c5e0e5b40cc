"""Random acquisition and export artefacts, applied on a scan's own grid. They leave labels valid."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from ..core.arrays import Pixels
from .appearance import generate_smooth_field
from .textures import apply_gaussian, draw_log_uniform, generate_noise, generate_region, generate_streaks


@dataclass(frozen=True, kw_only=True)
class Degradation:
    """Each field is the probability of that artefact. Intensities range from 0 to 1."""

    shadow: float = 0.55
    uneven_gain: float = 0.25
    dim_rows: float = 0.07
    streaks: float = 0.15
    motion_lines: float = 0.06
    noise: float = 0.15
    blur: float = 0.25
    sharpening: float = 0.05
    contrast: float = 0.3
    gamma: float = 0.4
    black_level: float = 0.15
    jpeg: float = 0.2

    def __call__(self, pixels: Pixels, sample: Pixels, rng: Generator) -> tuple[Pixels, Pixels]:
        """Degrade a crop and `sample`, the intensities that represent the whole scan in normalization."""
        pixels = self._change_sharpness(self._add_noise(self._attenuate_signal(pixels, rng), rng), rng)
        gain, offset = 1.0, 0.0
        if rng.random() < self.contrast:
            gain, offset = draw_log_uniform(0.85, 1.4, rng), max(0.0, rng.uniform(-0.08, 0.08))
        gamma = draw_log_uniform(0.55, 1.8, rng) if rng.random() < self.gamma else 1.0
        black_level = rng.uniform(0, 0.35) if rng.random() < self.black_level else 0.0
        quantised, sample = (
            np.rint(255 * (black_level + (1 - black_level) * np.clip(values * gain - offset, 0, 1) ** gamma))
            for values in (pixels, sample)
        )
        if rng.random() < self.jpeg:
            quantised = _compress_jpeg(quantised, rng)
        return quantised / 255, sample / 255

    def _attenuate_signal(self, pixels: Pixels, rng: Generator) -> Pixels:
        shape = pixels.shape
        if rng.random() < self.shadow:
            pixels = pixels * (
                1 - generate_region(shape, draw_log_uniform(12, 100, rng), rng) * rng.uniform(0.25, 0.62)
            )
        if rng.random() < self.uneven_gain:
            pixels = pixels * np.exp(generate_smooth_field(shape, 70, rng) * rng.uniform(0, 0.25))
        if rng.random() < self.dim_rows:
            distance = np.abs(np.arange(shape[0], dtype=np.float32)[:, None] - rng.uniform(0, shape[0]))
            pixels = np.where(distance < draw_log_uniform(2, 60, rng), pixels * rng.uniform(0.45, 0.9), pixels)
        return pixels

    def _add_noise(self, pixels: Pixels, rng: Generator) -> Pixels:
        shape = pixels.shape
        if rng.random() < self.streaks:
            pixels = pixels * (1 + generate_streaks(shape, rng) * rng.uniform(0, 0.12))
        if rng.random() < self.motion_lines:
            is_affected = (rng.random((shape[0], 1)) < 0.015).astype(np.float32)
            pixels = pixels + is_affected * rng.uniform(0.05, 0.3) * (1 + 0.3 * generate_streaks(shape, rng))
        if rng.random() < self.noise:
            sigma = rng.uniform(0, 0.8)
            pixels = pixels * np.exp(generate_noise(shape, sigma, rng) * rng.uniform(0, 0.22))
            pixels = pixels + generate_noise(shape, sigma, rng) * max(0.0, rng.uniform(-0.02, 0.06))
        return np.clip(pixels, 0, 1)

    def _change_sharpness(self, pixels: Pixels, rng: Generator) -> Pixels:
        selector = rng.random()
        if selector >= self.blur + self.sharpening:
            return pixels
        blurred = apply_gaussian(pixels, rng.uniform(0.35, 1.0))
        return blurred if selector < self.blur else pixels + (pixels - blurred) * rng.uniform(0.2, 1)


def _compress_jpeg(values: Pixels, rng: Generator) -> Pixels:
    """`values` range from 0 to 255. Random padding offsets the 8 px blocks from the network's strides."""
    top, left = rng.integers(8, size=2).tolist()
    padded = np.pad(values.astype(np.uint8), ((top, 0), (left, 0)), mode="edge")
    encoded = cv2.imencode(".jpg", padded, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(40, 96))])[1]
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_GRAYSCALE), np.float32)[top:, left:]
