"""Inverse probability weights for censoring, delayed entry and sampling, and cumulative incidence.

Rows with follow-up have a `time` truncated at the horizon, and the flags `censored` (before the horizon) and
`competing`. They may have an `entry` time and a `sampling_weight`. With a `stratum`, entry and censoring are estimated
within each, and stratum -1 has weight 0.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from riskbook.metrics.predictions import as_predictions
from riskbook.metrics.risk_sets import RiskSets, get_entry_times, get_sampling_weights

# Maps the weighted scores of the rows with a known outcome to one row of scores for each patient.
ScoreAggregator = Callable[[np.ndarray], np.ndarray]


def estimate_observation_probability(rows: pd.DataFrame) -> np.ndarray:
    """Return the Kaplan-Meier probability of being uncensored just before each `time`. Events precede tied censoring.

    With `entry`, it is the probability of also having entered, up to a constant factor.
    """
    risk_sets = RiskSets.from_rows(rows)
    return risk_sets.fit_product_limit().observation[risk_sets.exit_index]


def get_observed_times(rows: pd.DataFrame) -> np.ndarray:
    """Return `time`, with -inf for a row that is never at risk because it enters at or after the horizon."""
    time = rows["time"].to_numpy()
    return np.where(get_entry_times(rows) < time, time, -np.inf)


def has_follow_up_to_horizon(rows: pd.DataFrame) -> bool:
    """Return False if a row at the maximum `time` is censored, which leaves the censoring weights undefined."""
    time = get_observed_times(rows)
    return bool(np.isfinite(time).any()) and not rows["censored"].to_numpy()[time == time.max()].any()


class WeightEstimator:
    """The weights of the known outcomes in `rows`, in the sample itself or in a bootstrap resample of it."""

    def __init__(self, rows: pd.DataFrame) -> None:
        strata = np.broadcast_to(rows.get("stratum", 0), len(rows))
        columns = (
            rows["time"].to_numpy(),
            rows["censored"].to_numpy(),
            get_entry_times(rows),
            get_sampling_weights(rows),
        )
        indices = (np.flatnonzero(strata == stratum) for stratum in np.unique(strata[strata >= 0]))
        self._strata = [(members, RiskSets(*(column[members] for column in columns))) for members in indices]
        self._time, self._row_count = get_observed_times(rows), int((strata >= 0).sum())

    def estimate_weights(self, counts: np.ndarray | None = None) -> tuple[np.ndarray, bool]:
        """Return the weights, and whether they represent every row, in which case their mean is 1.

        The weight that a stratum leaves unassigned, when its last row is censored, passes to the other strata's later
        rows. `counts` is the number of times that each row was drawn.
        """
        counts = np.ones(len(self._time)) if counts is None else counts.astype(float)
        weights, total_size, remainders = np.zeros(len(counts)), 0.0, []
        for members, risk_sets in self._strata:
            stratum_weights, size = risk_sets.compute_weights(counts[members])
            weights[members], total_size = stratum_weights, total_size + size
            if (remainder := size - stratum_weights.sum()) > 1e-9 * size:
                remainders.append((self._time[members][counts[members] > 0].max(), remainder))
        is_complete = bool(weights.any())
        for last_time, remainder in remainders:
            if later_weight := weights[is_later := self._time > last_time].sum():
                weights[is_later] *= 1 + remainder / later_weight
            else:
                is_complete = False
        return weights * (self._row_count / (total_size or 1)), is_complete

    def compute_influence(self, terms: np.ndarray) -> np.ndarray:
        """Return each row's influence on the sum of weighted `terms`, including its influence on the weights.

        `terms` must sum to 0, as the terms of an estimating equation do.
        """
        influence = np.zeros(len(terms))
        for members, risk_sets in self._strata:
            influence[members] = risk_sets.compute_influence(terms[members])
        return influence


def compute_censoring_weights(rows: pd.DataFrame) -> np.ndarray:
    """Return each known outcome's inverse probability of being sampled, having entered and being uncensored.

    The weights sum to the row count outside stratum -1. All are 0 if follow-up ends before the horizon.
    """
    weights, is_complete = WeightEstimator(rows).estimate_weights()
    return weights * is_complete


def assign_censoring_weights(rows: pd.DataFrame) -> pd.DataFrame:
    """Estimate `weight` within `rows` if they have follow-up, because censoring may differ between subsets."""
    return rows.assign(weight=compute_censoring_weights(rows)) if as_predictions(rows).is_censored else rows


def create_score_aggregator(rows: pd.DataFrame) -> ScoreAggregator | None:
    """Return the aggregator that a sandwich covariance needs under delayed entry, or None without delayed entry.

    Treating censoring weights as known overstates a variance, but treating entry weights as known understates it.
    """
    predictions = as_predictions(rows)
    if not predictions.has_delayed_entry:
        return None
    estimator, is_known = WeightEstimator(rows), predictions.sample_weight > 0
    patient_index = pd.factorize(predictions.patient)[0]

    def aggregate_scores(scores: np.ndarray) -> np.ndarray:
        columns = np.zeros((scores.shape[1], len(rows)))
        columns[:, is_known] = scores.T
        return np.column_stack([np.bincount(patient_index, estimator.compute_influence(terms)) for terms in columns])

    return aggregate_scores


def estimate_cumulative_incidence(rows: pd.DataFrame, times: np.ndarray) -> pd.DataFrame:
    """Return the number of rows `at_risk` and the Aalen-Johansen `incidence` at `times`, which is NaN beyond follow-up."""
    time = get_observed_times(rows)
    steps = rows["outcome"].to_numpy() * WeightEstimator(rows).estimate_weights()[0] / len(rows)
    order, entry = np.argsort(time), np.sort(np.minimum(get_entry_times(rows), time))
    cumulative = np.r_[0, np.cumsum(steps[order])][np.searchsorted(time[order], times, "right")]
    at_risk = np.searchsorted(entry, times) - np.searchsorted(time[order], times)
    is_known = (np.asarray(times) <= time.max()) | has_follow_up_to_horizon(rows)
    return pd.DataFrame({"time": times, "at_risk": at_risk, "incidence": np.where(is_known, cumulative, np.nan)})


def estimate_median_follow_up(rows: pd.DataFrame) -> float:
    """Return the reverse Kaplan-Meier median of `time`, or NaN if it is not reached. `rows` are not truncated."""
    risk_sets = RiskSets.from_rows(rows.assign(censored=~rows["censored"]))
    return float(next(iter(risk_sets.times[risk_sets.estimate_survival() <= 0.5 + 1e-12]), np.nan))
