"""The field size that a scan's anatomy indicates."""

import math

import numpy as np

from ..core.arrays import Pixels
from .model import Prediction

DISC_FOVEA_DISTANCE_MM = 4.6
LANDMARK_ERROR = 0.08  # of the logarithm: the variation between eyes, and the error of the two positions
MIN_LANDMARK_PROBABILITY = 0.35
MAX_LANDMARK_DISAGREEMENT = math.log(2.2)  # beyond it, one landmark is probably false
MIN_SCALE_FACTOR = 1.48  # a stated size within this factor of the estimate is always accepted
ERROR_MULTIPLE = 2.8  # so is one within this multiple of the estimate's expected error


def estimate_field_size(prediction: Prediction) -> tuple[float, float]:
    """The side in mm of a square of the field's area, and the factor by which a stated size may differ from it.

    The distance from the fovea to the optic disc, where both are in view, refines the network's direct estimate.
    """
    log_size, error = math.log(prediction.fov_mm), prediction.fov_error
    fovea, disc = _locate_landmark(prediction.maps["fovea"]), _locate_landmark(prediction.maps["disc"])
    if fovea is not None and disc is not None and (distance := abs(disc - fovea)):
        landmark_log_size = math.log(DISC_FOVEA_DISTANCE_MM * math.sqrt(prediction.maps["disc"].size) / distance)
        if abs(landmark_log_size - log_size) < MAX_LANDMARK_DISAGREEMENT:
            weight = error**2 / (error**2 + LANDMARK_ERROR**2)
            log_size, error = log_size + weight * (landmark_log_size - log_size), LANDMARK_ERROR * math.sqrt(weight)
    return math.exp(log_size), max(MIN_SCALE_FACTOR, math.exp(ERROR_MULTIPLE * error))


def _locate_landmark(probability: Pixels) -> complex | None:
    """The centroid of the peak, as column + 1j × row."""
    row, column = divmod(int(probability.argmax()), probability.shape[1])
    if probability[row, column] < MIN_LANDMARK_PROBABILITY:
        return None
    window = np.s_[max(row - 2, 0) : row + 3, max(column - 2, 0) : column + 3]
    rows, columns = np.mgrid[: probability.shape[0], : probability.shape[1]]
    return complex(np.average((columns + 1j * rows)[window], weights=probability[window]))
