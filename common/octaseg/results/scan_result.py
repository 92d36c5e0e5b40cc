"""One row of a study: its metadata, its results and its review."""

import hashlib
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from ..core.record import Record, parse_check_names, parse_fov
from .cohort import redact_source_path
from .database import Database
from .decisions import REJECTED, ScanReview, load_review
from .scan_state import ScanState, load_state

HEADER_FIELDS = ("laterality", "slab", "modality", "axial_length_mm")  # from the header, if the manifest has none


class ScanResult(NamedTuple):
    record: Record  # completed from the header, with the overrides; `image` is not a usable path
    state: ScanState | None  # None if the scan failed
    failure: str = ""
    review: ScanReview = ScanReview()

    @property
    def values(self) -> dict[str, float | None]:
        return self.state.values if self.state else {}

    @property
    def gradable_fraction(self) -> float | None:
        return self.state.check.gradable_fraction if self.state and self.state.check else None

    @property
    def is_included(self) -> bool:
        """Whether the scan counts in summaries and statistics."""
        return self.state is not None and not self.record.exclude and self.review.status != REJECTED

    @property
    def needs_segmentation(self) -> bool:
        """Whether a grader has changed the field size since a model segmented the scan."""
        state = self.state
        return bool(state and not state.inputs.label_digest and not state.is_segmented_at(state.overrides.fov_mm))

    @property
    def spacing_mm(self) -> tuple[float, float] | None:
        """Between rows and between columns, before the correction for axial length."""
        return self.state.get_spacing() if self.state else None

    @property
    def fov_mm(self) -> tuple[float, float] | None:
        """(height, width) as given or, to 0.1 mm, from the header."""
        if self.record.fov_mm or not (self.state and self.spacing_mm):
            return self.record.fov_mm
        return round(self.state.shape[0] * self.spacing_mm[0], 1), round(self.state.shape[1] * self.spacing_mm[1], 1)

    def format_field_size(self) -> str:
        """Such as "3 mm" or "15×9 mm"; empty if unknown."""
        sides = dict.fromkeys(f"{side:.4g}" for side in reversed(self.fov_mm or ()))
        return f"{'×'.join(sides)} mm" if sides else ""


def complete_record(record: Record, state: ScanState) -> Record:
    """A grader's override takes precedence over the manifest, and that over the header."""
    fields = {name: value for name in HEADER_FIELDS if not getattr(record, name) and (value := getattr(state, name))}
    fields |= {name: value for name, value in vars(state.overrides).items() if value is not None}
    if state.overrides.fov_mm:
        fields["fov_mm"] = parse_fov(state.overrides.fov_mm)
    if state.overrides.override_checks:
        fields["override_checks"] = parse_check_names([*record.override_checks, *state.overrides.override_checks])
    return replace(record, **fields) if fields else record


def load_scan_result(database: Database, record: Record, failure: str | None) -> ScanResult:
    state = load_state(database, record.output_stem) if failure is None else None
    if state is None:
        return ScanResult(record, None, failure or "")
    return ScanResult(complete_record(record, state), state, "", load_review(database, state.inputs.scan_digest))


def compute_results_digest(results: Iterable[ScanResult]) -> str:
    """Changes with any measurement, exclusion or manifest cell that a statistic could depend on."""
    digest = hashlib.sha256()
    for result in results:
        record, state = result.record, result.state
        cells = (record.name, record.patient_id, record.eye_id, record.visit, record.slab, record.scanner)
        extra = {name: redact_source_path(text, record) for name, text in record.extra.items()}
        provenance = state and (state.inputs, state.model_digest, state.measurement_digest)
        digest.update(ascii((cells, extra, result.is_included, provenance)).encode())
    return digest.hexdigest()
