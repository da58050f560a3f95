"""A true model under each validation design, through the steps of the validation book."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

from riskbook import EquationModel
from riskbook.cohort.follow_up import FollowUp, Horizon
from riskbook.metrics.calibration import IsotonicCalibrator, LogisticCalibrator, fit_recalibration
from riskbook.metrics.censoring import compute_censoring_weights
from riskbook.metrics.decision_rule import DecisionRule
from riskbook.metrics.scores import compute_event_rate
from riskbook.model_selection import updating
from riskbook.model_selection.cross_validation import make_fold_splits
from riskbook.model_selection.strategies import assign_population_weights
from riskbook.models.sampling import Sample

DESIGNS = ["centres", "censoring_by_centre", "competing_events", "case_control"]
STATED_UPDATE_RATE = 0.05


def simulate_design(design, seed, size=800, overconfidence=1):
    """Return a sample, its predictions from the true model, the population's mean risk, and any prevalence."""
    generator, follow_up, prevalence = np.random.default_rng(seed), None, None
    count = 150 * size if design == "case_control" else size
    centre = generator.integers(4, size=count)
    X = pd.DataFrame({"a": generator.normal(size=count), "b": (generator.random(count) < 0.15 + 0.2 * centre) * 1.0})
    linear = (0.6 * X["a"] + 1.2 * X["b"]).to_numpy()
    if design in ("centres", "case_control"):
        risk = expit(linear - (5.8 if design == "case_control" else 1.6))
        outcome = (generator.random(count) < risk) * 1
    else:
        hazard, competing = 0.04 * np.exp(linear), 0.15 if design == "competing_events" else 1e-12
        censoring = np.where(centre < 2, 0.3, 0.02) if design == "censoring_by_centre" else 0.1
        times = generator.exponential(size=(3, count)) / np.array(np.broadcast_arrays(hazard, competing, censoring))
        follow_up = FollowUp(times.min(axis=0), times.argmin(axis=0) == 0, times.argmin(axis=0) == 1, Horizon(5))
        follow_up = follow_up.stratify(pd.Series(centre, dtype="category"))
        risk, outcome = hazard / (hazard + competing) * -np.expm1(-5 * (hazard + competing)), follow_up.outcome
    sample, mean_risk = Sample(X, outcome, np.arange(count), follow_up and follow_up.truncate_to_horizon()), risk.mean()
    if design == "case_control":
        sampled_rows = np.r_[np.flatnonzero(outcome)[: size // 3], np.flatnonzero(1 - outcome)[: 2 * size // 3]]
        sample, risk, prevalence = (
            Sample(X.iloc[sampled_rows].reset_index(drop=True), outcome[sampled_rows], sampled_rows),
            risk[sampled_rows],
            mean_risk,
        )
    risk = expit(logit(mean_risk) + overconfidence * (logit(risk) - logit(mean_risk)))
    return (
        sample,
        assign_population_weights(sample.to_predictions_frame().assign(risk=risk, base_risk=risk), prevalence),
        mean_risk,
        prevalence,
    )


def validate_design(design, seed, **options):
    sample, predictions, mean_risk, prevalence = simulate_design(design, seed, **options)
    refit = EquationModel(keep=["a", "b"], prevalence=prevalence)
    updates = updating.cross_validate_updates(predictions, sample, refit, make_fold_splits(sample, 5, seed))
    expected = np.average(predictions["risk"], weights=predictions["weight"]) if prevalence else mean_risk
    return {
        "slope": updates.recalibration.slope,
        "observed_over_expected": compute_event_rate(predictions) / expected,
        "is_updated": updating.select_simplest_update(updates.log_loss, updates.effective_size) != "as_stored",
    }


@pytest.mark.slow
@pytest.mark.parametrize("design", DESIGNS)
def test_a_true_model_is_calibrated_and_seldom_updated(design):
    means = pd.DataFrame([validate_design(design, seed) for seed in range(40)]).mean()
    assert means["slope"] == pytest.approx(1, abs=0.06)
    assert means["observed_over_expected"] == pytest.approx(1, abs=0.03)
    assert means["is_updated"] <= STATED_UPDATE_RATE
    assert validate_design(design, 0, overconfidence=2.5)["is_updated"]


@pytest.mark.parametrize(
    ("losses", "effective_size", "expected_index"),
    [
        ([0.5, 0.4995, 0.4992, 0.51], 1000, 0),
        ([0.5, 0.48, 0.4795, 0.49], 1000, 1),
        ([0.5, 0.49, 0.48, 0.48], 1000, 2),
        ([0.5, 0.5, 0.5, 0.4], 1000, 3),
        ([0.5, 0.498, 0.4975, 0.4975], 1000, 0),
        ([0.5, 0.498, 0.4975, 0.4975], 100_000, 1),
    ],
)
def test_simplest_update_within_tolerance_is_selected(losses, effective_size, expected_index):
    assert updating.select_simplest_update(pd.Series(losses), effective_size) == expected_index


def test_a_case_control_recalibration_gives_the_populations_risks():
    _, predictions, mean_risk, _ = simulate_design("case_control", 1, size=3000, overconfidence=1.5)
    calibrator = updating.fit_calibrator(predictions, fit_recalibration)
    assert calibrator.slope == pytest.approx(1 / 1.5, abs=0.06)
    assert np.average(calibrator(predictions["risk"].to_numpy()), weights=predictions["weight"]) == pytest.approx(
        mean_risk, rel=1e-3
    )


def test_separated_outcomes_give_a_finite_slope():
    calibrator = fit_recalibration(np.repeat([0, 1], 20), np.linspace(0.1, 0.9, 40), np.repeat([9, 1], 20))
    assert 1 < calibrator.slope < 10


@pytest.mark.parametrize(
    "calibrator", [None, LogisticCalibrator(0.5, 0.7), IsotonicCalibrator((0, 0.2, 0.4, 1), (0.02, 0.1, 0.2, 0.5))]
)
def test_a_new_intercept_is_added_to_an_existing_calibrator(calibrator):
    rule, predictions = DecisionRule(calibrator=calibrator, threshold=0.3), simulate_design("centres", 2)[1]
    predictions["risk"] = rule.calibrate_risk(predictions["base_risk"].to_numpy())
    updated = updating.fit_updated_rule(rule, predictions, "new_intercept", seed=0)
    assert updated.calibrate_risk(predictions["base_risk"].to_numpy()).mean() == pytest.approx(
        compute_event_rate(predictions), abs=0.01
    )


def test_single_patient_centre_does_not_change_other_censoring_weights():
    rows = simulate_design("censoring_by_centre", 3)[0].follow_up
    single_patient = pd.DataFrame({"time": [1.0], "censored": True, "competing": False, "stratum": 0})
    weights = compute_censoring_weights(pd.concat([rows, single_patient], ignore_index=True))
    assert weights.sum() == pytest.approx(len(rows) + 1) and weights[:-1] == pytest.approx(
        compute_censoring_weights(rows), rel=0.002
    )
