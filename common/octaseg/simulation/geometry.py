"""Geometric primitives of a simulated eye. A point is a complex number, x + iy in mm from the fovea, with y down."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Points = NDArray[np.complex128]
Values = NDArray[np.float64]

FAZ_RING_WIDTH_MM = 0.018
FAZ_ANGLES = np.linspace(-np.pi, np.pi, 180, endpoint=False)


@dataclass(frozen=True)
class Segments:
    """Straight vessel segments, as parallel arrays."""

    start: Points
    end: Points
    width_mm: Values  # apparent width in OCTA, which for a capillary is over twice its lumen
    brightness: Values

    @property
    def midpoint(self) -> Points:
        return (self.start + self.end) / 2

    @property
    def length_mm(self) -> Values:
        return np.abs(self.end - self.start)

    def __getitem__(self, mask: np.ndarray) -> "Segments":
        return Segments(**{name: array[mask] for name, array in vars(self).items()})

    def __add__(self, other: "Segments") -> "Segments":
        return Segments(**{name: np.r_[array, getattr(other, name)] for name, array in vars(self).items()})


@dataclass(frozen=True)
class FazOutline:
    """The centreline of the capillary ring that bounds the foveal avascular zone."""

    radii_mm: Values  # at FAZ_ANGLES

    @property
    def points(self) -> Points:
        return self.radii_mm * np.exp(1j * FAZ_ANGLES)

    def interpolate_radius(self, directions: Points) -> Values:
        return np.interp(np.angle(directions), FAZ_ANGLES, self.radii_mm, period=2 * np.pi)

    def compute_signed_distance(self, points: Points) -> Values:
        """The radial distance from the outline; negative inside."""
        return np.abs(points) - self.interpolate_radius(points)

    def project_interior_points(self, points: Points) -> Points:
        """Project the interior `points` radially onto the outline; the others are unchanged."""
        return np.maximum(np.abs(points), self.interpolate_radius(points)) * np.exp(1j * np.angle(points))

    def generate_ring(self, rng: np.random.Generator) -> Segments:
        brightness = rng.uniform(0.36, 0.54) * np.exp(0.25 * sample_scalar_field(rng, self.points, 0.4))
        return Segments(self.points, np.roll(self.points, -1), np.full(FAZ_ANGLES.size, FAZ_RING_WIDTH_MM), brightness)


def generate_faz_outline(rng: np.random.Generator) -> FazOutline:
    """A circle perturbed by random harmonics, with corners where capillary loops meet."""
    area_mm2 = np.clip(rng.lognormal(np.log(0.28), 0.38), 0.105, 0.59)
    corners = np.linspace(-np.pi, np.pi, rng.integers(9, 18), endpoint=False)
    corners += rng.uniform(-0.2, 0.2, corners.size)
    log_radii = np.interp(FAZ_ANGLES, corners, rng.normal(0, rng.uniform(0.04, 0.15), corners.size), period=2 * np.pi)
    for harmonic, sigma in ((2, 0.07), (3, 0.04), (17, 0.008), (23, 0.006)):
        log_radii += rng.normal(0, sigma) * np.cos(harmonic * FAZ_ANGLES + rng.uniform(0, 2 * np.pi))
    radii = np.exp(log_radii)
    return FazOutline(radii * np.sqrt(area_mm2 / (np.pi * np.mean(radii**2))) + FAZ_RING_WIDTH_MM / 2)


def split_coordinates(points: Points) -> Values:
    """Real coordinates, with (x, y) on the last axis."""
    return np.stack([points.real, points.imag], axis=-1)


def sample_scalar_field(rng: np.random.Generator, points: Points, wavelength_mm: float, wave_count: int = 12) -> Values:
    """A sum of random plane waves at `points`, with mean 0 and standard deviation 1."""
    wavenumbers = 2 * np.pi / wavelength_mm * rng.uniform(0.6, 1.4, wave_count)
    wave_vectors = wavenumbers * np.exp(2j * np.pi * rng.random(wave_count))
    phases = (points[..., None] * wave_vectors).real + rng.uniform(0, 2 * np.pi, wave_count)
    return np.sin(phases.astype(np.float32)).sum(axis=-1) * np.sqrt(2 / wave_count)


def sample_vector_field(rng: np.random.Generator, points: Points, wavelength_mm: float) -> Points:
    return sample_scalar_field(rng, points, wavelength_mm) + 1j * sample_scalar_field(rng, points, wavelength_mm)


def generate_jittered_grid(rng: np.random.Generator, centre: complex, half_width_mm: float, step_mm: float) -> Points:
    """Stratified samples of a square: one uniformly random point in each grid cell."""
    axis = np.arange(-half_width_mm, half_width_mm + step_mm, step_mm)
    grid = (axis + 1j * axis[:, None]).ravel()
    return centre + grid + step_mm * (rng.uniform(-0.5, 0.5, grid.size) + 1j * rng.uniform(-0.5, 0.5, grid.size))
