"""Errors caused by invalid user input."""

from collections.abc import Iterator
from contextlib import contextmanager

TRAINING_EXTRA = "train"
TRAINING_EXTRA_MODULES = frozenset({"fire", "ignite", "monai", "onnx", "pandas", "skimage", "tensorboard", "torch"})


class UserError(Exception):
    """Invalid input. The message is one line that names the cause and the remedy; no traceback is shown."""


def get_user_error_message(error: BaseException | None) -> str | None:
    """The message of the first user-facing error in the `__cause__` chain; None for an internal error."""
    while error is not None:
        if isinstance(error, UserError | OSError):
            return str(error)
        if isinstance(error, KeyboardInterrupt):
            return "interrupted; run the same command to resume"
        error = error.__cause__
    return None


@contextmanager
def require_training_extra(feature: str) -> Iterator[None]:
    """Convert a failed import of an optional dependency into an installation instruction for `feature`."""
    try:
        yield
    except ModuleNotFoundError as error:
        module_name = (error.name or "").partition(".")[0]
        if module_name not in TRAINING_EXTRA_MODULES:
            raise
        raise UserError(
            f"{feature} requires {module_name}, which is not installed; install octaseg with the "
            f'`{TRAINING_EXTRA}` extra, for example: pip install ".[{TRAINING_EXTRA}]" in its source directory'
        ) from None
