"""MONAI inferers that apply `Tiling`."""

from collections.abc import Callable
from typing import Any

import torch
from monai.inferers import Inferer
from torch import Tensor

from .tiling import Tiling


class ScanInferer(Inferer):
    """One forward pass for images of any size."""

    average_flips = False

    def __init__(
        self, *, multiple: int = Tiling.multiple, tile: int = Tiling.tile, margin: int = Tiling.margin
    ) -> None:
        self.tiling = Tiling(multiple=multiple, tile=tile, margin=margin, average_flips=self.average_flips)

    def __call__(self, inputs: Tensor, network: Callable[..., Tensor], *args: Any, **kwargs: Any) -> Tensor:
        def run_network(tile: Tensor) -> Tensor:
            return network(tile.to(memory_format=torch.channels_last, copy=True), *args)

        return self.tiling.predict(inputs.as_subclass(Tensor), run_network, torch)


class FlipAveragingInferer(ScanInferer):
    """The mean of four passes, for a network that trained with flips. It treats left and right eyes alike."""

    average_flips = True
