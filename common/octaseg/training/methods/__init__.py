"""The protocol between `StepTrainer` and a training method. Each module of this package implements it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn
from torch.optim import Optimizer

Crops = dict[str, Any]  # collated crops: `image` and, where they apply, `label`, `weight`, `scanner` and others
Batch = dict[str, Crops]
Losses = dict[str, Tensor]


@dataclass(frozen=True)
class Update:
    """One optimizer step. The sum of `losses` is backpropagated to the parameters of `optimizer` and no others."""

    losses: Losses
    optimizer: Optimizer | None = None  # None selects the config's `optimizer`, which `lr_scheduler` controls
    learning_rate_factor: float = 1.0  # multiplies the initial learning rate of an explicit `optimizer`


class Method(nn.Module):
    """Trains `network`. All mutable state must be in `state_dict()` or in an optimizer, so that a run can resume.

    A method with one optimizer implements `forward(batch, progress)`, which returns named loss terms. A method with
    several overrides `generate_updates`.
    """

    def __init__(self, *, network: nn.Module) -> None:
        super().__init__()
        self.network = network
        self.preview_images: dict[str, Tensor] = {}  # logged to TensorBoard after each epoch

    def generate_updates(self, batch: Batch, step: int, progress: float) -> Iterator[Update]:
        """Each update is applied before the next is computed. `step` counts from 1; `progress` ends at 1."""
        yield Update(self(batch, progress))

    def store_preview(self, crops: Crops, logits: Tensor) -> None:
        self.preview_images |= {"scan": crops["image"], "label": crops["label"]}
        self.preview_images["prediction"] = logits.detach().sigmoid()
