"""Read a data file of any supported format into a `Table`."""

from collections import Counter
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from riskbook import limits
from riskbook.config.study import ReadOptions, Study, require_file, validate_keys
from riskbook.errors import Fix, UserError
from riskbook.io import statistical_files, text_files, workbooks
from riskbook.io.decimals import normalize_decimals
from riskbook.io.headers import (
    AmbiguousHeaderError,
    find_header,
    find_row_with_name,
    get_column_names,
    list_referenced_names,
)
from riskbook.io.table import Table, normalize_cells
from riskbook.io.text_files import Grid
from riskbook.text import pluralize_noun, quote_names


def read_table(path: Path, read_options: ReadOptions, known_column: str) -> Table:
    """Read `path` and normalize its decimal marks. `known_column` identifies the sheet and the header row."""
    return normalize_decimals(read_cells(path, read_options, known_column), read_options.decimal)


def read_cells(path: Path, read_options: ReadOptions, known_column: str, *other_columns: str) -> Table:
    """Read `path` without normalizing decimal marks. `other_columns` are further expected column names.

    If `read_options` is a study with `join`, the table is found by the study's id, and is none of the joined sheets.
    """
    joined_sheets, sheet, other_sheets = [], None, []
    if isinstance(study := read_options, Study) and study.join and study.id:
        known_column, other_columns = study.id, (known_column, *other_columns)
        joined_sheets = [join.sheet for join, file in zip(study.join, study.joined_files, strict=True) if file == path]
    require_file(path)
    suffix, separator = path.suffix.lower(), None
    if suffix in text_files.PARQUET_SUFFIXES or suffix in statistical_files.SUFFIXES:
        table = (
            text_files.read_parquet
            if suffix in text_files.PARQUET_SUFFIXES
            else statistical_files.read_statistical_file
        )(path, read_options)
        _reject_duplicate_names(table.names, header=[])
    else:
        if suffix in workbooks.SUFFIXES:
            sheets = workbooks.read_sheets(path, read_options)
            unjoined_sheets = {name: grid for name, grid in sheets.items() if name not in joined_sheets}
            grid = _select_sheet(unjoined_sheets or sheets, known_column)
            sheet = next((name for name, other in sheets.items() if other is grid), None)
            other_sheets = [name for name in unjoined_sheets if name != sheet]
        else:
            text = text_files.read_text(path, read_options.encoding)
            separator = read_options.separator or text_files.detect_separator(text)
            grid = text_files.split_text(text, separator)
            if not read_options.separator and _has_single_heading(grid, known_column):
                # In a single-column file, a comma is a decimal mark or part of a value.
                separator, grid = "\t", text_files.split_text(text, "\t")
        referenced = list_referenced_names(read_options, known_column, *other_columns)
        table = Table(
            _build_frame(grid, read_options, known_column, referenced) if grid else pd.DataFrame(),
            separator=separator,
            sheet=sheet,
            other_sheets=tuple(other_sheets),
        )
    if table.cells.empty:
        raise UserError(f"{path.name} has no rows of data.")
    return table


def _has_single_heading(grid: Grid, column: str) -> bool:
    """Return True if the first row holds only `column`, and is not a title above a wider header."""
    rows = list(islice(grid.values(), text_files.HEADER_SEARCH_ROWS))
    if not rows or len(rows[0]) > 1:
        return False
    return [bool(find_row_with_name({1: row}, column)) for row in rows] == [True] + [False] * (len(rows) - 1)


def convert_fixes_to_options(error: UserError) -> UserError:
    """Return `error` with the study keys of its fixes as command-line options, for input without a study file."""

    def format_as_options(fix: Fix) -> str:
        if "columns" in fix.keys:
            return "Give each column its own name in the file."
        return fix.description + "".join(f"\n    --{name} {value}" for name, value in fix.keys.items())

    return UserError(error.cause, *map(format_as_options, error.fixes))


def read_table_with_proposals(
    path: Path, keys: dict[str, Any], known_column: str
) -> tuple[Table, list[AmbiguousHeaderError]]:
    """Read `path` with the options `keys`, accepting the proposal for each header ambiguity. Return those too."""
    ambiguities: list[AmbiguousHeaderError] = []
    while True:
        try:
            return read_table(path, validate_keys(ReadOptions, keys, "The options"), known_column), ambiguities
        except AmbiguousHeaderError as ambiguity:
            if any(ambiguity.proposal == previous.proposal for previous in ambiguities):
                raise
            keys = keys | ambiguity.proposal
            ambiguities.append(ambiguity)


def _select_sheet(sheets: dict[str, Grid], known_column: str) -> Grid:
    candidates = [name for name, grid in sheets.items() if find_row_with_name(grid, known_column)] or list(sheets)
    if len(candidates) > 1:
        raise UserError(
            f"The table could be on the sheets {quote_names(candidates)}.", Fix("Name one:", sheet=candidates[0])
        )
    return sheets[candidates[0]] if candidates else {}


def _build_frame(grid: Grid, read_options: ReadOptions, known_column: str, referenced: set[str]) -> pd.DataFrame:
    header = find_header(grid, read_options, known_column)
    rows = {row_number: row for row_number, row in grid.items() if row_number > max(header, default=0)}
    if not rows:
        return pd.DataFrame()
    [(width, _)] = Counter(len(row) for row in rows.values() if len(row) > 1).most_common(1) or [(1, 0)]
    limits.check_shape(len(rows), width)
    if width == 1 and len(grid[min(header or grid)]) == 1 and not find_row_with_name(grid, known_column):
        raise UserError(
            "The table has only one column.",
            Fix("Name the character between its cells, such as comma, semicolon, tab or space:", separator="space"),
        )
    names = read_options.columns or (get_column_names(grid, header, referenced) if header else [""] * width)
    _validate_name_count(names, rows, width, header, is_explicit=bool(read_options.columns))

    min_width = max((index + 1 for index, name in enumerate(names) if name), default=width)
    ragged_rows = {row_number: row for row_number, row in rows.items() if len(row) != len(names)}
    for row_number, row in ragged_rows.items():
        if (len(row) < min_width and not _is_note_row(row, min_width)) or "".join(row[len(names) :]).strip():
            raise UserError(
                f"Row {row_number} has {pluralize_noun(len(row), 'cell')}, and the table has {len(names)} columns.",
                "Look there for a note, a missing cell, or a separator or decimal comma outside quotes, and correct "
                "the file.",
            )
    rows |= {row_number: (row + [""] * len(names))[: len(names)] for row_number, row in ragged_rows.items()}
    # Flatten and dictionary-encode the cells, so that each unique value is normalized once.
    cells = pa.array(list(rows.values()), pa.list_(pa.large_string())).flatten().dictionary_encode()
    unique_values, codes = normalize_cells(pd.Series(cells.dictionary, dtype="str")).array, cells.indices.to_numpy()
    columns = [unique_values.take(codes[index :: len(names)]) for index in range(len(names))]
    kept_indices = [index for index, column in enumerate(columns) if names[index] or (column != "").any()]
    names = [name or f"column_{index}" for index, name in enumerate(names, start=1)]
    _reject_duplicate_names(names, header)
    return pd.DataFrame({names[index]: columns[index] for index in kept_indices}, index=np.fromiter(rows, int))


def _is_note_row(row: list[str], width: int) -> bool:
    """Return True if `row` is a single cell, which misaligns no column, and not a full row with another separator."""
    return len(row) == 1 and max(map(row[0].count, ",;\t|")) < width - 1


def _validate_name_count(names: list[str], rows: Grid, width: int, header: list[int], is_explicit: bool) -> None:
    """Raise if the count of `names` does not match the rows' `width`, which would misalign every column."""
    overlong_row_count = sum(bool("".join(row[len(names) :]).strip()) for row in rows.values() if len(row) > len(names))
    if is_explicit and (len(names) > width or overlong_row_count * 2 > len(rows)):
        raise UserError(
            f"columns lists {pluralize_noun(len(names), 'name')}, and the rows have {width} cells.", "List each."
        )
    if width == len(names) + 1 and overlong_row_count and all(len(row) == width for row in rows.values()):
        raise AmbiguousHeaderError(
            "The header has one name fewer than the rows have cells, as when R writes row names.",
            "If it is the first column that lacks a name:",
            header=_format_header_rows(header),
            columns=["row", *names],
        )


def _format_header_rows(header: list[int]) -> str:
    return "-".join(map(str, header)) or "none"


def _reject_duplicate_names(names: list[str], header: list[int]) -> None:
    duplicates = [name for name, count in Counter(names).items() if count > 1]
    if not duplicates:
        return
    cause = f"More than one column is named {quote_names(duplicates)}."
    if not header:
        raise UserError(cause, "Give each column a unique name.")
    unique_names = [f"{name} ({index})" if name in names[: index - 1] else name for index, name in enumerate(names, 1)]
    raise AmbiguousHeaderError(
        cause,
        "Rename one in the file, or give every name here:",
        header=_format_header_rows(header),
        columns=unique_names,
    )
