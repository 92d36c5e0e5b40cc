"""The measurements that are made on the physical grid, for the whole scan and for each sector."""

import numpy as np

from ..core.arrays import Mask, Masks, Pixels
from ..core.targets import VESSEL, VESSEL_TARGETS
from .centreline import trace_centrelines
from .faz import FazRegion
from .grid import Grid, Pair
from .perfusion import compute_fd300, count_components, find_avascular_cells
from .sectors import NOMINAL_AREAS_MM2, REGIONS, RegionMap, RegionValues, divide_or_nan
from .settings import CELL_SIZE_UM, MeasureSettings
from .thinning import thin_mask
from .vessels import binarize_vessels, compute_fractal_dimension, compute_tortuosity

MAX_VESSEL_WIDTH_UM = 450.0
IS_SECTOR = np.array([bool(region) for region in REGIONS])
IS_OUTER = np.array([region.startswith("outer") for region in REGIONS])
NEEDS_LATERALITY = np.array([region.endswith(("nasal", "temporal")) for region in REGIONS])


class RegionalAnalyzer:
    """Collects the measurements of one scan in `values`, by whole-scan column, and why any are missing in `notes`."""

    def __init__(
        self, valid: Mask, grid: Grid, fovea: Pair | None, settings: MeasureSettings, *, has_laterality: bool
    ) -> None:
        self.grid, self.settings = grid, settings
        self.values: dict[str, RegionValues] = {}
        self.notes: list[str] = []
        self.resolves_capillaries = 1000 * max(grid.pixel_size_mm) <= settings.max_capillary_pixel_um
        self.regions = RegionMap(grid, fovea)
        self.valid_coverage = np.ones(grid.shape, np.float32) if valid.all() else grid.compute_coverage(valid)
        self.valid = self.valid_coverage > 0.5
        self.excluded_cells = np.zeros(grid.shape, bool)
        self.area_mm2 = self._compute_area(self.valid_coverage)
        self.in_frame = np.minimum(divide_or_nan(self.area_mm2, NOMINAL_AREAS_MM2), 1)
        self.is_defined, self.is_reported = self._select_regions(fovea is not None, has_laterality)

    def exclude_from_tissue(self, mask: Mask) -> None:
        """Leave `mask` out of non-perfusion and intercapillary area, as the FAZ is."""
        self.excluded_cells = self.grid.compute_coverage(mask) > 0.5

    def measure_masks(self, masks: Masks, faz: FazRegion | None, *, has_faz_target: bool) -> dict[str, RegionValues]:
        """Area density is mask area / valid area, from 0 to 1. Only vessel targets get the other measurements."""
        if VESSEL in masks and not self.resolves_capillaries:
            masks = {name: mask for name, mask in masks.items() if name != "capillary"}
            self.notes.append(
                f"pixels of {1000 * max(self.grid.pixel_size_mm):.0f} µm cannot resolve capillaries (the limit is "
                f"{self.settings.max_capillary_pixel_um:g} µm), so their density, centrelines and gaps are not measured"
            )
        for name, mask in masks.items():
            coverage = self.grid.compute_coverage(mask)
            mask_area_mm2 = self._compute_area(coverage)
            self.values[f"{name}_area_density"] = divide_or_nan(mask_area_mm2, self.area_mm2).clip(max=1)
            if name not in VESSEL_TARGETS:
                continue
            vessels = binarize_vessels(mask, coverage, self.grid)
            if vessels is None:
                self.notes.append(f"the {name} mask is too fine to follow on the {CELL_SIZE_UM:g} µm grid")
            elif name != VESSEL or self.resolves_capillaries:
                self._measure_centrelines(name, vessels, mask_area_mm2)
            if name == VESSEL and has_faz_target:
                self._measure_perfusion(coverage, vessels, faz)
        reported_values = {name: np.where(self.is_reported, values, np.nan) for name, values in self.values.items()}
        return reported_values | {"in_frame": np.where(self.is_defined, self.in_frame, np.nan)}

    def _compute_area(self, coverage: Pixels | Mask) -> RegionValues:
        return self.regions.sum_image(coverage) * self.grid.cell_area_mm2

    def _measure_centrelines(self, target: str, vessels: Mask, vessel_area_mm2: RegionValues) -> None:
        """For length L: L / valid area (1/mm), vessel area / L (diameter, µm) and junction count / L (1/mm)."""
        skeleton = thin_mask(vessels, max_iterations=round(MAX_VESSEL_WIDTH_UM / CELL_SIZE_UM / 2) + 1)
        if skeleton is None:
            self.notes.append(f"the {target} mask has a solid patch too wide for a vessel, so it has no centrelines")
            return
        centrelines = trace_centrelines(skeleton & self.valid, self.grid, self.settings)
        length_mm = self.regions.sum_cells(centrelines.edge_cells, centrelines.edge_lengths_mm)
        length_mm[(length_mm == 0) & (vessel_area_mm2 > 0)] = np.nan  # vessels without a centreline: unknown, not 0
        tortuosity = compute_tortuosity(centrelines, self.regions, min_branch_um=self.settings.min_tortuosity_branch_um)
        values = {
            f"{target}_length_density_per_mm": divide_or_nan(length_mm, self.area_mm2),
            f"{target}_diameter_um": 1000 * divide_or_nan(vessel_area_mm2, length_mm),
            "tortuosity" if target == VESSEL else f"{target}_tortuosity": tortuosity,
        }
        if target == VESSEL:
            junction_count = self.regions.sum_cells(centrelines.junction_cells)
            values["branch_density_per_mm"] = divide_or_nan(junction_count, length_mm)
            values["fractal_dimension"] = compute_fractal_dimension(centrelines, self.regions, self.valid, length_mm)
        self._add_values(values, f"too little of the {target} mask", has_sector_columns=target == VESSEL)

    def _measure_perfusion(self, coverage: Pixels, vessels: Mask | None, faz: FazRegion | None) -> None:
        """FD-300, the avascular area outside the FAZ (mm² and fraction), and intercapillary area / gap count (mm²)."""
        faz_cells = self.grid.compute_coverage(faz.mask) > 0.5 if faz else np.zeros(self.grid.shape, bool)
        if faz and not faz.is_truncated:
            density = compute_fd300(coverage, self.valid_coverage, faz_cells, min_in_frame=self.settings.min_in_frame)
            self.values["fd300"] = np.where(IS_SECTOR, np.nan, density)
            if np.isnan(density):
                self.notes.append("the FD-300 band is mostly outside the scan or ungradable")
        if vessels is None:
            return
        excluded_cells = faz_cells | self.excluded_cells
        tissue = self.valid & ~excluded_cells
        nonperfused = tissue & find_avascular_cells(vessels, min_distance_um=self.settings.nonperfusion_distance_um)
        self.values["nonperfusion_area_mm2"] = nonperfused_area_mm2 = self._compute_area(nonperfused)
        self.values["nonperfusion_fraction"] = divide_or_nan(nonperfused_area_mm2, self._compute_area(tissue))
        if not self.resolves_capillaries:
            return
        # Gaps are counted by their eroded interiors, so that a short discontinuity in a capillary does not merge two.
        gap_interiors = tissue & find_avascular_cells(vessels, min_distance_um=self.settings.gap_distance_um)
        gap_coverage = self.valid_coverage - coverage
        gap_coverage[excluded_cells] = 0
        mean_area_mm2 = divide_or_nan(self._compute_area(gap_coverage), count_components(gap_interiors, self.regions))
        self._add_values({"mean_intercapillary_area_mm2": mean_area_mm2}, "no gap between vessels")

    def _add_values(self, values: dict[str, RegionValues], nan_cause: str, *, has_sector_columns: bool = True) -> None:
        self.values |= values
        is_missing = np.isnan(sum(values.values(), np.zeros(len(REGIONS))))
        if is_missing[0]:
            self.notes.append(f"the scan has {nan_cause} for some measurements")
        elif has_sector_columns and (is_missing & self.is_reported).any():
            self.notes.append(f"a sector has {nan_cause} for some measurements")

    def _select_regions(self, has_fovea: bool, has_laterality: bool) -> tuple[Mask, Mask]:
        """Whether each region can be located, and whether it is also sufficiently inside the scan."""
        if not has_fovea:
            self.notes.append("sectors need a whole FAZ or a fovea set by hand")
            return ~IS_SECTOR, ~IS_SECTOR
        if not has_laterality:
            self.notes.append("nasal and temporal sectors need the eye (OD or OS)")
        is_defined = has_laterality | ~NEEDS_LATERALITY
        is_outside = is_defined & (self.in_frame < self.settings.min_in_frame) & IS_SECTOR
        if names := [REGIONS[index].replace("_", " ") for index in np.flatnonzero(is_outside)]:
            if (is_outside == is_defined)[IS_OUTER].all():
                names = [name for name in names if not name.startswith("outer")] + ["all outer"]
            self.notes.append(f"sectors mostly outside the scan or ungradable are left out: {', '.join(names)}")
        return is_defined, is_defined & ~is_outside
