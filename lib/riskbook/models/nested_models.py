"""Test whether some predictors add to a regression, by comparing unpenalised nested models."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from math import inf, nan
from typing import Literal

import numpy as np
from scipy import linalg, stats
from sklearn.base import clone
from threadpoolctl import threadpool_limits

from riskbook.metrics.hazards import CoxLikelihood
from riskbook.models.design import Design
from riskbook.models.equation_model import EquationModel
from riskbook.models.penalised import Fit, Likelihood, fit_fixed_penalties
from riskbook.models.regression import FullModel
from riskbook.models.sampling import Sample

MIN_EVENTS_PER_PARAMETER = 2  # below which the unpenalised model is not fitted
SEPARATION_PENALTY = 1e-6  # keeps a coefficient finite if its column separates the outcomes
RANK_TOLERANCE = 1e-7


@dataclass(frozen=True)
class NestedTest:
    """`chi_squared` is `degrees_of_freedom` times the F statistic. It and `p` are NaN if the test is not estimable."""

    method: Literal["likelihood-ratio", "robust Wald"]
    degrees_of_freedom: int
    imputation_count: int
    chi_squared: float = nan
    p: float = nan


def run_added_value_tests(model: EquationModel, sample: Sample, subsets: Sequence[Collection[str]]) -> list[NestedTest]:
    """Test each subset of a regression model's predictors, with its interactions, given the other predictors.

    The test also adjusts for the predictors that are selected without any of `subsets`. Otherwise a marker that only
    displaced a correlated predictor would be significant.

    Parameters
    ----------
    model : EquationModel
        Fitted to `sample`, with every name in `subsets` under `keep`.
    sample : Sample
        The development cohort.
    subsets : sequence of lists of column names
        The predictors to test jointly.

    Returns
    -------
    list of NestedTest
        A likelihood-ratio test for each subset, or a robust Wald test under sampling weights or repeated patients.
    """
    added = list({name for names in subsets for name in names})
    baseline = clone(model.remove_predictors(added)).fit(
        sample.X.drop(columns=added), *sample.fit_arguments[1:], **sample.get_fit_keywords(model)
    )
    selected = list(dict.fromkeys([*model.predictors_, *baseline.predictors_]))
    with threadpool_limits(1):
        full_model = _fit_full_model(clone(model).set_params(keep=selected), sample)

        def mark_columns(is_term_marked: list[bool]) -> np.ndarray:
            return np.r_[False, np.array(is_term_marked, dtype=bool)[full_model.term_index]]

        names_by_term = [set(term.shape.names) for term in full_model.terms]
        is_selected = mark_columns([names <= set(selected) for names in names_by_term])
        is_selected[0] = True  # the intercept
        return [
            compare_nested_models(
                full_model.design.select_columns(is_selected),
                full_model.likelihood,
                mark_columns([not names.isdisjoint(subset) for names in names_by_term])[is_selected],
                full_model.sample.patient,
            )
            for subset in subsets
        ]


def _fit_full_model(model: EquationModel, sample: Sample) -> FullModel:
    fitted_rows = model._read_sample(
        sample.X, sample.y, sample.patient, sample.follow_up, sample.sampling_weight, sample.whole_follow_up
    )
    return model._fit_full_model(fitted_rows)


def compare_nested_models(
    design: Design, likelihood: Likelihood, is_tested: np.ndarray, patient: np.ndarray
) -> NestedTest:
    """Test that the coefficients of the `is_tested` columns of `design` are all 0, pooling over its imputations."""
    is_independent = _mark_independent_columns(design[0], is_tested)
    design, is_tested = design.select_columns(is_independent), is_tested[is_independent]
    is_robust = bool(np.ptp(likelihood.weight)) or len(np.unique(patient)) < len(patient)
    method: Literal["likelihood-ratio", "robust Wald"] = "robust Wald" if is_robust else "likelihood-ratio"
    tested_count, imputation_count = int(is_tested.sum()), len(design)
    outcomes = [1] if isinstance(likelihood, CoxLikelihood) else [0, 1]
    event_count = min(len(np.unique(patient[likelihood.outcome == outcome])) for outcome in outcomes)
    if not tested_count or event_count < MIN_EVENTS_PER_PARAMETER * (len(is_tested) - 1):
        return NestedTest(method, tested_count, imputation_count)
    statistic, variance_increase = (
        _compute_wald_statistic(design, likelihood, is_tested, patient)
        if is_robust
        else _compute_likelihood_ratio(design, likelihood, is_tested)
    )
    chi_squared = max(statistic, 0) / (1 + variance_increase)
    denominator = _compute_denominator_degrees_of_freedom(variance_increase, tested_count, imputation_count)
    p = (
        stats.chi2.sf(chi_squared, tested_count)
        if denominator == inf
        else stats.f.sf(chi_squared / tested_count, tested_count, denominator)
    )
    return NestedTest(method, tested_count, imputation_count, chi_squared, float(p))


def _mark_independent_columns(matrix: np.ndarray, is_tested: np.ndarray) -> np.ndarray:
    """Mark a basis of the untested columns, and the tested columns that extend it to a basis of `matrix`."""
    is_independent, tolerance = np.zeros(len(is_tested), dtype=bool), RANK_TOLERANCE * np.sqrt(len(matrix))
    for columns in (np.flatnonzero(~is_tested), np.flatnonzero(is_tested)):
        if len(columns):
            orthogonal, triangular, order = linalg.qr(matrix[:, columns], mode="economic", pivoting=True)
            rank = np.count_nonzero(np.abs(np.diag(triangular)) > tolerance)
            is_independent[columns[order[:rank]]] = True
            matrix = matrix - orthogonal[:, :rank] @ (orthogonal[:, :rank].T @ matrix)
    return is_independent


def _fit_each_imputation(design: Design, likelihood: Likelihood) -> list[Fit]:
    penalties = np.full(design.matrix.shape[1], SEPARATION_PENALTY)
    return [fit_fixed_penalties(Design(matrix), likelihood, penalties) for matrix in design]


def _compute_deviance(likelihood: Likelihood, linear: np.ndarray) -> float:
    # The loss of `CoxLikelihood` is the partial likelihood only where the mean linear predictor is 0.
    return 2 * likelihood.compute_loss(linear - linear.mean() if isinstance(likelihood, CoxLikelihood) else linear)


def _compute_likelihood_ratio(design: Design, likelihood: Likelihood, is_tested: np.ndarray) -> tuple[float, float]:
    """Return the likelihood ratio at the pooled coefficients and the relative increase in variance: the rule D3."""

    def compute_mean_deviances(nested: Design) -> np.ndarray:
        estimates = [fit.coefficients for fit in _fit_each_imputation(nested, likelihood)]
        pooled = np.mean(estimates, axis=0)
        deviances = [
            [_compute_deviance(likelihood, matrix @ coefficients) for coefficients in (own, pooled)]
            for matrix, own in zip(nested, estimates, strict=True)
        ]
        return np.mean(deviances, axis=0)

    mean_ratio, pooled_ratio = compute_mean_deviances(design.select_columns(~is_tested)) - compute_mean_deviances(
        design
    )
    if (count := len(design)) == 1:
        return float(pooled_ratio), 0
    increase = (count + 1) / (is_tested.sum() * (count - 1)) * (mean_ratio - pooled_ratio)
    return float(pooled_ratio), max(float(increase), 0)


def _compute_wald_statistic(
    design: Design, likelihood: Likelihood, is_tested: np.ndarray, patient: np.ndarray
) -> tuple[float, float]:
    """Return the Wald statistic under the mean sandwich covariance and the relative increase in variance: the rule D1."""
    from statsmodels.stats.sandwich_covariance import cov_cluster

    fits, covariances = _fit_each_imputation(design, likelihood), []
    for matrix, fit in zip(design, fits, strict=True):
        scores = likelihood.compute_score_residuals(matrix, matrix @ fit.coefficients)
        covariances.append(cov_cluster((scores, fit.covariance), patient)[np.ix_(is_tested, is_tested)])
    estimates = np.array([fit.coefficients[is_tested] for fit in fits])
    precision, pooled = np.linalg.pinv(np.mean(covariances, axis=0), hermitian=True), estimates.mean(axis=0)
    between = (estimates - pooled).T @ (estimates - pooled) / max(len(fits) - 1, 1)
    return float(pooled @ precision @ pooled), float((1 + 1 / len(fits)) * np.trace(between @ precision) / len(pooled))


def _compute_denominator_degrees_of_freedom(increase: float, tested_count: int, imputation_count: int) -> float:
    """Return those of Li, Raghunathan and Rubin (1991), for the relative `increase` in variance from missing values."""
    if increase < 1e-6:
        return inf
    if (count := tested_count * (imputation_count - 1)) > 4:
        return 4 + (count - 4) * (1 + (1 - 2 / count) / increase) ** 2
    return count * (1 + 1 / tested_count) * (1 + 1 / increase) ** 2 / 2
