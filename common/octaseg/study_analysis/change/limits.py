"""The limit that each change is compared with: from the study's own repeats, or else the shipped one."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from tqdm import tqdm

from ...core.errors import UserError
from ...results.study import Study
from ...statistics.agreement import Limit, fit_agreement_limit, fit_upper_limit
from ...statistics.scans import Eye, Protocol
from ...statistics.visit_pairs import IndexPair, Scanners, StudyVisits
from ..loaded_scan import LoadedScan
from .perfusion import GAIN, LOSS, MIN_PATCH_AREA_MM2
from .scan_pair import compare_scans
from .shipped_limits import load_shipped_limits

STUDY, SHIPPED = "study", "shipped"


class SourcedLimit(NamedTuple):
    limit: Limit
    source: str  # STUDY or SHIPPED


class LimitSelector:
    """Repeats are compared only for the protocols and scanners that are requested, and once for each."""

    def __init__(self, study: Study, visits: StudyVisits, measurements: Sequence[str]) -> None:
        self._study, self._measurements, self._repeat_pairs = study, measurements, visits.list_repeat_pairs()
        self._limits: dict[tuple[Protocol, Scanners], dict[str, SourcedLimit]] = {}
        self.descriptions: list[str] = []  # of the limits that were selected

    def select_limits(self, protocol: Protocol, scanners: Scanners) -> dict[str, SourcedLimit]:
        """By measurement. The shipped limits are for one scanner, so they never apply to a change of scanner."""
        if (key := (protocol, scanners)) in self._limits:
            return self._limits[key]
        study_limits = fit_limits(self._study, self._repeat_pairs.get(key, []), self._measurements)
        limits = {name: SourcedLimit(limit, STUDY) for name, limit in study_limits.items()}
        sources = []
        if limits:
            sources.append(f"{max(limit.pair_count for limit in study_limits.values())} pairs of this study's repeats")
        field = load_shipped_limits().select_field(self._study.settings, protocol) if len(scanners) == 1 else None
        if field and (names := [name for name in field.limits if name not in limits]):
            sources.append(f"the shipped figures ({field.source}), which may not hold for another scanner")
            sources[-1] += f", for {', '.join(names)}" if limits else ""
            limits |= {name: SourcedLimit(field.limits[name], SHIPPED) for name in names}
        title = ", ".join(filter(None, (protocol.format_title(), " and ".join(sorted(filter(None, scanners))))))
        self.descriptions.append(
            f"Limits for {title}: from {'; and from '.join(sources)}."
            if sources
            else f"No limits for {title}: the study has too few such repeats, and the shipped figures do not apply."
        )
        return self._limits.setdefault(key, limits)


def fit_limits(
    study: Study,
    pairs: Sequence[tuple[Eye, IndexPair]],
    measurements: Sequence[str],
    *,
    is_tolerance_limit: bool = False,
) -> dict[str, Limit]:
    """The limits of `measurements`, LOSS and GAIN, from repeats that are compared exactly as visits are."""
    values: dict[str, list[tuple[float, float]]] = defaultdict(list)
    eyes = defaultdict(set)
    for eye, indices in tqdm(pairs, desc="Comparing repeats", unit="pair", disable=None if pairs else True):
        scans = [LoadedScan(study, study.scans[index]) for index in indices]
        try:
            pair = compare_scans(*scans)
        except UserError:  # such a pair of visits would be refused too
            continue
        pair_values = {name: pair.values[name] for name in measurements}
        if pair.patches:
            pair_values[LOSS] = pair.patches[LOSS].largest_area_mm2, pair.patches[GAIN].largest_area_mm2
        for name, (first, second) in pair_values.items():
            if first is not None and second is not None and not pair.is_one_acquisition:
                values[name].append((first, second))
                eyes[name].add(eye)
    limits = {
        name: fit_agreement_limit(name, values[name], len(eyes[name]), is_tolerance_limit=is_tolerance_limit)
        for name in measurements
    }
    limits[LOSS] = limits[GAIN] = fit_upper_limit(values[LOSS], len(eyes[LOSS]), minimum=MIN_PATCH_AREA_MM2)
    return {name: limit for name, limit in limits.items() if limit}
