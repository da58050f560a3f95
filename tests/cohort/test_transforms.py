import pickle

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from riskbook.checks.audit import audit_cohort
from riskbook.checks.table_one import build_table_one
from riskbook.datasets.loading import load_cohort


def test_recode_merges_synonyms(study_directory, patients, assert_matches_clean):
    variants = patients.assign(
        smoker=patients["smoker"].mask(patients.index % 3 == 0, patients["smoker"].str[0].str.upper())
    )
    cohort = study_directory.load_cohort(variants, recode="{smoker: {yes: [y, current], no: N}}")
    assert_matches_clean(cohort)
    assert ("Recoding 'smoker'", 160) in cohort.flow
    assert cohort.changes == ["'smoker' was recoded to 'yes', 'no', which changed 54 cells."]


def test_recode_is_simultaneous_and_precedes_other_rules(study_directory, patients):
    cohort = study_directory.load_cohort(
        patients, recode="{y: {0: 1, 1: 0}, stage: {early: [I, II]}}", ordinal="{stage: [early, III]}"
    )
    assert list(cohort.outcome) == list(1 - patients["y"])
    assert list(cohort.predictors["stage"].cat.codes) == list(patients["stage"] == "III")


def test_recode_handles_ranges_and_missing_values(study_directory, patients):
    patients.loc[:5, "size"] = 99
    rule = "{size: {small: {below: 5}, large: {at_least: 5}, none: ''}, age: {99: {below: 31}}}"
    cohort = study_directory.load_cohort(patients, recode=rule, missing="[99]")
    size = patients["size"].replace(99, np.nan)
    assert list(cohort.predictors["size"]) == list(np.select([size < 5, size >= 5], ["small", "large"], "none"))
    expected = patients["age"].replace(30, 99)
    np.testing.assert_array_equal(cohort.predictors["age"], expected)


def test_a_labelled_file_is_recoded_by_code_or_label(study_directory, patients):
    labels = {"grade": {1: "low", 2: "middle", 3: "high"}}
    pyreadstat.write_sav(
        patients.assign(grade=[1, 2, 3, 3] * 40), study_directory.path / "t.sav", variable_value_labels=labels
    )
    cohort = study_directory.load_cohort(
        None, data="t.sav", recode="{grade: {not high: [1, middle]}}", derive="""{h: 'grade == "high"'}"""
    )
    assert (
        list(cohort.predictors["grade"][:3]) == ["not high", "not high", "high"] and cohort.predictors["h"].sum() == 80
    )


def test_derived_column_is_valid_in_every_role(study_directory, patients):
    formulas = {"ratio": "size / age", "old": "age >= 70", "band": '"big" if ratio > 0.1 else "small"', "ill": "1 - y"}
    cohort = study_directory.load_cohort(
        patients, derive=formulas, outcome="ill", exclude_rows="{old: [1]}", subgroups="[band]", exclude="[old]"
    )
    kept = patients[patients["age"] < 70].reset_index()
    np.testing.assert_allclose(cohort.predictors["ratio"], kept["size"] / kept["age"], rtol=1e-14)
    assert list(cohort.outcome) == list(1 - kept["y"]) and "y" not in cohort.predictors
    assert list(cohort.subgroups["band"].isna()) == list(kept["size"].isna())
    assert cohort.changes[0] == "'ratio' was derived as size / age."


def test_a_formula_may_replace_its_own_column(study_directory, patients):
    patients.loc[0, "size"] = 999
    cohort = study_directory.load_cohort(patients, derive="{size: size * 10}", missing="{size: [999, 50]}")
    np.testing.assert_allclose(cohort.predictors["size"], patients["size"].replace(999, np.nan) * 10)


def test_formula_error_suggests_decimal_comma(study_directory, patients):
    assert "decimal: comma" in study_directory.get_error_message(
        patients.to_csv(index=False, decimal=","), derive="{x: size * 2}"
    )


def test_formula_skips_excluded_rows(study_directory, patients):
    patients.loc[7, "age"] = 0
    assert "'x': The formula divides by zero in 1 row (first in row 9)" in study_directory.get_error_message(
        patients, derive="{x: 1 / age}"
    )
    assert (
        len(study_directory.load_cohort(patients, derive="{x: 1 / age}", exclude_rows="{age: {below: 18}}").outcome)
        == 159
    )


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"recode": "{stag: {a: I}}"}, "Did you mean 'stage'"),
        ({"recode": "{stage: {a: [I, II], b: [II]}}"}, "under both 'a' and 'b'"),
        ({"derive": "{x: agee + 1}"}, "Did you mean 'age'"),
        ({"derive": "{x: z + 1, z: age}"}, "comes after it"),
        ({"derive": "{x: smoker == 1}"}, "'smoker' is used as a number"),
        ({"derive": """{x: smoker == "yess"}"""}, "never holds 'yess'. Did you mean 'yes'"),
        ({"derive": "{x: age + y}"}, "'x' is derived from the outcome"),
    ],
)
def test_invalid_recode_or_derive_raises(study_directory, patients, keys, expected):
    assert expected in study_directory.get_error_message(patients, **keys)


def test_rare_levels_are_redacted_for_every_key(study_directory, patients):
    table = pd.concat([patients, *[patients[:1]] * 5], ignore_index=True).assign(kind="usual", rank="low")
    table.loc[[0, *range(160, 165)], ["kind", "rank"]] = "MARKER one patient", "MARKER top"
    table.loc[20:60, ["kind", "rank"]] = "other", "middle"
    table.loc[[3, 4, 5, 6], "kind"] = "MARKER a", "MARKER b", "MARKER gone", "MARKER old"
    table.loc[150:159, "y"], table.loc[150, "kind"] = np.nan, "MARKER blank"
    study = study_directory.write_study(
        table,
        repeats="all",
        ordinal="{rank: [low, middle, MARKER top]}",
        exclude_rows="{kind: [MARKER gone]}",
        recode="{kind: {MARKER new: [MARKER old]}}",
        derive="""{flag: kind == "MARKER a", who: patient == "P003"}""",
        labels="{kind: {levels: {MARKER b: MARKER label}}}",
        subgroups="[kind]",
    )
    cohort = load_cohort(study)
    labels = [
        cohort.get_level_label(name, level)
        for name in ("kind", "rank")
        for level in cohort.predictors[name].cat.categories
    ]
    output = (
        pickle.dumps([audit_cohort(study, cohort), labels]) + build_table_one(cohort, cohort.outcome).to_csv().encode()
    )
    assert b"MARKER" not in output and b"P003" not in output and b"(4 rarer levels)" in output
    assert cohort.predictors["kind"].nunique() == 6
