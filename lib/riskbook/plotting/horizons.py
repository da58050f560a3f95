"""Figures that compare a model's horizons."""

import pandas as pd
from matplotlib.figure import Figure

from riskbook.plotting.performance import plot_calibration
from riskbook.plotting.style import create_panels

MAX_PANELS_PER_ROW = 3


def plot_calibration_panels(predictions: dict[str, pd.DataFrame]) -> Figure:
    """Plot a calibration curve for each of `predictions`, in a panel with its key as the title."""
    across = 2 if len(predictions) == 4 else min(len(predictions), MAX_PANELS_PER_ROW)
    figure, axes = create_panels(len(predictions), 3.7 if across < 3 else 2.7, across, width=min(7.5, 3.75 * across))
    for index, (axis, (title, rows)) in enumerate(zip(axes, predictions.items(), strict=True)):
        plot_calibration(rows, float("nan"), axis)
        axis.set_title(title)
        if index:
            axis.get_legend().remove()
        if index % across:
            axis.set_ylabel("")
    return figure
