"""A U-Net with little computation at full resolution, and its half-resolution variant."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional

from .layers import ContrastViews, build_double_convolution, build_normalised_convolutions


class CompactUNet(nn.Module):
    """Accepts any image size. Skip connections are added, not concatenated; channels are reduced before upsampling.

    `first_layers` and `last_layers` add depth at full resolution, where ACRROSS has its stem and its segmenter.
    """

    def __init__(
        self,
        *,
        in_channels: int,
        out_channels: int,
        widths: Sequence[int] = (16, 32, 48, 64),
        first_layers: int = 1,
        last_layers: int = 0,
    ) -> None:
        super().__init__()
        self.first = build_normalised_convolutions([in_channels] + [widths[0]] * first_layers)
        self.down = nn.ModuleList(build_double_convolution(*channels) for channels in pairwise(widths))
        self.up = nn.ModuleList(_DecoderBlock(*channels) for channels in pairwise(reversed(widths)))
        head = nn.Conv2d(widths[0], out_channels, 1)
        self.last = build_normalised_convolutions([widths[0]] * (last_layers + 1)).append(head) if last_layers else head

    def encode(self, image: Tensor) -> list[Tensor]:
        pyramid = [self.first(image)]
        for block in self.down:
            pyramid.append(block(functional.max_pool2d(pyramid[-1], 2, ceil_mode=True)))
        return pyramid

    def decode(self, pyramid: list[Tensor]) -> Tensor:
        features, skips = pyramid[-1], pyramid[:-1]
        for block in self.up:
            features = block(features, skips.pop())
        return self.last(features)

    def forward(self, image: Tensor) -> Tensor:
        return self.decode(self.encode(image))


class _DecoderBlock(nn.Module):
    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.narrow = nn.Conv2d(in_channels, out_channels, 1)
        self.merge = build_normalised_convolutions([out_channels, out_channels])

    def forward(self, features: Tensor, skip: Tensor) -> Tensor:
        upsampled = functional.interpolate(self.narrow(features), scale_factor=2.0)
        return self.merge(skip + upsampled[:, :, : skip.shape[2], : skip.shape[3]])  # unconditional, for tracing


class HalfResolution(nn.Module):
    """A strided convolution and a `CompactUNet`, for twice the receptive field. Returns one channel at input size."""

    def __init__(self, *, widths: Sequence[int] = (16, 16, 32, 32, 48), contrast_views: bool = False) -> None:
        super().__init__()
        self.views = ContrastViews() if contrast_views else nn.Identity()
        in_channels = ContrastViews.channel_count if contrast_views else 1
        self.reduce = nn.Sequential(nn.Conv2d(in_channels, widths[0], 4, stride=2, padding=1), nn.ReLU(inplace=True))
        self.unet = CompactUNet(in_channels=widths[0], out_channels=1, widths=widths)

    def forward(self, image: Tensor) -> Tensor:
        logits = self.unet(self.reduce(self.views(image)))
        return functional.interpolate(logits, size=image.shape[2:], mode="bilinear")
