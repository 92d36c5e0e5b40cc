"""A decoded and normalized scan."""

from dataclasses import dataclass
from typing import Any

from .arrays import Mask, Pixels


@dataclass(frozen=True, kw_only=True)
class Scan:
    pixels: Pixels  # 0 to 1, in the standard view, with frames, overlays and logos inpainted
    spacing_mm: tuple[float, float] | None = None  # between rows, between columns
    stated_spacing_mm: tuple[float, float] | None = None  # the spacing that `Record.reviewed_fov_mm` replaced
    laterality: str | None = None  # "OD" or "OS"
    field: tuple[slice, slice] = (slice(None), slice(None))  # the region inside the frame
    valid: Mask | None = None  # False on a frame, logo or overlay; None if every pixel is valid
    flags: tuple[str, ...] = ()  # any of "frame", "blank_edge", "overlay", "logo", "colour", "stretched"
    slab: str = ""  # the record's, or else the header's
    modality: str = ""  # "octa" or "oct" if the header specifies it
    axial_length_mm: float | None = None  # the record's, or else the header's
    orientation: int = 0  # the `core.orientation.Orientation` that was applied to the file's pixels
    geometry: Any = None  # an `io.formats.raster.Geometry` for NIfTI, NRRD and MHA
