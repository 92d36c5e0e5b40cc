"""After VICCE (Liu et al., SPIE Medical Imaging 2020): vessels as the latent that predicts a scan's repeat."""

import copy
from collections.abc import Sequence

import torch
from skimage.filters import threshold_otsu
from torch import Tensor, nn

from .layers import reject_tracing
from .stems import SHARED_STEM
from .unet import CompactUNet


class PerScannerModules(nn.ModuleList):
    """A shared copy of `network` at index `SHARED_STEM`, followed by one copy for each of `scanners`."""

    def __init__(self, network: nn.Module, scanners: Sequence[str]) -> None:
        super().__init__(copy.deepcopy(network) for _ in range(len(scanners) + 1))

    def forward(self, images: Tensor, stem_indices: Tensor) -> Tensor:
        outputs = [self[index](images[stem_indices == index]) for index in stem_indices.unique().tolist()]
        return torch.cat(outputs)[stem_indices.argsort(stable=True).argsort()]  # restores the batch order


class Vicce(nn.Module):
    """Per-scanner encoders predict the mean and log variance of a full-size latent. The mean is Otsu-thresholded."""

    def __init__(self, *, widths: Sequence[int], scanners: Sequence[str] = ()) -> None:
        super().__init__()
        self.scanners = list(scanners)
        self.encoders = PerScannerModules(CompactUNet(in_channels=1, out_channels=2, widths=widths), scanners)

    def forward(self, image: Tensor, stem_indices: Tensor | None = None) -> Tensor:
        reject_tracing()
        if stem_indices is None:
            stem_indices = torch.full([len(image)], SHARED_STEM, device=image.device)
        latents, image_axes = self.encoders(image, stem_indices)[:, :1], (1, 2, 3)
        latents = latents - latents.mean(image_axes, keepdim=True)
        latents = latents * (latents * image).sum(image_axes, keepdim=True).sign()  # the loss is invariant to the sign
        return torch.stack([latent - float(threshold_otsu(latent.numpy(force=True).ravel())) for latent in latents])
