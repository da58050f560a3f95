"""The table encoder. An encoded column is named `<kind>_<index>`, so no user-defined name reaches a library."""

import re
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin

from riskbook.cohort.schema import Schema
from riskbook.limits import MAX_UNPOOLED_LEVELS

UNSEEN_CODE = -1
CODED_KINDS = ("binary", "ordinal", "category")


def is_coded(columns: pd.Index) -> np.ndarray:
    """Return a mask of the encoded `columns` that hold level codes, which cannot be interpolated."""
    return np.array([str(name).startswith(CODED_KINDS) for name in columns], dtype=bool)


def get_source_index(column: str) -> int | None:
    """Return the index of the predictor that `column` encodes, or None if a step such as PCA has combined several."""
    encoded = re.fullmatch(rf"(?:number|empty|{'|'.join(CODED_KINDS)})_(\d+)(?:_[^ ]+)?", str(column))
    return int(encoded[1]) if encoded else None


class TableEncoder(TransformerMixin, BaseEstimator):
    """Encodes levels as integer codes, most frequent first. Numbers and missing values are unchanged.

    Levels after the `MAX_UNPOOLED_LEVELS` most frequent share one code. A level unseen in training takes that code if it
    exists, and otherwise matches no level. A column with no value in training becomes a constant.
    """

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        self.columns_ = list(X.columns)
        self.kinds_: list[str] = []
        self.codes_: list[dict[Any, int]] = []
        for _, column in X.items():
            kind, levels = self._infer_kind_and_levels(column)
            self.kinds_.append(kind)
            max_code = MAX_UNPOOLED_LEVELS if kind == "category" else len(levels)
            self.codes_.append({level: min(code, max_code) for code, level in enumerate(levels)})
        return self

    @classmethod
    def from_schema(cls, schema: Schema) -> Self:
        """Return a fitted encoder that codes each level by its index in `schema`, and pools none."""
        encoder, columns = cls(), schema.predictors.values()
        encoder.columns_ = list(schema.predictors)
        encoder.kinds_ = ["number" if column.is_number else "ordinal" for column in columns]
        encoder.codes_ = [{level: code for code, level in enumerate(column.levels or [])} for column in columns]
        return encoder

    @staticmethod
    def _infer_kind_and_levels(column: pd.Series) -> tuple[str, list[Any]]:
        if column.isna().all():
            return "empty", []
        if pd.api.types.is_numeric_dtype(column):
            return "binary" if column.nunique() <= 2 else "number", []
        if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered:
            return "ordinal", list(column.cat.categories)
        counts = column.astype(object).value_counts()
        return "category", sorted(counts.index, key=lambda level: (-counts[level], str(level)))

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        encoded = np.zeros((len(X), len(self.columns_)))
        for index, (kind, codes) in enumerate(zip(self.kinds_, self.codes_, strict=True)):
            column = X[self.columns_[index]]
            if kind in ("ordinal", "category"):
                category_default = MAX_UNPOOLED_LEVELS if len(codes) > MAX_UNPOOLED_LEVELS else UNSEEN_CODE
                default = np.nan if kind == "ordinal" else category_default
                level_indices, levels = pd.factorize(column)
                encoded[:, index] = np.array([*(codes.get(level, default) for level in levels), np.nan])[level_indices]
            elif kind != "empty":
                encoded[:, index] = column.to_numpy(dtype=float, na_value=np.nan)
        names = [f"{kind}_{column_index}" for column_index, kind in enumerate(self.kinds_)]
        return pd.DataFrame(encoded, index=X.index, columns=names)

    def inverse_transform(self, X: Any) -> pd.DataFrame:
        """Decode a matrix. A pooled code gives its most frequent level, and an unknown code gives a missing value."""
        table = pd.DataFrame(np.asarray(X), columns=self.columns_)
        for name, kind, codes in zip(self.columns_, self.kinds_, self.codes_, strict=True):
            if kind in ("ordinal", "category"):
                table[name] = table[name].map({code: level for level, code in reversed(codes.items())})
        return table


class OneHot(TransformerMixin, BaseEstimator):
    """Expands each category into one indicator per level, or one in all for two levels. Missing values propagate."""

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        levels = {name: np.unique(X[name].dropna()) for name in X if str(name).startswith("category")}
        self.levels_ = {name: codes[1:] if len(codes) == 2 else codes for name, codes in levels.items()}
        return self

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        blocks, names = [], []
        for name, values in zip(X.columns, X.to_numpy().T[:, :, None], strict=True):
            if name in self.levels_:
                blocks.append(np.where(np.isnan(values), np.nan, values == self.levels_[name]))
                names += [f"binary_{get_source_index(name)}_{code:g}" for code in self.levels_[name]]
            else:
                blocks.append(values)
                names.append(name)
        return pd.DataFrame(np.hstack(blocks), index=X.index, columns=names)
