"""The bundle writer, `stage_bundle`, and its uses: training, domain adaptation, fine-tuning and migration."""

import filecmp
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import monai
import numpy as np
import torch
from monai.bundle import ConfigParser
from torch import nn

from .. import __version__
from ..core.atomic import write_atomically
from ..core.output_directory import validate_output_directory
from ..core.targets import VESSEL, VESSEL_TARGETS, get_label_values
from ..io import bundle_files
from ..io.bundle_files import CVAE_FILE, EXPORT_FILE, MODEL_FILE, copy_bundle, read_config, write_config
from ..results.provenance import format_scan_count
from ..training import BestModelHandler, Cohort, RunDirectory
from ..training.distributed import is_main_process
from ..training.domains import CollapseValidator, DomainCohort, get_collapse_reason
from ..training.methods.fine_tuning import FineTuningComparison
from ..training.migration import migrate_config, migrate_value, needs_migration
from ..training.storage import TRANSLATOR_FILE, save_weights
from ..transforms import ToMasks
from .command_line import PATH_SETTINGS
from .export import export_runtime_model
from .monai_adapter import get_running_workflow
from .monai_integration import FINE_TUNING_CONFIG
from .vendoring import has_vendored_package, vendor_package
from .workflow import get_training_settings

ORIGINAL_BUNDLE_DIRECTORY, ORIGINAL_CONFIGS_DIRECTORY = "models/original", "configs_format_1"
SHARING_NOTICE = "Before you share this bundle, state here the source and the license terms of its training data."


@contextmanager
def stage_bundle(source: Path, destination: Path, work_directory: Path) -> Iterator[Path]:
    """Yield a migrated copy of `source` to modify, then export its model and publish it at `destination`.

    `destination` must be new or empty, or equal to `source` for an update in place. An exception leaves it unchanged.
    """
    shutil.rmtree(staging := work_directory / "bundle", ignore_errors=True)
    copy_bundle(source, staging)
    was_migrated = migrate_configs(staging)
    yield staging
    if (staging / MODEL_FILE).exists():
        export_runtime_model(staging)
    if has_vendored_package(source) and (destination != source or was_migrated):
        vendor_package(staging)
    if destination == source:
        _replace_changed_files(destination, staging)
        return
    validate_output_directory(destination)
    if not destination.exists():
        staging.rename(destination)
        return
    # Windows cannot rename onto a directory, and it may be a mount point. Without `configs` it is not yet a bundle.
    for path in sorted(staging.iterdir(), key=lambda path: path.name == "configs"):
        shutil.move(path, destination)


def _replace_changed_files(bundle: Path, staging: Path) -> None:
    """Each file is replaced atomically. Configs follow the code that they name, and `train.json` is the last."""
    paths = [path.relative_to(staging) for path in staging.rglob("*") if path.is_file()]
    for path in sorted(paths, key=lambda path: (path.parts[0] == "configs", path.name == "train.json")):
        if not ((bundle / path).exists() and filecmp.cmp(staging / path, bundle / path, shallow=False)):
            with write_atomically(bundle / path) as temporary_path:
                shutil.copyfile(staging / path, temporary_path)
    for path in (bundle / CVAE_FILE, *(bundle / EXPORT_FILE.parent).glob("*")):
        if path.relative_to(bundle) not in paths:
            path.unlink(missing_ok=True)


def _create_backup(source: Path, backup: Path, copy_directory: Callable[[Path, Path], object]) -> None:
    """An existing `backup` is older, so it is kept."""
    if not backup.exists():
        shutil.rmtree(temporary_path := backup.with_name(f".partial.{backup.name}"), ignore_errors=True)
        copy_directory(source, temporary_path)
        temporary_path.rename(backup)


def _has_outdated_configs(bundle: Path) -> bool:
    return (bundle / "configs/train.json").exists() and needs_migration(read_config(bundle, "train"))


def migrate_configs(bundle: Path) -> bool:
    """Rewrite the training configs and overlays of a format 1 `bundle`, and return whether it was one."""
    if not _has_outdated_configs(bundle):
        return False
    for path in (bundle / "configs").rglob("*.json"):
        name = path.relative_to(bundle / "configs").with_suffix("").as_posix()
        if name not in ("metadata", "inference", "evaluate"):
            config = read_config(bundle, name)
            write_config(migrate_config(config) if "training" in config else migrate_value(config), bundle, name)
    return True


def migrate_bundle(bundle: Path) -> bool:
    """Update the configs and the exported model of `bundle` in place, and return whether its configs changed."""
    if is_outdated := _has_outdated_configs(bundle):
        _create_backup(bundle / "configs", bundle / ORIGINAL_CONFIGS_DIRECTORY, shutil.copytree)
    with tempfile.TemporaryDirectory() as work_directory, stage_bundle(bundle, bundle, Path(work_directory)):
        return is_outdated


def write_trained_bundle(
    *,
    run_directory: RunDirectory,
    networks: dict[str, nn.Module],
    cohort: Cohort,
    selection: BestModelHandler | None = None,
    remarks: str = "",
    warning: str = "",
    modality: str | None = None,
) -> None:
    """`networks` become `models/NAME.pt`. The bundle contains no scan name or path.

    `remarks` and `warning` are added to its description, and `warning` is printed whenever the model is used.
    """
    if not is_main_process():
        return
    parser = get_running_workflow().parser
    summary = " ".join(filter(None, (_summarize_run(cohort, selection), remarks, warning and f"WARNING: {warning}")))
    with stage_bundle(Path(parser["bundle_root"]), run_directory.bundle, run_directory.work) as bundle:
        configs = {name: read_config(bundle, name) for name in ("train", "inference", "evaluate", "metadata")}
        for path in list(bundle.glob("*/*")):  # the weights, documents and overlays of the source do not apply
            if path.name != "logging.conf":
                (shutil.rmtree if path.is_dir() else Path.unlink)(path)
        for name, network in networks.items():
            save_weights(network, bundle / "models" / f"{name}.pt")
        inherited = bundle_files.read_trained_on(parser["initial_weights"]) if parser.get("initial_weights") else ()
        bundle_files.write_trained_on([*cohort.fingerprints, *inherited], bundle)

        default_paths = {"bundle_root": ".", "output_dir": "runs/retrained"}
        configs["train"] |= get_training_settings() | {k: default_paths.get(k) for k in PATH_SETTINGS if k in parser}
        model = {"targets": cohort.targets, "grid": {"_target_": parser["grid::_target_"], **asdict(cohort.grid)}}
        model |= {name: _resolve_item(parser, name) for name in ("to_masks", "network_def")}
        configs["inference"] |= model | {k: _resolve_item(parser, k) for k in networks if k in configs["inference"]}
        configs["evaluate"] |= model
        metadata = configs["metadata"]
        metadata |= parser.get("method", {}) | {
            "description": summary,
            "warning": warning,
            "data_source": "see docs/README.md",
            "monai_version": monai.__version__,
            "pytorch_version": torch.__version__.split("+")[0],
            "numpy_version": np.__version__,
            "required_packages_version": {"octaseg": __version__},
        }
        if modality:
            metadata["network_data_format"]["inputs"]["image"]["modality"] = modality
        set_output_metadata(metadata, cohort.targets)
        for name, config in configs.items():
            write_config(config, bundle, name)
        text = f"{summary}\n\nAll settings are in `configs/train.json`. {SHARING_NOTICE}"
        bundle_files.prepend_to_model_card(bundle, f"# {metadata['name']}, retrained\n\n{text}")
    print(f"{summary}\nThe new bundle is {run_directory.bundle}", file=sys.stderr)


def set_output_metadata(metadata: dict[str, Any], targets: Sequence[str]) -> None:
    """Describe the network's logits, a channel for each target, and the label map that postprocessing makes."""
    label_values = get_label_values(ToMasks(targets=targets).outputs)
    label_names = {"0": "background"} | {str(value): name for name, value in label_values.items()}
    if label_values.keys() >= set(VESSEL_TARGETS):
        label_names[str(label_values[VESSEL])] = "capillary"
    tensors = metadata["network_data_format"]
    image, logits = tensors["inputs"]["image"], tensors["outputs"]["pred"]
    image["spatial_shape"] = logits["spatial_shape"] = ["16*n", "16*p"]  # one variable would require a square
    logits |= {"format": "classes", "modality": image["modality"], "num_channels": len(targets)}
    logits["channel_def"] = {str(index): name for index, name in enumerate(targets)}
    label_map = {"format": "segmentation", "num_channels": 1, "spatial_shape": ["*", "*"], "dtype": "uint8"}
    label_map |= {"value_range": [0, max(label_values.values())], "channel_def": label_names}
    tensors["post_processed_outputs"] = {"pred": logits | label_map}


def _resolve_item(parser: ConfigParser, item_id: str) -> Any:
    """A config item with its references and expressions replaced by their values."""
    item = parser[item_id]
    if isinstance(item, dict):
        return {key: _resolve_item(parser, f"{item_id}::{key}") for key in item}
    if isinstance(item, str) and item.startswith("@"):
        return _resolve_item(parser, item[1:])
    return parser.get_parsed_content(item_id) if isinstance(item, str) and item.startswith("$") else item


def _summarize_run(cohort: Cohort, selection: BestModelHandler | None) -> str:
    text = f"Segments {', '.join(cohort.targets)}. Trained on {format_scan_count([e.record for e in cohort.train])}"
    if selection is None or not cohort.validation:
        return f"{text}, with no validation: the weights are those of the last step."
    scores = ", ".join(f"{name} {value:.3f}" for name, value in selection.best["metrics"].items())
    text += f"; the weights are those of step {selection.best['step']}."
    return f"{text} On the {len(cohort.validation)} validation scans: {scores}."


def write_adapted_bundle(
    *,
    run_directory: RunDirectory,
    network: nn.Module,
    cohort: DomainCohort,
    validator: CollapseValidator,
    modality: str | None = None,
    translator: nn.Module | None = None,
) -> None:
    """`translator` can synthesize training scans, so it is saved in the work directory and not in the bundle."""
    if translator is not None:
        save_weights(translator, run_directory.work / TRANSLATOR_FILE)
    options: dict[str, Any] = {"modality": modality or cohort.modality}
    if metrics := validator.state.metrics:
        options["remarks"] = (
            f"{len(cohort.target)} of the scans were unlabelled target scans. On {len(validator.records)} of those, "
            f"the density ratio is {metrics['density_ratio']:.2f} and the contrast {metrics['contrast']:.2f}."
        )
        if reason := get_collapse_reason(**metrics):
            options["warning"] = f"its training COLLAPSED: {reason}. Do not use it; retrain with more steps or scans."
    write_trained_bundle(run_directory=run_directory, networks={"model": network}, cohort=cohort, **options)


def write_fine_tuned_bundle(
    *,
    run_directory: RunDirectory,
    network: nn.Module,
    cohort: Cohort,
    comparison: FineTuningComparison,
    to_masks: ToMasks,
    bundle_root: Path,
    in_place: bool = False,
) -> None:
    """Copy `bundle_root` with the new weights or, with `in_place`, update it unless the validation Dice decreased."""
    if not is_main_process():
        return
    scan_count = format_scan_count([example.record for example in cohort.train if example.has_labels])
    summary = f"Fine-tuned for {', '.join(cohort.targets)} on the labels of {scan_count}. {comparison.format_summary()}"
    warning = "fine-tuning made its Dice on the validation scans worse." if comparison.is_worse else ""
    print(summary + (warning and f"\nWARNING: {warning} Use the previous weights, or add labels."), file=sys.stderr)
    if in_place and warning:
        print("The bundle keeps its weights.", file=sys.stderr)
        return
    if in_place:
        _create_backup(bundle_root, bundle_root / ORIGINAL_BUNDLE_DIRECTORY, copy_bundle)
    with stage_bundle(bundle_root, bundle_root if in_place else run_directory.bundle, run_directory.work) as bundle:
        save_weights(network, bundle / MODEL_FILE)
        (bundle / CVAE_FILE).unlink(missing_ok=True)  # it decodes the conditioning of the previous weights
        bundle_files.write_trained_on([*bundle_files.read_trained_on(bundle), *cohort.fingerprints], bundle)
        metadata = read_config(bundle, "metadata")
        name = metadata["name"].removesuffix(" (fine-tuned)") + " (fine-tuned)"
        warnings = " ".join(filter(None, (metadata.get("warning"), warning)))
        write_config(metadata | {"name": name, "description": summary, "warning": warnings}, bundle, "metadata")
        note = "Any text below describes the model before fine-tuning, and its metrics no longer apply."
        bundle_files.prepend_to_model_card(bundle, f"# {name}\n\n{summary}\n\n{SHARING_NOTICE} {note}")
        if not in_place:
            for config_name in ("inference", "evaluate"):
                config = read_config(bundle, config_name)
                config["to_masks"]["large_vessel_min_area"] = to_masks.large_vessel_min_area
                write_config(config, bundle, config_name)
            defaults, settings = ConfigParser.load_config_file(FINE_TUNING_CONFIG), get_training_settings()
            write_config({key: settings.get(key, defaults[key]) for key in defaults}, bundle, FINE_TUNING_CONFIG.stem)
    if in_place:
        (bundle_root / MODEL_FILE).with_suffix(".ts").unlink(missing_ok=True)  # MONAI Deploy prefers it to the weights
        print(f"The bundle was updated. Its original is in {bundle_root / ORIGINAL_BUNDLE_DIRECTORY}", file=sys.stderr)
    else:
        print(f"The new bundle is {run_directory.bundle}", file=sys.stderr)
