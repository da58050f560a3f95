import json
import pickle
import shutil
import zlib
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import decomposition, feature_selection, preprocessing
from sklearn.base import BaseEstimator, clone
from sklearn.impute import KNNImputer, SimpleImputer

from riskbook import RiskModel
from riskbook.cohort.simulate import simulate_cohort
from riskbook.config.settings import BOOSTERS, FORESTS
from riskbook.config.study import load_study
from riskbook.errors import UserError
from riskbook.metrics.decision_rule import DecisionRule, HeldOutRisks
from riskbook.models.encoding import OneHot
from riskbook.models.loading import load_model
from riskbook.models.prepared import PipelineClassifier
from riskbook.models.recipes import CLASS_PATHS, from_recipe
from riskbook.models.sampling import Sample
from riskbook.models.stack import STACK
from riskbook.models.step_arrays import load_state
from riskbook.models.steps import ColumnKindTransformer, create_median_mode_imputer
from riskbook.models.stored_model import StoredModel
from riskbook.models.trees import Forest, TreeArrays
from riskbook.replication import DeleteIncompleteNonEvents, MissForest
from riskbook.replication.balancing import MixedSMOTE

FORMAT_1 = Path(__file__).parents[1] / "compatibility" / "model_format_1"
OTHER_MEMBERS = {
    "xgboost": {"model": "xgboost", "inputs": "with_gaps", "n_estimators": 5},
    "extra_trees": {"model": "extra_trees", "inputs": "with_gaps", "n_estimators": 5},
}


@pytest.fixture(scope="module")
def cohort():
    cohort = simulate_cohort("lymphedema", 200, seed=2)
    return replace(cohort, predictors=cohort.predictors.assign(marker=np.random.default_rng(0).normal(size=200)))


def fit_and_store(estimator, cohort, directory):
    rows = Sample.from_cohort(cohort)
    fitted = estimator.fit(rows.X, rows.y, rows.patient)
    rule = DecisionRule.fit(HeldOutRisks(rows.y, fitted.predict_proba(rows.X)[:, 1], rows.patient, 0), 0.1)
    model = StoredModel.from_cohort(
        "model", fitted, rows, rule, load_study("lymphedema"), cohort, pd.DataFrame(), "a test"
    )
    model.save(directory)
    return SimpleNamespace(fitted=fitted, model=model, directory=directory)


@pytest.fixture(scope="module")
def stack(cohort, tmp_path_factory):
    return fit_and_store(
        RiskModel(members=STACK | OTHER_MEMBERS, max_trees=10, folds=2), cohort, tmp_path_factory.mktemp("stack")
    )


@pytest.fixture
def directory(stack, tmp_path):
    return shutil.copytree(stack.directory, tmp_path / "copy")


def fail_if_called(*_, **__):
    raise AssertionError


def test_stack_loads_without_pickle_or_refitting(stack, monkeypatch):
    new = simulate_cohort("lymphedema", 700, seed=3).predictors.assign(marker=np.linspace(-9, 9, 700))
    new["smoking"] = new["smoking"].cat.rename_categories({"never": "unheard of"})
    expected = stack.fitted.predict_risk(new)
    for name in ("pickle.load", "pickle.loads", "riskbook.models.stack.FoldEnsemble.fit"):
        monkeypatch.setattr(name, fail_if_called)
    np.testing.assert_allclose(load_model(stack.directory, "model").predict_base_risk(new), expected, atol=1e-11)


def test_stack_files_contain_no_patient_rows(stack, cohort):
    assert sorted(path.name for path in stack.directory.iterdir()) == ["model.json", "model.npz"]
    with np.load(stack.directory / "model.npz", allow_pickle=False) as file:
        numbers = np.concatenate([values.ravel() for values in file.values()])
    text, marker = (stack.directory / "model.json").read_text(), cohort.predictors["marker"]
    # The range, the typical value and a centile or a fold's median may each be some patient's value.
    assert (marker.isin(numbers) | marker.map(lambda value: f"{value!r}"[:12] in text)).mean() < 0.12
    assert (
        stack.model.count_development_rows(cohort.predictors) == 200
        and load_model(stack.directory, "model").count_development_rows(cohort.predictors) == 0
    )


def test_serialization_is_deterministic(stack, cohort, tmp_path):
    second_model = fit_and_store(clone(stack.fitted), cohort, tmp_path).model
    assert (second_model.content, second_model.identity) == (stack.model.content, stack.model.identity)


@settings(max_examples=15)
@given(st.integers(0, 999), st.booleans(), st.sampled_from([0, 0.3]), st.sampled_from([None, 1]))
def test_tree_arrays_match_forest_predictions(seed, extra, missing_proportion, depth):
    generator = np.random.default_rng(seed)
    X, new = np.where(
        generator.random((2, 80, 4)) < missing_proportion, np.nan, generator.normal(size=(2, 80, 4)).round(1)
    )
    forest = Forest(6, seed, extra, max_depth=depth).fit(X, generator.random(80) < 0.05)
    np.testing.assert_allclose(
        TreeArrays.from_trees(forest.trees).predict_proba(new), forest.predict_proba(new), atol=1e-12
    )


def test_traversal_stops_at_a_node_with_a_missing_child():
    children = np.array([[1, -1], [-1, -1]])
    damaged = TreeArrays(
        np.array([0]), children, np.array([0, -2]), np.zeros(2), np.zeros(2, bool), np.array([0.2, 0.7])
    )
    assert list(damaged.predict_proba(np.array([[-1], [1]]))[:, 1]) == [0.2, 0.2]


def build_pipeline(model="logistic", candidate=None, steps=None):
    steps = steps or [create_median_mode_imputer(), ColumnKindTransformer(preprocessing.StandardScaler()), OneHot()]
    return PipelineClassifier(steps, model, candidate or {}, 0)


TRANSFORMERS = [
    *(preprocessing.MinMaxScaler((-1, 1)), preprocessing.MaxAbsScaler(), preprocessing.RobustScaler()),
    *(preprocessing.Normalizer(), preprocessing.PowerTransformer(), preprocessing.QuantileTransformer(n_quantiles=9)),
    *(preprocessing.SplineTransformer(), preprocessing.StandardScaler(with_mean=False), decomposition.PCA(3)),
    *(preprocessing.PolynomialFeatures(1), feature_selection.VarianceThreshold(0.1), feature_selection.SelectKBest()),
]
TREES = {"n_estimators": 8}
WITHOUT_ROWS = {
    **{model: build_pipeline(model) for model in ("logistic", "decision_tree")},
    **{model: build_pipeline(model, TREES) for model in (*FORESTS, *BOOSTERS, "hist_gradient_boosting")},
    **{type(step).__name__: build_pipeline(steps=[create_median_mode_imputer(), step]) for step in TRANSFORMERS},
    "missing_values": build_pipeline("hist_gradient_boosting", TREES, [OneHot()]),
    "indicator": build_pipeline(steps=[SimpleImputer(add_indicator=True)]),
    "missforest": build_pipeline(steps=[DeleteIncompleteNonEvents(9), MissForest(3, 1), MixedSMOTE(), OneHot()]),
}
WITH_ROWS = {
    "svm": build_pipeline("svm", {"C": 1, "gamma": "scale"}),
    "knn": build_pipeline("knn", {"weights": "distance", "p": 1}),
    "knn_imputer": build_pipeline(steps=[ColumnKindTransformer(KNNImputer(n_neighbors=2), SimpleImputer()), OneHot()]),
    "stack_with_knn": RiskModel(members={"knn": {"model": "knn", "inputs": "scaled"}}, folds=2),
}


@pytest.mark.parametrize("name", WITHOUT_ROWS | WITH_ROWS)
def test_an_estimator_loads_without_refitting_and_declares_any_rows(cohort, tmp_path, monkeypatch, name):
    fitted = fit_and_store(clone((WITHOUT_ROWS | WITH_ROWS)[name]), cohort, tmp_path).fitted
    for estimator_class in (
        PipelineClassifier,
        RiskModel,
        SimpleImputer,
        KNNImputer,
        MissForest,
        type(getattr(fitted, "model_", fitted)),
    ):
        monkeypatch.setattr(estimator_class, "fit", fail_if_called)
    model, X = load_model(tmp_path, "model"), cohort.predictors
    np.testing.assert_allclose(model.predict_base_risk(X), fitted.predict_proba(X)[:, 1], atol=1e-9)
    [path] = tmp_path.glob("*.npz")
    assert model.description.holds_rows == (path.name == "model.rows.npz") == (name in WITH_ROWS)
    if name in WITHOUT_ROWS:
        with np.load(path) as file:
            numbers = np.concatenate([values.ravel() for values in file.values()])
        markers = [X["marker"], (X["marker"] - X["marker"].mean()) / X["marker"].std(ddof=0)]
        assert np.isin(np.round(markers, 9), numbers.round(9)).mean() < 0.06


def test_unlisted_classes_are_neither_stored_nor_built(cohort, tmp_path):
    estimator = build_pipeline(steps=[create_median_mode_imputer(), preprocessing.FunctionTransformer(np.abs)])
    with pytest.raises(UserError, match="FunctionTransformer', which a stored model cannot hold"):
        fit_and_store(estimator, cohort, tmp_path)
    assert not list(tmp_path.iterdir())
    with pytest.raises(UserError, match="cannot hold"):
        from_recipe({"class": "pathlib.Path", "parameters": {}})
    with pytest.raises(UserError, match="cannot hold"):
        load_state({"class": "pathlib.Path", "state": {}}, {})
    assert all(
        isinstance(from_recipe({"class": name, "parameters": {}}), BaseEstimator)
        for name in set(CLASS_PATHS) - {"PreparedModel"}
    )


def test_check_risk_mismatch_raises(directory, cohort, monkeypatch):
    monkeypatch.setattr("riskbook.models.stack.MAX_Z_SCORE", 1)
    with pytest.raises(UserError, match=r"(?s)differ from the stored ones.*scikit-learn=="):
        load_model(directory, "model").predict_base_risk(cohort.predictors)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format": 4}, "Upgrade riskbook"), ({"rule": {}}, "damaged at 'rule'"), ({"arrays_hash": ""}, "has changed")],
)
def test_modified_metadata_raises(directory, change, message):
    (directory / "model.json").write_text(json.dumps(json.loads((directory / "model.json").read_text()) | change))
    with pytest.raises(UserError, match=message):
        load_model(directory, "model")


@pytest.mark.parametrize("name", ["risk_model", "ccirm"])
def test_format_1_migrates_once_without_loading_its_pickle(tmp_path, name, monkeypatch, capsys):
    directory = shutil.copytree(FORMAT_1, tmp_path / "model")
    (directory / f"{name}.fitted").write_bytes(zlib.compress(pickle.dumps("a model")))
    monkeypatch.setattr("pickle.loads", fail_if_called)
    text = json.loads((directory / f"{name}.rows.json").read_text())
    for location, is_rebuilt in [(directory, True), (directory, False), (directory / "format-3", False)]:
        model = load_model(location, name)
        X = pd.DataFrame(
            {
                column_name: pd.Series(text["columns"][column_name], dtype=column.dtype)
                for column_name, column in model.schema.predictors.items()
            }
        )
        np.testing.assert_allclose(model.predict_base_risk(X), text["check_risks"][: len(X)], atol=1e-6)
        assert ("being rebuilt" in capsys.readouterr().err) == is_rebuilt
    assert all(path.read_bytes() == (directory / path.name).read_bytes() for path in FORMAT_1.iterdir())
