"""The rows that a complete-case analysis is fitted to."""

import numpy as np
import pandas as pd

from riskbook.errors import InvalidValueError

MIN_COMPLETE_CASES = 9  # of each outcome


def mark_complete_rows(X: pd.DataFrame) -> np.ndarray:
    """Mark the rows with every predictor. A column without any value is ignored, since no model uses it."""
    return X.dropna(axis=1, how="all").notna().all(axis=1).to_numpy()


def has_enough_complete_cases(outcome: np.ndarray, is_complete: np.ndarray) -> bool:
    return bool(np.bincount(outcome[is_complete], minlength=2).min() >= MIN_COMPLETE_CASES)


def require_complete_cases(outcome: np.ndarray, is_complete: np.ndarray) -> None:
    if not has_enough_complete_cases(outcome, is_complete):
        raise InvalidValueError(
            f"`missing_data` is complete_case, and only {is_complete.sum():,} of {len(outcome):,} training rows are "
            f"complete. At least {MIN_COMPLETE_CASES} of each outcome are needed.",
            "Use multiple_imputation, or exclude the predictors with the most missing values.",
        )
