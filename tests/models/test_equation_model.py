import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import parametrize_with_checks

from riskbook import EquationModel, RiskModel
from riskbook.cohort.simulate import simulate_cohort
from riskbook.metrics.scores import compute_auc
from riskbook.models.equation import read_equation
from riskbook.models.points import PointsCard


@parametrize_with_checks([EquationModel()])
@pytest.mark.slow
def test_sklearn_estimator_checks_pass(estimator, check):
    check(estimator)


@pytest.fixture(scope="module")
def cohort():
    return simulate_cohort("lymphedema", 1500, seed=5)


def test_coefficients_match_sklearn_at_equal_penalties(cohort):
    X, model = cohort.predictors, EquationModel(missing_data="indicator").fit(cohort.predictors, cohort.outcome)
    terms = [model.effects_[name].term for name in X if name in model.effects_]
    design, scales = (
        np.hstack([term.build_design(X[term.shape.name]) for term in terms]),
        model.regression_.fit.penalties[1:] ** -0.5,
    )
    reference = LogisticRegression(C=1, solver="newton-cholesky", tol=1e-10).fit(design * scales, cohort.outcome)
    assert model.regression_.fit.coefficients == pytest.approx(
        [*reference.intercept_, *reference.coef_[0] * scales], abs=1e-6
    )
    assert logit(model.predict_risk(X)) == pytest.approx(reference.decision_function(design * scales), abs=0.002)


def test_fit_recovers_nonlinear_categorical_and_missingness_effects(generator):
    X = pd.DataFrame({"u": generator.uniform(-2, 2, 6000), "kind": generator.choice(list("abc"), 6000)})
    X["lab"] = np.where(generator.random(6000) < 0.3, np.nan, generator.lognormal(size=6000))
    risk = expit(-2 + 0.6 * X["u"] ** 2 + (X["kind"] == "c") + X["lab"].isna())
    model = EquationModel(missing_data="indicator").fit(X, generator.random(6000) < risk)
    assert np.abs(model.predict_risk(X) - risk).mean() < 0.02


def test_selection_retains_forced_then_strongest_predictors(cohort):
    drivers = sorted(cohort.true_drivers, key=cohort.true_drivers.get)
    model = EquationModel(max_predictors=3, keep=drivers[:1]).fit(cohort.predictors, cohort.outcome)
    assert len(model.predictors_) == 3 and drivers[0] in model.predictors_
    assert set(model.predictors_) <= {drivers[0], *drivers[-4:]}
    with pytest.raises(ValueError, match="max_predictors"):
        EquationModel(max_predictors=1, keep=drivers[:2]).fit(cohort.predictors, cohort.outcome)


def test_noise_predictors_give_risks_near_the_event_rate(generator):
    X, y = generator.normal(size=(2, 300, 200)), generator.random(300) < 0.3
    assert EquationModel().fit(X[0], y).predict_risk(X[1]).std() < 0.05


@pytest.mark.parametrize("model", [EquationModel(), RiskModel(max_trees=30, folds=2)], ids=["equation", "stack"])
@pytest.mark.slow
def test_prevalence_corrects_case_control_sampling(model):
    population = simulate_cohort("lymphedema", 6000, seed=2)
    X, y = population.predictors, population.outcome
    sampled = np.r_[np.flatnonzero(y == 1)[:500], np.flatnonzero(y == 0)[:500]]
    risk = model.set_params(prevalence=y.mean()).fit(X.iloc[sampled], y[sampled]).predict_risk(X)
    assert risk.mean() == pytest.approx(y.mean(), abs=0.015)


@pytest.mark.parametrize("competing", [0, 0.1])
@pytest.mark.parametrize("model", [EquationModel(), RiskModel(max_trees=20, folds=2)], ids=["equation", "stack"])
@pytest.mark.slow
def test_mean_risk_is_unbiased_under_censoring(followed, model, competing):
    sample, risk = followed(12_000, 1, competing, censoring=0.17)
    predicted = model.fit(*sample.fit_arguments).predict_risk(sample.X)
    assert sample.follow_up["censored"].mean() > 0.35
    assert abs(predicted.mean() - risk.mean()) < 0.01 and np.abs(predicted - risk).mean() < 0.04


def test_single_patient_level_is_not_printed(generator):
    X = pd.DataFrame({"site": ["MARKER"] * 30 + list("ab") * 85, "age": generator.normal(size=200)})
    y = np.r_[np.ones(30), generator.random(170) < 0.3]
    model = EquationModel(keep=["site"]).fit(X, y, groups=np.r_[np.zeros(30), 1:171])
    assert "marker" not in model.equation_.as_text().lower()


@given(
    st.lists(st.text(min_size=1, max_size=6), min_size=2, max_size=2, unique_by=lambda text: text.strip()),
    st.integers(0, 9),
)
@pytest.mark.slow
def test_names_and_levels_round_trip_through_yaml(tmp_path_factory, texts, seed):
    generator = np.random.default_rng(seed)
    X = pd.DataFrame({f"{texts[0]}n": generator.normal(size=80) * 10.0 ** (seed - 4)})
    X[f"{texts[1]}c"] = pd.Categorical(generator.choice([f"a{texts[0]}", f"b{texts[1]}", None], 80))
    model = EquationModel(keep=list(X)).fit(X, generator.random(80) < 0.5)
    (path := tmp_path_factory.mktemp("file") / "equation.yaml").write_text(model.equation_.as_text(), "utf-8")
    assert read_equation(path) == model.equation_


def test_points_are_integers_and_approximate_the_equation(cohort):
    X, model = cohort.predictors, EquationModel(max_predictors=6)
    card = PointsCard(model).fit(X, cohort.outcome, cohort.patient)
    totals, risk = card.equation_.evaluate_terms(X)[card.total_], model.fit(X, cohort.outcome).predict_risk(X)
    assert (totals % 1 == 0).all() and max(max(item.points) for item in card.items_) <= 10
    assert compute_auc(cohort.outcome, totals) > compute_auc(cohort.outcome, risk) - 0.015
    assert np.abs(card.predict_proba(X)[:, 1] - risk).mean() < 0.03
