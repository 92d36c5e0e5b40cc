"""Training on a network's own predictions for unlabelled pixels. Any method can include it."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from . import Crops


@torch.no_grad()
def predict_logits(network: nn.Module, image: Tensor) -> Tensor:
    """Run `network` in evaluation mode, then restore its mode."""
    was_training = network.training
    logits = network.eval()(image).float()
    network.train(was_training)
    return logits


@dataclass(frozen=True, kw_only=True)
class SelfTraining:
    """Pixelwise MixMatch (Berthelot et al., NeurIPS 2019): pseudo-labels for unlabelled pixels, then mixup.

    A mixed pixel is labelled if it is labelled in the dominant crop. The other pixels enter `compute_loss`.
    """

    weight: float = 10.0  # at the end of training; it increases linearly from 0
    temperature: float = 0.5  # a value below 1 sharpens the pseudo-labels
    alpha: float = 0.75  # the parameter of the beta distribution of the mixup coefficients

    def mix_crops(
        self, network: nn.Module, labelled: Crops, unlabelled: Crops
    ) -> tuple[Crops, Callable[[Tensor], Tensor]]:
        """All crops with mixed labels, and the function that applies the same mixup to images or features."""
        images = torch.cat([labelled["image"], unlabelled["image"]])
        zeros = labelled["label"].new_zeros(len(unlabelled["image"]), *labelled["label"].shape[1:])
        label, weight = torch.cat([labelled["label"], zeros]), torch.cat([labelled["weight"], zeros])
        label = torch.where(weight > 0, label, self._predict_pseudo_labels(network, images))
        ratios = torch.distributions.Beta(self.alpha, self.alpha).sample([len(images), 1, 1, 1]).to(images.device)
        ratios, partner_indices = torch.maximum(ratios, 1 - ratios), torch.randperm(len(images))

        def apply_mixup(values: Tensor) -> Tensor:
            return torch.lerp(values[partner_indices], values, ratios.to(values.dtype))

        scanners = [*labelled["scanner"], *unlabelled["scanner"]]
        return {"image": images, "label": apply_mixup(label), "weight": weight, "scanner": scanners}, apply_mixup

    def compute_loss(self, logits: Tensor, crops: Crops, progress: float) -> Tensor:
        label, weight = (crops[key][:, : logits.shape[1]] for key in ("label", "weight"))
        error = ((logits.float().sigmoid() - label) ** 2 * (1 - weight)).sum() / (1 - weight).sum()
        return self.weight * progress * error

    def _predict_pseudo_labels(self, network: nn.Module, images: Tensor) -> Tensor:
        probabilities = [predict_logits(network, images.flip(axis)).flip(axis).sigmoid() for axis in (2, 3)]
        return (torch.stack(probabilities).mean(0).logit(1e-6) / self.temperature).sigmoid()
