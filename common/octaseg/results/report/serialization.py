"""The JSON from which the browser draws a study, in the report and in the review application."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ...measure import RADII_MM, SECTORS, MeasurementColumn
from .. import layout
from ..scan_result import ScanResult
from ..table import GRADABLE_FRACTION, QUALITY_SCORE, ResultTable, get_row_notes

CHECK_COLUMNS = tuple(
    MeasurementColumn(column.column, "", column.definition, label, column.column, is_primary=True)
    for column, label in ((QUALITY_SCORE, "Quality"), (GRADABLE_FRACTION, "Gradable fraction"))
)


def serialize_study(
    columns: Sequence[MeasurementColumn], repeatability_rows: Iterable[Mapping[str, Any]] = ()
) -> dict[str, Any]:
    """Columns are given as indices into each scan's `values`."""
    columns = [*CHECK_COLUMNS, *columns]
    indices = {column.name: index for index, column in enumerate(columns)}

    def get_sector_indices(base_name: str) -> dict[str, int]:
        return {c.sector: indices[c.name] for c in columns if c.sector and c.base_name == base_name}

    measurements = [
        {
            "name": column.name,
            "label": column.label,
            "unit": "" if column.unit == "fraction" else column.unit,
            "description": column.definition,
            "column": indices[column.name],
            "sectors": get_sector_indices(column.base_name),
        }
        for column in columns
        if column.is_primary
    ]
    return {
        "measurements": measurements,
        "coverageColumns": get_sector_indices("in_frame"),
        "repeatability": {indices[row["measurement"]]: row for row in repeatability_rows},
        "sectors": SECTORS,
        "ringRadiiMm": RADII_MM,
    }


def serialize_scan(result: ScanResult, table: ResultTable, *, has_sectors: bool = True) -> dict[str, Any]:
    record, state, review, values = result.record, result.state, result.review, result.values
    columns = table.measurements if has_sectors else table.whole_scan_measurements
    cells = table.get_metadata_cells(record)
    return {
        "id": layout.get_scan_id(record.output_stem),
        "name": record.name,
        "failure": result.failure,
        **serialize_geometry(result),
        "values": [
            state and state.quality_score,
            result.gradable_fraction,
            *(values.get(column.name) for column in columns),
        ],
        "hasMissingValues": any(values.get(c.name, 0) is None for c in table.whole_scan_measurements if c.is_primary),
        "flags": state.quality_flags if state else [],
        "reasons": state.quality_reasons if state else [],
        "notes": get_row_notes(result),
        "metadata": {name: str(value) for name, value in cells.items() if value not in (None, "")},
        "isCorrected": bool(state and state.get_corrected_targets()),
        "isExcluded": record.exclude,
        "isIncluded": result.is_included,
        "reviewStatus": review.status,
        "reviewReason": review.reason,
        "isDisputed": review.is_disputed,
    }


def serialize_geometry(result: ScanResult) -> dict[str, Any]:
    state = result.state
    return {
        "shape": state and state.shape,
        "spacing": state and state.corrected_spacing_mm,
        "fovea": state and state.fovea,
        "laterality": result.record.laterality,
        "fieldSize": result.format_field_size(),
    }
