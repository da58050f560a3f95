"""Figures of predictions. `curves` maps a name to rows with an outcome, a risk and a threshold."""

from collections.abc import Callable
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve

from riskbook.display_names import get_display_name
from riskbook.metrics.calibration import compute_binned_calibration
from riskbook.metrics.scores import compute_auc, get_known_arrays
from riskbook.plotting.style import BLUE, add_top_legend, create_panels, get_color, get_line_style, get_marker

Curves = dict[str, pd.DataFrame]
LINE_STYLES = ["-", "--", "-.", ":"]
MAX_CURVES_PER_PANEL = 3


def draw_diagonal(axis: Any, xlabel: str, ylabel: str, limit: float = 1) -> None:
    axis.plot([0, 1], [0, 1], color="0.7", linewidth=0.8, linestyle=":", zorder=1)
    limits = -0.02 * limit, 1.02 * limit
    axis.set(xlabel=xlabel, ylabel=ylabel, xlim=limits, ylim=limits)


def plot_roc_curves(
    curves: Curves, ax: Any = None, get_label: Callable[[str], str] = get_display_name
) -> Figure | None:
    """Plot ROC curves, each labelled with its AUC.

    Parameters
    ----------
    curves : dict of str to DataFrame
        The predictions of each curve by name. If it is empty, None is returned.
    ax : Axes, optional
        Without it, more than three curves get a panel each.
    get_label : callable, optional
        Maps a name to its label.
    """
    if not curves:
        return None
    if ax is not None or len(curves) <= MAX_CURVES_PER_PANEL:
        figure, [axis] = create_panels(1, 4.2, width=5) if ax is None else (ax.figure, [ax])
        draw_diagonal(axis, "1 − specificity", "Sensitivity")
        existing_count = len(axis.get_legend_handles_labels()[0])
        for index, (name, rows) in enumerate(curves.items(), existing_count):
            style = get_line_style(index, existing_count + len(curves))
            _draw_roc(
                axis, rows, label=f"{get_label(name)}, {_format_auc(rows)}", color=get_color(name, index), **style
            )
        axis.legend(loc="lower right")
        return figure
    figure, axes = create_panels(len(curves), 2.1, sharex=True, sharey=True)
    for axis, (name, rows) in zip(axes, curves.items(), strict=True):
        draw_diagonal(axis, "", "")
        for other in curves.values():
            _draw_roc(axis, other, color="0.85", linewidth=0.7)
        _draw_roc(axis, rows, color=BLUE)
        axis.set_title(f"{get_label(name)}\n{_format_auc(rows)}", size="medium")
    figure.supxlabel("1 − specificity", size="medium")
    figure.supylabel("Sensitivity", size="medium")
    return figure


def _format_auc(rows: pd.DataFrame) -> str:
    outcome, risk, _, weight = get_known_arrays(rows)
    return f"AUC {compute_auc(outcome, risk, weight):.2f}"


def _draw_roc(axis: Any, rows: pd.DataFrame, **style: Any) -> None:
    outcome, risk, _, weight = get_known_arrays(rows)
    # Rasterized, because a vector path would disclose one vertex for each patient.
    axis.plot(*roc_curve(outcome, risk, sample_weight=weight)[:2], rasterized=True, **style)


def plot_reliability_curves(groups: dict[str, Curves]) -> Figure | None:
    """Plot observed against predicted risk in quantile bins, with Wilson intervals.

    Parameters
    ----------
    groups : dict of str to dict of str to DataFrame
        For each panel's title, the predictions of each curve by name. If there are no curves, None is returned.
    """
    groups = {title: curves for title, curves in groups.items() if curves}
    if not groups:
        return None
    figure, axes = create_panels(len(groups), 3.9, width=min(7.5, 4.6 * len(groups)), sharey=True)
    limit = 0.1
    for axis, (title, curves) in zip(axes, groups.items(), strict=True):
        for index, (name, rows) in enumerate(curves.items()):
            outcome, risk, _, weight = get_known_arrays(rows)
            bins, color = compute_binned_calibration(outcome, risk, weight=weight), get_color(name, index)
            limit = max(limit, bins["risk"].max(), bins["high"].max())
            style = get_line_style(index, len(curves)) | {"color": color}
            axis.vlines(bins["risk"], bins["low"], bins["high"], color, linewidth=style["linewidth"] * 0.7, alpha=0.35)
            size, line = 2 + 1.8 * style["linewidth"], f"{get_marker(name, index)}-"
            axis.plot(bins["risk"], bins["observed"], line, markersize=size, label=get_display_name(name), **style)
        axis.set_title(title)
    for axis in axes:  # `limit` fits the axes to the data, since a rare outcome's risks are all near zero
        draw_diagonal(axis, "Predicted risk", "Observed share with the event" if axis is axes[0] else "", limit)
    add_top_legend(figure, axes[0], across=3)
    return figure
