"""The verdict on a paired comparison, which weighs both size and significance, and its text."""

from dataclasses import dataclass
from math import isnan
from typing import Literal

from riskbook.metrics.intervals import CONFIDENCE_LEVEL
from riskbook.metrics.performance import MIN_CLASS_COUNT
from riskbook.metrics.predictions import as_predictions
from riskbook.model_selection.comparisons import NEGLIGIBLE_GAINS
from riskbook.model_selection.paired_comparison import PairedComparison
from riskbook.models.nested_models import NestedTest
from riskbook.number_format import format_percent
from riskbook.reporting.findings import Finding
from riskbook.reporting.sentences import Estimate, Sentence

type ComparisonKind = Literal["added_value", "existing_model", "stacked_ensemble"]

MARGINS = f"{NEGLIGIBLE_GAINS['auc']} in AUC or {NEGLIGIBLE_GAINS['log_loss']} in log loss"
# By verdict and the metric that it rests on: the predicate for added predictors, and the one before a comparator.
_PREDICATES = {
    ("better", "auc"): ("{slightly}improved discrimination", "discriminated {slightly}better than"),
    ("better", "log_loss"): ("{slightly}lowered the log loss", "had a {slightly}lower log loss than"),
    ("worse", "auc"): ("{slightly}worsened discrimination", "discriminated {slightly}worse than"),
    ("worse", "log_loss"): ("{slightly}raised the log loss", "had a {slightly}higher log loss than"),
    ("mixed", "both"): ("gave mixed results", "gave mixed results against"),
    ("negligible", "both"): ("gave no important gain", "gave no important gain over"),
    ("inconclusive", "auc"): ("was not shown to improve prediction", "was not shown to predict better than"),
}


@dataclass(frozen=True)
class ComparisonFinding(Finding):
    """A finding whose `estimate` is a difference in AUC. Its `details` have the `verdict` and all the `differences`."""

    @property
    def verdict(self) -> str:
        """One of "better", "worse", "mixed", "negligible", "inconclusive" and "not estimable"."""
        return self.details["verdict"]

    @property
    def brief(self) -> str:
        return str(self.summarize())

    def render(self) -> Sentence:
        """Return the verdict with every estimate, for the Results."""
        if self.verdict == "not estimable":
            return self.summarize()
        auc, brier, log_loss, net_benefit = self.details["differences"].values()
        text = (
            t"{self._format_verdict()}: the {self._auc_name} {self._change_verb} by {auc}, the Brier score by {brier}"
        )
        if isnan(net_benefit.estimate):
            text += t" and log loss by {log_loss}."
        else:
            threshold = format_percent(self.details["threshold"])
            text += t", log loss by {log_loss} and net benefit at the {threshold} threshold by {net_benefit}."
        return Sentence.from_text(text + t"{self._describe_test()}")

    def summarize(self, is_conclusion: bool = False) -> Sentence:
        """Return the verdict with only the estimates that it rests on, for the abstract.

        A conclusion omits the intervals, unless their width is the reason for the verdict.
        """
        if self.verdict == "not estimable":
            reason = f"it scored under {MIN_CLASS_COUNT} patients with, or without, the event"
            return Sentence.from_text(f"No comparison was possible for {self.subject}: {reason}.")

        def get_difference(metric: str) -> Estimate | str:
            difference = self.details["differences"][metric]
            return (
                difference.format_without_interval() if is_conclusion and self.verdict != "inconclusive" else difference
            )

        basis, noun = self.details["basis"], "change" if self.kind == "added_value" else "difference"
        evidence = t"{noun} in {self._auc_name} {get_difference('auc')}"
        if basis == "log_loss" and is_conclusion:
            evidence = t"{noun} in log loss {get_difference('log_loss')}"
        elif basis != "auc":
            evidence += t", in log loss {get_difference('log_loss')}"
        p_value = "" if is_conclusion else self._format_p_value()
        return Sentence.from_text(t"{self._format_verdict(is_conclusion)}: {evidence}{p_value}.")

    @property
    def _auc_name(self) -> str:
        return "within-centre AUC" if self.details["is_within_centres"] else "AUC"

    @property
    def _change_verb(self) -> str:
        return "changed" if self.kind == "added_value" else "differed"

    def _format_verdict(self, is_conclusion: bool = False) -> str:
        added, compared = (
            predicate.format(slightly="slightly " if self.details["is_small"] else "")
            for predicate in _PREDICATES[self.verdict, self.details["basis"]]
        )
        if self.kind == "stacked_ensemble":
            return f"The stacked ensemble {compared} the regression model"
        if self.kind == "added_value":
            if self.details["is_associated"] and self.verdict in ("negligible", "inconclusive"):
                return f"Despite an independent association with the outcome, adding {self.subject} {added}"
            return f"Adding {self.subject} {added}"
        uses_recalibration = self.details["is_recalibrated"] and self.details["basis"] != "auc"
        clause = f"model {compared} {self.subject}{' (recalibrated)' if uses_recalibration else ''}"
        if self.population == "comparator_recorded" and not is_conclusion:
            return f"In the {self.details['sample_size']} whom both scored, the {clause}"
        return f"The {clause}"

    def _format_p_value(self) -> str:
        test = self.details["test"]
        return "" if test is None or isnan(test.p) else f"; {test.method} test, {format_p_value(test.p)}"

    def _describe_test(self) -> str:
        if (test := self.details["test"]) is None:
            return " All but the AUC used the recalibrated score." if self.details["is_recalibrated"] else ""
        if isnan(test.p):
            reason = "had too few events" if test.degrees_of_freedom else "gained no parameter"
            return f" The {test.method} test was not estimable, because the unpenalised model {reason}."
        statistic = f"χ² = {test.chi_squared:.1f} on {test.degrees_of_freedom} df"
        return f" The {test.method} test gave {statistic}, {format_p_value(test.p)}."


def format_p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}" if p < 0.1 else f"p = {p:.2f}"


def format_sample_size(comparison: PairedComparison) -> str:
    rows = comparison.rows
    return f"{len(rows):,} {'patients' if rows['patient'].is_unique else 'observations'}"


def _classify_gain(auc: Estimate, log_loss: Estimate) -> tuple[str, str]:
    """Return the verdict on the differences `auc` and `log_loss`, and the metric that it rests on."""
    is_better = {"auc": auc.low > 0, "log_loss": log_loss.high < 0}
    is_worse = {"auc": auc.high < 0, "log_loss": log_loss.low > 0}
    if isnan(auc.estimate):
        return "not estimable", "auc"
    if any(is_better.values()) and any(is_worse.values()):
        return "mixed", "both"
    for metric in NEGLIGIBLE_GAINS:
        if is_better[metric] or is_worse[metric]:
            return "better" if is_better[metric] else "worse", metric
    if auc.high < NEGLIGIBLE_GAINS["auc"] and -log_loss.low < NEGLIGIBLE_GAINS["log_loss"]:
        return "negligible", "both"
    return "inconclusive", "auc"


def assess_comparison(
    comparison: PairedComparison, kind: ComparisonKind, test: NestedTest | None = None
) -> ComparisonFinding:
    """Assess a paired comparison by the size and the significance of its differences in AUC and log loss.

    A difference needs an interval that excludes 0, and is slight if it is under 0.02 in AUC or 0.01 in log loss. There
    is no important gain if both intervals rule out those margins.

    Parameters
    ----------
    comparison : PairedComparison
        The model and its comparator.
    kind : {"added_value", "existing_model", "stacked_ensemble"}
        Whether the comparator is the model without some predictors, an existing score, or the regression model.
    test : NestedTest, optional
        The test of the added predictors. If it is not significant, a validated gain is reported as mixed results.
    """
    differences = {
        metric: Estimate.from_bounds(bounds, 3, signed=True) for metric, bounds in comparison.differences.iterrows()
    }
    verdict, basis = _classify_gain(differences["auc"], differences["log_loss"])
    significance_level = 1 - CONFIDENCE_LEVEL
    if verdict == "better" and test and test.p >= significance_level:
        verdict, basis = "mixed", "both"
    details = {
        "verdict": verdict,
        "basis": basis,
        "is_small": basis in NEGLIGIBLE_GAINS and abs(round(differences[basis].estimate, 3)) < NEGLIGIBLE_GAINS[basis],
        "differences": differences,
        "test": test,
        "is_associated": bool(test and test.p < significance_level),
        "is_recalibrated": comparison.is_recalibrated,
        "is_within_centres": as_predictions(comparison.rows).centre is not None,
        "threshold": comparison.rows["threshold"].max(),
        "sample_size": format_sample_size(comparison),
    }
    return ComparisonFinding.from_bounds(
        kind,
        comparison.differences.loc["auc"],
        population="comparator_recorded" if comparison.is_subset else "cohort",
        is_adverse=verdict != "better",
        subject=comparison.name,
        details=details,
    )
