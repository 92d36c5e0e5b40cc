"""The ungradable regions of a scan, from the check network's coarse maps."""

import cv2
import numpy as np

from ..core.arrays import Mask
from .model import Prediction
from .network_io import ARTEFACT_MAPS

# Hysteresis: a region extends to the lower probability, but must reach the higher one somewhere.
MIN_REGION_PROBABILITY, MIN_PEAK_PROBABILITY = 0.4, 0.7


def find_ungradable_regions(prediction: Prediction, shape: tuple[int, ...]) -> tuple[Mask, dict[str, float]]:
    """A mask of `shape`, and the fraction of it that each of ARTEFACT_MAPS makes ungradable."""
    maps = np.stack([prediction.maps[name] for name in ARTEFACT_MAPS])
    probability = 1 - np.prod(1 - maps, axis=0)
    is_candidate = probability > MIN_REGION_PROBABILITY
    labels = cv2.connectedComponents(is_candidate.view(np.uint8))[1]
    is_region = np.isin(labels, labels[probability > MIN_PEAK_PROBABILITY])
    counts = np.bincount(maps.argmax(axis=0)[is_region], minlength=len(maps))
    fractions = dict(zip(ARTEFACT_MAPS, (counts / is_region.size).tolist(), strict=True))
    if not is_region.any():
        return np.zeros(shape, bool), fractions
    probability[is_candidate & ~is_region] = 0
    return cv2.resize(probability, shape[::-1]) > MIN_REGION_PROBABILITY, fractions
