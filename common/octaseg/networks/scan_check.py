"""The network of the scan check: a small encoder with a vector head for the scan and a coarse decoder for regions."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..quality.network_io import MAP_NAMES, OUTPUT_NAMES


def _build_block(in_channels: int, out_channels: int, kernel_size: int = 3, stride: int = 1) -> nn.Sequential:
    padding = (kernel_size - stride + 1) // 2
    convolution = nn.Conv2d(in_channels, out_channels, kernel_size, stride, padding, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(out_channels), nn.ReLU(inplace=True))


class ScanCheckNetwork(nn.Module):
    """Maps the channels of `compute_input_channels` to OUTPUT_NAMES and, at stride 8, to MAP_NAMES."""

    def __init__(self) -> None:
        super().__init__()
        self.stride_8 = nn.Sequential(
            _build_block(3, 16, 6, 4), _build_block(16, 16), _build_block(16, 32, stride=2), _build_block(32, 32)
        )
        self.stride_16 = nn.Sequential(_build_block(32, 40, stride=2), _build_block(40, 40))
        self.stride_32 = _build_block(40, 48, stride=2)
        self.context = nn.ModuleList([_build_block(48, 48), _build_block(48, 48)])
        self.summary = nn.Sequential(nn.Conv2d(32 + 40 + 2 * 48, 64, 1), nn.ReLU(inplace=True))
        self.vector_head = nn.Conv2d(64, len(OUTPUT_NAMES), 1)
        self.summary_projection = nn.Conv2d(64, 24, 1)
        self.laterals = nn.ModuleList([_build_block(channels, 24, 1) for channels in (48, 40, 32)])
        self.decoder = nn.ModuleList([_build_block(24, 24), _build_block(24, 16)])
        self.map_head = nn.Conv2d(16, len(MAP_NAMES), 1)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        fine = self.stride_8(image)
        medium = self.stride_16(fine)
        coarse = self.stride_32(medium)
        for block in self.context:
            coarse = coarse + block(coarse)
        pooled = [functional.adaptive_avg_pool2d(features, 1) for features in (fine, medium, coarse)]
        summary = self.summary(torch.cat([*pooled, 0.3 * coarse.amax((2, 3), keepdim=True)], dim=1))
        # A subtraction, because OpenCV fuses an addition into the convolution and then cannot broadcast it.
        decoded = self.laterals[0](coarse) - self.summary_projection(summary)
        for block, lateral, features in zip(self.decoder, self.laterals[1:], (medium, fine), strict=True):
            decoded = block(functional.interpolate(decoded, scale_factor=2.0) + lateral(features))
        return self.vector_head(summary), self.map_head(decoded)
