"""Training eyes and scans, with wider ranges of anatomy, disease and noise than `simulate_eye` and `SCANNERS` have."""

from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from ..core.arrays import Mask, Pixels
from ..core.targets import FAZ, LARGE_VESSEL, VESSEL
from .canvas import PIXEL_SIZE_MM, Canvas, blur_layer, generate_speckle
from .capillaries import generate_capillaries
from .eye import Eye, generate_deep_flow, select_lost_segments
from .geometry import FAZ_ANGLES, FazOutline, Segments, generate_faz_outline, sample_scalar_field
from .scanner import ScannerProfile, convert_to_gain, generate_motion_lines, generate_transmittance, render_flow
from .trees import LARGE_VESSEL_WIDTH_MM, generate_trees


def draw_eye(rng: Generator, *, fov_mm: float, is_deep: bool = False, is_diseased: bool = False) -> Eye:
    """Disease enlarges the FAZ and removes capillaries. A deep plexus has no large vessels and an indistinct FAZ."""
    faz = generate_faz_outline(rng)
    if is_diseased or is_deep:
        amplitude = rng.uniform(0, 0.1 if is_deep else 0.25)
        lobes = sum(
            rng.normal(0, amplitude / n) * np.cos(n * FAZ_ANGLES + rng.uniform(0, 2 * np.pi)) for n in range(2, 8)
        )
        faz = FazOutline(faz.radii_mm * np.exp(rng.uniform(0, 0.45) + lobes))
    canvas = Canvas(complex(*rng.uniform(-0.04, 0.04, 2) * fov_mm), 0.51 * fov_mm)
    trees, is_artery = generate_trees(rng, canvas, faz, int(rng.choice([-1, 1])))
    is_large = trees.width_mm >= LARGE_VESSEL_WIDTH_MM
    capillaries = generate_capillaries(rng, canvas, faz, trees, is_artery)
    if not is_deep:
        capillaries += trees[~is_large]
    is_lost = _select_dropout(rng, faz, capillaries) if is_diseased else np.zeros(capillaries.start.size, bool)
    ring = faz.generate_ring(rng)
    if is_deep or rng.random() < 0.3:
        ring = replace(ring, brightness=ring.brightness * rng.uniform(0.5, 0.9))
    large_coverage, large_vessel_flow = canvas.rasterise_segments(trees[is_large])
    capillary_coverage, capillary_flow = canvas.rasterise_segments(capillaries[~is_lost] + ring)
    faz_interior = canvas.fill_polygon(faz.points)
    deep_flow = generate_deep_flow(rng, canvas, faz, capillaries, is_lost) * (1 - faz_interior)
    if is_deep:  # the widest superficial vessels leave a shadow or a faint projection
        projection = blur_layer(large_coverage * (large_vessel_flow > rng.uniform(0.5, 1.0)), 2)
        distance_mm, depth_mm = (_compute_depth_mm(mask) for mask in (faz_interior < 0.5, faz_interior >= 0.5))
        gain = 1 + projection * rng.uniform(-0.7, 0.5)
        gain *= 1 - rng.uniform(0, 0.4) * np.exp(-distance_mm / rng.uniform(0.05, 0.3))
        faz_signal = faz_interior * rng.uniform(0, 1.3) * np.exp(-depth_mm / rng.uniform(0.03, 0.14))
        capillary_flow = capillary_flow * gain * rng.uniform(1, 1.5)
        deep_flow = deep_flow * gain + faz_signal * np.exp(0.4 * generate_speckle(rng, canvas.size, 1.5))
        large_vessel_flow, large_coverage = projection * max(0.0, rng.uniform(-0.15, 0.15)), 0 * large_coverage
    else:
        capillary_flow = capillary_flow * (1 - large_coverage) * rng.uniform(0.75, 1.25)
        deep_flow = deep_flow * (1 - large_coverage)
    vessel_coverage = np.maximum(large_coverage, capillary_coverage)
    return Eye(
        fov_mm=fov_mm,
        laterality="",
        capillary_loss=float(capillaries.length_mm[is_lost].sum() / capillaries.length_mm.sum()),
        canvas=canvas,
        coverage={VESSEL: vessel_coverage, LARGE_VESSEL: large_coverage, FAZ: faz_interior * (1 - vessel_coverage)},
        large_vessel_flow=large_vessel_flow,
        capillary_flow=capillary_flow,
        deep_flow=deep_flow,
    )


def draw_scan(rng: Generator, eye: Eye, *, size: int, is_deep: bool = False) -> Pixels:
    """A scan through a random scanner, whose noise floor may be bright and streaked."""
    profile = ScannerProfile(
        psf_sigma_mm=rng.uniform(0.003, 0.010),
        noise_sigma_px=rng.uniform(0.3, 0.8),
        speckle_std=rng.uniform(0.1, 0.42 if is_deep else 0.33),
        beading_std=rng.uniform(0.15, 0.35),
        deep_flow_weight=rng.uniform(0.15, 0.33) if is_deep else rng.uniform(0.04, 0.25),
        noise_floor=0.04 * 4 ** rng.random(),
        streak_std=rng.uniform(0.01, 0.08),
        gain=rng.uniform(0.95, 1.35),
        gamma=rng.uniform(0.85, 1.2),
    )
    signal = render_flow(rng, eye, eye.build_grid(size), profile) + generate_motion_lines(rng, size)
    noise_std = rng.uniform(0.1, 0.6) * min(1, 0.1 / profile.noise_floor)
    noise = profile.noise_floor * convert_to_gain(generate_speckle(rng, size, profile.noise_sigma_px), noise_std)
    noise *= convert_to_gain(generate_speckle(rng, size, 0.5, aspect_ratio=12), rng.uniform(0, 0.2))
    amplitude = profile.gain * np.hypot(signal * generate_transmittance(rng, size), noise)
    return (np.clip(amplitude, 0, 1) ** profile.gamma).astype(np.float32)


def _select_dropout(rng: Generator, faz: FazOutline, capillaries: Segments) -> Mask:
    """Scattered patches of 0.1 to 0.4 mm and, in about half of the eyes, confluent nonperfusion."""
    midpoints = capillaries.midpoint
    is_lost = select_lost_segments(rng, faz, midpoints, capillaries.length_mm, max(0.0, rng.uniform(-0.3, 0.35)))
    scores = sample_scalar_field(rng, midpoints, rng.uniform(0.25, 0.8), wave_count=30)
    scores = scores + 0.5 * sample_scalar_field(rng, midpoints, 2.0)
    return is_lost | (scores < np.quantile(scores, rng.uniform(0.03, 0.22)))


def _compute_depth_mm(mask: Mask) -> Pixels:
    return np.asarray(cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 3), np.float32) * PIXEL_SIZE_MM
