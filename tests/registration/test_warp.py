import numpy as np
import pytest
from scipy.ndimage import binary_erosion

from octaseg.registration import Registration
from octaseg.registration.fields import build_coordinate_grid
from octaseg.registration.warp import Window

FIXED, MOVING = np.zeros((96, 128)), np.zeros((150, 170))


@pytest.fixture
def registration():
    """A translation with a sinusoidal deformation."""
    shift = 0.1 + 0.04 * np.sin(build_coordinate_grid((24, 32))[..., ::-1] / 4)
    return Registration(shift=shift, fixed=Window.from_image(FIXED), moving=Window.from_image(MOVING), correlation=0.5)


def test_inverse_restores_original_coordinates(registration):
    inverse = registration.inverse()
    interior = registration.warp(inverse.overlap.astype(np.float32)) == 1
    assert interior.mean() > 0.7
    error = np.abs(registration.warp(inverse.source) - build_coordinate_grid(FIXED.shape)) * interior[..., None]
    assert error[binary_erosion(interior, iterations=4)].max() < 0.15  # excludes a border of one field cell
    assert error.max() < 0.5  # the field is extrapolated as a constant beyond its outermost nodes


def test_warp_samples_source_coordinates_and_is_zero_outside_overlap(registration):
    assert registration.source.dtype == np.float32
    warped_grid = registration.warp(build_coordinate_grid(MOVING.shape))
    assert np.percentile(np.abs(warped_grid - registration.source)[registration.overlap], 98) < 0.05
    assert not warped_grid[~registration.overlap].any()


@pytest.mark.parametrize("value", [True, np.uint8(255)])
def test_warp_preserves_mask_values_and_density(registration, value):
    mask = (np.random.default_rng(0).random(MOVING.shape) < 0.2) * value
    warped = registration.warp(mask)[registration.overlap]
    assert warped.dtype == mask.dtype and set(np.unique(warped)) == {0, value}
    assert (warped > 0).mean() == pytest.approx(0.2, abs=0.02)


def test_warp_rejects_array_with_wrong_shape(registration):
    with pytest.raises(ValueError, match="shape"):
        registration.warp(FIXED)
