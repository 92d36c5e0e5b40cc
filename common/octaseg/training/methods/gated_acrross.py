"""The training of `GatedAcrross`: ACRROSS with gate losses and a Noise2Noise loss (Lehtinen et al., ICML 2018)."""

import torch
from torch import nn
from torch.nn import functional

from ...networks.cvae import Cvae
from ...networks.gated_acrross import GatedAcrross
from ..losses import PIXEL_AXES
from . import Batch, Losses
from .acrross import AcrrossMethod

DICE_SMOOTHING = 100.0  # in pixels; keeps crops without the target from dominating the mean
CVAE_CROP_SIZE = 64


class GatedAcrrossMethod(AcrrossMethod):
    """Takes the batches of `GatedBatches`.

    `gate_positive_weight` is the cost of closing a gate on capillaries, relative to leaving it open on noise. From
    the progress `freeze_statistics_at`, batch normalization uses its running statistics, as it does in analysis.
    """

    def __init__(
        self,
        *,
        network: GatedAcrross,
        cvae: Cvae,
        cvae_weight: float = 0.03,
        likelihood_sd: float = 0.3,
        kl_weight: float = 1.0,
        dice_weight: float = 0.25,
        detail_weight: float = 1.0,
        gate_weight: float = 0.3,
        gate_positive_weight: float = 2.0,
        freeze_statistics_at: float = 0.75,
    ) -> None:
        super().__init__(
            network=network, cvae=cvae, cvae_weight=cvae_weight, likelihood_sd=likelihood_sd, kl_weight=kl_weight
        )
        self.dice_weight, self.detail_weight, self.gate_weight = dice_weight, detail_weight, gate_weight
        self.gate_positive_weight, self.freeze_statistics_at = gate_positive_weight, freeze_statistics_at

    def forward(self, batch: Batch, progress: float) -> Losses:
        for module in self.network.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.train(progress < self.freeze_statistics_at)
        crops = batch["labelled"]
        conditioning = self.network.compute_conditioning(crops["image"])
        logits, detail = self.network.segmenter(conditioning).float().contiguous().split([5, 1], dim=1)
        label, weight = crops["label"].contiguous(), crops["weight"].contiguous()
        self.store_preview(crops, logits)

        weight = torch.cat([weight[:, :3], weight[:, 3:] * (1 + (self.gate_positive_weight - 1) * label[:, 3:])], dim=1)
        entropy = functional.binary_cross_entropy_with_logits(logits, label, weight, reduction="none").sum(PIXEL_AXES)
        entropy = entropy / weight.sum(PIXEL_AXES).clamp(min=label[0, 0].numel())
        # Large vessels and the FAZ only: a Dice loss would shift the capillary threshold where the scan is noisy.
        probability, expected = logits[:, 1:3].sigmoid() * weight[:, 1:3], label[:, 1:3]
        overlap, total = (probability * expected).sum((2, 3)), (probability + expected * weight[:, 1:3]).sum((2, 3))
        dice_loss = (1 - (2 * overlap + DICE_SMOOTHING) / (total + DICE_SMOOTHING)).mean(0).sum()
        squared_error = ((detail - crops["repeat_detail"]) ** 2 * crops["repeat_weight"]).sum()

        pairs = {key: value[:, :, :CVAE_CROP_SIZE, :CVAE_CROP_SIZE] for key, value in batch["pairs"].items()}
        pair_conditioning = conditioning[: len(pairs["partner"]), :, :CVAE_CROP_SIZE, :CVAE_CROP_SIZE]
        return {
            "segmentation": entropy[:3].sum() + self.dice_weight * dice_loss,
            "gate": self.gate_weight * entropy[3:].sum(),
            "detail": self.detail_weight * squared_error / crops["repeat_weight"].sum().clamp(min=label[0, 0].numel()),
        } | self._compute_cvae_losses(pair_conditioning, pairs, progress)
