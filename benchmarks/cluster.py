"""Time the grid search on two local Dask workers and on two processes, and estimate scaling from task durations."""

import argparse
import pickle
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from distributed import LocalCluster

from grid import load_notebook_pipelines, load_training_sample, make_grid_settings
from riskbook.compute.cluster import DaskExecutor
from riskbook.compute.store import FitStore
from riskbook.compute.tasks import Task
from riskbook.compute.workers import Executor, ProcessExecutor, execute_serially
from riskbook.replication.search import tune_hyperparameters

# Notebooks 03, 04 and 05 run sequentially, and each searches a subset of the pipelines.
PIPELINES_BY_CHAPTER = [
    ["none", "simple", "missforest"],
    ["simple_norm_balance", "missforest_norm", "missforest_norm_balance"],
    ["custom"],
]


def time_call(data: Any, function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    start_time = time.process_time()
    return function(data, *arguments), time.process_time() - start_time


class RecordingWorkers:
    """A wrapper around `workers` that records each round's task durations and the parent process's CPU time."""

    def __init__(self, workers: Executor) -> None:
        self.workers, self.rounds, self.sizes = workers, [], {}

    def __call__(self, tasks: Iterable[Task]) -> Iterator[tuple[Task, Any]]:
        originals, seconds, start_time = {}, [], time.process_time()

        def wrap_tasks() -> Iterator[Task]:
            for task in tasks:
                timed_task = replace(task, function=time_call, arguments=(task.function, *task.arguments))
                originals[id(timed_task)] = task, timed_task
                if task.data.key not in self.sizes:
                    self.sizes[task.data.key] = len(pickle.dumps(task.data))
                yield timed_task

        for timed_task, completion in self.workers(wrap_tasks()):
            result, task_seconds = completion.result
            seconds.append(task_seconds)
            yield originals[id(timed_task)][0], completion._replace(result=result)
        self.rounds.append((seconds, time.process_time() - start_time))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", nargs="?", default="lymphedema")
    parser.add_argument("--budget", default="quick")
    arguments = parser.parse_args()
    pipelines, settings = load_notebook_pipelines(arguments.budget), make_grid_settings(arguments.budget)
    training, fold = load_training_sample(arguments.study, settings)

    def time_search(workers: Executor) -> tuple[float, list[Any]]:
        with tempfile.TemporaryDirectory() as store:
            store, start_time = FitStore(Path(store), workers), time.perf_counter()
            tunings = [
                tune_hyperparameters({name: pipelines[name] for name in names}, training, fold, settings, store)
                for names in PIPELINES_BY_CHAPTER
            ]
            return time.perf_counter() - start_time, [tuning.get_predictions() for tuning in tunings]

    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        remote = RecordingWorkers(dask := DaskExecutor(cluster.scheduler_address, execute_serially))
        dask_seconds, dask_predictions = time_search(remote)
        dask.client.close()
    local_seconds, local_predictions = time_search(RecordingWorkers(ProcessExecutor(2)))
    print(
        f"Two processes {local_seconds:.0f} s, two Dask workers {dask_seconds:.0f} s: "
        f"{dask_seconds / local_seconds:.2f} times."
    )
    print(
        "The same predictions:",
        all(actual.equals(expected) for actual, expected in zip(local_predictions, dask_predictions, strict=True)),
    )

    rounds = [(seconds, parent_seconds) for seconds, parent_seconds in remote.rounds if seconds]
    durations = np.concatenate([seconds for seconds, _ in rounds])
    print(
        f"{len(durations)} tasks in {len(rounds)} rounds: "
        f"median {np.median(durations):.2f} s, longest {durations.max():.1f} s."
    )
    print(f"{len(remote.sizes)} tables sent, {sum(remote.sizes.values()) / 1e6:.0f} MB in all.")
    for worker_count in (2, 4, 8, 16, 32, 64):
        min_seconds = sum(
            max(sum(seconds) / worker_count, max(seconds), parent_seconds) for seconds, parent_seconds in rounds
        )
        print(f"{worker_count} workers: at least {min_seconds:.0f} s")


if __name__ == "__main__":
    main()
