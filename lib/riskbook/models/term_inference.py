"""Choose each predictor's term from its values: its levels, or its limits, transformation and knots."""

from dataclasses import replace
from math import ceil, floor
from typing import Any

import numpy as np
import pandas as pd

from riskbook.cohort.columns import MAX_DISCRETE_VALUES
from riskbook.cohort.disclosure import count_patients, count_patients_by_value, find_supported_range
from riskbook.errors import InvalidValueError
from riskbook.formula.parser import MAX_FORMULA_LENGTH
from riskbook.io.table import format_cell_value
from riskbook.limits import MAX_EQUATION_LEVELS, MIN_REPORTABLE_COUNT
from riskbook.models.terms import Curve, Levels, Shape, Term, format_membership, round_significant
from riskbook.text import is_number, make_value_key, quote_names

KNOT_QUANTILES = (0.05, 0.35, 0.65, 0.95)
WINSORIZED_PROPORTION = 0.005  # at each tail
MIN_LOG_SKEWNESS = 1


def _take_untied(ranked: np.ndarray, counts: np.ndarray, capacity: int) -> np.ndarray:
    """Return up to `capacity` of the `ranked` levels. Those that tie at the limit are all dropped, whatever their names."""
    if capacity >= len(ranked):
        return ranked
    untied = ranked[counts[ranked] > counts[ranked[capacity]]]
    return untied if len(untied) > 1 else ranked[:capacity]


def _build_levels(column: pd.Series, patient: np.ndarray, min_patients: int, reference: Any) -> Levels | None:
    name, patient_counts = str(column.name), count_patients_by_value(column, patient)
    levels, counts = patient_counts.index.tolist(), patient_counts.to_numpy()
    is_ordinal = column.dtype != float and column.cat.ordered
    ranked = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts >= min_patients)]
    lengths = np.cumsum([len(format_membership(name, [levels[index]])) + 12 for index in ranked])
    listed = _take_untied(ranked, counts, int(np.searchsorted(lengths, 0.9 * MAX_FORMULA_LENGTH)))
    fitted = np.sort(_take_untied(listed, counts, MAX_EQUATION_LEVELS))
    if len(fitted) < 2:
        return None
    group_indices = np.where(np.isin(np.arange(len(levels)), fitted), np.arange(len(levels)), -1)
    if is_ordinal:
        group_indices = fitted[np.abs(np.arange(len(levels))[:, None] - fitted).argmin(axis=1)]
    elif len(pooled := np.sort(listed[len(fitted) :])):
        group_indices[pooled], fitted = pooled[0], np.r_[fitted, pooled[0]]
    members = {
        levels[index]: tuple(levels[member] for member in np.flatnonzero(group_indices == index)) for index in fitted
    }
    typical = next((index for index in fitted if reference in members[levels[index]]), ranked[0])
    return Levels(
        name, levels[typical], members, tuple((fitted[fitted != typical] - typical).tolist()) if is_ordinal else None
    )


def _build_curve(name: str, values: np.ndarray, patient: np.ndarray, min_patients: int) -> Curve | None:
    """`values` has no NaN."""
    if not (supported := find_supported_range(values, patient, min_patients)):
        return None
    values = np.sort(values)
    tail = int(WINSORIZED_PROPORTION * len(values))
    low, high = max(supported[0], float(values[tail])), min(supported[1], float(values[-1 - tail]))
    if low >= high:  # the tails hold all the variation
        low, high = supported
    values, value_range = values.clip(low, high), high - low
    distinct_count = 1 + np.count_nonzero(np.diff(values))
    # Inward, so that `min_patients` stay at or beyond each limit.
    low, high = (
        round_significant(low, value_range, ceil, figures=4),
        round_significant(high, value_range, floor, figures=4),
    )
    if low >= high:
        return None
    typical, shift = min(max(round_significant(values[(len(values) - 1) // 2], value_range), low), high), None
    if (
        low >= 0
        and distinct_count > MAX_DISCRETE_VALUES
        and np.mean(((values - values.mean()) / values.std()) ** 3) > MIN_LOG_SKEWNESS
    ):
        shift = 0 if low > 0 else round_significant(np.quantile(values[values > 0], 0.1), value_range)
        values = np.log(values + shift)
    knots = np.unique([round_significant(knot, np.ptp(values)) for knot in np.quantile(values, KNOT_QUANTILES)])
    return Curve(name, typical, low, high, shift, tuple(knots) if len(knots) > 2 and distinct_count > 2 else ())


def parse_reference(column: pd.Series, value: Any) -> Any:
    """Return the level or number of `column` that `value` spells. Raise InvalidValueError if there is none."""
    text = format_cell_value(value)
    if column.dtype != float:
        levels = list(column.cat.categories)
        matches = [level for level in levels if make_value_key(level) == make_value_key(text)]
        if matches:
            return text if text in matches else matches[0]
        raise InvalidValueError(
            f"reference gives '{text}' for '{column.name}', whose levels are {quote_names(levels, max_count=10)}."
        )
    if not is_number(text):
        raise InvalidValueError(f"reference gives '{text}' for '{column.name}', which is a number.")
    if column.nunique() == 2 and not (column == float(text)).any():
        raise InvalidValueError(f"reference gives {text} for '{column.name}', which is neither of its two values.")
    # With a margin, so that a reference within the cohort's range is accepted in each of its training sets.
    if (margin := (column.max() - column.min()) / 2) and abs(float(text) - column.min() - margin) > 2 * margin:
        raise InvalidValueError(f"reference gives {text} for '{column.name}', which is far outside its values.")
    return float(text)


def infer_shape(column: pd.Series, patient: np.ndarray, is_linear: bool = False, reference: Any = None) -> Shape:
    """Each level, limit and coefficient is supported by `MIN_REPORTABLE_COUNT` patients, given 16 or more in all."""
    name, is_recorded = str(column.name), column.notna().to_numpy()
    min_patients = min(MIN_REPORTABLE_COUNT, 1 + count_patients(patient) // 4)
    shape: Shape | None
    if column.dtype != float:
        shape = _build_levels(column, patient, MIN_REPORTABLE_COUNT, reference)
    elif len(pd.unique(values := column.to_numpy()[is_recorded])) <= 2:
        shape = _build_levels(column, patient, min_patients, reference)
    elif shape := _build_curve(name, values, patient[is_recorded], min_patients):
        shape = replace(shape, shift=None, knots=()) if is_linear else shape
        shape = shape if reference is None else replace(shape, typical=reference)
    return shape or Shape(name, None)


def build_term(
    column: pd.Series,
    patient: np.ndarray,
    allow_indicator: bool = False,
    is_linear: bool = False,
    reference: Any = None,
) -> Term | None:
    """Return the term for `column`, or None if it has too little variation."""
    shape, has_indicator = infer_shape(column, patient, is_linear, reference), False
    if allow_indicator:
        is_missing = shape.mark_missing(column)
        has_indicator = (
            min(count_patients(patient[is_missing]), count_patients(patient[~is_missing])) >= MIN_REPORTABLE_COUNT
        )
    if shape.typical is None and not has_indicator:
        return None
    return Term.from_shape(shape, column, has_indicator=has_indicator, is_linear=is_linear)
