import openpyxl
import pytest

from riskbook.config.study import ReadOptions, load_study
from riskbook.io.readers import read_table

TWO_ROW_HEADER = [["id", "Before", "", "After", "", "y"], ["", "low", "high", "low", "high", ""]]
GROUP_ROW_HEADER = [["", "Before", "", "After", "", ""], ["id", "low", "high", "low", "high", "y"]]


@pytest.mark.parametrize("header", [TWO_ROW_HEADER, GROUP_ROW_HEADER])
@pytest.mark.parametrize("known_column", ["y", "Before low"])
@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_two_row_header_gives_qualified_names(tmp_path, header, known_column, suffix):
    rows = [["Our ward"], *header, *([row, 60 + row, 90 + row, 70 + row, 99 + row, row % 2] for row in range(6))]
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    for cells in ["B2:C2", "D2:E2", *["A2:A3", "F2:F3"] * (header is TWO_ROW_HEADER)]:
        workbook.active.merge_cells(cells)
    workbook.save(tmp_path / "t.xlsx")
    (tmp_path / "t.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    for read_options in (ReadOptions(), ReadOptions(header=[2, 3])):
        table = read_table(tmp_path / f"t.{suffix}", read_options, known_column)
        assert table.names == ["id", "Before low", "Before high", "After low", "After high", "y"]
        assert list(table.cells.index) == list(range(4, 10))


GROUPED_HEADER = [["Patient", "", "Signs", "", "y"], ["age", "weight", "pulse", "albumin", ""]]
SHORT_NAMES = ["age", "weight", "pulse", "albumin", "y"]


def write_header_fixture(path, header, merged_ranges=()):
    rows = [*header, *([10 * row + index for index in range(len(header[1]))] for row in range(6))]
    if path.suffix == ".csv":
        path.write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
        return path
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    for cells in merged_ranges:
        workbook.active.merge_cells(cells)
    workbook.save(path)
    return path


@pytest.mark.parametrize("known_column", ["y", "age", "albumin"])
@pytest.mark.parametrize("file_name", ["merged.xlsx", "unmerged.xlsx", "saved.csv"])
@pytest.mark.parametrize("is_outcome_first", [False, True])
def test_group_headings_over_unique_names_are_not_column_names(tmp_path, known_column, file_name, is_outcome_first):
    header, expected, ranges = GROUPED_HEADER, SHORT_NAMES, ["A1:B1", "C1:D1", "E1:E2"]
    if is_outcome_first:
        *header, expected = ([row[-1], *row[:-1]] for row in (*header, expected))
        ranges = ["A1:A2", "B1:C1", "D1:E1"]
    path = write_header_fixture(tmp_path / file_name, header, ranges * (file_name == "merged.xlsx"))
    table = read_table(path, ReadOptions(), known_column)
    assert table.names == expected and list(table.cells.index) == list(range(3, 9))


@pytest.mark.parametrize("has_id", [False, True])
@pytest.mark.parametrize("predictors", [["age", "pulse"], ["Patient age", "Signs pulse"]])
def test_study_accepts_short_or_qualified_names(tmp_path, has_id, predictors):
    header = [[*GROUPED_HEADER[0], *["id"] * has_id], [*GROUPED_HEADER[1], *[""] * has_id]]
    path = write_header_fixture(tmp_path / "t.csv", header)
    (tmp_path / "study.yaml").write_text(f"data: t.csv\noutcome: y\nevent: 1\npredictors: {predictors}\n")
    assert {*predictors, "y"} <= set(read_table(path, load_study(tmp_path / "study.yaml"), "y").names)


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ([["Our ward", "", "", ""], ["", "age", "pulse", "y"]], ["column_1", "age", "pulse", "y"]),
        ([["Our ward", "March", "", ""], ["", "age", "pulse", "y"]], ["column_1", "age", "pulse", "y"]),
        ([["Patient", "", "Signs", ""], ["age", "weight", "pulse", "y"]], ["age", "weight", "pulse", "y"]),
        ([["id", "BP", "", "y"], ["", "low", "high", ""]], ["id", "BP low", "BP high", "y"]),
        (
            [["age", "size", "BP", "", "y"], ["yr", "mm", "low", "high", ""]],
            ["age yr", "size mm", "BP low", "BP high", "y"],
        ),
    ],
)
def test_titles_and_qualifying_headings_are_not_mistaken_for_group_headings(tmp_path, header, expected):
    assert read_table(write_header_fixture(tmp_path / "t.csv", header), ReadOptions(), "y").names == expected


def test_study_keys_and_labels_are_not_references_to_short_names(tmp_path):
    path = write_header_fixture(tmp_path / "t.csv", [["id", "Visit", "", "y"], ["", "time", "age", ""]])
    study = "data: t.csv\noutcome: y\nevent: 1\npredictors: all\nlabels: {Visit age: Age}\n"
    (tmp_path / "study.yaml").write_text(study)
    assert read_table(path, load_study(tmp_path / "study.yaml"), "y").names == ["id", "Visit time", "Visit age", "y"]
