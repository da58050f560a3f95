"""Figures of a model beside a comparator, with one panel for each comparison."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from riskbook.metrics.calibration import compute_binned_calibration
from riskbook.metrics.scores import get_known_arrays
from riskbook.plotting.curves import draw_diagonal, plot_roc_curves
from riskbook.plotting.performance import plot_decision_curves
from riskbook.plotting.style import create_panels, get_color, get_marker, wrap_label

LEGEND_WIDTH = 28  # characters


class ComparisonPanel(NamedTuple):
    """`content` is the model's and the comparator's predictions, or for `draw_decision_panel` their decision curves."""

    title: str
    labels: Sequence[str]  # the model's, then the comparator's
    content: Any


def plot_comparison_panels(panels: Sequence[ComparisonPanel], draw: Callable[[Any, Any], str]) -> Figure | None:
    """Plot each of `panels` with `draw`, which returns the legend's location. Return None if there are none."""
    if not panels:
        return None
    figure, axes = create_panels(len(panels), 3.7, across=2, width=5 if len(panels) == 1 else 7.4)
    for axis, panel in zip(axes, panels, strict=True):
        location = draw(axis, panel.content)
        handles, default_labels = axis.get_legend_handles_labels()
        labels = [*(wrap_label(label, LEGEND_WIDTH) for label in panel.labels), *default_labels[len(panel.labels) :]]
        axis.legend(handles, labels, loc=location, fontsize="small")
        axis.set_title(panel.title, loc="left", size="medium")
    return figure


def draw_roc_panel(axis: Any, predictions: Sequence[pd.DataFrame]) -> str:
    plot_roc_curves(dict(zip(("model", "comparator"), predictions, strict=True)), axis)
    return "lower right"


def draw_calibration_panel(axis: Any, predictions: Sequence[pd.DataFrame]) -> str:
    limit = 0.1
    for index, rows in enumerate(predictions):
        outcome, risk, _, weight = get_known_arrays(rows)
        bins, color = compute_binned_calibration(outcome, risk, weight=weight), get_color("", index)
        limit = max(limit, bins["risk"].max(), bins["high"].max())
        axis.vlines(bins["risk"], bins["low"], bins["high"], color, linewidth=1, alpha=0.4)
        axis.plot(bins["risk"], bins["observed"], f"{get_marker('', index)}-", color=color, ms=4, label=str(index))
    draw_diagonal(axis, "Predicted risk", "Observed risk", limit)
    return "best"


def draw_decision_panel(axis: Any, curves: pd.DataFrame) -> str:
    plot_decision_curves(curves, axis)
    return "upper right"
