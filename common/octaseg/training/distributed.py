"""Distributed training under `torchrun`, through Ignite. With one process, these functions have no effect."""

import atexit
import os
from collections.abc import Sequence
from datetime import timedelta
from typing import Any, cast

import ignite.distributed as idist
import torch
from torch import Tensor, nn

# The other processes wait while the main process registers repeats. If it fails, torchrun terminates them.
PROCESS_GROUP_TIMEOUT = timedelta(days=1)


def initialize_process_group() -> None:
    """If GPUs are available, each process uses one."""
    if int(os.environ.get("WORLD_SIZE", "1")) > 1 and idist.get_world_size() == 1:
        idist.initialize("nccl" if torch.cuda.is_available() else "gloo", timeout=PROCESS_GROUP_TIMEOUT)
        atexit.register(idist.finalize)


def is_main_process() -> bool:
    """Only the main process writes shared files."""
    return idist.get_rank() == 0


def gather_objects(value: Any) -> list[Any]:
    """The `value` (a dictionary or tuple) of each process, in rank order."""
    return cast(list[Any], idist.all_gather(value))


def get_global_batch_index(step: int) -> int:
    """A batch index, from 1, that is unique across steps and processes."""
    return (step - 1) * idist.get_world_size() + idist.get_rank() + 1


def average_gradients(parameters: Sequence[Tensor]) -> None:
    """DistributedDataParallel requires one forward pass per update, which adversarial methods violate.

    A parameter that no process used, such as an absent scanner's stem, keeps the gradient None.
    """
    if idist.get_world_size() == 1:
        return
    gradients = [(torch.zeros_like(p) if p.grad is None else p.grad).flatten() for p in parameters]
    gradients.append(gradients[0].new_tensor([p.grad is not None for p in parameters]))
    total = torch.as_tensor(idist.all_reduce(torch.cat(gradients)))
    *means, usage_fractions = (total / idist.get_world_size()).split([len(gradient) for gradient in gradients])
    for parameter, mean, usage_fraction in zip(parameters, means, usage_fractions.tolist(), strict=True):
        if usage_fraction:
            parameter.grad = torch.empty_like(parameter).copy_(mean.view(parameter.shape))  # in the parameter's layout


def broadcast_buffers(module: nn.Module) -> None:
    """Copy the batch statistics of the main process to all others, as DistributedDataParallel does."""
    if idist.get_world_size() == 1:
        return
    for dtype in dict.fromkeys(buffer.dtype for buffer in module.buffers()):
        buffers = [buffer for buffer in module.buffers() if buffer.dtype == dtype]
        flat_values = torch.as_tensor(idist.broadcast(torch.cat([buffer.flatten() for buffer in buffers])))
        for buffer, values in zip(buffers, flat_values.split([buffer.numel() for buffer in buffers]), strict=True):
            buffer.copy_(values.view(buffer.shape))
