"""The guard that keeps every command from overwriting files that it did not generate."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from .errors import UserError

SYSTEM_FILE_NAMES = frozenset({".DS_Store", "Thumbs.db", "desktop.ini", ".directory"})


def is_system_file(path: Path) -> bool:
    """Whether `path` is metadata that a file manager creates."""
    return path.name in SYSTEM_FILE_NAMES or path.name.startswith("._")


def has_content(path: Path) -> bool:
    """Whether `path` is a file, or a directory with entries other than system files."""
    return any(not is_system_file(entry) for entry in path.iterdir()) if path.is_dir() else os.path.lexists(path)


def validate_output_directory(
    directory: Path, *, marker: str | None = None, output_names: Collection[str] | None = None
) -> bool:
    """Raise unless the caller may write to `directory`, and return whether it holds a previous run of the caller.

    `marker` is the relative path that identifies such a run. Without one, the directory must be new or empty or, if
    `output_names` is given, hold none of those entries.
    """
    if os.path.lexists(directory) and not directory.is_dir():
        raise UserError(f"output_dir {directory} is not a directory; choose another output_dir")
    if marker is not None and (directory / marker).exists():
        return True
    if output_names is None and has_content(directory):
        raise UserError(f"output_dir {directory} is not empty; choose a new or empty directory")
    for name in output_names or ():
        if has_content(directory / name):
            raise UserError(f"{directory} already holds {name}, which is not from this run; choose another output_dir")
    return False


def validate_same_run(directory: Path, stored: Mapping[str, Any], current: Mapping[str, Any]) -> None:
    """Raise, naming the differences, unless the run in `directory` has the `current` identity."""
    if changed_keys := [key for key in {**stored, **current} if stored.get(key) != current.get(key)]:
        changes = "; ".join(
            f"{key} was {stored.get(key)!r:.40}, now {current.get(key)!r:.40}" for key in changed_keys[:3]
        )
        raise UserError(
            f"{directory} holds a different run ({changes}); repeat its command or choose another output_dir"
        )


def validate_output_file(path: Path, *, suffix: str | None = None) -> None:
    """Raise unless `path` is a new file with the expected `suffix`."""
    if suffix is not None and path.suffix.lower() != suffix:
        raise UserError(f"the output must be a {suffix} file, not {path}")
    if os.path.lexists(path):
        raise UserError(f"{path} already exists; choose another output")
