"""Arteries and veins: the arcades, the trunks from the arcades to the fovea, and space-filling side branches."""

from dataclasses import dataclass

import numpy as np

from ..core.arrays import Mask
from .canvas import Canvas
from .geometry import FazOutline, Points, Segments, generate_jittered_grid

STEP_MM = 0.025
LARGE_VESSEL_WIDTH_MM = 0.026  # the minimum width that is distinguishable from the capillary mesh


@dataclass(frozen=True)
class Branch:
    points: Points  # from root to tip
    is_artery: bool
    parent_index: int = -1  # of the root, in the concatenated points of all earlier branches
    distal_length_mm: float = 0.0  # vessel length supplied beyond the tip


def generate_trees(rng: np.random.Generator, canvas: Canvas, faz: FazOutline, nasal_sign: int) -> tuple[Segments, Mask]:
    """The segments, and a mask of the arterial ones. `nasal_sign` is 1 if the optic disc is on the right, else -1."""
    tortuosity = rng.uniform(0.6, 1.7)
    disc = complex(nasal_sign * rng.uniform(4.3, 4.9), rng.uniform(-0.7, 0.1))
    branches = _generate_arcades(rng, disc, tortuosity)
    branches += _generate_trunks(rng, branches, faz, disc, tortuosity)
    sites = generate_jittered_grid(rng, canvas.centre, canvas.half_width_mm + 0.2, 0.11)
    _append_side_branches(rng, branches, sites[faz.compute_signed_distance(sites) > 0.04], faz, tortuosity)
    return _build_segments(rng, branches)


def _generate_curve(rng: np.random.Generator, control_points: list[complex], tortuosity: float) -> Points:
    """A cubic Bézier curve sampled at equal arc lengths, with a sinusoidal normal offset that is 0 at both ends."""
    p0, p1, p2, p3 = control_points
    t = np.linspace(0, 1, 48)
    path = (1 - t) ** 3 * p0 + 3 * (1 - t) ** 2 * t * p1 + 3 * (1 - t) * t**2 * p2 + t**3 * p3
    arc_lengths = np.r_[0, np.cumsum(np.abs(np.diff(path)))]
    positions = np.linspace(0, arc_lengths[-1], max(3, round(arc_lengths[-1] / STEP_MM)))
    path = np.interp(positions, arc_lengths, path)
    wavelengths = np.array([0.16, 0.28, 0.45, 0.8, 1.5]) * rng.uniform(0.75, 1.3, 5)
    waves = np.sin(2 * np.pi * (positions[:, None] / wavelengths + rng.random(5)))
    offsets = waves @ (wavelengths * rng.uniform(0, 0.05, 5))
    offsets -= np.linspace(offsets[0], offsets[-1], offsets.size)
    return path + 1j * _compute_tangents(path) * offsets * tortuosity


def _compute_tangents(path: Points) -> Points:
    return np.exp(1j * np.angle(np.gradient(path)))


def _concatenate_branches(branches: list[Branch]) -> tuple[Points, Mask]:
    """The points of all `branches`, and a mask of the arterial ones."""
    is_artery = np.repeat([branch.is_artery for branch in branches], [branch.points.size for branch in branches])
    return np.concatenate([branch.points for branch in branches]), is_artery


def _generate_arcades(rng: np.random.Generator, disc: complex, tortuosity: float) -> list[Branch]:
    arcades = []
    for vertical_sign in (-1, 1):
        heights = rng.permutation(rng.uniform(2.1, 2.9) + np.array([0, rng.uniform(0.3, 1.1)]))
        for is_artery, height in zip((True, False), vertical_sign * heights, strict=True):
            control_points = [
                disc,
                disc.real * rng.uniform(0.5, 0.9) + 1j * height * rng.uniform(1.1, 1.3),
                -disc.real * rng.uniform(0.0, 0.4) + 1j * height * rng.uniform(1.0, 1.25),
                -disc.real * 1.1 + 1j * height * rng.uniform(0.5, 1.1),
            ]
            points = _generate_curve(rng, control_points, tortuosity * 0.6)
            arcades.append(Branch(points, is_artery, distal_length_mm=rng.uniform(10, 30)))
    return arcades


def _generate_trunks(
    rng: np.random.Generator, arcades: list[Branch], faz: FazOutline, disc: complex, tortuosity: float
) -> list[Branch]:
    """Alternating arteries and veins around the fovea, each rooted in an arcade of the same type."""
    nodes, node_is_artery = _concatenate_branches(arcades)
    trunk_count = 3 * rng.integers(6, 11)
    jittered_indices = np.arange(trunk_count) + rng.uniform(-0.3, 0.3, trunk_count) + 2 * rng.random()
    trunks = []
    for index, direction in enumerate(np.exp(2j * np.pi * jittered_indices / trunk_count)):
        is_artery = index % 2 == 0
        # Only every third trunk ends near the FAZ, to avoid crowding.
        faz_distance = rng.choice([0.0, 0.05, 0.15, 0.3]) if index % 3 == 0 else rng.uniform(0.5, 1.7)
        tip = direction * (faz.interpolate_radius(direction) + faz_distance)
        preferred_root = 3.5 * direction.real + 2.8j * direction.imag + disc * rng.uniform(0.05, 0.25)
        parent_index = int(np.argmin(np.where(node_is_artery == is_artery, np.abs(nodes - preferred_root), np.inf)))
        root = nodes[parent_index]
        length = abs(tip - root)
        tip_tangent = direction * np.exp(1j * rng.normal(0, 0.3))
        control_points = [root, root + 0.3 * (tip - root) - 0.03 * length * disc, tip + 0.4 * length * tip_tangent, tip]
        points = faz.project_interior_points(_generate_curve(rng, control_points, tortuosity))
        trunks.append(Branch(points, is_artery, parent_index, rng.uniform(0, 0.2)))
    return trunks


def _append_side_branches(
    rng: np.random.Generator, branches: list[Branch], sites: Points, faz: FazOutline, tortuosity: float
) -> None:
    """Add a branch towards the site farthest from any vessel, until all `sites` are within their maximum distance."""
    nodes, is_artery = _concatenate_branches(branches)
    tangents = np.concatenate([_compute_tangents(branch.points) for branch in branches])
    distances = np.min([np.abs(sites[:, None] - branch.points[::4]).min(axis=1) for branch in branches], axis=0)
    max_distances = rng.uniform(0.11, 0.15) * (1 + 0.15 * np.abs(sites))
    while (is_pending := distances > max_distances).any():
        sites, distances, max_distances = sites[is_pending], distances[is_pending], max_distances[is_pending]
        site = sites[np.argmax(distances)]
        candidates = np.flatnonzero(np.abs(site - nodes) < 2.2 * distances.max())
        chords = site - nodes[candidates]
        angles = np.abs(np.angle(chords / tangents[candidates]))
        parent_index = int(candidates[np.argmin(np.abs(chords) * (1 + 2.5 * (angles - rng.uniform(0.35, 1.05)) ** 2))])
        root = nodes[parent_index]
        chord = (site - root) * rng.uniform(1.05, 1.45)
        bend_angle = np.angle(chord / tangents[parent_index]) * rng.uniform(-0.2, 0.6)
        control_points = [root, root + chord / 3 * np.exp(1j * bend_angle), root + chord * 2 / 3, root + chord]
        points = faz.project_interior_points(_generate_curve(rng, control_points, tortuosity))
        branches.append(Branch(points, bool(is_artery[parent_index]), parent_index))
        nodes, tangents = np.r_[nodes, points], np.r_[tangents, _compute_tangents(points)]
        is_artery = np.r_[is_artery, np.full(points.size, is_artery[parent_index])]
        distances = np.minimum(distances, np.abs(sites[:, None] - points[::2]).min(axis=1))
        distances[sites == site] = 0


def _build_segments(rng: np.random.Generator, branches: list[Branch]) -> tuple[Segments, Mask]:
    """Assign each node a width that increases with the vessel length distal to it, following Murray's law."""
    nodes, is_artery = _concatenate_branches(branches)
    node_counts = [branch.points.size for branch in branches]
    branch_indices = np.repeat(np.arange(len(branches)), node_counts)
    root_indices = np.r_[0, np.cumsum(node_counts)]
    distal_mm = np.concatenate(
        [branch.distal_length_mm + STEP_MM * np.arange(branch.points.size)[::-1] for branch in branches]
    )
    for index, branch in reversed(list(enumerate(branches))):
        if (parent_index := branch.parent_index) >= 0:
            distal_mm[root_indices[branch_indices[parent_index]] : parent_index + 1] += distal_mm[root_indices[index]]
    width = 0.015 + rng.uniform(0.016, 0.021) * np.where(is_artery, 0.92, 1.08) * distal_mm**0.4
    reference_widths = [0.015, 0.023, LARGE_VESSEL_WIDTH_MM + 0.002, 0.045, 0.08]
    brightness = np.interp(width, reference_widths, [0.36, 0.47, 0.62, 0.86, 1.05])
    brightness *= rng.uniform(0.9, 1.1, len(branches))[branch_indices]
    is_connected = branch_indices[:-1] == branch_indices[1:]
    return Segments(nodes[:-1], nodes[1:], width[1:], brightness[1:])[is_connected], is_artery[1:][is_connected]
