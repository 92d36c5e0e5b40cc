"""The only module that inspects stack frames or `sys.argv`.

MONAI gives a component no access to the workflow that instantiates it, to the arguments of `monai.bundle.load`, or to
the command line before Fire has parsed it.
"""

import sys
import traceback
from pathlib import Path
from typing import Any

import monai.bundle
from monai.bundle import ConfigWorkflow

# MONAI adds a bundle's directory to `sys.path` only after `initialize`, and `load` never does. This config expression
# does it first, before any vendored code can be imported. Packed bundles store it, so its text must not change.
EXTEND_PATH_EXPRESSION = (
    "$__import__('sys').path.extend(str(owner.config_root_path.resolve().parent)"
    " for owner in {frame.f_locals.get('self') for frame, _ in __import__('traceback').walk_stack(None)"
    " if isinstance(frame.f_locals.get('self'), monai.bundle.ConfigWorkflow)})"
)


def get_running_workflow() -> ConfigWorkflow:
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if isinstance(instance := frame.f_locals.get("self"), ConfigWorkflow):
            return instance
    raise RuntimeError("this function must be called from a bundle's config")


def get_load_arguments() -> dict[str, Any] | None:
    """The arguments of the enclosing `monai.bundle.load` call; None outside one."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    return next((dict(frame.f_locals) for frame in frames if frame.f_code is monai.bundle.load.__code__), None)


def get_command_line_overrides() -> dict[str, str] | None:
    """The raw text of each `--name value` or `--name=value` of `python -m monai.bundle run`; None in other programs."""
    if Path(sys.argv[0]).parts[-3:] != ("monai", "bundle", "__main__.py") or sys.argv[1] != "run":
        return None
    overrides = {}
    for token, next_token in zip(sys.argv[2:], [*sys.argv[3:], "--"], strict=False):
        if token.startswith("--") and token != "--":
            name, separator, value = token[2:].partition("=")
            overrides[name.replace("-", "_")] = value if separator else "True" if next_token[:2] == "--" else next_token
    return overrides
