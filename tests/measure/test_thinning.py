from itertools import product

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from skimage import morphology

from octaseg.measure.thinning import thin_mask


@pytest.mark.parametrize("shape", [(1, 1), (2, 70), (50, 63), (50, 64), (50, 65), (40, 128), (90, 3)])
@pytest.mark.parametrize("sigma", [0, 2])
def test_thinning_equals_scikit_image(shape, sigma):
    mask = gaussian_filter(np.random.default_rng(0).normal(size=shape), sigma) > -0.02
    assert np.array_equal(thin_mask(mask, max_iterations=50), morphology.thin(mask))


def test_thinning_equals_scikit_image_for_every_4_by_4_pattern():
    patterns = np.array(list(product((False, True), repeat=16))).reshape(256, 256, 4, 4)
    mask = np.pad(patterns, [(0, 0), (0, 0), (0, 1), (0, 1)]).transpose(0, 2, 1, 3).reshape(1280, 1280)
    assert np.array_equal(thin_mask(mask, max_iterations=50), morphology.thin(mask))


def test_exceeding_max_iterations_returns_none():
    assert thin_mask(np.ones((60, 60), bool), max_iterations=10) is None
