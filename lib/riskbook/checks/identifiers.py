"""Detect dates, names and record numbers. No message quotes a value."""

import re

import numpy as np
import pandas as pd

from riskbook.cohort.columns import MAX_DISCRETE_VALUES
from riskbook.config.study import Study
from riskbook.errors import Fix, UserError
from riskbook.io.dates import DATE_PATTERN, SPREADSHEET_SERIAL_RANGE
from riskbook.io.numbers import COMMA_NUMBER_PATTERN, MEASUREMENT_PATTERN, parse_numbers
from riskbook.io.table import Table
from riskbook.limits import MIN_REPORTABLE_COUNT
from riskbook.text import split_words

PATIENT_WORDS = {"patient", "pat", "pt", "subject", "subj", "participant", "person", "mrn", "nhs", "ssn", "pid"}
NUMBER_WORDS = {"id", "no", "nr", "nbr", "num", "number", "code", "key", "identifier"}
RECORD_WORDS = {"record", "case", "chart", "file", "hospital", "study", "encounter", "accession", "visit"}
PERSONAL_WORDS = {"surname", "firstname", "lastname", "initials", "phone", "email", "address", "postcode"}
DATE_WORDS = {"date", "dob", "dt", "birthday", "birthdate"}
MIN_DISTINCT_VALUES = 20
MAX_PLACEHOLDERS = 3  # values such as "none" and "no", in a column whose other values may be notes or dates
FREE_TEXT = "names, identifiers or free text"


def _split_heading(name: str) -> set[str]:
    return set(split_words(re.sub(r"(?i)(patient|subject|record|study|case|pat|pt)(id|no)\b", r"\1 \2", name)))


def _is_patient_heading(name: str) -> bool:
    """Return True for `id`, `Patient No` or `mrn`, and False for `patient age` or `visit_id`."""
    words = _split_heading(name)
    return words <= PATIENT_WORDS | NUMBER_WORDS | {"study", "hospital", "name"} and bool(
        words & (PATIENT_WORDS | {"id"})
    )


def _is_measurement(values: pd.Series) -> bool:
    """Return True if `values` are distributed like a measurement, whatever the heading: PT is also a clotting time."""
    numbers = parse_numbers(values).dropna()
    if len(numbers) * 2 <= values.count():
        return False
    if (numbers % 1 != 0).any():
        return len(_split_heading(str(values.name))) == 1
    # Ids come in order, or are spread evenly, or are long. A measurement peaks in the middle of its range.
    in_order = numbers.drop_duplicates().is_monotonic_increasing
    is_peaked = np.ptp(numbers.quantile([0.25, 0.75])) < 0.4 * np.ptp(numbers)
    is_short = (
        len(_split_heading(str(values.name))) == 1 and len(str(values.name)) <= 3 and str(values.name).lower() != "id"
    )
    return bool(is_short and is_peaked and not in_order and numbers.median() < 1000)


def is_patient_id_column(table: Table, name: str) -> bool:
    """Return True if column `name` has the heading and the cardinality of a patient id."""
    if not _is_patient_heading(name):
        return False
    values = table.get_values(name)
    return values.nunique() >= min(MIN_DISTINCT_VALUES, len(values)) and not _is_measurement(values)


def _is_record_heading(name: str) -> bool:
    words = _split_heading(name)
    known = PATIENT_WORDS | NUMBER_WORDS | RECORD_WORDS | {"row", "index", "unnamed"}
    return bool(words) and (words <= known or bool(words & {"id", "mrn", "ssn", "phone"}))


def detect_identifier_kind(values: pd.Series, patient: np.ndarray) -> str | None:
    """Return the kind of identifier that `values` appear to hold, or None."""
    present, name, patients = values.dropna(), str(values.name), patient.max() + 1
    if present.empty:
        return None
    counts = present.value_counts(sort=False)
    distinct = pd.Series(counts.index, dtype="str")
    numbers = parse_numbers(distinct).dropna()
    if len(numbers) < len(distinct) or numbers.max() >= SPREADSHEET_SERIAL_RANGE[0]:  # small numbers are neither
        if counts[distinct.str.fullmatch(DATE_PATTERN).to_numpy()].sum() * 2 > len(present):
            return "dates"
        if sparse_kind := _detect_sparse_identifiers(distinct, counts.to_numpy()):
            return sparse_kind
    is_high_cardinality = len(distinct) > min(len(present), patients) / 2
    if len(numbers) * 2 < len(distinct):
        words = _split_heading(name)
        by_name = (
            words & PERSONAL_WORDS
            or ("name" in words and is_high_cardinality)
            or (_is_patient_heading(name) and is_high_cardinality)
        )
        measured = distinct.str.fullmatch(f"{MEASUREMENT_PATTERN}|{COMMA_NUMBER_PATTERN}").mean() > 0.5
        long_digits = distinct.str.count("[0-9]").median() >= 6
        is_mostly_unique = (
            is_high_cardinality and len(distinct) >= MAX_DISCRETE_VALUES and (long_digits or not measured)
        )
        return FREE_TEXT if is_mostly_unique or (by_name and len(distinct) > 2) else None
    if len(numbers) < MIN_DISTINCT_VALUES:
        return None
    # Spreadsheets count days from 1900, SAS and Stata from 1960, SPSS seconds from 1582.
    named_date = _split_heading(name) & DATE_WORDS and numbers.median() > 10_000
    if named_date or numbers.between(*SPREADSHEET_SERIAL_RANGE).all():
        return "dates"
    if (numbers % 1 != 0).any() or numbers.min() < 0:
        return None
    if _is_record_heading(name) and not _is_measurement(present) and len(distinct) * 10 > min(len(present), patients):
        return "record numbers"
    # A number for each row, or one for each patient. A measurement has a new value at each visit, and repeats others'.
    if (
        len(distinct) < 0.95 * min(len(present), patients)
        or len(distinct) < 0.95 * values.groupby(patient).nunique().sum()
    ):
        return None
    is_sequential = np.ptp(numbers) < 1.2 * len(numbers) or numbers.is_monotonic_increasing
    # Counts such as platelets can be as long, but are rounded or spread over many lengths.
    is_serial = numbers.min() >= 100_000 and numbers.max() < 100 * numbers.min() and (numbers % 10).any()
    return "record numbers" if is_sequential or is_serial else None


def _detect_sparse_identifiers(distinct: pd.Series, row_counts: np.ndarray) -> str | None:
    """Detect free text or dates among the rare values of a column that mostly holds placeholders such as "none"."""
    if not 0 < (row_counts >= MIN_REPORTABLE_COUNT).sum() <= min(MIN_DISTINCT_VALUES, len(row_counts) - 1):
        return None
    rare, single = distinct[row_counts < MIN_REPORTABLE_COUNT], distinct[row_counts == 1]
    numbers, dates = parse_numbers(rare), rare[rare.str.fullmatch(DATE_PATTERN)]
    if len(dates) * 2 >= len(rare) and (len(dates) > 2 or dates.str.contains("[0-9]{4}").any()):
        return "dates"
    has_few_placeholders = len(distinct) - len(rare) <= MAX_PLACEHOLDERS
    if has_few_placeholders and len(rare) >= MAX_DISCRETE_VALUES and numbers.between(*SPREADSHEET_SERIAL_RANGE).all():
        return "dates"
    if parse_numbers(distinct).count() * 2 >= len(distinct):
        return None
    # A long tail of diagnoses has short names, and several patients for many of them.
    is_free_text = (single.str.count(" ") >= 4) | single.str.contains("[0-9]{5}|@") | single.isin(dates)
    words = single[~single.str.fullmatch(MEASUREMENT_PATTERN)]
    is_mostly_unique = has_few_placeholders and len(words) >= max(MAX_DISCRETE_VALUES, 0.8 * len(rare))
    return FREE_TEXT if is_mostly_unique or (is_free_text.sum() > 2 and is_free_text.sum() * 2 >= len(rare)) else None


def check_identifiers(table: Table, study: Study, used: list[str], patient: np.ndarray) -> None:
    """Raise if one of the `used` columns, which the paper reports, holds identifiers and is not `trusted`."""
    kinds = {
        name: kind
        for name in used
        if name not in study.trusted and (kind := detect_identifier_kind(table.get_labelled_values(name), patient))
    }
    if not kinds:
        return
    causes = "; ".join(f"'{name}' seems to hold {kind}" for name, kind in kinds.items())
    fix_keys = {"exclude": list(dict.fromkeys([*study.exclude, *kinds]))}
    for role in ("subgroups", "compare_with"):
        if kinds.keys() & getattr(study, role):
            fix_keys[role] = [item for item in study.model_dump()[role] if isinstance(item, dict) or item not in kinds]
    raise UserError(
        f"{causes}. Such values identify patients and must not enter a model or a paper.",
        "List a column under trusted if it is really a measurement. To keep only whether it is filled, use derive.",
        Fix("Otherwise:", **fix_keys),
    )
