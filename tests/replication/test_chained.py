"""MICE against scikit-learn's IterativeImputer, draw for draw."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

from riskbook.models import limits
from riskbook.replication.imputers import ChainedEquations


def simulate_incomplete_table(rows, columns, seed):
    generator = np.random.default_rng(seed)
    values = generator.normal(size=(rows, columns)) + generator.normal(size=(rows, 1))
    return pd.DataFrame(values).add_prefix("number_").mask(generator.random((rows, columns)) < 0.2)


def assert_same_draws(X, new, seed, predictor_count=None):
    imputer = ChainedEquations(random_state=seed).fit(X)
    reference = IterativeImputer(
        sample_posterior=True, n_nearest_features=predictor_count, skip_complete=True, random_state=seed
    )
    with warnings.catch_warnings(action="ignore"):
        reference.set_output(transform="pandas").fit(X)
        expected = [reference.transform(rows) for rows in (X, new)]
    for rows, imputed in zip((X, new), expected, strict=True):
        size = imputed.abs().max().clip(lower=1)
        pd.testing.assert_frame_equal(imputer.transform(rows) / size, imputed / size, atol=1e-6, rtol=0)


@settings(max_examples=8)
@given(st.integers(12, 80), st.integers(1, 4), st.integers(0, 1000))
@example(8, 10, 0)
def test_draws_match_iterative_imputer(rows, columns, seed):
    assert_same_draws(
        simulate_incomplete_table(rows, columns, seed), simulate_incomplete_table(20, columns, seed + 1), seed
    )


@pytest.mark.parametrize(
    "make_column",
    [
        lambda X: X["number_0"] * 0 + 3,
        lambda X: X["number_0"] * np.nan,
        lambda X: X["number_0"].fillna(0) * 1e8 + 1e9,
        lambda X: (X["number_0"] > 0) * 1.0,
        lambda X: 1 - X["number_0"],
    ],
    ids=["constant", "empty", "huge", "complete", "determined"],
)
def test_degenerate_column_draws_match_iterative_imputer(make_column):
    X, new = (simulate_incomplete_table(60, 3, seed).assign(other=make_column) for seed in (0, 1))
    assert_same_draws(X, new.mask(np.eye(60, 4, dtype=bool)), 0)


def test_wide_table_selects_the_same_predictor_columns(monkeypatch):
    monkeypatch.setattr(limits, "MICE_CELLS", 100)
    monkeypatch.setattr(limits, "MICE_COLUMNS", 3)
    X, new = (simulate_incomplete_table(50, 6, seed).assign(constant=1.0) for seed in (0, 1))
    assert_same_draws(X, new, 0, predictor_count=3)
