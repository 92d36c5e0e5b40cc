"""Rasterisation of vessels on a high-resolution grid, and resampling of that grid."""

from dataclasses import dataclass

import cv2
import numpy as np

from ..core.arrays import Pixels
from .geometry import Points, Segments, split_coordinates

PIXEL_SIZE_MM = 0.005


@dataclass(frozen=True)
class Canvas:
    """A square region of the retina, with pixels of `PIXEL_SIZE_MM`."""

    centre: complex
    half_width_mm: float

    @property
    def size(self) -> int:
        return round(2 * self.half_width_mm / PIXEL_SIZE_MM)

    def convert_to_pixels(self, points: Points) -> np.ndarray:
        """Pixel coordinates, with (x, y) on the last axis."""
        return split_coordinates((points - self.centre) / PIXEL_SIZE_MM + (self.size - 1) / 2 * (1 + 1j))

    def rasterise_segments(self, segments: Segments) -> tuple[Pixels, Pixels]:
        """The fraction of each pixel that `segments` cover, and their brightness."""
        sample_counts = np.ceil(segments.length_mm / (0.7 * PIXEL_SIZE_MM)).astype(int) + 1
        indices = np.repeat(np.arange(sample_counts.size), sample_counts)  # the segment of each sample
        offsets = np.arange(indices.size) - (np.cumsum(sample_counts) - sample_counts)[indices]
        points = segments.start[indices] + offsets / sample_counts[indices] * (segments.end - segments.start)[indices]
        coordinates = np.rint(self.convert_to_pixels(points)).astype(int)
        in_bounds = ((coordinates >= 0) & (coordinates < self.size)).all(axis=1)
        index_map = np.full((self.size, self.size), -1, np.int32)
        index_map[coordinates[in_bounds, 1], coordinates[in_bounds, 0]] = indices[in_bounds]
        if not in_bounds.any():
            return np.zeros(index_map.shape, np.float32), np.zeros(index_map.shape, np.float32)
        is_centreline = index_map >= 0
        distance, labels = cv2.distanceTransformWithLabels(
            (~is_centreline).astype(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
        )
        nearest_labels = np.asarray(labels, np.intp)
        segment_by_label = np.zeros(nearest_labels.max() + 1, np.intp)
        segment_by_label[nearest_labels[is_centreline]] = index_map[is_centreline]
        radius = (segments.width_mm / (2 * PIXEL_SIZE_MM)).astype(np.float32)[segment_by_label][nearest_labels]
        coverage = np.clip(radius - distance + 0.5, 0, 1)
        profile = 1.15 - 0.4 * np.minimum(distance / radius, 1) ** 2
        return coverage, coverage * profile * segments.brightness.astype(np.float32)[segment_by_label][nearest_labels]

    def fill_polygon(self, vertices: Points) -> Pixels:
        region = np.zeros((self.size, self.size), np.uint8)
        cv2.fillPoly(region, [np.rint(self.convert_to_pixels(vertices)).astype(np.int32)], (1,))
        return region.astype(np.float32)

    def sample_layer(self, layer: Pixels, points: Points, sigma_mm: float) -> Pixels:
        """`layer` at `points`, convolved with a Gaussian point spread function of `sigma_mm`."""
        x, y = np.moveaxis(self.convert_to_pixels(points).astype(np.float32), -1, 0)
        blurred = blur_layer(layer, sigma_mm / PIXEL_SIZE_MM)
        return np.asarray(cv2.remap(blurred, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT))


def blur_layer(layer: Pixels, sigma: float) -> Pixels:
    return np.asarray(cv2.GaussianBlur(layer, (0, 0), sigma))


def generate_speckle(rng: np.random.Generator, size: int, sigma: float, aspect_ratio: float = 1.0) -> Pixels:
    """Unit-variance Gaussian noise, correlated over `sigma` pixels in y and `aspect_ratio` times that in x."""
    noise_size = max(2, round(size / max(1, sigma / 1.5)))  # a large sigma is filtered at low resolution
    sigma *= noise_size / size
    kernels = [cv2.getGaussianKernel(2 * int(3 * width) + 3, width) for width in (sigma * aspect_ratio, sigma)]
    kernel_x, kernel_y = (kernel / np.linalg.norm(kernel) for kernel in kernels)
    margin = kernel_x.size // 2
    noise = cv2.sepFilter2D(rng.standard_normal((noise_size + 2 * margin,) * 2, np.float32), -1, kernel_x, kernel_y)
    return np.asarray(cv2.resize(noise[margin:-margin, margin:-margin], (size, size), interpolation=cv2.INTER_CUBIC))
