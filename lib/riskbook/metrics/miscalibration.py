"""A global test for miscalibration, and the location of any that it finds."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats
from scipy.special import expit

from riskbook.metrics.calibration import (
    Clusters,
    compute_robust_covariance,
    compute_smooth_calibration,
    fit_logistic,
    fit_recalibration,
    get_calibration_arrays,
    is_separated,
    make_spline_basis,
    to_log_odds,
)
from riskbook.metrics.intervals import CONFIDENCE_LEVEL


@dataclass(frozen=True)
class MiscalibrationTest:
    """The p values of the spline calibration curve against the identity, and against logistic recalibration."""

    p_diagonal: float = np.nan
    p_line: float = np.nan

    @property
    def is_miscalibrated(self) -> bool:
        return self.p_diagonal < 1 - CONFIDENCE_LEVEL

    @property
    def is_nonlinear(self) -> bool:
        return self.p_line < 1 - CONFIDENCE_LEVEL


def _estimate_design_effect(
    columns: np.ndarray, outcome: np.ndarray, fitted: np.ndarray, patient: Clusters, weight: ArrayLike
) -> float:
    """Return the Rao-Scott design effect: the mean ratio of the robust variance to the likelihood's."""
    information = (columns.T * (weight * fitted * (1 - fitted))) @ columns
    covariance = compute_robust_covariance(columns, outcome, fitted, patient, weight)
    return float(np.trace(information @ covariance) / columns.shape[1])


def estimate_recalibration_size(rows: pd.DataFrame) -> float:
    """Return the number of unweighted patients who would estimate a recalibration as precisely as `rows` do.

    Kish's effective size ignores the outcome, and so is far too small where the cases are oversampled.
    """
    outcome, risk, patient, weight = get_calibration_arrays(rows)
    columns = np.column_stack([np.ones(len(risk)), to_log_odds(risk)])[:, : 2 if np.ptp(risk) else 1]
    fitted = fit_recalibration(outcome, risk, weight)(risk)
    return float(weight.sum() / _estimate_design_effect(columns, outcome, fitted, patient, weight))


def run_miscalibration_test(
    outcome: np.ndarray, risk: np.ndarray, patient: Clusters, weight: ArrayLike = 1
) -> MiscalibrationTest:
    """Run likelihood ratio tests, scaled by the Rao-Scott design effect if patients repeat or are weighted."""
    linear = to_log_odds(risk)
    if np.ptp(outcome) == 0:
        return MiscalibrationTest()
    ones = np.ones((len(risk), 1))
    line = ones if np.ptp(linear) < 1e-9 or is_separated(outcome, risk) else np.column_stack([ones, linear])
    basis = make_spline_basis(outcome, linear) if line.shape[1] == 2 else None
    curve = basis(linear) if basis else line

    def fit_log_odds(columns: np.ndarray) -> np.ndarray:
        return linear + columns @ fit_logistic(columns, outcome, linear, weight)

    def compute_deviance(predicted: np.ndarray) -> float:
        return 2 * float(np.sum(weight * (np.logaddexp(0, predicted) - outcome * predicted)))

    best, effect = fit_log_odds(curve), 1.0
    is_weighted = np.ptp(np.asarray(weight)) > 0
    if is_weighted or callable(patient) or len(np.unique(patient)) < len(patient):
        effect = _estimate_design_effect(curve, outcome, expit(best), patient, weight)
        effect = effect if is_weighted else max(1, effect)

    min_deviance = compute_deviance(best)

    def compute_p_value(predicted: np.ndarray, parameters: int) -> float:
        degrees_of_freedom = curve.shape[1] - parameters
        # The ratio runs high when one outcome has few cases for each parameter (Williams's form of correction).
        correction = 1 + curve.shape[1] / (2 * np.bincount(outcome).min())
        gain = (compute_deviance(predicted) - min_deviance) / effect / correction
        return float(stats.chi2.sf(gain, degrees_of_freedom)) if degrees_of_freedom else np.nan

    return MiscalibrationTest(compute_p_value(linear, 0), compute_p_value(fit_log_odds(line), line.shape[1]))


def find_largest_deviations(
    outcome: np.ndarray, risk: np.ndarray, patient: Clusters, weight: ArrayLike = 1
) -> pd.DataFrame:
    """For each side on which the spline's band excludes the identity, return the furthest `risk` and `fitted` value."""
    curve = compute_smooth_calibration(outcome, risk, patient, weight)
    clearance = pd.DataFrame({"low": curve["low"] - curve["risk"], "high": curve["risk"] - curve["high"]})
    positions = {side: distances.idxmax() for side, distances in clearance.items() if (distances > 0).any()}
    points = curve.loc[list(positions.values()), ["risk", "observed"]]
    return points.set_axis(list(positions)).rename(columns={"observed": "fitted"})
