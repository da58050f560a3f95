"""The odds ratios or hazard ratios of a fitted `EquationModel`, under the cohort's labels."""

from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from riskbook.cohort.cohort import Cohort
from riskbook.cohort.labels import format_level_label
from riskbook.config.study import Study
from riskbook.models.equation_model import EquationModel
from riskbook.models.regression import Effect
from riskbook.models.terms import Curve, Levels, Shape, format_decimal, round_significant

MIN_REVERSAL = 0.05  # the rise and the fall, on the log scale, from which a curve is not monotonic


def get_ratio_name(cohort: Cohort) -> str:
    if cohort.follow_up is None:
        return "odds ratio"
    return "subdistribution hazard ratio" if cohort.follow_up.competing.any() else "hazard ratio"


def format_predictor(cohort: Cohort, study: Study, name: str) -> str:
    """Return the label of `name`, with an asterisk if its formula puts it on another scale than the raw column's."""
    return "* " * study.is_self_derived(name) + cohort.get_label(name)


def format_levels(cohort: Cohort, study: Study, name: str, *levels: str | float) -> str:
    """Return the labels of `levels`. An ordinal predictor's sparse levels are named, as they are in the equation."""
    labels = study.labels if name in study.ordinal else cohort.labels
    return " or ".join(
        format_level_label(labels, name, level if isinstance(level, str) else format_decimal(level)) for level in levels
    )


def format_predictor_value(cohort: Cohort, shape: Shape, value: float | str | None) -> str:
    """Return the label of `value`. NaN is a missing value, and None is any recorded value."""
    if value is None:
        return "recorded"
    if pd.isna(value):
        return "not recorded"
    if isinstance(shape, Levels) and not shape.steps and len(shape.members[value]) > 1:
        return f"the {len(shape.members[value])} rarer levels"
    return cohort.get_level_label(shape.name, value if isinstance(value, str) else format_decimal(value))


def _get_percentiles(shape: Curve, column: pd.Series, proportions: list[float]) -> list[float]:
    values = column.quantile(proportions, interpolation="nearest").clip(shape.low, shape.high)
    return [round_significant(value, shape.high - shape.low) for value in values]


def list_moderator_values(shape: Shape, column: pd.Series) -> list[Any]:
    """Return the levels, or the quartiles, at which the effect of an interacting predictor is shown."""
    if isinstance(shape, Levels):
        return [shape.typical, *shape.others]
    assert isinstance(shape, Curve)
    low, high = _get_percentiles(shape, column, [0.25, 0.75])
    return [low, high] if high > low else [shape.low, shape.high]


def list_moderators(model: EquationModel, name: str) -> list[Shape]:
    """Return the shapes of the predictors that interact with `name`."""
    pairs = [effect.term.shape.names for effect in model.interaction_effects if name in effect.term.shape.names]
    return [model.effects_[other].term.shape for pair in pairs for other in pair if other != name]


def build_contrasts(
    model: EquationModel, name: str, values: Any, reference: Any, fixed: Mapping[str, Any] | None = None
) -> np.ndarray:
    """Return the design at each of `values` of `name` minus that at `reference`, with other predictors at `fixed`."""
    column = pd.Series([reference, *values])
    others = {other: pd.Series([value] * len(column)) for other, value in (fixed or {}).items()}
    design = model.regression_.build_design({name: column} | others)
    return design[1:] - design[0]


def _is_monotonic(model: EquationModel, shape: Curve, fixed: Mapping[str, Any]) -> bool:
    grid = np.linspace(shape.low, shape.high, 200)
    steps = np.diff(build_contrasts(model, shape.name, grid, shape.low, fixed) @ model.regression_.fit.coefficients)
    return min(steps.clip(0).sum(), (-steps).clip(0).sum()) < MIN_REVERSAL


def _list_steps(
    model: EquationModel, shape: Shape, column: pd.Series, fixed: Mapping[str, Any]
) -> list[tuple[Any, Any]]:
    """Return (value, reference) pairs. A curve that turns also gets its tails against its reference."""
    if not isinstance(shape, Curve):
        return [(level, shape.typical) for level in getattr(shape, "others", ())]
    low, high = list_moderator_values(shape, column)
    has_reference, is_monotonic = shape.name in (model.reference or {}), _is_monotonic(model, shape, fixed)
    if is_monotonic and not has_reference:
        return [(high, low)]
    tails = [] if is_monotonic else _get_percentiles(shape, column, [0.05, 0.95])
    values = {low, high, *tails} - {shape.typical}
    return [
        (value, shape.typical)
        for value in sorted(values if len(values) > 1 else {shape.low, shape.high} - {shape.typical})
    ]


def _list_predictor_contrasts(model: EquationModel, cohort: Cohort, effect: Effect) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the description and the contrast of each step, at each value of any predictor that it interacts with."""
    shape, column = effect.term.shape, cohort.predictors[effect.term.shape.name]
    settings: list[tuple[str, dict[str, Any]]] = [
        (f", if {cohort.get_label(other.name)} is {format_predictor_value(cohort, other, value)}", {other.name: value})
        for other in list_moderators(model, shape.name)
        for value in list_moderator_values(other, cohort.predictors[other.name])
    ]
    steps = [
        (pair, *setting) for setting in settings or [("", {})] for pair in _list_steps(model, shape, column, setting[1])
    ]
    if effect.term.has_indicator:
        steps.append(((np.nan, shape.typical), "", {}))
    for pair, condition, fixed in steps:
        value, reference = (column.dropna().iloc[0] if item is None else item for item in pair)
        step = " versus ".join(format_predictor_value(cohort, shape, item) for item in pair)
        yield step + condition, build_contrasts(model, shape.name, [value], reference, fixed)[0]


def _list_interaction_contrasts(
    model: EquationModel, cohort: Cohort, effect: Effect
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the description and the contrast of each ratio of ratios."""
    first, second = (model.effects_[name].term.shape for name in effect.term.shape.names)
    (first_base, *first_values), (second_base, *second_values) = (
        list_moderator_values(shape, cohort.predictors[shape.name]) for shape in (first, second)
    )
    for first_value, second_value in product(first_values, second_values):
        changed, base = (
            build_contrasts(model, first.name, [first_value], first_base, {second.name: value})[0]
            for value in (second_value, second_base)
        )
        steps = [
            " versus ".join(format_predictor_value(cohort, shape, value) for value in pair)
            for shape, pair in [(first, (first_value, first_base)), (second, (second_value, second_base))]
        ]
        yield f"ratio of ratios: {steps[0]}, in {steps[1]}", changed - base


def list_contrasts(model: EquationModel, cohort: Cohort, effect: Effect) -> list[tuple[str, np.ndarray]]:
    """Return the description and the row of the design for each ratio that is reported for `effect`."""
    is_interaction = len(effect.term.shape.names) > 1
    return list((_list_interaction_contrasts if is_interaction else _list_predictor_contrasts)(model, cohort, effect))


def format_term_label(cohort: Cohort, effect: Effect) -> str:
    return " × ".join(map(cohort.get_label, effect.term.shape.names))


def summarize_effects(model: EquationModel, cohort: Cohort) -> pd.DataFrame:
    """Return the ratio and its interval for each contrast of each term."""
    rows, contrasts = [], np.empty((0, len(model.regression_.fit.coefficients)))
    for effect in model.regression_.effects:
        for step, contrast in list_contrasts(model, cohort, effect):
            rows.append((format_term_label(cohort, effect), step))
            contrasts = np.vstack([contrasts, contrast])
    return pd.DataFrame(rows, columns=["predictor", "step"]).join(
        np.exp(model.regression_.estimate_contrasts(contrasts))
    )
