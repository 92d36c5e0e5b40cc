"""The training engine of all methods."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import torch
from ignite.engine import Events
from monai.engines import Trainer

from ..core.errors import UserError
from .distributed import average_gradients, broadcast_buffers, get_global_batch_index
from .methods import Batch, Method, Update


class BatchSource(Protocol):
    """The tensors of a batch may be on any device. An optional `seed` attribute also seeds PyTorch in each step."""

    def __getitem__(self, step: int) -> Mapping[str, Any]: ...


class StepTrainer(Trainer):
    """Applies the updates of `objective` for `max_steps` steps. An epoch is the interval between two validations.

    With `mixed_precision`, forward passes run in bfloat16 if the device supports it; the weights stay in float32.
    In a distributed run, each process takes a complete batch and the gradients are averaged.
    """

    def __init__(
        self,
        *,
        objective: Method,
        batches: BatchSource,
        max_steps: int,
        epoch_length: int,
        device: torch.device | str,
        optimizer: torch.optim.Optimizer | None = None,
        selection: Any = None,  # a `BestModelHandler`; without one, the last weights are kept
        max_epochs: int | None = None,
        mixed_precision: bool = True,
        train_handlers: Sequence[Any] = (),
    ) -> None:
        if not list(objective.parameters()):
            raise UserError("this method needs no training; put its overlay after inference.json or evaluate.json")
        device = torch.device(device)
        self.objective: Method = objective.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.batches, self.optimizer = batches, optimizer
        self.max_steps = max_epochs * epoch_length if max_epochs else max_steps
        self.use_bfloat16 = mixed_precision and _supports_bfloat16(device)
        super().__init__(
            device=device,
            max_epochs=math.ceil(self.max_steps / epoch_length),
            data_loader=range(epoch_length),
            decollate=False,
            handlers=[selection, *train_handlers] if selection else train_handlers,
        )
        self.logger.disabled = True  # it would log a UserError a second time
        self.add_event_handler(Events.ITERATION_COMPLETED(once=self.max_steps), lambda: self.terminate_epoch())

    def _iteration(self, engine: Any, batchdata: Any) -> dict[str, float]:
        step, device = self.state.iteration, self.state.device
        batch_index = get_global_batch_index(step)
        torch.manual_seed(getattr(self.batches, "seed", 0) * 2**32 + batch_index)  # so checkpoints need no RNG state
        batch: Batch = _move_to_device(self.batches[batch_index], device)
        updates = self.objective.train().generate_updates(batch, step, step / self.max_steps)
        metrics = {"loss": 0.0}
        while True:
            # Entered once per update, because autocast caches casts of weights that the update changes.
            with torch.autocast(device.type, dtype=torch.bfloat16, enabled=self.use_bfloat16):
                update = next(updates, None)
            if update is None:
                broadcast_buffers(self.objective)
                return metrics
            loss_values = self._run_optimizer_step(update)
            metrics |= loss_values | {"loss": metrics["loss"] + sum(loss_values.values())}

    def _run_optimizer_step(self, update: Update) -> dict[str, float]:
        losses = torch.stack(list(update.losses.values()))
        values = losses.tolist()  # the only device synchronization of an update
        if not math.isfinite(total := sum(values)):
            raise UserError(f"the loss became {total} at step {self.state.iteration}; try a lower learning_rate")
        if (optimizer := update.optimizer or self.optimizer) is None:
            raise UserError(f"{type(self.objective).__name__} requires the trainer's optimizer argument")
        if update.optimizer:
            for group in optimizer.param_groups:
                group["lr"] = optimizer.defaults["lr"] * update.learning_rate_factor
        optimizer.zero_grad()
        parameters = [p for group in optimizer.param_groups for p in group["params"] if p.requires_grad]
        losses.sum().backward(inputs=parameters)
        average_gradients(parameters)
        optimizer.step()
        return dict(zip(update.losses, values, strict=True))


def _move_to_device(value: Any, device: torch.device) -> Any:
    if isinstance(value, Mapping):
        return {key: _move_to_device(item, device) for key, item in value.items()}
    if isinstance(value, torch.Tensor):
        return value.to(device, memory_format=torch.channels_last if value.ndim == 4 else torch.preserve_format)
    return value


def _supports_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
