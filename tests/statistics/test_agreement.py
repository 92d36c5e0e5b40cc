import numpy as np
import pytest

from octaseg.measure.repeatability import compute_limit_of_agreement
from octaseg.statistics.agreement import fit_agreement_limit, fit_upper_limit


def test_limit_of_many_pairs_is_that_of_bland_and_altman():
    pairs = np.random.default_rng(0).normal(size=(500, 2))
    assert fit_agreement_limit("fd300", pairs, 500).value == pytest.approx(compute_limit_of_agreement(pairs), rel=0.01)


def test_limit_from_five_pairs_is_exceeded_by_5_percent_of_new_pairs():
    studies = np.random.default_rng(0).normal(size=(3000, 6, 2))
    flags = [np.ptp(pairs[0]) > fit_agreement_limit("fd300", pairs[1:], 5).value for pairs in studies]
    assert 0.04 < np.mean(flags) < 0.06


def test_limit_from_healthy_eyes_holds_for_more_nonperfusion():
    rng, name = np.random.default_rng(0), "nonperfusion_area_mm2"
    healthy, diseased = (0.001 * rng.poisson(mean, (10_000, 2)) for mean in (50, 1000))
    limit = fit_agreement_limit(name, healthy, len(healthy))
    assert 0.03 < np.mean([np.ptp(pair) > limit.compute_at(name, *pair) for pair in diseased]) < 0.07


@pytest.mark.parametrize(("pairs", "eye_count"), [([(1, 2)] * 4, 4), ([(1, 2)] * 9, 2), ([(1, 1)] * 9, 9)])
def test_too_few_or_identical_repeats_give_no_limit(pairs, eye_count):
    assert fit_agreement_limit("fd300", pairs, eye_count) is None


def test_upper_limit_is_an_order_statistic():
    assert fit_upper_limit(np.arange(1, 101).reshape(50, 2), 50, minimum=0).value == 96
    assert fit_upper_limit([(0, 0)] * 10, 10, minimum=0.02).value == 0.02
    assert fit_upper_limit([(1, 2)] * 9, 9, minimum=0) is None


def test_tolerance_limit_is_wide_enough_in_95_percent_of_studies():
    studies = np.random.default_rng(0).normal(size=(2000, 30, 2))
    limits = [fit_agreement_limit("fd300", pairs, 30, is_tolerance_limit=True).value for pairs in studies]
    assert 0.935 < np.mean(np.greater(limits, 1.96 * np.sqrt(2))) < 0.965
