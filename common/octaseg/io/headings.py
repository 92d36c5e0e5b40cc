"""The standard columns of a manifest, and the headings that denote them."""

import difflib
import re
from collections.abc import Mapping, Sequence

from ..core.errors import UserError
from ..core.record import parse_laterality
from ..core.targets import BUILTIN_TARGETS, get_label_column

COLUMNS = (
    *("image", "study_id", "patient_id", "eye_id", "laterality", "fov_mm", "visit", "slab", "scanner", "split"),
    *("axial_length_mm", "fovea_x", "fovea_y", *map(get_label_column, BUILTIN_TARGETS), "label_mask", "exclude"),
    "override_checks",
)
MISSING_VALUES = {"", "na", "n/a", "#n/a", "nan", "null", "none", "unknown", "-", "?"}

# Both tables are matched against the result of `normalise_heading`.
_SYNONYM_PATTERNS = {
    "image": "images|img|(image|img|scan)?(file(name|path)?|path)|imagename",
    "patient_id": "(patient|subject|participant)(id|no|nr|number|code)?|patid|ptid|pid|subjid",
    "laterality": "eyelaterality|imagelaterality|(eye|laterality)?(odos|osod)|(eye|laterality)(rl|lr)",
    "fov_mm": "(fov|fieldofview|(fov|field|scan)(size|width))(in)?(mm2?|mm²|mmxmm)?|fieldmm",
    "axial_length_mm": "(al|axl|axiallen|axiallength)(in)?(mm)?|axialmm",
    "visit": "visit(id|no|nr|number|name)|timepoint",
    "slab": "slabname|layer|plexus",
    "scanner": "device|instrument|machine|scannermodel",
    "split": "datasplit|partition",
    "override_checks": "(override|overrule|skip)checks?|checks?overrides?",
    "exclude": "excluded|exclusion|excludeyn",
}
# Headings that may denote one of the listed columns. They are rejected unless the first of those is filled in.
_AMBIGUOUS_PATTERNS = {
    "eye|eyes|side|eyeside": ("laterality", "eye_id"),
    "id|mrn": ("patient_id", "study_id"),
    "fov(?!ea).+|(fieldofview|fieldsize|scansize).+|size(mm)?|field|scanarea(mm2?|mm²)?": ("fov_mm",),
    "axiallen.+|axial|(al|axl)(od|os|r|l|re|le|um|μm|cm)(mm)?": ("axial_length_mm",),
    "included?": ("exclude",),
}
_MIN_TYPO_SIMILARITY = 0.88


def normalise_heading(heading: str) -> str:
    """The lookup key of a heading: `Patient ID`, `patient_id` and `PatientId` have the same one."""
    return re.sub(r"[\W_]", "", heading.casefold())


_COLUMNS_BY_KEY = {normalise_heading(column): column for column in COLUMNS}


def find_column(heading: str) -> str | None:
    """The standard column that `heading` denotes, by its name or by a synonym."""
    key = normalise_heading(heading)
    synonyms = (column for column, pattern in _SYNONYM_PATTERNS.items() if re.fullmatch(pattern, key))
    return _COLUMNS_BY_KEY.get(key) or next(synonyms, None)


def resolve_headings(rows: Sequence[Mapping[str, str]]) -> dict[str, str]:
    """The heading that supplies each standard column of `rows`.

    A synonym supplies a column that is absent or empty. Beside a complete column it is a user-defined column.
    """

    def get_cells(heading: str | None) -> list[str]:
        return [row[heading] for row in rows if row[heading].lower() not in MISSING_VALUES] if heading else []

    headings: dict[str, str] = {}
    for heading in rows[0]:
        column = _COLUMNS_BY_KEY.get(normalise_heading(heading))
        if column and headings.setdefault(column, heading) != heading:
            raise UserError(f"two columns mean {column}: {headings[column]!r} and {heading!r}; remove or rename one")
    standard_headings, ambiguous_columns = set(headings.values()), {}
    for heading in rows[0]:
        if heading in standard_headings or not (cells := get_cells(heading)):
            continue
        column, candidates = find_column(heading), _find_ambiguous_columns(heading)
        if "laterality" in candidates and 2 * sum(bool(_parse_eye(cell)) for cell in cells) > len(cells):
            column = "laterality"
        if column is None:
            ambiguous_columns[heading] = candidates
        elif not get_cells(headings.get(column)):
            headings[column] = heading
        elif headings[column] not in standard_headings or any(
            _is_contradiction(column, row[headings[column]], row[heading]) for row in rows
        ):
            raise UserError(f"two columns mean {column}: {headings[column]!r} and {heading!r}; merge or rename them")
    for heading, candidates in ambiguous_columns.items():
        if candidates and not get_cells(headings.get(candidates[0])):
            raise UserError(
                f"the column {heading!r} is ambiguous: if it means {' or '.join(candidates)}, rename it and use that "
                f"column's values; otherwise give it a distinct name, such as {'my_' + heading!r}"
            )
    return headings


def _find_ambiguous_columns(heading: str) -> tuple[str, ...]:
    key = normalise_heading(heading)
    for pattern, columns in _AMBIGUOUS_PATTERNS.items():
        if re.fullmatch(pattern, key):
            return columns
    keys = [key for key in _COLUMNS_BY_KEY if len(key) > 7]
    matches = [] if key.startswith("my") else difflib.get_close_matches(key, keys, 1, _MIN_TYPO_SIMILARITY)
    return tuple(_COLUMNS_BY_KEY[match] for match in matches)


def _is_contradiction(column: str, cell: str, synonym_cell: str) -> bool:
    """Whether ignoring `synonym_cell` would lose a value, or hide a conflict."""
    if synonym_cell.lower() in MISSING_VALUES:
        return False
    if column == "laterality" and cell.lower() not in MISSING_VALUES:
        return _parse_eye(cell) != _parse_eye(synonym_cell)
    if column in ("fov_mm", "axial_length_mm"):
        first, second = (re.search(r"\d+(\.\d+)?", text.replace(",", ".")) for text in (cell, synonym_cell))
        if first and second:
            return abs(float(first[0]) - float(second[0])) > 0.05 * float(first[0])
    return cell == ""


def _parse_eye(cell: str) -> str | None:
    try:
        return parse_laterality(cell)
    except UserError:
        return None
