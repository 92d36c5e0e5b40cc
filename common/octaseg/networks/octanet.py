"""OCTA-Net (Ma et al., IEEE TMI 2021): a coarse stage for thick and thin vessels, and a fine stage that fuses them."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from .layers import ResidualBlock, build_normalised_convolutions, build_transposed_convolution, pad_to_multiple
from .resnest import ResNeSt, SplitAttention, build_pointwise_layers


class OctaNet(nn.Module):
    """`widths` are the channel counts of the five encoder stages, `blocks` the depths of the four residual stages."""

    def __init__(
        self,
        *,
        in_channels: int,
        out_channels: int,
        widths: Sequence[int],
        blocks: Sequence[int] = (3, 4, 6, 3),
        fine_widths: Sequence[int] = (64, 128),
    ) -> None:
        super().__init__()
        self.coarse = _CoarseStage(in_channels, out_channels, widths, blocks)
        output_norm = nn.BatchNorm2d(9)
        output_norm.bias.data[4] = 3  # the initial 3×3 kernel is close to the identity, not a box blur
        self.fine = build_normalised_convolutions([in_channels + 2 * out_channels, *fine_widths])
        self.fine.extend([nn.Conv2d(fine_widths[-1], 9, 3, padding=1), output_norm, nn.ReLU()])

    def refine_logits(self, image: Tensor, coarse_logits: Tensor) -> Tensor:
        """Logits of a learned weighted mean over each 3×3 neighbourhood in the maximum of the two coarse maps."""
        probabilities = coarse_logits.float().sigmoid()
        weights = self.fine(torch.cat([image, probabilities.flatten(1, 2)], dim=1)).float().softmax(1)
        fused = probabilities.amax(1)
        neighbours = functional.unfold(fused, 3, padding=1).unflatten(1, (-1, 9)).unflatten(3, fused.shape[2:])
        return (neighbours * weights[:, None]).sum(2).logit(1e-6)

    def forward(self, image: Tensor) -> Tensor:
        return self.refine_logits(image, self.coarse(image))


class _CoarseStage(nn.Module):
    """Returns logits as [batch, thick or thin, target, row, column]."""

    def __init__(self, in_channels: int, out_channels: int, widths: Sequence[int], block_counts: Sequence[int]) -> None:
        super().__init__()
        self.encoder = ResNeSt(in_channels=in_channels, widths=widths, block_counts=block_counts)
        self.thick, self.thin = _Decoder(widths, out_channels), _Decoder(widths[:2], out_channels)

    def forward(self, image: Tensor) -> Tensor:
        pyramid = self.encoder(pad_to_multiple(image, 32))
        logits = torch.stack([self.thick(pyramid), self.thin(pyramid[:2])], dim=1)
        return logits[..., : image.shape[2], : image.shape[3]]


class _Decoder(nn.Module):
    def __init__(self, widths: Sequence[int], out_channels: int) -> None:
        super().__init__()
        self.enlargers = nn.ModuleList(build_transposed_convolution(*pair) for pair in pairwise(reversed(widths)))
        self.blocks = nn.ModuleList(_build_block(2 * width, width) for width in reversed(widths[:-1]))
        self.last = nn.Sequential(build_transposed_convolution(widths[0], widths[0]))
        self.last.extend([_build_block(widths[0], widths[0] // 2), nn.Conv2d(widths[0] // 2, out_channels, 1)])

    def forward(self, pyramid: list[Tensor]) -> Tensor:
        features, skips = pyramid[-1], pyramid[:-1]
        for upsampler, block in zip(self.enlargers, self.blocks):  # noqa: B905 (TorchScript has no strict)
            features = block(torch.cat([skips.pop(), upsampler(features)], dim=1))
        return self.last(features)


def _build_block(in_channels: int, width: int) -> nn.Module:
    body = build_normalised_convolutions([in_channels, width]).extend([SplitAttention(width, groups=2), nn.ReLU()])
    return ResidualBlock(body, nn.Sequential(*build_pointwise_layers(in_channels, width)))
