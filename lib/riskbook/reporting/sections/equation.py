"""The text, tables and files that publish an equation: its provenance, a worked example, and a points score."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np
import pandas as pd

from riskbook.cohort.cohort import Cohort
from riskbook.cohort.formula_evaluation import evaluate_formulas
from riskbook.cohort.missing_labels import format_outcome_name
from riskbook.cohort.transforms import get_raw_name
from riskbook.files import get_package_versions
from riskbook.metrics.decision_rule import DecisionRule
from riskbook.metrics.intervals import Scores
from riskbook.metrics.predictions import get_risk_column
from riskbook.model_selection.result import ValidationResult
from riskbook.model_selection.score_bands import tabulate_score_bands
from riskbook.model_selection.strategies import ValidationStrategy
from riskbook.models.coefficients import tabulate_coefficients
from riskbook.models.complete_cases import mark_complete_rows
from riskbook.models.effect_summary import format_levels, format_term_label
from riskbook.models.equation import RISK, Equation, Predictor
from riskbook.models.equation_export import export_equation
from riskbook.models.equation_model import EquationModel
from riskbook.models.points import PointsCard
from riskbook.models.stored_model import StoredModel
from riskbook.models.terms import round_significant
from riskbook.number_format import format_estimate, format_number, format_percent
from riskbook.plotting.nomogram import MAX_NOMOGRAM_PREDICTORS
from riskbook.reporting import verdicts
from riskbook.reporting.chapter import Chapter
from riskbook.reporting.formatting import NOT_EVALUATED, format_table
from riskbook.reporting.sections.coefficients import describe_coefficients, format_coefficients, tabulate_coding
from riskbook.reporting.sentences import Estimate, describe_difference
from riskbook.text import pluralize_noun

SMOKE_RUN_LIMIT = "It is from a smoke run, which only exercises the code. Its risks are not results."
NOT_VALIDATED_LIMIT = "The model was not externally validated."
MIN_RISK_TABLE_ROWS, MAX_RISK_TABLE_COLUMNS = 12, 6


FORMULA_NOTATION = "A comparison, or missing(), is 1 if true and otherwise 0; ** is a power; and log is natural."


def create_example_patient(equation: Equation, cohort: Cohort) -> pd.DataFrame:
    """Return one synthetic row of `equation.inputs`. Upper and lower quartiles alternate, to exercise every term."""
    columns, patient = cohort.predictors.join(cohort.sources), {}
    for index, name in enumerate(equation.inputs):
        source = get_raw_name(name) if name in equation.derivations else name
        predictor = equation.all_predictors.get(source, Predictor())
        column = columns.get(source, pd.Series(dtype=float))
        value: str | float = np.nan
        if predictor.levels:
            value = predictor.levels[(index + 1) % len(predictor.levels)]
        elif predictor.range:
            quartile = column.quantile(0.25 if index % 2 else 0.75, "nearest")
            value = round_significant(np.clip(quartile, *predictor.range), np.ptp(predictor.range))
        patient[name] = pd.Series([value]).astype(column.dtype)
    return pd.DataFrame(patient, index=[0])


def list_formulas(equation: Equation) -> dict[str, str]:
    """Return the source text of each derived column, each term and the risk, in order of evaluation."""
    derivations = {name: equation.study["derive"][name] for name in equation.derivations}
    return (
        derivations
        | equation.terms
        | {"risk": equation.risk}
        | {get_risk_column(time): text for time, text in equation.risk_at.items()}
    )


def describe_points_cutoff(risks: pd.DataFrame, threshold: float | None) -> str:
    """Return the totals in `risks`, from `PointsCard.tabulate_risks`, that reach `threshold`, or "" without one."""
    if not threshold:
        return ""
    totals, target = risks.loc[risks["risk"] >= threshold, "total"], f"the {format_percent(threshold)} threshold"
    if len(totals) in (0, len(risks)):
        return f"{'Every' if len(totals) else 'No'} score reaches {target}."
    cutoff, direction = (totals.min(), "more") if totals.min() else (totals.max(), "fewer")
    return f"A score of {pluralize_noun(int(cutoff), 'point')} or {direction} reaches {target}."


@dataclass(frozen=True)
class EquationReport:
    """Write the files, tables and text that let others use a fitted equation.

    A `describe_` method returns text. A `report_` method shows it or states it in `chapter`.

    Parameters
    ----------
    chapter : Chapter
        It must declare the settings `budget`, `primary` and `threshold`.
    cohort : Cohort
        The development cohort.
    model : EquationModel
        Fitted to `cohort`.
    strategy : ValidationStrategy
        How the model was validated.
    """

    chapter: Chapter
    cohort: Cohort
    model: EquationModel
    strategy: ValidationStrategy

    def describe_validation_limit(self) -> str:
        """Return the limitation that follows from `strategy`."""
        return NOT_VALIDATED_LIMIT if self.strategy.kind == "nested" else "It needs validation in any new setting."

    def export_equation(
        self, equation: Equation, result: ValidationResult, metrics: pd.DataFrame, limits: Sequence[str]
    ) -> Equation:
        """Return `equation` with no patient's value, and with its provenance, validated `metrics` and `limits`.

        A smoke run, or a `result` that is no better than the null model, adds a limit before the others.
        """
        settings, study = self.chapter.settings, self.cohort.study
        null_comparison = verdicts.compare_with_null_model(result.rows, result.null_rows, result.bootstrap)
        population = study.reporting.get("population", "").rstrip(".")
        fitted = self.strategy.sample
        fitted = fitted[mark_complete_rows(fitted.X)] if self.model.missing_data == "complete_case" else fitted
        provenance = [
            f"Fitted to {fitted.describe_size(self.cohort.unit)}, by riskbook "
            f"{get_package_versions(['riskbook'])['riskbook']}.",
            f"The patients: {population}." if population else "",
            f"It is for use {study.predicted_at}." if study.predicted_at else "",
            f"Validated {self.strategy.description}, its AUC was {format_estimate(metrics.loc['auc'])} and its "
            f"calibration slope {format_estimate(metrics.loc['slope'])}.",
        ]
        is_smoke_run = settings.budget == "smoke"
        return export_equation(
            equation,
            self.cohort,
            smoke_run=is_smoke_run,
            threshold=settings.threshold,
            provenance=list(filter(None, provenance)),
            limits=[
                *([SMOKE_RUN_LIMIT] if is_smoke_run else []),
                *verdicts.summarize_adverse_findings([null_comparison]),
                *limits,
            ],
        )

    @property
    def outcome_name(self) -> str:
        """The event's name for a caption, which may be an author placeholder."""
        return format_outcome_name(self.cohort)

    def build_coefficient_table(self, equation: Equation) -> tuple[pd.DataFrame, str, pd.DataFrame]:
        """Return the table, caption and formatted table of the model's coefficients, under the study's labels."""
        table = tabulate_coefficients(self.model, self.cohort)
        caption = describe_coefficients(self.model, self.cohort) + self.describe_derived_inputs(equation)
        return table, caption, format_coefficients(table)

    def tabulate_coding(self, equation: Equation) -> pd.DataFrame:
        """Return the key to the column name, unit and codes of each predictor in the model."""
        return tabulate_coding(self.model, self.cohort, equation)

    def build_score_table(self, card: PointsCard | None) -> tuple[pd.DataFrame, str, pd.DataFrame | None]:
        """Return the table, caption and formatted table of the patients, events and risks at each score of `card`."""
        if card is None:
            return pd.DataFrame(), "", None
        cohort, table = self.cohort, tabulate_score_bands(card, self.cohort)
        caption = (
            f"{cohort.unit.capitalize()}, events, and predicted and observed risk by score in the development cohort "
            "(apparent calibration). Scores are merged where a count would be under five."
        )
        if cohort.follow_up:
            caption += " Observed risks allow for censoring."
        if cohort.prevalence or cohort.weights is not None:
            caption += " Risks are weighted to the population, and counts are not."
        risks = {
            f"{name.capitalize()} risk": table[name].map("{:.1%}".format, na_action="ignore").fillna(NOT_EVALUATED)
            for name in ("predicted", "observed")
        }
        counts = format_table(table[["score", "n", "events"]]).rename(columns={"n": cohort.unit.capitalize()})
        return table, caption, counts.assign(**risks)

    def tabulate_formulas(self, equation: Equation) -> pd.DataFrame:
        """Return each `term` of `equation` and its `formula`, without those of `tabulate_imputation`."""
        formulas = pd.DataFrame(list_formulas(equation).items(), columns=["term", "formula"])
        return formulas[~formulas["term"].isin(self.model.printer_.format_imputation())].reset_index(drop=True)

    def tabulate_imputation(self) -> pd.DataFrame:
        """Return the formulas that impute missing values, in order of evaluation. There are none with indicators."""
        return pd.DataFrame(self.model.printer_.format_imputation().items(), columns=["term", "formula"])

    def describe_formulas(self, equation: Equation) -> str:
        """Return the caption of `tabulate_formulas`."""
        imputation = " With no value missing, every m, and u and v, are 0." if equation.imputes_missing_values else ""
        return (
            f"The regression model for {self.outcome_name} as formulas for software, in the data set's column names. "
            f"{FORMULA_NOTATION}{imputation}"
        )

    def describe_derived_inputs(self, equation: Equation) -> str:
        """Return a footnote for each predictor that a formula replaces under the same name."""
        formulas = list_formulas(equation)
        return "".join(
            f" * Enter {name} as {formulas.get(name, 'the study derived it')}."
            for name in filter(self.cohort.study.is_self_derived, equation.used)
        )

    def _format_value(self, name: str, value: str | float) -> str:
        text = f"{value:.6g}" if isinstance(value, float) else value
        return "not recorded" if pd.isna(value) else format_levels(self.cohort, self.cohort.study, name, text)

    def report_worked_example(self, equation: Equation) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Report a synthetic patient's risk. Return the table of their values and terms, and its formatted copy."""
        patient, linear_name = create_example_patient(equation, self.cohort), self.model.printer_.linear_name
        values = dict(patient.items()) | evaluate_formulas(equation.derivations | equation.formulas, patient)
        term_names, predictor_count = self.model.printer_.get_names("f"), len(self.model.predictors_)
        terms = dict(zip(self.model.predictors_, term_names[:predictor_count], strict=True))
        rows: list[list[Any]] = []
        for name in dict.fromkeys([*terms, *equation.inputs]):
            label, column, term = self.cohort.get_label(name), name, terms.get(name)
            if name in equation.derivations and name in patient:
                rows.append([f"{name}, as entered", name, self._format_value(name, patient[name][0]), None, None])
                label, column = f"{label}, after its formula", ""
            contribution = values[term][0] if term else None
            rows.append([label, column, self._format_value(name, values[name][0]), term, contribution])
        for effect, term in zip(self.model.interaction_effects, term_names[predictor_count:], strict=True):
            rows.append([format_term_label(self.cohort, effect), "", "", term, values[term][0]])
        total, risk = values[linear_name][0], values[RISK][0]
        interval = equation.predict_interval(
            patient.assign(**{name: values[name] for name in equation.derivations})
        ).iloc[0]
        rows += [["Linear predictor", "", "", linear_name, total], ["Predicted risk", "", "", "risk", risk]]
        self.chapter.say(
            f"For the hypothetical patient the linear predictor is {format_number(total, digits=4)}, which gives a risk of "
            f"{risk:.2%} (95% interval {interval['low']:.1%} to {interval['high']:.1%})."
        )
        table = pd.DataFrame(rows, columns=["predictor", "column", "value", "term", "result"])
        return table, format_table(table, digits=4)

    def report_omitted_nomogram(self) -> None:
        """Explain the absence of a nomogram, if the model has too many predictors for one."""
        if (predictor_count := len(self.model.predictors_)) > MAX_NOMOGRAM_PREDICTORS:
            self.chapter.say(
                f"A nomogram of {predictor_count} predictors could not be read, so none is drawn. `max_predictors` "
                "gives a shorter model."
            )

    def report_points_card(
        self, card: PointsCard, result: ValidationResult, metrics: pd.DataFrame, equation_result: ValidationResult
    ) -> None:
        """Report the `metrics` of a fitted `card`, and the paired difference in AUC between the two results."""
        aucs = Scores({"card": result.rows, "equation": equation_result.rows}, result.bootstrap)["auc"]
        self.chapter.say(
            f"The points score has {pluralize_noun(len(card.items_), 'item')}.",
            f"Its AUC was {format_estimate(metrics.loc['auc'])}, and its calibration slope "
            f"{format_estimate(metrics.loc['slope'])}.",
            describe_difference(
                aucs["card"] - aucs["equation"], "The AUC", "for the score", "for the regression model"
            ),
            describe_points_cutoff(card.tabulate_risks(), self.chapter.settings.threshold),
            key="results.points",
        )
        auc = Estimate.from_bounds(metrics.loc["auc"])
        self.chapter.state("abstract.results", t"A points score had an AUC of {auc}.")
        self.chapter.state(
            "building",
            "The regression model was also categorised and rounded into a points score, and validated in the same way.",
            "The score has no interaction." if self.model.interactions else "",
        )

    def format_risk_table(self, risks: pd.DataFrame) -> pd.DataFrame:
        """Wrap `PointsCard.tabulate_risks()` into columns that fit on a card."""
        cells = pd.Series([f"{total}: {risk:.1%}" for total, risk in risks.itertuples(index=False)])
        row_count = max(MIN_RISK_TABLE_ROWS, ceil(len(cells) / MAX_RISK_TABLE_COLUMNS))
        columns = {
            f"Points ({start} to {min(start + row_count, len(cells)) - 1}): risk": cells[
                start : start + row_count
            ].reset_index(drop=True)
            for start in range(0, len(cells), row_count)
        }
        return pd.DataFrame(columns).fillna("")

    def store_model(self, fitted: Any, metrics: pd.DataFrame) -> StoredModel:
        """Store `fitted`, an exported equation or a fitted estimator, for `riskbook predict` and `riskbook validate`."""
        cohort, strategy, rule = self.cohort, self.strategy, DecisionRule(threshold=self.chapter.settings.threshold)
        stored = StoredModel.from_cohort(
            "risk_model", fitted, strategy.sample, rule, cohort.study, cohort, metrics, strategy.description
        )
        self.chapter.store_model(stored)
        return stored

    def describe_output(self) -> str:
        """Return the sentence on whether the model gives a decision with each risk."""
        if threshold := self.chapter.settings.threshold:
            return f"The model gives a risk, and a decision at the study's threshold of {format_percent(threshold)}."
        return "The model gives a risk and no decision, since no clinical threshold was set."

    def report_availability(self) -> None:
        """Report the forms in which the model is published, and state how they score new patients."""
        self.chapter.say(
            "The regression model is given in full with a worked example, and as a file and an offline "
            "calculator, which contain no patient-level data.",
            "The stacked ensemble cannot be printed, and is stored with the run."
            if self.chapter.settings.primary == "stack"
            else "",
            key="results.using",
        )
        self.chapter.state(
            "output",
            "Each risk from the regression model has a 95% interval, which allows for estimation, for the predictors "
            "that were eliminated and for any imputed values (Riley et al., 2025).",
        )
        self.chapter.state("specification", "The regression model is given in full.")
        self.chapter.state(
            "computing", "Risks were computed from the published formulas or the stored ensemble, as for new patients."
        )
        self.chapter.state(
            "poor_input",
            "In use, unreadable values are rejected.",
            "Missing values, unseen levels and values beyond the training range are flagged, and an unseen level is "
            "treated as missing.",
        )
