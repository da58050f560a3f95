"""A model's input arrays and its predictions."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from riskbook.compute.keys import Keyed


@dataclass(frozen=True)
class Design(Keyed):
    """Training rows `X` and `y`, and the rows to predict.

    `query` starts with real training rows, whose outcomes are `query_y`, and ends with the rows being scored, whose
    outcomes are withheld. `stop` is a booster's early-stopping set. `platt` holds the inner folds for Platt scaling,
    whose queries are all training rows.
    """

    X: np.ndarray
    y: np.ndarray
    query: np.ndarray
    query_y: np.ndarray
    columns: tuple[str, ...]
    stop: tuple[np.ndarray, np.ndarray] | None = None
    platt: tuple[Design, ...] = ()

    @property
    def with_imputed_query(self) -> Design:
        """This design with training medians imputed in `query`, for a model that does not accept missing values."""
        return self._imputed or self

    @cached_property
    def _imputed(self) -> Design | None:
        is_missing = np.isnan(self.query)
        return (
            replace(self, query=np.where(is_missing, np.median(self.X, axis=0), self.query))
            if is_missing.any()
            else None
        )


class CandidatePrediction(NamedTuple):
    """One candidate's risk for each query row, and a booster's number of rounds."""

    risk: np.ndarray
    rounds: int | None = None
