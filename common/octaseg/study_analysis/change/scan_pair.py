"""Two scans of one eye, registered and measured on the area that is gradable in both."""

from dataclasses import dataclass

import cv2
import numpy as np

from ...core.arrays import Mask
from ...core.errors import UserError
from ...core.targets import GRADABLE, LARGE_VESSEL, VESSEL
from ...registration import MIN_CORRELATION, Registration, register
from ...registration.fields import sample_array
from ...registration.similarity import DUPLICATE_CORRELATION
from ..loaded_scan import LoadedScan
from .islands import find_nonperfused_islands
from .perfusion import Patches, find_perfusion_changes
from .structure import find_featureless_regions

MIN_COMMON_FRACTION = 0.4  # of the baseline's field; noise on a smaller area exceeds what the limits allow for


@dataclass(frozen=True, kw_only=True)
class ScanPair:
    baseline: LoadedScan
    followup: LoadedScan
    registration: Registration
    common_region: Mask  # on the baseline's grid, as are the patches
    common_fraction: float
    has_islands: bool  # whether the region includes non-perfusion that a scan's check took for a shadow
    values: dict[str, tuple[float | None, float | None]]  # by measurement
    patches: dict[str, Patches]  # empty without a vessel mask or a scale

    @property
    def is_one_acquisition(self) -> bool:
        return self.registration.correlation >= DUPLICATE_CORRELATION


def compare_scans(baseline: LoadedScan, followup: LoadedScan) -> ScanPair:
    """Each scan is measured on its own grid, since resampling a mask changes it. Raises UserError with the reason."""
    if (baseline.result.record.axial_length_mm is None) != (followup.result.record.axial_length_mm is None):
        raise UserError("only one of the scans has an axial_length_mm, so their scales differ; give it for both")
    fixed, moving = baseline.source, followup.source
    registration = register(fixed.pixels, moving.pixels, fixed_field=fixed.field, moving_field=moving.field)
    if registration.correlation < MIN_CORRELATION:
        raise UserError(
            f"the scans do not register (correlation {registration.correlation:.2f}, below {MIN_CORRELATION}): they "
            "may show different eyes or regions, or one has severe artefacts"
        )
    inverse = registration.inverse()
    islands = _find_islands(baseline, followup, registration), _find_islands(followup, baseline, inverse)
    regions = baseline.region | islands[0], followup.region | islands[1]
    common_region, followup_region = regions[0] & registration.warp(regions[1]), regions[1] & inverse.warp(regions[0])
    if (common_fraction := float(common_region[fixed.field].mean())) < MIN_COMMON_FRACTION:
        raise UserError(
            f"only {common_fraction:.0%} of the field is gradable in both scans; {MIN_COMMON_FRACTION:.0%} is needed"
        )
    before, after = baseline.measure(region=common_region), followup.measure(region=followup_region)
    return ScanPair(
        baseline=baseline,
        followup=followup,
        registration=registration,
        common_region=common_region,
        common_fraction=common_fraction,
        has_islands=any(map(np.any, islands)),
        values={name: (before[name], after.get(name)) for name in before},
        patches=_find_patches(baseline, followup, registration, common_region),
    )


def _find_islands(scan: LoadedScan, other: LoadedScan, registration: Registration) -> Mask:
    """Empty if a person has corrected the scan's gradable mask."""
    if GRADABLE in scan.corrected_masks or scan.spacing_mm is None:
        return np.zeros_like(scan.region)
    valid = np.ones_like(scan.region) if scan.valid is None else scan.valid
    return find_nonperfused_islands(
        scan.source.pixels,
        registration.warp(other.source.pixels),
        ungradable=valid & ~scan.region,
        comparable=valid & registration.warp(other.region),
        spacing_mm=scan.spacing_mm,
    )


def _find_patches(
    baseline: LoadedScan, followup: LoadedScan, registration: Registration, region: Mask
) -> dict[str, Patches]:
    if not (baseline.spacing_mm and followup.spacing_mm and VESSEL in baseline.masks and VESSEL in followup.masks):
        return {}
    before, after = (
        baseline.masks[VESSEL].astype(np.float32),
        registration.warp(followup.masks[VESSEL].astype(np.float32)),
    )
    images = baseline.source.pixels, sample_array(followup.source.pixels, registration.source, cv2.INTER_CUBIC)
    featureless_regions = find_featureless_regions(*images, region=region, spacing_mm=baseline.spacing_mm)
    for scan, vessels, is_featureless in zip((baseline, followup), (before, after), featureless_regions, strict=True):
        if VESSEL not in scan.corrected_masks:
            vessels[is_featureless] = 0
    large_vessels = np.zeros_like(region)
    if LARGE_VESSEL in baseline.masks and LARGE_VESSEL in followup.masks:
        large_vessels = baseline.masks[LARGE_VESSEL] | registration.warp(followup.masks[LARGE_VESSEL])
    return find_perfusion_changes(
        before, after, region=region, large_vessels=large_vessels, spacing_mm=baseline.spacing_mm
    )
