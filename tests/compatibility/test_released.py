"""Files that release 0.2.0 stored still load, and give the same results."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from riskbook.cli.predict import predict_to_file
from riskbook.cli.status import print_status
from riskbook.cli.validate import run_validation
from riskbook.config.study import load_study

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def fixture_directory(tmp_path_factory):
    fixture_directory = shutil.copytree(
        Path(__file__).with_name("stored_by_0_2_0"), tmp_path_factory.mktemp("released") / "home"
    )
    for name in ("run", "validation"):
        shutil.copytree(fixture_directory / f"{name}_private", fixture_directory / name / "private")
    shutil.copy(
        fixture_directory / "run/private/model/risk_model.rows.json", fixture_directory / "validation/private/model"
    )
    manifest_path = fixture_directory / "validation/private/validation.json"
    manifest_path.write_text(manifest_path.read_text().replace("HOME", fixture_directory.as_posix()))
    return fixture_directory


@pytest.mark.parametrize(
    ("directory_name", "name", "stored"),
    [
        ("run", "risk_model", "risks.csv"),
        ("run", "ccirm", "ccirm_risks.csv"),
        ("validation", "risk_model", "recalibrated.csv"),
    ],
)
def test_a_model_gives_the_same_risks(fixture_directory, tmp_path, directory_name, name, stored):
    predict_to_file(fixture_directory / directory_name, fixture_directory / "elsewhere.csv", tmp_path / "now.csv", name)
    actual, expected = pd.read_csv(tmp_path / "now.csv"), pd.read_csv(fixture_directory / stored)
    np.testing.assert_allclose(actual["risk"], expected["risk"], atol=1e-6)
    assert list(actual) == list(expected) and list(actual["prediction_set"]) == list(expected["prediction_set"])


def test_validation_rerun_gives_the_same_metrics_and_no_stale_warning(fixture_directory, tmp_path):
    out = shutil.copytree(fixture_directory / "validation", tmp_path / "validation")
    shutil.copy(fixture_directory / "validation_summary.json", out / "summary.json")
    run_validation(fixture_directory / "run", fixture_directory / "elsewhere.csv", out)
    assert not list(out.rglob("*.rows.json")) and not (out / "private" / "validation.json").exists()
    predict_to_file(out, fixture_directory / "elsewhere.csv", tmp_path / "now.csv")
    # That release stored a recalibration whatever it recommended.
    assert pd.read_csv(out / "tables" / "tripod_ai.csv")["report"].str.startswith("No update is recommended").any()
    np.testing.assert_allclose(
        pd.read_csv(tmp_path / "now.csv")["risk"], pd.read_csv(fixture_directory / "risks.csv")["risk"], atol=1e-6
    )
    actual, expected = (
        json.loads(path.read_text()) for path in (out / "summary.json", fixture_directory / "validation_summary.json")
    )
    assert actual["model"] == expected["model"]
    assert all(
        actual["performance"][name]["estimate"] == pytest.approx(expected["performance"][name]["estimate"], abs=1e-6)
        for name in expected["performance"]
    )
    assert len(actual["warnings"]) == 1 and "smoke run" in actual["warnings"][0]


def test_run_directory_matches_its_study_fingerprint(fixture_directory, capsys):
    manifest = json.loads((fixture_directory / "run/private/run.json").read_text())
    assert load_study(fixture_directory / "study.yaml").compute_fingerprint() == manifest["study_fingerprint"]
    print_status(fixture_directory / "run")
    assert "Last run at the smoke budget" in capsys.readouterr().out


def test_run_directory_reruns(fixture_directory, tmp_path, riskbook):
    fixture_directory = shutil.copytree(fixture_directory, tmp_path / "moved")
    arguments = ["run", fixture_directory, "--out", fixture_directory / "run", "--budget", "smoke", "--only", "12"]
    # The changelog's step for an NA among abbreviations.
    step = "missing: {region: [NA]}"
    assert step in riskbook(*arguments).err
    (fixture_directory / "study.yaml").write_text((fixture_directory / "study.yaml").read_text() + step)
    command = riskbook(*arguments).assert_success()
    assert command.executed_chapters == ["01", "02", "12"]
    assert not list((fixture_directory / "run/private/model").glob("risk_model.rows.*"))
    assert json.loads((fixture_directory / "run/private/model/risk_model.json").read_text())["format"] == 3
