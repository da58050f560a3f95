from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from imblearn.pipeline import Pipeline
from scipy.special import expit

from riskbook import RiskModel, cross_validate_risk
from riskbook.cohort.simulate import simulate_cohort
from riskbook.compute.store import FitStore
from riskbook.config.settings import resolve_settings
from riskbook.model_selection.cross_validation import CachedEstimator, make_bootstrap_splits, make_fold_splits
from riskbook.model_selection.decision_rule_strategy import DecisionRuleStrategy
from riskbook.models.baseline import create_plain_logistic, summarize_odds_ratios
from riskbook.models.sampling import Sample
from riskbook.replication.families import sample_candidates
from riskbook.replication.fitting import FitRequest, Fitter
from riskbook.replication.preparation import Fold
from riskbook.replication.search import tune_hyperparameters
from riskbook.replication.tuning import BestCandidate, Tuning
from riskbook.replication.variants import run_nested_selection

SMOKE = resolve_settings({"budget": "smoke", "models": ["logistic", "knn"]})
SMALL_STACK = RiskModel(max_trees=5, folds=2, n_jobs=1)


def invert_outcomes(sample, rows):
    y = sample.y.copy()
    y[rows] = 1 - y[rows]
    return Sample(sample.X, y, sample.patient)


def test_test_outcomes_do_not_affect_risks_thresholds_or_sets(sample):
    [split, _] = make_fold_splits(sample, 2, 0)
    first, second = (
        CachedEstimator(SMALL_STACK, FitStore()).fit_and_score(rows, [split]).drop(columns="outcome")
        for rows in (sample, invert_outcomes(sample, split.test))
    )
    pd.testing.assert_frame_equal(first, second)


def test_nested_selection_is_independent_of_the_outer_fold(sample, fold, pipelines):
    grid, [split, _] = (
        tune_hyperparameters({"simple": pipelines["simple"]}, sample, fold, SMOKE, FitStore()),
        make_fold_splits(sample, 2, 0),
    )
    first, second = (
        run_nested_selection(grid, rows, [split], SMOKE, FitStore()).drop(columns="outcome")
        for rows in (sample, invert_outcomes(sample, split.test))
    )
    pd.testing.assert_frame_equal(first, second)
    assert list(first["row"]) == list(split.test)


def test_alpha_and_a_clinical_threshold_refit_nothing(sample, tmp_path):
    splits, store = make_fold_splits(sample, 2, 0), FitStore(tmp_path)
    first = CachedEstimator(SMALL_STACK, FitStore(tmp_path), alpha=0.1).fit_and_score(sample, splits)
    second = CachedEstimator(SMALL_STACK, store, alpha=0.3, threshold=0.07).fit_and_score(sample, splits)
    assert store.computed == 0 and set(second["threshold"]) == {0.07}
    assert second["holds_event"].sum() < first["holds_event"].sum()


def test_the_bootstrap_draws_whole_patients(sample):
    paired = Sample(sample.X, sample.y, np.arange(400) // 2)
    for train, _ in make_bootstrap_splits(paired, 3, 0):
        counts = np.bincount(train, minlength=400)
        assert len(train) == 400 and counts.max() > 1 and (counts[::2] == counts[1::2]).all()


@pytest.mark.parametrize("model", ["logistic", "svm", "random_forest", "extra_trees", "hist_gradient_boosting"])
def test_refitted_candidate_reproduces_the_search_risks(sample, pipelines, model):
    training, X_test = sample[np.arange(300)], sample.X.tail(100)
    best = BestCandidate("median", model, sample_candidates(model, SMOKE)[0], 0.5)
    [(_, imputer), *others] = pipelines["simple_norm" if model in ("logistic", "svm") else "simple"].steps
    pipeline = Pipeline([("fill", imputer), *others])
    [fit] = Fitter(FitStore(), 0).run(
        [FitRequest(Fold.from_sample(training, X_test), pipeline, model, [best.candidate])]
    )
    fitted = CachedEstimator(Tuning({"median": pipeline}).make_estimator(best, 0), FitStore()).fit(training)
    np.testing.assert_allclose(fitted.predict_proba(X_test)[:, 1], fit.risks[0], atol=1e-4)


def fit_odds_ratios(X, y, patient=None):
    sample = Sample(X, y, np.arange(len(y)) if patient is None else patient)
    labels = SimpleNamespace(get_label=str, get_level_label=lambda _, level: level)
    return summarize_odds_ratios(create_plain_logistic().fit(X, y), sample, labels).set_index("term")


def test_baseline_coefficients_and_intervals_match_statsmodels(generator):
    X = pd.DataFrame({"age": generator.normal(60, 10, 5000), "site": generator.choice(list("aaabbc"), 5000)})
    columns = sm.add_constant(pd.get_dummies(X, drop_first=True, dtype=float))
    y = (generator.random(5000) < expit(columns @ [-4, 0.05, 0.7, -0.5])).to_numpy(dtype=int)
    actual, expected = fit_odds_ratios(X, y), sm.Logit(y, columns).fit(disp=0)
    np.testing.assert_allclose(actual["coefficient"], expected.params, rtol=0.005)
    bounds = np.log(actual[["odds_ratio_low", "odds_ratio_high"]][1:])
    np.testing.assert_allclose(bounds, expected.conf_int()[1:], rtol=0.01)
    assert list(actual.index) == ["Intercept", "age", "site: b", "site: c"] and actual["per"]["site: b"] == "against a"


def test_a_level_with_no_events_gets_a_finite_odds_ratio_and_a_wide_interval():
    X, y = pd.DataFrame({"rare": [1.0] * 3 + [0.0] * 97}), np.r_[0, 0, 0, np.resize([0, 1], 97)]
    term = fit_odds_ratios(X, y).loc["rare"]
    assert -4 < term["coefficient"] < 0 and term["odds_ratio_high"] > 1


def test_baseline_with_only_constant_predictors_is_the_null_model():
    table = fit_odds_ratios(pd.DataFrame({"dose": 1.0, "site": ["a"] * 100}), np.resize([0, 0, 0, 1], 100))
    assert dict(expit(table["coefficient"])) == {"Intercept": pytest.approx(0.25)}


def test_repeated_rows_of_a_patient_do_not_narrow_baseline_intervals(generator):
    X, y = pd.DataFrame({"age": generator.normal(size=500)}), generator.integers(2, size=500)
    patient = np.repeat(np.arange(500), 4)
    single, repeated = fit_odds_ratios(X, y), fit_odds_ratios(X.iloc[patient], y[patient], patient)
    assert repeated["odds_ratio_high"]["age"] == pytest.approx(single["odds_ratio_high"]["age"], rel=0.02)


def test_decision_rule_strategy_keeps_each_folds_threshold_and_sets():
    cohort = simulate_cohort("lymphedema", 200, seed=0)
    strategy = DecisionRuleStrategy.from_folds(cohort, folds=2, seed=0, alpha=0.3)
    result = cross_validate_risk(SMALL_STACK, cohort, cv=strategy)
    expected = CachedEstimator(SMALL_STACK, FitStore(), alpha=0.3).fit_and_score(strategy.sample, strategy.splits)
    pd.testing.assert_frame_equal(result.rows, expected)
    assert result.outer_folds == 2 and {"f1", "coverage_event"} <= set(result.compute_metrics().index)
