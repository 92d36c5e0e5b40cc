"""The scans to compare for each eye: its first usable visit with each later one, and its repeats with each other."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from heapq import nlargest
from itertools import pairwise, product

from ..core.errors import UserError
from .scans import Eye, Protocol, ScanRow, identify_eyes, identify_protocols
from .variables import normalize_text, parse_categories
from .visits import sort_visits

MAX_CANDIDATE_COUNT = 3
IndexPair = tuple[int, int]  # of rows
Scanners = frozenset[str]  # of the two scans of a pair


@dataclass(frozen=True, kw_only=True)
class VisitPair:
    protocol: Protocol
    candidates: list[IndexPair]  # baseline and follow-up scans, best first
    rejection_reason: str = ""  # why the visits cannot be compared
    note: str = ""


class StudyVisits:
    """`visit_order` selects visits and orders them; by default their labels do."""

    def __init__(self, rows: Sequence[ScanRow], visit_order: Sequence[str] = ()) -> None:
        self._rows, self._protocols = rows, identify_protocols(rows)
        self._visits_by_eye: dict[Eye, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        visits = parse_categories(row.get_cell("visit") for row in rows)
        for index, (eye, visit) in enumerate(zip(identify_eyes(rows), visits, strict=True)):
            self._visits_by_eye[eye][visit or ""].append(index)
        labels = list(dict.fromkeys(filter(None, visits)))
        order = _resolve_labels(visit_order, labels) if visit_order else sort_visits(labels)
        self._ranks = None if order is None else {label: rank for rank, label in enumerate(order)}
        self.warnings: list[str] = []
        if labels and (count := visits.count(None)):
            self.warnings.append(f"{count} scans have no visit, and were not compared.")
        self.pairs = [pair for eye_visits in self._visits_by_eye.values() for pair in self._pair_visits(eye_visits)]

    def get_scanners(self, indices: IndexPair) -> Scanners:
        return frozenset(self._get_scanner(index) for index in indices)

    def list_repeat_pairs(self) -> dict[tuple[Protocol, Scanners], list[tuple[Eye, IndexPair]]]:
        """n repeats on one scanner give n − 1 pairs, which is their number of degrees of freedom."""
        pairs = defaultdict(list)
        for eye, eye_visits in self._visits_by_eye.items():
            has_visits = len(eye_visits) > 1  # then scans without a visit may be from different ones
            for indices in (indices for visit, indices in eye_visits.items() if visit or not has_visits):
                for protocol, repeats in self._split_usable_scans(indices).items():
                    for pair in self._pair_repeats(repeats):
                        pairs[protocol, self.get_scanners(pair)].append((eye, pair))
        return pairs

    def _pair_repeats(self, indices: Sequence[int]) -> Iterator[IndexPair]:
        groups = self._split_by_scanner(indices)
        for position, group in enumerate(groups):
            yield from pairwise(group)
            for other_group in groups[position + 1 :]:
                yield from zip(group, other_group, strict=False)

    def _pair_visits(self, eye_visits: dict[str, list[int]]) -> Iterator[VisitPair]:
        labels = self._sort_labels(list(filter(None, eye_visits)))
        baselines: dict[Protocol, tuple[str, list[int]]] = {}
        for label in labels:
            scans_by_protocol = self._split_usable_scans(eye_visits[label])
            if label != labels[0] and not scans_by_protocol.keys() & baselines.keys():
                yield self._refuse_visit(eye_visits[labels[0]], eye_visits[label])
            for protocol, indices in scans_by_protocol.items():
                baseline_label, baseline_indices = baselines.setdefault(protocol, (label, indices))
                if baseline_label != label:
                    candidates = self._list_candidates(baseline_indices, indices)
                    note = "" if baseline_label == labels[0] else f"visit {labels[0]} has no usable scan of this kind"
                    yield VisitPair(protocol=protocol, candidates=candidates, note=note)

    def _refuse_visit(self, first_indices: list[int], indices: list[int]) -> VisitPair:
        first, later = (min(each, key=lambda i: bool(self._rows[i].exclusion)) for each in (first_indices, indices))
        titles = [self._protocols[index].format_title() for index in (first, later)]
        reason = f"the field size or slab differs: {titles[0]}, then {titles[1]}"
        for role, index in (("baseline", first), ("follow-up", later)):
            if exclusion := self._rows[index].exclusion:
                reason = f"the {role} visit has no usable scan ({exclusion})"
        return VisitPair(protocol=self._protocols[later], candidates=[(first, later)], rejection_reason=reason)

    def _sort_labels(self, labels: list[str]) -> list[str]:
        if (ranks := self._ranks) is not None:
            return sorted(ranks.keys() & labels, key=ranks.__getitem__)
        if (order := sort_visits(labels)) is None:
            raise UserError(f"cannot tell the order of the visits {', '.join(labels)}; list them in order in --visits")
        return order

    def _split_usable_scans(self, indices: Sequence[int]) -> dict[Protocol, list[int]]:
        indices_by_protocol = defaultdict(list)
        for index in (index for index in indices if not self._rows[index].exclusion):
            indices_by_protocol[self._protocols[index]].append(index)
        return indices_by_protocol

    def _split_by_scanner(self, indices: Sequence[int]) -> list[list[int]]:
        indices_by_scanner = defaultdict(list)
        for index in indices:
            indices_by_scanner[self._get_scanner(index)].append(index)
        return list(indices_by_scanner.values())

    def _list_candidates(self, baseline_indices: Sequence[int], followup_indices: Sequence[int]) -> list[IndexPair]:
        """Pairs from one scanner first, then those of the highest quality."""
        baselines, followups = (
            [
                i
                for group in self._split_by_scanner(each)
                for i in nlargest(MAX_CANDIDATE_COUNT, group, self._get_quality)
            ]
            for each in (baseline_indices, followup_indices)
        )
        pairs = product(baselines, followups)
        return nlargest(
            MAX_CANDIDATE_COUNT, pairs, lambda p: (-len(self.get_scanners(p)), sum(map(self._get_quality, p)))
        )

    def _get_quality(self, index: int) -> float:
        return float(self._rows[index].get_cell("quality_score") or 0)

    def _get_scanner(self, index: int) -> str:
        return normalize_text(self._rows[index].get_cell("scanner"))


def _resolve_labels(requested_labels: Sequence[str], labels: Sequence[str]) -> list[str]:
    labels_by_key = {normalize_text(label): label for label in labels}
    if unknown_labels := [label for label in requested_labels if normalize_text(label) not in labels_by_key]:
        raise UserError(f"no scan has visit {unknown_labels[0]!r}; the study has {', '.join(labels[:10]) or 'none'}")
    return [labels_by_key[normalize_text(label)] for label in requested_labels]
