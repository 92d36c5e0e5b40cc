"""The check network on OpenCV's `dnn` module."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from ..core.arrays import Pixels
from ..core.orientation import orient_array, restore_pixel_order
from .network_io import CLASSES, MAP_NAMES, OUTPUT_NAMES, SEVERITIES, compute_input_channels

MODEL_PATH = Path(__file__).with_name("scan_check.onnx")


@dataclass(frozen=True, kw_only=True)
class Prediction:
    class_probabilities: dict[str, float]  # by CLASSES
    fov_mm: float  # the side of a square of the field's area
    fov_error: float  # the expected absolute error of log(fov_mm)
    fovea_probability: float
    severities: dict[str, float]  # by SEVERITIES
    maps: dict[str, Pixels]  # probabilities, by MAP_NAMES


class CheckModel:
    """Thread-safe: a `cv2.dnn.Net` holds its activations, so concurrent calls each borrow an instance."""

    def __init__(self, graph: bytes) -> None:
        self._graph = np.frombuffer(graph, np.uint8)
        self._idle_networks: list[cv2.dnn.Net] = []

    def predict(self, image: Pixels, *, orientations: Sequence[int] = (0,)) -> Prediction:
        """`image` is from `resample_field`. The logits are averaged over its `orientations`."""
        try:
            network = self._idle_networks.pop()
        except IndexError:
            network = cv2.dnn.readNetFromONNX(self._graph)
        channels, vectors, map_stacks = compute_input_channels(image).transpose(1, 2, 0), [], []
        for orientation in orientations:
            network.setInput(np.ascontiguousarray(orient_array(channels, orientation).transpose(2, 0, 1)[None]))
            vector, maps = (np.array(output, np.float32) for output in network.forward(["vector", "maps"]))
            vectors.append(vector)
            map_stacks.append(restore_pixel_order(maps[0].transpose(1, 2, 0), orientation).transpose(2, 0, 1))
        self._idle_networks.append(network)
        vector, maps = np.mean(vectors, axis=0), np.ascontiguousarray(np.mean(map_stacks, axis=0))
        outputs = dict(zip(OUTPUT_NAMES, vector.ravel().tolist(), strict=True))
        class_logits = vector.ravel()[: len(CLASSES)]
        odds = np.exp(class_logits - class_logits.max())
        return Prediction(
            class_probabilities=dict(zip(CLASSES, (odds / odds.sum()).tolist(), strict=True)),
            fov_mm=float(np.exp(outputs["log_fov"])),
            fov_error=float(np.exp(outputs["log_fov_error"])),
            fovea_probability=float(_apply_sigmoid(outputs["fovea"])),
            severities={name: float(_apply_sigmoid(outputs[f"{name}_severity"])) for name in SEVERITIES},
            maps=dict(zip(MAP_NAMES, _apply_sigmoid(maps), strict=True)),
        )


@cache
def load_check_model() -> CheckModel:
    return CheckModel(MODEL_PATH.read_bytes())


def _apply_sigmoid(logits: Pixels | float) -> Pixels:
    return 0.5 + 0.5 * np.tanh(np.asarray(logits, np.float32) / 2)
