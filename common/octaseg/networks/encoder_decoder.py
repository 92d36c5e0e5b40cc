"""The U-Net of Ronneberger et al. (MICCAI 2015), which is also the base class of R2U-Net and CS-Net."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from .layers import build_double_convolution, build_transposed_convolution

BlockFactory = Callable[[int, int], nn.Module]  # takes in_channels and out_channels


class ClassicUNet(nn.Module):
    """Adds padding and batch normalisation. Image sides must be multiples of 2 ** (len(widths) - 1)."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        widths: Sequence[int],
        build_encoder: BlockFactory = build_double_convolution,
        build_upsampler: BlockFactory = build_transposed_convolution,
        build_decoder: BlockFactory = build_double_convolution,
        bottleneck: nn.Module | None = None,
    ) -> None:
        super().__init__()
        self.encoders = nn.ModuleList(build_encoder(*channels) for channels in pairwise([in_channels, *widths]))
        self.bottom = bottleneck or nn.Identity()
        self.enlargers = nn.ModuleList(build_upsampler(*channels) for channels in pairwise(reversed(widths)))
        self.decoders = nn.ModuleList(build_decoder(2 * width, width) for width in reversed(widths[:-1]))
        self.last = nn.Conv2d(widths[0], out_channels, 1)

    def encode(self, image: Tensor) -> list[Tensor]:
        pyramid: list[Tensor] = []
        for encoder in self.encoders:
            pyramid.append(encoder(functional.max_pool2d(pyramid[-1], 2) if len(pyramid) else image))
        return pyramid

    def decode(self, pyramid: list[Tensor]) -> Tensor:
        features, skips = self.bottom(pyramid[-1]), pyramid[:-1]
        for upsampler, decoder in zip(self.enlargers, self.decoders):  # noqa: B905 (TorchScript has no strict)
            features = decoder(torch.cat([skips.pop(), upsampler(features)], dim=1))
        return self.last(features)

    def forward(self, image: Tensor) -> Tensor:
        return self.decode(self.encode(image))
