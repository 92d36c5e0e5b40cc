import cv2
import numpy as np
import pytest

from octaseg.io.reader import build_scan_from_array
from octaseg.simulation import scan_eye, simulate_eye
from octaseg.transforms import ModelGrid


@pytest.mark.parametrize(("fov_mm", "expected_side"), [(3, 304), (4.5, 400), (6, 400), (12, 800)])
@pytest.mark.parametrize("export_side", [320, 1024])
def test_pixels_grow_with_the_field_and_not_with_the_export_size(fov_mm, expected_side, export_side):
    scan = build_scan_from_array(np.random.default_rng(0).random((export_side, export_side)), fov_mm=fov_mm)
    assert ModelGrid(max_pixel_size_um=15).shape(scan) == (expected_side, expected_side)
    assert ModelGrid().shape(scan)[0] == round(304 * fov_mm / 3)


@pytest.mark.parametrize(
    "export",
    [lambda x: x**0.7, lambda x: x**1.5, lambda x: cv2.GaussianBlur(x, (0, 0), 0.7)],
    ids=["gamma_0.7", "gamma_1.5", "blur"],
)
def test_normalisation_undoes_most_of_an_export_setting(export):
    pixels = scan_eye(simulate_eye(1), scanner="grainy", seed=0, artefacts=False).pixels
    scans = [build_scan_from_array(image, fov_mm=3) for image in (pixels, export(pixels))]
    plain_error, normalised_error = (
        np.std(grid.resample(scans[0]) - grid.resample(scans[1])) / np.std(grid.resample(scans[0]))
        for grid in (ModelGrid(keep_black=True), ModelGrid(keep_black=True, median_level=0.4, log_power_ratio=-2.0))
    )
    assert normalised_error < 0.6 * plain_error


def test_a_grid_that_equalises_sharpness_inverts_once():
    pixels = scan_eye(simulate_eye(1), scanner="grainy", seed=0, artefacts=False).pixels
    grid = ModelGrid(keep_black=True, median_level=0.4, log_power_ratio=-2.0, invert=True)
    assert np.corrcoef(grid.normalise_scan(pixels).ravel(), pixels.ravel())[0, 1] < -0.7
