"""Detect missing-value codes and outliers in numeric columns."""

import re

import numpy as np
import pandas as pd

from riskbook.cohort.columns import MISSING_VALUE_CODES, extend_missing_codes
from riskbook.config.study import Study
from riskbook.errors import Fix, UserError
from riskbook.io.numbers import parse_measurements
from riskbook.io.table import Table
from riskbook.text import is_number, join_messages, pluralize_noun

MAX_OUTLIER_PROPORTION = 0.1  # of a column's values
_UNKNOWN = r"(?i)unknown|missing|refus|declin|\bn/?a\b|(\bnot|n.t) (know|ask|applic|record|done|assess|avail|measur)"


def find_suspected_codes(column: pd.Series) -> dict[str, int]:
    """Return the count of each code, such as 999 or -1, that is separated from a numeric column's other values."""
    if column.dtype != float or not np.isin(column.to_numpy(), MISSING_VALUE_CODES).any():
        return {}
    counts = column.value_counts()
    is_code = counts.index.isin(MISSING_VALUE_CODES)
    others = counts[~is_code]
    # A code within the other values, such as a real 9, widens the range that later codes are tested against.
    low, high = others.index.min(), others.index.max()
    counts_by_code = {}
    for code in sorted(counts.index[is_code], key=abs):
        is_negative = code < 0 <= low and (code != -1 or high > 1)
        is_outside = code > high + max(2, (high - low) / 4) or code < low - (high - low)
        # An assay that saturates at 999 also has a spike there, but no values above it.
        is_spike = 777 <= code < high and len(others) > 20 and counts[code] >= 5 * others.drop(0, errors="ignore").max()
        if is_negative or is_outside or is_spike:
            counts_by_code[f"{code:g}"] = int(counts[code])
        else:
            low, high = min(low, code), max(high, code)
    return counts_by_code


def find_definite_codes(column: pd.Series) -> dict[str, int]:
    """Return the suspected codes that the tail of a skewed distribution could not produce by chance."""
    counts_by_code = find_suspected_codes(column)
    high = column[~column.isin([float(code) for code in counts_by_code])].max() if counts_by_code else 0
    return {code: rows for code, rows in counts_by_code.items() if rows > 2 or not 0 < float(code) <= 2 * high}


def find_labelled_codes(column: pd.Series, labels: dict[str, str]) -> dict[str, int]:
    """Return the count of each value in a numeric column that the file's `labels` mark as a code."""
    labelled = {float(code): label for code, label in labels.items() if is_number(code)}
    counts = column.value_counts()
    unlabelled = counts.index[~counts.index.isin(list(labelled))]
    # A scale names its two ends, as in 0 "none" and 10 "worst", and perhaps its middle.
    bottom = max((code for code in labelled if code <= unlabelled.min()), default=np.nan)
    top = min((code for code in labelled if code >= unlabelled.max()), default=np.nan)
    is_scale = bottom >= 0 and (top <= unlabelled.max() + 1 <= 10 or top % 5 == 0)

    def is_amount(code: float, label: str) -> bool:
        return not re.search(_UNKNOWN, label) and (
            code == 0 or (is_scale and bottom <= code <= top) or f"{code:g}" in re.findall(r"[0-9.]+", label)
        )

    return {
        f"{code:g}": int(counts[code])
        for code, label in labelled.items()
        if code in counts and not is_amount(code, label)
    }


def find_missing_codes(table: Table, name: str, column: pd.Series) -> dict[str, int]:
    """Return the count of each value that the user must declare before `column` is read as numeric."""
    labels = table.value_labels.get(name)
    return find_definite_codes(column) | (find_labelled_codes(column, labels) if labels else {})


def check_missing_codes(table: Table, columns: pd.DataFrame, study: Study) -> None:
    """Raise for undeclared missing-value codes in the numeric `columns` or in their source columns."""
    numeric = {name: column for name, column in columns.items() if column.dtype == float}
    sources = [name for name in study.list_source_columns(columns) if name not in columns and name in table.names]
    numeric |= {name: parse_measurements(table.get_values(name)) for name in sources if name not in study.categorical}
    # A formula's result is intended, even if it is -1 or 9.
    exempt = {*study.trusted, *(name for name, formula in study.formulas.items() if name not in formula.names)}
    codes_by_column = {
        name: codes
        for name, column in numeric.items()
        if name not in exempt and (codes := find_missing_codes(table, name, column))
    }
    if not codes_by_column:
        return

    def describe_code(name: str, code: str, rows: int) -> str:
        label = table.value_labels.get(name, {}).get(code)
        reason = f"which the file labels '{label}'" if label else "apart from its other values"
        return f"'{name}' is {code} in {pluralize_noun(rows, 'row')}, {reason}."

    causes = [describe_code(name, *code) for name, codes in codes_by_column.items() for code in codes.items()]
    raise UserError(
        f"{join_messages(causes)} A missing-value code that is read as a measurement biases the model.",
        "If a column holds only codes, list it under categorical.",
        Fix("If they are real measurements:", trusted=[*study.trusted, *codes_by_column]),
        Fix(
            "If they mean unknown:",
            missing=extend_missing_codes(study, {name: list(codes) for name, codes in codes_by_column.items()}),
        ),
    )


def find_outliers(column: pd.Series) -> list[float]:
    """Return the few values whose distance from the rest exceeds the range of the rest, such as an age of 300."""
    if column.dtype != float:
        return []
    values, counts = np.unique(column.dropna(), return_counts=True)
    outliers: list[float] = []
    for ordered, rows in ((values, counts), (values[::-1], counts[::-1])):
        # The width is taken from the 5th percentile, so that an outlier at the other end cannot mask these.
        start = ordered[np.searchsorted(rows.cumsum(), 0.05 * rows.sum())] if len(rows) else 0
        distances, widths = np.abs(np.diff(ordered)), np.abs(ordered[:-1] - start)
        is_separated = (distances > widths * np.where(np.arange(len(distances)) < 4, 3, 1)) & (widths > 0)
        boundaries = np.flatnonzero(is_separated & (rows.cumsum()[:-1] >= (1 - MAX_OUTLIER_PROPORTION) * rows.sum()))
        outliers += ordered[boundaries[0] + 1 :].tolist() if len(boundaries) else []
    return sorted(outliers)
