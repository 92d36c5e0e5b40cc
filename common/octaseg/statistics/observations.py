"""The units of a group comparison: one eye at one visit, with its repeats averaged."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from math import fsum
from typing import NamedTuple

from ..core.errors import UserError
from .scans import Eye, Protocol, ScanRow, identify_eyes, identify_protocols
from .variables import Variable, normalize_text, parse_categories
from .visits import are_dates, sort_visits, sort_visits_for_display

FIRST_VISIT, LAST_VISIT = "first", "last"
NO_VISIT = "not stated"
Fractions = dict[str, float]  # of an observation's scans, by category


class Stratum(NamedTuple):
    """The observations that are compared with each other. An eye has at most one per group."""

    protocol: Protocol
    visit: str  # empty if no eye has a second visit

    def get_cells(self) -> dict[str, str]:
        return {**self.protocol._asdict(), "visit": self.visit}

    def format_title(self) -> str:
        return self.protocol.format_title() + (f", visit {self.visit}" if self.visit else "")


@dataclass(kw_only=True)
class Observation:
    eye: Eye
    stratum: Stratum
    group: str | None
    scans: list[ScanRow]  # including the excluded ones
    variables: dict[str, float | Fractions | None] = field(default_factory=dict)
    values: dict[str, float | None] = field(default_factory=dict)
    exclusion: str = ""  # why scans without an exclusion of their own are not compared

    @property
    def usable_scans(self) -> list[ScanRow]:
        return [scan for scan in self.scans if not scan.exclusion]

    @property
    def is_analysed(self) -> bool:
        return not self.exclusion and any(not scan.exclusion for scan in self.scans)


def build_observations(
    rows: Sequence[ScanRow],
    *,
    group_column: str,
    variables: Sequence[Variable],
    measurements: Collection[str],
    visit: str | None = None,
) -> list[Observation]:
    """Every row belongs to one observation. `visit` is a label, FIRST_VISIT or LAST_VISIT; None keeps them all."""
    eyes, protocols = identify_eyes(rows), identify_protocols(rows)
    groups = parse_categories(row.get_cell(group_column) for row in rows)
    visits = [label or NO_VISIT for label in parse_categories(row.get_cell("visit") for row in rows)]
    if group_column == "visit" and visit is not None:
        raise UserError("--visit cannot be combined with --group visit")
    visit_strata = dict.fromkeys(zip(eyes, visits, strict=True), "")
    if group_column != "visit":
        visit_strata = _assign_visit_strata(visit_strata, visit)
    repeats = defaultdict(list)
    for index, row in enumerate(rows):
        scanner = groups[index] if group_column == "scanner" else None
        repeats[row.manifest, eyes[index], protocols[index], visits[index], scanner].append(index)
    observations = []
    for (_, eye, protocol, label, _), indices in repeats.items():
        usable_indices = [index for index in indices if not rows[index].exclusion]
        observation = Observation(
            eye=eye,
            stratum=Stratum(protocol, visit_strata.get((eye, label), label)),
            group=_get_common_group(group_column, rows, groups, usable_indices, indices),
            scans=[rows[index] for index in indices],
            values={name: _compute_mean(rows[i].values.get(name) for i in usable_indices) for name in measurements},
            exclusion="" if (eye, label) in visit_strata else "another visit",
        )
        for variable in variables:  # a cell that is typed once may be in the row of an excluded repeat
            value = _average_cells(variable, usable_indices)
            observation.variables[variable.name] = _average_cells(variable, indices) if value is None else value
        observations.append(observation)
    return observations


def count_eyes(observations: Iterable[Observation]) -> int:
    return len({observation.eye for observation in observations})


def count_patients(observations: Iterable[Observation]) -> int:
    return len({observation.eye.patient for observation in observations})


def _assign_visit_strata(eye_visits: Collection[tuple[Eye, str]], selection: str | None) -> dict[tuple[Eye, str], str]:
    """The stratum of each selected visit of each eye."""
    visits_by_eye = defaultdict(list)
    for eye, label in eye_visits:
        visits_by_eye[eye].append(label)
    labels = list(dict.fromkeys(label for _, label in eye_visits))
    if selection is not None:
        if selected := [label for label in labels if normalize_text(label) == normalize_text(selection)]:
            return {key: key[1] for key in eye_visits if key[1] in selected}
        if selection not in (FIRST_VISIT, LAST_VISIT):
            choices = ", ".join([FIRST_VISIT, LAST_VISIT, *sort_visits_for_display(labels)[:10]])
            raise UserError(f"no scan has visit {selection!r}; choose one of {choices}")
    if (max_visit_count := max(map(len, visits_by_eye.values()))) == 1:
        return dict.fromkeys(eye_visits, "")
    stated_labels = [label for label in labels if label != NO_VISIT]
    # Dates, or days since enrolment, differ between the eyes, so the n-th visits of all eyes are compared.
    is_individual = are_dates(stated_labels) or len(stated_labels) > 2 * max_visit_count
    if selection is None and not is_individual:
        return {key: key[1] for key in eye_visits}
    if (order := sort_visits(stated_labels)) is None:
        if selection is None:
            return {key: key[1] for key in eye_visits}
        raise UserError(f"cannot order visits such as {', '.join(stated_labels[:3])}; give --visit one of the labels")
    ranks = {label: rank for rank, label in enumerate(order)}
    strata: dict[tuple[Eye, str], str] = {}
    for eye, eye_labels in visits_by_eye.items():
        ordered = eye_labels if len(eye_labels) == 1 else sorted(ranks.keys() & eye_labels, key=ranks.__getitem__)
        if selection is None:
            strata |= {(eye, label): label for label in eye_labels}
            strata |= {(eye, label): f"no. {number}" for number, label in enumerate(ordered, 1)}
        else:
            strata[eye, ordered[0 if selection == FIRST_VISIT else -1]] = selection
    return strata


def _get_common_group(
    column: str, rows: Sequence[ScanRow], groups: Sequence[str | None], usable_indices: list[int], indices: list[int]
) -> str | None:
    names = {groups[index]: rows[index].get_cell("image") for index in usable_indices if groups[index]}
    if len(names) > 1:
        first, second, *_ = (f"{group!r} for {name}" for group, name in names.items())
        raise UserError(
            f"{column} is {first} but {second}, which are repeats of one eye and visit; correct {column}, or give "
            "the scans different values of patient_id, eye_id or visit"
        )
    return next(filter(None, (groups[index] for index in (*usable_indices, *indices))), None)


def _average_cells(variable: Variable, indices: Sequence[int]) -> float | Fractions | None:
    """Averaging a category's indicator keeps a linear model valid if repeats differ in it, as in their scanner."""
    cells = [cell for index in indices if (cell := variable.cells[index]) is not None]
    if variable.is_numeric:
        return _compute_mean(map(float, cells))
    return {str(category): count / len(cells) for category, count in Counter(cells).items()} or None


def _compute_mean(values: Iterable[float | None]) -> float | None:
    present_values = [value for value in values if value is not None]
    return fsum(present_values) / len(present_values) if present_values else None
