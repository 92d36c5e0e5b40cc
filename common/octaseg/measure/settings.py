"""The parameters of the measurements."""

from dataclasses import dataclass
from math import isfinite

from ..core.errors import UserError

CELL_SIZE_UM = 7.5  # a constant, because values measured on different grids are not comparable
# A cell is vessel if the blurred mask exceeds the threshold. Both are tuned so that an upsampled export retains as many
# thin connections as a coarse one. Run benchmarks/measurements.py after changing either.
VESSEL_SIGMA_UM = 4.5  # includes the blur of pixels and cells
VESSEL_THRESHOLD = 0.31
BOX_SIZES_UM = (30.0, 60.0, 120.0, 240.0)  # successive doublings of a multiple of CELL_SIZE_UM
FD300_BAND_WIDTH_UM = 300.0


@dataclass(frozen=True, kw_only=True)
class MeasureSettings:
    reference_axial_length_mm: float = 23.95  # the axial length at which the nominal field size is exact
    min_spur_um: float = 30.0  # shorter terminal branches are pruned
    junction_merge_um: float = 25.0  # junctions connected by a shorter branch are merged
    min_tortuosity_branch_um: float = 100.0
    nonperfusion_distance_um: float = 30.0
    gap_distance_um: float = 7.5  # a vessel discontinuity shorter than twice this distance does not merge two gaps
    faz_smoothing_um: float = 15.0  # Gaussian standard deviation
    min_faz_area_mm2: float = 0.005  # about the area of an intercapillary gap
    max_capillary_pixel_um: float = 25.0  # about half the intercapillary distance; coarser scans cannot resolve it
    min_in_frame: float = 0.5  # the fraction of a sector, or of the FD-300 band, that must be in the scan

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not (isinstance(value, int | float) and isfinite(value) and value > 0):
                raise UserError(f"{name} must be a number above 0, not {value!r}")
            if name.endswith("distance_um") and not CELL_SIZE_UM <= value <= 500:
                raise UserError(f"{name} must be from {CELL_SIZE_UM:g} to 500, not {value:g}")
        if self.min_in_frame > 1:
            raise UserError(f"min_in_frame must be a fraction from 0 to 1, not {self.min_in_frame}")


DEFAULT_SETTINGS = MeasureSettings()
