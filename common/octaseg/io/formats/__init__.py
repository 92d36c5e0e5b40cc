"""File formats. Each module decodes one family of formats to a `Raster`, and imports its library lazily."""

import warnings
from collections.abc import Callable
from pathlib import Path

from ...core.errors import UserError
from . import bitmap, dicom, nifti, nrrd_mha
from .raster import Raster

SUFFIXES = (*bitmap.SUFFIXES, *dicom.SUFFIXES, *nifti.SUFFIXES, *nrrd_mha.SUFFIXES)
PROPRIETARY_FORMATS = {
    **dict.fromkeys((".fda", ".fds"), ("Topcon", "IMAGEnet")),
    **dict.fromkeys((".e2e", ".vol", ".sdb"), ("Heidelberg", "Heidelberg Eye Explorer")),
    ".img": ("Zeiss", "the Cirrus or PLEX Elite review software"),
    ".oct": ("Optovue or Bioptigen", "the scanner's review software"),
}  # suffix: vendor, software


def read_raster(path: Path) -> Raster:
    """Decode a file. Errors never contain `path`, even through a library's message: it can identify a patient."""
    try:
        if not path.is_file():
            raise UserError("no such file; check its path")
        if path.stat().st_size == 0:
            raise UserError("the file is empty; export it again")
        with warnings.catch_warnings(action="ignore"):  # warnings concern unused metadata, and may quote it
            return _select_decoder(path)(path)
    except UserError as error:
        raise error from None
    except PermissionError:
        raise UserError("cannot read the file: permission denied") from None
    except MemoryError:
        raise UserError("cannot read the file: out of memory") from None
    except Exception:  # decoders raise arbitrary exceptions on a corrupt file
        raise UserError("cannot decode the file: it is truncated, damaged or not an image; export it again") from None


def _select_decoder(path: Path) -> Callable[[Path], Raster]:
    name, suffix = path.name.lower(), path.suffix.lower()
    if suffix in PROPRIETARY_FORMATS and not dicom.is_dicom(path):
        vendor, software = PROPRIETARY_FORMATS[suffix]
        raise UserError(
            f"{suffix} is a proprietary {vendor} volume format; "
            f"export the en-face OCTA slab as PNG, TIFF or DICOM from {software}"
        )
    if name.endswith(nifti.SUFFIXES):
        return nifti.read_nifti
    if name.endswith(nrrd_mha.SUFFIXES):
        return nrrd_mha.read_nrrd if name.endswith(".nrrd") else nrrd_mha.read_mha
    return dicom.read_dicom if dicom.is_dicom(path) else bitmap.read_bitmap
