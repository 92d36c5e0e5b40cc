"""The supervised baselines."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR

from ...core.targets import FAZ
from ...networks.octanet import OctaNet
from ..losses import compute_segmentation_loss
from . import Batch, Crops, Losses, Method
from .self_training import predict_logits


class SupervisedMethod(Method):
    """Subclasses override `compute_crop_losses`, `compute_logits` or `compute_loss`."""

    def __init__(self, *, network: nn.Module, targets: Sequence[str], dice_weight: float = 1.0) -> None:
        super().__init__(network=network)
        self.targets, self.dice_weight = list(targets), dice_weight

    def forward(self, batch: Batch, progress: float) -> Losses:
        losses = {}
        if "wide" in batch:
            crops = select_label_channels(batch["wide"], [FAZ], self.targets)
            losses[FAZ] = self.compute_loss(self.compute_logits(crops["image"]), crops)
        return self.compute_crop_losses(batch, progress) | losses

    def compute_crop_losses(self, batch: Batch, progress: float) -> Losses:
        """The loss terms of all crops except the wide ones."""
        return {"segmentation": self.compute_loss(self.compute_logits(batch["labelled"]["image"]), batch["labelled"])}

    def compute_logits(self, image: Tensor) -> Tensor:
        return self.network(image)

    def compute_loss(self, logits: Tensor, crops: Crops) -> Tensor:
        self.store_preview(crops, logits)
        return compute_segmentation_loss(logits, crops["label"], crops["weight"], dice_weight=self.dice_weight)


def select_label_channels(crops: Crops, labelled_targets: list[str], targets: Sequence[str]) -> Crops:
    """Rearrange the label channels from `labelled_targets` to `targets`. A target without a label gets weight 0."""
    channels = [labelled_targets.index(name) if name in labelled_targets else 0 for name in targets]
    is_labelled = crops["weight"].new_tensor([name in labelled_targets for name in targets])[:, None, None]
    return crops | {key: crops[key][:, channels] * is_labelled for key in ("label", "weight")}


class DeepSupervision(SupervisedMethod):
    """nnU-Net's loss: each head has half the weight of the next finer one."""

    def compute_loss(self, logits: Tensor, crops: Crops) -> Tensor:
        compute_head_loss, heads = super().compute_loss, range(logits.shape[1])
        # The finest head is last, so that its preview is the one logged.
        terms = [0.5**head * compute_head_loss(logits[:, head], crops) for head in reversed(heads)]
        return torch.stack(terms).sum() / sum(0.5**head for head in heads)


class OctaNetMethod(SupervisedMethod):
    """Trains the coarse stage on labels and centerlines for `coarse_share` of the steps, then only the fine stage."""

    network: OctaNet

    def __init__(self, *, coarse_share: float, **options: Any) -> None:
        super().__init__(**options)
        self.coarse_fraction = coarse_share

    def forward(self, batch: Batch, progress: float) -> Losses:
        self.is_coarse_stage = progress <= self.coarse_fraction
        return super().forward(batch, progress)

    def compute_logits(self, image: Tensor) -> Tensor:
        if self.is_coarse_stage:
            return self.network.coarse(image)
        return self.network.refine_logits(image, predict_logits(self.network.coarse, image))

    def compute_loss(self, logits: Tensor, crops: Crops) -> Tensor:
        from skimage.morphology import skeletonize

        if not self.is_coarse_stage:
            return super().compute_loss(logits, crops)
        masks = (crops["label"] > 0.5).flatten(0, 1).cpu().numpy()
        centerlines = torch.from_numpy(np.stack([skeletonize(mask) for mask in masks])).view(crops["label"].shape)
        centerline_loss = super().compute_loss(logits[:, 1], crops | {"label": centerlines.to(crops["label"])})
        return centerline_loss + super().compute_loss(logits[:, 0], crops)


def build_two_stage_scheduler(optimizer: torch.optim.Optimizer, *, max_steps: int, coarse_share: float) -> LambdaLR:
    """OCTA-Net's polynomial decay, restarted for the fine stage."""

    def compute_factor(step: int) -> float:
        start, end = (0, coarse_share) if (step + 1) / max_steps <= coarse_share else (coarse_share, 1)
        return float(np.clip((end - (step + 0.5) / max_steps) / max(end - start, 1e-9), 0, 1) ** 0.9)

    return LambdaLR(optimizer, compute_factor)
