"""Random intensity augmentations, which leave labels valid."""

from dataclasses import dataclass

import cv2
import numpy as np

from ..core.arrays import Pixels


@dataclass(frozen=True, kw_only=True)
class Appearance:
    """Each field is the probability of that augmentation. Lengths are in pixels of the network's grid."""

    tone: float = 0.7
    sharpness: float = 0.35
    noise: float = 0.35
    shadow: float = 0.35
    motion_lines: float = 0.1

    def __call__(self, pixels: Pixels, sample: Pixels, rng: np.random.Generator) -> tuple[Pixels, Pixels]:
        """Augment a crop and `sample`, the intensities that represent the whole scan in normalization."""
        probabilities = (self.sharpness, self.noise, self.shadow, self.motion_lines)
        augmentations = (_change_sharpness, _add_noise, _add_shadow, _add_motion_lines)
        for probability, augment in zip(probabilities, augmentations, strict=True):
            if rng.random() < probability:
                pixels = augment(pixels, rng)
        if rng.random() < self.tone:
            gamma, gain = 1.5 ** rng.uniform(-1, 1), 1.3 ** rng.uniform(-0.3, 1)
            offset = rng.uniform(-0.06, 0.1) * (rng.random() < 0.4)
            pixels, sample = (np.clip(values * gain + offset, 0, 1) ** gamma for values in (pixels, sample))
            # Disease and shadows outside the crop shift the scan's statistics.
            sample = (sample - sample.mean()) * 1.2 ** rng.uniform(-1, 1) + sample.mean() * rng.uniform(0.8, 1.15)
        return pixels, sample


def generate_smooth_field(shape: tuple[int, ...], scale: float, rng: np.random.Generator) -> Pixels:
    """Noise with a standard deviation near 1 and a correlation length of about `scale` pixels."""
    coarse = rng.standard_normal([round(side / scale) + 2 for side in shape], dtype=np.float32)
    field = np.asarray(cv2.resize(coarse, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC), np.float32)
    return field[: shape[0], : shape[1]]


def generate_random_patch(shape: tuple[int, ...], rng: np.random.Generator) -> Pixels:
    """1 inside a randomly deformed disc and 0 outside, with a transition of one to six pixels."""
    rows, columns = (np.arange(side, dtype=np.float32) - np.float32(rng.uniform(0, side)) for side in shape)
    radius = rng.uniform(10, 55)
    deformation = generate_smooth_field(shape, 20, rng) * radius * rng.uniform(0, 0.3)
    return np.clip((radius - np.hypot(rows[:, None], columns) + deformation) / 6 ** rng.random() + 0.5, 0, 1)


def _change_sharpness(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    selector = rng.random()
    if selector < 0.4:  # simulates a wider field of view with the same number of samples
        side = round(len(pixels) / rng.uniform(1.3, 2))
        downsampled = cv2.resize(pixels, (side, side), interpolation=cv2.INTER_LINEAR)
        return np.asarray(cv2.resize(downsampled, pixels.shape[::-1], interpolation=cv2.INTER_CUBIC))
    blurred = np.asarray(cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.5, 1.1)), np.float32)
    return blurred if selector < 0.7 else pixels + (pixels - blurred) * np.float32(rng.uniform(0.3, 1.2))


def _add_noise(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    speckle, additive_noise = (generate_smooth_field(pixels.shape, rng.uniform(1, 2), rng) for _ in range(2))
    return pixels * (1 + speckle * rng.uniform(0, 0.2)) + additive_noise * rng.uniform(0, 0.05)


def _add_shadow(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    if rng.random() < 0.5:
        return pixels * (1 - generate_random_patch(pixels.shape, rng) * rng.uniform(0.2, 0.65))
    return pixels * np.exp(generate_smooth_field(pixels.shape, 60, rng) * rng.uniform(0, 0.3) - rng.uniform(0, 0.3))


def _add_motion_lines(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    pixels = pixels.copy()
    lines = pixels if rng.random() < 0.5 else pixels.T  # crops are rotated, so either axis can be the fast scan axis
    for row in rng.integers(len(lines), size=rng.integers(1, 4)):
        band = lines[row : row + rng.integers(1, 4)]
        band += rng.uniform(0.05, 0.35) * rng.uniform(0.4, 1.6, band.shape)
    return pixels
