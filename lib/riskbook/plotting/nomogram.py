"""The nomogram of a fitted `EquationModel`, and the layout of its scales."""

import textwrap
from collections.abc import Sequence
from itertools import count, product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from riskbook.cohort.cohort import Cohort
from riskbook.config.study import Study
from riskbook.models.effect_summary import format_levels, format_predictor
from riskbook.models.equation_model import EquationModel
from riskbook.models.regression import Effect
from riskbook.models.terms import Curve, Levels, Shape, format_decimal, format_subtraction
from riskbook.number_format import format_percent
from riskbook.plotting.style import BLUE, ORANGE, create_panels, truncate_labels

MAX_NOMOGRAM_PREDICTORS = 30
FONT_SIZE = 8
CHARACTER_WIDTH = 1.5  # in hundredths of a scale's length
TIER_HEIGHT = 0.3  # in the distance between two scales


class Scale(NamedTuple):
    """`ticks` has each tick's `text` and position `at` from 0 to 100, and perhaps `is_below` and `is_required`."""

    name: str
    ticks: pd.DataFrame
    color: Any = "0.2"


def assign_tiers(ticks: pd.DataFrame) -> pd.DataFrame:
    """Give each tick a `tier` in which its label overlaps no other: -1 is just above the line, 1 just below, and so on.

    A tick that is not required, such as a number on a curve, is dropped if it overlaps in its side's first tier.
    """
    ticks, labels = ticks.reset_index(drop=True).assign(tier=0), list[tuple[int, float, float]]()
    ticks = ticks.assign(**{name: ticks.get(name, False) for name in ("is_below", "is_required")})
    distances = (ticks["at"] - ticks["at"].mean()).abs()
    for tick in ticks.assign(distance=distances).sort_values(["is_required", "distance"], ascending=False).itertuples():
        side, half_width = 1 if tick.is_below else -1, CHARACTER_WIDTH * len(tick.text) / 2 + 0.4
        tiers = (sign * depth for depth in count(1) for sign in (side, -side)) if tick.is_required else [side]
        for tier in tiers:
            if all(tier != other or abs(at - tick.at) > width + half_width for other, at, width in labels):
                labels.append((tier, tick.at, half_width))
                ticks.loc[tick.Index, "tier"] = tier
                break
    return ticks[ticks["tier"] != 0]


def _wrap_scale_name(name: str) -> str:
    return textwrap.fill(name, 28, max_lines=3, placeholder="…")


def plot_scales(scales: Sequence[Scale]) -> Figure:
    """Draw the scales from top to bottom, each with as much height as its labels need."""
    layouts, baselines, bottom = [assign_tiers(scale.ticks) for scale in scales], [], 0.0
    for ticks in layouts:
        baselines.append(bottom + 0.5 + TIER_HEIGHT * max(-ticks["tier"].min() - 1, 0))
        bottom = baselines[-1] + 0.5 + TIER_HEIGHT * max(ticks["tier"].max() - 1, 0)
    figure, [axis] = create_panels(1, 0.4 + 0.48 * bottom)
    for scale, ticks, baseline in zip(scales, layouts, baselines, strict=True):
        axis.plot(scale.ticks["at"].agg(["min", "max"]), [baseline] * 2, color=scale.color, linewidth=1)
        for tick in ticks.itertuples():
            side, height = (1 if tick.tier > 0 else -1), baseline + TIER_HEIGHT * tick.tier
            axis.plot([tick.at] * 2, [baseline, height - 0.16 * side], color=scale.color, linewidth=0.6)
            color = ORANGE if tick.text == "not recorded" else "0.1"
            background = {"facecolor": "white", "edgecolor": "none", "pad": 0.3, "alpha": 0.85}
            axis.text(
                tick.at, height, tick.text, size=FONT_SIZE, ha="center", va="center", color=color, bbox=background
            )
    overhang = max((CHARACTER_WIDTH * ticks["text"].str.len() / 2 - ticks["at"]).max() for ticks in layouts)
    extent = max((CHARACTER_WIDTH * ticks["text"].str.len() / 2 + ticks["at"]).max() for ticks in layouts)
    axis.set(xlim=(-max(4, overhang + 1), max(104, extent + 1)), ylim=(bottom, -0.1), xticks=[])
    axis.set_yticks(baselines, [_wrap_scale_name(scale.name) for scale in scales], size=FONT_SIZE)
    axis.tick_params(length=0)
    axis.spines[:].set_visible(False)
    return figure


def _list_tick_values(shape: Shape, column: pd.Series) -> list[Any]:
    if isinstance(shape, Levels):
        return list(shape.members)
    if not isinstance(shape, Curve):
        return [column.dropna().iloc[0]]
    locator = MaxNLocator(8, steps=[1, 2, 5, 10], integer=bool((column.dropna() % 1 == 0).all()))
    ticks = np.round(locator.tick_values(shape.low, shape.high), 10)
    # A log-transformed predictor with a wide range needs logarithmically spaced ticks.
    if shape.shift is not None and shape.high > 10 * shape.low:
        min_exponent = int(np.floor(np.log10(shape.low or shape.shift)))
        powers = 10.0 ** np.arange(min_exponent, np.log10(shape.high))
        ticks = np.outer(powers, [1, 2, 5]).ravel().round(12)
    return [shape.low, *ticks[(ticks > shape.low) & (ticks < shape.high)], shape.high]


def _build_ticks(
    cohort: Cohort, study: Study, shape: Shape, values: list[Any], contribution: np.ndarray
) -> pd.DataFrame:
    """Return the `text` and `contribution` of each of `values`."""
    groups, is_curve = getattr(shape, "members", {value: [value] for value in values}), isinstance(shape, Curve)
    texts = truncate_labels((format_levels(cohort, study, shape.name, *group) for group in groups.values()), 24)
    ends = {0, len(contribution) - 1, contribution.argmin(), contribution.argmax()}  # of the values and of the scale
    is_decreasing = np.r_[False, np.diff(contribution) < 0]
    return pd.DataFrame(
        {
            "text": ["recorded"] if shape.typical is None else texts,
            "contribution": contribution,
            "is_below": is_decreasing & (is_curve and not is_decreasing[1:].all()),
            "is_required": [not is_curve or index in ends for index in range(len(contribution))],
        }
    )


def _build_predictor_scales(cohort: Cohort, study: Study, effect: Effect) -> dict[str, pd.DataFrame]:
    shape = effect.term.shape
    values = _list_tick_values(shape, cohort.predictors[shape.name])
    *contribution, if_missing = effect.compute_contribution(pd.Series([*values, np.nan]))
    ticks = _build_ticks(cohort, study, shape, values, np.array(contribution))
    if effect.term.has_indicator:
        ticks.loc[len(ticks)] = ["not recorded", if_missing, True, True]
    return {format_predictor(cohort, study, shape.name): ticks}


def _build_interaction_scales(cohort: Cohort, study: Study, effect: Effect) -> dict[str, pd.DataFrame]:
    """Return a scale for each level of one predictor or, for two numbers, one scale of their centred product."""
    interaction: Any = effect.term.shape
    factors = interaction.first, interaction.second
    shapes = {factor.shape.name: factor.shape for factor in factors}
    values = {name: _list_tick_values(shape, cohort.predictors[name]) for name, shape in shapes.items()}
    grid = pd.DataFrame(product(*values.values()), columns=list(values))
    contribution = effect.compute_contribution(*(grid[name] for name in shapes))
    if not (categorical := [name for name in shapes if isinstance(shapes[name], Levels)]):
        products = interaction.compute_columns(*(grid[name] for name in shapes))[:, 0]
        ticks = np.round(MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(products.min(), products.max()), 10)
        label = " × ".join(
            factor.format_factors({name: _format_transformed(cohort, factor.shape)})[0]
            for name, factor in zip(shapes, factors, strict=True)
        )
        line = np.polyval(np.polyfit(products, contribution, 1), ticks)
        return {label: pd.DataFrame({"text": map(format_decimal, ticks), "contribution": line})}
    moderator = min(categorical, key=lambda name: len(values[name]))
    [name], scales = shapes.keys() - {moderator}, {}
    for level, members in shapes[moderator].members.items():
        condition = f"{cohort.get_label(moderator)} {format_levels(cohort, study, moderator, *members)}"
        ticks = _build_ticks(cohort, study, shapes[name], values[name], contribution[grid[moderator] == level])
        scales[f"Also {format_predictor(cohort, study, name)}, if {condition}"] = ticks
    return scales


def _format_transformed(cohort: Cohort, shape: Curve) -> str:
    label = cohort.get_label(shape.name)
    return label if shape.shift is None else f"ln({label}{format_subtraction(-shape.shift)})"


def _format_risk(risk: float) -> str:
    return "<0.01%" if risk < 0.0001 else ">99.9%" if risk > 0.999 else format_percent(risk, 2 if risk < 0.01 else 3)


def plot_nomogram(model: EquationModel, cohort: Cohort, study: Study) -> Figure | None:
    """Plot the nomogram. Return None if `model` has no predictor, or more than `MAX_NOMOGRAM_PREDICTORS`.

    Each term has a group of scales, of which one applies to a patient.
    """
    groups = [_build_predictor_scales(cohort, study, effect) for effect in model.effects_.values()]
    groups += [_build_interaction_scales(cohort, study, effect) for effect in model.interaction_effects]
    contributions = [np.concatenate([ticks["contribution"] for ticks in group.values()]) for group in groups]
    ranges, minima = list(map(np.ptp, contributions)), list(map(np.min, contributions))
    max_range = max(ranges, default=0)
    if not max_range or len(model.effects_) > MAX_NOMOGRAM_PREDICTORS:
        return None

    def make_ticks(values: np.ndarray, max_points: float) -> pd.DataFrame:
        return pd.DataFrame({"at": 100 * values / max_points, "text": [f"{value:g}" for value in values]})

    scales = [Scale("Points", make_ticks(np.arange(0, 101, 10), max_points=100), BLUE)]
    for group, minimum in zip(groups, minima, strict=True):
        for name, ticks in group.items():
            scales.append(Scale(name, ticks.assign(at=100 * (ticks["contribution"] - minimum) / max_range)))

    totals = np.linspace(0, sum(ranges), 2000)
    risks, points = model.compute_risk_at(sum(minima) + totals), 100 * totals / max_range
    max_points = points[-1]
    ticks = MaxNLocator(12, steps=[1, 2, 5, 10]).tick_values(0, max_points)
    scales.append(
        Scale("Total points", make_ticks(np.union1d(ticks[ticks < max_points], round(max_points)), max_points), BLUE)
    )
    risk_values = np.r_[0.001, 0.002, 0.005, 0.01, 0.02, 0.05, np.arange(1, 10) / 10, 0.95, 0.98, 0.99, 0.999]
    risk_values = risk_values[(risk_values > risks[0]) & (risk_values < risks[-1])]
    risk_values = risk_values if len(risk_values) > 2 else np.linspace(risks[0], risks[-1], 5)[1:-1]
    risk_ticks = pd.DataFrame(
        {
            "at": [0, *(100 * np.interp(risk_values, risks, points) / max_points), 100],
            "text": map(_format_risk, [risks[0], *risk_values, risks[-1]]),
        }
    )
    scales.append(Scale("Risk", risk_ticks, BLUE))
    return plot_scales(scales)
