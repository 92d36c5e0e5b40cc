"""The shipped model must respond to the anatomy in a scan, and not to its export settings. All scans are simulated."""

import cv2
import numpy as np
import pytest

from octaseg.api import load_model, measure
from octaseg.metrics.scores import compute_dice
from octaseg.simulation import SCANNERS, scan_eye, simulate_eye
from octaseg.simulation.population import draw_eye, draw_scan

CORRUPTIONS = {
    "gamma_0.7": lambda image: 255 * (image / 255) ** 0.7,
    "gamma_1.5": lambda image: 255 * (image / 255) ** 1.5,
    "jpeg": lambda image: cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 65])[1], 0),
    "black_level": lambda image: 60 + 0.75 * image,
    "blur": lambda image: cv2.GaussianBlur(image, (0, 0), 0.7),
}


def quantise(values):
    return np.rint(np.clip(values, 0, 255)).astype(np.uint8)


def generate_noise(shape, sigma):
    noise = np.random.default_rng(0).standard_normal(shape)
    noise = cv2.GaussianBlur(noise, (0, 0), sigma) if sigma else noise
    return noise / noise.std()


def create_disc(size, diameter):
    rows, columns = np.indices((size, size))
    return np.hypot(rows - size / 4, columns - size / 4) <= diameter / 2


@pytest.fixture(scope="module")
def model():
    return load_model()


@pytest.fixture(scope="module", params=[(3, 304), (6, 400)], ids=["3mm", "6mm"])
def sample(request, model):
    """The field size, an 8-bit scan, its labels, and the model's vessel mask."""
    fov_mm, size = request.param
    scan = scan_eye(simulate_eye(21, fov_mm=fov_mm), scanner="grainy", seed=0, size=size, artefacts=False)
    image = quantise(255 * scan.pixels)
    return fov_mm, image, scan.labels, model.segment(image, fov_mm=fov_mm)["vessel"]


@pytest.mark.parametrize("sigma", [0, 1])
def test_shuffled_capillary_pixels_are_not_counted(model, sample, sigma):
    fov_mm, image, labels, vessel = sample
    bed = (cv2.dilate(labels["large_vessel"].view(np.uint8), np.ones((3, 3))) == 0) & ~labels["faz"]
    shuffled = image.copy()
    shuffled[bed] = np.sort(image[bed])[generate_noise(image.shape, sigma)[bed].argsort().argsort()]
    assert model.segment(shuffled, fov_mm=fov_mm)["vessel"][bed].mean() <= 0.25 * vessel[bed].mean()


@pytest.mark.parametrize("diameter_fraction", [0.2, 0.33])
def test_grey_nonperfusion_is_not_marked(model, sample, diameter_fraction):
    fov_mm, image, _, _ = sample
    disc = create_disc(len(image), diameter_fraction * len(image))
    edited = np.where(disc, quantise(np.median(image) / 2 + 5 * generate_noise(image.shape, 1)), image)
    assert model.segment(edited, fov_mm=fov_mm)["vessel"][disc].mean() <= 0.03


def test_a_dimmed_region_keeps_most_of_its_density(model, sample):
    fov_mm, image, _, vessel = sample
    disc = create_disc(len(image), len(image) / 4)
    dimmed = model.segment(np.where(disc, image // 2, image), fov_mm=fov_mm)["vessel"]
    assert dimmed[disc].mean() >= 0.8 * vessel[disc].mean()


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_measurements_are_robust_to_export_settings(model, corruption):
    eye, changes = simulate_eye(22, capillary_loss=0.1), []
    for scanner in SCANNERS:
        image = quantise(255 * scan_eye(eye, scanner=scanner, seed=0).pixels)
        original, corrupted = (
            measure(model.segment(pixels, fov_mm=3), fov_mm=3).values
            for pixels in (image, quantise(CORRUPTIONS[corruption](image)))
        )
        columns = ("vessel_area_density", "vessel_length_density_per_mm", "nonperfusion_fraction")
        changes.append([corrupted[name] / original[name] - 1 for name in columns])
    assert (np.abs(np.median(changes, axis=0)) <= [0.02, 0.03, 0.15]).all(), np.median(changes, axis=0)


def test_area_density_follows_true_capillary_loss(model):
    healthy, diseased = (scan_eye(simulate_eye(23, capillary_loss=loss), scanner="soft", seed=0) for loss in (0, 0.2))
    true_ratio = diseased.labels["vessel"].mean() / healthy.labels["vessel"].mean()
    densities = [model.segment(scan.pixels, fov_mm=3)["vessel"].mean() for scan in (diseased, healthy)]
    assert densities[0] / densities[1] == pytest.approx(true_ratio, abs=0.04)


def test_an_undersampled_scan_gets_perfusion_columns_and_no_capillary_columns(model):
    scan = scan_eye(simulate_eye(21, fov_mm=6), scanner="crisp", seed=0, size=400)
    result = measure(
        model.segment(cv2.resize(scan.pixels, (133, 133), interpolation=cv2.INTER_AREA), fov_mm=6), fov_mm=6
    )
    assert result.values["vessel_length_density_per_mm"] is None
    assert result.values["capillary_area_density"] is None
    assert result.values["vessel_area_density"] > 0.2
    assert result.values["nonperfusion_fraction"] is not None


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_the_deep_plexus_has_capillaries_and_a_faz_but_no_large_vessels(model, seed):
    rng = np.random.default_rng(seed)
    eye = draw_eye(rng, fov_mm=3, is_deep=True)
    masks = model.segment(draw_scan(rng, eye, size=304, is_deep=True), fov_mm=3)
    assert compute_dice(masks["faz"], eye.labels(304)["faz"]) > 0.9
    assert masks["vessel"].mean() > 0.2
    assert masks["large_vessel"].mean() < 0.002
