"""Random-effects meta-analysis over centres or cohorts."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize, special, stats

from riskbook.metrics.intervals import CONFIDENCE_LEVEL


def compute_prediction_interval(estimates: np.ndarray, variances: np.ndarray) -> tuple[float, float]:
    """Return the limits for the true value in a new centre, or NaN for fewer than three `estimates`.

    As in Nagashima, Noma and Furukawa (2019), the between-centre variance tau² is integrated over its confidence
    distribution, because a point estimate of it is often 0. Here that distribution comes from the generalised Q
    statistic, which is chi-squared at the true tau², and a fixed grid replaces their bootstrap.
    """
    if len(estimates) < 3:
        return np.nan, np.nan
    scale = np.var(estimates) + np.mean(variances)
    tau_squared = np.r_[0, scale * np.geomspace(1e-7, 1e5, 600)]
    weights = 1 / (variances + tau_squared[:, None])
    means = weights @ estimates / weights.sum(axis=1)
    q_statistics = (weights * (estimates - means[:, None]) ** 2).sum(axis=1)
    cumulative = special.chdtrc(len(estimates) - 1, q_statistics)
    probabilities = np.diff(np.r_[0, (cumulative[:-1] + cumulative[1:]) / 2, 1])
    deviations = np.sqrt(tau_squared + 1 / weights.sum(axis=1))

    def compute_excess(value: float, probability: float) -> float:
        return probabilities @ special.ndtr((value - means) / deviations) - probability

    bracket = means[0] - 10 * deviations[-1], means[0] + 10 * deviations[-1]
    return (
        optimize.brentq(compute_excess, *bracket, args=((1 - CONFIDENCE_LEVEL) / 2,)),
        optimize.brentq(compute_excess, *bracket, args=((1 + CONFIDENCE_LEVEL) / 2,)),
    )


def pool_random_effects(estimates: np.ndarray, variances: np.ndarray, comparison_count: int = 1) -> pd.Series:
    """Return the random-effects mean with its Hartung-Knapp interval, a prediction interval and `p` for heterogeneity.

    Parameters
    ----------
    estimates, variances : ndarray
        Each centre's estimate and its sampling variance. The between-centre variance is the Paule-Mandel estimate. The
        prediction interval, `new_low` to `new_high`, needs three centres.
    comparison_count : int
        The number of comparisons in the Bonferroni correction of the confidence interval.
    """
    from statsmodels.stats.meta_analysis import combine_effects

    with np.errstate(all="ignore"):  # its I² divides by zero where the centres agree exactly
        combined = combine_effects(estimates, variances, method_re="iterated")
    count, mean = len(estimates), combined.mean_effect_re
    # The Hartung-Knapp variance is bounded below by the conventional one, since it tends to 0 for similar `estimates`.
    variance = max(combined.var_eff_w_re, combined.var_hksj_re)
    half_width = stats.t.isf((1 - CONFIDENCE_LEVEL) / 2 / comparison_count, count - 1) * np.sqrt(variance)
    new_low, new_high = compute_prediction_interval(estimates, variances)
    # A prediction interval must contain the confidence interval for the mean, which is wide for few centres.
    margin = stats.t.isf((1 - CONFIDENCE_LEVEL) / 2, count - 1) * np.sqrt(variance)
    new_low, new_high = np.minimum(new_low, mean - margin), np.maximum(new_high, mean + margin)
    limits = {"low": mean - half_width, "high": mean + half_width, "new_low": new_low, "new_high": new_high}
    return pd.Series({"estimate": mean, **limits, "p": stats.chi2.sf(combined.q, count - 1)})


def average_repeats(estimates: np.ndarray, errors: np.ndarray, overlap: float) -> tuple[float, float]:
    """Return the mean over one cohort's repeated splits and its variance, allowing for overlapping test sets.

    Parameters
    ----------
    estimates, errors : ndarray
        Each split's estimate and standard error.
    overlap : float
        The proportion of patients that two test sets share. It bounds the variance below by that of an estimate from
        the whole cohort.
    """
    return float(np.mean(estimates)), float(np.mean(errors**2) * (overlap + (1 - overlap) / len(estimates)))


def fit_meta_regression(
    estimates: np.ndarray, variances: np.ndarray, covariate: np.ndarray, comparison_count: int = 1
) -> pd.Series:
    """Return the slope of a random-effects meta-regression, as `estimate`, `low` and `high`.

    Parameters
    ----------
    estimates, variances : ndarray
        Each cohort's estimate and its sampling variance.
    covariate : ndarray
        Each cohort's value of the characteristic.
    comparison_count : int
        The number of comparisons in the Bonferroni correction of the confidence interval.
    """
    from statsmodels.regression.linear_model import WLS

    def fit_weighted_regression(tau_squared: float) -> Any:
        return WLS(
            estimates, np.column_stack([np.ones(len(covariate)), covariate]), 1 / (variances + tau_squared)
        ).fit()

    # The Paule-Mandel estimate is the smallest `tau_squared` at which the weighted residual variance is at most 1.
    max_variance = 4 * len(estimates) * np.var(estimates)
    fitted = fit_weighted_regression(
        optimize.brentq(lambda tau_squared: fit_weighted_regression(tau_squared).scale - 1, 0, max_variance)
        if fit_weighted_regression(0).scale > 1
        else 0
    )
    slope, error = fitted.params[1], np.sqrt(fitted.normalized_cov_params[1, 1])
    half_width = stats.t.isf((1 - CONFIDENCE_LEVEL) / 2 / comparison_count, fitted.df_resid) * error
    return pd.Series({"estimate": slope, "low": slope - half_width, "high": slope + half_width})


def compute_logit_auc_variance(auc: Any, events: Any, non_events: Any) -> np.ndarray:
    """Return Newcombe's form of the Hanley-McNeil variance, which the bootstrap underestimates in a small centre."""
    class_size = (events + non_events) / 2 - 1
    return (1 + class_size * ((1 - auc) / (2 - auc) + auc / (1 + auc))) / (events * non_events * auc * (1 - auc))
