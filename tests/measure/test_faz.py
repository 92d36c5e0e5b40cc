import cv2
import numpy as np
import pytest
from skimage.measure import find_contours

from octaseg.measure.faz import find_isolines


def measure_largest_contour(contours):
    contour = max((contour.astype(np.float32) for contour in contours), key=cv2.contourArea)
    return cv2.contourArea(contour), cv2.arcLength(contour, closed=True), *contour.min(axis=0)


@pytest.mark.parametrize("sigma", [0.3, 1, 3])
def test_isolines_equal_scikit_image(sigma):
    image = np.pad(cv2.GaussianBlur(np.random.default_rng(0).random((30, 40), np.float32), (0, 0), sigma), 1)
    expected = measure_largest_contour(find_contours(image, 0.5))
    assert measure_largest_contour(find_isolines(image, 0.5)) == pytest.approx(expected)


def test_image_below_level_has_no_isolines():
    assert find_isolines(np.zeros((3, 3), np.float32), 0.5) == []
