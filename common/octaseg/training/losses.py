"""Loss functions that several methods share."""

from collections.abc import Callable, Sequence

import ignite.distributed as idist
import torch
from torch import Tensor, nn
from torch.nn import functional

MIN_DISCRIMINATOR_ACCURACY = 0.6  # CyCADA's code aligns features only while the discriminator exceeds it
PIXEL_AXES = (0, 2, 3)


def compute_segmentation_loss(
    logits: Tensor, label: Tensor, weight: Tensor, *, dice_weight: float, cross_entropy_weight: float = 1.0
) -> Tensor:
    """The weighted sum of cross-entropy and soft Dice loss over the pixels whose `weight` is 1.

    Each target is averaged over its own labelled pixels in the batch, so that sparse labels have equal influence.
    """
    logits = logits.float()
    loss = functional.binary_cross_entropy_with_logits(logits, label, weight, reduction="none").sum(PIXEL_AXES)
    loss = cross_entropy_weight * loss / weight.sum(PIXEL_AXES).clamp(min=1)
    if dice_weight:
        probability = logits.sigmoid() * weight
        overlap, total = (probability * label).sum(PIXEL_AXES), (probability + label * weight).sum(PIXEL_AXES)
        loss = loss + dice_weight * (1 - (2 * overlap + 1) / (total + 1))
    return loss.sum()


def compute_gaussian_kl(mean: Tensor, log_variance: Tensor) -> Tensor:
    """The elementwise Kullback-Leibler divergence from the standard normal distribution."""
    return (mean**2 + log_variance.exp() - 1 - log_variance) / 2


def compute_adversarial_loss(logits: Sequence[Tensor], label: float, *, least_squares: bool = False) -> Tensor:
    """The loss of a discriminator's `logits` against `label`, averaged over positions and summed over scales."""
    loss: Callable[..., Tensor] = functional.mse_loss if least_squares else functional.binary_cross_entropy_with_logits
    return torch.stack([loss(scale, torch.full_like(scale, label)) for scale in logits]).sum()


def compute_discriminator_loss(
    discriminator: nn.Module, real: Tensor, fake: Tensor, *, least_squares: bool = False
) -> tuple[Tensor, bool]:
    """The loss for labelling `real` 1 and `fake` 0, and whether the accuracy exceeds `MIN_DISCRIMINATOR_ACCURACY`."""
    logits = discriminator(torch.cat([real, fake]).detach())
    real_logits, fake_logits = [scale[: len(real)] for scale in logits], [scale[len(real) :] for scale in logits]
    loss = compute_adversarial_loss(real_logits, 1, least_squares=least_squares)
    loss = loss + compute_adversarial_loss(fake_logits, 0, least_squares=least_squares)
    accuracy = ((real_logits[0] > 0).float().mean() + (fake_logits[0] <= 0).float().mean()) / 2
    accuracy = torch.as_tensor(idist.all_reduce(accuracy)) / idist.get_world_size()  # processes must not diverge
    return loss, bool(accuracy > MIN_DISCRIMINATOR_ACCURACY)
