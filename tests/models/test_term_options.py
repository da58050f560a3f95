"""`linear`, `interactions` and `reference`, and how effects are summarised."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

import riskbook
from riskbook import EquationModel, UserError
from riskbook.models.points import PointsCard


@pytest.fixture(scope="module")
def cohort():
    generator = np.random.default_rng(3)
    table = pd.DataFrame({"age": generator.normal(60, 10, 5000).round(), "sex": generator.choice(["f", "m"], 5000)})
    table["sodium"], table["stage"] = generator.normal(140, 4, 5000).round(1), generator.choice([*"ABC"], 5000)
    slope = np.where(table["sex"] == "m", 0.08, 0)
    linear = slope * (table["age"] - 60) + 0.025 * (table["sodium"] - 140) ** 2 + 0.7 * (table["stage"] == "C") - 1.5
    table["died"] = (generator.random(5000) < expit(linear)) * 1
    table["age"] = table["age"].mask(generator.random(5000) < 0.3)
    return riskbook.load_cohort(table, outcome="died", repeats="none")


@pytest.fixture(scope="module")
def model(cohort):
    estimator = EquationModel(interactions=[("age", "sex")], linear=["age"], reference={"stage": "b", "sex": "f"})
    return riskbook.fit_model(estimator, cohort)


def test_interaction_is_recovered_despite_missing_values(model):
    patients = pd.DataFrame({"age": [50, 70] * 2, "sex": [*"ffmm"], "sodium": 140, "stage": "A"})
    slopes = np.diff(logit(model.predict_risk(patients)))[::2] / 20
    assert slopes == pytest.approx([0, 0.08], abs=0.015)
    effects = model.summarize_effects().set_index(["predictor", "step"])["estimate"]
    assert list(effects["age"].index) == ["67 versus 53, if sex is f", "67 versus 53, if sex is m"]
    assert np.log(effects["age"]).tolist() == pytest.approx(14 * slopes, abs=0.005)
    assert effects["age × sex"].item() == pytest.approx(effects["age"].iloc[1] / effects["age"].iloc[0])


def test_linear_term_has_no_spline(model):
    assert model.estimator.effects_["age"].term.shape.knots == ()
    assert model.estimator.effects_["sodium"].term.shape.knots


def test_reference_changes_the_ratios_and_no_risk(model, cohort):
    steps = model.summarize_effects().query("predictor == 'stage'")["step"]
    assert list(steps) == ["A versus B", "C versus B"]
    default = EquationModel(interactions=[("age", "sex")], linear=["age"]).fit(cohort.predictors, cohort.outcome)
    assert default.predict_risk(cohort.predictors) == pytest.approx(
        model.estimator.predict_risk(cohort.predictors), abs=3e-4
    )


def test_non_monotonic_curve_has_ratios_for_both_tails(model):
    ratios = model.summarize_effects().query("predictor == 'sodium'")
    assert len(ratios) == 4 and ratios["step"].str.endswith("versus 140").all()
    assert (ratios["low"].iloc[[0, -1]] > 1.5).all()


def test_interaction_is_drawn_and_left_out_of_the_points_card(model, cohort):
    legends = [axis.get_legend() for axis in model.plot_effects().axes]
    assert {legend.get_title().get_text() for legend in legends if legend} == {"age", "sex"}
    labels = [label.get_text() for label in model.plot_nomogram().axes[0].get_yticklabels()]
    assert {"Also age, if sex f", "Also age, if sex m"} <= set(labels)
    card = PointsCard(model.estimator).fit(cohort.predictors, cohort.outcome, cohort.patient)
    assert {item.name for item in card.items_} <= set(cohort.predictors)


def test_interaction_on_noise_is_shrunk(generator):
    shrunk, unpenalised = [], []
    for _ in range(10):
        X, y = pd.DataFrame(generator.normal(size=(150, 2)), columns=["a", "b"]), generator.random(150) < 0.3
        shrunk.append(EquationModel(interactions=[("a", "b")]).fit(X, y).interaction_effects[0].contribution_sd)
        unpenalised.append(abs(LogisticRegression(C=1e9).fit(X.assign(ab=X["a"] * X["b"]), y).coef_[0, 2]))
    assert np.mean(shrunk) < 0.75 * np.mean(unpenalised)


def test_levels_past_the_limit_share_one_coefficient(generator):
    codes = np.r_[np.repeat(np.arange(30), 40), np.repeat(np.arange(30, 90), 10)]
    table = pd.DataFrame(
        {"site": [f"S{code}" for code in codes], "y": (generator.random(1800) < 0.1 + 0.3 * (codes >= 30)) * 1}
    )
    model = riskbook.fit_model(EquationModel(), riskbook.load_cohort(table, outcome="y", repeats="none"))
    assert model.summarize_effects()["step"].iloc[-1].startswith("the 60 rarer levels versus")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"linear": ["agee"]}, "linear names 'agee', which is not a predictor. Did you mean 'age'"),
        ({"linear": ["stage"]}, "whose levels have no order"),
        ({"interactions": ["age", "sex"]}, "needs pairs of different predictors"),
        ({"interactions": [("age", "age")]}, "needs pairs of different predictors"),
        ({"reference": {"stage": "D"}}, "whose levels are"),
        ({"reference": {"sodium": 1390}}, "far outside its values"),
        ({"reference": {"age": "old"}}, "which is a number"),
    ],
)
def test_invalid_option_raises(cohort, options, message):
    with pytest.raises(UserError, match=message):
        EquationModel(**options).fit(cohort.predictors, cohort.outcome)
