"""Operations on one scan's files and state. Their UserError concerns that scan, unless it is a StorageError."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from .. import __version__
from ..core.arrays import Mask, Masks, Pixels
from ..core.errors import UserError
from ..core.record import Record
from ..core.scan import Scan
from ..core.targets import FAZ, GRADABLE
from ..io.reader import read_label
from ..io.writer import get_mask_suffix, write_mask, write_probability
from . import layout
from .analysis import ScanAnalyzer
from .cohort import has_study_id
from .corrections import Corrections
from .database import Database
from .files import FileStatus, GeneratedFiles, StagedFiles, compute_file_digest
from .mask_files import encode_template, load_template
from .overrides import load_overrides
from .report.images import encode_mask_thumbnail, encode_overlay, encode_thumbnail, redact_excluded_text
from .scan_state import (
    VALID_MASK,
    MaskState,
    ScanState,
    delete_state,
    load_model_mask,
    load_state,
    pack_mask,
    save_model_mask,
    save_state,
)
from .settings import StudySettings
from .sources import Source

MISSING_STATUSES = (FileStatus.DELETED, FileStatus.INCOMPLETE)
SCAN_FIELDS = ("laterality", "slab", "modality", "axial_length_mm", "orientation")  # kept in the state


class ScanStore:
    def __init__(self, database: Database, settings: StudySettings) -> None:
        self.database, self.settings, self.model_digest = database, settings, settings.compute_model_digest()
        self.files = GeneratedFiles(database)
        self.corrections = Corrections(database, self.files, from_labels=settings.from_labels)
        self.analyzer = None if settings.measure_settings is None else ScanAnalyzer(settings)

    def needs_segmentation(self, record: Record, source: Source) -> bool:
        state = load_state(self.database, record.output_stem)
        if state is None or state.inputs != source.get_inputs(record) or state.model_digest != self.model_digest:
            return True
        if not source.is_reachable:
            return False
        source_fields = _get_source_fields(record, source)
        if any(getattr(state, name) != value for name, value in source_fields.items()):
            save_state(self.database, state.model_copy(update=source_fields))
        paths = list(state.probability_paths or ())  # the files that only the scan can restore
        if needs_scan_thumbnail := bool(self.analyzer) and not self.settings.hides_scan_images:
            paths.append(layout.get_report_file_path(state.output_stem, ".jpg"))
        return (
            state.version != __version__
            or not state.is_segmented_at(self.get_reviewed_fov(source))
            or (self.settings.save_probabilities and state.probability_paths is None)
            or (self.analyzer is not None and not state.is_assessed)
            or (needs_scan_thumbnail and not state.has_scan_thumbnail)
            or any(self.files.get_status(path) in MISSING_STATUSES for path in paths)
            or any(
                correction_id is None and not self._can_restore_mask(state, target)
                for target, correction_id in self._find_outdated_masks(state).items()
            )
        )

    def get_reviewed_fov(self, source: Source) -> str | None:
        """The field size that a grader set, at which a model must segment the scan."""
        return None if self.settings.from_labels else load_overrides(self.database, source.scan_digest).fov_mm

    def add_scan(
        self,
        record: Record,
        source: Source,
        scan: Scan,
        masks: Masks,
        probabilities: Mapping[str, Pixels],
        valid: Mask | None,
    ) -> None:
        stem, suffix = record.output_stem, get_mask_suffix(scan)
        if previous := load_state(self.database, stem):
            self._release_masks(previous, source)
        is_same_scan = previous is None or previous.inputs.scan_digest == source.scan_digest
        state = ScanState(
            output_stem=stem,
            inputs=source.get_inputs(record),
            model_digest=self.model_digest,
            version=__version__,
            masks={},
            shape=scan.pixels.shape,
            spacing_mm=scan.stated_spacing_mm if record.reviewed_fov_mm else scan.spacing_mm,
            segmented_fov_mm=record.reviewed_fov_mm,
            overrides=load_overrides(self.database, source.scan_digest),
            **_get_source_fields(record, source),
            **{name: getattr(scan, name) for name in SCAN_FIELDS},
        )
        if self.analyzer:
            masks = {**masks, GRADABLE: self.analyzer.update_findings(state, scan, masks)}
        with self.files.stage() as staged:
            for target, mask in masks.items():
                path = f"{layout.MASKS}/{stem}_{target}{suffix}"
                write_mask(mask, staged[path], like=scan)
                state.masks[target] = MaskState(path=path, model_digest=compute_file_digest(staged[path]))
                self._apply_correction(state, previous, target, staged)
            if self.settings.save_probabilities:
                paths = {target: f"{layout.PROBABILITIES}/{stem}_{target}{suffix}" for target in probabilities}
                state.probability_paths = list(paths.values())
                for target, path in paths.items():
                    write_probability(probabilities[target], staged[path], like=scan)
            if self.analyzer:
                state.has_scan_thumbnail = not self.settings.hides_scan_images
                if state.has_scan_thumbnail:
                    thumbnail = encode_thumbnail(scan.pixels, scan.valid)
                    staged[layout.get_report_file_path(stem, ".jpg")].write_bytes(thumbnail)
                if not state.get_corrected_targets():  # `refresh_scan` measures the others
                    self.measure_masks(record, state, masks, valid, staged)
            if previous:
                self._preserve_replaced_corrections(previous, state)
            # An edit that is not stored is invalid, or predates the scan's first run: it stays for `collect`.
            mask_paths = [mask.path for mask in state.masks.values() if is_same_scan]
            kept_paths = [path for path in mask_paths if self.files.get_status(path) is FileStatus.EDITED]
            layers = masks if valid is None else {**masks, VALID_MASK: valid}
            packed_masks = {name: pack_mask(mask) for name, mask in layers.items()} | encode_template(scan)
            self.files.publish(staged, partial(self._replace_state, state, packed_masks), kept_paths=kept_paths)
        for path in set(_get_output_paths(previous) if previous else ()).difference(_get_output_paths(state)):
            self.files.preserve(path)  # nothing replaces it, and it would pass for a result of this scan and model
            self.files.remove(path)

    def refresh_scan(self, record: Record) -> ScanState:
        """Update the scan's mask files and measurements from its corrections and the study's settings."""
        state = load_state(self.database, record.output_stem)
        assert state is not None
        previous_overrides, state.overrides = state.overrides, load_overrides(self.database, state.inputs.scan_digest)
        if outdated_masks := self._find_outdated_masks(state):
            self._restore_masks(state, outdated_masks)
        suffixes = (".js",) if state.has_scan_thumbnail else (".js", ".jpg")
        paths = (layout.get_report_file_path(state.output_stem, suffix) for suffix in suffixes)
        if self.analyzer and (
            state.overrides != previous_overrides
            or state.measurement_digest != self.analyzer.compute_digest(state, record)
            or any(self.files.get_status(path) is not FileStatus.CURRENT for path in paths)
        ):
            masks, valid = self.load_masks(state), self.load_valid_mask(state)
            with self.files.stage() as staged:
                self.measure_masks(record, state, masks, valid, staged)
                self.files.publish(staged, partial(save_state, self.database, state))
        return state

    def load_masks(self, state: ScanState) -> Masks:
        """With corrections."""
        return {target: self._load_mask(state, target) for target in state.masks}

    def load_valid_mask(self, state: ScanState) -> Mask | None:
        return load_model_mask(self.database, state, VALID_MASK)

    def load_uncorrected_mask(self, state: ScanState, target: str) -> Mask:
        if (mask := load_model_mask(self.database, state, target)) is None:
            raise UserError(f"the model's {target} mask is not stored; segment the scan again")
        return mask

    def write_mask(self, state: ScanState, mask: Mask, path: Path) -> None:
        if (template := load_template(self.database, self.files, state)) is None:
            raise UserError("the geometry of the scan's file is not stored; segment the scan again")
        write_mask(mask, path, like=template)

    def measure_masks(
        self, record: Record, state: ScanState, masks: Masks, valid: Mask | None, staged: StagedFiles
    ) -> None:
        """Update the measurements in `state`, and stage the report's images."""
        assert self.analyzer is not None
        uncorrected_faz = load_model_mask(self.database, state, FAZ) if FAZ in state.get_corrected_targets() else None
        self.analyzer.update_measurements(state, record, masks, valid, uncorrected_faz)
        masks, region = self.analyzer.select_measured_masks(state, record, masks, valid)
        if not state.has_scan_thumbnail:
            masks, valid = redact_excluded_text(masks, valid)
            region = region if valid is None else region & valid
            thumbnail = encode_mask_thumbnail(masks, valid)
            staged[layout.get_report_file_path(state.output_stem, ".jpg")].write_bytes(thumbnail)
        overlay = encode_overlay(masks, None if region.all() else region)
        staged[layout.get_report_file_path(state.output_stem, ".js")].write_bytes(overlay)

    def remove_report_images(self, state: ScanState) -> None:
        for path in _get_report_paths(state):
            self.files.preserve_if_edited(path)
            self.files.remove(path)
        state.has_scan_thumbnail = False
        save_state(self.database, state)

    def remove_renamed_scan(self, state: ScanState, new_state: ScanState) -> None:
        """Delete the files that are named after a source, now that `new_state` has them under a study_id."""
        new_correction_ids = {mask.correction_id for mask in new_state.masks.values()} | {None}
        unique_paths = [mask.path for mask in state.masks.values() if mask.correction_id not in new_correction_ids]
        for path in (*_get_output_paths(state), *_get_report_paths(state)):
            status = self.files.get_status(path)
            if status is FileStatus.EDITED or (status is FileStatus.CURRENT and path in unique_paths):
                content = (self.files.root / path).read_bytes()
                self.files.preserve(path.replace(state.output_stem, new_state.output_stem), content)
            self.files.remove(path)
        with self.database.transaction():
            delete_state(self.database, state.output_stem)

    def _load_mask(self, state: ScanState, target: str) -> Mask:
        if (correction_id := state.masks[target].correction_id) is not None:
            return self.corrections.load_mask(state, target, correction_id)
        if (mask := load_model_mask(self.database, state, target)) is None:  # format 1 stored only the file
            mask = read_label(self.files.root / state.masks[target].path, state.shape, is_region=True)
            save_model_mask(self.database, state.output_stem, target, pack_mask(mask))
        return mask

    def _release_masks(self, previous: ScanState, source: Source) -> None:
        """Store the edits of the masks that are about to be replaced."""
        self.corrections.collect(previous, is_listed=previous.inputs.scan_digest == source.scan_digest)
        for mask in previous.masks.values() if source.is_replacement else ():
            status = self.files.get_status(mask.path)
            if status is FileStatus.EDITED or (status is FileStatus.CURRENT and mask.correction_id is not None):
                raise UserError(f"the scan has changed since {mask.path} was corrected; move that mask elsewhere")

    def _apply_correction(self, state: ScanState, previous: ScanState | None, target: str, staged: StagedFiles) -> None:
        mask = state.masks[target]
        if previous and target in previous.masks and self.corrections.has_same_key(previous, state, target):
            mask.correction_id, mask.is_pinned = previous.masks[target].correction_id, previous.masks[target].is_pinned
        mask.correction_id = self.corrections.find_current_id(state, target)
        if mask.correction_id is not None:
            staged[mask.path].write_bytes(self.corrections.get_content(mask.correction_id))

    def _preserve_replaced_corrections(self, previous: ScanState, state: ScanState) -> None:
        correction_ids = {mask.path: mask.correction_id for mask in state.masks.values()}
        for mask in previous.masks.values():
            if mask.correction_id not in (None, correction_ids.get(mask.path, mask.correction_id)):
                self.files.preserve(mask.path)

    def _replace_state(self, state: ScanState, packed_masks: dict[str, bytes]) -> None:
        delete_state(self.database, state.output_stem)
        save_state(self.database, state)
        for name, packed in packed_masks.items():
            save_model_mask(self.database, state.output_stem, name, packed)

    def _find_outdated_masks(self, state: ScanState) -> dict[str, int | None]:
        """The correction that each missing or superseded mask file should contain, by target."""
        correction_ids = {target: self.corrections.find_current_id(state, target) for target in state.masks}
        return {
            target: correction_ids[target]
            for target, mask in state.masks.items()
            if correction_ids[target] != mask.correction_id or self.files.get_status(mask.path) in MISSING_STATUSES
        }

    def _can_restore_mask(self, state: ScanState, target: str) -> bool:
        has_model_mask = load_model_mask(self.database, state, target) is not None
        return has_model_mask and load_template(self.database, self.files, state) is not None

    def _restore_masks(self, state: ScanState, correction_ids: dict[str, int | None]) -> None:
        with self.files.stage() as staged:
            for target, correction_id in correction_ids.items():
                mask = state.masks[target]
                if correction_id is not None:
                    staged[mask.path].write_bytes(self.corrections.get_content(correction_id))
                else:
                    self.write_mask(state, self.load_uncorrected_mask(state, target), staged[mask.path])
                if mask.correction_id not in (None, correction_id):
                    self.files.preserve(mask.path)
                mask.correction_id = correction_id
            self.files.publish(staged, partial(save_state, self.database, state))


def _get_source_fields(record: Record, source: Source) -> dict[str, Any]:
    return {
        "source_signature": source.signature,
        "source_checksum": source.checksum,
        "has_study_id": has_study_id(record),
    }


def _get_report_paths(state: ScanState) -> list[str]:
    return [layout.get_report_file_path(state.output_stem, suffix) for suffix in (".jpg", ".js")]


def _get_output_paths(state: ScanState) -> list[str]:
    return [*(mask.path for mask in state.masks.values()), *(state.probability_paths or ())]
