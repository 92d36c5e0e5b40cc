"""Migration from format 1, which stored a JSON file for each scan. Its files stay until the database is complete."""

import base64
import shutil
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from ..core.errors import UserError
from ..core.record import Record, WidthOnly
from ..core.stored_json import read_json_model
from ..io.formats import SUFFIXES
from . import layout
from .cohort import parse_cohort_row, save_cohort
from .database import Database
from .files import GeneratedFiles, compute_file_digest, compute_value_digest
from .scan_state import VALID_MASK, MaskState, ScanInputs, ScanState, save_model_mask, save_state
from .settings import LABEL_MODEL_NAME, StudySettings, save_settings
from .sources import get_input_cells

FORMAT_1_METADATA = f"{layout.STORE}/claim.json"
FORMAT_1_COHORT = f"{layout.STORE}/cohort.jsonl"
FORMAT_1_SCANS = f"{layout.STORE}/scans"


class Format1Metadata(BaseModel):
    format_version: Literal[1]
    run: dict[str, Any]
    targets: list[str]
    measure_settings: dict[str, float] | None
    versions: dict[str, str | None]


class Format1Scan(BaseModel):
    scan_digest: str
    inputs_digest: str
    masks: dict[str, str]  # path by target
    written: dict[str, str]  # digest of each generated file, by path
    superseded: dict[str, list[str]]  # digests of previously generated versions, by path
    shape: tuple[int, int]
    spacing_mm: tuple[float, float] | None
    laterality: str | None
    packed_valid: str | None
    quality_score: float | None
    quality_flags: list[str]
    quality_reasons: list[str]


def migrate_format_1(database: Database) -> None:
    """Fill a new database. Corrected masks differ from their recorded digests, so they are collected as usual."""
    root = database.root
    metadata = read_json_model(root / FORMAT_1_METADATA, Format1Metadata)
    try:
        lines = (root / FORMAT_1_COHORT).read_bytes().splitlines() if (root / FORMAT_1_COHORT).exists() else []
        rows = [parse_cohort_row(line) for line in lines]
    except (ValueError, KeyError):
        raise UserError(f"{root / FORMAT_1_COHORT} is corrupt; delete it and repeat the study's command") from None
    for row in rows:  # format 1 did not store this; a file name without a suffix is taken for a study_id
        row.record = replace(row.record, has_study_id=not row.record.name.lower().endswith(SUFFIXES))
    settings = StudySettings(
        **metadata.model_dump(exclude={"format_version"}),
        from_labels=metadata.run.get("model") == LABEL_MODEL_NAME,
        default_fov_mm=None,
        has_study_ids=any(row.record.has_study_id for row in rows),
    )
    records = {row.record.output_stem: row.record for row in rows if row.failure is None}
    inputs = {}
    with database.transaction():
        for path in sorted((root / FORMAT_1_SCANS).glob("[!.]*.json")):
            try:
                scan = Format1Scan.model_validate_json(path.read_bytes())
            except ValidationError:  # corrupted by a power failure; the scan is segmented again
                continue
            state = _migrate_scan(database, scan, settings, records)
            inputs[state.output_stem] = state.inputs
            settings.save_probabilities |= state.probability_paths is not None
    for row in rows:
        if row.failure is None and row.record.output_stem not in inputs:
            row.failure = "its stored state is missing; segment the scan again"
    save_cohort(database, ((row.record, row.failure, inputs.get(row.record.output_stem)) for row in rows))
    save_settings(database, settings)


def remove_format_1_files(root: Path) -> None:
    for name in (FORMAT_1_METADATA, FORMAT_1_COHORT):
        (root / name).unlink(missing_ok=True)
    shutil.rmtree(root / FORMAT_1_SCANS, ignore_errors=True)


def _migrate_scan(
    database: Database, scan: Format1Scan, settings: StudySettings, records: dict[str, Record]
) -> ScanState:
    files, version = GeneratedFiles(database), settings.versions["octaseg"]
    target, mask_path = next(iter(scan.masks.items()))
    stem = mask_path.removeprefix(f"{layout.MASKS}/").rpartition(f"_{target}.")[0]
    record = records.get(stem)
    has_thumbnail = layout.get_report_file_path(stem, ".jpg") in scan.written
    state = ScanState(
        output_stem=stem,
        inputs=ScanInputs(scan_digest=scan.scan_digest, cells=_recover_cells(scan, record, version) if record else {}),
        has_study_id=record.has_study_id if record else False,
        model_digest=settings.compute_model_digest(),
        version=version,
        masks={target: MaskState(path=path, model_digest=scan.written[path]) for target, path in scan.masks.items()},
        probability_paths=[path for path in scan.written if path.startswith(f"{layout.PROBABILITIES}/")] or None,
        has_scan_thumbnail=has_thumbnail,
        is_assessed=has_thumbnail,
        **scan.model_dump(include={"shape", "spacing_mm", "laterality"}),
        **scan.model_dump(include={"quality_score", "quality_flags", "quality_reasons"}),
    )
    save_state(database, state)
    if scan.packed_valid is not None:
        save_model_mask(database, stem, VALID_MASK, base64.b64decode(scan.packed_valid))
    for path, digest in scan.written.items():
        found_digest = compute_file_digest(files.root / path) if path in scan.superseded else None
        files.record(path, digest, found_digest if found_digest in scan.superseded.get(path, ()) else None)
    return state


def _recover_cells(scan: Format1Scan, record: Record, version: str | None) -> dict[str, str]:
    """The cohort stored both `3` and `3x3` as a pair, and only the digest of the inputs distinguishes them."""
    if record.fov_mm and record.fov_mm[0] == record.fov_mm[1]:
        cells = [repr(record.fov_mm), record.laterality, record.axial_length_mm, record.fovea]
        digests = {
            compute_value_digest([version, scan.scan_digest, {}, cells, options])
            for options in product((False, True), repeat=2)
        }
        if scan.inputs_digest not in digests:
            record = replace(record, fov_mm=WidthOnly(record.fov_mm))
    return get_input_cells(record)
