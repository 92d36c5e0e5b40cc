"""Updating all scans from their edited mask files and the study's settings."""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Mapping

from ..core.record import Record
from .decisions import REJECTED, load_review
from .failures import collect_failure
from .scan_state import iterate_states
from .store import ScanStore

COUNT_NAMES = ("ok", "reused", "flagged", "corrected", "no_scale", "excluded", "accepted", "rejected")


def collect_corrections(
    store: ScanStore, listed_digests: Mapping[str, str], before_scan: Callable[[], None] = lambda: None
) -> tuple[dict[str, str], list[str]]:
    """Return the errors in edited masks: those of listed scans by output stem, and the others."""
    failures, notices = {}, []
    for state in iterate_states(store.database):
        before_scan()
        is_listed = listed_digests.get(state.output_stem) == state.inputs.scan_digest
        errors = store.corrections.collect(state, is_listed=is_listed)
        if errors and is_listed:
            failures[state.output_stem] = errors[0]
        elif errors:
            notices.append(f"For a scan that is no longer listed under that name, {errors[0]}.")
        if state.has_scan_thumbnail and store.settings.hides_scan_images:
            store.remove_report_images(state)
    return failures, notices


def refresh_scans(
    store: ScanStore, records: Iterable[Record], failures: dict[str, str], reused_stems: Container[str] = ()
) -> dict[str, int]:
    """Add new errors to `failures`, and return the counts of a `Summary`."""
    counts: Counter[str] = Counter()
    for record in (record for record in records if record.output_stem not in failures):
        with collect_failure(failures, record):
            state = store.refresh_scan(record)
            status = load_review(store.database, state.inputs.scan_digest).status
            is_included = not record.exclude and status != REJECTED
            counts.update(["ok", status])
            counts["reused"] += record.output_stem in reused_stems
            counts["excluded"] += record.exclude
            counts["flagged"] += bool(state.quality_flags) and is_included
            counts["corrected"] += bool(state.get_corrected_targets())
            counts["no_scale"] += state.get_spacing() is None and is_included
    return {name: counts[name] for name in COUNT_NAMES}
