import numpy as np
import pytest
from scipy import linalg, stats

from octaseg.statistics.regression import ClusteredRegression, NotEstimableError


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def assert_same_test(estimate, expected):
    actual = (estimate.p_value, estimate.degrees_of_freedom, estimate.ci_low, estimate.ci_high)
    assert actual == pytest.approx((expected.pvalue, expected.df, *expected.confidence_interval()))


@pytest.mark.parametrize("copy_count", [1, 2])
def test_one_value_per_cluster_gives_welch_test_even_if_duplicated(rng, copy_count):
    controls, cases = rng.normal(0, 1, 11), rng.normal(1, 3, 5)
    columns = (np.repeat(column, copy_count) for column in ([*controls, *cases], [0] * 11 + [1] * 5, range(16)))
    estimate = ClusteredRegression(*columns).estimate_difference(1)
    assert_same_test(estimate, stats.ttest_ind(cases, controls, equal_var=False))


def test_one_eye_in_each_group_gives_paired_test(rng):
    fellow_eyes = rng.normal(0, 1, 9)
    affected_eyes = fellow_eyes + rng.normal(0.3, 0.4, 9)
    model = ClusteredRegression([*fellow_eyes, *affected_eyes], [0] * 9 + [1] * 9, [*range(9)] * 2)
    assert_same_test(model.estimate_difference(1), stats.ttest_rel(affected_eyes, fellow_eyes))


def test_adjusted_estimate_equals_dense_cr2_formula(rng):
    clusters, groups, covariates = rng.integers(20, size=45), rng.integers(3, size=45), rng.normal(size=(45, 2))
    values = covariates @ [2, -1] + groups + rng.normal(size=45) + rng.normal(size=20)[clusters]
    design = np.column_stack([np.ones(45), groups == 1, groups == 2, covariates])
    projection = linalg.pinv(design)
    residual_maker = np.eye(45) - design @ projection
    scores = [
        projection[2, rows] @ linalg.inv(linalg.sqrtm(residual_maker[rows][:, rows])) @ (residual_maker @ values)[rows]
        for rows in (clusters == cluster for cluster in set(clusters))
    ]
    estimate = ClusteredRegression(values, groups, clusters, covariates).estimate_difference(2)
    assert (estimate.difference, estimate.standard_error) == pytest.approx(
        (projection[2] @ values, linalg.norm(scores))
    )


def test_redundant_covariates_and_units_do_not_change_the_estimate(rng):
    values, age, groups = rng.normal(size=30), rng.normal(60, 10, 30), np.arange(30) % 2
    expected = ClusteredRegression(values, groups, range(30), age[:, None]).estimate_difference(1)
    covariates = np.column_stack([age * 1e7, 2027 - age, np.full(30, 0.1)])
    estimate = ClusteredRegression(1e-6 * values, groups, range(30), covariates).estimate_difference(1)
    assert (1e6 * estimate.ci_low, estimate.p_value) == pytest.approx((expected.ci_low, expected.p_value))


@pytest.mark.parametrize(
    ("covariate", "message"),
    [([0] * 6 + [5] * 6, "determine the group"), ([0] * 5 + [1] * 7, "too few patients")],
)
def test_group_that_is_confounded_with_a_covariate_is_not_estimated(rng, covariate, message):
    model = ClusteredRegression(rng.normal(size=12), [0] * 6 + [1] * 6, range(12), np.c_[covariate])
    with pytest.raises(NotEstimableError, match=message):
        model.estimate_difference(1)


@pytest.mark.parametrize("values", [[0] * 8, [0.3] * 8, [0.1] * 4 + [0.7] * 4])
def test_values_without_variance_give_no_p_value(values):
    with pytest.raises(NotEstimableError, match="do not vary"):
        ClusteredRegression(values, [0] * 4 + [1] * 4, range(8)).estimate_difference(1)


@pytest.mark.parametrize(("case_count", "control_count", "sd_ratio"), [(5, 10, 3), (40, 20, 0.5)])
def test_false_positive_rate_is_nominal_with_correlated_eyes(rng, case_count, control_count, sd_ratio):
    p_values = []
    for _ in range(500):
        patients = np.repeat(range(case_count + control_count), rng.integers(1, 3, case_count + control_count))
        is_case, age = patients < case_count, rng.normal(size=patients[-1] + 1)[patients]
        noise = rng.normal(size=patients[-1] + 1)[patients] + 0.4 * rng.normal(size=len(patients))
        values = age + noise * np.where(is_case, sd_ratio, 1)
        p_values.append(ClusteredRegression(values, is_case, patients, age[:, None]).estimate_difference(1).p_value)
    assert 0.025 < np.mean(np.less(p_values, 0.05)) < 0.075
