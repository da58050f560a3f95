"""`CCIRMClassifier`, `MissForest` and `DeleteIncompleteNonEvents` on raw tables."""

import doctest
import pickle

import numpy as np
import pandas as pd
import pytest
from imblearn.pipeline import make_pipeline
from scipy.special import expit
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import OneHotEncoder

from riskbook import replication
from riskbook.replication import CCIRMClassifier, DeleteIncompleteNonEvents, MissForest


def simulate_table(generator, row_count):
    """Return a table with text and missing values, its outcome, and the true risk."""
    X = pd.DataFrame({"age": generator.normal(size=row_count), "site": generator.choice(list("abc"), row_count)})
    X["marker"] = generator.normal(size=row_count)
    risk = expit(1.5 * X["age"] + (X["site"] == "c") - 1.5).to_numpy()
    X = X.mask((generator.random(X.shape) < 0.2) & (X.columns != "age"))
    return X, (generator.random(row_count) < risk).astype(int), risk


def build_classifier(**options):
    return CCIRMClassifier(**{"models": ["logistic"], "candidates": 2, "folds": 2} | options)


@pytest.mark.parametrize("name", ["CCIRMClassifier", "DeleteIncompleteNonEvents", "MissForest"])
def test_docstring_example_runs(name):
    [example] = doctest.DocTestFinder(recurse=False).find(getattr(replication, name), globs={})
    result = doctest.DocTestRunner().run(example)
    assert result.attempted and not result.failed


def test_ccirm_covers_each_class_and_estimates_the_true_risk(generator):
    X, y, risk = simulate_table(generator, 5000)
    coverages, errors = [], []
    for seed in range(20):
        model = build_classifier(alpha=0.2, random_state=seed).fit(*simulate_table(generator, 800)[:2])
        sets = model.predict_set(X)
        coverages.append([sets[y == label, label].mean() for label in (0, 1)])
        errors.append(np.abs(model.predict_proba(X)[:, 1] - risk).mean())
    # With about 55 calibration events, the mean coverage of 20 fits has a standard error of 0.012.
    assert np.mean(coverages, axis=0) == pytest.approx([0.805, 0.81], abs=0.035)
    assert np.mean(errors) < 0.06


def test_ccirm_selects_the_family_with_the_highest_auc(generator):
    X = pd.DataFrame(generator.normal(size=(400, 2)))
    model = CCIRMClassifier(candidates=2, folds=2, max_trees=10).fit(X, X[0] * X[1] > 0)
    results = model.search_results_.set_index("model")["auc"]
    assert len(results) == 5 and model.best_model_ == results.idxmax() != "logistic"


def test_ccirm_orders_columns_by_class_and_survives_pickling(generator):
    X, y, _ = simulate_table(generator, 300)
    reference = build_classifier().fit(X, y)
    model = pickle.loads(pickle.dumps(clone(build_classifier(pos_label="died")).fit(X, np.where(y, "died", "lived"))))
    np.testing.assert_array_equal(model.predict_proba(X.iloc[:, ::-1]), reference.predict_proba(X)[:, ::-1])
    np.testing.assert_array_equal(model.predict_set(X), reference.predict_set(X)[:, ::-1])
    np.testing.assert_array_equal(model.predict(X) == "died", reference.predict_risk(X) >= 0.5)
    assert model.predict_set(X, alpha=0.001).all()


def test_ccirm_keeps_each_patient_on_one_side_of_the_calibration_split(generator):
    X, y, _ = simulate_table(generator, 200)
    groups = np.tile(np.arange(200), 3)
    model = build_classifier().fit(X.iloc[groups], y[groups], groups)
    assert set(np.unique(model.calibrator_.calibration.patient, return_counts=True)[1]) == {3}


@pytest.mark.parametrize(
    "options",
    [{"alpha": 1}, {"models": "logistic"}, {"models": []}, {"folds": 1}, {"calibration_size": 0.95}, {"threshold": 2}],
)
def test_ccirm_names_an_invalid_parameter(generator, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        build_classifier(**options).fit(*simulate_table(generator, 200)[:2])


@pytest.mark.parametrize(
    "method", [build_classifier().predict_proba, build_classifier().predict_set, MissForest().transform]
)
def test_unfitted_estimators_raise(method):
    with pytest.raises(NotFittedError):
        method(np.ones((2, 2)))


def test_deletion_and_missforest_run_in_an_imbalanced_learn_pipeline(generator):
    X, y, _ = simulate_table(generator, 400)
    encoder = make_column_transformer((OneHotEncoder(), ["site"]), remainder="passthrough")
    pipeline = make_pipeline(
        DeleteIncompleteNonEvents(pos_label="yes"), MissForest(5, 2), encoder, LogisticRegression()
    )
    labels = pd.Series(np.where(y, "yes", "no"))
    assert cross_val_score(pipeline, X, labels, cv=2, scoring="roc_auc", error_score="raise").min() > 0.7
    with pytest.raises(ValueError, match=r"`pos_label` is 1, and `y` has the classes \['no', 'yes'\]"):
        DeleteIncompleteNonEvents().fit_resample(X, labels)


def test_missforest_preserves_observed_values_the_index_and_categories():
    X = pd.DataFrame(
        {
            "category_of_care": pd.array([1, 2, 4, None] * 10, dtype="Int64"),
            "stage": pd.Categorical(["II", None, "I", "II"] * 10, ["II", "I"], ordered=True),
            "smoker": [None, True, False, True] * 10,
            "site": ["a", "b", None, "b"] * 10,
        }
    ).set_axis([7] * 40)
    imputer = MissForest(5, 2).fit(X)
    imputed = imputer.transform(X)
    assert (
        imputed.notna().all(axis=None) and imputed.index.equals(X.index) and imputed["stage"].dtype == X["stage"].dtype
    )
    assert (imputed.to_numpy()[X.notna()] == X.to_numpy()[X.notna()]).all()
    assert imputer.transform(X.head(1).assign(site="unseen"))["site"].item() == "unseen"
