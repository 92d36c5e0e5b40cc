"""Warnings about differences between the groups that can bias a comparison. Each test has one value per patient."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np
from scipy import stats

from .comparison import MIN_PATIENT_COUNT, Samples
from .observations import Observation, Stratum

SIGNIFICANCE_LEVEL = 0.05
# A small study cannot show that rates differ, so a difference of this size is reported whatever its p-value.
MAX_RATE_DIFFERENCE = 0.25
MIN_DIFFERENCE = 0.02  # of scores and fractions; a large study can detect smaller ones, which do not matter
CONFOUNDERS = ("quality_score", "gradable_fraction", "scanner", "averaged_scan_count")
GetValue = Callable[[Observation], float | None]


def find_exclusion_imbalance(observations: Iterable[Observation]) -> Iterator[str]:
    samples = defaultdict(list)
    for observation in (observation for observation in observations if observation.group):
        samples[str(observation.group)].append(observation)

    def compute_excluded_fraction(observation: Observation) -> float:
        return 1.0 if observation.exclusion else 1 - len(observation.usable_scans) / len(observation.scans)

    if text := _describe_difference(samples, compute_excluded_fraction, is_rate=True):
        yield f"Exclusions differ between the groups (mean fraction of a patient's scans: {text})."


def find_imbalances(
    strata: Mapping[Stratum, Samples], measurements: Sequence[str], covariates: Collection[str]
) -> Iterator[str]:
    """Differences in quality, in scanner, and in how often a measurement is empty."""
    for stratum, samples in strata.items():
        suffix = f" in {stratum.format_title()}" if len(strata) > 1 else ""
        for name in CONFOUNDERS:
            cells = (each.variables.get(name) for sample in samples.values() for each in sample)
            categories = dict.fromkeys(category for cell in cells if isinstance(cell, dict) for category in cell)
            for category in categories or [""]:
                get_value = partial(_get_variable, name=name, category=category)
                if text := _describe_difference(samples, get_value, is_rate=bool(category)):
                    subject = f"fraction with {category}" if category else "mean"
                    remedy = "The model adjusts for it." if name in covariates else f"Consider --covariates {name}."
                    yield f"The {name} differs between the groups{suffix} ({subject}: {text}). {remedy}"
                    break
        texts = {n: _describe_difference(samples, partial(_is_missing, name=n), is_rate=True) for n in measurements}
        if names := [name for name, text in texts.items() if text]:
            yield (
                f"The groups differ{suffix} in how often these are empty: {', '.join(names)} "
                f"({names[0]}: {texts[names[0]]}). The measured eyes may not represent their groups."
            )


def _get_variable(observation: Observation, name: str, category: str) -> float | None:
    cell = observation.variables.get(name)
    return cell.get(category, 0) if isinstance(cell, dict) else cell


def _is_missing(observation: Observation, name: str) -> bool:
    return observation.values[name] is None


def _describe_difference(samples: Samples, get_value: GetValue, *, is_rate: bool) -> str:
    """The groups' means and the p-value of the Kruskal-Wallis test; empty if there is no evidence of a difference."""
    patient_means = {}
    for group, sample in samples.items():
        values = defaultdict(list)
        for observation in sample:
            if (value := get_value(observation)) is not None:
                values[observation.eye.patient].append(value)
        if len(values) >= MIN_PATIENT_COUNT:
            patient_means[group] = np.array([sum(each) / len(each) for each in values.values()]).round(9)
    if len(patient_means) < 2 or not np.ptp(np.concatenate(list(patient_means.values()))):
        return ""
    means = {group: each.mean() for group, each in patient_means.items()}
    p_value = stats.kruskal(*patient_means.values()).pvalue
    difference = np.ptp(list(means.values()))
    is_significant = p_value < SIGNIFICANCE_LEVEL and difference >= MIN_DIFFERENCE
    if not (is_significant or (is_rate and difference >= MAX_RATE_DIFFERENCE)):
        return ""
    texts = (f"{group} {mean:.0%}" if is_rate else f"{group} {mean:.3g}" for group, mean in means.items())
    return f"{', '.join(texts)}; p = {p_value:.2g}"
