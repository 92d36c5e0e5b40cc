"""audit_trail.csv and grader_agreement.csv."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import combinations
from typing import Any

from .analysis import round_value
from .audit_trail import Action
from .decisions import ACCEPTED, ADJUDICATION, DECISION, REJECTED, ScanReview

AUDIT_TRAIL_COLUMNS = (
    *("action", "time_utc", "grader", "image", "field", "value", "reason", "previous_value"),
    *("masked", "undoes", "scan_sha256"),
)
AGREEMENT_COLUMNS = (
    *("first_grader", "second_grader", "scans", "masked_scans"),
    *("both_accepted", "both_rejected", "only_first_rejected", "only_second_rejected", "agreement", "kappa"),
)


def build_audit_rows(actions: Iterable[Action], names: Mapping[str, str]) -> Iterator[dict[str, Any]]:
    """`names` is keyed by scan digest. A scan that is no longer listed has only its digest."""
    for action in actions:
        cells = (
            *(action.id, action.created_at, action.grader, names.get(action.scan_digest, ""), action.field),
            _format_value(action.field, action.value),
            action.value["reason"] if action.value and action.field in (DECISION, ADJUDICATION) else "",
            _format_value(action.field, action.previous_value),
            *("true" if action.is_masked else "false", action.reverted_id, action.scan_digest),
        )
        yield dict(zip(AUDIT_TRAIL_COLUMNS, cells, strict=True))


def _format_value(field: str, value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, dict):
        return value.get("status") or f"correction {value['sha256'][:12]}"
    if field == "fovea":
        return f"x {value[1]:g}, y {value[0]:g}"
    return ";".join(value) if isinstance(value, list) else value if isinstance(value, str) else json.dumps(value)


def compute_grader_agreement(reviews: Iterable[ScanReview]) -> list[dict[str, Any]]:
    """For each pair of graders, on the scans that both decided: the fraction of equal decisions, and Cohen's kappa."""
    counts: dict[tuple[str, str], Counter[Any]] = defaultdict(Counter)
    for review in reviews:
        for (first_name, first), (second_name, second) in combinations(sorted(review.decisions.items()), 2):
            counts[first_name, second_name][first.value["status"], second.value["status"]] += 1
            counts[first_name, second_name]["masked"] += first.is_masked and second.is_masked
    rows = []
    for graders, count in sorted(counts.items()):
        outcomes = ((ACCEPTED, ACCEPTED), (REJECTED, REJECTED), (REJECTED, ACCEPTED), (ACCEPTED, REJECTED))
        accepted, rejected, first_only, second_only = cells = [count[outcome] for outcome in outcomes]
        scan_count = sum(cells)
        first_rate, second_rate = (rejected + first_only) / scan_count, (rejected + second_only) / scan_count
        observed = (accepted + rejected) / scan_count
        expected = first_rate * second_rate + (1 - first_rate) * (1 - second_rate)
        kappa = (observed - expected) / (1 - expected) if expected < 1 else None
        row = (*graders, scan_count, count["masked"], *cells, round_value(observed), round_value(kappa))
        rows.append(dict(zip(AGREEMENT_COLUMNS, row, strict=True)))
    return rows
