"""Fit any scikit-learn classifier through the `fit` signature of riskbook's own estimators."""

from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from riskbook.errors import InvalidValueError
from riskbook.metrics.calibration import compute_prevalence_offset
from riskbook.metrics.censoring import compute_censoring_weights
from riskbook.models.steps import is_resampler


def _find_weight_parameter(estimator: Any) -> str:
    """Return the keyword by which `estimator.fit` passes `sample_weight` to its final step."""
    if isinstance(estimator, Pipeline):
        for name in (name for name, step in estimator.steps if is_resampler(step)):
            raise InvalidValueError(
                f"A time-to-event outcome or a weighted sample is fitted with a weight for each row, so step '{name}' "
                "cannot add or remove rows.",
                "Remove it from the pipeline.",
            )
        name, final_step = estimator.steps[-1]
        return f"{name}__{_find_weight_parameter(final_step)}"
    if not has_fit_parameter(estimator, "sample_weight"):
        raise InvalidValueError(
            "A time-to-event outcome or a weighted sample is fitted with weights, and "
            f"{type(estimator).__name__}.fit does not take `sample_weight`.",
            "Use a classifier that does, such as LogisticRegression or HistGradientBoostingClassifier.",
        )
    return "sample_weight"


class ClassifierAdapter(BaseEstimator):
    """Fit `estimator` to the known outcomes with their weights, and shift its log odds to any `prevalence`."""

    def __init__(self, estimator: Any, prevalence: float | None = None) -> None:
        self.estimator = estimator
        self.prevalence = prevalence

    def fit(
        self,
        X: pd.DataFrame,
        y: np.ndarray,
        groups: np.ndarray,
        follow_up: pd.DataFrame | None = None,
        sampling_weight: np.ndarray | None = None,
    ) -> Self:
        weights = np.ones(len(y)) if sampling_weight is None else sampling_weight
        if follow_up is not None:
            weights = compute_censoring_weights(follow_up.assign(sampling_weight=weights))
        is_known = weights > 0
        parameters = {"groups": groups[is_known]} if has_fit_parameter(self.estimator, "groups") else {}
        if follow_up is not None or sampling_weight is not None:
            parameters[_find_weight_parameter(self.estimator)] = weights[is_known] / weights[is_known].mean()
        with config_context(enable_metadata_routing=False):
            self.estimator_ = clone(self.estimator).fit(X[is_known], y[is_known], **parameters)
        self.offset_ = compute_prevalence_offset(y.mean(), self.prevalence)
        return self

    def predict_proba(self, X: pd.DataFrame) -> np.ndarray:
        risk = np.asarray(self.estimator_.predict_proba(X), dtype=float)[:, 1]
        risk = expit(logit(risk) + self.offset_) if self.offset_ else risk
        return np.column_stack([1 - risk, risk])


def adapt_estimator(estimator: Any, prevalence: float | None) -> Any:
    """Return an estimator whose `fit` takes `groups` and `follow_up`, and whose risks are at any `prevalence`."""
    if isinstance(estimator, type) or not (hasattr(estimator, "fit") and hasattr(estimator, "predict_proba")):
        raise InvalidValueError(
            f"`estimator` must be a classifier instance with `predict_proba`, and it is {estimator!r}."
        )
    if (pos_label := getattr(estimator, "pos_label", None)) not in (None, 1):
        raise InvalidValueError(
            f"`pos_label` is {pos_label!r}, but a cohort's outcome is 1 for its event.",
            "Remove `pos_label`, and choose the event with the `event` key of `load_cohort`.",
        )
    if not has_fit_parameter(estimator, "follow_up"):
        return ClassifierAdapter(estimator, prevalence)
    if prevalence and getattr(estimator, "prevalence", prevalence) is None:
        return clone(estimator).set_params(prevalence=prevalence)
    return estimator
