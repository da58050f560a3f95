import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from riskbook.checks.leakage import compute_univariable_auc, detect_leakage


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.integers(0, 2**32), st.integers(2, 50))
def test_auc_agrees_with_scikit_learn(seed, values):
    rng = np.random.default_rng(seed)
    outcome = rng.permutation([0, 1] * 30)
    column = pd.Series(rng.integers(values, size=60).astype(float)).mask(rng.random(60) < 0.2)
    auc = roc_auc_score(outcome[column.notna()], column.dropna())
    assert compute_univariable_auc(column, outcome) == pytest.approx(max(auc, 1 - auc))


def test_categorical_auc_is_unbiased_by_cardinality():
    rng = np.random.default_rng(0)
    level = rng.integers(300, size=900)
    assert compute_univariable_auc(pd.Series(level).astype("category"), rng.integers(2, size=900)) < 0.57
    level = rng.integers(4, size=20_000)
    risk = np.array([0.3, 0.1, 0.7, 0.4])[level]
    outcome = (rng.random(20_000) < risk).astype(int)
    assert compute_univariable_auc(pd.Series(level).astype("category"), outcome) == pytest.approx(
        roc_auc_score(outcome, risk)
    )


def test_noise_and_moderate_predictors_are_not_flagged():
    rng = np.random.default_rng(0)
    for _ in range(200):
        outcome = (rng.random(300) < 0.3).astype(int)
        column = pd.Series(rng.normal(outcome * rng.uniform(0, 0.8))).mask(rng.random(300) < rng.random())
        assert detect_leakage(column, outcome) is None
