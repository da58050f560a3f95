"""Estimate calibration, and fit recalibration functions."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy  # its submodules load lazily, which keeps the import time of scoring low
from numpy.typing import ArrayLike

from riskbook.metrics.censoring import ScoreAggregator, create_score_aggregator
from riskbook.metrics.intervals import CONFIDENCE_LEVEL, Z, compute_small_sample_inflation, inflate_intervals
from riskbook.metrics.scores import MIN_RISK, compute_log_losses, get_known_arrays

Calibrator = Callable[[np.ndarray], np.ndarray]
# Each row's patient, or the function that sums scores by patient.
Clusters = np.ndarray | ScoreAggregator
# A forest's or a neighbour vote's exact 0 would otherwise dominate every line fitted to log odds.
LOG_ODDS_EPSILON = 1e-4


def to_log_odds(risk: np.ndarray) -> np.ndarray:
    return scipy.special.logit(np.clip(risk, LOG_ODDS_EPSILON, 1 - LOG_ODDS_EPSILON))


def fit_logistic(columns: np.ndarray, target: np.ndarray, offset: ArrayLike = 0, weight: ArrayLike = 1) -> np.ndarray:
    """Return unpenalised logistic regression coefficients. `target` may be fractional."""
    from statsmodels.genmod.families import Binomial  # imported lazily, since scoring does not need it
    from statsmodels.genmod.generalized_linear_model import GLM

    # Its default, reweighted least squares, diverges on an offset of nearly certain risks.
    options = {"method": "lbfgs", "max_start_irls": 0, "pgtol": 1e-9, "factr": 50, "maxiter": 1000, "disp": False}
    with warnings.catch_warnings(action="ignore"):
        ones: Any = np.ones(len(target))
        model = GLM(target, columns, Binomial(), offset=ones * offset, var_weights=ones * weight)
        return model.fit(np.zeros(columns.shape[1]), **options).params


def compute_robust_covariance(
    columns: np.ndarray, outcome: np.ndarray, fitted: np.ndarray, patient: Clusters, weight: ArrayLike = 1
) -> np.ndarray:
    """Return the sandwich covariance of logistic coefficients, clustered by `patient`."""
    from statsmodels.stats.sandwich_covariance import cov_cluster

    bread = np.linalg.pinv((columns.T * (weight * fitted * (1 - fitted))) @ columns)
    scores = columns * (weight * (outcome - fitted))[:, None]
    if callable(patient):
        influence = patient(scores) @ bread
        return influence.T @ influence
    return cov_cluster((scores, bread), patient, use_correction=False)


def get_calibration_arrays(rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, Clusters, np.ndarray]:
    """Return `get_known_arrays`, with the patients replaced by a score aggregator under delayed entry."""
    outcome, risk, patient, weight = get_known_arrays(rows)
    return outcome, risk, create_score_aggregator(rows) or patient, weight


def is_separated(outcome: np.ndarray, risk: np.ndarray) -> bool:
    """Return whether `risk` separates the outcomes, apart from ties, which makes the calibration slope infinite."""
    events, non_events = to_log_odds(risk[outcome == 1]), to_log_odds(risk[outcome == 0])
    return bool(
        len(events)
        and len(non_events)
        and np.ptp(risk) > 0
        and (events.min() >= non_events.max() or events.max() <= non_events.min())
    )


def estimate_intercept_and_slope(
    outcome: np.ndarray, risk: np.ndarray, patient: Clusters, weight: ArrayLike = 1
) -> pd.DataFrame:
    """Return the calibration intercept (with the slope fixed at 1; ideally 0) and slope (ideally 1), with intervals."""

    def estimate_last_coefficient(columns: np.ndarray, offset: np.ndarray | float) -> list[float]:
        if len(set(outcome)) < 2 or np.linalg.matrix_rank(columns) < columns.shape[1]:
            return [np.nan] * 3
        coefficients = fit_logistic(columns, outcome, offset, weight)
        covariance = compute_robust_covariance(
            columns, outcome, scipy.special.expit(columns @ coefficients + offset), patient, weight
        )
        margin = Z * np.sqrt(abs(covariance[-1, -1]))
        return [coefficients[-1], coefficients[-1] - margin, coefficients[-1] + margin]

    ones, linear = np.ones((len(risk), 1)), to_log_odds(risk)
    slope = (
        [np.nan] * 3 if is_separated(outcome, risk) else estimate_last_coefficient(np.column_stack([ones, linear]), 0)
    )
    rows = [estimate_last_coefficient(ones, linear), slope]
    return pd.DataFrame(rows, index=["intercept", "slope"], columns=["estimate", "low", "high"])


def estimate_calibration_line(predictions: pd.DataFrame, inflation: float = 1) -> pd.DataFrame:
    """Return the calibration intercept and slope of `predictions`, with intervals inflated by `inflation`."""
    line = estimate_intercept_and_slope(*get_calibration_arrays(predictions))
    return inflate_intervals(line, inflation * compute_small_sample_inflation(predictions))


def compute_binned_calibration(
    outcome: np.ndarray, risk: np.ndarray, max_groups: int = 10, weight: ArrayLike = 1
) -> pd.DataFrame:
    """Return mean `risk` and the `observed` rate with its Wilson interval, in quantile bins of ten or more rows."""
    from statsmodels.stats.proportion import proportion_confint

    edges = np.quantile(risk, np.linspace(0, 1, max(2, min(max_groups, len(risk) // 10)) + 1)[1:-1])
    parts = {"risk": risk, "observed": outcome, "weight": 1, "squared": weight}
    sums = pd.DataFrame(parts).mul(weight, axis=0).groupby(np.searchsorted(edges, risk)).sum().query("weight > 0")
    groups, effective_size = (
        sums[["risk", "observed"]].div(sums["weight"], axis=0),
        sums["weight"] ** 2 / sums["squared"],
    )
    low, high = proportion_confint(
        groups["observed"] * effective_size, effective_size, 1 - CONFIDENCE_LEVEL, method="wilson"
    )
    return groups.assign(low=low, high=high).reset_index(drop=True)


def make_spline_basis(outcome: np.ndarray, linear: np.ndarray) -> Callable[[np.ndarray], np.ndarray] | None:
    """Return a function that evaluates a restricted cubic spline basis for `linear`, or None if there is none."""
    minority_count = np.bincount(outcome, minlength=2).min()
    knots = np.unique(np.quantile(linear, [0.05, 0.35, 0.65, 0.95] if minority_count >= 100 else [0.1, 0.5, 0.9]))
    if len(knots) < 2 or not minority_count:
        return None
    spline = scipy.interpolate.CubicSpline(knots, np.eye(len(knots)), bc_type="natural")

    def evaluate_basis(points: np.ndarray) -> np.ndarray:
        within = np.clip(points, knots[0], knots[-1])
        return spline(within) + spline(within, 1) * (points - within)[:, None]

    return evaluate_basis


def compute_smooth_calibration(
    outcome: np.ndarray, risk: np.ndarray, patient: Clusters, weight: ArrayLike = 1
) -> pd.DataFrame:
    """Return the `observed` rate by `risk`, from a restricted cubic spline in the log odds, with a pointwise band."""
    linear = to_log_odds(risk)
    basis = make_spline_basis(outcome, linear)
    if basis is None or is_separated(outcome, risk):
        return pd.DataFrame(columns=["risk", "observed", "low", "high"], dtype=float)
    columns, grid = basis(linear), np.linspace(np.quantile(linear, 0.01), np.quantile(linear, 0.99), 100)
    coefficients = fit_logistic(columns, outcome, weight=weight)
    covariance = compute_robust_covariance(
        columns, outcome, scipy.special.expit(columns @ coefficients), patient, weight
    )
    mean, margin = basis(grid) @ coefficients, Z * np.sqrt(abs((basis(grid) @ covariance * basis(grid)).sum(axis=1)))
    return scipy.special.expit(
        pd.DataFrame({"risk": grid, "observed": mean, "low": mean - margin, "high": mean + margin})
    )


def compute_prevalence_offset(sample_rate: float, prevalence: float | None) -> float:
    """Return the shift in log odds from a case-control `sample_rate` to `prevalence`, or 0 without one."""
    return float(scipy.special.logit(prevalence) - scipy.special.logit(sample_rate)) if prevalence else 0


@dataclass(frozen=True)
class LogisticCalibrator:
    """A linear map from a score, or from a risk's log odds, to calibrated log odds."""

    intercept: float
    slope: float

    def transform_score(self, score: np.ndarray) -> np.ndarray:
        return np.clip(scipy.special.expit(self.intercept + self.slope * score), MIN_RISK, 1 - MIN_RISK)

    def __call__(self, risk: np.ndarray) -> np.ndarray:
        return self.transform_score(to_log_odds(risk))


def fit_platt(outcome: np.ndarray, score: np.ndarray) -> LogisticCalibrator:
    mean, deviation = score.mean(), max(score.std(), 1e-9)
    columns = np.column_stack([np.ones(len(score)), (score - mean) / deviation])
    # Platt's smoothed targets keep the slope finite under separation.
    events, non_events = outcome.sum(), (1 - outcome).sum()
    target = np.where(outcome == 1, (events + 1) / (events + 2), 1 / (non_events + 2))
    intercept, slope = fit_logistic(columns, target)
    return LogisticCalibrator(float(intercept - slope * mean / deviation), float(slope / deviation))


def fit_sigmoid(outcome: np.ndarray, risk: np.ndarray) -> LogisticCalibrator:
    """Fit Platt scaling to the log odds of `risk`."""
    return fit_platt(outcome, to_log_odds(risk))


def fit_recalibration(outcome: np.ndarray, risk: np.ndarray, weight: ArrayLike = 1) -> LogisticCalibrator:
    """Fit the weighted logistic calibration line. Where its slope would be infinite, take Platt's slope."""
    linear, ones = to_log_odds(risk), np.ones(len(risk))
    if is_separated(outcome, risk) or not np.ptp(linear):
        slope = fit_sigmoid(outcome, risk).slope
        return LogisticCalibrator(float(fit_logistic(ones[:, None], outcome, slope * linear, weight)[0]), slope)
    intercept, slope = fit_logistic(np.column_stack([ones, linear - linear.mean()]), outcome, weight=weight)
    return LogisticCalibrator(float(intercept - slope * linear.mean()), float(slope))


def fit_intercept(outcome: np.ndarray, risk: np.ndarray, weight: ArrayLike = 1) -> LogisticCalibrator:
    return LogisticCalibrator(float(fit_logistic(np.ones((len(risk), 1)), outcome, to_log_odds(risk), weight)[0]), 1)


@dataclass(frozen=True)
class IsotonicCalibrator:
    """A non-decreasing piecewise linear map from `risks` to `rates`."""

    risks: tuple[float, ...]
    rates: tuple[float, ...]

    def __call__(self, risk: np.ndarray) -> np.ndarray:
        return np.interp(risk, self.risks, self.rates)


def fit_isotonic(outcome: np.ndarray, risk: np.ndarray, bounded: bool = True) -> IsotonicCalibrator:
    """Fit isotonic regression. If `bounded`, the rates from n rows stay at least 1 / (n + 2) from 0 and from 1."""
    risks, risk_index, counts = np.unique(risk, return_inverse=True, return_counts=True)
    rates = scipy.optimize.isotonic_regression(np.bincount(risk_index, outcome) / counts, weights=counts).x
    margin = 1 / (len(risk) + 2) if bounded else 0
    corner = (np.diff(rates, prepend=-1) != 0) | (np.diff(rates, append=2) != 0)
    return IsotonicCalibrator(tuple(risks[corner]), tuple(np.clip(rates[corner], margin, 1 - margin)))


CALIBRATORS: dict[str, Callable[[np.ndarray, np.ndarray], Calibrator]] = {
    "sigmoid": fit_sigmoid,
    "isotonic": fit_isotonic,
}


def cross_calibrate(outcome: np.ndarray, risk: np.ndarray, fold: np.ndarray, method: str = "sigmoid") -> np.ndarray:
    """Return each fold's `risk`, recalibrated by a calibrator that was fitted to the other folds."""
    calibrated_risk = np.empty(len(risk))
    for is_test in (fold == number for number in np.unique(fold)):
        calibrated_risk[is_test] = CALIBRATORS[method](outcome[~is_test], risk[~is_test])(risk[is_test])
    return calibrated_risk


def choose_calibrator(outcome: np.ndarray, risk: np.ndarray, fold: np.ndarray) -> tuple[str, Calibrator]:
    """Return the name of the calibrator with the lowest cross-validated log loss, and its fit to all rows."""
    name = min(
        CALIBRATORS, key=lambda name: compute_log_losses(outcome, cross_calibrate(outcome, risk, fold, name)).mean()
    )
    return name, CALIBRATORS[name](outcome, risk)
