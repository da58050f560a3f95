"""The minimum sample size for a model of a yes/no outcome (Riley et al., doi:10.1002/sim.7992)."""

from dataclasses import dataclass
from math import ceil, exp, log, prod, sqrt
from statistics import NormalDist

import numpy as np
import pandas as pd

from riskbook.cohort.labels import find_rare_levels
from riskbook.config.study import Study
from riskbook.limits import MAX_EQUATION_LEVELS, MIN_REPORTABLE_COUNT

SHRINKAGE = 0.9
OPTIMISM = 0.05  # in Nagelkerke's R²
MARGIN = 0.05  # of the overall risk's 95% interval
ASSUMED_NAGELKERKE = 0.15  # the authors' advice when no earlier model gives an R²
KNOT_QUANTILES = (0.05, 0.35, 0.65, 0.95)
WINSORISED_PROPORTION = 0.005  # in each tail


@dataclass(frozen=True)
class SampleSize:
    parameters: int
    prevalence: float
    r2: float  # Cox-Snell
    for_shrinkage: int
    for_optimism: int
    for_overall_risk: int

    @property
    def required(self) -> int:
        return max(self.for_shrinkage, self.for_optimism, self.for_overall_risk)


def count_parameters(column: pd.Series, patient: np.ndarray, is_linear: bool = False) -> int:
    """Return the regression model's number of candidate parameters for one predictor, before any selection.

    A number has one fewer than its distinct spline knots, and at least one if it varies after winsorising. A category
    has one for each level after the first, not counting rare levels.
    """
    recorded = column.dropna()
    if len(recorded) < 2 * MIN_REPORTABLE_COUNT:
        return 0
    if column.dtype != float:
        level_count = recorded.nunique() - len(find_rare_levels(column, patient))
        count = int(np.clip(level_count, 1, MAX_EQUATION_LEVELS)) - 1
        return min(count, 1) if is_linear and column.cat.ordered else count
    values, tail_count = np.sort(recorded), max(MIN_REPORTABLE_COUNT - 1, int(WINSORISED_PROPORTION * len(recorded)))
    if values[tail_count] == values[-1 - tail_count]:  # the tails hold all the variation
        tail_count = MIN_REPORTABLE_COUNT - 1
    values = values.clip(values[tail_count], values[-1 - tail_count])
    knot_count = 0 if is_linear else len(np.unique(np.quantile(values, KNOT_QUANTILES)))
    return min(max(knot_count - 1, 1), len(np.unique(values)) - 1)


def count_model_parameters(X: pd.DataFrame, patient: np.ndarray, study: Study, has_indicators: bool) -> int:
    """Return the candidate parameters of all predictors, of the study's interactions, and of any missing indicators."""
    count = sum(count_parameters(column, patient, name in study.linear) for name, column in X.items())
    for pair in (pair for pair in study.interactions if set(pair) <= set(X)):
        count += prod(count_parameters(X[name], patient, is_linear=True) for name in pair)
    is_indicated = np.minimum(X.isna().sum(), X.count()) >= MIN_REPORTABLE_COUNT
    return count + (int(is_indicated.sum()) if has_indicators else 0)


def estimate_cox_snell_r2(auc: float, prevalence: float) -> float:
    """Return the R² implied by `auc`, if the log odds are normal within each outcome (doi:10.1002/sim.8806)."""
    shift = sqrt(2) * NormalDist().inv_cdf(auc)
    points, weights = np.polynomial.hermite_e.hermegauss(80)
    intercept = log(prevalence / (1 - prevalence)) - shift**2 / 2
    losses = [np.logaddexp(0, sign * (intercept + shift * (points + centre))) for sign, centre in ((1, 0), (-1, shift))]
    loss = np.array([1 - prevalence, prevalence]) @ np.average(losses, axis=1, weights=weights)
    null_loss = -(prevalence * log(prevalence) + (1 - prevalence) * log(1 - prevalence))
    return 1 - exp(2 * (loss - null_loss))


def compute_riley_sample_size(parameters: int, prevalence: float, r2: float | None = None) -> SampleSize:
    """Compute Riley's three criteria for an expected Cox-Snell `r2`."""
    max_r2 = 1 - exp(2 * (prevalence * log(prevalence) + (1 - prevalence) * log(1 - prevalence)))
    r2 = ASSUMED_NAGELKERKE * max_r2 if r2 is None else r2

    def solve_for_shrinkage(factor: float) -> int:
        return ceil(parameters / ((factor - 1) * log(1 - r2 / factor)))

    return SampleSize(
        parameters,
        prevalence,
        r2,
        for_shrinkage=solve_for_shrinkage(SHRINKAGE),
        for_optimism=solve_for_shrinkage(r2 / (r2 + OPTIMISM * max_r2)),
        for_overall_risk=ceil((1.96 / MARGIN) ** 2 * prevalence * (1 - prevalence)),
    )
