"""Findings as data, and the sections that report them."""

import pickle
from dataclasses import FrozenInstanceError, replace

import numpy as np
import pytest
from scipy.special import expit

import riskbook
from riskbook.reporting.centres import assess_transportability
from riskbook.reporting.findings import RENDERERS, Finding
from riskbook.reporting.page import Page
from riskbook.reporting.sections.conclusion import report_conclusion
from riskbook.reporting.sections.validation import report_performance
from riskbook.reporting.sentences import Estimate
from riskbook.reporting.statements import drop_intervals_to_fit
from riskbook.reporting.verdicts import assess_calibration, assess_net_benefit, assess_performance


def simulate_result(slope=1.0, centre_shift=0.0):
    """Evaluate risks in four centres. The true log odds are `slope` times the predicted, plus a shift by centre."""
    generator = np.random.default_rng(0)
    log_odds, centre = generator.normal(0, 2, 1200), np.arange(1200) % 4
    outcome = generator.random(1200) < expit(slope * log_odds + centre_shift * (centre - 1.5))
    result = riskbook.evaluate_predictions(outcome * 1, expit(log_odds), centre=centre)
    return replace(result, resamples=100)


def report_validation(result, directory):
    """Report `result` as the validation notebook does, and return the statements."""
    page = Page(directory, "", simulated=False, svg=False, show=None)
    heterogeneity = assess_transportability(result.compute_centre_metrics(), result.compute_pooled_metrics())
    performance, benefit = assess_performance(result), assess_net_benefit(result.compute_net_benefit())
    page.report_finding(heterogeneity)
    report_performance(page, result, performance)
    page.report_finding(benefit)
    report_conclusion(page, result, [heterogeneity, *performance, benefit])
    return page.stated


def test_finding_holds_its_values_and_is_immutable():
    result = simulate_result(slope=0.6)
    finding, slope = assess_calibration(result), result.compute_metrics().loc["slope"]
    assert (finding.kind, finding.direction, finding.population) == ("calibration", "lower", "cohort")
    assert finding.is_adverse
    assert [finding.estimate, *finding.interval] == pytest.approx(list(slope))
    assert pickle.loads(pickle.dumps(finding)) == finding
    with pytest.raises(FrozenInstanceError):
        finding.is_adverse = False


def test_text_is_rendered_from_the_values():
    finding = assess_calibration(simulate_result(slope=0.6))
    assert "a slope of 0.12 (95% CI 0.01 to 0.23)" in str(replace(finding, estimate=0.12, interval=(0.01, 0.23)))
    assert finding.brief == f"Its calibration slope of {finding.estimate:.2f} indicates overfitting."
    assert replace(finding, population="all_centres").brief.startswith("Over all centres, its calibration slope")


def test_report_finding_records_only_limitations_as_cautions(tmp_path):
    outputs = []
    page = Page(tmp_path, "", simulated=False, svg=False, show=lambda data, _: outputs.append(data["text/plain"]))
    adverse, favourable = (assess_calibration(simulate_result(slope)) for slope in (0.6, 1))
    page.report_finding(adverse, "A plain sentence.", Finding("threshold"), favourable, key="results")
    assert outputs == [f"{adverse} A plain sentence. {favourable}"] == [page.stated.join_sentences("results")]
    assert page.stated["cautions"] == [adverse.brief]


@pytest.mark.parametrize(
    ("effects", "expected_cautions", "expected_conclusion"),
    [
        ({}, [], "could inform decisions"),
        ({"slope": 0.6}, ["transportability", "calibration"], "indicates overfitting"),
        ({"centre_shift": 0.6}, ["transportability", "calibration"], "heterogeneity between centres"),
    ],
)
def test_rewording_findings_changes_no_decision(tmp_path, monkeypatch, effects, expected_cautions, expected_conclusion):
    result = simulate_result(**effects)
    original = report_validation(result, tmp_path)
    for kind, render in RENDERERS.items():
        monkeypatch.setitem(
            RENDERERS, kind, lambda finding, render=render: (f"<{finding.kind}>" * bool(render(finding)[0]), "")
        )
    reworded = report_validation(result, tmp_path)
    assert reworded["cautions"] == [f"<{kind}>" for kind in expected_cautions]
    assert reworded["conclusion"] == original["conclusion"]
    assert expected_conclusion in reworded.join_sentences("conclusion")
    assert {key: len(texts) for key, texts in reworded.items()} == {key: len(texts) for key, texts in original.items()}


def test_rewording_intervals_does_not_change_which_are_dropped(monkeypatch):
    def format_estimate(bounds, *_):
        return f"{bounds.estimate:g}" + ("" if np.isnan(bounds.low) else f" [{bounds.low:g}; {bounds.high:g}]")

    monkeypatch.setattr("riskbook.reporting.sentences.format_estimate", format_estimate)
    sections = {"Results": [t"{Estimate(value, value - 1, value + 1)}" for value in (1, 2, 3)]}
    assert drop_intervals_to_fit(sections, max_words=8) == {"Results": "1 [0; 2] 2 [1; 3] 3"}


def test_cached_tables_are_not_shared_with_the_caller():
    result = simulate_result()
    for compute_table in (result.compute_metrics, result.compute_centre_metrics, result.compute_net_benefit):
        table = compute_table()
        table.iloc[:, -1] = -9.0
        assert not compute_table().equals(table)
