"""DCDA (Peng et al., ISBI 2022): style transfer, and two segmenters with a consistency loss across it."""

import copy
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ...core.errors import UserError
from . import Batch, Losses, Update
from .adaptation import AdaptationMethod, PhaseSchedule, PhaseState
from .self_training import predict_logits
from .style_transfer import StyleTransfer
from .synthetic_vessels import ShadowSelfTraining


class Dcda(AdaptationMethod):
    """Three phases: the source segmenter, DRST, then joint training. The paper's flag τ starts the third.

    `network` is the target segmenter. The joint phase segments `joint_crops` crops per domain and updates DRST every
    `translate_every` steps. All but one of every `content_rounds` steps update only the content discriminator. With
    `warm_start`, the target segmenter is initialized from the source segmenter and adjusted to the target's polarity.
    The paper's ablations are `source_segmenter` False, `joint_labels` False and `consistency_weight` 0.
    """

    def __init__(
        self,
        *,
        style_transfer: StyleTransfer,
        target_polarity: int,
        source_share: float,
        translation_share: float,
        joint_crops: int = 1,
        joint_rate: float = 1.0,
        translate_every: int = 1,
        content_rounds: int = 1,
        warm_start: bool = False,
        self_training: ShadowSelfTraining | None = None,
        consistency_weight: float = 1.0,
        source_segmenter: bool = True,
        joint_labels: bool = True,
        freeze_source: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        if not (joint_labels or (source_segmenter and consistency_weight)):
            raise UserError("without joint_labels, the target segmenter needs source_segmenter and consistency_weight")
        fractions = {"source": source_share, "translation": translation_share}
        self.schedule = PhaseSchedule(self.max_steps, **fractions, last_phase="joint")
        self.style_transfer, self.source_network = style_transfer, copy.deepcopy(self.network)
        self.optimizers.update(style_transfer.optimizers)
        self.optimizers["source_segmenter"] = self.build_segmenter_optimizer(self.source_network)
        self.joint_crop_count, self.joint_learning_rate_factor = joint_crops, joint_rate
        self.translation_interval, self.content_rounds, self.warm_start = translate_every, content_rounds, warm_start
        self.self_training = self_training if self_training and self_training.weight else None
        self.target_polarity, self.use_joint_labels = target_polarity, joint_labels
        self.has_source_segmenter, self.consistency_weight = source_segmenter, consistency_weight * source_segmenter
        self.is_source_trainable = source_segmenter and joint_labels and not freeze_source

    def generate_updates(self, batch: Batch, step: int, progress: float) -> Iterator[Update]:
        phase = self.schedule.get_phase(step)
        if phase.name == "source":
            yield self.build_supervised_update(self.source_network, "source_segmenter", batch["source"], phase)
            return
        if phase.name == "joint" and phase.step == 0:
            self._initialize_target_segmenter()
        images = [batch["source"]["image"], batch["target"]["clean"]]
        # The learning rate of DRST decays linearly to 0 over the second half of its steps.
        factor = min(1.0, 2 * (self.max_steps + 1 - step) / (self.max_steps - self.schedule.lengths["source"]))
        full_step_index, round_index = divmod(phase.step, self.content_rounds)
        if round_index:
            yield self.style_transfer.build_content_update(images, factor)
            return
        if phase.name == "translation" or full_step_index % self.translation_interval == 0:
            yield from self.style_transfer.generate_updates(images, factor)
            self.preview_images |= self.style_transfer.preview_images
        if phase.name == "joint":
            yield from self._generate_joint_updates(batch, phase)

    @torch.no_grad()
    def _initialize_target_segmenter(self) -> None:
        if self.warm_start or not self.has_source_segmenter:
            self.network.load_state_dict(self.source_network.state_dict())
        if self.warm_start and self.has_source_segmenter:
            first_layer = next(layer for layer in self.network.modules() if isinstance(layer, nn.Conv2d))
            first_layer.weight *= self.style_transfer.sign  # equivalent to inverting a zero-centered input

    def _generate_joint_updates(self, batch: Batch, phase: PhaseState) -> Iterator[Update]:
        count, factor = self.joint_crop_count, self.compute_annealing_factor(phase) * self.joint_learning_rate_factor
        source, label, weight = (batch["source"][key][:count] for key in ("image", "label", "weight"))
        target, augmented_target = batch["target"]["clean"][:count], batch["target"]["image"][:count]
        with torch.no_grad():  # segmentation losses never update the translator
            fake_source, fake_target = self.style_transfer.drst([source, target])

        if self.is_source_trainable:
            source_logits, source_losses = self._compute_source_losses(source, label, weight)
            yield Update(source_losses, self.optimizers["source_segmenter"], factor)
        else:
            source_logits = predict_logits(self.source_network, source)
        fake_logits = predict_logits(self.source_network if self.has_source_segmenter else self.network, fake_source)
        masks = {"translated": (source_logits > 0).float(), "target": (fake_logits > 0).float()}

        inputs = {"translated": fake_target}
        if self.consistency_weight:
            inputs["target"] = target
        if not self.has_source_segmenter:
            inputs["source"] = source
        if self.self_training:
            # Averaging two views excludes pixels on which they disagree. With one view, the mask grows without bound.
            probability = (predict_logits(self.network, target).sigmoid() + fake_logits.sigmoid()) / 2
            vessels = label * weight if self.use_joint_labels else masks["translated"]
            inputs["synthetic"], synthetic_label, synthetic_weight = self.self_training.synthesize_crops(
                augmented_target, probability, vessels, self.target_polarity
            )
            self.preview_images |= {"synthetic": inputs["synthetic"], "synthetic_label": synthetic_label}
        # One forward pass, so that real and translated images share their batch statistics.
        outputs = self.network(torch.cat(list(inputs.values()))).float().chunk(len(inputs))
        logits, losses = dict(zip(inputs, outputs, strict=True)), {}

        if self.use_joint_labels:
            losses["segmentation"] = self.compute_loss(logits["translated"], label, weight)
        if "source" in logits:
            losses["source_segmentation"] = self.compute_loss(logits["source"], label, weight)
        if "target" in logits:
            terms = [functional.binary_cross_entropy_with_logits(logits[name], mask) for name, mask in masks.items()]
            losses["consistency"] = self.consistency_weight * (terms[0] + terms[1])
        if self.self_training:
            loss = self.compute_loss(logits["synthetic"], synthetic_label, synthetic_weight)
            losses["self_training"] = self.self_training.weight * loss
        yield Update(losses, self.optimizers["segmenter"], factor)

    def _compute_source_losses(self, images: Tensor, label: Tensor, weight: Tensor) -> tuple[Tensor, Losses]:
        """Also returns the logits. The target segmenter inherits their errors, so this network self-trains too."""
        if not self.self_training:
            logits = self.source_network(images)
            return logits, {"source_segmentation": self.compute_loss(logits, label, weight)}
        polarity, vessels = self.target_polarity * self.style_transfer.sign, (label * weight).roll(1, 0)
        synthetic, synthetic_label, confident = self.self_training.synthesize_crops(images, label, vessels, polarity)
        logits, synthetic_logits = self.source_network(torch.cat([images, synthetic])).chunk(2)
        losses = {"source_segmentation": self.compute_loss(logits, label, weight)}
        loss = self.compute_loss(synthetic_logits, synthetic_label, confident * weight)
        return logits, losses | {"source_self_training": self.self_training.weight * loss}
