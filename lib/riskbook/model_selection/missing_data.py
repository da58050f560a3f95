"""Sensitivity analyses for missing predictors: the other methods, and the cost of each absent predictor."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from riskbook.compute.store import FitStore
from riskbook.compute.tasks import Task
from riskbook.config.settings import MISSING_DATA_METHODS
from riskbook.model_selection.strategies import ValidationStrategy
from riskbook.models.complete_cases import has_enough_complete_cases, mark_complete_rows
from riskbook.models.sampling import Sample


def list_missing_data_methods(strategy: ValidationStrategy) -> list[str]:
    """List the values of `missing_data` that can be validated, or none if no predictor is missing.

    Parameters
    ----------
    strategy : ValidationStrategy
        `complete_case` is listed only if each of its training sets has enough complete rows.
    """
    sample = strategy.sample
    if mark_complete_rows(sample.X).all():
        return []
    training_sets = (sample[train] for train, _ in strategy.splits)
    has_cases = all(has_enough_complete_cases(rows.y, mark_complete_rows(rows.X)) for rows in training_sets)
    return [method for method in MISSING_DATA_METHODS if has_cases or method != "complete_case"]


def _score_with_each_absent(
    sample: Sample, estimator: Any, names: list[str], train: np.ndarray, test: np.ndarray
) -> np.ndarray:
    model, X = sample[train].fit_clone(estimator), sample.X.iloc[test]
    return np.array([model.predict_proba(X.assign(**{name: X[name][:0].reindex(X.index)}))[:, 1] for name in names])


def predict_with_each_absent(
    estimator: Any, strategy: ValidationStrategy, names: Sequence[str], fit_cache: FitStore | None = None
) -> dict[str, pd.DataFrame]:
    """Return, for each predictor, the validated predictions if it is missing for every test patient.

    Parameters
    ----------
    estimator : EquationModel or RiskModel
        It is fitted to each training set as it stands.
    strategy : ValidationStrategy
        The training and test sets.
    names : sequence of str
        The predictors to withhold, one at a time.
    fit_cache : FitStore, optional
        Where fits are run and cached.
    """
    tasks = [
        Task(_score_with_each_absent, strategy.sample, (estimator, list(names), *split)) for split in strategy.splits
    ]
    risks = np.hstack((fit_cache or FitStore()).run(tasks))
    rows = strategy.sample.X.index[np.concatenate([test for _, test in strategy.splits])]
    return {
        name: strategy.assign_design(pd.DataFrame({"row": rows, "risk": risk}))
        for name, risk in zip(names, risks, strict=True)
    }
