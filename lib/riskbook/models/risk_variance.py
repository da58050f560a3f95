"""The variance of a patient's linear predictor, with that of the predictors that selection dropped."""

from dataclasses import dataclass

import numpy as np

from riskbook.metrics.hazards import CoxLikelihood
from riskbook.models.penalised import Fit, Likelihood

# These were set by simulation, for a coverage near 95%. docs/benchmarks.md has the coverage on other seeds.
SMALL_SAMPLE_EVENTS, SHRINKAGE_WEIGHT = 58, 2
PRIOR_WEIGHT, DROPPED_SAMPLING_WEIGHT = 0.1, 0.2
IMPUTATION_WEIGHT = 1.6  # of the imputed terms' variance, which is estimated from shrunken coefficients


@dataclass(frozen=True)
class RiskVariance:
    """For a row `x` of the selected model's design, the mean squared error is `x @ covariance @ x + constant`."""

    covariance: np.ndarray
    constant: float
    gram: np.ndarray  # the mean of `outer(x, x)` in development

    def compute_mean_variance(self, columns: slice) -> float:
        """Return the mean squared error that comes from the coefficients of `columns` alone."""
        return float((self.covariance[columns, columns] * self.gram[columns, columns]).sum())

    def factorize(self, max_rank: int) -> tuple[np.ndarray, float]:
        """Return F, with `F @ F.T` as `covariance`, and the constant. Directions past `max_rank` add to the constant."""
        eigenvalues, eigenvectors = np.linalg.eigh(self.covariance)
        factor = (eigenvectors * np.sqrt(eigenvalues.clip(0)))[:, ::-1]
        remainder = factor[:, max_rank:]
        return factor[:, :max_rank], self.constant + float((self.gram @ remainder * remainder).sum())


def _compute_squared_bias(full: Fit, selected: Fit, kept: np.ndarray, event_count: float) -> np.ndarray:
    """Return the estimated squared bias from selection and from shrinkage, for all coefficients of `full`."""
    selection, shrinkage = full.coefficients.copy(), np.zeros(len(kept))
    selection[kept] -= selected.coefficients
    shrinkage[kept] = selected.shrinkage_bias
    # The estimates are themselves shrunk, and more so with few events.
    inflation = 1 + SMALL_SAMPLE_EVENTS / max(event_count, SMALL_SAMPLE_EVENTS / 3)
    return inflation * (np.outer(selection, selection) + SHRINKAGE_WEIGHT * np.outer(shrinkage, shrinkage))


def estimate_risk_variance(
    matrix: np.ndarray,
    likelihood: Likelihood,
    full: Fit,
    covariance: np.ndarray,
    selected: Fit,
    kept: np.ndarray,
    horizon: float,
) -> RiskVariance:
    """Return the mean squared error of the linear predictor of `selected`, which has the `kept` columns of `matrix`.

    `covariance` is that of `full`, before selection. A new patient's dropped columns are unknown, so they are
    predicted from the kept ones, and their residual variance goes into the constant.
    """
    prior_part = full.covariance * full.penalties @ full.covariance
    sampling_part = covariance - prior_part
    # The effective number of events: the information on the overall log odds or log hazard.
    event_count = float(likelihood.outcome.sum())
    if not isinstance(likelihood, CoxLikelihood):
        event_count = (
            likelihood.compute_information(matrix[:, :1], matrix @ full.coefficients).item() / full.design_effect
        )
    error = sampling_part + PRIOR_WEIGHT * prior_part + _compute_squared_bias(full, selected, kept, event_count)
    # The square of a dropped coefficient's estimate already includes its sampling variance.
    dropped_error = (error - (1 - DROPPED_SAMPLING_WEIGHT) * sampling_part)[np.ix_(~kept, ~kept)]
    if isinstance(likelihood, CoxLikelihood):  # the log baseline hazard replaces the intercept
        baseline_variance, gradient = likelihood.compute_baseline_uncertainty(
            matrix, matrix @ full.coefficients, horizon
        )
        jacobian = np.eye(len(kept))
        jacobian[0] += gradient
        error = jacobian @ error @ jacobian.T
        error[0, 0] += baseline_variance * (1 if np.ptp(likelihood.weight) else full.design_effect)
    gram = matrix.T @ matrix / len(matrix)
    projection = np.linalg.solve(gram[np.ix_(kept, kept)] + 1e-8 * np.eye(kept.sum()), gram[kept])
    projection[:, kept] = np.eye(kept.sum())
    residual_covariance = (gram - gram[:, kept] @ projection)[np.ix_(~kept, ~kept)]
    constant = float((residual_covariance * dropped_error).sum())
    return RiskVariance(projection @ error @ projection.T, constant, gram[np.ix_(kept, kept)])
