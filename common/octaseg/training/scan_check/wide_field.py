"""Vessel trees of the whole posterior pole, with the optic disc. No permitted real scan is wider than 6 mm.

Points are complex numbers in millimetres, with the fovea at 0 and the disc on the positive real axis.
"""

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.spatial import KDTree

HALF_WIDTH_MM, PIXEL_SIZE_MM, STEP_MM = 13.0, 0.0127, 0.08
Points = NDArray[np.complex128]


def generate_vessel_image(rng: Generator) -> tuple[NDArray[np.uint8], complex]:
    """The vessels, brighter with increasing width, centred on the fovea; and the position of the disc."""
    disc = complex(rng.uniform(4.1, 5.0), rng.uniform(-0.8, 0.2))
    tortuosity = rng.uniform(0.5, 2.0)
    branches = [_generate_curve(rng, points, 0.5 * tortuosity) for points in _generate_trunk_controls(rng, disc)]
    parent_indices = [-1] * len(branches)
    spacing_mm = 2.6
    sparsity = rng.uniform(0, 0.1)  # the growth of the spacing with eccentricity, per mm
    while spacing_mm > 0.2:
        _append_branches(rng, branches, parent_indices, spacing_mm, tortuosity, sparsity)
        spacing_mm *= 0.72
    return _draw_branches(rng, branches, parent_indices), disc


def _generate_trunk_controls(rng: Generator, disc: complex) -> list[list[complex]]:
    controls = []
    for sign in (-1j, 1j):
        for height in rng.uniform(2.2, 3.8) + np.array([0, rng.uniform(0.3, 1.5)]):
            end = complex(-rng.uniform(6, 12)) + sign * height * rng.uniform(0.5, 1.8)
            controls.append([disc, disc * rng.uniform(0.7, 1.05) + 1.5 * sign * height, -1 + 1.3 * sign * height, end])
        for angle in np.radians(np.array([15, 40, 65, 88, 105]) + rng.normal(0, 7, 5)):
            offsets = [radius * np.exp(sign * angle * (1 + 0.012 * radius)) for radius in (0, 4, 8, rng.uniform(9, 14))]
            controls.append([disc + offset + complex(*rng.normal(0, 0.08 * abs(offset), 2)) for offset in offsets])
    return controls


def _generate_curve(rng: Generator, controls: list[complex], tortuosity: float) -> Points:
    """A cubic Bézier curve with a sinusoidal normal offset."""
    length_mm = float(np.abs(np.diff(controls)).sum())
    t = np.linspace(0, 1, max(4, round(length_mm / STEP_MM)))
    path = np.array(controls) @ np.array([(1 - t) ** 3, 3 * (1 - t) ** 2 * t, 3 * (1 - t) * t**2, t**3])
    wavelengths = np.array([0.4, 0.8, 1.6, 3.2]) * rng.uniform(0.7, 1.3)
    waves = np.sin(2 * np.pi * (t[:, None] * length_mm / wavelengths + rng.random(4)))
    offsets = waves @ (wavelengths * rng.uniform(0, 0.05, 4))
    return path + 1j * np.exp(1j * np.angle(np.gradient(path))) * (offsets - offsets[0]) * tortuosity


def _append_branches(
    rng: Generator,
    branches: list[Points],
    parent_indices: list[int],
    spacing_mm: float,
    tortuosity: float,
    sparsity: float,
) -> None:
    """Grow a branch to each site of a jittered grid that is farther than about `spacing_mm` from every vessel."""
    nodes = np.concatenate(branches)
    tangents = np.concatenate([np.diff(branch, append=2 * branch[-1] - branch[-2]) for branch in branches])
    axis = np.arange(-HALF_WIDTH_MM, HALF_WIDTH_MM, 1.25 * spacing_mm)
    sites = (axis + 1j * axis[:, None]).ravel()
    sites += spacing_mm * (rng.uniform(-0.4, 0.4, (sites.size, 2)) @ [1, 1j])
    tree = KDTree(np.c_[nodes.real, nodes.imag])
    distances = tree.query(np.c_[sites.real, sites.imag])[0]
    is_selected = (distances > 0.6 * spacing_mm * (1 + sparsity * np.abs(sites))) & (
        np.abs(sites) > 0.35 + 0.5 * spacing_mm
    )
    for site, distance in zip(sites[is_selected], distances[is_selected], strict=True):
        candidates = np.array(tree.query_ball_point([site.real, site.imag], 2.2 * distance))
        chords = site - nodes[candidates]
        costs = np.abs(chords) * (
            1 + 2.5 * (np.abs(np.angle(chords / tangents[candidates])) - rng.uniform(0.5, 1.2)) ** 2
        )
        costs *= 1 + 2 * np.exp(-abs(site) / 2) * np.abs(np.angle(-chords / site))  # macular vessels are radial
        parent_index = int(candidates[np.argmin(costs)])
        root, chord = nodes[parent_index], (site - nodes[parent_index]) * rng.uniform(1.0, 1.3)
        bend = np.exp(1j * rng.normal(0, 0.3))
        points = _generate_curve(rng, [root, root + chord / 3 * bend, root + chord * 2 / 3, root + chord], tortuosity)
        if (point_count := int(np.argmax(np.r_[np.abs(points) < 0.35, True]))) > 2:
            branches.append(points[:point_count])
            parent_indices.append(parent_index)


def _draw_branches(rng: Generator, branches: list[Points], parent_indices: list[int]) -> NDArray[np.uint8]:
    """A vessel's width grows with the length that is distal to it."""
    starts = np.cumsum([0, *map(len, branches)])
    distal_mm = np.concatenate([STEP_MM * np.arange(len(branch), 0, -1) for branch in branches])
    for index, parent_index in reversed(list(enumerate(parent_indices))):
        if parent_index >= 0:
            parent_start = starts[np.searchsorted(starts, parent_index, "right") - 1]
            distal_mm[parent_start : parent_index + 1] += distal_mm[starts[index]]
    widths_mm = 0.01 + rng.uniform(0.014, 0.022) * distal_mm ** rng.uniform(0.3, 0.36)
    size = round(2 * HALF_WIDTH_MM / PIXEL_SIZE_MM)
    image = np.zeros((size, size), np.uint8)
    for branch, start in reversed(list(zip(branches, starts, strict=False))):
        points = np.rint(np.c_[branch.real, branch.imag] / PIXEL_SIZE_MM + size / 2).astype(np.int32)
        for offset in range(0, len(points) - 1, 6):
            width_mm = widths_mm[start + offset]
            brightness = float(np.interp(width_mm, [0.015, 0.03, 0.06], [110, 190, 255]))
            thickness = max(1, round(width_mm / PIXEL_SIZE_MM - 0.5))
            cv2.polylines(image, [points[offset : offset + 7]], False, (brightness,), thickness)
    return image
