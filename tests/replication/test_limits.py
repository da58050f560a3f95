import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from riskbook.cohort.simulate import simulate_cohort
from riskbook.compute.store import FitStore
from riskbook.metrics.scores import compute_auc
from riskbook.model_selection.cross_validation import CachedEstimator
from riskbook.models import limits
from riskbook.models.prepared import PipelineClassifier
from riskbook.models.sampling import Sample, draw_search_mask
from riskbook.models.trees import fit_trees, predict_tree_mean
from riskbook.replication.fitting import FitRequest, Fitter
from riskbook.replication.imputers import ChainedEquations
from riskbook.replication.preparation import Fold
from riskbook.replication.variants import select_filtered_rows


@pytest.fixture(scope="module")
def registry():
    cohort = simulate_cohort("lymphedema", 12_000, seed=1)
    return Sample(cohort.predictors, cohort.outcome, np.arange(12_000) // 2)


@given(st.integers(500, 40_000), st.integers(3, 100), st.integers(1, 3))
def test_search_subsample_is_grouped_stratified_and_has_enough_events(count, event_interval, rows_per_patient):
    patient = np.arange(count) // rows_per_patient
    y = (patient % event_interval == 0).astype(int)
    is_sampled = draw_search_mask(Sample(pd.DataFrame(index=range(count)), y, patient), 5000, 0)
    assert not set(patient[is_sampled]) & set(patient[~is_sampled])
    assert y[is_sampled].mean() == pytest.approx(y.mean(), rel=0.05)
    assert y[is_sampled].sum() >= min(y.sum(), limits.MIN_SEARCH_CASES - 5)
    assert (
        is_sampled.all()
        if count <= 10_000
        else is_sampled.sum() < 5010 or y[is_sampled].sum() < 1.1 * limits.MIN_SEARCH_CASES
    )


def get_design_sizes(design, *_):
    return len(design.X), len(design.query_y), len(design.query)


@pytest.mark.slow
def test_models_over_the_row_limit_subsample_and_report_it(registry, pipelines):
    fold, names = Fold.from_sample(registry, registry.X.head(50)), ["simple", "simple_norm_balance", "custom"]
    pairs = [(pipeline, model) for pipeline in names for model in ("svm", "knn")] + [("simple", "logistic")]
    store = FitStore()
    shapes = Fitter(store, 0).run(
        [FitRequest(fold, pipelines[name], model, []) for name, model in pairs], get_design_sizes
    )
    for (_, model), (fitted, training_count, queries) in zip(pairs, shapes, strict=True):
        assert fitted == pytest.approx(limits.MAX_MODEL_ROWS.get(model, 12_000), rel=0.06)
        assert training_count <= limits.MAX_PREDICTED_TRAINING_ROWS and queries == training_count + 50
    assert [sentence.split()[0] for sentence in store.list_reached_limits()] == ["KNN", "SVM"]
    assert "over 3,000 rows" in store.list_reached_limits()[1]


@pytest.mark.parametrize(("name", "exceeds_limit"), [("simple", True), ("custom", False)])
def test_row_limit_applies_after_case_deletion(registry, pipelines, name, exceeds_limit):
    rows, store = registry[np.arange(5000)], FitStore()
    Fitter(store, 0).run(
        [FitRequest(Fold.from_sample(rows, rows.X.head(1)), pipelines[name], "svm", [])], get_design_sizes
    )
    assert (
        bool(store.list_reached_limits())
        == exceeds_limit
        == (len(select_filtered_rows(pipelines[name], rows, rows)) > limits.MAX_MODEL_ROWS["svm"])
    )


@pytest.mark.parametrize(("rows", "expected"), [(12_000, ["Each tree", "MICE learned"]), (3000, [])])
def test_cached_fit_retains_its_limit_notes(registry, tmp_path, rows, expected):
    subset = Sample(registry.X.select_dtypes(float).iloc[:, :6], registry.y, registry.patient)[np.arange(rows)]
    forest = PipelineClassifier([ChainedEquations()], "extra_trees", {"n_estimators": 1, "max_depth": 2}, seed=0)
    for computed in (1, 0):
        CachedEstimator(forest, store := FitStore(tmp_path)).fit(subset)
        assert (
            store.computed == computed
            and [" ".join(note.split()[:2]) for note in store.list_reached_limits()] == expected
        )


def test_large_resampled_design_is_cached_and_unchanged(sample, pipelines, tmp_path, monkeypatch):
    request = FitRequest(Fold.from_sample(sample, sample.X.head(5)), pipelines["simple_norm_balance"], "logistic", [{}])
    [inline] = Fitter(FitStore(), 0).run([request])
    monkeypatch.setattr("riskbook.replication.fitting.MAX_INLINE_RESAMPLING_ROWS", 100)
    [cached] = Fitter(FitStore(tmp_path), 0).run([request])
    np.testing.assert_array_equal(inline.risks, cached.risks)
    assert len(list(tmp_path.iterdir())) == 3  # the imputation, the design and the fit


@pytest.mark.parametrize("extra", [False, True])
def test_tree_sample_size_is_capped(generator, extra):
    X = generator.normal(size=(30_000, 2))
    y = (X[:, 0] > 0).astype(int)
    trees = fit_trees(X, y, 3, 0, extra)
    assert {tree.n_node_samples[0] for tree in trees} == {limits.MAX_TREE_ROWS}
    assert compute_auc(y, predict_tree_mean(trees, X)[:, 0]) > 0.99


def test_mice_selects_the_correlated_column_in_a_wide_table(generator):
    truth = pd.DataFrame(generator.normal(size=(11_000, 40))).add_prefix("number_")
    truth["number_0"] = truth["number_1"] + 0.1 * truth["number_0"]
    X = truth.assign(number_0=truth["number_0"].mask(truth.index % 2 == 0))
    imputer = ChainedEquations(random_state=0).fit(X)
    assert {len(regression.predictors) for regression in imputer.chain_} == {limits.MICE_COLUMNS}
    assert (imputer.transform(X) - truth)["number_0"].std() < 0.15
