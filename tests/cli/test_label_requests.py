"""The outcome's name, the population, units and codes: what `init` drafts, `check` requests and a paper highlights."""

import re

import pytest
import yaml

from riskbook.cli.check import format_label_request
from riskbook.cli.init import draft_study_file
from riskbook.cohort.missing_labels import format_competing_event_name, format_event_rule, format_outcome_name
from riskbook.config.study import load_study
from riskbook.datasets.loading import load_cohort
from riskbook.errors import UserError

PLACEHOLDER = "[Author: name of the outcome]"


@pytest.mark.parametrize(
    "keys, expected",
    [
        ({}, PLACEHOLDER),
        ({"labels": "{y: Relapse}"}, "Relapse"),
        ({"labels": "{y: {levels: {1: relapse}}}"}, "relapse"),
        ({"labels": "{y: Relapse}", "event": 0}, PLACEHOLDER),
        ({"labels": "{y: Stenosis}", "event": "{above: 0}"}, PLACEHOLDER),
        ({"labels": "{y: {levels: {event: coronary stenosis}}}", "event": "{above: 0}"}, "coronary stenosis"),
        ({"labels": "{y: {name: Growth, unit: mm}}", "event": "{above: 0}"}, "Growth (mm) above 0"),
    ],
)
def test_an_outcome_without_a_name_gets_a_placeholder(study_directory, patients, keys, expected):
    cohort = study_directory.load_cohort(patients, **keys)
    assert format_outcome_name(cohort) == expected
    assert ("NAME OF THE EVENT" in format_label_request(cohort)) == (expected == PLACEHOLDER)
    assert "[Author" not in " ".join([cohort.predicts, *cohort.class_names])


def test_the_requested_lines_complete_the_study(study_directory, patients):
    patients["sex"] = patients.index % 2
    cohort = study_directory.load_cohort(patients, event=1, labels="{age: Age, size: Size (cm)}")
    request = format_label_request(cohort)
    keys = yaml.safe_load(request[request.index("    reporting:") :])
    assert keys["labels"] == {
        "y": {"levels": {1: "NAME OF THE EVENT"}},
        "age": {"name": "Age", "unit": "UNIT"},
        "sex": {"levels": {0: "MEANING", 1: "MEANING"}},
    }
    with pytest.raises(UserError, match="`labels` still has the template UNIT for 'age'"):
        study_directory.load_cohort(patients, labels="{age: {unit: UNIT}}")
    labels = "{y: {levels: {1: relapse}}, age: {unit: years}, size: Size (cm), sex: {levels: {0: female, 1: male}}}"
    assert (
        format_label_request(study_directory.load_cohort(patients, labels=labels, reporting="{population: Adults}"))
        == ""
    )


def test_the_drafted_templates_complete_the_study(tmp_path, patients):
    patients.to_csv(tmp_path / "cohort.csv", index=False)
    draft_study_file(tmp_path / "cohort.csv", "y", None)
    path = tmp_path / "study.yaml"
    draft = re.sub(r"# (labels:|reporting:|(?:y|age|size): \{(?:levels|name))", r"\1", path.read_text())
    for template, text in {"NAME OF THE EVENT": "relapse", "name: NAME, ": "", "UNIT": "u", "WHO THE": "the"}.items():
        draft = draft.replace(template, text)
    path.write_text(draft)
    cohort = load_cohort(load_study(path))
    assert format_outcome_name(cohort) == "relapse" and format_label_request(cohort) == ""


def test_a_coded_competing_event_is_requested(study_directory, patients):
    table = patients.assign(y=patients["y"].mask(patients.index % 7 == 0, 2), years=1 + patients.index % 9)
    keys = {"book": "model", "time": "years", "horizon": 5, "event": 1, "competing": 2}
    cohort = study_directory.load_cohort(table, **keys)
    assert format_outcome_name(cohort) == f"{PLACEHOLDER} within 5 years" and format_event_rule(cohort) == "y"
    assert format_competing_event_name(cohort) == "[Author: name of the competing event]"
    assert "y: {levels: {1: NAME OF THE EVENT, 2: MEANING}}" in format_label_request(cohort)
    cohort = study_directory.load_cohort(table, **keys, labels="{y: {levels: {1: relapse, 2: death}}}")
    assert (format_outcome_name(cohort), format_competing_event_name(cohort)) == ("relapse within 5 years", "death")
