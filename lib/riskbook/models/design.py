"""The design matrix of a regression, in each imputation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from riskbook.models.chained_imputation import Imputations
from riskbook.models.terms import Term


@dataclass(frozen=True)
class Design:
    """One `matrix`, and the `values` of its imputed `cells` (flat indices) in each imputation.

    Iteration overwrites those cells and yields the same array each time, so memory does not grow with the imputations.
    """

    matrix: np.ndarray
    cells: np.ndarray = field(default_factory=lambda: np.empty(0, dtype=int))
    values: np.ndarray = field(default_factory=lambda: np.empty((1, 0)))

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, index: int) -> np.ndarray:
        self.matrix.put(self.cells, self.values[index])
        return self.matrix

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[index] for index in range(len(self)))

    def select_columns(self, is_kept: np.ndarray) -> Design:
        row, column = np.divmod(self.cells, len(is_kept))
        cells = (row * is_kept.sum() + np.cumsum(is_kept)[column] - 1)[is_kept[column]]
        values = self.values[: len(self) if len(cells) else 1, is_kept[column]]
        return Design(np.ascontiguousarray(self.matrix[:, is_kept]), cells, values)


def build_design(terms: Sequence[Term], X: pd.DataFrame, imputations: Imputations) -> Design:
    """Return the intercept's column and those of `terms`."""
    blocks = [term.build_design(*(X[name] for name in term.shape.names)) for term in terms]
    matrix = np.hstack([np.ones((len(X), 1)), *blocks])
    cells, values, start = [np.empty(0, dtype=int)], [np.empty((imputations.count, 0))], 1
    for term in terms:
        if incomplete := [imputations.rows[name] for name in term.shape.names if name in imputations.rows]:
            rows = np.unique(np.concatenate(incomplete))
            imputed = [
                X[name].iloc[imputations.get_source_rows(name, len(X))[:, rows].ravel()] for name in term.shape.names
            ]
            cells.append((rows[:, None] * matrix.shape[1] + start + np.arange(len(term.parts))).ravel())
            values.append(term.build_design(*imputed).reshape(imputations.count, -1))
        start += len(term.parts)
    return Design(np.ascontiguousarray(matrix), np.concatenate(cells), np.hstack(values))
