"""The CSV files and the text of the study-level commands."""

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..io.table_writer import write_table
from ..measure import MeasurementColumn
from ..results.analysis import round_value
from ..results.study import Study


def write_rounded_table(rows: Iterable[Mapping[str, Any]], path: Path, columns: Sequence[str]) -> None:
    """Floats have six significant digits, as in results.csv."""
    rounded_rows = ({name: round_value(c) if isinstance(c, float) else c for name, c in row.items()} for row in rows)
    write_table(rounded_rows, path, columns=columns)


def format_numbers(template: str, *values: float | None, resolution: float | None = None) -> str:
    """Fill `template` with `values`, to the second significant digit of `resolution`; empty if a value is missing."""
    numbers = [value for value in values if value is not None]
    if len(numbers) < len(values):
        return ""
    scale = resolution or max(map(abs, numbers)) / 10 or 1
    decimal_count = min(max(1 - math.floor(math.log10(scale)), 0), 6)
    return template.format(*(f"{number:z.{decimal_count}f}".replace("-", "−") for number in numbers))


def format_p_value(p_value: float | None) -> str:
    return "" if p_value is None else "< 0.001" if p_value < 0.001 else f"{p_value:.3f}"


def format_label(column: MeasurementColumn) -> str:
    return f"{column.label} ({column.unit})" if column.unit else column.label


def describe_preserved_files(study: Study) -> list[str]:
    return [f"An edited file was kept as {path}." for path in dict.fromkeys(study.store.files.preserved_paths)]
