"""Time riskbook's search against plain scikit-learn in one run. docs/benchmarks.md has the method and results."""

import argparse
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import pandas as pd
from imblearn.pipeline import Pipeline
from joblib.externals.loky import get_reusable_executor

from grid import load_notebook_pipelines, load_training_sample, make_grid_settings
from plain import time_pipeline
from riskbook.compute.store import FitStore
from riskbook.compute.workers import create_local_executor
from riskbook.config.settings import Settings
from riskbook.models.sampling import Sample
from riskbook.replication.fitting import build_cross_validation_folds
from riskbook.replication.search import tune_hyperparameters


def time_riskbook(
    pipelines: dict[str, Pipeline], training: Sample, fold: np.ndarray, settings: Settings, job_count: int
) -> float:
    get_reusable_executor().shutdown()  # start with new workers and an empty cache
    with tempfile.TemporaryDirectory() as store:
        start_time = time.perf_counter()
        tuning = tune_hyperparameters(
            pipelines, training, fold, settings, FitStore(Path(store), create_local_executor(job_count))
        )
        assert not any(status.startswith("failed") for status in tuning.statuses.values())
        seconds = time.perf_counter() - start_time
    get_reusable_executor().shutdown()
    return seconds


def compare_speed(
    study: str,
    pipelines: dict[str, Pipeline],
    searches: list[str],
    budget: str,
    job_count: int,
    baseline_folds: int | None,
) -> None:
    settings, baseline, search_seconds = make_grid_settings(budget), {}, {}
    training, fold = load_training_sample(study, settings)
    folds = build_cross_validation_folds(training, fold)
    fold_count, fold_cycle = min(baseline_folds or len(folds), len(folds)), cycle(folds)
    print(f"The baseline is timed on {fold_count} of {len(folds)} folds, and its seconds are for all of them.")
    for index, (name, pipeline) in enumerate(pipelines.items()):
        baseline[name] = (
            pd.Series(time_pipeline(pipeline, list(islice(fold_cycle, fold_count)), settings, job_count))
            * len(folds)
            / fold_count
        )
        print(f"Baseline, {name}: {baseline[name].sum():.0f} s", flush=True)
        if index == len(pipelines) // 2:  # run midway, so that drift in machine speed biases neither side
            for search in searches:
                search_seconds[search] = time_riskbook(
                    pipelines, training, fold, make_grid_settings(budget, search), job_count
                )
                print(f"riskbook, {search}: {search_seconds[search]:.1f} s", flush=True)
    table = pd.DataFrame(baseline)
    total = table.sum().sum()
    ratios = ", ".join(
        f"{search} at {total / seconds:.1f} times its speed" for search, seconds in search_seconds.items()
    )
    print(f"{table.round().to_string()}\n{Path(study).stem}: the baseline took {total:.0f} s; {ratios}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=["lymphedema"])
    parser.add_argument("--budget", default="paper")
    parser.add_argument("--searches", nargs="+", default=["racing", "exhaustive"])
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--baseline-folds", type=int, help="time the baseline on this many folds a pipeline, in turn")
    arguments = parser.parse_args()
    pipelines = load_notebook_pipelines(arguments.budget)
    for study in arguments.studies:
        compare_speed(study, pipelines, arguments.searches, arguments.budget, arguments.jobs, arguments.baseline_folds)


if __name__ == "__main__":
    main()
