"""Writing a mask in the format and geometry of its scan, without the scan."""

import tempfile
from pathlib import Path

import numpy as np

from ..core.arrays import Mask
from ..core.scan import Scan
from ..io.formats import read_raster
from ..io.writer import write_mask
from .database import Database
from .files import FileStatus, GeneratedFiles, get_suffix
from .scan_state import ScanState, save_model_mask

TEMPLATE = "template file"  # the name under which a generated mask file is stored; no target can have it


def load_template(database: Database, files: GeneratedFiles, state: ScanState) -> Scan | None:
    """A blank scan like the source. None if a NIfTI, NRRD or MHA scan has no generated mask file left."""
    suffix, geometry = get_suffix(next(iter(state.masks.values())).path), None
    if suffix != ".png":
        if (content := _load_template_content(database, files, state)) is None:
            return None
        with tempfile.TemporaryDirectory() as directory:
            (path := Path(directory, f"template{suffix}")).write_bytes(content)
            geometry = read_raster(path).geometry
    return Scan(pixels=np.broadcast_to(np.float32(0), state.shape), orientation=state.orientation, geometry=geometry)


def encode_template(scan: Scan) -> dict[str, bytes]:
    """The entry that `load_template` needs among the scan's stored masks, if any."""
    if scan.geometry is None:
        return {}
    blank_mask: Mask = np.zeros(scan.pixels.shape, bool)
    with tempfile.TemporaryDirectory() as directory:
        write_mask(blank_mask, path := Path(directory, f"template{scan.geometry.suffix}"), like=scan)
        return {TEMPLATE: path.read_bytes()}


def _load_template_content(database: Database, files: GeneratedFiles, state: ScanState) -> bytes | None:
    query = "SELECT packed FROM model_masks WHERE output_stem = ? AND name = ?"
    if row := database.fetch_one(query, [state.output_stem, TEMPLATE]):
        return row[0]
    for mask in state.masks.values():  # format 1 stored no template
        if mask.correction_id is None and files.get_status(mask.path) is FileStatus.CURRENT:
            save_model_mask(database, state.output_stem, TEMPLATE, content := (files.root / mask.path).read_bytes())
            return content
    return None
