"""Packing a bundle as a zip that runs without octaseg."""

import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from monai.bundle import ConfigParser

from ..core.atomic import write_atomically
from ..core.errors import UserError
from ..core.output_directory import validate_output_file
from ..core.record import parse_fov
from ..io.bundle_files import (
    MODEL_CARD_FILE,
    MODEL_FILE,
    copy_bundle,
    find_bundle,
    prepend_to_model_card,
    read_config,
    replace_target_package,
    write_config,
)
from ..training.storage import load_weights, save_tensors
from .bundle_writer import migrate_configs, set_output_metadata
from .monai_integration import FINE_TUNING_CONFIG
from .vendoring import PACKAGE_NAME, vendor_package

# MONAI Label infers another task type from these substrings of a bundle's name.
LABEL_TASK_PATTERN = re.compile("deepedit|deepgrow|detection|classification", re.IGNORECASE)
BASE_CONFIGS = ("metadata", "train", "inference", "evaluate", "fine_tune", "multi_gpu_train")


def pack(bundle: str | Path, output: Path, *, overlays: Sequence[str] = (), fov_mm: str | None = None) -> bool:
    """Write `output`, whose stem is the bundle's name, and return whether it has weights for inference.

    `fov_mm` becomes the field size of scans that state none.
    """
    source = find_bundle(bundle)
    parse_fov(fov_mm)
    if output.suffix != ".zip" or not re.fullmatch(r"\w[\w.-]*", output.stem, re.ASCII):
        raise UserError(f"the output must be NAME.zip, in letters, digits, - and _, not {output.name}")
    if match := LABEL_TASK_PATTERN.search(output.stem):
        raise UserError(f"MONAI Label would misread a bundle with {match[0]!r} in its name; choose another")
    validate_output_file(output)
    with tempfile.TemporaryDirectory() as work_directory:
        staged_bundle = Path(work_directory) / output.stem
        copy_bundle(source, staged_bundle)
        migrate_configs(staged_bundle)
        _merge_overlays(staged_bundle, overlays)
        for name in ("inference", "evaluate") if fov_mm else ():
            write_config(read_config(staged_bundle, name) | {"fov_mm": fov_mm}, staged_bundle, name)
        if has_weights := (staged_bundle / MODEL_FILE).exists():
            _validate_weights(staged_bundle)
        _write_description(staged_bundle, has_weights)
        _configure_for_label(staged_bundle)
        if not (staged_bundle / "configs" / FINE_TUNING_CONFIG.name).exists():
            shutil.copy(FINE_TUNING_CONFIG, staged_bundle / "configs")
        vendor_package(staged_bundle)
        with write_atomically(output) as path, ZipFile(path, "w", ZIP_DEFLATED, strict_timestamps=False) as archive:
            for member in sorted(staged_bundle.rglob("*")):
                archive.write(member, member.relative_to(work_directory))
    return has_weights


def _merge_overlays(bundle: Path, names: Sequence[str]) -> None:
    """Label and Deploy read no overlay. One that changes training or the method invalidates the weights."""
    directory = bundle / "configs"
    config_names = sorted(path.relative_to(directory).with_suffix("").as_posix() for path in directory.rglob("*.json"))
    available_names = [name for name in config_names if name not in BASE_CONFIGS]
    inference_only_keys = read_config(bundle, "inference").keys() - read_config(bundle, "train").keys()
    for name in names:
        if name not in available_names:
            raise UserError(f"the bundle has no overlay {name}; it has {', '.join(available_names) or 'none'}")
        overlay, overlay_path = read_config(bundle, name), directory / f"{name}.json"
        is_for_inference = any(key.partition("#")[0] in inference_only_keys for key in overlay)
        for base_name in ("inference", "evaluate") if is_for_inference else ("train",):
            write_config(
                ConfigParser.load_config_files([directory / f"{base_name}.json", overlay_path]), bundle, base_name
            )
        overlay_path.unlink()
        available_names.remove(name)
        if "method" in overlay or not is_for_inference:
            shutil.rmtree(bundle / "models", ignore_errors=True)
            (bundle / MODEL_CARD_FILE).unlink(missing_ok=True)
            write_config(read_config(bundle, "metadata") | overlay.get("method", {}), bundle, "metadata")
    if names and read_config(bundle, "inference")["network"] == "@network_def":
        _configure_training_free_method(bundle)


def _configure_training_free_method(bundle: Path) -> None:
    """The hosts require a weights file, and `load` a `train.json`, even for a method with no parameters."""
    inference, metadata = read_config(bundle, "inference"), read_config(bundle, "metadata")
    save_tensors({}, bundle / MODEL_FILE)
    write_config({key: inference[key] for key in ("bundle_root", "network_def", "initialize")}, bundle, "train")
    metadata |= {"description": f"Segments {', '.join(inference['targets'])}, with no training.", "data_source": "none"}
    write_config(metadata, bundle, "metadata")


def _validate_weights(bundle: Path) -> None:
    """MONAI Label loads weights non-strictly, so it would produce masks from weights that do not fit."""
    parser = ConfigParser(replace_target_package(read_config(bundle, "inference"), PACKAGE_NAME))
    try:
        load_weights(parser.get_parsed_content("network_def"), bundle / MODEL_FILE)
    except UserError:
        raise UserError(f"the bundle's {MODEL_FILE} is corrupt, or does not fit its configs/inference.json") from None


def _write_description(bundle: Path, has_weights: bool) -> None:
    metadata = read_config(bundle, "metadata")
    if not has_weights:
        metadata["description"] = "This bundle has no weights. Training with it writes a bundle that has."
        write_config(metadata, bundle, "metadata")
    if not (has_weights and (bundle / MODEL_CARD_FILE).exists()):
        prepend_to_model_card(bundle, f"# {metadata['name']}\n\n{metadata['description']}")


def _configure_for_label(bundle: Path) -> None:
    inference, train, metadata = (read_config(bundle, name) for name in ("inference", "train", "metadata"))
    viewer_options = {"fov_mm": inference["fov_mm"] or ""}  # a viewer displays these, and they reach `ReadScand`
    write_config(inference | {"displayable_configs": viewer_options}, bundle, "inference")
    set_output_metadata(metadata, inference["targets"])
    write_config(metadata, bundle, "metadata")
    if "validate" in train:
        train["validate"]["dataset"] = {"data": None}  # Label writes its validation records here
        write_config(train, bundle, "train")
        write_config({}, bundle, "multi_gpu_train")  # without this file, Label with several GPUs does not train
