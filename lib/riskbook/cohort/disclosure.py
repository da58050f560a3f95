"""Disclosure limits. Each counts patients and not rows."""

import numpy as np
import pandas as pd

from riskbook.limits import MIN_REPORTABLE_COUNT


def count_patients(patient: np.ndarray) -> int:
    """Count the distinct codes in `patient`, which are non-negative integers."""
    return int(np.count_nonzero(np.bincount(patient)))


def count_patients_by_value(column: pd.Series, patient: np.ndarray) -> pd.Series:
    """Count the patients who have each level, in level order, or each recorded number, in ascending order."""
    codes, values = (
        (column.cat.codes.to_numpy(), column.cat.categories)
        if column.dtype != float
        else pd.factorize(column.to_numpy(), sort=True)
    )
    codes, patient = codes[codes >= 0].astype(np.int64), patient[codes >= 0]
    if count_patients(patient) < len(patient):
        codes = pd.unique(patient * len(values) + codes) % len(values)
    return pd.Series(np.bincount(codes, minlength=len(values)), values)


def find_supported_range(
    values: np.ndarray, patient: np.ndarray, min_patients: int = MIN_REPORTABLE_COUNT
) -> tuple[float, float] | None:
    """Return the widest (low, high) with `min_patients` patients at or beyond each end. `values` has no NaN.

    Return None if there are too few patients for low <= high.
    """
    if (patient_count := count_patients(patient)) < min_patients:
        return None
    minima = maxima = values
    if patient_count < len(patient):
        grouped = pd.Series(values).groupby(patient, sort=False)
        minima, maxima = grouped.min().to_numpy(), grouped.max().to_numpy()
    low = float(np.partition(minima, min_patients - 1)[min_patients - 1])
    high = float(np.partition(maxima, -min_patients)[-min_patients])
    return (low, high) if low <= high else None
