"""Labelled training examples. A label is NaN where it is unknown."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from ...core.arrays import Pixels
from ...quality import findings
from ...quality.network_io import CLASSES, INPUT_SIZE, MAP_NAMES, MAP_STRIDE, SEVERITIES
from ...transforms.textures import draw_log_uniform, interpolate_linearly
from . import artefacts, disease, other_images
from .sources import Sources
from .textures import (
    SHAPE,
    apply_ramp,
    blur_image,
    compute_distance,
    compute_level,
    generate_field,
)
from .views import FAR_AWAY, View, generate_view

CLASS_PROBABILITIES = (0.74, 0.08, 0.035, 0.015, 0.04, 0.015, 0.04, 0.035)  # in the order of CLASSES
LABEL_NAMES = ("class_index", "log_fov", "fovea", *SEVERITIES)
MAP_SIZE = INPUT_SIZE // MAP_STRIDE
RESOLVED_SIGMA_MM = 0.011  # a blur below this, or below one pixel, leaves the capillaries visible
Labels = dict[str, float]
Maps = dict[str, Pixels]


class Example(NamedTuple):
    image: NDArray[np.uint8]
    labels: Pixels  # by LABEL_NAMES
    maps: NDArray[np.float16]  # by MAP_NAMES


def generate_example(rng: Generator, sources: Sources) -> Example:
    class_index = int(rng.choice(len(CLASSES), p=CLASS_PROBABILITIES))
    name = CLASSES[class_index]
    view = generate_view(rng, sources, is_macular=name == findings.DEEP)
    while name in (findings.DEEP, findings.CHORIOCAPILLARIS) and view.fov_mm > 13:
        view = generate_view(rng, sources, is_macular=True)
    labels, maps = {"class_index": float(class_index)}, {}
    if name in (findings.SUPERFICIAL, findings.DEEP):
        if name == findings.DEEP:
            view.pixels, view.vessels = other_images.render_deep_plexus(rng, view), 0 * view.vessels
            view.tissue_signal, view.is_clear, view.disc = np.ones(SHAPE, np.float32), True, (FAR_AWAY, FAR_AWAY)
        _vary_anatomy(rng, view)
        labels["log_fov"] = np.log(view.fov_mm)
        labels["fovea"] = 1 if view.fovea_margin_mm > 0.15 else 0 if view.fovea_margin_mm < -0.1 else np.nan
        for landmark, position in (("fovea", view.fovea), ("disc", view.disc)):
            maps[landmark] = np.exp(-((compute_distance(*position) / max(view.convert_to_pixels(0.35), 12)) ** 2))
        pixels = _add_artefacts(rng, view, labels, maps)
        if name == findings.DEEP:  # its speckle is not separable from its capillaries
            labels["noise"] = 0
    else:
        pixels = _render_unsupported_image(rng, name, view, sources)
        if name != findings.NOISE and rng.random() < 0.25:  # so that an artefact is no evidence of the class
            pixels = artefacts.add_shadow(rng, pixels, view.vessels)[0]
            pixels = artefacts.add_motion_lines(rng, pixels)[0] if rng.random() < 0.3 else pixels
    unknown_map = np.full((MAP_SIZE, MAP_SIZE), np.nan)
    return Example(
        _export_image(rng, pixels),
        np.array([labels.get(name, np.nan) for name in LABEL_NAMES], np.float32),
        np.array([_reduce_map(maps[name]) if name in maps else unknown_map for name in MAP_NAMES], np.float16),
    )


def _render_unsupported_image(rng: Generator, name: str, view: View, sources: Sources) -> Pixels:
    if name == findings.PHOTOGRAPH:
        return other_images.render_photograph(rng, sources)
    if name == findings.ANGIOGRAM:
        return other_images.render_angiogram(rng, view, sources)
    renderers = {
        findings.CHORIOCAPILLARIS: other_images.render_choriocapillaris,
        findings.OUTER_RETINA: other_images.render_outer_retina,
        findings.OCT: other_images.render_oct,
        findings.NOISE: other_images.render_noise,
    }
    return renderers[name](rng, view)


def _vary_anatomy(rng: Generator, view: View) -> None:
    if view.vessels.any() and rng.random() < 0.6:  # scanners and slabs differ in how far large vessels stand out
        tissue = np.minimum(view.pixels, compute_level(view.pixels, 90))
        detail = tissue - blur_image(tissue, rng.uniform(1.5, 4))
        gain = 1 + rng.uniform(-0.2, 0.6) * (1 - np.minimum(1.5 * blur_image(view.vessels, 0.8), 1))
        view.pixels = np.maximum(view.pixels * gain + rng.uniform(0, 1.3) * detail, 0)
    if rng.random() < (0.15 if view.fovea_margin_mm > 0 else 0.6):
        disease.add_avascular_disc(rng, view)
    elif view.vessels.any() and rng.random() < 0.1:
        disease.fill_faz(rng, view)
    if rng.random() < 0.4:
        disease.add_disease(rng, view)


def _add_artefacts(rng: Generator, view: View, labels: Labels, maps: Maps) -> Pixels:
    """The real scans' own artefacts are unlabelled, except where their tissue is nearly black."""
    pixels, vessels = view.pixels, view.vessels
    shadow, motion, blur = np.zeros((3, *SHAPE), np.float32)
    resolved_sigma = max(view.convert_to_pixels(RESOLVED_SIGMA_MM), 1)
    sigma, labels["noise"], labels["motion"] = view.blur_sigma, 0, 0
    if rng.random() < 0.2:
        added_sigma = resolved_sigma * draw_log_uniform(0.5, 2.8, rng)
        pixels, sigma = artefacts.add_defocus(rng, pixels, added_sigma), float(np.hypot(sigma, added_sigma))
        blur += apply_ramp(sigma / resolved_sigma, 2.0, 2.8)
    labels["blur"] = float(apply_ramp(sigma / resolved_sigma, 1.0, 2.4))
    if rng.random() < 0.12:
        region = apply_ramp(artefacts.generate_region(rng), 0.2, 0.6)
        defocused = artefacts.add_defocus(rng, pixels, resolved_sigma * rng.uniform(2.2, 5))
        pixels, blur = (
            interpolate_linearly(pixels, defocused * rng.uniform(0.65, 1), region),
            np.maximum(blur, region**2),
        )
    if rng.random() < (0.3 if view.fov_mm < 9 else 0.12):
        pixels, labels["noise"] = artefacts.add_noise(rng, pixels)
    for _ in range(rng.poisson(0.35)):
        pixels, region = artefacts.add_shadow(rng, pixels, vessels)
        shadow = np.maximum(shadow, region)
    for _ in range(rng.poisson(0.5)):
        pixels, region = artefacts.add_floater(rng, pixels)
        shadow = np.maximum(shadow, region)
    is_transposed = rng.random() < 0.5  # some scanners merge a horizontal and a vertical raster
    if rng.random() < 0.2:
        pixels, labels["motion"] = artefacts.add_motion_lines(rng, pixels)
    for _ in range(rng.poisson(0.22)):
        corrupted, region = artefacts.add_motion_band(rng, np.ascontiguousarray(pixels.T if is_transposed else pixels))
        pixels, motion = (
            (corrupted.T, np.maximum(motion, region.T)) if is_transposed else (corrupted, np.maximum(motion, region))
        )
    if rng.random() < 0.12 + 0.25 * (view.fov_mm > 9):
        pixels, region = artefacts.add_blank_region(rng, pixels)
        shadow = np.maximum(shadow, region)

    shadow = np.maximum(shadow, view.tissue_signal < 0.3)
    is_obscured = np.maximum(shadow, motion) > 0.5
    maps["shadow"] = np.where((view.tissue_signal < 0.62) & (shadow < 0.8), np.nan, shadow)
    maps["motion"] = np.where(shadow > 0.5, np.nan, motion)
    maps["blur"] = np.where(is_obscured | ((blur < 0.8) & (not view.is_clear)), np.nan, blur)
    labels["noise"] = 1 - (1 - labels["noise"]) * (1 - view.noise_severity)
    if not view.is_clear:
        labels |= {name: np.nan for name in ("blur", "motion") if labels[name] < 0.8}
    return pixels


def _export_image(rng: Generator, pixels: Pixels) -> NDArray[np.uint8]:
    """A random window, gamma, sharpening and compression, as export settings vary."""
    pixels = np.ascontiguousarray(pixels, np.float32) * np.exp(rng.uniform(0, 0.1) * generate_field(rng, 90))
    if rng.random() < 0.3:
        pixels = pixels + rng.uniform(-0.8, 1.2) * (pixels - blur_image(pixels, rng.uniform(0.6, 1.2)))
    black = rng.choice([0, 0, rng.uniform(0, 0.8)]) * compute_level(pixels, 8)
    pixels = apply_ramp(pixels, black, max(compute_level(pixels, rng.uniform(96, 100)), black + 0.05))
    pixels = pixels ** float(np.exp(rng.normal(0, 0.2)))
    if rng.random() < 0.15:
        pixels = interpolate_linearly(pixels, 1, np.asarray(rng.uniform(0, 0.25), np.float32))
    image = np.rint(255 * pixels).astype(np.uint8)
    if rng.random() < 0.15:
        encoded = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(45, 90))])[1]
        image = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_GRAYSCALE))
    return image


def _reduce_map(values: Pixels) -> Pixels:
    return np.asarray(cv2.resize(np.asarray(values, np.float32), (MAP_SIZE, MAP_SIZE), interpolation=cv2.INTER_AREA))
