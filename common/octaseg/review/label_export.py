"""The corrected scans as a directory with a manifest for `octaseg finetune`."""

import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..core.errors import UserError
from ..core.output_directory import validate_output_directory
from ..core.scan import Scan
from ..core.targets import GRADABLE, get_label_column
from ..io.table_writer import write_table
from ..io.writer import write_mask, write_probability
from ..results import ScanResult, SourceUnavailableError, Study

MANIFEST = "manifest.csv"
METADATA_COLUMNS = ("patient_id", "eye_id", "visit", "laterality", "slab", "scanner", "split")


@dataclass(frozen=True)
class LabelExport:
    scan_count: int
    unreachable_count: int

    @property
    def text(self) -> str:
        omitted = f" {self.unreachable_count} more are not reachable; see --sources." if self.unreachable_count else ""
        return f"Exported {self.scan_count} corrected scans.{omitted}"


def export_labels(study: Study, output_directory: Path) -> LabelExport:
    """Only corrected masks are labels, and only where the scan is gradable. Rejected and excluded scans are left out.

    Each scan is written as it was segmented, so neither its file's name nor its header is needed or disclosed.
    """
    validate_output_directory(output_directory)
    scans: dict[str, ScanResult] = {}
    for scan in study.scans:
        if scan.state and scan.is_included and set(scan.state.get_corrected_targets()) - {GRADABLE}:
            scans.setdefault(scan.state.inputs.scan_digest, scan)
    if not scans:
        raise UserError("no included scan has a corrected FAZ or vessel mask, so there are no labels to export")
    with tempfile.TemporaryDirectory() as name:
        directory, rows = Path(name), list[dict[str, object]]()
        for scan in scans.values():
            try:
                rows.append(_write_scan(study, scan, directory, f"scan{len(rows) + 1:04}"))
            except SourceUnavailableError:
                if not rows and scan is next(reversed(scans.values())):
                    raise
        write_table(rows, directory / MANIFEST, columns=list(dict.fromkeys(name for row in rows for name in row)))
        for path in sorted(
            directory.iterdir(), key=lambda path: path.name == MANIFEST
        ):  # the manifest marks completion
            output_directory.mkdir(parents=True, exist_ok=True)
            shutil.move(path, output_directory / path.name)
    return LabelExport(len(rows), len(scans) - len(rows))


def _write_scan(study: Study, result: ScanResult, directory: Path, stem: str) -> dict[str, object]:
    assert result.state is not None and study.store.analyzer is not None
    source, record = study.read_source_scan(result), result.record
    masks, region = study.store.analyzer.select_measured_masks(
        result.state, record, study.load_masks(result), study.load_valid_mask(result)
    )
    scan, spacing = Scan(pixels=source.pixels[source.field]), source.spacing_mm
    origin = "external labels" if study.settings.from_labels else f"model output ({study.settings.run['model']})"
    row: dict[str, Any] = {
        "image": f"scans/{stem}.png",
        "study_id": record.name,
        **{name: getattr(record, name) for name in METADATA_COLUMNS},
        "fov_mm": spacing and f"{scan.pixels.shape[1] * spacing[1]:.6g}x{scan.pixels.shape[0] * spacing[0]:.6g}",
        "masks_from": f"{origin}, corrected in review or in an editor",
    }
    write_probability(scan.pixels, directory / row["image"], like=scan)  # a 16-bit PNG
    labels = {get_label_column(name): masks[name] for name in result.state.get_corrected_targets() if name != GRADABLE}
    for column, mask in (labels | {"label_mask": region}).items():
        row[column] = f"labels/{stem}_{column}.png"
        write_mask(mask[source.field], directory / row[column], like=scan)
    return row
