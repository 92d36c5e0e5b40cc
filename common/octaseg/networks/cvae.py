"""The conditional variational autoencoder of ACRROSS. It trains the conditioning network and is unused in inference."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from .layers import build_leaky_convolutions, split_gaussian_parameters


class Cvae(nn.Module):
    """At the default stride of 16, the latent can encode contrast and artefacts, but not vessels.

    There is no normalisation layer, because it would remove the contrast that the latent must encode.
    """

    def __init__(
        self,
        *,
        conditioning_channels: int,
        widths: Sequence[int] = (8, 16, 16, 32),
        latent_channels: int = 10,
        stage_layers: int = 1,
        merge_channels: int = 16,
    ) -> None:
        super().__init__()
        self.stride = 2 ** len(widths)
        self.encoder, self.expander = nn.Sequential(), nn.Sequential()
        for in_channels, width in pairwise([1, *widths]):
            self.encoder.extend([build_leaky_convolutions([in_channels] + [width] * stage_layers), nn.MaxPool2d(2)])
        self.encoder.append(nn.Conv2d(widths[-1], 2 * latent_channels, 3, padding=1))
        for in_channels, width in pairwise([latent_channels, *reversed(widths)]):
            self.expander.append(nn.Upsample(scale_factor=2, mode="bilinear"))
            self.expander.append(build_leaky_convolutions([in_channels] + [width] * stage_layers))
        self.merger = build_leaky_convolutions([widths[0] + conditioning_channels] + [merge_channels] * stage_layers)
        self.merger.append(nn.Conv2d(merge_channels, 1, 3, padding=1))
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):  # with the default initialisation, activations vanish before the latent
                nn.init.kaiming_normal_(layer.weight, a=0.2)

    def encode(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and log variance of the latent."""
        return split_gaussian_parameters(self.encoder(image))

    def decode(self, latent: Tensor, conditioning: Tensor) -> Tensor:
        return self.merger(torch.cat([self.expander(latent), conditioning], dim=1))
