"""Net benefit and classification metrics under censoring."""

import numpy as np
import pandas as pd
import pytest

from riskbook.cohort.follow_up import FollowUp, Horizon
from riskbook.metrics.censoring import assign_censoring_weights
from riskbook.metrics.intervals import Bootstrap, Scores
from riskbook.metrics.performance import compute_decision_curves
from riskbook.metrics.survival_simulation import compute_pseudo_values
from riskbook.reporting import verdicts
from riskbook.reporting.formatting import format_decision_curves

BOOTSTRAP = Bootstrap(200, 0)


def build_rows(time, status, risk):
    """`status` is 0 for censoring, 1 for the event and 2 for a competing event. The horizon is 5."""
    follow_up = FollowUp(np.asarray(time, dtype=float), np.equal(status, 1), np.equal(status, 2), Horizon(5))
    rows = follow_up.truncate_to_horizon().assign(outcome=follow_up.outcome, risk=risk)
    return assign_censoring_weights(rows.assign(row=rows.index, patient=rows.index))


@pytest.fixture
def tied_rows():
    index = np.arange(120)
    risk, time = (index * 37 % 120 + 0.5) / 120, 1 + index * 7 % 9
    status = np.where(time > 5, 0, np.take([0, 1, 2, 1, 0, 0, 1], index % 7))
    status[(risk > 0.6) & (index % 4 == 0) & (time < 5)] = 1
    return build_rows(time, status, risk)


@pytest.mark.parametrize(
    ("threshold", "expected"),
    [
        (0.2, [0.11581531, 0.31581531, 0.80701754]),
        (0.5, [-0.20630161, 0.29369839, 0.70733084]),
        (0.7, [-0.37328947, 0.32671053, 0.72324206]),
    ],
)
def test_net_benefit_and_predictive_values_match_survfit(tied_rows, threshold, expected):
    """The expected values come from R's `survfit`, fitted on each side of `threshold`."""
    net_benefit = compute_decision_curves({"model": tied_rows}, BOOTSTRAP, np.array([threshold]))["model"].item()
    metrics = Scores({"": tied_rows.assign(threshold=threshold)}, BOOTSTRAP).summarize(["precision", "npv"]).iloc[0]
    assert [net_benefit, metrics["precision"], metrics["npv"]] == pytest.approx(expected, abs=1e-7)


def test_pseudo_values_match_the_survival_package(tied_rows):
    expected = [0.259395070, -0.047611616, -0.047611616, 1.153847703, 0.214737717]
    assert compute_pseudo_values(tied_rows)[:5] == pytest.approx(expected, abs=1e-8)


def test_the_rotterdam_model_matches_dcurves_in_gbsg(real_cohorts):
    table = pd.read_csv(real_cohorts / "gbsg.csv")
    nodes = table["nodes"].clip(upper=19)
    spline = (nodes**3 - 9 / 8 * (nodes - 1).clip(lower=0) ** 3 + (nodes - 9).clip(lower=0) ** 3 / 8) / 81
    size = table["size"].map({"<=20": 0, "20-50": 0.34184, ">50": 0.57355})
    linear = size + 0.30397 * nodes - 0.81117 * spline + 0.36171 * (table["grade"] == 3)
    rows = build_rows(table["years"], table["recurred_or_died"].to_numpy(), 1 - 0.8038 ** np.exp(linear))
    curves = compute_decision_curves({"model": rows}, BOOTSTRAP, np.array([0.4, 0.5, 0.6, 0.7]))
    assert list(curves["model"].round(3)) == [0.189, 0.132, 0.065, 0.041]


@pytest.mark.parametrize("centre_count", [0, 3])
def test_the_cut_off_metrics_agree_with_the_decision_curve(followed, centre_count):
    sample, risk = followed(900, 1, competing=0.05)
    rows = sample.to_predictions_frame().assign(risk=risk, threshold=0.4)
    centre = rows["row"] % max(centre_count, 1)
    rows = assign_censoring_weights(rows.assign(centre=centre, stratum=centre)) if centre_count else rows
    metrics = Scores({"": rows}, BOOTSTRAP).summarize(["flagged", "precision", "npv", "sensitivity"]).iloc[0]
    true_positives = metrics["flagged"] * metrics["precision"]
    false_negatives = (1 - metrics["flagged"]) * (1 - metrics["npv"])
    expected = true_positives - (metrics["flagged"] - true_positives) * 0.4 / 0.6
    assert compute_decision_curves({"model": rows}, BOOTSTRAP, np.array([0.4]))["model"].item() == pytest.approx(
        expected
    )
    assert metrics["sensitivity"] == pytest.approx(true_positives / (true_positives + false_negatives))


@pytest.mark.parametrize("statuses", [[1, 0, 0], [0, 0, 1], [0, 0, 2]])
def test_a_subset_without_follow_up_to_the_horizon_has_no_estimate(statuses):
    rows = build_rows([6] * 20 + [1, 2, 3, 1], [0] * 20 + [*statuses, 1], [0.2] * 20 + [0.6] * 3 + [0.8])
    curves = compute_decision_curves({"model": rows}, BOOTSTRAP, np.array([0.1, 0.5, 0.7, 0.9]))
    assert curves.filter(regex="model|gain").isna().sum(axis=1).tolist() == [0, 6, 0, 0]
    assert curves["model"].tolist()[2:] == pytest.approx([1 / 24, 0])
    assert (
        "not estimable at 50%" in str(verdicts.assess_net_benefit(curves))
        and verdicts.assess_benefit_at_threshold(curves, 0.5).is_adverse
    )
    assert "nan" not in format_decision_curves(curves).to_string()
    metrics = Scores({"": rows.assign(threshold=0.5)}, BOOTSTRAP).summarize_group(
        "", ["precision", "sensitivity", "npv"]
    )
    assert metrics.isna().sum(axis=1).tolist() == [3, 3, 0]


@pytest.mark.slow
def test_net_benefit_intervals_cover_the_true_value(followed):
    def compute_curves(patient_count, seed, censoring, resample_count):
        sample, risk = followed(patient_count, seed, 0.05, censoring)
        rows = sample.to_predictions_frame().assign(risk=risk)
        return compute_decision_curves({"model": rows}, Bootstrap(resample_count, seed), np.array([0.2, 0.35, 0.5]))

    expected = compute_curves(200_000, 0, 0, 2)["model"]
    curves = (compute_curves(600, seed, 0.15, 200) for seed in range(1, 101))
    assert np.mean([expected.between(curve["model_low"], curve["model_high"]) for curve in curves]) > 0.92
