"""Reshape tables of estimates and confidence intervals."""

from typing import Any

import pandas as pd
from scipy import stats

from riskbook.metrics.intervals import CONFIDENCE_LEVEL, Z, compute_simultaneous_intervals


def classify_direction(bounds: Any, around: float = 0) -> str:
    """Return "higher" or "lower" only if the interval of `bounds` excludes `around`."""
    return "higher" if bounds.low > around else "lower" if bounds.high < around else "not distinguishable"


def compute_bonferroni_limit(table: pd.DataFrame, metric: str, end: str, test_count: int) -> pd.Series:
    """Return the "low" or "high" `end` of each interval of `metric`, widened for `test_count` one-sided tests."""
    inflation_factor = stats.norm.isf((1 - CONFIDENCE_LEVEL) / test_count) / Z
    return table[metric] + inflation_factor * (table[f"{metric}_{end}"] - table[metric])


def summarize_differences(draws: dict[str, pd.Series] | pd.DataFrame, name: str) -> pd.DataFrame:
    """Tabulate paired `draws` with simultaneous intervals, omitting all-NaN columns. `name` heads the first column."""
    frame = pd.DataFrame(draws).dropna(axis=1, how="all")
    bounds = (
        compute_simultaneous_intervals(frame)
        if len(frame.columns)
        else pd.DataFrame(columns=["estimate", "low", "high"])
    )
    findings = ["identical" if row.low == row.high == 0 else classify_direction(row) for row in bounds.itertuples()]
    return bounds.assign(finding=findings).rename_axis(name).reset_index()


def join_intervals(bounds: dict[str, pd.DataFrame], name: str) -> pd.DataFrame:
    """Join tables on their index, which becomes the column `name`, as the columns KEY, KEY_low and KEY_high."""
    columns = [table.set_axis([key, f"{key}_low", f"{key}_high"], axis=1) for key, table in bounds.items()]
    return pd.concat(columns, axis=1).rename_axis(name).reset_index()


def flatten_intervals(bounds: pd.DataFrame) -> dict[str, float]:
    """Return the cells NAME, NAME_low and NAME_high for each row of `bounds`."""
    return {f"{name}_{end}".removesuffix("_estimate"): bounds.loc[name, end] for name in bounds.index for end in bounds}
