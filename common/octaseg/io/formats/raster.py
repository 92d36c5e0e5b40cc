"""The output of every decoder, and the limits that apply to all formats."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from ...core.errors import UserError
from ...core.orientation import Orientation, build_orientation

MAX_PIXEL_COUNT = 8192 * 8192
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])  # from ITK's coordinate system to MONAI's


class Geometry(Protocol):
    """Writes an array in the format, shape and world position of its source file."""

    suffix: str

    @property
    def affine(self) -> np.ndarray:
        """4×4, from (column, row, 0) to RAS millimetres."""

    def write_array(self, values: np.ndarray, path: Path) -> None: ...


@dataclass(frozen=True, kw_only=True)
class Raster:
    values: np.ndarray  # [row, column] or [row, column, RGB] in the file's pixel order, unscaled; larger is brighter
    opacity: np.ndarray | None = None  # None if the alpha channel is absent or constant
    spacing_mm: tuple[float, float] | None = None  # from the header, where it may be a converter's default
    pixel_aspect_ratio: tuple[float, float] | None = None  # vertical, horizontal
    orientation: int = 0
    laterality: str | None = None
    slab: str = ""
    modality: str = ""
    axial_length_mm: float | None = None
    scan_date: str = ""
    scanner: str = ""
    geometry: Geometry | None = None

    def __post_init__(self) -> None:
        if self.values.dtype.kind not in "buif" or not np.isfinite(self.values).all():
            raise UserError("the image has NaN, infinite or complex values; export it again without them")


class NotSinglePlaneError(UserError):
    def __init__(self, reason: str = "the file has several pages") -> None:
        super().__init__(f"{reason}; export the en-face slab as one 2D image")


class PixelLimitError(UserError):
    def __init__(self) -> None:
        super().__init__(f"the image has more pixels than the limit of {MAX_PIXEL_COUNT:,} (8192×8192); downscale it")


def validate_shape(shape: Sequence[int]) -> None:
    """Reject a `shape` other than one plane within the pixel limit. Decoders call this before they allocate."""
    lengths = [int(length) for length in shape if length != 1]
    if len(lengths) != 2 or min(lengths) < 1:
        description = "a volume" if len(lengths) > 2 else "not a 2D image"
        raise NotSinglePlaneError(f"the file is {description} ({'×'.join(map(str, shape))})")
    if math.prod(lengths) > MAX_PIXEL_COUNT:
        raise PixelLimitError


def move_slice_axis_last(affine: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """The affine of a single-slice volume after its axis of length 1 is moved to the end."""
    lengths = [*shape, 1, 1, 1]
    return affine[:, [*sorted(range(3), key=lambda axis: lengths[axis] == 1), 3]]


def find_orientation(affine: np.ndarray, shape: Sequence[int], *, accepts_ras: bool, prefers_ras: bool) -> int:
    """The orientation of a single-slice volume of `shape`, whose `affine` maps (column, row, 0) to RAS.

    Rows run to the left (L) and columns to the posterior or the inferior, as in DICOM. A converter, however, puts an
    image's top left corner at the world origin and aligns its axes with an identity matrix, which is LPS in ITK and
    RAS in nibabel (`accepts_ras`). That corner defines the view. If the axes at that corner match neither matrix, they
    are compared with the RAS identity if `prefers_ras`.
    """
    vectors = affine[:3, :2]
    normal_axis = int(np.abs(np.cross(*vectors.T)).argmax())
    world_axes = [axis for axis in range(3) if axis != normal_axis]  # horizontal, vertical
    plane, lengths = vectors[world_axes], np.array([length for length in shape if length > 1])
    if not np.isfinite(affine).all() or not np.linalg.det(plane):
        return 0
    transpose = abs(plane[0, 1] * plane[1, 0]) > abs(plane[0, 0] * plane[1, 1])
    order = [1, 0] if transpose else [0, 1]
    signs, expected_signs = np.sign(plane[[0, 1], order]), np.array([-1, -1])
    origin_index = np.linalg.solve(plane, -affine[world_axes, 3])
    is_first, is_last = np.abs(origin_index) < 0.51, np.abs(origin_index - lengths + 0.5) < 0.51
    if (is_first | is_last).all() and [*shape, 1].index(1) == normal_axis:
        corner_signs = signs * np.where(is_first, 1, -1)[order]
        if (corner_signs == np.diag(LPS_TO_RAS)[world_axes]).all() or (accepts_ras and (corner_signs > 0).all()):
            expected_signs = corner_signs
        elif prefers_ras and normal_axis == 2:
            expected_signs = np.array([1, 1])
    flip_horizontal, flip_vertical = signs != expected_signs
    operations = build_orientation(transpose=transpose, flip_vertical=flip_vertical, flip_horizontal=flip_horizontal)
    return int(operations | Orientation.FROM_AFFINE)


def invert_values(values: np.ndarray) -> np.ndarray:
    """Invert white-is-zero data within its effective bit depth: 12-bit data is often declared as 16-bit."""
    if values.dtype.kind == "i" and values.min() < np.iinfo(values.dtype).min / 2:
        return ~values
    if values.dtype.kind != "u":
        return values.max() - values.astype(np.float64)
    return 2 ** max(8, int(values.max()).bit_length()) - 1 - values
