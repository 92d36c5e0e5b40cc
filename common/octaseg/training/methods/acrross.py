"""ACRROSS (Liu et al., IEEE TMI 2022): a segmenter and a CVAE that share a conditioning network."""

import torch
from torch import Tensor

from ...core.targets import FAZ
from ...networks.acrross import Acrross
from ...networks.cvae import Cvae
from ...networks.stems import SHARED_STEM, get_stem_indices
from ..losses import compute_gaussian_kl, compute_segmentation_loss
from . import Batch, Crops, Losses, Method
from .self_training import SelfTraining


class AcrrossMethod(Method):
    """The CVAE's terms are the negative evidence lower bound per pixel.

    The likelihood is Gaussian with standard deviation `likelihood_sd`, in normalized intensity units. `kl_weight` 0
    gives the paper's plain autoencoder. `self_training` is not in the paper, and requires unlabelled crops.
    """

    network: Acrross

    def __init__(
        self,
        *,
        network: Acrross,
        cvae: Cvae,
        cvae_weight: float = 1.0,
        likelihood_sd: float = 0.1,
        kl_weight: float = 1.0,
        kl_ramp: float = 0.1,
        dice_weight: float = 0.0,
        shared_stem_probability: float = 0.3,
        self_training: SelfTraining | None = None,
    ) -> None:
        super().__init__(network=network)
        self.cvae, self.cvae_weight, self.likelihood_sd = cvae, cvae_weight, likelihood_sd
        self.kl_weight, self.kl_ramp, self.shared_stem_probability = kl_weight, kl_ramp, shared_stem_probability
        self.dice_weight, self.self_training = dice_weight, self_training

    def forward(self, batch: Batch, progress: float) -> Losses:
        crops, self_training = batch["labelled"], self.self_training if "unlabelled" in batch else None
        if self_training:
            # Pseudo-labels use the shared stem, because a scanner's stem may never receive a supervised gradient.
            crops, apply_mixup = self_training.mix_crops(self.network, crops, batch["unlabelled"])
            crops["image"] = apply_mixup(crops["image"])
        conditionings = self._compute_conditionings([crops, batch["pairs"]] if "pairs" in batch else [crops])
        logits = self.network.segmenter(conditionings[0])
        losses = {"segmentation": self._compute_supervised_loss(logits, crops)}
        self.store_preview(crops, logits)
        if "wide" in batch and self.network.faz_network is not None:
            losses[FAZ] = self._compute_supervised_loss(self.network.faz_network(batch["wide"]["image"]), batch["wide"])
        if self_training:
            losses["self_training"] = self_training.compute_loss(logits, crops, progress)
        if "pairs" in batch:
            losses |= self._compute_cvae_losses(conditionings[1], batch["pairs"], progress)
        return losses

    def _compute_conditionings(self, groups: list[Crops]) -> tuple[Tensor, ...]:
        """One forward pass, so that all `groups` share their batch statistics."""
        images = [crops["image"] for crops in groups]
        scanners = [scanner for crops in groups for scanner in crops["scanner"]]
        stems = sample_stem_indices(self.network, scanners, self.shared_stem_probability)
        conditioning = self.network.compute_conditioning(torch.cat(images), stems if self.network.scanners else None)
        return conditioning.split([len(group) for group in images])

    def _compute_supervised_loss(self, logits: Tensor, crops: Crops) -> Tensor:
        label, weight = (crops[key][:, : logits.shape[1]] for key in ("label", "weight"))  # the FAZ may be separate
        return compute_segmentation_loss(logits, label, weight, dice_weight=self.dice_weight)

    def _compute_cvae_losses(self, conditioning: Tensor, pairs: Crops, progress: float) -> Losses:
        partner, overlap = pairs["partner"], pairs["overlap"]
        mean, log_variance = self.cvae.encode(partner)
        latent = mean + torch.randn_like(mean) * (log_variance / 2).exp() if self.kl_weight else mean
        reconstruction = self.cvae.decode(latent, conditioning).float()
        self.preview_images |= {"repeat": pairs["image"], "conditioning": conditioning.detach()}
        self.preview_images |= {"partner": partner, "reconstruction": reconstruction.detach()}
        squared_error = ((reconstruction - partner) ** 2 * overlap).sum() / overlap.sum().clamp(min=1)
        losses = {"reconstruction": self.cvae_weight * squared_error / (2 * self.likelihood_sd**2)}
        if self.kl_weight:
            divergence = compute_gaussian_kl(mean, log_variance).sum() / partner.numel()
            ramp = min(1.0, progress / self.kl_ramp) if self.kl_ramp else 1.0
            losses["kl"] = self.cvae_weight * self.kl_weight * ramp * divergence
        return losses


def sample_stem_indices(network: torch.nn.Module, scanners: list[str], shared_probability: float) -> Tensor:
    """The stem index of each of `scanners`, replaced by that of the shared stem with `shared_probability`."""
    indices = get_stem_indices(network, scanners)
    return torch.where(torch.rand(len(indices)).to(indices.device) < shared_probability, SHARED_STEM, indices)
