"""The repeats of one eye: checked, grouped by what their files show, and registered to the best of them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ...core.arrays import Mask
from ...core.errors import UserError
from ...core.record import Record
from ...core.scan import Scan
from ...core.targets import GRADABLE
from ...io.reader import read_scan
from ...quality import ScanCheck, ScanContext, check_scan, inspect_scan, select_measured_region
from ...registration import MIN_CORRELATION, Registration, register
from ...registration.engine import validate_image_shape
from ...registration.similarity import DUPLICATE_CORRELATION, group_duplicates
from ...statistics.scans import FieldSize, ScanRow, identify_protocols

MAX_REFERENCE_ATTEMPT_COUNT = 3


@dataclass(frozen=True)
class Repeat:
    record: Record
    scan: Scan
    gradable: Mask
    check: ScanCheck

    @property
    def field_size_mm(self) -> FieldSize | None:
        (height, width), spacing = self.scan.pixels[self.scan.field].shape, self.scan.spacing_mm
        return spacing and (height * spacing[0], width * spacing[1])


@dataclass(frozen=True)
class Alignment:
    reference: Repeat
    registered: list[tuple[Repeat, Registration]]
    omitted: list[tuple[Repeat, str]]  # with the reason


def load_repeat(record: Record) -> Repeat:
    """Raises UserError if the file cannot be read."""
    scan = read_scan(record)
    findings, gradable = inspect_scan(scan, {})
    context = ScanContext(slab=scan.slab, modality=scan.modality, overrides=record.override_checks)
    region = select_measured_region({GRADABLE: gradable}, context, scan.valid)
    check = check_scan(findings, {GRADABLE: gradable}, context, scan.valid)
    return Repeat(record, scan, gradable | True if region is None else region, check)


def get_omission_reason(repeat: Repeat) -> str:
    """Why the scan cannot enter an average; empty if it can."""
    try:
        validate_image_shape(repeat.scan.pixels[repeat.scan.field])
    except UserError as error:
        return str(error)
    return repeat.check.unsupported_reason


def split_by_protocol(repeats: Sequence[Repeat]) -> Iterator[list[Repeat]]:
    """Rows that look like repeats in the manifest can differ in their headers, or in their detected slab."""
    rows = [
        ScanRow(cells={"slab": r.scan.slab, "detected_slab": r.check.detected_slab}, field_size_mm=r.field_size_mm)
        for r in repeats
    ]
    groups = defaultdict(list)
    for repeat, protocol in zip(repeats, identify_protocols(rows), strict=True):
        groups[protocol, repeat.scan.laterality].append(repeat)
    return iter(groups.values())


def align_repeats(repeats: Sequence[Repeat]) -> Alignment:
    """The reference is the best scan with which most others register, so a mislabelled one is not chosen."""
    groups = group_duplicates([repeat.scan.pixels[repeat.scan.field] for repeat in repeats])
    distinct = sorted((repeats[indices[0]] for indices in groups), key=_get_rank)
    alignments = []
    for reference in distinct[:MAX_REFERENCE_ATTEMPT_COUNT]:
        alignments.append(_align_to_reference(reference, distinct))
        if 2 * (1 + len(alignments[-1].registered)) > len(distinct):
            break
    best = max(alignments, key=lambda alignment: len(alignment.registered))
    copies = [(repeats[index], "a copy of another repeat") for indices in groups for index in indices[1:]]
    return replace(best, omitted=best.omitted + copies)


def _get_rank(repeat: Repeat) -> float:
    return -(repeat.check.score or 0) - (repeat.check.gradable_fraction or 0)


def _align_to_reference(reference: Repeat, repeats: Sequence[Repeat]) -> Alignment:
    alignment, fixed = Alignment(reference, [], []), reference.scan
    for repeat in (repeat for repeat in repeats if repeat is not reference):
        registration = register(
            fixed.pixels, repeat.scan.pixels, fixed_field=fixed.field, moving_field=repeat.scan.field
        )
        if registration.correlation >= DUPLICATE_CORRELATION:
            alignment.omitted.append((repeat, "a copy of another repeat"))
        elif registration.correlation < MIN_CORRELATION:
            reason = f"does not register (correlation {registration.correlation:.2f}, below {MIN_CORRELATION})"
            alignment.omitted.append((repeat, reason))
        else:
            alignment.registered.append((repeat, registration))
    return alignment
