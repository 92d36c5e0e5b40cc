"""The run of `octaseg average`, from a manifest to the averages and their manifest."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image
from tqdm import tqdm

from ...core.errors import UserError
from ...core.record import Record
from ...core.repeats import group_repeats
from ...io.manifest import read_manifests
from ...results.cohort import redact_source_path
from ...results.provenance import count_simulated_scans
from ...simulation.cohort import INVENTORY_FILE as SIMULATION_MARKER
from ...statistics.comparison import Row
from ..options import convert_to_list
from ..tables import write_rounded_table
from .blending import Average, blend_layers, build_layer
from .inventory import Inventory
from .manifest import COUNT_COLUMN, build_average_row, build_source_row
from .repeats import Alignment, Repeat, align_repeats, get_omission_reason, load_repeat, split_by_protocol

MANIFEST_FILE, LOG_FILE, IMAGE_DIRECTORY = "scans.csv", "repeats.csv", "scans"
LOG_COLUMNS = ("image", "eye_id", "visit", "status", "average", "correlation", "gradable_fraction", "message")
OVERLAY_COLOUR = (255, 0, 255)  # the reader excludes a coloured overlay from all measurements


@dataclass(frozen=True, kw_only=True)
class AverageResult:
    manifest: Path  # for `octaseg analyze`
    failed_count: int  # of the scans that could not be read
    text: str  # a summary for the terminal


def run_average(manifest: str | Path | Sequence[str | Path], output_dir: str | Path) -> AverageResult:
    """Average the repeats of each eye and visit. A scan without a usable repeat is listed as it is."""
    records, directory = read_manifests(convert_to_list(manifest)), Path(output_dir).expanduser().absolute()
    if not (groups := group_repeats(records)):
        raise UserError("the manifest has no repeats: rows with the same eye_id, visit, slab and fov_mm")
    writer = _AverageWriter(directory)
    if any(Path(record.manifest).resolve() == (directory / MANIFEST_FILE).resolve() for record in records):
        raise UserError(f"the manifest is the {MANIFEST_FILE} of output_dir; choose another output_dir")
    grouped_stems = {record.output_stem for group in groups for record in group}
    for group in tqdm(groups, desc="Averaging", unit="eye", disable=None):
        writer.add_repeats(group)
    for record in (record for record in records if record.output_stem not in grouped_stems):
        writer.add_single_scan(record)
    writer.write_tables(records)
    if count_simulated_scans(records):
        (directory / SIMULATION_MARKER).touch()
    status_counts = Counter(row["status"] for row in writer.log.values())
    text = _summarize_run(list(writer.rows.values()), status_counts, directory)
    return AverageResult(manifest=directory / MANIFEST_FILE, failed_count=status_counts["failed"], text=text)


class _AverageWriter:
    def __init__(self, directory: Path) -> None:
        self._directory, self._inventory = directory, Inventory(directory, (MANIFEST_FILE, LOG_FILE, IMAGE_DIRECTORY))
        # By output stem: the rows of the manifest, and the outcome for each source scan.
        self.rows: dict[str, Row] = {}
        self.log: dict[str, Row] = {}

    def add_single_scan(self, record: Record) -> None:
        self.rows[record.output_stem] = build_source_row(record, self._directory)
        self._log_scan(record, "single")

    def add_repeats(self, records: Sequence[Record]) -> None:
        repeats = list(filter(None, map(self._load_usable_repeat, records)))
        for group in split_by_protocol(repeats):
            alignment = align_repeats(group)
            for repeat, reason in alignment.omitted:
                self._log_scan(repeat.record, "omitted", message=reason)
            if alignment.registered:
                self._add_average(alignment, records)
            else:
                self.add_single_scan(alignment.reference.record)
        if not repeats:  # the eye stays listed, so that the study counts it among its exclusions
            self.rows[records[0].output_stem] = build_source_row(records[0], self._directory)

    def write_tables(self, records: Sequence[Record]) -> None:
        rows = [self.rows[record.output_stem] for record in records if record.output_stem in self.rows]
        columns = dict.fromkeys(["image", *(name for row in rows for name, cell in row.items() if cell)])
        with self._inventory.write_file(self._directory / LOG_FILE) as path:
            write_rounded_table((self.log[record.output_stem] for record in records), path, LOG_COLUMNS)
        with self._inventory.write_file(self._directory / MANIFEST_FILE) as path:
            write_rounded_table(rows, path, list(columns))
        self._inventory.remove_stale_files()

    def _load_usable_repeat(self, record: Record) -> Repeat | None:
        if record.exclude:
            self._log_scan(record, "omitted", message="excluded by the manifest")
            return None
        try:
            repeat = load_repeat(record)
        except UserError as error:
            self._log_scan(record, "failed", message=redact_source_path(str(error), record))
            return None
        if reason := get_omission_reason(repeat):
            self._log_scan(record, "omitted", message=reason)
        return None if reason else repeat

    def _add_average(self, alignment: Alignment, records: Sequence[Record]) -> None:
        reference, stem = alignment.reference, alignment.reference.record.output_stem
        members = [(reference, None), *alignment.registered]
        average = blend_layers([build_layer(each.scan, each.gradable, registration) for each, registration in members])
        path = self._directory / IMAGE_DIRECTORY / f"{stem.rpartition('/')[2]}.png"
        with self._inventory.write_file(path) as temporary_path:
            Image.fromarray(_encode_pixels(average, reference.scan.field)).save(temporary_path)
        row = self.rows[stem] = build_average_row([repeat for repeat, _ in members], records, path, self._directory)
        row["mean_scans_per_pixel"] = round(float(average.gradable_counts[reference.scan.field].mean()), 2)
        for repeat, registration in members:
            cells = {"average": row["image"], "gradable_fraction": repeat.check.gradable_fraction}
            cells["correlation"] = registration and registration.correlation
            self._log_scan(repeat.record, "averaged" if registration else "reference", **cells)

    def _log_scan(self, record: Record, status: str, **cells: object) -> None:
        row = {"image": record.name, "eye_id": record.eye_id, "visit": record.visit, "status": status}
        self.log[record.output_stem] = row | cells


def _encode_pixels(average: Average, field: tuple[slice, slice]) -> np.ndarray:
    """8 bits, whose black level the reader keeps. Pixels that no scan shows are coloured."""
    grey, valid = np.rint(255 * average.pixels[field]).astype(np.uint8), average.valid[field]
    return grey if valid.all() else np.where(valid[..., None], grey[..., None], np.array(OVERLAY_COLOUR, np.uint8))


def _summarize_run(rows: Sequence[Row], status_counts: Counter[str], directory: Path) -> str:
    lines = [
        f"Averaged {status_counts['reference'] + status_counts['averaged']} scans into {status_counts['reference']}; "
        f"{status_counts['single']} stay single, and {status_counts['omitted'] + status_counts['failed']} were left "
        f"out. See {directory / LOG_FILE}"
    ]
    if len(counts := sorted({str(row[COUNT_COLUMN]) for row in rows})) > 1:
        lines.append(
            f"WARNING: the images combine different numbers of scans ({', '.join(counts)}). Averaging changes the "
            f"measurements, so compare equal numbers, or adjust for {COUNT_COLUMN}."
        )
    return "\n".join([*lines, f"Next: octaseg analyze --manifest {directory / MANIFEST_FILE} --output_dir OUT"])
