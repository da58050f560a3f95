"""Format numbers and intervals for sentences, tables and axis labels."""

from typing import Any

import pandas as pd


def format_number(value: float, digits: int = 2, signed: bool = False) -> str:
    if pd.isna(value):
        return "not estimable"
    return f"{value:{'+' if signed else ''}z.{digits}f}".replace("-", "−")


def format_percent(proportion: float, figures: int = 3) -> str:
    """Format `proportion` as a percentage with at most `figures` significant figures."""
    return f"{float(f'{100 * proportion:.{figures}g}'):g}%"


def format_interval(low: float, high: float, digits: int = 2, signed: bool = False) -> str:
    return f"{format_number(low, digits, signed)} to {format_number(high, digits, signed)}"


def format_estimate(bounds: Any, digits: int = 2, signed: bool = False) -> str:
    """Format the `estimate` attribute of `bounds` with its 95% confidence interval, from `low` to `high`."""
    while signed and digits < 6 and any(0 < abs(limit) < 0.5 * 10**-digits for limit in (bounds.low, bounds.high)):
        digits += 1  # a limit that rounded to zero would seem to contradict the reported direction
    estimate = format_number(bounds.estimate, digits, signed)
    if pd.isna(bounds.low):
        return estimate
    return f"{estimate} (95% CI {format_interval(bounds.low, bounds.high, digits, signed)})"
