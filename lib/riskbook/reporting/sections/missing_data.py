"""The text and tables on missing predictors: the method, its sensitivity analysis, and each absent predictor's cost."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from riskbook.cohort.cohort import Cohort
from riskbook.cohort.disclosure import count_patients
from riskbook.limits import MIN_REPORTABLE_COUNT
from riskbook.metrics.intervals import Scores
from riskbook.metrics.tables import flatten_intervals
from riskbook.model_selection.result import ValidationResult
from riskbook.models.chained_imputation import SWEEP_COUNT
from riskbook.models.complete_cases import MIN_COMPLETE_CASES, has_enough_complete_cases, mark_complete_rows
from riskbook.models.equation_model import EquationModel
from riskbook.number_format import format_estimate
from riskbook.reporting.chapter import Chapter
from riskbook.reporting.sentences import describe_difference, format_truncated_list

METHOD_NAMES = {
    "multiple_imputation": "multiple imputation",
    "indicator": "missing indicators",
    "complete_case": "complete-case analysis",
}
COMPARED_METRICS = ["auc", "log_loss", "observed_over_expected", "slope"]
MIN_RECORDED_PROPORTION = 0.1  # below which a predictor is reported as almost absent from a centre
MAX_ABSENT_PREDICTORS = 3


def describe_missing_data_method(model: EquationModel, cohort: Cohort) -> list[str]:
    """Return the Methods' sentences on how the regression model handles missing predictors."""
    is_complete = mark_complete_rows(cohort.predictors)
    if model.missing_data == "indicator":
        return [
            "In the regression model, a missing value took the mean contribution of its predictor, plus a missing "
            "indicator's coefficient where five or more patients lacked that predictor.",
            "The same rule applies in validation and in use.",
        ]
    at_use = (
        "In validation and in use, a missing predictor's contribution is imputed from the patient's other predictors "
        "by the formulas in the supplement, without the outcome, and the risk is averaged over its uncertainty "
        "(Sisk et al., 2023)."
    )
    if is_complete.all():
        return [at_use]
    if model.missing_data == "complete_case":
        return [
            f"The models were fitted to the {is_complete.sum():,} {cohort.unit} with every candidate predictor.",
            at_use,
        ]
    outcome = "the outcome"
    if cohort.follow_up:
        outcome = "the event status and the Nelson–Aalen cumulative hazard (White and Royston, 2009)"
    return [
        f"Missing predictors were assumed to be missing at random, and were imputed {model.imputations} times by chained "
        f"equations with up to {SWEEP_COUNT} iterations, from the other candidates and {outcome}.",
        "Continuous and binary predictors were imputed by predictive mean matching, and other categories by discriminant "
        "analysis.",
        "Imputation was repeated within each training set.",
        "" if cohort.centre is None or cohort.study.centre in cohort.predictors else "It did not use the centre.",
        "One regression was fitted to the stacked imputations, with intervals by Rubin's rules (Rubin, 1987).",
        at_use,
    ]


def _format_row_count(cohort: Cohort, is_counted: np.ndarray) -> str:
    """Count the rows of the mask `is_counted`, unless they belong to too few patients to report."""
    if 0 < count_patients(cohort.patient[is_counted]) < MIN_REPORTABLE_COUNT:
        return f"fewer than {MIN_REPORTABLE_COUNT} patients"
    return f"{is_counted.sum():,} {cohort.unit}"


def describe_absence_by_centre(cohort: Cohort, names: Iterable[str]) -> list[str]:
    """Return a sentence for each of the first few predictors `names` that some centres almost never recorded."""
    if cohort.centre is None:
        return []
    sentences = []
    for name in names:
        is_recorded = cohort.predictors[name].notna()
        proportions = is_recorded.groupby(cohort.centre, observed=True).mean()
        centres = [
            centre
            for centre in proportions.index[proportions < MIN_RECORDED_PROPORTION]
            if count_patients(cohort.patient[(cohort.centre == centre).to_numpy()]) >= MIN_REPORTABLE_COUNT
        ]
        if centres:
            is_in_centres = cohort.centre.isin(centres).to_numpy()
            sentences.append(
                f"{cohort.get_prose_label(name)} was almost always missing in {len(centres)} of {len(proportions)} "
                f"centres ({format_truncated_list(centres, words=12)}), where it was recorded for "
                f"{_format_row_count(cohort, is_in_centres & is_recorded.to_numpy())} of {is_in_centres.sum():,}."
            )
    omitted_count = len(sentences) - MAX_ABSENT_PREDICTORS
    if omitted_count > 1:
        remainder = f"Another {omitted_count} of the model's predictors were almost always missing in some centre."
        return [*sentences[:MAX_ABSENT_PREDICTORS], remainder]
    return sentences


def describe_too_few_complete_cases(cohort: Cohort, is_internal_external: bool) -> str:
    """Return the number of complete rows, and the reason that a complete-case analysis cannot be validated."""
    is_complete, concentration = mark_complete_rows(cohort.predictors), ""
    if is_internal_external and cohort.centre is not None and has_enough_complete_cases(cohort.outcome, is_complete):
        centre = cohort.centre[is_complete].value_counts().idxmax()
        is_elsewhere = is_complete & (cohort.centre != centre).to_numpy()
        if not has_enough_complete_cases(cohort.outcome, is_elsewhere):
            concentration = f", including {_format_row_count(cohort, is_elsewhere)} outside {centre}"
    training_set = "the training set without that centre" if concentration else "at least one training set"
    return (
        f"Every candidate predictor was recorded for {_format_row_count(cohort, is_complete)}{concentration}. A "
        f"complete-case analysis was not validated, because {training_set} had under {MIN_COMPLETE_CASES} complete "
        "cases with, or without, the event."
    )


def report_missing_data_sensitivity(
    chapter: Chapter, results: Mapping[str, ValidationResult], cohort: Cohort
) -> pd.DataFrame:
    """Report how the method for missing predictors changes validated performance, and return its table.

    Parameters
    ----------
    chapter : Chapter
        It must declare the setting `missing_data`.
    results : mapping
        The primary model's result for each value of `missing_data`, or nothing if no predictor is missing.
    cohort : Cohort
        The development cohort.
    """
    if not results:
        return pd.DataFrame()
    primary = chapter.settings.missing_data
    others, reference = [method for method in results if method != primary], results[primary]
    loss = Scores({method: result.rows for method, result in results.items()}, reference.bootstrap)["log_loss"]
    chapter.say(
        *(
            describe_difference(
                loss[method] - loss[primary],
                "Log loss",
                f"with {METHOD_NAMES[method]}",
                f"with {METHOD_NAMES[primary]}",
            )
            for method in others
        ),
        "" if "complete_case" in results else describe_too_few_complete_cases(cohort, reference.is_internal_external),
        key="results.missing_data",
    )
    if not reference.is_internal_external and loss["indicator"].iloc[0] < loss["multiple_imputation"].iloc[0]:
        chapter.say(
            "This validation can favour missing indicators, because its training and test patients share one way of "
            "recording data: an indicator learns who was not measured here, which need not hold in another hospital or "
            "once the model is in use.",
            key="results.missing_data",
        )
    chapter.state(
        "missing",
        "As a sensitivity analysis, development and validation were repeated with other methods for missing values.",
    )
    rows = [
        {
            "method": METHOD_NAMES[method].capitalize(),
            **flatten_intervals(result.compute_metrics().loc[COMPARED_METRICS]),
        }
        for method, result in results.items()
    ]
    return pd.DataFrame(rows)


def report_absent_predictors(chapter: Chapter, costs: pd.DataFrame) -> pd.DataFrame:
    """Report the predictor whose absence lowers the AUC most. Return the change in each metric when each is absent.

    Parameters
    ----------
    chapter : Chapter
        From `open_chapter`.
    costs : DataFrame
        From `compute_gains`, with each absent `predictor`.
    """
    changes = costs[["predictor"]].assign(
        **{
            f"{metric}{suffix}": 0 - costs[f"{metric}{opposite}"]
            for metric in ("auc", "log_loss")
            for suffix, opposite in {"": "", "_low": "_high", "_high": "_low"}.items()
        }
    )
    if changes["auc"].notna().any():
        worst = changes.loc[changes["auc"].idxmin()]
        change = pd.Series({"estimate": worst["auc"], "low": worst["auc_low"], "high": worst["auc_high"]})
        chapter.say(
            f"With one predictor missing for every patient, the regression model's AUC was lowest without "
            f"{worst['predictor']}: a change of {format_estimate(change, 3, signed=True)}.",
            key="results.using",
        )
    return changes
