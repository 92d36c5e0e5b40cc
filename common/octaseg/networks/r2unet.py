"""R2U-Net (Alom et al., Journal of Medical Imaging 2019): a U-Net of recurrent residual blocks."""

from collections.abc import Sequence

from torch import Tensor, nn

from .encoder_decoder import ClassicUNet

RECURRENCE_COUNT = 2


class R2UNet(ClassicUNet):
    def __init__(self, *, in_channels: int, out_channels: int, widths: Sequence[int]) -> None:
        super().__init__(in_channels, out_channels, widths, _RecurrentBlock, _build_upsampler, _RecurrentBlock)


class _RecurrentBlock(nn.Module):
    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.adapt = nn.Conv2d(in_channels, out_channels, 1)
        self.units = nn.Sequential(_RecurrentUnit(out_channels), _RecurrentUnit(out_channels))

    def forward(self, features: Tensor) -> Tensor:
        features = self.adapt(features)
        return features + self.units(features)


class _RecurrentUnit(nn.Module):
    """Each iteration has its own batch normalisation: shared running statistics would be wrong at inference."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(width, width, 3, padding=1)
        self.first_norm = nn.BatchNorm2d(width)
        self.norms = nn.ModuleList(nn.BatchNorm2d(width) for _ in range(RECURRENCE_COUNT))

    def forward(self, features: Tensor) -> Tensor:
        state = self.first_norm(self.convolution(features)).relu()
        for norm in self.norms:
            state = norm(self.convolution(features + state)).relu()
        return state


def _build_upsampler(in_channels: int, out_channels: int) -> nn.Module:
    convolution = nn.Conv2d(in_channels, out_channels, 3, padding=1)
    return nn.Sequential(nn.Upsample(scale_factor=2.0), convolution, nn.BatchNorm2d(out_channels), nn.ReLU())
