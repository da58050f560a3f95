"""The precision of a time-to-event calibration slope, by the simulation of Riley et al. (doi:10.1002/sim.9275)."""

import numpy as np
import pandas as pd
from scipy import optimize

from riskbook.metrics.censoring import estimate_observation_probability
from riskbook.metrics.hazards import to_log_hazard
from riskbook.metrics.predictions import as_predictions
from riskbook.metrics.scores import compute_event_rate

SIMULATED_PATIENT_COUNT = 200_000


def _get_follow_up_at_quantiles(rows: pd.DataFrame, quantiles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `time` and `competing` at these quantiles of the weighted distribution of `time`."""
    ordered = rows.sort_values("time", kind="stable")
    cumulative = np.cumsum(as_predictions(ordered).sample_weight)
    index = np.searchsorted(cumulative, quantiles * cumulative[-1]).clip(max=len(ordered) - 1)
    return ordered["time"].to_numpy()[index], ordered["competing"].to_numpy()[index]


def simulate_calibrated_cohort(rows: pd.DataFrame, patient_count: int, seed: int) -> pd.DataFrame:
    """Return patients whose `risk` is their true risk, with the event rate and the censoring of `rows`.

    The linear predictor is that of `rows`, shifted so that the mean risk is the observed one. Event times follow
    proportional hazards. Competing events and censoring follow their marginal distributions in `rows`.
    """
    generator, rate = np.random.default_rng(seed), compute_event_rate(rows)
    linear = to_log_hazard(rows["risk"].to_numpy())
    shift = optimize.brentq(lambda value: np.mean(-np.expm1(-np.exp(linear + value))) - rate, -40, 40)
    hazard = np.exp(np.resize(generator.permutation(linear), patient_count) + shift)

    # The proportion of a patient's cumulative hazard to the horizon that has accrued when the event occurs.
    hazard_proportion = generator.exponential(size=patient_count) / hazard
    is_event = hazard_proportion < 1
    event_quantiles = (1 - (1 - rate) ** hazard_proportion) / rate
    event_time, _ = _get_follow_up_at_quantiles(rows[rows["outcome"] == 1], event_quantiles)
    other_time, competing = _get_follow_up_at_quantiles(rows[rows["outcome"] == 0], generator.random(patient_count))
    time = np.where(is_event, event_time, other_time)

    times, first_index = np.unique(rows["time"], return_index=True)
    uncensored_probability = estimate_observation_probability(rows)[first_index]
    censoring_time = times[np.searchsorted(-uncensored_probability, -generator.random(patient_count)) - 1]
    censored = censoring_time < time
    return pd.DataFrame(
        {
            "risk": -np.expm1(-hazard),
            "outcome": (is_event & ~censored).astype(int),
            "time": np.minimum(time, censoring_time),
            "censored": censored,
            "competing": competing & ~is_event & ~censored,
        }
    )


def compute_pseudo_values(rows: pd.DataFrame) -> np.ndarray:
    """Return each row's pseudo-value for the Aalen-Johansen risk by the horizon, by the infinitesimal jackknife."""
    time_index, censored = np.unique(rows["time"], return_inverse=True)[1], rows["censored"].to_numpy()
    weighted_outcome = rows["outcome"].to_numpy() / estimate_observation_probability(rows)
    censored_counts = np.bincount(time_index, censored)
    later_counts = np.maximum(len(rows) - np.cumsum(np.bincount(time_index)), 1)
    later_events = weighted_outcome.sum() - np.cumsum(np.bincount(time_index, weighted_outcome))
    later_mean = later_events / later_counts
    increments = later_mean * censored_counts / (censored_counts + later_counts)
    compensator = np.cumsum(increments)[time_index] - ~censored * increments[time_index]
    return weighted_outcome + censored * later_mean[time_index] - compensator


def compute_slope_variance(rows: pd.DataFrame) -> float:
    """Return the calibration slope's variance times the sample size, for `rows` whose `risk` is the true risk.

    It is the robust variance of the least-squares regression of pseudo-values on the linear predictor with a
    complementary log-log link. It is infinite if every `risk` is the same.
    """
    risk = rows["risk"].to_numpy().clip(max=1 - 1e-12)
    linear = to_log_hazard(risk)
    if np.ptp(linear) < 1e-9:
        return np.inf
    derivative = (risk - 1) * np.log1p(-risk)
    gradient = derivative * (linear - np.average(linear, weights=derivative**2))
    scores = gradient * (compute_pseudo_values(rows) - risk)
    return float(np.var(scores) / np.mean(gradient**2) ** 2)
