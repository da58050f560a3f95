"""Compare an external cohort's case mix with that of the development cohort."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from riskbook.checks.input_validation import mark_unfamiliar_values
from riskbook.checks.table_one import is_binary
from riskbook.cohort.labels import Labels, format_level_label
from riskbook.cohort.schema import Column, Schema
from riskbook.limits import MIN_REPORTABLE_COUNT
from riskbook.text import format_rounded_number

MAX_CASE_MIX_LEVELS = 8
EXTERNAL_SUMMARY_HEADING = "Here: %, or mean (SD)"
OUT_OF_RANGE_HEADING = "Outside development range"


class _Summary(NamedTuple):
    row_count: int
    mean: float
    variance: float

    def format_value(self, is_proportion: bool) -> str:
        if self.row_count < MIN_REPORTABLE_COUNT:
            return "too few"
        return (
            f"{self.mean:.1%}"
            if is_proportion
            else f"{format_rounded_number(self.mean)} ({format_rounded_number(self.variance**0.5)})"
        )


def _iterate_summaries(
    column: Column, new: pd.Series, has_level_labels: bool
) -> Iterator[tuple[str | float | None, _Summary, pd.Series]]:
    """Yield a summary of a numeric column, or of each common development level. New and rare levels are omitted."""
    count, level_counts = column.recorded, column.seen
    levels: Sequence[str | float] = column.levels or []
    if numbers := column.numbers:
        is_proportion = numbers.is_coded and level_counts.index.isin([0, 1]).all() and is_binary(new)
        if numbers.is_coded and (has_level_labels or numbers.distinct == 2) and not is_proportion:
            levels = sorted(level_counts.index[level_counts >= MIN_REPORTABLE_COUNT])
        else:
            yield 1 if is_proportion else None, _Summary(count, numbers.mean, numbers.deviation**2), new
    common_levels = level_counts.drop(column.rare).index[:MAX_CASE_MIX_LEVELS]
    for level in (level for level in levels if level in common_levels):
        proportion = level_counts[level] / count
        yield (
            level,
            _Summary(count, proportion, proportion * (1 - proportion) * count / (count - 1)),
            (new == level).astype(float),
        )


def _compare_with_declared_ranges(development: Schema, new: pd.DataFrame) -> pd.DataFrame:
    """Compare the cohort with an equation file's ranges and levels, because it has no development summary."""
    table, is_unfamiliar = [], mark_unfamiliar_values(new, development.predictors)
    for name, column in development.predictors.items():
        values, numbers = new[name].dropna(), column.numbers
        if not column.is_number:
            counts = values.value_counts().head(MAX_CASE_MIX_LEVELS).loc[lambda count: count >= MIN_REPORTABLE_COUNT]
            external_summary = "; ".join(f"{level}: {count / len(values):.0%}" for level, count in counts.items())
        else:
            external_summary = _Summary(len(values), values.mean(), values.var()).format_value(is_binary(values))
        declared_range = (
            f"{numbers.low:g} to {numbers.high:g}" if numbers else "; ".join(column.levels or []) or "not given"
        )
        table.append(
            {
                "predictor": column.label,
                "in_the_file": declared_range,
                EXTERNAL_SUMMARY_HEADING: external_summary,
                "missing": f"{new[name].isna().mean():.0%}",
                OUT_OF_RANGE_HEADING: f"{is_unfamiliar[name].mean():.0%}",
            }
        )
    return pd.DataFrame(table)


def compare_case_mix(development: Schema, new: pd.DataFrame, labels: Labels | None = None) -> pd.DataFrame:
    """Tabulate each predictor in the development and external cohorts, with its standardised difference.

    An equation file has no summary of its cohort, so the comparison is then with its declared ranges and levels.

    Parameters
    ----------
    development : Schema
        The model's `schema`.
    new : DataFrame
        The external cohort's predictors.
    labels : dict, optional
        The external cohort's `labels`, which name the levels.
    """
    if not development.rows:
        return _compare_with_declared_ranges(development, new)
    table, is_unfamiliar = [], mark_unfamiliar_values(new, development.predictors)
    labels = labels or {}
    for name, column in development.predictors.items():
        summaries = _iterate_summaries(column, new[name].dropna(), name in labels and bool(labels[name].levels))
        for index, (level, reference, values) in enumerate(summaries):
            external = _Summary(len(values), values.mean(), values.var())
            pooled_deviation = np.sqrt((reference.variance + external.variance) / 2)
            is_estimable = external.row_count >= MIN_REPORTABLE_COUNT and pooled_deviation
            difference = (external.mean - reference.mean) / pooled_deviation if is_estimable else np.nan
            table.append(
                {
                    "predictor": column.label,
                    "level": "mean (SD)" if level is None else format_level_label(labels, name, level),
                    "development": reference.format_value(level is not None),
                    "external": external.format_value(level is not None),
                    "standardised_difference": difference,
                    "Missing, development": "" if index else f"{column.gap_share:.0%}",
                    "Missing, external": "" if index else f"{new[name].isna().mean():.0%}",
                    OUT_OF_RANGE_HEADING: "" if index else f"{is_unfamiliar[name].mean():.0%}",
                }
            )
    return pd.DataFrame(table)
