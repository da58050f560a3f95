"""The Cox partial likelihood and statistics derived from it. Risk set sums are cumulative, so cost is linear in rows."""

from copy import copy
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import optimize

from riskbook.metrics.censoring import estimate_observation_probability
from riskbook.metrics.intervals import Z
from riskbook.metrics.risk_sets import get_entry_times, get_sampling_weights
from riskbook.metrics.scores import MIN_RISK


def _accumulate(values: np.ndarray) -> np.ndarray:
    """Return the sums of the first 0, 1, ..., all rows of `values`."""
    sums = np.zeros((len(values) + 1, *values.shape[1:]))
    np.cumsum(values, axis=0, out=sums[1:])
    return sums


class CoxLikelihood:
    """The partial likelihood with Efron's ties. A row with a competing event stays at risk with Fine-Gray weights.

    The likelihood is invariant to an intercept, so the loss also penalises the mean linear predictor toward 0.

    `rows` may have `entry` and `sampling_weight`. The attribute `weight` is the latter scaled to a mean of 1, so with
    unequal weights the inverse information is not a covariance: use the sandwich of `compute_score_residuals`.
    """

    def __init__(self, rows: pd.DataFrame) -> None:
        time, entry, self.outcome = rows["time"].to_numpy(), get_entry_times(rows), rows["outcome"].to_numpy()
        self.weight, is_observed = get_sampling_weights(rows), entry < time
        self._risk_weight = self.weight * is_observed
        self._order = np.argsort(time, kind="stable")
        self.events = self._order[((self.outcome == 1) & is_observed)[self._order]]
        self.times = time[self.events]
        self._first, self._prior_event_count = (
            np.searchsorted(time[self._order], self.times),
            self.times.searchsorted(time, "right"),
        )
        _, self._starts, self._tie, self._tie_sizes = np.unique(self.times, True, True, True)
        self._tie_fraction = (np.arange(len(self.times)) - self._starts[self._tie]) / self._tie_sizes[self._tie]
        # As in R, each term of Efron's approximation has the mean weight of the tied events.
        self._event_weight, self._step_weight = self.weight[self.events], self._average_ties(self.weight[self.events])

        delayed = np.flatnonzero(np.isfinite(entry) & is_observed)
        self._delayed = delayed[np.argsort(-entry[delayed], kind="stable")]  # the latest entry first
        self._pending_count = np.searchsorted(-entry[self._delayed], -self.times, "right")
        self._missed_event_count = self.times.searchsorted(entry[self._delayed], "right")

        observation, is_competing = estimate_observation_probability(rows), rows["competing"].to_numpy() & is_observed
        self._competing_weight = is_competing / np.where(is_competing, observation, 1)
        self._observation_at_event = observation[self.events]

    def weight_by_time(self, factors: np.ndarray) -> Self:
        """Return the likelihood whose term for each of `times` is multiplied by its non-negative factor."""
        weighted = copy(self)
        weighted._event_weight, weighted._step_weight = self._event_weight * factors, self._step_weight * factors
        return weighted

    def _sum_ties(self, values: np.ndarray) -> np.ndarray:
        """Return, for each event, the sum of `values` over the events at the same time."""
        return np.add.reduceat(values, self._starts)[self._tie]

    def _average_ties(self, values: np.ndarray) -> np.ndarray:
        return (self._sum_ties(values).T / self._tie_sizes[self._tie]).T

    def _sum_over_risk_sets(self, values: np.ndarray) -> np.ndarray:
        """Return, for each event, the sum of each column of `values` over its risk set."""
        latest_first, positions = self._order[::-1], -1 - self._first
        sums = values[latest_first].cumsum(axis=0)[positions]
        sums -= self._tie_fraction[:, None] * self._sum_ties(values[self.events])
        if len(self._delayed):
            sums -= _accumulate(values[self._delayed])[self._pending_count]
        if self._competing_weight.any():
            weighted = (values * self._competing_weight[:, None])[self._order]
            sums += self._observation_at_event[:, None] * _accumulate(weighted)[self._first]
        return sums

    def _compute_exposure(self, steps: np.ndarray) -> np.ndarray:
        """Return, for each row, the sum of the events' `steps` over the risk sets that contain it."""
        cumulative = _accumulate(steps)
        sums = cumulative[self._prior_event_count]
        sums[self._delayed] -= cumulative[self._missed_event_count]
        sums[self.events] -= self._sum_ties(self._tie_fraction * steps)
        if self._competing_weight.any():
            weighted = _accumulate(steps * self._observation_at_event)
            sums += self._competing_weight * (weighted[-1] - weighted[self._prior_event_count])
        return sums

    def _compute_hazards(self, linear: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's weighted relative hazard, and their sum over each event's risk set."""
        relative = self._risk_weight * np.exp(np.clip(linear, -100, 100))
        totals = self._sum_over_risk_sets(relative[:, None])[:, 0]
        # Subtracting the pending entries can lose all precision at an extreme `linear`.
        return relative, np.maximum(totals, (1 - self._tie_fraction) * relative[self.events])

    def _compute_expected_values(self, design: np.ndarray, linear: np.ndarray) -> np.ndarray:
        """Return, for each event, the hazard-weighted mean of `design` in its risk set."""
        relative, totals = self._compute_hazards(linear)
        return self._sum_over_risk_sets(design * relative[:, None]) / totals[:, None]

    def compute_baseline_hazard(self, linear: np.ndarray, time: ArrayLike = np.inf) -> Any:
        """Return the cumulative hazard at each `time` (by default the end of follow-up) where the linear predictor is 0."""
        return _accumulate(self._step_weight / self._compute_hazards(linear)[1])[self.times.searchsorted(time, "right")]

    def compute_row_hazards(self, linear: np.ndarray) -> np.ndarray:
        """Return the cumulative baseline hazard over each row's time at risk."""
        return self._compute_exposure(self._step_weight / self._compute_hazards(linear)[1]).clip(0)

    def compute_baseline_residuals(self, linear: np.ndarray, time: float = np.inf) -> np.ndarray:
        """Return each row's weighted influence on the log baseline hazard at `time`, given the coefficients."""
        relative, totals = self._compute_hazards(linear)
        inverse_totals = (self.times <= time) / totals
        residuals = -relative * self._compute_exposure(self._step_weight * inverse_totals**2)
        residuals[self.events] += self._event_weight * self._average_ties(inverse_totals)
        return residuals / (self._step_weight @ inverse_totals or 1)

    def compute_baseline_uncertainty(
        self, design: np.ndarray, linear: np.ndarray, time: float = np.inf
    ) -> tuple[float, np.ndarray]:
        """Return the variance of the log baseline hazard at `time` given the coefficients, and its gradient in them."""
        steps = (self.times <= time) * self._step_weight / self._compute_hazards(linear)[1]
        proportions = steps / (steps.sum() or 1)
        terms = self.compute_baseline_residuals(linear, time) if np.ptp(self.weight) else proportions
        return float(terms @ terms), -proportions @ self._compute_expected_values(design, linear)

    def compute_loss(self, linear: np.ndarray) -> float:
        log_totals, event_linear = np.log(self._compute_hazards(linear)[1]), np.clip(linear[self.events], -100, 100)
        partial = (self._step_weight * log_totals).sum() - (self._event_weight * event_linear).sum()
        return float(partial + linear.sum() * linear.mean() / 2)

    def compute_residuals(self, linear: np.ndarray) -> np.ndarray:
        """Return the negative gradient of the loss in `linear`: the weighted martingale residuals, less its mean."""
        relative, totals = self._compute_hazards(linear)
        residuals = -relative * self._compute_exposure(self._step_weight / totals)
        residuals[self.events] += self._event_weight
        return residuals - linear.mean()

    def compute_information(self, design: np.ndarray, linear: np.ndarray) -> np.ndarray:
        relative, totals = self._compute_hazards(linear)
        expected = self._compute_expected_values(design, linear) * np.sqrt(self._step_weight)[:, None]
        scaled = design * np.sqrt(np.abs(relative * self._compute_exposure(self._step_weight / totals)))[:, None]
        return scaled.T @ scaled - expected.T @ expected + np.outer(design.sum(axis=0), design.mean(axis=0))

    def compute_score_residuals(self, design: np.ndarray, linear: np.ndarray) -> np.ndarray:
        """Return each row's weighted score residuals, in the shape of `design`: one column or a matrix."""
        columns, (relative, totals) = design.reshape(len(design), -1), self._compute_hazards(linear)
        steps, expected = self._step_weight / totals, self._compute_expected_values(columns, linear)
        scores = columns * -self._compute_exposure(steps)[:, None]
        for index, means in enumerate(expected.T):
            scores[:, index] += self._compute_exposure(means * steps)
        scores *= relative[:, None]
        scores[self.events] += self._event_weight[:, None] * (columns[self.events] - self._average_ties(expected))
        return scores.reshape(design.shape)


def to_log_hazard(risk: np.ndarray) -> np.ndarray:
    """Return the centred linear predictor of a proportional hazards model that gives `risk`."""
    linear = np.log(-np.log1p(-np.clip(risk, MIN_RISK, 1 - 1e-12)))
    return linear - linear.mean()


def estimate_cox_slope(rows: pd.DataFrame) -> list[float]:
    """Return the Cox coefficient of the model's log hazard (ideally 1), and its interval clustered by patient."""
    hazards, linear = CoxLikelihood(rows), to_log_hazard(rows["risk"].to_numpy())
    if np.ptp(linear) < 1e-9:
        return [np.nan] * 3
    slope_limit = 50 / np.abs(linear).max()
    slope = optimize.minimize_scalar(
        lambda b: hazards.compute_loss(b * linear), bounds=(-slope_limit, slope_limit), options={"xatol": 1e-8}
    ).x
    by_patient = np.bincount(rows["patient"], hazards.compute_score_residuals(linear, slope * linear))
    error = np.linalg.norm(by_patient) / hazards.compute_information(linear[:, None], slope * linear).item()
    return [slope, slope - Z * error, slope + Z * error]
