"""After FRNet-base (Ning et al., ICASSP 2024): residual blocks without downsampling."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn

from .layers import ResidualBlock, build_double_convolution


class FullResolutionNet(nn.Module):
    """One block for each of `widths`. Each block adds two pixels to the radius of the receptive field."""

    def __init__(self, *, in_channels: int, out_channels: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.blocks = nn.Sequential(*(_build_block(*channels) for channels in pairwise([in_channels, *widths])))
        self.last = nn.Conv2d(widths[-1], out_channels, 3, padding=1)

    def forward(self, image: Tensor) -> Tensor:
        return self.last(self.blocks(image))


def _build_block(in_channels: int, width: int) -> nn.Module:
    body = build_double_convolution(in_channels, width)[:-1]  # the last ReLU follows the addition
    return ResidualBlock(body, nn.Identity() if in_channels == width else nn.Conv2d(in_channels, width, 1))
