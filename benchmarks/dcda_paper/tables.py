"""The completed experiments as Markdown tables."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd
from markdown_tables import Row, format_mean_and_sd, format_table
from runs import ABLATIONS, HELD_OUT_METHODS, ExperimentRunner, ExperimentSpec

from octaseg.metrics.comparison import run_paired_tests


def format_report(runner: ExperimentRunner, experiments: Sequence[ExperimentSpec]) -> str:
    sections = defaultdict(list)
    for spec in experiments:
        sections[_get_section_title(spec)].append(spec)
    paragraphs = [f"Headline runs took {runner.headline_step_count} steps, and all others {runner.step_count}."]
    for title, specs in sections.items():
        paragraphs.append(f"### {title}")
        completed = {spec: scores for spec in specs if (scores := runner.read_scores(spec)) is not None}
        if completed:
            paragraphs.append(format_table([_build_row(runner, spec, scores) for spec, scores in completed.items()]))
        if missing_labels := [spec.label for spec in specs if spec not in completed]:
            paragraphs.append(f"Not measured: {', '.join(missing_labels)}.")
    return "\n\n".join(paragraphs) + "\n"


def _get_section_title(spec: ExperimentSpec) -> str:
    if spec.method in HELD_OUT_METHODS:
        return f"{spec.task}, models not trained on OCTA-500"
    return spec.task + (", ablations" if spec.method in ABLATIONS else "") + (", headline" if spec.is_headline else "")


def _build_row(runner: ExperimentRunner, spec: ExperimentSpec, scores: pd.DataFrame) -> Row:
    difference = p_value = ""
    reference = _get_reference_spec(spec)
    if reference != spec and (reference_scores := runner.read_scores(reference)) is not None:
        differences = _compute_subject_dice(scores) - _compute_subject_dice(reference_scores)
        difference, p_value = f"{differences.mean():+.3f}", f"{run_paired_tests(differences)['p_t']:.2g}"
    empty_count, cpu_minutes = scores.hd95.isna().sum(), runner.read_cpu_minutes(spec)
    return {
        "Method": spec.label + (" (reported as collapsed)" if runner.has_collapse_warning(spec) else ""),
        "Eyes": str(scores.eye_id.nunique()),
        "Dice": format_mean_and_sd(scores.dice),
        "HD95, px": format_mean_and_sd(scores.hd95, 1) + (f" ({empty_count} empty masks)" if empty_count else ""),
        "Dice less DCDA's": difference,
        "Paired t-test, p": p_value,
        "Core-minutes": "" if cpu_minutes is None else f"{cpu_minutes:.1f}",
    }


def _get_reference_spec(spec: ExperimentSpec) -> ExperimentSpec:
    """An ablation is compared with DCDA at the same inversion setting; any other method with non-inverted DCDA."""
    if spec.method in HELD_OUT_METHODS:
        return replace(spec, method="shipped_dcda", is_inverted=False)
    return replace(spec, method="dcda", is_inverted=spec.is_inverted and spec.method in ABLATIONS, seed=0)


def _compute_subject_dice(scores: pd.DataFrame) -> pd.Series:
    return scores.dice.groupby(scores.patient_id.fillna(scores.eye_id)).mean()
