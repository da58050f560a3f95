"""Pipeline steps that distinguish numeric from categorical encoded columns."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.impute import SimpleImputer

from riskbook.models.encoding import is_coded


class ColumnKindTransformer(TransformerMixin, BaseEstimator):
    """Applies the transformer `numbers` to numeric columns, and `codes` to categorical ones.

    Unlike `ColumnTransformer` it keeps the columns' names and order, so pipelines that compute the same values
    produce the same matrix and share their cached fits.
    """

    def __init__(self, numbers: Any = None, codes: Any = None) -> None:
        self.numbers = numbers
        self.codes = codes

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        is_categorical, values = is_coded(X.columns), X.to_numpy()
        # An imputer would drop a column that has no value in this fit, so it becomes a constant.
        values = np.where(np.isnan(values).all(axis=0), 0, values)
        self.transformers_ = [
            (columns, clone(step).fit(values[:, columns], y))
            for columns, step in [(~is_categorical, self.numbers), (is_categorical, self.codes)]
            if step is not None and columns.any()
        ]
        return self

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        values = X.to_numpy(copy=True)
        for columns, step in self.transformers_:
            values[:, columns] = step.transform(values[:, columns])
        return pd.DataFrame(values, index=X.index, columns=X.columns)


def create_median_mode_imputer() -> ColumnKindTransformer:
    return ColumnKindTransformer(
        numbers=SimpleImputer(strategy="median"), codes=SimpleImputer(strategy="most_frequent")
    )


def is_resampler(step: Any) -> bool:
    return hasattr(step, "fit_resample")


def transform_to_frame(step: Any, X: pd.DataFrame) -> pd.DataFrame:
    values = step.transform(X)
    if isinstance(values, pd.DataFrame):
        return values
    has_names = hasattr(step, "get_feature_names_out")
    return pd.DataFrame(
        values, index=X.index, columns=step.get_feature_names_out(X.columns) if has_names else X.columns
    )


def fit_steps(steps: Sequence[Any], X: pd.DataFrame, y: np.ndarray) -> tuple[list[Any], pd.DataFrame, np.ndarray]:
    """Fit clones of `steps`. Return the fitted transformers, without samplers, and the transformed `X` and `y`."""
    fitted_steps = []
    for step in map(clone, steps):
        if is_resampler(step):
            X, y = step.fit_resample(X, y)
        else:
            step.fit(X, y)
            fitted_steps.append(step)
            X = transform_to_frame(step, X)
    return fitted_steps, X, np.asarray(y)


def apply_steps(fitted_steps: Sequence[Any], X: pd.DataFrame) -> np.ndarray:
    for step in fitted_steps:
        X = transform_to_frame(step, X)
    return np.ascontiguousarray(X, dtype=float)
