"""The text on miscalibrated centres, net benefit, follow-up and case mix."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import riskbook
from riskbook import reporting
from riskbook.cohort.schema import Schema
from riskbook.config.study import Label
from riskbook.reporting.findings import Finding
from riskbook.reporting.page import Page


@pytest.fixture
def page(tmp_path):
    return Page(tmp_path, "", simulated=False, svg=False, show=None)


def evaluate_centres(shifts, seed=1):
    """Evaluate risks in centres A to D, whose true log odds are the predicted ones plus `shifts`."""
    generator, index = np.random.default_rng(seed), np.arange(1600) % 4
    log_odds = generator.normal(0, 1.6, len(index))
    outcome = generator.random(len(index)) < expit(log_odds + np.take(shifts, index))
    result = riskbook.evaluate_predictions(outcome * 1, expit(log_odds), centre=np.take(list("ABCD"), index))
    return replace(result, resamples=60)


@pytest.mark.parametrize("shifts", [(0, 0, 0, 0), (-1.5, 0, 0, 3)])
def test_conclusion_names_only_the_centres_with_true_miscalibration_or_harm(page, shifts):
    result = evaluate_centres(shifts)
    table = result.compute_centre_net_benefit(0.5)
    rows = result.rows.iloc[3::4]
    expected = ((rows["risk"] >= 0.5) * (2 * rows["outcome"] - 1)).mean()
    assert table.set_index("centre").loc["D", "the_model"] == pytest.approx(expected)
    findings = [
        *reporting.assess_performance(result),
        reporting.assess_net_benefit(result.compute_net_benefit()),
        reporting.assess_transportability(result.compute_centre_metrics(), result.compute_pooled_metrics()),
        reporting.assess_centre_net_benefit(table, 0.5),
    ]
    reporting.report_conclusion(page, result, findings)
    conclusion = page.stated.join_sentences("conclusion")
    assert ("overestimated in A, and underestimated in D, so local recalibration" in conclusion) == any(shifts)
    assert (f"below a default strategy's in D ({expected:.3f} against" in conclusion) == any(shifts)
    assert [axis.get_title() for axis in result.plot_centre_calibration().axes] == list("ABCD")


def test_net_benefit_text_separates_the_band_from_the_point_estimate():
    gain = np.array([0, 0.01, 0.05, 0.05, 0.01])
    curves = pd.DataFrame({"threshold": [0.1, 0.2, 0.3, 0.4, 0.5], "model": gain, "treat_all": 0.0, "gain": gain})
    curves = curves.assign(model_low=gain - 0.01, model_high=gain + 0.01, gain_low=gain - 0.02, gain_high=gain + 0.02)
    text = str(reporting.assess_net_benefit(curves, 0.3, is_illustrative=True))
    assert "thresholds of 30% to 40%" in text and "exceeded both at 20% to 50%" in text
    assert "At an illustrative 30%" in text


def test_follow_up_counts_sum_to_the_total_with_events_at_the_horizon(page):
    time, event = np.repeat([1, 2, 5, 9], [20, 10, 4, 66]), np.repeat([1, 0, 1, 0], [20, 10, 4, 66])
    result = riskbook.evaluate_predictions(event, np.linspace(0.6, 0.1, 100), time=time, horizon=5)
    reporting.report_follow_up(page, result, 9, result.compute_observed_risk())
    text = page.stated.join_sentences("results.follow_up")
    assert "24 of the 100" in text and "10 had been censored, and 66 were event-free" in text
    assert f"risk by then was {1 - 0.8 * 66 / 70:.1%}" in text


def test_weak_signal_with_a_wide_interval_is_reported_as_imprecise():
    details = {"status": "weak_signal", "intercept": None, "ratio": 1.0}
    finding = Finding("calibration", estimate=0.97, interval=(0.24, 1.69), details=details)
    assert finding.brief == "Calibration was imprecisely estimated (slope 0.97, 95% CI 0.24 to 1.69)."


def test_similar_period_hazard_ratios_are_not_reported_as_a_change():
    tests = pd.DataFrame({"p": [1e-4, 1e-4, 1e-4]}, index=["nodes", "size", "global"])
    ratios = pd.DataFrame({"term": ["nodes", "size"], "early": [2.51, 2.01], "late": [2.41, 1.35]})
    for period in ("early", "late"):
        ratios[f"{period}_low"], ratios[f"{period}_high"] = ratios[period] / 1.2, ratios[period] * 1.2
    text = str(reporting.assess_proportional_hazards(tests, ratios.assign(contrast="b against a", split_time=2)))
    assert "the effect of size changed with time" in text and "the ratios differed little: 2.51" in text


def test_case_mix_gives_the_percentage_of_each_labelled_level():
    X = pd.DataFrame({"grade": np.repeat([2.0, 3.0], [10, 30]), "treated": np.resize([0.0, 1.0], 40)})
    schema = Schema.from_frame(X, X[[]], np.arange(40) % 2, np.arange(40), str)
    labels = {"grade": Label(levels={"2": "low", "3": "high"}), "treated": Label(levels={"1": "yes"})}
    table = reporting.compare_case_mix(schema, X, labels)
    assert table[["level", "development"]].to_numpy().tolist() == [
        ["low", "25.0%"],
        ["high", "75.0%"],
        ["yes", "50.0%"],
    ]
