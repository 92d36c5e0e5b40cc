"""The base class of the domain adaptation methods, which have several phases and optimizers."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from ...core.errors import UserError
from ..losses import compute_segmentation_loss
from ..optimizers import Muon
from . import Batch, Crops, Method, Update

WARMUP_FRACTION = 0.05


@dataclass(frozen=True)
class PhaseState:
    name: str
    step: int  # within the phase, from 0
    progress: float  # within the phase, between 0 and 1


class PhaseSchedule:
    """Consecutive phases with the given `fractions` of `max_steps`; `last_phase` has the remaining steps."""

    def __init__(self, max_steps: int, *, last_phase: str, **fractions: float) -> None:
        if min(fractions.values(), default=0) < 0 or sum(fractions.values()) >= 1:
            names = " and ".join(f"{name}_share" for name in fractions)
            raise UserError(f"{names} must be at least 0, with a sum below 1")
        self.lengths = {name: int(fraction * max_steps) for name, fraction in fractions.items()}
        self.pretraining_step_count = sum(self.lengths.values())
        self.lengths[last_phase] = max_steps - self.pretraining_step_count

    def get_phase(self, step: int) -> PhaseState:
        """`step` counts from 1."""
        for name, length in self.lengths.items():
            if step <= length:
                return PhaseState(name, step - 1, (step - 0.5) / length)
            step -= length
        raise UserError("set the training length of this method with max_steps, not max_epochs")


class Optimizers(dict[str, torch.optim.Optimizer]):
    """Named optimizers, stored as one component of a checkpoint."""

    def state_dict(self) -> dict[str, Any]:
        return {name: optimizer.state_dict() for name, optimizer in self.items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, optimizer in self.items():
            optimizer.load_state_dict(state[name])


def build_adam(parameters: Iterable[nn.Parameter], learning_rate: float, **options: Any) -> torch.optim.Optimizer:
    return torch.optim.Adam(parameters, lr=learning_rate, fused=True, **options)


class AdaptationMethod(Method):
    """Used directly, it trains on the source domain only: the source-only baseline, or the oracle on target labels.

    Segmenters minimize the Dice loss plus `cross_entropy_weight` times the cross-entropy, with Adam or `muon`. With
    `anneal`, their learning rate follows a linear warmup and a cosine decay in each phase.
    """

    def __init__(
        self,
        *,
        network: nn.Module,
        max_steps: int,
        learning_rate: float,
        cross_entropy_weight: float,
        anneal: bool,
        muon: bool,
    ) -> None:
        super().__init__(network=network)
        self.max_steps, self.learning_rate, self.anneal, self.use_muon = max_steps, learning_rate, anneal, muon
        self.loss_weights = {"dice_weight": 1.0, "cross_entropy_weight": cross_entropy_weight}
        self.schedule = PhaseSchedule(max_steps, last_phase="source")
        self.optimizers = Optimizers(segmenter=self.build_segmenter_optimizer(network))

    def generate_updates(self, batch: Batch, step: int, progress: float) -> Iterator[Update]:
        yield self.build_supervised_update(self.network, "segmenter", batch["source"], self.schedule.get_phase(step))

    def build_segmenter_optimizer(self, network: nn.Module) -> torch.optim.Optimizer:
        if self.use_muon:
            return Muon(network.parameters(), lr=self.learning_rate)
        return build_adam(network.parameters(), self.learning_rate)

    def build_supervised_update(self, network: nn.Module, optimizer: str, crops: Crops, phase: PhaseState) -> Update:
        self.store_preview(crops, logits := network(crops["image"]))
        loss = self.compute_loss(logits, crops["label"], crops["weight"])
        return Update({"segmentation": loss}, self.optimizers[optimizer], self.compute_annealing_factor(phase))

    def compute_loss(self, logits: Tensor, label: Tensor, weight: Tensor) -> Tensor:
        return compute_segmentation_loss(logits, label, weight, **self.loss_weights)

    def compute_annealing_factor(self, phase: PhaseState) -> float:
        factor = min(phase.progress / WARMUP_FRACTION, 1) * (1 + math.cos(math.pi * phase.progress)) / 2
        return factor if self.anneal else 1.0
