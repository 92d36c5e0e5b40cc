"""The study's SQLite database, and the lock that gives one command at a time access to it."""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from filelock import FileLock, Timeout

from ..core.errors import UserError
from . import layout

FORMAT_VERSION = 2
BUSY_TIMEOUT_SECONDS = 600  # for the processes of one run, which write in turn
QUEUE_TIMEOUT_SECONDS = 60
SCHEMA = f"""
PRAGMA user_version = {FORMAT_VERSION};

-- User input, which cannot be computed again. `settings`, `corrections` and `actions` are append-only.
CREATE TABLE settings (id INTEGER PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE cohort (row_index INTEGER PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE corrections (
    id INTEGER PRIMARY KEY,
    scan_digest TEXT NOT NULL,
    target TEXT NOT NULL,
    label_digest TEXT NOT NULL, -- the external mask that was corrected; empty for a model's mask
    content BLOB,               -- the mask file; NULL withdraws the previous correction
    is_exact INTEGER NOT NULL,  -- drawn in review, so it cannot be black on white
    created_at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ', 'now'))
);
CREATE INDEX corrections_by_mask ON corrections (scan_digest, target, label_digest);
CREATE TABLE actions (
    id INTEGER PRIMARY KEY,
    scan_digest TEXT NOT NULL,
    field TEXT NOT NULL,
    value TEXT NOT NULL, -- JSON, like `previous_value`
    previous_value TEXT NOT NULL,
    grader TEXT NOT NULL,
    is_masked INTEGER NOT NULL,
    model_digest TEXT NOT NULL,
    reverted_id INTEGER,
    request_id TEXT UNIQUE,
    created_at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ', 'now'))
);
CREATE INDEX actions_by_scan ON actions (scan_digest);
CREATE TABLE locations (json TEXT PRIMARY KEY);

-- Derived data.
CREATE TABLE documents (path TEXT PRIMARY KEY, command_count INTEGER NOT NULL, action_id INTEGER NOT NULL);
CREATE TABLE sections (name TEXT PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE scans (output_stem TEXT PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE model_masks (output_stem TEXT, name TEXT, packed BLOB NOT NULL, PRIMARY KEY (output_stem, name));
CREATE TABLE files (
    path TEXT PRIMARY KEY,
    digest TEXT NOT NULL,
    previous_digest TEXT, -- what `digest` replaces (empty: no file); NULL once it has been replaced
    signature TEXT        -- the file's metadata when it was verified
) WITHOUT ROWID;
"""

_open_databases: "WeakValueDictionary[Path, Database]" = WeakValueDictionary()


class StorageError(UserError):
    """The output directory cannot be used, so no scan can be saved."""


@contextmanager
def convert_storage_errors(root: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.OperationalError) as error:
        cause = getattr(error, "strerror", None) or error
        raise StorageError(f"cannot write to {root}: {cause}. Fix that and run again; finished scans stay") from None
    except sqlite3.DatabaseError as error:
        if type(error) is not sqlite3.DatabaseError:  # the other subclasses are programming errors
            raise
        raise StorageError(
            f"{root / layout.DATABASE} is corrupt ({error}); restore it from a backup or choose another output_dir"
        ) from None


class Database:
    """A connection that threads share. Nothing in the output directory changes until `enable_writing`.

    A new database has a temporary name until then, so a rejected command or an interrupted migration leaves none.

    A review server opens it for each request (`is_brief`), and holds a second lock meanwhile. Others wait for that
    one, whereas they are rejected at once while a command holds the first.
    """

    def __init__(self, root: Path, *, is_brief: bool = False) -> None:
        self._is_brief, self._queue_lock = is_brief, FileLock(root / layout.QUEUE_LOCK, thread_local=False)
        self.root, self.is_open, self.is_new = root, False, False
        self._mutex = threading.RLock()
        self._file_lock = FileLock(root / layout.LOCK, thread_local=False)
        self._temporary_path = root / f"{layout.DATABASE}.partial"
        self._thread: threading.Thread | None = None  # the one that acquired the lock
        self._is_writable = self._created_lock_file = False

    def open(self) -> None:
        self._acquire_lock()
        try:
            self.is_new = not (self.root / layout.DATABASE).exists()
            self._temporary_path.unlink(missing_ok=True)
            self._connect(self._temporary_path if self.is_new else self.root / layout.DATABASE, "EXCLUSIVE")
            if self.is_new:
                self._connection.executescript(f"PRAGMA journal_mode = MEMORY; BEGIN; {SCHEMA} COMMIT;")
            elif (version := self.fetch_one("PRAGMA user_version")[0]) != FORMAT_VERSION:
                cause = f"has format {version}; upgrade octaseg" if version else "is empty; restore it from a backup"
                raise StorageError(f"{self.root / layout.DATABASE} {cause} or choose another output_dir")
        except BaseException:
            self.close()
            raise

    def enable_writing(self) -> None:
        """With an exclusive lock, a write-ahead log needs no shared memory, so it works on a network drive."""
        if self.is_new:
            self._connection.close()
            self._temporary_path.replace(self.root / layout.DATABASE)
            self._connect(self.root / layout.DATABASE, "EXCLUSIVE")
        self._is_writable, self.is_new = True, False
        self._set_pragmas("locking_mode = EXCLUSIVE", "journal_mode = WAL", "synchronous = NORMAL")

    def enable_sharing(self) -> None:
        """Let the other processes of this run `attach`, until the next `enable_writing`."""
        self._set_pragmas("journal_mode = DELETE", "synchronous = FULL", "locking_mode = NORMAL", "user_version")

    def attach(self) -> None:
        """Connect without the lock, which the main process of this run holds."""
        self._connect(self.root / layout.DATABASE, "NORMAL")

    def close(self) -> None:
        with self._mutex:
            if self.is_open:
                if self._is_writable:
                    with suppress(sqlite3.Error):  # on a full disk the log stays, and the next command applies it
                        self._set_pragmas("journal_mode = DELETE")
                self._connection.close()
            if self._file_lock.is_locked:
                with suppress(OSError):
                    self._temporary_path.unlink(missing_ok=True)
                    if self._created_lock_file and not self._is_writable:
                        (self.root / layout.LOCK).unlink()
                self._file_lock.release(force=True)
            self._queue_lock.release(force=True)
            self.is_open = self._is_writable = False

    def __del__(self) -> None:
        self.close()

    def execute(self, statement: str, parameters: Sequence[Any] = ()) -> list[Any]:
        with self._mutex:
            return self._connection.execute(statement, parameters).fetchall()

    def fetch_one(self, statement: str, parameters: Sequence[Any] = ()) -> Any:
        return next(iter(self.execute(statement, parameters)), None)

    @contextmanager
    def transaction(self, *, is_durable: bool = False) -> Iterator[None]:
        """Every commit survives a kill. With `is_durable` it also survives a power failure."""
        with self._mutex:
            with self._connection:
                self._connection.execute("BEGIN IMMEDIATE")
                yield
            if is_durable:
                self._set_pragmas("wal_checkpoint")

    def _acquire_lock(self) -> None:
        # A thread runs one command at a time, so its previous one was abandoned: a notebook cell that raised, say.
        previous = _open_databases.get(key := self.root.resolve())
        if previous is not None and previous._thread is threading.current_thread() and not self._is_brief:
            previous.close()
        self._created_lock_file = not (self.root / layout.LOCK).exists()
        (self.root / layout.STORE).mkdir(parents=True, exist_ok=True)
        try:
            if self._is_brief or (self.root / layout.QUEUE_LOCK).exists():
                self._queue_lock.acquire(timeout=QUEUE_TIMEOUT_SECONDS, poll_interval=0.005)
            self._file_lock.acquire(timeout=0)
        except Timeout:
            self._queue_lock.release(force=True)
            raise StorageError(f"{self.root} is in use by another octaseg command; wait for it to finish") from None
        if not self._is_brief:
            self._queue_lock.release(force=True)
            _open_databases[key], self._thread = self, threading.current_thread()

    def _connect(self, path: Path, locking_mode: str) -> None:
        self._connection = sqlite3.connect(
            path, timeout=BUSY_TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False
        )
        self.is_open = True
        self._set_pragmas(f"locking_mode = {locking_mode}", "secure_delete = ON")  # deleted rows can hold file names

    def _set_pragmas(self, *pragmas: str) -> None:
        for pragma in pragmas:
            self.execute(f"PRAGMA {pragma}")
