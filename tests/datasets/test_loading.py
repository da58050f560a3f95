import doctest
import pickle

import numpy as np
import pandas as pd
import pytest

from riskbook.config.study import load_study
from riskbook.datasets import loading
from riskbook.datasets.loading import load_cohort, load_study_cohort
from riskbook.errors import UserError
from riskbook.model_selection.existing_models import score_cohort
from riskbook.models.equation import read_equation
from riskbook.models.stored_model import StoredModel

KEYS = {"outcome": "y", "id": "patient"}


def test_docstring_example_runs():
    result = doctest.testmod(loading)
    assert result.attempted and not result.failed


def test_every_source_type_gives_the_same_cohort(study_directory, patients, assert_matches_clean, monkeypatch):
    study = study_directory.write_study(patients)
    monkeypatch.chdir(study_directory.path)
    for source in (study, study.path, study_directory.path, "study.yaml"):
        assert_matches_clean(cohort := load_cohort(source))
        assert cohort.study == study and list(cohort.index) == list(range(2, 162))
    for source in ("cohort.csv", study.data, patients):
        assert_matches_clean(load_cohort(source, **KEYS))


def test_keywords_override_and_complete_a_study_file(study_directory, patients):
    study = study_directory.write_study(patients, exclude_rows="{age: {below: 50}}")
    for source in (study, study.path):
        assert len(load_cohort(source, exclude_rows=None).outcome) == 160
        cohort = load_cohort(source, predictors=("age",), event=0, prevalence=0.1, settings={"seed": 3})
        assert list(cohort.outcome) == list(1 - patients["y"][patients["age"] >= 50])
        assert (list(cohort.predictors), cohort.prevalence, cohort.study.settings) == (["age"], 0.1, {"seed": 3})
    study.path.write_text("outcome: y\nid: patient\npredictors: all\n")
    assert len(load_cohort(study.path, data=patients[:100]).outcome) == 100


def test_built_in_study_accepts_keywords():
    assert load_cohort("alnm").study == load_study("alnm")
    assert len(load_cohort("alnm", simulate={"cohort": "alnm", "patients": 50}).outcome) == 50


def test_frame_dtypes_are_preserved(patients):
    frame = patients.assign(
        stage=pd.Categorical(patients["stage"], ["III", "II", "I"], ordered=True),
        ward=pd.Categorical([10, 2, 7, None] * 40, [7, 10, 2]),
        region=pd.Categorical(["NA", "EU", "APAC", "EU"] * 40),
        treated=[True, False, None, False, True] * 32,
        y=patients["y"] == 1,
    )
    cohort = load_cohort(frame, **KEYS)
    pd.testing.assert_series_equal(cohort.predictors["stage"], frame["stage"])
    pd.testing.assert_series_equal(cohort.predictors["region"], frame["region"])
    pd.testing.assert_series_equal(cohort.predictors["size"], frame["size"], check_exact=True)
    assert list(cohort.predictors["ward"].cat.categories) == ["7", "10", "2"]
    assert cohort.predictors["ward"].isna().sum() == 40
    np.testing.assert_array_equal(cohort.predictors["treated"][:3], [1, 0, np.nan])
    untreated = load_cohort(frame, **KEYS, event=False, exclude_rows={"treated": [True, None]})
    assert list(untreated.outcome) == list(~frame["y"][frame["treated"].isin([False])])


def test_frame_index_follows_the_selected_rows(patients):
    frame = patients.set_index("patient").sample(frac=1, random_state=0)
    cohort = pickle.loads(pickle.dumps(load_cohort(frame, outcome="y", exclude_rows={"age": {"below": 50}})))
    pd.testing.assert_index_equal(cohort.index, frame.index[frame["age"] >= 50])
    assert list(cohort.predictors["age"]) == list(frame["age"][cohort.index])
    assert cohort.study.compute_data_hash() != load_cohort(frame[1:], outcome="y").study.compute_data_hash()


def test_frame_with_time_to_event(patients, generator):
    frame = patients.assign(y=np.where(patients["y"], "dead", "alive"), years=generator.uniform(0, 10, 160))
    cohort = load_cohort(frame, **KEYS, event="dead", time="years", horizon=5)
    assert list(cohort.outcome) == list((patients["y"] == 1) & (frame["years"] <= 5))


def test_leakage_raises_unless_trusted_or_skipped(study_directory, patients):
    frame = patients.assign(leak=patients["y"] * 2.5)
    with pytest.raises(UserError, match="'leak' gives the outcome away"):
        load_cohort(frame, **KEYS)
    assert "leak" in load_cohort(frame, **KEYS, trusted="leak").predictors
    assert "leak" in load_study_cohort(study_directory.write_study(frame)).predictors


def test_invalid_arguments_raise(patients, tmp_path):
    for source, keys, expected in [
        (patients, {}, "'outcome' is required"),
        (patients, KEYS | {"title": None}, "'title' is required"),
        (patients, {"outcome": "y"}, "'patient' seems to hold"),
        (patients, KEYS | {"evnt": 1}, "Did you mean 'event'"),
        (patients, KEYS | {"path": "x"}, "'path' is not a key"),
        (patients[:0], KEYS, "has no data"),
        (patients[["age", "age", "y"]], {"outcome": "y"}, "More than one column is named 'age'"),
        (patients.to_numpy(), KEYS, "its type is ndarray"),
        ("almn", {}, "Did you mean 'alnm'"),
        (tmp_path / "absent.csv", KEYS, "There is no data file"),
    ]:
        with pytest.raises(UserError, match=expected):
            load_cohort(source, **keys)


def test_score_cohort_applies_a_stored_models_rules(study_directory, patients, store_model, store_equation):
    study_directory.write_study(patients, recode="{stage: {early: [I, II]}}", derive="{size: size * 10}")
    model, expected = store_model(study_directory.path)
    cohort = load_cohort(patients[::-1], **KEYS, predictors="age")
    np.testing.assert_allclose(score_cohort(model, cohort), expected[::-1], atol=1e-9)
    expected = store_equation(study_directory.path).risks
    equation = StoredModel.from_equation(read_equation(study_directory.path / "equation.yaml"))
    np.testing.assert_allclose(score_cohort(equation, cohort), expected[::-1], atol=1e-9)
    with pytest.raises(UserError, match="The model names 'size'"):
        score_cohort(model, load_cohort(patients.drop(columns="size"), **KEYS))
    with pytest.raises(UserError, match="no raw table"):
        score_cohort(model, cohort.drop_raw_table())
