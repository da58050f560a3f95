"""Preprocessing steps and a classifier as one estimator, which can be stored to score new rows."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from riskbook.compute.tasks import record_limit
from riskbook.metrics.scores import to_class_probabilities
from riskbook.models.encoding import TableEncoder
from riskbook.models.estimators import Candidate, create_estimator
from riskbook.models.limits import compute_subsample_proportion, describe_row_limit
from riskbook.models.sampling import Sample, assign_folds, draw_subsample_mask
from riskbook.models.steps import apply_steps, fit_steps
from riskbook.models.svm import PLATT_FOLDS, InnerFold, fit_platt_calibrators


class PipelineClassifier(BaseEstimator):
    def __init__(self, steps: list[Any], model: str, candidate: Candidate, seed: int) -> None:
        self.steps = steps
        self.model = model
        self.candidate = candidate
        self.seed = seed

    def fit(self, X: pd.DataFrame, y: np.ndarray, groups: np.ndarray) -> Self:
        # The search has already rejected a model whose subsample would have too few rows of one class.
        within_limit = draw_subsample_mask(
            y, groups, compute_subsample_proportion(self.model, y, self.steps), self.seed
        )
        if not within_limit.all():
            record_limit(describe_row_limit(self.model))
        sample = Sample(X, y, groups)[within_limit]
        self.steps_, prepared, outcome = fit_steps([TableEncoder(), *self.steps], sample.X, sample.y)
        self.model_ = create_estimator(self.model, self.candidate, self.seed).fit(apply_steps([], prepared), outcome)
        self.calibrator_ = (
            fit_platt_calibrators(list(self._iterate_inner_folds(sample)), [self.candidate])[0]
            if self.model == "svm"
            else None
        )
        return self

    def _iterate_inner_folds(self, sample: Sample) -> Iterator[InnerFold]:
        encoded, fold = (
            self.steps_[0].transform(sample.X),
            assign_folds(sample.y, sample.patient, PLATT_FOLDS, self.seed),
        )
        for is_held_out in (fold == fold_index for fold_index in np.unique(fold)):
            steps, X, y = fit_steps(self.steps, encoded[~is_held_out], sample.y[~is_held_out])
            yield apply_steps([], X), y, apply_steps(steps, encoded[is_held_out]), sample.y[is_held_out]

    def predict_proba(self, X: pd.DataFrame) -> np.ndarray:
        values = apply_steps(self.steps_, X)
        if self.calibrator_:
            return to_class_probabilities(self.calibrator_.transform_score(self.model_.decision_function(values)))
        return to_class_probabilities(self.model_.predict_proba(values)[:, 1].astype(float))
