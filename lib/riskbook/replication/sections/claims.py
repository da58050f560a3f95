"""Tables and sentences for the verdicts on claims in one cohort."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from riskbook.display_names import get_inline_name
from riskbook.metrics.equivalence import Verdict
from riskbook.models.sampling import TEST_FRACTION
from riskbook.number_format import format_estimate, format_number
from riskbook.replication.claims import Claim
from riskbook.replication.published import PUBLISHED
from riskbook.reporting.formatting import NOT_EVALUATED, format_table
from riskbook.reporting.page import Page
from riskbook.reporting.sentences import format_list, format_truncated_list

VERDICT_COLUMNS = ["verdict", "contrast", "estimate", "low", "high"]
VERDICT_PHRASES = {
    "holds": "held",
    "reversed": "was reversed",
    "not distinguishable": "could not be settled",
    "not tested": "was not tested",
}
MAX_LIST_WORDS = 25  # of each list of claims in the abstract


def _format_evidence(claim: Claim, verdict: Verdict, has_interval: bool = False) -> str:
    """Format the metric, contrast and estimate that `verdict` rests on, or return "" if it has no estimate."""
    if pd.isna(verdict.estimate):
        return ""
    metric = f"{get_inline_name(claim.metric)}, " if claim.pipeline or claim.model else ""
    estimate = format_estimate(verdict, 3, signed=True) if has_interval else format_number(verdict.estimate, digits=3)
    return f"{metric}{verdict.contrast}: {estimate}"


@dataclass(frozen=True)
class ClaimResults:
    """The verdicts on a set of claims, with their tables and sentences.

    Parameters
    ----------
    claims : dict
        For each source, its `Claim` objects by name.
    verdicts : dict of Verdict
        The verdicts, by claim name.
    is_test_set_fixed : bool
        Whether every seed has the same test set.
    """

    claims: dict[str, dict[str, Claim]]
    verdicts: dict[str, Verdict]
    is_test_set_fixed: bool = False

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each claim that has a verdict, with its least favourable contrast."""
        rows = {
            name: {
                "source": source,
                "claim": claim.wording,
                "test": claim.test,
                "published_figure": PUBLISHED["claims"].get(name, ""),
                **{column: getattr(self.verdicts[name], column) for column in VERDICT_COLUMNS},
                "name": name,
            }
            for source, claims in self.claims.items()
            for name, claim in claims.items()
            if name in self.verdicts
        }
        return pd.DataFrame.from_dict(rows, orient="index")

    def format_table(self) -> pd.DataFrame:
        """Return `to_frame` formatted for display."""
        table = self.to_frame()
        columns = {
            "Claim": table["claim"] + "\n" + table["source"] + ". " + table["test"] + ".",
            "Verdict": table["verdict"],
            "This cohort": list(format_table(table[["estimate", "low", "high"]])["Estimate"]),
            "Contrast": table["contrast"],
            "Their figure, on their data": table["published_figure"],
        }
        return pd.DataFrame(columns).replace("", NOT_EVALUATED)

    def _get_claim(self, name: str) -> Claim:
        return next(claims[name] for claims in self.claims.values() if name in claims)

    def _format_claim_list(self, names: Sequence[str]) -> str:
        phrases = []
        for name in names:
            evidence = _format_evidence(claim := self._get_claim(name), self.verdicts[name])
            phrases.append(f"“{claim.wording}”" + (f" ({evidence})" if evidence else ""))
        return format_truncated_list(phrases, words=MAX_LIST_WORDS)

    def describe_verdicts(self, own_source: str, primary: Sequence[str] = ()) -> str:
        """Summarize the verdicts for the abstract, with the estimate of each claim that it names.

        The claims in `primary` come first, with their intervals. The others are named if they hold or are reversed, and
        otherwise counted. Those from `own_source` come last, and only if they are reversed.
        """
        table, sentences = self.to_frame(), []
        for name in primary:
            claim, verdict = self._get_claim(name), self.verdicts[name]
            evidence = _format_evidence(claim, verdict, has_interval=True)
            sentences.append(
                f"The {get_inline_name(str(table.loc[name, 'source']))}'s claim “{claim.wording}” "
                f"{VERDICT_PHRASES[verdict.verdict]} here" + (f"; {evidence}." if evidence else ".")
            )
        table = table.drop(index=list(primary))
        others, own = (table[(table["source"] == own_source) == is_own] for is_own in (False, True))
        for outcome, label in {"holds": "Held", "reversed": "Reversed"}.items():
            if names := list(others.index[others["verdict"] == outcome]):
                sentences.append(f"{label}: {self._format_claim_list(names)}.")
        counts = [
            (count, phrase)
            for outcome, phrase in {"not distinguishable": "remained unsettled", "not tested": "went untested"}.items()
            if (count := int((others["verdict"] == outcome).sum()))
        ]
        if counts:
            sentences.append(f"Of their other claims, {format_list(f'{count} {phrase}' for count, phrase in counts)}.")
        if names := list(own.index[own["verdict"] == "reversed"]):
            sentences.append(f"Of our own questions, the data spoke against {self._format_claim_list(names)}.")
        return " ".join(sentences)

    def report_claim(self, chapter: Page, name: str, is_sample_fixed: bool = False) -> None:
        """Show the verdict on the claim `name`, and save its contrasts with the columns that a synthesis pools.

        Pass `is_sample_fixed` if the claim is tested on the same patients at every seed, whatever the test set.
        """
        claim, verdict = self._get_claim(name), self.verdicts[name]
        chapter.say(f"{verdict.verdict.capitalize()}.", f"The test: {claim.test}.", lead="Verdict")
        if claim.pipeline or claim.model:
            chapter.source(claim.format_code())
        if verdict.intervals.empty:
            return
        contrasts = verdict.intervals.reset_index(names="contrast").assign(
            target=verdict.target,
            above=verdict.above - verdict.target,
            below=verdict.below - verdict.target,
            converse=verdict.is_converse,
            # The proportion of the scored patients that another seed would also score.
            overlap=1 if is_sample_fixed or self.is_test_set_fixed else TEST_FRACTION,
        )
        formatted = format_table(contrasts[["contrast", "estimate", "low", "high"]])
        chapter.table(f"claim_{name}", contrasts, f"The contrasts of “{claim.wording}”, with 95% intervals.", formatted)
