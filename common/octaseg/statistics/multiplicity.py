"""Correction for multiple comparisons."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def apply_holm_correction(p_values: ArrayLike) -> NDArray[np.float64]:
    """Holm's step-down adjustment for multiple comparisons. NaN values are preserved and not counted."""
    values = np.array(p_values, float)
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    values[order] = np.minimum(np.maximum.accumulate(values[order] * np.arange(len(order), 0, -1)), 1)
    return values
