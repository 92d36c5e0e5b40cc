"""Limits that the change between two scans of an unchanged eye exceeds with a probability of 5%."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

COVERAGE = 0.95
MIN_PAIR_COUNT, MIN_EYE_COUNT = 5, 3
# Their noise grows as |level − origin| ** exponent, so a constant limit from healthy eyes is too narrow in disease.
NOISE_SCALING = {
    **dict.fromkeys(("nonperfusion_area_mm2", "nonperfusion_fraction", "faz_area_mm2"), (0, 0.5)),
    **dict.fromkeys(("tortuosity", "large_vessel_tortuosity", "faz_circularity", "faz_acircularity"), (1, 1)),
    "mean_intercapillary_area_mm2": (0, 1),
}
MIN_RELATIVE_LEVEL = 0.5  # noise does not vanish at the origin


@dataclass(frozen=True, kw_only=True)
class Limit:
    value: float  # at `level`
    level: float = 0  # the repeats' median distance from the origin; 0 if the limit is constant
    pair_count: int

    def compute_at(self, measurement: str, first: float, second: float) -> float:
        """The limit for the difference of two values of `measurement`."""
        return self.value * _compute_noise_factor(measurement, (first + second) / 2, self.level)


def fit_agreement_limit(
    measurement: str, pairs: Sequence[tuple[float, float]], eye_count: int, *, is_tolerance_limit: bool = False
) -> Limit | None:
    """t × the root mean square of the differences; None if the repeats are too few, or do not differ.

    With many pairs this is Bland and Altman's 1.96 √2 Sw. Student's t allows for the uncertainty of a few. It has
    one degree of freedom per eye, because some eyes are noisier than others. That limit is right on average; a
    tolerance limit is wide enough with 95% confidence.
    """
    if len(pairs) < MIN_PAIR_COUNT or eye_count < MIN_EYE_COUNT:
        return None
    means, level = np.mean(pairs, axis=1), 0.0
    if measurement in NOISE_SCALING:
        level = float(np.median(np.abs(means - NOISE_SCALING[measurement][0])))
    differences = np.diff(pairs)[:, 0] / [_compute_noise_factor(measurement, mean, level) for mean in means]
    factor = stats.t.ppf(0.5 + COVERAGE / 2, eye_count)
    if is_tolerance_limit:
        factor = stats.norm.ppf(0.5 + COVERAGE / 2) * np.sqrt(eye_count / stats.chi2.ppf(0.05, eye_count))
    value = float(factor * np.sqrt(np.mean(differences**2)))
    return Limit(value=value, level=level, pair_count=len(pairs)) if value else None


def fit_upper_limit(pairs: Sequence[tuple[float, float]], eye_count: int, *, minimum: float) -> Limit | None:
    """A distribution-free limit for a one-sided quantity that each pair has in both directions. It needs 10 pairs."""
    values = np.sort(np.ravel(pairs))
    rank = math.ceil(COVERAGE * (len(values) + 1))
    if rank > len(values) or eye_count < MIN_EYE_COUNT:
        return None
    return Limit(value=max(float(values[rank - 1]), minimum), pair_count=len(pairs))


def _compute_noise_factor(measurement: str, mean: float, level: float) -> float:
    if not level:
        return 1.0
    origin, exponent = NOISE_SCALING[measurement]
    return float(max(abs(mean - origin) / level, MIN_RELATIVE_LEVEL) ** exponent)
