"""Match `include_rows` and `exclude_rows`, and decide under `repeats: merge` which apply to single rows."""

from collections.abc import Collection

import pandas as pd

from riskbook.cohort.merging import get_patient_codes
from riskbook.cohort.transforms import derive_columns
from riskbook.config.study import Range, Study, serialize_values
from riskbook.errors import Fix, UserError
from riskbook.formula.parser import quote_column_name
from riskbook.io.table import Table
from riskbook.text import pluralize_noun


def match_ineligible_rows(table: Table, study: Study, column: str) -> pd.Series:
    """Mark the rows that either rule on `column` leaves out. An empty rule leaves out none."""
    is_excluded, included = table.match_rows(column, study.exclude_rows.get(column, [])), study.include_rows.get(column)
    return is_excluded | ~table.match_rows(column, included) if included else is_excluded


def _mark_patients(rows: pd.Series, patient: pd.Series) -> pd.Series:
    """Mark every row of each patient who has a row marked in `rows`."""
    return patient.isin(patient[rows])


def _evaluate_rule(table: Table, study: Study, column: str) -> tuple[pd.Series, pd.Series]:
    """Return the rows whose recorded value the rule excludes, and those whose recorded value it allows."""
    is_known = pd.Series(True, table.cells.index)
    for source in (name for name in study.list_source_columns([column]) if name in table.names):
        is_known &= table.get_values(source).notna()
    try:
        evaluated = derive_columns(table.select_rows(is_known), study, [column])
    except UserError:  # a formula has to be defined only on merged rows
        evaluated = Table(table.cells[:0].assign(**{column: ""}))
    is_recorded, is_excluded = (evaluated.get_values(column).notna(), match_ineligible_rows(evaluated, study, column))
    excluded, allowed = is_recorded & is_excluded, is_recorded & ~is_excluded
    return excluded.reindex(is_known.index, fill_value=False), allowed.reindex(is_known.index, fill_value=False)


def mark_excluded_rows(table: Table, study: Study, column: str) -> pd.Series:
    """Mark the rows that `column` excludes, of patients who also have a row that it allows.

    Rows in an excluded range stay if they alone hold the patient's outcome: a later measurement is no reason to lose it.
    """
    patient, (excluded, allowed) = get_patient_codes(table, study), _evaluate_rule(table, study, column)
    rows = excluded & _mark_patients(allowed, patient)
    listed = [*study.exclude_rows.get(column, []), *study.include_rows.get(column, [])]
    if rows.any() and any(isinstance(value, Range) for value in listed):
        for name in (name for name in study.list_source_columns(study.outcome_columns) if name in table.names):
            has_outcome = table.get_values(name).notna()
            rows &= _mark_patients(has_outcome & ~rows, patient) | ~_mark_patients(has_outcome, patient)
    return rows


def check_rule_ambiguity(table: Table, study: Study, column: str, predictors: Collection[str]) -> None:
    """Raise if a flag is blank on a patient's other rows, and those rows would make a whole record without it."""
    names = [name for name in study.list_source_columns(predictors) if name in table.names]
    if column in (*study.derive, *names, *study.include_rows):
        return
    patient, (excluded, allowed) = get_patient_codes(table, study), _evaluate_rule(table, study, column)
    is_ambiguous = excluded & ~_mark_patients(allowed, patient) & _mark_patients(~excluded, patient)
    for name in names if is_ambiguous.any() else ():
        is_recorded = table.get_values(name).notna()
        is_ambiguous &= ~is_recorded | _mark_patients(is_recorded & ~excluded, patient)
    # A column that other patients have on one row alone, with an allowed value, is an attribute of the patient.
    if is_ambiguous.any() and not allowed.any():
        flag = f"{column} (patient)"
        raise UserError(
            f"exclude_rows matches '{column}' on some rows of {pluralize_noun(patient[is_ambiguous].nunique(), 'patient')} "
            f"(first in row {is_ambiguous.idxmax()}) and it is blank on their others, so with `repeats: merge` it could "
            "exclude either those rows or the patients.",
            Fix(
                "To exclude the patients, put the rule on a derived copy, which sees the merged row:",
                derive={**study.derive, flag: quote_column_name(column)},
                exclude_rows={
                    flag if name == column else name: serialize_values(values)
                    for name, values in study.exclude_rows.items()
                },
                exclude=[*study.exclude, column, flag],
            ),
            Fix("To exclude only those rows, give the blanks a value:", recode={column: {"(blank)": [""]}}),
        )
