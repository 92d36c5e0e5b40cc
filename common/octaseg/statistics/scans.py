"""The rows of a study's table, and the patient, eye and acquisition protocol that each belongs to."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..io.file_names import find_slab
from ..io.spacing import are_lengths_close
from .variables import normalize_text, parse_categories

UNKNOWN = "unknown"
FieldSize = tuple[float, float]  # height, width, in mm


@dataclass(frozen=True, kw_only=True)
class ScanRow:
    cells: Mapping[str, str]  # the columns of results.csv as text, apart from the measurements
    values: Mapping[str, float | None] = field(default_factory=dict)  # the measurements
    field_size_mm: FieldSize | None = None
    manifest: str = ""
    exclusion: str = ""  # why the scan counts in no statistic

    def get_cell(self, column: str) -> str:
        return self.cells.get(column, "")


class Eye(NamedTuple):
    patient: str  # a key, which differs between eyes of unknown patients
    key: str  # unique within the patient
    has_patient_id: bool
    is_identified: bool  # False if the scan is only assumed to show an eye of its own


class Protocol(NamedTuple):
    """Scans are comparable only within one protocol."""

    fov_mm: str
    slab: str

    def format_title(self) -> str:
        field_size = "unknown field size" if self.fov_mm == UNKNOWN else f"{self.fov_mm} mm"
        return f"{field_size}, {self.slab} slab"


def identify_eyes(rows: Sequence[ScanRow]) -> list[Eye]:
    """An eye is a patient's `eye_id` or, without one, `laterality`. A scan with neither is an eye of its own."""
    patients, eye_ids = ([normalize_text(row.get_cell(name)) for row in rows] for name in ("patient_id", "eye_id"))
    patients = _fill_unique_values(patients, [eye_id or None for eye_id in eye_ids])
    sides = [row.get_cell("laterality") for row in rows]
    sides = _fill_unique_values(sides, [key if key[1] else None for key in zip(patients, eye_ids, strict=True)])
    side_keys = [key if all(key) else None for key in zip(patients, sides, strict=True)]
    eye_ids = _fill_unique_values(eye_ids, side_keys)
    eyes = []
    for index, (patient, eye_id, side) in enumerate(zip(patients, eye_ids, sides, strict=True)):
        is_identified = bool(eye_id or (patient and side))
        key = f"{eye_id}\t{side}" if is_identified else f"\t\t{index}"  # normalized text contains no tab
        # Without a patient_id, the two sides of one eye_id are taken to be one patient's.
        eyes.append(Eye(patient or f"\t{eye_id or key}", key, bool(patient), is_identified))
    return eyes


def identify_protocols(rows: Sequence[ScanRow]) -> list[Protocol]:
    """Field sizes within 5% are one size. A scan without a stated slab has its detected one."""
    field_sizes = _label_field_sizes([row.field_size_mm for row in rows])
    stated_slabs = parse_categories(_get_slab_name(row.get_cell("slab")) for row in rows)
    unstated_rows = [row for slab, row in zip(stated_slabs, rows, strict=True) if not (slab or row.exclusion)]
    default_slab = _find_dominant_slab([row.get_cell("detected_slab") for row in unstated_rows])
    slabs = (
        slab or row.get_cell("detected_slab") or default_slab for slab, row in zip(stated_slabs, rows, strict=True)
    )
    return list(map(Protocol, field_sizes, slabs))


def _find_dominant_slab(detected_slabs: Sequence[str]) -> str:
    """The slab of the scans whose detection is inconclusive, if nearly all conclusive detections agree."""
    counts = Counter(filter(None, detected_slabs))
    slab, count = max(counts.items(), key=lambda item: item[1], default=(UNKNOWN, 0))
    return slab if count >= max(0.9 * counts.total(), 0.25 * len(detected_slabs)) else UNKNOWN


def _get_slab_name(text: str) -> str:
    """`SCP` is `superficial`. A longer name, such as `superficial, custom offset`, may denote another slab."""
    is_synonym = len(set(normalize_text(text).split()) - {"capillary", "vascular", "plexus", "complex", "slab"}) == 1
    return (is_synonym and text.replace(" ", "").isalpha() and find_slab(text)) or text


def _label_field_sizes(sizes: Sequence[FieldSize | None]) -> list[str]:
    """Each size takes the label of the most frequent size that is close to it."""
    nominal_sizes: list[FieldSize] = []
    labels: dict[FieldSize | None, str] = {None: UNKNOWN}
    for size, _ in Counter(filter(None, sizes)).most_common():
        nominal = next((each for each in nominal_sizes if all(map(are_lengths_close, size, each))), None)
        if nominal is None:
            nominal_sizes.append(nominal := size)
        labels[size] = "x".join(dict.fromkeys(f"{side:g}" for side in reversed(nominal)))
    return [labels[size] for size in sizes]


def _fill_unique_values(values: Sequence[str], keys: Sequence[object]) -> list[str]:
    """Fill an empty value from the other rows with its key, if they agree. A key of None matches no row."""
    candidates = defaultdict(set)
    for key, value in zip(keys, values, strict=True):
        if value and key is not None:
            candidates[key].add(value)
    unique_values = {key: found.pop() for key, found in candidates.items() if len(found) == 1}
    return [value or unique_values.get(key, "") for key, value in zip(keys, values, strict=True)]
