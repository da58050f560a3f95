"""Convert an existing score to risks, within the splits of an internal validation."""

from dataclasses import replace

import numpy as np
import pandas as pd

from riskbook.errors import UserError
from riskbook.metrics.performance import MIN_CLASS_COUNT
from riskbook.model_selection.strategies import ValidationStrategy, assign_population_weights, require_class_counts
from riskbook.models.equation_model import EquationModel
from riskbook.models.sampling import Sample


def recalibrate_score(score: pd.Series, strategy: ValidationStrategy) -> pd.Series:
    """Return each test row's risk from a regression on `score` alone, fitted to the training rows that have it.

    The risk is NaN where `score` is missing, or where those training rows have too few of either outcome.
    """
    sample = replace(strategy.sample, X=score.to_frame("score"), whole_follow_up=None)
    if strategy.prevalence:  # as weights, because `score` may be recorded more often for the cases
        rows = assign_population_weights(sample.to_predictions_frame(), strategy.prevalence)
        sample = replace(sample, sampling_weight=rows["weight"].to_numpy())
    risk, is_recorded = np.full(len(score), np.nan), score.notna().to_numpy()
    for split in strategy.splits:
        train, test = (rows[is_recorded[rows]] for rows in split)
        if len(train) and len(test) and _has_class_counts(sample, train):
            risk[test] = sample[train].fit_clone(EquationModel(keep=["score"])).predict_proba(sample[test].X)[:, 1]
    return pd.Series(risk, score.index)


def _has_class_counts(sample: Sample, rows: np.ndarray) -> bool:
    try:
        require_class_counts(sample[rows], "The training set has", MIN_CLASS_COUNT, "")
    except UserError:
        return False
    return True
