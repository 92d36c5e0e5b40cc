"""Opening the database of an output directory, and loading a finished run from it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..core.errors import UserError
from ..core.output_directory import validate_output_directory
from . import layout
from .cohort import CohortRow, has_current_state, load_cohort
from .database import Database, convert_storage_errors
from .migration import FORMAT_1_METADATA, migrate_format_1
from .settings import StudySettings, load_settings


@contextmanager
def open_database(root: Path) -> Iterator[Database]:
    """Lock the directory and migrate it if necessary. The database stays open unless the block raises."""
    with convert_storage_errors(root):
        if not (has_format_1 := (root / FORMAT_1_METADATA).exists()):
            validate_output_directory(root, marker=layout.DATABASE, output_names=layout.OUTPUTS)
        database = Database(root)
        database.open()
        try:
            if database.is_new and has_format_1:
                migrate_format_1(database)
            yield database
        except BaseException:
            database.close()
            raise


def is_result_directory(root: Path) -> bool:
    return any((root / name).exists() for name in (layout.DATABASE, FORMAT_1_METADATA))


def load_finished_run(database: Database) -> tuple[StudySettings, list[CohortRow]]:
    settings, rows = load_settings(database), load_cohort(database)
    if settings is not None and settings.measure_settings is None:
        raise UserError(f"the run in {database.root} generated masks only; run it again without masks_only")
    model_digest = settings.compute_model_digest() if settings else ""
    are_current = all(row.failure is not None or has_current_state(database, row, model_digest) for row in rows)
    if not (settings and rows and are_current):
        raise UserError(f"the run in {database.root} has not finished; repeat its command")
    return settings, rows
