"""The text on a model's validation: follow-up, performance, risk groups, the conclusion and the methods."""

from collections.abc import Sequence
from dataclasses import replace
from string.templatelib import Template

import numpy as np
import pandas as pd

from riskbook.cohort.follow_up import Horizon
from riskbook.metrics.censoring import get_observed_times
from riskbook.metrics.predictions import as_predictions
from riskbook.metrics.risk_sets import MIN_RISK_SET_SIZE
from riskbook.metrics.scores import count_patients_by_outcome
from riskbook.model_selection.result import ValidationResult
from riskbook.number_format import format_estimate, format_number, format_percent
from riskbook.reporting.findings import Finding
from riskbook.reporting.margins import MARGINS_STATEMENT
from riskbook.reporting.page import Page
from riskbook.reporting.sentences import Estimate, format_list
from riskbook.reporting.verdicts import assess_risk_sets
from riskbook.text import pluralize_noun

_INDEPENDENCE_STATEMENTS = {
    "independent": "Every estimate comes from patients that the scoring model was not fitted to.",
    "overlapping": "Some or all of these patients match development data, so the estimates may be apparent "
    "performance, which is optimistic.",
    "unknown": "Whether the model was fitted to any of these patients could not be checked.",
}


def _format_competing_event(result: ValidationResult, article: str = "a") -> str:
    return f"{article} competing event{f' ({result.competing_name})' if result.competing_name else ''}"


def _describe_entry_methods(result: ValidationResult) -> list[str]:
    if not as_predictions(result.rows).has_delayed_entry:
        return []
    return [
        "Patients were at risk only after their entry (left truncation). The weights also included the inverse "
        "probability of having entered (Geskus, 2011), so all measures refer to the population at time 0, on the "
        "assumption that entry is independent of the predictors and the outcome.",
        f"Any risk set of under {MIN_RISK_SET_SIZE} patients before the last entry counted as that size.",
        "The intervals allow for the estimation of these weights.",
    ]


def format_duration(time: float, horizon: Horizon) -> str:
    """Format `time` to three significant figures, in the unit of `horizon`."""
    return str(replace(horizon, time=float(f"{time:.3g}")))


def report_follow_up(chapter: Page, result: ValidationResult, median_time: float, observed_risk: pd.Series) -> None:
    """Report the length of follow-up and the patients' status at the horizon, and state the censoring methods.

    Parameters
    ----------
    chapter : Chapter
        The chapter to write to.
    result : ValidationResult
        Predictions of a time-to-event outcome.
    median_time : float
        The result of `result.compute_median_follow_up`.
    observed_risk : Series
        The result of `result.compute_observed_risk`.
    """
    assert result.follow_up is not None
    rows, horizon, competing_count = result.rows, result.follow_up.horizon, int(result.rows["competing"].sum())
    predictions, observed_time = as_predictions(rows), get_observed_times(rows)
    late_count = np.isinf(observed_time).sum()
    event_free_count = ((observed_time == horizon.time) & ~rows[["outcome", "competing", "censored"]].any(axis=1)).sum()
    risk, low, high = (f"{observed_risk[name]:.1%}" for name in ("estimate", "low", "high"))
    measure, estimator = ("cumulative incidence", "Aalen–Johansen") if competing_count else ("risk", "Kaplan–Meier")
    chapter.report_finding(
        "Most patients were followed until an event."
        if np.isnan(median_time)
        else f"Median follow-up was {format_duration(median_time, horizon)}.",
        f"Entry was delayed for {pluralize_noun(int((rows['entry'] > 0).sum()), 'patient')}."
        if predictions.has_delayed_entry
        else "",
        f"By {horizon}, {rows['outcome'].sum():,} of the {len(rows):,} evaluated had the event,",
        f"{competing_count:,} had {_format_competing_event(result)}," if competing_count else "",
        f"{late_count:,} had not yet entered," if late_count else "",
        f"{rows['censored'].sum():,} had been censored, and {event_free_count:,} were event-free.",
        f"The {'weighted ' * predictions.has_sampling_weights}{measure} by then was {risk} (95% CI {low} to {high}).",
        assess_risk_sets(result),
        key="results.follow_up",
    )
    percentage = format_percent(observed_risk["estimate"], 2)
    design = ["censoring", *["delayed entry"] * predictions.has_delayed_entry]
    design += ["the sampling weights"] * predictions.has_sampling_weights
    competing = f"; {competing_count:,} had {_format_competing_event(result)}" if competing_count else ""
    chapter.state(
        "abstract.cohort",
        f"Allowing for {format_list(design)}, the {measure} at {horizon} was {percentage}{competing}.",
    )
    chapter.state(
        "no_time",
        f"Measures at {horizon} used inverse probability of censoring weights from the Kaplan–Meier estimator, which "
        "assumes that censoring is uninformative (McLernon et al., 2023).",
        *_describe_entry_methods(result),
        "The censoring weights were estimated within each centre." if result.centres is not None else "",
        "Median follow-up was estimated by the reverse Kaplan–Meier method.",
        f"For net benefit, sensitivity, specificity and predictive values, the {estimator} estimator gave the risk "
        "separately on each side of the threshold.",
        f"{_format_competing_event(result, 'A')} counted as no event." if competing_count else "",
    )


def describe_small_class(result: ValidationResult) -> str:
    """Return a caution that gives the number of patients in the smaller outcome class."""
    non_event_count, event_count = count_patients_by_outcome(result.rows)
    status = "with the event" if event_count <= non_event_count else "known to be without the event"
    count = pluralize_noun(min(event_count, non_event_count), "patient")
    return f"With only {count} {status}, the estimates are imprecise."


def describe_overall_auc(result: ValidationResult, null_comparison: Finding, time_phrase: str = "") -> Template:
    """Give the AUC. Whether it exceeds chance is taken from `null_comparison`, so that the two cannot disagree."""
    auc = Estimate.from_bounds(result.compute_metrics().loc["auc"])
    qualifier = ", not shown to be better than chance" * (null_comparison.details["auc_direction"] != "higher")
    stored_auc = np.nan if result.as_stored is None else result.as_stored["estimate"].get("auc", np.nan)
    comparison = "" if pd.isna(stored_auc) else f", against {format_number(stored_auc)} in its previous validation"
    return t"The {'pooled ' * result.is_pooled}AUC (C-statistic){time_phrase} was {auc}{qualifier}{comparison}."


def report_performance(chapter: Page, result: ValidationResult, findings: Sequence[Finding]) -> dict[str, str]:
    """Report discrimination and calibration, and state the methods of validation.

    Parameters
    ----------
    chapter : Chapter
        The chapter to write to.
    result : ValidationResult
        The model's predictions.
    findings : sequence of Finding
        The result of `assess_performance`.

    Returns
    -------
    dict
        The captions of the table of `metrics`, the `roc` curve, the `risk_groups` and their cumulative `incidence`.
    """
    metrics, (null_comparison, *other_findings) = result.compute_metrics(), findings
    qualifier = ", which cross-validation keeps near 1" if result.outer_folds else ""
    summary = (
        describe_overall_auc(result, null_comparison),
        f"Harrell's C was {format_estimate(metrics.loc['harrell_c'])}." if "harrell_c" in metrics.index else "",
        null_comparison,
        f"The O/E ratio was {format_estimate(metrics.loc['observed_over_expected'])}{qualifier}.",
    )
    chapter.report_finding(*summary, *other_findings, key="results.performance")
    chapter.state("performance", *summary)
    pooled = None if result.centres is None else result.compute_pooled_metrics()
    _state_validation_methods(chapter, result, pooled)

    caption = "Performance, with 95% intervals."
    if result.is_pooled:
        caption += " The AUC, O/E ratio, calibration-in-the-large and slope are pooled over the centres."
    elif result.centres is not None and not result.is_internal_external:
        caption += " Estimates are over all patients, and are not means of the within-centre estimates."
    if not np.isnan(result.threshold):
        caption += f" Decisions are at a threshold of {format_percent(result.threshold)}."
    if result.as_stored is not None:
        caption += " “Development” gives the validation estimates that were stored with the model."
    is_by_centre = result.is_internal_external and pooled is not None and not pooled.empty
    competing = f" Risks allow for {_format_competing_event(result)}." if result.competing_name else ""
    return {
        "metrics": caption + competing,
        "roc": f"The ROC curve{' in each of the largest centres' if is_by_centre else ''}.",
        "risk_groups": f"Predicted and observed risk by quartile of predicted risk, with 95% intervals.{competing}",
        "incidence": f"Cumulative incidence of the event by risk group, with the numbers at risk.{competing}",
    }


def _define_measures(result: ValidationResult) -> list[str]:
    sentences = [
        "The calibration slope is the coefficient of the predicted log odds in a logistic regression of the outcome.",
        "The null model has no predictors.",
    ]
    if "cox_slope" in result.compute_metrics().index:
        regression = "Fine–Gray" if result.rows["competing"].any() else "Cox"
        sentences[1:1] = [
            "“Calibration slope (Cox)” is the coefficient of the complementary log-log of the predicted risk in a "
            f"{regression} regression over follow-up to the horizon.",
            "The AUC is time-dependent: it compares patients with and without the event by the horizon. Harrell's C "
            "compares the order of event times up to the horizon.",
        ]
    return sentences


def _state_validation_methods(chapter: Page, result: ValidationResult, pooled: pd.DataFrame | None) -> None:
    if pooled is None:
        chapter.state("clusters", "The analysis did not allow for centres.")
    elif pooled.empty:
        chapter.state("clusters", "Each centre was evaluated, but too few had enough of each outcome to pool.")
    else:
        chapter.state(
            "clusters",
            "The centres' AUCs and calibration measures were pooled by random effects, with "
            "Hartung–Knapp intervals (Debray et al., 2017).",
            "Prediction intervals integrate over a confidence distribution for the between-centre variance (after "
            "Nagashima et al., 2019), taken from the generalised Q statistic."
            if len(pooled.dropna())
            else "",
            "A centre was named for miscalibration or a low net benefit only after a Bonferroni correction.",
        )
    is_weighted = as_predictions(result.rows).has_sampling_weights
    non_event_count, event_count = count_patients_by_outcome(result.rows)
    chapter.state(
        "measures",
        "We report the AUC (C-statistic) for discrimination; the observed/expected (O/E) ratio, "
        "calibration-in-the-large, the calibration slope and a spline curve for calibration; the Brier score and log "
        "loss for overall accuracy; and net benefit for clinical utility (Vickers and Elkin, 2006).",
        *_define_measures(result),
        MARGINS_STATEMENT,
        "Net benefit was considered higher than that of treating all or none where a simultaneous 95% band for its "
        "difference from the better of them was above 0. We report the widest unbroken range of such thresholds.",
        f"The 95% intervals come from {result.resamples:,} bootstrap resamples of patients or, for calibration, from "
        "robust standard errors.",
        f"Those of performance measures were widened {result.bootstrap.inflation:.2f} times because the folds overlap "
        "(Nadeau and Bengio, 2003)."
        if result.outer_folds
        else "",
        "Every measure and curve used the sampling weights, which were fixed in each resample. Numbers of patients are "
        "unweighted."
        if is_weighted
        else "",
        "AUCs compare patients of the same centre only." if result.is_internal_external else "",
    )
    chapter.state(
        "test_size",
        f"The estimates rest on {pluralize_noun(event_count, 'patient')} with the event and {non_event_count:,} known "
        "to be without it.",
    )
    chapter.state("not_apparent", _INDEPENDENCE_STATEMENTS[result.independence])
    weighting = "weighted to the population's" if result.is_case_control or is_weighted else "at their own"
    chapter.state("as_they_came", f"Patients were evaluated {weighting} event rate.")
    chapter.state("benefit", "Decision curves give the net benefit.")
    names = format_list(result.subgroups)
    chapter.state(
        "subgroups", f"Performance was examined by {names}." if result.subgroups else "No subgroups were examined."
    )


def report_risk_groups(chapter: Page, table: pd.DataFrame) -> None:
    """Report the observed risk in the lowest and the highest risk group, if every group has an estimate.

    Parameters
    ----------
    chapter : Chapter
        The chapter to write to.
    table : DataFrame
        The result of `ValidationResult.compute_risk_groups`.
    """
    chapter.state("results.risk_groups")
    if len(table) > 1 and table["observed"].notna().all():
        lowest, highest = (format_percent(risk, 2) for risk in table["observed"].iloc[[0, -1]])
        chapter.say(
            f"From the lowest of {len(table)} risk groups to the highest, the observed risk went from {lowest} to "
            f"{highest}.",
            key="results.risk_groups",
        )
