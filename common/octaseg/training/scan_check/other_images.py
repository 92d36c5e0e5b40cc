"""Synthetic images of every class but the superficial plexus, drawn over the anatomy of a view."""

import cv2
import numpy as np
from numpy.random import Generator

from ...core.arrays import Pixels
from ...quality.network_io import INPUT_SIZE
from ...transforms.textures import draw_log_uniform, interpolate_linearly
from .sources import Sources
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
    standardize_image,
)
from .views import View


def render_deep_plexus(rng: Generator, view: View) -> Pixels:
    """A uniform capillary bed around a FAZ. Large vessels are absent, faintly projected, or dark after removal."""
    if rng.random() < 0.4:  # the scan's own capillaries
        vessels = np.minimum(2.5 * blur_image(view.vessels, 1.2), 1)
        pixels = np.minimum(view.pixels, compute_level(view.pixels, 88))
        pixels = interpolate_linearly(pixels, np.roll(pixels, (9, 7), (0, 1)), vessels)
        texture = standardize_image(pixels / (blur_image(pixels, rng.uniform(2, 5)) + 0.03))
    else:
        sigma = max(view.convert_to_pixels(rng.uniform(0.008, 0.024)), 0.45)
        texture = generate_grain(rng, sigma)
        if sigma > 1:  # resolved capillaries follow the zero crossings of a smooth field
            texture = rng.uniform(0, 0.8) * texture + standardize_image(
                np.exp(-3 * generate_grain(rng, 1.4 * sigma) ** 2)
            )
    texture = standardize_image(standardize_image(texture) + rng.uniform(0, 1) * generate_speckle(rng))
    tissue = np.maximum(1 + rng.uniform(0.15, 0.55) * texture, 0) ** rng.uniform(1, 1.6)
    tissue *= 1 + rng.uniform(0, 0.1) * generate_field(rng, rng.uniform(4, 12))
    tissue *= 1 + rng.uniform(0, 0.5) * _generate_foveal_profile(view, rng.uniform(1, 2.5))
    projection = view.vessels if rng.random() < 0.5 else _select_thick_vessels(rng, view)
    tissue *= 1 + rng.uniform(-0.8, 0.8) * projection * apply_ramp(generate_field(rng, 70), rng.uniform(-3, 0.5), 1)
    radius = view.convert_to_pixels(rng.uniform(0.25, 0.55))
    faz = generate_disc(rng, view.fovea, radius, edge_width=radius * rng.uniform(0.15, 1))
    return rng.uniform(0.2, 0.5) * tissue * (1 - rng.uniform(0.55, 0.97) * faz)


def render_choriocapillaris(rng: Generator, view: View) -> Pixels:
    """A dense granular bed with flow deficits, which continues under the fovea."""
    sigma = max(view.convert_to_pixels(draw_log_uniform(0.005, 0.025, rng)), rng.uniform(0.4, 0.9))
    texture = generate_grain(rng, sigma) + rng.uniform(0, 0.6) * generate_speckle(rng)
    tissue = np.maximum(1 + rng.uniform(0.12, 0.45) * texture, 0)
    threshold = rng.uniform(0.5, 1.8)
    tissue *= 1 - rng.uniform(0.3, 0.9) * apply_ramp(
        generate_grain(rng, sigma * rng.uniform(1, 2.5)), threshold, threshold + 0.5
    )
    tissue *= 1 + rng.uniform(0, 0.1) * generate_field(rng, rng.uniform(6, 40))
    tissue *= 1 - rng.uniform(-0.1, 0.25) * _generate_foveal_profile(view, rng.uniform(0.4, 1.2))
    projection = view.vessels if rng.random() < 0.5 else _select_thick_vessels(rng, view)
    return (
        rng.uniform(0.35, 0.65)
        * tissue
        * (1 + rng.choice([0, rng.uniform(-0.8, 0), rng.uniform(-0.5, 0.35)]) * projection)
    )


def render_outer_retina(rng: Generator, view: View) -> Pixels:
    """Sparse noise, with a faint projection of the retinal vessels and sometimes a neovascular membrane."""
    noise = np.maximum(generate_speckle(rng) + rng.uniform(-0.8, 2), 0) ** rng.uniform(1, 1.8)
    pixels = noise * np.exp(rng.uniform(0, 0.3) * generate_field(rng, rng.uniform(8, 80)))
    pixels *= 1 + rng.uniform(-0.5, 0.8) * view.vessels * apply_ramp(generate_field(rng, 20), -1, 1)
    if rng.random() < 0.3:
        membrane = generate_disc(rng, view.fovea, rng.uniform(15, 60), edge_width=8)
        pixels += (
            membrane * np.exp(-4 * generate_grain(rng, rng.uniform(1.5, 3)) ** 2) * pixels.mean() * rng.uniform(3, 8)
        )
    return pixels * (rng.uniform(0.04, 0.16) / pixels.mean())


def render_oct(rng: Generator, view: View) -> Pixels:
    """Reflectance: vessels are dark in the outer layers, and faintly bright in the inner ones."""
    if rng.random() < 0.12:  # a negative of an angiogram has dark vessels too
        return 1 - np.minimum(view.pixels, 1)
    tissue = (
        1 + draw_log_uniform(0.01, 0.1, rng) * generate_speckle(rng) + rng.uniform(0, 0.04) * generate_field(rng, 6)
    )
    tissue *= 1 + rng.uniform(0, 0.12) * generate_field(rng, rng.uniform(30, 120))
    tissue *= 1 - rng.uniform(-0.15, 0.4) * _generate_foveal_profile(view, rng.uniform(0.25, 0.9))
    vessels = blur_image(view.vessels, rng.uniform(0.5, 1.3))
    vessels = 0.6 * vessels + 0.6 * vessels * blur_image(vessels, 2.5)
    contrast = rng.uniform(-0.7, -0.12) if rng.random() < 0.88 else rng.uniform(0.05, 0.25)
    pixels = tissue * (1 + contrast * vessels)
    return rng.uniform(0.4, 0.9) * pixels if rng.random() < 0.7 else apply_ramp(pixels, pixels.min(), pixels.max())


def render_photograph(rng: Generator, sources: Sources) -> Pixels:
    photograph = sources.photographs[rng.integers(len(sources.photographs))]
    grey = photograph.astype(np.float32) @ rng.dirichlet([0.3, 2, 0.7]).astype(np.float32) / 255
    size = round(len(grey) * min(rng.uniform(0.3, 1.3), 1))
    top, left = (rng.integers(length - size + 1) for length in grey.shape)
    pixels = np.asarray(cv2.resize(grey[top : top + size, left : left + size], SHAPE, interpolation=cv2.INTER_AREA))
    if rng.random() < 0.3:  # contrast enhancement
        pixels = pixels + rng.uniform(0, 3) * (pixels - blur_image(pixels, 12)) * (pixels > 0.03)
    return np.maximum(pixels, 0) / (pixels.max() + 1e-3)


def render_angiogram(rng: Generator, view: View, sources: Sources) -> Pixels:
    """Bright vessels on the smooth fluorescence of the choroid, without speckle."""
    if rng.random() < 0.35:
        photograph = render_photograph(rng, sources)
        is_retina = cv2.erode((photograph > 0.04).astype(np.float32), np.ones((5, 5), np.uint8))
        closed = cv2.morphologyEx(photograph, cv2.MORPH_CLOSE, np.ones((11, 11), np.uint8))
        vessels = (closed - photograph) * is_retina
        pixels = 0.5 * closed + rng.uniform(0.2, 0.7) * vessels / compute_level(vessels, 99)
        pixels = pixels if rng.random() < 0.5 else (1 - photograph) * (is_retina if rng.random() < 0.8 else 1)
    else:
        choroid = (
            1
            + rng.uniform(0, 0.15) * generate_field(rng, 60)
            + rng.uniform(0, 0.07) * generate_field(rng, rng.uniform(4, 14))
        )
        choroid *= 1 - rng.uniform(0.2, 0.8) * _generate_foveal_profile(view, rng.uniform(0.5, 1.6))
        for _ in range(rng.poisson(0.7)):  # leakage
            choroid += rng.random() * np.exp(
                -((compute_distance(*rng.uniform(0, INPUT_SIZE, 2)) / rng.uniform(3, 25)) ** 2)
            )
        vessels = view.vessels if rng.random() < 0.5 else view.vessels * view.pixels / compute_level(view.pixels, 98)
        pixels = interpolate_linearly(
            rng.uniform(0.15, 0.5) * choroid, rng.uniform(0.6, 1), blur_image(vessels, rng.uniform(0.5, 1.4))
        )
        if rng.random() < 0.4:
            pixels *= apply_ramp(compute_distance(INPUT_SIZE / 2, INPUT_SIZE / 2) - rng.uniform(120, 160), 1, -1)
    return pixels + draw_log_uniform(0.002, 0.025, rng) * generate_grain(rng, rng.uniform(0.3, 0.9)) * (pixels > 0.02)


def render_noise(rng: Generator, view: View) -> Pixels:
    """White, smoothed or multi-scale noise, a scan's shuffled pixels, or a geometric pattern."""
    kind = rng.integers(6)
    if kind == 0:
        noise = rng.permutation(view.pixels.ravel()).reshape(SHAPE)
    elif kind == 1:
        noise = np.sum(
            [period ** rng.uniform(0, 1) * generate_field(rng, period) for period in (1, 3, 9, 27, 81)], axis=0
        )
    elif kind == 2:
        noise = np.full(SHAPE, rng.random(), np.float32)
        for x0, y0, x1, y1 in rng.integers(-40, INPUT_SIZE + 40, (rng.integers(2, 30), 4)).tolist():
            cv2.rectangle(noise, (x0, y0), (x1, y1), (rng.random(),), int(rng.choice([-1, -1, 2])))
        noise += rng.uniform(0, 0.1) * generate_speckle(rng)
    else:
        size = int(rng.choice([64, 128, 256, 304, 400]))
        sample = (rng.random, rng.standard_normal, rng.standard_exponential)[kind - 3]((size, size), dtype=np.float32)
        noise = np.asarray(cv2.resize(sample, SHAPE))
    noise = blur_image(noise, rng.choice([0.1, draw_log_uniform(0.4, 5, rng)]))
    if rng.random() < 0.5:
        return apply_ramp(noise, noise.min(), noise.max() + 1e-3)
    return rng.uniform(0.2, 0.6) * (1 + rng.uniform(0.1, 0.6) * standardize_image(noise))


def _generate_foveal_profile(view: View, radius_mm: float) -> Pixels:
    return np.exp(-((compute_distance(*view.fovea) / view.convert_to_pixels(radius_mm)) ** 2))


def _select_thick_vessels(rng: Generator, view: View) -> Pixels:
    return apply_ramp(blur_image(view.vessels, rng.uniform(1, 2)), 0.35, 0.7)
