"""Samplers, which change the rows that a model is fitted to."""

from typing import Any, Self

import numpy as np
import pandas as pd
from imblearn.over_sampling import SMOTE, SMOTEN, SMOTENC
from imblearn.under_sampling import TomekLinks
from sklearn.base import BaseEstimator
from sklearn.neighbors import NearestNeighbors
from sklearn.utils import _safe_indexing, check_consistent_length

from riskbook.models.encoding import is_coded

MIN_NON_EVENTS = 20
MAX_EXACT_TOMEK_ROWS = 20_000  # above which a neighbour search over all rows takes minutes


class NotEvaluableError(Exception):
    """Raised for a pipeline that cannot be applied to a cohort. Its results show the message, and the others still run."""


class _Sampler(BaseEstimator):
    """A pipeline step that is fitted by `fit_resample` alone."""

    def fit(self, X: Any, y: Any) -> Self:
        return self


class MixedSMOTE(_Sampler):
    """SMOTE for the minority class: SMOTENC if some columns are categorical, and SMOTEN if all are.

    Parameters
    ----------
    k_neighbors : int, default=5
        The number of nearest neighbours. It is reduced to one less than the size of the minority class.
    codes_as_numbers : bool, default=False
        Whether to interpolate categorical codes as if they were numeric.
    random_state : int, default=None
        Seeds the synthetic rows.
    """

    def __init__(self, k_neighbors: int = 5, codes_as_numbers: bool = False, random_state: int | None = None) -> None:
        self.k_neighbors = k_neighbors
        self.codes_as_numbers = codes_as_numbers
        self.random_state = random_state

    def get_neighbor_count(self, y: np.ndarray) -> int:
        return min(self.k_neighbors, int(np.bincount(y, minlength=2).min()) - 1)

    def fit_resample(self, X: pd.DataFrame, y: np.ndarray) -> tuple[pd.DataFrame, np.ndarray]:
        if self.get_neighbor_count(y) < 1:
            raise NotEvaluableError("SMOTE needs two cases of the rarer class in every fit")
        options = {"k_neighbors": self.get_neighbor_count(y), "random_state": self.random_state}
        is_categorical = is_coded(X.columns) & (not self.codes_as_numbers)
        if is_categorical.all():
            sampler = SMOTEN(**options)
        elif is_categorical.any():
            sampler = SMOTENC(np.flatnonzero(is_categorical).tolist(), **options)
        else:
            sampler = SMOTE(**options)
        values, y = sampler.fit_resample(X.to_numpy(), y)
        return pd.DataFrame(values.astype(float), columns=X.columns), y


class Tomek(_Sampler):
    """A sampler that removes both rows of every Tomek link: mutual nearest neighbours whose outcomes differ."""

    def fit_resample(self, X: pd.DataFrame, y: np.ndarray) -> tuple[pd.DataFrame, np.ndarray]:
        if len(X) <= MAX_EXACT_TOMEK_ROWS:
            return TomekLinks(sampling_strategy="all").fit_resample(X, y)
        values, events, non_events = X.to_numpy(), np.flatnonzero(y == 1), np.flatnonzero(y == 0)
        event, non_event = _find_mutual_neighbors(values[events], values[non_events])
        pairs = np.column_stack([events[event], non_events[non_event]])
        nearest = NearestNeighbors(n_neighbors=2).fit(values).kneighbors(values[pairs.ravel()], return_distance=False)
        is_link = (np.sort(nearest).reshape(-1, 2, 2) == np.sort(pairs)[:, None]).all(axis=(1, 2))
        kept = ~np.isin(np.arange(len(X)), pairs[is_link])
        return X[kept].reset_index(drop=True), y[kept]


def _find_mutual_neighbors(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of mutual nearest neighbours across the two arrays, the only possible links, in float32."""
    mean = second.mean(axis=0)
    first, second = first - mean, second - mean
    # With these columns, one matrix product gives the squared distances.
    left = np.column_stack([first, (first**2).sum(axis=1), np.ones(len(first))]).astype(np.float32)
    right = np.column_stack([-2 * second, np.ones(len(second)), (second**2).sum(axis=1)]).astype(np.float32)
    nearest, distances, min_distances = [], [], np.full(len(second), np.inf, dtype=np.float32)
    for block in np.array_split(left, 1 + len(left) // 256):
        squared_distances = block @ right.T
        nearest.append(squared_distances.argmin(axis=1))
        distances.append(squared_distances[np.arange(len(block)), nearest[-1]])
        np.minimum(min_distances, squared_distances.min(axis=0), out=min_distances)
    neighbor = np.concatenate(nearest)
    mutual = np.flatnonzero(np.concatenate(distances) == min_distances[neighbor])
    return mutual, neighbor[mutual]


class DeleteIncompleteNonEvents(_Sampler):
    """The first study's case deletion: a sampler that drops the non-events that have several missing predictors.

    In an imbalanced-learn pipeline it runs in `fit` only, and belongs before the imputer. The deletion depends on the
    outcome, so it raises the event rate and inflates the model's risks. `fit_resample` raises an exception if it would
    reduce the non-events to fewer than 20.

    Parameters
    ----------
    gaps : int, default=2
        The number of missing predictors from which a non-event is dropped.
    pos_label : object, default=1
        The event's label. Events are always kept.

    Attributes
    ----------
    sample_indices_ : ndarray of int
        The indices of the rows that were kept.

    Examples
    --------
    >>> import numpy as np
    >>> from imblearn.pipeline import make_pipeline
    >>> from sklearn.linear_model import LogisticRegression
    >>> from riskbook.replication import DeleteIncompleteNonEvents, MissForest
    >>> X, y = np.random.default_rng(0).normal(size=(100, 3)), np.arange(100) % 2
    >>> X[:20, :2] = np.nan
    >>> pipeline = make_pipeline(DeleteIncompleteNonEvents(), MissForest(trees=5), LogisticRegression()).fit(X, y)
    >>> len(pipeline[0].sample_indices_), pipeline.predict_proba(X).shape
    (90, (100, 2))
    """

    def __init__(self, gaps: int = 2, pos_label: Any = 1) -> None:
        self.gaps = gaps
        self.pos_label = pos_label

    def compute_keep_mask(self, X: Any, y: Any) -> np.ndarray:
        """Return a mask of every event, and of the non-events with fewer than `gaps` missing values."""
        return (np.asarray(y) == self.pos_label) | (np.asarray(pd.isna(X)).sum(axis=1) < self.gaps)

    def fit_resample(self, X: Any, y: Any) -> tuple[Any, Any]:
        check_consistent_length(X, y)
        if (is_non_event := np.asarray(y) != self.pos_label).all():
            raise ValueError(f"`pos_label` is {self.pos_label!r}, and `y` has the classes {np.unique(y).tolist()}.")
        kept = self.compute_keep_mask(X, y)
        kept_count, total_count = int(is_non_event[kept].sum()), int(is_non_event.sum())
        if kept_count < min(total_count, MIN_NON_EVENTS):
            raise NotEvaluableError(
                f"the filter leaves {kept_count} of {total_count} non-events in a fold, and {MIN_NON_EVENTS} are needed"
            )
        self.sample_indices_ = np.flatnonzero(kept)
        return _safe_indexing(X, kept), _safe_indexing(y, kept)
