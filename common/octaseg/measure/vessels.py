"""Measurements of a vessel network, for the whole scan and for each sector."""

import numpy as np

from ..core.arrays import Mask, Pixels
from .centreline import Centrelines
from .grid import Grid, Pair
from .sectors import RegionMap, RegionValues, divide_or_nan
from .settings import BOX_SIZES_UM, CELL_SIZE_UM, VESSEL_SIGMA_UM, VESSEL_THRESHOLD

MIN_RETAINED_BOUNDARY_FRACTION = 0.75  # masks of real scans retain more; meshes that retain less give wrong lengths


def binarize_vessels(mask: Mask, coverage: Pixels, grid: Grid) -> Mask | None:
    """The vessel cells of `grid`, or None if the lines of `mask` are so fine that they vanish or merge on it."""
    vessels = grid.blur_coverage(coverage, sigma_um=VESSEL_SIGMA_UM) > VESSEL_THRESHOLD
    min_boundary_mm = MIN_RETAINED_BOUNDARY_FRACTION * _compute_boundary_length(mask, grid.pixel_size_mm)
    return vessels if _compute_boundary_length(vessels, grid.cell_size_mm) >= min_boundary_mm else None


def _compute_boundary_length(mask: Mask, spacing_mm: Pair) -> float:
    """The total length of the pixel edges on the boundary, in mm. It is independent of the pixel size."""
    horizontal_length_mm = np.count_nonzero(mask[1:] != mask[:-1]) * spacing_mm[1]
    return float(horizontal_length_mm + np.count_nonzero(mask[:, 1:] != mask[:, :-1]) * spacing_mm[0])


def compute_tortuosity(centrelines: Centrelines, regions: RegionMap, *, min_branch_um: float) -> RegionValues:
    """Σ arc / Σ chord over the branches of at least `min_branch_um`, excluding loops. Dimensionless; 1 is straight.

    This is the mean of arc / chord (Hart et al. 1999) weighted by chord length, so that a nearly closed branch cannot
    dominate. A branch that crosses sectors contributes to each in proportion to its length there.
    """
    edges = np.flatnonzero((centrelines.arc_lengths_mm >= min_branch_um / 1000) & (centrelines.chord_lengths_mm > 0))
    cells, arcs_mm = centrelines.edge_cells[edges], centrelines.edge_lengths_mm[edges]
    chords_mm = arcs_mm * centrelines.chord_lengths_mm[edges] / centrelines.arc_lengths_mm[edges]
    return divide_or_nan(regions.sum_cells(cells, arcs_mm), regions.sum_cells(cells, chords_mm))


def compute_fractal_dimension(
    centrelines: Centrelines, regions: RegionMap, valid: Mask, length_mm: RegionValues
) -> RegionValues:
    """The slope of log N against log 1/s, where N boxes of side s contain a centreline. 1 for a line, 2 for a plane.

    Box counting (Mandelbrot 1982). A box on the boundary of a region counts by its fraction inside the region.
    The result is NaN where `length_mm` is less than the largest box size, because the slope then describes a point.
    """
    width, box_size = valid.shape[1], round(BOX_SIZES_UM[0] / CELL_SIZE_UM)
    # The regions are sampled at the centre of each of the smallest boxes.
    rows, columns = (np.minimum(np.arange(0, size, box_size) + box_size // 2, size - 1) for size in valid.shape)
    sample_cells = (rows[:, None] * width + columns).ravel()
    is_valid_sample = valid.take(sample_cells)
    edge_rows = centrelines.edge_cells // width
    block_size = 2 ** len(BOX_SIZES_UM)  # the shape is padded so that every level can halve it
    is_occupied = np.zeros([len(samples) + -len(samples) % block_size for samples in (rows, columns)], bool)
    is_occupied[edge_rows // box_size, (centrelines.edge_cells - edge_rows * width) // box_size] = True
    box_counts = np.empty((len(BOX_SIZES_UM), len(length_mm)))
    for level, size_um in enumerate(BOX_SIZES_UM):
        is_covered = is_occupied.repeat(2**level, axis=1).repeat(2**level, axis=0)[: len(rows), : len(columns)]
        box_counts[level] = regions.sum_cells(sample_cells, is_covered.ravel() & is_valid_sample) / size_um**2
        is_occupied = is_occupied[::2] | is_occupied[1::2]
        is_occupied = is_occupied[:, ::2] | is_occupied[:, 1::2]
    log_sizes = np.log(BOX_SIZES_UM) - np.log(BOX_SIZES_UM).mean()
    dimension = -(log_sizes @ np.log(np.where(box_counts > 0, box_counts, np.nan))) / (log_sizes @ log_sizes)
    return np.where(length_mm >= BOX_SIZES_UM[-1] / 1000, dimension, np.nan)
