"""The entry point that validates the masks of one scan and computes all their measurements."""

from dataclasses import dataclass
from math import isfinite

import numpy as np

from ..core.arrays import Mask, Masks
from ..core.errors import UserError
from ..core.targets import FAZ, LARGE_VESSEL, VESSEL, sort_targets
from .columns import describe_columns
from .faz import find_faz, measure_faz_shape
from .grid import CanonicalView, Grid, Pair
from .regional import RegionalAnalyzer
from .sectors import REGIONS
from .settings import DEFAULT_SETTINGS, MeasureSettings

CORNEA_TO_PRINCIPAL_POINT_MM = 1.82
MIN_AXIAL_LENGTH_MM, MAX_AXIAL_LENGTH_MM = 14, 40
NO_FAZ_NOTE = "no FAZ was found"
NO_SCALE_NOTE = "the field size is unknown, so only whole-scan area densities are measured"


@dataclass(frozen=True, kw_only=True)
class Measurements:
    values: dict[str, float | None]  # by column, in the order of `describe_columns`; None if not measurable
    notes: tuple[str, ...]  # the reasons for missing values
    fovea: Pair | None  # (row, column), in scan pixels
    spacing_mm: Pair | None  # corrected for axial length


def measure_masks(
    masks: Masks,
    *,
    spacing_mm: Pair | float | None,
    laterality: str | None = None,
    axial_length_mm: float | None = None,
    fovea: Pair | None = None,
    valid: Mask | None = None,
    gradable: Mask | None = None,
    uncorrected_faz: Mask | None = None,
    settings: MeasureSettings = DEFAULT_SETTINGS,
) -> Measurements:
    """Measure the `masks` of one scan, in the standard fundus orientation. A custom target gets its area density.

    `spacing_mm` is the nominal distance between rows and between columns. `laterality` is "OD" or "OS". `fovea` (row,
    column) overrides the FAZ centroid as the centre of the sectors. Pixels outside `valid` (the scanned retina) or
    `gradable` are excluded.
    `uncorrected_faz` is the region that the model cleared of vessels, so it never counts as non-perfusion.
    """
    masks, valid = validate_masks(masks, valid)
    if laterality not in ("OD", "OS", None):
        raise UserError(f"laterality must be OD or OS, not {laterality!r}")
    height, width = valid.shape
    if fovea is not None and not (-0.5 <= fovea[0] <= height - 0.5 and -0.5 <= fovea[1] <= width - 0.5):
        raise UserError(f"the fovea (row {fovea[0]:g}, column {fovea[1]:g}) is outside the {height} × {width} scan")
    spacing = None if spacing_mm is None else _correct_spacing(spacing_mm, axial_length_mm, settings)
    view = CanonicalView(valid, is_mirrored=laterality == "OS")
    scanned = valid = view.crop_mask(valid)
    if gradable is not None:
        valid = scanned & view.crop_mask(validate_masks(masks, gradable)[1])
        if not valid.any():
            raise UserError("gradable is False on every valid pixel, so nothing can be measured")
    density_masks = {target: view.crop_mask(mask) & valid for target, mask in masks.items() if target != FAZ}
    if VESSEL in masks and LARGE_VESSEL in masks:
        density_masks["capillary"] = density_masks[VESSEL] & ~density_masks[LARGE_VESSEL]

    notes: list[str] = []
    faz = find_faz(view.crop_mask(masks[FAZ]), valid) if FAZ in masks else None
    if faz and spacing and faz.pixel_count * spacing[0] * spacing[1] < settings.min_faz_area_mm2:
        faz = None
    if FAZ in masks and faz is None:
        notes.append(NO_FAZ_NOTE)
    elif faz and faz.is_truncated:
        scanned_faz = find_faz(faz.mask, scanned)
        is_cut = scanned_faz and scanned_faz.is_truncated
        notes.append("the FAZ is cut by the frame or by an overlay" if is_cut else "the FAZ's outline is ungradable")
    elif faz and fovea is None:
        fovea = view.map_to_scan(faz.centroid)

    values: dict[str, float] = {}
    if spacing is None:
        notes.append(NO_SCALE_NOTE)
        values = {f"{name}_area_density": float(mask.sum() / valid.sum()) for name, mask in density_masks.items()}
    else:
        values["measured_area_mm2"] = int(np.count_nonzero(valid)) * spacing[0] * spacing[1]
        grid = Grid(valid.shape, spacing)
        if density_masks:
            centre = None if fovea is None else view.map_from_scan(fovea)
            analyzer = RegionalAnalyzer(valid, grid, centre, settings, has_laterality=laterality is not None)
            if uncorrected_faz is not None:
                analyzer.exclude_from_tissue(view.crop_mask(uncorrected_faz))
            for name, region_values in analyzer.measure_masks(density_masks, faz, has_faz_target=FAZ in masks).items():
                names = [f"{name}_{region}" if region else name for region in REGIONS]
                values.update(zip(names, region_values.tolist(), strict=True))
            notes += analyzer.notes
        if faz and not faz.is_truncated:
            values |= measure_faz_shape(faz, spacing_mm=spacing, smoothing_um=settings.faz_smoothing_um)
            if not isfinite(values["faz_perimeter_mm"]):
                notes.append("the FAZ is too thin to have an outline")

    finite_values = {name: value for name, value in values.items() if isfinite(value)}
    column_values = {column.name: finite_values.get(column.name) for column in describe_columns(masks, settings)}
    return Measurements(values=column_values, notes=tuple(notes), fovea=fovea, spacing_mm=spacing)


def validate_masks(masks: Masks, valid: Mask | None) -> tuple[Masks, Mask]:
    """Convert `masks` and `valid` to boolean arrays of one shape."""
    if not sort_targets(masks):
        raise UserError("masks is empty; give the mask of at least one target")
    arrays = {name: np.asarray(mask) for name, mask in (masks | {"valid": valid}).items() if mask is not None}
    shape, *other_shapes = {array.shape for array in arrays.values()}
    if other_shapes or len(shape) != 2 or 0 in shape:
        description = ", ".join(f"{name} is {array.shape}" for name, array in arrays.items())
        raise UserError(f"masks must be two-dimensional and of one size: {description}")
    for name, array in arrays.items():
        if array.dtype != bool and not ((array == 0) | (array == max(array.max(), 1))).all():
            raise UserError(f"the {name} mask is not binary; threshold it first")
        arrays[name] = array.astype(bool, copy=False)
    valid = arrays.pop("valid") if "valid" in arrays else np.ones(shape, bool)
    if not valid.any():
        raise UserError("the scan has no valid pixels: all of it is frame or overlay")
    return arrays, valid


def _correct_spacing(spacing_mm: Pair | float, axial_length_mm: float | None, settings: MeasureSettings) -> Pair:
    """Scale by the ocular magnification (AL − 1.82) / (AL_ref − 1.82): Littmann's formula after Bennett (1994)."""
    row_spacing, column_spacing = np.broadcast_to(np.asarray(spacing_mm, float), 2).tolist()
    if not (isfinite(row_spacing + column_spacing) and row_spacing > 0 and column_spacing > 0):
        raise UserError(f"the pixel spacing must be above 0 mm, not {spacing_mm}")
    if axial_length_mm is None:
        return row_spacing, column_spacing
    reference_mm = settings.reference_axial_length_mm
    for length_mm in (axial_length_mm, reference_mm):
        if not MIN_AXIAL_LENGTH_MM <= length_mm <= MAX_AXIAL_LENGTH_MM:
            raise UserError(
                f"axial length must be {MIN_AXIAL_LENGTH_MM} to {MAX_AXIAL_LENGTH_MM} mm, not {length_mm:g}"
            )
    scale = float((axial_length_mm - CORNEA_TO_PRINCIPAL_POINT_MM) / (reference_mm - CORNEA_TO_PRINCIPAL_POINT_MM))
    return row_spacing * scale, column_spacing * scale
