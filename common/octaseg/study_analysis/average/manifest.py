"""The rows of the manifest that lists the averages."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from statistics import fmean

from ...core.errors import UserError
from ...core.orientation import orient_point
from ...core.record import Record, format_fov
from ...results.cohort import redact_source_path
from ...statistics.comparison import Row
from ...statistics.variables import parse_categories, parse_variable
from .repeats import Repeat

COUNT_COLUMN = "averaged_scan_count"
TEXT_COLUMNS = ("patient_id", "eye_id", "visit", "slab", "scanner", "split")


def build_source_row(record: Record, directory: Path) -> Row:
    """The row of a scan that stays as it is."""
    image = record.image.resolve()
    with suppress(ValueError):  # on another Windows drive
        image = Path(os.path.relpath(image, directory.resolve()))
    fovea_y, fovea_x = record.fovea or (None, None)
    return {
        **record.extra,
        "image": image.as_posix(),
        "study_id": record.name if record.has_study_id else "",
        **{name: getattr(record, name) for name in (*TEXT_COLUMNS, "laterality", "axial_length_mm")},
        "fov_mm": record.fov_mm and format_fov(record.fov_mm),
        "fovea_x": fovea_x,
        "fovea_y": fovea_y,
        "exclude": "true" if record.exclude else "",
        "override_checks": ";".join(record.override_checks),
        COUNT_COLUMN: record.extra.get(COUNT_COLUMN, 1),
    }


def build_average_row(repeats: Sequence[Repeat], records: Sequence[Record], path: Path, directory: Path) -> Row:
    """`repeats` were averaged, with the reference first. `records` also has the omitted ones, to fill empty cells.

    The image is in the standard view and has no frame or header, so the row states what they did.
    """
    reference, scan = repeats[0], repeats[0].scan
    row = build_source_row(reference.record, directory)
    for name in dict.fromkeys(name for record in records for name in record.extra):
        cells = (
            _merge_cells([redact_source_path(record.extra.get(name, ""), record) for record in group])
            for group in ([repeat.record for repeat in repeats], records)
        )
        row[name] = next(filter(None, cells), "")
    if fovea := reference.record.fovea:
        fovea = orient_point(fovea, scan.pixels.shape, scan.orientation)
        row["fovea_y"], row["fovea_x"] = (max(fovea[axis] - (scan.field[axis].start or 0), 0) for axis in (0, 1))
    axial_lengths = (*(repeat.scan.axial_length_mm for repeat in repeats), *(r.axial_length_mm for r in records))
    return row | {
        "image": path.relative_to(directory).as_posix(),
        "slab": scan.slab,
        "scanner": " + ".join(sorted({repeat.record.scanner for repeat in repeats} - {""})),
        "laterality": scan.laterality,
        "axial_length_mm": next(filter(None, axial_lengths), None),
        "fov_mm": reference.field_size_mm and format_fov(reference.field_size_mm),
        COUNT_COLUMN: len(repeats),
    }


def _merge_cells(cells: Sequence[str]) -> str:
    """The common value, the mean of differing numbers, or else all values, so that a conflict stays visible."""
    categories = list(dict.fromkeys(filter(None, parse_categories(cells))))
    if len(categories) > 1:
        with suppress(UserError):
            if (variable := parse_variable("", cells)).is_numeric:
                return f"{fmean(float(cell) for cell in variable.cells if cell is not None):.6g}"
    return " | ".join(sorted(categories)) or next(filter(None, cells), "")
