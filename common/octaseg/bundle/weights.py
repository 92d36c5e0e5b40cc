"""The device and the network of an inference config."""

from pathlib import Path

import torch
from torch import nn

from ..io.bundle_files import MODEL_FILE, PACKAGE_DIRECTORY
from ..networks.layers import fold_normalisation
from ..training.storage import load_weights
from .vendoring import IS_VENDORED


def pick_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def load_network(network: nn.Module, *, bundle_root: Path | str, device: str) -> nn.Module:
    """Load the bundle's weights and fold the normalization layers, which makes `network` unsuitable for training."""
    if bundle_root == "." and IS_VENDORED:
        # MONAI Deploy skips `prepare`, which resolves `bundle_root`. It reloads the weights, so layers stay unfolded.
        return load_weights(network, PACKAGE_DIRECTORY.parent / MODEL_FILE).to(device)
    fold_normalisation(load_weights(network, Path(bundle_root) / MODEL_FILE))
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
