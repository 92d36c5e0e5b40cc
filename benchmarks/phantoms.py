"""Synthetic masks whose measurements are known analytically. The tests of `octaseg.measure` also use them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree
from scipy.special import ellipe

from octaseg.core.arrays import Mask, Masks
from octaseg.core.targets import FAZ, VESSEL

FIELD_SIZE_MM = 3.0
SUBPIXEL_OFFSET_MM = 0.0031 + 0.0017j  # prevents shapes from aligning with the pixel grid
Curve = NDArray[np.complexfloating]  # densely sampled points x + iy, in mm from the centre of the field


@dataclass(frozen=True)
class Phantom:
    masks: Masks
    expected_values: dict[str, float]  # by column


def generate_lines(image_size: int, *, width_um: float, step_degrees: float = 7.5) -> Iterator[Phantom]:
    """A straight line of 2.6 mm at each multiple of `step_degrees`."""
    for angle in np.arange(0, 180, step_degrees):
        line = _rotate_points(np.linspace(-1.3, 1.3, 1300), angle)
        yield _build_vessel_phantom([line], image_size, width_um, tortuosity=1)


def generate_sine_curves(image_size: int, *, width_um: float) -> Iterator[Phantom]:
    """Sine curves with tortuosity from 1.02 to 1.46."""
    x = np.linspace(-1.2, 1.2, 2400)
    for amplitude, period, angle in ((0.06, 1.2, 0), (0.2, 1.2, 30), (0.2, 0.8, 100), (0.05, 0.4, 45), (0.1, 0.48, 0)):
        curve = _rotate_points(x + 1j * amplitude * np.sin(2 * np.pi * x / period), angle)
        length_mm = _compute_arc_length(curve)
        density = (length_mm * width_um / 1000 + np.pi * (width_um / 2000) ** 2) / FIELD_SIZE_MM**2
        tortuosity = length_mm / abs(curve[-1] - curve[0])
        yield _build_vessel_phantom([curve], image_size, width_um, tortuosity=tortuosity, vessel_area_density=density)


def generate_grids(image_size: int, *, width_um: float) -> Iterator[Phantom]:
    """Grids of 9 × 9 lines, 200 µm apart."""
    parallel_lines = [np.linspace(-1, 1, 1000) + 1j * y for y in np.linspace(-0.8, 0.8, 9)]
    for angle in (0, 10, 22.5, 35, 45):
        curves = [_rotate_points(line, angle + offset) for line in parallel_lines for offset in (0, 90)]
        yield _build_vessel_phantom(curves, image_size, width_um, tortuosity=1, branch_density_per_mm=81 / 36)


def generate_ellipses(image_size: int, *, aspect_ratio: float) -> Iterator[Phantom]:
    """Elliptical FAZ masks of 0.1 to 1 mm²."""
    for area, angle in ((0.1, 20), (0.25, 0), (0.25, 45), (0.5, 70), (1.0, 90)):
        semi_major_axis = np.sqrt(area * aspect_ratio / np.pi)
        points = _rotate_points(_compute_pixel_centres(image_size), -angle)
        perimeter = 4 * semi_major_axis * ellipe(1 - aspect_ratio**-2)
        yield Phantom(
            {FAZ: np.hypot(points.real, points.imag * aspect_ratio) < semi_major_axis},
            {"faz_area_mm2": area, "faz_perimeter_mm": perimeter, "faz_circularity": 4 * np.pi * area / perimeter**2},
        )


def rasterize_curves(curves: Sequence[Curve], image_size: int, *, width_um: float) -> Mask:
    """The pixels whose centres are within `width_um` / 2 of a curve."""
    points = np.concatenate(curves)
    pixels = ((points + SUBPIXEL_OFFSET_MM) / FIELD_SIZE_MM + 0.5 + 0.5j) * image_size
    centreline = np.zeros((image_size, image_size), np.uint8)
    centreline[pixels.imag.astype(int), pixels.real.astype(int)] = 1
    search_radius = int(width_um / 2000 / FIELD_SIZE_MM * image_size) + 2
    mask = cv2.dilate(centreline, np.ones((2 * search_radius + 1,) * 2, np.uint8)) > 0
    candidates = _compute_pixel_centres(image_size)[mask]
    distances, _ = KDTree(np.c_[points.real, points.imag]).query(np.c_[candidates.real, candidates.imag])
    mask[mask.copy()] = distances < width_um / 2000
    return mask


def _build_vessel_phantom(curves: Sequence[Curve], image_size: int, width_um: float, **expected: float) -> Phantom:
    length_density = sum(map(_compute_arc_length, curves)) / FIELD_SIZE_MM**2
    mask = rasterize_curves(curves, image_size, width_um=width_um)
    return Phantom({VESSEL: mask}, {"vessel_length_density_per_mm": length_density} | expected)


def _compute_pixel_centres(image_size: int) -> Curve:
    coordinates = ((np.arange(image_size) + 0.5) / image_size - 0.5) * FIELD_SIZE_MM
    return coordinates + 1j * coordinates[:, None] - SUBPIXEL_OFFSET_MM


def _compute_arc_length(curve: Curve) -> float:
    return float(np.abs(np.diff(curve)).sum())


def _rotate_points(points: NDArray, degrees: float) -> Curve:
    return points * np.exp(1j * np.radians(degrees))
