"""Detect the header rows of a sheet, and the label or unit rows below them."""

import json
import re
from collections import Counter
from itertools import islice, pairwise, zip_longest
from typing import Any

import pandas as pd

from riskbook.config.study import ReadOptions
from riskbook.errors import Fix, UserError
from riskbook.io.numbers import parse_measurements
from riskbook.io.table import NA_VALUES, Table
from riskbook.io.text_files import HEADER_SEARCH_ROWS, Grid
from riskbook.text import is_number, normalize_text

MAX_LABEL_ROWS = 3


class AmbiguousHeaderError(UserError):
    """The header has more than one interpretation. `proposal` holds the study keys for the most likely one."""

    def __init__(self, cause: str, description: str, **proposal: Any) -> None:
        super().__init__(cause, Fix(description, **proposal))
        self.proposal = proposal


def _get_top_rows(grid: Grid) -> Grid:
    return {
        row_number: [normalize_text(cell) for cell in row]
        for row_number, row in islice(grid.items(), HEADER_SEARCH_ROWS)
    }


def _select_wide_rows(top_rows: Grid) -> Grid:
    """Return the rows that are over half as wide as the widest, which excludes titles and notes."""
    max_width = max(sum(map(bool, row)) for row in top_rows.values())
    return {row_number: row for row_number, row in top_rows.items() if sum(map(bool, row)) * 2 > max_width}


def _has_name(names: list[str], column: str) -> bool:
    return column.casefold() in map(str.casefold, names)


def _has_duplicates(names: list[str]) -> bool:
    return any(name and count > 1 for name, count in Counter(names).items())


def find_row_with_name(grid: Grid, column: str) -> int | None:
    """Return the number of the first wide row that contains the name `column`, or None."""
    return next(
        (row_number for row_number, row in _select_wide_rows(_get_top_rows(grid)).items() if _has_name(row, column)),
        None,
    )


def _is_data_row(row: list[str], rows_below: list[list[str]]) -> bool:
    """Return True if at least half the non-empty cells are numbers or missing values, or recur in `rows_below`."""
    is_data = [
        is_number(cell.replace(",", "."))
        or cell.lower() in NA_VALUES
        or any(other[index : index + 1] == [cell] for other in rows_below if other != row)
        for index, cell in enumerate(row)
        if cell
    ]
    return sum(is_data) * 2 >= len(is_data)


def _pair_cells(grid: Grid, header: list[int]) -> list[tuple[str, str]]:
    """Return each column's upper and lower header cell. A cell merged across both rows counts as upper only."""
    upper, lower = ([normalize_text(cell) for cell in grid[row_number]] for row_number in (header[0], header[-1]))
    return [
        (upper_cell, "" if lower_cell == upper_cell else lower_cell)
        for upper_cell, lower_cell in zip_longest(upper, lower, fillvalue="")
    ]


def _count_groups(pairs: list[tuple[str, str]]) -> int:
    """Count the upper cells that span at least two lower cells."""
    return sum(bool(all(left) and not right[0] and right[1]) for left, right in pairwise(pairs))


def _qualify_names(pairs: list[tuple[str, str]]) -> list[str]:
    """Prefix each lower name with the upper name that spans it: Admission SBP."""
    counts, group, names = Counter(lower_cell for _, lower_cell in pairs), "", []
    # If the lower row names every column, the upper row is used only to disambiguate duplicates.
    is_complete = all(lower_cell for upper_cell, lower_cell in pairs if upper_cell)
    for upper_cell, lower_cell in pairs:
        group = (upper_cell or group) if lower_cell else ""
        names.append(
            lower_cell if is_complete and counts[lower_cell] == 1 else f"{upper_cell or group} {lower_cell}".strip()
        )
    return names


def list_referenced_names(read_options: ReadOptions, *columns: str) -> set[str]:
    """Return `columns` and each string or backquoted name in `read_options`, which may be a `Study`, casefolded."""
    fields = read_options.model_dump(
        mode="json", exclude_defaults=True, exclude={"title", "reporting", "settings", "sheet"}
    )
    fields["labels"] = list(fields.get("labels", ()))  # a label is free text, and only its key is a column name
    text = json.dumps(list(fields.values()), ensure_ascii=False)
    return {name.casefold() for name in (*columns, *re.split(r'["`]', text))}


def get_column_names(grid: Grid, header: list[int], referenced: set[str]) -> list[str]:
    """Return the names in `header`. Two rows give short names (`SBP`) or qualified ones (`Admission SBP`).

    Short names must be unique. Then the form in `referenced` is used. If it has neither, names are short when the
    upper row is group headings apart from one column name.
    """
    pairs = _pair_cells(grid, header)
    qualified, short = _qualify_names(pairs), [lower_cell or upper_cell for upper_cell, lower_cell in pairs]
    references = {
        (short_name.casefold() in referenced, qualified_name.casefold() in referenced)
        for short_name, qualified_name in zip(short, qualified, strict=True)
    }
    if (False, True) in references or _has_duplicates(short):
        return qualified
    standalone_count = sum(bool(upper_cell) and not lower_cell for upper_cell, lower_cell in pairs)
    is_grouped = standalone_count == 1 and 2 * _count_groups(pairs) >= sum(map(all, pairs))
    return short if is_grouped or (True, False) in references else qualified


def _is_two_row_header(top_rows: Grid, first: int, known_column: str) -> bool:
    """Return True if rows `first` and `first + 1` are both needed to give every column a unique name."""
    rows_below = [row for row_number, row in top_rows.items() if row_number > first + 1]
    if first not in top_rows or first + 1 not in top_rows or not rows_below:
        return False
    upper, lower = top_rows[first], top_rows[first + 1]
    names = get_column_names(top_rows, [first, first + 1], {known_column.casefold()})
    if _is_data_row(upper, rows_below) or _is_data_row(lower, rows_below):
        return False
    pairs = list(zip_longest(upper, lower, fillvalue=""))
    has_spanning_cell = any(lower_cell and not upper_cell for upper_cell, lower_cell in pairs[1:])
    if _has_duplicates(names) or not has_spanning_cell or any(any(row[len(names) :]) for row in rows_below):
        return False
    standalone_indices = [
        index for index, (upper_cell, lower_cell) in enumerate(pairs) if upper_cell and lower_cell in ("", upper_cell)
    ]
    if _has_duplicates(lower):
        return sum(map(bool, upper)) > 1
    if not standalone_indices or not _has_name(names, known_column):
        return False
    if len(standalone_indices) > 1 or not _has_name(lower, known_column):
        return True
    # Exclude two similar layouts: a title above a header with an unnamed first column, and a note beside the table.
    index = standalone_indices[0]
    has_data = any(any(row[index : index + 1]) for row in rows_below)
    is_title = index == 0 and not lower[0] and _count_groups(pairs) < 2
    return has_data and not is_title


def find_header(grid: Grid, read_options: ReadOptions, known_column: str) -> list[int]:
    """Return the row numbers of the header: one, two, or none if the file has no header."""
    if read_options.header == "none":
        return []
    if read_options.header:
        header = read_options.header if isinstance(read_options.header, list) else [read_options.header]
        for blank_row in set(header) - set(grid):
            raise UserError(f"Row {blank_row} is blank.", Fix("Give the header's row:", header=str(min(grid))))
        return header
    top_rows = _get_top_rows(grid)
    wide_rows, named_row = _select_wide_rows(top_rows), find_row_with_name(grid, known_column)
    if not wide_rows:
        return []
    first, *others = wide_rows
    for upper in () if read_options.columns else range((named_row or first) - 2, (named_row or first) + 1):
        if _is_two_row_header(top_rows, upper, known_column) and (not named_row or named_row in (upper, upper + 1)):
            return [upper, upper + 1]
    starts_with_data = _is_data_row(wide_rows[first], [wide_rows[row_number] for row_number in others])
    if read_options.columns and wide_rows[first] != read_options.columns:
        if starts_with_data:
            return []
        raise AmbiguousHeaderError(
            f"The study names the columns, and row {first} looks like a header too.",
            "If it is a patient, say `header: none`. If the study's names replace it:",
            header=str(first),
        )
    if not starts_with_data:
        return [named_row or first]
    if named_row and not _is_data_row(
        wide_rows[named_row], [row for row_number, row in wide_rows.items() if row_number > named_row]
    ):
        raise AmbiguousHeaderError(
            f"Row {named_row} looks like the header, but row {first} above it looks like data.",
            "To read from the header down:",
            header=str(named_row),
        )
    raise AmbiguousHeaderError(
        f"Row {first} looks like data, not column names.",
        f"If it is the header, say `header: {first}`. If the file has none, list the names under `columns`, "
        "or have them called column_1, column_2 and so on:",
        header="none",
    )


def mark_label_rows(table: Table) -> pd.Series:
    """Return a mask of the label or unit rows directly below the header: text in numeric columns, with no data values."""
    top_rows, row_numbers = table.cells.head(HEADER_SEARCH_ROWS), []
    cells = top_rows.mask(top_rows.isin([""]))
    for row in top_rows.index[: min(MAX_LABEL_ROWS, len(top_rows) - 1)]:
        row_cells = cells.loc[row].dropna().astype("str")
        row_cells = row_cells[~row_cells.str.lower().isin(NA_VALUES)]
        rows_below = top_rows.loc[row + 1 :, row_cells.index]
        if parse_measurements(row_cells.str.replace(",", ".")).count():
            break
        is_numeric = rows_below.apply(lambda column: parse_measurements(column).count() * 2 > (column != "").sum())
        numeric_column_cells = row_cells[is_numeric.astype(bool)]
        # A data row may repeat one word, such as "unknown", in several numeric columns, but then has other values too.
        is_varied = numeric_column_cells.nunique() > 1 or 1 < len(numeric_column_cells) == len(row_cells)
        if not is_varied or (rows_below == row_cells).any(axis=None):
            break
        row_numbers.append(row)
    return pd.Series(table.cells.index.isin(row_numbers), table.cells.index)
