"""Figures that compare pipelines and models."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from riskbook.display_names import get_display_name
from riskbook.metrics.scores import THRESHOLDS, compute_mean_metrics
from riskbook.plotting.curves import LINE_STYLES
from riskbook.plotting.style import BLUE, GREEN, GREY, ORANGE, add_top_legend, create_panels, get_color, get_marker
from riskbook.replication.tables import sort_models


def plot_metrics_by_pipeline(table: pd.DataFrame, metrics: Sequence[str]) -> Figure | None:
    """Plot a panel for each of `metrics`, with a row for each model and an interval for each pipeline."""
    table = table.dropna(subset=list(metrics), how="all")
    if table.empty:
        return None
    models, pipelines = sort_models(table), table["pipeline"].unique()
    figure, axes = create_panels(len(metrics), 1.2 + len(models) * (0.12 + 0.085 * len(pipelines)), sharey=True)
    for axis, metric in zip(axes, metrics, strict=True):
        for band_index in range(0, len(models), 2):
            axis.axhspan(band_index - 0.5, band_index + 0.5, color="0.96", linewidth=0)
        for index, pipeline in enumerate(pipelines):
            rows, color = table[table["pipeline"] == pipeline], get_color(pipeline, index)
            y_positions = rows["model"].map(models.index) + 0.8 * ((index + 0.5) / len(pipelines) - 0.5)
            axis.hlines(y_positions, rows[f"{metric}_low"], rows[f"{metric}_high"], color=color, linewidth=1)
            axis.plot(
                rows[metric],
                y_positions,
                get_marker(pipeline, index),
                color=color,
                markersize=4,
                label=get_display_name(pipeline),
            )
        axis.set(xlabel=get_display_name(metric), ylim=(len(models) - 0.5, -0.5))
    axes[0].set_yticks(range(len(models)), map(get_display_name, models))
    add_top_legend(figure, axes[0])
    return figure


def plot_overfitting(candidates: pd.DataFrame) -> Figure:
    """Plot each candidate's training F1 against its out-of-fold F1."""
    models = sort_models(candidates)
    figure, axes = create_panels(len(models), 2.2, across=3 if len(models) == 9 else 4, sharex=True, sharey=True)
    for axis, model in zip(axes, models, strict=True):
        axis.axline((0, 0), slope=1, color="0.8", linewidth=0.8)
        for index, pipeline in enumerate(candidates["pipeline"].unique()):
            rows = candidates[(candidates["model"] == model) & (candidates["pipeline"] == pipeline)]
            axis.plot(
                rows["training_f1"],
                rows["validation_f1"],
                get_marker(pipeline, index),
                color=get_color(pipeline, index),
                markersize=3,
                alpha=0.75,
                label=get_display_name(pipeline),
            )
        axis.set(title=get_display_name(model), xlim=(0, 1.04), ylim=(0, 1.04), xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
    figure.supxlabel("Apparent F1, in the training data", size="medium")
    figure.supylabel("F1 out of fold", size="medium")
    add_top_legend(figure, axes[0])
    return figure


def plot_differences(table: pd.DataFrame, xlabel: str) -> Figure | None:
    """Plot the `estimate` and interval of each `model` in `table`, with a reference line at zero."""
    if table.empty:
        return None
    figure, [axis] = create_panels(1, 0.9 + 0.24 * len(table), width=6)
    y_positions = np.arange(len(table))
    axis.axvline(0, color=GREY, linestyle="--", linewidth=0.8)
    axis.hlines(y_positions, table["low"], table["high"], color=BLUE)
    axis.plot(table["estimate"], y_positions, "o", color=BLUE)
    axis.set_yticks(y_positions, map(get_display_name, table["model"]))
    axis.set(xlabel=xlabel, ylim=(len(table) - 0.5, -0.5))
    return figure


def plot_threshold_metrics(outcome: np.ndarray, risk: np.ndarray, threshold: float) -> Figure:
    """Plot F1, sensitivity, specificity and precision against the threshold, with a line at `threshold`."""
    metrics = pd.DataFrame([compute_mean_metrics(outcome, risk, risk >= value) for value in THRESHOLDS]).astype(float)
    figure, [axis] = create_panels(1, 3.3, width=6.2)
    colors = {"f1": BLUE, "sensitivity": ORANGE, "specificity": GREEN, "precision": GREY}
    for line_style, (name, color) in zip(LINE_STYLES, colors.items(), strict=True):
        width = 2 if name == "f1" else 1.1
        axis.plot(THRESHOLDS, metrics[name], line_style, color=color, label=get_display_name(name), linewidth=width)
    axis.axvline(threshold, color="black", linewidth=0.8)
    axis.set(xlabel="Threshold", ylim=(0, 1.02), xlim=(0, 1))
    add_top_legend(figure, axis)
    return figure
