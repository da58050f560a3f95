"""A sentence, a table and a plot for meta-regressions of contrasts on cohort characteristics."""

from dataclasses import dataclass

import pandas as pd
from matplotlib.figure import Figure

from riskbook.metrics.intervals import Z
from riskbook.metrics.tables import classify_direction
from riskbook.number_format import format_estimate, format_percent
from riskbook.plotting.style import BLUE, GREY, create_panels, wrap_label
from riskbook.reporting.sentences import format_list
from riskbook.text import pluralize_noun

DIRECTION_VERBS = {"higher": "rose", "lower": "fell"}


@dataclass(frozen=True)
class CohortTrends:
    """The slopes of claims' contrasts on cohort characteristics, with their table, sentence and plot.

    Parameters
    ----------
    slopes : dict of Series
        The `estimate`, `low` and `high` of the slope, for each pair of a claim's wording and a characteristic.
    estimates : dict of DataFrame
        For each claim's wording, each cohort's `contrast`, `estimate`, `variance` and characteristics.
    labels : dict of str
        A noun phrase for each characteristic, which is a proportion.
    """

    slopes: dict[tuple[str, str], pd.Series]
    estimates: dict[str, pd.DataFrame]
    labels: dict[str, str]

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each slope, with its cohort count and its direction."""
        return pd.DataFrame(
            {
                "claim": claim,
                "trait": self.labels[covariate],
                "cohorts": self.estimates[claim][covariate].count(),
                **slope,
                "finding": classify_direction(slope),
            }
            for (claim, covariate), slope in self.slopes.items()
        )

    def describe_slopes(self, min_cohorts: int) -> str:
        """Name the slopes whose intervals exclude 0. `min_cohorts` is the number that a regression required."""
        if not self.slopes:
            return (
                f"No trend was estimated: that needs a claim pooled over {min_cohorts} or more cohorts that differ in "
                "a characteristic."
            )
        clauses = [
            f"the contrast of “{row.claim}” {DIRECTION_VERBS[row.finding]} with {row.trait}, by "
            f"{format_estimate(row, 3, signed=True)} for ten percentage points"
            for row in self.to_frame().itertuples()
            if row.finding in DIRECTION_VERBS
        ]
        text = format_list(clauses) if clauses else "none was shown, which does not rule one out"
        return f"Of {pluralize_noun(len(self.slopes), 'trend')} with {' or '.join(self.labels.values())}, {text}."

    def plot_estimates(self, claims: list[str]) -> Figure | None:
        """Plot a row of panels for each of `claims` in `estimates`, and a column for each characteristic."""
        tables = [self.estimates[claim] for claim in claims if claim in self.estimates]
        if not tables:
            return None
        column_count = len(self.labels)
        figure, axes = create_panels(column_count * len(tables), 2.1, across=column_count, sharex="col", sharey="row")
        for index, table in enumerate(tables):
            half_width = Z * table["variance"] ** 0.5
            for axis, covariate in zip(axes[column_count * index :], self.labels, strict=False):
                axis.axhline(0, color=GREY, linewidth=0.8, linestyle=":")
                axis.errorbar(table[covariate], table["estimate"], half_width, fmt="s", color=BLUE, ms=4)
                axis.xaxis.set_major_formatter(lambda value, _: format_percent(value))
            axes[column_count * index].set_ylabel(wrap_label(table["contrast"].iloc[0], 26))
        for axis, label in zip(axes[-column_count:], self.labels.values(), strict=True):
            axis.set_xlabel(label.capitalize())
        return figure
