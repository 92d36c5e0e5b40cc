"""Fine-tuning a trained network on a user's labels, and measuring the effect."""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from ...core.arrays import Masks
from ...core.errors import UserError
from ...core.record import Record
from ...core.targets import FAZ, LARGE_VESSEL
from ...inference.backend import Sample
from ...inference.segmenter import Segmenter
from ...io.bundle_files import MODEL_FILE
from ...io.manifest import attach_custom_labels
from ...io.splits import assign_splits
from ...metrics.scores import compute_dice
from ...networks.acrross import Acrross
from ...networks.stems import get_routing_arguments
from ...networks.vicce import Vicce
from ...transforms.masks import ToMasks
from ..cohort import parse_targets
from ..losses import compute_segmentation_loss
from ..storage import load_weights
from ..validation import DiceValidator, compute_mean_dice
from . import Batch, Crops, Losses, Method
from .self_training import SelfTraining
from .supervised import select_label_channels


def load_trained_network(network: nn.Module, *, bundle_root: Path) -> nn.Module:
    if not network.state_dict() or isinstance(network, Vicce):
        raise UserError("this method is not trained on labels, so it cannot be fine-tuned")
    return load_weights(network, bundle_root / MODEL_FILE)


def select_tuned_targets(
    *, records: Sequence[Record], model_targets: Sequence[str], requested_targets: str | Sequence[str] | None
) -> list[str]:
    """`requested_targets`, by default all `model_targets` that a training scan has a label for."""
    targets, names = parse_targets(requested_targets), ", ".join(model_targets)
    if unknown_targets := [name for name in targets if name not in model_targets]:
        raise UserError(f"this model segments {names}, so it cannot be fine-tuned for {unknown_targets[0]}")
    records = [r for r in assign_splits(attach_custom_labels(records, model_targets), seed=0) if r.split == "train"]
    if not (targets := targets or [name for name in model_targets if any(name in r.labels for r in records)]):
        raise UserError(f"no training scan has a label for a target of this model: {names}")
    return targets


def lower_large_vessel_min_area(*, to_masks: ToMasks, tuned_targets: Sequence[str], min_area: int | None) -> None:
    """The threshold was chosen for the previous labels. Thinner labels have smaller true components."""
    if min_area is not None and LARGE_VESSEL in tuned_targets:
        to_masks.large_vessel_min_area = min(to_masks.large_vessel_min_area, min_area)


class FineTuningMethod(Method):
    """Trains `tuned_targets` on labels, and distills the other `targets` from the original network.

    Batch statistics are frozen: estimates from a few patches would be poor, and would change every target.
    """

    def __init__(
        self,
        *,
        network: nn.Module,
        targets: Sequence[str],
        tuned_targets: Sequence[str],
        dice_weight: float = 1.0,
        keep_weight: float = 1.0,
        self_training: SelfTraining | None = None,
    ) -> None:
        super().__init__(network=network)
        self.tuned_targets, self.self_training = list(tuned_targets), self_training
        self.dice_weight, self.distillation_weight = dice_weight, keep_weight
        original_network = copy.deepcopy(network).requires_grad_(False)
        self.main_branch = _Branch(network, original_network, targets, is_wide=False)
        self.wide_branch = _Branch(network, original_network, targets, is_wide=True)

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    def forward(self, batch: Batch, progress: float) -> Losses:
        losses: Losses = {}
        if "wide" in batch:
            crops = select_label_channels(batch["wide"], [FAZ], self.wide_branch.targets)
            losses = {f"{FAZ}_{name}": loss for name, loss in self._compute_losses(self.wide_branch, crops).items()}
        if not set(self.tuned_targets) & set(self.main_branch.targets):
            return losses
        crops = select_label_channels(batch["labelled"], self.tuned_targets, self.main_branch.targets)
        if not (self.self_training and "unlabelled" in batch):
            return losses | self._compute_losses(self.main_branch, crops)
        crops, apply_mixup = self.self_training.mix_crops(self.main_branch, crops, batch["unlabelled"])
        return losses | self._compute_losses(self.main_branch, crops | {"image": apply_mixup(crops["image"])}, progress)

    def _compute_losses(self, branch: "_Branch", crops: Crops, progress: float | None = None) -> Losses:
        """`progress` is given if `crops` have pseudo-labels."""
        logits = branch(crops["image"], crops["scanner"])
        is_tuned = torch.tensor([name in self.tuned_targets for name in branch.targets], device=logits.device)
        tuned_logits, labels = logits[:, is_tuned], {key: crops[key][:, is_tuned] for key in ("label", "weight")}
        self.store_preview(crops | labels, tuned_logits)
        losses = {"segmentation": compute_segmentation_loss(tuned_logits, **labels, dice_weight=self.dice_weight)}
        if self.self_training and progress is not None:
            losses["self_training"] = self.self_training.compute_loss(tuned_logits, labels, progress)
        if not is_tuned.all():
            original = branch(crops["image"], crops["scanner"], use_original=True)[:, ~is_tuned]
            cross_entropy, soft_label = functional.binary_cross_entropy_with_logits, original.sigmoid()
            divergence = cross_entropy(logits[:, ~is_tuned], soft_label) - cross_entropy(original, soft_label)
            losses["distillation"] = self.distillation_weight * divergence
        return losses


class _Branch(nn.Module):
    """The layers that wide or regular crops pass through. They differ only if the FAZ has a separate network."""

    def __init__(self, network: Any, original_network: Any, targets: Sequence[str], *, is_wide: bool) -> None:
        super().__init__()
        self.network, self.original_network, self.is_wide = network, original_network, is_wide
        self.is_split = isinstance(network, Acrross) and network.faz_network is not None and not network.is_faz_only
        self.targets = [name for name in targets if not self.is_split or (name == FAZ) == is_wide]

    def forward(self, image: Tensor, scanners: Sequence[str] = (), *, use_original: bool = False) -> Tensor:
        network = self.original_network if use_original else self.network
        stems = get_routing_arguments(network, scanners)
        if not self.is_split:
            return network(image, *stems).float()
        if self.is_wide:
            return network.faz_network(image).float()
        return network.segmenter(network.compute_conditioning(image, *stems)).float()


class FineTuningComparison(DiceValidator):
    """`before` and `after` hold the validation metrics of `tuned_targets`. They are not used for model selection.

    For each of the other `outputs`, `agreement` holds the Dice between the masks before and after fine-tuning.
    """

    def __init__(
        self, *, segmenter: Segmenter, records: Sequence[Record], tuned_targets: Sequence[str], outputs: Sequence[str]
    ) -> None:
        super().__init__(segmenter=segmenter, records=records, targets=tuned_targets)
        self.before: dict[str, float] = {}
        self.after: dict[str, float] = {}
        self._original_masks: dict[str, Masks] = {}
        self._agreement_scores: dict[str, list[float]] = {name: [] for name in outputs if name not in tuned_targets}

    def score_before(self) -> None:
        self.run()
        self.before, self.state.metrics = self.state.metrics, {}  # or the training log would show them as current

    def score_after(self) -> None:
        self.run()
        self.after = self.state.metrics

    def score_sample(self, sample: Sample) -> dict[str, float]:
        masks, stem = sample["masks"], sample["record"].output_stem
        if stem in self._original_masks:
            for name, original_mask in self._original_masks.pop(stem).items():
                self._agreement_scores[name].append(compute_dice(masks[name], original_mask))
        else:
            self._original_masks[stem] = {name: masks[name] for name in self._agreement_scores}
        return super().score_sample(sample)

    @property
    def agreement(self) -> dict[str, float]:
        return {name: compute_mean_dice(scores) for name, scores in self._agreement_scores.items() if scores}

    @property
    def is_worse(self) -> bool:
        return bool(self.after) and self.after["dice"] < self.before["dice"]

    def format_summary(self) -> str:
        if not self.after:
            return "No labelled scan was held out for validation, so the effect was not measured."
        changes = [
            f"{name} {self.before[key]:.3f} before and {self.after[key]:.3f} after"
            if (key := f"dice_{name}") in self.after
            else f"{name} not measured"
            for name in self.targets
        ]
        text = f"Dice on the {len(self.records)} validation scans: {', '.join(changes)}."
        if agreement := ", ".join(f"{name} {value:.3f}" for name, value in self.agreement.items()):
            text += f" Dice between the previous and the new masks of the other targets: {agreement}."
        return text
