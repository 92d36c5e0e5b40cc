"""Repeatability statistics. Each group holds the repeated values of one eye; groups may differ in size.

Missing values (None or NaN) are dropped, then groups with fewer than two values. An undefined statistic is None.
"""

from collections.abc import Iterable
from math import isfinite, sqrt
from typing import Self

import numpy as np
from numpy.typing import NDArray

Groups = Iterable[Iterable[float | None]]


def filter_usable_groups(groups: Groups) -> list[NDArray[np.float64]]:
    """The finite values of each group that has at least two."""
    finite_groups = ([value for value in group if value is not None and isfinite(value)] for group in groups)
    return [np.array(group, float) for group in finite_groups if len(group) > 1]


class OneWayAnova:
    """The statistics of `values`, each of which belongs to the group with its index in `group_indices`."""

    def __init__(self, values: NDArray[np.float64], group_indices: NDArray[np.intp]) -> None:
        values, group_indices = values[np.isfinite(values)], group_indices[np.isfinite(values)]
        is_usable = np.bincount(group_indices)[group_indices] > 1
        self.values = values[is_usable]
        _, indices, self.sizes = np.unique(group_indices[is_usable], return_inverse=True, return_counts=True)
        self._means = np.bincount(indices, self.values) / self.sizes
        self._squared_residuals = np.square(self.values - self._means[indices])

    @classmethod
    def from_groups(cls, groups: Groups) -> Self:
        eyes = filter_usable_groups(groups)
        return cls(
            np.concatenate([np.empty(0), *eyes]), np.repeat(np.arange(len(eyes)), np.array(list(map(len, eyes)), int))
        )

    def compute_sd(self) -> float | None:
        return sqrt(self._squared_residuals.sum() / (self.sizes - 1).sum()) if len(self.sizes) else None

    def compute_cov(self) -> float | None:
        sd = self.compute_sd()
        return sd / mean if sd is not None and (mean := float(self.values.mean())) > 0 else None

    def compute_icc(self) -> float | None:
        sizes, sd = self.sizes, self.compute_sd()
        if sd is None or len(sizes) < 2 or np.ptp(self.values) == 0:
            return None
        msb = sizes @ (self._means - self.values.mean()) ** 2 / (len(sizes) - 1)
        effective_size = (sizes.sum() - sizes @ sizes / sizes.sum()) / (len(sizes) - 1)
        return float((msb - sd**2) / (msb + (effective_size - 1) * sd**2))

    def compute_limit(self) -> float | None:
        return None if (sd := self.compute_sd()) is None else 1.96 * sqrt(2) * sd


def compute_within_eye_sd(groups: Groups) -> float | None:
    """Sw = √MSW of a one-way analysis of variance, in the unit of the values (Bland and Altman 1996)."""
    return OneWayAnova.from_groups(groups).compute_sd()


def compute_within_eye_cov(groups: Groups) -> float | None:
    """The coefficient of variation, Sw / mean of all values, as a fraction."""
    return OneWayAnova.from_groups(groups).compute_cov()


def compute_icc(groups: Groups) -> float | None:
    """ICC(1,1): one-way random effects, single measurement (Shrout and Fleiss 1979). Dimensionless; may be negative.

    (MSB − MSW) / (MSB + (k − 1) MSW). For N values in n groups of unequal sizes, k = (N − Σ size² / N) / (n − 1).
    """
    return OneWayAnova.from_groups(groups).compute_icc()


def compute_limit_of_agreement(groups: Groups) -> float | None:
    """1.96 √2 Sw, which bounds 95% of the differences between two repeats (Bland and Altman 1999).

    Repeats are unordered, so the limits are centred on 0. Sw is used because the pairs of one eye are not independent.
    """
    return OneWayAnova.from_groups(groups).compute_limit()
