"""Describe what a study's rules changed in its table, in sentences that disclose no patient's value."""

from collections.abc import Iterable

import pandas as pd

from riskbook.cohort.date_columns import find_follow_up_dates
from riskbook.cohort.labels import format_column_label
from riskbook.cohort.private_rules import is_conventional
from riskbook.cohort.row_selection import MERGE_STEP, Flow, Selection, count_patients_with_value, is_rare
from riskbook.cohort.transforms import add_raw_columns, get_raw_name
from riskbook.config.study import Study
from riskbook.formula.parser import Node
from riskbook.formula.rewriting import list_compared_numbers
from riskbook.io.numbers import has_limit_sign
from riskbook.io.table import NA_VALUES, Table
from riskbook.limits import MIN_REPORTABLE_COUNT
from riskbook.text import join_labels, normalize_number, pluralize_noun, quote_names

MAX_QUOTED_CODES, MAX_LISTED_COLUMNS = 3, 6


def describe_changes(
    raw_table: Table, recoded_table: Table, selection: Selection, study: Study, columns: pd.DataFrame
) -> list[str]:
    """Return a sentence for each change. `columns` are the typed columns that the paper reports."""
    table, displayed = selection.table, {*columns, study.outcome}
    formulas = {name: formula for name, formula in study.formulas.items() if {name, *formula.names} <= set(table.names)}
    return [
        *(f"The table was joined on '{study.id}' with {description}." for description in table.joins),
        *_describe_recodings(raw_table, recoded_table, table, study, displayed),
        *_describe_merge(selection.flow, study),
        *(_describe_derivation(table, name, formula, study) for name, formula in formulas.items()),
        *_describe_limit_values(table, columns, study),
        *_describe_declared_codes(table, [name for name in columns if name != study.id], study),
    ]


def _describe_declared_codes(table: Table, names: Iterable[str], study: Study) -> list[str]:
    """Describe the values of the columns `names` that `missing` matched. Rare values and their counts are omitted."""
    columns_by_subject: dict[str, list[str]] = {}
    for name in names:
        if name not in table.names or not (codes := table.get_missing_codes(name)):
            continue
        cells = table.cells[name]
        matched = cells[table.match_cells(cells, codes).to_numpy() & ~cells.str.lower().isin(NA_VALUES)]
        if matched.empty:
            continue
        values = sorted(matched.unique())
        is_common = {
            value: count_patients_with_value(table, name, value, study) >= MIN_REPORTABLE_COUNT for value in values
        }
        is_public = len(values) <= MAX_QUOTED_CODES and all(is_common[text] or is_conventional(text) for text in values)
        quoted = " or ".join(dict.fromkeys(map(normalize_number, values)))
        subject = f"The value {quoted} was" if is_public else "Values that the study declared were"
        label = (name in study.labels and study.labels[name].name) or f"'{name}'"
        count = f" (n = {len(matched):,})" if any(is_common.values()) else ""
        columns_by_subject.setdefault(subject, []).append(label + count)
    return [
        f"{subject} treated as missing for {join_labels(labels, MAX_LISTED_COLUMNS)}."
        for subject, labels in columns_by_subject.items()
    ]


def _format_columns(study: Study, *names: str) -> str:
    """Return the labels of `names` if each has one, and otherwise the quoted column names."""
    if all(name in study.labels and study.labels[name].name for name in names):
        return ", ".join(format_column_label(study.labels, name) for name in names)
    return quote_names(list(names))


def _describe_recodings(before: Table, after: Table, selected: Table, study: Study, displayed: set[str]) -> list[str]:
    """Original values are never quoted, since recoded values are often free text or rare diagnoses."""
    descriptions = []
    for name, rule in study.recode.items():
        if name in before.names:
            changed = (before.get_labelled_values(name).fillna("") != after.get_values(name).fillna("")).sum()
            is_public = name in displayed and all(level and not is_rare(selected, name, level, study) for level in rule)
            levels = f" to {quote_names(list(rule))}" if is_public else ""
            label = _format_columns(study, name)
            descriptions.append(f"{label} was recoded{levels}, which changed {pluralize_noun(changed, 'cell')}.")
    return descriptions


def _describe_merge(flow: Flow, study: Study) -> list[str]:
    if study.repeats != "merge":
        return []
    index = [step for step, _ in flow].index(MERGE_STEP)
    (_, rows), (_, patients) = flow[index - 1 : index + 1]
    order = f"'{study.order_by}'" if study.order_by else "the table"
    return [
        f"{rows:,} records were merged into one for each of {pluralize_noun(patients, 'patient')}, with the recorded "
        f"outcome and each predictor's first recorded value, in the order of {order}."
    ]


def _describe_derivation(table: Table, name: str, formula: Node, study: Study) -> str:
    """Name only the source columns if `formula` contains an id or a rare value."""
    if name == study.time and (dates := find_follow_up_dates(study)):
        start, *ends = (part.text for part in dates.parts)
        return f"Follow-up ran from '{start}' to {'the first recorded of ' * (len(ends) > 1)}{quote_names(ends)}."
    levels, columns = [node.text for node in formula.walk() if node.kind == "level"], [*formula.names, name]
    levels += [number for _, number in list_compared_numbers(formula) if not is_conventional(number)]
    table = add_raw_columns(table)
    columns += [get_raw_name(column) for column in columns if column in table.before_derive]
    if study.id in columns or any(is_rare(table, column, level, study) for column in columns for level in levels):
        return f"{_format_columns(study, name)} was derived from {_format_columns(study, *formula.names)}."
    return f"{_format_columns(study, name)} was derived as {study.derive[name]}."


def _describe_limit_values(table: Table, columns: pd.DataFrame, study: Study) -> list[str]:
    """Describe the numbers that were written as a detection limit (<0.01) or a percentage (20%)."""
    numeric = {name: table.get_values(name) for name, column in columns.items() if column.dtype == float}
    with_symbols = {name: cells for name, cells in numeric.items() if cells.str.contains("[<>≤≥%]").any()}
    limited = [
        f"{rows:,} in {_format_columns(study, name)}"
        for name, cells in with_symbols.items()
        if (rows := has_limit_sign(cells).sum())
    ]
    percent = [name for name, cells in with_symbols.items() if cells.str.endswith("%").any()]
    candidates = {
        f"Values below or above a limit were read at that limit: {', '.join(limited)}.": limited,
        f"Percentages were read as numbers out of 100 in {_format_columns(study, *percent)}.": percent,
    }
    return [sentence for sentence, applies in candidates.items() if applies]
