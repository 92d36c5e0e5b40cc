"""Mean Teacher, MixMatch, and the feature mixup of PSL."""

import copy
import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ...core.errors import UserError
from . import Batch, Crops, Losses
from .self_training import SelfTraining, predict_logits
from .supervised import SupervisedMethod


class MeanTeacher(SupervisedMethod):
    """Tarvainen and Valpola (NeurIPS 2017). The `network` argument is the teacher, which is validated and saved."""

    def __init__(
        self, *, consistency_weight: float = 0.1, decay: float = 0.99, noise_sd: float = 0.1, **options: Any
    ) -> None:
        super().__init__(**options)
        self.teacher: nn.Module = self.network
        self.network, self.steps = copy.deepcopy(self.teacher), nn.Buffer(torch.zeros(()))
        self.consistency_weight, self.decay, self.noise_sd = consistency_weight, decay, noise_sd

    def compute_crop_losses(self, batch: Batch, progress: float) -> Losses:
        labelled, unlabelled = batch["labelled"], _get_unlabelled_crops(batch)
        self._update_teacher_ema()
        noise = torch.randn_like(unlabelled["clean"]).clamp(-2, 2) * self.noise_sd
        pseudo_labels = predict_logits(self.teacher, unlabelled["clean"] + noise).sigmoid()
        logits: Tensor = self.compute_logits(torch.cat([labelled["image"], unlabelled["image"]]))
        labelled_count, weight = len(labelled["image"]), self.consistency_weight * math.exp(-5 * (1 - progress) ** 2)
        return {
            "segmentation": self.compute_loss(logits[:labelled_count], labelled),
            "consistency": weight * functional.mse_loss(logits[labelled_count:].float().sigmoid(), pseudo_labels),
        }

    @torch.no_grad()
    def _update_teacher_ema(self) -> None:
        student_weight, student_state = max(1 - self.decay, 1 / float(self.steps.add_(1))), self.network.state_dict()
        for name, tensor in self.teacher.state_dict().items():
            if tensor.is_floating_point():
                tensor.lerp_(student_state[name], student_weight)


class MixMatch(SupervisedMethod):
    """With `mix_features`, mixup is applied to encoder features instead of images, as in PSL (Xu et al., 2021)."""

    def __init__(self, *, self_training: SelfTraining, mix_features: bool = False, **options: Any) -> None:
        super().__init__(**options)
        if mix_features and not hasattr(self.network, "encode"):
            raise UserError(f"mix_features requires a U-Net, not {type(self.network).__name__}")
        self.self_training, self.mix_features = self_training, mix_features

    def compute_crop_losses(self, batch: Batch, progress: float) -> Losses:
        crops, apply_mixup = self.self_training.mix_crops(self.network, batch["labelled"], _get_unlabelled_crops(batch))
        if self.mix_features:
            logits = self.network.decode([apply_mixup(level) for level in self.network.encode(crops["image"])])  # type: ignore[operator]
        else:
            logits = self.compute_logits(apply_mixup(crops["image"]))
        pseudo_label_loss = self.self_training.compute_loss(logits, crops, progress)
        return {"segmentation": self.compute_loss(logits, crops), "self_training": pseudo_label_loss}


def _get_unlabelled_crops(batch: Batch) -> Crops:
    if "unlabelled" not in batch:
        raise UserError(
            "this method requires unlabelled scans: list scans without labels or set a label budget, "
            "and keep unlabelled_crops above 0"
        )
    return batch["unlabelled"]
