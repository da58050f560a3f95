"""The margins within which a departure is negligible, however statistically significant it is."""

import pandas as pd

from riskbook.metrics.tables import compute_bonferroni_limit
from riskbook.number_format import format_interval

RATIO_LIMITS = (0.9, 1.1)  # of the calibration slope and the O/E ratio
INTERCEPT_MARGIN = 0.5  # for common outcomes, whose O/E ratio cannot be far above 1
RISK_MARGIN = 0.05  # between a predicted risk and the calibration curve
AUC_MARGIN = 0.05
# The smallest important range of each metric between centres or subgroups.
RANGE_MARGINS = {"auc": AUC_MARGIN, "observed_over_expected": 0.1, "slope": 0.2}
MARGINS_STATEMENT = (
    "Miscalibration was considered negligible if the calibration slope and the O/E ratio were within "
    f"{format_interval(*RATIO_LIMITS, digits=1)} and calibration-in-the-large was within ±{INTERCEPT_MARGIN}. A "
    f"difference in AUC between groups was considered negligible if it was under {AUC_MARGIN}."
)


def is_ratio_important(ratio: float) -> bool:
    """Return whether `ratio`, as printed to two decimals, is outside `RATIO_LIMITS`. NaN is not."""
    return bool(round(ratio, 2) < RATIO_LIMITS[0] or round(ratio, 2) > RATIO_LIMITS[1])


def is_mean_error_important(observed_over_expected: float, intercept: float) -> bool:
    """Return whether the mean predicted risk is wrong by more than the margin on either scale."""
    return is_ratio_important(observed_over_expected) or bool(abs(intercept) > INTERCEPT_MARGIN)


def mark_mean_errors(table: pd.DataFrame, test_count: int) -> dict[str, pd.Series]:
    """Mark the groups whose mean risk is wrong by more than the margin, after correction for `test_count` tests."""
    is_important = table["observed_over_expected"].combine(table["intercept"], is_mean_error_important).astype(bool)
    return {
        "overestimated": is_important & (compute_bonferroni_limit(table, "intercept", "high", test_count) < 0),
        "underestimated": is_important & (compute_bonferroni_limit(table, "intercept", "low", test_count) > 0),
    }


def is_deviation_important(risk: float, fitted: float) -> bool:
    """Return whether the calibration curve's `fitted` value at `risk` exceeds the absolute or the relative margin."""
    return abs(fitted - risk) > RISK_MARGIN or is_ratio_important(fitted / risk)
