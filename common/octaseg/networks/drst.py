"""The encoders and generators of DRST, the style transfer network of DCDA (Peng et al., ISBI 2022)."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from .layers import split_gaussian_parameters
from .residual import TranslatorLayers

SOURCE, TARGET = DOMAINS = (0, 1)


class Drst(nn.Module):
    """Disentangles a scan into content and style codes, and generates any content in the style of either domain.

    The domains share the content encoders' last block and the generators' first. The defaults are the published size.
    """

    def __init__(
        self,
        *,
        layers: TranslatorLayers,
        width: int = 64,
        halvings: int = 2,
        blocks: int = 3,
        kernel: int = 7,
        style_widths: Sequence[int] = (64, 128, 192, 256),
        style_size: int = 8,
        content_noise: float = 1.0,
    ) -> None:
        super().__init__()
        self.content_noise, self.style_size, self.multiple = content_noise, style_size, 2**halvings
        channels = width * 2**halvings
        self.content_encoders = nn.ModuleList()
        for _ in DOMAINS:
            stem = layers.build_convolution(1, width, kernel), nn.LeakyReLU()
            self.content_encoders.append(nn.Sequential(*stem, *layers.build_encoder_stages(width, halvings, blocks)))
        self.shared_encoder, self.shared_generator = (layers.build_residual_block(channels) for _ in range(2))
        self.style_encoders = nn.ModuleList(_build_style_encoder(layers, style_widths, style_size) for _ in DOMAINS)
        self.generators = nn.ModuleList(
            _build_generator(layers, channels, style_size, blocks, halvings) for _ in DOMAINS
        )

    def encode_content(self, image: Tensor, domain: int) -> Tensor:
        code = self.shared_encoder(self.content_encoders[domain](image))
        return code + self.content_noise * torch.randn_like(code) if self.training else code

    def encode_style_distribution(self, image: Tensor, domain: int) -> tuple[Tensor, Tensor]:
        """The mean and log variance of the style code."""
        return split_gaussian_parameters(self.style_encoders[domain](image))

    def sample_style(self, mean: Tensor, log_variance: Tensor) -> Tensor:
        return mean + torch.randn_like(mean) * (log_variance / 2).exp() if self.training else mean

    def encode_style(self, image: Tensor, domain: int) -> Tensor:
        return self.sample_style(*self.encode_style_distribution(image, domain))

    def generate_image(self, content: Tensor, style: Tensor, domain: int) -> Tensor:
        features = self.shared_generator(content)
        for stage in self.generators[domain].children():
            style_map = style.to(features.dtype)[:, None, None].expand(-1, *features.shape[2:], -1)
            features = stage(torch.cat([features.movedim(1, 3), style_map], dim=3).movedim(3, 1))  # keeps channels-last
        return features.float()

    def forward(self, images: Sequence[Tensor]) -> list[Tensor]:
        """Swap the domains' content codes: (x, y) gives (x̂, ŷ), and those give the cycle reconstructions of x and y."""
        return [
            self.generate_image(
                self.encode_content(images[1 - domain], 1 - domain), self.encode_style(images[domain], domain), domain
            )
            for domain in DOMAINS
        ]

    def get_content_parameters(self) -> list[nn.Parameter]:
        """The parameters of the content encoders and the generators."""
        return [parameter for name, parameter in self.named_parameters() if not name.startswith("style_encoders")]


def _build_generator(layers: TranslatorLayers, width: int, style_size: int, blocks: int, halvings: int) -> nn.Module:
    """The input of each stage is the features concatenated with the style code."""
    width += style_size
    stages: list[nn.Module] = [nn.Sequential(*(layers.build_residual_block(width) for _ in range(blocks)))]
    for _ in range(halvings):
        stages.append(layers.build_upsampler(width + style_size, layer_norm=True))
        width = (width + style_size) // 2
    return nn.ModuleList(
        [*stages, nn.Sequential(nn.Conv2d(width + style_size, 1, 1), layers.build_output_activation())]
    )


def _build_style_encoder(layers: TranslatorLayers, widths: Sequence[int], style_size: int) -> nn.Module:
    stem = layers.build_convolution(1, widths[0], 4, stride=2)
    blocks = [_StyleBlock(layers, *channels) for channels in pairwise(widths)]
    pooling = nn.LeakyReLU(0.2), nn.AdaptiveAvgPool2d(1), nn.Flatten()
    return nn.Sequential(stem, *blocks, *pooling, nn.Linear(widths[-1], 2 * style_size))


class _StyleBlock(nn.Module):
    def __init__(self, layers: TranslatorLayers, in_channels: int, out_channels: int) -> None:
        super().__init__()
        first, second = (layers.build_convolution(in_channels, width) for width in (in_channels, out_channels))
        self.main = nn.Sequential(nn.LeakyReLU(0.2), first, nn.LeakyReLU(0.2), second, nn.AvgPool2d(2))
        self.shortcut = nn.Sequential(nn.AvgPool2d(2), nn.Conv2d(in_channels, out_channels, 1))

    def forward(self, features: Tensor) -> Tensor:
        return self.main(features) + self.shortcut(features)
