"""The sentences and display tables that describe an external validation cohort."""

from dataclasses import dataclass

import pandas as pd

from riskbook.checks.input_validation import mark_unfamiliar_values
from riskbook.metrics.predictions import as_predictions
from riskbook.metrics.scores import compute_event_rate, count_patients_by_outcome
from riskbook.model_selection.external_validation import ExternalCohort
from riskbook.model_selection.overlap import Overlap
from riskbook.model_selection.result import ValidationResult
from riskbook.models.prediction_notes import format_decisions
from riskbook.models.stored_model import StoredModel
from riskbook.number_format import format_percent
from riskbook.reporting.case_mix import EXTERNAL_SUMMARY_HEADING
from riskbook.reporting.chapter import Chapter
from riskbook.reporting.formatting import format_table
from riskbook.reporting.sections.cohort_audit import (
    BINARY_OUTCOME,
    describe_competing_count,
    describe_competing_event,
    describe_delayed_entry,
    describe_missing_outcomes,
)
from riskbook.reporting.sections.validation import describe_small_class, format_duration
from riskbook.reporting.sentences import format_list, format_truncated_list
from riskbook.runner.subjects import Validation
from riskbook.text import join_messages, pluralize_noun, quote_names

_METRIC_NAMES = {"observed_over_expected": "the O/E ratio", "slope": "the calibration slope", "auc": "the AUC"}


@dataclass(frozen=True)
class ExternalCohortReport:
    """The text and display tables on an external cohort's participants, case mix, size and sources of bias.

    A `report_` method writes to `chapter`, and a `describe_` method returns its text.

    Parameters
    ----------
    chapter : Chapter
        From `open_chapter`.
    request : Validation
        The chapter's "study": the arguments of `riskbook validate`.
    model : StoredModel
        The model that is validated.
    cohort : ExternalCohort
        From `read_external_cohort`.
    overlap : Overlap
        From `find_overlap`.
    result : ValidationResult
        From `validate_external_cohort`.
    """

    chapter: Chapter
    request: Validation
    model: StoredModel
    cohort: ExternalCohort
    overlap: Overlap
    result: ValidationResult

    @property
    def _unit(self) -> str:
        """The plural noun for the cohort's rows."""
        sample = self.cohort.sample
        return "patients" if len(set(sample.patient)) == len(sample) else "observations"

    def tabulate_predictions(self) -> pd.DataFrame:
        """Return each row's id or row number, risk, any decision, and outcome."""
        table = format_decisions(self.result.rows).assign(outcome=self.cohort.sample.y)
        table.insert(0, "id" if self.cohort.ids.name else "row", self.cohort.ids)
        return table

    def report_participants(self) -> None:
        """Show the cohort's size, and state how its rows were selected."""
        chapter, cohort, sample = self.chapter, self.cohort, self.cohort.sample
        event_rate = "" if cohort.follow_up else f" ({sample.y.mean():.1%})"
        centres = "" if cohort.centre is None else f", in {cohort.centre.nunique()} centres"
        size = f"The cohort has {sample.describe_size(self._unit)}{event_rate}{centres}."
        selection = f"Of {pluralize_noun(cohort.flow[0][1], 'record')}, {len(sample):,} were analysed."
        if cohort.flow[0][1] == len(sample):
            selection = f"All {len(sample):,} {self._unit} were analysed."
        weighting = self.describe_weighting() if cohort.prevalence or cohort.weights is not None else ""
        chapter.say(size, key="results.cohort")
        chapter.state("abstract.cohort", size, weighting)
        chapter.state("rows", selection, weighting, describe_delayed_entry(cohort.follow_up))
        competing_count = describe_competing_count(cohort.follow_up, cohort.competing_name)
        chapter.state("flow", selection, sample.describe_outcomes(self._unit), competing_count)
        if not cohort.ids.name:
            repeats = "The table has no id, so each row was taken for a different patient."
        elif (patient_count := len(set(sample.patient))) == len(sample):
            repeats = "Each patient contributed one record."
        else:
            repeats = f"They belong to {pluralize_noun(patient_count, 'patient')}, and intervals allow for clustering."
        chapter.state("repeats", repeats)
        if not cohort.follow_up:
            chapter.state("no_time", BINARY_OUTCOME)

    def report_input_checks(self) -> None:
        """Show what was changed or flagged when the table was read."""
        cohort, accepted, notes = self.cohort, self.request.accepted, list(self.cohort.changes)
        if coded_columns := list(cohort.missing_code_counts.index[cohort.missing_code_counts > 0]):
            notes.append(
                f"Codes for unknown, such as 999, were read as missing values in {quote_names(coded_columns)}."
            )
        if row_count := int(mark_unfamiliar_values(cohort.sample.X, self.model.schema.predictors).any(axis=1).sum()):
            notes.append(f"{pluralize_noun(row_count, 'row')} had a value outside the development range.")
        if columns := cohort.unchecked_columns:
            notes.append(f"Eligibility could not be checked on {format_list(columns)}, which are absent.")
        notes += [
            f"The model's study has `{key_name}`, but this table lacks that column and was analysed without it."
            for key_name in cohort.unavailable_keys
        ]
        exceptions = f", except for {quote_names(accepted)}" if accepted else ""
        self.chapter.state(
            "checks", f"Predictors were checked against whatever ranges and levels the model records{exceptions}."
        )
        self.chapter.say(*notes, key="checks")

    def report_model(self) -> None:
        """State the title, the aim, and the model's outcome and predictors."""
        metadata, follow_up, overlap = self.model.description, self.cohort.follow_up, self.overlap
        event = metadata.predicts + (f" within {follow_up.horizon}" if follow_up else "")
        labels = [column.label for column in self.model.schema.predictors.values()]
        aim = f"To externally validate a model for {event}."
        if overlap.independence == "overlapping":
            aim = f"To validate a model for {event}, in a cohort that overlaps its development data."
        elif overlap.independence == "independent" and overlap.is_exact:
            aim = f"To validate a model for {event}, in other patients from its development table."
        scoring = (
            f"Each patient's risk was computed by the stored {'equation' if metadata.equation else 'estimator'}, with "
            "its original coding of the predictors"
            f"{'' if self.model.rule.threshold is None else ', and classified by its decision threshold'}."
        )
        statements = {
            "title": f"The title is “{self.request.title}”.",
            "abstract.aim": aim,
            "abstract.methods": f"The model uses {format_truncated_list(labels, words=25)}.",
            "outcome": f"The event was “{event}”. {describe_competing_event(self.cohort.competing_name)}".rstrip(),
            "predictors": f"Its predictors are {format_truncated_list(labels, words=80)}.",
            **dict.fromkeys(["encoding", "output", "computing"], scoring),
            "poor_input": "Unreadable values are rejected, and those outside the development range flagged.",
            "gaps_scored": self.describe_missing_values(),
        }
        for key, sentence in statements.items():
            self.chapter.state(key, sentence)
        _, origin = self.describe_model()
        self.chapter.state("developed_elsewhere", "Not assessed: this run did not develop the model.", origin)

    def describe_model(self) -> tuple[str, str]:
        """Return a sentence that identifies the model, and one on its origin."""
        model, schema = self.model, self.model.schema
        kind = "an estimator without an equation"
        if model.description.equation:
            kind = f"a {'proportional hazards' if model.description.horizon else 'logistic'} regression model"
        return (
            f"The model, “{model.description.title}” ({self.request.name} {model.identity}), was applied unchanged.",
            f"It is {kind}, fitted to {schema.rows:,} observations with {schema.events:,} events."
            if schema.rows
            else "It came as an equation file.",
        )

    def describe_missing_values(self) -> str:
        if row_count := int(self.cohort.sample.X.isna().any(axis=1).sum()):
            return f"Of the {self._unit}, {row_count:,} had a missing predictor, which the model's own method handled."
        return "No predictor had missing values."

    def describe_weighting(self) -> str:
        if prevalence := self.cohort.prevalence:
            return f"Cases and controls were weighted to a prevalence of {format_percent(prevalence)}."
        if self.cohort.weights is not None:
            return "Each patient was weighted by its sampling weight."
        return "Class imbalance was not corrected."

    def describe_differences(self, case_mix: pd.DataFrame, min_difference: float) -> str:
        """Name the predictors whose absolute standardised difference exceeds `min_difference`, if it is known."""
        if not self.model.schema.rows:
            return ""
        predictors = case_mix.loc[case_mix["standardised_difference"].abs() > min_difference, "predictor"].unique()
        return f"Predictors that differ by more than {min_difference} standard deviations: {format_list(predictors)}."

    def report_case_mix(self, differences: str) -> None:
        """Show `differences`, from `describe_differences`, and the quartiles of the predicted risk."""
        low, median, high = map(format_percent, self.result.rows["risk"].quantile([0.25, 0.5, 0.75]))
        quartiles = f"The median predicted risk was {median}, with quartiles of {low} and {high}."
        self.chapter.say(differences, quartiles, key="results.cohort")
        if not self.model.schema.rows:
            self.chapter.say(
                "The equation file does not describe its cohort, so compare these patients with those in its publication."
            )

    def append_outcome_rows(self, case_mix: pd.DataFrame) -> pd.DataFrame:
        """Return `case_mix` with rows for the number of events and, under follow-up, the risk and median follow-up."""
        schema, sample, follow_up = self.model.schema, self.cohort.sample, self.cohort.follow_up
        event_counts = (f"{schema.events:,} of {schema.rows:,}", f"{int(sample.y.sum()):,} of {len(sample):,}")
        rows = [("Outcome", "events", *event_counts)]
        if follow_up:
            stored_risk, median_time = self.model.description.population_rate, self.result.compute_median_follow_up()
            development_risk = "not recorded" if stored_risk is None else f"{stored_risk:.1%}"
            median = "not reached" if pd.isna(median_time) else format_duration(median_time, follow_up.horizon)
            rows += [
                (
                    "Outcome",
                    f"risk at {follow_up.horizon}",
                    development_risk,
                    f"{compute_event_rate(self.result.rows):.1%}",
                ),
                ("Follow-up", "median", "not recorded", median),
            ]
        table = pd.DataFrame(rows, columns=["predictor", "level", "development", "external"])
        if not schema.rows:
            labels = table["predictor"] + ", " + table["level"]
            table = pd.DataFrame({"predictor": labels, EXTERNAL_SUMMARY_HEADING: table["external"]})
        text_columns = case_mix.columns.drop("standardised_difference", errors="ignore")
        return pd.concat([case_mix, table], ignore_index=True).fillna(dict.fromkeys(text_columns, ""))

    def format_case_mix(self, case_mix: pd.DataFrame) -> tuple[str, pd.DataFrame]:
        """Return the caption and the display table of `case_mix`."""
        scope = "both cohorts" if self.model.schema.rows else "this cohort, beside what the equation file says of them"
        return f"The predictors and the outcome in {scope}.", format_table(case_mix, digits=2)

    def format_sample_sizes(self, sizes: pd.DataFrame) -> tuple[str, pd.DataFrame]:
        """Return the caption and the display table of `sizes`."""
        table = sizes.assign(patients_needed=sizes["patients_needed"].map("{:,.0f}".format))
        return "The patients needed for a 95% interval of each width.", format_table(table, digits=1)

    def describe_sample_size(self, sizes: pd.DataFrame) -> list[str]:
        """Compare the cohort's size with the `patients_needed` for each `metric` of `sizes`."""
        basis, method = "with a known outcome (Riley et al., 2021)", ""
        if as_predictions(self.result.rows).has_weighted_case_mix:
            basis = "under this cohort's design"
            method = "Each size was extrapolated from the width of this cohort's own interval."
        elif self.cohort.follow_up:
            basis = "with this cohort's censoring (Riley et al., 2022)"
            method = (
                "The size for the calibration slope was simulated, with pseudo-values on the complementary log-log "
                "scale. The other sizes are those for a binary outcome (Riley et al., 2021), times the variance "
                "inflation from the censoring weights."
            )
        imprecise_metrics = _list_imprecise_metrics(sizes)
        return [
            f"Precise estimates would take {sizes['patients_needed'].max():,.0f} patients {basis}, and the cohort has "
            f"{self.result.rows['patient'].nunique():,}.",
            f"That is too few for {format_list(imprecise_metrics)}." if imprecise_metrics else "That is enough.",
            method,
        ]

    def report_imprecision(self, sizes: pd.DataFrame, min_class_size: int) -> None:
        """State the model's own cautions, and then one if an outcome class or the whole cohort is too small."""
        caution = ""
        if min(count_patients_by_outcome(self.result.rows)) < min_class_size:
            caution = describe_small_class(self.result)
        elif imprecise_metrics := _list_imprecise_metrics(sizes):
            caution = f"The cohort is too small to be precise about {format_list(imprecise_metrics)}."
        self.chapter.state("cautions", *self.request.cautions, caution)
        self.chapter.state(
            "abstract.limitations",
            "warnings on the model's development" if self.request.cautions else "",
            "imprecise estimates" if caution else "",
        )

    def report_bias(self, has_many_missing_outcomes: bool, has_many_unscored: bool) -> list[str]:
        """Show the sources of bias, and state each as a caution. Return the warnings for summary.json."""
        cohort, model, limitations, cautions = self.cohort, self.model, [], []
        if shifts := model.describe_missingness_shifts(cohort.sample.X):
            limitations.append(
                f"{join_messages(list(shifts.values()))} That alone can make the risks run high or low here."
            )
            cautions.append(
                "Missingness was associated with the outcome in development, and its frequency differs here."
            )
        if has_many_missing_outcomes:
            limitations.append(
                f"The outcome is missing for {cohort.missing_outcome_count:,} {self._unit} "
                f"({cohort.missing_outcome_proportion:.0%}), which were left out. If they differ from the rest, as "
                "when follow-up ended early, the event rate and the calibration here are biased, so no recalibration "
                "is recommended or stored."
            )
            cautions.append(describe_missing_outcomes(cohort.missing_outcome_proportion))
        if has_many_unscored:
            limitations.append(f"The model could not score {cohort.unscored_proportion:.0%} of the {self._unit}.")
            cautions.append(limitations[-1])
        overlap = _describe_overlap(self.overlap, len(cohort.sample))
        self.chapter.say(*limitations, overlap)
        phrases = {
            "overlap with the development data": self.overlap.independence == "overlapping",
            "missing outcomes": has_many_missing_outcomes,
            "missing predictors": has_many_unscored or bool(shifts),
            "unknown overlap with the development data": self.overlap.independence == "unknown",
        }
        self.chapter.state("abstract.limitations", *(phrase for phrase, applies in phrases.items() if applies))
        self.chapter.state("one_table", overlap)
        self.chapter.state("cautions", *cautions, "" if self.overlap.independence == "independent" else overlap)
        warnings = [*self.request.cautions, *limitations, *([overlap] if self.overlap.row_count else [])]
        if self.request.accepted:
            warnings.append(f"The checks on {quote_names(self.request.accepted)} were waived with --accept.")
        return warnings


def _list_imprecise_metrics(sizes: pd.DataFrame) -> list[str]:
    return [_METRIC_NAMES[metric] for metric in sizes.loc[sizes["enough"] == "no", "metric"]]


def _describe_overlap(overlap: Overlap, row_count: int) -> str:
    if overlap.row_count is None:
        return "Whether any of these patients were in development could not be checked."
    if not overlap.row_count:
        return (
            "These rows are from the model's development table, and none was used in development."
            if overlap.is_exact
            else "Beyond chance, no row equals a development row in every predictor."
        )
    evidence = (
        "are of the patients that the model was made from, so"
        if overlap.is_exact
        else "equal a development row in every predictor. If they are the same patients,"
    )
    return (
        f"{overlap.row_count:,} of these {row_count:,} rows {evidence} this is not an external validation, and its "
        "estimates are optimistic."
    )
