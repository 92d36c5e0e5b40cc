"""The weighted mean of registered scans."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ...core.arrays import Mask, Pixels
from ...core.scan import Scan
from ...registration import Registration
from ...registration.fields import resize_array, sample_array

FEATHER_FRACTION = 0.02  # of the scan's width; a step in the weights would leave a seam that resembles a vessel
UNGRADABLE_WEIGHT = 1e-4  # such a pixel counts only where no scan is gradable, so that the artefact stays visible


@dataclass(frozen=True)
class Layer:
    """A scan on the grid of the reference."""

    pixels: Pixels
    valid: Mask
    gradable: Mask


@dataclass(frozen=True)
class Average:
    pixels: Pixels
    valid: Mask  # False where every scan has a frame, logo or overlay
    gradable_counts: np.ndarray  # the number of scans that are gradable at each pixel


def build_layer(scan: Scan, gradable: Mask, registration: Registration | None = None) -> Layer:
    """`registration` maps `scan` to the reference; None for the reference itself."""
    valid = np.ones_like(gradable) if scan.valid is None else scan.valid
    if registration is None:
        return Layer(scan.pixels, valid, gradable & valid)
    pixels, points = scan.pixels, registration.source
    zoom = np.minimum(np.divide(registration.fixed.shape, registration.moving.shape), 1)
    if zoom.min() < 1:  # sampling a larger export directly would alias
        pixels = resize_array(pixels, tuple(np.rint(zoom * pixels.shape).astype(int).tolist()))
        points = ((points + 0.5) * np.divide(pixels.shape, scan.pixels.shape)[::-1] - 0.5).astype(np.float32)
    # Linear interpolation would blur the capillaries.
    warped = sample_array(pixels, points, cv2.INTER_LANCZOS4)
    return Layer(warped, registration.warp(valid), registration.warp(gradable & valid))


def blend_layers(layers: Sequence[Layer]) -> Average:
    """Each layer is first scaled to the brightness of the first, which is the reference."""
    reference = layers[0]
    total, total_weight = np.zeros((2, *reference.pixels.shape), np.float32)
    for layer in layers:
        common = layer.gradable & reference.gradable
        common = common if common.any() else layer.valid & reference.valid
        gain = reference.pixels[common].sum() / (layer.pixels[common].sum() or 1)
        distances = cv2.distanceTransform(layer.gradable.view(np.uint8), cv2.DIST_L2, 3)
        feather_width = FEATHER_FRACTION * len(distances[0])
        weights = np.minimum(distances, feather_width) / feather_width + UNGRADABLE_WEIGHT * layer.valid
        total += gain * layer.pixels * weights
        total_weight += weights
    valid = total_weight > 0
    pixels = np.divide(total, total_weight, out=np.zeros_like(total), where=valid).clip(0, 1)
    return Average(pixels, valid, np.sum([layer.gradable for layer in layers], axis=0))
