"""Artefact-free views of the inner retina at a known scale."""

from dataclasses import dataclass, field

import cv2
import numpy as np
from numpy.random import Generator

from ...core.arrays import Pixels
from ...quality.network_io import INPUT_SIZE
from ...transforms.textures import draw_log_uniform, interpolate_linearly
from .sources import Sources, SourceScan, VesselTree
from .textures import (
    COLUMNS,
    ROWS,
    SHAPE,
    apply_ramp,
    blur_image,
    compute_distance,
    compute_level,
    generate_disc,
    generate_field,
    generate_speckle,
    standardize_image,
)

SOURCE_PROBABILITIES = {"octa25k": 0.21, "rossa": 0.42, "kreitner": 0.04, "simulated": 0.09, "tree": 0.24}
FAR_AWAY = -1e4  # the coordinates of a fovea or a disc that the source does not have


@dataclass(kw_only=True)
class View:
    pixels: Pixels
    vessels: Pixels  # the large ones, from 0 to 1
    fov_mm: float
    fovea: tuple[float, float]  # row, column; it may be outside the image
    disc: tuple[float, float] = (FAR_AWAY, FAR_AWAY)
    tissue_signal: Pixels = field(default_factory=lambda: np.ones(SHAPE, np.float32))  # below 1 in a real shadow
    blur_sigma: float = 0.5  # in pixels, from the sampling of the source
    is_clear: bool = True
    noise_severity: float = 0.0

    def convert_to_pixels(self, length_mm: float) -> float:
        return float(length_mm * INPUT_SIZE / self.fov_mm)

    @property
    def fovea_margin_mm(self) -> float:
        """The fovea's distance from the nearest edge; negative outside the image."""
        return min(*self.fovea, INPUT_SIZE - max(self.fovea)) * self.fov_mm / INPUT_SIZE


def generate_view(rng: Generator, sources: Sources, *, is_macular: bool = False) -> View:
    """With `is_macular`, the fovea is in view."""
    name = rng.choice(list(SOURCE_PROBABILITIES), p=list(SOURCE_PROBABILITIES.values()))
    if name == "tree":
        trees = [tree for tree in sources.trees if tree.has_fovea or not (is_macular or rng.random() < 0.8)]
        return _render_tree(rng, sources, trees[rng.integers(len(trees))], is_macular=is_macular)
    return _crop_scan(rng, sources.scans[name][rng.integers(len(sources.scans[name]))], is_macular=is_macular)


def _crop_scan(rng: Generator, scan: SourceScan, *, is_macular: bool) -> View:
    """Fields that are larger than the scan reflect it, so that the scanner does not reveal the scale."""
    size = len(scan.layers)
    width_mm, centre = size * scan.pixel_size_mm, size / 2 * (1 + 1j)
    if width_mm > 5 and not is_macular and rng.random() < 0.33:  # a corner or an edge, without the fovea
        fov_mm = rng.uniform(1.8, 3.0) if rng.random() < 0.7 else rng.uniform(3.0, 4.8)
        offset = complex(1, rng.choice([-1, 1]) * min(rng.uniform(0, 2.5), 1)) * 1j ** rng.integers(4)
        centre = scan.fovea + offset * max(3 - fov_mm / 2, fov_mm / 2 + 0.25) / scan.pixel_size_mm
    else:
        low, high = (0.36, 1.5) if width_mm > 5 else (0.6, 1.5)
        fov_mm = width_mm * (rng.uniform(0.95, 1.05) if rng.random() < 0.25 else draw_log_uniform(low, high, rng))
        max_offset = rng.choice([0.03, 0.1, 0.35]) * min(
            fov_mm / scan.pixel_size_mm, max(2 * size - 1.2 * fov_mm / scan.pixel_size_mm, 0)
        )
        centre += complex(*rng.uniform(-max_offset, max_offset, 2))
    step = fov_mm / INPUT_SIZE / scan.pixel_size_mm
    layers, rotation = _sample_image(rng, scan.layers, centre, step, cv2.BORDER_REFLECT)
    pixels, vessels, tissue_signal = cv2.split(layers)
    return View(
        pixels=np.asarray(pixels),
        vessels=np.asarray(vessels),
        fov_mm=float(fov_mm),
        fovea=_locate_point((scan.fovea - centre) / rotation),
        tissue_signal=2 * np.asarray(tissue_signal),
        blur_sigma=max(0.5, 0.45 / step),
        is_clear=scan.is_clear,
        noise_severity=scan.noise_severity,
    )


def _sample_image(
    rng: Generator, image: np.ndarray, centre: complex, step: float, border: int
) -> tuple[Pixels, complex]:
    """A rotated and sometimes distorted view with `step` pixels of `image` per pixel; and its complex step."""
    rotation = complex(step * np.exp(1j * rng.choice([0, rng.normal(0, 0.12)])))
    stretch = float(np.exp(rng.normal(0, 0.04)))
    x, y = (COLUMNS - INPUT_SIZE / 2) * stretch, (ROWS - INPUT_SIZE / 2) / stretch
    if rng.random() < 0.25:  # tortuosity
        period = rng.uniform(7, 25)
        x, y = (axis + period * rng.uniform(0.03, 0.11) * generate_field(rng, period) for axis in (x, y))
    map_x = x * rotation.real - y * rotation.imag + float(centre.real)
    map_y = x * rotation.imag + y * rotation.real + float(centre.imag)
    return cv2.remap(image, map_x, map_y, cv2.INTER_LINEAR, borderMode=border).astype(np.float32) / 255, rotation


def _locate_point(offset: complex) -> tuple[float, float]:
    return float(offset.imag + INPUT_SIZE / 2), float(offset.real + INPUT_SIZE / 2)


def _render_tree(rng: Generator, sources: Sources, tree: VesselTree, *, is_macular: bool) -> View:
    """A wide field, a scan of the disc or a peripheral scan, with the capillary texture of a real scan."""
    jitter = complex(*rng.normal(0, 1, 2))
    kind = "disc" if not tree.has_fovea else rng.choice(["macula", "disc", "periphery"], p=[0.76, 0.1, 0.14])
    if kind == "macula" or is_macular:
        low_mm, high_mm = rng.choice([(4, 8), (8, 16), (16, 25)], p=[0.28, 0.52, 0.2])
        fov_mm = draw_log_uniform(low_mm, high_mm, rng)
        centre_mm = jitter * min(rng.choice([0.03, 0.1]) * fov_mm, (26 - fov_mm) / 4)
    elif kind == "disc":
        fov_mm = rng.uniform(2.8, 6.5)
        centre_mm = tree.disc + 0.3 * jitter
    else:
        fov_mm = draw_log_uniform(2.5, 12, rng)
        centre_mm = complex((0.72 * fov_mm + rng.uniform(0, 2)) * np.exp(2j * np.pi * rng.random()))
    step = fov_mm / INPUT_SIZE / tree.pixel_size_mm
    level = int(np.clip(np.round(np.log2(step)), 0, len(tree.pyramid) - 1))
    centre = (tree.origin + centre_mm / tree.pixel_size_mm) / 2**level
    vessels, rotation = _sample_image(rng, tree.pyramid[level], centre, step / 2**level, cv2.BORDER_REFLECT)
    step_mm = rotation * 2**level * tree.pixel_size_mm
    fovea = _locate_point(-centre_mm / step_mm) if tree.has_fovea else (FAR_AWAY, FAR_AWAY)
    disc = _locate_point((tree.disc - centre_mm) / step_mm)
    disc_distance_mm, fovea_distance_mm = (compute_distance(*point) * abs(step_mm) for point in (disc, fovea))

    tissue = _generate_capillary_texture(rng, sources, fov_mm) * rng.uniform(0.22, 0.48)
    if rng.random() < 0.5:  # scanners and slabs differ in how many of the smallest vessels they show
        pyramid = sources.trees[rng.integers(len(sources.trees) // 2)].pyramid
        fine_step = min(fov_mm / 6, 2.5) * rng.uniform(1.2, 2.5)
        twigs = _sample_image(rng, pyramid[2], complex(*rng.uniform(50, 450, 2)), fine_step, cv2.BORDER_REFLECT)[0]
        tissue *= 1 + rng.uniform(0.5, 2.5) * np.minimum(twigs, 0.35)
    tissue *= 1 + rng.uniform(0, 1) * np.exp(-((disc_distance_mm / rng.uniform(1.5, 4)) ** 2))  # peripapillary plexus
    tissue *= 1 - rng.uniform(0, 0.35) * apply_ramp(fovea_distance_mm, 4, 11)
    tissue *= 1 - rng.uniform(0, 0.4) * np.exp(-((fovea_distance_mm / rng.uniform(0.5, 1.5)) ** 2))
    for point, radius_mm, depth in (
        (fovea, rng.uniform(0.18, 0.45), rng.uniform(0.5, 0.95)),
        (disc, rng.uniform(0.2, 0.8), rng.uniform(-0.2, 0.9)),
    ):
        tissue *= 1 - depth * generate_disc(rng, point, radius_mm / abs(step_mm), edge_width=0.15 / abs(step_mm))
    vessels = np.minimum(blur_image(vessels, rng.uniform(0.3, 0.7)) ** rng.uniform(0.5, 1.3) * rng.uniform(1, 1.7), 1)
    flow = rng.uniform(0.75, 1.05) * (1 + rng.uniform(0.02, 0.12) * generate_speckle(rng))
    pixels = interpolate_linearly(tissue, np.maximum(flow, tissue), vessels)
    if tree.has_fovea and fov_mm > 8 and rng.random() < 0.3:
        pixels = _insert_real_macula(rng, sources, pixels, fovea, abs(step_mm))
    return View(pixels=pixels, vessels=apply_ramp(vessels, 0.3, 0.6), fov_mm=float(fov_mm), fovea=fovea, disc=disc)


def _generate_capillary_texture(rng: Generator, sources: Sources, fov_mm: float) -> Pixels:
    """A texture with a mean of 1: a strip of a real scan, tiled at its true scale, with its large vessels clipped."""
    scans = [scan for scan in sources.scans["rossa" if fov_mm > rng.uniform(3, 5) else "octa25k"] if scan.is_clear]
    scan = scans[rng.integers(len(scans))]
    strip = np.rot90(scan.layers, rng.integers(4))[4 : len(scan.layers) // 4, 4:-4].astype(np.float32) / 255
    detail = strip[..., 0] / (blur_image(np.ascontiguousarray(strip[..., 0]), 5) + 0.02)
    detail = np.where(strip[..., 1] > 0.5, np.minimum(detail[::-1, ::-1], 1.3), detail)
    zoom = scan.pixel_size_mm * INPUT_SIZE / fov_mm
    tile = cv2.resize(detail, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA if zoom < 0.6 else cv2.INTER_LINEAR)
    tiled: np.ndarray = np.pad(tile, [(0, max(INPUT_SIZE - size, 0)) for size in tile.shape], "symmetric")[
        :INPUT_SIZE, :INPUT_SIZE
    ]
    texture = standardize_image(standardize_image(tiled) + rng.uniform(0.2, fov_mm / 8) * generate_speckle(rng))
    contrast = rng.uniform(0.22, 0.5) * min(1, (6 / fov_mm) ** 0.7)
    return np.maximum(1 + contrast * texture + rng.uniform(0, 0.08) * generate_field(rng, 30), 0)


def _insert_real_macula(
    rng: Generator, sources: Sources, pixels: Pixels, fovea: tuple[float, float], pixel_size_mm: float
) -> Pixels:
    scans = [scan for scan in sources.scans["rossa"] if (scan.layers[::8, ::8, 2] < 70).mean() < 0.03]
    scan = scans[rng.integers(len(scans))]
    zoom = scan.pixel_size_mm / pixel_size_mm
    matrix = np.array([[zoom, 0, fovea[1] - zoom * scan.fovea.real], [0, zoom, fovea[0] - zoom * scan.fovea.imag]])
    source = blur_image(scan.layers[..., 0].astype(np.float32) / 255, 0.3 / zoom)
    macula = np.asarray(cv2.warpAffine(source, matrix, SHAPE, borderMode=cv2.BORDER_REFLECT))
    weights = apply_ramp(compute_distance(*fovea) * pixel_size_mm, 3.1, 2.3)
    return interpolate_linearly(pixels, macula * (compute_level(pixels) / compute_level(macula)), weights)
