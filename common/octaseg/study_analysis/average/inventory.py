"""The record of the files in a directory of averages, which keeps a later run from replacing an edited one."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ...core.atomic import write_atomically
from ...core.errors import UserError
from ...core.output_directory import is_system_file, validate_output_directory
from ...results.files import compute_file_digest

INVENTORY_FILE = ".averaged"  # the digest of every file that was generated, one a line


class Inventory:
    """Raises UserError, before anything is written, if an entry in `output_names` holds a file of the user's."""

    def __init__(self, directory: Path, output_names: tuple[str, ...]) -> None:
        self._path, self._stale_paths = directory / INVENTORY_FILE, set[Path]()
        if not validate_output_directory(directory, marker=INVENTORY_FILE, output_names=output_names):
            return
        digests = set(self._path.read_text(encoding="ascii", errors="replace").split())
        for path in (path for name in output_names for path in (directory / name, *(directory / name).rglob("*"))):
            if path.is_file() and not is_system_file(path):
                if compute_file_digest(path) not in digests and not path.name.startswith(".partial."):
                    raise UserError(
                        f"{path} was edited or added since the last run; move it or choose another output_dir"
                    )
                self._stale_paths.add(path)

    @contextmanager
    def write_file(self, path: Path) -> Iterator[Path]:
        """Yield a temporary path. Its digest is recorded before it replaces `path`, so an interruption is harmless."""
        with write_atomically(path) as temporary_path:
            self._path.touch()
            yield temporary_path
            with self._path.open("a", encoding="ascii") as file:
                print(compute_file_digest(temporary_path), file=file)
        self._stale_paths.discard(path)

    def remove_stale_files(self) -> None:
        for path in self._stale_paths:
            path.unlink(missing_ok=True)
