"""The components that read or modify the running config."""

from pathlib import Path
from typing import Any

from ..core.allocator import configure_allocator
from ..core.errors import UserError
from ..inference.description import build_model_description
from ..io.bundle_files import compute_weights_digest
from ..training.distributed import initialize_process_group
from ..training.migration import migrate_config
from .command_line import PATH_SETTINGS, install_exception_hooks, validate_and_apply_overrides
from .monai_adapter import get_command_line_overrides, get_running_workflow
from .monai_integration import handle_label_training, handle_load
from .weights import pick_device

REQUIRED_COUNT_MINIMUMS = {"max_steps": 1, "validate_every": 1, "seed": 0}
OPTIONAL_COUNT_MINIMUMS = dict.fromkeys(("label_patches", "label_scans", "patience", "target_image_size"), 1)


def prepare() -> None:
    """The `initialize` step of every config. It reads no data, because `monai.bundle.load` runs it too."""
    workflow = get_running_workflow()
    parser = workflow.parser
    initialize_process_group()
    if (overrides := get_command_line_overrides()) is not None:  # only then is the process dedicated to this config
        configure_allocator()
        install_exception_hooks()
    parser.set(migrate_config(parser.get()))
    if overrides is not None:
        validate_and_apply_overrides(parser, overrides)
    if parser["bundle_root"] == ".":
        parser["bundle_root"] = workflow.config_root_path.resolve().parent
    handle_label_training(workflow)
    for name in PATH_SETTINGS:
        if parser.get(name) is not None:
            parser[name] = _convert_to_paths(name, parser[name])
    minimums = {name: minimum for name, minimum in OPTIONAL_COUNT_MINIMUMS.items() if parser.get(name) is not None}
    for name, minimum in (REQUIRED_COUNT_MINIMUMS | minimums).items():
        if name in parser and not (isinstance(parser[name], int) and parser[name] >= minimum):
            raise UserError(f"{name} must be a whole number, {minimum} or more, not {parser[name]!r}")
    if isinstance(device := parser.get("device"), str) and device.startswith("cuda") and pick_device() == "cpu":
        raise UserError(f"device is {device}, but PyTorch finds no GPU")
    handle_load(parser)
    parser.parse(reset=True)


def _convert_to_paths(name: str, value: Any) -> Path | list[Path]:
    """In a string, MONAI would rewrite `#` and interpret a leading `@`, `$` or `%` as config syntax."""
    if isinstance(value, list | tuple) and name.endswith("manifest"):
        return [Path(str(path)).expanduser() for path in value]
    if not isinstance(value, str | Path) or value == "":
        raise UserError(f"{name} must be a path, not {value!r}")
    return Path(value).expanduser()


def get_training_settings() -> dict[str, Any]:
    """The merged config, without paths and the device."""
    config = get_running_workflow().parser.get()
    return {name: value for name, value in config.items() if name not in (*PATH_SETTINGS, "_meta_", "device")}


def describe_model() -> dict[str, Any]:
    parser = get_running_workflow().parser
    has_weights = bool(parser.get_parsed_content("network").state_dict())
    weights_sha256 = compute_weights_digest(parser["bundle_root"]) if has_weights else None
    return build_model_description(parser.get(), parser["_meta_"], weights_sha256)
