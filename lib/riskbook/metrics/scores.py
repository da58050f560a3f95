"""Performance metrics. If `weights` has a row for each resample, a metric returns a value for each resample."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from riskbook.metrics.predictions import Predictions, as_predictions

THRESHOLDS = np.arange(100) / 100
# A risk of exactly 0 or 1 would make log loss and log odds infinite.
MIN_RISK = 1e-6
MAX_BLOCK_CELLS = 2_000_000


def divide_or_nan(numerator: ArrayLike, denominator: ArrayLike) -> np.ndarray:
    """Return `numerator / denominator`, or NaN where `denominator` is not positive, so an undefined metric is never 0."""
    return np.asarray(numerator) / np.where(np.asarray(denominator) > 0, denominator, np.nan)


def get_known_arrays(rows: pd.DataFrame | Predictions) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the outcome, risk, patient and weight of the rows whose outcome is known."""
    predictions = as_predictions(rows)
    weight = predictions.sample_weight
    is_known = weight > 0
    return predictions.outcome[is_known], predictions.risk[is_known], predictions.patient[is_known], weight[is_known]


def count_patients_by_outcome(rows: pd.DataFrame | Predictions) -> tuple[int, int]:
    """Return the numbers of patients known to be without the event, and with it."""
    outcome, _, patient, _ = get_known_arrays(rows)
    return len(pd.unique(patient[outcome == 0])), len(pd.unique(patient[outcome == 1]))


def compute_event_rate(rows: pd.DataFrame | Predictions) -> float:
    predictions = as_predictions(rows)
    return float(divide_or_nan(predictions.sample_weight @ predictions.outcome, predictions.sample_weight.sum()))


def compute_mean_risk(rows: pd.DataFrame | Predictions) -> float:
    """Return the mean predicted risk in the population, which is the denominator of the O/E ratio."""
    predictions = as_predictions(rows)
    return float(divide_or_nan(predictions.case_mix_weight @ predictions.risk, predictions.case_mix_weight.sum()))


def compute_effective_size(patient: np.ndarray, weight: np.ndarray) -> float:
    """Return Kish's effective number of patients, or 0 if there are none."""
    patient_weights = np.bincount(pd.factorize(patient)[0], weight)
    return float(patient_weights.sum() ** 2 / (patient_weights @ patient_weights or 1))


def compute_weighted_quantiles(values: np.ndarray, quantiles: ArrayLike, weight: ArrayLike = 1) -> np.ndarray:
    """Return `quantiles` of the weighted distribution of `values`, which are interpolated if the weights are equal."""
    weights, levels = np.broadcast_to(weight, len(values)), np.asarray(quantiles)
    if not np.ptp(weights):
        return np.quantile(values, levels)
    return np.quantile(values, levels, weights=weights, method="inverted_cdf")


def compute_risk_quantiles(rows: pd.DataFrame, quantiles: ArrayLike) -> np.ndarray:
    """Return `quantiles` of `risk` in the population, or in a case-control sample itself."""
    predictions = as_predictions(rows)
    weight = predictions.case_mix_weight if predictions.has_weighted_case_mix else 1
    return compute_weighted_quantiles(predictions.risk, quantiles, weight)


def _split_into_blocks(weights: np.ndarray) -> list[np.ndarray]:
    return (
        np.array_split(weights, min(len(weights), 1 + weights.size // MAX_BLOCK_CELLS))
        if weights.ndim > 1
        else [weights]
    )


def compute_weighted_sums(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return `weights @ values`, converting `weights` to float one block at a time to limit memory."""
    sums = [block.astype(float) @ values for block in _split_into_blocks(weights)]
    return np.concatenate(sums) if weights.ndim > 1 else sums[0]


def compute_f1_by_threshold(outcome: np.ndarray, risk: np.ndarray) -> np.ndarray:
    """Return the event class's F1 at each of `THRESHOLDS`, predicting positive where `risk` >= the threshold."""
    predicted_positive = len(risk) - np.searchsorted(np.sort(risk), THRESHOLDS)
    true_positive = outcome.sum() - np.searchsorted(np.sort(risk[outcome == 1]), THRESHOLDS)
    return 2 * true_positive / np.maximum(predicted_positive + outcome.sum(), 1)


def find_best_threshold(outcome: np.ndarray, risk: np.ndarray) -> float:
    """Return the lowest threshold that maximises F1."""
    return float(THRESHOLDS[compute_f1_by_threshold(outcome, risk).argmax()])


def compute_log_losses(outcome: np.ndarray, risk: np.ndarray) -> np.ndarray:
    """Return the log loss of each row."""
    return -np.log(np.clip(np.where(outcome == 1, risk, 1 - risk), MIN_RISK, 1))


def compute_auc(outcome: np.ndarray, risk: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Return the probability that an event has a higher `risk` than a non-event, with ties counting one half."""
    weights = np.ones(len(risk)) if weights is None else weights
    events, non_events = np.flatnonzero(outcome == 1), np.flatnonzero(outcome == 0)
    non_events = non_events[np.argsort(risk[non_events])]
    positions = [np.searchsorted(risk[non_events], risk[events], side) for side in ("left", "right")]

    def compute_block_auc(block: np.ndarray) -> np.ndarray:
        below = np.zeros((*block.shape[:-1], len(non_events) + 1))
        np.cumsum(block.take(non_events, axis=-1), axis=-1, dtype=float, out=below[..., 1:])
        outranked, event_weights = sum(below.take(position, -1) for position in positions), block.take(events, axis=-1)
        return divide_or_nan((event_weights * outranked).sum(-1) / 2, event_weights.sum(-1) * below[..., -1])

    return (
        np.concatenate([compute_block_auc(block) for block in _split_into_blocks(weights)])
        if weights.ndim > 1
        else compute_block_auc(weights)
    )


def compute_within_group_auc(
    outcome: np.ndarray, risk: np.ndarray, weights: np.ndarray, group: np.ndarray
) -> np.ndarray:
    """Return the AUC over pairs with the same `group`, which excludes between-group discrimination."""
    concordant = pairs = np.zeros(weights.shape[:-1])
    for members in (np.flatnonzero(group == label) for label in np.unique(group)):
        group_weights, event = weights.take(members, axis=-1), outcome[members]
        count = compute_weighted_sums(group_weights, np.column_stack([event, 1 - event])).prod(axis=-1)
        concordant, pairs = (
            concordant + np.nan_to_num(compute_auc(event, risk[members], group_weights)) * count,
            pairs + count,
        )
    return divide_or_nan(concordant, pairs)


def compute_classification_metrics(
    tp: np.ndarray, fn: np.ndarray, fp: np.ndarray, tn: np.ndarray
) -> dict[str, np.ndarray]:
    """Return every metric of a confusion matrix. The counts may be weighted."""
    total = tp + fn + fp + tn
    f1, f1_non_event = divide_or_nan(2 * tp, 2 * tp + fp + fn), divide_or_nan(2 * tn, 2 * tn + fp + fn)
    return {
        "f1": f1,
        "accuracy": divide_or_nan(tp + tn, total),
        "sensitivity": divide_or_nan(tp, tp + fn),
        "specificity": divide_or_nan(tn, tn + fp),
        "precision": divide_or_nan(tp, tp + fp),
        "npv": divide_or_nan(tn, tn + fn),
        "f1_non_event": f1_non_event,
        "f1_macro": (f1 + f1_non_event) / 2,
        "f1_weighted": divide_or_nan((tp + fn) * f1 + (tn + fp) * f1_non_event, total),
    }


def compute_mean_metrics(
    outcome: np.ndarray, risk: np.ndarray, predicted_positive: np.ndarray, weights: np.ndarray | None = None
) -> dict[str, np.ndarray]:
    """Return every metric that is a function of weighted sums over rows, which is all but the AUC."""
    weights = np.ones(len(risk)) if weights is None else weights
    event = outcome == 1
    cells = [
        event & predicted_positive,
        event & ~predicted_positive,
        ~event & predicted_positive,
        ~event & ~predicted_positive,
    ]
    per_row = np.column_stack([*cells, (risk - outcome) ** 2, compute_log_losses(outcome, risk), risk])
    tp, fn, fp, tn, squared_error, loss, expected = compute_weighted_sums(weights, per_row).T
    rows = tp + fn + fp + tn
    return compute_classification_metrics(tp, fn, fp, tn) | {
        "brier": divide_or_nan(squared_error, rows),
        "scaled_brier": 1 - divide_or_nan(squared_error * rows, (tp + fn) * (fp + tn)),
        "log_loss": divide_or_nan(loss, rows),
        "observed": divide_or_nan(tp + fn, rows),
        "expected": divide_or_nan(expected, rows),
        "observed_over_expected": divide_or_nan(tp + fn, expected),
        "flagged": divide_or_nan(tp + fp, rows),
    }


def compute_net_benefit(
    outcome: np.ndarray, risk: np.ndarray, thresholds: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """Return true positives per row, minus false positives weighted by the odds of each of `thresholds`."""
    weights = np.ones(len(risk)) if weights is None else weights
    utility = np.where(outcome[:, None] == 1, 1, -thresholds / (1 - thresholds))
    return compute_weighted_sums(weights, utility * (risk[:, None] >= thresholds)) / weights.sum(
        -1, dtype=float, keepdims=True
    )


def to_class_probabilities(risk: np.ndarray) -> np.ndarray:
    """Return `risk` in the shape of `predict_proba`, rounded so that batch size and processor do not change it."""
    risk = risk.round(12)
    return np.column_stack([1 - risk, risk])
