"""The Kaplan-Meier estimator under delayed entry and sampling weights, in the form of a weight for each row.

A row is at risk at time t if `entry` < t <= `time`. An `entry` of 0 means at risk from the start, even at t = 0.
"""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from riskbook.metrics.predictions import normalize_weights

# While entries are pending, a smaller risk set is enlarged to this many rows. One early event among one or two
# patients would otherwise decide the whole curve, or take it to 0.
MIN_RISK_SET_SIZE = 5


def get_entry_times(rows: pd.DataFrame) -> np.ndarray:
    """Return `entry`, with -inf for a row that is at risk from the start."""
    entry = np.broadcast_to(rows.get("entry", 0), len(rows))
    return np.where(entry > 0, entry, -np.inf)


def get_sampling_weights(rows: pd.DataFrame) -> np.ndarray:
    """Return `sampling_weight` scaled to a mean of 1, or 1 for every row if there is no such column."""
    return normalize_weights(np.broadcast_to(rows.get("sampling_weight", 1.0), len(rows)))


def _sum_later(totals: np.ndarray) -> np.ndarray:
    """Return, for each index of the first axis, the sum of `totals` at greater indices."""
    return np.concatenate([totals[:0:-1].cumsum(axis=0)[::-1], np.zeros_like(totals[:1])])


class ProductLimit(NamedTuple):
    """A Kaplan-Meier fit. The arrays have a value for each distinct time."""

    at_risk: np.ndarray  # the weighted size of the risk set
    remaining: np.ndarray  # `at_risk` without the rows whose outcome is observed at that time
    observation: np.ndarray  # proportional to the probability of having entered and being uncensored

    @property
    def prior_survival(self) -> np.ndarray:
        """The survival probability just before each time."""
        return _divide_or_zero(self.at_risk, self.observation * self.at_risk[0])


def _divide_or_zero(numerator: np.ndarray | float, denominator: np.ndarray) -> np.ndarray:
    return numerator / np.where(denominator > 0, denominator, np.inf)


class RiskSets:
    """The risk sets of one stratum, indexed once so that each bootstrap resample costs linear time."""

    def __init__(self, time: np.ndarray, censored: np.ndarray, entry: np.ndarray, weight: np.ndarray) -> None:
        self.times, self.exit_index = np.unique(time, return_inverse=True)
        self.is_observed, self._censored = entry < time, censored.astype(bool)
        self._weight, self._has_delayed_entry = weight * self.is_observed, bool(np.isfinite(entry).any())
        self._entry_index = np.minimum(self.times.searchsorted(entry, "right"), self.exit_index)

    @classmethod
    def from_rows(cls, rows: pd.DataFrame) -> Self:
        time, censored = rows["time"].to_numpy(), rows["censored"].to_numpy()
        return cls(time, censored, get_entry_times(rows), get_sampling_weights(rows))

    def _sum_by_time(self, index: np.ndarray, values: np.ndarray) -> np.ndarray:
        return np.bincount(index, values, len(self.times))

    def _sum_risk_sets(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the sums of `values` over the rows at risk, those that remain, and those that have yet to enter."""
        exits = self._sum_by_time(self.exit_index, values)
        pending = _sum_later(self._sum_by_time(self._entry_index, values)) if self._has_delayed_entry else 0 * exits
        later = _sum_later(exits) - pending
        return later + exits, later + self._sum_by_time(self.exit_index, values * self._censored), pending

    def fit_product_limit(self, counts: np.ndarray | int = 1) -> ProductLimit:
        """Fit the estimator with each row repeated `counts` times. Observed outcomes precede tied censoring."""
        at_risk, remaining, _ = self._sum_risk_sets(self._weight * counts)
        if self._has_delayed_entry:
            at_risk_count, remaining_count, pending_count = self._sum_risk_sets(self.is_observed * counts)
            shortfall = np.minimum(pending_count, np.maximum(MIN_RISK_SET_SIZE - at_risk_count, remaining_count == 0))
            added_weight = shortfall * self._weight.sum() / max(self.is_observed.sum(), 1)
            at_risk, remaining = at_risk + added_weight, remaining + added_weight
        return ProductLimit(at_risk, remaining, np.cumprod(np.r_[1, _divide_or_zero(at_risk[1:], remaining[:-1])]))

    def estimate_survival(self) -> np.ndarray:
        """Return the probability of no observed outcome up to and including each of `times`."""
        fit = self.fit_product_limit()
        return np.cumprod(1 - _divide_or_zero(fit.at_risk - fit.remaining, fit.at_risk))

    def _compute_entry_weights(self, fit: ProductLimit, counts: np.ndarray | int) -> np.ndarray:
        """Return the number of patients at time 0 that each entrant represents."""
        weight = self._weight * counts
        return _divide_or_zero(weight, fit.prior_survival[self._entry_index]) if self._has_delayed_entry else weight

    def compute_weights(self, counts: np.ndarray | int = 1) -> tuple[np.ndarray, float]:
        """Return the number of patients at time 0 that each observed outcome represents, and that population's size.

        The weights sum to the size unless the last row is censored. They reproduce the Kaplan-Meier and
        Aalen-Johansen estimates (Geskus, 2011).
        """
        fit = self.fit_product_limit(counts)
        population_size = float(self._compute_entry_weights(fit, counts).sum())
        weights = _divide_or_zero(self._weight * counts * ~self._censored, fit.observation[self.exit_index])
        return weights * _divide_or_zero(population_size, fit.at_risk[0]), population_size

    def compute_influence(self, terms: np.ndarray) -> np.ndarray:
        """Return the derivative of `terms.sum()` in each row's count, for `terms` proportional to `compute_weights`."""
        fit = self.fit_product_limit()
        entry_weights = self._compute_entry_weights(fit, 1)
        size_terms = terms.sum() * _divide_or_zero(entry_weights, entry_weights.sum())
        exit_terms = self._sum_by_time(self.exit_index, terms)
        # The derivative of the sum in the log of each time's conditional survival probability.
        gradient = _sum_later(exit_terms - self._sum_by_time(self._entry_index, size_terms))
        through_remaining = _divide_or_zero(gradient, fit.remaining)
        cumulative = np.r_[0, np.cumsum(through_remaining - _divide_or_zero(gradient + exit_terms, fit.at_risk))]
        while_at_risk = cumulative[self.exit_index + 1] - cumulative[self._entry_index]
        at_exit = ~self._censored * through_remaining[self.exit_index]
        return terms + size_terms + self._weight * (while_at_risk - at_exit)
