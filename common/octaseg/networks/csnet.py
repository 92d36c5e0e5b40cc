"""CS-Net (Mou et al., MICCAI 2019): a residual U-Net with channel and spatial attention in the bottleneck."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from .encoder_decoder import ClassicUNet
from .layers import ResidualBlock, build_double_convolution


class CsNet(ClassicUNet):
    def __init__(self, *, in_channels: int, out_channels: int, widths: Sequence[int]) -> None:
        super().__init__(in_channels, out_channels, widths, _build_block, bottleneck=_DualAttention(widths[-1]))


def _build_block(in_channels: int, out_channels: int) -> nn.Module:
    return ResidualBlock(build_double_convolution(in_channels, out_channels), nn.Conv2d(in_channels, out_channels, 1))


class _DualAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.key = (
            nn.Sequential(nn.Conv2d(width, width // 8, kernel, padding=padding), nn.BatchNorm2d(width // 8), nn.ReLU())
            for kernel, padding in (((1, 3), (0, 1)), ((3, 1), (1, 0)))
        )
        self.value = nn.Conv2d(width, width, 1)
        self.spatial_gain, self.channel_gain = nn.Parameter(torch.zeros(1)), nn.Parameter(torch.zeros(1))

    def forward(self, features: Tensor) -> Tensor:
        flattened = features.flatten(2)
        affinity = self.query(features).flatten(2).transpose(1, 2) @ self.key(features).flatten(2)
        spatial = self.value(features).flatten(2) @ affinity.softmax(-1).transpose(1, 2)
        channel = (-flattened @ flattened.transpose(1, 2)).softmax(-1) @ flattened
        # Three identity paths: one for the block, and one for each attention branch.
        return 3 * features + (self.spatial_gain * spatial + self.channel_gain * channel).reshape(features.shape)
