"""Tables, sentences and forest plots for claims that are pooled over cohorts."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from riskbook.metrics.equivalence import Verdict
from riskbook.metrics.intervals import Z
from riskbook.number_format import format_estimate, format_interval
from riskbook.plotting.performance import plot_forest
from riskbook.reporting.formatting import NOT_EVALUATED, format_table
from riskbook.text import pluralize_noun

ESTIMATE_COLUMNS = ["estimate", "low", "high"]
PREDICTION_COLUMNS = ["new_low", "new_high"]
VERDICT_LABELS = {
    "holds": "Held",
    "reversed": "Reversed",
    "no gain worth having": "No gain worth having",
    "not distinguishable": "Not settled",
    "one cohort only": "Tested in one cohort only",
    "not tested": "Not tested",
}


def _format_prediction_interval(row: pd.Series) -> str:
    return (
        NOT_EVALUATED if pd.isna(row["new_low"]) else format_interval(row["new_low"], row["new_high"], 3, signed=True)
    )


@dataclass(frozen=True)
class PooledClaims:
    """The verdicts on claims pooled over cohorts, with their tables, sentences and forest plots.

    Parameters
    ----------
    claims : DataFrame
        The `source`, `claim` and `test` of each claim, indexed by name.
    verdicts : dict of Verdict
        The pooled verdicts, by claim name.
    estimates : dict of DataFrame
        For each claim, the `estimate`, `variance` and `target` of each `contrast` in each `cohort`.
    min_differences : dict of float
        The minimal important difference of each superiority claim.
    """

    claims: pd.DataFrame
    verdicts: dict[str, Verdict]
    estimates: dict[str, pd.DataFrame]
    min_differences: dict[str, float]

    @cached_property
    def reported_estimates(self) -> dict[str, pd.DataFrame]:
        """The rows of `estimates` for the least favourable contrast of each claim that could be pooled."""
        return {
            name: self.estimates[name][self.estimates[name]["contrast"] == verdict.contrast]
            for name, verdict in self.verdicts.items()
            if verdict.contrast
        }

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row for each claim, with its verdict and its least favourable contrast."""
        rows = []
        for name, verdict in self.verdicts.items():
            pooled = verdict.intervals.reindex([verdict.contrast], columns=ESTIMATE_COLUMNS + PREDICTION_COLUMNS).iloc[
                0
            ]
            rows.append(
                {
                    "claim": self.claims.loc[name, "claim"],
                    "cohorts": self.reported_estimates.get(name, self.estimates[name])["cohort"].nunique(),
                    **pooled[ESTIMATE_COLUMNS],
                    "verdict": verdict.verdict,
                    "contrast": verdict.contrast,
                    **pooled[PREDICTION_COLUMNS],
                    "worth_having": self.min_differences.get(name, np.nan),
                    "source": self.claims.loc[name, "source"],
                    "name": name,
                }
            )
        return pd.DataFrame(rows, index=self.claims.index)

    @cached_property
    def contrasts(self) -> pd.DataFrame:
        """A row for each pooled contrast. It requires at least one claim in `reported_estimates`."""
        intervals = {self.claims.loc[name, "claim"]: self.verdicts[name].intervals for name in self.reported_estimates}
        return pd.concat(intervals, names=["claim", "contrast"]).reset_index()

    def format_summary(self) -> pd.DataFrame:
        formatted = format_table(self.summary[["claim", "verdict", "cohorts", *ESTIMATE_COLUMNS]])
        formatted["Claim"] += "\n" + self.summary["contrast"].to_numpy()
        formatted["Prediction interval"] = [_format_prediction_interval(row) for _, row in self.summary.iterrows()]
        return formatted

    def format_contrasts(self) -> pd.DataFrame:
        return format_table(self.contrasts[["claim", "contrast", *ESTIMATE_COLUMNS]])

    def describe_verdicts(self, own_source: str) -> list[str]:
        """List the claims by verdict with their pooled estimates. Those from `own_source` come last, and are marked."""
        sentences = []
        for is_own, (verdict, label) in product([False, True], VERDICT_LABELS.items()):
            phrases = [
                f"“{row.claim}”{' (our question)' if is_own else ''}"
                + (f" [{row.contrast}: {format_estimate(row, 3, signed=True)}]" if row.contrast else "")
                for row in self.summary.itertuples()
                if row.verdict == verdict and (row.source == own_source) == is_own
            ]
            sentences += [f"{label}: {'; '.join(phrases)}."] if phrases else []
        return sentences or ["No run tested the claims. They need the compendium."]

    def format_caption(self, name: str) -> str:
        """Return the wording, verdict and criterion of the claim `name`."""
        return f"“{self.claims.loc[name, 'claim']}”: {self.verdicts[name].verdict}. {self.claims.loc[name, 'test']}."

    def describe_contrast(self, name: str) -> list[str]:
        """Return sentences with the pooled estimate and the prediction interval for the claim `name`."""
        row = self.summary.loc[name]
        return [
            f"Over {pluralize_noun(row['cohorts'], 'cohort')}, this contrast was {format_estimate(row, 3, signed=True)}.",
            f"In a new cohort, expect {_format_prediction_interval(row)}." if row["cohorts"] > 2 else "",
        ]

    def plot_forest(self, name: str) -> Figure:
        """Plot the least favourable contrast of the claim `name` by cohort, with its pooled mean and its margins."""
        estimates, verdict = self.reported_estimates[name], self.verdicts[name]
        half_width = Z * np.sqrt(estimates["variance"])
        table = estimates[["cohort", "estimate"]].assign(
            estimate_low=estimates["estimate"] - half_width, estimate_high=estimates["estimate"] + half_width
        )
        figure = plot_forest(table, verdict.intervals.loc[[verdict.contrast]].set_axis(["estimate"]), {"estimate": 0})
        [axis] = figure.axes
        for margin in [self.min_differences[name]] if name in self.min_differences else [verdict.above, verdict.below]:
            if np.isfinite(margin) and margin != 0:
                axis.axvline(margin, color="0.4", linewidth=0.8, linestyle="--")
        axis.set_xlabel(verdict.contrast + (", minus the target" if estimates["target"].any() else ""))
        return figure
