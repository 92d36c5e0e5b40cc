"""The network of the shipped ACRROSS model."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..core.errors import UserError
from ..core.targets import VESSEL
from .acrross import Acrross

MAX_RESOLVED_SIDE = 540  # 8 mm at 15 µm per pixel


class GatedAcrross(Acrross):
    """ACRROSS with three more segmenter channels after those of `targets`.

    Two gates bound the vessel logit from above, so the vessel channel only has to locate capillaries. The flow gate
    closes where a neighbourhood has only the noise floor. The structure gate closes where it is bright but has no
    vascular structure; it is ignored in images over `MAX_RESOLVED_SIDE` pixels, as a healthy capillary bed is
    unstructured at the sampling of a wide field. The detail channel predicts a band-passed repeat of the scan.

    The last arguments set the operating point after training: `detail_gain` times the detail and `vessel_offset` are
    added to the vessel logit, and the other offsets to the gates.
    """

    def __init__(
        self,
        *,
        targets: Sequence[str],
        conditioning_network: nn.Module,
        conditioning_channels: int,
        stem_channels: int,
        detail_gain: float = 0.0,
        vessel_offset: float = 0.0,
        flow_offset: float = 0.0,
        structure_offset: float = 0.0,
    ) -> None:
        if VESSEL not in targets:
            raise UserError(f"GatedAcrross requires the target {VESSEL}, but targets is {list(targets)}")
        super().__init__(
            targets=targets,
            conditioning_network=conditioning_network,
            conditioning_channels=conditioning_channels,
            stem_channels=stem_channels,
            stem_layers=1,
            contrast_views=True,
        )
        self.segmenter[-1] = nn.Conv2d(16, len(targets) + 3, 3, padding=1)
        self.target_count, self.detail_gain = len(targets), detail_gain
        self.vessel_offset, self.flow_offset, self.structure_offset = vessel_offset, flow_offset, structure_offset
        self.max_resolved_side = MAX_RESOLVED_SIDE  # TorchScript cannot read a global

    def forward(self, image: Tensor, stem_indices: Tensor | None = None) -> Tensor:
        channels = self.segmenter(self.compute_conditioning(image, stem_indices))
        flow, structure, detail = channels[:, self.target_count :].chunk(3, dim=1)
        # The size is a sum of ones, so that a traced export computes it for each image.
        height, width = torch.ones_like(image[:1, :, :, :1]).sum(), torch.ones_like(image[:1, :, :1]).sum()
        is_wide = (torch.maximum(height, width) - self.max_resolved_side).clamp(0, 1)
        gate = torch.minimum(flow + self.flow_offset, structure + (self.structure_offset + 100 * is_wide))
        vessel = torch.minimum(channels[:, :1] + self.detail_gain * detail + self.vessel_offset, gate)
        return torch.cat([vessel, channels[:, 1 : self.target_count]], dim=1)


class StridedUNet(nn.Module):
    """A U-Net whose first level is at half resolution, with a linear skip connection at full resolution. Any size."""

    def __init__(self, *, in_channels: int, out_channels: int, widths: Sequence[int], context_layers: int = 2) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            _build_convolution(fine, coarse, stride=2).extend(_build_convolution(coarse, coarse))
            for fine, coarse in pairwise([in_channels, *widths])
        )
        self.context = nn.ModuleList(_build_convolution(widths[-1], widths[-1]) for _ in range(context_layers))
        self.up = nn.ModuleList(_UpBlock(coarse, fine) for coarse, fine in pairwise(reversed(widths)))
        self.projection, self.skip = nn.Conv2d(widths[0], out_channels, 1), nn.Conv2d(in_channels, out_channels, 1)

    def forward(self, image: Tensor) -> Tensor:
        levels = [image]
        for down in self.down:
            levels.append(down(levels[-1]))
        features = levels.pop()
        for layer in self.context:
            features = features + layer(features)
        for up in self.up:
            features = up(features, levels.pop())
        upsampled = functional.interpolate(self.projection(features), scale_factor=2.0, mode="bilinear")
        return self.skip(image) + upsampled[:, :, : image.shape[2], : image.shape[3]]


class _UpBlock(nn.Module):
    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.projection = nn.Conv2d(in_channels, out_channels, 1)
        self.merge = _build_convolution(out_channels, out_channels)

    def forward(self, features: Tensor, skip: Tensor) -> Tensor:
        upsampled = functional.interpolate(self.projection(features), scale_factor=2.0)
        return self.merge(skip + upsampled[:, :, : skip.shape[2], : skip.shape[3]])


def _build_convolution(in_channels: int, out_channels: int, *, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(in_channels, out_channels, 3, stride=stride, padding=1, bias=False)
    # Batches hold few crops, so the running statistics average over more steps than by default.
    return nn.Sequential(convolution, nn.BatchNorm2d(out_channels, momentum=0.02), nn.ReLU(inplace=True))
