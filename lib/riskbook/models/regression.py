"""Fit the candidate terms with estimated penalties, and select among them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from riskbook.metrics.hazards import CoxLikelihood
from riskbook.models import penalised
from riskbook.models.chained_imputation import Imputations
from riskbook.models.design import Design, build_design
from riskbook.models.risk_variance import RiskVariance, estimate_risk_variance
from riskbook.models.sampling import Sample
from riskbook.models.terms import Term

# A predictor is dropped if its removal increases the penalised deviance by less than a threshold. As in the BIC, that is
# a multiple of the log of the number of events.
THRESHOLD_PER_LOG_EVENT, MIN_THRESHOLD = 0.62, 2
# From this proportion of candidates that pass, the others are probably real too, and the threshold is reduced in full.
DENSE_PROPORTION, MAX_THRESHOLD_REDUCTION = 0.4, 0.5
CURVE_POINT_COUNT = 20  # of the baseline hazard
MIN_HAZARD = 1e-9


@dataclass(frozen=True)
class Effect:
    """One term's contribution to the linear predictor."""

    term: Term
    columns: slice  # of the design
    coefficients: np.ndarray
    contribution_sd: float  # the standard deviation of its contribution
    missing_proportion: float

    def compute_contribution(self, *values: pd.Series) -> np.ndarray:
        """Return the contribution of each of `values`, with the rounded coefficients that are printed."""
        return self.term.compute_columns(*values) @ self.term.round_coefficients(self.coefficients)


@dataclass(frozen=True)
class Regression:
    """A fitted regression. It holds no value of any single patient."""

    effects: list[Effect]  # the predictors by importance, then the interactions
    fit: penalised.Fit
    within_covariance: np.ndarray
    between_covariance: np.ndarray
    imputation_count: int
    patient_count: int
    horizons: list[float]  # for a time to event, the primary one first
    baseline_hazard: dict[float, float]  # cumulative, at the horizons and on a grid of times
    term_means: np.ndarray
    term_covariance: np.ndarray
    risk_variance: RiskVariance

    def build_design(self, values: Mapping[str, pd.Series]) -> np.ndarray:
        """Return the design of the terms whose predictors are all in `values`, with 0 in every other column."""
        design = np.zeros((len(next(iter(values.values()))), len(self.fit.coefficients)))
        for effect in self.effects:
            if set(names := effect.term.shape.names) <= set(values):
                design[:, effect.columns] = effect.term.build_design(*(values[name] for name in names))
        return design

    def estimate_contrasts(self, contrasts: np.ndarray) -> pd.DataFrame:
        """Return each row of `contrasts` times the coefficients, with a 95% interval that allows for shrinkage."""
        within, between = (
            np.abs((contrasts @ covariance * contrasts).sum(axis=1))
            for covariance in (self.within_covariance, self.between_covariance)
        )
        within += (contrasts @ self.fit.shrinkage_bias) ** 2
        missing_information = np.maximum(between / (within + between + 1e-300), 1e-6)
        quantile = stdtrit(max(self.imputation_count - 1, 1) / missing_information**2, 0.975)
        estimate, margin = contrasts @ self.fit.coefficients, quantile * np.sqrt(within + between)
        return pd.DataFrame({"estimate": estimate, "low": estimate - margin, "high": estimate + margin})


def _select_weak_terms(
    fit: penalised.Fit, term_index: np.ndarray, recorded: np.ndarray, protected: set[int], outcome: np.ndarray
) -> tuple[list[int], list[int]]:
    """Return the terms that are too weak to keep, and all unprotected terms from the weakest to the strongest.

    At first, only the `recorded` proportion of the information counts as evidence. The more candidates pass, the more
    lenient a second pass is: its threshold is lower, and imputed values count as well.
    """

    def list_weak(steps: list[tuple[int, float]], limit: float) -> list[int]:
        return [index for index, _ in takewhile(lambda step: step[1] < limit, steps)]

    threshold = max(MIN_THRESHOLD, THRESHOLD_PER_LOG_EVENT * np.log(np.bincount(outcome).min()))
    strict = lenient = penalised.compute_elimination_order(fit, term_index, recorded, protected)
    pass_proportion = 1 - len(list_weak(strict, threshold)) / max(len(strict), 1)
    leniency = min(1, pass_proportion / DENSE_PROPORTION) ** 2
    if (recorded < 1).any():
        counted = recorded / (1 - leniency * (1 - recorded))
        lenient = penalised.compute_elimination_order(fit, term_index, counted, protected)
    return list_weak(lenient, threshold * (1 - MAX_THRESHOLD_REDUCTION * leniency)), [index for index, _ in strict]


def _compute_recorded_information(term: Term, imputations: Imputations, outcome: np.ndarray) -> float:
    """Return the proportion of the information on `term` that is left in the rows without an imputed value."""
    is_recorded = np.ones(len(outcome), dtype=bool)
    for name in term.shape.names:
        is_recorded[imputations.rows.get(name, [])] = False
    total, recorded = (np.sum(1 / (np.bincount(rows, minlength=2) + 0.5)) for rows in (outcome, outcome[is_recorded]))
    return float(total / recorded)


@dataclass(frozen=True)
class FullModel:
    """The fit of all candidate `terms`, and the order in which selection drops them."""

    terms: Sequence[Term]
    sample: Sample
    population_weight: np.ndarray  # of each row
    design: Design
    likelihood: penalised.Likelihood
    fit: penalised.Fit
    covariance: np.ndarray  # within and between imputations
    term_index: np.ndarray  # of each column after the intercept's
    weak_terms: list[int]
    elimination_order: list[int]

    @classmethod
    def from_terms(
        cls,
        terms: Sequence[Term],
        sample: Sample,
        population_weight: np.ndarray,
        imputations: Imputations,
        likelihood: penalised.Likelihood,
        screened_out: np.ndarray,
        keep: Collection[str],
    ) -> Self:
        design, patient = build_design(terms, sample.X, imputations), sample.patient
        term_index = np.repeat(np.arange(len(terms)), [len(term.parts) for term in terms])
        part = np.concatenate([np.empty(0, dtype=int), *(term.parts for term in terms)])
        recorded = np.array([_compute_recorded_information(term, imputations, likelihood.outcome) for term in terms])
        recorded = recorded[term_index]
        fit = penalised.estimate_penalties(
            design, likelihood, term_index, part, patient, screened_out, np.sqrt(recorded)
        )
        covariance = penalised.estimate_within_covariance(design, likelihood, fit, patient)
        covariance = covariance + penalised.estimate_between_covariance(design, likelihood, fit)
        protected = {index for index, term in enumerate(terms) if set(term.shape.names) <= set(keep)}
        weak_terms, order = _select_weak_terms(fit, term_index, recorded, protected, sample.y)
        return cls(terms, sample, population_weight, design, likelihood, fit, covariance, term_index, weak_terms, order)

    def select_terms(self, max_predictors: int | None) -> Regression:
        """Drop the weakest predictors, then any over `max_predictors`, and refit the rest."""
        predictor_count = sum(len(term.shape.names) == 1 for term in self.terms)
        dropped = self.weak_terms[: max(predictor_count - 1, 0)]  # at least one predictor remains
        remaining = [index for index in self.elimination_order if index not in dropped]
        dropped += remaining[: max(predictor_count - len(dropped) - (max_predictors or predictor_count), 0)]
        kept = np.r_[True, ~np.isin(self.term_index, dropped)]
        design = self.design.select_columns(kept)
        fit = penalised.refit_columns(design, self.likelihood, self.fit, kept)

        terms = [term for index, term in enumerate(self.terms) if index not in dropped]
        slices = [slice(*ends) for ends in pairwise(np.cumsum([1, *(len(term.parts) for term in terms)]).tolist())]
        by_term = np.zeros((len(fit.coefficients), len(terms)))
        for index, columns in enumerate(slices):
            by_term[columns, index] = fit.coefficients[columns]
        contributions = np.vstack([matrix @ by_term for matrix in design])
        weight = np.tile(self.population_weight / self.population_weight.sum() / len(design), len(design))
        centred = contributions - (means := weight @ contributions)
        covariance = centred.T * weight @ centred
        effects = [
            Effect(term, columns, fit.coefficients[columns], deviation, self._compute_missing_proportion(term))
            for term, columns, deviation in zip(terms, slices, np.sqrt(np.diag(covariance)).tolist(), strict=True)
        ]
        ranking = sorted(
            range(len(effects)),
            key=lambda index: (len(terms[index].shape.names), -round(effects[index].contribution_sd, 9)),
        )
        return Regression(
            effects=[effects[index] for index in ranking],
            fit=fit,
            within_covariance=penalised.estimate_within_covariance(design, self.likelihood, fit, self.sample.patient),
            between_covariance=penalised.estimate_between_covariance(design, self.likelihood, fit),
            imputation_count=len(design),
            patient_count=len(np.unique(self.sample.patient)),
            horizons=self.horizons,
            baseline_hazard=self._compute_baseline_hazard(design, fit),
            term_means=means[ranking],
            term_covariance=covariance[np.ix_(ranking, ranking)],
            risk_variance=estimate_risk_variance(
                self.design[0], self.likelihood, self.fit, self.covariance, fit, kept, next(iter(self.horizons), 0)
            ),
        )

    def _compute_missing_proportion(self, term: Term) -> float:
        return float(term.shape.mark_missing(*(self.sample.X[name] for name in term.shape.names)).mean())

    @property
    def horizons(self) -> list[float]:
        if self.sample.whole_follow_up:
            return [horizon.time for horizon in self.sample.whole_follow_up.horizons]
        return [] if self.sample.follow_up is None else [float(self.sample.follow_up["time"].max())]

    def _compute_baseline_hazard(self, design: Design, fit: penalised.Fit) -> dict[float, float]:
        if not isinstance(self.likelihood, CoxLikelihood):
            return {}
        likelihood = self.likelihood
        if self.sample.whole_follow_up:
            likelihood = CoxLikelihood(self.sample.at_last_horizon().to_predictions_frame())
        grid = max(self.horizons) * np.arange(1, CURVE_POINT_COUNT) / CURVE_POINT_COUNT
        times = np.union1d([float(f"{time:.6g}") for time in grid], self.horizons)
        hazards = [likelihood.compute_baseline_hazard(matrix @ fit.coefficients, times) for matrix in design]
        return dict(zip(times.tolist(), np.mean(hazards, axis=0).clip(MIN_HAZARD).tolist(), strict=True))
