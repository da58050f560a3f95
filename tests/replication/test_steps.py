import numpy as np
import pandas as pd
import pytest
from imblearn.under_sampling import TomekLinks
from scipy.special import expit
from sklearn.impute import SimpleImputer

from riskbook.config.settings import resolve_settings
from riskbook.limits import MAX_UNPOOLED_LEVELS
from riskbook.models.encoding import OneHot, TableEncoder
from riskbook.models.steps import ColumnKindTransformer
from riskbook.replication.balancing import DeleteIncompleteNonEvents, MixedSMOTE, NotEvaluableError, Tomek
from riskbook.replication.families import FAMILIES, sample_candidates


def test_encoder_renames_columns_and_handles_unseen_values():
    stage = pd.CategoricalDtype(["I", "II", "III"], ordered=True)
    training = pd.DataFrame(
        {
            "BMI [kg/m2]": [20.0, 25, 30],
            "type": list("abc"),
            "stage": pd.Series(["III", "I", "I"], dtype=stage),
            "blank": np.nan,
        }
    )
    new = pd.DataFrame(
        {"blank": 7.0, "stage": pd.Series(["II", None], dtype=stage), "type": ["z", None], "BMI [kg/m2]": 22.0}
    )
    encoder = TableEncoder().fit(training)
    encoded = OneHot().fit(encoder.transform(training)).transform(encoder.transform(new))
    assert list(encoded) == ["number_0", "binary_1_0", "binary_1_1", "binary_1_2", "ordinal_2", "empty_3"]
    np.testing.assert_array_equal(encoded, [[22, 0, 0, 0, 1, 0], [22, *[np.nan] * 4, 0]])


def test_empty_column_is_retained():
    X = pd.DataFrame({"number_0": [np.nan, np.nan], "number_1": [1, np.nan], "binary_2": np.nan})
    imputer = ColumnKindTransformer(SimpleImputer(strategy="median"), SimpleImputer(strategy="most_frequent")).fit(X)
    np.testing.assert_array_equal(imputer.transform(X), [[0, 1, 0], [0, 1, 0]])


def test_rare_levels_are_pooled():
    codes = pd.DataFrame(
        {"diagnosis": [f"common {n % MAX_UNPOOLED_LEVELS}" for n in range(200)] + [f"rare {n}" for n in range(50)]}
    )
    encoded = TableEncoder().fit_transform(codes).iloc[:, 0]
    assert encoded.nunique() == MAX_UNPOOLED_LEVELS + 1
    assert (encoded[200:] == MAX_UNPOOLED_LEVELS).all()


@pytest.mark.parametrize("columns", [["number_0"], ["number_0", "binary_1", "category_2"], ["binary_1", "category_2"]])
@pytest.mark.parametrize("minority_class", [0, 1])
def test_smote_balances_classes_with_valid_levels_from_three_rows(generator, columns, minority_class):
    X = pd.DataFrame(
        {"number_0": generator.normal(size=40), "binary_1": np.arange(40) % 2 + 1.0, "category_2": np.arange(40) % 3.0}
    )
    y = np.where(np.arange(40) < 3, minority_class, 1 - minority_class)
    resampled, outcome = MixedSMOTE(random_state=0).fit_resample(X[columns], y)
    assert list(np.bincount(outcome)) == [37, 37]
    assert MixedSMOTE().get_neighbor_count(y) == 2
    assert all(resampled[name].isin(X[name]).all() for name in columns if name != "number_0")


def test_deletion_drops_only_non_events_with_two_or_more_missing_values():
    missing_counts = np.tile([0, 1, 2, 3], 30)
    X, y = pd.DataFrame(np.where(np.arange(3) < missing_counts[:, None], np.nan, 1)), np.repeat([0, 1], 60)
    kept, _ = DeleteIncompleteNonEvents().fit_resample(X, y)
    assert list(kept.index) == [row for row in range(120) if row >= 60 or row % 4 < 2]
    with pytest.raises(NotEvaluableError, match="15 of 60 non-events"):
        DeleteIncompleteNonEvents(gaps=1).fit_resample(X, y)


@pytest.mark.parametrize("seed", range(3))
def test_large_table_tomek_links_match_imbalanced_learn(monkeypatch, seed):
    generator = np.random.default_rng(seed)
    X = pd.DataFrame(generator.normal(size=(1500, 5)) + np.array([1e4, 0, 0, 0, 0]), columns=list("abcde"))
    y = (generator.random(1500) < 0.4).astype(int)
    expected, _ = TomekLinks(sampling_strategy="all").fit_resample(X, y)
    monkeypatch.setattr("riskbook.replication.balancing.MAX_EXACT_TOMEK_ROWS", 100)
    actual, outcome = Tomek().fit_resample(X, y)
    np.testing.assert_array_equal(actual, expected)
    assert len(outcome) == len(actual) < 1400


def test_a_lasso_on_unscaled_columns_reaches_its_optimum(generator):
    X = generator.normal(size=(400, 4)) * [2, 900, 0.3, 1] + [139, 3400, 4.2, 0]
    y = (generator.random(400) < expit((X[:, 0] - 139) / 2 - 1.5)).astype(int)
    [candidate, *_] = sample_candidates(
        "logistic", resolve_settings({"spaces": {"logistic": {"C": [1], "l1_ratio": [1]}}})
    )
    model = FAMILIES["logistic"].estimator(candidate, 0).fit(X, y)
    residuals = y - model.predict_proba(X)[:, 1]
    # At the optimum the residuals sum to zero, and the gradient of each non-zero coefficient equals the penalty.
    is_active = model.coef_[0] != 0
    assert abs(residuals.sum()) < 0.01
    assert (residuals @ (X - X.mean(axis=0)))[is_active] == pytest.approx(np.sign(model.coef_[0][is_active]), abs=0.1)
