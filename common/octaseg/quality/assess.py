"""Conversion of the check network's prediction to findings. docs/results/components.md has the thresholds' basis."""

import math

import cv2
import numpy as np

from ..core.arrays import Mask, Masks, Pixels
from ..core.scan import Scan
from ..core.targets import FAZ, GRADABLE
from .check import ScanCheck, ScanContext, check_scan
from .faz_evidence import describe_faz_uncertainty
from .findings import ANGIOGRAM, CHORIOCAPILLARIS, DEEP, OCTA, OUTER_RETINA, SUPERFICIAL, Findings
from .model import Prediction, load_check_model
from .network_io import resample_field
from .regions import find_ungradable_regions
from .scale import estimate_field_size
from .score import compute_score

MIN_SUPPORTED_PROBABILITY = 0.15  # of the superficial and the deep plexus together; below it the scan is rejected
MIN_OCTA_PROBABILITY = 0.6  # between the two, the scan is measured but its scale and fovea are not checked
MIN_CLASS_PROBABILITY = 0.7
MIN_FOVEA_PROBABILITY = 0.5
MIN_DEEP_SCALE_FACTOR = 1.8  # the network has seen only synthetic deep plexuses
MIN_CERTAIN_PROBABILITY, MAX_CERTAIN_SCALE_FACTOR = 0.85, 1.35
MIN_FIELD_SIZE_MM = 2.0  # a smaller field shows too little anatomy to bound its size from below
MAX_ANGIOGRAM_SPECKLE = 0.06  # the median deviation of a pixel from its neighbours, relative to the mean


def inspect_scan(scan: Scan, masks: Masks) -> tuple[Findings, Mask]:
    """The findings and the gradable mask. `masks` may hold any targets; only the FAZ is used, for its uncertainty."""
    rows, columns = (range(size)[span] for size, span in zip(scan.pixels.shape, scan.field, strict=True))
    pixels = scan.pixels[scan.field]
    pixel_aspect_ratio = scan.spacing_mm[0] / scan.spacing_mm[1] if scan.spacing_mm else 1.0
    image = resample_field(pixels, pixel_aspect_ratio=pixel_aspect_ratio)
    prediction = load_check_model().predict(image)
    if _is_doubtful(prediction, scan):
        prediction = load_check_model().predict(image, orientations=range(8))
    content, slab = _classify_content(prediction, pixels)
    findings = Findings(
        field_bounds=(rows.start, rows.stop, columns.start, columns.stop),
        content=content,
        is_content_certain=max(prediction.class_probabilities.values()) >= MIN_CLASS_PROBABILITY,
        slab=slab,
        reader_flags=scan.flags,
    )
    gradable = np.ones(scan.pixels.shape, bool) if scan.valid is None else scan.valid.copy()
    if content not in ("", OCTA):
        return findings, gradable

    ungradable, fractions = find_ungradable_regions(prediction, pixels.shape)
    gradable[scan.field] &= ~ungradable
    score, artefacts = compute_score(prediction, fractions)
    updates: dict[str, object] = {"score": score, "artefacts": artefacts}
    size_mm, factor = estimate_field_size(prediction)
    if FAZ in masks:
        updates["faz_uncertainty"] = describe_faz_uncertainty(
            pixels, masks[FAZ][scan.field], ungradable, field_size_mm=size_mm
        )
    if content == OCTA:
        factor = factor if slab == SUPERFICIAL else max(factor, MIN_DEEP_SCALE_FACTOR)
        width_mm = size_mm * math.sqrt(len(columns) / len(rows))
        updates["fov_mm"] = round(width_mm / math.sqrt(pixel_aspect_ratio), 1)
        updates["fov_range_mm"] = (width_mm / factor if size_mm >= MIN_FIELD_SIZE_MM else 0.0), width_mm * factor
        updates["has_fovea"] = prediction.fovea_probability >= MIN_FOVEA_PROBABILITY
    return findings.model_copy(update=updates), gradable


def assess_quality(scan: Scan, masks: Masks, *, modality: str = "OCTA") -> ScanCheck:
    """Check `scan` for a model that expects `modality`. `masks` may hold any targets; only the FAZ is used."""
    findings, gradable = inspect_scan(scan, masks)
    context = ScanContext(spacing_mm=scan.spacing_mm, slab=scan.slab, modality=scan.modality, model_modality=modality)
    return check_scan(findings, {**masks, GRADABLE: gradable}, context, scan.valid)


def _is_doubtful(prediction: Prediction, scan: Scan) -> bool:
    """Whether a check may fail. Only such a scan is worth the time of averaging over all orientations."""
    probabilities = prediction.class_probabilities
    if min(probabilities[SUPERFICIAL] + probabilities[DEEP], prediction.fovea_probability) < MIN_CERTAIN_PROBABILITY:
        return True
    if scan.spacing_mm is None:
        return False
    stated_size_mm = math.sqrt(scan.pixels[scan.field].size * math.prod(scan.spacing_mm))
    return abs(math.log(estimate_field_size(prediction)[0] / stated_size_mm)) > math.log(MAX_CERTAIN_SCALE_FACTOR)


def _classify_content(prediction: Prediction, pixels: Pixels) -> tuple[str, str]:
    """`Findings.content` and `Findings.slab`."""
    probabilities = prediction.class_probabilities
    supported_probability = probabilities[SUPERFICIAL] + probabilities[DEEP]
    best_class = max(probabilities, key=probabilities.__getitem__)
    is_confident = probabilities[best_class] >= MIN_CLASS_PROBABILITY
    if supported_probability >= MIN_OCTA_PROBABILITY:
        return OCTA, best_class if is_confident else ""
    # Resampling removes the speckle of a very wide scan, which then resembles an angiogram.
    if supported_probability >= MIN_SUPPORTED_PROBABILITY or (best_class == ANGIOGRAM and _has_speckle(pixels)):
        return "", ""
    return best_class, best_class if is_confident and best_class in (CHORIOCAPILLARIS, OUTER_RETINA) else ""


def _has_speckle(pixels: Pixels) -> bool:
    deviations = np.abs(pixels - cv2.GaussianBlur(pixels, (0, 0), 1.5))
    return bool(np.median(deviations) > MAX_ANGIOGRAM_SPECKLE * pixels.mean())
