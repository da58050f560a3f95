"""MissForest, as published and as the `missforest` package has it, and chained equations."""

import warnings
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.impute import SimpleImputer
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data

from riskbook.compute.tasks import record_limit
from riskbook.models.encoding import TableEncoder, get_source_index, is_coded
from riskbook.models.limits import get_mice_limits
from riskbook.models.steps import ColumnKindTransformer
from riskbook.models.trees import fit_trees, predict_tree_mean
from riskbook.replication.chained import fit_chain


def _create_mean_mode_imputer() -> ColumnKindTransformer:
    return ColumnKindTransformer(numbers=SimpleImputer(), codes=SimpleImputer(strategy="most_frequent"))


@dataclass(frozen=True)
class ColumnForest:
    """A forest that predicts `column` from the others: by majority vote among `levels`, or else by regression."""

    column: int
    levels: np.ndarray | None
    trees: Any

    @classmethod
    def fit(cls, values: np.ndarray, column: int, is_categorical: bool, tree_count: int, seed: int) -> Self:
        target, levels = values[:, column], None
        if is_categorical:
            levels = np.unique(target)
            target = target[:, None] == (levels[1:] if len(levels) == 2 else levels)
        options: Any = {"max_features": "sqrt", "min_samples_leaf": 1 if is_categorical else 5}
        return cls(column, levels, fit_trees(np.delete(values, column, axis=1), target, tree_count, seed, **options))

    def impute_column(self, values: np.ndarray, is_missing: np.ndarray) -> None:
        rows = is_missing[:, self.column]
        if not rows.any():
            return
        mean = predict_tree_mean(self.trees, np.delete(values[rows], self.column, axis=1))
        if self.levels is None:
            values[rows, self.column] = mean[:, 0]
        else:
            vote = mean[:, 0] > 0.5 if len(self.levels) == 2 else mean.argmax(axis=1)
            values[rows, self.column] = self.levels[vote.astype(int)]


class _IterativeForestImputer(TransformerMixin, BaseEstimator):
    def __init__(self, trees: int = 100, sweeps: int = 5, random_state: int = 0) -> None:
        self.trees = trees
        self.sweeps = sweeps
        self.random_state = random_state


class MissForest(OneToOneFeatureMixin, _IterativeForestImputer):
    """MissForest imputation (Stekhoven and Bühlmann, 2012), which keeps its forests to impute each new row alone.

    Each forest is fitted to the rows in which its column is observed. Text, categorical and two-valued columns are
    imputed with one of their values, and other columns by regression. A column that was complete in training is
    imputed with its mean or mode, and one that was empty with 0. `transform` returns a DataFrame with the observed
    values unchanged, so text still needs an encoder.

    Parameters
    ----------
    trees : int, default=100
        The number of trees in each forest.
    sweeps : int, default=5
        The maximum number of iterations over the columns. They stop once the imputed values change more than in the
        previous iteration.
    random_state : int or None, default=0
        Seeds the forests.

    Examples
    --------
    >>> import pandas as pd
    >>> from riskbook.replication import MissForest
    >>> X = pd.DataFrame({"height": [160, 185] * 10, "sex": ["f", "m"] * 9 + [None, None]})
    >>> MissForest(trees=10).fit_transform(X)["sex"].tail(2).tolist()
    ['f', 'm']
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        check_scalar(self.trees, "trees", Integral, min_val=1)
        check_scalar(self.sweeps, "sweeps", Integral, min_val=1)
        X = pd.DataFrame(validate_data(self, X, skip_check_array=True)).infer_objects()
        # The compendium's pipelines pass columns that are already encoded.
        self.encoder_ = TableEncoder().fit(X) if None in map(get_source_index, X.columns) else None
        X = self.encoder_.transform(X) if self.encoder_ else X
        self.initial_imputer_ = _create_mean_mode_imputer().fit(X)
        values, is_missing = self.initial_imputer_.transform(X).to_numpy(copy=True), X.isna().to_numpy()
        is_categorical, missing_counts = is_coded(X.columns), is_missing.sum(axis=0)
        incomplete = [
            index
            for index in np.argsort(missing_counts, kind="stable")
            if 0 < missing_counts[index] < len(X) and X.shape[1] > 1
        ]
        generator = np.random.default_rng(self.random_state)
        self.forests_: list[ColumnForest] = []
        last_change = np.full(2, np.inf)
        for _ in range(self.sweeps):
            previous, forests = values.copy(), []
            for column in incomplete:
                observed, seed = values[~is_missing[:, column]], int(generator.integers(2**31))
                forests.append(ColumnForest.fit(observed, column, is_categorical[column], self.trees, seed))
                forests[-1].impute_column(values, is_missing)
            change = np.array(
                [((values - previous)[:, ~is_categorical] ** 2).sum(), (values != previous)[:, is_categorical].sum()]
            )
            if (change >= last_change).all():
                break
            self.forests_ += forests
            last_change = change
        return self

    def transform(self, X: Any) -> pd.DataFrame:
        check_is_fitted(self)
        X = pd.DataFrame(validate_data(self, X, reset=False, skip_check_array=True))
        encoded = self.encoder_.transform(X) if self.encoder_ else X
        values, is_missing = self.initial_imputer_.transform(encoded).to_numpy(copy=True), X.isna().to_numpy()
        for forest in self.forests_:
            forest.impute_column(values, is_missing)
        if not self.encoder_:
            return pd.DataFrame(values, index=X.index, columns=X.columns)
        imputed = self.encoder_.inverse_transform(values)
        return pd.DataFrame({name: _impute_missing(X[name], imputed[name]) for name in imputed}, index=X.index)


def _impute_missing(column: pd.Series, imputed: pd.Series) -> Any:
    """Return the values of `column`, with `imputed` where it is missing. A categorical keeps its categories' order."""
    values = np.where(column.isna(), imputed.astype(object), column.astype(object))
    if isinstance(column.dtype, pd.CategoricalDtype):
        categories = column.cat.categories.union(pd.Index(list(pd.unique(values))), sort=False)
        return pd.Categorical(values, categories, column.cat.ordered)
    is_numeric = all(map(pd.api.types.is_numeric_dtype, (imputed, pd.Series(values).infer_objects())))
    return values.astype(float) if is_numeric else values


class PackageMissForest(_IterativeForestImputer):
    """The `missforest` package with its default learner, LightGBM, configured to impute each row independently.

    Parameters
    ----------
    trees : int, default=100
        The number of boosting rounds in each model.
    sweeps : int, default=5
        The number of iterations over the columns. The package's minimum is 2.
    random_state : int, default=0
        Seeds the models.
    """

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        import missforest
        from lightgbm import LGBMClassifier, LGBMRegressor

        self.initial_imputer_ = _create_mean_mode_imputer().fit(X)
        # The package rejects a batch with no missing value, or with an empty column; these two rows prevent both.
        self.padding_ = self.initial_imputer_.transform(X.iloc[:1]).reset_index(drop=True).reindex([0, 1])
        self.varying_ = X.columns[X.nunique() > 1]
        self.imputer_ = None
        if len(self.varying_) > 1 and X[self.varying_].isna().any(axis=None):
            options: Any = {"n_estimators": self.trees, "random_state": self.random_state, "n_jobs": 1, "verbosity": -1}
            self.imputer_ = missforest.MissForest(
                LGBMClassifier(**options),
                LGBMRegressor(**options),
                categorical=list(self.varying_[is_coded(self.varying_)]),
                max_iter=max(2, self.sweeps),  # the package's minimum
                early_stopping=False,  # its stopping rule depends on the batch
                verbose=0,
            )
            with warnings.catch_warnings(action="ignore"):
                self.imputer_.fit(X[self.varying_].reset_index(drop=True))
        return self

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        imputed = self.initial_imputer_.transform(X)
        if self.imputer_ is not None:
            padded = pd.concat([X, self.padding_], ignore_index=True)[self.varying_]
            with warnings.catch_warnings(action="ignore"):
                imputed[self.varying_] = self.imputer_.transform(padded)[self.varying_].to_numpy()[: len(X)]
        return imputed


class ChainedEquations(TransformerMixin, BaseEstimator):
    """One stochastic imputation by chained equations (MICE), from ten iterations of Bayesian ridge regression.

    `X` is a numeric DataFrame. In a large table, the regressions use a sample of the rows and of the columns. A column
    that is empty in training is dropped.

    Parameters
    ----------
    random_state : int, default=0
        Seeds the draws. Use a different seed for each imputation.
    """

    def __init__(self, random_state: int = 0) -> None:
        self.random_state = random_state

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        row_count, predictor_count = get_mice_limits(*X.shape)
        if predictor_count < X.shape[1]:
            record_limit(f"MICE drew each column from {predictor_count} others, chosen by their correlation with it.")
        if row_count < len(X):
            record_limit(f"MICE learned from a sample of {row_count:,} observations.")
            X = X.sample(row_count, random_state=self.random_state)
        self.means_, self.generator_ = X.mean().dropna(), np.random.RandomState(self.random_state)
        self.chain_ = fit_chain(*self._impute_means(X), predictor_count, self.generator_)
        return self

    def _impute_means(self, X: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Return the columns that were observed in training, with means imputed, and their missing-value mask."""
        values = X[self.means_.index].to_numpy(dtype=float)
        return np.where(np.isnan(values), self.means_, values), np.isnan(values)

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        values, is_missing = self._impute_means(X)
        for regression in self.chain_:
            regression.sample_missing(values, is_missing, self.generator_)
        return pd.DataFrame(values, X.index, self.means_.index)
