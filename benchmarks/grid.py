"""Shared benchmark setup: a study's training sample, and the seven pipelines that the notebooks build."""

import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from imblearn.pipeline import Pipeline

from riskbook.config.settings import MODELS, Settings, resolve_settings
from riskbook.config.study import load_study
from riskbook.datasets.loading import load_cohort
from riskbook.models.sampling import Sample, make_splits
from riskbook.runner.run_directory import RunDirectory

MODELS_WITHOUT_TABPFN = [model for model in MODELS if model != "tabpfn"]


def make_grid_settings(budget: str, search: str = "racing", seed: int = 42) -> Settings:
    return resolve_settings({"budget": budget, "search": search, "seed": seed, "models": MODELS_WITHOUT_TABPFN})


def load_training_sample(study: str, settings: Settings) -> tuple[Sample, np.ndarray]:
    cohort = load_cohort(load_study(study))
    splits = make_splits(cohort, settings)
    is_training = splits["part"] != "test"
    return Sample.from_cohort(cohort)[is_training].drop_unused_levels(), splits.loc[is_training, "fold"].to_numpy()


def load_notebook_pipelines(budget: str) -> dict[str, Pipeline]:
    """Run the notebooks with a minimal search and return their pipelines, which are defined nowhere else."""
    minimal_settings = [
        "models=[knn]",
        "pipelines=[simple]",
        "candidates=1",
        "folds=2",
        "svg=false",
        "mice_imputations=1",
    ]
    with tempfile.TemporaryDirectory() as output_directory:
        command = [
            sys.executable,
            "-m",
            "riskbook",
            "run",
            "alnm",
            "--only",
            "06",
            "--budget",
            budget,
            "--out",
            output_directory,
        ]
        subprocess.run(
            [*command, *(f"--set={setting}" for setting in minimal_settings)], check=True, capture_output=True
        )
        return pickle.loads(RunDirectory(Path(output_directory)).get_artifact_path("grid").read_bytes()).pipelines
