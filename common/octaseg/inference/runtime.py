"""The runtime backend: an exported network on OpenCV's `dnn` module, with no PyTorch."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager

import cv2
import numpy as np

from ..core.arrays import Pixels
from ..core.scan import Scan
from ..io.reader import read_scan
from .backend import Backend, Sample, get_scanner_name
from .specification import ModelSpecification


class OnnxNetwork:
    """Thread-safe: a `cv2.dnn.Net` holds its activations, so concurrent calls each borrow an instance."""

    def __init__(self, graph: bytes) -> None:
        self._graph = np.frombuffer(graph, np.uint8)
        self._idle_networks: list[cv2.dnn.Net] = []

    def __call__(self, images: Pixels) -> Pixels:
        try:
            network = self._idle_networks.pop()
        except IndexError:
            network = cv2.dnn.readNetFromONNX(self._graph)
        network.setInput(np.ascontiguousarray(images, np.float32))
        logits = np.asarray(network.forward(), np.float32)
        self._idle_networks.append(network)
        return logits


class RuntimeSegmenter(Backend):
    def __init__(self, specification: ModelSpecification) -> None:
        self.specification = specification
        self._networks = {scanner: OnnxNetwork(graph) for scanner, graph in specification.graphs.items()}
        self._thread_count = _get_thread_count()

    def preprocess(self, sample: Sample) -> Sample:
        scan = sample["image"] if isinstance(sample["image"], Scan) else read_scan(sample["record"])
        return sample | {"scan": scan, "image": self.specification.grid.resample(scan)[None]}

    def predict(self, samples: Sequence[Sample]) -> None:
        for sample in samples:
            network = self._networks.get(get_scanner_name(sample).casefold(), self._networks[""])
            sample["pred"] = self.specification.tiling.predict(sample["image"][None], network, np)[0]

    def postprocess(self, sample: Sample) -> Sample:
        return self.specification.to_masks.apply(sample, sample["pred"])

    @contextmanager
    def create_executor(self) -> Iterator[ThreadPoolExecutor]:
        with _set_opencv_threads(1), ThreadPoolExecutor(self._thread_count) as executor:
            yield executor

    def use_all_threads(self) -> AbstractContextManager[None]:
        return _set_opencv_threads(self._thread_count)


def _get_thread_count() -> int:
    """OpenCV's default follows the process's CPU affinity and quota."""
    requested_count = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, int(requested_count) if requested_count.isdecimal() else cv2.getNumThreads())


@contextmanager
def _set_opencv_threads(thread_count: int) -> Iterator[None]:
    previous_count = cv2.getNumThreads()
    cv2.setNumThreads(thread_count)
    try:
        yield
    finally:
        cv2.setNumThreads(previous_count)
