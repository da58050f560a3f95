import pickle

import numpy as np
import pytest

from riskbook.config.study import load_study
from riskbook.datasets.loading import load_cohort


def test_cohort_matches_the_table_after_pickling(study_directory, patients):
    cohort = pickle.loads(pickle.dumps(study_directory.load_cohort(patients)))
    np.testing.assert_array_equal(cohort.predictors[["age", "size"]], patients[["age", "size"]])
    np.testing.assert_array_equal(cohort.outcome, patients["y"])
    assert list(cohort.predictors["stage"]) == list(patients["stage"])
    assert list(cohort.ids) == list(patients["patient"])
    assert (cohort.unit, cohort.held_out, cohort.class_names) == ("patients", None, ("y: 0", "y: 1"))
    assert study_directory.load_cohort(patients, id=None, predictors="[age]").unit == "records"


def test_special_characters_in_names_are_preserved(study_directory, patients):
    names = ["BMI [kg/m2]", "Yaş", "<b>", "$x$", "=1+1", "*"]
    cohort = study_directory.load_cohort(patients.assign(**dict.fromkeys(names, ("<i>", "=A1") * 80)))
    assert list(cohort.predictors)[-6:] == names
    assert list(cohort.predictors["=1+1"].cat.categories) == ["<i>", "=A1"]


def test_labels_apply_and_duplicates_raise(study_directory, patients):
    cohort = study_directory.load_cohort(
        patients, labels="{age: {name: Age, unit: years}, y: {levels: {0: Well, 1: Ill}}}"
    )
    assert (cohort.get_label("age"), cohort.get_label("size")) == ("Age (years)", "size")
    assert (cohort.get_level_label("y", 1.0), cohort.get_level_label("stage", "II")) == ("Ill", "II")
    assert cohort.class_names == ("Well", "Ill")
    assert "both be shown as 'size'" in study_directory.get_error_message(patients, labels="{age: size}")
    assert "both be shown as 'II'" in study_directory.get_error_message(patients, labels="{stage: {levels: {I: II}}}")


def test_subgroups_are_categories_and_comparators_are_not_predictors(study_directory, patients):
    cohort = study_directory.load_cohort(patients, subgroups="[age, smoker]", compare_with="[size]")
    assert list(cohort.predictors) == ["age", "smoker", "stage"]
    np.testing.assert_array_equal(cohort.subgroups["age"].cat.codes, patients["age"] > patients["age"].median())
    np.testing.assert_array_equal(cohort.compare_with["size"], patients["size"])


def test_constant_and_empty_columns_are_dropped(study_directory, patients, assert_matches_clean):
    cohort = study_directory.load_cohort(patients.assign(sex="F", unused=np.nan))
    assert_matches_clean(cohort)
    assert cohort.unusable == {"sex": "constant", "unused": "empty"}


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"predictors": "[agee]"}, "Did you mean 'age'"),
        ({"exclude": "[Smoker]"}, "Did you mean 'smoker'"),
        ({"outcome": "Y"}, "Did you mean 'y'"),
        ({"predictors": "age, size"}, "predictors: [age, size]"),
        ({"predictors": "[age, y]"}, "'y' serves as outcome"),
        ({"predictors": "[age, patient]"}, "'patient' serves as id"),
        ({"subgroups": "[patient]"}, "is the outcome or the id"),
        ({"predictors": "[]"}, "No predictor"),
    ],
)
def test_invalid_column_roles_raise(study_directory, patients, keys, expected):
    assert expected in study_directory.get_error_message(patients, **keys)


@pytest.mark.parametrize(
    ("name", "shape", "events"),
    [
        ("snubh_lymphedema", (2136, 27), 356),
        ("masked_lymphedema", (1328, 24), 228),
        ("duke_alnm", (546, 17), 158),
        ("mi_complications", (1700, 102), 271),
    ],
)
def test_real_cohorts_pass_all_checks(real_cohorts, name, shape, events):
    cohort = load_cohort(load_study(real_cohorts / f"{name}.yaml"))
    assert (cohort.predictors.shape, cohort.outcome.sum()) == (shape, events)
