"""The interface to an output directory: list pending scans, add results, and write the tables and the report."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from ..core.arrays import Mask, Masks, Pixels
from ..core.errors import UserError
from ..core.record import Record, parse_fov
from ..core.scan import Scan
from ..core.targets import sort_targets
from ..measure import MeasureSettings
from .cohort import has_study_id, save_cohort
from .database import Database, StorageError, convert_storage_errors
from .documents import write_documents
from .failures import collect_failure, format_failure
from .locations import list_source_paths, save_locations
from .migration import remove_format_1_files
from .opening import is_result_directory, load_finished_run, open_database
from .provenance import count_simulated_scans, get_current_versions
from .refresh import collect_corrections, refresh_scans
from .scan_result import ScanResult, load_scan_result
from .scan_state import iterate_states, load_state
from .settings import (
    StudySettings,
    count_commands,
    load_settings,
    merge_measure_settings,
    merge_settings,
    save_settings,
    validate_same_model,
)
from .sources import Source, describe_source_changes, format_fov, identify_source, validate_sources
from .store import ScanStore
from .summary import Summary, describe_kept_settings


@dataclass
class Progress:
    added_stems: set[str] = field(default_factory=set)
    failures: dict[str, str] = field(default_factory=dict)  # by output stem
    preserved_paths: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class SharedRun:
    """What another process needs in order to add scans to a run. It can be pickled."""

    root: Path
    settings: StudySettings
    records: list[Record]
    sources: dict[str, Source]  # by output stem


class ResultFolder:
    """Call `pending`, then `add` or `fail` for each record that it returns (from any thread), then `finish`.

    `run` describes the model: model, weights_sha256, settings, citation, simulated. A directory with another model is
    rejected unless `update_model` is set, and one in which most of the scans would be replaced unless `replace_scans`
    is. Other options that are left unset keep the study's values. `from_labels` indicates that the masks are the
    manifest's labels. `show_scan_images` puts the scans in the report although they have a study_id.

    The directory is locked until `finish` or `close`. An error in one scan is recorded in its row; an unusable
    directory raises UserError.
    """

    _notices: list[str]

    def __init__(
        self,
        output_dir: str | Path,
        records: Sequence[Record],
        *,
        targets: Sequence[str],
        run: dict[str, Any],
        save_probabilities: bool = False,
        measure_settings: MeasureSettings | Mapping[str, float] | None = None,
        analyse: bool = True,
        from_labels: bool = False,
        update_model: bool = False,
        replace_scans: bool = False,
        show_scan_images: bool | None = None,
    ) -> None:
        root, records = Path(output_dir).expanduser(), list(records)
        requested = StudySettings(
            run={**run, "simulated": bool(run.get("simulated") or count_simulated_scans(records))},
            targets=sort_targets(targets),
            versions=get_current_versions(),
            from_labels=from_labels,
            measure_settings=merge_measure_settings(None, measure_settings) if analyse else None,
            save_probabilities=save_probabilities,
            default_fov_mm=format_fov(next((record.fov_mm for record in records if record.has_default_fov), None)),
            has_study_ids=any(map(has_study_id, records)),
            show_scan_images=bool(show_scan_images),
        )
        settings = requested = StudySettings.model_validate_json(requested.model_dump_json())  # tuples become lists
        with open_database(root) as database:
            if (stored := load_settings(database)) and database.fetch_one("SELECT 1 FROM scans LIMIT 1"):
                validate_same_model(root, stored, requested, update_model=update_model)
                settings = merge_settings(stored, requested)
                if analyse or stored.measure_settings is not None:
                    settings.measure_settings = merge_measure_settings(stored.measure_settings, measure_settings)
                settings.show_scan_images = stored.show_scan_images if show_scan_images is None else show_scan_images
                records = _apply_default_fov(database, settings, records)
            sources = {
                record.output_stem: identify_source(
                    record, load_state(database, record.output_stem), from_labels=from_labels
                )
                for record in records
            }
            model_digest = settings.compute_model_digest()
            validate_sources(database, records, sources, model_digest=model_digest, replace_scans=replace_scans)
            self._initialize(database, SharedRun(root, settings, records, sources))
            self._notices += describe_kept_settings(requested, settings) + describe_source_changes(records, sources)
            if stored and not all(source.is_reachable for source in sources.values()):
                settings.run["simulated"] |= bool(stored.run.get("simulated"))
            self._begin_writing()

    @classmethod
    def reopen(cls, output_dir: str | Path, *, show_scan_images: bool | None = None, **measure_settings: float) -> Self:
        """Open a finished run without its scans. `finish` then measures the corrected masks."""
        root, self = Path(output_dir).expanduser(), cls.__new__(cls)
        if not is_result_directory(root):
            raise UserError(f"{root} is not a result directory; for external masks, give --manifest")
        with open_database(root) as database:
            settings, rows = load_finished_run(database)
            settings.measure_settings = merge_measure_settings(settings.measure_settings, measure_settings)
            if show_scan_images is not None:
                settings.show_scan_images = show_scan_images
            sources = {row.record.output_stem: Source() for row in rows}
            sources |= {
                r.record.output_stem: Source(r.inputs.scan_digest, r.inputs.label_digest) for r in rows if r.inputs
            }
            self._initialize(database, SharedRun(root, settings, [row.record for row in rows], sources))
            self._progress.failures = {row.record.output_stem: row.failure for row in rows if row.failure is not None}
            self._reused_stems = sources.keys() - self._progress.failures.keys()
            self._is_reopened = True
            self._begin_writing()
        return self

    @classmethod
    def attach(cls, shared_run: SharedRun) -> Self:
        """Join the run of another process, in order to `add`, `fail`, report `progress` and `close`."""
        self, database = cls.__new__(cls), Database(shared_run.root)
        with convert_storage_errors(shared_run.root):
            database.attach()
        self._initialize(database, shared_run)
        return self

    def _initialize(self, database: Database, run: SharedRun) -> None:
        self.root, self.settings, self._records, self._sources = run.root, run.settings, run.records, run.sources
        self._database, self._store = database, ScanStore(database, run.settings)
        self._progress = Progress(preserved_paths=self._store.files.preserved_paths)
        self._reused_stems: set[str] = set()
        self._notices = []
        self._reconnection_mutex = threading.Lock()
        self._command_count, self._is_reopened = 0, False

    def _begin_writing(self) -> None:
        self._database.enable_writing()
        save_settings(self._database, self.settings)
        self._command_count = count_commands(self._database)
        remove_format_1_files(self.root)
        self._store.files.reset_staging()

    def pending(self) -> list[Record]:
        """The records whose scans need segmentation. They have the study's field size, if they had none."""
        with self._access_storage():
            self._collect_corrections()
            records = [r for r in self._records if self._store.needs_segmentation(r, self._sources[r.output_stem])]
            records = [
                replace(record, reviewed_fov_mm=fov_mm)
                if (fov_mm := self._store.get_reviewed_fov(self._sources[record.output_stem]))
                else record
                for record in records
            ]
        self._reused_stems = self._sources.keys() - self._progress.added_stems - {r.output_stem for r in records}
        return records

    def add(
        self,
        record: Record,
        scan: Scan,
        masks: Masks,
        probabilities: dict[str, Pixels] | None = None,
        *,
        labelled: Mask | None = None,
    ) -> None:
        """Save, measure and assess one scan's masks. `labelled` marks the region in which they are valid."""
        stem, valid = record.output_stem, scan.valid
        if labelled is not None:
            valid = labelled if valid is None else valid & labelled
        masks = {target: masks[target] for target in self.settings.targets if target in masks}
        with collect_failure(self._progress.failures, record), self._access_storage():
            self._store.add_scan(record, self._sources[stem], scan, masks, probabilities or {}, valid)
            self._progress.failures.pop(stem, None)
            self._progress.added_stems.add(stem)

    def fail(self, record: Record, message: str) -> None:
        self._progress.failures[record.output_stem] = format_failure(message, record)

    def share(self, pending_records: list[Record]) -> SharedRun:
        """Let other processes `attach` and add `pending_records`. They must `close` before this one calls `finish`."""
        with self._access_storage():
            self._database.enable_sharing()
        sources = {record.output_stem: self._sources[record.output_stem] for record in pending_records}
        return SharedRun(self.root, self.settings, pending_records, sources)

    def progress(self) -> Progress:
        """The additions and failures of this process, for the main process to `merge`."""
        return self._progress

    def merge(self, progress: Progress) -> None:
        self._progress.added_stems |= progress.added_stems
        self._progress.failures |= progress.failures
        self._progress.preserved_paths += progress.preserved_paths

    def finish(self) -> Summary:
        """Write the tables and the report, and release the lock."""
        for stem in self._sources.keys() - self._reused_stems - self._progress.added_stems:
            self._progress.failures.setdefault(stem, "not segmented; run again")
        with self, self._access_storage():
            self._database.enable_writing()
            failures, notices = self._collect_corrections()
            failures |= self._progress.failures
            counts = refresh_scans(self._store, self._records, failures, self._reused_stems)

            def load_result(record: Record) -> ScanResult:
                return load_scan_result(self._database, record, failures.get(record.output_stem))

            if not self._is_reopened:
                self._save_cohort()
            unlisted_count = self._clean_unlisted_scans(failures)
            summary = Summary(
                output_dir=self.root,
                failures=[(r.name, failures[r.output_stem]) for r in self._records if r.output_stem in failures],
                has_report=self._store.analyzer is not None,
                simulated=self.settings.run["simulated"],
                unlisted=unlisted_count,
                notices=self._notices + notices,
                preserved_paths=[],
                **counts,
            )
            notices = write_documents(self._store, summary, self._records, load_result)
        preserved_paths = list(dict.fromkeys(self._progress.preserved_paths))
        return replace(summary, notices=summary.notices + notices, preserved_paths=preserved_paths)

    def close(self) -> None:
        """Release the lock. The scans that were added are kept for the next run."""
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def _access_storage(self) -> Iterator[None]:
        with convert_storage_errors(self.root):
            with self._reconnection_mutex:
                if not self._database.is_open:
                    self._reconnect()
            yield

    def _reconnect(self) -> None:
        self._database.open()
        if count_commands(self._database) != self._command_count:
            self.close()
            raise StorageError(f"another command has used {self.root} since this one closed it; open it again")
        self._database.enable_writing()

    def _collect_corrections(self) -> tuple[dict[str, str], list[str]]:
        return collect_corrections(self._store, {stem: source.scan_digest for stem, source in self._sources.items()})

    def _save_cohort(self) -> None:
        failures, sources = self._progress.failures, self._sources
        rows = ((r, failures.get(r.output_stem), sources[r.output_stem].get_inputs(r)) for r in self._records)
        save_cohort(self._database, rows)
        paths = list_source_paths(self._records)
        save_locations(self._database, paths, hide_names=self.settings.has_study_ids, replace=True)

    def _clean_unlisted_scans(self, failures: dict[str, str]) -> int:
        """Remove the file names that a study_id now replaces, and return the number of scans that left the table."""
        listed_digests = {source.scan_digest for source in self._sources.values()}
        identified_stems = {
            self._sources[record.output_stem].scan_digest: record.output_stem
            for record in self._records
            if has_study_id(record) and record.output_stem not in failures
        }
        unlisted_digests, has_removed = set(), False
        for state in iterate_states(self._database, excluded_stems=self._sources):
            unlisted_digests.add(state.inputs.scan_digest)
            new_state = load_state(self._database, identified_stems.get(state.inputs.scan_digest, ""))
            if new_state and not state.has_study_id:
                self._store.remove_renamed_scan(state, new_state)
                has_removed = True
        if has_removed:
            self._database.execute("VACUUM")  # the pages of an index keep copies of deleted keys
        return len(unlisted_digests - listed_digests)


def _apply_default_fov(database: Database, settings: StudySettings, records: list[Record]) -> list[Record]:
    if settings.default_fov_mm is None:  # a row that had a field size and now has none had the default
        states = filter(None, (load_state(database, record.output_stem) for record in records if not record.fov_mm))
        candidates = {state.inputs.cells.get("fov_mm") for state in states} - {None, ""}
        settings.default_fov_mm = candidates.pop() if len(candidates) == 1 else ""
    if not (default_fov_mm := parse_fov(settings.default_fov_mm)):
        return records
    return [r if r.fov_mm else replace(r, fov_mm=default_fov_mm, has_default_fov=True) for r in records]
