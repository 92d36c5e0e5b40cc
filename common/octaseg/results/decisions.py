"""The graders' current decisions on a scan, and the status that follows from them."""

from dataclasses import dataclass, field

from .audit_trail import Action, load_actions
from .database import Database

ACCEPTED, REJECTED = "accepted", "rejected"
DECISION, ADJUDICATION = "decision", "adjudication"  # fields of an action; the value is {"status", "reason"}


@dataclass(frozen=True)
class ScanReview:
    """A scan that any grader rejects is rejected, until an adjudication supersedes the decisions before it."""

    decisions: dict[str, Action] = field(default_factory=dict)  # by grader
    adjudication: Action | None = None

    @property
    def effective_decisions(self) -> list[Action]:
        if self.adjudication is None:
            return list(self.decisions.values())
        return [self.adjudication, *(action for action in self.decisions.values() if action.id > self.adjudication.id)]

    @property
    def status(self) -> str:
        statuses = {action.value["status"] for action in self.effective_decisions}
        return REJECTED if REJECTED in statuses else ACCEPTED if statuses else ""

    @property
    def is_disputed(self) -> bool:
        return len({action.value["status"] for action in self.effective_decisions}) > 1

    @property
    def reason(self) -> str:
        values = (action.value for action in self.effective_decisions)
        reasons = dict.fromkeys(value["reason"] for value in values if value["status"] == self.status)
        return "; ".join(filter(None, (*reasons, "graders disagree" if self.is_disputed else "")))

    def is_outdated(self, model_digest: str) -> bool:
        """Whether every decision predates the current model."""
        return bool(self.status) and all(action.model_digest != model_digest for action in self.effective_decisions)


def load_review(database: Database, scan_digest: str) -> ScanReview:
    decisions, adjudication = {}, None
    for action in load_actions(database, "scan_digest = ? AND field IN (?, ?)", [scan_digest, DECISION, ADJUDICATION]):
        if action.field == DECISION:
            decisions[action.grader] = action
        else:
            adjudication = action if action.value else None
    return ScanReview({grader: action for grader, action in decisions.items() if action.value}, adjudication)
