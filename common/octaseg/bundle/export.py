"""Exporting a bundle's network to ONNX for the runtime backend."""

import copy
import hashlib
import io
import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.bundle import ConfigParser

from ..core.atomic import write_atomically
from ..core.errors import UserError
from ..core.stored_json import write_json_model
from ..inference.runtime import OnnxNetwork
from ..inference.specification import ExportedGraph, ExportManifest, read_inference_config, resolve_references
from ..io.bundle_files import EXPORT_FILE, MODEL_FILE, compute_weights_digest, replace_target_package
from ..networks.stems import get_routing_arguments
from ..training.storage import load_weights
from .vendoring import PACKAGE_NAME

OPSET_VERSION = 17
TRACE_SHAPE, VERIFICATION_SHAPE = (1, 1, 64, 64), (1, 1, 80, 112)  # they differ, to detect a size that was frozen
RELATIVE_TOLERANCE = 1e-4  # of the largest logit


def export_runtime_model(bundle: Path) -> bool:
    """Write `models/runtime` and return True or, for a network that cannot be exported, print why and return False."""
    config = read_inference_config(bundle)
    manifest_path = bundle / EXPORT_FILE
    with torch.random.fork_rng(devices=[]):
        network = ConfigParser(replace_target_package(config, PACKAGE_NAME)).get_parsed_content("network_def")
    load_weights(network, bundle / MODEL_FILE).eval()
    for path in [manifest_path, *manifest_path.parent.glob("stem_*.onnx")]:
        path.unlink(missing_ok=True)
    try:
        network_def = resolve_references(config, config["network_def"])
        graphs = {scanner: _export_graph(network, scanner) for scanner in ("", *getattr(network, "scanners", ()))}
    except Exception as error:  # the exporter and OpenCV raise many types, and a finished training must not be lost
        cause = str(error).strip().partition("\n")[0]
        print(f"No exported model was written ({cause}); this bundle runs only through PyTorch.", file=sys.stderr)
        return False
    entries = {}
    for stem_index, (scanner, graph) in enumerate(graphs.items()):
        entries[scanner] = ExportedGraph(file_name=f"stem_{stem_index}.onnx", sha256=hashlib.sha256(graph).hexdigest())
        with write_atomically(manifest_path.with_name(entries[scanner].file_name)) as temporary_path:
            temporary_path.write_bytes(graph)
    manifest = ExportManifest(weights_sha256=compute_weights_digest(bundle), network_def=network_def, graphs=entries)
    write_json_model(manifest, manifest_path)
    return True


@torch.no_grad()
def _export_graph(network: Any, scanner: str) -> bytes:
    """The network with the stem of `scanner` in place of the shared one, verified against PyTorch."""
    routing_arguments, traced_network = get_routing_arguments(network, [scanner]), copy.deepcopy(network)
    if scanner:
        traced_network.stems[0] = traced_network.stems[int(routing_arguments[0])]
    buffer: Any = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # the verification below covers what the tracer warns about
        torch.onnx.export(
            traced_network,
            (torch.ones(TRACE_SHAPE),),
            buffer,
            input_names=["image"],
            output_names=["logits"],
            dynamic_axes={"image": [2, 3], "logits": [2, 3]},
            opset_version=OPSET_VERSION,
            dynamo=False,  # the tracing exporter is ten times faster
        )
    image = 2 * np.random.default_rng(0).random(VERIFICATION_SHAPE, np.float32)
    expected = network(torch.from_numpy(image), *routing_arguments).numpy()
    actual = OnnxNetwork(buffer.getvalue())(image)
    tolerance = RELATIVE_TOLERANCE * max(1.0, float(np.abs(expected).max()))
    if actual.shape != expected.shape or not np.allclose(actual, expected, rtol=0, atol=tolerance):
        raise UserError("the exported network's output differs from PyTorch's")
    return buffer.getvalue()
