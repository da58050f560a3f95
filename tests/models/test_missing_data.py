"""Missing predictors, in fitting and in prediction."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import riskbook
from riskbook import EquationModel, RiskModel
from riskbook.cohort.formula_evaluation import evaluate_formulas
from riskbook.formula.parser import parse_formula
from riskbook.models import penalised
from riskbook.models.chained_imputation import draw_imputations, encode_outcome
from riskbook.models.design import build_design
from riskbook.models.term_imputation import format_imputation, format_mean_risk
from riskbook.models.term_inference import build_term

SMALL_STACK = RiskModel(max_trees=20, folds=2, n_jobs=1)
# R 4's mice 3.19.0, with m = 60 and its default methods: each pooled coefficient and its standard error.
MICE_ESTIMATES = {
    ("age", 50, 51): (-0.005506, 0.01467),
    ("sex", 0, 1): (1.369, 0.2796),
    ("chest_pain", "1", "2"): (-1.065, 0.5001),
    ("chest_pain", "1", "4"): (0.9968, 0.4399),
    ("resting_bp", 120, 121): (0.005516, 0.006686),
    ("cholesterol", 200, 201): (0.003365, 0.002463),
    ("high_fasting_sugar", 0, 1): (-0.03517, 0.3954),
    ("max_heart_rate", 140, 141): (-0.01647, 0.005211),
    ("exercise_angina", 0, 1): (1.193, 0.2664),
    ("st_depression", 1, 2): (0.5101, 0.1296),
    ("vessels", 0, 1): (1.179, 0.2614),
}


def draw_patients(generator, size):
    latent = 0.6 * generator.normal(size=(size, 1)) + 0.8 * generator.normal(size=(size, 3))
    X = pd.DataFrame({"age": latent[:, 0], "lab": latent[:, 1]})
    X["kind"] = pd.cut(latent[:, 2], [-9, -0.3, 0.5, 9], labels=[*"abc"], ordered=False)
    risk = expit(0.5 * X["age"] + X["lab"] + 0.8 * (X["kind"] == "c") - 1.8).to_numpy()
    return X, (generator.random(size) < risk) * 1, risk


def mask_by_outcome(generator, X, y):
    return X.assign(**{name: X[name].mask(generator.random(len(y)) < 0.65 - 0.4 * y) for name in ("lab", "kind")})


@pytest.mark.parametrize("model", [EquationModel(), SMALL_STACK], ids=["equation", "stack"])
def test_complete_records_are_calibrated_although_missingness_follows_the_outcome(generator, model):
    X, y, _ = draw_patients(generator, 2500)
    masked = mask_by_outcome(generator, X, y)
    assert model.fit(masked, y).predict_risk(X).mean() == pytest.approx(y.mean(), abs=0.015)
    with_indicators = EquationModel(missing_data="indicator").fit(masked, y)
    assert with_indicators.predict_risk(X).mean() > y.mean() + 0.1


@pytest.mark.parametrize("model", [EquationModel(), SMALL_STACK], ids=["equation", "stack"])
def test_a_missing_value_is_imputed_from_the_others_of_the_same_patient(generator, model):
    X, y, risk = draw_patients(generator, 3000)
    absent = X.assign(lab=np.nan)
    predicted, is_old = model.fit(X, y).predict_risk(absent), X["age"] > 1
    for group in (is_old, ~is_old):
        assert predicted[group].mean() == pytest.approx(risk[group].mean(), abs=0.03)
    assert model.predict_risk(absent[7:8])[0] == pytest.approx(predicted[7], abs=1e-9)


def test_out_of_fold_risks_do_not_learn_the_outcome_through_imputed_values(generator):
    X = pd.DataFrame(generator.normal(size=(400, 12))).mask(generator.random((400, 12)) < 0.6)
    y = generator.integers(2, size=400)
    assert np.corrcoef(SMALL_STACK.fit(X, y).out_of_fold_risk_, y)[0, 1] < 0.12


@pytest.mark.parametrize("seed", range(12))
def test_any_pattern_gives_repeatable_imputations_of_recorded_values(seed):
    generator = np.random.default_rng(seed)
    X, y, _ = draw_patients(generator, int(generator.choice([30, 80, 200])))
    X = X.assign(flag=(X["age"] > 0) * 1.0, copy=X["lab"], grade=X["kind"].cat.as_ordered(), constant=1.0, empty=np.nan)
    X = X.mask(generator.random(X.shape) < generator.choice([0, 0.02, 0.5, 0.9], X.shape[1]))
    X, y = X.mask(np.outer(X.index < 2, np.ones(X.shape[1], dtype=bool))), np.r_[0, 0, 1, 1, y[4:]]
    first, second = (draw_imputations(X, encode_outcome(y, None, None), X.index, 3, seed) for _ in range(2))
    for index in range(3):
        completed = first.complete_table(X, index)
        pd.testing.assert_frame_equal(completed, second.complete_table(X, index))
        pd.testing.assert_frame_equal(completed.where(X.notna()), X)
        assert all(completed[name].isin(X[name].dropna()).all() for name in X if X[name].nunique() > 1)
    model = EquationModel().fit(X, y)
    risk, interval = model.predict_risk(X), model.predict_interval(X)
    assert ((interval["low"] <= risk) & (risk <= interval["high"])).all()
    assert EquationModel().fit(X, y).equation_ == model.equation_
    assert np.isfinite(RiskModel(max_trees=2, folds=2, n_jobs=1).fit(X, y).predict_risk(X)).all()


@pytest.mark.parametrize("missing", [(0,), (2,), (3,), (2, 3), (1, 2, 3), (0, 1, 2, 3)])
def test_printed_imputation_is_the_conditional_normal_distribution(missing):
    deviations, means = np.array([1, 0.5, 0.8, 0.3]), np.array([0.1, 0, -0.2, 0.05])
    covariance = (0.55 + 0.45 * np.eye(4)) * np.outer(deviations, deviations)
    is_missing, terms = np.isin(range(4), missing), np.array([1.2, -0.4, 0.9, 0.2])
    columns = {f"f{index + 1}": terms[index] * ~is_missing[index] for index in range(4)}
    columns |= {f"m{index + 1}": float(is_missing[index]) for index in range(4)}
    formulas = {name: parse_formula(text) for name, text in format_imputation(means, covariance, [0] * 4, "").items()}
    values, precision = evaluate_formulas(formulas, pd.DataFrame([columns])), np.linalg.inv(covariance)
    conditional = np.linalg.inv(precision[np.ix_(is_missing, is_missing)])
    mean = means[is_missing] - conditional @ precision[np.ix_(is_missing, ~is_missing)] @ (terms - means)[~is_missing]
    assert values["u"][0] == pytest.approx(mean.sum(), abs=0.02)
    assert values["v"][0] == pytest.approx(conditional.sum(), rel=0.03)


@pytest.mark.parametrize("link", ["logistic({})", "1 - 0.8 ** exp({})"])
def test_risk_is_averaged_over_the_imputation_variance(link):
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    exact = evaluate_formulas({"risk": parse_formula(link.format("lp"))}, pd.DataFrame({"lp": nodes - 1}))["risk"]
    formula = parse_formula(format_mean_risk(link, "lp", "v"))
    printed = evaluate_formulas({"risk": formula}, pd.DataFrame({"lp": [-1.0], "v": [1.0]}))["risk"]
    assert printed[0] == pytest.approx(np.average(exact, weights=weights), abs=0.002)


def test_complete_case_fits_only_complete_rows_or_raises(generator):
    X, y, _ = draw_patients(generator, 400)
    masked = mask_by_outcome(generator, X, y)
    is_complete = masked.notna().all(axis=1)
    model = EquationModel(missing_data="complete_case").fit(masked, y)
    assert (
        model.predict_risk(masked) == EquationModel().fit(masked[is_complete], y[is_complete]).predict_risk(masked)
    ).all()
    with pytest.raises(riskbook.UserError, match="only 0 of 400 training rows are complete"):
        model.fit(masked.assign(age=X["age"].mask(is_complete)), y)
    with pytest.raises(riskbook.UserError, match="`missing_data` is 'mice'"):
        EquationModel(missing_data="mice").fit(X, y)


@pytest.mark.parametrize("missing_proportion", [0, 0.4])
def test_selection_keeps_at_most_two_of_twenty_noise_columns(generator, missing_proportion):
    counts = []
    for _ in range(6):
        X = pd.DataFrame(generator.normal(size=(600, 22))).add_prefix("c")
        y = generator.random(600) < expit(X["c0"] + 0.8 * X["c1"] - 1)
        selected = (
            EquationModel(imputations=5).fit(X.mask(generator.random(X.shape) < missing_proportion), y).predictors_
        )
        assert {"c0", "c1"} <= set(selected)
        counts.append(len(selected) - 2)
    assert np.mean(counts) <= 2


@pytest.mark.slow
def test_unpenalised_estimates_agree_with_mice_and_rubins_rules(real_cohorts):
    cohort = riskbook.load_cohort(real_cohorts / "heart_four_centres.yaml")
    limits = {"age": (35, 72), "resting_bp": (100, 180), "cholesterol": (150, 400)}
    limits |= {"max_heart_rate": (85, 185), "st_depression": (0, 4), "vessels": (0, 3)}
    X = cohort.predictors.drop(columns=["resting_ecg", "st_slope", "thallium"])  # mice's polyreg draws no parameters
    X = X.assign(**{name: X[name].clip(*bounds) for name, bounds in limits.items()})
    terms = {name: build_term(X[name], cohort.patient, is_linear=name in limits) for name in X}
    imputations = draw_imputations(X, encode_outcome(cohort.outcome, None, None), cohort.patient, 60, 1)
    design, likelihood = build_design(list(terms.values()), X, imputations), penalised.Logistic(cohort.outcome)
    fit = penalised.fit_fixed_penalties(design, likelihood, np.full(design.matrix.shape[1], 1e-6))
    covariance = fit.covariance + penalised.estimate_between_covariance(design, likelihood, fit)
    differences = []
    for (name, *values), (estimate, error) in MICE_ESTIMATES.items():
        blocks = [
            np.diff(term.build_design(pd.Series(values)), axis=0)[0] if other == name else np.zeros(len(term.parts))
            for other, term in terms.items()
        ]
        contrast = np.concatenate([[0], *blocks])
        differences.append(
            [(contrast @ fit.coefficients - estimate) / error, np.sqrt(contrast @ covariance @ contrast) / error - 1]
        )
    # Two seeds of mice itself differ by up to 0.23 standard errors in an estimate, and by 21% in a standard error.
    assert (np.abs(differences).max(axis=0) < [0.4, 0.15]).all()
