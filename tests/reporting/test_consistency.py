"""Over simulated scenarios, a paper's findings agree with each other, and each verdict in its abstract has an estimate."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import riskbook
from riskbook import reporting
from riskbook.metrics.calibration import fit_recalibration
from riskbook.metrics.intervals import Scores
from riskbook.number_format import format_interval, format_number, format_percent
from riskbook.reporting.findings import format_main_range
from riskbook.reporting.margins import RANGE_MARGINS, is_ratio_important
from riskbook.reporting.page import Page
from riskbook.reporting.sentences import Estimate
from riskbook.reporting.statements import Statements
from riskbook.reporting.verdicts import assess_update

# The patient count, the true log odds from the predicted ones and the group, and the expected calibration status.
# By chance, the calibrated sample has one interval that excludes its ideal value.
SCENARIOS = {
    "noise": (600, lambda linear, group: 0 * linear, "miscalibrated"),
    "calibrated": (1200, lambda linear, group: linear, "negligible"),
    "slightly_miscalibrated": (16000, lambda linear, group: 0.95 * linear - 0.11, "negligible"),
    "overestimated": (1200, lambda linear, group: linear - 1, "miscalibrated"),
    "overfitted": (1200, lambda linear, group: 0.65 * linear, "miscalibrated"),
    "one_bad_subgroup": (2000, lambda linear, group: np.where(group == 0, 0.1, 1) * linear, "miscalibrated"),
    "heterogeneous_centres": (1200, lambda linear, group: linear + 0.7 * (group - 1.5), None),
    "left_out_centres": (1200, lambda linear, group: linear + 0.7 * (group - 1.5), None),
    "small_subgroups": (200, lambda linear, group: linear, None),
}


@cache
def write_paper(scenario):
    """Report a scenario as the validation notebooks do."""
    count, compute_truth, _ = SCENARIOS[scenario]
    generator, group = np.random.default_rng(1), np.arange(count) % 4
    linear = generator.normal(0, 1.6, count)
    outcome = (generator.random(count) < expit(compute_truth(linear, group))) * 1
    result = riskbook.evaluate_predictions(outcome, expit(linear), centre=group if "centres" in scenario else None)
    result = replace(result, resamples=60)
    if scenario == "left_out_centres":
        result = replace(result, rows=result.rows.assign(centre=group), null_rows=result.null_rows.assign(centre=group))
    performance = reporting.assess_performance(result)
    findings = [*performance, reporting.assess_net_benefit(result.compute_net_benefit(), result.reference_threshold)]
    if "centres" in scenario:
        findings.append(
            reporting.assess_transportability(result.compute_centre_metrics(), result.compute_pooled_metrics())
        )
    if "subgroup" in scenario:
        result = replace(result, subgroups={"Site": pd.Series(group).astype("category")})
        findings.append(
            reporting.assess_subgroups(result.compute_subgroup_metrics(), None, performance[0].details["auc"])
        )
    page = Page(Path(), "", simulated=False, svg=False, show=None)  # no table or figure, so nothing is written
    reporting.report_performance(page, result, performance)
    reporting.report_conclusion(page, result, findings, is_external=True)
    risk = result.rows["risk"].to_numpy()
    recalibrated = result.rows.assign(risk=fit_recalibration(outcome, risk)(risk))
    scores = Scores({"as_stored": result.rows, "recalibrated": recalibrated}, result.bootstrap)
    findings.append(assess_update(scores, "recalibrated", "recalibration", performance[1], is_recommended=True))
    return SimpleNamespace(
        result=result,
        metrics=result.compute_metrics(),
        findings={finding.kind: finding for finding in findings},
        stated=page.stated,
        abstract=reporting.build_abstract(page.stated),
    )


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_findings_agree_with_each_other_and_with_the_table(scenario):
    paper = write_paper(scenario)
    calibration, update, null_model = (paper.findings[kind] for kind in ("calibration", "update", "null_model"))
    details = calibration.details
    assert details["status"] == (SCENARIOS[scenario][2] or details["status"])
    assert [calibration.estimate, *calibration.interval] == list(paper.metrics.loc["slope"])
    assert details["intercept"] == Estimate.from_bounds(paper.metrics.loc["intercept"])
    assert details["ratio"] == paper.metrics.loc["observed_over_expected", "estimate"]
    if details["status"] in ("calibrated", "negligible"):
        assert not (
            calibration.is_adverse or is_ratio_important(calibration.estimate) or is_ratio_important(details["ratio"])
        )
    if direction := dict(details["defects"]).get("intercept"):
        assert (direction == "lower") == (details["ratio"] < 1)
    if update.details["status"] == "adopt":
        assert update.direction == "lower" and calibration.is_adverse
    assert null_model.is_adverse == (scenario == "noise")
    assert (null_model.details["auc_direction"] == "higher") == (paper.metrics.loc["auc", "low"] > 0.5)
    assert bool(paper.findings["net_benefit"].details["better"]) != null_model.is_adverse
    if paper.result.is_pooled:
        centres = paper.findings["transportability"]
        assert [centres.estimate, *centres.interval] == list(paper.metrics.loc["auc"])


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_each_verdict_in_the_abstract_has_its_estimate(scenario):
    paper = write_paper(scenario)
    results, conclusions = paper.abstract["Results"], paper.abstract["Conclusions"]
    for metric in ("auc", "slope", "observed_over_expected"):
        assert str(Estimate.from_bounds(paper.metrics.loc[metric])) in results
    assert format_number(paper.metrics.loc["auc", "estimate"]) in conclusions
    null_model, calibration, benefit = (paper.findings[kind] for kind in ("null_model", "calibration", "net_benefit"))
    assert format_number(benefit.details["reference"]["model"].estimate, 3) in results
    if null_model.is_adverse:
        assert format_number(null_model.estimate, 3, signed=True) in conclusions
        return
    estimates = {"intercept": calibration.details["ratio"], "slope": calibration.estimate}
    for term in dict(calibration.details["defects"]) or estimates:
        assert format_number(estimates[term]) in conclusions
    assert format_main_range(benefit.details["better"]) in conclusions
    if centres := paper.findings.get("transportability"):
        assert centres.details["heterogeneous"] == ["observed_over_expected"]
        assert format_interval(*centres.details["ranges"]["observed_over_expected"]) in conclusions
    assert len(" ".join(paper.abstract.values()).split()) <= 350


@pytest.mark.parametrize(
    ("scenario", "expected"),
    [
        ("overestimated", "adopt"),
        ("overfitted", "adopt"),
        ("calibrated", "uncertain"),
        ("slightly_miscalibrated", "optional"),
    ],
)
def test_an_update_is_worth_adopting_only_if_its_gain_is_clear_and_needed(scenario, expected):
    finding = write_paper(scenario).findings["update"]
    assert finding.details["status"] == expected and format_number(finding.estimate, 3, signed=True)[:5] in str(finding)


def test_a_subgroups_defect_is_named_with_its_estimate():
    paper = write_paper("one_bad_subgroup")
    [(status, [level])] = paper.findings["subgroups"].details["defects"].items()
    assert (status, level["level"]) == ("lower_auc", "0") and format_number(level["auc"]) in paper.abstract["Results"]


def test_a_large_but_imprecise_difference_between_subgroups_is_reported():
    paper = write_paper("small_subgroups")
    finding, aucs = paper.findings["subgroups"], paper.result.compute_subgroup_metrics()["auc"]
    assert aucs.max() - aucs.min() > RANGE_MARGINS["auc"] and not finding.is_adverse
    assert (finding.details["ranges"][0]["metric"], finding.details["ranges"][0]["is_significant"]) == ("auc", False)
    assert format_number(aucs.min()) in str(finding) and format_number(aucs.max()) in str(finding)


def test_the_studys_question_opens_the_results_and_the_conclusions():
    questions = {"abstract.question": ["A result."], "conclusion.question": ["An answer."]}
    abstract = reporting.build_abstract(Statements(write_paper("calibrated").stated, questions))
    assert list(abstract) == ["Objective", "Methods", "Results", "Conclusions"]
    assert abstract["Results"].startswith("A result.") and abstract["Conclusions"].startswith("An answer.")


def test_subgroup_net_benefit_matches_its_definition():
    result = write_paper("small_subgroups").result
    table, rows, odds = result.compute_subgroup_net_benefit(0.2), result.rows, 0.2 / 0.8
    utility = rows["outcome"] - (1 - rows["outcome"]) * odds
    for column, is_treated in {"the_model": rows["risk"] >= 0.2, "treat_all": True}.items():
        assert list(table[column]) == pytest.approx(list((utility * is_treated).groupby(rows["row"] % 4).mean()))
    assert format_percent(result.reference_threshold) == "50%"


def test_risk_groups_do_not_depend_on_thresholds():
    result = write_paper("calibrated").result
    with_thresholds = replace(result, rows=result.rows.assign(threshold=0.3), threshold_range=(0.1, 0.2))
    pd.testing.assert_frame_equal(with_thresholds.compute_risk_groups(), result.compute_risk_groups())
    assert len(result.compute_risk_groups()) == 4
