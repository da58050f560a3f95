"""The findings on heterogeneity of performance and of net benefit between centres."""

import pandas as pd

from riskbook.metrics.performance import is_heterogeneous
from riskbook.metrics.tables import classify_direction, compute_bonferroni_limit
from riskbook.reporting.findings import Finding
from riskbook.reporting.margins import RANGE_MARGINS, is_ratio_important, mark_mean_errors


def assess_transportability(table: pd.DataFrame, means: pd.DataFrame) -> Finding:
    """Assess whether discrimination and calibration differ between centres, both significantly and by `RANGE_MARGINS`.

    Parameters
    ----------
    table : DataFrame
        The result of `ValidationResult.compute_centre_metrics`.
    means : DataFrame
        The result of `ValidationResult.compute_pooled_metrics`.
    """
    if means.empty:
        return Finding("transportability", population="each_centre", is_adverse=True)
    estimable = table.dropna(subset="auc")
    # The mean risk is tested on the log odds scale, and reported as the O/E ratio.
    is_significant = is_heterogeneous(means.drop("observed_over_expected")).rename(
        {"intercept": "observed_over_expected"}
    )
    ranges = {metric: (estimable[metric].min(), estimable[metric].max()) for metric in RANGE_MARGINS}
    important = [metric for metric, (low, high) in ranges.items() if high - low >= RANGE_MARGINS[metric]]
    heterogeneous = [metric for metric in important if is_significant.get(metric, False)]
    slope = means.reindex(["slope"]).iloc[0]
    slope_direction = classify_direction(slope, around=1) if is_ratio_important(slope["estimate"]) else "negligible"
    metrics = ("auc", "observed_over_expected")
    # Without heterogeneity, the overall calibration finding covers every centre.
    mean_errors = mark_mean_errors(estimable, 2 * len(estimable)) if "observed_over_expected" in heterogeneous else {}
    details = {
        "mean_errors": {
            status: estimable[mask].to_dict("records") for status, mask in mean_errors.items() if mask.any()
        },
        "centre_count": len(estimable),
        "excluded": list(table.loc[table["auc"].isna(), "centre"]),
        "ranges": ranges,
        "heterogeneous": heterogeneous,
        "imprecise": [metric for metric in important if metric not in heterogeneous],
        "slope": float(slope["estimate"]),
        "slope_direction": slope_direction,
    }
    if pd.notna(means.loc["auc", "new_low"]):
        details["prediction_intervals"] = {name: tuple(means.loc[name, ["new_low", "new_high"]]) for name in metrics}
    return Finding.from_bounds(
        "transportability",
        means.loc["auc"],
        null_value=0.5,
        population="each_centre",
        is_adverse=bool(heterogeneous) or slope_direction in ("lower", "higher"),
        details=details,
    )


def assess_centre_net_benefit(table: pd.DataFrame, threshold: float) -> Finding:
    """Find the centres whose net benefit is below the better default strategy's, after a Bonferroni correction.

    If there are none, the finding has no text.

    Parameters
    ----------
    table : DataFrame
        The result of `ValidationResult.compute_centre_net_benefit`.
    threshold : float
        The threshold of `table`.
    """
    if "gain" not in table:
        return Finding("centre_net_benefit", population="each_centre")
    worse = table[compute_bonferroni_limit(table, "gain", "high", 2 * len(table)) < 0].sort_values("gain")
    return Finding(
        "centre_net_benefit",
        "lower" if len(worse) else "not distinguishable",
        population="each_centre",
        is_adverse=len(worse) > 0,
        details={"threshold": threshold, "worse": worse.to_dict("records")},
    )
