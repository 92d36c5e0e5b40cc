"""Whether the scan supports the outline of a segmented FAZ. It uses only pixels, so it suits any segmenter."""

import cv2
import numpy as np

from ..core.arrays import Mask, Pixels
from ..measure.faz import find_faz

WINDOW_SIZE, FAZ_RADIUS = 96, 20  # pixels; the FAZ is resampled to this radius, so no field size is needed
DARK_LEVELS = (0.35, 0.5, 0.7)  # between the FAZ's interior (0) and its surroundings (1)
SECTOR_COUNT = 16
MAX_UNGRADABLE_FRACTION = 0.05  # of the band around the outline
# The mean and the standard deviation of each feature, and the 92nd percentile of their mean z-score for accurate
# outlines. All are from OCTA-25K, as it is and degraded; `benchmarks/quality.py --only faz_calibration` prints them.
FEATURE_STATISTICS = {
    "instability": (0.314, 0.121),
    "disagreement": (0.198, 0.083),
    "concavity": (0.073, 0.027),
    "interior_signal": (0.162, 0.065),
    "weak_edge": (0.482, 0.087),
}
MAX_MEAN_Z_SCORE = 0.83
MAX_FIELD_SIZE_MM = 8.0  # those statistics cover the sampling of 3 and 6 mm scans, not that of a wide field
FEATURE_DESCRIPTIONS = {
    "instability": "the dark region has no definite extent",
    "disagreement": "its outline does not follow the dark region",
    "concavity": "its outline is ragged",
    "interior_signal": "there is signal inside it",
    "weak_edge": "part of its outline follows no vessel",
}
_OFFSETS = np.indices((WINDOW_SIZE, WINDOW_SIZE)) - WINDOW_SIZE // 2
_SECTORS = ((np.arctan2(*_OFFSETS) + np.pi) / (2 * np.pi) * SECTOR_COUNT).astype(int) % SECTOR_COUNT


def describe_faz_uncertainty(pixels: Pixels, faz: Mask, ungradable: Mask, *, field_size_mm: float) -> str:
    """The reason why `faz` is uncertain; empty if it is not, or if there is no FAZ."""
    region = find_faz(np.ascontiguousarray(faz, bool), np.ones(faz.shape, bool))  # without stray pixels, as measured
    if region is None or not (features := compute_faz_features(pixels, faz := region.mask)):
        return ""
    if ungradable.any():
        size = 2 * round(0.4 * np.sqrt(np.count_nonzero(faz) / np.pi)) + 3
        neighbourhood = cv2.dilate(faz.astype(np.uint8), np.ones((size, size), np.uint8)).view(bool)
        if ungradable[neighbourhood].mean() > MAX_UNGRADABLE_FRACTION:
            return "the FAZ is uncertain: an ungradable region touches it"
    if field_size_mm > MAX_FIELD_SIZE_MM:
        return ""
    z_scores = {name: (features[name] - mean) / deviation for name, (mean, deviation) in FEATURE_STATISTICS.items()}
    if np.mean(list(z_scores.values())) <= MAX_MEAN_Z_SCORE:
        return ""
    return f"the FAZ is uncertain: {FEATURE_DESCRIPTIONS[max(z_scores, key=z_scores.__getitem__)]}"


def compute_faz_features(pixels: Pixels, faz: Mask) -> dict[str, float]:
    """The features of FEATURE_STATISTICS, each higher for a less certain outline. Empty if `faz` is not one region."""
    image, mask = _crop_window(pixels, faz)
    distance = _compute_distance(~mask) - _compute_distance(mask)  # negative inside
    is_core, is_ring = distance < -5, (distance > 0) & (distance < 12)
    if not is_ring.any():
        return {}
    core = image[is_core if np.count_nonzero(is_core) > 20 else mask]
    black = float(np.median(core))
    contrast = max(float(image[is_ring].mean()) - black, 1e-3)
    image = (image - black) / contrast
    area_ratios = [(_measure_dark_area(image < level, distance < -3) + 20) / mask.sum() for level in DARK_LEVELS]
    outer_band, inner_band = (distance > 0) & (distance <= 3.5), (distance < -1.5) & (distance > -5)
    edge_steps = _average_sectors(image, outer_band) - _average_sectors(image, inner_band)
    contour = max(cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0], key=len)
    return {
        "instability": float(np.log(area_ratios[-1] / area_ratios[0])),
        "disagreement": float(np.abs(np.log(area_ratios)).mean()),
        "concavity": 1 - cv2.contourArea(contour) / max(cv2.contourArea(cv2.convexHull(contour)), 1),
        "interior_signal": float(core.std()) / contrast,
        "weak_edge": 1 - float(np.sort(edge_steps)[3:5] @ [0.25, 0.75]),  # the lower quartile
    }


def _crop_window(pixels: Pixels, faz: Mask) -> tuple[Pixels, Mask]:
    mask = faz.astype(np.uint8)
    left, top, width, height = cv2.boundingRect(mask)
    moments = cv2.moments(mask[top : top + height, left : left + width], binaryImage=True)
    if not (area := moments["m00"]):
        return np.zeros(_SECTORS.shape, np.float32), np.zeros(_SECTORS.shape, bool)
    zoom = FAZ_RADIUS / np.sqrt(area / np.pi)
    x, y = left + moments["m10"] / area, top + moments["m01"] / area
    matrix = np.array([[zoom, 0, WINDOW_SIZE / 2 - zoom * x], [0, zoom, WINDOW_SIZE / 2 - zoom * y]])
    antialiased = cv2.GaussianBlur(pixels, (0, 0), 0.4 / zoom) if zoom < 0.8 else pixels
    image = cv2.warpAffine(antialiased, matrix, _SECTORS.shape, borderMode=cv2.BORDER_REFLECT)
    return np.asarray(cv2.GaussianBlur(image, (0, 0), 1)), cv2.warpAffine(255 * mask, matrix, _SECTORS.shape) > 127


def _compute_distance(mask: Mask) -> Pixels:
    return np.asarray(cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 3))


def _measure_dark_area(is_dark: Mask, seed: Mask) -> int:
    """The area of the dark regions that overlap `seed`, without gaps as narrow as those between capillaries."""
    kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7))
    label_count, labels = cv2.connectedComponents(cv2.morphologyEx(is_dark.view(np.uint8), cv2.MORPH_OPEN, kernel))
    labels = np.asarray(labels, np.intp)
    is_selected = np.bincount(labels[seed], minlength=label_count) > 0
    return int(np.bincount(labels.ravel())[1:] @ is_selected[1:])


def _average_sectors(image: Pixels, band: Mask) -> np.ndarray:
    sectors = _SECTORS[band]
    return np.bincount(sectors, image[band], SECTOR_COUNT) / np.bincount(sectors, minlength=SECTOR_COUNT).clip(1)
