"""The generator of CycleGAN (Zhu et al., ICCV 2017), used by CyCADA."""

from torch import nn

from .residual import TranslatorLayers


class CycleGanGenerator(nn.Sequential):
    """`halvings` is the number of downsampling stages. The defaults are the published size."""

    def __init__(
        self, *, layers: TranslatorLayers, width: int = 64, halvings: int = 2, blocks: int = 9, kernel: int = 7
    ) -> None:
        super().__init__(
            layers.build_convolution(1, width, kernel),
            layers.build_norm(width),
            nn.ReLU(),
            *layers.build_encoder_stages(width, halvings, blocks),
            *(layers.build_upsampler(width * 2**level) for level in range(halvings, 0, -1)),
            layers.build_convolution(width, 1, kernel),
            layers.build_output_activation(),
        )
