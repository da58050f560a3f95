"""Chained equations, with the draws of scikit-learn's IterativeImputer in a fraction of its time.

That class validates its input and builds a SciPy distribution at each of its thousands of steps, and its regressions
decompose the full matrix. The tests compare the two.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg.lapack import dgeqrt
from scipy.special import ndtri
from sklearn import config_context
from sklearn.linear_model import BayesianRidge

ITERATION_COUNT = 10
QR_BLOCK = 8  # LAPACK's blocked QR takes half the time of NumPy's on a tall matrix
MIN_CORRELATION = 1e-6  # gives every column a non-zero selection probability


@dataclass(frozen=True)
class ColumnRegression:
    """A Bayesian ridge regression of `column` on `predictors`. `means` has the predictors' means, then the target's."""

    column: int
    predictors: np.ndarray
    means: np.ndarray
    ridge: BayesianRidge

    @classmethod
    def fit(cls, observed: np.ndarray, column: int, predictors: np.ndarray) -> Self:
        table = observed[:, [*predictors, column]]
        means = table.mean(axis=0)
        # The R factor has the same Gram matrix as `table`, and `weight` restores the sample size.
        factor_row_count = min(table.shape)
        factor = np.triu(dgeqrt(min(factor_row_count, QR_BLOCK), table - means)[0][:factor_row_count])
        weight = len(table) / factor_row_count
        factor /= np.sqrt(weight)
        ridge = BayesianRidge(fit_intercept=False, alpha_init=1 / (table[:, -1].var() + np.finfo(float).eps))
        with config_context(skip_parameter_validation=True, assume_finite=True):
            ridge.fit(factor[:, :-1], factor[:, -1], sample_weight=np.full(factor_row_count, weight))
        return cls(column, predictors, means, ridge)

    def sample_missing(self, values: np.ndarray, is_missing: np.ndarray, generator: np.random.RandomState) -> None:
        """Replace the column's missing entries in `values` with draws from the predictive distribution."""
        rows, ridge = np.flatnonzero(is_missing[:, self.column]), self.ridge
        centred = values[np.ix_(rows, self.predictors)] - self.means[:-1]
        standard_deviation = np.sqrt(((centred @ ridge.sigma_) * centred).sum(axis=1) + 1 / ridge.alpha_)
        noise = np.where(standard_deviation > 0, standard_deviation, 0)
        noise[standard_deviation > 0] *= ndtri(generator.uniform(size=(standard_deviation > 0).sum()))
        values[rows, self.column] = self.means[-1] + centred @ ridge.coef_ + noise


def fit_chain(
    values: np.ndarray, is_missing: np.ndarray, max_predictors: int, generator: np.random.RandomState
) -> list[ColumnRegression]:
    """Return each iteration's regressions, least missing column first. The imputed `values` are updated in place."""
    columns, missing_counts, chain = np.arange(values.shape[1]), is_missing.sum(axis=0), []
    incomplete = [
        index for index in np.argsort(missing_counts, kind="stable") if missing_counts[index] and len(columns) > 1
    ]
    probabilities = _compute_selection_probabilities(values) if max_predictors < len(columns) else None
    for column in incomplete * ITERATION_COUNT:
        if probabilities is None:
            predictors = np.delete(columns, column)
        else:
            predictors = generator.choice(columns, max_predictors, replace=False, p=probabilities[:, column])
        is_observed = ~is_missing[:, column]
        chain.append(ColumnRegression.fit(values[is_observed], column, predictors))
        chain[-1].sample_missing(values, is_missing, generator)
    return chain


def _compute_selection_probabilities(values: np.ndarray) -> np.ndarray:
    """Return, for each column, the probability that each other column is selected to predict it."""
    with np.errstate(invalid="ignore"):
        correlations = np.fmax(np.abs(np.corrcoef(values.T)), MIN_CORRELATION)
    np.fill_diagonal(correlations, 0)
    return correlations / correlations.sum(axis=0)
