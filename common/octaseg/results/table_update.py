"""Keeping results.csv current after each action, without building the rows that it did not change."""

import codecs
from collections.abc import Iterable, Sequence

from ..io.table_writer import write_table
from . import layout
from .audit_trail import get_last_action_id, list_changed_digests
from .database import Database
from .files import FileStatus, GeneratedFiles
from .scan_result import ScanResult
from .settings import count_commands
from .table import ResultTable


def mark_current(database: Database, paths: Iterable[str]) -> None:
    """Record that the documents at `paths` reflect every command and action so far."""
    revision = [count_commands(database), get_last_action_id(database)]
    for path in paths:
        database.execute("REPLACE INTO documents VALUES (?, ?, ?)", [path, *revision])


def get_reflected_action_id(database: Database, path: str) -> int | None:
    """The last action that the document reflects; None if the last command did not write it."""
    query = "SELECT action_id FROM documents WHERE path = ? AND command_count = ?"
    return (database.fetch_one(query, [path, count_commands(database)]) or [None])[0]


def update_table(files: GeneratedFiles, database: Database, table: ResultTable, scans: Sequence[ScanResult]) -> None:
    """Replace the rows of the scans that have new actions, or all rows if the file is not as it was generated."""
    action_id, status = get_reflected_action_id(database, layout.TABLE), files.get_status(layout.TABLE)
    if action_id == get_last_action_id(database) and status in (FileStatus.CURRENT, FileStatus.EDITED):
        return
    can_patch = action_id is not None and status is FileStatus.CURRENT
    records = _split_records((files.root / layout.TABLE).read_bytes()) if can_patch else []
    indices: Sequence[int] = range(len(scans))
    if is_partial := len(records) == len(scans) + 1:
        digests = list_changed_digests(database, action_id or 0)
        indices = [i for i, scan in enumerate(scans) if scan.state and scan.state.inputs.scan_digest in digests]
    with files.stage() as staged:
        path, rows = staged[layout.TABLE], (table.build_row(scans[index]) for index in indices)
        write_table(rows, path, columns=[column.column for column in table.columns])
        if is_partial:
            for index, record in zip(indices, _split_records(path.read_bytes())[1:], strict=True):
                records[index + 1] = record
            content = b"".join(records)
            path.write_bytes(content if content.isascii() else codecs.BOM_UTF8 + content)
        files.publish(staged, lambda: mark_current(database, [layout.TABLE]))


def _split_records(content: bytes) -> list[bytes]:
    """A line break after an odd number of quotes is inside a cell."""
    records, is_quoted = list[bytes](), False
    for line in content.removeprefix(codecs.BOM_UTF8).splitlines(keepends=True):
        records.append(records.pop() + line if is_quoted else line)
        is_quoted ^= b'"' in line and line.count(b'"') % 2 == 1
    return records
