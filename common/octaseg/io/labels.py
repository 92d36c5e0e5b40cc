"""Binary labels: zero where the target is absent, and one other value or colour where it is present."""

from pathlib import Path

import cv2
import numpy as np

from ..core.arrays import Mask, Pixels
from ..core.errors import UserError
from ..core.orientation import Orientation, orient_array
from .formats import Raster, read_raster

_NOISE_FRACTION = 0.05  # of the maximum: the amplitude of JPEG noise in a uniform region
_MAX_CLASS_INDEX = 32
_BRUSH_TOLERANCE = 0.12  # of the maximum: how far a brush may be from black or white
_MAX_AREA_FRACTION = 0.75  # no target covers more of a scan
_MIN_AGREEMENT = 0.3
_MULTICLASS_MESSAGE = "the image has several classes; save one black-and-white file per target"


def read_label(
    path: str | Path,
    shape: tuple[int, ...],
    reference: Mask | None = None,
    *,
    orientation: int = 0,
    is_region: bool = False,
) -> Mask:
    """The label of a scan of `shape` and `orientation`. An integer multiple of `shape` is reduced by majority vote.

    A label that is black on white is inverted if `reference`, the model's mask of the same target, confirms that, and
    is rejected otherwise. A region (`is_region`), such as a `label_mask`, may have any area and is never inverted.
    """
    blocks = _read_blocks(Path(path), shape, orientation)
    fraction = blocks.mean(axis=(1, 3), dtype=np.float32)
    centre = blocks.shape[1] // 2
    # A central pixel breaks ties, since rounding in one direction would bias the area.
    mask = np.where(fraction == 0.5, blocks[:, centre, :, centre], fraction > 0.5)
    return mask if is_region else _correct_polarity(mask, reference)


def read_label_fraction(path: str | Path, shape: tuple[int, ...], *, orientation: int = 0) -> Pixels:
    """The fraction of each scan pixel that the label covers."""
    fraction = _read_blocks(Path(path), shape, orientation).mean(axis=(1, 3), dtype=np.float32)
    _correct_polarity(fraction > 0.5, None)
    return fraction


def _read_blocks(path: Path, shape: tuple[int, ...], orientation: int) -> Mask:
    try:
        raster = read_raster(path)
        mask = _binarize(_compute_brightness(raster))
    except UserError as error:
        raise UserError(f"label: {error}") from None
    # A label has its scan's pixel order, unless both have an affine and the label's is not an editor's default.
    if orientation & raster.orientation & Orientation.FROM_AFFINE and (
        raster.orientation != Orientation.FROM_AFFINE or raster.spacing_mm not in (None, (1, 1))
    ):
        orientation = raster.orientation
    mask = orient_array(mask, orientation)
    height, width = shape
    factor = mask.shape[0] // height
    if mask.shape != (height * factor, width * factor):
        raise UserError(
            f"label: its size is {mask.shape[1]}×{mask.shape[0]} pixels and the scan's is {width}×{height}; "
            "save it at the scan's size or an integer multiple"
        )
    return mask.reshape(height, factor, width, factor)


def _correct_polarity(mask: Mask, reference: Mask | None) -> Mask:
    area_fraction = mask.mean()
    if reference is not None and reference.any() and not reference.all():
        agreement = mask[reference].mean() - mask[~reference].mean()  # 1 for a copy, −1 for an inverted copy
        if agreement > _MIN_AGREEMENT:
            return mask
        if agreement < -_MIN_AGREEMENT * (1 if area_fraction > 0.5 else 2):
            return ~mask
    is_inverted = area_fraction > _MAX_AREA_FRACTION and (area_fraction < 1 or reference is not None)
    if 0.5 < area_fraction <= _MAX_AREA_FRACTION:
        # Vessels that cover half of a scan are connected, whereas the gaps between them are isolated.
        white_count = cv2.connectedComponents(mask.astype(np.uint8), connectivity=4)[0]
        is_inverted = white_count > max(cv2.connectedComponents((~mask).astype(np.uint8))[0], 20)
    if is_inverted:
        raise UserError(
            f"label: {area_fraction:.0%} of it is white, so it appears to be inverted (black on white); "
            "save the target in white on black"
        )
    return mask


def _compute_brightness(raster: Raster) -> np.ndarray:
    values = raster.values
    if raster.opacity is not None:
        is_opaque = raster.opacity > raster.opacity.max() / 2
        if not np.ptp(values[is_opaque], axis=0).any():  # a single-colour layer, which may be black
            return raster.opacity
        values = (values.T * is_opaque.T).T
    if values.ndim == 2:
        return values
    brightness = values.max(axis=2)
    is_bright = brightness > brightness.max() / 4
    hue_counts = np.bincount((values[is_bright] > brightness[is_bright, None] / 2) @ np.array([1, 2, 4]), minlength=1)
    if hue_counts.max() < 0.98 * hue_counts.sum():
        raise UserError(_MULTICLASS_MESSAGE)
    return brightness


def _binarize(values: np.ndarray) -> Mask:
    minimum, maximum = float(values.min()), float(values.max())
    mask = values > maximum / 2
    if minimum == maximum or (minimum == 0 and np.count_nonzero(values) == np.count_nonzero(values == maximum)):
        return mask
    levels = np.unique(values)
    if len(levels) == 2 and minimum > maximum / 2 > _MAX_CLASS_INDEX:  # 0 and 1 in a WhiteIsZero TIFF
        return values == maximum
    is_extreme = (levels <= _BRUSH_TOLERANCE * maximum) | (levels >= (1 - _BRUSH_TOLERANCE) * maximum)
    # Level 1 beside 255 is a class index that was edited with a white brush, not a dark brush.
    if maximum > _MAX_CLASS_INDEX and is_extreme.all() and (len(levels) > 4 or not np.isin(levels, (1, 2, 3)).any()):
        return mask
    has_class_indices = 1 < maximum <= _MAX_CLASS_INDEX and np.array_equal(levels, levels.round())
    is_grey = (values > _NOISE_FRACTION * maximum) & (values < (1 - _NOISE_FRACTION) * maximum)
    if is_grey.mean() > 0.75 and len(levels) > _MAX_CLASS_INDEX:
        raise UserError("the image is greyscale, not a mask; save the target in white on black")
    # An anti-aliased edge has many grey levels and no plateau; a class has one level, or a plateau.
    has_few_levels = len(levels) in (3, 4) or (len(levels) == 2 and abs(minimum) > _NOISE_FRACTION * maximum)
    if has_class_indices or has_few_levels or _count_plateau_pixels(values / np.float32(maximum)) > 0.05 * mask.sum():
        raise UserError(_MULTICLASS_MESSAGE)
    return mask


def _count_plateau_pixels(pixels: np.ndarray) -> int:
    gradient = cv2.morphologyEx(pixels.astype(np.float32), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    return int(np.count_nonzero((gradient < _NOISE_FRACTION / 2) & (pixels > 0.15) & (pixels < 0.85)))
