"""Comparison of each group with the reference group, for each measurement and stratum."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
from scipy import stats

from .multiplicity import apply_holm_correction
from .observations import Observation, Stratum, count_eyes, count_patients
from .regression import ClusteredRegression, NotEstimableError, Values
from .variables import get_natural_key
from .visits import sort_visits_for_display

MIN_PATIENT_COUNT = 3  # of a group; with fewer, its variance is practically unknown
Row = dict[str, Any]
Samples = dict[str, list[Observation]]  # by group, with the reference first

STRATUM_COLUMNS = ("fov_mm", "slab", "visit")
COMPARISON_COLUMNS = (
    *("measurement", "group", "reference_group", "difference", "ci_low", "ci_high", "p_value", "p_adjusted"),
    *("eye_count", "patient_count", *STRATUM_COLUMNS, "auc", "standard_error", "degrees_of_freedom"),
    *(f"{role}_{name}" for role in ("group", "reference") for name in ("mean", "sd", "eye_count", "patient_count")),
    "message",
)
SUMMARY_COLUMNS = (
    *("measurement", "group", *STRATUM_COLUMNS, "eye_count", "patient_count", "missing_eye_count"),
    *("mean", "sd", "median", "lower_quartile", "upper_quartile", "minimum", "maximum"),
)


def split_strata(observations: Iterable[Observation], groups: Sequence[str]) -> dict[Stratum, Samples]:
    """The analysed observations of each stratum, in display order. Each stratum has every group as a key."""
    strata: dict[Stratum, Samples] = defaultdict(lambda: {group: [] for group in groups})
    for observation in observations:
        if observation.is_analysed and observation.group:
            strata[observation.stratum][observation.group].append(observation)
    ranks = {visit: rank for rank, visit in enumerate(sort_visits_for_display(stratum.visit for stratum in strata))}
    order = sorted(strata, key=lambda each: (*map(get_natural_key, each.protocol), ranks[each.visit]))
    return {stratum: strata[stratum] for stratum in order}


def select_measured(observations: Iterable[Observation], measurement: str) -> list[Observation]:
    return [observation for observation in observations if observation.values[measurement] is not None]


def get_values(observations: Iterable[Observation], measurement: str) -> Values:
    """The measurement's values, without the missing ones."""
    return np.array([each.values[measurement] for each in select_measured(observations, measurement)], float)


def summarize_sample(observations: Sequence[Observation], measurement: str) -> Row:
    measured, values = select_measured(observations, measurement), get_values(observations, measurement)
    row: Row = {"eye_count": count_eyes(measured), "patient_count": count_patients(measured)}
    row["missing_eye_count"] = count_eyes(observations) - row["eye_count"]
    if measured:
        quantiles = np.percentile(values, [0, 25, 50, 75, 100]).tolist()
        row |= dict(zip(("minimum", "lower_quartile", "median", "upper_quartile", "maximum"), quantiles, strict=True))
        row |= {"mean": float(values.mean()), "sd": float(values.std(ddof=1)) if len(values) > 1 else None}
    return row


def summarize_groups(strata: dict[Stratum, Samples], measurements: Sequence[str]) -> list[Row]:
    return [
        {"measurement": measurement, "group": group, **stratum.get_cells(), **summarize_sample(sample, measurement)}
        for stratum, samples in strata.items()
        for measurement in measurements
        for group, sample in samples.items()
        if sample
    ]


def compare_strata(strata: dict[Stratum, Samples], measurements: Sequence[str], covariates: Sequence[str]) -> list[Row]:
    """The rows of COMPARISON_COLUMNS. Holm's correction covers all of them."""
    rows = [
        {"measurement": measurement, **stratum.get_cells(), **row}
        for stratum, samples in strata.items()
        for measurement in measurements
        for row in _compare_samples(samples, measurement, covariates)
    ]
    for row, p_value in zip(rows, apply_holm_correction([row.get("p_value", np.nan) for row in rows]), strict=True):
        if "p_value" in row:
            row["p_adjusted"] = float(p_value)
    return rows


def _compare_samples(samples: Samples, measurement: str, covariates: Sequence[str]) -> Iterator[Row]:
    measured = {group: select_measured(sample, measurement) for group, sample in samples.items()}
    summaries = {group: summarize_sample(sample, measurement) for group, sample in measured.items()}
    reference, *other_groups = samples
    fitted_groups = [group for group in samples if summaries[group]["patient_count"] >= MIN_PATIENT_COUNT]
    model = None
    if reference in fitted_groups and len(fitted_groups) > 1:
        model = _fit_model([measured[group] for group in fitted_groups], measurement, covariates)
    for group in (group for group in other_groups if samples[group]):
        pooled = measured[group] + measured[reference]
        row: Row = {"group": group, "reference_group": reference}
        row |= {"eye_count": count_eyes(pooled), "patient_count": count_patients(pooled)}
        for role, summary in (("group", summaries[group]), ("reference", summaries[reference])):
            row |= {f"{role}_{name}": summary.get(name) for name in ("mean", "sd", "eye_count", "patient_count")}
        if model is None or group not in fitted_groups:
            smaller = min(group, reference, key=lambda name: summaries[name]["patient_count"])
            patient_count = summaries[smaller]["patient_count"]
            row["message"] = (
                f"patients with a value in group {smaller}: {patient_count}; {MIN_PATIENT_COUNT} are needed"
            )
        else:
            row["auc"] = _compute_auc(*(get_values(measured[name], measurement) for name in (group, reference)))
            try:
                row |= asdict(model.estimate_difference(fitted_groups.index(group)))
            except NotEstimableError as error:
                row["message"] = str(error)
        yield row


def _fit_model(
    samples: Sequence[Sequence[Observation]], measurement: str, covariates: Sequence[str]
) -> ClusteredRegression:
    observations = [observation for sample in samples for observation in sample]
    columns: list[list[Any]] = []
    for name in covariates:
        cells = [observation.variables[name] for observation in observations]
        if fractions := [cell for cell in cells if isinstance(cell, dict)]:
            categories = dict.fromkeys(category for cell in fractions for category in cell)
            columns += [[cell.get(category, 0) for cell in fractions] for category in categories]
        else:
            columns.append(cells)
    return ClusteredRegression(
        get_values(observations, measurement),
        np.repeat(range(len(samples)), list(map(len, samples))),
        [observation.eye.patient for observation in observations],
        np.transpose(columns) if columns else None,
    )


def _compute_auc(values: Values, reference_values: Values) -> float:
    """The probability that a value exceeds a reference value, with ties counted as half."""
    statistic = stats.mannwhitneyu(values, reference_values, method="asymptotic").statistic
    return float(statistic / (len(values) * len(reference_values)))
