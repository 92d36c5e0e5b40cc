"""The protocol that the OpenCV runtime and PyTorch both implement."""

from collections.abc import Sequence
from concurrent.futures import Executor
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Protocol

# Starts as `image` (a path or a Scan) and optionally `record`. Preprocessing adds `scan` and replaces `image` by the
# network's input, prediction adds `pred` (logits), and postprocessing adds `masks` and `logits` on the scan's grid.
Sample = dict[str, Any]


class ProcessGroup:
    """The processes that share a run. This base class is the single-process case."""

    rank, size = 0, 1

    def gather(self, value: Any) -> list[Any]:
        return [value]


class Backend(Protocol):
    @property
    def process_group(self) -> ProcessGroup:
        return ProcessGroup()

    @property
    def uses_batches(self) -> bool:
        """False on a CPU, where a batch gains little and its rounding would make a mask depend on the other scans."""
        return False

    def preprocess(self, sample: Sample) -> Sample: ...

    def predict(self, samples: Sequence[Sample]) -> None: ...

    def postprocess(self, sample: Sample) -> Sample: ...

    def create_executor(self) -> AbstractContextManager[Executor]:
        """A worker per core, each limited to one thread: for a small network this beats parallelising each layer."""

    def use_all_threads(self) -> AbstractContextManager[Any]:
        """Lift that limit for the calling thread. The workers must be idle."""
        return nullcontext()

    def __call__(self, sample: Sample) -> Sample:
        """Run all steps on one sample."""
        sample = self.preprocess(sample)
        self.predict([sample])
        return self.postprocess(sample)


def get_scanner_name(sample: Sample) -> str:
    return sample["record"].scanner if "record" in sample else ""
