"""Sentences about the runs in a synthesis: their cohorts, and the variation between their seeds."""

from dataclasses import dataclass

import pandas as pd

from riskbook.number_format import format_percent
from riskbook.reporting.sentences import format_list
from riskbook.runner.synthesis import Synthesis
from riskbook.text import pluralize_noun


def _format_percent_range(proportions: pd.Series) -> str:
    return " to ".join(dict.fromkeys(format_percent(limit, 2) for limit in (proportions.min(), proportions.max())))


def describe_cohorts(synthesis: Synthesis, runs: pd.DataFrame, cohorts: pd.DataFrame) -> list[str]:
    """Return sentences on the pooled cohorts, those with the same data hash, and the excluded runs.

    Parameters
    ----------
    synthesis : Synthesis
        The subject of the book.
    runs : DataFrame
        `cohort`, `budget` and `data_hash` for each run.
    cohorts : DataFrame
        `rows`, `events`, `event_rate` and `missing_share` for each cohort.
    """
    cohort_count = pluralize_noun(len(cohorts), "simulated cohort" if synthesis.simulated else "cohort")
    missing = cohorts["missing_share"].dropna()
    return [
        f"We pooled {pluralize_noun(len(runs), 'run')} of {cohort_count}, with {cohorts['rows'].sum():,} observations "
        "and "
        f"{cohorts['events'].sum():,} events, at the {format_list(runs['budget'].unique())} budget.",
        f"The event rate was {_format_percent_range(cohorts['event_rate'])}.",
        f"Of the predictors' values, {_format_percent_range(missing)} were missing." if len(missing) else "",
        *(
            f"The cohorts {format_list(names)} come from one table. If they share patients, the intervals are too narrow."
            for names in runs.groupby("data_hash", sort=False)["cohort"].unique()
            if len(names) > 1
        ),
        *synthesis.left_out,
    ]


@dataclass(frozen=True)
class SeedVariation:
    """Sentences on how model selection and verdicts differ between seeds.

    Parameters
    ----------
    selections : DataFrame
        For each cohort with several seeds, whether the selected pair `changed`, and its `f1_range`.
    verdicts : DataFrame
        For each claim, the number of `cohorts`, and the numbers whose verdicts `changed` or were `opposite`.
    """

    selections: pd.DataFrame
    verdicts: pd.DataFrame

    def describe_selections(self) -> str:
        if self.selections.empty:
            return "No cohort's grid was run at more than one seed."
        return (
            f"The selected pipeline or model differed between seeds in {self.selections['changed'].sum()} of "
            f"{pluralize_noun(len(self.selections), 'cohort')}. The median range of its held-out F1 was "
            f"{self.selections['f1_range'].median():.3f}."
        )

    def describe_verdicts(self) -> str:
        total = self.verdicts.sum()
        return (
            f"A cohort's verdict on a claim differed between seeds in {total['changed']} of "
            f"{pluralize_noun(total['cohorts'], 'case')}, and went from one side to the other in {total['opposite']}."
            if total["cohorts"]
            else ""
        )
