import numpy as np
import pandas as pd
import pytest

from riskbook import limits
from riskbook.errors import UserError
from riskbook.models.frame_reader import FrameReader


def test_spelling_variants_merge_into_one_level(study_directory, patients, assert_matches_clean):
    variants = patients.copy()
    variants.loc[:5, "smoker"] = variants.loc[:5, "smoker"].str.title() + " "
    cohort = study_directory.load_cohort(variants)
    assert_matches_clean(cohort)
    assert cohort.normalized_columns == ("smoker",)
    codes = study_directory.load_cohort(patients.assign(ward=["2", "2.0", "10", "02"] * 40), categorical="[ward]")
    assert list(codes.predictors["ward"].cat.categories) == ["2", "10"]


def test_text_none_is_not_missing(study_directory, patients):
    column = study_directory.load_cohort(patients.assign(drug=["None", "Some", "NA", ""] * 40)).predictors["drug"]
    assert column.value_counts().to_dict() == {"None": 40, "Some": 40}


@pytest.mark.parametrize("non_numeric", ["~0.1", "12 mm", "inf", "1e999", "-"])
def test_text_in_numeric_column_raises_with_both_fixes(study_directory, patients, non_numeric):
    table = patients.astype({"size": object})
    table.loc[5, "size"] = non_numeric
    message, cohort = study_directory.load_with_fix(table, missing="[999]")
    assert f"'size' looks numeric, but row 7 holds '{non_numeric}'" in message
    assert "categorical: [size]" in message
    assert cohort.predictors["size"].isna().sum() == patients["size"].isna().sum() + 1


@pytest.mark.parametrize("form", ["{} mm", "{}/80"])
def test_measurements_with_units_raise(study_directory, patients, form):
    assert "'age' looks numeric" in study_directory.get_error_message(
        patients.assign(age=patients["age"].map(form.format))
    )


def test_missing_codes_apply_to_one_column_or_to_all(study_directory, patients):
    table = patients.assign(patient=range(-1, 159), a=[999.0, 1] * 80, b=[999, -1, -9, 2] * 40)

    def count_missing(codes):
        return list(
            study_directory.load_cohort(table, missing=codes, trusted="[b]").predictors[["a", "b"]].isna().sum()
        )

    assert count_missing("{a: 999}") == [80, 0]
    assert count_missing("[999, -1]") == [80, 80]
    assert count_missing("{'*': [999], b: {below: 0}}") == [80, 120]


def test_ordinal_preserves_order_and_rejects_unlisted_levels(study_directory, patients):
    message, cohort = study_directory.load_with_fix(patients, ordinal="{stage: [iii, II]}")
    assert "holds 'I'" in message
    assert cohort.predictors["stage"].cat.ordered
    np.testing.assert_array_equal(cohort.predictors["stage"].cat.codes, 3 - patients["stage"].str.len())


def test_exceeding_level_limit_raises(study_directory, patients, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CATEGORY_LEVELS", 2)
    message, cohort = study_directory.load_with_fix(patients)
    assert "'stage' has 3 levels" in message
    assert "stage" not in cohort.predictors


def test_detection_limit_values_are_clipped_and_counted(study_directory, patients):
    cells = patients["age"].astype(str).mask(patients["age"] < 35, "<35").mask(patients["age"] > 75, "≥ 75")
    cohort = study_directory.load_cohort(patients.assign(age=cells), exclude_rows="{age: {above: 80}}")
    np.testing.assert_array_equal(cohort.predictors["age"], patients["age"].clip(35, 75))
    assert f"{(~patients['age'].between(35, 75)).sum()} in 'age'" in cohort.changes[0]


def test_limits_and_percentages_accept_decimal_comma(study_directory, patients):
    table = patients.assign(crp=["<0,5", "1,5", "12", "3,25"] * 40, ki67=["2,5 %", "20%", "<1%", "40"] * 40)
    cohort = study_directory.load_cohort(table.to_csv(index=False, sep=";", decimal=","))
    assert cohort.predictors[["crp", "ki67"]].head(4).to_numpy().T.tolist() == [[0.5, 1.5, 12, 3.25], [2.5, 20, 1, 40]]


# The same text is the same column from a file and in a DataFrame. None means that both raise.
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (["0", "1", "2", "?"], [0, 1, 2, np.nan]),
        (["<1", "2", "3", "4"], [1, 2, 3, 4]),
        (["5%", "20%", "100%", ""], [5, 20, 100, np.nan]),
        (["<20", "20-50", ">50", ">50"], 3),
        (["<5", ">=5", "<5", "<5"], 2),
        (["0", "0", "1-3", "4+"], 3),
        (["0", "1", "2", ">2"], 4),
        (["AA", "Aa", "aa", "aa"], 3),
        (["II", "Ii", "ii", "I"], 2),
        (["Yes", "yes", "YES", "no"], 2),
        (["V45", "E11", "042", "0042", "V45"], 4),
        (["yes", "no", "NA", "no"], 2),
        (["1", "2", "3", "not done"], None),
        (["0.2", "0.4", "20%", "0.1"], None),
        (["EU", "APAC", "NA", "EU"], None),
        (["C", "c", "C", "c"], None),
    ],
)
@pytest.mark.slow
def test_file_and_dataframe_infer_the_same_type(study_directory, patients, text, expected):
    table = patients.assign(x=np.resize(text, 160))
    readers = [
        lambda: study_directory.load_cohort(table).predictors["x"],
        lambda: FrameReader(table[["x"]])(table)["x"],
    ]
    for read in readers:
        if expected is None:
            with pytest.raises(UserError, match="'x'"):
                read()
        elif isinstance(expected, int):
            assert read().dtype != float and read().nunique() == expected
        else:
            np.testing.assert_array_equal(read()[: len(text)], expected)


def test_leading_zeros_distinguish_codes_in_every_rule(study_directory, patients):
    table = patients.assign(icd=np.resize(["042", "0042", "117", "0117", "008"], 160))
    cohort = study_directory.load_cohort(
        table, categorical="[icd]", exclude_rows="{icd: ['0117']}", labels="{icd: {levels: {042: HIV}}}"
    )
    levels = cohort.predictors["icd"].cat.categories
    assert [cohort.get_level_label("icd", level) for level in levels] == ["008", "0042", "HIV", "117"]
    assert len(cohort.outcome) == 128


def test_ambiguous_spelling_raises_with_a_fix_for_each_reading(study_directory, patients):
    table = patients.assign(region=["EU", "APAC", "NA", ""] * 40)
    _, cohort = study_directory.load_with_fix(table)
    assert cohort.predictors["region"].value_counts().to_dict() == {"APAC": 40, "EU": 40, "NA": 40}
    assert study_directory.load_cohort(table, missing="{region: [NA]}").predictors["region"].isna().sum() == 80
    assert study_directory.load_cohort(table.to_csv(index=False, na_rep="NA")).predictors["region"].isna().sum() == 80
    antigen = patients.assign(rh=["C", "c"] * 80)
    assert list(study_directory.load_with_fix(antigen)[1].predictors["rh"].cat.categories) == ["C", "c"]
    assert study_directory.load_cohort(antigen, recode="{rh: {C: [C, c]}}").unusable == {"rh": "constant"}


def test_frame_reader_converts_single_rows_consistently():
    frame = pd.DataFrame({"gene": ["AA", "Aa", "aa"] * 5})
    read = FrameReader(frame)
    assert [read(frame[row : row + 1])["gene"][0] for row in range(3)] == list(read(frame)["gene"][:3])
