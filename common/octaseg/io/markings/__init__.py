"""Detection and removal of the markings that exporters add: frames, coloured overlays, logos and text."""

import cv2
import numpy as np

from ...core.arrays import Mask, Pixels
from ...core.errors import UserError
from ...core.scan import Scan
from ..colour_maps import is_photograph, recover_greyscale
from ..intensity import normalize_intensity
from .frame import FULL_IMAGE, find_borders
from .logo import find_logos
from .screenshot import validate_not_screenshot

# Thresholds on chroma: the range of a pixel's channels, as a fraction of the image's maximum.
_MIN_TINT_CHROMA = 0.03
_MIN_OVERLAY_CHROMA = 0.1
_MAX_OVERLAY_FRACTION = 0.3


def remove_markings(values: np.ndarray) -> Scan:
    """A greyscale scan from [row, column] or [row, column, RGB] values, with its markings inpainted and invalid."""
    values = values if values.ndim == 2 else recover_greyscale(values)
    grey = values if values.ndim == 2 else values[..., 1]  # green has the highest vessel contrast in a photograph
    _validate_not_constant(values)
    pixels = normalize_intensity(grey)
    field, content = find_borders(pixels)
    flags = ["frame"] * (field != FULL_IMAGE) + ["blank_edge"] * (content != field)

    marking_mask = np.zeros(pixels[content].shape, bool)
    overlay = _find_overlay(values[content]) if values.ndim == 3 else marking_mask
    if overlay is None:
        if not is_photograph(values[content]):
            validate_not_screenshot(normalize_intensity(values[content].max(axis=2)))
            raise UserError("the image is in an unknown or lossily compressed colour map; export it in greyscale")
        flags.append("colour")
    elif overlay.any():
        flags.append("overlay")
        marking_mask |= overlay
    is_unmarked = content == FULL_IMAGE and not marking_mask.any()
    interior = pixels if is_unmarked else _inpaint(grey[content], marking_mask)
    if "colour" not in flags:
        validate_not_screenshot(normalize_intensity(grey[content]) if marking_mask.any() else interior)
        if (logos := find_logos(interior)).any():
            flags.append("logo")
            marking_mask |= logos
            interior = _inpaint(grey[content], marking_mask)
    if interior is pixels:
        return Scan(pixels=pixels, flags=tuple(flags))

    valid = np.zeros(pixels.shape, bool)
    valid[content] = ~marking_mask
    padding = [(span.start or 0, size - (span.stop or size)) for span, size in zip(content, pixels.shape, strict=True)]
    return Scan(pixels=np.pad(interior, padding, "reflect"), field=field, valid=valid, flags=tuple(flags))


def _validate_not_constant(values: np.ndarray) -> None:
    if values.size == 0 or (values == values[(0,) * min(values.ndim, 2)]).all():
        raise UserError("the image is constant; export it again")


def _find_overlay(rgb: np.ndarray) -> Mask | None:
    """The coloured pixels and their neighbours; None if the whole image is in colour, as a photograph is."""
    red, green, blue = np.moveaxis(rgb, 2, 0)
    brightness = np.maximum(np.maximum(red, green), blue).astype(np.float32)
    chroma = (brightness - np.minimum(np.minimum(red, green), blue)) / brightness.max()
    is_coloured = chroma > _MIN_OVERLAY_CHROMA
    # Tint is measured on the brighter half, so that the vessels of a dim false-colour scan are not an overlay.
    tint = np.median(chroma[brightness >= np.median(brightness)])
    if tint > _MIN_TINT_CHROMA or is_coloured.mean() > _MAX_OVERLAY_FRACTION:
        return None
    return cv2.dilate(is_coloured.astype(np.uint8), np.ones((3, 3), np.uint8)).astype(bool)


def _inpaint(grey: np.ndarray, marking_mask: Mask) -> Pixels:
    """Normalize by the unmarked pixels, so that white text does not dim the scan, and interpolate the others."""
    _validate_not_constant(grey[~marking_mask])
    pixels = normalize_intensity(grey, where=~marking_mask)
    if marking_mask.any():
        # OpenCV's inpainting reads masked pixels on the image's edge, and expects an 8-bit range.
        pixels[marking_mask] = pixels[~marking_mask].mean()
        inpainted = cv2.inpaint(pixels * 255, marking_mask.astype(np.uint8), 2, cv2.INPAINT_NS)
        pixels[marking_mask] = np.clip(inpainted[marking_mask] / 255, 0, 1)
    return pixels
