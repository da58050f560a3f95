"""Sentences, a plot and a table for the mean ranks of methods over cohorts."""

import pandas as pd
from matplotlib.figure import Figure

from riskbook.display_names import get_display_name, get_inline_name
from riskbook.metrics.intervals import compute_mean_intervals
from riskbook.metrics.tables import classify_direction, join_intervals
from riskbook.plotting.style import BLUE, GREY, create_panels
from riskbook.reporting.page import Page
from riskbook.reporting.sentences import format_list


def describe_ranks(ranks: pd.DataFrame, kind: str, metric: str) -> str:
    """Name the columns of `ranks` whose Bonferroni-corrected interval excludes the middle rank."""
    method_count = ranks.shape[1]
    intervals = compute_mean_intervals(ranks, shares=False, comparison_count=method_count)
    directions = intervals.apply(classify_direction, axis=1, around=(method_count + 1) / 2)
    labels = pd.Series(
        {name: f"{get_inline_name(str(name))} (mean rank {rank:.1f})" for name, rank in ranks.mean().items()}
    )
    clauses = [
        f"{format_list(labels[directions == direction])} ranked {word} than the middle"
        for direction, word in {"lower": "better", "higher": "worse"}.items()
        if (directions == direction).any()
    ]
    mean_range = f"{intervals['estimate'].min():.1f} to {intervals['estimate'].max():.1f}"
    no_difference = f"no {kind} was shown to rank better or worse than the middle"
    text = ", and ".join(clauses) or no_difference + (f" (mean ranks {mean_range})" if len(ranks) else "")
    return f"By {get_inline_name(metric)}, {text}."


def plot_ranks(intervals: dict[str, pd.DataFrame]) -> Figure:
    """Plot a panel for each metric in `intervals`, with the methods sorted by the first metric."""
    order = next(iter(intervals.values())).sort_values("estimate").index
    positions = range(len(order))
    figure, axes = create_panels(len(intervals), 0.9 + 0.26 * len(order), sharey=True)
    for axis, (metric, table) in zip(axes, intervals.items(), strict=True):
        axis.axvline((len(order) + 1) / 2, color=GREY, linewidth=0.8, linestyle=":")
        axis.hlines(positions, table.loc[order, "low"], table.loc[order, "high"], color=BLUE)
        axis.plot(table.loc[order, "estimate"], positions, "o", color=BLUE)
        axis.set(xlabel=f"Mean rank by {get_display_name(metric)}", xlim=(0.7, len(order) + 0.3))
    axes[0].set_yticks(positions, map(get_display_name, order))
    axes[0].invert_yaxis()
    return figure


def report_ranks(chapter: Page, kind: str, ranks: dict[str, pd.DataFrame], key: str) -> None:
    """Show each method's mean rank over cohorts in sentences, a figure and a table.

    Parameters
    ----------
    chapter : Chapter
        The chapter that receives the outputs. The figure and the table are named `KIND_ranks`.
    kind : str
        What is ranked, such as "model".
    ranks : dict of DataFrame
        For each metric, a row for each cohort and a column for each method. The best has rank 1.
    key : str
        The statement key for the sentences.
    """
    chapter.say(*(describe_ranks(table, kind, metric) for metric, table in ranks.items()), key=key)
    intervals = {
        metric: compute_mean_intervals(table, shares=False).clip(1, table.shape[1]) for metric, table in ranks.items()
    }
    caption = f"Each {kind}'s mean rank, with 95% intervals across cohorts. The best is 1."
    chapter.figure(f"{kind}_ranks", plot_ranks(intervals), caption)
    chapter.table(f"{kind}_ranks", join_intervals(intervals, name=kind), caption)
