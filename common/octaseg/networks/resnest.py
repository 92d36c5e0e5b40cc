"""The ResNeSt encoder (Zhang et al., 2020) and its split attention, used by OCTA-Net."""

from collections.abc import Sequence

from torch import Tensor, nn

from .layers import ResidualBlock, build_normalised_convolutions

RADIX = 2
EXPANSION = 4


def build_pointwise_layers(in_channels: int, out_channels: int, groups: int = 1) -> list[nn.Module]:
    return [nn.Conv2d(in_channels, out_channels, 1, groups=groups, bias=False), nn.BatchNorm2d(out_channels)]


class SplitAttention(nn.Module):
    """Two 3×3 convolutions over half of the channels each, combined with weights from global average pooling."""

    def __init__(self, width: int, *, groups: int = 1) -> None:
        super().__init__()
        hidden_width = max(width * RADIX // 4, 32)
        self.groups, self.radix = groups, RADIX
        convolution = nn.Conv2d(width, width * RADIX, 3, padding=1, groups=groups * RADIX, bias=False)
        self.splits = nn.Sequential(convolution, nn.BatchNorm2d(width * RADIX), nn.ReLU())
        self.weigh = nn.Sequential(*build_pointwise_layers(width, hidden_width, groups), nn.ReLU())
        self.weigh.append(nn.Conv2d(hidden_width, width * RADIX, 1, groups=groups))

    def forward(self, features: Tensor) -> Tensor:
        first, second = self.splits(features).chunk(2, dim=1)
        scores = self.weigh((first + second).mean((2, 3), keepdim=True))
        first_weight = scores.reshape(features.shape[0], self.groups, self.radix, -1).softmax(2)[:, :, 0]
        return second + (first - second) * first_weight.reshape(features.shape[0], -1, 1, 1)


class ResNeSt(nn.Module):
    """Returns feature maps at strides 2, 4, 8, 16 and 32, with `widths` channels."""

    def __init__(self, *, in_channels: int, widths: Sequence[int], block_counts: Sequence[int]) -> None:
        super().__init__()
        stem = build_normalised_convolutions([in_channels, widths[0] // 2, widths[0] // 2, widths[0]])
        stem[0].stride = (2, 2)  # type: ignore[assignment]
        self.stages = nn.ModuleList([stem])
        for index, block_count in enumerate(block_counts):
            width = widths[index + 1]
            first_block = _build_bottleneck(widths[index], width, stride=2 if index else 1)
            stage = nn.Sequential(first_block) if index else nn.Sequential(nn.MaxPool2d(3, 2, 1), first_block)
            self.stages.append(stage.extend([_build_bottleneck(width, width) for _ in range(block_count - 1)]))

    def forward(self, features: Tensor) -> list[Tensor]:
        pyramid: list[Tensor] = []
        for stage in self.stages:
            features = stage(features)
            pyramid.append(features)
        return pyramid


def _build_bottleneck(in_channels: int, out_channels: int, stride: int = 1) -> nn.Module:
    width = out_channels // EXPANSION
    pooling = [nn.AvgPool2d(3, stride, 1)] if stride > 1 else []
    body = nn.Sequential(*build_pointwise_layers(in_channels, width), nn.ReLU(), SplitAttention(width), *pooling)
    body.extend(build_pointwise_layers(width, out_channels))
    if stride == 1 and in_channels == out_channels:
        return ResidualBlock(body, nn.Identity())
    return ResidualBlock(body, nn.Sequential(nn.AvgPool2d(stride), *build_pointwise_layers(in_channels, out_channels)))
