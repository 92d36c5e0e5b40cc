"""Rasterization of what a grader draws. A pixel is covered if its centre is, so areas have no bias."""

from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from ..core.arrays import Mask

MAX_POINT_COUNT = 20_000
Coordinate = Annotated[float, Field(ge=-100_000, le=100_000)]


class Stroke(BaseModel):
    """A closed outline or, with a `radius`, the path of a round brush. The units are pixels in the standard view."""

    points: list[tuple[Coordinate, Coordinate]] = Field(min_length=1, max_length=MAX_POINT_COUNT)  # row, column
    radius: float | None = Field(None, ge=0.5, le=2000)
    mode: Literal["add", "erase", "replace"]

    def apply(self, mask: Mask) -> Mask:
        points = np.array(self.points)
        region = fill_outline(points, mask.shape) if self.radius is None else fill_path(points, self.radius, mask.shape)
        return {"add": mask | region, "erase": mask & ~region, "replace": region}[self.mode]


def fill_outline(points: NDArray[np.float64], shape: tuple[int, ...]) -> Mask:
    """By the nonzero winding rule, so that an outline may overshoot its start."""
    crossings = np.zeros((shape[0], shape[1] + 1), np.int32)
    for start, end in zip(points, np.roll(points, -1, axis=0), strict=True):
        rows = np.arange(*np.ceil(sorted((start[0], end[0]))).clip(0, shape[0]).astype(int))
        if len(rows):
            columns = start[1] + (rows - start[0]) / (end[0] - start[0]) * (end[1] - start[1])
            crossings[rows, np.ceil(columns).clip(0, shape[1]).astype(int)] += 1 if end[0] > start[0] else -1
    return crossings.cumsum(axis=1)[:, :-1] != 0


def fill_path(points: NDArray[np.float64], radius: float, shape: tuple[int, ...]) -> Mask:
    region = np.zeros(shape, bool)
    for start, end in zip(points, [*points[1:], points[-1]], strict=True):
        top, left = np.floor(np.minimum(start, end) - radius).clip(0, shape).astype(int)
        bottom, right = np.ceil(np.maximum(start, end) + radius + 1).clip(0, shape).astype(int)
        y, x = np.arange(top, bottom)[:, None] - start[0], np.arange(left, right) - start[1]
        dy, dx = end - start
        fraction = ((y * dy + x * dx) / max(dy**2 + dx**2, 1e-12)).clip(0, 1)
        region[top:bottom, left:right] |= (y - fraction * dy) ** 2 + (x - fraction * dx) ** 2 <= radius**2
    nearest_pixels = np.rint(points).astype(int)  # a click with the smallest brush can miss every centre
    region[tuple(nearest_pixels[((nearest_pixels >= 0) & (nearest_pixels < shape)).all(axis=1)].T)] = True
    return region
