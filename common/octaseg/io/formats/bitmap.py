"""PNG, JPEG, TIFF, BMP and other bitmaps, identified by their content. Resolution tags are ignored."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from ..colour_maps import apply_palette
from . import tiff
from .raster import NotSinglePlaneError, PixelLimitError, Raster, validate_shape

SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".gif", ".pgm", ".ppm", ".webp", ".jp2")

# An allowlist, because some of Pillow's other decoders run external programs.
_FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "GIF", "PPM", "WEBP", "JPEG2000")
_PNG_BIT_DEPTH_OFFSET = 24


def read_bitmap(path: Path) -> Raster:
    # Given a path instead of a file object, Pillow uses mmap and corrupts a TIFF that has an orientation tag.
    with path.open("rb") as file:
        prefix = file.read(_PNG_BIT_DEPTH_OFFSET + 1)
        if prefix.startswith(tiff.SIGNATURES) and (raster := tiff.read_tiff(path)):
            return raster
        try:
            image = Image.open(file, formats=_FORMATS)
        except Image.DecompressionBombError:
            raise PixelLimitError from None
        validate_shape(image.size)
        if image.format not in ("MPO", "TIFF") and getattr(image, "is_animated", False):  # MPO: a JPEG and its preview
            raise NotSinglePlaneError
        ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith(("I", "F")):
        return Raster(values=np.asarray(image))
    if image.format == "PNG" and prefix[_PNG_BIT_DEPTH_OFFSET] == 16:
        return Raster(values=_decode_16_bit_png(path))
    opacity = np.asarray(image.convert("RGBA"))[..., 3] if image.has_transparency_data else None
    if image.mode == "P" and len(palette := image.getpalette() or ()) == 3 * 256:
        values = apply_palette(np.asarray(image), np.array(palette, np.uint8).reshape(-1, 3))
    else:
        values = np.asarray(image.convert("L" if image.mode in ("1", "L", "LA") else "RGB"))
    return Raster(values=values, opacity=opacity if opacity is not None and np.ptp(opacity) else None)


def _decode_16_bit_png(path: Path) -> np.ndarray:
    """Pillow truncates 16-bit colour to 8 bits."""
    values = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
    if values is None:
        raise OSError("OpenCV cannot decode the file")
    return values[..., ::-1] if values.ndim == 3 else values
