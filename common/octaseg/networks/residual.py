"""Layer factories for the residual image-translation networks."""

from dataclasses import dataclass
from typing import Literal

from torch import Tensor, nn


@dataclass(frozen=True, kw_only=True)
class TranslatorLayers:
    """The defaults are the published layers.

    Without `normalise`, an output pixel depends only on its receptive field, so training on small crops generalises to
    full scans. Instance normalisation would amplify the noise of a crop without vessels.
    """

    normalise: bool = True
    padding_mode: Literal["reflect", "zeros"] = "reflect"
    tanh: bool = True  # for intensities from -1 to 1

    def build_convolution(self, in_channels: int, out_channels: int, kernel: int = 3, stride: int = 1) -> nn.Conv2d:
        return nn.Conv2d(in_channels, out_channels, kernel, stride, (kernel - 1) // 2, padding_mode=self.padding_mode)

    def build_norm(self, width: int) -> nn.Module:
        return nn.InstanceNorm2d(width) if self.normalise else nn.Identity()

    def build_encoder_stages(self, width: int, downsampler_count: int, block_count: int) -> list[nn.Module]:
        """Strided convolutions that each double `width`, followed by residual blocks."""
        stages: list[nn.Module] = []
        for _ in range(downsampler_count):
            convolution = self.build_convolution(width, 2 * width, stride=2)
            width *= 2
            stages.append(nn.Sequential(convolution, self.build_norm(width), nn.ReLU()))
        return stages + [self.build_residual_block(width) for _ in range(block_count)]

    def build_upsampler(self, in_channels: int, *, layer_norm: bool = False) -> nn.Module:
        width = in_channels // 2
        norm = nn.GroupNorm(1, width) if layer_norm and self.normalise else self.build_norm(width)
        return nn.Sequential(nn.ConvTranspose2d(in_channels, width, 3, 2, padding=1, output_padding=1), norm, nn.ReLU())

    def build_residual_block(self, width: int) -> nn.Module:
        first, second = ([self.build_convolution(width, width), self.build_norm(width)] for _ in range(2))
        return _ResidualSequential(*first, nn.ReLU(), *second)

    def build_output_activation(self) -> nn.Module:
        return nn.Tanh() if self.tanh else nn.Identity()


class _ResidualSequential(nn.Sequential):
    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(input)


def initialise_convolutions(network: nn.Module, standard_deviation: float | None) -> None:
    """Sample all convolution weights from a normal distribution. None selects 1/√fan_in, which preserves variance."""
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
            nn.init.normal_(layer.weight, std=standard_deviation or layer.weight[0].numel() ** -0.5)
