"""Patient-level training and validation splits."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from scipy.cluster.hierarchy import DisjointSet

from ..core.errors import UserError
from ..core.record import Record

VALIDATION_FRACTION = 0.15


def assign_splits(records: Sequence[Record], *, seed: int) -> list[Record]:
    """Assign the empty splits by patient, else by eye, else by scan. Linked records inherit an explicit split."""
    splits: dict[int, str] = {}
    unassigned_groups = []
    for group in _group_linked_records(records):
        records_by_split = {records[index].split: records[index] for index in group if records[index].split}
        if len(records_by_split) > 1:
            raise UserError(_format_leakage_error(*list(records_by_split.values())[:2]))
        if records_by_split:
            splits |= dict.fromkeys(group, next(iter(records_by_split)))
        else:
            unassigned_groups.append(group)
    random.Random(seed).shuffle(unassigned_groups)
    validation_count = max(1, round(VALIDATION_FRACTION * len(unassigned_groups))) if len(unassigned_groups) > 1 else 0
    for group_index, group in enumerate(unassigned_groups):
        splits |= dict.fromkeys(group, "val" if group_index < validation_count else "train")
    return [replace(record, split=splits[index]) for index, record in enumerate(records)]


def _group_linked_records(records: Sequence[Record]) -> list[list[int]]:
    """Indices of the records that have a patient, an eye or a file in common. Ids are global across manifests."""
    patients_by_eye = defaultdict(set)
    for record in records:
        if record.patient_id:
            patients_by_eye[record.eye_id].add(record.patient_id)
    groups = DisjointSet(range(len(records)))
    first_indices: dict[tuple[str, ...], int] = {}
    for index, record in enumerate(records):
        # An eye_id that several patients have, such as "OD", identifies an eye only together with patient_id.
        scope = record.patient_id if len(patients_by_eye[record.eye_id]) > 1 else ""
        for key in ("patient", record.patient_id), ("eye", scope, record.eye_id), ("file", str(record.image)):
            if key[-1]:
                groups.merge(index, first_indices.setdefault(key, index))
    return sorted(sorted(group) for group in groups.subsets())


def _format_leakage_error(first: Record, second: Record) -> str:
    if first.patient_id and first.patient_id == second.patient_id:
        subject = f"patient {first.patient_id!r}"
    elif first.eye_id and first.eye_id == second.eye_id:
        subject = f"eye {first.eye_id!r}"
    else:
        subject = "one scan" if first.image == second.image else "one patient"
    return (
        f"{subject} is in two splits, {first.split} ({first.name}) and {second.split} ({second.name}); "
        "keep each patient in one split, and use a distinct patient_id for each patient"
    )
