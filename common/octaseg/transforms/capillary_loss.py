"""Synthetic nonperfusion, so that a model trained on healthy eyes does not predict capillaries where there are none."""

import math

import cv2
import numpy as np

from ..core.arrays import Mask, Pixels
from .appearance import generate_smooth_field

MIN_TEXTURE_SIZE = 12


def extract_avascular_texture(pixels: Pixels, avascular_mask: Mask) -> Pixels | None:
    """The largest square inside `avascular_mask`, minus a margin; None if it is smaller than `MIN_TEXTURE_SIZE`.

    It has the intensity and the correlation of this scan's noise. White noise would be too easy to classify.
    """
    distance = cv2.distanceTransform(np.pad(avascular_mask, 1).view(np.uint8), cv2.DIST_C, 3)[1:-1, 1:-1]
    row, column = np.unravel_index(distance.argmax(), distance.shape)
    radius = int(distance[row, column]) - 3
    if 2 * radius + 1 < MIN_TEXTURE_SIZE:
        return None
    return pixels[row - radius : row + radius + 1, column - radius : column + radius + 1]


def remove_flow(pixels: Pixels, patch: Pixels, texture: Pixels, *, zoom: float, rng: np.random.Generator) -> Pixels:
    """Blend `texture`, tiled by reflection and scaled by `zoom`, into a crop with the weights `patch` (0 to 1)."""
    size, offsets = math.ceil(len(pixels) / zoom), rng.integers(2 * len(texture), size=2).tolist()
    # With OpenCV 5's reflecting border, a cubic warp becomes constant shortly outside the source.
    tiled = np.pad(texture, [(offset, size) for offset in offsets], mode="symmetric")[:size, :size]
    tiled = np.asarray(cv2.resize(tiled, pixels.shape[::-1], interpolation=cv2.INTER_CUBIC))
    # Outside the fovea, signal from deeper layers makes nonperfusion brighter than the FAZ.
    return pixels + patch * (tiled * rng.uniform(0.9, 1.35) - pixels)


def enlarge_faz(faz: Pixels, rng: np.random.Generator) -> Pixels:
    """Dilate `faz` (0 to 1) irregularly, as in diabetic eyes, where adjacent nonperfusion counts as FAZ."""
    distance = np.asarray(cv2.distanceTransform((faz < 0.5).view(np.uint8), cv2.DIST_L2, 3), np.float32)
    noise = 0.8 * generate_smooth_field(faz.shape, 50, rng) + 0.3 * generate_smooth_field(faz.shape, 14, rng)
    dilation_radius = rng.uniform(5, 30) * np.clip(rng.uniform(0, 1) + noise, 0, 2)
    return np.clip((dilation_radius - distance) / 2 + 0.5, 0, 1)


def compute_exclusion_weights(label: np.ndarray, *, margin: int) -> Pixels:
    """0 within `margin` pixels of `label` (0 to 255), increasing to 1 over the next two pixels."""
    distance = cv2.distanceTransform((label < 128).view(np.uint8), cv2.DIST_L2, 3)
    return np.clip((np.asarray(distance, np.float32) - margin) / 2, 0, 1)
