"""Behaviour under `python -m monai.bundle run`, which ignores unknown overrides and parses some paths as numbers."""

import difflib
import inspect
import logging
import sys
import threading
from pydoc import locate
from types import TracebackType
from typing import Any

from monai.bundle import ConfigComponent, ConfigParser, ReferenceResolver, run
from monai.utils import ensure_tuple

from ..core.errors import UserError, get_user_error_message
from ..training.migration import migrate_config

PATH_SETTINGS = (
    *("bundle_root", "dataset_dir", "output_dir", "manifest", "initial_weights", "pair_cache"),
    *("target_manifest", "target_dir", "pretraining_cache"),
)
MONAI_OPTIONS = frozenset({*inspect.signature(run).parameters, "net_id", "filepath", "ckpt_file"})
_LITERALS = {"true": True, "false": False, "null": None, "none": None}


def install_exception_hooks() -> None:
    """Make an error caused by user input end the process with one line instead of a traceback."""
    sys.excepthook, threading.excepthook = _handle_exception, _handle_thread_exception
    logging.getLogger("monai.bundle.scripts").setLevel(logging.WARNING)  # at INFO it logs every argument


def _handle_exception(error_type: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
    if message := get_user_error_message(error):
        print(f"error: {message}", file=sys.stderr)
    else:
        sys.__excepthook__(error_type, error, traceback)


def _handle_thread_exception(arguments: threading.ExceptHookArgs) -> None:
    """TensorBoard's writer thread fails on a full disk, and the main thread raises that error again."""
    if get_user_error_message(arguments.exc_value) is None:
        threading.__excepthook__(arguments)


def validate_and_apply_overrides(parser: ConfigParser, overrides: dict[str, str]) -> None:
    """Reject the `overrides` that the config files do not define, and correct those that Fire parsed wrongly."""
    from fire.parser import DefaultParseValue

    if "config_file" not in overrides:
        return
    config_files = ensure_tuple(DefaultParseValue(overrides["config_file"]))
    defaults = ConfigParser(migrate_config(ConfigParser.load_config_files(config_files)))
    for name, text in overrides.items():
        if name in MONAI_OPTIONS:
            continue
        _validate_name(name, defaults)
        if text.casefold() in _LITERALS:
            parser[name] = _LITERALS[text.casefold()]
        elif name in PATH_SETTINGS and not text.startswith("["):
            if isinstance(parser[name], int | float):
                raise UserError(f"--{name} {text} was parsed as a number; write ./{text}")
            parser[name] = text
        elif isinstance(defaults.get(name), bool) and text not in ("0", "1"):
            raise UserError(f"--{name} takes True or False, not {text}")
        elif name.endswith("fov_mm"):
            parser[name] = text  # Fire parses a decimal comma as a tuple
        elif type(defaults.get(name)) in (int, float) and not isinstance(parser[name], int | float):
            raise UserError(f"--{name} takes a number, with a decimal point, not {text}")
        elif not text:
            raise UserError(f"--{name} has no value")


def _validate_name(name: str, defaults: ConfigParser) -> None:
    *parent_keys, key = ReferenceResolver.split_id(name.lstrip("+"))
    parent = defaults.get("::".join(parent_keys))
    valid_keys = [*parent] if isinstance(parent, dict) else [*defaults.get()]
    if parent_keys and "_target_" in valid_keys:
        valid_keys += _get_parameter_names(parent)
    if name.lstrip("+") in defaults or (isinstance(parent, dict) and (key in valid_keys or "kwargs" in valid_keys)):
        return
    suggestion = difflib.get_close_matches(key, valid_keys if parent_keys else [*valid_keys, *MONAI_OPTIONS], 1, 0)[0]
    raise UserError(f"the config has no setting --{name}; did you mean --{'#'.join([*parent_keys, suggestion])}?")


def _get_parameter_names(component: dict[str, Any]) -> list[str]:
    target: Any = locate(ConfigComponent(component).resolve_module_name())
    return list(inspect.signature(target).parameters)
