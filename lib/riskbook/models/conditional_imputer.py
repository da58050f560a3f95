"""Draw a new patient's missing values from their other values, without the outcome, for the stacked ensemble."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from riskbook.compute.tasks import record_limit
from riskbook.limits import MIN_REPORTABLE_COUNT
from riskbook.models.chained_imputation import compute_normal_scores

DRAW_COUNT = 6
MAX_SUPPORT_SIZE = 32
MAX_CORRELATED_COLUMNS = 400


@dataclass(frozen=True)
class ConditionalImputer:
    """A Gaussian copula of the columns of a `TableEncoder`, whose draws have each column's own distribution.

    The draws use fixed quantiles, so a patient's risk is repeatable and does not depend on the other rows.
    """

    support: np.ndarray  # for each column, its values or its quantile groups' means, padded by repeating the last
    probabilities: np.ndarray  # of `support`, and 0 in the padding
    scores: np.ndarray  # the standardised normal score of each of `support`
    is_nominal: np.ndarray
    correlation: np.ndarray  # of `_compute_features`; empty past `MAX_CORRELATED_COLUMNS`
    quantiles: np.ndarray  # a Latin hypercube, with a row for each draw

    @classmethod
    def fit(cls, encoded: pd.DataFrame, row_count: int, seed: int) -> Self:
        """`encoded` has the stacked imputations of `row_count` rows, with no missing value."""
        group_count = min(MAX_SUPPORT_SIZE, row_count // MIN_REPORTABLE_COUNT)
        support, probabilities, scores = np.zeros((3, encoded.shape[1], MAX_SUPPORT_SIZE))
        for index, (_, column) in enumerate(encoded.items()):
            if column.nunique() > MAX_SUPPORT_SIZE:  # the means of quantile groups, which are no patient's values
                column = pd.Series([group.mean() for group in np.array_split(np.sort(column), group_count)])
            values, first_rows, counts = np.unique(column, return_index=True, return_counts=True)
            normal, padding = compute_normal_scores(column), (0, MAX_SUPPORT_SIZE - len(values))
            support[index], probabilities[index] = (
                np.pad(values, padding, "edge"),
                np.pad(counts / len(column), padding),
            )
            scores[index] = np.pad((normal[first_rows] - normal.mean()) / (normal.std() or 1), padding, "edge")
        is_nominal = encoded.columns.str.startswith("category") & ((probabilities > 0).sum(axis=1) > 2)
        strata = np.tile(np.arange(DRAW_COUNT)[:, None], encoded.shape[1])
        generator = np.random.default_rng(seed)
        quantiles = (generator.permuted(strata, axis=0) + generator.random(strata.shape)) / DRAW_COUNT
        marginal = cls(support, probabilities, scores, np.asarray(is_nominal), np.empty((0, 0)), quantiles)
        if (feature_count := sum(map(len, marginal._list_feature_columns()))) > MAX_CORRELATED_COLUMNS:
            record_limit(
                f"With over {MAX_CORRELATED_COLUMNS} encoded columns, the ensemble imputed a new patient's missing "
                "values without using their other values."
            )
            return marginal
        features, shrinkage = (
            marginal._compute_features(encoded.to_numpy()),
            feature_count / (feature_count + row_count),
        )
        correlation = (1 - shrinkage) * features.T @ features / len(features) + shrinkage * np.eye(feature_count)
        return cls(support, probabilities, scores, marginal.is_nominal, correlation, quantiles)

    def _list_feature_columns(self) -> list[np.ndarray]:
        widths = np.where(self.is_nominal, (self.probabilities > 0).sum(axis=1), 1)
        return np.split(np.arange(widths.sum()), np.cumsum(widths)[:-1])

    def _compute_features(self, values: np.ndarray) -> np.ndarray:
        """Return each column's normal score, or its standardised level indicators. A missing value's are NaN."""
        blocks = []
        for index, column in enumerate(values.T[:, :, None]):
            is_used = self.probabilities[index] > 0
            support, proportions = self.support[index, is_used], self.probabilities[index, is_used]
            if self.is_nominal[index]:
                block = ((column == support) - proportions) / np.sqrt(proportions * (1 - proportions))
            else:
                block = np.interp(column, support, self.scores[index, is_used])
            blocks.append(np.where(np.isnan(column), np.nan, block))
        return np.hstack(blocks)

    def _compute_conditional_moments(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and variance of each missing feature, given the row's recorded ones."""
        means, variances = np.zeros_like(features), np.ones_like(features)
        if self.correlation.size:
            precision, is_missing = np.linalg.inv(self.correlation), np.isnan(features)
            evidence = -np.nan_to_num(features) @ precision
            patterns = pd.Series([row.tobytes() for row in is_missing], dtype=object)
            for rows in patterns.groupby(patterns, sort=False).indices.values():
                missing = np.flatnonzero(is_missing[rows[0]])
                covariance, cells = np.linalg.inv(precision[missing[:, None], missing]), (rows[:, None], missing)
                means[cells], variances[cells] = evidence[cells] @ covariance, covariance.diagonal()
        return means, variances.clip(max=1)

    def draw_values(self, encoded: pd.DataFrame) -> pd.DataFrame:
        """Return `DRAW_COUNT` completed copies of `encoded`, one below the other."""
        values = encoded.to_numpy()
        means, variances = self._compute_conditional_moments(self._compute_features(values))
        draws = np.tile(values, (DRAW_COUNT, 1, 1))
        for index, features in enumerate(self._list_feature_columns()):
            rows, is_used = np.flatnonzero(np.isnan(values[:, index])), self.probabilities[index] > 0
            mean, variance = means[rows[:, None], features], variances[rows[:, None], features]
            marginal, scores = self.probabilities[index, is_used], self.scores[index, is_used]
            if self.is_nominal[index]:
                weights = (marginal + mean * np.sqrt(marginal * (1 - marginal))).clip(1e-9)
            else:  # the marginal distribution, times the ratio of the conditional normal density to the marginal one
                log_ratio = (scores**2 - (scores - mean) ** 2 / variance) / 2
                weights = marginal * np.exp(log_ratio - log_ratio.max(axis=1, keepdims=True))
            cumulative = np.cumsum(weights, axis=1)[:, :-1] / weights.sum(axis=1, keepdims=True)
            draws[:, rows, index] = self.support[index, (cumulative < self.quantiles[:, index, None, None]).sum(axis=2)]
        return pd.DataFrame(draws.reshape(-1, values.shape[1]), columns=encoded.columns)
