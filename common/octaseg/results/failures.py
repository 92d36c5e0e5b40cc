"""The errors that fail one scan, as opposed to the whole run."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from ..core.errors import UserError
from ..core.record import Record
from .cohort import redact_source_path
from .database import StorageError

OUT_OF_MEMORY_MESSAGE = "out of memory; close other programs or downscale the scan, and run again"
# OpenCV raises cv2.error and PyTorch RuntimeError, so only the message identifies a failed allocation.
_ALLOCATION_FAILURE = re.compile(
    r"insufficient memory|out of memory|not enough memory|(failed to|can't|cannot) allocate|bad[_ ]alloc", re.IGNORECASE
)


def is_out_of_memory(error: BaseException | None) -> bool:
    """MONAI wraps the error of a transform, so the `__cause__` chain is searched."""
    while error is not None:
        if isinstance(error, MemoryError) or (
            not isinstance(error, UserError) and _ALLOCATION_FAILURE.search(str(error))
        ):
            return True
        error = error.__cause__
    return False


def get_failure_message(error: Exception) -> str | None:
    """The message for the scan's row; None if `error` must end the run."""
    if is_out_of_memory(error):
        return OUT_OF_MEMORY_MESSAGE
    return str(error) if isinstance(error, UserError) and not isinstance(error, StorageError) else None


@contextmanager
def collect_failure(failures: dict[str, str], record: Record) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if (message := get_failure_message(error)) is None:
            raise
        failures[record.output_stem] = format_failure(message, record)


def format_failure(message: str, record: Record) -> str:
    return " ".join(redact_source_path(message, record).split()).removeprefix(f"{record.name}: ")
