"""Writers for masks and probability maps, in the format and geometry of their scan."""

from pathlib import Path

import cv2
import numpy as np

from ..core.arrays import Mask, Pixels
from ..core.atomic import write_atomically
from ..core.orientation import restore_pixel_order
from ..core.scan import Scan


def get_mask_suffix(scan: Scan) -> str:
    """`.png` for bitmaps and DICOM; the source's format for NIfTI, NRRD and MHA."""
    return scan.geometry.suffix if scan.geometry else ".png"


def write_mask(mask: Mask, path: str | Path, *, like: Scan) -> None:
    """0 and 255 in a PNG; 0 and 1 in the other formats, whose viewers interpret the value as a class index."""
    _write_array(np.asarray(mask, bool) * np.uint8(1 if like.geometry else 255), Path(path), like)


def write_probability(probability: Pixels, path: str | Path, *, like: Scan) -> None:
    """0 to 65535 in a 16-bit PNG; 0 to 1 in the other formats."""
    clipped = np.clip(probability, 0, 1).astype(np.float32)
    _write_array(clipped if like.geometry else np.rint(clipped * 65535).astype(np.uint16), Path(path), like)


def _write_array(values: np.ndarray, path: Path, like: Scan) -> None:
    if values.shape != like.pixels.shape:
        raise ValueError(f"the array's shape {values.shape} differs from the scan's shape {like.pixels.shape}")
    values = restore_pixel_order(values, like.orientation)
    with write_atomically(path) as temporary_path:
        if like.geometry:
            like.geometry.write_array(values, temporary_path)
        else:
            temporary_path.write_bytes(cv2.imencode(".png", values)[1].tobytes())
