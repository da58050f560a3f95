"""The description of a search names only what it evaluated."""

import pandas as pd
import pytest

from riskbook.config.settings import MODELS
from riskbook.replication.sections.search import SearchReport, describe_racing_exceptions, describe_tree_cap
from riskbook.replication.tuning import PAIR, BestCandidate, Tuning


def make_report(pipelines, *names):
    return SearchReport(Tuning(pipelines).select_candidates(BestCandidate(name, "knn", {}, 0.5) for name in names))


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ({"svm": 50, "lightgbm": 50}, ""),
        ({"logistic": 10, "knn": 10, "extra_trees": 10}, ""),
        ({"logistic": 4, "knn": 50}, "In a search this long, no candidate is dropped for KNN."),
        ({"extra_trees": 50}, "In a search this long, every forest with the leader's max_features is a finalist."),
        (
            dict.fromkeys(MODELS, 11),
            "In a search this long, no candidate is dropped for logistic regression and KNN, and every forest with "
            "the leader's max_features is a finalist.",
        ),
    ],
)
def test_racing_exceptions_name_only_models_with_a_long_search(counts, expected):
    candidates = pd.DataFrame(
        [("simple", model) for model, count in counts.items() for _ in range(count)], columns=PAIR
    )
    assert describe_racing_exceptions(candidates) == expected


@pytest.mark.parametrize(
    ("models", "max_trees", "expected"),
    [
        ({"logistic", "svm"}, 20, ""),
        (set(MODELS), None, ""),
        ({"logistic", "xgboost"}, 20, "Boosters were capped at 20 trees."),
        (set(MODELS), 20, "Forests and boosters were capped at 20 trees."),
    ],
)
def test_tree_cap_names_only_evaluated_model_kinds(models, max_trees, expected):
    assert describe_tree_cap(models, max_trees) == expected


def test_imputation_is_described_only_for_evaluated_pipelines(pipelines):
    assert make_report(pipelines, "none").describe_imputation() == [
        "For missing values, the pipelines had: no imputation.",
        "",
    ]
    methods, scope = make_report(pipelines, "none", "simple", "simple_norm").describe_imputation()
    assert methods.count("mean imputation") == 1 and "within each fold" in scope


def test_resampling_is_described_only_for_evaluated_pipelines(pipelines):
    assert make_report(pipelines, "simple").describe_resampling().startswith("No pipeline")
    sentence = make_report(pipelines, "simple", "custom").describe_resampling()
    assert "deletion of non-events" in sentence and "SMOTE" not in sentence
