"""Grouping of repeat scans."""

from collections import defaultdict
from collections.abc import Iterable
from operator import attrgetter

from .record import Record

_get_repeat_key = attrgetter("manifest", "patient_id", "eye_id", "visit", "slab", "modality", "laterality", "fov_mm")


def group_repeats(records: Iterable[Record]) -> list[list[Record]]:
    """Groups of two or more records of one manifest with the same eye, visit, slab, modality and field size."""
    groups = defaultdict(list)
    for record in records:
        if record.eye_id:
            groups[_get_repeat_key(record)].append(record)
    return [group for group in groups.values() if len(group) > 1]
