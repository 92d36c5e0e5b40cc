"""A finished study, for the commands that build on its results."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ..core.arrays import Mask, Masks
from ..core.errors import UserError
from ..core.record import Record
from ..core.scan import Scan
from ..io.formats import read_raster
from ..io.reader import build_scan_from_raster
from .cohort import CohortRow
from .database import Database, convert_storage_errors
from .documents import write_documents
from .files import StagedFiles
from .locations import SourceFinder, load_locations, save_locations
from .migration import remove_format_1_files
from .opening import is_result_directory, load_finished_run, open_database
from .refresh import collect_corrections, refresh_scans
from .scan_result import ScanResult, compute_results_digest, load_scan_result
from .scan_state import ScanState
from .sections import ReportSection, load_sections, save_section
from .settings import StudySettings
from .store import ScanStore
from .summary import Summary
from .table import ResultTable


class Study:
    """The rows of results.csv with their masks and source scans. See `open_study`."""

    scans: list[ScanResult]  # in the order of results.csv, including failed, excluded and rejected scans
    summary: Summary

    def __init__(self, database: Database, settings: StudySettings, rows: Sequence[CohortRow]) -> None:
        self.root, self.settings, self.rows = database.root, settings, rows
        self.store = ScanStore(database, settings)
        assert self.store.analyzer is not None
        self.columns = self.store.analyzer.columns  # the measurements
        self.sources = SourceFinder(self.root, load_locations(database), {row.record.output_stem for row in rows})

    @cached_property
    def table(self) -> ResultTable:
        return ResultTable([row.record for row in self.rows], self.settings.targets, self.columns)

    def refresh(self, before_scan: Callable[[], None] = lambda: None) -> None:
        """Measure edited mask files, like `octaseg measure`, and load all rows. `before_scan` may raise to cancel."""

        def iterate_records() -> Iterator[Record]:
            for row in self.rows:
                before_scan()
                yield row.record

        listed_digests = {row.record.output_stem: row.inputs.scan_digest for row in self.rows if row.inputs}
        failures, notices = collect_corrections(self.store, listed_digests, before_scan)
        failures |= {row.record.output_stem: row.failure for row in self.rows if row.failure is not None}
        counts = refresh_scans(self.store, iterate_records(), failures)
        self.scans = [load_scan_result(self.store.database, r, failures.get(r.output_stem)) for r in iterate_records()]
        self.summary = Summary(
            output_dir=self.root,
            failures=[(scan.record.name, scan.failure) for scan in self.scans if scan.state is None],
            has_report=True,
            simulated=self.settings.run["simulated"],
            unlisted=0,
            notices=notices,
            preserved_paths=self.store.files.preserved_paths,
            **counts,
        )

    def get_cells(self, scan: ScanResult) -> dict[str, Any]:
        """The scan's row of results.csv, with numbers as floats. An empty cell is None, "" or absent."""
        return self.table.build_row(scan)

    def load_masks(self, scan: ScanResult) -> Masks:
        """The current masks, with corrections, in the standard view."""
        return self.store.load_masks(_get_state(scan))

    def load_valid_mask(self, scan: ScanResult) -> Mask | None:
        """False on frames, logos and overlays; None if every pixel is valid."""
        return self.store.load_valid_mask(_get_state(scan))

    def find_source_path(self, scan: ScanResult) -> Path:
        """Raises SourceUnavailableError. With a study_id, the path must not reach any output."""
        return self.sources.find_path(scan.record, _get_state(scan).inputs.scan_digest)

    def read_source_scan(self, scan: ScanResult) -> Scan:
        """The scan on the grid of its masks, with the study's metadata. Raises SourceUnavailableError."""
        state, source = _get_state(scan), build_scan_from_raster(read_raster(self.find_source_path(scan)))
        if (source.pixels.shape, source.orientation) != (state.shape, state.orientation):
            raise UserError("this version reads the scan in another orientation; run octaseg analyze again")
        metadata = {name: getattr(scan.record, name) for name in ("laterality", "slab", "axial_length_mm")}
        return replace(source, spacing_mm=scan.spacing_mm, **metadata)

    @contextmanager
    def write_section(self, section: ReportSection) -> Iterator[StagedFiles]:
        """Yield `staged`: write each file to `staged[relative_path]`, and add blocks to `section`.

        The files and the section are then published together. Files that only the previous section of this name had
        are removed; edited ones are preserved first.
        """
        database, files = self.store.database, self.store.files
        previous_paths = [p for each in load_sections(database) if each.name == section.name for p in each.staged_paths]
        with convert_storage_errors(self.root), files.stage() as staged:
            yield staged
            section.results_digest, section.staged_paths = compute_results_digest(self.scans), list(staged)
            section.has_study_ids = self.settings.has_study_ids
            section.hides_scan_images = self.settings.hides_scan_images
            validated_section = ReportSection.model_validate(section.model_dump())
            files.publish(staged, lambda: save_section(database, validated_section))
            for path in set(previous_paths).difference(section.staged_paths):
                files.preserve_if_edited(path)
                files.remove(path)

    def write_documents(self, before_scan: Callable[[], None] = lambda: None) -> None:
        scans = {scan.record.output_stem: scan for scan in self.scans}

        def get_scan(record: Record) -> ScanResult:
            before_scan()
            return scans[record.output_stem]

        write_documents(self.store, self.summary, [row.record for row in self.rows], get_scan)


@contextmanager
def open_study(output_directory: str | Path, *, sources: Sequence[Path] = ()) -> Iterator[Study]:
    """Lock and refresh a study. Unless the block raises, its tables and its report are written afterwards.

    `sources` are the new locations of manifests or scan directories that have moved; the study remembers them.
    """
    study = load_study(output_directory, sources=sources)
    try:
        with convert_storage_errors(study.root):
            study.refresh()
        yield study
        with convert_storage_errors(study.root):
            study.write_documents()
    finally:
        study.store.database.close()


def load_study(output_directory: str | Path, *, sources: Sequence[Path] = ()) -> Study:
    """A study that is not yet refreshed. The caller must close its database."""
    if not is_result_directory(root := Path(output_directory).expanduser()):
        raise UserError(f"{root} is not a result directory; give the output_dir of octaseg analyze")
    if missing_paths := [path for path in sources if not path.expanduser().exists()]:
        raise UserError(f"--sources {missing_paths[0]} does not exist; give a manifest or a directory of scans")
    with open_database(root) as database:
        settings, rows = load_finished_run(database)
        database.enable_writing()
        remove_format_1_files(root)
        save_locations(database, sources, hide_names=settings.has_study_ids, replace=False)
        study = Study(database, settings, rows)
        study.store.files.reset_staging()
    return study


def _get_state(scan: ScanResult) -> ScanState:
    if scan.state is None:
        raise UserError(f"the scan has no masks: {scan.failure}")
    return scan.state
