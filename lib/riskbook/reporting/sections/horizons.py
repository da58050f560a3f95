"""The table, figure and text on a model's performance at each of several horizons."""

from collections.abc import Mapping

import pandas as pd
from matplotlib.figure import Figure

from riskbook.cohort.follow_up import Horizon
from riskbook.metrics.scores import compute_mean_risk
from riskbook.metrics.tables import flatten_intervals
from riskbook.model_selection.result import ValidationResult
from riskbook.number_format import format_percent
from riskbook.plotting.horizons import plot_calibration_panels
from riskbook.reporting.sentences import Estimate, Sentence

_TABULATED_METRICS = ["auc", "brier", "observed_over_expected", "slope"]


def _sort_by_time(results: Mapping[Horizon, ValidationResult]) -> list[tuple[Horizon, ValidationResult]]:
    return sorted(results.items(), key=lambda item: item[0].time)


def tabulate_horizons(results: Mapping[Horizon, ValidationResult]) -> pd.DataFrame:
    """Tabulate the observed and mean predicted risk, AUC, Brier score, O/E ratio and slope at each horizon.

    Parameters
    ----------
    results : mapping of Horizon to ValidationResult
        One model's predictions at each horizon. The table has a row for each, the earliest first.
    """
    return pd.DataFrame(
        {
            "horizon": str(horizon),
            "events": int(result.rows["outcome"].sum()),
            **flatten_intervals(result.compute_observed_risk().to_frame("observed_risk").T),
            "mean_predicted_risk": compute_mean_risk(result.rows),
            **flatten_intervals(result.compute_metrics().loc[_TABULATED_METRICS]),
        }
        for horizon, result in _sort_by_time(results)
    )


def plot_horizon_calibration(results: Mapping[Horizon, ValidationResult]) -> Figure:
    """Plot the calibration curve in a panel for each horizon.

    Parameters
    ----------
    results : mapping of Horizon to ValidationResult
        One model's predictions at each horizon.
    """
    return plot_calibration_panels(
        {f"Risk within {horizon}": result.rows for horizon, result in _sort_by_time(results)}
    )


def describe_horizons(table: pd.DataFrame) -> list[Sentence]:
    """Return a sentence on the risks, discrimination and calibration at each horizon.

    Parameters
    ----------
    table : DataFrame
        The result of `tabulate_horizons`.
    """
    sentences = []
    for _, row in table.iterrows():
        auc, slope = (Estimate(row[name], row[f"{name}_low"], row[f"{name}_high"]) for name in ("auc", "slope"))
        observed, predicted = (format_percent(row[name], 2) for name in ("observed_risk", "mean_predicted_risk"))
        sentences.append(
            t"At {row['horizon']}, the observed risk was {observed} and the mean predicted risk {predicted}; the AUC was "
            t"{auc}, and the calibration slope {slope}."
        )
    return list(map(Sentence.from_text, sentences))
