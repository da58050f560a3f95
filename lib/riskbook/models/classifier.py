"""The base class of the scikit-learn classifiers: it reads a DataFrame and identifies the event class."""

import warnings
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import (
    Tags,
    assert_all_finite,
    check_consistent_length,
    check_random_state,
    check_scalar,
    column_or_1d,
)
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from riskbook.cohort.follow_up import FollowUp
from riskbook.cohort.outcome import find_default_event
from riskbook.config.settings import MISSING_DATA_METHODS, MissingData
from riskbook.errors import InvalidValueError
from riskbook.io.table import format_cell_value
from riskbook.metrics.scores import to_class_probabilities
from riskbook.models.complete_cases import mark_complete_rows, require_complete_cases
from riskbook.models.frame_reader import FrameReader
from riskbook.models.sampling import Sample
from riskbook.text import make_value_key, quote_names


def check_proportion(value: float, name: str) -> float:
    return check_scalar(value, name, Real, min_val=0, max_val=1, include_boundaries="neither")


class Classifier(ClassifierMixin, BaseEstimator):
    pos_label: Any
    threshold: float | None
    threshold_: Any

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.classifier_tags.multi_class = True, False
        return tags

    def _compute_risk(self, X: Any) -> np.ndarray:
        raise NotImplementedError

    def _validate_fit_input(self, X: Any, y: Any, groups: Any) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
        """Validate the arguments of `fit`, and return the typed predictors, the 0/1 outcome and the patient codes."""
        for name in ("threshold", "prevalence"):
            if getattr(self, name) is not None:
                check_proportion(getattr(self, name), name)
        X, outcome = self._read_features(X, first=True), self._read_outcome(y)
        check_consistent_length(X, outcome, groups)
        patient = np.arange(len(X)) if groups is None else pd.factorize(pd.Series(groups), use_na_sentinel=False)[0]
        return X, outcome, patient

    def predict_risk(self, X: Any) -> np.ndarray:
        """Return each row's probability of the event."""
        self._require_event()
        return self._compute_risk(X)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return a column of probabilities for each of `classes_`."""
        return self._reorder_by_class(to_class_probabilities(self._compute_risk(X)))

    def predict(self, X: Any) -> np.ndarray:
        """Return the event class where the risk is at least `threshold_`, and the other class elsewhere."""
        if self.threshold != 0.5:  # the only threshold that is symmetric in the classes
            self._require_event()
        is_positive = self._compute_risk(X) >= self.threshold_
        return self._reorder_by_class(self.classes_)[is_positive.astype(int)]

    def _find_event_class(self) -> Any:
        """Return `pos_label`, or the default event for `classes_`, or None."""
        if self.pos_label is not None:
            return self.pos_label
        by_key = {make_value_key(format_cell_value(label)): label for label in self.classes_}
        event = find_default_event(pd.Series(list(by_key), dtype="str"))
        return by_key[event] if event and len(by_key) == 2 else None

    def _build_unknown_event_error(self) -> InvalidValueError:
        first, second = self.classes_.tolist()
        return InvalidValueError(
            f"The classes are {first!r} and {second!r}, and nothing says which is the event.",
            f"Name it, as in {type(self).__name__}(pos_label={first!r}).",
        )

    def _require_event(self) -> None:
        check_is_fitted(self)
        if self._find_event_class() is None:
            raise self._build_unknown_event_error()

    def _reorder_by_class(self, values: np.ndarray) -> np.ndarray:
        """Reorder the last axis from (non-event, event) to the order of `classes_`, or back."""
        return values if self.event_ == self.classes_[1] else values[..., ::-1]

    def _read_features(self, X: Any, first: bool) -> pd.DataFrame:
        if isinstance(X, pd.DataFrame) and not X.empty:
            if first:
                self.reader_ = FrameReader(X)
                validate_data(self, self.reader_(X.head(1)), skip_check_array=True)
        else:
            X = pd.DataFrame(validate_data(self, X, reset=first, dtype=float, ensure_all_finite="allow-nan"))
            self.reader_ = FrameReader(X) if first else self.reader_
            X.columns = list(self.reader_.kinds)
        return self.reader_(X)

    def _read_outcome(self, y: Any) -> np.ndarray:
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        y = column_or_1d(y, warn=True)
        if pd.isna(y).any():
            raise ValueError("y contains NaN. Drop the rows with a missing outcome.")
        assert_all_finite(y, input_name="y")
        check_classification_targets(y)
        self.classes_, counts = np.unique(y, return_counts=True)
        if len(counts) > 2:
            raise ValueError(f"Only binary classification is supported, and y has {len(counts)} classes.")
        if len(counts) < 2 or counts.min() < 2:
            raise ValueError("y needs two classes, and one class has under two rows.")
        if self.pos_label is not None and self.pos_label not in self.classes_.tolist():
            raise ValueError(f"pos_label is {self.pos_label!r}, and the classes are {self.classes_.tolist()}.")
        event_class = self._find_event_class()
        self.event_ = self.classes_[1] if event_class is None else event_class
        if event_class is None and self.threshold != 0.5:
            warnings.warn(
                f"{self._build_unknown_event_error()} Until then, `predict_risk` and `predict` raise an error.",
                stacklevel=5,
            )
        return (y == self.event_).astype(int)


class ImputingClassifier(Classifier):
    """A classifier with a choice of method for missing predictors."""

    missing_data: MissingData
    imputations: int
    random_state: Any

    def _draw_seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**30))

    def _read_sample(
        self,
        X: Any,
        y: Any,
        groups: Any,
        follow_up: pd.DataFrame | None,
        sampling_weight: Any,
        whole_follow_up: FollowUp | None = None,
    ) -> Sample:
        """Validate the arguments of `fit`, and return the rows to fit: with `complete_case`, only the complete ones."""
        if self.missing_data not in MISSING_DATA_METHODS:
            raise InvalidValueError(
                f"`missing_data` is {self.missing_data!r}.", f"Choose from {quote_names(list(MISSING_DATA_METHODS))}."
            )
        check_scalar(self.imputations, "imputations", Integral, min_val=2)
        weight = None if sampling_weight is None else column_or_1d(sampling_weight, dtype=float)
        if weight is not None and not (np.isfinite(weight) & (weight > 0)).all():
            raise InvalidValueError("`sampling_weight` must be positive and finite in every row.")
        sample = Sample(*self._validate_fit_input(X, y, groups), follow_up, weight, whole_follow_up)
        check_consistent_length(sample.y, follow_up, weight)
        if self.missing_data != "complete_case" or (is_complete := mark_complete_rows(sample.X)).all():
            return sample
        require_complete_cases(sample.y, is_complete)
        sample = sample[is_complete]
        return replace(sample, X=sample.X.reset_index(drop=True), patient=pd.factorize(sample.patient)[0])
