import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from riskbook.metrics.scores import (
    THRESHOLDS,
    compute_auc,
    compute_f1_by_threshold,
    compute_mean_metrics,
    compute_net_benefit,
    find_best_threshold,
)


@st.composite
def draw_predictions(draw):
    """Outcomes of both classes, risks with many ties, and resampling weights."""
    generator = np.random.default_rng(draw(st.integers(0, 10_000)))
    rows = draw(st.integers(4, 60))
    outcome = np.r_[0, 1, generator.integers(2, size=rows - 2)]
    return (
        outcome,
        generator.integers(1, 20, rows) / 20,
        np.r_[1, 1, generator.integers(4, size=rows - 2)].astype(float),
    )


@given(draw_predictions())
def test_metrics_agree_with_scikit_learn(case):
    outcome, risk, weights = case
    called, weighted = risk >= 0.5, {"sample_weight": weights}
    expected = {
        "f1": reference.f1_score(outcome, called, **weighted),
        "f1_macro": reference.f1_score(outcome, called, average="macro", **weighted),
        "f1_weighted": reference.f1_score(outcome, called, average="weighted", **weighted),
        "accuracy": reference.accuracy_score(outcome, called, **weighted),
        "sensitivity": reference.recall_score(outcome, called, **weighted),
        "specificity": reference.recall_score(outcome, called, pos_label=0, **weighted),
        "precision": reference.precision_score(outcome, called, zero_division=np.nan, **weighted),
        "brier": reference.brier_score_loss(outcome, risk, **weighted),
        "log_loss": reference.log_loss(outcome, risk, **weighted),
    }
    ours = compute_mean_metrics(outcome, risk, called, weights[None])
    assert {name: ours[name][0] for name in expected} == pytest.approx(expected, nan_ok=True)
    assert compute_auc(outcome, risk, weights[None])[0] == pytest.approx(
        reference.roc_auc_score(outcome, risk, **weighted)
    )


@given(draw_predictions())
def test_the_sweep_is_f1_at_each_hundredth(case):
    outcome, risk, _ = case
    expected = [compute_mean_metrics(outcome, risk, risk >= threshold)["f1"] for threshold in THRESHOLDS]
    assert compute_f1_by_threshold(outcome, risk) == pytest.approx(expected)
    assert reference.f1_score(outcome, risk >= find_best_threshold(outcome, risk)) == pytest.approx(max(expected))


def test_ccirm_reported_metrics():
    outcome, called = (np.repeat([1, 1, 0, 0], [21, 2, 1, 17]), np.repeat([True, False, True, False], [21, 2, 1, 17]))
    scores = compute_mean_metrics(outcome, called * 1.0, called)
    found = [scores[name] for name in ("accuracy", "precision", "sensitivity", "f1_weighted")]
    assert found == pytest.approx([0.9268, 0.9545, 0.9130, 0.9270], abs=5e-5)


def test_undefined_metrics_are_nan():
    nobody = np.zeros(3, dtype=int)
    assert np.isnan(compute_auc(nobody, np.array([0.1, 0.2, 0.3])))
    assert np.isnan(compute_mean_metrics(nobody, np.zeros(3), nobody == 1)["sensitivity"])


def test_net_benefit_matches_r_dcurves():
    outcome, risk = np.repeat([1, 0, 1, 0], [24, 91, 81, 554]), np.repeat([1.0, 0.0], [115, 635])
    expected = [0.0256140, 0.0185185, -0.0084444]
    assert compute_net_benefit(outcome, risk, np.array([0.05, 0.10, 0.25])) == pytest.approx(expected, abs=1e-7)
