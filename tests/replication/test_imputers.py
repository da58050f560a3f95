import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestRegressor

from riskbook.compute.store import FitStore
from riskbook.metrics.intervals import Bootstrap
from riskbook.models.sampling import Sample
from riskbook.replication.imputers import MissForest, PackageMissForest
from riskbook.replication.recovery import compute_imputation_errors


def simulate_correlated_table(generator, rows):
    x = generator.normal(size=rows)
    columns = {"number_0": x, "number_1": x + 0.3 * generator.normal(size=rows), "binary_2": 1.0 + (x > 0)}
    return pd.DataFrame(columns | {"category_3": np.digitize(x, [-0.5, 0.5]) * 1.0})


def add_missing_values(generator, X):
    return X.mask((generator.random(X.shape) < 0.3) & (X.columns != "number_0"))


@pytest.mark.parametrize("kind", [MissForest, PackageMissForest])
def test_imputation_is_independent_of_the_batch(generator, kind):
    imputer = kind(trees=10, sweeps=2).fit(add_missing_values(generator, simulate_correlated_table(generator, 150)))
    new = add_missing_values(generator, simulate_correlated_table(generator, 6))
    new.iloc[0] = [np.nan, 1, 2, 2]  # a column that was complete in training
    new.iloc[1] = [0, 0, 1, 1]
    batch = imputer.transform(new)
    pd.testing.assert_frame_equal(batch, pd.concat([imputer.transform(new.iloc[[row]]) for row in range(6)]))
    pd.testing.assert_frame_equal(batch.where(new.notna()), new)
    assert batch.notna().all(axis=None)
    assert batch["binary_2"].isin([1, 2]).all() and batch["category_3"].isin([0, 1, 2]).all()


def test_with_one_incomplete_column_missforest_is_a_forest_on_the_observed_rows(generator):
    X = simulate_correlated_table(generator, 500)
    is_missing = generator.random(500) < 0.63
    imputed = MissForest(trees=200, sweeps=1).fit_transform(X.assign(number_1=X["number_1"].mask(is_missing)))
    forest = RandomForestRegressor(200, max_features="sqrt", min_samples_leaf=5, random_state=0)
    others = X.drop(columns="number_1")
    expected = forest.fit(others[~is_missing], X.loc[~is_missing, "number_1"]).predict(others[is_missing])
    assert np.abs(imputed.loc[is_missing, "number_1"] - expected).mean() < 0.04


def test_recovery_error_is_lower_for_missforest_than_for_the_mean(generator, pipelines):
    sample = Sample(simulate_correlated_table(generator, 3000).iloc[:, :3], np.arange(3000) % 2, np.arange(3000))
    imputers = {"simple": [pipelines["simple"]["impute"]], "missforest": [MissForest(20, 2)]}
    errors = compute_imputation_errors(
        imputers, sample[np.arange(1000)], sample[np.arange(1000, 3000)], Bootstrap(100, 0), FitStore()
    )
    assert errors["numbers"].loc[0, "simple"] == pytest.approx(1, abs=0.1)
    assert errors["codes"].loc[0, "simple"] == pytest.approx(0.5, abs=0.08)
    assert errors["numbers"].loc[0, "missforest"] < 0.6 and errors["codes"].loc[0, "missforest"] < 0.15
