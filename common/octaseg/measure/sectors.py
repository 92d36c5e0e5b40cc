"""The ETDRS grid: circles of 1, 3 and 6 mm diameter around the fovea, with the rings split on the diagonals."""

import numpy as np
from numpy.typing import NDArray

from .grid import Grid, Pair

RADII_MM = (0.5, 1.5, 3.0)
QUADRANTS = ("superior", "nasal", "inferior", "temporal")
SECTORS = ("central", *(f"{ring}_{suffix}" for ring in ("inner", "outer") for suffix in ("ring", *QUADRANTS)))
REGIONS = ("", *SECTORS)  # the empty name is the whole scan
RegionValues = NDArray[np.float64]  # one value for each of REGIONS; NaN where undefined

# A zone is one quadrant of the central disc, of a ring or of the periphery. Its index is 4 × ring + quadrant.
_ZONE_COUNT = 16
_ZONE_RINGS, _ZONE_QUADRANTS = np.divmod(np.arange(_ZONE_COUNT), 4)
_QUADRANT_MASKS = (True, *(quadrant == _ZONE_QUADRANTS for quadrant in range(4)))
_ZONE_MEMBERSHIP = np.array(  # [region, zone]
    [_ZONE_RINGS >= 0, _ZONE_RINGS == 0, *((ring == _ZONE_RINGS) & mask for ring in (1, 2) for mask in _QUADRANT_MASKS)]
).astype(float)
NOMINAL_AREAS_MM2 = _ZONE_MEMBERSHIP @ np.repeat(np.pi / 4 * np.diff(np.square([0, *RADII_MM]), append=0).clip(0), 4)


class RegionMap:
    """Sums values over all REGIONS at once. Nasal is on the right. Without a `fovea`, every sector sums to 0."""

    def __init__(self, grid: Grid, fovea: Pair | None) -> None:
        zones = np.full(grid.shape, _ZONE_COUNT - 1, np.uint8) if fovea is None else _label_zones(grid, fovea)
        self._zones = zones.ravel()
        # A row crosses few zones, so summing its runs first is much faster than one bincount of all cells.
        is_run_start = np.ones(grid.shape, bool)
        np.not_equal(zones[:, 1:], zones[:, :-1], out=is_run_start[:, 1:])
        self._run_starts = np.flatnonzero(is_run_start)

    def sum_cells(self, cell_indices: NDArray[np.intp], weights: NDArray | None = None) -> RegionValues:
        """Sum the `weights` (default 1) that are located at the flat `cell_indices`."""
        return _ZONE_MEMBERSHIP @ np.bincount(self._zones.take(cell_indices), weights, minlength=_ZONE_COUNT)

    def sum_image(self, image: NDArray) -> RegionValues:
        return self.sum_cells(self._run_starts, np.add.reduceat(image.ravel(), self._run_starts, dtype=np.float32))


def divide_or_nan(numerator: RegionValues, denominator: RegionValues) -> RegionValues:
    return numerator / np.where(denominator > 0, denominator, np.nan)


def _label_zones(grid: Grid, fovea: Pair) -> NDArray[np.uint8]:
    y_mm, x_mm = (
        ((indices + 0.5) * cell_mm - (centre + 0.5) * pixel_mm).astype(np.float32)
        for indices, cell_mm, pixel_mm, centre in zip(
            np.indices(grid.shape, sparse=True), grid.cell_size_mm, grid.pixel_size_mm, fovea, strict=True
        )
    )
    vertical_quadrants, horizontal_quadrants = np.uint8(2) * (y_mm >= 0), np.uint8(3) - np.uint8(2) * (x_mm > 0)
    zones = np.where(np.abs(y_mm) > np.abs(x_mm), vertical_quadrants, horizontal_quadrants)
    for radius_mm in RADII_MM:
        zones += (x_mm**2 >= radius_mm**2 - y_mm**2).view(np.uint8) * np.uint8(4)
    return zones
