"""The images that training views are cut from: permitted real scans, simulated scans, vessel trees and photographs."""

from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from ...core.arrays import Mask, Pixels
from ...core.record import Record
from ...core.targets import FAZ, LARGE_VESSEL
from ...io.manifest import read_manifests
from ...io.reader import read_label, read_scan
from ...simulation import SCANNERS, scan_eye, simulate_eye
from . import wide_field
from .textures import apply_ramp, blur_image

REAL_DATA_SETS = ("octa25k", "rossa", "kreitner")
SIMULATED_EYE_COUNTS = {1.25: 12, 3.0: 40, 6.0: 12}  # by field size
TREE_COUNT = 28
UNCLEAR_FRACTION = 0.3  # of each data set: the scans with the least coherent detail, which are labelled as noisy
PHOTOGRAPH_PIXEL_SIZE_MM = 0.0095  # CHASE_DB1 spans 30 degrees


@dataclass(kw_only=True)
class SourceScan:
    layers: NDArray[np.uint8]  # [row, column, 3]: the scan, its large vessels, and 128 × its relative tissue signal
    pixel_size_mm: float
    fovea: complex  # column + 1j × row
    coherence: float
    is_clear: bool = True
    noise_severity: float = 0.0


@dataclass(frozen=True, kw_only=True)
class VesselTree:
    pyramid: list[NDArray[np.uint8]]
    pixel_size_mm: float
    origin: complex  # in pixels; `disc` is in millimetres from it
    disc: complex
    has_fovea: bool  # at the origin


@dataclass(frozen=True)
class Sources:
    scans: dict[str, list[SourceScan]]  # by data set
    trees: list[VesselTree]
    photographs: list[NDArray[np.uint8]]  # BGR


def load_sources(data_directory: Path, split: str) -> Sources:
    """`split` is "train" or "val". CHASE_DB1 has no validation split, so both use its training images."""
    first_seed, divisor = (100_000, 1) if split == "train" else (200_000, 4)
    scans = {name: list(map(_read_source_scan, _list_records(data_directory, name, split))) for name in REAL_DATA_SETS}
    for name in ("octa25k", "rossa"):
        lowest, threshold = np.quantile([scan.coherence for scan in scans[name]], [0.02, UNCLEAR_FRACTION])
        for scan in scans[name]:
            scan.is_clear = bool(scan.coherence > threshold)
            scan.noise_severity = 0.7 * float(apply_ramp(scan.coherence, threshold, lowest))
    scans["simulated"] = [
        scan
        for fov_mm, eye_count in SIMULATED_EYE_COUNTS.items()
        for index in range(eye_count // divisor)
        for scan in _simulate_source_scans(first_seed + round(1000 * fov_mm) + index, fov_mm)
    ]
    trees = []
    for index in range(TREE_COUNT // divisor):
        image, disc = wide_field.generate_vessel_image(np.random.default_rng(first_seed + index))
        trees.append(_build_tree(image, wide_field.PIXEL_SIZE_MM, len(image) / 2 * (1 + 1j), disc, has_fovea=True))
    photographs: list[np.ndarray] = []
    for record in _list_records(data_directory, "chase_db1", "train"):
        photograph = np.asarray(cv2.imread(str(record.image)))
        photographs.append(np.asarray(cv2.pyrDown(photograph)))
        vessels = read_label(record.labels[LARGE_VESSEL], photograph.shape[:2]) * np.uint8(255)
        disc = _find_peak(blur_image(photograph[..., 1].astype(np.float32), 40))
        trees.append(_build_tree(vessels, PHOTOGRAPH_PIXEL_SIZE_MM, disc, 0j, has_fovea=False))
    return Sources(scans, trees, photographs)


def _list_records(data_directory: Path, name: str, split: str) -> list[Record]:
    return [record for record in read_manifests(data_directory / f"{name}.csv") if record.split == split]


def _build_tree(
    image: NDArray[np.uint8], pixel_size_mm: float, origin: complex, disc: complex, *, has_fovea: bool
) -> VesselTree:
    pyramid = [image]
    for _ in range(3):
        pyramid.append(np.asarray(cv2.resize(pyramid[-1], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)))
    return VesselTree(pyramid=pyramid, pixel_size_mm=pixel_size_mm, origin=origin, disc=disc, has_fovea=has_fovea)


def _read_source_scan(record: Record) -> SourceScan:
    scan = read_scan(record)
    assert scan.spacing_mm is not None
    masks = {name: read_label(path, scan.pixels.shape) for name, path in record.labels.items() if name != "vessel"}
    return _build_source_scan(scan.pixels, scan.spacing_mm[0], masks.get(LARGE_VESSEL), masks.get(FAZ))


def _simulate_source_scans(seed: int, fov_mm: float) -> list[SourceScan]:
    eye = simulate_eye(seed, fov_mm=fov_mm, capillary_loss=(0, 0, 0.15, 0.4)[seed % 4])
    sizes = (128, 160) if fov_mm < 2 else (304, 245, 400)
    sources = []
    for scanner, size in zip(SCANNERS, cycle(sizes)):
        scan = scan_eye(eye, scanner=scanner, seed=seed, size=size, artefacts=False)
        sources.append(_build_source_scan(scan.pixels, fov_mm / size, scan.labels[LARGE_VESSEL], scan.labels[FAZ]))
        sources[-1].layers[..., 2] = 128  # its dark regions are capillary loss
    return sources


def _build_source_scan(pixels: Pixels, pixel_size_mm: float, vessels: Mask | None, faz: Mask | None) -> SourceScan:
    """A missing vessel label is replaced by the brightest ridges, and a missing FAZ by the darkest central spot."""
    rows, columns = np.mgrid[: pixels.shape[0], : pixels.shape[1]]
    if vessels is None:
        ridges = blur_image(pixels, 1.3) - 0.8 * blur_image(pixels, 12)
        vessels = ridges > np.quantile(ridges, 0.91)
    if faz is not None and faz.any():
        fovea, faz_radius = complex(columns[faz].mean(), rows[faz].mean()), float(np.sqrt(faz.sum() / np.pi))
    else:
        offset_mm = pixel_size_mm * np.hypot(rows - len(pixels) / 2, columns - pixels.shape[1] / 2)
        darkness = blur_image(pixels, 0.5 / pixel_size_mm) - blur_image(pixels, 0.17 / pixel_size_mm)
        fovea, faz_radius = _find_peak(darkness * np.exp(-(offset_mm**2))), 0.4 / pixel_size_mm
    is_tissue = 1 - cv2.dilate(vessels.astype(np.float32), np.ones((3, 3), np.uint8))
    tissue = blur_image(pixels * is_tissue, 6) / (blur_image(np.asarray(is_tissue), 6) + 1e-3)
    signal = tissue / max(float(np.quantile(tissue, 0.6)), 0.02)
    fovea_distance_mm = (np.abs(columns + 1j * rows - fovea) - faz_radius) * pixel_size_mm
    signal = np.maximum(signal, apply_ramp(fovea_distance_mm, 0.7, 0.15))
    layers = np.dstack([255 * pixels, 255 * vessels, 128 * signal]).clip(0, 255).round().astype(np.uint8)
    return SourceScan(layers=layers, pixel_size_mm=pixel_size_mm, fovea=fovea, coherence=_compute_coherence(pixels))


def _find_peak(image: np.ndarray) -> complex:
    row, column = np.unravel_index(image.argmax(), image.shape)
    return complex(column, row)


def _compute_coherence(pixels: Pixels) -> float:
    """The mean structure-tensor coherence of the finest detail: high for resolved capillaries, low for speckle."""
    detail = blur_image(pixels, 0.8) - blur_image(pixels, 3.2)
    dx, dy = (cv2.Sobel(detail, -1, *order) for order in ((1, 0), (0, 1)))
    axial, diagonal, trace = (cv2.blur(term, (7, 7)) for term in (dx**2 - dy**2, 2 * dx * dy, dx**2 + dy**2 + 1e-6))
    return float(np.hypot(axial / trace - (axial / trace).mean(), diagonal / trace).mean())
