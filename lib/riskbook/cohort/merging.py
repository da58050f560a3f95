"""`repeats: merge`: combine each patient's rows of a long-format table into one."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from riskbook.cohort.transforms import derive_columns
from riskbook.config.study import Study
from riskbook.errors import Fix, UserError
from riskbook.io.table import Table
from riskbook.text import pluralize_noun

MAX_VISITS = 50


def normalize_patient_ids(ids: pd.Series) -> pd.Series:
    """Return `ids` in lower case and without a trailing .0."""
    return ids.str.lower().str.replace(r"^([0-9]+)\.0+$", r"\1", regex=True)


def encode_patient_ids(ids: pd.Series) -> np.ndarray:
    """Encode `ids` from 0 by first appearance, ignoring case and a trailing .0. Each missing id is a separate patient."""
    codes = pd.factorize(normalize_patient_ids(ids))[0]
    return pd.factorize(np.where(codes < 0, -1 - np.arange(len(codes)), codes))[0]


def encode_patient_column(table: Table, column: str) -> pd.Series:
    return pd.Series(encode_patient_ids(table.get_values(column)), table.cells.index)


def get_patient_codes(table: Table, study: Study) -> pd.Series:
    """Return `encode_patient_column` for the study's `id`, which may have yet to be derived."""
    assert study.id
    return encode_patient_column(derive_columns(table, study, [study.id]), study.id)


def rank_within_patient(table: Table, patient: pd.Series, column: str) -> pd.Series:
    """Rank each patient's rows by `column`, a date or number: NaN where it is missing, and ties in file order."""
    is_repeated = patient.duplicated(keep=False)
    ranks = table.select_rows(is_repeated).apply_to_parsed_values(
        column, lambda order: order.groupby(patient[is_repeated]).rank(method="first")
    )
    return ranks.reindex(patient.index).mask(~is_repeated, 1)


def find_visit_columns(table: Table, study: Study) -> list[str]:
    """Return the columns of eligibility rules that identify a visit, and so exclude rows and not patients."""
    patient = get_patient_codes(table, study)

    def is_visit_column(column: str) -> bool:
        rows = pd.DataFrame({"patient": patient, "value": table.get_keys(column)})
        is_complete = rows["value"].count() > 0.9 * len(rows) and patient.duplicated().any()
        is_candidate = is_complete and rows["value"].nunique() <= MAX_VISITS
        return bool(is_candidate and rows.duplicated().sum() < 0.05 * patient.duplicated().sum() + 1)

    present = [name for name in study.eligibility_columns if name not in study.derive]
    return [name for name in present if name == study.order_by or is_visit_column(name)]


def merge_patient_rows(table: Table, study: Study, check_outcome: bool = True) -> Table:
    """Keep each patient's first non-missing value of each column, in the order of `order_by` or else of the file."""
    assert study.id
    with_ids = derive_columns(table, study, [study.id, *filter(None, [study.order_by])])
    patient = encode_patient_column(with_ids, study.id)
    order = patient.index
    if study.order_by and study.order_by in with_ids.names:
        ranks = rank_within_patient(with_ids, patient, study.order_by)
        for row in ranks.index[ranks.isna()][:1]:
            raise UserError(
                f"'{study.order_by}' is blank in row {row}, and it must put each patient's rows in order.",
                "Fill it in, leave those rows out under exclude_rows, or remove order_by to follow the file's order.",
            )
        order = ranks.sort_values(kind="stable").index
    for name in study.list_source_columns(study.outcome_columns):
        if check_outcome and name in table.names:
            _check_consistent_outcome(table.get_keys(name), patient)
    return take_first_recorded(table, patient, order)


def take_first_recorded(table: Table, patient: pd.Series, order: pd.Index) -> Table:
    """Return one row for each patient, indexed by their first row number in the file."""
    recorded = pd.DataFrame({name: table.cells[name].where(table.get_values(name).notna()) for name in table.names})
    first = recorded.loc[order].groupby(patient[order]).first()
    starts = patient.index[~patient.duplicated()]
    # If every value is missing, keep the first row's missing-value code, which a rule may match.
    return replace(table, cells=first.set_axis(starts).fillna(table.cells.loc[starts]))


def _check_consistent_outcome(outcome: pd.Series, patient: pd.Series) -> None:
    differs = outcome.groupby(patient).transform("nunique") > 1
    if differs.any():
        first = outcome[patient == patient[differs].iloc[0]].dropna().drop_duplicates().index
        raise UserError(
            f"'{outcome.name}' differs between the rows of {pluralize_noun(patient[differs].nunique(), 'patient')} "
            f"(first in rows {first[0]} and {first[1]}), so merging cannot tell which is the outcome.",
            "Leave out the visits that do not count, under exclude_rows.",
            Fix("Or keep every row, with no patient on both sides of a split:", repeats="all"),
        )


def find_lost_columns(table: Table, patient: pd.Series, kept: pd.Index, columns: Iterable[str]) -> list[str]:
    """Return the `columns` that many patients have recorded only in rows outside `kept`."""
    is_kept, codes = table.cells.index.isin(kept), patient.to_numpy()
    if is_kept.all() or not patient.duplicated().any():
        return []
    is_retained, lost = np.bincount(codes, is_kept) > 0, []
    for name in columns:
        recorded = table.get_values(name).notna().to_numpy()
        total_count, kept_count = (
            (np.bincount(codes, rows) > 0)[is_retained].sum() for rows in (recorded, recorded & is_kept)
        )
        lost += [name] if kept_count * 2 < total_count and total_count * 4 >= is_retained.sum() else []
    return lost
