"""Synthetic acquisition artefacts. Each function returns the corrupted image and its label, from 0 to 1."""

import cv2
import numpy as np
from numpy.random import Generator

from ...core.arrays import Pixels
from ...quality.network_io import INPUT_SIZE
from ...transforms.textures import draw_log_uniform, interpolate_linearly
from .textures import (
    COLUMNS,
    ROWS,
    SHAPE,
    apply_ramp,
    blur_image,
    compute_distance,
    compute_level,
    generate_field,
    generate_speckle,
)

GRADABLE_TRANSMITTANCE, UNGRADABLE_TRANSMITTANCE = 0.6, 0.3


def generate_region(rng: Generator, *, is_floater: bool = False) -> Pixels:
    """The smooth weights of a floater, a vignette or a band of B-scans."""
    kind = "floater" if is_floater else rng.choice(["floater", "vignette", "band"], p=[0.42, 0.34, 0.24])
    if kind == "band":
        return _generate_band(rng, draw_log_uniform(6, 90, rng), edge_width=draw_log_uniform(1, 20, rng))
    irregularity = np.exp(rng.uniform(0.03, 0.25) * generate_field(rng, rng.uniform(20, 70)))
    if kind == "floater":
        row, column = rng.uniform(0, INPUT_SIZE, 2).tolist() if rng.random() < 0.6 else rng.normal(128, 30, 2).tolist()
        rotation = complex(np.exp(1j * rng.uniform(0, np.pi))) / rng.uniform(12, 55)
        x, y = COLUMNS - column, ROWS - row
        along, across = x * rotation.real + y * rotation.imag, y * rotation.real - x * rotation.imag
        return np.exp(
            -(((along**2 + (across * max(rng.uniform(0, 3), 1)) ** 2) * irregularity**2) ** draw_log_uniform(1, 6, rng))
        )
    distance = compute_distance(*rng.normal(INPUT_SIZE / 2, 45, 2)) * irregularity**0.5
    threshold = np.quantile(distance[::8, ::8], 1 - draw_log_uniform(0.03, 0.5, rng))
    edge_width = draw_log_uniform(6, 45, rng)
    return apply_ramp(distance, threshold - edge_width, threshold + edge_width)


def add_shadow(rng: Generator, pixels: Pixels, vessels: Pixels) -> tuple[Pixels, Pixels]:
    """Signal falls towards the noise floor. Large vessels saturate the decorrelation, so they may fade less."""
    transmittance = 1 - min(rng.uniform(0.25, 1.1), 1) * generate_region(rng)
    floor = rng.choice([0, rng.uniform(0, 0.35)]) * compute_level(pixels)
    gain = transmittance ** (1 - rng.choice([0, rng.uniform(0, 0.6)]) * vessels)
    pixels = interpolate_linearly(floor * (1 + 0.3 * generate_speckle(rng)), pixels, gain)
    return pixels, apply_ramp(transmittance, GRADABLE_TRANSMITTANCE, UNGRADABLE_TRANSMITTANCE)


def add_floater(rng: Generator, pixels: Pixels) -> tuple[Pixels, Pixels]:
    """A deep compact shadow. Only its dim vessels distinguish it from a FAZ, so it needs examples of its own."""
    transmittance = 1 - rng.uniform(0.68, 0.95) * generate_region(rng, is_floater=True)
    floor = rng.choice([0, rng.uniform(0, 0.15)]) * compute_level(pixels)
    pixels = interpolate_linearly(floor * (1 + 0.3 * generate_speckle(rng)), pixels, transmittance)
    return pixels, apply_ramp(transmittance, GRADABLE_TRANSMITTANCE, UNGRADABLE_TRANSMITTANCE)


def add_blank_region(rng: Generator, pixels: Pixels) -> tuple[Pixels, Pixels]:
    """No retina: the wedges of a montage, the pupil's edge, or B-scans that left the imaging range."""
    if rng.random() < 0.5:
        distance = compute_distance(*rng.normal(INPUT_SIZE / 2, 30, 2))
    else:
        angles = (
            rng.uniform(0, 2 * np.pi, rng.integers(1, 5)) if rng.random() < 0.7 else rng.integers(4, size=1) * np.pi / 2
        )
        distance = np.max(
            [(ROWS - 128) * float(np.sin(a)) + (COLUMNS - 128) * float(np.cos(a)) for a in angles], axis=0
        )
    distance = distance + rng.uniform(0, 10) * generate_field(
        rng, rng.uniform(2, 20), aspect_ratio=float(rng.choice([1, 30]))
    )
    threshold = np.quantile(distance[::8, ::8], 1 - draw_log_uniform(0.02, 0.5, rng))
    region = apply_ramp(distance, threshold, threshold + draw_log_uniform(0.5, 8, rng))
    level = compute_level(pixels)
    fill = rng.choice([0, rng.uniform(0, 0.12)]) * level * (1 + 0.3 * generate_speckle(rng))
    if rng.random() < 0.3:  # the segmentation of the layers fails there, which leaves bright streaks
        streaks = generate_field(rng, rng.uniform(4, 25), aspect_ratio=rng.uniform(1, 6)) + 0.4 * generate_field(
            rng, 1.5, aspect_ratio=15
        )
        fill = fill + level * rng.uniform(1, 2.5) * apply_ramp(streaks, -0.3, 1.2) * (1 + 0.2 * generate_speckle(rng))
    return interpolate_linearly(pixels, fill, region), region


def add_motion_band(rng: Generator, pixels: Pixels) -> tuple[Pixels, Pixels]:
    """B-scans that are displaced, smeared or filled with the decorrelation of bulk motion."""
    band = _generate_band(rng, draw_log_uniform(5, 60, rng), edge_width=1)
    shifts = rng.normal(0, rng.uniform(3, 12), (INPUT_SIZE, 1)).astype(np.float32)
    corrupted = np.asarray(cv2.remap(pixels, COLUMNS + shifts, ROWS, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT))
    level, kind = compute_level(pixels), rng.integers(4)
    if kind == 0:
        corrupted = np.asarray(cv2.blur(corrupted, (int(rng.integers(8, 50)), 1)))
    elif kind == 1:
        corrupted = rng.uniform(0, 0.6) * corrupted + level * rng.uniform(0.8, 2.2) * (
            1 + rng.uniform(0.1, 0.4) * generate_speckle(rng)
        )
    elif kind == 2:
        corrupted = pixels + level * rng.uniform(0.8, 2) * (1 + 0.25 * generate_speckle(rng))
    streaks = generate_field(rng, rng.uniform(1, 3), aspect_ratio=draw_log_uniform(15, 100, rng))
    return interpolate_linearly(pixels, corrupted * np.exp(rng.uniform(0.05, 0.45) * streaks), band), band


def add_motion_lines(rng: Generator, pixels: Pixels) -> tuple[Pixels, float]:
    """Single bright or dark B-scans, sometimes with a displacement of the rows below."""
    pixels, level, total_contrast = pixels.copy(), compute_level(pixels), 0.0
    texture = 1 + 0.3 * generate_field(rng, 1, aspect_ratio=8)
    for row in rng.integers(4, INPUT_SIZE - 4, round(draw_log_uniform(1, 16, rng))):
        rows, contrast = slice(row, row + rng.integers(1, 3)), draw_log_uniform(0.3, 1.8, rng)
        pixels[rows] += contrast * level * texture[rows] if rng.random() < 0.75 else -min(contrast, 1) * pixels[rows]
        if rng.random() < 0.3:
            shift = int(rng.integers(-8, 9))
            pixels[row:] = np.pad(pixels[row:], ((0, 0), (8, 8)), "reflect")[:, 8 + shift : 8 + shift + INPUT_SIZE]
        total_contrast += contrast * (rows.stop - rows.start)
    return pixels, float(1 - np.exp(-total_contrast / 8))


def add_defocus(rng: Generator, pixels: Pixels, sigma: float) -> Pixels:
    """The scanner's speckle may stay sharp, because it arises after the optics."""
    blurred = blur_image(pixels, sigma)
    return blurred * (1 + rng.uniform(0.03, 0.16) * generate_speckle(rng)) if rng.random() < 0.6 else blurred


def add_noise(rng: Generator, pixels: Pixels) -> tuple[Pixels, float]:
    """The severity follows the noise's amplitude relative to the image's detail."""
    ratio = draw_log_uniform(0.2, 2.5, rng)
    amplitude = ratio * float(np.std(pixels - blur_image(pixels, 5)))
    gain = (np.maximum(blur_image(pixels, 2), 0) / compute_level(pixels)) ** rng.uniform(0, 0.6)
    return pixels + amplitude * gain * (generate_speckle(rng) + rng.uniform(0, 1.5)), float(apply_ramp(ratio, 0.5, 1.8))


def _generate_band(rng: Generator, height: float, *, edge_width: float) -> Pixels:
    band = apply_ramp(np.abs(ROWS - rng.uniform(0, INPUT_SIZE)) - height / 2, edge_width / 2, -edge_width / 2)
    if rng.random() < 0.3:  # it fades along the B-scans
        end = rng.uniform(40, 200)
        band = band * apply_ramp(COLUMNS + 8 * generate_field(rng, 3, aspect_ratio=80), end + rng.uniform(5, 40), end)
    return np.broadcast_to(band, SHAPE)
