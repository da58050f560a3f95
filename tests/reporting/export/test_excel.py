import io

import pandas as pd
import pytest
from python_calamine import CalamineWorkbook
from xlsxwriter import Workbook

from riskbook.errors import UserError
from riskbook.reporting.export import excel


def round_trip_frame(frame):
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(excel.encode_workbook({"risks": frame})))
    return {
        name: workbook.get_sheet_by_name(name, load_merged_cells=False).to_python() for name in workbook.sheet_names
    }


def test_limits_match_xlsxwriter():
    sheet = Workbook(io.BytesIO(), {"in_memory": True}).add_worksheet()
    expected = (sheet.xls_rowmax - 1, sheet.xls_colmax, sheet.xls_strmax)
    assert expected == (excel.MAX_DATA_ROWS, excel.MAX_COLUMNS, excel.MAX_CELL_LENGTH)


@pytest.mark.parametrize(("row_count", "sheet_count"), [(0, 1), (3, 1), (4, 2), (7, 3)])
def test_rows_continue_on_further_sheets_under_the_header(monkeypatch, row_count, sheet_count):
    monkeypatch.setattr(excel, "MAX_DATA_ROWS", 3)
    sheets = round_trip_frame(pd.DataFrame({"row": range(row_count)}))
    assert list(sheets) == ["risks", "risks (2)", "risks (3)"][:sheet_count]
    assert all(rows[0] == ["row"] for rows in sheets.values())
    assert [row[0] for rows in sheets.values() for row in rows[1:]] == list(range(row_count))


def test_columns_continue_on_a_further_sheet():
    sheets = round_trip_frame(pd.DataFrame([range(16_386)]))
    assert len(sheets["risks"][1]) == 16_384 and sheets["risks (2)"] == [["16384", "16385"], [16_384, 16_385]]


@pytest.mark.parametrize("text", ["abc" * 25_000, "a\U0001f600" * 15_000], ids=["ascii", "surrogate pairs"])
def test_long_text_continues_in_further_columns(text):
    header, short_row, long_row = round_trip_frame(pd.DataFrame({"note": ["short", text], "risk": [0.1, 0.2]}))["risks"]
    assert header[:2] == ["note", "note (2)"] and (short_row[-1], long_row[-1]) == (0.1, 0.2)
    assert "".join(long_row[:-1]) == text and "".join(short_row[:-1]) == "short"
    assert all(len(chunk.encode("utf-16-le")) <= 2 * 32_767 for chunk in long_row[:-1])


def test_an_overlong_column_name_raises():
    with pytest.raises(UserError, match="32,767"):
        round_trip_frame(pd.DataFrame({"a" * 32_768: [1]}))
