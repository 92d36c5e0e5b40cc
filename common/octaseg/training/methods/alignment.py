"""Adversarial alignment of features or outputs: ADDA, AdaptSegNet and ADVENT."""

import copy
import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ...core.errors import UserError
from ...networks.residual import initialise_convolutions
from ..losses import compute_adversarial_loss, compute_discriminator_loss
from . import Batch, Update
from .adaptation import AdaptationMethod, PhaseSchedule, build_adam

ALIGNMENT_MODES = ("probability", "entropy", "minimum_entropy")


class Adda(AdaptationMethod):
    """Tzeng et al. (CVPR 2017). Trains on the source, then updates only the encoder to align the target's features.

    `encoder` and `feature_layer` name submodules of `network`. A U-Net's skip connections bypass the aligned layer.
    """

    def __init__(
        self,
        *,
        discriminator: nn.Module,
        encoder: Sequence[str],
        feature_layer: str,
        source_share: float,
        alignment_learning_rate: float = 1e-5,
        discriminator_learning_rate: float = 1e-5,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.schedule = PhaseSchedule(self.max_steps, source=source_share, last_phase="alignment")
        self.discriminator, self.feature_layer = discriminator, feature_layer
        self.source_network = copy.deepcopy(self.network)
        self.encoder = [self.network.get_submodule(name) for name in encoder]
        self.optimizers["encoder"] = build_adam(nn.ModuleList(self.encoder).parameters(), alignment_learning_rate)
        self.optimizers["discriminator"] = build_adam(discriminator.parameters(), discriminator_learning_rate)

    def generate_updates(self, batch: Batch, step: int, progress: float) -> Iterator[Update]:
        phase = self.schedule.get_phase(step)
        if phase.name == "source":
            yield self.build_supervised_update(self.network, "segmenter", batch["source"], phase)
            return
        if phase.step == 0:
            self.source_network.load_state_dict(self.network.state_dict())
        self.network.eval()  # freezes the decoder's batch statistics
        nn.ModuleList(self.encoder).train()
        with torch.no_grad():
            _, source = _run_with_features(self.source_network.eval(), batch["source"]["image"], self.feature_layer)
        _, target = _run_with_features(self.network, batch["target"]["image"], self.feature_layer)
        loss, is_accurate = compute_discriminator_loss(self.discriminator, source, target)
        yield Update({"discriminator": loss}, self.optimizers["discriminator"])
        if is_accurate:
            loss = compute_adversarial_loss(self.discriminator(target), 1)
            yield Update({"adversarial": loss}, self.optimizers["encoder"])


class OutputAlignment(AdaptationMethod):
    """Aligns the target's outputs with the source's at two heads. Each pair of weights is (main, auxiliary).

    `aligned` selects the discriminators' input: the class `probability` (AdaptSegNet; Tsai et al., CVPR 2018) or the
    `entropy` terms (ADVENT; Vu et al., CVPR 2019). `minimum_entropy` is ADVENT's variant without discriminators.
    """

    def __init__(
        self,
        *,
        aligned: str,
        discriminator: nn.Module,
        auxiliary_layer: str,
        auxiliary_channels: int,
        segmentation_weights: tuple[float, float] = (1.0, 0.1),
        alignment_weights: tuple[float, float] = (0.001, 0.0002),
        discriminator_learning_rate: float = 1e-4,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        if aligned not in ALIGNMENT_MODES:
            raise UserError(f"aligned must be one of {', '.join(ALIGNMENT_MODES)}, not {aligned!r}")
        self.mode, self.auxiliary_layer = aligned, auxiliary_layer
        self.segmentation_weights, self.alignment_weights = segmentation_weights, alignment_weights
        self.auxiliary_head = nn.Conv2d(auxiliary_channels, 1, 1)
        self.discriminators = nn.ModuleList(copy.deepcopy(discriminator) for _ in range(2))
        initialise_convolutions(self.discriminators, None)
        self.optimizers.update(
            segmenter=self.build_segmenter_optimizer(nn.ModuleList([self.network, self.auxiliary_head])),
            discriminators=build_adam(self.discriminators.parameters(), discriminator_learning_rate, betas=(0.9, 0.99)),
        )

    def generate_updates(self, batch: Batch, step: int, progress: float) -> Iterator[Update]:
        source, target_images = batch["source"], batch["target"]["image"]
        images = torch.cat([source["image"], target_images])
        main, features = _run_with_features(self.network, images, self.auxiliary_layer)
        auxiliary = functional.interpolate(self.auxiliary_head(features), size=main.shape[2:], mode="bilinear")
        self.preview_images = {"target": target_images, "prediction": main.detach().chunk(2)[1].sigmoid()}
        losses, discriminator_losses = {}, {}
        for head, (name, logits) in enumerate({"main": main, "auxiliary": auxiliary}.items()):
            supervised_loss = self.compute_loss(logits.chunk(2)[0], source["label"], source["weight"])
            source_maps, target_maps = self._compute_aligned_maps(logits.float()).chunk(2)
            if self.mode == "minimum_entropy":
                alignment_loss = target_maps.sum(dim=1).mean()
            else:
                alignment_loss = compute_adversarial_loss(self.discriminators[head](target_maps), 1)
                loss, _ = compute_discriminator_loss(self.discriminators[head], source_maps, target_maps)
                discriminator_losses[f"{name}_discriminator"] = loss / 2
            losses[f"{name}_segmentation"] = self.segmentation_weights[head] * supervised_loss
            losses[f"{name}_alignment"] = self.alignment_weights[head] * alignment_loss
        factor = self.compute_annealing_factor(self.schedule.get_phase(step))
        yield Update(losses, self.optimizers["segmenter"], factor)
        if discriminator_losses:
            yield Update(discriminator_losses, self.optimizers["discriminators"], factor)

    def _compute_aligned_maps(self, logits: Tensor) -> Tensor:
        log_probability = functional.logsigmoid(torch.cat([-logits, logits], dim=1))
        probability = log_probability.exp()
        return probability if self.mode == "probability" else -probability * log_probability / math.log(2)


def _run_with_features(network: nn.Module, images: Tensor, layer_name: str) -> tuple[Tensor, Tensor]:
    """The logits, and the output of the submodule `layer_name`."""
    outputs: list[Tensor] = []
    with network.get_submodule(layer_name).register_forward_hook(lambda _, __, output: outputs.append(output)):
        return network(images), outputs[0]
