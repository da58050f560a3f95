"""Compare RiskModel, by default and with missing indicators, with AutoML and ridge regression by log loss and time."""

import argparse
import json
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from riskbook import RiskModel
from riskbook.config.study import load_study
from riskbook.datasets.loading import load_cohort
from riskbook.metrics.calibration import estimate_intercept_and_slope
from riskbook.metrics.scores import compute_log_losses
from riskbook.models.sampling import Sample, assign_folds
from riskbook.number_format import format_estimate
from whole_runs import measure_command

SHUFFLED_CV = StratifiedKFold(5, shuffle=True, random_state=0)  # a cohort's rows may be sorted by outcome
RIDGE = make_pipeline(
    make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), make_column_selector(dtype_include="category")),
        remainder=make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler()),
    ),
    GridSearchCV(
        LogisticRegression(max_iter=1000), {"C": np.logspace(-3, 1, 9)}, scoring="neg_log_loss", cv=SHUFFLED_CV
    ),
)
ESTIMATORS = {"riskbook": RiskModel(), "indicator": RiskModel(missing_data="indicator"), "ridge": RIDGE}


def cross_validate(estimator: Any, sample: Sample, fold: np.ndarray) -> list[tuple[np.ndarray, float]]:
    fits = []
    for fold_index in np.unique(fold):
        training, start_time = sample[fold != fold_index], time.perf_counter()
        risk = clone(estimator).fit(training.X, training.y).predict_proba(sample.X[fold == fold_index])[:, 1]
        fits.append((risk, time.perf_counter() - start_time))
    return fits


def compare_fits(sample: Sample, fold: np.ndarray, fits: dict[str, list]) -> pd.DataFrame:
    risks, table = {name: np.empty(len(fold)) for name in fits}, {}
    for name, folds in fits.items():
        for fold_index, (risk, _) in enumerate(folds):
            risks[name][fold == fold_index] = risk
        loss = compute_log_losses(sample.y, risks[name])
        loss_difference = pd.Series(loss - compute_log_losses(sample.y, risks["riskbook"]))
        table[name] = {
            "log_loss": round(loss.mean(), 4),
            "minus_ours": round(loss_difference.mean(), 4),
            "paired_error": round(loss_difference.sem(), 4),
            "slope": format_estimate(estimate_intercept_and_slope(sample.y, risks[name], sample.patient).loc["slope"]),
            "seconds": round(np.mean([seconds for _, seconds in folds]), 2),
        }
    return pd.DataFrame(table).T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="+", help="study files with one row per patient")
    parser.add_argument("--peers", default="python", help="a Python that has autogluon.tabular and flaml")
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--against", nargs="*", default=["autogluon"], choices=["autogluon", "flaml"])
    arguments = parser.parse_args()
    # Absolute, because the peers run in a temporary directory. Resolving the symlink would bypass their environment.
    python = Path(shutil.which(arguments.peers) or parser.error(f"there is no Python at {arguments.peers}")).absolute()
    samples = {study.name: Sample.from_cohort(load_cohort(study)) for study in map(load_study, arguments.studies)}
    folds = {name: assign_folds(sample.y, sample.patient, 5, arguments.seed) for name, sample in samples.items()}
    fits = {
        model: {name: cross_validate(estimator, sample, folds[name]) for name, sample in samples.items()}
        for model, estimator in ESTIMATORS.items()
    }
    with tempfile.TemporaryDirectory() as directory:
        for name, sample in samples.items():
            table = sample.X.set_axis([f"x{index}" for index in range(sample.X.shape[1])], axis=1)
            table.assign(outcome=sample.y, fold=folds[name]).to_parquet(Path(directory) / f"{name}.parquet")
        for peer in arguments.against:
            subprocess.run(
                [python, Path(__file__).resolve().with_name("peers.py"), peer, directory], check=True, cwd=directory
            )
            fits[peer] = json.loads((Path(directory) / f"{peer}.json").read_text())
    tables = {
        name: compare_fits(samples[name], folds[name], {model: by_study[name] for model, by_study in fits.items()})
        for name in samples
    }
    table = pd.concat(tables)
    print(table.to_string(), table[["log_loss", "seconds"]].groupby(level=1).mean().to_string(), sep="\n")
    if not arguments.against:
        return
    for study, (name, study_table) in zip(arguments.studies, tables.items(), strict=True):
        with tempfile.TemporaryDirectory() as output_directory:
            seconds, _ = measure_command("-m", "riskbook", "run", study, "--book", "model", "--out", output_directory)
        print(
            f"{name}: the model book took {seconds:.1f} s, "
            f"or {seconds / study_table['seconds'].iloc[-1]:.2f} of the last peer's fits"
        )


if __name__ == "__main__":
    main()
