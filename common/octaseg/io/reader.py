"""Conversion of a file or an array to a `Scan`."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ..core.errors import UserError
from ..core.orientation import Orientation, orient_array
from ..core.record import Record, WidthOnly, format_fov, parse_fov, parse_laterality
from ..core.scan import Scan
from .file_names import find_fov, find_laterality, find_slab, is_fov_consistent
from .formats import Raster, read_raster
from .formats.raster import validate_shape
from .labels import read_label, read_label_fraction
from .markings import remove_markings
from .spacing import (
    are_lengths_close,
    compute_pixel_spacing,
    is_plausible_spacing,
    rescale_spacing,
    validate_square_pixels,
)

__all__ = ["build_scan_from_array", "build_scan_from_raster", "read_label", "read_label_fraction", "read_scan"]


def read_scan(source: Record | str | Path) -> Scan:
    """Read a scan. A record supplies metadata, which the header and the file name must not contradict."""
    record = source if isinstance(source, Record) else Record(image=Path(source), name=str(source), output_stem="")
    try:
        raster = read_raster(record.image)
        _validate_metadata(record, raster)
        scan = build_scan_from_raster(raster, fov_mm=record.fov_mm)
    except UserError as error:
        raise UserError(f"{record.name}: {error}") from None
    if reviewed_fov := parse_fov(record.reviewed_fov_mm):
        spacing = rescale_spacing(scan.spacing_mm, scan.pixels[scan.field].shape, reviewed_fov)
        scan = replace(scan, spacing_mm=spacing, stated_spacing_mm=scan.spacing_mm)
    return replace(
        scan,
        laterality=parse_laterality(record.laterality) or scan.laterality,
        slab=record.slab or scan.slab,
        axial_length_mm=record.axial_length_mm or scan.axial_length_mm,
    )


def build_scan_from_array(
    array: np.ndarray, *, fov_mm: object = None, spacing_mm: tuple[float, float] | None = None
) -> Scan:
    """A scan from [row, column] or [row, column, RGB(A)] values of any range. Axes of length 1 are dropped.

    `spacing_mm` is validated like the spacing in a header.
    """
    values = np.squeeze(np.asarray(array))
    is_colour = values.ndim == 3 and values.shape[2] in (3, 4)
    validate_shape(values.shape[:2] if is_colour else values.shape)
    raster = Raster(values=values[..., :3] if is_colour else values, spacing_mm=spacing_mm)
    return build_scan_from_raster(raster, fov_mm=fov_mm)


def build_scan_from_raster(raster: Raster, *, fov_mm: object = None) -> Scan:
    values = raster.values if raster.opacity is None else (raster.values.T * (raster.opacity.T > 0)).T
    scan = remove_markings(orient_array(values, raster.orientation))
    # `fov_mm` and the header describe the file's axes, which the standard view may transpose.
    is_transposed = raster.orientation & Orientation.TRANSPOSE
    field = scan.pixels[scan.field].T if is_transposed else scan.pixels[scan.field]
    shape, fov, header_mm, aspect_ratio = field.shape, parse_fov(fov_mm), raster.spacing_mm, raster.pixel_aspect_ratio
    if isinstance(fov, WidthOnly) and not (header_mm and is_plausible_spacing(header_mm, shape[1])):
        if aspect_ratio and not are_lengths_close(*aspect_ratio):
            fov = fov[1] * shape[0] * aspect_ratio[0] / (shape[1] * aspect_ratio[1]), fov[1]
        else:
            validate_square_pixels(field, fov[1])
    spacing = compute_pixel_spacing(shape, fov_mm=fov, header_mm=header_mm)
    # Anisotropy that no header confirms may come from a cropped image with the fov_mm of the full scan.
    is_header_isotropic = are_lengths_close(*header_mm or aspect_ratio or (1, 1))
    is_stretched = spacing and not are_lengths_close(*spacing) and is_header_isotropic
    return replace(
        scan,
        spacing_mm=spacing[::-1] if spacing and is_transposed else spacing,
        laterality=raster.laterality,
        flags=(*scan.flags, "stretched") if is_stretched else scan.flags,
        slab=raster.slab,
        modality=raster.modality,
        axial_length_mm=raster.axial_length_mm,
        orientation=int(raster.orientation),
        geometry=raster.geometry,
    )


def _validate_metadata(record: Record, raster: Raster) -> None:
    """Compare `record` with the header or, where that has no value, with the file name, which is never quoted."""
    laterality = parse_laterality(record.laterality)
    # A relative display name includes the directories that the user chose; the other parents are not evidence.
    has_directories = not Path(record.name).is_absolute() and record.image.as_posix().endswith(f"/{record.name}")
    names = [record.image.name, *[record.name] * has_directories]
    if laterality:
        stated_laterality = raster.laterality or next(filter(None, map(find_laterality, names)), laterality)
        if stated_laterality != laterality:
            origin = "header" if raster.laterality else "file name"
            raise UserError(
                f"the {origin} says {stated_laterality} but laterality is {laterality}; correct one of them"
            )
    has_header_fov = raster.spacing_mm and is_plausible_spacing(raster.spacing_mm, raster.values.shape[1])
    if not has_header_fov and (fov := parse_fov(record.fov_mm)):
        named_fov = next(filter(None, map(find_fov, names)), fov)
        if not is_fov_consistent(named_fov, fov):
            raise UserError(
                f"the file name says {format_fov(named_fov)} mm but fov_mm is {format_fov(fov)}; "
                "correct fov_mm, or rename the file if it was cropped"
            )
    if raster.slab and (slab := find_slab(record.slab)) not in (None, raster.slab):
        raise UserError(f"the header says {raster.slab} but slab is {slab}; correct one of them")
