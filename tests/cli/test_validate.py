import json
import re
from dataclasses import replace
from types import SimpleNamespace

import jupytext
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from riskbook.cli.predict import predict_to_file
from riskbook.cli.status import print_status
from riskbook.cli.validate import run_validation
from riskbook.errors import UserError
from riskbook.model_selection.external_validation import read_external_cohort
from riskbook.model_selection.outcome_checks import check_outcome_coding

pytestmark = pytest.mark.slow


def read_paper_without_code(output_directory):
    return re.sub(r"(?s)<details.*?</details>", "", (output_directory / "paper.html").read_text())


def write_smoke_study(table_path, update="null"):
    study_path = table_path.with_suffix(".yaml")
    study_path.write_text(f"data: {table_path.name}\nsettings: {{budget: smoke, update: {update}}}\n")
    return study_path


@pytest.fixture(scope="module")
def validation(stored_model_project, tmp_path_factory):
    """One validation on a cohort with older patients and half the non-events, in which the model underpredicts."""
    directory, table = tmp_path_factory.mktemp("external"), stored_model_project.draw(2000, 2)
    table = table[(table["outcome"] == "yes") | (table.index % 2 == 0)].assign(age=lambda rows: rows["age"] + 8)
    table.to_csv(directory / "external.csv", index=False)
    study_path = write_smoke_study(directory / "external.csv", update="recalibration")
    run_validation(stored_model_project.run, study_path, directory / "report")
    return SimpleNamespace(
        directory=directory,
        data_path=directory / "external.csv",
        study_path=study_path,
        output_directory=directory / "report",
        is_event=table["outcome"] == "yes",
    )


def test_report_evaluates_the_same_risks_as_predict(stored_model_project, validation, tmp_path):
    predict_to_file(stored_model_project.run, validation.data_path, tmp_path / "risks.csv")
    summary = json.loads((validation.output_directory / "summary.json").read_text())
    expected = roc_auc_score(validation.is_event, pd.read_csv(tmp_path / "risks.csv")["risk"])
    assert summary["performance"]["auc"]["estimate"] == pytest.approx(expected, abs=1e-6) and not summary["warnings"]
    paper = read_paper_without_code(validation.output_directory)
    assert "too low on average" in paper and "worth adopting" in paper and "standard deviations: " in paper
    assert "&lt;b&gt;east" in paper and "<b>east" not in paper
    standardised_differences = pd.read_csv(validation.output_directory / "tables" / "case_mix.csv").set_index(
        "predictor"
    )["standardised_difference"]
    assert standardised_differences["age"] > 0.5 and abs(standardised_differences["dose"]) < 0.25


def test_recalibrated_model_has_correct_mean_risk_and_coverage(validation, tmp_path):
    predict_to_file(validation.output_directory, validation.data_path, tmp_path / "risks.csv")
    result, events = pd.read_csv(tmp_path / "risks.csv"), validation.is_event.to_numpy()
    assert result["risk"].mean() == pytest.approx(events.mean(), abs=0.003)
    assert 0.9 <= result["prediction_set"][events].isin(["event", "uncertain"]).mean() < 0.92


def test_published_files_contain_no_ids_or_paths(validation, hash_published_files):
    for name in hash_published_files(validation.output_directory):
        assert not any(
            private_text in (validation.output_directory / name).read_bytes()
            for private_text in (b"MARKER", bytes(validation.directory))
        )
    assert "MARKER" in (validation.output_directory / "private" / "tables" / "predictions.csv").read_text()


def test_rerun_is_cached_and_notebook_reruns_interactively(
    stored_model_project, validation, hash_published_files, capsys, monkeypatch
):
    initial_hashes = hash_published_files(validation.output_directory)
    run_validation(stored_model_project.run, validation.study_path, validation.output_directory)
    print_status(validation.output_directory)
    assert "[1/" not in (stdout := capsys.readouterr().out) and stdout.count(" fresh") == 5
    monkeypatch.chdir(validation.output_directory / "notebooks")
    cells = jupytext.read("02_performance.ipynb").cells
    exec("\n".join(cell.source for cell in cells if cell.cell_type == "code"), {})
    rerun_table = validation.output_directory / "private" / "scratch" / "tables" / "performance.csv"
    assert rerun_table.read_bytes() == (validation.output_directory / "tables" / "performance.csv").read_bytes()
    assert hash_published_files(validation.output_directory) == initial_hashes


def test_different_outcome_coding_requires_a_study_file(stored_model_project, tmp_path):
    table = stored_model_project.draw(200, 3).drop(columns="patient")
    table.assign(outcome=np.where(table["outcome"] == "yes", 1, 2)).to_csv(tmp_path / "other.csv", index=False)
    with pytest.raises(UserError, match=r"(?s)No row has the event.*a study file in place"):
        run_validation(stored_model_project.run, tmp_path / "other.csv", tmp_path / "out")
    assert not (tmp_path / "out").exists()
    (tmp_path / "other.yaml").write_text("data: other.csv\noutcome: outcome\nevent: 1\npredictors: all\n")
    assert list(read_external_cohort(tmp_path / "other.yaml", stored_model_project.model, {}).sample.y) == list(
        table["outcome"] == "yes"
    )


def test_subgroups_use_the_study_labels_and_units(stored_model_project, validation, tmp_path):
    (tmp_path / "other.yaml").write_text(
        f"data: {validation.data_path}\noutcome: outcome\nevent: yes\npredictors: all\nsubgroups: ['=site', age]\n"
        "labels: {'=site': {name: Site, levels: {north: Hills, south: Hills}}, age: {name: Age, unit: years}}\n"
    )
    subgroups = read_external_cohort(tmp_path / "other.yaml", stored_model_project.model, {}).subgroups
    assert list(subgroups) == ["Site", "Age (years)"]
    assert list(subgroups["Site"].cat.categories) == ["<b>east</b>", "Hills"] and not subgroups["Site"].hasnans


def test_too_few_events_or_occupied_output_directory_raises(stored_model_project, validation, tmp_path):
    stored_model_project.draw(30, 4).to_csv(tmp_path / "few.csv", index=False)
    with pytest.raises(UserError, match="at least 9 of each"):
        run_validation(stored_model_project.run, tmp_path / "few.csv", tmp_path / "out")
    with pytest.raises(UserError, match="another validation"):
        run_validation(stored_model_project.run, tmp_path / "few.csv", validation.output_directory)
    (tmp_path / "paper.html").write_text("mine")
    with pytest.raises(UserError, match="was not made by this run"):
        run_validation(stored_model_project.run, validation.data_path, tmp_path)
    assert (tmp_path / "paper.html").read_text() == "mine" and not (tmp_path / "tables").exists()


def test_reversed_outcome_raises_until_event_is_specified(stored_model_project, tmp_path):
    table = stored_model_project.draw(400, 5)
    table.assign(outcome=np.where(table["outcome"] == "yes", "no", "yes")).to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(
        UserError, match=r"(?s)'outcome' is probably coded the other way round.*--accept outcome.*event:"
    ):
        run_validation(stored_model_project.run, tmp_path / "t.csv", tmp_path / "out")
    assert not (tmp_path / "out").exists()
    (tmp_path / "t.yaml").write_text("data: t.csv\nevent: no\n")
    assert list(read_external_cohort(tmp_path / "t.yaml", stored_model_project.model, {}).sample.y) == list(
        table["outcome"] == "yes"
    )


def test_reversed_outcome_check_has_low_false_positive_rate(stored_model_project, validation, generator):
    cohort, error_count = read_external_cohort(validation.data_path, stored_model_project.model, {}), 0
    for _ in range(300):
        shuffled = replace(cohort.sample, y=generator.permutation(cohort.sample.y))
        try:
            check_outcome_coding(stored_model_project.model, replace(cohort, sample=shuffled))
        except UserError:
            error_count += 1
    assert error_count <= 15


def test_many_missing_outcomes_disable_recalibration(stored_model_project, tmp_path):
    table = stored_model_project.draw(900, 6)
    table["outcome"] = table["outcome"].mask((table["outcome"] == "no") & (table.index % 2 == 0))
    table["=site"] = table["=site"].mask(table.index % 400 == 1, "MARKER-RARE")
    table.to_csv(tmp_path / "t.csv", index=False)
    run_validation(stored_model_project.run, write_smoke_study(tmp_path / "t.csv"), tmp_path / "out")
    paper = read_paper_without_code(tmp_path / "out")
    assert "too low on average" in paper and "worth adopting" not in paper and "To adopt" not in paper
    assert (
        "no recalibration is recommended" in json.loads((tmp_path / "out" / "summary.json").read_text())["warnings"][0]
    )
    assert "MARKER" not in paper and "(rare level 1)" in paper
    with pytest.raises(UserError, match="stored no updated risk model"):
        predict_to_file(tmp_path / "out", tmp_path / "t.csv", tmp_path / "risks.csv")
