"""The sample size of an external validation, for 95% intervals of given widths.

Riley et al. give the criteria for a binary outcome (doi:10.1002/sim.9025) and a time to event (doi:10.1002/sim.9275).
"""

from math import asinh, ceil

import numpy as np
import pandas as pd

from riskbook.metrics.calibration import to_log_odds
from riskbook.metrics.intervals import Bootstrap
from riskbook.metrics.performance import compute_horizon_metrics
from riskbook.metrics.pooling import compute_logit_auc_variance
from riskbook.metrics.predictions import as_predictions
from riskbook.metrics.scores import compute_auc, compute_event_rate, get_known_arrays
from riskbook.metrics.survival_simulation import (
    SIMULATED_PATIENT_COUNT,
    compute_slope_variance,
    simulate_calibrated_cohort,
)

_INTERVAL_WIDTH_IN_ERRORS = 2 * 1.96
_RESAMPLE_COUNT = 500


def compute_size_for_oe_ratio(rate: float, width: float) -> int:
    # Rounded up to four decimals, as in the authors' software.
    error = ceil(1e4 * 2 * asinh(width / 2) / _INTERVAL_WIDTH_IN_ERRORS) / 1e4
    return ceil((1 - rate) / (rate * error**2))


def compute_size_for_auc(rate: float, auc: float, width: float) -> int:
    sizes = np.arange(2, 1_000_001)
    errors = auc * (1 - auc) * np.sqrt(compute_logit_auc_variance(auc, sizes * rate, sizes * (1 - rate)))
    return int(sizes[0] + np.sum(errors * _INTERVAL_WIDTH_IN_ERRORS > width))


def compute_size_for_slope(risk: np.ndarray, width: float) -> float:
    """Return the sample size for a slope interval of `width` if `risk` is calibrated; infinite if it is constant."""
    linear, weight = to_log_odds(risk), risk * (1 - risk)
    information = np.mean(weight * (linear - np.average(linear, weights=weight + 1e-12)) ** 2)
    return np.ceil((_INTERVAL_WIDTH_IN_ERRORS / width) ** 2 / information) if information > 1e-12 else np.inf


def _extrapolate_sizes(rows: pd.DataFrame, widths: dict[str, float]) -> pd.Series:
    """Return the sizes at which the intervals of `rows` would narrow to `widths`, for an O/E ratio of 1."""
    bounds = compute_horizon_metrics(rows, Bootstrap(_RESAMPLE_COUNT, seed=0))
    observed_widths = bounds["high"] - bounds["low"]
    observed_widths["observed_over_expected"] /= bounds["estimate"]["observed_over_expected"]
    ratios = pd.Series({name: observed_widths[name] / width for name, width in widths.items()})
    return (rows["patient"].nunique() * ratios**2).fillna(np.inf).apply(np.ceil)


def compute_required_sizes(rows: pd.DataFrame, widths: dict[str, float]) -> pd.Series:
    """Return the patients required for `observed_over_expected`, `slope` and `auc`, whose interval `widths` are given.

    For a time to event, the sizes include the patients who will be censored. That for the slope is simulated. The
    other two are the binary sizes times the variance inflation from the censoring weights. Those criteria do not
    cover delayed entry or sampling weights, so with either the cohort's own intervals are extrapolated.
    """
    if as_predictions(rows).has_weighted_case_mix:
        return _extrapolate_sizes(rows, widths)
    outcome, risk, _, weight = get_known_arrays(rows)
    if as_predictions(rows).is_censored:
        rate, row_weights = compute_event_rate(rows), as_predictions(rows).sample_weight
        inflation = np.mean((row_weights / row_weights.mean() * (rows["outcome"] - rate)) ** 2) / (rate * (1 - rate))
        variance = compute_slope_variance(simulate_calibrated_cohort(rows, SIMULATED_PATIENT_COUNT, seed=0))
        slope_size = variance * (_INTERVAL_WIDTH_IN_ERRORS / widths["slope"]) ** 2
    else:
        rate, inflation = float(outcome.mean()), 1
        slope_size = compute_size_for_slope(risk, widths["slope"])
    expected_auc = float(np.clip(compute_auc(outcome, risk, weight), 0.5, 0.99))
    sizes = {
        "observed_over_expected": inflation * compute_size_for_oe_ratio(rate, widths["observed_over_expected"]),
        "slope": slope_size,
        "auc": inflation * compute_size_for_auc(rate, expected_auc, widths["auc"]),
    }
    return pd.Series(sizes, dtype=float).round(6).apply(np.ceil)
