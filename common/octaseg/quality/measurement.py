"""Measurement of a scan, restricted to what its checks support."""

from dataclasses import dataclass, replace

import numpy as np

from ..core.arrays import Mask, Masks
from ..core.targets import FAZ, GRADABLE
from ..measure import Measurements, MeasureSettings, describe_columns, measure_masks
from ..measure.masks import NO_FAZ_NOTE, NO_SCALE_NOTE
from ..measure.settings import DEFAULT_SETTINGS
from .check import ScanCheck, ScanContext, check_scan, select_measured_region
from .findings import Findings


@dataclass(frozen=True, kw_only=True)
class CheckedMeasurements(Measurements):
    check: ScanCheck | None  # None without findings


def measure_scan(
    masks: Masks,
    findings: Findings | None,
    context: ScanContext,
    *,
    valid: Mask | None = None,
    uncorrected_faz: Mask | None = None,
    settings: MeasureSettings = DEFAULT_SETTINGS,
) -> CheckedMeasurements:
    """`measure_masks` on the gradable area, without the values that a failed check withholds. It needs no pixels.

    `masks` has the targets, and optionally GRADABLE.
    """
    check = ScanCheck() if findings is None else check_scan(findings, masks, context, valid)
    targets = {name: mask for name, mask in masks.items() if name != GRADABLE}
    if not check.is_supported:
        values = dict.fromkeys(column.name for column in describe_columns(targets, settings))
        result = Measurements(
            values=values, notes=(f"not measured: {check.unsupported_reason}",), fovea=None, spacing_mm=None
        )
    else:
        if FAZ in targets and not check.has_fovea:
            targets[FAZ] = np.zeros_like(targets[FAZ])
        result = measure_masks(
            targets,
            spacing_mm=None if check.scale_conflict else context.spacing_mm,
            laterality=context.laterality,
            axial_length_mm=context.axial_length_mm,
            fovea=context.fovea,
            valid=valid,
            gradable=select_measured_region(masks, context, valid),
            uncorrected_faz=uncorrected_faz,
            settings=settings,
        )
        result = replace(result, notes=tuple(_explain_note(note, check) for note in result.notes))
    if check.overrides:
        result = replace(result, notes=(f"checks overridden: {', '.join(check.overrides)}", *result.notes))
    return CheckedMeasurements(**vars(result), check=None if findings is None else check)


def _explain_note(note: str, check: ScanCheck) -> str:
    if note == NO_SCALE_NOTE and check.scale_conflict:
        return f"{check.scale_conflict}, so only whole-scan area densities are measured; correct fov_mm"
    if note == NO_FAZ_NOTE and not check.has_fovea:
        return "the fovea is not in view, so there is no FAZ"
    return note
