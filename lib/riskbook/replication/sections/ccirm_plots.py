"""Figures of CCIRM's classifications, and of its coverage over repeated splits."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.metrics import confusion_matrix

from riskbook.display_names import get_display_name
from riskbook.metrics.intervals import compute_mean_intervals
from riskbook.plotting.curves import Curves
from riskbook.plotting.style import BLUE, GREY, MARKERS, ORANGE, add_top_legend, create_panels, get_color
from riskbook.replication.ccirm import RepeatedSplits


def plot_confusion_matrices(curves: Curves) -> Figure:
    """Plot each model's confusion matrix, shaded by the proportion of each observed class."""
    figure, axes = create_panels(len(curves), 2, sharey=True)
    labels = ["Event", "Non-event"]
    for axis, (name, rows) in zip(axes, curves.items(), strict=True):
        counts = confusion_matrix(rows["outcome"], (rows["risk"] >= rows["threshold"]).astype(int), labels=[1, 0])
        proportions = counts / counts.sum(axis=1, keepdims=True)
        axis.imshow(proportions, cmap="Blues", vmin=0, vmax=1, aspect="auto")
        for (row, column), count in np.ndenumerate(counts):
            color = "white" if proportions[row, column] > 0.6 else "black"
            axis.text(column, row, f"{count:,}", ha="center", va="center", color=color)
        axis.set(title=get_display_name(name), xticks=[0, 1], yticks=[0, 1], xticklabels=labels, yticklabels=labels)
    figure.supxlabel("Predicted", size="medium")
    figure.supylabel("Observed", size="medium")
    return figure


def plot_coverage_distributions(repeats: RepeatedSplits, distributions: dict[str, pd.Series], alpha: float) -> Figure:
    """Plot the empirical distribution of each class's coverage over `repeats`, with its exact one in `distributions`."""
    figure, axes = create_panels(len(distributions), 3.1, sharey=True)
    recipes = repeats.get_metrics(alpha)
    for axis, (metric, exact) in zip(axes, distributions.items(), strict=True):
        axis.fill_between(
            exact.index, exact.cumsum(), step="post", color="0.88", label="Exact distribution for valid sets"
        )
        for (recipe, rows), color, line_style in zip(recipes.items(), [BLUE, ORANGE], ["-", "--"], strict=True):
            axis.ecdf(rows[metric].dropna(), color=color, linestyle=line_style, label=get_display_name(recipe))
        axis.axvline(1 - alpha, color=GREY, linewidth=0.8)
        min_coverage = min(*(rows[metric].min() for rows in recipes.values()), 1 - alpha)
        axis.set(xlabel=get_display_name(metric), xlim=(min_coverage - 0.05, 1.005))
    axes[0].set_ylabel("Proportion of splits at or below")
    add_top_legend(figure, axes[0])
    return figure


def plot_alpha_sweep(repeats: RepeatedSplits) -> Figure:
    """Plot each class's mean coverage, and the mean proportion of uncertain sets, against alpha."""
    figure, axes = create_panels(3, 2.9)
    for axis, metric in zip(axes, ["coverage_event", "coverage_non_event", "uncertain"], strict=True):
        for index, (recipe, rows) in enumerate(repeats.metrics.groupby("recipe")):
            means = compute_mean_intervals(rows.pivot(index="repeat", columns="alpha", values=metric))
            color, label = get_color("", index), get_display_name(str(recipe))
            axis.fill_between(means.index, means["low"], means["high"], color=color, alpha=0.2, linewidth=0)
            axis.plot(means["estimate"], f"{MARKERS[index]}-", color=color, markersize=3.5, label=label)
        if metric != "uncertain":
            axis.plot(means.index, 1 - means.index, ":", color="black", label="Target")
        axis.set(xlabel="Alpha", title=get_display_name(metric))
    add_top_legend(figure, axes[0])
    return figure
