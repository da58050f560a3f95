"""Select a study's rows, check their patient ids and mark those that its `split` holds out."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from riskbook.cohort.intervals import collapse_intervals, reject_undeclared_intervals
from riskbook.cohort.labels import format_level_label
from riskbook.cohort.merging import (
    encode_patient_column,
    encode_patient_ids,
    find_lost_columns,
    merge_patient_rows,
    rank_within_patient,
)
from riskbook.cohort.row_filters import check_rule_ambiguity, mark_excluded_rows
from riskbook.cohort.transforms import derive_columns, require_levels
from riskbook.config.study import Range, Study, serialize_values
from riskbook.errors import Fix, UserError, suggest_name
from riskbook.io.dates import DATE_PATTERN
from riskbook.io.headers import mark_label_rows
from riskbook.io.table import NA_VALUES, Table
from riskbook.limits import MIN_REPORTABLE_COUNT
from riskbook.text import is_number, pluralize_noun, quote_names

SUMMARY_ROW = r"(?i)(?:grand )?(?:totals?|sum|mean|average|median)(?: ?\(.*\))?:?"
_CALENDAR_BOUNDARY = re.compile("[0-9]{4}-(?:[0-9]{2}|[0-9]{2}-01|06-30|12-31)")
MERGE_STEP = "Merging each patient's rows into one"
INTERVALS_STEP = "Joining each patient's start-stop intervals into one follow-up, with the predictors of the first"
_UNNAMED_VALUES = "one of the values that the study lists"
Flow = list[tuple[str, int]]  # each step, and the rows left after it


@dataclass(frozen=True)
class Selection:
    table: Table
    eligible: Table  # before rows are chosen by their order or their outcome
    without_outcome: Table
    held_out: pd.Series | None
    flow: Flow
    unmerged_rows: pd.Index  # the rows that went into any merge
    row_filters: frozenset[str]  # the columns of eligibility rules that dropped rows before the merge


def select_rows(table: Table, study: Study, displayed: set[str], visits: list[str], strict: bool = True) -> Selection:
    """Apply eligibility, `repeats`, `derive`, the removal of missing outcomes and `split` to a recoded table.

    Values are quoted only for `displayed` columns. Rules drop single rows before a merge, and whole patients after it.
    With `strict`, a listed word that matches no row raises.
    """
    flow, full_table = [("Rows in the table", len(table.cells))], table

    def record_step(new_table: Table, step: str) -> None:
        nonlocal table
        table = new_table
        flow.append((step, len(table.cells)))

    def drop_rows(rows: pd.Series, step: str) -> None:
        record_step(table.select_rows(~rows), step)

    def apply_rules(columns: list[str], source: Table) -> None:
        for column in filter(study.include_rows.get, columns):
            if strict:
                require_matches(source, column, study.include_rows[column], "include_rows", column in displayed)
            rule = _describe_inclusion(source, column, study)
            is_included = table.match_rows(column, study.include_rows[column])
            if len(is_included) and not is_included.any():
                raise UserError(
                    f"include_rows leaves no rows: '{column}' is {rule} in none of the {len(is_included):,} that were left.",
                    Fix("Correct the rule, or switch it off for this table:", include_rows={column: []}),
                )
            drop_rows(~is_included, f"Keeping rows where {column} is {rule}")
        for column in filter(study.exclude_rows.get, columns):
            if strict:
                require_matches(source, column, study.exclude_rows[column], "exclude_rows", column in displayed)
            rule = _describe_exclusion(source, column, study, column in displayed)
            is_excluded = table.match_rows(column, study.exclude_rows[column])
            if len(is_excluded) and is_excluded.all():
                raise UserError(
                    f"exclude_rows leaves no rows: '{column}' is {rule} in all {len(is_excluded):,} that were left.",
                    Fix("Correct the rule, or switch it off for this table:", exclude_rows={column: []}),
                )
            drop_rows(is_excluded, f"Leaving out rows where {column} is {rule}")

    for description in table.joins:
        record_step(table, f"Joining {description}")
    if (labels := mark_label_rows(table)).any():
        drop_rows(labels, "Leaving out the labels under the header")
    if recoded_names := [name for name in study.recode if name in table.names]:
        record_step(table, f"Recoding {quote_names(recoded_names)}")
    visits = [name for name in study.eligibility_columns if name in visits and study.repeats == "merge"]
    patient_rules, unmerged_rows = [name for name in study.eligibility_columns if name not in visits], table.cells.index
    row_filters = set(visits)
    if study.repeats == "intervals":
        if study.id in patient_rules and study.id in table.names:  # the way to drop patients with invalid intervals
            apply_rules([study.id], full_table)
            patient_rules.remove(study.id)
        record_step(collapse_intervals(table, study), INTERVALS_STEP)
    else:
        reject_undeclared_intervals(table, study, displayed)
    if study.repeats == "merge":
        apply_rules(visits, full_table)
        for column in patient_rules:
            check_rule_ambiguity(table, study, column, displayed - {study.outcome})
            if (is_excluded := mark_excluded_rows(table, study, column)).any():
                row_filters.add(column)
                is_displayed = column in displayed and column not in study.derive
                rule = _describe_ineligibility(full_table, column, study, is_displayed)
                drop_rows(is_excluded, f"Leaving out rows where {column} is {rule}, of patients who have other rows")
        unmerged_rows = table.cells.index
        record_step(merge_patient_rows(table, study), MERGE_STEP)
    # Formulas run after the other rules, so that an excluded row cannot raise an error in one.
    apply_rules([name for name in patient_rules if name not in study.derive], full_table)
    for row, text in find_summary_rows(table).head(1).items():
        raise UserError(
            f"Row {row} starts with '{text}', so it looks like a summary and not a patient.",
            Fix("Leave it out:", exclude_rows=extend_exclusion_rules(study, table.names[0], text)),
        )
    if study.derive:
        record_step(derive_columns(table, study, study.derive), f"Deriving {quote_names(list(study.derive))}")
        if strict:
            require_levels(study, full_table, table)
    apply_rules([name for name in patient_rules if name in study.derive], table)

    eligible = table
    # This precedes dropping missing outcomes, so that a later visit cannot replace a first one.
    if study.repeats in ("first", "last"):
        drop_rows(_mark_surplus_rows(table, study), f"Keeping each patient's {study.repeats} row by {study.order_by}")
    is_missing = table.get_values(study.outcome).isna()
    if study.id and study.repeats != "merge":
        _check_fragmented_records(eligible, table.cells.index, is_missing, study, displayed)
    without_outcome = table.select_rows(is_missing)
    if is_missing.any():
        drop_rows(is_missing, "Leaving out rows with a blank outcome")
    if study.id:
        _check_ids(table, study, study.id)

    held_out = _mark_held_out_rows(table, study) if study.split else None
    if held_out is not None and study.id:
        patient = encode_patient_ids(table.get_values(study.id))
        in_development = held_out & np.isin(patient, patient[~held_out])
        if in_development.any():
            drop_rows(in_development, "Leaving out held-out rows of patients who also have development rows")
            held_out = held_out[~in_development]
    return Selection(table, eligible, without_outcome, held_out, flow, unmerged_rows, frozenset(row_filters))


def count_patients_with_value(table: Table, column: str, value: str, study: Study) -> int:
    """Count the patients who hold `value`, or the rows if there is no id. A column that the table lacks has none."""
    if column not in table.names:
        return 0
    rows = table.match_rows(column, [value])
    return int(encode_patient_column(table, study.id)[rows].nunique() if study.id in table.names else rows.sum())


def is_rare(table: Table, column: str, value: str, study: Study) -> bool:
    """Return True if so few patients have `value` that naming it could identify one."""
    return (
        0 < count_patients_with_value(table, column, value, study) < MIN_REPORTABLE_COUNT
        and value.lower() not in NA_VALUES
    )


def _describe_exclusion(table: Table, column: str, study: Study, is_displayed: bool) -> str:
    if not is_displayed:
        return _UNNAMED_VALUES
    descriptions = [
        "a rare value" if isinstance(value, str) and is_rare(table, column, value, study) else str(value) or "blank"
        for value in study.exclude_rows[column]
    ]
    return " or ".join(dict.fromkeys(descriptions))


def _describe_inclusion(table: Table, column: str, study: Study) -> str:
    """Name the values under `include_rows`, except ids, rare values and dates that may be a patient's."""

    def describe_value(value: str | Range) -> str:
        texts = list(value.bounds.values()) if isinstance(value, Range) else [value]
        if any(re.fullmatch(DATE_PATTERN, text) and not _CALENDAR_BOUNDARY.fullmatch(text) for text in texts):
            return "within the dates that the study lists"
        if isinstance(value, Range) or value.lower() in NA_VALUES:
            return str(value) or "blank"
        if count_patients_with_value(table, column, value, study) < MIN_REPORTABLE_COUNT:
            return "a rare value"
        return format_level_label(study.labels, column, value)

    if column == study.id:
        return _UNNAMED_VALUES
    return " or ".join(dict.fromkeys(map(describe_value, study.include_rows[column])))


def _describe_ineligibility(table: Table, column: str, study: Study, is_displayed: bool) -> str:
    rules = [_describe_exclusion(table, column, study, is_displayed)] if study.exclude_rows.get(column) else []
    rules += [f"other than {_describe_inclusion(table, column, study)}"] if study.include_rows.get(column) else []
    return " or ".join(rules)


def require_matches(table: Table, column: str, values: list[str | Range], key_name: str, is_displayed: bool) -> None:
    """Raise if a word in `values` matches no row, since a misspelling would otherwise select nothing silently."""
    for value in values:
        is_word = isinstance(value, str) and not is_number(value) and value.lower() not in NA_VALUES
        if is_word and not table.match_rows(column, [value]).any():
            suggestion = (
                suggest_name(str(value), table.get_labelled_values(column).dropna().unique()) if is_displayed else ""
            )
            raise UserError(
                f"{key_name} lists '{value}', which '{column}' never holds.{suggestion}", "Correct or remove it."
            )


def extend_exclusion_rules(study: Study, column: str, *values: str) -> dict[str, list[str | dict[str, str]]]:
    rules = {name: serialize_values(listed) for name, listed in study.exclude_rows.items()}
    return rules | {column: [*rules.get(column, []), *values]}


def check_no_missing(values: pd.Series, study: Study, reason: str) -> None:
    missing_rows = values.index[values.isna()]
    if len(missing_rows):
        raise UserError(
            f"'{values.name}' is blank in {pluralize_noun(len(missing_rows), 'row')} "
            f"(first in row {missing_rows[0]}), and {reason}.",
            Fix(
                "Fill it in, or leave those rows out:", exclude_rows=extend_exclusion_rules(study, str(values.name), "")
            ),
        )


def find_summary_rows(table: Table) -> pd.Series:
    """Return the first cell of each of the last five rows that looks like a total."""
    first = table.cells.iloc[:, 0]
    last = first.tail(5)[first.tail(5).str.fullmatch(SUMMARY_ROW)]
    return last[[(first == text).sum() == 1 for text in last]] if len(last) else last


def _check_fragmented_records(
    eligible: Table, selected_rows: pd.Index, is_missing: pd.Series, study: Study, displayed: set[str]
) -> None:
    """Raise if patients have their outcome in one row and their predictors in another."""
    assert study.id
    patient, predictors = (
        encode_patient_column(eligible, study.id),
        [name for name in eligible.names if name in displayed],
    )
    # With `first`, values recorded only at later visits are dropped intentionally.
    lost_columns = find_lost_columns(eligible, patient, selected_rows, [study.outcome]) or find_lost_columns(
        eligible, patient, selected_rows[~is_missing], [] if study.repeats == "first" else predictors
    )
    if lost_columns:
        raise UserError(
            f"Patients have several rows, and {quote_names(lost_columns)} would be lost with the rows that are left out.",
            Fix("To leave those rows out all the same:", exclude_rows=extend_exclusion_rules(study, study.outcome, ""))
            if lost_columns != [study.outcome] and is_missing.any()
            else "",
            Fix("To give each patient one row, with each column's first recorded value:", repeats="merge"),
        )


def _check_ids(table: Table, study: Study, column: str) -> None:
    ids = table.get_values(column)
    check_no_missing(ids, study, "every row needs a patient")
    row_counts = np.bincount(encode_patient_ids(ids))
    if (row_counts > 1).any() and study.repeats in (None, "none"):
        raise UserError(
            f"'{column}' repeats: {pluralize_noun(len(ids), 'row')} belong to "
            f"{pluralize_noun(len(row_counts), 'patient')}, and "
            f"{(row_counts > 1).sum():,} of them have several.",
            Fix(
                "Keep one row each with `repeats: first` or `last` and `order_by`, join them with `repeats: merge`, "
                "or keep all, with no patient on both sides of a split:",
                repeats="all",
            ),
        )


def _mark_surplus_rows(table: Table, study: Study) -> pd.Series:
    assert study.id and study.order_by
    patient = encode_patient_column(table, study.id)
    ranks = rank_within_patient(table, patient, study.order_by)
    check_no_missing(ranks.rename(study.order_by), study, "it must put each patient's rows in order")
    return ranks != (1 if study.repeats == "first" else ranks.groupby(patient).transform("max"))


def _mark_held_out_rows(table: Table, study: Study) -> pd.Series:
    assert study.split
    column = study.split.by
    check_no_missing(table.get_values(column), study, "the split needs it")
    test = study.split.test or [Range(at_least=study.split.test_from)]
    require_matches(table, column, test, "split", is_displayed=False)
    return table.match_rows(column, test)
