"""Layers and helpers that the networks share."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval

from ..core.errors import UserError


class ResidualBlock(nn.Module):
    def __init__(self, body: nn.Module, shortcut: nn.Module) -> None:
        super().__init__()
        self.body, self.shortcut = body, shortcut

    def forward(self, features: Tensor) -> Tensor:
        return (self.body(features) + self.shortcut(features)).relu()


class ContrastViews(nn.Module):
    """Maps intensities with black at 0 and mean 1 to three channels: intensity, log intensity and local z-score.

    Shadowed capillaries and avascular noise differ only in local contrast, which a small network is slow to learn.
    """

    channel_count = 3

    def forward(self, image: Tensor) -> Tensor:
        image = image.float()
        moments = functional.avg_pool2d(torch.cat([image, image * image], dim=1), 4)
        moments = functional.avg_pool2d(moments, 3, stride=1, padding=1, count_include_pad=False)
        mean, mean_square = moments.chunk(2, dim=1)
        statistics = torch.cat([mean, ((mean_square - mean * mean).clamp(min=0) + 0.003).rsqrt()], dim=1)
        mean, inverse_std = functional.interpolate(statistics, size=image.shape[2:], mode="bilinear").chunk(2, dim=1)
        channels = [1.5 * (image - 1), 1.5 * (image.clamp(min=0) + 0.1).log(), (image - mean) * inverse_std]
        return torch.cat(channels, dim=1).contiguous(memory_format=torch.channels_last)


def build_leaky_convolutions(widths: Sequence[int]) -> nn.Sequential:
    """3×3 convolutions between consecutive `widths`, each with a LeakyReLU and no normalisation."""
    layers = nn.Sequential()
    for in_channels, out_channels in pairwise(widths):
        layers.extend([nn.Conv2d(in_channels, out_channels, 3, padding=1), nn.LeakyReLU(0.2, inplace=True)])
    return layers


def build_normalised_convolutions(widths: Sequence[int]) -> nn.Sequential:
    """3×3 convolutions between consecutive `widths`, each with batch normalisation and a ReLU."""
    layers = nn.Sequential()
    for in_channels, out_channels in pairwise(widths):
        convolution = nn.Conv2d(in_channels, out_channels, 3, padding=1, bias=False)
        layers.extend([convolution, nn.BatchNorm2d(out_channels), nn.ReLU(inplace=True)])
    return layers


def build_double_convolution(in_channels: int, out_channels: int) -> nn.Sequential:
    return build_normalised_convolutions([in_channels, out_channels, out_channels])


def build_transposed_convolution(in_channels: int, out_channels: int) -> nn.Module:
    return nn.ConvTranspose2d(in_channels, out_channels, 2, stride=2)


def split_gaussian_parameters(features: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and the clamped log variance, from the two halves of the channel axis."""
    mean, log_variance = features.float().chunk(2, dim=1)
    return mean, log_variance.clamp(-10, 10)


def pad_to_multiple(image: Tensor, multiple: int) -> Tensor:
    """Replicate the right and bottom edges until both sides are divisible by `multiple`."""
    return functional.pad(image, (0, -image.shape[3] % multiple, 0, -image.shape[2] % multiple), mode="replicate")


def reject_tracing() -> None:
    """Raise during tracing, which would record the result of a NumPy step as a constant."""
    if torch.jit.is_tracing():
        raise UserError("this method cannot be exported, because part of it runs outside PyTorch")


def fold_normalisation(network: nn.Module) -> None:
    """Fuse each batch normalisation into the preceding convolution. `network` cannot be trained afterwards."""
    for block in network.eval().modules():
        if isinstance(block, nn.Sequential):
            for index, (layer, next_layer) in enumerate(pairwise(list(block))):
                if isinstance(layer, nn.Conv2d) and isinstance(next_layer, nn.BatchNorm2d):
                    block[index], block[index + 1] = fuse_conv_bn_eval(layer, next_layer), nn.Identity()
