"""The input and the output layout of the check network, shared by its training and its inference."""

from math import sqrt

import cv2
import numpy as np

from ..core.arrays import Pixels
from .findings import ANGIOGRAM, CHORIOCAPILLARIS, DEEP, NOISE, OCT, OUTER_RETINA, PHOTOGRAPH, SUPERFICIAL

INPUT_SIZE = 256  # the geometric mean of the input's sides, whatever the field size
SIZE_MULTIPLE, MAP_STRIDE = 32, 8
MAX_ASPECT_RATIO = 4.0

CLASSES = (SUPERFICIAL, DEEP, CHORIOCAPILLARIS, OUTER_RETINA, OCT, PHOTOGRAPH, ANGIOGRAM, NOISE)
SEVERITIES = ("blur", "noise", "motion")  # of the whole scan, from 0 to 1
# The vector output. The field size is that of a square of equal area, as the logarithm of millimetres.
OUTPUT_NAMES = (*CLASSES, "log_fov", "log_fov_error", "fovea", *(f"{name}_severity" for name in SEVERITIES))
ARTEFACT_MAPS = ("shadow", "motion", "blur")  # the causes of an ungradable region
LANDMARK_MAPS = ("fovea", "disc")
MAP_NAMES = (*ARTEFACT_MAPS, *LANDMARK_MAPS)


def resample_field(pixels: Pixels, *, pixel_aspect_ratio: float = 1.0) -> Pixels:
    """About INPUT_SIZE² square pixels. `pixel_aspect_ratio` is the height of one of `pixels` over its width."""
    ratio = float(
        np.clip(pixels.shape[0] * pixel_aspect_ratio / pixels.shape[1], 1 / MAX_ASPECT_RATIO, MAX_ASPECT_RATIO)
    )
    height, width = (SIZE_MULTIPLE * round(INPUT_SIZE * sqrt(ratio) ** sign / SIZE_MULTIPLE) for sign in (1, -1))
    if pixels.shape[0] > 1.7 * height and pixels.shape[1] > 1.7 * width:
        # Two samples a side keep some of the speckle that full averaging would remove from a wide field.
        pixels = np.asarray(cv2.resize(pixels, (2 * width, 2 * height), interpolation=cv2.INTER_LINEAR))
    return np.asarray(cv2.resize(pixels, (width, height), interpolation=cv2.INTER_LINEAR))


def compute_input_channels(image: Pixels) -> Pixels:
    """The compressed intensity, in which black stays distinct, the local contrast, and the streaks along either axis.

    All are invariant to gain.
    """
    image = np.maximum(image, 0) * np.float32(1 / (cv2.mean(image)[0] + 1e-6))
    detail = image - _compute_local_mean(image)
    energy = _compute_local_mean(detail * detail)
    contrast = detail / cv2.sqrt(energy + np.float32(0.03 * cv2.mean(energy)[0] + 1e-5))
    streaks = np.maximum(_compute_row_streaks(contrast), cv2.transpose(_compute_row_streaks(cv2.transpose(contrast))))
    return np.stack([3 * cv2.sqrt(image) - 3, contrast, 3 * streaks - 1])


def _compute_row_streaks(image: np.ndarray) -> Pixels:
    """The difference between a row and the next but one, over a quarter of the width, which few vessels follow."""
    segments = cv2.blur(cv2.resize(image, (16, len(image)), interpolation=cv2.INTER_AREA), (5, 1))
    return np.asarray(cv2.resize(np.abs(cv2.Sobel(segments, -1, 0, 1, ksize=1)), image.shape[::-1]))


def _compute_local_mean(image: Pixels) -> Pixels:
    height, width = image.shape
    reduced = cv2.resize(image, (width // 4, height // 4), interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.resize(cv2.GaussianBlur(reduced, (9, 9), 2), (width, height)))
