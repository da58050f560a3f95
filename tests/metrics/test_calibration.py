import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit, logit
from sklearn.isotonic import IsotonicRegression

from riskbook.metrics.calibration import (
    CALIBRATORS,
    choose_calibrator,
    compute_binned_calibration,
    compute_smooth_calibration,
    estimate_intercept_and_slope,
    fit_isotonic,
    fit_sigmoid,
)
from riskbook.metrics.decision_rule import HeldOutRisks
from riskbook.replication.ccirm import choose_calibrator_as_published


def simulate_miscalibrated(generator, rows):
    risk = generator.uniform(0.02, 0.98, rows)
    return generator.binomial(1, expit(-0.5 + 0.7 * logit(risk))), risk


def test_intercept_and_slope_agree_with_statsmodels(generator):
    outcome, risk = simulate_miscalibrated(generator, 300)
    robust = {"cov_type": "HC0"}
    slope = sm.GLM(outcome, sm.add_constant(logit(risk)), sm.families.Binomial()).fit(**robust)
    intercept = sm.GLM(outcome, np.ones(300), sm.families.Binomial(), offset=logit(risk)).fit(**robust)
    expected = [[fit.params[-1], *fit.conf_int()[-1]] for fit in (intercept, slope)]
    assert estimate_intercept_and_slope(outcome, risk, np.arange(300)).to_numpy() == pytest.approx(
        np.array(expected), abs=1e-5
    )


def test_the_intercept_of_nearly_certain_risks_solves_its_equation(generator):
    risk = np.where(generator.random(200) < 0.3, 0.9999, 0.0001)
    outcome = ((risk > 0.5) ^ (generator.random(200) < 0.2)) * 1
    intercept = estimate_intercept_and_slope(outcome, risk, np.arange(200)).loc["intercept", "estimate"]
    assert expit(logit(risk) + intercept).mean() == pytest.approx(outcome.mean(), abs=1e-5)


def test_a_constant_risk_has_no_slope():
    assert estimate_intercept_and_slope(np.array([0, 1] * 5), np.full(10, 0.3), np.arange(10)).loc["slope"].isna().all()


def test_the_sigmoid_recovers_a_known_line(generator):
    line = fit_sigmoid(*simulate_miscalibrated(generator, 50_000))
    assert (line.intercept, line.slope) == pytest.approx((-0.5, 0.7), abs=0.03)


def test_isotonic_agrees_with_scikit_learn(generator):
    outcome, risk = simulate_miscalibrated(generator, 80)
    risk, new = risk.round(1), np.linspace(0, 1, 50)
    expected = IsotonicRegression(out_of_bounds="clip").fit(risk, outcome).predict(new)
    assert fit_isotonic(outcome, risk, bounded=False)(new) == pytest.approx(expected)


@pytest.mark.parametrize("method", CALIBRATORS)
def test_calibrated_risks_are_strictly_between_0_and_1(method):
    separated = np.linspace(0, 1, 40)
    repaired = CALIBRATORS[method]((separated > 0.5).astype(int), separated)(separated)
    assert 0 < repaired.min() < repaired.max() < 1


@pytest.mark.slow
def test_isotonic_has_lower_loss_in_sample_but_not_in_cross_validation(generator):
    cases = [simulate_miscalibrated(generator, 41) for _ in range(60)]
    assert {choose_calibrator_as_published(HeldOutRisks(*case, np.arange(41), 0))[0] for case in cases} == {"isotonic"}
    assert np.mean([choose_calibrator(*case, np.arange(41) % 5)[0] == "sigmoid" for case in cases]) > 0.5


def test_reliability_of_true_risks_lies_on_the_diagonal(generator):
    risk = generator.uniform(size=20_000)
    groups = compute_binned_calibration(generator.binomial(1, risk), risk)
    assert len(groups) == 10
    assert groups["observed"].to_numpy() == pytest.approx(groups["risk"], abs=0.03)


def test_the_smooth_curves_band_covers_a_known_nonlinearity(generator):
    covered = []
    for _ in range(60):
        risk = expit(generator.normal(-1, 1.2, 1500))
        outcome = (generator.random(1500) < risk**1.5).astype(int)
        curve = compute_smooth_calibration(outcome, risk, np.arange(1500))
        covered.append((curve["risk"] ** 1.5).between(curve["low"], curve["high"]).mean())
    assert 0.9 < np.mean(covered) < 0.99
