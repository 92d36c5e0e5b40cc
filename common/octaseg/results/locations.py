"""Where a study's scans were listed, and the search for a scan by its content."""

import os
import threading
import zlib
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from pydantic import BaseModel

from ..core.errors import UserError
from ..core.record import Record
from ..io.discovery import find_scans
from ..io.manifest import read_manifests
from .cohort import has_study_id
from .database import Database
from .files import compute_file_digest


class SourceUnavailableError(UserError):
    """No known location has a file with the scan's content. The message contains no name or path."""


class Location(BaseModel):
    """The path of a manifest or of a scan directory, absolute or relative to the output directory.

    In a study with study_ids each name is a 16-bit checksum, which selects an entry of a directory listing but is too
    short to recover the name from.
    """

    components: list[str | int]

    def resolve_paths(self, root: Path) -> list[Path]:
        paths = [root]
        for component in self.components:
            if isinstance(component, str):
                paths = [path / component for path in paths]
            else:
                paths = [e for path in paths for e in _list_entries(path) if _compute_checksum(e.name) == component]
        return [path.resolve() for path in paths if os.path.exists(path)]  # noqa: PTH110  (it never raises)


def list_source_paths(records: Iterable[Record]) -> list[Path]:
    """The manifests, or else the directories, from which `records` were listed."""
    paths: dict[str, None] = {}
    for record in records:
        image = record.image.as_posix()
        if record.manifest:
            paths[record.manifest] = None
        elif not has_study_id(record) and image.endswith(f"/{record.name}"):
            paths[image.removesuffix(record.name)] = None
        else:
            paths[str(record.image.parent)] = None
    return list(map(Path, paths))


def save_locations(database: Database, paths: Iterable[Path], *, hide_names: bool, replace: bool) -> None:
    """Store each path twice, so that it stays valid if the study moves, whether with its scans or without."""
    locations = []
    for path in (path.expanduser().resolve() for path in paths):
        with suppress(ValueError):  # on another Windows drive
            locations.append(Path(os.path.relpath(path, database.root.resolve())))
        locations.append(path)
    with database.transaction():
        if replace:
            database.execute("DELETE FROM locations")
        for path in locations:
            components = [
                _compute_checksum(name) if hide_names and name not in ("..", path.anchor) else _encode_name(name)
                for name in path.parts
            ]
            database.execute("REPLACE INTO locations VALUES (?)", [Location(components=components).model_dump_json()])


def load_locations(database: Database) -> list[Location]:
    rows = database.execute("SELECT json FROM locations ORDER BY rowid")
    return [Location.model_validate_json(text) for (text,) in rows]


class SourceFinder:
    """Lists the locations on first use. It needs no access to the database, and threads can share it."""

    def __init__(self, root: Path, locations: Sequence[Location], known_stems: Container[str]) -> None:
        self._root, self._locations, self._known_stems = root.resolve(), locations, known_stems
        self._paths_by_digest: dict[str, Path] = {}
        self._hashed_paths: set[Path] = set()
        self._mutex = threading.Lock()

    def list_locations(self) -> None:
        """Do now what the first search would."""
        with self._mutex:
            if not self._listed_paths:
                del self._listed_paths

    def find_path(self, record: Record, scan_digest: str) -> Path:
        """The file that is listed under the record's name or else another listed file with its content."""
        with self._mutex:
            for path in self._list_candidates(record, scan_digest):
                if scan_digest and _compute_digest(path) == scan_digest:
                    return path
            if not self._listed_paths:
                del self._listed_paths  # the drive may be mounted before the next call
        raise SourceUnavailableError(
            "the source scan is not reachable, or its content has changed; connect its drive, or give the new "
            "location of the manifest or the scan directory with --sources"
        )

    def _list_candidates(self, record: Record, scan_digest: str) -> Iterator[Path]:
        if scan_digest in self._paths_by_digest:
            yield self._paths_by_digest[scan_digest]
        yield from (own_paths := self._listed_paths.get(record.output_stem, []))
        # A missing file was deleted or has a new name, so the study's other files, which are many, are not read.
        is_missing = not any(map(os.path.exists, own_paths))
        stems = (stem for stem in self._listed_paths if not (is_missing and stem in self._known_stems))
        for path in (path for stem in stems for path in self._listed_paths[stem]):
            if path not in self._hashed_paths and (digest := _compute_digest(path)):
                self._hashed_paths.add(path)
                self._paths_by_digest[digest] = path
                if digest == scan_digest:
                    yield path

    @cached_property
    def _listed_paths(self) -> dict[str, list[Path]]:
        """By output stem."""
        paths: dict[str, list[Path]] = {}
        for source in dict.fromkeys(path for each in self._locations for path in each.resolve_paths(self._root)):
            with suppress(UserError, OSError):  # a manifest that has become invalid, or an empty mount point
                for record in find_scans(source)[0] if source.is_dir() else read_manifests(source):
                    paths.setdefault(record.output_stem, []).append(record.image)
        return paths


def _compute_digest(path: Path) -> str:
    try:
        return compute_file_digest(path)
    except OSError:
        return ""


def _compute_checksum(name: str) -> int:
    return zlib.crc32(os.fsencode(name)) & 0xFFFF


def _encode_name(name: str) -> str | int:
    """JSON cannot hold the surrogates that stand for undecodable bytes."""
    return name if name.encode(errors="ignore").decode() == name else _compute_checksum(name)


def _list_entries(directory: Path) -> list[Path]:
    try:
        return list(directory.iterdir())
    except OSError:
        return []
