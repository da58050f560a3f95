"""Detect undeclared repeated patients, who could otherwise be on both sides of a split."""

import numpy as np

from riskbook.checks.duplicates import DuplicateDetector
from riskbook.checks.identifiers import is_patient_id_column
from riskbook.cohort.merging import encode_patient_column, encode_patient_ids, find_lost_columns
from riskbook.cohort.row_selection import Selection, extend_exclusion_rules
from riskbook.config.study import Study
from riskbook.errors import Fix, UserError
from riskbook.io.table import Table
from riskbook.text import pluralize_noun

_SPLIT_CONSEQUENCE = "so a patient could be on both sides of a split"


def check_undeclared_repeats(
    selection: Selection, study: Study, used: list[str], check_duplicates: bool = True
) -> None:
    """Raise if a column looks like an undeclared patient id or, with `check_duplicates`, if many rows are near
    duplicates.
    """
    if study.repeats == "none":
        return
    table, kept = selection.eligible, selection.table
    detector = _create_detector(table, study)
    ignored = {*study.trusted, *study.derive, *filter(None, [study.id])}
    id_headings = [name for name in table.names if name not in ignored and is_patient_id_column(table, name)]
    by_values = detector.find_id_column(ignored, id_headings, strict=study.id is not None)
    # If `id` is declared, a heading alone is not enough evidence.
    for name in filter(None, [by_values, *(id_headings if study.id is None else [])]):
        patient = encode_patient_column(table, name)
        declared_ids = encode_patient_ids(kept.get_values(study.id)) if study.id else np.arange(len(kept.cells))
        candidate_ids = patient[kept.cells.index].set_axis(declared_ids).groupby(level=0).first()
        lost = find_lost_columns(table, patient, kept.cells.index, used)
        if lost or candidate_ids.duplicated().any():
            reason = "its equal values mark rows that are alike" if name == by_values else "it is headed as one"
            repeated = pluralize_noun(patient[patient.duplicated()].nunique(), "value")
            consequence = "and a patient's values are spread over them" if lost else _SPLIT_CONSEQUENCE
            raise UserError(
                f"'{name}' looks like a patient's id, since {reason}. "
                f"{repeated} of it repeat in several rows, {consequence}.",
                Fix("If it is no id:", trusted=[*study.trusted, name]),
                Fix(
                    f"Otherwise{', and take it out of predictors' if name in study.predictors else ''}:",
                    id=name,
                    repeats="merge" if lost else "all",
                ),
            )
    if check_duplicates and (
        duplicates := (detector if kept is table else _create_detector(kept, study)).find_duplicate_rows(
            {study.id or ""}
        )
    ):
        duplicate_count, counter = duplicates
        if counter:
            later = list(kept.get_values(counter).unique()[1:])
            message = f"If '{counter}' numbers the copies, keep the first; riskbook imputes missing values itself:"
            fix = Fix(message, exclude_rows=extend_exclusion_rules(study, counter, *later))
        else:
            fix = Fix("Otherwise name a column that tells patients apart:", id="COLUMN", repeats="all")
        raise UserError(
            f"{duplicate_count:,} of the {len(kept.cells):,} rows are near copies of others, outcome included, as when "
            f"imputations are stacked or a patient's visits repeat, {_SPLIT_CONSEQUENCE}.",
            Fix("If they really are different patients:", repeats="none"),
            fix,
        )


def _create_detector(table: Table, study: Study) -> DuplicateDetector:
    patient = encode_patient_ids(table.get_values(study.id)) if study.id else np.arange(len(table.cells))
    return DuplicateDetector(table, study.outcome, patient)
