"""The VICCE-style method, which requires repeats and no labels."""

from collections.abc import Sequence

import torch
from torch import nn

from ...networks.layers import build_leaky_convolutions
from ...networks.stems import get_stem_indices
from ...networks.vicce import PerScannerModules, Vicce
from ..losses import compute_gaussian_kl
from . import Batch, Losses, Method
from .acrross import sample_stem_indices


class VicceMethod(Method):
    """Synthesizes a scan's partner from the scan's latent, with a shallow decoder for the partner's scanner."""

    network: Vicce

    def __init__(
        self,
        *,
        network: Vicce,
        decoder_widths: Sequence[int] = (16,),
        kl_weight: float = 1e-3,
        shared_stem_probability: float = 0.3,
    ) -> None:
        super().__init__(network=network)
        decoder = build_leaky_convolutions([1, *decoder_widths]).append(nn.Conv2d(decoder_widths[-1], 1, 3, padding=1))
        self.decoders = PerScannerModules(decoder, network.scanners)
        self.kl_weight, self.shared_stem_probability = kl_weight, shared_stem_probability

    def forward(self, batch: Batch, progress: float) -> Losses:
        pairs = batch["pairs"]
        image, partner, overlap = pairs["image"], pairs["partner"], pairs["overlap"]
        stems = sample_stem_indices(self.network, pairs["scanner"], self.shared_stem_probability)
        mean, log_variance = self.network.encoders(image, stems).float().chunk(2, dim=1)
        log_variance = log_variance.clamp(-10, 10)
        latent = mean + torch.randn_like(mean) * (log_variance / 2).exp()
        output = self.decoders(latent, get_stem_indices(self.network, pairs["partner_scanner"])).float()
        self.preview_images = {"scan": image, "latent": mean.detach(), "partner": partner, "synthesis": output.detach()}
        error = (output - partner).abs()
        return {
            "synthesis": ((error + error**2) * overlap).sum() / overlap.sum().clamp(min=1),
            "kl": self.kl_weight * compute_gaussian_kl(mean, log_variance).mean(),
        }
