"""The output files of `octaseg compare`."""

import math
import re
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from ..core.atomic import write_atomically
from ..io.table_writer import write_table
from .comparison import P_VALUE_COLUMNS, Comparison
from .scores import METRICS

ADJUSTED_COLUMNS = [f"{column}_holm" for column in P_VALUE_COLUMNS]
TEST_COLUMNS = ["target", "metric", "method", "reference", "difference", "subjects", *P_VALUE_COLUMNS]
Rows = list[dict[str, Any]]


def write_comparison(comparison: Comparison, directory: Path) -> str:
    """Write the tables and box plots, and return the text of `comparison.md`."""
    means, tests = comparison.summarize_scores(), comparison.run_tests()
    write_table(means, directory / "means.csv", columns=["target", "method", "metric", "mean", "sd", "scans", "runs"])
    write_table(tests, directory / "tests.csv", columns=TEST_COLUMNS + ADJUSTED_COLUMNS)
    sections = []
    for target in comparison.targets:
        title = f"{target}, {len(comparison.subjects.loc[target])} {'SIMULATED ' * comparison.is_simulated}scans"
        with write_atomically(directory / f"boxes_{target}.png") as temporary_path:
            _draw_box_plots(comparison, target, title).savefig(temporary_path, dpi=120)
        sections.append(f"## {title}\n\n{_format_table(comparison, target, means, tests)}\n")
    text = "\n".join(sections)
    with write_atomically(directory / "comparison.md") as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")
    return text


def _format_table(comparison: Comparison, target: str, means: Rows, tests: Rows) -> str:
    rows = [["Method", "Runs", *METRICS, "Dice p, Wilcoxon", "Dice p, t-test"], ["---"] * (len(METRICS) + 4)]
    dice_tests = {test["method"]: test for test in tests if (test["target"], test["metric"]) == (target, "dice")}
    for method, run_count in comparison.run_counts.items():
        method_means = [row for row in means if (row["target"], row["method"]) == (target, method)]
        cells = ["{mean:.3f} ± {sd:.3f}".format(**row) for row in method_means]
        cells += [f"{dice_tests.get(method, {}).get(column, math.nan):.2g}" for column in ADJUSTED_COLUMNS]
        escaped_name = re.sub(r"([\\|<>\[\]*`&])", r"\\\1", " ".join(method.split()))
        rows.append([escaped_name, str(run_count), *(re.sub("( ± )?nan", "", cell) for cell in cells)])
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return f"{table}\n\nMean ± SD over scans. p-values are against the first row, with Holm's correction."


def _draw_box_plots(comparison: Comparison, target: str, title: str) -> Figure:
    methods = comparison.methods
    figure = Figure(figsize=(max(9, 1.2 * len(methods)), 10), layout="constrained")
    figure.suptitle(title)
    for axes, metric in zip(figure.subplots(math.ceil(len(METRICS) / 3), 3, sharex=True).flat, METRICS, strict=False):
        axes.boxplot([comparison.scores.loc[method, target][metric].dropna() for method in methods], manage_ticks=False)
        axes.set_xticks(range(1, len(methods) + 1), methods, rotation=45, ha="right", parse_math=False)
        axes.set_title(metric)
    return figure
