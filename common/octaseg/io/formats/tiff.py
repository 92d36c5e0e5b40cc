"""TIFF files, decoded by tifffile with the codecs of imagecodecs."""

from pathlib import Path
from typing import Any

import numpy as np

from ...core.orientation import orient_array
from ..colour_maps import apply_palette
from .raster import NotSinglePlaneError, Raster, invert_values, validate_shape

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

_ORIENTATIONS_BY_TAG_VALUE = {2: 4, 3: 6, 4: 2, 5: 1, 6: 5, 7: 7, 8: 3}  # TIFF 6.0 tag 274 to `Orientation`


def read_tiff(path: Path) -> Raster | None:
    """None for a colour space that needs conversion, such as CMYK, which is left to Pillow."""
    import tifffile
    from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

    with path.open("rb") as file, tifffile.TiffFile(file, name="scan") as tiff:  # tifffile logs the name
        page: Any = tiff.pages.first
        plane_count = page.imagedepth * (tiff.imagej_metadata or {}).get("images", 1)
        if page.photometric == PHOTOMETRIC.MINISBLACK and page.samplesperpixel > 2:
            plane_count *= page.samplesperpixel
        validate_shape((page.imagewidth, page.imagelength, *[plane_count] * (plane_count > 1)))
        if any(other.index and not other.aspage().is_reduced for other in tiff.pages):
            raise NotSinglePlaneError
        is_jpeg_colour = page.photometric == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG
        if page.photometric > PHOTOMETRIC.PALETTE and not is_jpeg_colour:
            return None
        samples = page.asarray(squeeze=False, maxworkers=1)  # [separate sample, depth, row, column, contiguous sample]
        samples = np.moveaxis(samples, 0, -1).reshape(page.imagelength, page.imagewidth, -1)
        palette = page.colormap
        # Like EXIF, the tag defines how viewers display the image, so masks are written in that orientation.
        samples = orient_array(samples, _ORIENTATIONS_BY_TAG_VALUE.get(page.tags.valueof("Orientation"), 0))
    if page.bitspersample < 8:
        scale = 1 if page.photometric == PHOTOMETRIC.PALETTE else 255 // (2**page.bitspersample - 1)
        samples = samples.astype(np.uint8) * np.uint8(scale)
    values = samples[..., :3] if page.photometric == PHOTOMETRIC.RGB or is_jpeg_colour else samples[..., 0]
    if page.photometric == PHOTOMETRIC.PALETTE:
        is_8_bit = page.bitspersample <= 8 and palette.max() > 255
        values = apply_palette(values, (palette.T >> 8).astype(np.uint8) if is_8_bit else palette.T)
    elif page.photometric == PHOTOMETRIC.MINISWHITE:
        values = invert_values(values)
    has_alpha = page.extrasamples and page.extrasamples[-1] != EXTRASAMPLE.UNSPECIFIED and np.ptp(samples[..., -1])
    return Raster(values=values, opacity=samples[..., -1] if has_alpha else None)
