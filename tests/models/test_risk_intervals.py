"""Each patient's interval, and the risks at several horizons, under each design."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import riskbook
from riskbook import EquationModel, RiskModel, UserError
from riskbook.models.equation import Equation, read_equation
from riskbook.reporting.export.calculator import render_calculator


def draw_registry(generator, size, design):
    """Return the observed patients. Each has the constant hazard of `compute_hazard`."""
    table = pd.DataFrame({"a": generator.normal(size=size).clip(-2, 2), "b": generator.integers(2, size=size) * 1.0})
    event, loss = generator.exponential(1 / compute_hazard(table)), generator.uniform(2, 25, size)
    table["years"], table["died"] = np.minimum(event, loss), (event < loss) * 1
    if design == "entry":
        table["entered"] = generator.uniform(-1, 6, size).clip(0)
        return table[table["entered"] < table["years"]]
    table["weight"] = np.where(table["died"], 1, 4)
    return table[generator.random(size) < 1 / table["weight"]]


def compute_hazard(table):
    return 0.025 * np.exp(0.7 * table["a"] + 0.5 * table["b"])


def load_registry(table):
    keys = {"entry": "entered"} if "entered" in table else {"weights": "weight"}
    return riskbook.load_cohort(table, outcome="died", time="years", horizon=[5, 10], repeats="none", **keys)


@pytest.mark.parametrize("design", ["entry", "case-cohort"])
def test_mean_risk_is_unbiased_at_each_horizon(generator, design):
    cohort, new = load_registry(draw_registry(generator, 12_000, design)), draw_registry(generator, 2000, "entry")
    model = riskbook.fit_model(EquationModel(), cohort)
    for horizon in (5, 10):
        truth = -np.expm1(-horizon * compute_hazard(new))
        assert model.predict_risk(new, horizon=horizon).mean() == pytest.approx(truth.mean(), abs=0.01)
    with pytest.raises(UserError, match=r"horizons are \[5.0, 10.0\]"):
        model.predict_risk(new, horizon=7)


def test_stack_allows_for_sampling_weights(generator):
    cohort, new = load_registry(draw_registry(generator, 8000, "case-cohort")), draw_registry(generator, 2000, "entry")
    risk = riskbook.fit_model(RiskModel(max_trees=10, folds=2, n_jobs=1), cohort).predict_risk(new)
    assert risk.mean() == pytest.approx(-np.expm1(-5 * compute_hazard(new)).mean(), abs=0.015)


def test_each_horizon_is_validated_internally_and_in_another_unit(generator):
    cohort = load_registry(draw_registry(generator, 3000, "entry"))
    table = draw_registry(generator, 3000, "entry").eval("months = 12 * years\nentered = 12 * entered")
    other = riskbook.load_cohort(
        table.drop(columns="years"), outcome="died", time="months", entry="entered", horizon=60, repeats="none"
    )
    internal = riskbook.cross_validate_risk(EquationModel(), cohort, cv=2)
    external = riskbook.validate_model(riskbook.fit_model(EquationModel(), cohort), other)
    for result, expected in [(internal, "10 years"), (external, "120 months")]:
        assert str(result.horizons[1]) == expected
        later = result.at_horizon(result.horizons[1])
        assert later.compute_observed_risk()["estimate"] == pytest.approx(later.rows["risk"].mean(), abs=0.04)
        assert (later.rows["risk"].to_numpy() > result.rows["risk"].to_numpy()).all()


def test_calculator_curve_is_the_cox_models_and_rises(generator, load_calculator):
    model = riskbook.fit_model(EquationModel(), load_registry(draw_registry(generator, 1500, "entry")))
    equation = model.stored.description.equation
    result = load_calculator(render_calculator(equation))({"a": "1", "b": "0"})
    times, risks = np.transpose(result["curve"])
    hazards = np.array([0, *equation.baseline_hazard.values()]) / equation.baseline_hazard[5]
    assert risks == pytest.approx(1 - (1 - result["risk"]) ** hazards, abs=1e-4)
    assert times[-1] == 10 and (np.diff(risks) >= 0).all() and 20 < result["interval"]["similarCount"] < 1500


@pytest.mark.parametrize("missing_proportion", [0, 0.3])
@pytest.mark.slow
def test_interval_covers_the_true_risk(generator, missing_proportion):
    coverage = []
    for _ in range(25):
        X = pd.DataFrame(0.5 * generator.normal(size=(900, 1)) + 0.87 * generator.normal(size=(900, 8)))
        risk = expit(X @ [0.6, 0.5, -0.4, 0.25, 0.15, 0, 0, 0] - 1)
        X = X.mask(generator.random(X.shape) < missing_proportion * (np.arange(8) % 2))
        interval = EquationModel().fit(X[:400], generator.random(400) < risk[:400]).predict_interval(X[400:])
        coverage.append(risk[400:].between(interval["low"], interval["high"]).mean())
    assert 0.93 <= np.mean(coverage) <= 0.98


def test_predict_adds_the_interval_and_says_if_it_spans_the_threshold(tmp_path, read_predictions):
    (tmp_path / "equation.yaml").write_text(
        "predictors: [a]\nthreshold: 0.5\nterms: {lp: a}\nrisk: logistic(lp)\n"
        "interval: {term: lp, risk: logistic(lp), variance: 0.09, columns: [a], factor: [[0.4]]}"
    )
    (tmp_path / "new.csv").write_text("a,b\n0,x\n-1,x\n1.5,x\n,x\n")
    predictions, margin = read_predictions(tmp_path / "equation.yaml", tmp_path / "new.csv"), 1.959964
    assert predictions["risk_low"][:2].tolist() == pytest.approx(expit([-0.3 * margin, -1 - 0.5 * margin]))
    assert predictions["interval_spans_threshold"].tolist()[:3] == ["yes", "no", "no"]
    assert predictions.filter(regex="^risk|^interval").iloc[3].isna().all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("interval: {term: lp, risk: logistic(lp), columns: [a, 1], factor: [[1]]}", "one row for each of `columns`"),
        ("interval: {term: lp, risk: logistic(a)}", "must be a formula of its `term`"),
        ("interval: {term: lp, risk: logistic(lp), variance: w}", "The interval uses 'w'"),
        ("risk_at: {10: logistic(lp)}", "which it needs"),
        ("horizon: 5\nbaseline_hazard: {1: 0.2, 5: 0.1}", "cannot fall"),
    ],
)
def test_invalid_equation_file_raises(tmp_path, text, message):
    (path := tmp_path / "equation.yaml").write_text(f"predictors: [a]\nterms: {{lp: a}}\nrisk: logistic(lp)\n{text}")
    with pytest.raises(UserError, match=message):
        read_equation(path)


def test_risk_that_falls_with_time_raises():
    equation = Equation(predictors=["a"], horizon=5, risk="a", risk_at={10: "a / 2"})
    with pytest.raises(UserError, match="lower risk at a later horizon"):
        equation.predict_proba(pd.DataFrame({"a": [0.2]}))


def test_stack_has_no_interval():
    model = riskbook.fit_model(
        RiskModel(max_trees=2, folds=2, n_jobs=1), cohort := riskbook.simulate_cohort("alnm", 100)
    )
    with pytest.raises(UserError, match="no interval"):
        model.predict_interval(cohort.predictors)
