"""The importance and the shape of each predictor's effect in a fitted `EquationModel`."""

import textwrap
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, PercentFormatter

from riskbook.cohort.cohort import Cohort
from riskbook.models.effect_summary import (
    build_contrasts,
    format_predictor_value,
    get_ratio_name,
    list_moderator_values,
    list_moderators,
)
from riskbook.models.equation_model import EquationModel
from riskbook.models.terms import Curve, Shape
from riskbook.plotting.style import (
    BLUE,
    GREY,
    ORANGE,
    create_panels,
    get_color,
    get_marker,
    get_short_labels,
    truncate_label,
    truncate_labels,
    wrap_label,
)

MAX_PANELS, MAX_CURVES, MAX_IMPORTANCE_BARS = 12, 6, 30


def plot_importance(ranking: pd.DataFrame) -> Figure:
    """Plot each predictor's importance beside how often bootstrap refits selected it.

    Parameters
    ----------
    ranking : DataFrame
        The columns `predictor` (a label), `importance` and `chosen` (proportions). The first 30 rows are plotted, in
        grey where `importance` is 0.
    """
    ranking = ranking.head(MAX_IMPORTANCE_BARS)
    figure, axes = create_panels(2, 1 + 0.2 * len(ranking), sharey=True)
    colors = [BLUE if importance else GREY for importance in ranking["importance"]]
    for axis, column, title in zip(
        axes, ["importance", "chosen"], ["Importance", "Bootstrap selection frequency"], strict=True
    ):
        axis.barh(range(len(ranking)), ranking[column], color=colors)
        axis.set(xlabel=title, ylim=(len(ranking) - 0.4, -0.6))
        axis.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes[0].set_yticks(range(len(ranking)), truncate_labels(ranking["predictor"]))
    axes[1].set_xlim(0, 1)
    return figure


def _draw_effect(axis: Any, model: EquationModel, cohort: Cohort, shape: Any, moderator: Shape | None) -> None:
    """Draw the ratio along `shape`: once, or at each value of the `moderator` that it interacts with."""
    is_curve = isinstance(shape, Curve)
    values: Any = np.linspace(shape.low, shape.high, 100) if is_curve else list(shape.members)
    settings = list_moderator_values(moderator, cohort.predictors[moderator.name])[:MAX_CURVES] if moderator else [None]
    axis.axhline(1, color="0.7", linewidth=0.8, linestyle=":")
    for index, setting in enumerate(settings):
        contrasts = build_contrasts(
            model, shape.name, values, shape.typical, {moderator.name: setting} if moderator else None
        )
        bounds = np.exp(model.regression_.estimate_contrasts(contrasts))
        color = get_color("", index) if moderator or is_curve else ORANGE
        label = moderator and truncate_label(format_predictor_value(cohort, moderator, setting), 16)
        if is_curve:
            axis.fill_between(values, bounds["low"], bounds["high"], color=color, alpha=0.2, lw=0)
            axis.plot(values, bounds["estimate"], color=color, label=label, linestyle=["-", "--", "-.", ":"][index % 4])
        else:
            positions = np.arange(len(values)) + 0.5 * (index - (len(settings) - 1) / 2) / len(settings)
            axis.vlines(positions, bounds["low"], bounds["high"], color=color)
            axis.plot(positions, bounds["estimate"], get_marker("", index), color=color, markersize=4, label=label)
    if not is_curve:
        names = truncate_labels((format_predictor_value(cohort, shape, value) for value in values), 32)
        rotation = {"rotation": 35, "ha": "right"} if len("".join(names)) > 22 else {}
        axis.set_xticks(range(len(values)), [textwrap.fill(name, 16) for name in names], **rotation)
        axis.set_xlim(-0.6, len(values) - 0.4)
    if moderator:
        axis.legend(title=truncate_label(cohort.get_label(moderator.name), 24), fontsize=8, title_fontsize=8)


def plot_effects(model: EquationModel, cohort: Cohort) -> Figure | None:
    """Plot each leading predictor's ratio against its reference, with 95% intervals. Interactions come first."""
    panels: list[tuple[Shape, Shape | None]] = [
        (effect.term.shape, moderator)
        for name, effect in model.effects_.items()
        if effect.term.shape.typical is not None
        for moderator in list[Shape | None](list_moderators(model, name)) or [None]
    ]
    if not (panels := sorted(panels, key=lambda panel: panel[1] is None)[:MAX_PANELS]):
        return None
    figure, axes = create_panels(len(panels), 2, across=3, width=min(7.5, 2.8 * len(panels)), sharey=True)
    labels = get_short_labels(model.effects_, cohort.get_label, 56)
    for axis, (shape, moderator) in zip(axes, panels, strict=True):
        _draw_effect(axis, model, cohort, shape, moderator)
        axis.set_xlabel(wrap_label(labels[shape.name]))
    axes[0].set_yscale("log", base=2)
    axes[0].set_ylim(min(axes[0].get_ylim()[0], 0.45), max(axes[0].get_ylim()[1], 2.2))
    axes[0].yaxis.set_major_formatter("{x:.2g}")
    axes[0].yaxis.set_minor_formatter(NullFormatter())
    figure.supylabel(get_ratio_name(cohort).capitalize(), size="medium")
    return figure
