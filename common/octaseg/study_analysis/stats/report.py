"""The tables of a group comparison, formatted for a reader."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from ...measure import MeasurementColumn
from ...results.sections import Table
from ...statistics.comparison import STRATUM_COLUMNS, Row
from ...statistics.groups import GroupComparison
from ...statistics.observations import Stratum
from ...statistics.scans import Protocol
from ..tables import format_label, format_numbers, format_p_value


def build_comparison_tables(
    rows: Sequence[Row], columns: Mapping[str, MeasurementColumn], *, title_prefix: str = ""
) -> Iterator[Table]:
    """One table for each stratum and group that has a result."""
    rows_by_table = defaultdict(list)
    for row in rows:
        rows_by_table[_get_stratum(row), row["group"], row["reference_group"]].append(row)
    for (stratum, group, reference), table_rows in rows_by_table.items():
        if any("p_value" in row for row in table_rows):
            samples = [f"{name}: mean ± SD (eyes)" for name in (group, reference)]
            yield Table(
                title=f"{title_prefix}{group} against {reference}: {stratum.format_title()}",
                columns=["Measurement", *samples, "Difference (95% CI)", "p", "Adjusted p", "AUC"],
                rows=[[format_label(columns[row["measurement"]]), *_format_comparison(row)] for row in table_rows],
            )


def build_characteristic_tables(comparison: GroupComparison) -> Iterator[Table]:
    cells: dict[Stratum, dict[str, dict[str, str]]] = defaultdict(lambda: defaultdict(dict))
    for row in comparison.characteristics:
        label, text = _format_characteristic(row)
        cells[_get_stratum(row)][label][row["group"]] = text
    for stratum, table in cells.items():
        groups = list(next(iter(table.values())))
        rows = [[label, *(texts[group] for group in groups)] for label, texts in table.items()]
        yield Table(title=f"Characteristics: {stratum.format_title()}", columns=["", *groups], rows=rows)


def build_exclusion_table(comparison: GroupComparison) -> Table:
    return Table(
        title="Exclusions",
        columns=["Group", "Step", "Scans", "Eyes", "Patients"],
        rows=[list(map(str, row.values())) for row in comparison.exclusions],
    )


def _get_stratum(row: Row) -> Stratum:
    fov_mm, slab, visit = (row[name] for name in STRATUM_COLUMNS)
    return Stratum(Protocol(fov_mm, slab), visit)


def _format_comparison(row: Row) -> list[str]:
    resolution = max(row["group_sd"] or 0, row["reference_sd"] or 0)
    samples = [
        f"{_format_mean(row[f'{role}_mean'], row[f'{role}_sd'], resolution)} ({row[f'{role}_eye_count']})"
        for role in ("group", "reference")
    ]
    interval = [row.get(name) for name in ("difference", "ci_low", "ci_high")]
    return [
        *samples,
        row.get("message") or format_numbers("{} ({} to {})", *interval, resolution=row["standard_error"] * 2),
        *(format_p_value(row.get(name)) for name in ("p_value", "p_adjusted")),
        format_numbers("{}", row.get("auc"), resolution=0.1),
    ]


def _format_mean(mean: float | None, sd: float | None, resolution: float | None) -> str:
    return format_numbers("{} ± {}", mean, sd, resolution=resolution) or format_numbers("{}", mean)


def _format_characteristic(row: Row) -> tuple[str, str]:
    if "counted_by" not in row:
        return row["characteristic"].capitalize(), str(row["count"])
    if row["category"]:
        label = f"{row['characteristic']}: {row['category']}, {row['counted_by']}s (%)"
        text = f"{row['count']} ({row['percent']:.0f}%)" if "percent" in row else ""
    else:
        label = f"{row['characteristic']}, mean ± SD of {row['counted_by']}s"
        text = _format_mean(row.get("mean"), row.get("sd"), row.get("sd"))
    return label, ", ".join(filter(None, (text, row["missing_count"] and f"{row['missing_count']} missing")))
