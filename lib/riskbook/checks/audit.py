"""Summarise a cohort's data quality before any model is fitted. Aggregates only: no ids or paths."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from riskbook.checks.collinearity import MAX_PREDICTORS, find_determined_predictors
from riskbook.checks.follow_up_inference import is_entry_time
from riskbook.checks.leakage import compute_univariable_auc
from riskbook.checks.missing_codes import find_outliers, find_suspected_codes
from riskbook.checks.sample_size import (
    ASSUMED_NAGELKERKE,
    SampleSize,
    compute_riley_sample_size,
    count_model_parameters,
    estimate_cox_snell_r2,
)
from riskbook.checks.table_one import build_table_one, is_binary
from riskbook.cohort.cohort import Cohort
from riskbook.cohort.columns import extend_missing_codes, get_column_kind
from riskbook.cohort.labels import find_rare_levels
from riskbook.cohort.missingness import compare_missingness_by_outcome
from riskbook.cohort.terminology import Terms
from riskbook.config.study import COMPENDIUM, Study
from riskbook.errors import Fix
from riskbook.io.numbers import parse_numbers
from riskbook.limits import MIN_REPORTABLE_COUNT
from riskbook.text import format_rounded_number, join_labels, join_messages, pluralize_noun, quote_names


@dataclass(frozen=True, eq=False)
class Audit:
    """Tables under display labels, and findings as plain text."""

    terms: Terms
    flow: pd.DataFrame  # Step, Left out, Rows
    kinds: pd.DataFrame  # Predictor, Kind, Values, Missing
    missingness: pd.DataFrame  # incomplete predictors: Predictor, Missing, Overall, Non-events, Events, p
    blank_outcome: pd.DataFrame  # Table 1 by whether the outcome is known; empty when too few are blank
    sentinels: pd.DataFrame  # Predictor, Value, Rows
    univariable_aucs: pd.DataFrame  # Predictor, AUC, Recorded, Trusted; highest first
    sample_size: SampleSize
    patients: int
    is_too_small: bool
    repeated_patients: int
    duplicate_rows: int
    findings: dict[str, str]  # a sentence or two by topic
    terminal_warnings: list[str]  # warnings for the terminal only, since they may quote one patient's value


def audit_cohort(
    study: Study, cohort: Cohort, expected_auc: float | None = None, missing_data: str = "multiple_imputation"
) -> Audit:
    """Summarise a cohort's flow, variables, missing values, univariable AUCs and required sample size.

    Parameters
    ----------
    study : Study
        The study that defines `cohort`.
    cohort : Cohort
        From `load_cohort`.
    expected_auc : float, optional
        The AUC that Riley's sample size criteria assume. By default they assume a weak signal.
    missing_data : str
        The setting. With "indicator", each missing indicator counts as a parameter.
    """
    row_counts = np.bincount(cohort.patient)
    is_known = ~cohort.follow_up.truncate_to_horizon()["censored"] if cohort.follow_up else slice(None)
    sentinels, rate = _find_suspected_codes(cohort), float(cohort.outcome.mean())
    parameters = count_model_parameters(cohort.predictors, cohort.patient, study, missing_data == "indicator")
    size = compute_riley_sample_size(
        parameters, rate, estimate_cox_snell_r2(expected_auc, rate) if expected_auc else None
    )
    known_outcome_count = len(np.unique(cohort.patient[is_known]))
    audit = Audit(
        terms=Terms.from_cohort(cohort),
        flow=build_flow_table(cohort.flow),
        kinds=_summarize_column_kinds(cohort),
        missingness=_summarize_missingness(cohort),
        blank_outcome=_compare_missing_outcomes(cohort),
        sentinels=pd.DataFrame(
            [(cohort.get_label(name), *code) for name, result in sentinels.items() for code in result.items()],
            columns=["Predictor", "Value", "Rows"],
        ),
        univariable_aucs=_compute_univariable_aucs(study, cohort),
        sample_size=size,
        is_too_small=known_outcome_count < size.required,
        patients=len(row_counts),
        repeated_patients=int((row_counts > 1).sum()),
        duplicate_rows=int(pd.concat([cohort.predictors, pd.Series(cohort.outcome)], axis=1).duplicated().sum()),
        findings={},
        terminal_warnings=list_warnings(study, cohort),
    )
    size_finding = _describe_sample_size(size, cohort, known_outcome_count, expected_auc)
    if cohort.follow_up:
        size_finding += " Only patients with a known outcome at the horizon were counted, which is conservative."
    return replace(audit, findings=_describe_findings(study, cohort, audit) | {"sample_size": size_finding})


def build_flow_table(steps: list[tuple[str, int]]) -> pd.DataFrame:
    flow = pd.DataFrame(steps, columns=["Step", "Rows"])
    flow.insert(1, "Left out", -flow["Rows"].diff().fillna(0).astype(int))
    return flow


def _summarize_column_kinds(cohort: Cohort) -> pd.DataFrame:
    def describe_values(name: str, column: pd.Series) -> str:
        if column.dtype != float:
            rare = () if column.cat.ordered else find_rare_levels(column, cohort.patient)
            level_labels = [
                cohort.get_level_label(name, level) for level in column.cat.categories.difference(rare, sort=False)[:8]
            ]
            other_count = len(column.cat.categories) - len(level_labels)
            suffix = (
                f"{' and ' if level_labels else ''}{other_count} {'more' if level_labels else 'rare levels'}"
                if other_count
                else ""
            )
            return (" < " if column.cat.ordered else "; ").join(level_labels) + suffix
        if is_binary(column):
            return "0 or 1"
        mean = f", mean {format_rounded_number(column.mean())}" if column.count() >= MIN_REPORTABLE_COUNT else ""
        return pluralize_noun(column.nunique(), "value") + mean

    return pd.DataFrame(
        [
            (cohort.get_label(name), get_column_kind(column), describe_values(name, column), column.isna().sum())
            for name, column in cohort.predictors.items()
        ],
        columns=["Predictor", "Kind", "Values", "Missing"],
    )


def _summarize_missingness(cohort: Cohort) -> pd.DataFrame:
    totals = np.bincount(cohort.outcome)
    rows = [
        (
            cohort.get_label(name),
            non_events + events,
            (non_events + events) / totals.sum(),
            *([non_events, events] / totals),
            p,
        )
        for name, non_events, events, p, _ in compare_missingness_by_outcome(
            cohort.predictors, cohort.outcome
        ).itertuples()
    ]
    table = pd.DataFrame(rows, columns=["Predictor", "Missing", "Overall", "Non-events", "Events", "p"])
    return table.sort_values("Missing", ascending=False, kind="stable", ignore_index=True)


def _compare_missing_outcomes(cohort: Cohort) -> pd.DataFrame:
    if len(cohort.without_outcome) < MIN_REPORTABLE_COUNT:
        return pd.DataFrame()
    all_rows = pd.concat([cohort.predictors, cohort.without_outcome], ignore_index=True)
    is_missing = (all_rows.index >= len(cohort.predictors)).astype(int)
    groups = pd.Series(pd.Categorical.from_codes(is_missing, ["Outcome known", "Outcome missing"]))
    # Rows with a missing outcome may belong to the same patients, so they do not count towards a level's size.
    patient = np.r_[cohort.patient, np.zeros(len(cohort.without_outcome), dtype=int)]
    return build_table_one(
        replace(cohort, predictors=all_rows, patient=patient),
        groups,
        np.r_[cohort.patient, cohort.without_outcome_patient],
    )


def _compute_univariable_aucs(study: Study, cohort: Cohort) -> pd.DataFrame:
    rows = [
        (cohort.get_label(name), compute_univariable_auc(column, cohort.outcome), column.count(), name in study.trusted)
        for name, column in cohort.predictors.items()
    ]
    table = pd.DataFrame(rows, columns=["Predictor", "AUC", "Recorded", "Trusted"])
    return table.sort_values("AUC", ascending=False, kind="stable", ignore_index=True)


def _find_suspected_codes(cohort: Cohort) -> dict[str, dict[str, int]]:
    return {name: result for name, column in cohort.predictors.items() if (result := find_suspected_codes(column))}


def list_warnings(study: Study, cohort: Cohort) -> list[str]:
    """Return a message for each probable mistake that does not raise."""
    sentinels = {name: result for name, result in _find_suspected_codes(cohort).items() if name not in study.trusted}
    codes = [
        f"'{name}' is {code} in {pluralize_noun(rows, 'row')}, apart from its other values."
        for name, result in sentinels.items()
        for code, rows in result.items()
    ]
    missing_fix = Fix(
        "Where that means unknown:", missing=extend_missing_codes(study, {n: list(f) for n, f in sentinels.items()})
    )
    outliers = [
        f"'{name}' is {', '.join(f'{value:.10g}' for value in values[:5])}{' and more' if len(values) > 5 else ''}, "
        "far from its other values."
        for name, values in _find_cohort_outliers(study, cohort).items()
    ]
    outlier_fix = "Such values are read as they stand. List a mistake under missing, or correct it under recode."
    model_book_keys = ("centre", "keep", "added", "linear", "interactions", "reference")
    unused = [key for key in model_book_keys if getattr(study, key) and study.book == COMPENDIUM]
    unused_key_warning = (
        [f"The compendium's analyses do not use {quote_names(unused)}."] * bool(unused),
        "The model book's do.",
    )
    return [
        f"{join_messages(result)} {fix}"
        for result, fix in ((codes, missing_fix), (outliers, outlier_fix), unused_key_warning)
        if result
    ] + _list_entry_warnings(study, cohort)


def _list_entry_warnings(study: Study, cohort: Cohort) -> list[str]:
    """Return a message if the study has no `entry`, and a column of its table looks like one."""
    if study.entry or study.repeats in ("all", "intervals") or not (cohort.follow_up and (table := cohort.table)):
        return []
    times = pd.Series(cohort.follow_up.time, cohort.row_numbers)
    return [
        f"'{name}' is below '{study.time}' in each row, as a time of entry is. "
        f"{Fix('If patients were observed only from then on, risks are too low without:', entry=name)}"
        for name in table.names
        if name not in (*study.list_source_columns(study.outcome_columns), *study.trusted)
        and is_entry_time(parse_numbers(table.get_values(name)).reindex(times.index), times)
    ][:1]


def _find_cohort_outliers(study: Study, cohort: Cohort) -> dict[str, list[float]]:
    columns = {} if study.simulated else dict(cohort.predictors.items())
    return {name: values for name, column in columns.items() if (values := find_outliers(column))}


def _describe_findings(study: Study, cohort: Cohort, audit: Audit) -> dict[str, str]:
    def format_labels(columns: Iterable[str]) -> str:
        return join_labels([cohort.get_prose_label(name) for name in columns])

    rows, missingness = len(cohort.outcome), audit.missingness
    findings = {}

    if study.id is None:
        findings["repeats"] = "No identifier was given, so each record was assumed to be a different patient."
    elif audit.repeated_patients:
        findings["repeats"] = (
            f"The {rows:,} records belonged to {audit.patients:,} patients, {audit.repeated_patients:,} "
            "of whom had several. A patient's records were kept together in every split."
        )
    else:
        findings["repeats"] = "Each patient contributed one record."

    steps = [
        f"{step[:1].lower()}{step[1:]} ({dropped_count:,} fewer)"
        for step, dropped_count, _ in audit.flow.to_numpy()
        if dropped_count
    ]
    findings["rows"] = (
        f"Of {pluralize_noun(cohort.flow[0][1], 'record')} at the start, {rows:,} remained after {'; '.join(steps)}."
        if steps
        else "No record was excluded."
    )

    findings["duplicates"] = (
        f"The analysis retained {pluralize_noun(audit.duplicate_rows, 'record')} that matched another in every predictor "
        "and the outcome."
        if audit.duplicate_rows
        else "No two records matched in every predictor and the outcome."
    )

    findings["blank_outcome"] = (
        f"The outcome was missing in {pluralize_noun(len(cohort.without_outcome), 'record')}."
        if len(cohort.without_outcome)
        else "No outcome was missing."
    )

    if missingness.empty:
        findings["missingness"] = "No predictor had a missing value."
    else:
        prose_labels = {cohort.get_label(name): cohort.get_prose_label(name) for name in cohort.predictors}
        associated = list(missingness["Predictor"][missingness["p"] < 0.05 / len(missingness)].map(prose_labels))
        findings["missingness"] = (
            f"Values were missing in {pluralize_noun(len(missingness), 'predictor')}, "
            f"at most {missingness['Overall'].max():.1%} of one. "
        ) + (
            f"Missingness was associated with the outcome for {join_labels(associated)}."
            if associated
            else "There was no evidence that missingness was associated with the outcome."
        )

    codes = list(dict.fromkeys(audit.sentinels["Predictor"]))
    findings["sentinels"] = (
        f"Possible missing-value codes were analysed as numbers in {join_labels(codes)}."
        if codes
        else "No undeclared missing-value code, such as 999, was found."
    )

    if outliers := _find_cohort_outliers(study, cohort):
        findings["sentinels"] += f" Outliers in {format_labels(outliers)} were retained."
    if cohort.changes:
        findings["changes"] = " ".join(cohort.changes)

    unusable = [f"{cohort.get_label(name)} ({reason})" for name, reason in cohort.unusable.items()]
    findings["unusable"] = (
        f"Excluded for lack of variation: {', '.join(unusable[:30])}{' and more' if len(unusable) > 30 else ''}."
        if unusable
        else "No predictor is constant or empty."
    )
    if constant := [name for name, column in cohort.predictors.items() if column.nunique() == 1]:
        findings["unusable"] += f" Only missingness varies in {format_labels(constant)}."

    if cohort.normalized_columns:
        findings["spellings"] = (
            "Spellings such as Yes and yes, or 2 and 2.0, were read as one level in "
            f"{format_labels(cohort.normalized_columns)}."
        )

    rare = [name for name, column in cohort.predictors.items() if find_rare_levels(column, cohort.patient)]
    findings["rare_levels"] = (
        f"Levels with under {MIN_REPORTABLE_COUNT} patients, which training data may lack, occur in {format_labels(rare)}. "
        "They are not named here."
        if rare
        else f"No level has under {MIN_REPORTABLE_COUNT} patients."
    )

    strongest = audit.univariable_aucs.dropna().head(1)
    trusted = [name for name in study.trusted if name in cohort.predictors]
    findings["leaks"] = (
        "".join(
            f"The highest univariable AUC was {row.AUC:.2f}, for {row.Predictor}. " for row in strongest.itertuples()
        )
        + (f"The study file exempts {format_labels(trusted)} from the leakage screen. " if trusted else "")
        + "No screen can show that every predictor was known before the outcome."
    )

    collinear = [
        f"{format_labels([name])} by {format_labels(sources)}"
        for name, sources in find_determined_predictors(cohort.predictors).items()
    ]
    findings["determined"] = (
        f"Some predictors were collinear, being determined or nearly so by others: "
        f"{'; '.join(collinear[:12])}{' and more' if len(collinear) > 12 else ''}. "
        "Their separate effects cannot be estimated, and one may be mislabelled."
        if collinear
        else "No predictor was collinear with the others."
        if cohort.predictors.shape[1] <= MAX_PREDICTORS
        else ""
    )
    return findings


def _describe_sample_size(size: SampleSize, cohort: Cohort, patients: int, expected_auc: float | None) -> str:
    assumption = (
        f"Assuming an AUC of {expected_auc:g} (a Cox-Snell R² of {size.r2:.2f})"
        if expected_auc
        else f"With no expected AUC, and assuming a weak signal (a Cox-Snell R² of {size.r2:.2f}, "
        f"{ASSUMED_NAGELKERKE:.0%} of its maximum)"
    )
    is_too_small, total = patients < size.required, len(np.unique(cohort.patient))
    available = f"The cohort had {patients:,}"
    if cohort.follow_up and patients < total:
        available = f"Of {total:,} patients, {patients:,} had a known outcome at {cohort.follow_up.horizon}"
    return (
        f"{assumption}, Riley's criteria require {size.required:,} patients to fit a regression with "
        f"{pluralize_noun(size.parameters, 'candidate parameter')}: up to three spline terms for each continuous predictor, "
        "one for each binary predictor or further level of a category, and any for interactions or missing indicators. "
        f"{available}, which on that assumption is "
        f"{'too few' if is_too_small else 'enough'}"
        f"{'; a stronger signal would need fewer' if is_too_small and not expected_auc else ''}. "
        "Flexible models need more (Riley et al., 2019)."
    )
