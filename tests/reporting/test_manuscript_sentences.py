"""Manuscript sentences and table cells that depend on the cohort's centres, codes and follow-up."""

import numpy as np
import pandas as pd
import pytest

import riskbook
from riskbook.checks.audit import audit_cohort
from riskbook.checks.table_one import build_centre_table
from riskbook.plotting.participant_flow import plot_participant_flow
from riskbook.reporting.sections.cohort_audit import build_cohort_report
from riskbook.reporting.sections.conclusion import build_abstract
from riskbook.reporting.sections.equation import describe_points_cutoff
from riskbook.reporting.sections.missing_data import describe_absence_by_centre, describe_too_few_complete_cases
from riskbook.reporting.statements import Statements


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """Three centres of 100 patients. `scan` is recorded throughout centre A, and for two other patients."""
    generator, index = np.random.default_rng(0), np.arange(300)
    table = pd.DataFrame(
        {
            "id": index,
            "y": generator.integers(0, 2, 300),
            "site": np.repeat(["A", "B", "C"], 100),
            "scan": np.where(index < 102, generator.normal(size=300), np.nan),
            "lipid": np.where(index >= 280, 0, generator.normal(200, 20, 300)),
            "dose": np.where(index == 299, 73.25, generator.normal(50, 5, 300)),
            "grade": np.where(index % 3, 3, 2),
        }
    )
    directory = tmp_path_factory.mktemp("study")
    table.to_csv(directory / "data.csv", index=False)
    (directory / "study.yaml").write_text(
        "data: data.csv\nbook: model\noutcome: y\nevent: 1\nid: id\ncentre: site\n"
        "predictors: [scan, lipid, dose, grade]\nmissing: {lipid: [0], dose: [73.25]}\n"
        "labels: {scan: {name: Scan, unit: mm}, grade: {levels: {2: moderate, 3: poor}}}\n"
    )
    return riskbook.load_cohort(directory / "study.yaml")


def test_declared_codes_are_reported_without_private_values(cohort):
    assert cohort.changes == [
        "The value 0 was treated as missing for 'lipid' (n = 20).",
        "Values that the study declared were treated as missing for 'dose'.",
    ]


def test_complete_cases_in_one_centre_are_explained(cohort):
    text = describe_too_few_complete_cases(cohort, is_internal_external=True)
    assert "for 102 patients, including fewer than 5 patients outside A" in text
    assert "outside" not in describe_too_few_complete_cases(cohort, is_internal_external=False)


def test_predictor_that_centres_lack_is_reported_and_tabulated(cohort):
    [sentence] = describe_absence_by_centre(cohort, ["scan", "lipid", "grade"])
    assert sentence.startswith("Scan was almost always missing in 2 of 3 centres (B and C)")
    row = build_centre_table(cohort).set_index(["Predictor", "Level"]).sort_index().loc[("lipid", "missing")]
    assert (row["A (n = 100)"], row["C (n = 100)"]) == ("0 (0.0%)", "20 (20.0%)")


def test_two_valued_number_is_counted_as_binary(cohort):
    report = build_cohort_report(cohort, audit_cohort(cohort.study, cohort))
    assert report.text["predictors"][0] == "There were 4 candidate predictors: 3 continuous and 1 binary."
    grade = report.characteristics.query("Predictor == 'grade'")
    assert grade.iloc[:, 1:3].to_numpy().tolist() == [["moderate", "100 (33.3%)"], ["poor", "200 (66.7%)"]]


@pytest.mark.parametrize(
    ("threshold", "expected"),
    [
        (0.2, "A score of 2 points or more reaches the 20% threshold."),
        (0.5, "No score reaches the 50% threshold."),
        (None, ""),
    ],
)
def test_points_cutoff_is_the_lowest_total_that_reaches_the_threshold(threshold, expected):
    risks = pd.DataFrame({"total": range(4), "risk": [0.05, 0.1, 0.2, 0.4]})
    assert describe_points_cutoff(risks, threshold) == expected


def test_flow_diagram_counts_competing_events_separately():
    figure = plot_participant_flow([("Rows", 100)], {"Analysed": np.repeat([1, 2, 0, np.nan], [10, 20, 30, 40])})
    expected = "10 with the event, 20 with a competing event,\n30 event-free, 40 censored"
    assert any(expected in text.get_text() for text in figure.axes[0].texts)


@pytest.mark.parametrize(("word_count", "is_stated"), [(100, True), (338, False)])
def test_last_result_never_takes_the_abstract_over_its_limit(word_count, is_stated):
    sections = dict.fromkeys(["abstract.aim", "abstract.cohort", "abstract.methods", "conclusion"], ("Text.",))
    stated = Statements(sections | {"abstract.results": [" ".join(["word"] * word_count), "A further result."]})
    abstract = build_abstract(stated, population="adults")
    assert ("A further result." in abstract["Results"]) == is_stated
    assert sum(len(text.split()) + 1 for text in abstract.values()) <= 350
