"""Measure the F1 that racing loses against exhaustive search, scoring the selected models on a large simulated sample."""

import argparse
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from grid import load_notebook_pipelines, load_training_sample, make_grid_settings
from riskbook.cohort.simulate import simulate_cohort
from riskbook.compute.store import FitStore
from riskbook.compute.tasks import Task, TaskResult
from riskbook.compute.workers import create_local_executor
from riskbook.metrics.scores import compute_mean_metrics
from riskbook.models.sampling import Sample
from riskbook.replication.fitting import CandidateResults
from riskbook.replication.search import tune_hyperparameters
from riskbook.replication.tuning import refit_best_candidates

# Forest candidates share trees, so only these models' fits are independent of the other candidates in a task.
INDEPENDENT_MODELS = ("logistic", "svm", "lightgbm", "catboost", "xgboost")


class CachingWorkers:
    """Workers that return the exhaustive search's cached fits for racing's tasks where possible."""

    def __init__(self) -> None:
        self.workers, self.cache = create_local_executor(None), {}

    def __call__(self, tasks: Iterable[Task]) -> Iterator[tuple[Task, Any]]:
        def list_cache_keys(task: Task) -> list[str]:
            if task.arguments[0] not in INDEPENDENT_MODELS:
                return []
            model, candidates, _ = task.arguments
            return [replace(task, arguments=(model, candidate)).key for candidate in candidates]

        uncached = []
        for task in tasks:
            if list_cache_keys(task) and all(key in self.cache for key in list_cache_keys(task)):
                risks, training_f1, rounds = zip(*(self.cache[key] for key in list_cache_keys(task)), strict=True)
                yield (
                    task,
                    TaskResult(CandidateResults(np.array(risks), np.array(training_f1), list(rounds)), frozenset()),
                )
            else:
                uncached.append(task)
        for task, completion in self.workers(uncached):
            if list_cache_keys(task):
                fit = completion.result
                self.cache |= zip(
                    list_cache_keys(task), zip(fit.risks, fit.training_f1, fit.rounds, strict=True), strict=True
                )
            yield task, completion


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", default="paper")
    parser.add_argument("--patients", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=42, help="of the split, the folds and the candidates")
    arguments = parser.parse_args()
    pipelines, settings = (
        load_notebook_pipelines(arguments.budget),
        make_grid_settings(arguments.budget, seed=arguments.seed),
    )
    training, fold = load_training_sample("lymphedema", settings)
    test_sample, f1 = Sample.from_cohort(simulate_cohort("lymphedema", arguments.patients, seed=2027)), {}
    with tempfile.TemporaryDirectory() as store:
        store = FitStore(Path(store), CachingWorkers())
        for search in ("exhaustive", "racing"):
            tuning = tune_hyperparameters(
                pipelines, training, fold, make_grid_settings(arguments.budget, search, arguments.seed), store
            )
            predictions = refit_best_candidates(tuning, training, test_sample, settings.seed, store).get_predictions(
                "test"
            )
            f1[search] = {
                cell: float(
                    compute_mean_metrics(
                        test_sample.y, rows["risk"].to_numpy(), (rows["risk"] >= rows["threshold"]).to_numpy()
                    )["f1"]
                )
                for cell, rows in predictions.groupby(["pipeline", "model"], sort=False)
            }
    table = pd.DataFrame(f1).eval("loss = exhaustive - racing")
    by_pipeline = table.groupby(level=0, sort=False)
    print(by_pipeline.mean().assign(worst_model=by_pipeline["loss"].max()).round(4))
    print(f"Loss by model:\n{table['loss'].unstack(0).round(3).to_string()}")


if __name__ == "__main__":
    main()
