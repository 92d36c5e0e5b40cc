"""Segmentation of the foveal avascular zone. Scores are 1 inside the region and -1 outside."""

import cv2
import numpy as np
from scipy import ndimage

from ..core.arrays import Mask, Pixels
from ..transforms.faz import select_main_region

MAX_UNERODED_SEED_AREA = 1540  # in pixels, or 0.15 mm²
MIN_VESSEL_AREA = 30  # in pixels; smaller components are noise
CONTOUR_POINT_COUNT = 160
GGVF_ITERATION_COUNT = 200


def diaz_faz(
    pixels: Pixels, *, top_hat: int = 15, blur: float = 1.9, edge_factor: float = 1.21, tolerance: float = 0.035
) -> Pixels:
    """After Díaz et al. (PLoS ONE 2019): region growing from the largest central region without edges.

    The edge threshold is `edge_factor` times the mean of the top-hat. Growth stops `tolerance` above the seed's mean.
    """
    from skimage.feature import canny

    vessels = np.asarray(cv2.morphologyEx(pixels / pixels.max(initial=1e-6), cv2.MORPH_TOPHAT, _build_disc(top_hat)))
    smoothed = cv2.normalize(cv2.GaussianBlur(vessels, (0, 0), blur), np.empty(0), 0, 1, cv2.NORM_MINMAX)
    edges = canny(smoothed, sigma=0, low_threshold=0, high_threshold=edge_factor * vessels.mean(), mode="nearest")
    edge_free = _apply_morphology(~_apply_morphology(edges, cv2.MORPH_CLOSE, 7), cv2.MORPH_OPEN, 11)
    region = _select_largest_region(edge_free & _build_central_mask(pixels.shape) & edges.any())  # empty if constant
    if region.sum() > MAX_UNERODED_SEED_AREA:
        eroded = _select_largest_region(_apply_morphology(region, cv2.MORPH_ERODE, 15))
        region = eroded if eroded.any() else region
    if region.any():
        grown = ndimage.binary_propagation(region, mask=vessels < vessels[region].mean() + tolerance)
        filled = ndimage.binary_fill_holes(_apply_morphology(grown, cv2.MORPH_OPEN, 3) | region)
        region = _select_largest_region(_apply_morphology(filled, cv2.MORPH_CLOSE, 7))
    return np.where(region, np.float32(1), np.float32(-1))


def snake_faz(
    pixels: Pixels,
    *,
    blur: float = 1.0,
    threshold: float = 0.6,
    smoothness: float = 0.05,
    tension: float = 0.3,
    iterations: int = 250,
) -> Pixels:
    """After Lu et al. (IOVS 2018): an active contour in a generalised gradient vector flow (GGVF), K = `smoothness`.

    Vessels are brighter than `threshold` times the median. The initial contour is the largest central vessel-free disc.
    """
    from skimage.draw import polygon2mask

    smoothed = cv2.GaussianBlur(pixels, (0, 0), blur)
    black_level = np.percentile(smoothed, 1)
    vessels = smoothed > black_level + threshold * (np.median(smoothed) - black_level)
    _, components, statistics, _ = cv2.connectedComponentsWithStats(vessels.astype(np.uint8))
    vessels &= np.take(statistics[:, cv2.CC_STAT_AREA], components.astype(int)) >= MIN_VESSEL_AREA
    distances = ndimage.distance_transform_edt(np.pad(~vessels, 1))[1:-1, 1:-1] * _build_central_mask(pixels.shape)
    if not vessels.any() or distances.max() < 2:
        return np.full_like(pixels, -1)
    angles = np.linspace(0, 2 * np.pi, CONTOUR_POINT_COUNT, endpoint=False)
    centre = np.unravel_index(distances.argmax(), distances.shape)
    contour = centre + 0.9 * distances.max() * np.column_stack([np.sin(angles), np.cos(angles)])
    edge_map = np.hypot(*np.gradient(cv2.GaussianBlur(vessels.astype(np.float32), (0, 0), 1)))
    flow = _compute_ggvf(edge_map / edge_map.max(), smoothness)
    identity = np.eye(CONTOUR_POINT_COUNT)
    laplacian = 2 * identity - np.roll(identity, 1, 0) - np.roll(identity, -1, 0)
    implicit_step = np.linalg.inv(identity + tension * (laplacian + laplacian @ laplacian))  # of the internal forces
    for _ in range(iterations):
        force = np.column_stack([ndimage.map_coordinates(axis, contour.T, order=1, mode="nearest") for axis in flow])
        contour = _resample_contour(implicit_step @ (contour + 0.5 * force / (np.hypot(*force.T)[:, None] + 1e-9)))
    return np.where(polygon2mask(pixels.shape, contour), np.float32(1), np.float32(-1))


def _build_central_mask(shape: tuple[int, ...]) -> Mask:
    mask = np.zeros(shape, bool)
    mask[shape[0] // 4 : -(shape[0] // 4), shape[1] // 4 : -(shape[1] // 4)] = True
    return mask


def _build_disc(diameter: int) -> np.ndarray:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (diameter, diameter))


def _apply_morphology(mask: Mask, operation: int, diameter: int) -> Mask:
    return cv2.morphologyEx(mask.astype(np.uint8), operation, _build_disc(diameter)) > 0


def _select_largest_region(mask: Mask) -> Mask:
    return select_main_region(mask, centre=(0, 0), reach=None)


def _compute_ggvf(edge_map: np.ndarray, smoothness: float) -> list[np.ndarray]:
    """The gradient of `edge_map`, preserved where its magnitude is high and diffused where it is low."""
    gradient = np.gradient(edge_map)
    weight = np.exp(-np.hypot(*gradient) / smoothness)
    flow = []
    for component in gradient:
        decay, data_term, diffusivity = 1 - 0.2 * (1 - weight), 0.2 * (1 - weight) * component, 0.2 * weight
        for _ in range(GGVF_ITERATION_COUNT):
            component = decay * component + data_term + diffusivity * cv2.Laplacian(component, -1)
        flow.append(component)
    return flow


def _resample_contour(contour: np.ndarray) -> np.ndarray:
    """Resample a closed contour at equal arc lengths."""
    closed = np.vstack([contour, contour[:1]])
    arc_lengths = np.concatenate([[0], np.hypot(*np.diff(closed, axis=0).T).cumsum()])
    positions = np.linspace(0, arc_lengths[-1], CONTOUR_POINT_COUNT, endpoint=False)
    return np.column_stack([np.interp(positions, arc_lengths, coordinates) for coordinates in closed.T])
