"""Differences between groups by least squares, with small-sample inference for clustered observations.

The variance is the bias-reduced cluster-robust estimator CR2 (Bell and McCaffrey 2002). Its Satterthwaite degrees of
freedom come from a working model with one variance per group and one correlation within clusters. Without covariates,
the test equals Welch's for single observations, and the paired t-test if each cluster has one observation per group.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import linalg, sparse, stats

Values = NDArray[np.float64]
Indices = NDArray[np.intp]

CONFIDENCE_LEVEL = 0.95
TOLERANCE = 1e-8  # relative, for ranks and for zero variances


class NotEstimableError(Exception):
    """The data do not determine the difference or its variance. The message is for a table's `message` column."""


@dataclass(frozen=True, kw_only=True)
class Estimate:
    difference: float
    standard_error: float
    degrees_of_freedom: float
    ci_low: float
    ci_high: float
    p_value: float


class ClusteredRegression:
    """`groups` has indices from 0, the reference, without gaps. Time and memory are linear in the number of rows."""

    def __init__(
        self, values: ArrayLike, groups: ArrayLike, clusters: ArrayLike, covariates: ArrayLike | None = None
    ) -> None:
        self._values, self._groups = np.asarray(values, float), np.asarray(groups, np.intp)
        self._clusters = np.unique(clusters, return_inverse=True)[1]
        self._membership = sparse.csr_array((np.ones(len(self._values)), (self._clusters, range(len(self._values)))))
        design = np.eye(self._groups.max() + 1)[self._groups]
        if covariates is not None:
            design = np.hstack([design, _standardize_columns(np.asarray(covariates, float))])
        # A truncated SVD, so that covariates may be collinear with each other.
        left, singular_values, right = linalg.svd(design, full_matrices=False)
        rank = np.count_nonzero(singular_values > TOLERANCE * singular_values[0])
        self._basis, self._singular_values, self._row_space = left[:, :rank], singular_values[:rank], right[:rank]
        centred = self._values - self._values.mean()
        self._residuals = centred - self._basis @ (self._basis.T @ centred)
        self._adjustment = self._build_adjustment()

    def estimate_difference(self, group: int) -> Estimate:
        """The mean of `group` minus that of group 0, at equal covariates. Raises NotEstimableError."""
        contrast = np.zeros(self._row_space.shape[1])
        contrast[[0, group]] = -1, 1
        coordinates = self._row_space @ contrast
        if not np.allclose(self._row_space.T @ coordinates, contrast, atol=1e-6):
            raise NotEstimableError("the covariates determine the group, so their effects cannot be separated")
        weights = self._basis @ (coordinates / self._singular_values)
        adjusted_weights = self._adjustment @ weights
        # CR2 is unbiased for independent errors, unless the estimate depends on a cluster that is fitted exactly.
        expected_variance, _ = self._compute_moments(adjusted_weights, np.ones(len(weights)), 0)
        if expected_variance < (1 - 1e-6) * (weights @ weights):
            raise NotEstimableError("there are too few patients for these covariates")
        standard_error = float(linalg.norm(self._membership @ (adjusted_weights * self._residuals)))
        if standard_error <= TOLERANCE * np.abs(self._values).max() * linalg.norm(weights):
            raise NotEstimableError("the values do not vary between the patients of a group")
        mean, half_variance = self._compute_moments(adjusted_weights, *self._estimate_working_model())
        difference, degrees_of_freedom = float(weights @ self._values), mean**2 / half_variance
        margin = float(stats.t.ppf(0.5 + CONFIDENCE_LEVEL / 2, degrees_of_freedom)) * standard_error
        return Estimate(
            difference=difference,
            standard_error=standard_error,
            degrees_of_freedom=degrees_of_freedom,
            ci_low=difference - margin,
            ci_high=difference + margin,
            p_value=float(2 * stats.t.sf(abs(difference) / standard_error, degrees_of_freedom)),
        )

    def _build_adjustment(self) -> sparse.csr_array:
        """The block-diagonal matrix of each cluster's (I − H)^(−1/2), with a pseudo-inverse where it is singular."""
        order, sizes = np.argsort(self._clusters, kind="stable"), np.bincount(self._clusters)
        starts = np.cumsum(sizes) - sizes
        adjustment = sparse.csr_array((len(order), len(order)))
        for size in np.unique(sizes):
            members = order[starts[sizes == size, None] + np.arange(size)]  # [cluster, member]
            bases = self._basis[members]
            eigenvalues, eigenvectors = np.linalg.eigh(np.eye(size) - bases @ bases.swapaxes(1, 2))
            factors = np.where(eigenvalues > TOLERANCE, eigenvalues, np.inf) ** -0.5
            blocks = (eigenvectors * factors[:, None]) @ eigenvectors.swapaxes(1, 2)
            rows, columns = np.broadcast_arrays(members[:, :, None], members[:, None, :])
            adjustment += sparse.csr_array((blocks.ravel(), (rows.ravel(), columns.ravel())), shape=adjustment.shape)
        return adjustment

    def _estimate_working_model(self) -> tuple[Values, float]:
        """The standard deviation of each row's group, and the correlation between the rows of a cluster."""
        residuals = self._adjustment @ self._residuals
        deviations = np.sqrt(np.bincount(self._groups, residuals**2) / np.bincount(self._groups))[self._groups]
        deviations = np.maximum(deviations / deviations.max(), TOLERANCE)
        scores, sizes = residuals / deviations, np.bincount(self._clusters)
        product_sum = np.square(self._membership @ scores).sum() - scores @ scores
        pair_count = sizes @ (sizes - 1)
        correlation = product_sum / pair_count / np.mean(scores**2) if pair_count else 0
        return deviations, float(np.clip(correlation, 0, 0.99))

    def _compute_moments(self, weights: Values, deviations: Values, correlation: float) -> tuple[float, float]:
        """The mean and half the variance of the variance estimate, for normal errors with the working covariance.

        They are tr M and tr M² of a cluster-by-cluster matrix, which is kept in the form diag(d) + L C Lᵀ.
        """

        def multiply_by_covariance(matrix: Values) -> Values:
            scaled = deviations[:, None] * matrix
            cluster_sums = (self._membership @ scaled)[self._clusters]
            return deviations[:, None] * ((1 - correlation) * scaled + correlation * cluster_sums)

        basis, identity = self._basis, np.eye(self._basis.shape[1])
        covariant_weights = multiply_by_covariance(weights[:, None])
        diagonal = self._membership @ (weights * covariant_weights[:, 0])
        factor = self._membership @ np.hstack([weights[:, None] * basis, covariant_weights * basis])
        core = np.block([[basis.T @ multiply_by_covariance(basis), -identity], [-identity, 0 * identity]])
        low_rank_diagonal, product = ((factor @ core) * factor).sum(axis=1), core @ factor.T @ factor
        trace_of_square = diagonal @ (diagonal + 2 * low_rank_diagonal) + (product * product.T).sum()
        return float((diagonal + low_rank_diagonal).sum()), float(trace_of_square)


def _standardize_columns(matrix: Values) -> Values:
    """Mean 0 and standard deviation 1, without the columns that are constant."""
    varying = matrix[:, np.ptp(matrix, axis=0) > TOLERANCE * np.abs(matrix).max(axis=0)]
    return (varying - varying.mean(axis=0)) / varying.std(axis=0)
