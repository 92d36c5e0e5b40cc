"""The flow of scans, eyes and patients from the manifest to the comparison."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from .comparison import Row
from .observations import Observation
from .scans import Eye

LISTED, ANALYSED, NO_GROUP = "listed", "analysed", "(no group)"
EXCLUSION_COLUMNS = ("group", "reason", "scan_count", "eye_count", "patient_count")


def build_exclusion_flow(observations: Sequence[Observation], groups: Sequence[str]) -> list[Row]:
    """For each group: what was listed, what each reason removed in turn, and what was analysed. The counts add up.

    An eye or a patient is removed by the reason that takes its last scan.
    """
    eyes_by_reason: dict[str, dict[str, list[Eye]]] = {group: defaultdict(list) for group in groups}
    scan_reasons = [scan.exclusion for observation in observations for scan in observation.scans]
    reasons = dict.fromkeys(filter(None, (*scan_reasons, *(observation.exclusion for observation in observations))))
    for observation in observations:
        for scan in observation.scans:
            reason = scan.exclusion or observation.exclusion
            eyes_by_reason.setdefault(observation.group or NO_GROUP, defaultdict(list))[reason].append(observation.eye)
    rows = []
    for group, excluded in eyes_by_reason.items():
        eyes = Counter(eye for each in excluded.values() for eye in each)  # the number of remaining scans
        patients = Counter(eye.patient for eye in eyes.elements())
        steps = [(LISTED, eyes.total(), len(eyes), len(patients))]
        for reason in (reason for reason in reasons if reason in excluded):
            removed_eyes, removed_patients = excluded[reason], [eye.patient for eye in excluded[reason]]
            eyes.subtract(removed_eyes)
            patients.subtract(removed_patients)
            eye_count = sum(not eyes[eye] for eye in set(removed_eyes))
            steps.append((reason, len(removed_eyes), eye_count, sum(not patients[p] for p in set(removed_patients))))
        steps.append((ANALYSED, eyes.total(), len(+eyes), len(+patients)))
        rows += [dict(zip(EXCLUSION_COLUMNS, (group, *step), strict=True)) for step in steps]
    return rows
