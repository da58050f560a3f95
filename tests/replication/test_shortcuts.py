"""Each shared computation matches the estimator that it replaces."""

from dataclasses import replace

import lightgbm
import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import PredefinedSplit

from riskbook.config.settings import BOOSTERS, FORESTS, Settings
from riskbook.models.sampling import assign_folds
from riskbook.models.svm import PLATT_FOLDS
from riskbook.models.trees import fit_trees
from riskbook.replication.boosters import EARLY_STOPPING_ROUNDS
from riskbook.replication.design import Design
from riskbook.replication.families import FAMILIES, sample_candidates
from riskbook.replication.preparation import Fold, make_design, run_head, split_pipeline
from riskbook.replication.shortcuts import predict_pruned_forests


@pytest.fixture(scope="module")
def create_design(sample, fold, pipelines):
    def build_design(pipeline, inner=None):
        head, tail = split_pipeline(pipelines[pipeline])
        return make_design(run_head(Fold.from_sample(sample[fold != 0], sample.X[fold == 0]), head), tail, inner, 0)

    return build_design


def predict_shared_and_separately(model, design, count, seed=0, **fit_options):
    candidates, family = sample_candidates(model, Settings(candidates=count)), FAMILIES[model]
    separate = [family.estimator(candidate, seed).fit(design.X, design.y, **fit_options) for candidate in candidates]
    shared = [risk for risk, _ in family.predict(design, candidates, seed)]
    return np.array(shared), np.array([fitted.predict_proba(design.query)[:, 1] for fitted in separate])


def test_knn_matches_sklearn(create_design):
    shared, separate = predict_shared_and_separately("knn", create_design("simple_norm"), 12)
    assert shared == pytest.approx(separate, abs=1e-6)


def test_svm_matches_calibrated_sklearn(create_design, sample, fold):
    design, training = create_design("simple", "platt"), sample[fold != 0]
    inner = PredefinedSplit(assign_folds(training.y, training.patient, PLATT_FOLDS, 0))
    candidates = [{"C": 0.5, "gamma": 0.002}, {"C": 30, "gamma": 0.02}, {"C": 1, "gamma": "scale"}]
    for candidate, (risk, _) in zip(candidates, FAMILIES["svm"].predict(design, candidates, 0), strict=True):
        separate = CalibratedClassifierCV(FAMILIES["svm"].estimator(candidate, 0), cv=inner, ensemble=False)
        assert risk == pytest.approx(separate.fit(design.X, design.y).predict_proba(design.query)[:, 1], abs=2e-3)


@pytest.mark.parametrize("pipeline", ["none", "simple"])
@pytest.mark.parametrize("model", BOOSTERS)
@pytest.mark.slow
def test_boosters_match_their_sklearn_wrappers(create_design, model, pipeline):
    design, family = create_design(pipeline, "stopping"), FAMILIES[model]
    candidates = sample_candidates(model, Settings(candidates=3))
    for candidate, (risk, rounds) in zip(candidates, family.predict(design, candidates, 0), strict=True):
        separate = family.estimator(candidate, 0)
        if model == "lightgbm":
            validation_options = {"eval_X": design.stop[0], "eval_y": design.stop[1]}
            separate.fit(
                design.X,
                design.y,
                **validation_options,
                callbacks=[lightgbm.early_stopping(EARLY_STOPPING_ROUNDS, verbose=False)],
            )
        else:
            separate.set_params(early_stopping_rounds=EARLY_STOPPING_ROUNDS).fit(
                design.X, design.y, eval_set=[design.stop], verbose=False
            )
        assert risk == pytest.approx(separate.predict_proba(design.query)[:, 1], abs=1e-6)
        assert 0 < rounds < 1000


@pytest.mark.parametrize(("depth", "split"), [(1, 2), (3, 2), (None, 30), (4, 60), (None, 2), (None, 10_000)])
def test_pruned_tree_equals_a_tree_fitted_with_that_limit(generator, depth, split):
    # With one column and a continuous target no choice is random or tied, so the two must be identical.
    X, target, new = (generator.normal(size=(300, 1)), generator.normal(size=300), generator.normal(size=(50, 1)))
    limits = {"max_depth": depth, "min_samples_split": split}
    [pruned] = predict_pruned_forests(fit_trees(X, target, 1, 0), new, [{"n_estimators": 1, **limits}])
    [refitted] = fit_trees(X, target, 1, 0, **limits)
    assert pruned == pytest.approx(refitted.predict(new.astype(np.float32)).ravel())


@pytest.mark.parametrize("pipeline", ["none", "simple"])
@pytest.mark.parametrize("model", ["random_forest", "extra_trees"])
@pytest.mark.slow
def test_forests_differ_from_separate_fits_no_more_than_seeds_do(create_design, model, pipeline):
    full_design = create_design(pipeline)
    design = Design(
        full_design.X, full_design.y, full_design.query[len(full_design.y) :], full_design.y[:0], full_design.columns
    )
    (shared, separate), (_, reseeded) = (predict_shared_and_separately(model, design, 4, seed) for seed in (0, 1))
    assert np.abs(shared - separate).mean() < 1.15 * np.abs(reseeded - separate).mean()
    assert abs((shared - separate).mean()) < 0.004


@pytest.mark.parametrize("columns", [8, None])
@pytest.mark.parametrize("model", [name for name in FAMILIES if name not in ("tabpfn", "decision_tree")])
@pytest.mark.slow
def test_refitted_best_candidate_matches_the_tuned_model(create_design, model, columns):
    def select_columns(design):
        stop = design.stop and (design.stop[0][:, :columns], design.stop[1])
        kept = {"X": design.X[:, :columns], "query": design.query[:, :columns], "columns": design.columns[:columns]}
        return replace(design, **kept, stop=stop, platt=tuple(map(select_columns, design.platt)))

    family, candidates = FAMILIES[model], sample_candidates(model, Settings(candidates=3))
    design = select_columns(create_design("simple_norm", family.inner))
    for candidate, (risk, rounds) in zip(candidates, family.predict(design, candidates, 0), strict=True):
        best = candidate | ({"n_estimators": rounds} if rounds else {})
        [(refitted, _)] = family.predict(replace(design, stop=None), [best], 0)
        if model in FORESTS:  # the same settings and as many trees, from other random draws
            [(reseeded, _)] = family.predict(design, [best], 1)
            assert np.abs(refitted - risk).mean() <= np.abs(reseeded - risk).mean()
        else:  # either of two neighbours at the same distance may be the last
            assert np.isclose(refitted, risk, rtol=0, atol=1e-6).mean() >= (0.99 if model == "knn" else 1)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_strongly_penalized_logistic_regression_predicts_the_event_rate(create_design, l1_ratio):
    design, space = create_design("simple_norm"), {"logistic": {"C": [0.001], "l1_ratio": [l1_ratio]}}
    [(risk, _)] = FAMILIES["logistic"].predict(design, sample_candidates("logistic", Settings(spaces=space)), 0)
    assert risk[: len(design.y)].mean() == pytest.approx(design.y.mean(), abs=0.005)
