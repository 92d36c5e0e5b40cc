from functools import cache

import cv2
import numpy as np
import pytest

from octaseg.core.errors import UserError
from octaseg.registration import MIN_CORRELATION, register
from octaseg.simulation import scan_eye, simulate_eye

SIZE = 200
GRID = np.dstack(np.meshgrid(np.arange(SIZE), np.arange(SIZE))).astype(np.float32)


@cache
def get_eye(seed):
    return simulate_eye(seed, fov_mm=2)


def simulate_image(seed, *, eye_seed=0, scanner="soft"):
    return scan_eye(get_eye(eye_seed), scanner=scanner, seed=seed, size=SIZE).pixels


def remap_image(pixels, source):
    return cv2.remap(pixels, source.astype(np.float32), None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)


def compute_endpoint_errors(registration, expected_source):
    return np.linalg.norm(registration.source - expected_source, axis=2)[registration.overlap]


@pytest.mark.parametrize(("degrees", "scale", "shift"), [(0, 1, (-45, 30)), (7, 0.96, (12, -20))])
def test_known_warp_is_recovered_across_scanners(degrees, scale, shift):
    matrix = cv2.getRotationMatrix2D((SIZE / 2, SIZE / 2), degrees, scale)
    expected_source = cv2.transform(GRID, matrix) + shift + 2 * np.sin(GRID[..., ::-1] / 35)
    registration = register(remap_image(simulate_image(1, scanner="grainy"), expected_source), simulate_image(2))
    assert compute_endpoint_errors(registration, expected_source).mean() < 0.5
    assert registration.correlation > 0.6
    expected_overlap = ((expected_source > -0.5) & (expected_source < SIZE - 0.5)).all(axis=2)
    assert (registration.overlap == expected_overlap).mean() > 0.99


@pytest.mark.parametrize("axis", [0, 1])
def test_saccade_is_recovered_for_either_scan_axis(axis):
    expected_source = GRID.copy()
    expected_source[..., axis] += 20 * (GRID[..., 1 - axis] > 120)
    registration = register(remap_image(simulate_image(1), expected_source), simulate_image(2))
    assert np.percentile(compute_endpoint_errors(registration, expected_source), 80) < 1


@pytest.mark.parametrize("scanner", ["crisp", "murky"])
def test_correlation_of_different_eyes_is_far_below_threshold(scanner):
    registration = register(simulate_image(1, scanner=scanner), simulate_image(2, eye_seed=1, scanner=scanner))
    assert registration.correlation < 0.65 * MIN_CORRELATION


def test_scans_may_differ_in_shape_and_intensity_range():
    registration = register(simulate_image(1), 255 * cv2.resize(simulate_image(2), (500, 333)))
    assert compute_endpoint_errors(registration, (GRID + 0.5) * (500 / SIZE, 333 / SIZE) - 0.5).mean() < 0.8
    assert registration.inverse().source.shape == (333, 500, 2)


def test_frame_is_excluded_from_registration_and_overlap():
    framed_image = np.pad(simulate_image(2), ((30, 5), (8, 40)), constant_values=1)
    registration = register(simulate_image(1), framed_image, moving_field=np.s_[30:-5, 8:-40])
    assert compute_endpoint_errors(registration, np.add(GRID, (8, 30))).mean() < 0.5
    overlap = registration.inverse().overlap
    assert overlap.sum() == overlap[30:-5, 8:-40].sum() > 0.98 * SIZE**2


def test_small_constant_image_gives_finite_result():
    registration = register(np.full((33, 47), 0.3, np.float32), simulate_image(1))
    assert registration.correlation == 0 and np.isfinite(registration.source).all()


@pytest.mark.parametrize("pixels", [np.ones((20, 64)), np.ones((64, 64, 3)), np.full((64, 64), np.nan)])
def test_invalid_array_is_rejected(pixels):
    with pytest.raises(UserError):
        register(pixels, simulate_image(1))
