"""The entry point of a group comparison: from the rows of a study to all of its tables."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from ..core.errors import UserError
from ..io.headings import find_column, normalise_heading
from .characteristics import SCAN_PROPERTIES, describe_groups
from .comparison import MIN_PATIENT_COUNT, Row, Samples, compare_strata, split_strata, summarize_groups
from .exclusions import build_exclusion_flow
from .imbalance import CONFOUNDERS, find_exclusion_imbalance, find_imbalances
from .observations import Observation, Stratum, build_observations, count_patients
from .scans import UNKNOWN, ScanRow
from .variables import Variable, get_natural_key, parse_categories, parse_variable
from .visits import sort_visits_for_display

MAX_CATEGORY_COUNT = 50
_CONTROL_PATTERN = re.compile(r"(healthy )?(controls?|ctrl|hc)|healthy|normal|none|no|placebo|sham", re.IGNORECASE)
_DEMOGRAPHIC_PATTERN = re.compile(r"age(years?|y)?|sex|gender")


@dataclass(frozen=True, kw_only=True)
class GroupDesign:
    group: str  # a column, as are the covariates
    measurements: Sequence[str]
    covariates: Sequence[str] = ()
    categorical: Sequence[str] = ()  # the covariates whose numbers are codes
    control: str | None = None
    visit: str | None = None


@dataclass(frozen=True, kw_only=True)
class GroupComparison:
    group_column: str
    groups: list[str]  # with the reference first
    covariates: list[Variable]
    measurements: list[str]  # those that have a value
    observations: list[Observation]
    strata: dict[Stratum, Samples]
    comparisons: list[Row]
    summaries: list[Row]
    exclusions: list[Row]
    characteristics: list[Row]
    assumptions: list[str]
    warnings: list[str]


def compare_groups(rows: Sequence[ScanRow], design: GroupDesign) -> GroupComparison:
    """Raises UserError if the design is invalid, or if it supports no comparison."""
    columns = list(dict.fromkeys(column for row in rows for column in row.cells))
    group_column = _resolve_column(design.group, columns)
    if group_column in ("fov_mm", "slab", "detected_slab"):
        raise UserError(f"measurements are not comparable across values of {group_column}; choose another --group")
    covariates = _parse_covariates(rows, design, columns, group_column)
    variables = covariates + _parse_descriptive_variables(rows, columns, {group_column, *(v.name for v in covariates)})
    observations = build_observations(
        rows, group_column=group_column, variables=variables, measurements=design.measurements, visit=design.visit
    )
    selected = [observation for observation in observations if not observation.exclusion]
    for observation in selected:
        missing_names = [variable.name for variable in covariates if observation.variables[variable.name] is None]
        if observation.group is None or missing_names:
            observation.exclusion = f"no value of {missing_names[0] if observation.group else group_column}"
    groups = _sort_groups(observations, group_column, design.control)
    warnings = list(find_exclusion_imbalance(selected))
    strata, covariate_names = split_strata(observations, groups), [variable.name for variable in covariates]
    analysed = [observation for observation in observations if observation.is_analysed]
    measurements = [name for name in design.measurements if any(each.values[name] is not None for each in analysed)]
    comparisons = compare_strata(strata, measurements, covariate_names)
    if not any("p_value" in row for row in comparisons):
        cause = comparisons[0]["message"] if comparisons else "only one group has measurements"
        hint = ". To compare each eye's first visit, add --visit first" * any(stratum.visit for stratum in strata)
        raise UserError(f"no groups can be compared within one field size, slab and visit: {cause}{hint}")
    assumptions = list(_list_assumptions(analysed, covariates))
    warnings += find_imbalances(strata, measurements, covariate_names)
    warnings += _exclude_uncompared(strata)
    return GroupComparison(
        group_column=group_column,
        groups=groups,
        covariates=covariates,
        measurements=measurements,
        observations=observations,
        strata=strata,
        comparisons=comparisons,
        summaries=summarize_groups(strata, measurements),
        exclusions=build_exclusion_flow(observations, groups),
        characteristics=describe_groups(strata, variables),
        assumptions=assumptions,
        warnings=warnings,
    )


def _resolve_column(name: str, columns: Sequence[str]) -> str:
    """The column that `name` denotes, as a heading of results.csv or of the manifest."""
    key = normalise_heading(name)
    keys = (key, f"manifest{key}", normalise_heading(find_column(name) or name))
    matches = [column for key in keys for column in columns if key and normalise_heading(column) == key]
    if name not in columns and not matches:
        choices = columns[columns.index("patient_id") :] if "patient_id" in columns else columns
        raise UserError(
            f"the study has no column {name!r}; add it to the manifest and run octaseg analyze again, or choose one "
            f"of {', '.join(choices)}"
        )
    return name if name in columns else matches[0]


def _parse_covariates(rows: Sequence[ScanRow], design: GroupDesign, columns: list[str], group: str) -> list[Variable]:
    categorical_names = [_resolve_column(name, columns) for name in design.categorical]
    names = dict.fromkeys([*(_resolve_column(name, columns) for name in design.covariates), *categorical_names])
    if group in names:
        raise UserError(f"{group} is the group, so it cannot be a covariate")
    variables = []
    for name in names:
        is_categorical = name in (*categorical_names, "scanner")
        variable = parse_variable(name, [row.get_cell(name) for row in rows], is_categorical=is_categorical)
        if not (value_count := len(set(variable.cells) - {None})):
            raise UserError(f"the covariate {name} is empty in every row")
        if value_count > MAX_CATEGORY_COUNT and not variable.is_numeric:
            raise UserError(f"the covariate {name} has {value_count} categories; the limit is {MAX_CATEGORY_COUNT}")
        variables.append(variable)
    return variables


def _parse_descriptive_variables(rows: Sequence[ScanRow], columns: list[str], used_names: set[str]) -> list[Variable]:
    """The columns that describe the groups although they are not in the model. An invalid one is left out."""
    names = [column for column in columns if _DEMOGRAPHIC_PATTERN.fullmatch(normalise_heading(column))]
    variables = []
    for name in dict.fromkeys((*names, *SCAN_PROPERTIES, *CONFOUNDERS)):
        if name not in used_names and any(cells := [row.get_cell(name) for row in rows]):
            with suppress(UserError):
                variables.append(parse_variable(name, cells, is_categorical=name == "scanner"))
    return variables


def _sort_groups(observations: Sequence[Observation], column: str, control: str | None) -> list[str]:
    """The reference is `control`, else a group that is named like a control group, else the first."""
    names = {observation.group for observation in observations if observation.group}
    groups = sort_visits_for_display(names) if column == "visit" else sorted(names, key=get_natural_key)
    if not 2 <= len(groups) <= MAX_CATEGORY_COUNT:
        raise UserError(f"--group needs from 2 to {MAX_CATEGORY_COUNT} groups, but {column} has {len(groups)}")
    if control is None:
        reference = next(filter(_CONTROL_PATTERN.fullmatch, groups), groups[0])
    else:
        reference = next((g for g in groups if g == control or len(set(parse_categories([g, control]))) == 1), "")
    if not reference:
        raise UserError(f"no scan has {column} {control!r}; choose a --control from {', '.join(groups)}")
    return [reference, *(group for group in groups if group != reference)]


def _exclude_uncompared(strata: dict[Stratum, Samples]) -> Iterator[str]:
    """Mark the observations that entered no comparison, and yield a warning for each stratum that has any."""
    for stratum, samples in strata.items():
        groups = [group for group, sample in samples.items() if count_patients(sample) >= MIN_PATIENT_COUNT]
        compared_groups = groups if len(groups) > 1 and groups[0] == next(iter(samples)) else []
        if other_groups := [group for group, sample in samples.items() if sample and group not in compared_groups]:
            for observation in (observation for group in other_groups for observation in samples[group]):
                observation.exclusion = "too few patients with this field size, slab and visit"
            yield (
                f"Not compared in {stratum.format_title()}: {', '.join(other_groups)}. A group and its reference "
                f"each need {MIN_PATIENT_COUNT} patients."
            )


def _list_assumptions(observations: Sequence[Observation], covariates: Sequence[Variable]) -> Iterator[str]:
    eyes = {observation.eye for observation in observations}
    if count := sum(not eye.has_patient_id for eye in eyes):
        yield (
            f"{count} of {len(eyes)} eyes have no patient_id and were assumed to be from different patients. If a "
            "patient gave both eyes, the intervals are too narrow and the p-values too small."
        )
    if count := sum(not eye.is_identified for eye in eyes):
        yield f"{count} scans have no eye_id, nor a patient_id with a laterality; each was assumed to be another eye."
    if count := sum(eye_count > 2 for eye_count in Counter(eye.patient for eye in eyes if eye.is_identified).values()):
        yield f"{count} values of patient_id have more than two eyes; each was assumed to be one patient."
    manifests = defaultdict(set)
    for observation in observations:
        manifests[observation.eye, observation.stratum].add(observation.scans[0].manifest)
    if count := len({eye for (eye, _), names in manifests.items() if len(names) > 1}):
        yield f"{count} eyes are in several manifests. Their scans were not averaged, but were clustered by patient."
    if any(observation.stratum.protocol.fov_mm == UNKNOWN for observation in observations):
        yield "Scans of unknown field size were assumed to have one size, and were compared only with each other."
    unstated_slabs = {each.stratum.protocol.slab for each in observations if not each.usable_scans[0].get_cell("slab")}
    if len(unstated_slabs) > 1:
        yield (
            f"Scans without a stated slab were separated by their detected slab ({', '.join(sorted(unstated_slabs))}). "
            "If they have one slab, state it in the manifest."
        )
    for name in (variable.name for variable in covariates if not variable.is_numeric):
        cells = (observation.variables[name] for observation in observations)
        if count := sum(isinstance(cell, dict) and len(cell) > 1 for cell in cells):
            yield f"The repeats of {count} eyes differ in {name}; each category entered as its fraction of the repeats."
