"""Univariable AUCs, and the detection of outcome leakage."""

import numpy as np
import pandas as pd

from riskbook.cohort.cohort import Cohort
from riskbook.errors import Fix, UserError
from riskbook.text import join_messages

LEAKAGE_AUC = 0.90
MIN_CLASS_SIZE = 5
GROUP_PROPORTION, GROUP_ROWS, GROUP_RATIO, GROUP_P = 0.25, 20, 100, 1e-6


def _count_outcomes_by_value(column: pd.Series, outcome: np.ndarray) -> tuple[pd.Index, np.ndarray]:
    """Return the sorted non-missing values, and a row of (non-events, events) for each."""
    codes, values = pd.factorize(column, sort=True)
    recorded = codes >= 0
    counts = np.bincount(2 * codes[recorded] + outcome[recorded], minlength=2 * len(values))
    return values, counts.reshape(-1, 2)


def _is_ordered(column: pd.Series) -> bool:
    return column.dtype == float or column.cat.ordered


def compute_univariable_auc(column: pd.Series, outcome: np.ndarray) -> float:
    """Return the AUC among non-missing values, in the direction that is higher.

    NaN if a class is under `MIN_CLASS_SIZE`.
    """
    non_events, events = _count_outcomes_by_value(column, outcome)[1].T.astype(float)
    if min(non_events.sum(), events.sum()) < MIN_CLASS_SIZE:
        return np.nan
    pairs = non_events.sum() * events.sum()
    if _is_ordered(column) or len(events) <= 2:
        auc = events @ (non_events.cumsum() - non_events / 2) / pairs
        return float(max(auc, 1 - auc))
    # Levels are ranked by their event rates excluding the compared pair, or high cardinality would inflate the AUC.
    prevalence, sizes = events.sum() / (events + non_events).sum(), events + non_events
    concordance = np.sign(np.subtract.outer((events - 1 + prevalence) / sizes, (events + prevalence) / sizes))
    np.fill_diagonal(concordance, 0)
    return float(max(0.5, 0.5 + events @ concordance @ non_events / (2 * pairs)))


def detect_leakage(
    column: pd.Series, outcome: np.ndarray, classes: tuple[str, str] = ("non-events", "events")
) -> str | None:
    """Return the reason that `column` appears to have been recorded after the outcome, or None."""
    values, counts = _count_outcomes_by_value(column, outcome)
    recorded, totals = counts.sum(axis=0), np.bincount(outcome, minlength=2)
    auc = compute_univariable_auc(column, outcome)
    # A column that is mostly blank can reach a high AUC by chance, so it must be 4 standard errors high too.
    if auc >= LEAKAGE_AUC and (
        recorded.sum() * 2 >= len(column) or auc - 0.5 >= 4 * np.sqrt((recorded.sum() + 1) / 12 / recorded.prod())
    ):
        return f"its AUC alone is {auc:.2f}"

    groups = {"it is missing": (totals - recorded)[None], "it is recorded": recorded[None]}
    if _is_ordered(column):
        groups |= {"it is at most {}": counts.cumsum(axis=0), "it is above {}": recorded - counts.cumsum(axis=0)}
    groups["it is {}"] = counts
    for description, sizes in groups.items():
        proportions = sizes / totals
        is_imbalanced = (
            (proportions >= GROUP_PROPORTION)
            & (sizes >= GROUP_ROWS)
            & (proportions >= GROUP_RATIO * proportions[:, ::-1])
        )
        if not is_imbalanced.any():
            continue
        from scipy.stats import fisher_exact  # slow to import, and seldom needed

        index = int((proportions * is_imbalanced).max(axis=1).argmax())
        if fisher_exact([sizes[index], totals - sizes[index]]).pvalue < GROUP_P:
            value = f"{values[index]:g}" if column.dtype == float else f"'{values[index]}'"
            return (
                f"{description.format(value)} in {sizes[index, 1]:,} of {totals[1]:,} {classes[1]} "
                f"and {sizes[index, 0]:,} of {totals[0]:,} {classes[0]}"
            )
    return None


def check_leakage(cohort: Cohort) -> None:
    """Raise if a predictor that is not `trusted` appears to leak the outcome."""
    study = cohort.study
    # The simulations hold no leak, though a strong effect in a small sample can look like one.
    suspects = [] if study.simulated else [name for name in cohort.predictors if name not in study.trusted]
    leaks = {name: reason for name in suspects if (reason := detect_leakage(cohort.predictors[name], cohort.outcome))}
    if leaks:
        causes = [f"'{name}' gives the outcome away: {reason}." for name, reason in leaks.items()]
        when = study.predicted_at or "when the prediction is made"
        raise UserError(
            join_messages(causes),
            Fix(f"If that really is known {when}:", trusted=[*study.trusted, *leaks]),
            Fix("If it was recorded with the outcome or after it:", exclude=[*study.exclude, *leaks]),
        )
