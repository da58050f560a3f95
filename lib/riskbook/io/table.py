"""A format-independent table of text cells, with methods to look up and match their values."""

import operator
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, time
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from riskbook.config.study import ALL_COLUMNS, Range, Study
from riskbook.errors import Fix, UserError, suggest_name
from riskbook.io.dates import parse_dates, require_dates, reverse_day_month_swap
from riskbook.io.numbers import map_unique_values, parse_measurements
from riskbook.text import WHITESPACE_PATTERN, is_number, make_value_key, normalize_text, quote_names

SPREADSHEET_ERRORS = ("#n/a", "#null!", "#div/0!", "#value!", "#ref!", "#num!", "#name?")
NA_VALUES = ("", "na", "n/a", "nan", "?", ".", "null", "<na>", *SPREADSHEET_ERRORS)
BOUND_OPERATORS = {"at_least": operator.ge, "above": operator.gt, "at_most": operator.le, "below": operator.lt}
YEAR_OR_DATE_PATTERN = r"(?:19|20)[0-9]{2}(?:-.+)?"


def format_cell_value(value: Any, decimal: str | None = None) -> str:
    """Return `value` as it would be written in a text file with the decimal mark `decimal`."""
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if pd.isna(value) is True:
        return ""
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    text = str(value)
    return text.removesuffix(".0").replace(".", decimal or ".") if is_number(text) else text


def encode_booleans(frame: pd.DataFrame, skipped: Collection[str] = ()) -> pd.DataFrame:
    """Return `frame` with 0 and 1 in each boolean column whose name is not in `skipped`."""
    names = [
        name
        for name, column in frame.items()
        if pd.api.types.infer_dtype(column) == "boolean" and normalize_text(str(name)) not in skipped
    ]
    return frame.astype(dict.fromkeys(names, "boolean")).astype(dict.fromkeys(names, "Int8"))


def normalize_cells(cells: pd.Series) -> pd.Series:
    def normalize_unique_values(text: pd.Series) -> pd.Series:
        text = text.str.replace(WHITESPACE_PATTERN, " ", regex=True).str.strip()
        if not text.str.isascii().all():
            text = text.str.normalize("NFC").str.replace("^−", "-", regex=True)
        return text

    return map_unique_values(cells.astype("str"), normalize_unique_values)


def make_cell_key(text: str, verbatim: Collection[str]) -> str:
    """Return the comparison key of `text`. A `verbatim` spelling's key is unique, as normalized text contains no tab."""
    return f"{make_value_key(text)}\t{text}" if text in verbatim else make_value_key(text)


def make_cell_keys(cells: pd.Series, verbatim: Collection[str] = ()) -> pd.Series:
    codes, unique_values = pd.factorize(cells)
    verbatim_set = set(verbatim)
    keys = pd.array([make_cell_key(text, verbatim_set) for text in unique_values.tolist()], dtype="str")
    return pd.Series(keys.take(codes, allow_fill=True), cells.index, name=cells.name)


@dataclass(frozen=True)
class Table:
    """Normalized text cells, indexed by row number in the source file."""

    cells: pd.DataFrame
    value_labels: dict[str, dict[str, str]] = field(default_factory=dict)  # by column, then key of the code
    variable_labels: dict[str, str] = field(default_factory=dict)
    separator: str | None = None  # None unless the source is a text file
    missing: dict[str, list[str | Range]] = field(default_factory=dict)
    date_formats: list[str] = field(default_factory=list)
    spellings: dict[str, list[str]] = field(default_factory=dict)  # by column, the verbatim spellings
    before_derive: dict[str, Table] = field(default_factory=dict)  # by self-derived column, the table before it
    joins: tuple[str, ...] = ()  # a description of each table that was joined, with its counts
    sheet: str | None = None  # None unless the source is a workbook
    other_sheets: tuple[str, ...] = ()  # those of the workbook that were neither read nor joined

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, decimal: str | None = None) -> Table:
        def format_values(values: pd.Series) -> pd.Series:
            # Iterating the array keeps float32 short: 0.1, not 0.10000000149.
            return pd.Series([format_cell_value(value, decimal) for value in values.array], dtype="str")

        columns = (
            format_values(column) if column.dtype == object else map_unique_values(column, format_values)
            for _, column in frame.reset_index(drop=True).items()
        )
        cells = pd.concat(map(normalize_cells, columns), axis=1)
        names = [normalize_text(str(name)) for name in frame.columns]
        return cls(cells.set_axis(names, axis=1).set_axis(range(1, len(frame) + 1)))

    @property
    def names(self) -> list[str]:
        return list(self.cells.columns)

    def apply_study(self, study: Study) -> Table:
        """Return a copy with the date formats and missing-value codes of `study`. Codes for all columns skip the id."""
        shared_codes = study.missing.get(ALL_COLUMNS, [])
        codes = {column: [*shared_codes, *column_codes] for column, column_codes in study.missing.items()}
        codes |= {study.id: study.missing.get(study.id, [])} if study.id else {}
        date_formats = [study.date_format] if isinstance(study.date_format, str) else study.date_format or []
        return replace(self, missing=codes, date_formats=date_formats)

    def select_rows(self, rows: pd.Series) -> Table:
        """Return the rows where the boolean mask `rows` is True."""
        return self if rows.all() else replace(self, cells=self.cells[rows])

    def assign_column(self, name: str, cells: pd.Series, verbatim: list[str], missing: list[str | Range]) -> Table:
        """Add or replace the column `name`. A replaced column loses its value labels and missing-value codes."""
        new_cells = self.cells.copy(deep=False)
        new_cells[name] = cells
        labels = {column: labels for column, labels in self.value_labels.items() if column != name}
        table = replace(self, cells=new_cells, value_labels=labels, missing=self.missing | {name: missing})
        return table.mark_verbatim({name: verbatim})

    def mark_verbatim(self, spellings: dict[str, list[str]]) -> Table:
        """Return a table in which `spellings` replaces the verbatim spellings of the columns that it names."""
        merged = {
            column: column_spellings
            for column, column_spellings in (self.spellings | spellings).items()
            if column_spellings
        }
        return self if merged == self.spellings else replace(self, spellings=merged)

    def require_column(self, column: str, source_key: str) -> None:
        """Raise if the table lacks `column`. The message names `source_key`, the study key that refers to it."""
        if column not in self.cells:
            raise make_missing_column_error(column, source_key, self.names)

    def get_verbatim_spellings(self, column: str) -> list[str]:
        return self.spellings.get(column, [])

    def get_missing_codes(self, column: str) -> list[str | Range]:
        return self.missing.get(column, self.missing.get(ALL_COLUMNS, []))

    @cached_property
    def _value_cache(self) -> dict[str, pd.Series]:
        return {}

    def get_values(self, column: str) -> pd.Series:
        """Return the text of `column`, with NaN for blank cells and declared missing-value codes."""
        if column not in self._value_cache:
            cells, verbatim, codes = (
                self.cells[column],
                self.get_verbatim_spellings(column),
                self.get_missing_codes(column),
            )
            unique_values = cells.unique()
            missing_values = [
                text for text in unique_values.tolist() if text.lower() in NA_VALUES and text not in verbatim
            ]
            if codes:
                missing_values += unique_values[
                    self.match_cells(pd.Series(unique_values, name=column), codes).to_numpy()
                ].tolist()
            self._value_cache[column] = cells.mask(cells.isin(missing_values)) if missing_values else cells
        return self._value_cache[column]

    def get_labelled_values(self, column: str) -> pd.Series:
        """Return the values of `column`, with the file's value labels instead of codes if every code has a label."""
        values = self.get_values(column)
        if column not in self.value_labels:
            return values
        labels = make_cell_keys(values).map(self.value_labels[column])
        return labels.astype("str") if labels.count() == values.count() else values

    def get_keys(self, column: str) -> pd.Series:
        """Return the comparison key of each value in `column`."""
        return make_cell_keys(self.get_values(column), self.get_verbatim_spellings(column))

    def match_rows(self, column: str, targets: Sequence[str | Range]) -> pd.Series:
        """Return a mask of the rows that match any of `targets`. Missing values match a blank, and never a range."""
        is_match = self.match_cells(self.cells[column], [value for value in targets if isinstance(value, str)])
        for value in targets:
            if isinstance(value, Range):
                is_date = all(re.fullmatch(YEAR_OR_DATE_PATTERN, bound) for bound in value.bounds.values())
                is_match |= self.apply_to_parsed_values(column, partial(_is_in_range, value_range=value), is_date)
            elif value.lower() in NA_VALUES and value not in self.get_verbatim_spellings(column):
                is_match |= self.get_values(column).isna()
        return is_match

    def match_cells(self, cells: pd.Series, targets: Sequence[str | Range]) -> pd.Series:
        """Return a mask of the `cells` that equal one of `targets` by code or label, or are numbers in one of its ranges."""
        verbatim, labels = self.get_verbatim_spellings(str(cells.name)), self.value_labels.get(str(cells.name), {})
        keys = {make_cell_key(value, verbatim) for value in targets if isinstance(value, str)}
        keys |= {code for code, label in labels.items() if make_cell_key(label, verbatim) in keys}
        is_match = make_cell_keys(cells, verbatim).isin(keys) if keys else pd.Series(False, index=cells.index)
        for value in targets:
            if isinstance(value, Range):
                is_match |= _is_in_range(parse_measurements(cells), value)
        return is_match

    def apply_to_parsed_values(
        self, column: str, function: Callable[[pd.Series], pd.Series], is_date: bool = False
    ) -> pd.Series:
        """Apply `function` to `column` parsed as numbers or dates. If `is_date`, spreadsheet serial numbers are dates."""
        values = self.get_values(column)
        numbers = parse_measurements(values)
        if numbers.count() == values.count() and not is_date:
            return function(numbers)
        dates = parse_dates(values, self.date_formats)
        parsed = max([dates, numbers], key=pd.Series.count)
        for row in values.index[values.notna() & parsed.isna()][:1]:
            raise UserError(
                f"'{column}' must hold only numbers or only dates, and row {row} holds something else.",
                Fix("Correct that cell or, if these are dates, give their format:", date_format="%d/%m/%y"),
            )
        return self._apply_to_dates(column, dates, function) if parsed is dates else function(parsed)

    def get_dates(self, column: str) -> pd.Series:
        """Return `column` as dates, with NaT where it is missing. Raises for a cell that is invalid or ambiguous."""
        dates = require_dates(self.get_values(column), self.date_formats)
        return self._apply_to_dates(column, dates, lambda parsed: parsed)

    def _apply_to_dates(self, column: str, dates: pd.Series, function: Callable[[pd.Series], pd.Series]) -> pd.Series:
        """Return `function(dates)`. Raises if a likely swap of day and month in `column` would change it."""
        result = function(dates)
        swapped = reverse_day_month_swap(self.get_values(column), dates) if len(self.date_formats) < 2 else None
        if swapped is not None and not result.equals(function(swapped)):
            date_format = [*self.date_formats, "%d/%m/%Y"][0]
            raise UserError(
                f"In '{column}', only the dates with a day over 12 are text, so a spreadsheet may have swapped the "
                "day and month of the rest, and here that matters.",
                Fix("Check one against its source. If it is right:", date_format=[date_format, "%Y-%m-%d"]),
                Fix("If it was swapped:", date_format=[date_format, "%Y-%d-%m"]),
            )
        return result


def _is_in_range(parsed: pd.Series, value_range: Range) -> pd.Series:
    is_date = parsed.dtype.kind == "M"
    bounds = {}
    for name, raw_bound in value_range.bounds.items():
        if is_date:
            bound = pd.to_datetime(raw_bound, format="ISO8601", errors="coerce", utc=True)
        else:
            bound = float(raw_bound) if is_number(raw_bound) else None
        if pd.isna(bound):
            raise UserError(
                f"'{raw_bound}' cannot bound '{parsed.name}', which holds {'dates' if is_date else 'numbers'}.",
                "Write a year, or a date such as 2021-06-30." if is_date else "Write a number, such as 1.5.",
            )
        bounds[name] = bound
    lower_bounds = [bounds[name] for name in ("at_least", "above") if name in bounds]
    upper_bounds = [bounds[name] for name in ("at_most", "below") if name in bounds]
    if lower_bounds and upper_bounds and max(lower_bounds) > min(upper_bounds):
        one_sided_ranges = [{name: bound} for name, bound in value_range.bounds.items()]
        raise UserError(
            f"No value is {value_range}.",
            Fix("For either end, list two ranges:", **{str(parsed.name): one_sided_ranges}),
        )
    is_inside = np.logical_and.reduce([BOUND_OPERATORS[name](parsed, bound) for name, bound in bounds.items()])
    return pd.Series(is_inside, index=parsed.index)


def make_missing_column_error(column: str, source_key: str, names: list[str]) -> UserError:
    cause, parts = f"{source_key} names '{column}', and the table has no such column.", column.split(",")
    if len(parts) > 1 and {name.strip() for name in parts} <= set(names):
        return UserError(cause, Fix("Several go in square brackets:", **{source_key: [name.strip() for name in parts]}))
    return UserError(
        cause, suggest_name(column, names).strip() or f"Its columns are {quote_names(names, max_count=30)}."
    )
