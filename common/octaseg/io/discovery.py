"""Discovery of the scans in a directory tree."""

import bisect
import itertools
import os
from collections.abc import Iterator
from pathlib import Path

from ..core.errors import UserError
from ..core.record import Record, build_output_stem
from .formats import PROPRIETARY_FORMATS, SUFFIXES, dicom
from .manifest import MAX_ROW_COUNT

_SYSTEM_DIRECTORY_NAMES = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found"}
_GENERATED_DIRECTORY_NAMES = {"masks", "probabilities", "report_files", "preserved_files"}


def find_scans(directory: str | Path, *, skip: str | Path | None = None) -> tuple[list[Record], int]:
    """The scans under `directory`, sorted by name, and the number of skipped files.

    Hidden files, other file types, previous results and the directory `skip` are skipped. A file with an image suffix
    is listed without being opened, so that the reader reports it if it is corrupt. So is a proprietary volume,
    unless an exported image beside it starts with its stem.
    """
    root = Path(directory).expanduser().absolute()
    if not root.is_dir():
        raise UserError(f"no such directory: {directory}; specify the directory that contains the scans")
    names, skipped_count = [], 0
    for path, is_included in _walk_files(root, Path(skip).expanduser().resolve() if skip else None):
        if is_included and _is_scan(path):
            names.append(path.relative_to(root).as_posix())
        else:
            skipped_count += 1
        if len(names) > MAX_ROW_COUNT:
            raise UserError(f"{directory} has more than {MAX_ROW_COUNT:,} scans; process one subdirectory at a time")
    names.sort()
    exported_volumes = {name for name in names if _is_exported_volume(name, names)}
    names, skipped_count = (
        [name for name in names if name not in exported_volumes],
        skipped_count + len(exported_volumes),
    )
    if not names:
        raise UserError(
            f"there are no scans in {directory} ({skipped_count} other files); "
            "export en-face images as PNG, TIFF, JPEG, BMP, DICOM, NIfTI, NRRD or MHA"
        )
    records = [Record(image=root / name, name=name, output_stem=build_output_stem(name)) for name in names]
    return records, skipped_count


def _walk_files(root: Path, skip: Path | None) -> Iterator[tuple[Path, bool]]:
    """Every file, and whether its directory is included. Symbolic links are followed, to each directory once."""
    visited = set()
    stack = [(root, True)]
    while stack:
        directory, is_included = stack.pop()
        if (resolved_path := directory.resolve()) in visited:
            continue
        if is_included:
            visited.add(resolved_path)
        is_output = is_included and (resolved_path == skip or _has_results(directory))
        is_included = is_included and (directory == root or not is_output)  # the root may have both scans and results
        for entry in _list_entries(directory, required=is_included):
            if not entry.is_dir():
                yield Path(entry), is_included
            elif is_included or not entry.is_symlink():
                is_generated = is_output and entry.name in _GENERATED_DIRECTORY_NAMES
                is_hidden = entry.name.startswith(".") or entry.name in _SYSTEM_DIRECTORY_NAMES
                stack.append((Path(entry), is_included and not is_generated and not is_hidden))


def _list_entries(directory: Path, *, required: bool) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(directory) as entries:
            # Symbolic links are popped last, so that a directory is visited under its real name.
            return sorted(entries, key=lambda entry: (entry.is_symlink(), entry.name), reverse=True)
    except OSError as error:
        if required:
            raise UserError(f"cannot list {directory}: {error.strerror}; move it or correct its permissions") from None
        return []


def _has_results(directory: Path) -> bool:
    exists = os.path.lexists
    return exists(directory / ".octaseg") or (exists(directory / "run.json") and exists(directory / "results.csv"))


def _is_exported_volume(name: str, sorted_names: list[str]) -> bool:
    stem, _, suffix = name.rpartition(".")
    if f".{suffix.lower()}" not in PROPRIETARY_FORMATS:
        return False
    following_names = (sorted_names[index] for index in range(bisect.bisect(sorted_names, stem), len(sorted_names)))
    siblings = itertools.takewhile(lambda other: other.startswith(stem), following_names)
    return any(other.lower().endswith(SUFFIXES) and not other[len(stem)].isalnum() for other in siblings)


def _is_scan(path: Path) -> bool:
    if path.name.startswith(".") or path.name.upper() == "DICOMDIR":
        return False
    try:
        return path.name.lower().endswith((*SUFFIXES, *PROPRIETARY_FORMATS)) or dicom.is_dicom(path)
    except OSError:
        return not path.suffix  # DICOM files often have no suffix
