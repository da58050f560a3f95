"""Every metric under delayed entry and sampling weights."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from follow_up_fixtures import make_rows, simulate_patients
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

import riskbook
from riskbook.errors import UserError
from riskbook.metrics.censoring import WeightEstimator, compute_censoring_weights, estimate_cumulative_incidence
from riskbook.metrics.hazards import CoxLikelihood
from riskbook.metrics.miscalibration import estimate_recalibration_size
from riskbook.metrics.scores import compute_auc, compute_event_rate
from riskbook.metrics.validation_size import compute_required_sizes
from riskbook.reporting.verdicts import assess_calibration, assess_risk_sets


def evaluate_table(table, **options):
    options = {"entry": table["entry"], "weights": table["weight"], "bootstraps": 100, "threshold": 0.3} | options
    follow_up = {"time": table["time"], "horizon": 5, "competing": table["status"] == 2}
    return riskbook.evaluate_predictions(table["status"] == 1, table["risk"], **follow_up, **options)


def compute_tables(result):
    tables = [result.compute_metrics(), result.compute_net_benefit([0.2, 0.4]), result.compute_threshold_metrics([0.3])]
    return [*tables, result.compute_risk_groups([0.3]), result.compute_centre_metrics()]


def make_small_rows(entry, time, status):
    return make_rows(
        pd.DataFrame({"entry": entry, "time": time, "status": status}).assign(a=0, b=0, c=0, weight=1, risk=0.3)
    )


def test_results_do_not_depend_on_the_scale_of_the_weights():
    table = simulate_patients(900, 1, entry=True, weights=True, competing=True)
    results = (evaluate_table(table, weights=scale * table["weight"], centre=table.index % 2) for scale in (1, 1e-4))
    for actual, expected in zip(*map(compute_tables, results), strict=True):
        pd.testing.assert_frame_equal(actual, expected, rtol=1e-5)
        assert actual.notna().all(axis=None)


def test_equal_weights_and_entry_at_zero_change_nothing():
    table = simulate_patients(300, 2, competing=True).assign(weight=0.7)
    results = (evaluate_table(table, centre=table.index % 2, **keys) for keys in ({}, {"entry": None, "weights": None}))
    for actual, expected in zip(*map(compute_tables, results), strict=True):
        pd.testing.assert_frame_equal(actual, expected, check_exact=True)


@pytest.mark.parametrize("is_binary", [False, True])
def test_integer_weights_give_the_estimates_of_replicated_rows(is_binary):
    def compute_estimates(table):
        if is_binary:
            options = {"weights": table["weight"], "bootstraps": 100, "threshold": 0.3}
            result = riskbook.evaluate_predictions(table["status"] == 1, table["risk"], **options)
        else:
            result = evaluate_table(table)
        return np.r_[
            result.compute_metrics()["estimate"],
            result.compute_net_benefit([0.2])[["the_model", "treat_all"]].iloc[0],
            result.compute_threshold_metrics([0.3])[["flagged", "ppv", "npv"]].iloc[0],
            result.compute_risk_groups([0.3])[["mean_risk", "observed"]].iloc[0],
            result.null_rows["risk"].iloc[0],
        ]

    table = simulate_patients(700, 3, entry=True, weights=True, competing=True)
    replicated = table.loc[table.index.repeat(table["weight"])].assign(weight=1).reset_index(drop=True)
    assert compute_estimates(table) == pytest.approx(compute_estimates(replicated), abs=1e-5)


def test_estimates_refer_to_the_population_at_time_zero():
    population = simulate_patients(60_000, 0, competing=True)
    risk, is_flagged = population["risk"], population["risk"] >= 0.3
    table = simulate_patients(60_000, 0, entry=True, weights=True, competing=True)
    result = evaluate_table(table, centre=table["b"])
    metrics, thresholds = result.compute_metrics()["estimate"], result.compute_threshold_metrics([0.3]).iloc[0]
    true_auc = compute_auc(np.repeat([1, 0], len(risk)), np.tile(risk, 2), np.r_[risk, 1 - risk])
    assert compute_event_rate(result.rows) == pytest.approx(risk.mean(), abs=0.01)
    assert metrics["auc"] == pytest.approx(true_auc, abs=0.015)
    assert metrics[["observed_over_expected", "slope"]].tolist() == pytest.approx([1, 1], abs=0.06)
    assert thresholds[["flagged", "ppv"]].tolist() == pytest.approx(
        [is_flagged.mean(), risk[is_flagged].mean()], abs=0.02
    )
    assert not assess_calibration(result).is_adverse


def test_influence_is_the_derivative_of_the_stratified_estimate():
    rows = make_rows(simulate_patients(900, 4, entry=True, weights=True, competing=True, step=0.5))
    estimator = WeightEstimator(rows.assign(stratum=(rows["risk"] > 0.3) * 1))
    weights = estimator.estimate_weights()[0]
    mean = np.average(rows["risk"], weights=weights)
    influence = estimator.compute_influence(weights * (rows["risk"].to_numpy() - mean) / weights.sum())
    for index in range(40):
        perturbed = estimator.estimate_weights(1 + 1e-6 * (rows.index == index))[0]
        assert (np.average(rows["risk"], weights=perturbed) - mean) / 1e-6 == pytest.approx(influence[index], abs=1e-7)


def test_baseline_residuals_are_the_derivative_of_the_log_baseline_hazard():
    table = simulate_patients(300, 5, entry=True, weights=True)
    rows, linear = make_rows(table), 0.7 * table["a"].to_numpy()
    likelihood = CoxLikelihood(rows)
    residuals, hazard = likelihood.compute_baseline_residuals(linear, 3), likelihood.compute_baseline_hazard(linear, 3)
    for index in range(20):
        perturbed = CoxLikelihood(rows.assign(sampling_weight=table["weight"] * (1 + 1e-6 * (rows.index == index))))
        change = np.log(perturbed.compute_baseline_hazard(linear, 3) / hazard)
        assert change / 1e-6 == pytest.approx(residuals[index], abs=1e-6)
    assert likelihood.compute_baseline_uncertainty(linear[:, None], linear, 3)[0] == pytest.approx(
        residuals @ residuals
    )


def test_an_event_in_a_risk_set_of_one_does_not_end_the_curve():
    rows = make_small_rows([0] + [2] * 20, [1] + [3] * 5 + [6] * 15, [1] * 6 + [0] * 15)
    assert compute_event_rate(rows) == pytest.approx(1 - 4 / 5 * 15 / 20)
    assert (rows["weight"] > 0).all()


def test_the_curve_continues_after_an_empty_risk_set():
    rows = make_small_rows([0] * 10 + [3] * 10 + [5], [1] + [2] * 9 + [4] + [6] * 10, [1] + [0] * 9 + [1] + [0] * 10)
    curve = estimate_cumulative_incidence(rows, np.array([0, 1, 2.5, 5]))
    assert curve["incidence"].tolist() == pytest.approx([0, 0.1, 0.1, 0.19])
    assert curve["at_risk"].tolist() == [10, 10, 0, 9]


def test_a_patient_who_enters_after_the_horizon_is_not_follow_up_to_it():
    assert not make_small_rows([0, 0, 5], [1, 2, 7], [1, 0, 0])["weight"].any()


@given(
    st.lists(
        st.tuples(st.integers(0, 5), st.integers(1, 4), st.integers(0, 2), st.integers(1, 9)), min_size=1, max_size=30
    )
)
def test_weights_are_finite_and_sum_to_the_row_count_or_zero(patients):
    entry, duration, status, weight = np.transpose(patients)
    rows = make_small_rows(entry * 1.0, entry + duration * 1.0, status).assign(sampling_weight=weight / 7)
    weights = compute_censoring_weights(rows)
    assert (weights >= 0).all()
    assert weights.sum() == pytest.approx(len(rows) * weights.any())
    assert np.isfinite(CoxLikelihood(rows).compute_residuals(weight / 3)).all()


def test_small_early_risk_sets_are_reported():
    table = simulate_patients(600, 6, entry=True)
    assert not assess_risk_sets(evaluate_table(table))
    finding = assess_risk_sets(evaluate_table(table[table["entry"] > 1]))
    assert finding.is_limitation and "fewer than 10 patients were at risk" in str(finding)


def test_the_incidence_figure_names_the_competing_event():
    result = replace(evaluate_table(simulate_patients(400, 6, entry=True, competing=True)), competing_name="Death")
    assert result.plot_cumulative_incidence().axes[0].get_title("left") == "With “Death” as a competing event"


def test_sizes_allow_for_oversampled_cases():
    table = simulate_patients(1500, 7, weights=True)
    rows, full_rows = make_rows(table), make_rows(simulate_patients(1500, 7))
    assert len(rows) * 0.5 < estimate_recalibration_size(rows) < estimate_recalibration_size(full_rows)
    slope = evaluate_table(table).compute_metrics().loc["slope"]
    sizes = compute_required_sizes(rows, {"slope": (slope["high"] - slope["low"]) / 2, "auc": 0.1})
    assert sizes["slope"] == pytest.approx(4 * len(rows), abs=1)


@pytest.mark.parametrize("keys", [{}, {"time": "time", "horizon": 5, "entry": "entry"}])
def test_a_classifier_is_fitted_with_the_weights(keys):
    table = simulate_patients(2000, 8, entry=bool(keys), weights=True)
    options = {"predictors": ["a", "b", "c"], "repeats": "none", "settings": {"bootstraps": 100}}
    cohort = riskbook.load_cohort(table, outcome="status", event=1, weights="weight", **options, **keys)
    result = riskbook.cross_validate_risk(LogisticRegression(), cohort, cv=2)
    observed_risk = result.compute_observed_risk()["estimate"]
    assert result.compute_metrics().loc["observed_over_expected", "estimate"] == pytest.approx(1, abs=0.03)
    assert result.null_rows["risk"].mean() == pytest.approx(observed_risk, abs=0.01)
    assert abs(observed_risk - cohort.outcome.mean()) > 0.05
    assert not result.is_case_control


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": [1, 0, 1, 1]}, "positive and finite"),
        ({"weights": [1, np.inf, 1, 1]}, "positive and finite"),
        ({"weights": [1, None, 1, 1]}, "`weights` is missing"),
        ({"weights": [1, 2, 1, 1], "prevalence": 0.1}, "both correct"),
        ({"entry": [0, 0, 0, 0]}, "require both"),
        ({"entry": [0, 2, 0, 0], "time": [1, 2, 3, 4], "horizon": 3}, "not below `time`, in 1 of 4"),
        ({"entry": [0, -1, 0, 0], "time": [1, 2, 3, 4], "horizon": 3}, "negative"),
    ],
)
def test_invalid_entry_or_weights_raise(options, message):
    with pytest.raises(UserError, match=message):
        riskbook.evaluate_predictions([1, 0, 1, 0], [0.6, 0.2, 0.7, 0.3], **options)
