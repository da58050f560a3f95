import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from riskbook import EquationModel, cross_validate_risk, fit_model, load_cohort
from riskbook.config.settings import Settings
from riskbook.errors import UserError
from riskbook.model_selection import ExistingModels, ValidationStrategy
from riskbook.model_selection.existing_models import compute_comparator_risks
from riskbook.model_selection.score_recalibration import recalibrate_score
from riskbook.reporting import assess_comparison

FORMULA = {"name": "SUPPORT model", "risk": "1 - survival"}


@pytest.fixture(scope="module")
def table():
    generator = np.random.default_rng(0)
    table = pd.DataFrame({"age": generator.normal(60, 10, 300).round(1), "sex": generator.choice(["f", "m"], 300)})
    risk = expit((table["age"] - 60) / 10 + (table["sex"] == "m") - 1)
    return table.assign(
        survival=(1 - risk).round(3).mask(table.index % 10 == 0),
        points=generator.integers(9, size=300),
        died=(generator.random(300) < risk) * 1,
    )


def test_a_formula_gives_risks_and_only_a_transformed_score_is_not_a_predictor(table):
    published = {"name": "Published", "risk": 'logistic(age / 10 - 7 + (sex == "m"))'}
    cohort = load_cohort(table, outcome="died", compare_with=[FORMULA, published, "points"])
    assert list(cohort.predictors) == ["age", "sex"]
    stored = pickle.loads(pickle.dumps(cohort.drop_raw_table()))
    risks = compute_comparator_risks(stored, cohort.study)
    np.testing.assert_allclose(risks["SUPPORT model"], 1 - table["survival"])
    np.testing.assert_allclose(risks["Published"], expit(table["age"] / 10 - 7 + (table["sex"] == "m")))
    assert fit_model(EquationModel(), cohort).predict_risk(table[["age", "sex"]]).notna().all()
    for keys in ({"keep": ["survival"]}, {"predictors": ["survival"]}):
        assert "survival" in load_cohort(table, outcome="died", compare_with=FORMULA, **keys).predictors


def test_a_formula_follows_the_studys_rules(table):
    keys = {"missing": {"survival": [-9]}, "derive": {"lethal": "1 - survival"}, "exclude_rows": {"sex": ["f"]}}
    formula = {"name": "Derived", "risk": "lethal"}
    cohort = load_cohort(table.fillna(-9), outcome="died", predictors=["age"], compare_with=[formula], **keys)
    expected = 1 - table.loc[table["sex"] == "m", "survival"]
    np.testing.assert_allclose(compute_comparator_risks(cohort, cohort.study)["Derived"], expected)


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        ([{"name": "A", "risk": "1 - survivl"}], "Did you mean 'survival'"),
        ([{"name": "A", "risk": "100 * survival"}], "Divide a percentage by 100"),
        ([{"name": "A", "risk": "died / 2"}], "is the outcome"),
        ([{"name": "A", "risk": "0.5"}], "uses no column"),
        ([{"name": "A", "risk": "1 -"}], "compare_with > risk"),
        ([{"risk": "1 - survival"}], "'name' is required"),
        ([{"name": "A", "risks": "survival"}], "Did you mean 'risk'"),
        ([FORMULA, FORMULA], "both be shown as 'SUPPORT model'"),
    ],
)
def test_an_invalid_formula_raises(table, entries, expected):
    with pytest.raises(UserError, match=expected):
        cohort = load_cohort(table, outcome="died", compare_with=entries)
        compute_comparator_risks(cohort, cohort.study)


def test_each_comparator_is_paired_on_the_rows_that_it_scores(table):
    extended = table.assign(rare=table["points"].where(table.index < 6), constant=1)
    cohort = load_cohort(extended, outcome="died", compare_with=["points", "rare", "constant", FORMULA])
    strategy = ValidationStrategy.from_splitter(3, cohort, Settings())
    result = replace(cross_validate_risk(EquationModel(), cohort, cv=strategy), resamples=100)
    existing = ExistingModels(result, cohort, cohort.study)
    points, rare, constant, formula = existing.pair_with_model(strategy)
    assert (points.is_recalibrated, formula.is_recalibrated, len(formula.rows)) == (True, False, 270)
    expected = existing.compare_auc(strategy.splits).loc[0, ["difference", "difference_low", "difference_high"]]
    np.testing.assert_allclose(points.differences.loc["auc"], expected.astype(float))
    assert constant.compute_comparator_metrics().loc["auc", "estimate"] == pytest.approx(0.5)
    assert assess_comparison(points, "existing_model").brief.startswith("The model discriminated better than points")
    assert assess_comparison(formula, "existing_model").brief.startswith("In the 270 patients whom both scored")
    assert str(assess_comparison(rare, "existing_model")).startswith("No comparison was possible for rare")


def test_recalibration_learns_nothing_from_test_rows(table):
    cohort = load_cohort(table, outcome="died", compare_with=["survival"])
    strategy = ValidationStrategy.from_splitter(3, cohort, Settings())
    score, test = cohort.compare_with["survival"], strategy.splits[0].test
    outcome = np.where(np.isin(np.arange(300), test), 1 - cohort.outcome, cohort.outcome)
    risk = recalibrate_score(score, strategy)
    changed = recalibrate_score(score, replace(strategy, sample=replace(strategy.sample, y=outcome)))
    np.testing.assert_array_equal(risk[test], changed[test])
    assert risk.isna().equals(score.isna()) and not risk.equals(changed)
    assert recalibrate_score(score, replace(strategy, prevalence=0.05)).mean() < 0.1


def test_recalibration_allows_for_censoring_competing_events_and_weights(followed):
    sample, true_risk = followed(4000, 1, competing=0.1)
    is_sampled = (sample.y == 1) | (np.arange(4000) % 3 == 0)
    table = sample.X.assign(
        years=sample.follow_up["time"],
        status=np.select([sample.y == 1, sample.follow_up["competing"]], [1, 2], 0),
        score=-(0.7 * sample.X["a"] + 0.5 * sample.X["b"]),
        weight=np.where(sample.y == 1, 1, 3),
    )[is_sampled]
    keys = {"event": 1, "competing": 2, "time": "years", "horizon": 5, "weights": "weight", "book": "model"}
    cohort = load_cohort(table, outcome="status", compare_with=["score"], **keys)
    risk = recalibrate_score(cohort.compare_with["score"], ValidationStrategy.from_splitter(2, cohort, Settings()))
    assert np.abs(risk - true_risk[is_sampled]).mean() < 0.025
