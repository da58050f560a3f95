"""The text, table formats and figures that report CCIRM."""

from dataclasses import dataclass

import pandas as pd

from riskbook.cohort.terminology import Terms
from riskbook.display_names import get_display_name, get_inline_name
from riskbook.metrics import conformal
from riskbook.metrics.calibration import choose_calibrator
from riskbook.metrics.tables import classify_direction, join_intervals
from riskbook.models.sampling import Sample
from riskbook.number_format import format_estimate, format_interval
from riskbook.plotting import curves
from riskbook.replication.ccirm import ConformalCalibrator, RepeatedSplits
from riskbook.replication.ccirm_search import BaseModelSearch
from riskbook.replication.published import PUBLISHED
from riskbook.replication.sections import ccirm_plots
from riskbook.replication.sentences import describe_candidate_count, describe_steps, describe_unevaluated_pairs
from riskbook.replication.tuning import Tuning
from riskbook.reporting.chapter import Chapter
from riskbook.reporting.formatting import format_parameters, format_table
from riskbook.reporting.sentences import describe_differences, format_list
from riskbook.reporting.verdicts import Finding, describe_discrimination
from riskbook.text import pluralize_noun


def describe_mean_coverage(means: pd.DataFrame, subject: str, target: float) -> str:
    """Compare each class's mean coverage in `means`, which has `estimate`, `low` and `high`, with `target`."""
    relations = {"higher": "above", "lower": "below", "not distinguishable": "not distinguishable from"}
    clauses = [
        f"{format_estimate(means.loc[metric], digits=3)} of {noun}s, "
        f"{relations[classify_direction(means.loc[metric], target)]} the target"
        for metric, (_, noun) in conformal.CLASSES.items()
    ]
    return f"{subject} covered on average {', and '.join(clauses)}."


def describe_split_subsampling(repeats: RepeatedSplits) -> str:
    """Say in how many of `repeats` the fitting rows were subsampled, or return an empty string if in none."""
    scope = "these" if repeats.subsampled_count == len(repeats) else f"{repeats.subsampled_count} of these"
    return f"In {scope} splits the base model learned from a subsample." if repeats.subsampled_count else ""


@dataclass(frozen=True)
class CCIRMReport:
    """Writes the findings of a CCIRM analysis to a chapter, and formats its tables and figures.

    Parameters
    ----------
    chapter : Chapter
        Receives the text. Its notebook must declare the settings `alpha` and `search`.
    terms : Terms
        The cohort's terminology, from `chapter.terms`.
    search : BaseModelSearch
        From `search_base_models`.
    """

    chapter: Chapter
    terms: Terms
    search: BaseModelSearch

    plot_reliability_curves = staticmethod(curves.plot_reliability_curves)
    plot_roc_curves = staticmethod(curves.plot_roc_curves)
    plot_confusion_matrices = staticmethod(ccirm_plots.plot_confusion_matrices)
    plot_coverage_distributions = staticmethod(ccirm_plots.plot_coverage_distributions)
    plot_alpha_sweep = staticmethod(ccirm_plots.plot_alpha_sweep)

    def tabulate_search(self) -> pd.DataFrame:
        """Return each family's AUC, with its best hyperparameters as text."""
        table = self.search.summarize()
        return table[["model", "auc"]].assign(settings=table["params"].map(format_parameters))

    def tabulate_recipes(self, metrics: dict[str, pd.DataFrame]) -> pd.DataFrame:
        """Join each recipe's table of `estimate`, `low` and `high` into one, with a row for each metric."""
        return join_intervals(metrics, name="metric")

    def tabulate_accuracy_differences(self, differences: pd.DataFrame) -> pd.DataFrame:
        """Return `differences` with a column for those that the study published."""
        published = pd.Series(PUBLISHED["ccirm"]["accuracy"])
        published_differences = published["ccirm"] - differences["model"].map(published)
        return differences.assign(**{"Their lead, on their data": published_differences})

    def format_metrics(self, table: pd.DataFrame) -> pd.DataFrame:
        """Format a `table` from `Scores.summarize` to two decimals, without its counts."""
        return format_table(table.drop(columns=["n", "events"]), digits=2)

    def show_calibrator_source(self) -> None:
        """Show the code that selects the calibrator."""
        self.chapter.source(choose_calibrator)

    def show_conformal_source(self) -> None:
        """Show the code that computes the conformal cutoffs and sets."""
        self.chapter.source(
            conformal.compute_conformal_rank, conformal.compute_mondrian_cutoffs, conformal.compute_prediction_sets
        )

    def _describe_search_subsample(self) -> str:
        search_sample, row_count = self.search.search_sample, len(self.search.fitting_sample)
        sentence = (
            f"CCIRM's search used a stratified subsample of {search_sample.describe_size(self.terms.unit)}, and its "
            "selected model was "
            f"refitted on all {row_count:,}."
        )
        return sentence if len(search_sample) < row_count else ""

    def show_search(self) -> None:
        """Say which model the search selected, and which could not be evaluated."""
        self.chapter.say(
            f"On {len(self.search.search_sample):,} fitting {self.terms.unit}, the {self.chapter.settings.search} "
            f"search chose {get_inline_name(self.search.best.model)}.",
            describe_unevaluated_pairs(self.search.tuning.summarize_pairs()),
            self._describe_search_subsample(),
        )

    def show_coverage(self, coverage: pd.DataFrame, set_counts: pd.DataFrame, row_count: int) -> None:
        """Report `coverage` and `set_counts`, a table of set name by outcome, from `row_count` test rows."""
        estimate, patient_count = coverage["estimate"], int(set_counts.to_numpy().sum())
        singleton_count = set_counts.loc[["event", "non-event"]].to_numpy().sum()
        correct_count = set_counts[1]["event"] + set_counts[0]["non-event"]
        self.chapter.say(
            f"For a target of {100 * (1 - self.chapter.settings.alpha):g}%, our sets covered "
            f"{estimate['coverage_event']:.0%} of the test events and {estimate['coverage_non_event']:.0%} of the "
            "non-events.",
            f"They gave a single outcome for {singleton_count:,} of {pluralize_noun(patient_count, 'test patient')}, "
            "and "
            f"{correct_count:,} of those were correct.",
            "These figures use one random observation of each patient." if patient_count < row_count else "",
            key="results.sets",
        )

    def show_expected_coverage(self, calibrator: ConformalCalibrator, distributions: dict[str, pd.Series]) -> None:
        """Report the central range of each of `distributions`, or that its class is too small to be excluded."""
        min_count, sentences = conformal.compute_min_calibration_size(self.chapter.settings.alpha), []
        for metric, distribution in distributions.items():
            label, noun = conformal.CLASSES[metric]
            low, high = conformal.compute_coverage_band(distribution)
            patient_count = calibrator.count_patients(label)
            expectation = (
                f"valid sets would cover {low:.0%} to {high:.0%} of these test {noun}s in 95% of random splits"
                if patient_count >= min_count
                else f"every set includes the {noun}: it takes {min_count} to rule it out at this alpha"
            )
            sentences.append(f"With {pluralize_noun(patient_count, f'calibration {noun}')}, {expectation}.")
        self.chapter.say(*sentences, key="results.sets")

    def show_comparison(self, differences: pd.DataFrame, comparators: Tuning) -> None:
        """Report the `differences` in accuracy, and any of `comparators` that could not be evaluated."""
        self.chapter.say(
            describe_differences(differences, subject="CCIRM's accuracy", joint="against"),
            describe_unevaluated_pairs(comparators.summarize_pairs()),
        )

    def show_repeated_splits(self, repeats: RepeatedSplits) -> None:
        """Report each recipe's mean coverage over `repeats`, and the variation between splits."""
        alpha = self.chapter.settings.alpha
        means, metrics = repeats.compute_means(alpha), repeats.get_metrics(alpha)["ours"]
        undercovered_count = (metrics["coverage_event"] < 1 - alpha - 1e-9).sum()
        held_out_note = (
            f"These splits mix the patients with {self.terms.held_out} among the rest, so they say nothing of coverage "
            "there."
        )
        self.chapter.say(
            describe_mean_coverage(means["ours"], "Our sets", 1 - alpha),
            describe_mean_coverage(means["published"], get_display_name("published"), 1 - alpha),
            f"Single splits vary: ours covered too few events in {undercovered_count} of {len(repeats)}, and accuracy "
            f"ran from {format_interval(metrics['accuracy'].min(), metrics['accuracy'].max())}.",
            held_out_note if self.terms.held_out else "",
            describe_split_subsampling(repeats),
            key="results.repeated_splits",
        )

    def state_methods(self, authors: str, calibration: Sample, test: Sample, split_count: int) -> None:
        """State the Methods, citing `authors`, and their summary for the abstract."""
        tuning, best, unit, held_out = self.search.tuning, self.search.best, self.terms.unit, self.terms.held_out
        models = format_list(get_inline_name(model) for _, model in tuning.best_candidates)
        self.chapter.state(
            "ccirm",
            f"Following {authors} (CCIRM), we searched {models} by AUC, with {describe_candidate_count(tuning)} each.",
            self._describe_search_subsample(),
            f"The selected model, {get_inline_name(best.model)} after "
            f"{describe_steps(tuning.pipelines[best.pipeline])}, was "
            f"fitted to {self.search.fitting_sample.describe_size(unit)}.",
            f"It was calibrated on {calibration.describe_size(unit)}, by a sigmoid or an isotonic curve, whichever had "
            "the lower cross-validated log loss.",
            "That calibration set also gave each outcome's conformal cut-off at alpha = "
            f"{self.chapter.settings.alpha:g}.",
            f"Coverage was averaged over {split_count} further random splits"
            + (", but evaluated on the test set." if held_out else "."),
        )
        self.chapter.state(
            "abstract.methods",
            f"It and CCIRM were evaluated on {test.describe_size(f'held-out {unit}')}"
            + (f": those with {held_out}." if held_out else "."),
        )

    def state_results(
        self,
        calibrator: ConformalCalibrator,
        auc: pd.Series,
        findings: list[Finding | str],
        mean_coverage: pd.DataFrame,
    ) -> None:
        """State the abstract's results. `mean_coverage` is omitted if the study specifies its test rows."""
        estimate = mean_coverage["estimate"]
        coverage_sentence = (
            f"Over repeated splits, they covered on average {estimate['coverage_event']:.0%} and "
            f"{estimate['coverage_non_event']:.0%}."
        )
        self.chapter.state(
            "abstract.results",
            f"CCIRM chose {get_inline_name(self.search.best.model)} with {calibrator.method} calibration, and had an "
            f"AUC of {describe_discrimination(auc)}.",
            *findings,
            "" if self.terms.held_out else coverage_sentence,
        )
        self.chapter.state("abstract.optional", coverage_sentence)
