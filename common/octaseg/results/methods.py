"""methods.md: the paragraphs of a paper's methods section."""

from collections import Counter
from collections.abc import Sequence

from .. import __version__
from ..core.targets import FAZ, GRADABLE
from .decisions import REJECTED, ScanReview
from .grading import compute_grader_agreement
from .scan_result import ScanResult
from .settings import StudySettings
from .summary import Summary

MAX_LISTED_ITEMS = 6
MASK_LABELS = {FAZ: "FAZ", GRADABLE: "gradable-area"}


class CohortDescription:
    """Counts over the rows, so that no more than one row is in memory."""

    def __init__(self) -> None:
        self.protocols: Counter[str] = Counter()
        self.corrections: Counter[str] = Counter()
        self.patients: set[str] = set()
        self.eyes: set[tuple[str, str, str]] = set()
        self.reviews: dict[str, ScanReview] = {}  # by scan digest, like `names`
        self.names: dict[str, str] = {}
        self.rejection_reasons: Counter[str] = Counter()
        self.unmeasured_count = self.averaged_count = 0

    def add_result(self, result: ScanResult) -> None:
        record, state = result.record, result.state
        self.patients.add(record.patient_id)
        self.eyes.add((record.manifest, record.patient_id, record.eye_id))
        if state is None:
            return
        self.protocols[_describe_protocol(result)] += 1
        self.averaged_count += record.extra.get("averaged_scan_count", "") not in ("", "1")
        self.corrections.update(state.get_corrected_targets())
        self.names.setdefault(state.inputs.scan_digest, record.name)
        self.unmeasured_count += bool(state.check and not state.check.is_supported)
        if result.review.status:
            self.reviews[state.inputs.scan_digest] = result.review
        if result.review.status == REJECTED:
            self.rejection_reasons[result.review.reason] += 1


def format_methods(
    study: StudySettings, summary: Summary, cohort: CohortDescription, measurement_paragraphs: Sequence[str]
) -> list[str]:
    run = study.run
    source = f"Masks came from {run['model']}."
    if digest := run.get("weights_sha256"):
        source = (
            f"Scans were segmented automatically with {run['model']} in octaseg {study.versions['octaseg']} "
            f"(weights {digest[:12]})."
        )
    paragraphs = [
        "This run holds simulated scans." if summary.simulated else "",
        f"{_describe_acquisition(summary, cohort)} {source} {_describe_exclusions(summary, cohort)}",
        _describe_review(summary, cohort),
        *measurement_paragraphs,
        f"Measurements were made with octaseg {__version__}.",
        f"Please cite octaseg {__version__}" + (f", and: {run['citation']}" if run.get("citation") else "."),
    ]
    return [paragraph.strip() for paragraph in paragraphs if paragraph]


def _describe_protocol(result: ScanResult) -> str:
    """Brackets mark what the authors must fill in."""
    fov_mm, record = result.fov_mm, result.record
    field = f"{fov_mm[1]:g} × {fov_mm[0]:g} mm" if fov_mm else "[field size]"
    return f"{field} scans of the {record.slab or '[slab name]'} slab acquired with {record.scanner or '[scanner]'}"


def _describe_acquisition(summary: Summary, cohort: CohortDescription) -> str:
    text = f"The study comprised {_format_count(summary.ok + summary.failed, 'en-face scan')}"
    if all(eye_id for _, _, eye_id in cohort.eyes):
        text += f" of {_format_count(len(cohort.eyes), 'eye')}"
    if all(cohort.patients):
        text += f" of {_format_count(len(cohort.patients), 'participant')}"
    text += f": {_format_counts(cohort.protocols)}." if cohort.protocols else "."
    if cohort.averaged_count:
        text += (
            f" Averaging registered repeats, without each repeat's ungradable parts, gave {cohort.averaged_count:,} "
            "of these scans."
        )
    return text


def _describe_exclusions(summary: Summary, cohort: CohortDescription) -> str:
    counts = {
        "could not be processed": summary.failed,
        "failed an automatic check and yielded no measurements": cohort.unmeasured_count,
        "had been excluded beforehand": summary.excluded,
    }
    clauses = [f"{count} {text}" for text, count in counts.items() if count]
    text = f"Of these scans, {_join_clauses(clauses)}." if clauses else ""
    if summary.flagged:
        text += f" An automatic quality check flagged {summary.flagged} of the scans that were not excluded."
    corrections = [
        f"the {MASK_LABELS.get(target, target.replace('_', '-'))} mask in {_format_count(count, 'scan')}"
        for target, count in sorted(cohort.corrections.items())
    ]
    return (f"{text} Manual corrections were made to {_join_clauses(corrections)}." if corrections else text).lstrip()


def _describe_review(summary: Summary, cohort: CohortDescription) -> str:
    decisions = [action for review in cohort.reviews.values() for action in review.decisions.values()]
    if not decisions:
        return ""
    graders = _format_count(len({action.grader for action in decisions}), "grader")
    masking = ", masked to identity, group and measurements," if all(action.is_masked for action in decisions) else ""
    reviewed_count = summary.accepted + summary.rejected
    text = f"Of the {summary.ok:,} processed scans, {graders}{masking} reviewed {reviewed_count:,}."
    if summary.rejected:
        text += f" The review excluded {summary.rejected} from analysis: {_format_counts(cohort.rejection_reasons)}."
    for row in (agreement_rows := compute_grader_agreement(cohort.reviews.values())):
        kappa = "" if row["kappa"] is None else f" (Cohen's κ = {row['kappa']:.2f})"
        text += f" Two graders agreed on {row['agreement']:.0%} of {_format_count(row['scans'], 'scan')}{kappa}."
    if agreement_rows:
        text += " A scan that any grader rejected was excluded, unless an adjudicator accepted it."
    return text


def _format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _format_counts(counts: Counter[str]) -> str:
    items = counts.most_common(MAX_LISTED_ITEMS)
    if other_count := counts.total() - sum(count for _, count in items):
        items.append(("others", other_count))
    return _join_clauses([f"{text} (n = {count:,})" for text, count in items])


def _join_clauses(clauses: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(clauses[:-1]), clauses[-1])))
