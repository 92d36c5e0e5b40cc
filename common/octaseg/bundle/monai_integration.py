"""The two hosts that open `train.json` for another purpose than its training: `monai.bundle.load` and MONAI Label."""

import atexit
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import ignite.distributed as idist
import numpy as np
from monai.bundle import ConfigParser, ConfigWorkflow
from PIL import Image

from ..core.errors import UserError
from ..core.record import Record, parse_fov
from ..core.targets import BUILTIN_TARGETS, VESSEL_TARGETS, get_custom_targets, get_label_values
from ..io.bundle_files import MODEL_FILE, PACKAGE_DIRECTORY, read_config, replace_target_package
from ..io.formats import read_raster
from ..training.storage import load_weights
from ..transforms.masks import split_label_map
from .monai_adapter import get_load_arguments
from .vendoring import PACKAGE_NAME

FINE_TUNING_CONFIG = PACKAGE_DIRECTORY / "fine_tuning/fine_tune.json"
LABEL_STEPS_PER_EPOCH = 6  # Label requests 50 epochs by default


def handle_load(parser: ConfigParser) -> None:
    """By default `load` builds the network of a new training run, and copies only the weights that happen to fit."""
    if (arguments := get_load_arguments()) is None:
        return
    bundle = parser["bundle_root"]
    inference_parser = ConfigParser(replace_target_package(read_config(bundle, "inference"), PACKAGE_NAME))
    inference_parser.update({f"network_def::{name}": value for name, value in arguments["net_override"].items()})
    network = inference_parser.get_parsed_content("network_def")
    if not arguments["copy_model_args"]:  # with these, the caller has specified which weights must fit
        load_weights(network, bundle / (arguments["model_file"] or MODEL_FILE))
    parser["network_def"] = network


def handle_label_training(workflow: ConfigWorkflow) -> None:
    """Label's records have no repeats and no target domain, so its training request becomes in-place fine-tuning."""
    parser = workflow.parser
    training_records = parser.get("train::dataset::data")
    if not isinstance(training_records, list):
        return
    if not training_records:
        raise UserError("there is no labelled scan to train on; submit a label first")
    bundle, work_directory = Path(parser["bundle_root"]), Path(tempfile.mkdtemp(prefix="octaseg-"))
    atexit.register(shutil.rmtree, work_directory, ignore_errors=True)
    config = read_config(bundle, "inference") | ConfigParser.load_config_file(FINE_TUNING_CONFIG)
    config |= {
        "_meta_": parser["_meta_"],
        "bundle_root": bundle,
        "output_dir": work_directory / "run",
        "in_place": True,
    }
    config["max_steps"] = parser["train::trainer::max_epochs"] * LABEL_STEPS_PER_EPOCH
    config["large_vessel_min_area"] = None  # a running server would not reload the config
    if idist.get_world_size() == 1:  # Label passes the same device to all processes
        config["device"] = parser["device"]
    validation_records = parser.get("validate::dataset::data") or []
    config["records"] = {
        "_target_": f"{PACKAGE_NAME}.bundle.monai_integration.convert_label_maps",
        "splits": {"train": _get_path_pairs(training_records), "val": _get_path_pairs(validation_records)},
        "output_directory": work_directory / "labels",
        "targets": "@targets",
        "fov_mm": "@fov_mm",
    }
    parser.set(replace_target_package(config, PACKAGE_NAME))
    workflow.run_id = "run"  # Label's default is empty, which would evaluate the whole config


def _get_path_pairs(records: list[dict[str, Any]]) -> list[list[Path]]:
    """MONAI has already rewritten each `#` in the paths as `::`."""
    return [[Path(record[key].replace("::", "#")) for key in ("image", "label")] for record in records]


def convert_label_maps(
    *,
    splits: Mapping[str, Sequence[Sequence[Path]]],
    output_directory: Path,
    targets: Sequence[str] = (),
    fov_mm: object = None,
) -> list[Record]:
    """Convert Label's [scan, label map] pairs to records, with one label file per target in `output_directory`."""
    output_directory.mkdir(parents=True)
    records, label_values = [], get_label_values([*BUILTIN_TARGETS, *targets])
    for index, (split, (image, path)) in enumerate((name, pair) for name in splits for pair in splits[name]):
        try:
            label_map = read_raster(path).values
        except UserError as error:
            raise UserError(f"{image.name}: label: {error}") from None
        if label_map.ndim != 2 or not np.isin(label_map, (0, *label_values.values())).all():
            allowed = ", ".join(f"{value} ({name})" for name, value in label_values.items())
            raise UserError(f"{image.name}: the label map may contain only 0, {allowed}")
        # A value that is absent from the map means that its target is unlabelled, not empty.
        names = [name for name, value in label_values.items() if (label_map == value).any()]
        if get_custom_targets(names):  # their values hide the vessels that they overlap
            names = [name for name in names if name not in VESSEL_TARGETS]
        record = Record(image=image, name=image.name, output_stem=str(index), split=split, fov_mm=parse_fov(fov_mm))
        for name in names:
            record.labels[name] = output_directory / f"{index}_{name}.png"
            Image.fromarray(split_label_map(label_map, label_values)[name]).save(record.labels[name])
        records.append(record)
    return records
