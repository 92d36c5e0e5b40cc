"""The network of nnU-Net (Isensee et al., Nature Methods 2021), from MONAI's DynUNet."""

from collections.abc import Sequence

from monai.networks.nets import DynUNet
from torch import Tensor, nn

from .layers import pad_to_multiple


class NnUNet(nn.Module):
    """In training mode, returns [batch, head, target, row, column]: the output, then upsampled auxiliary heads."""

    def __init__(self, *, in_channels: int, out_channels: int, widths: Sequence[int]) -> None:
        super().__init__()
        downsampler_count = len(widths) - 1
        self.multiple = 2**downsampler_count
        self.unet = DynUNet(
            spatial_dims=2,
            in_channels=in_channels,
            out_channels=out_channels,
            kernel_size=[3] * len(widths),
            strides=[1] + [2] * downsampler_count,
            upsample_kernel_size=[2] * downsampler_count,
            filters=widths,
            deep_supervision=True,
            deep_supr_num=downsampler_count - 2,  # in nnU-Net the coarsest head has a loss weight of 0
        )

    def forward(self, image: Tensor) -> Tensor:
        return self.unet(pad_to_multiple(image, self.multiple))[..., : image.shape[2], : image.shape[3]]
