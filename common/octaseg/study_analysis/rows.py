"""The scans of a study as the rows that the statistics take, each with the reason to exclude it."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import median_low

from ..results.decisions import REJECTED
from ..results.scan_result import ScanResult
from ..results.study import Study
from ..statistics.scans import ScanRow

MAX_FIELD_SIZE_RATIO = 1.5  # between the estimates of scans that state no size; 3 and 6 mm differ by more


def build_scan_rows(study: Study) -> list[ScanRow]:
    """One row for each of `study.scans`."""
    measurement_names = {column.name for column in study.columns}
    names = [column.column for column in study.table.columns if column.column not in measurement_names]
    rows = []
    for scan in study.scans:
        cells = study.get_cells(scan)
        rows.append(
            ScanRow(
                cells={name: "" if cells.get(name) is None else str(cells[name]) for name in names},
                values=scan.values,
                field_size_mm=scan.fov_mm,
                manifest=scan.record.manifest,
                exclusion=_get_exclusion(scan),
            )
        )
    return _exclude_other_field_sizes(rows)


def exclude_duplicates(rows: Sequence[ScanRow], scans: Sequence[ScanResult]) -> list[ScanRow]:
    """A file that is listed twice counts once, whether as a repeat or as another eye."""
    digests, distinct_rows = set(), []
    for row, scan in zip(rows, scans, strict=True):
        if scan.state and not row.exclusion:
            if scan.state.inputs.scan_digest in digests:
                row = replace(row, exclusion="a copy of an earlier scan")
            digests.add(scan.state.inputs.scan_digest)
        distinct_rows.append(row)
    return distinct_rows


def _get_exclusion(scan: ScanResult) -> str:
    if scan.record.exclude:
        return "excluded by the manifest"
    if scan.state is None:
        return "the analysis failed"
    if scan.review.status == REJECTED:
        return ": ".join(filter(None, ("rejected in review", scan.review.reason)))
    if (check := scan.state.check) and not check.is_supported:
        return "ungradable" if "ungradable" in check.flags else "not a supported kind of scan"
    if check and check.scale_conflict:  # its area densities are measured, but they belong to another field size
        return "the anatomy contradicts the stated field size"
    return ""


def _exclude_other_field_sizes(rows: list[ScanRow]) -> list[ScanRow]:
    """Scans without a stated size form one stratum, so those whose anatomy indicates another size must leave it."""
    estimates = {
        index: float(estimate)
        for index, row in enumerate(rows)
        if not (row.field_size_mm or row.exclusion) and (estimate := row.get_cell("detected_fov_mm"))
    }
    median = median_low(estimates.values()) if estimates else 0
    for index, width_mm in estimates.items():
        if max(width_mm / median, median / width_mm) > MAX_FIELD_SIZE_RATIO:
            rows[index] = replace(rows[index], exclusion="no fov_mm, and another field size than most such scans")
    return rows
