"""Statements in the compendium name only what the run evaluated."""

from types import SimpleNamespace

import pandas as pd
import pytest

from riskbook.compute.store import FitStore
from riskbook.config.settings import Settings
from riskbook.replication.search import tune_hyperparameters
from riskbook.replication.sentences import (
    describe_candidate_count,
    describe_pipelines,
    describe_unevaluated_pairs,
    get_sampling_unit,
)
from riskbook.replication.tuning import BestCandidate, Tuning


@pytest.mark.parametrize(
    ("models", "expected"),
    [(["knn"], "3 candidates"), (["logistic"], "2 candidates"), (["logistic", "knn"], "up to 3 candidates")],
)
def test_candidate_count_is_the_number_sampled(sample, fold, pipelines, models, expected):
    settings = Settings(candidates=3, models=models, spaces={"logistic": {"C": [0.1, 1], "l1_ratio": [0]}})
    tuning = tune_hyperparameters({"simple_norm": pipelines["simple_norm"]}, sample, fold, settings, FitStore())
    assert describe_candidate_count(tuning) == expected


@pytest.mark.parametrize(
    ("pipeline", "model", "expected"),
    [("custom", "tabpfn", True), ("custom", "knn", False), ("simple", "tabpfn", False)],
)
def test_pipeline_description_reports_skipped_imputation(pipelines, pipeline, model, expected):
    [sentence] = describe_pipelines(Tuning(pipelines).select_candidates([BestCandidate(pipeline, model, {}, 0.5)]))
    assert ("TabPFN skipped the imputation" in sentence) == expected


def test_failures_are_reported_only_for_the_pairs_that_failed():
    statuses = {(pipeline, model): "ok" for pipeline in ("simple", "custom") for model in ("knn", "xgboost")}
    assert (
        describe_unevaluated_pairs(Tuning(statuses=statuses).summarize_pairs())
        == describe_unevaluated_pairs(Tuning().summarize_pairs())
        == ""
    )
    statuses |= dict.fromkeys([("simple", "knn"), ("custom", "xgboost")], "failed: ValueError")
    assert describe_unevaluated_pairs(Tuning(statuses=statuses).summarize_pairs()) == (
        "KNN (Simple): failed. Reason: ValueError. XGBoost (Custom): failed. Reason: ValueError."
    )
    statuses = dict.fromkeys(statuses, "failed: ValueError")
    assert (
        describe_unevaluated_pairs(Tuning(statuses=statuses).summarize_pairs())
        == "KNN and XGBoost: failed. Reason: ValueError."
    )


@pytest.mark.parametrize(("ids", "expected"), [(None, "row"), (pd.Series(["a", "a", "b"]), "patient")])
def test_sampling_unit_is_the_patient_only_with_an_id_column(ids, expected):
    assert get_sampling_unit(SimpleNamespace(ids=ids)) == expected
