"""Files that commit 1fa0121 stored still load, and give the same risks."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from riskbook.cli.validate import run_validation
from riskbook.models.equation import read_equation
from riskbook.reporting.export.calculator import render_calculator


@pytest.fixture
def fixture_directory(tmp_path):
    fixture_directory = shutil.copytree(Path(__file__).with_name("stored_by_1fa0121"), tmp_path / "home")
    for name in ("run", "validation"):
        for path in shutil.copytree(fixture_directory / f"{name}_private", fixture_directory / name / "private").rglob(
            "*.json"
        ):
            path.write_text(path.read_text().replace("HOME", fixture_directory.as_posix()))
    return fixture_directory


@pytest.mark.parametrize(
    ("model", "stored"), [("run", "risks.csv"), ("equation.yaml", "risks.csv"), ("validation", "updated_risks.csv")]
)
def test_a_stored_equation_gives_the_same_risks(fixture_directory, read_predictions, model, stored):
    actual = read_predictions(fixture_directory / model, fixture_directory / "elsewhere.csv")["risk"]
    np.testing.assert_allclose(actual, pd.read_csv(fixture_directory / stored)["risk"], atol=1e-9)


def test_a_new_calculator_for_a_format_1_file_applies_its_replacing_formula(fixture_directory, load_calculator):
    table, expected = (
        pd.read_csv(fixture_directory / "elsewhere.csv").dropna(),
        pd.read_csv(fixture_directory / "risks.csv")["risk"],
    )
    typed = table.replace({"Y": "yes", "N": "no"}).astype(str).iloc[0].to_dict()
    risk = load_calculator(render_calculator(read_equation(fixture_directory / "equation.yaml")))(typed)["risk"]
    assert risk == pytest.approx(expected[table.index[0]])


@pytest.mark.slow
def test_a_validation_reruns_in_its_directory_to_the_same_update(fixture_directory, read_predictions):
    run_validation(fixture_directory / "run", fixture_directory / "elsewhere.csv", fixture_directory / "validation")
    actual = read_predictions(fixture_directory / "validation", fixture_directory / "elsewhere.csv")["risk"]
    np.testing.assert_allclose(actual, pd.read_csv(fixture_directory / "updated_risks.csv")["risk"], atol=1e-9)
