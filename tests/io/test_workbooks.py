import zipfile

import pytest

from riskbook.config.study import ReadOptions
from riskbook.errors import UserError
from riskbook.io.workbooks import read_sheets

TEXT_CELL = '<table:table-cell office:value-type="string"><text:p>x</text:p></table:table-cell>'
EMPTY_CELLS = '<table:table-cell table:number-columns-repeated="{}"/>'
REPEATED_ROWS = '<table:table-row table:number-rows-repeated="{}">{}</table:table-row>'
# A formatted sheet is saved with empty cells up to the maximum row and column.
SMALL_SHEET = REPEATED_ROWS.format(3, TEXT_CELL * 2 + EMPTY_CELLS.format(16382)) + REPEATED_ROWS.format(
    1048573, EMPTY_CELLS.format(16384)
)
OVERSIZED_SHEET = (
    REPEATED_ROWS.format(1, TEXT_CELL)
    + REPEATED_ROWS.format(1048574, EMPTY_CELLS.format(60))
    + REPEATED_ROWS.format(1, EMPTY_CELLS.format(60) + TEXT_CELL)
)


def write_ods(path, **sheets):
    namespaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "table", "text")
    )
    tables = "".join(f'<table:table table:name="{name}">{rows}</table:table>' for name, rows in sheets.items())
    body = f"<office:body><office:spreadsheet>{tables}</office:spreadsheet></office:body>"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", f"<office:document-content {namespaces}>{body}</office:document-content>")
    return path


def test_empty_cells_and_unselected_sheets_do_not_count_toward_limits(tmp_path):
    path = write_ods(
        tmp_path / "a.ods", data=SMALL_SHEET, other=REPEATED_ROWS.format(1, EMPTY_CELLS.format(5000) + TEXT_CELL)
    )
    assert read_sheets(path, ReadOptions(sheet="data")) == {
        "data": {row_number: ["x", "x"] for row_number in (1, 2, 3)}
    }


def test_oversized_sheet_raises_before_workbook_is_loaded(tmp_path, monkeypatch):
    monkeypatch.setattr("python_calamine.CalamineWorkbook", None)
    with pytest.raises(UserError, match="row 1,048,576 and column 61"):
        read_sheets(write_ods(tmp_path / "a.ods", data=SMALL_SHEET, other=OVERSIZED_SHEET), ReadOptions())
