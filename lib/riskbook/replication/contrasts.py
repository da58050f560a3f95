"""Paired comparisons within a grid of pipelines and models."""

from collections.abc import Sequence
from typing import Any, Literal

import pandas as pd

from riskbook.display_names import get_display_name, get_inline_name
from riskbook.metrics.intervals import Draws
from riskbook.metrics.tables import flatten_intervals, summarize_differences
from riskbook.replication.sentences import format_pipeline_phrase
from riskbook.replication.tuning import PAIR
from riskbook.reporting.sentences import describe_difference

Side = Literal["pipeline", "model"]


def _select_side(draws: pd.DataFrame, name: str, side: Side) -> pd.DataFrame:
    level = PAIR.index(side)
    return draws.loc[:, draws.columns.get_level_values(level) == name].droplevel(level, axis=1)


def compute_pair_differences(draws: pd.DataFrame, first: str, second: str, side: Side = "pipeline") -> pd.DataFrame:
    """Return pipeline `first` minus `second` for each shared model; or, if `side` is "model", the transpose."""
    left, right = _select_side(draws, first, side).align(_select_side(draws, second, side), join="inner", axis=1)
    return left - right


def compute_contrast(draws: pd.DataFrame, first: str, second: str, side: Side = "pipeline") -> pd.Series:
    """Return the mean of `compute_pair_differences`, or NaN if there is none."""
    return compute_pair_differences(draws, first, second, side).mean(axis=1, skipna=False).astype(float)


def describe_contrast(scores: Draws, metric: str, pipeline: str, reference: str) -> str:
    """Describe the paired difference in `metric` between `pipeline` and `reference`, averaged over shared models."""
    model_count = compute_pair_differences(scores[metric], pipeline, reference).shape[1]
    subject = (
        f"The mean {get_inline_name(metric)} of {model_count} models" if model_count > 1 else get_display_name(metric)
    )
    return describe_difference(
        compute_contrast(scores[metric], pipeline, reference),
        subject,
        format_pipeline_phrase(pipeline),
        format_pipeline_phrase(reference),
    )


def tabulate_contrasts(scores: Draws, contrasts: Sequence[tuple[str, str]], metrics: Sequence[str]) -> pd.DataFrame:
    """Tabulate each (pipeline, reference) in `contrasts`, averaged over shared models, with unadjusted intervals."""
    rows = []
    for pipeline, reference in contrasts:
        cells: dict[str, Any] = {}
        for metric in metrics:
            summary = summarize_differences({metric: compute_contrast(scores[metric], pipeline, reference)}, "metric")
            cells |= flatten_intervals(summary.set_index("metric"))
        if cells:
            rows.append({"pipeline": pipeline, "reference": reference, **cells})
    return pd.DataFrame(rows)
