"""The text, tables and figures that report the compendium's stacked ensemble."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from string.templatelib import Template

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from riskbook.cohort.cohort import Cohort
from riskbook.metrics.intervals import Scores
from riskbook.metrics.scores import compute_net_benefit
from riskbook.model_selection.comparisons import tabulate_models
from riskbook.model_selection.result import ValidationResult
from riskbook.models.prediction_notes import format_decisions
from riskbook.models.risk_model import RiskModel
from riskbook.models.sampling import Sample
from riskbook.models.stack import (
    MIN_MISSING_COUNT,
    STACK,
    describe_base_learner,
    fit_stack_weights,
    get_learner_options,
)
from riskbook.models.stored_model import StoredModel
from riskbook.number_format import format_estimate, format_number
from riskbook.plotting.instability import plot_instability
from riskbook.plotting.performance import plot_decision_curves, plot_performance_curve
from riskbook.replication.sentences import get_sampling_unit
from riskbook.reporting.chapter import Chapter
from riskbook.reporting.formatting import format_decision_curves, format_estimates, format_parameters, format_table
from riskbook.reporting.sentences import Estimate, format_list
from riskbook.reporting.verdicts import Finding
from riskbook.text import pluralize_noun

MAX_INLINE_TERMS = 40
# Each encoding of numbers, and the base learner `inputs` that use it.
NUMBER_ENCODINGS = {"as z-scores": {"scaled"}, "as linear splines": {"splines"}, "unchanged": {"filled", "with_gaps"}}


@dataclass(frozen=True)
class RiskModelReport:
    """Reports the compendium's stacked ensemble, in the Results, the Methods, the checklists and the abstract.

    Each `build_` method returns the arguments of `chapter.table` or `chapter.figure` that follow the name.

    Parameters
    ----------
    chapter : Chapter
        From `open_chapter`.
    cohort : Cohort
        The development cohort.
    stack : RiskModel
        The unfitted ensemble.
    """

    chapter: Chapter
    cohort: Cohort
    stack: RiskModel

    @property
    def _learners(self) -> Mapping[str, Mapping[str, object]]:
        return self.stack.members or STACK

    @property
    def _held_out_rule(self) -> str:
        return self.chapter.terms.held_out

    def format_caption(self, subject: str) -> str:
        """Prefix `subject` with the kind of validation."""
        return f"{'Held-out' if self._held_out_rule else 'Nested'} {subject}"

    def _format_learners(self) -> str:
        counts = Counter(map(describe_base_learner, self._learners.values()))
        return format_list(kind if count == 1 else f"{kind} ({count} of them)" for kind, count in counts.items())

    def report_procedure(self) -> None:
        """Show how the weights are fitted, and describe the base learners, their encoding and their imputation."""
        chapter, stack = self.chapter, self.stack
        chapter.source(fit_stack_weights)
        tree_limit = f" and at most {stack.max_trees} trees in any" if stack.max_trees else ""
        selection_bias = (
            "This recipe was chosen on simulated data and on three public cohorts (SNUBH, Duke and a myocardial "
            "infarction cohort), so its performance is slightly optimistic on those."
        )
        chapter.say(
            f"The risk model has {pluralize_noun(len(self._learners), 'base learner')}, with no hyperparameter search "
            "in "
            f"this run{tree_limit}: {self._format_learners()}.",
            f"Each was fitted in {stack.folds} folds, and weighted on the log odds to minimise out-of-fold log loss, "
            "with shrinkage of the non-negative weights toward equality.",
            selection_bias if self._learners == STACK else "",
            key="building",
        )
        inputs = {learner["inputs"] for learner in self._learners.values()}
        encodings = format_list(text for text, input_kinds in NUMBER_ENCODINGS.items() if inputs & input_kinds)
        chapter.state(
            "encoding",
            f"The risk model took numbers {encodings}, and did not itself categorise any.",
            "Any ordered levels were numbered, and any others one-hot encoded.",
        )
        chapter.state("imbalance", "Fitting the risk model neither resampled nor removed any patient.")
        if self.cohort.predictors.isna().any(axis=None):
            chapter.say(*self._describe_missing_data(inputs), key="missing")

    def _describe_missing_data(self, inputs: set[object]) -> list[str]:
        if (method := self.stack.missing_data) == "indicator":
            imputation = (
                "got the median, with a missing indicator for any predictor that was missing in "
                f"{MIN_MISSING_COUNT} or more of the training observations"
            )
            methods = ["took missing values as they were"] * ("with_gaps" in inputs) + [imputation] * (
                inputs != {"with_gaps"}
            )
            return [f"Each base learner of the risk model {' or '.join(methods)}."]
        return [
            "The risk model was fitted to the complete cases."
            if method == "complete_case"
            else "In each training fold of the risk model, missing predictors were multiply imputed by chained equations, "
            "with the outcome, and each base learner was fitted to one imputation.",
            "A scored patient's risk was averaged over draws of their missing values, given their other predictors and "
            "not their outcome.",
        ]

    def report_performance(self, result: ValidationResult, metrics: pd.DataFrame, *findings: Finding) -> None:
        """Report the AUC in `metrics`, then `findings`, then any row limits that the fits reached."""
        chapter, rule, rows = self.chapter, self._held_out_rule, result.rows
        auc = format_estimate(metrics.loc["auc"])
        if rule:
            population = f"In the {len(rows):,} held-out {chapter.terms.unit} with {rule}"
        else:
            population = f"Over {result.outer_folds} outer folds of {len(rows):,} {chapter.terms.unit}"
        chapter.say(
            f"{population}, of whom {rows['outcome'].sum():,} had the event, the risk model had an AUC of {auc}.",
            *findings,
            key="results.risk_model",
        )
        chapter.say(*chapter.fit_store.list_reached_limits(), key="limits")
        chapter.state(
            "performance",
            f"{f'In the patients with {rule}:' if rule else 'Nested'} AUC {auc}; calibration intercept "
            f"{format_estimate(metrics.loc['intercept'])} and slope {format_estimate(metrics.loc['slope'])}.",
        )

    def build_performance_table(self, metrics: pd.DataFrame) -> tuple[pd.DataFrame, str]:
        owner = "the study's" if self.chapter.settings.threshold else "its own"
        subject = f"performance of the risk model, with 95% intervals. Each fit classifies at {owner} threshold."
        return metrics.reset_index(), self.format_caption(subject)

    def build_nested_table(self, metrics: pd.DataFrame) -> tuple[pd.DataFrame, str]:
        caption = f"For comparison, nested folds that mix the patients with {self._held_out_rule} among the rest."
        return metrics.reset_index(), caption

    def report_validation_methods(self, nested: ValidationResult, is_test: np.ndarray) -> None:
        """State the validation design, the metrics and the source of their intervals."""
        chapter, rule, unit = self.chapter, self._held_out_rule, self.chapter.terms.unit
        sample, quoted = Sample.from_cohort(self.cohort), "the nested estimates only"
        if rule:
            quoted = (
                "the results of the same procedure when fitted to the training set and evaluated on the patients with "
                f"{rule}"
            )
            chapter.state("clusters", f"The patients with {rule} were held out, and lead the results.")
        chapter.state(
            "clusters",
            "No model has a random effect for centre.",
            "Results are given by centre only if the centre is among the subgroups.",
        )
        chapter.state(
            "nested",
            f"For internal validation, the whole procedure was repeated within each of {nested.outer_folds} outer "
            "folds of all "
            f"{sample.describe_size(unit)}.",
            f"The stored model was then fitted to everyone, and is quoted with {quoted}.",
        )
        chapter.state(
            "test_size",
            f"The nested estimates rest on {sample.describe_size(unit)}, and the held-out ones on "
            f"{sample[is_test].describe_size(unit)}.",
        )
        chapter.state(
            "measures",
            "We report the AUC (C-statistic) for discrimination; calibration-in-the-large (the intercept), the slope "
            "and a spline curve for calibration; the "
            "Brier score and log loss for overall accuracy; and net benefit for clinical use.",
            f"The 95% intervals come from {nested.resamples:,} resamples of {get_sampling_unit(self.cohort)}s, from "
            "robust standard errors for calibration, or from the binomial distribution for coverage, and hold the "
            "fitted "
            "models fixed.",
            f"Nested intervals were widened {nested.bootstrap.inflation:.2f} times because the folds' errors are "
            "correlated (Nadeau and Bengio, 2003).",
            "Miscalibration was declared only after a likelihood ratio test of the spline or, in nested folds, from "
            "the slope.",
            "The model was first compared with the null model.",
            "Models were compared in pairs on the same resamples.",
        )

    def show_net_benefit_source(self) -> None:
        self.chapter.source(compute_net_benefit)

    def build_net_benefit_figure(self, curves: pd.DataFrame) -> tuple[Figure, str]:
        return plot_decision_curves(curves), self.format_caption("net benefit per patient, with a pointwise 95% band.")

    def build_net_benefit_table(self, curves: pd.DataFrame) -> tuple[pd.DataFrame, str, pd.DataFrame]:
        caption = (
            "Net benefit with 95% intervals. Those for the gain over the better default hold at all thresholds at once."
        )
        return curves, caption, format_decision_curves(curves)

    def describe_subgroups(self, result: ValidationResult) -> str:
        examined = f"Performance and coverage were examined by {format_list(result.subgroups)}."
        return examined if result.subgroups else "No subgroups were examined."

    def build_subgroup_table(self, table: pd.DataFrame) -> tuple[pd.DataFrame, str, pd.DataFrame]:
        caption = self.format_caption("performance and coverage by subgroup, with 95% intervals.")
        return table, caption, format_estimates(table)

    def report_equation(self, odds_ratios: pd.DataFrame) -> None:
        """Show the linear predictor of a table from `summarize_odds_ratios`."""
        (_, intercept), *terms = zip(odds_ratios["term"], odds_ratios["coefficient"], strict=True)
        intercept_text = _format_coefficient(intercept)
        if len(terms) > MAX_INLINE_TERMS:
            self.chapter.say(f"The log odds are {intercept_text} plus the {len(terms)} terms of the table below.")
            return
        products = (
            f" {'−' if value < 0 else '+'} {_format_coefficient(abs(value))} × [{term}]" for term, value in terms
        )
        self.chapter.say(f"log odds = {intercept_text}{''.join(products)}")

    def build_odds_ratio_table(self, odds_ratios: pd.DataFrame) -> tuple[pd.DataFrame, str, pd.DataFrame]:
        shown = format_table(odds_ratios.assign(coefficient=odds_ratios["coefficient"].map(_format_coefficient)))
        return odds_ratios, "The plain logistic model, with 95% intervals for its odds ratios.", shown

    def report_instability(self, finding: Finding | str, refits: pd.DataFrame) -> None:
        row_count = refits["row"].nunique()
        caveat = (
            f"This used a subsample of {row_count:,} {self.chapter.terms.unit}, so it may overstate the full model's "
            "instability."
        )
        self.chapter.say(finding, caveat if row_count < len(self.cohort.outcome) else "", key="results.stability")
        self.chapter.state("nested", f"Instability was measured by {refits['fold'].nunique()} bootstrap refits.")

    def build_instability_figure(self, original: pd.DataFrame, refits: pd.DataFrame) -> tuple[Figure, str]:
        caption = (
            "Instability over bootstrap refits, each applied to the original patients. The dashed lines in the first "
            "panel hold 95% of the risks."
        )
        return plot_instability(original, refits), caption

    def build_learning_curve_figure(self, scores: Scores) -> tuple[Figure | None, str]:
        figure = plot_performance_curve(tabulate_models(scores, ["auc", "log_loss"]), "Training sample size")
        return figure, "Nested performance when the procedure learns from fewer patients, with 95% bands."

    def describe_validation(self) -> str:
        """Return the source of a stored model's performance estimates, for its `judged_by`."""
        return f"the held-out patients with {self._held_out_rule}" if self._held_out_rule else "nested cross-validation"

    def report_stored_model(self, stored: StoredModel) -> None:
        """Report the identity and decision rule of `stored`, and state what it outputs and contains."""
        chapter, rule = self.chapter, stored.rule
        reason = "which the study sets" if rule.fixed else "where its out-of-fold F1 is best"
        chapter.say(
            f"The stored model is {stored.identity}.",
            f"It classifies a risk of {rule.threshold:g} or more as positive, at the threshold {reason}.",
        )
        chapter.state(
            "output",
            f"It gives a risk, a decision at a threshold of {rule.threshold:g}, {reason}, and a prediction set that "
            f"targets {100 * (1 - (rule.alpha or 0)):g}% coverage of each outcome.",
        )
        content = "patient-level data" if stored.description.holds_rows else "no patient-level data"
        chapter.state(
            "specification",
            "Base learners, weights and the plain model are printed.",
            f"The stored model holds {content}.",
        )
        chapter.state("updating", "The risk model was not updated.")

    def build_learner_table(self, fitted: RiskModel) -> tuple[pd.DataFrame, str]:
        table = pd.DataFrame(
            {"model": name, "weight": weight, "settings": format_parameters(get_learner_options(self._learners[name]))}
            for name, weight in fitted.weights_.items()
        )
        intercept = format_number(fitted.stack_.coefficients[0], digits=3)
        return table, (
            f"The base learners and their weights; the intercept is {intercept}. Any lasso's C is divided by the "
            "square root of the sample size, and leaves and learning rates grow past 2,000 observations."
        )

    def tabulate_patient_risks(self, stored: StoredModel, nested: ValidationResult) -> pd.DataFrame:
        """Return each row's risk, decision and prediction set from `stored`, and its out-of-sample `nested_risk`."""
        sample = Sample.from_cohort(self.cohort)
        table = sample.to_predictions_frame().join(format_decisions(stored.score_rows(sample.X)))
        return table.assign(nested_risk=nested.rows.set_index("row")["risk"])

    def describe_overview(self, metrics: pd.DataFrame, outer_folds: int) -> list[str | Template]:
        """Describe the model, its validation and its main `metrics`, for the abstract."""
        learner_count = len(self._learners)
        model = (
            f"A stacked ensemble of {learner_count} models"
            if learner_count > 1
            else f"One model, {self._format_learners()},"
        )
        if self._held_out_rule:
            design = f"fitted to the training set and validated on the patients with {self._held_out_rule}"
        else:
            design = f"internally validated by {outer_folds}-fold nested cross-validation"
        auc, brier = format_estimate(metrics.loc["auc"]), Estimate.from_bounds(metrics.loc["brier"], digits=3)
        return [f"{model} was {design}.", t"Its AUC was {auc} and its Brier score {brier}."]

    def describe_nested_auc(self, metrics: pd.DataFrame) -> str:
        return f"Nested folds that mix all the patients gave an AUC of {format_estimate(metrics.loc['auc'])}."


def _format_coefficient(value: float) -> str:
    return np.format_float_positional(value, precision=4, fractional=False, trim="-").replace("-", "−")
