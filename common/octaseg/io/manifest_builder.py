"""Generation of manifests from scans' headers and file names."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ..core.errors import UserError
from ..core.orientation import Orientation
from ..core.record import Record, format_fov, parse_fov
from .file_names import find_fov, find_laterality, find_scan_date, find_slab, is_fov_consistent
from .formats import bitmap, read_raster
from .headings import COLUMNS
from .reader import build_scan_from_raster
from .table_writer import write_table

HEADER, FILE_NAME = "header", "file name"
DETECTED_COLUMNS = ("laterality", "fov_mm", "slab", "scan_date", "axial_length_mm", "scanner")


@dataclass
class ManifestRow:
    cells: dict[str, object]
    sources: dict[str, str]  # HEADER or FILE_NAME, for each detected column that has a value
    warnings: list[str]


def build_manifest_row(record: Record) -> ManifestRow:
    """The values in a scan's header and file name. The header has priority, and a conflict gives a warning."""
    fov = find_fov(record.name)
    name_values = {
        "laterality": find_laterality(record.name),
        "fov_mm": fov and format_fov(fov),
        "slab": find_slab(record.name),
        "scan_date": find_scan_date(record.name),
    }
    row = ManifestRow({"image": record.image}, {}, [])
    header_values = _read_header_values(record.image, row.warnings)
    for column in DETECTED_COLUMNS:
        header_value, name_value = header_values.get(column), name_values.get(column)
        row.cells[column] = header_value or name_value
        if row.cells[column]:
            row.sources[column] = HEADER if header_value else FILE_NAME
        if header_value and name_value and header_value != name_value:
            header_fov = parse_fov(header_value) if column == "fov_mm" else None
            if not (fov and header_fov and is_fov_consistent(fov, header_fov)):
                row.warnings.append(f"{column}: the file name says {name_value} but the header says {header_value}")
    row.cells["visit"] = row.cells["scan_date"]  # so that scans of different days are not repeats
    row.cells["value_sources"] = "; ".join(f"{column}: {source}" for column, source in row.sources.items())
    return row


def write_manifest(rows: Sequence[Mapping[str, object]], path: Path) -> None:
    """Write the standard columns, then any others. `Path` cells are made relative to `path`."""
    formatted_rows = [
        {column: _format_path(cell, path.parent) if isinstance(cell, Path) else cell for column, cell in row.items()}
        for row in rows
    ]
    write_table(formatted_rows, path, columns=list(dict.fromkeys([*COLUMNS, *(key for row in rows for key in row)])))


def _format_path(path: Path, manifest_directory: Path) -> str:
    path = path.parent.resolve() / path.name
    with suppress(ValueError):  # a path on another drive stays absolute
        path = Path(os.path.relpath(path, manifest_directory.resolve()))
    cell = path.as_posix()
    if re.search("[\ud800-\udfff]", cell):
        raise UserError(f"the file name {cell!a} is not valid Unicode; rename the file")
    # A "." component prevents the cell from being parsed as a formula or a number, and from being stripped.
    if not path.is_absolute() and (not re.match(r"[\w.]", cell) or not re.search(r"[^\W\d]", cell)):
        cell = f"./{cell}"
    return f"{cell}/." if cell[-1].isspace() else cell


def _read_header_values(path: Path, warnings: list[str]) -> dict[str, object]:
    """The header's values by column. Problems are appended to `warnings`."""
    values: dict[str, object] = {}
    if path.name.lower().endswith(bitmap.SUFFIXES):
        return values
    try:
        raster = read_raster(path)
        values |= {column: getattr(raster, column) for column in DETECTED_COLUMNS if column != "fov_mm"}
        if raster.modality == "oct":
            warnings.append("the header says that the image is structural OCT, not OCTA")
        scan = build_scan_from_raster(raster)
    except (UserError, OSError) as error:
        warnings.append(str(error))
        return values
    if scan.spacing_mm:
        height, width = scan.pixels[scan.field].shape
        fov = height * scan.spacing_mm[0], width * scan.spacing_mm[1]
        values["fov_mm"] = format_fov(fov[::-1] if scan.orientation & Orientation.TRANSPOSE else fov)
    return values
