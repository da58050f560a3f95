"""Figures of one model's performance."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from riskbook.cohort.follow_up import Horizon
from riskbook.display_names import get_display_name
from riskbook.metrics.calibration import compute_binned_calibration, compute_smooth_calibration, get_calibration_arrays
from riskbook.metrics.censoring import estimate_cumulative_incidence
from riskbook.metrics.predictions import as_predictions
from riskbook.number_format import format_percent
from riskbook.plotting.curves import LINE_STYLES, draw_diagonal
from riskbook.plotting.style import (
    BLUE,
    GREY,
    ORANGE,
    add_top_legend,
    create_panels,
    get_color,
    get_line_style,
    truncate_label,
    truncate_labels,
)


def plot_calibration(rows: pd.DataFrame, threshold: float, ax: Any = None) -> Figure:
    """Plot the smooth calibration curve and, unless `ax` is given, the distribution of risks in each outcome."""
    outcome, risk, patient, weight = get_calibration_arrays(rows)
    case_mix_weight = weight if as_predictions(rows).has_weighted_case_mix else np.ones(len(risk))
    figure, axes = create_panels(2, 3.7) if ax is None else (ax.figure, [ax])
    left = axes[0]
    curve, groups = (
        compute_smooth_calibration(outcome, risk, patient, weight),
        compute_binned_calibration(outcome, risk, weight=weight),
    )
    upper_limit = min(
        1,
        np.ceil(10 * np.nanmax([np.quantile(risk, 0.995), curve["high"].max(), groups["high"].max(), threshold])) / 10,
    )
    draw_diagonal(left, "Predicted risk", "Observed proportion")
    left.fill_between(curve["risk"], curve["low"], curve["high"], color=BLUE, alpha=0.2, linewidth=0)
    left.plot(curve["risk"], curve["observed"], color=BLUE, label="Smooth curve")
    left.plot(groups["risk"], groups["observed"], "o", color="0.2", markersize=3.5, label="Groups of equal size")
    left.set(xlim=(0, upper_limit), ylim=(0, upper_limit))
    left.legend(loc="upper left")
    if ax is not None:
        return figure

    right = axes[1]
    edges = np.linspace(0, upper_limit, 26 if len(risk) > 500 else 11)
    for label, name, color, line in [(0, "Non-events", BLUE, "-"), (1, "Events", ORANGE, "--")]:
        class_weight = case_mix_weight * (outcome == label)
        proportions = np.histogram(risk.clip(max=upper_limit), edges, weights=class_weight)[0] / (
            class_weight.sum() or 1
        )
        right.stairs(proportions, edges, fill=True, color=color, alpha=0.2)
        right.stairs(proportions, edges, color=color, linestyle=line, linewidth=1.3, label=name)
    if not np.isnan(threshold):
        right.axvline(threshold, color="black", linewidth=0.8, label="Threshold")
    xlabel = "Predicted risk" + (f" (capped at {upper_limit:g})" if risk.max() > upper_limit else "")
    right.set(xlabel=xlabel, ylabel="Proportion of that outcome", xlim=(0, upper_limit))
    right.yaxis.set_major_formatter(lambda value, _: format_percent(value))
    right.margins(y=0.25)
    right.legend(loc="upper right")
    return figure


def plot_decision_curves(curves: pd.DataFrame, ax: Any = None) -> Figure:
    """Plot net benefit by threshold, on `ax` if given, with a band for the first model.

    Parameters
    ----------
    curves : DataFrame
        From `compute_decision_curves` or `ValidationResult.compute_net_benefit`.
    ax : Axes, optional
        The default is a new figure.
    """
    figure, [axis] = create_panels(1, 3.6, width=6.4) if ax is None else (ax.figure, [ax])
    thresholds = curves["threshold"]
    models = [name for name in curves if f"{name}_low" in curves and name not in ("treat_all", "gain")]
    axis.fill_between(thresholds, curves[f"{models[0]}_low"], curves[f"{models[0]}_high"], color=BLUE, alpha=0.15, lw=0)
    for index, name in enumerate(models):
        axis.plot(
            thresholds,
            curves[name],
            color=get_color("", index),
            label=get_display_name(name),
            **get_line_style(index, len(models)),
        )
    axis.plot(thresholds, curves["treat_all"], ":", color=GREY, label=get_display_name("treat_all"))
    axis.axhline(0, color="black", linewidth=0.8, label="Treat none")
    upper_limit = 1.05 * max(curves[[*models, f"{models[0]}_high", "treat_all"]].max(axis=None), 0.01)
    axis.set(xlabel="Threshold probability", ylabel="Net benefit", ylim=(-upper_limit / 6, upper_limit))
    axis.margins(x=0)
    axis.xaxis.set_major_formatter(lambda value, _: format_percent(value))
    if ax is None:
        add_top_legend(figure, axis)
    else:
        axis.legend()
    return figure


def plot_performance_curve(table: pd.DataFrame, xlabel: str, is_categorical: bool = False) -> Figure | None:
    """Plot the AUC and log loss against the first column of `table`, with bands. Return None for a single row."""
    if len(table) < 2:
        return None
    figure, axes = create_panels(2, 2.8)
    positions = range(len(table)) if is_categorical else table.iloc[:, 0].astype(int)
    for axis, metric in zip(axes, ["auc", "log_loss"], strict=True):
        axis.fill_between(
            positions, table[f"{metric}_low"], table[f"{metric}_high"], color=BLUE, alpha=0.15, linewidth=0
        )
        axis.plot(positions, table[metric], "o-", color=BLUE)
        axis.set(xlabel=xlabel, ylabel=get_display_name(metric))
        if is_categorical:
            axis.set_xticks(positions, table.iloc[:, 0])
        else:
            axis.set_xlim(left=0)
    return figure


def plot_forest(
    table: pd.DataFrame, pooled: pd.DataFrame, ideals: dict[str, float], pooled_label: str = "Pooled"
) -> Figure:
    """Plot each group's estimates and the pooled estimate, in a panel for each metric.

    Parameters
    ----------
    table : DataFrame
        A row for each group: its label, then each metric with its `_low` and `_high`.
    pooled : DataFrame
        A row for each metric: `estimate`, `low`, `high`, `new_low` and `new_high`.
    ideals : dict of str to float
        The metrics to plot, with the value of each one's reference line.
    pooled_label : str
        The axis label of the pooled estimate.
    """
    group_count = len(table)
    figure, axes = create_panels(len(ideals), 1.4 + 0.26 * group_count, sharey=True)
    for axis, (metric, ideal) in zip(axes, ideals.items(), strict=True):
        axis.axvline(ideal, color="0.7", linewidth=0.8, linestyle=":")
        axis.hlines(range(group_count), table[f"{metric}_low"], table[f"{metric}_high"], color=BLUE)
        axis.plot(table[metric], range(group_count), "s", color=BLUE, markersize=4)
        if metric in pooled.index:
            mean = pooled.loc[metric]
            corners = mean[["low", "estimate", "high", "estimate"]], group_count + np.array([0.3, 0.05, 0.3, 0.55])
            axis.fill(*corners, color=ORANGE)
            axis.plot(mean[["new_low", "new_high"]], [group_count + 1.3] * 2, "|-", color=ORANGE)
        if metric == "observed_over_expected":
            axis.set_xscale("log", base=2)
            axis.xaxis.set_major_formatter("{x:.2g}")
        axis.set(xlabel=get_display_name(metric), ylim=(group_count + 1.9, -0.6))
    names = [*truncate_labels(table.iloc[:, 0]), pooled_label, "Prediction interval"]
    axes[0].set_yticks([*range(group_count), group_count + 0.3, group_count + 1.3], names)
    return figure


def plot_cumulative_incidence(groups: dict[str, pd.DataFrame], horizon: Horizon, competing_name: str = "") -> Figure:
    """Plot a curve for each of `groups`, with the numbers at risk beneath."""
    heights = [3.2, 0.22 * len(groups) + 0.1]
    figure, (axis, table_axis) = create_panels(2, 2.1 + 0.11 * len(groups), across=1, width=6.4, height_ratios=heights)
    ticks = np.asarray(MaxNLocator(6).tick_values(0, horizon.time))
    ticks = ticks[(ticks >= 0) & (ticks <= horizon.time)]
    for index, (name, rows) in enumerate(groups.items()):
        curve = estimate_cumulative_incidence(rows, np.linspace(0, horizon.time, 121))
        color, line = get_color("", index), LINE_STYLES[index % 4]
        axis.step(curve["time"], curve["incidence"], line, where="post", color=color, label=name)
        for time, at_risk in estimate_cumulative_incidence(rows, ticks)[["time", "at_risk"]].to_numpy():
            table_axis.text(time, index, f"{at_risk:,.0f}", ha="center", va="center", size=8)
    axis.set(xlabel=(horizon.unit or "time").capitalize(), xticks=ticks, ylabel="Cumulative incidence", ylim=(0, None))
    axis.yaxis.set_major_formatter(lambda value, _: format_percent(value))
    if competing_name:
        axis.set_title(f"With “{truncate_label(competing_name, 60)}” as a competing event", loc="left", size=9)
    axis.legend(title="Predicted risk", loc="upper left", reverse=True)
    table_axis.set(xlim=axis.get_xlim(), ylim=(len(groups) - 0.5, -0.5), xticks=[])
    table_axis.set_yticks(range(len(groups)), list(groups))
    table_axis.set_title("Number at risk", loc="left", size=9)
    table_axis.tick_params(length=0)
    table_axis.spines[:].set_visible(False)
    return figure
