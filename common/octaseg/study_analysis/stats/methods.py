"""The paragraphs that describe a group comparison in a paper."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

import scipy

from ... import __version__
from ...results.decisions import ACCEPTED
from ...results.settings import StudySettings
from ...statistics.comparison import MIN_PATIENT_COUNT
from ...statistics.exclusions import ANALYSED, LISTED
from ...statistics.groups import GroupComparison
from ...statistics.observations import count_eyes, count_patients
from ..average.manifest import COUNT_COLUMN


def format_methods(
    comparison: GroupComparison, settings: StudySettings, *, has_z_scores: bool, has_sensitivity: bool
) -> list[str]:
    statistics = list(_describe_model(comparison))
    if has_z_scores:
        statistics.append(
            f"z-scores use the mean and standard deviation of the eyes of group {comparison.groups[0]} with the same "
            "field size, slab and visit, without adjustment."
        )
    if has_sensitivity:
        statistics.append(
            "As a sensitivity analysis, the comparison was repeated with vessel masks from Otsu's threshold over each "
            "scan's gradable area, and with the other masks unchanged."
        )
    statistics.append(f"Statistics were computed with octaseg {__version__} and SciPy {scipy.__version__}.")
    paragraphs = [_describe_scans(comparison, settings), statistics, comparison.assumptions, comparison.warnings]
    return [text for text in map(" ".join, paragraphs) if text]


def escape_markdown(text: str) -> str:
    """Names from the manifest stay text when the file is rendered."""
    return re.sub(r"[\\`*\[\]<>&$~]|(?<!\w)_|_(?!\w)", r"\\\g<0>", " ".join(text.split()))


def _describe_scans(comparison: GroupComparison, settings: StudySettings) -> Iterator[str]:
    analysed = [observation for observation in comparison.observations if observation.is_analysed]
    scans = [scan for observation in analysed for scan in observation.usable_scans]
    if settings.run.get("simulated"):
        yield "This study holds simulated scans."
    listed_count = sum(row["scan_count"] for row in comparison.exclusions if row["reason"] == LISTED)
    yield (
        f"Of {listed_count} en-face scans, {len(scans)} "
        f"from {count_eyes(analysed)} eyes of {count_patients(analysed)} patients were analysed."
    )
    excluded_counts: Counter[str] = Counter()
    for row in (row for row in comparison.exclusions if row["reason"] not in (LISTED, ANALYSED)):
        excluded_counts[row["reason"]] += row["scan_count"]
    if excluded_counts:
        yield f"The others were left out for these reasons: {_format_counts(excluded_counts.elements())}."
    protocols = (each.stratum.protocol.format_title() for each in analysed for _ in each.usable_scans)
    yield f"Scanner: {_format_counts(scan.get_cell('scanner') or 'not stated' for scan in scans)}."
    yield f"Field size and slab: {_format_counts(protocols)}."
    if count := sum(bool(scan.get_cell("detected_slab")) and not scan.get_cell("slab") for scan in scans):
        yield f"For {count} scans the slab was detected from the image."
    model, digest = settings.run["model"], settings.run.get("weights_sha256")
    yield f"Masks came from {model}" + (f" (weights SHA-256 {digest})." if digest else ".")
    if all(scan.get_cell("gradable_fraction") for scan in scans):
        yield "Each scan was measured on its gradable area."
    counts = {
        "had a quality flag": sum(bool(scan.get_cell("quality_flags")) for scan in scans),
        "were accepted in review": sum(scan.get_cell("review_status") == ACCEPTED for scan in scans),
        "were averages of registered repeats": sum(scan.get_cell(COUNT_COLUMN) not in ("", "1") for scan in scans),
    }
    if texts := [f"{count} {text}" for text, count in counts.items() if count]:
        yield f"Of the analysed scans, {', '.join(texts)}."


def _describe_model(comparison: GroupComparison) -> Iterator[str]:
    covariates = [f"{v.name} ({'numeric' if v.is_numeric else 'categorical'})" for v in comparison.covariates]
    yield "Repeats were averaged within an eye and visit."
    separation = "field size and slab" if comparison.group_column == "visit" else "field size, slab and visit"
    yield (
        f"For each {separation} separately, each value of {comparison.group_column} was compared with "
        f"{comparison.groups[0]} "
        f"by linear regression, {'adjusted for ' + ', '.join(covariates) if covariates else 'without covariates'}."
    )
    yield (
        "95% confidence intervals and two-sided p-values used bias-reduced (CR2) standard errors clustered by patient, "
        "with Satterthwaite degrees of freedom that allow for unequal variances."
    )
    yield (
        f"An eye without a measurement was left out of that comparison, and each group needed {MIN_PATIENT_COUNT} "
        f"patients. P-values were adjusted by Holm's method over all "
        f"{sum('p_value' in row for row in comparison.comparisons)} comparisons."
    )
    yield "The AUC is the unadjusted probability that an eye has a higher value than a reference eye."


def _format_counts(names: Iterable[str]) -> str:
    return "; ".join(f"{name} ({count} scan{'s' * (count > 1)})" for name, count in Counter(names).most_common())
