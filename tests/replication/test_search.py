from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from imblearn.pipeline import Pipeline
from scipy import stats
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.preprocessing import StandardScaler

from riskbook.compute.store import FitStore
from riskbook.compute.workers import create_local_executor
from riskbook.config.settings import MODELS, resolve_settings
from riskbook.metrics.scores import compute_auc, find_best_threshold
from riskbook.models.encoding import TableEncoder
from riskbook.models.sampling import Sample, assign_folds, draw_holdout_mask
from riskbook.replication.fitting import FitRequest, Fitter, build_cross_validation_folds
from riskbook.replication.preparation import Fold, make_design, run_head, split_pipeline
from riskbook.replication.racing import plan_rungs
from riskbook.replication.search import tune_hyperparameters
from riskbook.replication.tuning import refit_best_candidates

SMOKE = resolve_settings({"budget": "smoke"})


@pytest.mark.parametrize("name", ["simple_norm", "simple_norm_balance", "custom"])
def test_out_of_fold_risks_match_a_scikit_learn_pipeline(sample, fold, pipelines, name):
    tuning = tune_hyperparameters(pipelines, sample, fold, SMOKE, FitStore(), [(name, "logistic")])
    options = {"solver": "liblinear"} | tuning.get_best_candidate().candidate
    scaler = StandardScaler(with_mean=options.pop("centred", False), with_std=False)
    model = LogisticRegression(random_state=SMOKE.seed, **options)
    reference = Pipeline(
        [("encode", TableEncoder()), *clone(pipelines[name]).steps, ("centre", scaler), ("model", model)]
    )
    expected = cross_val_predict(reference, sample.X, sample.y, cv=PredefinedSplit(fold), method="predict_proba")[:, 1]
    assert tuning.get_predictions("tuning")["risk"].to_numpy() == pytest.approx(expected, abs=1e-9)
    assert tuning.get_best_candidate().threshold == find_best_threshold(sample.y, expected)


def test_mean_fold_f1_matches_scikit_learn(sample, fold, pipelines):
    tuning = tune_hyperparameters(
        pipelines, sample, fold, SMOKE.model_copy(update={"candidates": 1}), FitStore(), [("simple", "knn")]
    )
    risk, thresholds = tuning.get_predictions("tuning")["risk"].to_numpy(), np.arange(100) / 100
    f1 = np.array(
        [
            [f1_score(sample.y[fold == index], risk[fold == index] >= threshold) for threshold in thresholds]
            for index in range(3)
        ]
    )
    cross_fitted_f1 = [f1[index, np.delete(f1, index, axis=0).mean(axis=0).argmax()] for index in range(3)]
    expected = [f1.mean(axis=0).max(), np.mean(cross_fitted_f1), np.std(cross_fitted_f1, ddof=1)]
    assert list(tuning.summarize_folds().loc[0, ["mean_fold_f1", "f1", "f1_sd"]]) == pytest.approx(expected)


def test_cross_fitted_thresholds_come_from_the_other_folds(sample, fold, pipelines):
    settings = SMOKE.model_copy(update={"candidates": 1})
    scored = tune_hyperparameters(
        pipelines, sample, fold, settings, FitStore(), [("simple", "logistic")]
    ).get_predictions()
    for fold_index in range(3):
        expected = find_best_threshold(sample.y[fold != fold_index], scored["risk"].to_numpy()[fold != fold_index])
        assert set(scored["threshold"][fold == fold_index]) == {expected}


@pytest.mark.parametrize("name", ["simple_norm_balance", "custom"])
def test_inner_splits_are_drawn_before_resampling_and_deletion(sample, fold, pipelines, name):
    head, tail = split_pipeline(pipelines[name])
    imputed = run_head(Fold.from_sample(sample[fold != 0], sample.X[fold == 0]), head)
    is_early_stopping = draw_holdout_mask(imputed.y, imputed.patient, 0.15, 0)
    design = make_design(imputed, tail, "stopping", 0)
    assert list(design.stop[1]) == list(imputed.y[is_early_stopping])
    perturbed = replace(
        imputed, X=imputed.X.add(100 * is_early_stopping[:, None] * imputed.X.columns.str.startswith("number"))
    )
    np.testing.assert_array_equal(make_design(perturbed, tail, "stopping", 0).X, design.X)
    inner = make_design(imputed, tail, "platt", 0).platt
    assert sorted(np.concatenate([part.query_y for part in inner])) == sorted(imputed.y)


@pytest.mark.slow
def test_with_a_shuffled_outcome_the_selected_pair_is_no_better_than_chance(sample, pipelines, generator):
    pairs = [
        ("simple_norm_balance", "knn"),
        ("custom", "extra_trees"),
        ("none", "lightgbm"),
        ("simple_norm", "logistic"),
    ]
    aucs = []
    for seed in range(40):
        shuffled = replace(sample, y=generator.permutation(sample.y))
        is_test = draw_holdout_mask(shuffled.y, shuffled.patient, 0.3, seed)
        training, test = shuffled[~is_test], shuffled[is_test]
        tuning = tune_hyperparameters(
            pipelines, training, assign_folds(training.y, training.patient, 2, seed), SMOKE, FitStore(), pairs
        )
        scored = refit_best_candidates(
            tuning.select_candidates([tuning.get_best_candidate()]), training, test, seed, FitStore()
        ).get_predictions("test")
        aucs.append(compute_auc(test.y, scored["risk"].to_numpy()))
    assert abs(np.mean(aucs) - 0.5) < 2.5 * stats.sem(aucs)


@pytest.mark.slow
def test_results_do_not_depend_on_the_number_of_jobs(sample, fold, pipelines):
    pairs = [(name, model) for name in ("none", "simple_norm_balance") for model in MODELS]
    serial, parallel = (
        tune_hyperparameters(pipelines, sample, fold, SMOKE, FitStore(workers=create_local_executor(jobs)), pairs)
        for jobs in (1, 3)
    )
    pd.testing.assert_frame_equal(serial.get_predictions(), parallel.get_predictions(), check_exact=True)
    assert len(serial.best_candidates) == 13


def test_trees_share_fits_across_z_scores_and_a_second_search_fits_nothing(sample, fold, pipelines, tmp_path):
    def count_fits(name, model):
        tune_hyperparameters(pipelines, sample, fold, SMOKE, store := FitStore(tmp_path), [(name, model)])
        return store.computed

    assert [
        count_fits("simple", "lightgbm"),
        count_fits("simple", "lightgbm"),
        count_fits("simple_norm", "lightgbm"),
    ] == [6, 0, 0]
    assert [count_fits("simple", "knn"), count_fits("simple_norm", "knn")] == [6, 6]


@pytest.mark.slow
def test_racing_fits_less_and_its_finalists_have_the_risks_of_the_full_search(sample, pipelines, monkeypatch):
    monkeypatch.setattr(
        "riskbook.replication.search.CHEAP_MODELS", ()
    )  # so that KNN is pruned like the expensive models
    fold, results = assign_folds(sample.y, sample.patient, 10, 0), {}
    for search in ("racing", "exhaustive"):
        settings = resolve_settings({"budget": "paper", "search": search})
        results[search] = tune_hyperparameters(
            pipelines, sample, fold, settings, FitStore(), [("simple_norm", "knn")]
        ).summarize_candidates()
    assert plan_rungs("racing", 50, 10) == [(50, 1), (10, 3), (3, 10)]
    assert (results["racing"]["folds"].sum(), results["exhaustive"]["folds"].sum()) == (91, 500)
    finalists = results["racing"].query("folds == 10")
    pd.testing.assert_frame_equal(finalists, results["exhaustive"].loc[finalists.index])


@pytest.mark.parametrize("model", ["logistic", "knn"])
def test_only_a_short_search_races_the_cheap_models(sample, fold, pipelines, model):
    def get_candidates(candidates, search):
        settings = resolve_settings({"candidates": candidates, "search": search})
        return tune_hyperparameters(
            pipelines, sample, fold, settings, FitStore(), [("simple_norm", model)]
        ).summarize_candidates()

    pd.testing.assert_frame_equal(get_candidates(11, "racing"), get_candidates(11, "exhaustive"))
    assert (get_candidates(10, "racing")["folds"] == 3).sum() == 2


def test_a_long_search_completes_every_forest_with_the_best_max_features(sample, fold, pipelines):
    settings = resolve_settings({"candidates": 20, "spaces": {"extra_trees": {"n_estimators": [45]}}})
    raced, exhaustive = (
        tune_hyperparameters(
            pipelines, sample, fold, variant, FitStore(), [("simple", "extra_trees")]
        ).summarize_candidates()
        for variant in (settings, settings.model_copy(update={"search": "exhaustive"}))
    )
    finalists = raced.query("folds == 3")
    [max_features] = {candidate["max_features"] for candidate in finalists["settings"]}
    assert 2 < len(finalists) < 20
    pd.testing.assert_frame_equal(
        finalists, exhaustive[[candidate["max_features"] == max_features for candidate in exhaustive["settings"]]]
    )


def test_failed_pairs_report_a_reason_and_other_pairs_run(sample, fold, pipelines):
    settings = resolve_settings({"budget": "smoke", "spaces": {"svm": {"C": [-1]}}})
    with_missing = replace(
        sample, X=sample.X.assign(a=np.where(np.arange(400) < 10, np.arange(400), np.nan)).eval("b = a")
    )
    pairs = [("none", "knn"), ("custom", "knn"), ("simple", "svm"), ("none", "tabpfn"), ("simple", "knn")]
    tuning = tune_hyperparameters(pipelines, with_missing, fold, settings, FitStore(), pairs)
    expected = ["not evaluated: the model cannot", "not evaluated: the filter leaves", "failed", "not run", "ok"]
    assert all(tuning.statuses[pair].startswith(start) for pair, start in zip(pairs, expected, strict=True))
    assert list(tuning.best_candidates) == [("simple", "knn")]


def test_a_missing_value_in_a_column_that_was_complete_in_training_is_scored(generator, pipelines):
    X = pd.DataFrame(generator.normal(size=(120, 2)))
    X.iloc[-1, 0] = np.nan
    all_rows = Sample(X, np.arange(120) % 2, np.arange(120))
    training, test = all_rows[np.arange(100)], all_rows[np.arange(100, 120)]
    tuning = tune_hyperparameters(pipelines, training, np.arange(100) % 3, SMOKE, FitStore(), [("none", "logistic")])
    assert refit_best_candidates(tuning, training, test, 0, FitStore()).get_predictions("test")["risk"].count() == 20


@pytest.mark.slow
def test_forest_finalists_share_max_features_and_discard_their_screening_fits(sample, fold, pipelines):
    settings = resolve_settings({"spaces": {"extra_trees": {"n_estimators": [60]}}})
    tuning = tune_hyperparameters(pipelines, sample, fold, settings, FitStore(), [("simple", "extra_trees")])
    finalists = list(tuning.summarize_candidates().query("folds == 3")["settings"])
    assert len({candidate["max_features"] for candidate in finalists}) == 1
    requests = [
        FitRequest(prepared, pipelines["simple"], "extra_trees", finalists)
        for prepared in build_cross_validation_folds(sample, fold)
    ]
    for fold_index, fit in enumerate(Fitter(FitStore(), settings.seed).run(requests)):
        expected = fit.risks[finalists.index(tuning.get_best_candidate().candidate)]
        np.testing.assert_array_equal(tuning.get_predictions("tuning")["risk"][fold == fold_index], expected)
