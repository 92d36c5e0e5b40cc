"""Padding, tiling and flip averaging around a forward pass, for NumPy arrays and PyTorch tensors alike."""

from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

FLIP_AXES = ((), (2,), (3,), (2, 3))


@dataclass(frozen=True, kw_only=True)
class Tiling:
    """Pads to a multiple of `multiple`, and splits large images into tiles to bound the memory.

    Each tile has `margin` pixels of context and starts on a multiple of `multiple`, so that it pools as the whole
    image would and leaves no seam. `average_flips` takes the mean over the four mirror images.
    """

    multiple: int = 16
    tile: int = 1024
    margin: int = 192
    average_flips: bool = False

    def predict(self, images: Any, forward: Callable[[Any], Any], namespace: ModuleType) -> Any:
        """`images` is [batch, 1, rows, columns], and `namespace` is its module: `numpy` or `torch`."""
        if not self.average_flips:
            return self._predict_tiles(images, forward, namespace)
        flip = namespace.flip
        return sum(flip(self._predict_tiles(flip(images, axes), forward, namespace), axes) for axes in FLIP_AXES) / 4

    def _predict_tiles(self, images: Any, forward: Callable[[Any], Any], namespace: ModuleType) -> Any:
        height, width = images.shape[2:]
        if height % self.multiple or width % self.multiple:
            rows, columns = (np.pad(np.arange(size), (0, -size % self.multiple), "reflect") for size in (height, width))
            images = images[:, :, rows][:, :, :, columns]
        strips = [
            namespace.concatenate(
                [
                    forward(images[:, :, input_rows, input_columns])[:, :, output_rows, output_columns]
                    for input_columns, output_columns in self._split_axis(width)
                ],
                axis=3,
            )
            for input_rows, output_rows in self._split_axis(height)
        ]
        return namespace.concatenate(strips, axis=2)[:, :, :height, :width]

    def _split_axis(self, length: int) -> list[tuple[slice, slice]]:
        """For each tile: the slice of the image that the network receives, and the slice of its output to keep."""
        if length <= self.tile + 2 * self.margin:
            return [(slice(None), slice(None))]
        offsets = {start: min(start, self.margin) for start in range(0, length, self.tile)}
        return [
            (slice(start - offset, start + self.tile + self.margin), slice(offset, offset + self.tile))
            for start, offset in offsets.items()
        ]
