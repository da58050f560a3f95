"""The sizes above which a method is fitted to a subsample. docs/benchmarks.md has the measurements."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from riskbook.display_names import get_inline_name
from riskbook.models.steps import is_resampler

# The maximum rows in one fit, after balancing. TabPFN v2 was trained on tables of up to 10,000.
MAX_MODEL_ROWS = {"svm": 3_000, "knn": 5_000, "tabpfn": 10_000}
# The maximum rows that one tree samples, in a forest or in MissForest. Each tree samples independently.
MAX_TREE_ROWS = 10_000
# The maximum training rows that are predicted, for training F1 and the published threshold.
MAX_PREDICTED_TRAINING_ROWS = 10_000
# MICE's cost is cubic in the columns, so above `MICE_CELLS` each column is imputed from only `MICE_COLUMNS` others.
MICE_ROWS, MICE_CELLS, MICE_COLUMNS = 10_000, 250_000, 30
# Above this many training rows, proportionally fewer rows are explained for models with slow explainers.
FULL_EXPLANATION_MAX_ROWS = 2_000
# A search's subsample grows until it has this many of the rarer outcome.
MIN_SEARCH_CASES = 200
# The stack's fold count by maximum row count. For large cohorts, two folds are as accurate as five.
STACK_FOLDS = {10_000: 5, 30_000: 3, np.inf: 2}
# At or above this proportion, all rows are used instead of a subsample.
MAX_SUBSAMPLE_PROPORTION = 0.95


def get_mice_limits(row_count: int, column_count: int) -> tuple[int, int]:
    """Return the number of rows that MICE is fitted to, and the maximum number of predictors of each column."""
    row_count = min(row_count, MICE_ROWS)
    return row_count, min(column_count, MICE_COLUMNS) if row_count * column_count > MICE_CELLS else column_count


def get_stack_fold_count(row_count: int) -> int:
    """Return the ensemble's default number of inner folds for `row_count` rows."""
    return next(fold_count for max_rows, fold_count in STACK_FOLDS.items() if row_count <= max_rows)


def compute_subsample_proportion(model: str, outcome: np.ndarray, steps: Sequence[Any]) -> float:
    """Return the proportion of rows that keeps `model` within its row limit."""
    # A resampler balances the classes, which gives about twice the majority class's rows.
    row_count = int(2 * np.bincount(outcome).max()) if any(map(is_resampler, steps)) else len(outcome)
    proportion = MAX_MODEL_ROWS.get(model, row_count) / row_count
    return 1 if proportion >= MAX_SUBSAMPLE_PROPORTION else float(proportion)


def describe_row_limit(model: str) -> str:
    return (
        f"{get_inline_name(model)} learned from a subsample of patients in any fit of over {MAX_MODEL_ROWS[model]:,} rows, "
        "balancing included."
    )
