"""What a scan's pixels show. Findings do not depend on the stated field size, so they stay valid when it changes."""

from pydantic import BaseModel, ConfigDict

OCTA, OCT, PHOTOGRAPH, ANGIOGRAM, NOISE = "octa", "oct", "photograph", "angiogram", "noise"
SUPERFICIAL, DEEP, CHORIOCAPILLARIS, OUTER_RETINA = "superficial", "deep", "choriocapillaris", "outer_retina"


class Findings(BaseModel):
    model_config = ConfigDict(frozen=True)

    field_bounds: tuple[int, int, int, int]  # top, bottom, left, right of `Scan.field`
    content: str = ""  # OCTA (inner retina), OCT, PHOTOGRAPH, ANGIOGRAM, NOISE or a non-retinal slab; empty if unsure
    is_content_certain: bool = True  # otherwise it is certain only that `content` is, or is not, OCTA
    slab: str = ""  # empty if unsure
    fov_mm: float | None = None  # the field's estimated width
    fov_range_mm: tuple[float, float] | None = None  # the widths that the anatomy does not contradict
    has_fovea: bool = True  # False only if it is confidently out of view
    faz_uncertainty: str = ""  # why the segmented FAZ may be wrong; empty if there is no such evidence
    score: float | None = None
    artefacts: dict[str, str] = {}  # the reason of each flag
    reader_flags: tuple[str, ...] = ()

    @property
    def field(self) -> tuple[slice, slice]:
        top, bottom, left, right = self.field_bounds
        return slice(top, bottom), slice(left, right)

    @property
    def field_shape(self) -> tuple[int, int]:
        top, bottom, left, right = self.field_bounds
        return bottom - top, right - left
