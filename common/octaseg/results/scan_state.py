"""The derived state of one row of the table. It contains no source path."""

import zlib
from collections.abc import Container, Iterator

import numpy as np
from pydantic import BaseModel

from ..core.arrays import Mask
from ..core.record import parse_fov
from ..io.spacing import rescale_spacing
from ..quality import Findings, ScanCheck
from .database import Database
from .overrides import Overrides

VALID_MASK = "valid"  # the name under which the measured region is stored; no target can have it


class MaskState(BaseModel):
    path: str
    model_digest: str  # of the file as generated
    correction_id: int | None = None  # the correction that the file contains
    is_pinned: bool = False  # corrected in this row, so the correction of a duplicate scan does not replace it


class ScanInputs(BaseModel):
    """The inputs that determine a scan's results, apart from the model and the settings."""

    scan_digest: str
    label_digest: str = ""  # of all external masks
    cells: dict[str, str]  # from the manifest


class ScanState(BaseModel):
    output_stem: str
    inputs: ScanInputs
    source_signature: str | None = None  # while it matches, the source files are not hashed again
    source_checksum: int | None = None  # of the listed path; identifies the scan while it is unreachable
    has_study_id: bool
    model_digest: str
    version: str | None  # of octaseg

    masks: dict[str, MaskState]  # by target, and GRADABLE once the scan is checked
    probability_paths: list[str] | None = None  # None if they were not requested
    has_scan_thumbnail: bool = False  # otherwise the thumbnail is drawn from the masks

    # The metadata that measuring needs, so that a corrected mask can be measured without its scan.
    shape: tuple[int, int]
    spacing_mm: tuple[float, float] | None
    laterality: str | None
    slab: str = ""
    modality: str = ""
    axial_length_mm: float | None = None
    orientation: int = 0
    overrides: Overrides = Overrides()  # those that the measurements reflect
    segmented_fov_mm: str | None = None  # the override that was in effect when the scan was segmented

    measurement_digest: str = ""  # of the settings and the corrections; empty if not measured
    values: dict[str, float | None] = {}
    notes: list[str] = []
    fovea: tuple[float, float] | None = None
    corrected_spacing_mm: tuple[float, float] | None = None  # corrected for axial length

    is_assessed: bool = False
    findings: Findings | None = None  # None for a scan from format 1, which has only the three fields of quality
    check: ScanCheck | None = None  # updated with the measurements
    quality_score: float | None = None
    quality_flags: list[str] = []
    quality_reasons: list[str] = []

    def get_spacing(self) -> tuple[float, float] | None:
        """`spacing_mm`, or that of the field size which a grader set."""
        return self._compute_spacing(self.overrides.fov_mm)

    def is_segmented_at(self, fov_mm: str | None) -> bool:
        """Whether the model saw the scan at the scale that follows from this override."""
        if fov_mm == self.segmented_fov_mm:
            return True
        first, second = (self._compute_spacing(each) or (0, 0) for each in (fov_mm, self.segmented_fov_mm))
        return bool(np.allclose(first, second, rtol=1e-3, atol=0))

    def _compute_spacing(self, fov_mm: str | None) -> tuple[float, float] | None:
        if not (fov := parse_fov(fov_mm)):
            return self.spacing_mm
        return rescale_spacing(self.spacing_mm, self.findings.field_shape if self.findings else self.shape, fov)

    def get_corrected_targets(self) -> list[str]:
        return [target for target, mask in self.masks.items() if mask.correction_id is not None]


def load_state(database: Database, output_stem: str) -> ScanState | None:
    row = database.fetch_one("SELECT json FROM scans WHERE output_stem = ?", [output_stem])
    return row and ScanState.model_validate_json(row[0])


def iterate_states(database: Database, *, excluded_stems: Container[str] = ()) -> Iterator[ScanState]:
    """Listed and unlisted scans, loaded one at a time so that memory use is constant."""
    stems = database.execute("SELECT output_stem FROM scans ORDER BY output_stem")
    return filter(None, (load_state(database, stem) for (stem,) in stems if stem not in excluded_stems))


def save_state(database: Database, state: ScanState) -> None:
    database.execute("REPLACE INTO scans VALUES (?, ?)", [state.output_stem, state.model_dump_json()])


def pack_mask(mask: Mask) -> bytes:
    """One bit a pixel in row-major order, deflated."""
    return zlib.compress(np.packbits(mask).tobytes(), 1)


def load_model_mask(database: Database, state: ScanState, name: str) -> Mask | None:
    """A target's mask as it was before any correction, or `VALID_MASK`."""
    parameters = [state.output_stem, name]
    if not (row := database.fetch_one("SELECT packed FROM model_masks WHERE output_stem = ? AND name = ?", parameters)):
        return None
    bits = np.frombuffer(zlib.decompress(row[0]), np.uint8)
    return np.unpackbits(bits, count=state.shape[0] * state.shape[1]).reshape(state.shape).view(bool)


def save_model_mask(database: Database, output_stem: str, name: str, packed: bytes) -> None:
    database.execute("REPLACE INTO model_masks VALUES (?, ?, ?)", [output_stem, name, packed])


def delete_state(database: Database, output_stem: str) -> None:
    database.execute("DELETE FROM scans WHERE output_stem = ?", [output_stem])
    database.execute("DELETE FROM model_masks WHERE output_stem = ?", [output_stem])
