"""The PyTorch backend, which runs the components of a MONAI config."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, cast

import ignite.distributed as idist
import torch
from monai.inferers import Inferer
from monai.networks import eval_mode
from torch import Tensor, nn

from ..networks.stems import get_routing_arguments
from .backend import Backend, ProcessGroup, Sample, get_scanner_name

GPU_BATCH_PIXEL_COUNT = 2_000_000


class TorchProcessGroup(ProcessGroup):
    """The processes of `torchrun`."""

    def __init__(self) -> None:
        self.rank, self.size = idist.get_rank(), idist.get_world_size()

    def gather(self, value: Any) -> list[Any]:
        return cast(list[Any], idist.all_gather(value))


@dataclass(frozen=True, kw_only=True)
class Segmenter(Backend):
    network: nn.Module
    preprocessing: Callable[[Sample], Any]
    inferer: Inferer
    postprocessing: Callable[[Sample], Any]
    device: str = "cpu"

    @property
    def process_group(self) -> ProcessGroup:
        return TorchProcessGroup()

    @property
    def uses_batches(self) -> bool:
        return torch.device(self.device).type != "cpu"

    def preprocess(self, sample: Sample) -> Sample:
        return self.preprocessing(sample)

    def postprocess(self, sample: Sample) -> Sample:
        return self.postprocessing(sample)

    def predict(self, samples: Sequence[Sample]) -> None:
        samples_by_shape = defaultdict(list)
        for sample in samples:
            samples_by_shape[sample["image"].shape].append(sample)
        for shape, group in samples_by_shape.items():
            batch_size = max(1, GPU_BATCH_PIXEL_COUNT // shape.numel()) if self.uses_batches else 1
            for start in range(0, len(group), batch_size):
                self._predict_batch(group[start : start + batch_size])

    def get_routing_arguments(self, samples: Sequence[Sample]) -> list[Tensor]:
        """The extra argument of a network with per-scanner stems: the stem index of each sample."""
        return get_routing_arguments(self.network, [get_scanner_name(sample) for sample in samples])

    @contextmanager
    def create_executor(self) -> Iterator[ThreadPoolExecutor]:
        thread_count = torch.get_num_threads()
        try:
            with eval_mode(self.network), ThreadPoolExecutor(thread_count, initializer=_limit_threads) as executor:
                yield executor
        finally:
            torch.set_num_threads(thread_count)  # threads that start later would inherit the workers' limit

    @torch.inference_mode()
    def _predict_batch(self, batch: Sequence[Sample]) -> None:
        images = torch.stack([sample["image"].as_subclass(Tensor) for sample in batch]).to(self.device)
        # Published numbers must not depend on the processor, and recent GPUs default to TF32 convolutions.
        # The flags are global, so the worker threads of a CPU run do not set them.
        full_precision = torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False)
        with full_precision if images.is_cuda else nullcontext():
            batch_logits = self.inferer(images, self.network, *self.get_routing_arguments(batch))
        for sample, logits in zip(batch, batch_logits.cpu(), strict=True):
            sample["pred"] = logits


def _limit_threads() -> None:
    torch.get_num_threads()  # a thread's first call copies the global setting, which would override its own
    torch.set_num_threads(1)
