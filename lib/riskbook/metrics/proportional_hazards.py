"""The score test of proportional hazards, and hazard ratios early and late in follow-up."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import optimize, stats

from riskbook.metrics.hazards import CoxLikelihood
from riskbook.metrics.intervals import CONFIDENCE_LEVEL, Z
from riskbook.metrics.predictions import as_predictions
from riskbook.metrics.risk_sets import RiskSets

GLOBAL_TEST = "Global"
MAX_LOG_RATIO_ERROR = 3  # above which a period's hazard ratio is treated as not estimable
_RANK_TOLERANCE = 1e-9


def _standardize_columns(design: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `design` centred and scaled, with a constant column set to 0, and each column's scale."""
    scale = np.where(np.ptp(design, axis=0) > 0, design.std(axis=0), np.inf)
    return (design - design.mean(axis=0)) / scale, scale


def _needs_robust_variance(rows: pd.DataFrame) -> bool:
    predictions = as_predictions(rows)
    return predictions.has_sampling_weights or len(np.unique(predictions.patient)) < len(rows)


def _sum_by_patient(rows: pd.DataFrame, scores: np.ndarray) -> np.ndarray:
    return pd.DataFrame(scores).groupby(as_predictions(rows).patient).sum().to_numpy()


def _transform_event_times(rows: pd.DataFrame, event_times: np.ndarray) -> np.ndarray:
    """Return one minus the unweighted Kaplan-Meier estimate just before each of `event_times`, as `cox.zph` does."""
    columns = {"time": rows["time"].mask(rows["competing"], np.inf), "censored": rows["outcome"] == 0}
    risk_sets = RiskSets.from_rows(rows.filter(["entry"]).assign(**columns))
    return 1 - np.r_[1, risk_sets.estimate_survival()][risk_sets.times.searchsorted(event_times)]


def run_proportional_hazards_test(
    rows: pd.DataFrame,
    design: np.ndarray,
    terms: Mapping[str, Sequence[int] | np.ndarray],
    linear: np.ndarray,
    robust: bool | None = None,
) -> pd.DataFrame:
    """Test each term for an interaction with Kaplan-Meier-transformed time, by the score test of R's `cox.zph`.

    The score is adjusted for that of the main effects (Neyman's C(alpha) form). The adjustment is 0 at the maximum of
    the partial likelihood, and keeps the test's size at a penalised fit, whatever its penalties.

    Parameters
    ----------
    rows : DataFrame
        `outcome` and the follow-up columns, with any `entry`, `sampling_weight` and `patient`.
    design : ndarray of shape (n_rows, n_columns)
        The model's columns. A constant column is ignored.
    terms : mapping of str to sequence of int
        Each term's column indices.
    linear : ndarray of shape (n_rows,)
        The fitted linear predictor.
    robust : bool, optional
        Whether the score's variance is the sandwich estimate. By default it is, if the rows have unequal sampling
        weights or patients repeat. `cox.zph` always uses the information, which treats weights as frequencies.

    Returns
    -------
    DataFrame
        `chi_squared`, `df` and `p` for each `term`, and in the last row for the global test of all of `terms`.
    """
    likelihood, (design, _) = CoxLikelihood(rows), _standardize_columns(design)
    transformed_time = _transform_event_times(rows, likelihood.times)
    likelihoods = [likelihood.weight_by_time(transformed_time**power) for power in range(3)]
    main, cross, interaction = (item.compute_information(design, linear) for item in likelihoods)
    projection = np.linalg.pinv(main, _RANK_TOLERANCE, hermitian=True) @ cross
    main_scores, interaction_scores = (item.compute_score_residuals(design, linear) for item in likelihoods[:2])
    residuals = interaction_scores - main_scores @ projection
    score, variance = residuals.sum(axis=0), interaction - cross @ projection
    if _needs_robust_variance(rows) if robust is None else robust:
        variance = (by_patient := _sum_by_patient(rows, residuals)).T @ by_patient

    def compute_statistic(columns: np.ndarray) -> tuple[float, int, float]:
        eigenvalues, eigenvectors = np.linalg.eigh(variance[np.ix_(columns, columns)])
        is_kept = eigenvalues > _RANK_TOLERANCE * len(likelihood.times)
        if not is_kept.any():
            return np.nan, 0, np.nan
        statistic = float(np.sum((score[columns] @ eigenvectors[:, is_kept]) ** 2 / eigenvalues[is_kept]))
        return statistic, int(is_kept.sum()), float(stats.chi2.sf(statistic, is_kept.sum()))

    term_columns = [np.asarray(columns, dtype=int) for columns in terms.values()]
    tests = map(compute_statistic, [*term_columns, np.unique(np.concatenate(term_columns))])
    return pd.DataFrame(tests, pd.Index([*terms, GLOBAL_TEST], name="term"), ["chi_squared", "df", "p"])


def find_nonproportional_terms(tests: pd.DataFrame) -> list[str]:
    """Return the terms of `tests` that are significant after a Bonferroni correction, if the global test is."""
    alpha, p_values = 1 - CONFIDENCE_LEVEL, tests["p"].iloc[:-1]
    return list(p_values.index[p_values < alpha / len(p_values)]) if tests["p"].iloc[-1] < alpha else []


def _fit_period(
    rows: pd.DataFrame, likelihood: CoxLikelihood, design: np.ndarray, offset: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the coefficients of `design` and their covariance, which is very large where they are not identified."""
    ridge = 1e-6 * np.eye(design.shape[1])  # keeps a coefficient finite under separation
    coefficients = optimize.minimize(
        lambda values: likelihood.compute_loss(offset + design @ values) + values @ ridge @ values / 2,
        np.zeros(design.shape[1]),
        jac=lambda values: ridge @ values - likelihood.compute_residuals(offset + design @ values) @ design,
        hess=lambda values: likelihood.compute_information(design, offset + design @ values) + ridge,
        method="trust-ncg",
        options={"gtol": 1e-7},
    ).x
    linear = offset + design @ coefficients
    covariance = np.linalg.inv(likelihood.compute_information(design, linear) + ridge)
    if not _needs_robust_variance(rows):
        return coefficients, covariance
    scores = _sum_by_patient(rows, likelihood.compute_score_residuals(design, linear))
    return coefficients, covariance @ (scores.T @ scores + ridge) @ covariance


def estimate_period_hazard_ratios(
    rows: pd.DataFrame, design: np.ndarray, contrasts: Mapping[str, ArrayLike], offset: np.ndarray
) -> pd.DataFrame:
    """Refit one term, unpenalised, up to and after the median event time, and return its hazard ratios in each period.

    Parameters
    ----------
    rows : DataFrame
        As for `run_proportional_hazards_test`.
    design : ndarray of shape (n_rows, n_columns)
        The term's columns.
    contrasts : mapping of str to array-like of shape (n_columns,)
        By name, the difference in those columns between a value and its reference.
    offset : ndarray of shape (n_rows,)
        The rest of the linear predictor.

    Returns
    -------
    DataFrame
        For each `contrast`, the `split_time` and the ratios `early` and `late`, each with a `_low` and a `_high`. A
        ratio is NaN if the period's events cannot estimate it.
    """
    likelihood, (design, scale) = CoxLikelihood(rows), _standardize_columns(design)
    differences = np.reshape(np.array(list(contrasts.values()), dtype=float), (len(contrasts), -1)) / scale
    split_time = float(np.median(likelihood.times))
    table = pd.DataFrame({"contrast": list(contrasts), "split_time": split_time})
    for period, is_included in {"early": likelihood.times <= split_time, "late": likelihood.times > split_time}.items():
        coefficients, covariance = _fit_period(
            rows, likelihood.weight_by_time(is_included), design, offset - offset.mean()
        )
        error = np.sqrt(np.abs((differences @ covariance * differences).sum(axis=1)))
        estimate = np.where(error < MAX_LOG_RATIO_ERROR, differences @ coefficients, np.nan)
        for suffix, multiple in {"": 0, "_low": -Z, "_high": Z}.items():
            table[period + suffix] = np.exp(estimate + multiple * error)
    return table
