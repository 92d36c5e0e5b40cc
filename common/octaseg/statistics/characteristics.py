"""The table that describes the groups."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from .comparison import STRATUM_COLUMNS, Row, Samples
from .observations import Fractions, Observation, Stratum, count_eyes, count_patients
from .variables import Variable, get_natural_key

CHARACTERISTIC_COLUMNS = (
    *("characteristic", "category", "group", *STRATUM_COLUMNS),
    *("counted_by", "count", "percent", "mean", "sd", "missing_count"),
)
SCAN_PROPERTIES = ("laterality", "scanner", "axial_length_mm", "quality_score", "gradable_fraction")
MIXED_CATEGORY = "(differs between repeats)"
Cell = float | Fractions | None


def describe_groups(strata: dict[Stratum, Samples], variables: Sequence[Variable]) -> list[Row]:
    """A variable that is constant within every patient, such as age, counts once per patient; others once per eye."""
    rows = []
    for stratum, samples in strata.items():
        samples = {group: sample for group, sample in samples.items() if sample}
        rows += [row | stratum.get_cells() for row in _count_samples(samples)]
        for variable in variables:
            rows += [row | stratum.get_cells() for row in _describe_variable(samples, variable)]
    return rows


def get_category(fractions: Fractions) -> str:
    return next(iter(fractions)) if len(fractions) == 1 else MIXED_CATEGORY


def _count_samples(samples: Samples) -> Iterator[Row]:
    for name, count in (("patients", count_patients), ("eyes", count_eyes), ("scans", _count_scans)):
        for group, sample in samples.items():
            yield {"characteristic": name, "group": group, "count": count(sample)}


def _count_scans(observations: Iterable[Observation]) -> int:
    return sum(len(observation.usable_scans) for observation in observations)


def _describe_variable(samples: Samples, variable: Variable) -> Iterator[Row]:
    cells_by_patient: dict[tuple[str, str], list[Cell]] = defaultdict(list)
    for group, sample in samples.items():
        for observation in sample:
            cells_by_patient[group, observation.eye.patient].append(observation.variables[variable.name])
    is_constant = all(cell == cells[0] for cells in cells_by_patient.values() for cell in cells)
    is_by_patient = is_constant and variable.name not in SCAN_PROPERTIES
    cells_by_group: dict[str, list[Cell]] = {group: [] for group in samples}
    for (group, _), cells in cells_by_patient.items():
        cells_by_group[group] += cells[:1] if is_by_patient else cells
    present = {
        group: [get_category(cell) if isinstance(cell, dict) else cell for cell in cells if cell is not None]
        for group, cells in cells_by_group.items()
    }
    categories = {cell if isinstance(cell, str) else "" for cells in present.values() for cell in cells}
    for category in sorted(categories, key=get_natural_key):
        for group, values in present.items():
            row: Row = {"characteristic": variable.name, "category": category, "group": group}
            row["counted_by"] = "patient" if is_by_patient else "eye"
            row["missing_count"] = len(cells_by_group[group]) - len(values)
            row["count"] = values.count(category) if category else len(values)
            if values and category:
                row["percent"] = 100 * row["count"] / len(values)
            elif values:
                numbers = np.array(values, float)
                row |= {"mean": float(numbers.mean()), "sd": float(numbers.std(ddof=1)) if len(values) > 1 else None}
            yield row
