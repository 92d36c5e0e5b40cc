"""The run of `octaseg stats`, from a study to its files and its section of the report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ...measure import MeasurementColumn
from ...results.files import StagedFiles, write_text
from ...results.sections import Figure, Figures, Paragraph, ReportSection
from ...results.study import open_study
from ...statistics.characteristics import CHARACTERISTIC_COLUMNS
from ...statistics.comparison import COMPARISON_COLUMNS, SUMMARY_COLUMNS, Row
from ...statistics.exclusions import EXCLUSION_COLUMNS
from ...statistics.eye_tables import EYE_COLUMNS, compute_z_scores, list_eye_values
from ...statistics.groups import GroupComparison, GroupDesign, compare_groups
from ..options import convert_to_list, select_columns
from ..rows import build_scan_rows, exclude_duplicates
from ..tables import describe_preserved_files, format_label, write_rounded_table
from .methods import escape_markdown, format_methods
from .report import build_characteristic_tables, build_comparison_tables, build_exclusion_table
from .sensitivity import SENSITIVITY_COLUMNS, compare_otsu_masks

DIRECTORY = "statistics"
COMPARISON_FILE = f"{DIRECTORY}/group_comparison.csv"
METHODS_FILE = f"{DIRECTORY}/methods.md"


@dataclass(frozen=True, kw_only=True)
class StatisticsResult:
    path: Path  # of group_comparison.csv
    comparisons: list[Row]  # its rows, unrounded; an empty cell is None or absent
    sensitivity: list[Row]  # the rows of sensitivity_otsu.csv; empty unless requested
    warnings: list[str]  # what was assumed, and what may bias the comparison
    text: str  # a summary for the terminal


def run_statistics(
    output_dir: str | Path,
    *,
    group: str,
    covariates: Sequence[str] = (),
    categorical: Sequence[str] = (),
    control: str | None = None,
    visit: str | None = None,
    measurements: Sequence[str] = (),
    otsu: bool = False,
    sources: Sequence[str | Path] = (),
) -> StatisticsResult:
    """Compare the groups of the study in `output_dir`. The arguments are the options of `octaseg stats`."""
    with open_study(output_dir, sources=list(map(Path, convert_to_list(sources)))) as study:
        columns = select_columns(study, convert_to_list(measurements))
        design = GroupDesign(
            group=group,
            measurements=list(columns),
            covariates=convert_to_list(covariates),
            categorical=convert_to_list(categorical),
            control=None if control is None else str(control),
            visit=None if visit is None else str(visit),
        )
        rows = exclude_duplicates(build_scan_rows(study), study.scans)
        comparison = compare_groups(rows, design)
        sensitivity = compare_otsu_masks(study, rows, design, comparison) if otsu else []
        warnings = [*comparison.assumptions, *comparison.warnings, *_describe_disagreements(sensitivity)]
        has_z_scores = control is not None
        methods = format_methods(comparison, study.settings, has_z_scores=has_z_scores, has_sensitivity=otsu)
        section = ReportSection(name=DIRECTORY, title="Group comparison", command="octaseg stats", blocks=[])
        with study.write_section(section) as staged:
            _write_tables(staged, comparison, sensitivity, has_z_scores=has_z_scores)
            paragraphs = ["# Statistical methods", *map(escape_markdown, methods)]
            write_text(staged[METHODS_FILE], ["\n\n".join(paragraphs), "\n"])
            section.paths = list(staged)
            section.blocks += [
                *(Paragraph(text=text, is_warning=True) for text in warnings),
                *build_comparison_tables(comparison.comparisons, columns),
                _write_figures(staged, comparison, columns),
                *build_comparison_tables(sensitivity, columns, title_prefix="With Otsu masks, "),
                *build_characteristic_tables(comparison),
                build_exclusion_table(comparison),
                *(Paragraph(text=text) for text in methods[:2]),
            ]
    path = study.root / COMPARISON_FILE
    notices = describe_preserved_files(study)
    lines = [_summarize_comparison(comparison), *(f"WARNING: {text}" for text in warnings), *notices, f"See {path}"]
    return StatisticsResult(
        path=path, comparisons=comparison.comparisons, sensitivity=sensitivity, warnings=warnings, text="\n".join(lines)
    )


def _write_tables(
    staged: StagedFiles, comparison: GroupComparison, sensitivity: Sequence[Row], *, has_z_scores: bool
) -> None:
    observations, measurements = comparison.observations, comparison.measurements
    covariate_columns = {variable.name: f"covariate_{variable.name}" for variable in comparison.covariates}
    eye_columns = (*EYE_COLUMNS, *covariate_columns.values(), *measurements)
    tables: dict[str, tuple[Sequence[Row], Sequence[str]]] = {
        "group_comparison": (comparison.comparisons, COMPARISON_COLUMNS),
        "group_summary": (comparison.summaries, SUMMARY_COLUMNS),
        "characteristics": (comparison.characteristics, CHARACTERISTIC_COLUMNS),
        "exclusions": (comparison.exclusions, EXCLUSION_COLUMNS),
        "eyes": (list_eye_values(observations, covariate_columns), eye_columns),
    }
    if has_z_scores:
        z_scores = compute_z_scores(observations, comparison.strata, comparison.groups[0], measurements)
        tables["z_scores"] = z_scores, (*EYE_COLUMNS, *measurements)
    if sensitivity:
        tables["sensitivity_otsu"] = sensitivity, SENSITIVITY_COLUMNS
    for name, (rows, columns) in tables.items():
        write_rounded_table(rows, staged[f"{DIRECTORY}/{name}.csv"], columns)


def _write_figures(
    staged: StagedFiles, comparison: GroupComparison, columns: Mapping[str, MeasurementColumn]
) -> Figures:
    from .figures import write_group_figure  # lazy, because importing Matplotlib is slow

    strata = {
        stratum: samples
        for stratum, samples in comparison.strata.items()
        if any(observation.is_analysed for sample in samples.values() for observation in sample)
    }
    figures = []
    for column in (columns[name] for name in comparison.measurements):
        figures.append(Figure(path=f"{DIRECTORY}/figures/{column.name}.svg", caption=format_label(column)))
        write_group_figure(strata, column, staged[figures[-1].path])
    return Figures(title="Each eye, with the median and the quartiles", figures=figures)


def _describe_disagreements(sensitivity: Sequence[Row]) -> list[str]:
    names = ", ".join(dict.fromkeys(row["measurement"] for row in sensitivity if row.get("same_conclusion") == "false"))
    return [f"With Otsu masks, the confidence interval leads to another conclusion for {names}."] if names else []


def _summarize_comparison(comparison: GroupComparison) -> str:
    p_values = [row["p_adjusted"] for row in comparison.comparisons if "p_adjusted" in row]
    empty_count = len(comparison.comparisons) - len(p_values)
    return (
        f"Compared {', '.join(comparison.groups[1:])} with {comparison.groups[0]}: "
        f"{sum(p_value < 0.05 for p_value in p_values)} of {len(p_values)} comparisons have an adjusted p below 0.05."
        + (f" {empty_count} more could not be made; the message column says why." if empty_count else "")
    )
