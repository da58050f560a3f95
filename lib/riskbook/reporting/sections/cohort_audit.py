"""The sentences and display tables that describe a development cohort."""

from typing import NamedTuple

import pandas as pd

from riskbook.checks.audit import Audit
from riskbook.checks.table_one import MASKED, build_centre_table, build_table_one
from riskbook.cohort.cohort import Cohort
from riskbook.cohort.follow_up import FollowUp
from riskbook.cohort.missing_labels import (
    format_competing_event_name,
    format_event_rule,
    format_outcome_name,
    is_competing_event_named,
)
from riskbook.models.sampling import Sample
from riskbook.reporting.formatting import format_table
from riskbook.reporting.sentences import format_list
from riskbook.text import pluralize_noun

BINARY_OUTCOME = "The analysis treated the outcome as binary, so censoring was not modelled."
UNWEIGHTED_COUNTS = "The analysis used sampling weights; counts and the table of characteristics are unweighted."
MAX_MISSING_OUTCOME_PROPORTION = 0.1  # a higher proportion is reported as a limitation


class CohortReport(NamedTuple):
    text: dict[str, list[str]]  # by statement key; "" marks a sentence that does not apply
    characteristics: pd.DataFrame  # Table 1
    missingness: pd.DataFrame  # `Audit.missingness`, formatted
    strongest_predictors: pd.DataFrame  # the first rows of `Audit.aucs`, formatted
    characteristics_by_centre: pd.DataFrame  # empty without centres

    def describe_characteristics(self, by_centre: bool = False) -> str:
        """Return the caption of `characteristics`, or of `characteristics_by_centre`."""
        table = self.characteristics_by_centre if by_centre else self.characteristics
        caption = (
            f"Characteristics overall and by {'centre' if by_centre else 'outcome'}: median [IQR], or n (% of those "
            "recorded)."
        )
        if by_centre and "missing" in list(table.get("Level", [])):
            caption += " Missing values are a percentage of all in the column."
        masking = " Counts of under five patients are masked, as are some that would reveal them."
        return caption + masking * bool((table == MASKED).any(axis=None))


def build_cohort_report(cohort: Cohort, audit: Audit) -> CohortReport:
    """Build a cohort's sentences by statement key, its table of characteristics, and its formatted audit tables.

    Parameters
    ----------
    cohort : Cohort
        From `load_cohort`.
    audit : Audit
        From `audit_cohort`.
    """
    is_coded = any(name.startswith(cohort.get_label(cohort.study.outcome)) for name in cohort.class_names)
    outcomes = (
        cohort.follow_up.get_states(cohort.competing_name if is_competing_event_named(cohort) else "")
        if cohort.follow_up
        else pd.Categorical.from_codes(cohort.outcome, ["No event", "Event"] if is_coded else list(cohort.class_names))
    )
    formats = dict.fromkeys(["Overall", "Non-events", "Events"], "{:.1%}") | {"p": "{:.2g}"}
    return CohortReport(
        _describe_participants(cohort, audit) | _describe_data_quality(cohort, audit),
        build_table_one(cohort, pd.Series(outcomes), overall=True),
        audit.missingness.assign(**{name: audit.missingness[name].map(text.format) for name, text in formats.items()}),
        format_table(audit.univariable_aucs.head(5).drop(columns="Trusted"), digits=2),
        build_centre_table(cohort),
    )


def describe_missing_outcomes(proportion: float) -> str:
    return f"The outcome was unknown for {proportion:.0%}, who were excluded."


def describe_competing_event(name: str) -> str:
    return f"{name[:1].upper()}{name[1:]} was treated as a competing event." if name else ""


def describe_competing_count(follow_up: FollowUp | None, name: str) -> str:
    """Return a sentence that counts the competing events by the horizon, or "" if there are none."""
    if not (follow_up and name):
        return ""
    count = follow_up.truncate_to_horizon()["competing"].sum()
    return f"Of those without the event, {count:,} had the competing event ({name}) within {follow_up.horizon}."


def describe_delayed_entry(follow_up: FollowUp | None) -> str:
    if follow_up is None or follow_up.entry is None:
        return ""
    late_count = (follow_up.entry > 0).sum()
    return f"Entry was delayed for {late_count:,} of {len(follow_up.entry):,}, who were at risk only from their entry."


def _format_predictor_types(X: pd.DataFrame) -> str:
    """Count the continuous, binary and categorical columns of `X`, omitting any type that has none."""
    types = [
        "binary" if column.nunique() <= 2 else "continuous" if column.dtype == float else "categorical"
        for _, column in X.items()
    ]
    return format_list(
        f"{types.count(name)} {name}" for name in ("continuous", "binary", "categorical") if name in types
    )


def _describe_participants(cohort: Cohort, audit: Audit) -> dict[str, list[str]]:
    study, findings, X = cohort.study, audit.findings, cohort.predictors
    event, event_count = format_outcome_name(cohort), int(cohort.outcome.sum())
    size, predictors = f"{len(X):,} {cohort.unit}", pluralize_noun(X.shape[1], "predictor")
    max_missing = X.isna().mean().max()
    missing_values = f", up to {max_missing:.1%} missing" if max_missing else " and no missing values"
    event_rule, competing_name = format_event_rule(cohort), format_competing_event_name(cohort)
    prediction_time = f"Predictions are made {study.predicted_at}." if study.predicted_at else ""

    def format_event_rate(digits: int) -> str:
        # Under censoring, this proportion would understate the risk.
        return "" if cohort.follow_up else f" ({event_count / len(X):.{digits}%})"

    return {
        "title": [f"The title is “{study.title}”."],
        "abstract.data": [
            f"A {'simulated ' if study.simulated else ''}cohort of {size}; {event_count:,}{format_event_rate(0)} "
            f"had the event ({event}).",
            f"There were {predictors}{missing_values}.",
            prediction_time,
            study.reporting.get("data_source", ""),
        ],
        "results.cohort": [
            findings["rows"],
            f"The cohort comprised {size}, of whom {event_count:,}{format_event_rate(1)} had the event ({event}).",
            findings["blank_outcome"] if len(cohort.without_outcome) else "",
            findings["duplicates"] if audit.duplicate_rows else "",
        ],
        "flow": [
            findings["rows"],
            Sample.from_cohort(cohort).describe_outcomes(cohort.unit),
            describe_competing_count(cohort.follow_up, competing_name),
        ],
        "earlier_flow": ["The flow starts before the table." if study.before_the_table else ""],
        "rows": [
            f"The analysis included {'simulated data on ' if study.simulated else ''}{size} with "
            f"{pluralize_noun(event_count, 'event')}.",
            describe_delayed_entry(cohort.follow_up),
            "" if cohort.weights is None else UNWEIGHTED_COUNTS,
        ],
        "outcome": [
            f"The outcome was {event}.",
            f"The data set recorded the event as “{event_rule}”." if event_rule else "",
            describe_competing_event(competing_name),
        ],
        "no_time": [BINARY_OUTCOME],
        "predictors": [
            f"There were {pluralize_noun(X.shape[1], 'candidate predictor')}: {_format_predictor_types(X)}.",
            "The analysis did not preselect them by their association with the outcome.",
            prediction_time,
        ],
    }


def _describe_data_quality(cohort: Cohort, audit: Audit) -> dict[str, list[str]]:
    findings, missingness = audit.findings, [audit.findings["missingness"]]
    if cohort.follow_up and len(audit.missingness):
        missingness.append("In this comparison, censored patients are grouped with the non-events.")
    proportion = len(cohort.without_outcome) / (len(cohort.outcome) + len(cohort.without_outcome))
    return {
        "variables": [findings.get(topic, "") for topic in ("sentinels", "spellings", "unusable", "rare_levels")],
        "checks": [
            "The data were screened for identifiers, repeated patients and missing-value codes.",
            "" if cohort.study.simulated else "Predictors were also screened for outcome leakage.",
            *(findings.get(topic, "") for topic in ("sentinels", "determined", "changes")),
        ],
        "results.gaps": missingness,
        "missing": [
            "Patients with a missing outcome were excluded."
            if len(cohort.without_outcome)
            else "No outcome was missing.",
            "Missingness was compared between outcome groups by Fisher's exact test, with a Bonferroni correction."
            if len(audit.missingness)
            else "All candidate predictors were complete.",
        ],
        "abstract.limitations": ["a small sample for the number of candidate predictors" if audit.is_too_small else ""],
        "cautions": [
            "The sample may be too small for the number of candidate predictors." if audit.is_too_small else "",
            describe_missing_outcomes(proportion) if proportion > MAX_MISSING_OUTCOME_PROPORTION else "",
        ],
    }
