from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.duration.survfunc import CumIncidenceRight

from riskbook.cohort.follow_up import FollowUp, Horizon
from riskbook.metrics import validation_size
from riskbook.metrics.calibration import estimate_calibration_line
from riskbook.metrics.censoring import compute_censoring_weights, estimate_cumulative_incidence
from riskbook.metrics.concordance import compute_harrell_c
from riskbook.metrics.hazards import CoxLikelihood, estimate_cox_slope, to_log_hazard
from riskbook.metrics.intervals import Bootstrap
from riskbook.metrics.performance import compute_decision_curves, compute_performance, compute_subgroup_metrics
from riskbook.metrics.scores import compute_auc
from riskbook.models import penalised
from riskbook.models.design import Design
from riskbook.models.sampling import Sample


def fit_unpenalised(sample):
    design = np.column_stack([np.ones(len(sample)), sample.X - sample.X.mean()])
    likelihood = CoxLikelihood(sample.to_predictions_frame())
    return penalised.fit_fixed_penalties(Design(design), likelihood, np.zeros(design.shape[1]))


def make_predictions(sample, risk):
    return sample.to_predictions_frame().assign(risk=risk, threshold=0.3)


@pytest.mark.parametrize("competing", [0, 0.1])
@pytest.mark.parametrize("whole", [False, True])
def test_the_weighted_rate_is_aalen_and_johansens(followed, competing, whole):
    sample, _ = followed(500, 1, competing, whole=whole)
    rows = sample.to_predictions_frame()
    reference = CumIncidenceRight(rows["time"], rows["outcome"] + 2 * rows["competing"])
    assert sample.event_rate == pytest.approx(reference.cinc[0][-1])
    assert estimate_cumulative_incidence(rows, reference.times)["incidence"].to_numpy() == pytest.approx(
        reference.cinc[0]
    )
    assert rows["weight"].sum() == pytest.approx(500)


def test_a_group_without_follow_up_to_the_horizon_has_no_estimate(followed):
    sample, risk = followed(600, 2)
    rows = make_predictions(sample, risk)
    last_lost = rows.loc[rows["censored"] & (rows["time"] < 3), "time"].max()
    group = pd.Series(np.where(rows["time"] <= last_lost, "early", "late"), dtype="category")
    table = compute_subgroup_metrics(rows, {"When": group}, Bootstrap(100, 0))
    assert list(table["auc"].isna()) == list(table["intercept"].isna()) == [True, False]
    assert compute_censoring_weights(rows.assign(stratum=group.cat.codes)).sum() == pytest.approx(len(rows))


def test_cox_regression_with_ties_agrees_with_statsmodels(followed):
    sample, risk = followed(400, 3, whole=True)
    rows, fit = make_predictions(sample, risk), fit_unpenalised(sample)
    reference = PHReg(rows["time"], sample.X, sample.y, ties="efron").fit()
    assert fit.coefficients[1:] == pytest.approx(reference.params, abs=1e-6)
    assert np.sqrt(np.diag(fit.covariance))[1:] == pytest.approx(reference.bse, rel=1e-3)
    slope = PHReg(rows["time"], to_log_hazard(risk), sample.y, ties="efron").fit()
    assert estimate_cox_slope(rows) == pytest.approx([slope.params[0], *slope.conf_int()[0]], abs=0.03)
    assert estimate_cox_slope(rows)[0] == pytest.approx(slope.params[0], abs=1e-5)


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 2), st.integers(0, 5)), min_size=2, max_size=25))
def test_harrells_c_counts_the_pairs(patients):
    time, status, risk = np.transpose(patients)
    rows = pd.DataFrame({"time": time * 1.0, "outcome": (status == 1) * 1, "competing": status == 2, "risk": risk})
    pairs = [
        np.sign(risk[i] - risk[j])
        for i in np.flatnonzero(status == 1)
        for j in range(len(rows))
        if status[j] == 2 or time[j] > time[i] or (time[j] == time[i] and status[j] == 0)
    ]
    expected = (1 + np.mean(pairs)) / 2 if pairs else np.nan
    assert compute_harrell_c(rows.assign(patient=rows.index, risk=rows["risk"] / 10, censored=False))[
        0
    ] == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize("competing", [0, 0.1])
def test_without_censoring_metrics_equal_the_binary_metrics(followed, competing):
    (sample, risk), bootstrap = followed(400, 4, competing, censoring=0), Bootstrap(200, 0)
    timed, plain = make_predictions(sample, risk), make_predictions(replace(sample, follow_up=None), risk)
    expected = compute_performance(plain, bootstrap)
    pd.testing.assert_frame_equal(compute_performance(timed, bootstrap).loc[expected.index], expected, rtol=1e-9)
    pd.testing.assert_frame_equal(*(compute_decision_curves({"": rows}, bootstrap) for rows in (timed, plain)))


@pytest.mark.slow
@pytest.mark.parametrize("competing", [0, 0.1])
def test_intervals_cover_the_true_values_under_censoring(followed, competing):
    everyone, risks = followed(200_000, 0, competing, censoring=0)
    truth = {
        "auc": compute_auc(everyone.y, risks),
        "brier": np.mean((risks - everyone.y) ** 2),
        "observed_over_expected": 1,
    }
    truth, held = pd.Series(truth | {"intercept": 0, "slope": 1}), []
    for seed in range(1, 61):
        bounds = compute_performance(make_predictions(*followed(500, seed, competing, 0.15)), Bootstrap(200, seed))
        held.append(truth.between(bounds["low"][truth.index], bounds["high"][truth.index]))
    assert (pd.DataFrame(held).mean() > 0.86).all() and np.mean(held) > 0.92


# From R: cmprsk's cuminc, and survival's finegray with coxph.
@pytest.mark.parametrize(
    ("name", "time", "status", "ends", "horizon", "rate", "coefficients"),
    [
        (
            "mgus",
            "months",
            "first_event",
            ("malignancy", "died"),
            120.5,
            0.06411948,
            {"age": 0.00302267, "mspike": 0.86779165},
        ),
        (
            "pbc",
            "days",
            "status",
            ("died", "transplant"),
            1826,
            0.29171483,
            {"age": 0.04386857, "bili": 0.13023219, "albumin": -1.2564118},
        ),
    ],
)
def test_competing_risks_agree_with_r(real_cohorts, name, time, status, ends, horizon, rate, coefficients):
    table = pd.read_csv(real_cohorts / f"{name}.csv").dropna(subset=list(coefficients), ignore_index=True)
    follow_up = FollowUp(
        table[time].to_numpy(float), *((table[status] == end).to_numpy() for end in ends), Horizon(horizon)
    )
    sample = Sample(
        table[list(coefficients)], follow_up.outcome, np.arange(len(table)), follow_up.truncate_to_horizon()
    )
    assert sample.event_rate == pytest.approx(rate, abs=1e-8)
    assert fit_unpenalised(sample).coefficients[1:] == pytest.approx(list(coefficients.values()), abs=1e-6)


def test_a_validations_size_is_that_of_pmvalsampsize(generator):
    assert validation_size.compute_size_for_oe_ratio(0.018, width=1) == 905
    assert validation_size.compute_size_for_auc(0.018, auc=0.8, width=0.1) == 4252
    risk = generator.beta(2, 5, 100_000)
    some = risk[: int(validation_size.compute_size_for_slope(risk, width=0.2))]
    rows = pd.DataFrame(
        {"risk": some, "outcome": (generator.random(len(some)) < some) * 1, "patient": range(len(some))}
    )
    slope = estimate_calibration_line(rows).loc["slope"]
    assert slope["high"] - slope["low"] == pytest.approx(0.2, rel=0.1)
