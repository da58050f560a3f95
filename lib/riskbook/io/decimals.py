"""Resolve the decimal mark (3.250 is either 3.25 or 3250), and rewrite numbers with a decimal point."""

from dataclasses import replace

import pandas as pd

from riskbook.errors import Fix, UserError
from riskbook.io.numbers import (
    can_be_decimal,
    can_be_grouped,
    convert_to_decimal_point,
    get_other_mark,
    is_unambiguous_decimal,
    map_unique_values,
    parse_measurements,
)
from riskbook.io.table import Table


def _make_ambiguity_error(column: str, row: int, mark: str, is_likely_grouped: bool = False) -> UserError:
    mark_names = {".": "point", ",": "comma"}
    decimal_fix = Fix("If it is a little over one:", decimal=mark_names[mark])
    thousands_fix = Fix("If it is over a thousand:", decimal=mark_names[get_other_mark(mark)])
    cause = f"In '{column}', row {row} has a number written like 1{mark}234, which can be read in two ways."
    return UserError(cause, *((decimal_fix, thousands_fix) if is_likely_grouped else (thousands_fix, decimal_fix)))


def normalize_decimals(table: Table, decimal: str | None) -> Table:
    """Rewrite a study's table with decimal points. If `decimal` is None, infer it from all of the file's numbers."""
    if decimal is None and table.separator:
        decimal = _infer_decimal_mark(table)
    if decimal is None:
        return table

    def rewrite_numbers(text: pd.Series) -> pd.Series:
        is_numeric, grouping_mark = can_be_decimal(text, decimal), get_other_mark(decimal)
        if not is_unambiguous_decimal(text, grouping_mark).any():
            is_numeric |= can_be_grouped(text, grouping_mark)
        return text.mask(is_numeric, convert_to_decimal_point(text, decimal))

    return replace(table, cells=table.cells.apply(map_unique_values, convert=rewrite_numbers))


def _infer_decimal_mark(table: Table) -> str | None:
    unique_cells = pd.concat({name: column.drop_duplicates() for name, column in table.cells.items()})
    ambiguous = unique_cells[can_be_grouped(unique_cells, ".") & can_be_decimal(unique_cells, ".")]
    point_columns = set(unique_cells[is_unambiguous_decimal(unique_cells, ".")].index.get_level_values(0))
    allows_comma = table.separator != "," and not point_columns
    if allows_comma and is_unambiguous_decimal(unique_cells, ",").any():
        return ","
    # A column with both 900 and 3.250 is ambiguous, regardless of the marks in other columns.
    for column, column_cells in ambiguous.drop(list(point_columns), level=0, errors="ignore").groupby(
        level=0, sort=False
    ):
        integers = parse_measurements(unique_cells[column][unique_cells[column].str.isdecimal()])
        if integers.median() > parse_measurements(column_cells).max():
            raise _make_ambiguity_error(str(column), column_cells.index[0][1], ".", is_likely_grouped=True)
    for column, row in ambiguous.index[:1] if allows_comma else ():
        raise _make_ambiguity_error(column, row, ".")
    return None


def normalize_decimals_by_row(
    table: Table, decimal: str | None, ranges: dict[str, tuple[float, float] | None]
) -> Table:
    """Rewrite new rows with decimal points, resolving each row independently of the others.

    `ranges` maps each column to rewrite to its known range, or None. The two interpretations of an ambiguous cell
    differ by a factor of 1,000, so the range rarely admits both.
    """
    if decimal is None and table.separator in (None, ","):
        return table
    marks = pd.Series(decimal, table.cells.index, dtype="str")
    for mark in "" if decimal else ",.":
        has_mark = table.cells.apply(
            map_unique_values, convert=lambda text, mark=mark: is_unambiguous_decimal(text, mark)
        )
        marks[has_mark.any(axis=1)] = mark
    cells = table.cells.copy()
    for name, value_range in ranges.items():
        text = table.cells[name]
        for mark in ".," if text.str.contains("[.,]").any() else "":
            is_decimal, is_grouped = can_be_decimal(text, mark), can_be_grouped(text, mark)
            as_decimal, as_thousands = (
                convert_to_decimal_point(text, mark),
                convert_to_decimal_point(text, get_other_mark(mark)),
            )
            is_ambiguous = is_decimal & is_grouped & (mark != decimal)
            decimal_fits, thousands_fit = (
                _is_near_range(candidate, value_range) for candidate in (as_decimal, as_thousands)
            )
            is_resolved = is_ambiguous & (decimal_fits != thousands_fit)
            for row in text.index[is_ambiguous & ~is_resolved & marks.isna()][:1]:
                raise _make_ambiguity_error(name, row, mark)
            is_thousands = (
                (is_resolved & thousands_fit)
                | (is_ambiguous & ~is_resolved & (marks != mark))
                | (is_grouped & ~is_decimal)
            )
            cells[name] = cells[name].mask(is_decimal, as_decimal).mask(is_thousands, as_thousands)
    return replace(table, cells=cells)


def _is_near_range(text: pd.Series, value_range: tuple[float, float] | None) -> pd.Series:
    if value_range is None:
        return pd.Series(False, text.index)
    low, high = value_range
    return parse_measurements(text).between(low - abs(low) * 0.9, high + abs(high) * 9)
