"""Manifests: tables with one row per scan."""

import itertools
import os
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from ..core.errors import UserError
from ..core.record import (
    AXIAL_LENGTH_RANGE_MM,
    NUMBER_PATTERN,
    Record,
    build_output_stem,
    parse_check_names,
    parse_fov,
    parse_laterality,
)
from ..core.targets import BUILTIN_TARGETS, get_custom_targets, get_label_column
from .headings import COLUMNS, MISSING_VALUES, normalise_heading, resolve_headings
from .table_reader import read_table

MAX_ROW_COUNT = 500_000

_STANDARD_KEYS = set(map(normalise_heading, COLUMNS))
_SPLIT_ALIASES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_EXCLUDE_VALUES = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0", "x", "✓", "exclude", "excluded"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0", "", "include", "included"), False),
}
_VERBATIM_COLUMNS = {"image", "study_id", "patient_id", "visit", "slab"}  # "NA" may be an identifier


def read_manifests(paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]]) -> list[Record]:
    """The records of one or more manifests, in order. The listed files are not checked for existence."""
    rows: list[tuple[Record, bool]] = []
    for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
        try:
            rows += _read_manifest(Path(path).expanduser().absolute())
        except UserError as error:
            raise UserError(f"manifest {path}: {error}") from None
    return _deduplicate_names(rows)


def _read_manifest(path: Path) -> list[tuple[Record, bool]]:
    """Each row's record, with an empty `output_stem`, and whether the row has a study_id."""
    table = dict(itertools.islice(read_table(path), MAX_ROW_COUNT + 1))
    if not table:
        raise UserError("the table lists no scans; add one row per scan below the header")
    if len(table) > MAX_ROW_COUNT:
        raise UserError(f"the table has more than {MAX_ROW_COUNT:,} rows; split it")
    headings = resolve_headings(list(table.values()))
    rows, lines_without_id = [], []
    for line, row in table.items():
        cells = dict.fromkeys(COLUMNS, "")
        for column, heading in headings.items():
            cell = row.pop(heading)
            cells[column] = "" if column not in _VERBATIM_COLUMNS and cell.lower() in MISSING_VALUES else cell
        extra = {heading: cell for heading, cell in row.items() if normalise_heading(heading) not in _STANDARD_KEYS}
        try:
            rows.append((_build_record(cells, extra, path), bool(cells["study_id"])))
        except UserError as error:
            column = str(error).partition(" ")[0]
            source = f"column {headings[column]!r}: " if headings.get(column, column) != column else ""
            raise UserError(f"line {line}: {source}{error}") from None
        if not cells["study_id"]:
            lines_without_id.append(line)
    if 0 < len(lines_without_id) < len(rows):
        raise UserError(f"line {lines_without_id[0]} has no study_id, so its file name would appear in the results")
    return rows


def _build_record(cells: dict[str, str], extra: dict[str, str], manifest: Path) -> Record:
    if not cells["image"]:
        raise UserError("the image cell is empty; fill it in or delete the row")
    if cells["split"] and cells["split"].lower() not in _SPLIT_ALIASES:
        raise UserError(f"split is {cells['split']!r}; expected train, val, test or an empty cell")
    if cells["exclude"].lower() not in _EXCLUDE_VALUES:
        raise UserError(f"exclude is {cells['exclude']!r}; expected yes, no, true, false, 1, 0, x or an empty cell")
    x, y = (_parse_number(cells, column, "pixels", (0, 100_000)) for column in ("fovea_x", "fovea_y"))
    if (x is None) != (y is None):
        raise UserError("specify both fovea_x and fovea_y, or neither")
    directory = manifest.parent
    return Record(
        image=_resolve_path(directory, cells["image"]),
        name=cells["study_id"] or cells["image"],
        output_stem="",
        manifest=str(manifest),
        patient_id=cells["patient_id"],
        eye_id=cells["eye_id"],
        visit=cells["visit"],
        slab=cells["slab"],
        split=_SPLIT_ALIASES.get(cells["split"].lower(), ""),
        scanner=cells["scanner"],
        fov_mm=parse_fov(cells["fov_mm"]),
        laterality=parse_laterality(cells["laterality"]),
        axial_length_mm=_parse_number(cells, "axial_length_mm", "mm", AXIAL_LENGTH_RANGE_MM),
        fovea=None if x is None or y is None else (y, x),
        labels={
            target: _resolve_path(directory, cell)
            for target in BUILTIN_TARGETS
            if (cell := cells[get_label_column(target)])
        },
        label_mask=_resolve_path(directory, cells["label_mask"]) if cells["label_mask"] else None,
        exclude=_EXCLUDE_VALUES[cells["exclude"].lower()],
        override_checks=parse_check_names(cells["override_checks"]),
        extra=extra,
    )


def _parse_number(cells: dict[str, str], column: str, unit: str, bounds: tuple[float, float]) -> float | None:
    if not cells[column]:
        return None
    match = re.fullmatch(rf"{NUMBER_PATTERN}\s*(?:{unit})?", cells[column], re.IGNORECASE)
    if match and bounds[0] <= (number := float(match[1].replace(",", "."))) <= bounds[1]:
        return number
    raise UserError(f"{column} is {cells[column]!r}; expected {bounds[0]:g} to {bounds[1]:g} {unit}")


def _resolve_path(directory: Path, cell: str) -> Path:
    """A backslash is a path separator, unless a file with that literal name exists."""
    if "\\" in cell and not os.path.lexists(directory / cell):
        cell = cell.replace("\\", "/")
    return directory / cell


def _deduplicate_names(rows: list[tuple[Record, bool]]) -> list[Record]:
    """Assign unique output stems, and number duplicate study ids: `S1`, `S1 (2)`."""
    existing_names = {record.name for record, _ in rows}
    name_counts: Counter[str] = Counter()
    records = []
    for record, has_id in rows:
        name = record.name
        name_counts[name] += 1
        while has_id and name_counts[name] > 1 and f"{name} ({name_counts[name]})" in existing_names:
            name_counts[name] += 1
        stem = build_output_stem(name, is_file_name=not has_id, occurrence=name_counts[name])
        display_name = f"{name} ({name_counts[name]})" if has_id and name_counts[name] > 1 else name
        records.append(replace(record, name=display_name, has_study_id=has_id, output_stem=stem))
    return records


def attach_custom_labels(records: Iterable[Record], targets: Iterable[str]) -> list[Record]:
    """Move each custom target's `TARGET_label` cell from `extra` to `labels`.

    Only the requested `targets` are moved, because a column such as `diagnosis_label` holds no paths.
    """
    targets_by_heading = {normalise_heading(get_label_column(name)): name for name in get_custom_targets(targets)}
    updated_records = []
    for record in records:
        labels, extra = dict(record.labels), {}
        for heading, cell in record.extra.items():
            if (target := targets_by_heading.get(normalise_heading(heading))) is None:
                extra[heading] = cell
            elif cell.lower() not in MISSING_VALUES:
                labels[target] = _resolve_path(Path(record.manifest).parent, cell)
        updated_records.append(replace(record, labels=labels, extra=extra))
    return updated_records
