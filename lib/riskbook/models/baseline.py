"""The baseline for the stacked ensemble: a scikit-learn logistic regression pipeline, and its odds ratios."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline

from riskbook.cohort.cohort import Cohort
from riskbook.limits import MAX_UNPOOLED_LEVELS
from riskbook.metrics.calibration import compute_robust_covariance
from riskbook.metrics.intervals import Z
from riskbook.models.encoding import OneHot, TableEncoder, get_source_index
from riskbook.models.sampling import Sample
from riskbook.models.steps import create_median_mode_imputer

MAX_LOG_RATIO = 700  # `exp` overflows a float above about 709


class PriorScaler(TransformerMixin, BaseEstimator):
    """Centres each column, and divides it by its range if it has two values, or else by two standard deviations.

    Constant columns and the indicators of reference levels become 0, so a ridge penalty gives them no coefficient.
    """

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        value_counts = X.nunique()
        is_unused = (value_counts < 2) | X.columns.str.fullmatch(r"binary_\d+_0")
        self.mean_ = X.mean()
        self.scale_ = (X.max() - X.min()).where(value_counts == 2, 2 * X.std(ddof=0)).mask(is_unused, np.inf)
        return self

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        return (X - self.mean_) / self.scale_


def create_plain_logistic(prior_sd: float = 2.5) -> Pipeline:
    """Create a logistic regression that is linear in every predictor, with median or mode imputation.

    A category's most frequent level is its reference, and ordered levels are coded 0, 1, ...

    Parameters
    ----------
    prior_sd : float
        The standard deviation of the normal prior that keeps each coefficient finite. It applies to a binary term, or
        to two standard deviations of a number.
    """
    regression = LogisticRegression(C=prior_sd**2, solver="newton-cholesky", tol=1e-8)
    return make_pipeline(TableEncoder(), create_median_mode_imputer(), OneHot(), PriorScaler(), regression)


def _estimate_coefficients(model: Pipeline, sample: Sample) -> pd.DataFrame:
    """Return the `estimate` and standard `error` of each encoded column's coefficient, on its unscaled values."""
    scale, regression = model[-2].scale_, model[-1]
    is_used = np.isfinite(scale.to_numpy())
    design = np.column_stack([np.ones(len(sample)), model[:-1].transform(sample.X).loc[:, is_used]])
    risk = model.predict_proba(sample.X)[:, 1]
    penalty = np.diag([0, *[1 / regression.C] * is_used.sum()])
    variance = np.diag(np.linalg.inv((design.T * risk * (1 - risk)) @ design + penalty))
    if len(np.unique(sample.patient)) < len(sample):
        variance = np.maximum(variance, np.diag(compute_robust_covariance(design, sample.y, risk, sample.patient)))
    scale = scale[is_used]
    return pd.DataFrame({"estimate": regression.coef_[0, is_used] / scale, "error": np.sqrt(variance[1:]) / scale})


def summarize_odds_ratios(model: Pipeline, sample: Sample, cohort: Cohort) -> pd.DataFrame:
    """Tabulate the intercept, and each term's coefficient, odds ratio and 95% interval.

    Parameters
    ----------
    model : Pipeline
        From `create_plain_logistic`, fitted to `sample`.
    sample : Sample
        The training rows. The intervals allow for repeated rows of a patient.
    cohort : Cohort
        The source of the labels.
    """
    encoder, coefficients = model[0], _estimate_coefficients(model, sample)
    imputed_values = model[:2].transform(pd.DataFrame(np.nan, [0], encoder.columns_)).to_numpy()[0]
    intercept = model[-1].intercept_[0] - (model[-2].mean_ * coefficients["estimate"]).sum()
    rows = [{"term": "Intercept", "per": "", "if_missing": "", "coefficient": intercept}]
    for column, estimate, error in coefficients.itertuples():
        index = get_source_index(column) or 0
        name, kind, imputed = encoder.columns_[index], encoder.kinds_[index], imputed_values[index]
        labels = {code: cohort.get_level_label(name, level) for level, code in encoder.codes_[index].items()}
        term, step = cohort.get_label(name), "unit"
        if kind == "category":
            labels[MAX_UNPOOLED_LEVELS] = "a rarer level"
            term, step = f"{term}: {labels[int(column.rpartition('_')[2])]}", f"against {labels[0]}"
        elif kind == "ordinal":
            step = f"step above {labels[0]}"
        log_ratios = np.clip(estimate + Z * error * np.array([0, -1, 1]), -MAX_LOG_RATIO, MAX_LOG_RATIO)
        ratios = zip(["odds_ratio", "odds_ratio_low", "odds_ratio_high"], np.exp(log_ratios), strict=True)
        if_missing = labels.get(imputed, f"{imputed:.6g}")
        rows.append({"term": term, "per": step, "if_missing": if_missing, "coefficient": estimate, **dict(ratios)})
    return pd.DataFrame(rows)
