"""What the runtime backend needs from a bundle, read from `inference.json` and the export without MONAI."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from ..core.errors import UserError
from ..core.stored_json import read_json_model
from ..io.bundle_files import EXPORT_FILE, MODEL_FILE, compute_weights_digest, read_config, replace_target_package
from ..transforms import ModelGrid, ToMasks
from .tiling import Tiling

# The runtime backend performs exactly these steps, so a config that wires others runs through MONAI.
STANDARD_STEPS = {
    "network": {
        "_target_": "octaseg.bundle.load_network",
        **{"network": "@network_def", "bundle_root": "@bundle_root", "device": "@device"},
    },
    "preprocessing": {
        "_target_": "Compose",
        "transforms": [
            {"_target_": "octaseg.transforms.ReadScand", "keys": "image"},
            {"_target_": "octaseg.transforms.ToModelGridd", "keys": "image", "grid": "@grid"},
        ],
    },
    "postprocessing": {
        "_target_": "Compose",
        "transforms": [
            {"_target_": "octaseg.transforms.ToMasksd", "keys": "pred", "to_masks": "@to_masks"},
            {"_target_": "octaseg.transforms.LabelMapd", "keys": "pred"},
        ],
    },
    "segmenter": {
        "_target_": "octaseg.inference.Segmenter",
        **{key: f"@{key}" for key in ("network", "preprocessing", "inferer", "postprocessing", "device")},
    },
}
FLIP_AVERAGING_INFERER = "octaseg.inference.FlipAveragingInferer"


class UnsupportedByRuntime(UserError):
    """The bundle, as configured, runs only through PyTorch."""


class ExportedGraph(BaseModel):
    file_name: str
    sha256: str


class ExportManifest(BaseModel):
    """Identifies the weights and the network that were exported, so that a stale export is never run."""

    format_version: Literal[1] = 1
    weights_sha256: str
    network_def: dict[str, Any]
    graphs: dict[str, ExportedGraph]  # by scanner name; the empty name is the shared stem


@dataclass(frozen=True, kw_only=True)
class ModelSpecification:
    config: dict[str, Any]
    weights_sha256: str
    grid: ModelGrid
    tiling: Tiling
    to_masks: ToMasks
    graphs: dict[str, bytes]  # ONNX, by scanner name


def read_specification(bundle: Path, *, overlays: Sequence[str] = (), **settings: Any) -> ModelSpecification:
    config = read_inference_config(bundle, overlays=overlays, **settings)
    for key, step in STANDARD_STEPS.items():
        if config.get(key) != step:
            raise UnsupportedByRuntime(f"its `{key}` is not the standard one")
    if config["device"] not in ("cpu", {"_target_": "octaseg.bundle.pick_device"}) or config["bundle_root"] != ".":
        raise UnsupportedByRuntime("`device` or `bundle_root` is set")
    manifest = _read_current_export(bundle, config)
    average_flips = config["inferer"].get("_target_") == FLIP_AVERAGING_INFERER
    inferer_target = FLIP_AVERAGING_INFERER if average_flips else "octaseg.inference.ScanInferer"
    return ModelSpecification(
        config=config,
        weights_sha256=manifest.weights_sha256,
        grid=ModelGrid(**get_arguments(config, "grid", "octaseg.transforms.ModelGrid")),
        tiling=Tiling(**get_arguments(config, "inferer", inferer_target), average_flips=average_flips),
        to_masks=ToMasks(**get_arguments(config, "to_masks", "octaseg.transforms.ToMasks")),
        graphs={scanner: _read_graph(bundle, graph) for scanner, graph in manifest.graphs.items()},
    )


def read_inference_config(bundle: Path, *, overlays: Sequence[str] = (), **settings: Any) -> dict[str, Any]:
    """`inference.json` with `overlays` and `settings` applied."""
    config = read_config(bundle, "inference")
    overrides = [item for name in overlays for item in read_config(bundle, name).items()]
    for key, value in [*overrides, *settings.items()]:
        *parent_keys, last_key = re.split("#|::", key)
        parent: Any = config
        for parent_key in parent_keys:
            parent = parent.get(parent_key)
            if not isinstance(parent, dict):
                raise UnsupportedByRuntime(f"`{key}` is not a nested setting")
        if key.startswith("+"):
            raise UnsupportedByRuntime(f"`{key}` uses MONAI's merge syntax")
        parent[last_key] = value
    return replace_target_package(config, "octaseg")


def get_arguments(config: Mapping[str, Any], key: str, expected_target: str) -> dict[str, Any]:
    """The constructor arguments of the component `key`."""
    component = resolve_references(config, config.get(key))
    if not isinstance(component, dict) or component.pop("_target_", None) != expected_target:
        raise UnsupportedByRuntime(f"its `{key}` is not {expected_target}")
    if any(name.startswith("_") or isinstance(value, dict) for name, value in component.items()):
        raise UnsupportedByRuntime(f"its `{key}` has a nested component or a MONAI directive")
    return component


def resolve_references(config: Mapping[str, Any], value: Any) -> Any:
    """A copy of `value` with each `@key` replaced by that top-level setting."""
    if isinstance(value, dict):
        return {key: resolve_references(config, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [resolve_references(config, item) for item in value]
    if not (isinstance(value, str) and value.startswith(("@", "$", "%"))):
        return value
    if value[0] != "@" or value[1:] not in config:
        raise UnsupportedByRuntime(f"only MONAI can evaluate `{value}`")
    return resolve_references(config, config[value[1:]])


def _read_current_export(bundle: Path, config: Mapping[str, Any]) -> ExportManifest:
    if not ((bundle / EXPORT_FILE).is_file() and (bundle / MODEL_FILE).is_file()):
        raise UnsupportedByRuntime("it has no exported model; `octaseg export` writes one")
    manifest = read_json_model(bundle / EXPORT_FILE, ExportManifest)
    if manifest.network_def != resolve_references(config, config["network_def"]):
        raise UnsupportedByRuntime("its `network_def` is not the exported one")
    if manifest.weights_sha256 != compute_weights_digest(bundle):
        raise UnsupportedByRuntime("its weights changed after the export; `octaseg export` updates it")
    return manifest


def _read_graph(bundle: Path, graph: ExportedGraph) -> bytes:
    path = (bundle / EXPORT_FILE).with_name(graph.file_name)
    if not path.is_file() or hashlib.sha256(content := path.read_bytes()).hexdigest() != graph.sha256:
        raise UnsupportedByRuntime(f"{path.name} is missing or corrupt; `octaseg export` rewrites it")
    return content
