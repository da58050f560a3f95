"""An equation's risks depend on the patients, and not on how their table is written."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from riskbook import EquationModel, RiskModel
from riskbook.metrics.scores import compute_auc
from riskbook.models.points import PointsCard

ROUNDING_TOLERANCE = 0.004  # knots are printed to three figures


def draw_cohort(seed, size=900):
    generator = np.random.default_rng(seed)
    X = pd.DataFrame({"curved": generator.normal(11, 2, size), "skewed": generator.lognormal(size=size)})
    X["count"], X["mostly_zero"] = generator.poisson(1.2, size) * 1.0, generator.uniform(1, 5, size) * (X.index < 40)
    X["balanced"], X["rare"] = (X.index % 2) * 1.0, (X.index % 120 == 0) * 1.0
    X["site"] = generator.choice(list("abcd"), size)
    linear = (
        0.25 * (X["curved"] - 11) ** 2 + np.log(X["skewed"]) / 2 + X["balanced"] + 2 * X["rare"] + X["count"] / 3 - 3
    )
    for name in ("skewed", "balanced", "site"):
        X[name] = X[name].mask(X.index.isin(generator.choice(size, [3, 60][seed % 2])))
    return X, generator.random(size) < expit(linear), generator


def compute_fitted_risks(X, y):
    return EquationModel(keep=list(X)).fit(X, y).predict_risk(X)


@pytest.mark.parametrize("seed", range(8))
def test_risks_do_not_depend_on_units(seed):
    X, y, generator = draw_cohort(seed)
    scaled = X.assign(**{name: X[name] * 10 ** generator.uniform(-7, 7) for name in X.columns.drop("site")})
    np.testing.assert_allclose(compute_fitted_risks(scaled, y), compute_fitted_risks(X, y), atol=ROUNDING_TOLERANCE)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("codes", [(1, 0), (1, 2), ("no", "yes"), ("z", "a"), (False, True)])
def test_risks_do_not_depend_on_binary_coding(seed, codes):
    X, y, _ = draw_cohort(seed)
    recoded = X.assign(**{name: X[name].map(dict(enumerate(codes))) for name in ("balanced", "rare")})
    np.testing.assert_allclose(compute_fitted_risks(recoded, y), compute_fitted_risks(X, y), atol=2e-4)


@pytest.mark.parametrize("seed", range(4))
def test_risks_do_not_depend_on_row_or_column_order(seed):
    X, y, generator = draw_cohort(seed)
    rows, model = generator.permutation(len(X)), EquationModel(max_predictors=5)
    shuffled_risks = model.fit(X.iloc[rows, generator.permutation(X.shape[1])], y[rows]).predict_risk(X)
    np.testing.assert_allclose(shuffled_risks, model.fit(X, y).predict_risk(X), atol=2e-4)


@pytest.mark.parametrize("values", [[1], [1, 2], [0.7, 1.3, 2.9]])
def test_low_variance_predictor_is_kept(generator, values):
    X = pd.DataFrame({"carrier": np.r_[np.resize(values, 14), np.zeros(2986)], "age": generator.normal(size=3000)})
    y = generator.random(3000) < np.where(X["carrier"] > 0, 0.95, 0.1)
    assert EquationModel().fit(X, y).predict_risk(X)[:14].mean() > 0.5


def test_nonlinear_effect_is_detected_at_a_small_scale(generator):
    z = generator.normal(size=2000)
    y, X = generator.random(2000) < expit(z**2 - 2), pd.DataFrame({"adc": 1e-3 + 2e-4 * z})
    assert compute_auc(y * 1, EquationModel().fit(X, y).predict_risk(X)) > compute_auc(y * 1, z**2) - 0.01


@pytest.mark.parametrize("level_count", [32, 90])
def test_sparse_levels_are_never_merged_into_the_reference(generator, level_count):
    codes = np.r_[np.zeros(300), np.repeat(np.arange(1, 22), 50), np.repeat(np.arange(22, level_count), 15)].astype(int)
    X = pd.DataFrame({"diagnosis": [f"D{code}" for code in codes]})
    risk = compute_fitted_risks(X, generator.random(len(X)) < np.where(codes < 22, 0.05, 0.4))
    assert risk[0] < 0.08 and 0.25 < risk[codes >= 22].mean() < 0.45


def test_a_sparse_ordinal_level_joins_its_neighbour(generator):
    stage = pd.Categorical.from_codes(np.repeat(range(5), [3, 400, 200, 100, 4]), [*"ABCDE"], ordered=True)
    X, y = pd.DataFrame({"stage": stage}), generator.random(707) < stage.codes / 6
    for model in (EquationModel().fit(X, y), PointsCard(EquationModel()).fit(X, y, np.arange(707))):
        risks = pd.Series(model.predict_proba(X)[:, 1]).groupby(stage.codes).mean()
        assert risks[0] == pytest.approx(risks[1]) and risks[4] == pytest.approx(risks[3]) and risks[3] > risks[1] + 0.2
        assert model.equation_.predictors["stage"].joined == {"A": "B", "E": "D"}


@pytest.mark.parametrize("model", [EquationModel(), RiskModel(max_trees=5, folds=2)], ids=["equation", "stack"])
def test_an_unseen_level_is_scored_as_missing(generator, model):
    X = pd.DataFrame({"sex": generator.choice(["f", "m", None], 600), "flag": generator.choice([0, 1, np.nan], 600)})
    model.fit(X, generator.random(600) < 0.1 + 0.3 * (X["sex"] == "m") + 0.3 * X["flag"].fillna(1.5))
    unseen, missing = (
        model.predict_risk(pd.DataFrame({"sex": [sex], "flag": [flag]})) for sex, flag in [("x", 2), (None, np.nan)]
    )
    assert unseen == missing


def test_single_patient_determines_no_limit_or_coefficient(generator):
    X = pd.DataFrame({"age": np.r_[[103] * 8, generator.integers(40, 80, 92)], "hiv": np.arange(100) < 8}).astype(float)
    X["lab"] = np.where(X["hiv"], np.nan, generator.normal(size=100))
    model = EquationModel(keep=list(X), missing_data="indicator")
    model.fit(X, generator.random(100) < 0.5, groups=np.r_[np.zeros(8), 1:93])
    assert model.effects_["age"].term.shape.high < 80 and "hiv" not in model.predictors_
    assert not model.effects_["lab"].term.has_indicator
