from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from imblearn.pipeline import Pipeline
from scipy.special import expit
from sklearn.decomposition import PCA

from riskbook.compute.store import FitStore
from riskbook.config.settings import resolve_settings
from riskbook.replication.explanation import SHAP_SCALES, Explanation, ShapExplainer, convert_to_numeric
from riskbook.replication.search import tune_hyperparameters
from riskbook.replication.sections.shap_values import ShapReport
from riskbook.replication.tuning import BestCandidate, Tuning
from riskbook.reporting.page import Page

CASES = [("simple_norm", model) for model in SHAP_SCALES] + [
    ("none", model) for model in ("random_forest", "xgboost", "catboost")
]


@pytest.mark.parametrize("pair", CASES, ids="-".join)
@pytest.mark.slow
def test_shap_values_are_additive_and_rank_the_true_predictor_first(sample, fold, pipelines, generator, pair):
    signal = generator.normal(size=len(sample))
    X = sample.X.iloc[:, ::3].assign(**{"<planted> $x$": signal})
    cohort = replace(sample, X=X, y=generator.binomial(1, expit(-3 * signal)))
    tuning = tune_hyperparameters(pipelines, cohort, fold, resolve_settings({"budget": "smoke"}), FitStore(), [pair])
    explanation = ShapExplainer(cohort, fold, 30, 0, FitStore()).explain_pair(tuning, pair)
    assert list(explanation.values) == list(X)
    assert explanation.compute_additivity_error() < 1e-4
    assert np.ptp(explanation.output) > 0
    assert explanation.compute_importance().index[0] == "<planted> $x$"
    assert explanation.compute_rank_correlations().iloc[0] < -0.7


def test_a_pipeline_that_mixes_the_predictors_is_not_explained(sample, fold, pipelines):
    mixed = Pipeline([*pipelines["simple"].steps, ("mix", PCA(3))])
    tuning = Tuning({"mixed": mixed}).select_candidates([BestCandidate("mixed", "logistic", {"C": 1.0}, 0.5)])
    assert ShapExplainer(sample, fold, 30, 0, FitStore()).explain_pair(tuning, ("mixed", "logistic")) is None


PAIRS = [("simple", "knn"), ("simple", "svm")]


@pytest.fixture
def capture_text(tmp_path):
    """Return a function that calls a `ShapReport` method and returns the text that it displays."""

    def capture_report_text(method, explanations, *arguments, get_label=str.upper):
        texts = []
        page = Page(tmp_path, "", False, False, lambda data, metadata: texts.append(data["text/plain"]))
        cohort = SimpleNamespace(get_label=get_label, get_level_label=lambda name, level: level)
        method(ShapReport(page, cohort, dict(zip(PAIRS, explanations, strict=False))), *arguments)
        return " ".join(texts)

    return capture_report_text


def test_direction_is_reported_for_each_predictor_except_noise(capture_text, generator):
    X = pd.DataFrame(generator.normal(size=(200, 3)), columns=["up", "down", "noise"])
    values = pd.DataFrame({"up": 3 * X["up"], "down": -2 * X["down"], "noise": generator.normal(size=200)})
    explanation = Explanation(values, X, np.zeros(200), np.zeros(200), values.sum(axis=1).to_numpy(), "log odds")
    text = capture_text(ShapReport.show_top_predictors, [explanation], PAIRS[0], get_label=str)
    assert "were up, down and noise. The risk was raised by higher values of up. The risk was lowered by" in text
    assert "lowered by higher values of down. Over 200" in text


def build_explanation(X, **weights):
    values = pd.DataFrame({name: weights.get(name, 0.01) * convert_to_numeric(X[name]).fillna(0) for name in X})
    return Explanation(values - values.mean(), X, np.zeros(len(X)), np.zeros(len(X)), np.zeros(len(X)), "risk")


@pytest.mark.parametrize(("weight", "verb"), [(1, "raised"), (-1, "lowered")])
def test_a_binary_predictor_has_a_direction(capture_text, weight, verb):
    X = pd.DataFrame({"er": pd.Categorical(np.resize(["positive", "negative", None], 60), ["positive", "negative"])})
    sentence = capture_text(ShapReport.show_top_predictors, [build_explanation(X, er=weight)], PAIRS[0])
    assert f"The risk was {verb} by “ER: positive”" in sentence


def test_a_rank_difference_is_attributed_to_a_related_predictor(capture_text, generator):
    X = pd.DataFrame(generator.normal(size=(300, 8)), columns=list("abcdefgh"))
    shared_weights = dict(zip("cdefgh", np.linspace(0.9, 0.4, 6), strict=True))

    def describe_rankings(X, first, second):
        explanations = [build_explanation(X, **weights, **shared_weights) for weights in (first, second)]
        return capture_text(ShapReport.show_rank_difference, explanations, PAIRS, X, 0.15)

    assert "within two ranks" in describe_rankings(X, {"a": 2}, {"a": 2})
    assert "do not rely on either" in describe_rankings(X, {"a": 2}, {"b": 2})
    assert "overlaps with B" in describe_rankings(X.assign(b=X["a"] + X["b"] / 10), {"a": 2}, {"b": 2, "a": 0.001})
