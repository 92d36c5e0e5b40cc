"""The index of generated files, which distinguishes them from edited ones, and staged writes through it."""

import errno
import hashlib
import json
import os
import shutil
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from enum import Enum, auto
from pathlib import Path, PurePosixPath
from typing import Any

from ..core.atomic import write_atomically
from . import layout
from .database import Database

TIMESTAMP_RESOLUTION_NS = 2_000_000_000  # of FAT, the coarsest among common file systems


class FileStatus(Enum):
    CURRENT = auto()
    INCOMPLETE = auto()  # an interruption left the previous version, an empty file or none
    DELETED = auto()
    EDITED = auto()  # or created by the user


def compute_value_digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def compute_file_digest(path: Path) -> str:
    """The SHA-256 of the file's content; empty if the file does not exist."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except FileNotFoundError:
        return ""


def get_signature(status: os.stat_result) -> str | None:
    """Metadata that any write to the file changes. None if a write could still get the same timestamps."""
    if time.time_ns() - max(status.st_mtime_ns, status.st_ctime_ns) < TIMESTAMP_RESOLUTION_NS:
        return None
    return f"{status.st_ino:x}:{status.st_size:x}:{status.st_mtime_ns:x}:{status.st_ctime_ns:x}"


def write_text(path: Path, chunks: Iterable[str]) -> None:
    # errors="replace", because a scan's file name may not be valid Unicode.
    with path.open("w", encoding="utf-8", errors="replace", newline="\n") as file:
        file.writelines(chunks)


class StagedFiles(dict[str, Path]):
    """Temporary paths, by final path."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def __missing__(self, path: str) -> Path:
        name = f"{compute_value_digest(path)[:16]}.{PurePosixPath(path).name}"
        return self.setdefault(path, self._root / layout.STAGING / name)


class GeneratedFiles:
    """All writes to the output directory go through this class, which never discards content that it did not write."""

    def __init__(self, database: Database) -> None:
        self._database, self.root = database, database.root
        self.preserved_paths: list[str] = []

    def get_status(self, path: str) -> FileStatus:
        row = self._database.fetch_one("SELECT digest, previous_digest, signature FROM files WHERE path = ?", [path])
        digest, previous_digest, stored_signature = row or (None, None, None)
        try:
            status = os.stat(f"{self.root}/{path}")  # noqa: PTH116  (pathlib would triple the time for a large study)
        except FileNotFoundError:
            return FileStatus.INCOMPLETE if previous_digest == "" else FileStatus.DELETED
        if (signature := get_signature(status)) and signature == stored_signature:
            return FileStatus.CURRENT
        if (found_digest := compute_file_digest(self.root / path)) != digest:
            return FileStatus.INCOMPLETE if found_digest == previous_digest or not status.st_size else FileStatus.EDITED
        if signature or previous_digest is not None:
            self.record(path, digest, signature=signature)
        return FileStatus.CURRENT

    def record(self, path: str, digest: str, previous_digest: str | None = None, signature: str | None = None) -> None:
        self._database.execute("REPLACE INTO files VALUES (?, ?, ?, ?)", [path, digest, previous_digest, signature])

    def mark_incomplete(self, path: str) -> None:
        """Treat a deleted file as one that has yet to be written."""
        self._database.execute("UPDATE files SET previous_digest = '' WHERE path = ?", [path])

    def reset_staging(self) -> None:
        """Remove the temporary files of an interrupted run."""
        shutil.rmtree(self.root / layout.STAGING, ignore_errors=True)
        (self.root / layout.STAGING).mkdir(exist_ok=True)

    @contextmanager
    def stage(self) -> Iterator[StagedFiles]:
        staged = StagedFiles(self.root)
        try:
            yield staged
        finally:
            for temporary_path in staged.values():
                temporary_path.unlink(missing_ok=True)

    def publish(
        self, staged: StagedFiles, save_state: Callable[[], None] = lambda: None, *, kept_paths: Collection[str] = ()
    ) -> None:
        """Commit the new digests together with `save_state`, and then rename the staged files.

        An edited file is preserved before it is replaced. One in `kept_paths` is not replaced, and stays EDITED.
        """
        digests = {}
        for path, temporary_path in staged.items():
            digest, previous_digest = compute_file_digest(temporary_path), compute_file_digest(self.root / path)
            if path not in kept_paths and previous_digest not in ("", digest):
                self.preserve_if_edited(path)
            digests[path] = (digest, None if path in kept_paths else previous_digest)
        with self._database.transaction():
            for path, (new_digest, replaced_digest) in digests.items():
                self.record(path, new_digest, replaced_digest)
            save_state()
        published_paths = [path for path in staged if path not in kept_paths]
        for path in published_paths:
            _move_file(staged[path], self.root / path)
            del staged[path]
        with self._database.transaction():
            for path in published_paths:
                self.record(path, digests[path][0])

    def preserve_if_edited(self, path: str) -> None:
        if self.get_status(path) is FileStatus.EDITED:
            self.preserve(path)

    def preserve(self, path: str, content: bytes | None = None) -> None:
        """Copy the file at `path`, or `content`, to `preserved_files` under a name that includes its digest."""
        if content is None:
            if not (self.root / path).exists():
                return
            content = (self.root / path).read_bytes()
        stem, suffix = path.removesuffix(get_suffix(path)), get_suffix(path)
        preserved_path = f"{layout.PRESERVED_FILES}/{stem}.{hashlib.sha256(content).hexdigest()[:8]}{suffix}"
        while (self.root / preserved_path).exists() and (self.root / preserved_path).read_bytes() != content:
            preserved_path = f"{preserved_path.removesuffix(suffix)}_{suffix}"  # the previous copy was edited
        with write_atomically(self.root / preserved_path) as temporary_path:
            temporary_path.write_bytes(content)
        self.preserved_paths.append(preserved_path)

    def remove(self, path: str) -> None:
        """Delete the file, and its parent directories if they become empty."""
        (self.root / path).unlink(missing_ok=True)
        self._database.execute("DELETE FROM files WHERE path = ?", [path])
        with suppress(OSError):
            for directory in PurePosixPath(path).parents[:-2]:
                (self.root / directory).rmdir()


def _move_file(source: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    try:
        source.replace(destination)
    except OSError as error:
        if error.errno != errno.EXDEV:  # the destination's directory is a link to another drive
            raise
        with write_atomically(destination) as temporary_path:
            shutil.copyfile(source, temporary_path)
        source.unlink()


def get_suffix(path: str) -> str:
    return ".nii.gz" if path.endswith(".nii.gz") else PurePosixPath(path).suffix
