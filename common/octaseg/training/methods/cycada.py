"""CyCADA (Hoffman et al., ICML 2018)."""

import copy
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ...core.errors import UserError
from ...networks.drst import DOMAINS, TARGET
from ...networks.residual import initialise_convolutions
from ..losses import compute_adversarial_loss, compute_discriminator_loss
from . import Batch, Crops, Update
from .adaptation import AdaptationMethod, PhaseSchedule, PhaseState, build_adam
from .self_training import predict_logits
from .style_transfer import build_translation_previews

IMAGE_POOL_SIZE = 50


class Cycada(AdaptationMethod):
    """Trains a CycleGAN, then the segmenter on translated source scans, then aligns its logits across domains.

    The identity and semantic losses default to 0, because both penalize a change of vessel polarity.
    """

    def __init__(
        self,
        *,
        generator: nn.Module,
        discriminator: nn.Module,
        logit_discriminator: nn.Module,
        crop_size: int,
        translation_share: float,
        segmentation_share: float,
        source_share: float = 0.0,
        translation_crops: int = 1,
        translation_learning_rate: float = 2e-4,
        initial_sd: float | None = 0.02,
        cycle_weight: float = 10.0,
        identity_weight: float = 0.0,
        semantic_weight: float = 0.0,
        alignment_weight: float = 0.1,
        alignment_learning_rate: float = 1e-5,
        logit_learning_rate: float = 1e-5,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        if semantic_weight and not source_share:
            raise UserError("semantic_weight requires a source segmenter; set source_share above 0")
        fractions = {"source": source_share, "translation": translation_share, "segmentation": segmentation_share}
        self.schedule = PhaseSchedule(self.max_steps, **fractions, last_phase="alignment")
        self.generators = nn.ModuleList(copy.deepcopy(generator) for _ in DOMAINS)  # indexed by output domain
        self.discriminators = nn.ModuleList(copy.deepcopy(discriminator) for _ in DOMAINS)
        self.logit_discriminator, self.crop_count = logit_discriminator, translation_crops
        self.cycle_weight, self.identity_weight = cycle_weight, identity_weight
        self.semantic_weight, self.alignment_weight = semantic_weight, alignment_weight
        self.history = nn.Buffer(torch.zeros(len(DOMAINS), IMAGE_POOL_SIZE, crop_size, crop_size))  # the image pool
        for name, module in (("generators", self.generators), ("discriminators", self.discriminators)):
            initialise_convolutions(module, initial_sd)
            self.optimizers[name] = build_adam(module.parameters(), translation_learning_rate, betas=(0.5, 0.999))
        self.optimizers["logit_discriminator"] = build_adam(logit_discriminator.parameters(), logit_learning_rate)
        self.optimizers["alignment"] = torch.optim.SGD(self.network.parameters(), alignment_learning_rate, 0.99)

    def generate_updates(self, batch: Batch, step: int, progress: float) -> Iterator[Update]:
        phase, source, target_images = self.schedule.get_phase(step), batch["source"], batch["target"]["clean"]
        if phase.name == "translation":
            images = [source["image"][: self.crop_count], target_images[: self.crop_count]]
            yield from self._generate_translation_updates(images, phase)
            return
        if phase.name != "source":
            source = source | {"image": predict_logits(self.generators[TARGET], source["image"])}
        if phase.name == "alignment":
            yield from self._generate_alignment_updates(source, target_images)
        else:
            yield self.build_supervised_update(self.network, "segmenter", source, phase)

    def _generate_translation_updates(self, images: list[Tensor], phase: PhaseState) -> Iterator[Update]:
        fakes = [self.generators[d](images[1 - d]).float() for d in DOMAINS]
        cycles = [self.generators[d](fakes[1 - d]).float() for d in DOMAINS]
        self.preview_images = build_translation_previews(images, fakes, cycles)
        losses, factor = {}, min(1.0, 2 * (1 - phase.progress))
        for d, name in enumerate(("source", "target")):
            logits = self.discriminators[d](fakes[d])
            losses[f"{name}_adversarial"] = compute_adversarial_loss(logits, 1, least_squares=True)
            losses[f"{name}_cycle"] = self.cycle_weight * functional.l1_loss(cycles[d], images[d])
            if self.identity_weight:
                identity_loss = functional.l1_loss(self.generators[d](images[d]).float(), images[d])
                losses[f"{name}_identity"] = self.identity_weight * identity_loss
            if self.semantic_weight:
                mask = (predict_logits(self.network.eval(), images[1 - d]) > 0).float()
                semantic_loss = functional.binary_cross_entropy_with_logits(self.network(fakes[d]).float(), mask)
                losses[f"{name}_semantic"] = self.semantic_weight * semantic_loss
        yield Update(losses, self.optimizers["generators"], factor)
        terms = []
        for d in DOMAINS:
            pooled = self._query_image_pool(fakes[d], d, phase)
            terms.append(compute_discriminator_loss(self.discriminators[d], images[d], pooled, least_squares=True)[0])
        yield Update({"discriminators": (terms[0] + terms[1]) / 2}, self.optimizers["discriminators"], factor)

    def _query_image_pool(self, fakes: Tensor, domain: int, phase: PhaseState) -> Tensor:
        """Once the pool is full, each of `fakes` is swapped with a stored image with probability 0.5."""
        images = fakes.detach().clone()
        for image_index, image in enumerate(images, start=phase.step * len(images)):
            if image_index < IMAGE_POOL_SIZE:
                self.history[domain, image_index] = image[0]
            elif torch.rand(()) < 0.5:
                pool_index = int(torch.randint(IMAGE_POOL_SIZE, ()))
                image[0], self.history[domain, pool_index] = self.history[domain, pool_index].clone(), image[0].clone()
        return images

    def _generate_alignment_updates(self, translated: Crops, target_images: Tensor) -> Iterator[Update]:
        source_logits, target_logits = self.network(torch.cat([translated["image"], target_images])).float().chunk(2)
        loss, is_accurate = compute_discriminator_loss(self.logit_discriminator, source_logits, target_logits)
        yield Update({"discriminator": loss}, self.optimizers["logit_discriminator"])
        if is_accurate:
            loss = self.compute_loss(source_logits, translated["label"], translated["weight"])
            alignment = self.alignment_weight * compute_adversarial_loss(self.logit_discriminator(target_logits), 1)
            yield Update({"segmentation": loss, "alignment": alignment}, self.optimizers["alignment"])
