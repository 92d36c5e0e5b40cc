"""Markdown tables, the output format of the benchmarks."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import pandas as pd

Row = dict[str, str]  # cells by column title


def format_table_lines(rows: Iterable[Sequence[object]]) -> Iterator[str]:
    """The first row is the header. Lines are produced lazily, so that slow rows can be printed as they complete."""
    for index, row in enumerate(rows):
        yield f"| {' | '.join(map(str, row))} |"
        if index == 0:
            yield "|" + " --- |" * len(row)


def format_table(rows: Sequence[Mapping[str, object]]) -> str:
    return "\n".join(format_table_lines([list(rows[0]), *(list(row.values()) for row in rows)]))


def format_mean_and_sd(values: pd.Series, decimal_count: int = 3) -> str:
    return f"{values.mean():.{decimal_count}f} ± {values.std():.{decimal_count}f}"
