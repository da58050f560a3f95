"""Ridge regression with estimated penalties, and backward elimination of its predictors.

With several imputations, the mean of their log likelihoods is maximised, which equals one fit to them stacked.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.special import expit

from riskbook.metrics.hazards import CoxLikelihood
from riskbook.models.design import Design
from riskbook.models.terms import PARTS

ITERATION_COUNT = 8
MAX_DESIGN_EFFECT_ROWS = 20_000  # above which the design effect is estimated from a subset of patients
# The prior variance of the coefficients of each of `PARTS`, and the prior's weight in coefficients.
PRIOR_VARIANCES, PRIOR_WEIGHT = np.array([0.03, 0.005, 0.02, 0.03]), 2
# Of the Student's t prior that shrinks each predictor's variance toward the common one.
PRIOR_DEGREES_OF_FREEDOM = 2


@dataclass(frozen=True)
class Logistic:
    outcome: np.ndarray
    weight: np.ndarray | float = 1

    def compute_loss(self, linear_predictor: np.ndarray) -> float:
        return float(np.sum(self.weight * (np.logaddexp(0, linear_predictor) - self.outcome * linear_predictor)))

    def compute_residuals(self, linear_predictor: np.ndarray) -> np.ndarray:
        return self.weight * (self.outcome - expit(linear_predictor))

    def compute_score_residuals(self, design: np.ndarray, linear_predictor: np.ndarray) -> np.ndarray:
        return design * self.compute_residuals(linear_predictor)[:, None]

    def compute_information(self, design: np.ndarray, linear_predictor: np.ndarray) -> np.ndarray:
        scaled = design * np.sqrt(self.weight * expit(linear_predictor) * expit(-linear_predictor))[:, None]
        return scaled.T @ scaled


# Each is a function of every row's linear predictor.
Likelihood = Logistic | CoxLikelihood


@dataclass(frozen=True)
class Fit:
    """The first column of a design is the intercept's. Each row counts as 1 / `design_effect` of a patient."""

    coefficients: np.ndarray
    penalties: np.ndarray
    covariance: np.ndarray  # within an imputation
    design_effect: float = 1

    @property
    def shrinkage_bias(self) -> np.ndarray:
        """The first-order estimate of how far the penalties moved the coefficients toward 0."""
        return self.covariance @ (self.penalties * self.coefficients)


def _take_newton_step(design: Design, likelihood: Likelihood, start: Fit, information_count: int = 1) -> Fit:
    """Take one Newton step, halved until the penalised loss does not increase.

    The information matrix is averaged over only the first `information_count` imputations, which changes the path
    and not the optimum.
    """
    coefficients, penalties, scale = start.coefficients, start.penalties, len(design) * start.design_effect
    score, information, initial_loss = (
        -penalties * coefficients,
        np.diag(penalties + 1e-9),
        penalties @ coefficients**2 / 2,
    )
    for index, matrix in enumerate(design):
        linear = matrix @ coefficients
        score += likelihood.compute_residuals(linear) @ matrix / scale
        initial_loss += likelihood.compute_loss(linear) / scale
        if index < information_count:
            information += likelihood.compute_information(matrix, linear) / (information_count * start.design_effect)

    def compute_penalized_loss(trial: np.ndarray) -> float:
        return sum(likelihood.compute_loss(matrix @ trial) for matrix in design) / scale + penalties @ trial**2 / 2

    covariance = np.linalg.inv(information)
    step = covariance @ score
    while np.abs(step).max() > 1e-4 and compute_penalized_loss(coefficients + step) > initial_loss:
        step /= 2
    return replace(start, coefficients=coefficients + step, covariance=covariance)


def refit_columns(design: Design, likelihood: Likelihood, fit: Fit, kept: np.ndarray) -> Fit:
    """Fit `design`, which has only the `kept` columns of `fit`, with their penalties from `fit`."""
    fit = replace(fit, coefficients=fit.coefficients[kept], penalties=fit.penalties[kept])
    for _ in range(50):
        previous, fit = fit, _take_newton_step(design, likelihood, fit, information_count=len(design))
        if np.abs(fit.coefficients - previous.coefficients).max() < 1e-4:  # the next step would be about its square
            break
    return fit


def fit_fixed_penalties(design: Design, likelihood: Likelihood, penalties: np.ndarray) -> Fit:
    start = Fit(np.zeros(len(penalties)), penalties, np.eye(len(penalties)))
    return refit_columns(design, likelihood, start, np.ones(len(penalties), dtype=bool))


def fit_linear_hazards(likelihood: CoxLikelihood, standardized: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a ridge Cox model's coefficients for the `standardized` columns, and each row's baseline hazard."""
    column_count = standardized.shape[1]
    coefficients = fit_fixed_penalties(
        Design(standardized), likelihood, np.full(column_count, column_count)
    ).coefficients
    return coefficients, likelihood.compute_row_hazards(standardized @ coefficients)


def estimate_between_covariance(design: Design, likelihood: Likelihood, fit: Fit) -> np.ndarray:
    """Return the between-imputation part of Rubin's variance. Each imputation's estimate is one Newton step from `fit`."""
    if len(design) == 1:
        return np.zeros_like(fit.covariance)
    scores = np.array([likelihood.compute_residuals(matrix @ fit.coefficients) @ matrix for matrix in design])
    return (1 + 1 / len(design)) * np.cov(scores @ fit.covariance / fit.design_effect, rowvar=False)


def _compute_score_covariance(scores: np.ndarray, patient: np.ndarray) -> np.ndarray:
    by_patient = sparse.csr_array((np.ones(len(patient)), (patient, np.arange(len(patient))))) @ scores
    return by_patient.T @ by_patient


def estimate_within_covariance(design: Design, likelihood: Likelihood, fit: Fit, patient: np.ndarray) -> np.ndarray:
    """Return the covariance of `fit` within an imputation. Under sampling weights it is a sandwich estimate."""
    if not np.ptp(likelihood.weight):
        return fit.covariance
    scores = likelihood.compute_score_residuals(design[0], design[0] @ fit.coefficients) / fit.design_effect
    return fit.covariance @ (_compute_score_covariance(scores, patient) + np.diag(fit.penalties)) @ fit.covariance


def _estimate_design_effect(matrix: np.ndarray, likelihood: Likelihood, fit: Fit, patient: np.ndarray) -> float:
    """Return the variance inflation from sampling weights, or from the correlation between a patient's rows."""
    linear = matrix @ fit.coefficients
    if np.ptp(likelihood.weight) and len(fit.coefficients) > 1:
        slopes, covariance = matrix[:, 1:], fit.covariance[1:, 1:]
        robust = _compute_score_covariance(likelihood.compute_score_residuals(slopes, linear), patient)
        return float(np.sum(covariance * robust) / np.sum(covariance * likelihood.compute_information(slopes, linear)))
    if patient.max() + 1 == len(patient):
        return 1
    rows = np.flatnonzero(patient % (1 + len(patient) // MAX_DESIGN_EFFECT_ROWS) == 0)
    scores = matrix[rows] * likelihood.compute_residuals(linear)[rows, None]
    clustered = _compute_score_covariance(scores, patient[rows])
    return max(1, np.sum(fit.covariance * clustered) / np.sum(fit.covariance * (scores.T @ scores)))


def estimate_penalties(
    design: Design,
    likelihood: Likelihood,
    term_index: np.ndarray,
    part: np.ndarray,
    patient: np.ndarray,
    screened_out: np.ndarray,
    recorded: np.ndarray,
) -> Fit:
    """Wood and Fasiolo's (2017) update: a variance is its coefficients' sum of squares over their effective number.

    Each `part` of each term has a variance, shrunk toward the common variance of that part in all terms, so strong
    predictors are penalised less than weak ones. The columns in `screened_out` (part, score and information) also
    count toward the common variance, which would otherwise be biased upward by the screening.

    `recorded` is the proportion of each column's information that does not come from imputed values. Those only
    repeat what the recorded values show, so the penalty is divided by it.
    """
    blocks, block = np.unique(term_index * len(PARTS) + part, return_inverse=True)
    kind, (other_part, score, information) = blocks % len(PARTS), screened_out
    kinds = np.r_[kind, other_part].astype(int)
    common, variance = PRIOR_VARIANCES, PRIOR_VARIANCES[kind]
    coefficients, design_effect = np.zeros(len(block) + 1), 1.0
    intercept_only, start = Design(np.ones((len(patient), 1))), Fit(np.zeros(1), np.zeros(1), np.eye(1))
    coefficients[0] = _take_newton_step(intercept_only, likelihood, start).coefficients[0]
    for _ in range(ITERATION_COUNT):
        start = Fit(coefficients, np.r_[0, 1 / (variance[block] * recorded)], start.covariance, design_effect)
        fit = _take_newton_step(design, likelihood, start)
        coefficients, design_effect = fit.coefficients, _estimate_design_effect(design[0], likelihood, fit, patient)
        squares = np.bincount(block, coefficients[1:] ** 2)
        effective = np.bincount(block, 1 - (np.diag(fit.covariance) * fit.penalties)[1:])
        univariate_variance = 1 / (information + design_effect / common[other_part.astype(int)])
        all_squares = np.bincount(
            kinds, np.r_[squares * common[kind] / variance, (score * univariate_variance) ** 2], len(PARTS)
        )
        all_effective = np.bincount(kinds, np.r_[effective, information * univariate_variance], len(PARTS))
        common = (all_squares + PRIOR_WEIGHT * PRIOR_VARIANCES) / (all_effective + PRIOR_WEIGHT)
        variance = (squares + PRIOR_DEGREES_OF_FREEDOM * common[kind]) / (effective + PRIOR_DEGREES_OF_FREEDOM)
    return fit


def compute_elimination_order(
    fit: Fit, term_index: np.ndarray, recorded: np.ndarray, protected: set[int]
) -> list[tuple[int, float]]:
    """Return the terms not in `protected` in order of elimination, each with its increase in penalised deviance."""
    coefficients, covariance, order = fit.coefficients[1:] * np.sqrt(recorded), fit.covariance[1:, 1:].copy(), []
    remaining = {
        int(term): np.flatnonzero(term_index == term) for term in np.unique(term_index) if term not in protected
    }
    while remaining:
        costs: dict[int, float] = {}
        for width in {len(columns) for columns in remaining.values()}:  # terms of one width are solved together
            terms = [term for term, columns in remaining.items() if len(columns) == width]
            blocks = np.array([remaining[term] for term in terms])
            solved = np.linalg.solve(covariance[blocks[:, :, None], blocks[:, None]], coefficients[blocks, None])
            costs |= dict(zip(terms, (coefficients[blocks] * solved[:, :, 0]).sum(axis=1).tolist(), strict=True))
        cost, weakest = min((cost, term) for term, cost in costs.items())
        columns = remaining.pop(weakest)
        # Condition the remaining coefficients on this term's being zero.
        projection = np.linalg.solve(covariance[np.ix_(columns, columns)], covariance[columns])
        coefficients -= projection.T @ coefficients[columns]
        covariance -= covariance[:, columns] @ projection
        order.append((weakest, cost))
    return order
