"""The server's view of a study. It holds the study's lock only during a request, so other commands can run."""

import sys
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from ..core.errors import UserError
from ..results import layout
from ..results.audit_trail import get_last_action_id, list_changed_digests
from ..results.database import Database, StorageError, convert_storage_errors
from ..results.failures import collect_failure
from ..results.files import compute_value_digest
from ..results.opening import is_result_directory, load_finished_run
from ..results.scan_result import load_scan_result
from ..results.settings import count_commands
from ..results.study import Study, load_study
from ..results.table_update import get_reflected_action_id, update_table

# The idle time before the report is written. It is a multiple of the time that this takes.
MIN_IDLE_SECONDS, IDLE_SECONDS_PER_SCAN = 1.0, 0.004


class _CancelledError(Exception):
    """A request is waiting for the lock."""


class Workspace:
    """results.csv is updated with each action. The other documents follow when the graders pause, and on `close`."""

    study: Study
    scan_ids: list[str]  # by row index; from the content alone, so that they survive a rename and reveal no name
    row_indices: dict[str, int]  # by scan id
    revision: int  # the last action that `study.scans` reflects

    def __init__(self, output_directory: str | Path, *, sources: Sequence[Path] = ()) -> None:
        study = load_study(output_directory, sources=sources)
        study.store.database.close()
        self.root, self.database = study.root, Database(study.root, is_brief=True)
        self.command_count = -1
        self._mutex, self._waiting_threads = threading.Lock(), set[int]()
        self._timer: threading.Timer | None = None
        with self.lock():
            self._schedule_documents()  # mask files may have been edited

    @contextmanager
    def lock(self, *, is_urgent: bool = True) -> Iterator[None]:
        """Open the database and catch up with other processes. An urgent caller cancels the writing of the report."""
        if is_urgent:
            self._waiting_threads.add(threading.get_ident())
        with self._mutex, convert_storage_errors(self.root):
            self._waiting_threads.discard(threading.get_ident())
            if not is_result_directory(self.root):
                raise StorageError(f"{self.root} is no longer reachable (is the drive mounted?)")
            self.database.open()
            try:
                if count_commands(self.database) != self.command_count:
                    self._load_study()
                self._load_changed_scans()
                yield
            finally:
                self.database.close()
                while self.command_count >= 0 and self.study.store.files.preserved_paths:
                    print(_describe_preserved_file(self.study.store.files.preserved_paths.pop(0)), file=sys.stderr)

    def get_scan_digest(self, index: int) -> str:
        return inputs.scan_digest if (inputs := self.study.rows[index].inputs) else ""

    def list_changed_rows(self, revision: int) -> list[int]:
        digests = list_changed_digests(self.database, revision)
        return [index for digest in digests for index in self._rows_by_digest.get(digest, ())]

    def refresh_rows(self, indices: Iterable[int]) -> None:
        """Store the edits of these rows' mask files, and measure the rows that are outdated."""
        store = self.study.store
        for index in indices:
            row, failures = self.study.rows[index], dict[str, str]()
            if row.failure is None:
                with collect_failure(failures, row.record):
                    state = load_scan_result(self.database, row.record, None).state
                    assert state is not None
                    if errors := store.corrections.collect(state, is_listed=True):
                        raise UserError(errors[0])
                    store.refresh_scan(row.record)
                self.study.scans[index] = load_scan_result(
                    self.database, row.record, next(iter(failures.values()), None)
                )

    def publish_changes(self) -> str:
        """Update results.csv, and return a warning if there is one. The actions are already committed."""
        self._load_changed_scans()
        files = self.study.store.files
        if get_reflected_action_id(self.database, layout.REPORT) != self.revision:
            self._schedule_documents()
        try:
            update_table(files, self.database, self.study.table, self.study.scans)
        except OSError as error:  # Windows cannot replace a file that Excel has open
            return f"Saved, but {layout.TABLE} could not be updated ({error.strerror}). Close it in other programs."
        return " ".join(map(_describe_preserved_file, files.preserved_paths))

    def close(self) -> None:
        with self.lock():
            if self._timer:
                self._timer.cancel()
            if get_reflected_action_id(self.database, layout.REPORT) != self.revision:
                self.study.refresh()
                self.study.write_documents()

    def _load_study(self) -> None:
        try:
            study = Study(self.database, *load_finished_run(self.database))
        except UserError as error:  # an interrupted command
            raise StorageError(str(error)) from None
        if get_reflected_action_id(self.database, layout.TABLE) is None:
            study.refresh()
            study.write_documents()
        else:
            study.scans = [load_scan_result(self.database, row.record, row.failure) for row in study.rows]
        self.study, self.command_count = study, count_commands(self.database)
        self._rows_by_digest: dict[str, list[int]] = defaultdict(list)
        self.scan_ids = []
        for index in range(len(study.rows)):
            digest = self.get_scan_digest(index)
            self.scan_ids.append(compute_value_digest([digest, len(self._rows_by_digest[digest])])[:16])
            self._rows_by_digest[digest].append(index)
        self.row_indices = {scan_id: index for index, scan_id in enumerate(self.scan_ids)}
        # A kill may have interrupted the actions after this one.
        self.revision = get_reflected_action_id(self.database, layout.TABLE) or 0
        self.publish_changes()

    def _load_changed_scans(self) -> None:
        while (last_id := get_last_action_id(self.database)) != self.revision:
            self.refresh_rows(self.list_changed_rows(self.revision))
            self.revision = last_id

    def _schedule_documents(self) -> None:
        if self._timer:
            self._timer.cancel()
        delay = MIN_IDLE_SECONDS + IDLE_SECONDS_PER_SCAN * len(self.study.rows)
        self._timer = threading.Timer(delay, self._write_documents)
        self._timer.daemon = True
        self._timer.start()

    def _write_documents(self) -> None:
        def cancel_if_awaited() -> None:
            if self._waiting_threads:
                raise _CancelledError

        # A command that has the lock writes the documents itself, and `close` reports any other error.
        with suppress(UserError), self.lock(is_urgent=False):
            try:
                self.study.refresh(cancel_if_awaited)
                if get_reflected_action_id(self.database, layout.REPORT) != get_last_action_id(self.database):
                    self.study.write_documents(cancel_if_awaited)
            except _CancelledError:
                self._schedule_documents()


def _describe_preserved_file(path: str) -> str:
    """A mask's path contains the scan's name, which masked grading hides."""
    location = f"{layout.PRESERVED_FILES}/{layout.MASKS}" if f"/{layout.MASKS}/" in path else path
    return f"An edited or outdated file was replaced; its previous version is in {location}."
