"""Changes of the retina itself. They alter no label, so that the check learns to ignore disease."""

import cv2
import numpy as np
from numpy.random import Generator

from ...core.arrays import Pixels
from ...quality.network_io import INPUT_SIZE
from ...transforms.textures import draw_log_uniform, interpolate_linearly
from .textures import (
    SHAPE,
    apply_ramp,
    blur_image,
    compute_distance,
    compute_level,
    generate_disc,
    generate_field,
    generate_grain,
    generate_speckle,
)
from .views import View


def generate_noise_floor(rng: Generator, level: float) -> Pixels:
    """Tissue without flow, from nearly black to grey. `level` is the median of perfused tissue."""
    mean = level * rng.uniform(0.15, 0.65)
    return np.maximum(mean + min(rng.uniform(0.12, 0.6) * mean, 0.25 * level) * generate_speckle(rng), 0)


def add_disease(rng: Generator, view: View) -> None:
    level = compute_level(view.pixels)
    floor = generate_noise_floor(rng, level)
    loss = np.zeros(SHAPE, np.float32)
    if rng.random() < 0.75:  # patches of non-perfusion
        period = max(view.convert_to_pixels(draw_log_uniform(0.25, 1.5, rng)), 6) * max(1, view.fov_mm / 7)
        field = generate_field(rng, period) + 0.35 * generate_field(rng, period / 3) + 0.12 * generate_field(rng, 3)
        field -= 1.5 * blur_image(view.vessels, 3) * rng.random()  # the patches tend to end at vessels
        threshold = np.quantile(field[::4, ::4], 1 - draw_log_uniform(0.05, 0.65, rng))
        loss = apply_ramp(field, threshold, threshold + rng.uniform(0.05, 0.3))
    if rng.random() < 0.5:  # diffuse loss, which leaves the brighter capillaries
        ridges = blur_image(view.pixels, rng.uniform(0.7, 1.3))
        ridges = (ridges - blur_image(ridges, 6)) / level + 0.1 * generate_field(rng, 20)
        threshold = np.quantile(ridges[::4, ::4], rng.uniform(0.2, 0.65))
        loss = np.maximum(loss, rng.uniform(0.5, 1) * apply_ramp(ridges, threshold + 0.08, threshold - 0.04))
    vessels = np.minimum(1.7 * blur_image(view.vessels, 0.7), 1)
    loss *= 1 - vessels * apply_ramp(generate_field(rng, 40), -2.0, -1.5)  # a few large vessels are occluded too
    if rng.random() < 0.5:  # an enlarged FAZ
        radius = view.convert_to_pixels(min(rng.uniform(0.3, 0.85), 0.3 * view.fov_mm))
        distance = compute_distance(*view.fovea) * np.exp(
            0.15 * generate_field(rng, radius) + 0.1 * generate_field(rng, radius / 4)
        )
        faz = apply_ramp(distance, radius + 2, radius - 2)
        loss = np.maximum(loss, faz * (1 - vessels * rng.integers(2)))
    view.pixels = interpolate_linearly(view.pixels, np.minimum(floor, view.pixels + 0.3 * level), loss)
    if rng.random() < 0.4:
        _add_lesions(rng, view)


def add_avascular_disc(rng: Generator, view: View) -> None:
    """A dark disc on the fovea or, without one, near the centre: only the vessels around it identify a FAZ."""
    row, column = view.fovea if view.fovea_margin_mm > 0 else rng.normal(INPUT_SIZE / 2, rng.choice([4, 30]), 2)
    radius = view.convert_to_pixels(rng.uniform(0.18, 0.5))
    disc = generate_disc(rng, (row, column), radius, edge_width=radius * draw_log_uniform(0.03, 0.5, rng))
    floor = generate_noise_floor(rng, compute_level(view.pixels)) * rng.uniform(0.2, 1)
    if rng.random() < 0.6:
        view.pixels = interpolate_linearly(view.pixels, floor, disc)
    else:
        view.pixels = view.pixels * (1 - rng.uniform(0.72, 1) * disc)
        if view.fovea_margin_mm <= 0:  # attenuated vessels make it a shadow
            view.tissue_signal = view.tissue_signal * (1 - disc)


def fill_faz(rng: Generator, view: View) -> None:
    """A small or indistinct FAZ, as after preterm birth or under an epiretinal membrane."""
    radius = view.convert_to_pixels(0.45)
    tissue = np.roll(view.pixels, round(2 * radius), axis=rng.integers(2))
    weights = generate_disc(rng, view.fovea, radius, edge_width=radius / 2) * rng.uniform(0.4, 1)
    weights *= 1 - generate_disc(rng, view.fovea, radius * rng.uniform(0.1, 0.5), edge_width=3)
    view.pixels = interpolate_linearly(view.pixels, np.minimum(tissue, compute_level(view.pixels, 80)), weights)


def _add_lesions(rng: Generator, view: View) -> None:
    """Microaneurysms, and sometimes a neovascular tuft."""
    lesions = np.zeros(SHAPE, np.float32)
    for x, y in rng.integers(INPUT_SIZE, size=(rng.integers(5, 60), 2)).tolist():
        cv2.circle(lesions, (x, y), round(view.convert_to_pixels(rng.uniform(0.01, 0.03))), (1,), -1)
    if rng.random() < 0.4:
        row, column = rng.uniform(0, INPUT_SIZE, 2)
        tuft = generate_disc(rng, (row, column), rng.uniform(6, 28), edge_width=4)
        lesions = np.maximum(lesions, tuft * (np.abs(generate_grain(rng, rng.uniform(1, 2))) < rng.uniform(0.4, 1.2)))
    view.pixels = interpolate_linearly(view.pixels, compute_level(view.pixels, 99), blur_image(lesions, 0.6))
