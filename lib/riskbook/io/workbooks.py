"""Read spreadsheets with python-calamine."""

import re
import struct
import zipfile
from collections.abc import Iterator
from html import unescape
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from riskbook import limits
from riskbook.config.study import ReadOptions
from riskbook.errors import Fix, UserError, suggest_name
from riskbook.io.table import format_cell_value
from riskbook.io.text_files import HEADER_SEARCH_ROWS, Grid, translate_read_errors
from riskbook.text import normalize_text, quote_names

SUFFIXES = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c [^>]*?\br=["']([A-Z]+)([0-9]+)["'][^>/]*>\s*<(?!/)""")
_BINARY_EXTENT = re.compile(rb"\x94\x01\x10(.{16})", re.S)  # BrtWsDim: the first and last row, then column
_ODS_TAG = re.compile(rb"<table:(?:covered-)?table(-row|-cell|)(?=[\s/>])([^>]*)>")
_ODS_REPEATS = re.compile(rb'-repeated="([0-9]{1,12})"')
_ODS_NAME = re.compile(rb'table:name="([^"]*)"')


def read_sheets(path: Path, read_options: ReadOptions) -> dict[str, Grid]:
    """Return the sheet that `read_options.sheet` names, or every non-empty sheet if it is None."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

    with translate_read_errors(path, CalamineError, ElementTree.ParseError):
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                limits.check_byte_count(sum(member.file_size for member in archive.infolist()))
                for member in _list_sheet_members(archive, read_options.sheet):
                    _check_extent(*_read_sheet_extent(archive, member))
                if "content.xml" in archive.namelist():
                    for extent in _iterate_ods_extents(archive.read("content.xml"), read_options.sheet):
                        _check_extent(*extent)
        with CalamineWorkbook.from_path(path) as workbook:
            # python-calamine fails on the chart sheet of an .xlsb.
            names = {
                normalize_text(sheet.name): sheet.name
                for sheet in workbook.sheets_metadata
                if sheet.typ == SheetTypeEnum.WorkSheet
            }
            if read_options.sheet and names and read_options.sheet not in names:
                raise UserError(
                    f"{path.name} has no sheet '{read_options.sheet}'.{suggest_name(read_options.sheet, names)}",
                    Fix(f"Name one of {quote_names(list(names))}:", sheet=next(iter(names))),
                )
            has_merged_ranges = path.suffix.lower() != ".ods"  # python-calamine cannot report them for ODS
            sheets = {
                name: _read_sheet_grid(
                    workbook.get_sheet_by_name(raw_name, load_merged_cells=has_merged_ranges),
                    read_options,
                    has_merged_ranges,
                )
                for name, raw_name in names.items()
                if read_options.sheet in (None, name)
            }
    return {name: grid for name, grid in sheets.items() if grid}


def _list_sheet_members(archive: zipfile.ZipFile, sheet: str | None) -> list[str]:
    """Return the archive members to be read for `sheet`. A binary workbook has no XML index, so all are returned."""
    members = [name for name in archive.namelist() if re.fullmatch(r"xl/worksheets/[^/]+\.(xml|bin)", name, re.I)]
    index_members = ("xl/workbook.xml", "xl/_rels/workbook.xml.rels")
    if sheet is None or not set(index_members) <= set(archive.namelist()):
        return members
    workbook, relationships = (ElementTree.fromstring(archive.read(name)) for name in index_members)
    sheet_attributes = [
        element.attrib
        for element in workbook.iterfind(".//{*}sheet")
        if normalize_text(element.get("name", "")) == sheet
    ]
    ids = {value for element in sheet_attributes for attribute, value in element.items() if attribute.endswith("}id")}
    targets = {
        Path(relationship.get("Target", "")).name for relationship in relationships if relationship.get("Id") in ids
    }
    return [name for name in members if Path(name).name in targets]


def _read_sheet_extent(archive: zipfile.ZipFile, member: str) -> tuple[int, int]:
    """Return the last row and column from the raw file, because python-calamine allocates that range on loading."""
    content = archive.read(member)
    if member.lower().endswith(".bin"):
        dimensions = _BINARY_EXTENT.search(content, 0, 1000)
        _, row, _, column = struct.unpack("<4I", dimensions[1] if dimensions else bytes(16))
        return row + 1, column + 1
    last_row, letters = b"0", {b"A"}
    for cell in _FILLED_CELL.finditer(content):  # rows are stored in order
        letters.add(cell[1])
        last_row = cell[2]
    last_column = max(letters, key=lambda column: (len(column), column))
    return int(last_row), sum((letter - 64) * 26**position for position, letter in enumerate(reversed(last_column)))


def _iterate_ods_extents(content: bytes, sheet: str | None) -> Iterator[tuple[int, int]]:
    """Yield each non-empty row's number and the last column so far. ODS run-length encodes rows and cells."""
    row = column = last_column = 0
    is_selected = is_filled = False
    for tag in _ODS_TAG.finditer(content + b"<table:table>"):
        kind, attributes = tag.groups()
        repeats = int(match[1]) if (match := _ODS_REPEATS.search(attributes)) else 1
        if kind == b"-cell":
            column += repeats
            if is_selected and b"value-type" in attributes:
                is_filled, last_column = True, max(last_column, column)
            continue
        if is_filled:
            yield row, last_column
        row, column, is_filled = row + repeats, 0, False
        if not kind:
            name = _ODS_NAME.search(attributes)
            row, last_column, is_selected = (
                0,
                0,
                sheet in (None, name and normalize_text(unescape(name[1].decode(errors="replace")))),
            )


def _check_extent(row_count: int, column_count: int) -> None:
    limits.check_shape(
        row_count - HEADER_SEARCH_ROWS,
        column_count,
        f"A sheet reaches row {row_count:,} and column {column_count:,}. If the table does not, press Ctrl+End "
        "there and delete the stray cells. Otherwise save a copy with only the rows and columns that the study needs.",
    )


def _read_sheet_grid(sheet: Any, read_options: ReadOptions, has_merged_ranges: bool) -> Grid:
    _check_extent(sheet.total_height + 1, sheet.total_width + 1)
    rows = sheet.to_python(skip_empty_area=False)
    # Copy the value of a vertically merged cell to each of its rows.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if has_merged_ranges else ():
        for row in rows[top + 1 : bottom + 1]:
            if left < len(row):
                row[left] = rows[top][left]
    nonempty_rows = ((index, row) for index, row in enumerate(rows, start=1) if row.count("") < len(row))
    formatted_rows = (
        (row_number, [format_cell_value(cell, read_options.decimal) for cell in row])
        for row_number, row in nonempty_rows
    )
    return {row_number: row for row_number, row in formatted_rows if "".join(row).strip()}
