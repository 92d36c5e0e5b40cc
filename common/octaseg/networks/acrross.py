"""The segmentation path of ACRROSS (Liu et al., IEEE TMI 2022): stem, conditioning network, segmenter."""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ..core.targets import FAZ
from .layers import ContrastViews, build_leaky_convolutions


class Acrross(nn.Module):
    """Returns one channel of logits per target.

    Each of `scanners` has a dedicated stem; all other scanners use a shared stem. `conditioning_network` is any
    size-preserving network from `stem_channels` to `conditioning_channels`.

    Not in the paper: `contrast_views` before the stems, and `faz_network`, which has a larger receptive field. Its
    output replaces the segmenter's FAZ channel or, if the FAZ is the only target, is averaged with it.
    """

    def __init__(
        self,
        *,
        targets: Sequence[str],
        conditioning_network: nn.Module,
        conditioning_channels: int,
        scanners: Sequence[str] = (),
        stem_channels: int = 16,
        stem_layers: int = 2,
        contrast_views: bool = False,
        faz_network: nn.Module | None = None,
    ) -> None:
        super().__init__()
        self.scanners = list(scanners)
        self.views = ContrastViews() if contrast_views else nn.Identity()
        in_channels = ContrastViews.channel_count if contrast_views else 1
        stem = build_leaky_convolutions([in_channels] + [stem_channels] * stem_layers)
        # With independent initial weights, the shared layers would have to learn one representation per scanner.
        self.stems = nn.ModuleList(copy.deepcopy(stem) for _ in range(len(scanners) + 1))
        self.conditioning_network = conditioning_network
        self.faz_network = faz_network if FAZ in targets else None
        self.is_faz_only = list(targets) == [FAZ]
        out_channels = len(targets) - (self.faz_network is not None and not self.is_faz_only)  # the FAZ channel is last
        self.segmenter = build_leaky_convolutions([conditioning_channels, 16])
        self.segmenter.append(nn.Conv2d(16, out_channels, 3, padding=1))

    def compute_conditioning(self, image: Tensor, stem_indices: Tensor | None = None) -> Tensor:
        """The conditioning features, which encode anatomy. Without `stem_indices`, all images use the shared stem."""
        image = self.views(image)
        features = self.stems[0](image)  # 0 is SHARED_STEM; TorchScript cannot read a global
        if stem_indices is not None:
            for stem_index, stem in enumerate(self.stems):
                batch_indices = torch.nonzero(stem_indices == stem_index)[:, 0]
                if stem_index > 0 and len(batch_indices) > 0:
                    features = features.index_copy(0, batch_indices, stem(image[batch_indices]))
        return self.conditioning_network(features)

    def forward(self, image: Tensor, stem_indices: Tensor | None = None) -> Tensor:
        logits = self.segmenter(self.compute_conditioning(image, stem_indices))
        if self.faz_network is None:
            return logits
        faz_logits = self.faz_network(image)
        return (logits + faz_logits) / 2 if self.is_faz_only else torch.cat([logits, faz_logits], dim=1)
