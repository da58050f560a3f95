import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.utils.estimator_checks import parametrize_with_checks

from riskbook import RiskModel
from riskbook.cohort.simulate import simulate_cohort
from riskbook.metrics.calibration import estimate_intercept_and_slope
from riskbook.metrics.conformal import summarize_sets
from riskbook.metrics.scores import compute_auc, compute_f1_by_threshold
from riskbook.models.stack import fit_stack_weights


# One check demands that `predict` cuts at one half, so the checks are run with that threshold.
@parametrize_with_checks([RiskModel(threshold=0.5, max_trees=5, folds=2, n_jobs=1)])
@pytest.mark.slow
def test_sklearn_estimator_checks_pass(estimator, check):
    check(estimator)


@pytest.fixture(scope="module")
def cohort():
    return simulate_cohort("lymphedema", seed=5)


@pytest.fixture(scope="module")
def model(cohort):
    return RiskModel().fit(cohort.predictors, cohort.outcome)


def create_small_model(**options):
    return RiskModel(max_trees=10, folds=3, **options)


@pytest.mark.slow
def test_calibration_coverage_and_auc_on_new_patients(model):
    fresh = simulate_cohort("lymphedema", 8000, seed=6)
    risk = model.predict_risk(fresh.predictors)
    # One cohort's slope is noisy, so it is their mean that is held near 1.
    others = [simulate_cohort("lymphedema", seed=seed) for seed in (1, 2, 3)]
    risks = [risk, *(RiskModel().fit(item.predictors, item.outcome).predict_risk(fresh.predictors) for item in others)]
    slopes = [
        estimate_intercept_and_slope(fresh.outcome, item, fresh.patient).loc["slope", "estimate"] for item in risks
    ]
    assert 0.85 < np.mean(slopes) < 1.15
    assert compute_auc(fresh.outcome, risk) > compute_auc(fresh.outcome, fresh.true_risk) - 0.04
    sets = summarize_sets(fresh.outcome, model.predict_set(fresh.predictors))
    assert min(sets["coverage_event"], sets["coverage_non_event"]) > 0.86 and sets["uncertain"] < 0.6


def test_default_threshold_maximizes_out_of_fold_f1(model, cohort, sample):
    assert compute_f1_by_threshold(cohort.outcome, model.out_of_fold_risk_).argmax() == round(100 * model.threshold_)
    clinical = create_small_model(threshold=0.123).fit(sample.X, sample.y)
    np.testing.assert_array_equal(clinical.predict(sample.X), clinical.predict_risk(sample.X) >= 0.123)


@given(st.lists(st.integers(0, 199), min_size=1, max_size=5))
@pytest.mark.slow
def test_risk_is_independent_of_the_batch(model, cohort, rows):
    batch = model.predict_risk(cohort.predictors.head(200))
    np.testing.assert_allclose(model.predict_risk(cohort.predictors.iloc[rows]), batch[rows], rtol=0, atol=2e-12)


def test_columns_are_found_by_name(model, cohort):
    X = cohort.predictors.head(20)
    expected = model.predict_risk(X)
    np.testing.assert_array_equal(model.predict_risk(X.iloc[:, ::-1].assign(note="x")), expected)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_risk(X.astype(object)), expected)
    with pytest.raises(ValueError, match="lacks 'age'"):
        model.predict_risk(X.drop(columns="age"))


def test_risks_are_independent_of_n_jobs(sample):
    item, many = (create_small_model(n_jobs=jobs).fit(sample.X, sample.y).predict_risk(sample.X) for jobs in (1, 4))
    np.testing.assert_array_equal(item, many)


def test_text_is_read_as_in_a_file(generator):
    clean = pd.DataFrame({"size": generator.normal(size=120).round(2), "smoker": np.resize(["yes", "no", None], 120)})
    clean.loc[::7, "size"] = np.nan
    y = (generator.random(120) < expit(clean["size"].fillna(0) + (clean["smoker"] == "yes"))).to_numpy()
    typed = pd.DataFrame(
        {
            "size": clean["size"].map(str).replace("nan", "?"),
            "smoker": np.resize(["Yes ", "no", "N/A", "yes", "NO", ""], 120),
        }
    )
    expected = create_small_model().fit(clean, y).predict_risk(clean)
    np.testing.assert_array_equal(create_small_model().fit(typed, y).predict_risk(typed), expected)
    typed.loc[3, "size"] = "tiny"
    with pytest.raises(ValueError, match=r"'size' is numeric, but row 3 holds 'tiny'"):
        create_small_model().fit(typed, y)
    with pytest.raises(ValueError, match="'seen' holds dates"):
        create_small_model().fit(clean.assign(seen=pd.Timestamp("2020-01-01")), y)


def test_the_event_may_be_the_first_class(sample):
    reference, coded = (
        create_small_model().fit(sample.X, sample.y),
        create_small_model(pos_label=1).fit(sample.X, 2 - sample.y),
    )
    np.testing.assert_array_equal(coded.predict_proba(sample.X), reference.predict_proba(sample.X)[:, ::-1])
    np.testing.assert_array_equal(coded.predict_set(sample.X), reference.predict_set(sample.X)[:, ::-1])
    np.testing.assert_array_equal(coded.predict(sample.X), 2 - reference.predict(sample.X))


@pytest.mark.parametrize("classes", [("survived", "died"), (2, 1), (1, 2)])
@pytest.mark.slow
def test_ambiguous_classes_require_pos_label(sample, classes):
    labels, expected = np.array(classes)[sample.y], create_small_model().fit(sample.X, sample.y).predict_risk(sample.X)
    with pytest.warns(UserWarning, match="pos_label"):
        unnamed = create_small_model().fit(sample.X, labels)
    for method in (unnamed.predict_risk, unnamed.predict):
        with pytest.raises(ValueError, match="nothing says which is the event"):
            method(sample.X)
    assert compute_auc(sample.y, unnamed.predict_proba(sample.X)[:, list(unnamed.classes_).index(classes[1])]) > 0.75
    np.testing.assert_array_equal(
        create_small_model(pos_label=classes[1]).fit(sample.X, labels).predict_risk(sample.X), expected
    )


@pytest.mark.parametrize("classes", [(False, True), (0.0, 1.0), ("no", "Yes")])
def test_conventional_classes_need_no_pos_label(sample, classes):
    assert create_small_model().fit(sample.X, np.array(classes)[sample.y]).event_ == classes[1]


def test_groups_prevent_leakage_between_folds(generator):
    X, y = pd.DataFrame(generator.normal(size=(100, 5))), np.resize([0, 1], 100)
    rows = np.tile(np.arange(100), 4)
    ungrouped, grouped = (
        create_small_model().fit(X.iloc[rows], y[rows], groups).out_of_fold_risk_ for groups in (None, rows)
    )
    assert compute_auc(y[rows], grouped) < 0.62 and compute_auc(y[rows], ungrouped) > 0.8


def test_constant_predictors_give_the_event_rate():
    X, y = pd.DataFrame({"same": np.ones(40), "empty": np.nan}), np.resize([0, 0, 0, 1], 40)
    assert create_small_model().fit(X, y).predict_risk(X) == pytest.approx(0.25, abs=0.02)


def test_weights_are_non_negative_and_select_the_informative_learner(generator):
    truth = generator.normal(size=20_000)
    outcome = (generator.random(20_000) < expit(truth - 1)).astype(int)
    weights = fit_stack_weights(np.column_stack([truth, generator.normal(size=20_000), -truth]), outcome)
    assert weights == pytest.approx([-1, 1, 0, 0], abs=0.06) and (weights[1:] >= 0).all()


@pytest.mark.parametrize("invalid_parameters", [{"threshold": 20}, {"alpha": 0}, {"folds": 1}, {"pos_label": "yes"}])
def test_invalid_parameter_is_named_in_the_error(sample, invalid_parameters):
    with pytest.raises(ValueError, match=next(iter(invalid_parameters))):
        RiskModel(**invalid_parameters).fit(sample.X, sample.y)
