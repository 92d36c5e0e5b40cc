import numpy as np
import pytest

from octaseg.measure.repeatability import (
    compute_icc,
    compute_limit_of_agreement,
    compute_within_eye_cov,
    compute_within_eye_sd,
)

# Means 2, 6 and 10, grand mean 6, MSW = (2 + 8 + 2) / 4 = 3, MSB = 64 / 2 = 32, k = (7 − 17/7) / 2.
UNBALANCED_GROUPS = [[1, 3], [4, 6, 8], [9, 11]]


def test_icc_matches_shrout_and_fleiss():
    ratings = [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]]
    assert compute_icc(ratings) == pytest.approx(0.17, abs=0.005)


def test_unbalanced_groups_match_analytic_values():
    assert compute_within_eye_sd(UNBALANCED_GROUPS) == pytest.approx(3**0.5)
    assert compute_within_eye_cov(UNBALANCED_GROUPS) == pytest.approx(3**0.5 / 6)
    assert compute_icc(UNBALANCED_GROUPS) == pytest.approx(29 / (32 + 3 * 9 / 7))
    assert compute_limit_of_agreement(UNBALANCED_GROUPS) == pytest.approx(1.96 * 6**0.5)


def test_statistics_recover_variances_of_large_cohort():
    rng = np.random.default_rng(0)
    eyes = [rng.normal(20, 2) + rng.normal(0, 1, rng.integers(2, 7)) for _ in range(2000)]
    assert compute_icc(eyes) == pytest.approx(0.8, abs=0.02)
    assert compute_within_eye_cov(eyes) == pytest.approx(0.05, rel=0.03)
    differences = [eye[1] - eye[0] for eye in eyes]
    assert np.mean(np.abs(differences) < compute_limit_of_agreement(eyes)) == pytest.approx(0.95, abs=0.01)


@pytest.mark.parametrize(
    "compute_statistic", [compute_within_eye_sd, compute_within_eye_cov, compute_icc, compute_limit_of_agreement]
)
def test_missing_values_and_singleton_groups_are_ignored(compute_statistic):
    groups = [[1, None, 3], [4, 6, np.nan, 8], [9, 11], [50, None], []]
    assert compute_statistic(groups) == compute_statistic(UNBALANCED_GROUPS)
    assert compute_statistic([[1], [2, None]]) is None


def test_undefined_statistics_are_none():
    assert compute_icc([[1, 2]]) is None
    assert compute_icc([[0.1, 0.1, 0.1], [0.1, 0.1]]) is None
    assert compute_within_eye_cov([[0, 0], [0, 0]]) is None
