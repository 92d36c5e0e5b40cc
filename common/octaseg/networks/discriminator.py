"""The patch discriminator of all adversarial methods."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional


class Discriminator(nn.Module):
    """Returns a logit map for each of `scales` pyramid levels, which halve the resolution and share no weights.

    Each of `layers` is a convolution's (width, kernel, stride, padding); `last` is (kernel, stride, padding).
    """

    def __init__(
        self,
        *,
        in_channels: int,
        layers: Sequence[Sequence[int]],
        last: Sequence[int] = (1, 1, 0),
        scales: int = 1,
        slope: float = 0.2,
        instance_norm: bool = False,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.scales = nn.ModuleList()
        for _ in range(scales):
            branch, channel_count = nn.Sequential(), in_channels
            for index, (width, kernel, stride, padding) in enumerate(layers):
                branch.append(nn.Conv2d(channel_count, width, kernel, stride, padding))
                branch.append(nn.InstanceNorm2d(width) if instance_norm and index else nn.Identity())
                branch.extend([nn.LeakyReLU(slope), nn.Dropout(dropout)])
                channel_count = width
            self.scales.append(branch.append(nn.Conv2d(channel_count, 1, last[0], last[1], last[2])))

    def forward(self, image: Tensor) -> list[Tensor]:
        logits = []
        for index, branch in enumerate(self.scales):
            if index:
                image = functional.avg_pool2d(image, 3, stride=2, padding=1, count_include_pad=False)
            logits.append(branch(image).float())
        return logits
