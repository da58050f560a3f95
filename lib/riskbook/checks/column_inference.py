"""Profile each column of a table that has no study file yet."""

from dataclasses import dataclass, field

import numpy as np

from riskbook import limits
from riskbook.checks.duplicates import DuplicateDetector
from riskbook.checks.identifiers import detect_identifier_kind, is_patient_id_column
from riskbook.checks.leakage import compute_univariable_auc, detect_leakage
from riskbook.checks.missing_codes import find_missing_codes, find_suspected_codes
from riskbook.cohort.columns import convert_to_categorical, find_non_numeric_cells, infer_text_kind
from riskbook.cohort.merging import encode_patient_ids
from riskbook.cohort.outcome import MAX_OUTCOME_VALUES
from riskbook.cohort.spellings import find_verbatim_spellings
from riskbook.config.study import Range
from riskbook.io.numbers import parse_measurements, parse_numbers
from riskbook.io.table import Table, make_cell_keys
from riskbook.text import pluralize_noun, quote_names

CODE_COUNT_RANGE = range(3, 31)
NEUTRAL_CLASS_NAMES = ("with the other", "rows with one outcome")  # the event may not be known yet


@dataclass(frozen=True)
class ColumnProfile:
    name: str
    description: str = ""
    auc: float = np.nan
    exclusion_reason: str | None = None  # why it should not be a predictor
    codes: list[str] = field(default_factory=list)  # its values, if they may be codes and not amounts
    sentinels: list[str] = field(default_factory=list)
    leakage_reason: str | None = None  # why it may have been recorded after the outcome; only the user can say


def propose_id(table: Table, outcome: str) -> str | None:
    """Return the column that groups a patient's rows, by its values or else its heading; or one that is unique in every
    row.
    """
    rows = len(table.cells)
    complete_columns = [name for name in table.names if name != outcome and table.get_values(name).count() > 0.9 * rows]
    # Given both, the patient's number has fewer values than the visit's.
    id_headings = [
        name
        for name in complete_columns
        if is_patient_id_column(table, name) and table.get_values(name).nunique() * 50 > rows
    ]
    named_id = min(id_headings, key=lambda name: table.get_values(name).nunique(), default=None)
    patient = encode_patient_ids(table.get_values(named_id)) if named_id else np.arange(rows)
    if (
        id_name := DuplicateDetector(table, outcome, patient).find_id_column(
            {named_id or ""}, id_headings, strict=named_id is not None
        )
        or named_id
    ):
        return id_name
    unique = (
        name for name in complete_columns if table.get_values(name).is_unique and not table.get_values(name).hasnans
    )
    return next(
        (name for name in unique if detect_identifier_kind(table.get_values(name), patient) not in (None, "dates")),
        None,
    )


def infer_provisional_outcome(table: Table, column: str, event: list[str | Range] | None) -> np.ndarray:
    """Return a 0/1 outcome to rank columns by. A univariable AUC has no direction, so `event` may be unknown."""
    keys = make_cell_keys(table.get_values(column))
    if event:
        is_event = table.match_rows(column, event)
    elif keys.nunique() > MAX_OUTCOME_VALUES:
        numbers = parse_numbers(keys)
        is_event = numbers > numbers.median()
    else:
        is_event = keys == keys.mode()[0]
    return is_event.to_numpy(dtype=int)


def profile_column(table: Table, name: str, outcome: np.ndarray, patient: np.ndarray) -> ColumnProfile:
    values = table.get_labelled_values(name)
    if values.nunique(dropna=False) == 1:
        return ColumnProfile(name, exclusion_reason="never varies" if values.count() else "empty")
    if identifier_kind := detect_identifier_kind(values, patient):
        return ColumnProfile(name, exclusion_reason=f"seems to hold {identifier_kind}")

    column, codes, kind = parse_measurements(values), [], infer_text_kind(values)
    verbatim = find_verbatim_spellings(values)
    if kind == "number":
        description = "number"
        if (
            column.nunique() in CODE_COUNT_RANGE
            and (column.dropna() % 1 == 0).all()
            and not parse_numbers(values.dropna()).hasnans
        ):
            counts = convert_to_categorical(values, verbatim).value_counts(sort=False)
            codes = [code for code, rows in counts.items() if rows >= limits.MIN_REPORTABLE_COUNT] or [
                "each in few rows"
            ]
    elif kind == "malformed":
        # It stays among the predictors, where `check` offers the ways to read it.
        description = (
            f"number, but for {pluralize_noun(len(find_non_numeric_cells(values)), 'cell')} that check will ask about"
        )
    else:
        column = convert_to_categorical(values, verbatim)
        level_count = len(column.cat.categories)
        # A rare value could be a note about one patient, and study files are shared.
        common = [level for level, rows in column.value_counts().items() if rows >= limits.MIN_REPORTABLE_COUNT]
        examples = f" such as {quote_names(common[:3])}" if common else ""
        description = f"category with {pluralize_noun(level_count, 'level')}{examples}"
        if level_count > limits.MAX_CATEGORY_LEVELS:
            return ColumnProfile(name, exclusion_reason=f"over {limits.MAX_CATEGORY_LEVELS:,} levels")
    if values.hasnans:
        description += f", {values.isna().sum():,} missing"
    auc = compute_univariable_auc(column, outcome)
    if auc == 1 and column.nunique() == 2 and not column.hasnans:
        return ColumnProfile(name, exclusion_reason="the outcome under another name")
    leakage_reason = detect_leakage(column, outcome, NEUTRAL_CLASS_NAMES) if 0 < outcome.sum() < len(outcome) else None
    missing_codes = (
        find_suspected_codes(column) | find_missing_codes(table, name, column) if column.dtype == float else {}
    )
    return ColumnProfile(name, description, auc, None, codes, list(missing_codes), leakage_reason)
