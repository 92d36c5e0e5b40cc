"""Vector figures that show every eye of each group."""

import math
import textwrap
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...measure import MeasurementColumn
from ...statistics.comparison import Samples, get_values
from ...statistics.observations import Stratum
from ...statistics.regression import Values
from ..tables import format_label

COLOURS = ("#555555", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")  # after Okabe and Ito
MAX_PANEL_COLUMN_COUNT = 3
STYLE: Any = {
    "svg.fonttype": "none",  # text stays editable
    "svg.hashsalt": "octaseg",  # equal figures are equal files
    "text.parse_math": False,  # a group's name may contain $
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.formatter.useoffset": False,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 9,
}


def write_group_figure(strata: Mapping[Stratum, Samples], column: MeasurementColumn, path: Path) -> None:
    """An SVG file with one panel per stratum: a dot per eye, the median and the quartiles."""
    column_count = min(len(strata), MAX_PANEL_COLUMN_COUNT)
    row_count = math.ceil(len(strata) / column_count)
    panel_width = 0.6 + 1.05 * max(map(len, strata.values()))
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # the viewer of an SVG file supplies the font
        figure = Figure(figsize=(0.5 + column_count * panel_width, 3.2 * row_count), layout="constrained")
        for index, (stratum, samples) in enumerate(strata.items()):
            axes = figure.add_subplot(row_count, column_count, index + 1, sharey=next(iter(figure.axes), None))
            _draw_groups(axes, {group: get_values(sample, column.name) for group, sample in samples.items()})
            axes.set_title(_format_text(stratum.format_title(), round(12 * panel_width)), fontsize=9)
            axes.set_ylabel("" if index % column_count else _format_text(format_label(column), 42))
        figure.savefig(path, format="svg", metadata={"Date": None})


def _draw_groups(axes: Axes, values_by_group: Mapping[str, Values]) -> None:
    for position, values in enumerate(values_by_group.values()):
        if len(values):
            jitter = 0.44 * (np.arange(len(values)) * 0.618034 % 1 - 0.5)  # evenly spread, and reproducible
            colour, size = COLOURS[position % len(COLOURS)], 4 if len(values) < 200 else 2
            axes.plot(position + jitter, values, "o", color=colour, ms=size, mew=0, alpha=0.65, gid=f"eyes{position}")
            half_widths = np.array([0.16, 0.32, 0.16])
            quartiles = np.percentile(values, [25, 50, 75])
            axes.hlines(quartiles, position - half_widths, position + half_widths, "black", linewidths=[0.8, 1.6, 0.8])
    labels = [f"{_format_text(group, 14)}\nn = {len(values)}" for group, values in values_by_group.items()]
    axes.set_xticks(range(len(labels)), labels)
    axes.set_xlim(-0.6, len(labels) - 0.4)


def _format_text(text: str, width: int) -> str:
    """Wrapped, and without the control characters that XML forbids."""
    return textwrap.fill("".join(filter(str.isprintable, text)), width, max_lines=4, placeholder="…")
