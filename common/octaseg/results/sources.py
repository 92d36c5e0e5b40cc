"""Identification of the listed scans by content, and validation that they belong to the stored study."""

import os
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path

from ..core.errors import UserError
from ..core.output_directory import has_content
from ..core.record import Record, WidthOnly
from .database import Database
from .files import compute_file_digest, compute_value_digest, get_signature
from .scan_state import ScanInputs, ScanState, iterate_states

MAX_LISTED_ITEMS = 3
INPUT_FIELDS = ("laterality", "axial_length_mm", "fovea", "slab", "scanner")  # with `fov_mm`


@dataclass(slots=True)
class Source:
    """The content of a listed scan. That of an unreachable scan is the stored one, or empty."""

    scan_digest: str = ""
    label_digest: str = ""
    signature: str | None = None
    checksum: int | None = None
    is_reachable: bool = False
    is_replacement: bool = False  # new to the study, and its name belonged to a scan that is no longer listed

    def get_inputs(self, record: Record) -> ScanInputs:
        return ScanInputs(scan_digest=self.scan_digest, label_digest=self.label_digest, cells=get_input_cells(record))


def get_input_cells(record: Record) -> dict[str, str]:
    """The manifest cells that affect results. Each table takes the others from the current manifest."""
    cells = {name: str(value) for name in INPUT_FIELDS if (value := getattr(record, name))}
    return cells | {"fov_mm": format_fov(record.fov_mm)}


def format_fov(fov_mm: tuple[float, float] | None) -> str:
    """The inverse of `parse_fov`."""
    sides = fov_mm[:1] if isinstance(fov_mm, WidthOnly) else reversed(fov_mm or ())
    return "x".join(f"{side:.12g}" for side in sides)


def compute_source_checksum(record: Record, labels: dict[str, Path]) -> int:
    """32 bits detect a changed path in the manifest, and are too few to recover a file name from."""
    directory = str(Path(record.manifest).parent)
    cells = (str(path).removeprefix(directory) for path in (record.image, *labels.values()))
    return zlib.crc32(os.fsencode("\n".join(cells)))


def identify_source(record: Record, state: ScanState | None, *, from_labels: bool) -> Source:
    """Called before the scan is read: if the file changes in between, the next run segments it again."""
    label_paths = {**record.labels, "label_mask": record.label_mask} if from_labels else {}
    labels = {name: path for name, path in label_paths.items() if path}
    checksum = compute_source_checksum(record, labels)
    try:
        signatures = {name: get_signature(path.stat()) for name, path in {"": record.image, **labels}.items()}
        signature = f"{checksum:x}{signatures}" if all(signatures.values()) else None
        if state and signature and signature == state.source_signature:
            return Source(state.inputs.scan_digest, state.inputs.label_digest, signature, checksum, is_reachable=True)
        label_digests = {name: compute_file_digest(path) for name, path in labels.items()}
        label_digest = compute_value_digest(label_digests) if from_labels else ""
        return Source(compute_file_digest(record.image), label_digest, signature, checksum, is_reachable=True)
    except OSError:
        if state and state.source_checksum in (None, checksum):
            return Source(state.inputs.scan_digest, state.inputs.label_digest)
        return Source()


def validate_sources(
    database: Database,
    records: Sequence[Record],
    sources: Mapping[str, Source],
    *,
    model_digest: str,
    replace_scans: bool,
) -> None:
    """Raise if analysing `records` would overwrite the stored study or drop its results. Sets `is_replacement`."""
    root, stored_digests, outdated_stems = database.root, {}, set()
    for state in iterate_states(database):
        stored_digests[state.output_stem] = state.inputs.scan_digest
        if state.model_digest != model_digest:
            outdated_stems.add(state.output_stem)
    if not stored_digests:
        return
    unreachable_records = [record for record in records if not sources[record.output_stem].is_reachable]
    listed_digests, known_digests = {source.scan_digest for source in sources.values()}, set(stored_digests.values())
    if records and len(unreachable_records) == len(records) and not any(r.image.is_file() for r in records):
        raise UserError(f"{describe_unreachable_scans(records)}; the results in {root} are unchanged")
    if outdated_records := [record for record in unreachable_records if record.output_stem in outdated_stems]:
        raise UserError(
            f"{describe_unreachable_scans(outdated_records)}, and their results are from another model; make them "
            f"available or remove them from the list. The results in {root} are unchanged"
        )
    for stem in stored_digests.keys() & sources.keys():
        source = sources[stem]
        is_new = source.is_reachable and source.scan_digest not in known_digests
        source.is_replacement = is_new and stored_digests[stem] not in listed_digests
    kept_count = len(listed_digests & known_digests)
    replaced_count = sum(source.is_replacement for source in sources.values())
    if replaced_count > kept_count and not replace_scans:
        raise UserError(
            f"{root} holds a different run ({replaced_count} of these scans have the names of its scans but other "
            "content); choose another output_dir, or add --replace_scans if they are new exports of the same scans"
        )
    if not (kept_count or stored_digests.keys() & sources.keys()):
        raise UserError(
            f"{root} holds a different run (none of these scans is in it); choose another output_dir or, to add them "
            "to the study, list them together with its scans"
        )


def describe_source_changes(records: Sequence[Record], sources: Mapping[str, Source]) -> list[str]:
    """Notices of the scans whose files are no longer the ones that were analysed."""
    notices = []
    if unreachable := [r for r in records if (s := sources[r.output_stem]).scan_digest and not s.is_reachable]:
        notices.append(f"Kept the stored results: {describe_unreachable_scans(unreachable)}.")
    if names := [record.name for record in records if sources[record.output_stem].is_replacement]:
        notices.append(f"The content of {len(names)} of the scans has changed ({', '.join(names[:MAX_LISTED_ITEMS])}).")
    return notices


def describe_unreachable_scans(records: Sequence[Record]) -> str:
    """Text for the console only: it can name a directory, which is never stored."""
    missing_paths = _find_missing_directories({record.image.parent for record in records})
    sibling_counts = Counter(path.parent for path in missing_paths)  # those of an empty mount point, say
    directories = sorted({str(path.parent if sibling_counts[path.parent] > 1 else path) for path in missing_paths})
    text = f"cannot read {len(records)} of the listed scans"
    if directories:
        return f"{text}; they are missing from {' and '.join(directories[:MAX_LISTED_ITEMS])} (is the drive mounted?)"
    return f"{text} ({', '.join(record.name for record in records[:MAX_LISTED_ITEMS])})"


def _find_missing_directories(directories: set[Path]) -> set[Path]:
    """The outermost missing or empty directory above each, since those below it can be named after patients."""

    @cache
    def is_missing(path: Path) -> bool:
        try:
            return not has_content(path)
        except OSError:  # it exists but cannot be listed
            return False

    ancestors = (filter(is_missing, (*reversed(directory.parents), directory)) for directory in directories)
    return {path for paths in ancestors for path in islice(paths, 1)}
