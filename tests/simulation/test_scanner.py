from itertools import combinations

import numpy as np
import pytest
from scipy import ndimage
from sklearn.metrics import roc_auc_score

from octaseg.core.errors import UserError
from octaseg.simulation import SCANNERS, scan_eye, simulate_eye


@pytest.fixture(scope="module")
def eye():
    return simulate_eye(0, fov_mm=2)


def simulate_scan(eye, scanner="crisp", seed=0, **settings):
    return scan_eye(eye, scanner=scanner, seed=seed, size=200, **settings)


def compute_auc(pixels, mask):
    return roc_auc_score(mask.ravel(), pixels.ravel())


def test_scan_is_deterministic_for_a_seed(eye):
    pixels = simulate_scan(eye, move=True).pixels
    assert np.array_equal(pixels, simulate_scan(eye, move=True).pixels)
    assert pixels.dtype == np.float32 and pixels.min() >= 0 and pixels.max() <= 1


def test_labels_without_motion_equal_eye_labels(eye):
    labels = simulate_scan(eye).labels
    assert all(np.array_equal(mask, labels[target]) for target, mask in eye.labels(200).items())


@pytest.mark.parametrize("scanner", SCANNERS)
def test_labels_with_motion_are_aligned_to_within_one_pixel(eye, scanner):
    scan = simulate_scan(eye, scanner, move=True, artefacts=False)
    vessel = scan.labels["vessel"]
    auc = compute_auc(scan.pixels, vessel)
    assert auc > 0.8
    assert compute_auc(scan.pixels, eye.labels(200)["vessel"]) < 0.7
    assert all(compute_auc(scan.pixels, np.roll(vessel, shift, axis)) < auc for shift in (-1, 1) for axis in (0, 1))


def test_faz_noise_is_spatially_correlated_and_independent_between_scans(eye):
    faz_interior = ndimage.binary_erosion(eye.labels(200)["faz"], iterations=5)
    pixels = simulate_scan(eye, "soft", artefacts=False).pixels
    assert pixels[faz_interior].std() > 0.01
    assert np.corrcoef(pixels[faz_interior], np.roll(pixels, 1, axis=0)[faz_interior])[0, 1] > 0.4
    for scanner, seed in (("soft", 1), ("murky", 0)):
        other_pixels = simulate_scan(eye, scanner, seed, artefacts=False).pixels
        assert abs(np.corrcoef(pixels[faz_interior], other_pixels[faz_interior])[0, 1]) < 0.2


def test_scanner_profiles_differ_in_quality_and_appearance(eye):
    vessel = eye.labels(200)["vessel"]
    images = [simulate_scan(eye, scanner, artefacts=False).pixels for scanner in SCANNERS]
    assert compute_auc(images[0], vessel) > compute_auc(images[-1], vessel) + 0.08
    features = [np.log([image.mean(), ndimage.laplace(image).std()]) for image in images]
    assert all(np.abs(first - second).max() > 0.15 for first, second in combinations(features, 2))


def test_artefacts_include_shadows_and_bright_rows(eye):
    ratios = [
        simulate_scan(eye, seed=seed).pixels / simulate_scan(eye, seed=seed, artefacts=False).pixels
        for seed in range(8)
    ]
    assert min(ndimage.uniform_filter(ratio, 15).min() for ratio in ratios) < 0.65
    assert max(np.median(ratio, axis=1).max() for ratio in ratios) > 1.3


def test_oct_has_dark_large_vessels_and_no_capillary_contrast(eye):
    scan = simulate_scan(eye, modality="oct", artefacts=False)
    large_vessel = scan.labels["large_vessel"]
    capillary_bed = ~ndimage.binary_dilation(large_vessel | scan.labels["faz"], iterations=4)
    assert compute_auc(scan.pixels, large_vessel) < 0.1
    assert compute_auc(scan.pixels[capillary_bed], scan.labels["vessel"][capillary_bed]) == pytest.approx(0.5, abs=0.04)


def test_unknown_scanner_error_lists_valid_names(eye):
    with pytest.raises(UserError, match="crisp"):
        simulate_scan(eye, "sharp")
