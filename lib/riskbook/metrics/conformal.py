"""Mondrian conformal prediction sets. A set is a row of two flags, for the non-event and for the event."""

import math
from fractions import Fraction

import numpy as np
import pandas as pd
import scipy  # its submodules load lazily, which keeps the import time of scoring low

from riskbook.metrics.intervals import CONFIDENCE_LEVEL, Bootstrap, compute_exact_interval, compute_percentile_intervals
from riskbook.metrics.scores import compute_weighted_sums, divide_or_nan

SET_NAMES = np.array(["empty", "non-event", "event", "uncertain"])
CLASSES = {"coverage_event": (1, "event"), "coverage_non_event": (0, "non-event")}


def compute_nonconformity(risk: np.ndarray) -> np.ndarray:
    """Return one minus the probability of each class, in a column for the non-event and one for the event."""
    return np.column_stack([risk, 1 - risk])


def compute_conformal_rank(cases: int, alpha: float) -> int:
    """Return ceil((`cases` + 1)(1 - `alpha`)), in exact fractions so that rounding cannot add a rank."""
    return math.ceil((cases + 1) * (1 - Fraction(str(alpha))))


def compute_mondrian_cutoffs(outcome: np.ndarray, risk: np.ndarray, alpha: float) -> np.ndarray:
    """Return each class's nonconformity score at the conformal rank, or infinity if the class is too small."""
    scores = [np.append(np.sort(compute_nonconformity(risk)[outcome == label, label]), np.inf) for label in (0, 1)]
    return np.array([ranked[compute_conformal_rank(len(ranked) - 1, alpha) - 1] for ranked in scores])


def compute_prediction_sets(risk: np.ndarray, cutoffs: np.ndarray) -> np.ndarray:
    """Include each class whose nonconformity score is at most its value in `cutoffs`."""
    return compute_nonconformity(risk) <= cutoffs


def compute_min_calibration_size(alpha: float) -> int:
    """Return the minimum calibration count with which a class can be excluded at error rate `alpha`."""
    return math.ceil(1 / Fraction(str(alpha))) - 1


def sample_one_row_per_patient(patient: np.ndarray, seed: int) -> np.ndarray:
    """Return the index of one random row per patient, because a patient's repeated rows are not exchangeable."""
    shuffled = np.random.default_rng(seed).permutation(len(patient))
    return np.sort(shuffled[np.unique(patient[shuffled], return_index=True)[1]])


def summarize_sets(outcome: np.ndarray, sets: np.ndarray, weights: np.ndarray | None = None) -> dict[str, np.ndarray]:
    """Return overall and per-class coverage, the proportions of uncertain and empty sets, and the mean set size."""
    weights = np.ones(len(outcome)) if weights is None else weights
    covered, size = sets[np.arange(len(outcome)), outcome], sets.sum(axis=1)

    def compute_mean(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
        return divide_or_nan(*compute_weighted_sums(weights, np.column_stack([values * mask, mask])).T)

    all_rows = np.ones(len(outcome))
    return {
        "coverage": compute_mean(covered, all_rows),
        "coverage_event": compute_mean(covered, outcome),
        "coverage_non_event": compute_mean(covered, 1 - outcome),
        "uncertain": compute_mean(size == 2, all_rows),
        "empty": compute_mean(size == 0, all_rows),
        "set_size": compute_mean(size, all_rows),
    }


def compute_coverage_distribution(calibration_cases: int, test_cases: int, alpha: float) -> pd.Series:
    """Return the exact beta-binomial distribution of a class's observed coverage, assuming no tied scores."""
    rank, covered = compute_conformal_rank(calibration_cases, alpha), np.arange(test_cases + 1)
    if rank > calibration_cases:
        return pd.Series((covered == test_cases).astype(float), covered / test_cases)
    return pd.Series(
        scipy.stats.betabinom.pmf(covered, test_cases, rank, calibration_cases + 1 - rank), covered / test_cases
    )


def compute_coverage_band(distribution: pd.Series) -> tuple[float, float]:
    """Return the central 95% range of the coverage `distribution`."""
    low, high = np.searchsorted(distribution.cumsum(), [(1 - CONFIDENCE_LEVEL) / 2, (1 + CONFIDENCE_LEVEL) / 2])
    return float(distribution.index[low]), float(distribution.index[high])


def get_set_names(sets: np.ndarray) -> np.ndarray:
    return SET_NAMES[sets @ [1, 2]]


def compute_coverage_intervals(outcome: np.ndarray, sets: np.ndarray, bootstrap: Bootstrap) -> pd.DataFrame:
    """Return coverage (with exact intervals) and efficiency, given one row for each patient."""
    draws = pd.DataFrame(summarize_sets(outcome, sets, bootstrap.get_resample_counts(np.arange(len(outcome)))))
    table = compute_percentile_intervals(draws, [np.nan if metric == "set_size" else len(outcome) for metric in draws])
    # Outer folds estimate the coverage of a final model, whose own cutoffs add one more binomial variance.
    inflation = bootstrap.inflation**2 + 1 if bootstrap.outer_folds else 1
    for metric, (label, _) in CLASSES.items():
        if cases := (outcome == label).sum():
            table.loc[metric, ["low", "high"]] = compute_exact_interval(
                table.loc[metric, "estimate"], cases / inflation
            )
    return table
