"""CCIRM models of format 2, which were stored as training rows, migrate once to the same risks."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from riskbook.cli.predict import predict_to_file
from riskbook.errors import UserError
from riskbook.models.classifier_arrays import load_classifier
from riskbook.models.estimators import ESTIMATORS
from riskbook.models.loading import load_model
from riskbook.models.prepared import PipelineClassifier

FIXTURES = Path(__file__).with_name("stored_by_1fa0121")


def assert_released_predictions(directory, model):
    predict_to_file(directory, FIXTURES / "elsewhere.csv", directory / "predictions.csv", "ccirm")
    actual, expected = pd.read_csv(directory / "predictions.csv"), pd.read_csv(FIXTURES / f"ccirm_{model}_risks.csv")
    pd.testing.assert_frame_equal(actual, expected, atol=1e-6)


def test_format_2_migrates_once_beside_its_unchanged_files(tmp_path, monkeypatch, capsys):
    directory = shutil.copytree(FIXTURES / "ccirm_logistic", tmp_path / "model")
    assert_released_predictions(directory, "logistic")
    assert "has format 2, so it is being rebuilt" in capsys.readouterr().err
    assert sorted(path.name for path in (directory / "format-3").iterdir()) == ["ccirm.json", "ccirm.npz"]
    monkeypatch.delattr(PipelineClassifier, "fit")
    assert_released_predictions(directory, "logistic")
    assert_released_predictions(directory / "format-3", "logistic")
    assert load_model(directory, "ccirm").identity == load_model(directory / "format-3", "ccirm").identity
    for path in (FIXTURES / "ccirm_logistic").iterdir():
        assert path.read_bytes() == (directory / path.name).read_bytes()


def test_a_model_migrated_with_xgboost_3_2_loads_with_the_installed_version(tmp_path):
    assert_released_predictions(shutil.copytree(FIXTURES / "ccirm_xgboost_migrated", tmp_path / "model"), "xgboost")


def test_an_xgboost_model_migrates_by_pinning_predicting_and_unpinning(tmp_path, monkeypatch):
    """Each XGBoost version is simulated by the trees that it grows."""
    directory, build_xgboost = shutil.copytree(FIXTURES / "ccirm_xgboost", tmp_path / "model"), ESTIMATORS["xgboost"]
    monkeypatch.setitem(ESTIMATORS, "xgboost", lambda candidate, seed: build_xgboost(candidate, seed + 1))
    monkeypatch.setattr("riskbook.models.migration.get_package_versions", lambda packages: {"xgboost-cpu": "3.5.1"})
    with pytest.raises(UserError, match=r"(?s)nothing was scored.*install xgboost-cpu==3\.2\.0.*--upgrade xgboost-cpu"):
        assert_released_predictions(directory, "xgboost")
    assert not (directory / "format-3").exists()

    with np.load(FIXTURES / "ccirm_xgboost_migrated" / "ccirm.npz") as file, monkeypatch.context() as pinned:
        booster = load_classifier("xgboost", {"bytes": file["classifier/bytes"]})
        booster.fit = lambda X, y: booster
        pinned.setitem(ESTIMATORS, "xgboost", lambda candidate, seed: booster)
        assert_released_predictions(directory, "xgboost")
    assert_released_predictions(directory, "xgboost")
