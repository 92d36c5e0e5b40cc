import cv2
import numpy as np
import pytest

from octaseg.transforms import Cropper

PIXELS = np.random.default_rng(0).random((60, 90), np.float32)


def sample_crop(seed, size=32, zoom=(1, 1), anchor=None, **options):
    cropper, rng = Cropper(**{"zoom_probability": 0} | options), np.random.default_rng(seed)
    return cropper.sample_crop(rng, size, PIXELS.shape, zoom, zoom_without_scale=zoom, anchor=anchor)


def test_unzoomed_crops_are_exact_and_have_all_eight_orientations():
    matrices = set()
    for crop in map(sample_crop, range(60)):
        x, y = np.moveaxis(crop.compute_positions().astype(int), -1, 0)
        np.testing.assert_allclose(crop.extract_image(PIXELS), PIXELS[y, x], atol=1e-6)
        matrices.add(tuple(crop.to_scan[:, :2].ravel()))
    assert len(matrices) == 8


def test_crop_without_flips_and_rotations_is_a_slice():
    for seed in range(8):
        crop = sample_crop(seed, flips=False, rotations=False)
        left, top = crop.to_scan[:, 2].astype(int)
        np.testing.assert_allclose(crop.extract_image(PIXELS), PIXELS[top : top + 32, left : left + 32], atol=1e-6)


@pytest.mark.parametrize("seed", range(10))
def test_crop_contains_its_anchor_and_applies_the_zoom_of_each_axis(seed):
    x, y = np.moveaxis(sample_crop(seed, zoom=(2, 1), anchor=(50, 10)).compute_positions(), -1, 0)
    assert (np.ptp(y), np.ptp(x)) == (15.5, 31)
    assert 0 <= y.min() <= 50 <= y.max() < 60
    assert 0 <= x.min() <= 10 <= x.max() < 90


def test_label_is_zero_outside_the_scan():
    assert sample_crop(0, size=96).extract_label(np.ones_like(PIXELS)).sum() == PIXELS.size


@pytest.mark.parametrize("seed", range(5))
def test_zoomed_image_and_label_are_aligned(seed):
    pixels, crop = cv2.GaussianBlur(PIXELS, (0, 0), 2), sample_crop(seed, zoom_probability=1)
    np.testing.assert_allclose(
        crop.extract_image(pixels)[1:-1, 1:-1], crop.extract_label(pixels)[1:-1, 1:-1], atol=0.01
    )
