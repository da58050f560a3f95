"""Executing tasks on the local machine."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, as_completed
from dataclasses import dataclass
from functools import cache
from itertools import count
from typing import Any

import joblib
from joblib.externals.loky import ProcessPoolExecutor, get_reusable_executor
from threadpoolctl import threadpool_limits

from riskbook.compute.startup import SINGLE_THREAD_ENVIRONMENT, initialize_worker
from riskbook.compute.tasks import Task, execute_task

DEVICE_VARIABLE = "RISKBOOK_DEVICE"  # the GPU device assigned to a worker
_LIST_DEVICES = "from tabpfn.utils import infer_devices; print(*infer_devices('auto'))"
Executor = Callable[[Iterable[Task]], Iterator[tuple[Task, Any]]]


@cache
def list_gpus() -> list[str]:
    """Return the GPU devices that TabPFN would use. A subprocess queries them, so that torch is not imported here."""
    process = subprocess.run([sys.executable, "-P", "-c", _LIST_DEVICES], capture_output=True, text=True, check=False)
    return [device for device in process.stdout.split() if device.startswith(("cuda", "mps"))]


def execute_serially(tasks: Iterable[Task]) -> Iterator[tuple[Task, Any]]:
    with threadpool_limits(1):
        for task in tasks:
            yield task, execute_task(task.function, task.data, *task.arguments)


def iterate_completed(
    tasks: Iterable[Task], submit_task: Callable[[Task], Future[Any]], cancel: Callable[[], Any]
) -> Iterator[tuple[Task, Any]]:
    """Submit `tasks` lazily and yield each with its result. Call `cancel` if iteration ends while some are running."""
    running: dict[Future[Any], Task] = {}
    try:
        for task in tasks:
            running[submit_task(task)] = task
            for future in [future for future in running if future.done()]:
                yield running.pop(future), future.result()
        for future in as_completed(list(running)):
            yield running.pop(future), future.result()
    finally:
        if running:
            cancel()


def _get_initializer_options() -> dict[str, Any]:
    return {"initializer": initialize_worker, "initargs": (os.getpid(),)}


@dataclass(frozen=True)
class ProcessExecutor:
    """An executor of `jobs` single-threaded processes, plus one process per GPU for TabPFN.

    The processes are spawned on every platform. A forked one deadlocks if its parent has used OpenMP threads.
    """

    jobs: int

    def _kill_workers(self) -> None:
        self._get_pool().shutdown(kill_workers=True)

    def _get_pool(self) -> Any:
        return get_reusable_executor(
            self.jobs, timeout=120, **_get_initializer_options(), env=SINGLE_THREAD_ENVIRONMENT
        )

    def preload_module(self, module: str) -> None:
        """Start the worker processes and have each import `module`. Do not wait for them."""
        for _ in range(self.jobs):
            self._get_pool().submit(exec, f"import {module}", {})

    def __call__(self, tasks: Iterable[Task]) -> Iterator[tuple[Task, Any]]:
        gpu_pools: dict[str, Any] = {}
        gpu_task_indices = count()

        def submit_task(task: Task) -> Future[Any]:
            devices, pool = list_gpus()[: self.jobs] if task.uses_gpu else [], self._get_pool()
            if devices:
                device = devices[next(gpu_task_indices) % len(devices)]
                if device not in gpu_pools:
                    environment = SINGLE_THREAD_ENVIRONMENT | {DEVICE_VARIABLE: device}
                    gpu_pools[device] = ProcessPoolExecutor(1, **_get_initializer_options(), env=environment)
                pool = gpu_pools[device]
            return pool.submit(execute_task, task.function, task.data, *task.arguments)

        try:
            yield from iterate_completed(tasks, submit_task, self._kill_workers)
        finally:
            for pool in gpu_pools.values():
                pool.shutdown(kill_workers=True)


def create_local_executor(jobs: int | None) -> Executor:
    """Return an executor that uses `jobs` cores, or all cores if `jobs` is None."""
    jobs = jobs or joblib.cpu_count()
    return execute_serially if jobs == 1 else ProcessExecutor(jobs)
