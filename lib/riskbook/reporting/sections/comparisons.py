"""The text, tables and figures that compare a model with simpler, more complex and existing ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from riskbook.cohort.cohort import Cohort
from riskbook.metrics.intervals import Scores
from riskbook.metrics.performance import is_round_threshold
from riskbook.metrics.tables import flatten_intervals
from riskbook.model_selection.paired_comparison import PairedComparison
from riskbook.model_selection.result import ValidationResult
from riskbook.models.nested_models import NestedTest
from riskbook.number_format import format_number, format_percent
from riskbook.plotting.comparisons import (
    ComparisonPanel,
    draw_calibration_panel,
    draw_decision_panel,
    draw_roc_panel,
    plot_comparison_panels,
)
from riskbook.plotting.performance import plot_performance_curve
from riskbook.reporting.chapter import Chapter
from riskbook.reporting.comparison_findings import MARGINS, ComparisonFinding, format_p_value, format_sample_size
from riskbook.reporting.findings import Finding
from riskbook.reporting.formatting import format_table
from riskbook.reporting.sentences import format_list, format_truncated_list
from riskbook.text import pluralize_noun

MAX_ABSTRACT_SCORES = 2  # above which the abstract has only the strongest existing score
MAX_PANELS = 6
MAX_QUOTED_FORMULA_LENGTH = 120  # characters
DIFFERENCE_HEADINGS = {"auc": "AUC", "brier": "Brier score", "log_loss": "log loss", "net_benefit": "net benefit"}
DIRECTIONS = "A positive difference in AUC or net benefit, or a negative one in Brier score or log loss, favours"

type Comparisons = Sequence[PairedComparison]
type TableArguments = tuple[pd.DataFrame, str, pd.DataFrame]
type FigureArguments = tuple[Figure | None, str]


@dataclass(frozen=True)
class ComparisonReport:
    """Reports a model's comparisons with other models, in the Results, the Methods and the abstract.

    Each `build_` method returns the arguments of `chapter.table` or `chapter.figure` that follow the name. They give
    paired differences, so the model's own performance is not restated.

    Parameters
    ----------
    chapter : Chapter
        From `open_chapter`.
    result : ValidationResult
        The primary model's predictions.
    cohort : Cohort
        The source of the predictors' labels.
    """

    chapter: Chapter
    result: ValidationResult
    cohort: Cohort

    def format_predictors(self, names: Sequence[str]) -> str:
        """List the labels of `names`, without their units."""
        return format_list(map(self.cohort.get_prose_label, names))

    def report_added_value(self, findings: Sequence[ComparisonFinding]) -> None:
        """Report `findings`. The first, which is for all the added predictors together, answers the study's question."""
        if not findings:
            return
        self.chapter.say(*findings, key="results.comparisons")
        self._state_answers(findings[:1])
        self.chapter.state(
            "comparisons",
            f"The added value of {findings[0].subject} was estimated by repeating model development and internal "
            "validation without the added predictors, and comparing performance and decision curves.",
            _describe_nested_test(findings[0].details["test"]),
        )

    def build_added_table(self, comparisons: Comparisons, tests: Sequence[NestedTest]) -> TableArguments:
        table = _tabulate_differences(comparisons, "added")
        shown = self._format_differences(table, "Change").rename(columns={"Added": "Added predictors"})
        reduced = [self._compute_point_estimates(item.comparator_rows) for item in comparisons]
        table = table.join(pd.DataFrame(reduced).add_suffix("_without"))
        shown.insert(1, "Model without them", list(map(_format_point_estimates, reduced)))
        for field in ("chi_squared", "degrees_of_freedom", "p"):
            table[field] = [getattr(test, field) for test in tests]
        for method in {test.method for test in tests}:
            shown[f"{method[0].upper()}{method[1:]} test"] = list(map(_format_test_cell, tests))
        caption = "Added value: internally validated performance with the added predictors minus that without them"
        return table, self._format_difference_caption(caption, "adding them"), shown

    def build_added_decision_figure(self, comparisons: Comparisons, thresholds: np.ndarray) -> FigureArguments:
        panels = [
            ComparisonPanel("", [f"With {item.name}", f"Without {item.name}"], item.compute_decision_curves(thresholds))
            for item in _select_estimable(comparisons[:1])
        ]
        caption = "Decision curves with and without the added predictors. The band is the full model's 95% interval."
        return plot_comparison_panels(panels, draw_decision_panel), caption

    def build_net_benefit_table(self, comparisons: Comparisons, thresholds: np.ndarray, key: str) -> TableArguments:
        """Tabulate differences in net benefit. `key` heads the first column: "added" or "existing_score"."""
        is_listed = is_round_threshold(thresholds) | np.isin(thresholds, self.result.rows["threshold"])
        parts = {item.name: item.compare_net_benefit(thresholds[is_listed]) for item in _select_estimable(comparisons)}
        subtrahend = "that without the added predictors" if key == "added" else "that of each existing score"
        caption = f"The model's net benefit minus {subtrahend}, with pointwise 95% intervals."
        caption += _describe_recalibration(comparisons)
        if not parts:
            return pd.DataFrame(), caption, pd.DataFrame()
        table = pd.concat(parts, names=[key]).reset_index()
        shown = format_table(table.assign(threshold=table["threshold"].map(format_percent)))
        return table, caption, shown.set_axis([*shown.columns[:-1], "Difference in net benefit"], axis=1)

    def report_existing_scores(self, findings: Sequence[ComparisonFinding], calibration: Sequence[Finding]) -> None:
        """Report a finding for each existing score, and the `calibration` of those that were not recalibrated."""
        if not findings:
            return
        self.chapter.say(*findings, *calibration, key="results.comparisons")
        self.chapter.state("comparisons", *self._describe_existing_methods(findings))
        if len(findings) > MAX_ABSTRACT_SCORES:
            strongest = min(findings, key=lambda item: (item.verdict != "worse", np.nan_to_num(item.estimate, nan=1)))
            opening = f"The strongest of {len(findings)} existing scores was {strongest.subject}."
            self.chapter.state("abstract.question", opening)
            findings = [strongest]
        self._state_answers(findings)

    def _describe_existing_methods(self, findings: Sequence[ComparisonFinding]) -> list[str]:
        names = format_truncated_list([finding.subject for finding in findings], words=20)
        sentences = [
            f"The model was compared with {names} in discrimination, calibration and net benefit, in the validation "
            "patients whom both scored."
        ]
        if any(finding.details["is_recalibrated"] for finding in findings):
            sentences.append(
                "A score that gives no risk was recalibrated in each training set, by a regression on that score "
                "alone; its AUC is that of the score itself."
            )
        study = self.cohort.study
        short_formulas = [formula for formula in study.score_formulas if len(formula.risk) <= MAX_QUOTED_FORMULA_LENGTH]
        sentences += [f"The risk under {formula.name} was {formula.risk}." for formula in short_formulas]
        if names_excluded := [name for name in study.transformed_score_columns if name not in self.cohort.predictors]:
            sentences.append(f"The candidate predictors excluded {self.format_predictors(names_excluded)}.")
        return sentences

    def _state_answers(self, findings: Sequence[ComparisonFinding]) -> None:
        self.chapter.state("abstract.question", *(finding.summarize() for finding in findings))
        self.chapter.say(*(finding.summarize(is_conclusion=True) for finding in findings), key="conclusion.question")

    def build_existing_table(self, comparisons: Comparisons) -> TableArguments:
        table = _tabulate_differences(comparisons, "existing_score")
        table.insert(1, "n", pd.array([len(item.rows) if item.is_estimable else None for item in comparisons], "Int64"))
        caption = "The model's performance minus that of each existing score, in the patients whom both scored"
        caption = self._format_difference_caption(caption, "the model") + _describe_recalibration(comparisons)
        return table, caption, self._format_differences(table, "Difference")

    def build_existing_performance_table(self, comparisons: Comparisons) -> tuple[pd.DataFrame, str]:
        rows = [
            {"existing_score": item.name, "n": len(item.rows), **flatten_intervals(item.compute_comparator_metrics())}
            for item in _select_estimable(comparisons)
        ]
        caption = f"Performance of each existing score in the validation patients, with 95% intervals.{self._auc_note}"
        return pd.DataFrame(rows), caption + _describe_recalibration(comparisons)

    def build_roc_figure(self, comparisons: Comparisons) -> FigureArguments:
        panels = [
            ComparisonPanel(format_sample_size(item), ["The model", item.name], [item.rows, item.ranked_rows])
            for item in _select_estimable(comparisons)[:MAX_PANELS]
        ]
        caption = _format_figure_caption("ROC curves", comparisons)
        caption += " They combine all centres." * self.result.is_internal_external
        return plot_comparison_panels(panels, draw_roc_panel), caption

    def build_calibration_figure(self, comparisons: Comparisons) -> FigureArguments:
        panels = _build_risk_panels(comparisons, lambda item: [item.rows, item.comparator_rows])
        caption = _format_figure_caption("Calibration", comparisons) + " Points are quantile groups with 95% intervals."
        return plot_comparison_panels(panels, draw_calibration_panel), caption

    def build_decision_figure(self, comparisons: Comparisons, thresholds: np.ndarray) -> FigureArguments:
        panels = _build_risk_panels(comparisons, lambda item: item.compute_decision_curves(thresholds))
        caption = _format_figure_caption("Decision curves", comparisons) + " The band is the model's 95% interval."
        return plot_comparison_panels(panels, draw_decision_panel), caption

    def report_ensemble(self, finding: ComparisonFinding, is_in_abstract: bool) -> None:
        self.chapter.say(finding, key="results.comparisons")
        if is_in_abstract:
            self.chapter.state("abstract.results", finding.summarize())
        self.chapter.state(
            "comparisons",
            "The regression model was compared with a stacked ensemble.",
            "Paired differences share bootstrap resamples, and are not adjusted for multiple comparisons.",
            f"A difference under {MARGINS} is called slight, and “no important gain” means that the 95% intervals "
            "excluded a gain of either size.",
        )

    def build_ensemble_table(self, comparison: PairedComparison) -> TableArguments:
        table = _tabulate_differences([comparison], "comparator")
        caption = "The stacked ensemble's internally validated performance minus that of the regression model"
        shown = self._format_differences(table, "Difference")
        # The primary model's own performance has one source: the table of performance.
        is_stack_primary = self.chapter.settings.primary == "stack"
        name, heading = ("equation", "Regression model") if is_stack_primary else ("stack", "Stacked ensemble")
        estimates = self._compute_point_estimates(comparison.comparator_rows if is_stack_primary else comparison.rows)
        table = table.join(pd.DataFrame([estimates]).add_prefix(f"{name}_"))
        shown = shown.iloc[:, 1:]
        shown.insert(0, f"{heading}'s own performance", _format_point_estimates(estimates))
        return table, self._format_difference_caption(caption, "the ensemble"), shown

    def _compute_point_estimates(self, rows: pd.DataFrame) -> dict[str, float]:
        scores = Scores({"": rows}, self.result.bootstrap)
        # With centres, the primary model's AUC is a random-effects mean, which one over pairs cannot be compared with.
        metrics = ["brier", "log_loss"] if self.result.is_internal_external else ["auc", "brier", "log_loss"]
        return {metric: float(scores[metric][""].iloc[0]) for metric in metrics}

    def report_sufficient_size(self, predictor_count: int, margin: float) -> None:
        size = pluralize_noun(predictor_count, "predictor")
        sentence = f"With a limit of {size} or more, the estimated loss in AUC was at most {margin:g}."
        self.chapter.say(sentence, key="results.comparisons")

    def build_size_figure(self, table: pd.DataFrame) -> FigureArguments:
        if figure := plot_performance_curve(table, "Maximum number of predictors", is_categorical=True):
            for axis, metric in zip(figure.axes, ("auc", "log_loss"), strict=True):
                axis.set_ylabel(f"Difference in {DIFFERENCE_HEADINGS[metric]}")
        return figure, self._size_caption

    def build_size_table(self, table: pd.DataFrame) -> TableArguments:
        shown = self._format_differences(table, "Difference")
        return table, self._size_caption, shown.set_axis(["Maximum predictors", *shown.columns[1:]], axis=1)

    @property
    def _size_caption(self) -> str:
        return (
            "The regression model's performance under a limit on its predictors, minus that with no limit, with "
            f"simultaneous 95% intervals.{self._auc_note}"
        )

    @property
    def _auc_note(self) -> str:
        return " The AUC compares only patients of the same centre." * self.result.is_internal_external

    def _format_difference_caption(self, opening: str, favoured: str) -> str:
        return f"{opening}, with 95% intervals. {DIRECTIONS} {favoured}.{self._auc_note}"

    def _format_differences(self, table: pd.DataFrame, noun: str) -> pd.DataFrame:
        names = dict(DIFFERENCE_HEADINGS)
        if "net_benefit" in table:
            names["net_benefit"] += f" at {format_percent(self.result.threshold)}"
        headings = {
            f"{metric}{suffix}": f"{noun} in {name}{suffix}"
            for metric, name in names.items()
            for suffix in ("", "_low", "_high")
        }
        return format_table(table.rename(columns=headings))


def _select_estimable(comparisons: Comparisons) -> list[PairedComparison]:
    return [comparison for comparison in comparisons if comparison.is_estimable]


def _tabulate_differences(comparisons: Comparisons, key: str) -> pd.DataFrame:
    rows = [{key: item.name, **flatten_intervals(item.differences.dropna(how="all"))} for item in comparisons]
    return pd.DataFrame(rows) if rows else pd.DataFrame(columns=[key])


def _build_risk_panels(
    comparisons: Comparisons, get_content: Callable[[PairedComparison], Any]
) -> list[ComparisonPanel]:
    return [
        ComparisonPanel(
            format_sample_size(item),
            ["The model", item.name + " (recalibrated)" * item.is_recalibrated],
            get_content(item),
        )
        for item in _select_estimable(comparisons)[:MAX_PANELS]
    ]


def _format_figure_caption(subject: str, comparisons: Comparisons) -> str:
    is_truncated = len(_select_estimable(comparisons)) > MAX_PANELS
    scores = f"the first {MAX_PANELS} existing scores" if is_truncated else "each existing score"
    return f"{subject} of the model and of {scores}, in the validation patients whom both scored."


def _describe_recalibration(comparisons: Comparisons) -> str:
    names = [comparison.name for comparison in _select_estimable(comparisons) if comparison.is_recalibrated]
    return f" Risks for {format_list(names)} were recalibrated in each training set." if names else ""


def _format_point_estimates(estimates: dict[str, float]) -> str:
    first, *others = (f"{DIFFERENCE_HEADINGS[metric]} {format_number(value, 3)}" for metric, value in estimates.items())
    return f"{first}\n{', '.join(others)}"


def _format_test_cell(test: NestedTest) -> str:
    if np.isnan(test.p):
        return "not estimable"
    return f"{format_p_value(test.p)}\nχ² = {test.chi_squared:.1f}, {test.degrees_of_freedom} df"


def _describe_nested_test(test: NestedTest) -> str:
    rule = "the rule D3 (Meng and Rubin, 1992)" if test.method == "likelihood-ratio" else "the rule D1"
    pooling = f", pooled over {test.imputation_count} imputations by {rule}" if test.imputation_count > 1 else ""
    return (
        f"Their association with the outcome was assessed by a {test.method} test of nested unpenalised regression "
        f"models in the whole cohort, adjusted for every predictor that was selected with or without them{pooling}."
    )
