"""Network architectures. The attribute names of modules are state-dict keys, and so part of the stored format."""

from .acrross import Acrross
from .csnet import CsNet
from .cvae import Cvae
from .encoder_decoder import ClassicUNet
from .frnet import FullResolutionNet
from .gated_acrross import GatedAcrross, StridedUNet
from .nnunet import NnUNet
from .octanet import OctaNet
from .r2unet import R2UNet
from .sizes import Sizes
from .unet import CompactUNet, HalfResolution

__all__ = [
    "Acrross",
    "ClassicUNet",
    "CompactUNet",
    "CsNet",
    "Cvae",
    "FullResolutionNet",
    "GatedAcrross",
    "HalfResolution",
    "NnUNet",
    "OctaNet",
    "R2UNet",
    "Sizes",
    "StridedUNet",
]
