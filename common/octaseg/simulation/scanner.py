"""Image formation for a simulated eye. Rows are B-scans. The scanner profiles are fictional and model no device."""

import zlib
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Masks, Pixels
from ..core.errors import UserError
from ..core.targets import LARGE_VESSEL
from .canvas import PIXEL_SIZE_MM, blur_layer, generate_speckle
from .eye import Eye
from .geometry import Points, sample_vector_field

MODALITIES = ("octa", "oct")


@dataclass(frozen=True)
class ScannerProfile:
    psf_sigma_mm: float  # of the point spread function, in addition to the rasterised vessel width
    noise_sigma_px: float  # correlation length of speckle and noise
    speckle_std: float  # of the log signal
    beading_std: float  # of the log signal along capillaries, caused by uneven blood cell flow
    deep_flow_weight: float
    noise_floor: float  # mean signal without flow
    streak_std: float  # of the log gain along rows
    gain: float
    gamma: float


SCANNERS = {
    "crisp": ScannerProfile(0.004, 0.5, 0.18, 0.22, 0.11, 0.055, 0.025, gain=1.1, gamma=0.9),
    "soft": ScannerProfile(0.008, 0.9, 0.15, 0.24, 0.14, 0.065, 0.03, gain=1.15, gamma=0.9),
    "grainy": ScannerProfile(0.0055, 0.5, 0.3, 0.24, 0.2, 0.08, 0.07, gain=1.25, gamma=1.2),
    "murky": ScannerProfile(0.009, 0.65, 0.27, 0.26, 0.24, 0.06, 0.08, gain=1.0, gamma=1.15),
}


@dataclass(frozen=True)
class SimulatedScan:
    pixels: Pixels
    labels: Masks  # the anatomy on this scan's grid, including structures that are invisible in the modality


def scan_eye(
    eye: Eye,
    *,
    scanner: str,
    seed: int,
    size: int = 304,
    move: bool = False,
    artefacts: bool = True,
    modality: str = "octa",
) -> SimulatedScan:
    """`move` applies eye motion, as between repeats. `artefacts` adds shadows and motion lines; no label changes."""
    for name, value, choices in (("scanner", scanner, SCANNERS), ("modality", modality, MODALITIES)):
        if value not in choices:
            raise UserError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
    profile = SCANNERS[scanner]
    # Separate streams keep the options independent; the scanner name in the seed decorrelates the scanners' noise.
    motion_rng, artefact_rng, rng = np.random.default_rng([seed, zlib.crc32(scanner.encode())]).spawn(3)
    grid = _apply_eye_motion(motion_rng, eye.build_grid(size), eye.fov_mm) if move else eye.build_grid(size)
    if modality == "octa":
        signal = render_flow(rng, eye, grid, profile)
        signal += generate_motion_lines(artefact_rng, size) if artefacts else 0
    else:
        signal = _render_reflectance(rng, eye, grid, profile)
    transmittance = generate_transmittance(artefact_rng, size) if artefacts else 1.0
    # Log-normal noise reproduces the isolated bright pixels of real avascular tissue.
    noise_floor = profile.noise_floor * rng.uniform(0.6, 1.4)
    noise_gain = convert_to_gain(generate_speckle(rng, size, profile.noise_sigma_px), 0.35 + profile.speckle_std)
    amplitude = profile.gain * rng.uniform(0.9, 1.1) * np.hypot(signal * transmittance, noise_floor * noise_gain)
    pixels = np.clip(amplitude, 0, 1) ** (profile.gamma * rng.uniform(0.92, 1.08))
    return SimulatedScan(pixels.astype(np.float32), eye.sample_labels(grid))


def convert_to_gain(normal_noise: Pixels, log_std: float | Pixels) -> Pixels:
    """A log-normal gain with mean 1."""
    return np.exp(log_std * normal_noise - log_std**2 / 2)


def render_flow(rng: np.random.Generator, eye: Eye, grid: Points, profile: ScannerProfile) -> Pixels:
    size = len(grid)
    beading = convert_to_gain(generate_speckle(rng, eye.canvas.size, 0.011 / PIXEL_SIZE_MM), profile.beading_std)
    deep_weight = profile.deep_flow_weight * rng.uniform(0.75, 1.25)
    small_vessel_flow = eye.capillary_flow * beading * (1 - 1.6 * deep_weight) + deep_weight * eye.deep_flow
    sigma_mm = np.hypot(profile.psf_sigma_mm * rng.uniform(0.85, 1.15), 0.15 * eye.fov_mm / size)
    flow = eye.canvas.sample_layer(eye.large_vessel_flow + small_vessel_flow, grid, sigma_mm)
    noise_scale = 1 - 0.6 * np.clip((flow - 0.25) / 0.5, 0, 1)  # decorrelation saturates at high flow
    streaks = generate_speckle(rng, size, 0.5, aspect_ratio=12) + 0.6 * rng.standard_normal((size, 1), np.float32)
    speckle = generate_speckle(rng, size, profile.noise_sigma_px)
    speckle_gain = convert_to_gain(speckle, profile.speckle_std * rng.uniform(0.8, 1.2) * noise_scale)
    return flow * speckle_gain * convert_to_gain(streaks, profile.streak_std * noise_scale)


def _render_reflectance(rng: np.random.Generator, eye: Eye, grid: Points, profile: ScannerProfile) -> Pixels:
    """The outer retina: bright and textured, attenuated under large vessels and at the fovea."""
    size = len(grid)
    blurred_coverage = blur_layer(eye.coverage[LARGE_VESSEL], 0.012 / PIXEL_SIZE_MM)
    shadow = eye.canvas.sample_layer(eye.large_vessel_flow * blurred_coverage, grid, profile.psf_sigma_mm)
    foveal_pit = np.exp(-((np.abs(grid) / rng.uniform(0.3, 0.6)) ** 2))
    fine_noise, coarse_noise = (generate_speckle(rng, size, sigma_mm * size / eye.fov_mm) for sigma_mm in (0.025, 0.3))
    texture = np.exp(0.04 * fine_noise + 0.05 * coarse_noise)
    tissue = 0.6 * (1 - rng.uniform(0.05, 0.25) * foveal_pit) * texture * (1 - rng.uniform(0.4, 0.6) * shadow)
    row_gain = convert_to_gain(rng.standard_normal((size, 1), np.float32), 0.25 * profile.streak_std)
    speckle_gain = convert_to_gain(generate_speckle(rng, size, profile.noise_sigma_px), 0.3 * profile.speckle_std)
    return (tissue * row_gain * speckle_gain).astype(np.float32)


def _apply_eye_motion(rng: np.random.Generator, grid: Points, fov_mm: float) -> Points:
    """A random similarity transform and a smooth deformation, as between two scans of one visit."""
    centre = grid.mean()
    scaled_rotation = rng.uniform(0.99, 1.01) * np.exp(1j * np.radians(rng.uniform(-2, 2)))
    displacement = complex(*rng.uniform(-0.04, 0.04, 2)) + 0.002 * sample_vector_field(rng, grid, 0.7 * fov_mm)
    return centre + (grid - centre) * scaled_rotation + fov_mm * displacement


def generate_transmittance(rng: np.random.Generator, size: int) -> Pixels:
    """The fraction of the signal left by vignetting, floaters and the eyelid. Vessels remain visible throughout."""
    axis = np.linspace(-1, 1, size, dtype=np.float32)
    grid = axis + 1j * axis[:, None]
    transmittance = 1 - rng.uniform(0, 0.5) * np.minimum(np.abs(grid - complex(*rng.normal(0, 0.4, 2))) / 1.6, 1) ** 2
    edge_noise = 1 + 0.2 * generate_speckle(rng, size, size / 25)
    for _ in range(rng.poisson(0.8)):  # elliptical floater shadows
        offset = (grid - complex(*rng.uniform(-1, 1, 2))) * np.exp(1j * rng.uniform(0, np.pi))
        squared_radius = (offset.real / rng.uniform(0.1, 0.5)) ** 2 + (offset.imag / rng.uniform(0.1, 0.3)) ** 2
        shadow = rng.uniform(0.25, 0.62) * np.exp(-((squared_radius * edge_noise) ** 1.5))
        transmittance = np.minimum(transmittance, 1 - shadow)
    if rng.random() < 0.25:  # rows acquired through a half-closed eyelid or out of focus
        first_row = rng.integers(size)
        rows = np.s_[first_row : first_row + round(size * rng.uniform(0.02, 0.3))]
        transmittance[rows] = np.minimum(transmittance[rows], rng.uniform(0.5, 0.85))
    return transmittance.astype(np.float32)


def generate_motion_lines(rng: np.random.Generator, size: int) -> Pixels:
    """Spurious flow signal in the rows where the eye moved between repetitions of a B-scan."""
    row_signal = np.zeros((size, 1), np.float32)
    for row in rng.integers(0, size, rng.poisson(rng.choice([0.3, 3.0]))):
        row_signal[row : row + rng.integers(1, 3)] = rng.uniform(0.08, 0.35)
    return row_signal * np.exp(0.35 * generate_speckle(rng, size, 0.6, aspect_ratio=20))
