"""The labels of a record, and the fingerprint of its scan."""

import hashlib
from collections.abc import Sequence

import numpy as np

from ..core.arrays import Mask, Pixels
from ..core.errors import UserError
from ..core.record import Record
from ..core.scan import Scan
from .reader import read_label, read_label_fraction


def read_labels(record: Record, scan: Scan, targets: Sequence[str]) -> tuple[dict[str, Pixels], Mask]:
    """The per-pixel coverage of each labelled target in `targets`, and the mask of annotated pixels."""
    shape, orientation = scan.pixels.shape, scan.orientation
    annotated_mask = np.ones(shape, bool)
    try:
        labels = {
            name: read_label_fraction(record.labels[name], shape, orientation=orientation)
            for name in targets
            if name in record.labels
        }
        if record.label_mask:
            annotated_mask = read_label(record.label_mask, shape, orientation=orientation, is_region=True)
    except UserError as error:
        raise UserError(f"{record.name}: {error}") from None
    return labels, annotated_mask if scan.valid is None else annotated_mask & scan.valid


def compute_fingerprint(scan: Scan) -> str:
    """A digest of the pixels that is independent of the file name and of the lossless format."""
    return hashlib.sha256(np.rint(scan.pixels * 255).astype(np.uint8).tobytes()).hexdigest()[:16]
