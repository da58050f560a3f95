"""Unadjusted ratios for the contrasts of a fitted `EquationModel`."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import pandas as pd

from riskbook.cohort.cohort import Cohort
from riskbook.metrics.hazards import CoxLikelihood
from riskbook.metrics.intervals import Z
from riskbook.metrics.proportional_hazards import MAX_LOG_RATIO_ERROR
from riskbook.metrics.risk_sets import get_sampling_weights
from riskbook.models import penalised
from riskbook.models.design import Design
from riskbook.models.effect_summary import list_contrasts, summarize_effects
from riskbook.models.equation_model import EquationModel
from riskbook.models.regression import Effect
from riskbook.models.sampling import Sample

RIDGE = 1e-6  # keeps the coefficients finite under separation or a redundant column


def _fit_unpenalised(rows: pd.DataFrame, design: np.ndarray) -> tuple[penalised.Fit, np.ndarray]:
    """Return the fit and its covariance: a sandwich under sampling weights, repeated patients or competing events."""
    weight = get_sampling_weights(rows)
    likelihood = CoxLikelihood(rows) if "time" in rows else penalised.Logistic(rows["outcome"].to_numpy(), weight)
    fit = penalised.fit_fixed_penalties(Design(design), likelihood, np.full(design.shape[1], RIDGE))
    if not (np.ptp(weight) or rows["patient"].duplicated().any() or np.any(rows.get("competing", False))):
        return fit, fit.covariance
    scores = likelihood.compute_score_residuals(design, design @ fit.coefficients)
    influence = pd.DataFrame(scores @ fit.covariance).groupby(rows["patient"].to_numpy()).sum().to_numpy()
    return fit, influence.T @ influence


def _list_columns(effects: Sequence[Effect]) -> list[int]:
    """Return the design's column indices for the intercept and `effects`."""
    return [0, *(index for effect in effects for index in range(effect.columns.start, effect.columns.stop))]


def summarize_associations(model: EquationModel, cohort: Cohort) -> pd.DataFrame:
    """Tabulate the model's adjusted ratios, each with the unadjusted ratio for the same contrast.

    An unadjusted ratio is from an unpenalised regression on that predictor's term alone, in the rows where it is
    recorded. A contrast that involves an interaction is from a regression on both predictors and their product.

    Parameters
    ----------
    model : EquationModel
        Fitted to `cohort`.
    cohort : Cohort
        The development cohort.

    Returns
    -------
    DataFrame
        The columns of `summarize_effects`, then `unadjusted` with its `_low` and `_high`, and the row count `n` of its
        regression. A ratio is NaN if its events cannot estimate it.
    """
    effects, X = model.regression_.effects, cohort.predictors
    rows = Sample.from_cohort(cohort).to_predictions_frame()
    design = model.regression_.build_design(dict(X.items()))
    design[:, 0] = 1

    @cache
    def fit_predictors(
        names: frozenset[str], includes_missing: bool
    ) -> tuple[list[int], int, tuple[penalised.Fit, np.ndarray] | None]:
        columns = _list_columns([effect for effect in effects if names.issuperset(effect.term.shape.names)])
        is_missing = np.any([model.effects_[name].term.shape.mark_missing(X[name]) for name in names], axis=0)
        subset = rows[is_used := ~is_missing | includes_missing].reset_index(drop=True)
        fitted = _fit_unpenalised(subset, design[np.ix_(is_used, columns)]) if subset["outcome"].any() else None
        return columns, len(subset), fitted

    def estimate_ratio(effect: Effect, contrast: np.ndarray) -> list[float]:
        involved = [other for other in effects if other is effect or contrast[other.columns].any()]
        names = frozenset(name for other in involved for name in other.term.shape.names)
        includes_missing = bool(effect.term.has_indicator and contrast[effect.columns][-1])
        columns, row_count, fitted = fit_predictors(names, includes_missing)
        contrast = contrast[columns]
        # The sandwich variance stays small under separation, so identification is tested on the inverse information.
        if fitted is None or contrast @ fitted[0].covariance @ contrast > MAX_LOG_RATIO_ERROR**2:
            return [np.nan, np.nan, np.nan, row_count]
        margin = Z * np.sqrt(abs(contrast @ fitted[1] @ contrast))
        return [*np.exp(contrast @ fitted[0].coefficients + np.array([0, -margin, margin])), row_count]

    ratios = [estimate_ratio(effect, row) for effect in effects for _, row in list_contrasts(model, cohort, effect)]
    unadjusted = pd.DataFrame(ratios, columns=["unadjusted", "unadjusted_low", "unadjusted_high", "n"])
    return summarize_effects(model, cohort).join(unadjusted)
