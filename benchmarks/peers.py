"""Fit AutoGluon or FLAML on each cohort's folds. automl.py runs this in their environment, without riskbook."""

import json
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from joblib import Parallel, delayed

TIME_LIMIT_SECONDS = 30


def fit_autogluon(training: pd.DataFrame, test: pd.DataFrame) -> tuple[list[float], float]:
    from autogluon.tabular import TabularPredictor

    with tempfile.TemporaryDirectory() as directory:
        start_time = time.perf_counter()
        predictor = TabularPredictor("outcome", "binary", eval_metric="log_loss", path=f"{directory}/fit", verbosity=0)
        predictor.fit(
            training, time_limit=TIME_LIMIT_SECONDS, num_bag_folds=5, excluded_model_types=["NN_TORCH", "FASTAI"]
        )
        return predictor.predict_proba(test)[1].tolist(), time.perf_counter() - start_time


def fit_flaml(training: pd.DataFrame, test: pd.DataFrame) -> tuple[list[float], float]:
    from flaml import AutoML

    start_time = time.perf_counter()
    search = AutoML(task="classification", metric="log_loss", time_budget=TIME_LIMIT_SECONDS, n_jobs=1, verbose=0)
    search.fit(training.drop(columns="outcome"), training["outcome"])
    return search.predict_proba(test)[:, 1].tolist(), time.perf_counter() - start_time


def main(peer: str, directory: Path) -> None:
    tables = [pd.read_parquet(path) for path in sorted(directory.glob("*.parquet"))]
    splits = [
        (path.stem, table[fold != fold_index], table[fold == fold_index].drop(columns="outcome"))
        for path, table in zip(sorted(directory.glob("*.parquet")), tables, strict=True)
        for fold in [table.pop("fold")]
        for fold_index in sorted(fold.unique())
    ]
    # AutoGluon is timed, so its fits run serially. FLAML always uses its time limit, with one core per fit.
    function, job_count = {"autogluon": (fit_autogluon, 1), "flaml": (fit_flaml, -1)}[peer]
    fits = Parallel(job_count)(delayed(function)(training, test) for _, training, test in splits)
    results: dict[str, list] = {}
    for (cohort, *_), fit in zip(splits, fits, strict=True):
        results.setdefault(cohort, []).append(fit)
    (directory / f"{peer}.json").write_text(json.dumps(results))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
