"""From a scan to a network's input, and from its logits to masks. The MONAI transforms are imported on first use."""

from importlib import import_module
from typing import Any

from .appearance import Appearance
from .crops import Cropper
from .degradation import Degradation
from .grid import ModelGrid
from .lesions import Lesions
from .masks import ToMasks

__all__ = ["Appearance", "Cropper", "Degradation", "Lesions", "ModelGrid", "ToMasks"]


def __getattr__(name: str) -> Any:
    if name not in ("LabelMapd", "ReadScand", "ToMasksd", "ToModelGridd"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(".dictionary", __name__), name)
