import bz2
import csv
import gzip
import io
import lzma
import struct
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from riskbook import limits
from riskbook.config.study import ReadOptions
from riskbook.io.readers import read_table
from riskbook.text import normalize_text


def format_csv(table, **options):
    return table.to_csv(index=False, lineterminator="\n", **options)


def compress_zip(content):
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as writer:
        writer.writestr("cohort.csv", content)
    return archive.getvalue()


CSV_VARIANTS = {
    "semicolons and decimal commas": lambda table: format_csv(table, sep=";", decimal=","),
    "tabs and decimal commas": lambda table: format_csv(table, sep="\t", decimal=","),
    "pipes": lambda table: format_csv(table, sep="|"),
    "byte-order mark": lambda table: format_csv(table).encode("utf-8-sig"),
    "windows lines": lambda table: format_csv(table).replace("\n", "\r\n"),
    "old mac lines": lambda table: format_csv(table).replace("\n", "\r"),
    "all quoted, spaced": lambda table: format_csv(table, quoting=csv.QUOTE_ALL).replace(",", ", "),
    "blank rows": lambda table: "\n" + format_csv(table).replace("\n", "\n,,,,,\n\n", 3),
    "title": lambda table: "y\nExported, by hand\n\n" + format_csv(table),
    "padded title": lambda table: "Our cohort,,,,,\n" + format_csv(table),
    "excel's separator line": lambda table: "sep=;\n" + format_csv(table, sep=";"),
    "spaces around names": lambda table: format_csv(table.rename(columns=lambda name: f" {name}\xa0")),
    "separator ending each row": lambda table: format_csv(table).replace("\n", ",\n"),
    "separator ending data rows": lambda table: format_csv(table).replace("\n", ",\n").replace(",\n", "\n", 1),
    "a footnote": lambda table: format_csv(table) + "Sizes are in cm\n",
    "a row of labels": lambda table: format_csv(table).replace(
        "\n", "\nNumber,Age (y),Size (cm),Smokes,Stage,Died\n", 1
    ),
    "a row of units": lambda table: format_csv(table).replace("\n", "\n,years,cm,,,\n", 1),
    "a row of one unit": lambda table: format_csv(table).replace("\n", "\n,mm,mm,,,\n", 1),
    "a row of groups above": lambda table: "Who,,Tumour,,,Result\n" + format_csv(table),
    **{
        f"missing values as {na_value}": lambda table, na_value=na_value: format_csv(table, na_rep=na_value)
        for na_value in ("NA", "n/a", "NaN", "?", ".", "#N/A")
    },
}


@pytest.mark.parametrize("variant", CSV_VARIANTS)
@pytest.mark.slow
def test_csv_variant_loads_same_cohort(study_directory, patients, assert_matches_clean, variant):
    assert_matches_clean(study_directory.load_cohort(CSV_VARIANTS[variant](patients)))


@pytest.mark.parametrize(
    ("suffix", "compress"), [("gz", gzip.compress), ("bz2", bz2.compress), ("xz", lzma.compress), ("zip", compress_zip)]
)
def test_compressed_csv_loads_and_truncated_archive_raises(
    study_directory, patients, assert_matches_clean, suffix, compress
):
    compressed = compress(format_csv(patients).encode())
    assert_matches_clean(study_directory.load_cohort(compressed, data=f"cohort.csv.{suffix}"))
    assert "damaged" in study_directory.get_error_message(compressed[:-40], data=f"cohort.csv.{suffix}")


@pytest.mark.parametrize(
    ("suffix", "write"),
    [
        ("XLSX", lambda table, path: table.to_excel(path, index=False, startrow=2, startcol=1, engine="openpyxl")),
        ("parquet", lambda table, path: table.astype({"size": "float32"}).set_index("patient").to_parquet(path)),
        ("sav", pyreadstat.write_sav),
        ("zsav", lambda table, path: pyreadstat.write_sav(table, path, compress=True)),
        ("dta", pyreadstat.write_dta),
        ("xpt", pyreadstat.write_xport),
    ],
)
def test_binary_format_loads_and_invalid_content_raises(study_directory, patients, assert_matches_clean, suffix, write):
    write(patients, study_directory.path / f"cohort.{suffix}")
    assert_matches_clean(study_directory.load_cohort(None, data=f"cohort.{suffix}"))
    assert "Save it again" in study_directory.get_error_message(format_csv(patients), data=f"cohort.{suffix}")


@pytest.mark.parametrize("suffix", ["xls", "xlsm", "ods"])
def test_libreoffice_workbook_loads_and_truncated_file_raises(study_directory, assert_matches_clean, suffix):
    path = Path(__file__).with_name("fixtures") / f"cohort.{suffix}"
    assert_matches_clean(study_directory.load_cohort(path.read_bytes(), data=path.name))
    assert "Save it again" in study_directory.get_error_message(path.read_bytes()[:2000], data=path.name)


def test_spss_value_labels_and_missing_codes_are_applied(study_directory, patients, assert_matches_clean):
    coded = patients.assign(
        smoker=patients["smoker"].map({"no": 1, "yes": 2}),
        stage=patients["stage"].map({"I": 1, "II": 2, "III": 3}),
        size=patients["size"].fillna(99),
        y=2 - patients["y"],
    )
    labels = {
        "smoker": {1: "no", 2: "yes"},
        "stage": {1: "I", 2: "II", 3: "III"},
        "size": {99: "not measured"},
        "y": {1: "ill", 2: "well"},
    }
    path = study_directory.path / "cohort.sav"
    pyreadstat.write_sav(coded, path, variable_value_labels=labels, missing_ranges={"size": [99]})
    for event in ("ill", 1):
        assert_matches_clean(study_directory.load_cohort(None, data=path.name, event=event))
    for order in ("[III, II, I]", "[3, 2, 1]"):
        cohort = study_directory.load_cohort(None, data=path.name, event=1, ordinal=f"{{stage: {order}}}")
        assert list(cohort.predictors["stage"].cat.categories) == ["III", "II", "I"]
        assert list(cohort.predictors["stage"]) == list(patients["stage"])


def test_sheet_is_selected_by_outcome_column_and_ambiguity_raises(study_directory, patients, assert_matches_clean):
    with pd.ExcelWriter(study_directory.path / "cohort.xlsx") as workbook:
        pd.DataFrame({"notes": ["about"]}).to_excel(workbook, sheet_name="Notes", index=False)
        patients.to_excel(workbook, sheet_name="Data", index=False)
    assert_matches_clean(study_directory.load_cohort(None, data="cohort.xlsx"))
    with pd.ExcelWriter(study_directory.path / "cohort.xlsx", engine="openpyxl", mode="a") as workbook:
        patients[:50].to_excel(workbook, sheet_name="Old", index=False)
    assert_matches_clean(study_directory.load_with_fix(None, data="cohort.xlsx")[1])
    assert "Did you mean 'Data'" in study_directory.get_error_message(None, data="cohort.xlsx", sheet="date")


def test_vertically_merged_cell_fills_its_rows(tmp_path):
    workbook = openpyxl.Workbook()
    for row in (["site", "y"], ["A", 0], [None, 1]):
        workbook.active.append(row)
    workbook.active.merge_cells("A2:A3")
    workbook.save(tmp_path / "t.xlsx")
    assert list(read_table(tmp_path / "t.xlsx", ReadOptions(), "y").cells["site"]) == ["A", "A"]


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_non_utf8_file_raises_and_suggests_encoding(study_directory, patients, assert_matches_clean, encoding):
    assert_matches_clean(study_directory.load_with_fix(("Données\n" + format_csv(patients)).encode(encoding))[1])


def test_decimal_commas_in_comma_separated_file_require_decimal_key(study_directory, patients, assert_matches_clean):
    assert_matches_clean(study_directory.load_with_fix(format_csv(patients, decimal=","))[1])


def test_ambiguous_thousands_separator_requires_decimal_key(study_directory, patients):
    counts = patients.drop(columns="size").assign(cells=["1.234", "987"] * 80)
    assert "decimal: point" in study_directory.get_error_message(format_csv(counts, sep=";"))
    assert study_directory.load_cohort(format_csv(counts, sep=";"), decimal="comma").predictors["cells"][0] == 1234
    assert study_directory.load_cohort(format_csv(counts, sep=";"), decimal="point").predictors["cells"][0] == 1.234
    assert study_directory.load_with_fix(counts.replace("1.234", "1,234"))[1].predictors["cells"][0] == 1234


@pytest.mark.parametrize("separator", ",\t")
def test_integers_mixed_with_dotted_thousands_require_decimal_key(study_directory, patients, separator):
    weights = patients.assign(grams=["900", "3.250", "2.875", "1.100"] * 40)
    _, cohort = study_directory.load_with_fix(format_csv(weights, sep=separator))
    assert list(cohort.predictors["grams"][:4]) == [900, 3250, 2875, 1100]
    np.testing.assert_array_equal(cohort.predictors["size"], patients["size"])
    ratios = patients.assign(ratio=["2", "3.250", "2.875", "1.100"] * 40)
    assert study_directory.load_cohort(format_csv(ratios, sep=separator)).predictors["ratio"][1] == 3.25


def test_first_row_with_text_missing_codes_is_not_label_row(study_directory, patients):
    table = patients.astype(object)
    table.loc[0, ["age", "size"]] = "unknown", "not done"
    assert len(study_directory.load_cohort(table, missing="[unknown, not done]").outcome) == 160


def test_exclude_rows_may_match_label_row(study_directory, patients, assert_matches_clean):
    assert_matches_clean(
        study_directory.load_cohort(CSV_VARIANTS["a row of labels"](patients), exclude_rows="{patient: [Number]}")
    )


def write_binary_workbook(path, rows, last_row):
    """Write an .xlsb with one worksheet and one chart sheet, record by record: no free library writes the format."""

    def encode_record(record_type, body=b""):
        return (
            (bytes([record_type]) if record_type < 128 else bytes([record_type & 127 | 128, record_type >> 7]))
            + bytes([len(body)])
            + body
        )

    def encode_wide_string(string):
        return struct.pack("<I", len(string)) + string.encode("utf-16-le")

    sheet = (
        encode_record(129)
        + encode_record(148, struct.pack("<4I", 0, last_row, 0, len(rows[0]) - 1))
        + encode_record(145)
    )
    for row_index, row in enumerate(rows):
        sheet += encode_record(0, struct.pack("<I", row_index) + bytes(13))
        sheet += b"".join(
            encode_record(6, struct.pack("<2I", index, 0) + encode_wide_string(cell)) for index, cell in enumerate(row)
        )
    parts = {"Chart": "chartsheets/sheet1.bin", "Data": "worksheets/sheet1.bin"}
    workbook = b"".join(
        encode_record(156, struct.pack("<2I", 0, 1) + encode_wide_string(name) + encode_wide_string(name))
        for name in parts
    )
    relationships = "".join(f'<Relationship Id="{name}" Target="{part}"/>' for name, part in parts.items())
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(
            "xl/workbook.bin",
            encode_record(131) + encode_record(143) + workbook + encode_record(144) + encode_record(132),
        )
        archive.writestr("xl/_rels/workbook.bin.rels", f"<Relationships>{relationships}</Relationships>")
        archive.writestr("xl/chartsheets/sheet1.bin", encode_record(129) + encode_record(130))
        archive.writestr("xl/worksheets/sheet1.bin", sheet + encode_record(146) + encode_record(130))


def test_xlsb_with_chart_sheet_loads_and_oversized_extent_raises(study_directory, patients, assert_matches_clean):
    rows = list(csv.reader(format_csv(patients).splitlines()))
    write_binary_workbook(study_directory.path / "cohort.xlsb", rows, last_row=160)
    assert_matches_clean(study_directory.load_cohort(None, data="cohort.xlsb"))
    write_binary_workbook(study_directory.path / "cohort.xlsb", rows, last_row=2**20 - 1)
    assert "reaches row 1,048,576" in study_directory.get_error_message(None, data="cohort.xlsb")


def test_oversized_sheet_raises_only_if_selected(study_directory, patients, assert_matches_clean):
    with pd.ExcelWriter(study_directory.path / "cohort.xlsx", engine="openpyxl") as workbook:
        patients.to_excel(workbook, sheet_name="Data", index=False)
        workbook.book.create_sheet("Old").cell(2**20, 40, "x")
        workbook.sheets["Data"].cell(2**20, 40).number_format = "0.00"  # formatted, and empty
    assert "row 1,048,576 and column 40" in study_directory.get_error_message(None, data="cohort.xlsx")
    assert_matches_clean(study_directory.load_cohort(None, data="cohort.xlsx", sheet="Data"))


def test_headerless_file_keeps_first_data_row(study_directory, patients, assert_matches_clean):
    headerless, names = format_csv(patients, header=False), f"[{', '.join(patients)}]"
    assert study_directory.get_error_message(headerless).endswith("header: none")
    assert_matches_clean(study_directory.load_cohort(headerless, columns=names))
    assert len(study_directory.load_cohort(headerless, header="none", outcome="column_6", id="column_1").outcome) == 160
    assert "lists 2 names" in study_directory.get_error_message(headerless, columns="[patient, y]")
    assert_matches_clean(
        study_directory.load_with_fix(format_csv(patients.rename(columns=str.upper)), columns=names)[1]
    )


def test_r_row_names_do_not_misalign_columns(study_directory, patients, assert_matches_clean):
    assert_matches_clean(study_directory.load_with_fix(patients.to_csv(index_label=False), exclude="[row]")[1])


def test_duplicate_column_names_raise(study_directory, patients):
    message, cohort = study_directory.load_with_fix(patients.rename(columns={"size": "age"}))
    assert "named 'age'" in message
    assert list(cohort.predictors)[:2] == ["age", "age (3)"]


@pytest.mark.parametrize(
    ("corrupt", "expected"),
    [
        (lambda table: table.replace("P007,", "P007,1,"), "Row 9 has 7 cells"),
        (lambda table: table.replace("P007,", ""), "Row 9 has 5 cells"),
        (lambda table: table.replace("P007", '"P007'), "Row 9 cannot be split"),
        (lambda table: table.replace("P007", '"').replace("P012", '"'), "runs over whole rows"),
        (lambda table: table.splitlines()[0], "no rows of data"),
        (lambda table: "", "no rows of data"),
        (lambda table: table.replace(",", " "), "separator: space"),
    ],
)
def test_malformed_csv_raises_specific_error(study_directory, patients, corrupt, expected):
    assert expected in study_directory.get_error_message(corrupt(format_csv(patients)))


def test_missing_file_suggests_closest_name(study_directory, patients):
    study_directory.write_study(patients)
    assert "Did you mean 'cohort.csv'" in study_directory.get_error_message(None, data="cohorts.csv")


@pytest.mark.parametrize(
    ("limit", "value"), [("MAX_ROWS", 99), ("MAX_COLUMNS", 5), ("MAX_CELLS", 500), ("MAX_FILE_BYTES", 2000)]
)
def test_limits_apply_to_decompressed_content(study_directory, patients, monkeypatch, limit, value):
    monkeypatch.setattr(limits, limit, value)
    assert "more than the limit" in study_directory.get_error_message(
        gzip.compress(format_csv(patients).encode()), data="c.csv.gz"
    )


CELL_TEXT = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0−0123456789"), max_size=8)


@settings(derandomize=True, max_examples=60, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.tuples(CELL_TEXT, st.floats(-1e9, 1e9)), min_size=1, max_size=8), st.sampled_from(",;\t|"))
def test_arbitrary_cells_round_trip(tmp_path, rows, separator):
    with (tmp_path / "t.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows([("note", "x", "y"), *((*row, 1) for row in rows)])
    cells = read_table(tmp_path / "t.csv", ReadOptions(decimal="."), "y").cells
    assert list(cells["note"]) == [normalize_text(note) for note, _ in rows]
    np.testing.assert_array_equal(cells["x"].astype(float), [x for _, x in rows])
