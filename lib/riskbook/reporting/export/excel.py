"""Excel workbooks."""

import io
import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, product

import pandas as pd

from riskbook.errors import UserError
from riskbook.reporting.export.exhibits import Exhibit

MAX_DATA_ROWS, MAX_COLUMNS, MAX_CELL_LENGTH = 1_048_575, 16_384, 32_767
MAX_SHEET_NAME_LENGTH = 31


def _split_text(text: str) -> list[str]:
    """Split `text` into chunks that each fit a cell. Excel counts UTF-16 code units, of which a character takes 1 or 2."""
    size = MAX_CELL_LENGTH if len(text.encode("utf-16-le")) == 2 * len(text) else MAX_CELL_LENGTH // 2
    return [text[start : start + size] for start in range(0, len(text), size)]


def _split_long_cells(frame: pd.DataFrame) -> Iterator[tuple[str, list[float | str]]]:
    """Yield each column's heading and cells. Text over MAX_CELL_LENGTH continues in columns headed `NAME (2)` onward."""
    for heading, column in frame.items():
        if len(_split_text(str(heading))) > 1:
            raise UserError(f"A column name exceeds Excel's limit of {MAX_CELL_LENGTH:,} characters.", "Shorten it.")
        cells = [
            cell if type(cell) in (int, float) and math.isfinite(cell) else "" if pd.isna(cell) else str(cell)
            for cell in column.tolist()
        ]
        continuations: dict[int, list[float | str]] = defaultdict(lambda: [""] * len(frame))
        for row_index, cell in enumerate(cells):
            if isinstance(cell, str) and len(cell) > MAX_CELL_LENGTH // 2:
                cells[row_index], *chunks = _split_text(cell)
                for number, chunk in enumerate(chunks, start=2):
                    continuations[number][row_index] = chunk
        yield str(heading), cells
        yield from ((f"{heading} ({number})", chunks) for number, chunks in continuations.items())


def _split_into_sheets(name: str, frame: pd.DataFrame) -> Iterator[tuple[str, list[tuple[str, list[float | str]]]]]:
    """Yield each sheet's name and columns. Rows and columns beyond the limits continue on sheets `NAME (2)` onward."""
    columns = list(_split_long_cells(frame))
    offsets = product(range(0, len(columns) or 1, MAX_COLUMNS), range(0, len(frame) or 1, MAX_DATA_ROWS))
    for number, (column_offset, row_offset) in enumerate(offsets, start=1):
        suffix = f" ({number})" if number > 1 else ""
        block = [
            (heading, cells[row_offset : row_offset + MAX_DATA_ROWS])
            for heading, cells in columns[column_offset : column_offset + MAX_COLUMNS]
        ]
        yield name[: MAX_SHEET_NAME_LENGTH - len(suffix)] + suffix, block


def encode_workbook(sheets: dict[str, pd.DataFrame]) -> bytes:
    """Encode `sheets` as an Excel workbook. Numbers stay numeric, and text is never parsed as a formula or a link."""
    from xlsxwriter import Workbook

    content = io.BytesIO()
    with Workbook(content, {"in_memory": True}) as workbook:
        bold = workbook.add_format({"bold": True, "bottom": 1})
        for name, columns in chain.from_iterable(map(_split_into_sheets, sheets, sheets.values(), strict=True)):
            sheet = workbook.add_worksheet(name)
            sheet.freeze_panes(1, 0)
            for index, (heading, cells) in enumerate(columns):
                sheet.write_string(0, index, heading, bold)
                sheet.set_column(index, index, min(70, 3 + max(len(str(cell)) for cell in [heading, *cells[:200]])))
                for row_index, cell in enumerate(cells, start=1):
                    if not isinstance(cell, str):
                        sheet.write_number(row_index, index, cell)
                    elif cell:
                        sheet.write_string(row_index, index, cell)
    return content.getvalue()


def build_tables_workbook(title: str, is_simulated: bool, exhibits: list[Exhibit], notices: list[str]) -> bytes:
    """Encode the tables in `exhibits` as a workbook, after a contents sheet with `title` and `notices`."""
    tables = [exhibit for exhibit in exhibits if exhibit.kind == "table"]
    suffix = " (simulated)" if is_simulated else ""
    rows = [("", "", text) for text in [title, *notices]]
    rows += [
        (table.metadata["label"] + suffix, f"{table.metadata['name']}.csv", table.metadata["caption"])
        for table in tables
    ]
    contents = pd.DataFrame(rows, columns=["Sheet", "File", "Caption"])
    return encode_workbook(
        {"Contents": contents} | {table.metadata["label"] + suffix: table.read_table("saved") for table in tables}
    )
