"""The decision on what may be measured, from a scan's findings, its stated metadata and a person's corrections."""

from collections.abc import Collection
from dataclasses import dataclass

import cv2
import numpy as np
from pydantic import BaseModel, ConfigDict

from ..core.arrays import Mask, Masks
from ..core.record import CHECK_NAMES
from ..core.targets import FAZ, GRADABLE
from ..io.file_names import find_slab
from ..measure.faz import find_faz
from .findings import ANGIOGRAM, CHORIOCAPILLARIS, NOISE, OCT, OCTA, OUTER_RETINA, PHOTOGRAPH, SUPERFICIAL, Findings

ANY_MODALITY = "any"  # of masks that no model inferred from the image, such as external labels
MAX_FAZ_OFFSET = 0.15  # as a fraction of the field size
MIN_GRADABLE_FRACTION = 0.25  # below it, the remainder does not represent the scan
UNSUPPORTED_SLABS = (CHORIOCAPILLARIS, OUTER_RETINA, "choroid", "vitreous")
CONTENT_DESCRIPTIONS = {
    OCTA: "OCTA",
    OCT: "structural en-face OCT",
    PHOTOGRAPH: "a photograph",
    ANGIOGRAM: "a dye angiogram",
    NOISE: "noise without retinal vessels",
    CHORIOCAPILLARIS: "a choriocapillaris slab",
    OUTER_RETINA: "an outer-retina slab",
}
READER_FLAG_REASONS = {
    "frame": "a frame around the scan was left out",
    "blank_edge": "a blank strip along an edge holds no retina",
    "colour": "the image is in colour, and was read as grey",
    "overlay": "a coloured overlay hides part of the retina",
    "logo": "a logo hides part of the retina",
    "stretched": "the field size does not fit the image's shape, so the image may be cropped",
}


@dataclass(frozen=True, kw_only=True)
class ScanContext:
    """What is stated about a scan and its masks, as opposed to detected."""

    spacing_mm: tuple[float, float] | None = None
    laterality: str | None = None
    axial_length_mm: float | None = None
    fovea: tuple[float, float] | None = None  # (row, column) in the standard view
    slab: str = ""
    modality: str = ""  # "octa" or "oct", from the header
    model_modality: str = "OCTA"  # the input that the segmenter expects, or ANY_MODALITY
    corrected_masks: Collection[str] = ()  # the names of the masks that a person edited
    overrides: Collection[str] = ()  # from CHECK_NAMES

    @property
    def expects_octa(self) -> bool:
        """The findings other than the content hold only for OCTA."""
        return self.model_modality.upper() in ("OCTA", ANY_MODALITY.upper())


class ScanCheck(BaseModel):
    """The outcome of every check of one scan. An overridden check counts as passed."""

    model_config = ConfigDict(frozen=True)

    unsupported_reason: str = ""  # why nothing is measured
    scale_conflict: str = ""  # why nothing is measured in millimetres
    has_fovea: bool = True
    is_faz_uncertain: bool = False
    detected_slab: str = ""
    detected_fov_mm: float | None = None
    gradable_fraction: float | None = None  # of the field
    score: float | None = None  # 0 to 1
    flags: tuple[str, ...] = ()
    reasons: tuple[str, ...] = ()  # one for each flag
    overrides: tuple[str, ...] = ()

    @property
    def is_supported(self) -> bool:
        return not self.unsupported_reason


def check_scan(findings: Findings, masks: Masks, context: ScanContext, valid: Mask | None = None) -> ScanCheck:
    """`masks` has any targets, and optionally GRADABLE. `valid` is False on frames, logos and overlays."""
    overrides = tuple(name for name in CHECK_NAMES if name in context.overrides)
    reader_reasons = {flag: READER_FLAG_REASONS.get(flag, flag) for flag in findings.reader_flags}
    is_external = context.model_modality == ANY_MODALITY
    expects_octa = context.expects_octa
    reasons = {} if is_external or "modality" in overrides else _check_modality(findings, context)
    if reasons:
        return ScanCheck(
            unsupported_reason=next(iter(reasons.values())),
            detected_slab=findings.slab,
            score=0.0 if expects_octa else None,
            flags=(*reasons, *reader_reasons),
            reasons=(*reasons.values(), *reader_reasons.values()),
            overrides=overrides,
        )

    height, width = findings.field_shape
    region = select_measured_region(masks, context, valid)
    gradable_fraction = 1.0 if region is None else np.count_nonzero(region) / (height * width)
    is_region_stated = is_external or GRADABLE in context.corrected_masks or "gradable" in overrides
    if not gradable_fraction or (gradable_fraction < MIN_GRADABLE_FRACTION and not is_region_stated):
        reasons["ungradable"] = f"only {gradable_fraction:.0%} of the scan is gradable"
    if expects_octa and "scale" not in overrides and (scale_conflict := _check_scale(findings, context)):
        reasons["scale"] = scale_conflict
    reasons |= findings.artefacts if expects_octa else {}

    is_faz_stated = is_external or not expects_octa or FAZ in context.corrected_masks
    has_fovea = findings.has_fovea or is_faz_stated or context.fovea is not None or "fovea" in overrides
    if not has_fovea:
        reasons["no_fovea"] = "the fovea is not in view"
    elif FAZ in masks:
        reasons |= _check_faz_position(masks[FAZ][findings.field], None if valid is None else valid[findings.field])
        if findings.faz_uncertainty and not (is_faz_stated or "faz" in overrides or "no_faz" in reasons):
            reasons["faz_uncertain"] = findings.faz_uncertainty
    reasons |= reader_reasons
    return ScanCheck(
        unsupported_reason=reasons.get("ungradable", ""),
        scale_conflict=reasons.get("scale", ""),
        has_fovea=has_fovea,
        is_faz_uncertain="faz_uncertain" in reasons,
        detected_slab=findings.slab,
        detected_fov_mm=findings.fov_mm,
        gradable_fraction=gradable_fraction,
        score=findings.score if expects_octa else None,
        flags=tuple(reasons),
        reasons=tuple(reasons.values()),
        overrides=overrides,
    )


def select_measured_region(masks: Masks, context: ScanContext, valid: Mask | None = None) -> Mask | None:
    """The pixels that are valid and gradable; None if there is no restriction."""
    gradable = masks.get(GRADABLE)
    if gradable is not None and GRADABLE not in context.corrected_masks:
        if "gradable" in context.overrides or not context.expects_octa:
            gradable = None
        elif FAZ in masks and (FAZ in context.corrected_masks or "faz" in context.overrides):
            # A person who drew or confirmed the outline could see it.
            gradable = gradable | cv2.dilate(masks[FAZ].astype(np.uint8), np.ones((3, 3), np.uint8)).view(bool)
    if gradable is None or valid is None:
        return valid if gradable is None else gradable
    return gradable & valid


def _check_modality(findings: Findings, context: ScanContext) -> dict[str, str]:
    """The flag and reason of a scan that the segmenter does not support. A declaration outranks a detection."""
    expected, content = context.model_modality, findings.content
    if expected.upper() != "OCTA":
        # A deep plexus is not evidence enough: speckled reflectance with a dim foveal pit resembles one.
        if context.modality == OCTA or (findings.slab == SUPERFICIAL and context.modality != OCT):
            return {"is_octa": f"this is OCTA, but the model is for {expected}"}
        is_other_content = expected.upper() == "OCT" and content == PHOTOGRAPH and "colour" in findings.reader_flags
        if (content == NOISE and findings.is_content_certain) or is_other_content:
            return {"unsupported": f"this looks like {CONTENT_DESCRIPTIONS[content]}, but the model is for {expected}"}
        return {}
    remedy = "; for en-face OCT, use --bundle dcda"
    if context.modality == OCT:
        return {"not_octa": f"the header says that this is structural OCT, not OCTA{remedy}"}
    if (slab := find_slab(context.slab)) in UNSUPPORTED_SLABS:
        return {"unsupported_slab": f"the slab is {slab}, but the model is for the inner retina"}
    if content in UNSUPPORTED_SLABS:
        return {"unsupported_slab": f"this looks like {CONTENT_DESCRIPTIONS[content]}, not the inner retina"}
    if content not in ("", OCTA):
        suffix = remedy if content in (OCT, PHOTOGRAPH) and "colour" not in findings.reader_flags else ""
        return {"not_octa": f"this looks like {CONTENT_DESCRIPTIONS[content]}, not OCTA{suffix}"}
    return {}


def _check_scale(findings: Findings, context: ScanContext) -> str:
    if context.spacing_mm is None or findings.fov_range_mm is None:
        return ""
    # The estimate is of the field's area, so it holds for pixels that are not square.
    width_mm = findings.field_shape[1] * float(np.sqrt(np.prod(context.spacing_mm)))
    if findings.fov_range_mm[0] <= width_mm <= findings.fov_range_mm[1]:
        return ""
    stated_width_mm = findings.field_shape[1] * context.spacing_mm[1]
    return f"the field is stated as {stated_width_mm:.3g} mm wide, but the anatomy indicates {findings.fov_mm:g} mm"


def _check_faz_position(mask: Mask, valid: Mask | None) -> dict[str, str]:
    mask = np.ascontiguousarray(mask, bool)
    faz = find_faz(mask, np.ones_like(mask) if valid is None else np.ascontiguousarray(valid))
    if faz is None:
        return {"no_faz": "no FAZ was found"}
    reasons = {"faz_cut": "the edge of the scan or an overlay cuts the FAZ"} if faz.is_truncated else {}
    if (offset := np.linalg.norm(np.add(faz.centroid, 0.5) / mask.shape - 0.5)) > MAX_FAZ_OFFSET:
        reasons["decentred"] = f"the FAZ is off centre by {offset:.0%} of the scan's width"
    return reasons
