"""Classification at a risk threshold under censoring.

Censoring may differ between the patients above and below a threshold, so each side has its own Kaplan-Meier
(Aalen-Johansen) estimate of the risk, as in the R package dcurves. `resample_counts` has a row for each resample,
with the number of times that each of `rows` was drawn. The censoring weights are fixed across resamples.
Under delayed entry that would understate the variance, so each resample's estimate comes from the influence function.
"""

import numpy as np
import pandas as pd
import scipy  # its submodules load lazily, which keeps the import time of scoring low

from riskbook.metrics.censoring import WeightEstimator, compute_censoring_weights, get_observed_times
from riskbook.metrics.predictions import as_predictions
from riskbook.metrics.scores import compute_classification_metrics, compute_weighted_sums, divide_or_nan


def compute_subset_weights(rows: pd.DataFrame, is_member: np.ndarray) -> np.ndarray:
    """Return censoring weights estimated within `rows[is_member]`, and 0 for the other rows.

    All are 0 if some members were censored and none was followed to the horizon, the maximum `time` in `rows`.
    Kaplan-Meier would otherwise give a risk of 100% whenever the last member to be followed had the event.
    """
    weights, time = np.zeros(len(rows)), get_observed_times(rows)
    has_censoring = rows["censored"].to_numpy()[is_member].any()
    if is_member.any() and (not has_censoring or time[is_member].max() == time.max()):
        weights[is_member] = compute_censoring_weights(rows[is_member])
    return weights


def select_subset(rows: pd.DataFrame, is_member: np.ndarray) -> pd.DataFrame:
    """Return `rows[is_member]`, with their own censoring weights if they have follow-up."""
    if not as_predictions(rows).is_censored:
        return rows[is_member]
    return rows.assign(weight=compute_subset_weights(rows, is_member))[is_member]


def _resample_proportions(proportions: np.ndarray, influences: np.ndarray, resample_counts: np.ndarray) -> np.ndarray:
    """Return the first-order approximation, on the log odds scale, of `proportions` in each resample."""
    shifts = compute_weighted_sums(resample_counts, influences.T) - influences.sum(axis=1)
    is_interior = (proportions > 1e-12) & (proportions < 1 - 1e-12)
    interior = np.where(is_interior, proportions, 0.5)
    log_odds = scipy.special.logit(interior) + shifts / (interior * (1 - interior))
    return np.where(is_interior, scipy.special.expit(log_odds), proportions)


def _estimate_proportion(
    estimator: WeightEstimator, weights: np.ndarray, indicator: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return the weighted mean of `indicator`, and each row's influence on it."""
    if not weights.any():
        return np.nan, weights
    proportion = float(np.average(indicator, weights=weights))
    return proportion, estimator.compute_influence(weights * (indicator - proportion) / weights.sum())


def _resample_subsets_with_entry(
    rows: pd.DataFrame, subset_masks: np.ndarray, resample_counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each subset's proportion of the population at time 0, and its risk."""
    estimator, cohort_weights = WeightEstimator(rows), as_predictions(rows).case_mix_weight
    proportions, influences = np.zeros((2, len(subset_masks))), np.zeros((2, len(subset_masks), len(rows)))
    for index, is_member in enumerate(subset_masks):
        proportions[0, index], influences[0, index] = _estimate_proportion(estimator, cohort_weights, is_member)
        if is_member.any():
            subset = select_subset(rows, is_member)
            proportions[1, index], influences[1, index, is_member] = _estimate_proportion(
                WeightEstimator(subset), subset["weight"].to_numpy(), subset["outcome"].to_numpy()
            )
    draws = _resample_proportions(proportions.ravel(), influences.reshape(-1, len(rows)), resample_counts)
    return draws[:, : len(subset_masks)], draws[:, len(subset_masks) :]


def _resample_subsets(
    rows: pd.DataFrame, subset_masks: np.ndarray, resample_counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each subset's proportion of the population, and its risk."""
    is_event, case_mix_weight = rows["outcome"].to_numpy() == 1, as_predictions(rows).case_mix_weight
    columns = np.zeros((3 * len(subset_masks) + 1, len(rows)))
    columns[-1] = case_mix_weight
    for index, is_member in enumerate(subset_masks):
        weights = compute_subset_weights(rows, is_member)
        columns[index : -1 : len(subset_masks)] = weights * is_event, weights * ~is_event, is_member * case_mix_weight
    sums = compute_weighted_sums(resample_counts, columns.T)
    event_weights, non_event_weights, sizes = np.split(sums[:, :-1], 3, axis=1)
    return sizes / sums[:, -1:], np.where(sizes > 0, divide_or_nan(event_weights, event_weights + non_event_weights), 0)


def estimate_outcome_proportions(
    rows: pd.DataFrame, subset_masks: np.ndarray, resample_counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the proportions of the population that are a subset's events, and its non-events, by the horizon.

    Each has the shape (resamples, subsets). `subset_masks` has a boolean row for each subset. A subset without
    follow-up to the horizon has NaN.
    """
    resample = _resample_subsets_with_entry if as_predictions(rows).has_delayed_entry else _resample_subsets
    sizes, risk = resample(rows, subset_masks, resample_counts)
    risk[:, np.isnan(risk[0])] = np.nan
    return sizes * risk, sizes * (1 - risk)


def compute_censored_net_benefit(rows: pd.DataFrame, thresholds: np.ndarray, resample_counts: np.ndarray) -> np.ndarray:
    """Return the net benefit of treating at `risk` >= each threshold, with shape (resamples, thresholds)."""
    masks = rows["risk"].to_numpy() >= thresholds[:, None]
    # The subsets are nested, so two of the same size are identical.
    _, distinct, inverse = np.unique(masks.sum(axis=1), return_index=True, return_inverse=True)
    true_positives, false_positives = estimate_outcome_proportions(rows, masks[distinct], resample_counts)
    return true_positives[:, inverse] - false_positives[:, inverse] * thresholds / (1 - thresholds)


def compute_censored_classification_metrics(
    rows: pd.DataFrame, is_positive: np.ndarray, resample_counts: np.ndarray
) -> dict[str, np.ndarray]:
    """Return sensitivity, specificity, predictive values, accuracy and F1, with one value for each resample."""
    events, non_events = estimate_outcome_proportions(rows, np.array([is_positive, ~is_positive]), resample_counts)
    return compute_classification_metrics(tp=events[:, 0], fn=events[:, 1], fp=non_events[:, 0], tn=non_events[:, 1])
