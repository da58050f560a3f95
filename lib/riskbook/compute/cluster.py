"""Executing tasks on a Dask cluster. Data and results are sent as bytes, so no shared file system is needed."""

import pickle
import sys
import threading
import uuid
import weakref
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError, Future
from functools import cached_property
from typing import Any

import cloudpickle
from threadpoolctl import threadpool_limits

from riskbook.compute.keys import hash_fitting_code
from riskbook.compute.tasks import Task, execute_task
from riskbook.compute.workers import Executor, iterate_completed
from riskbook.errors import UserError

CONNECT_TIMEOUT_SECONDS = 5
_RESUME_ADVICE = "Finished fits are kept; run the same command to go on."
# liblinear and SHAP use process-wide random state, so a worker's threads must not run tasks concurrently.
_TASK_LOCK = threading.Lock()


def _get_environment() -> tuple[str, tuple[int, int]]:
    return hash_fitting_code(), sys.version_info[:2]


def _execute_serialized_task(environment: Any, data: bytes, payload: bytes) -> bytes:
    if environment != _get_environment():
        raise UserError(
            "A Dask worker has other versions of riskbook, Python or the fitting libraries, and would give other "
            "results.",
            "Start the workers from this environment.",
        )
    function, arguments = pickle.loads(payload)
    with _TASK_LOCK, threadpool_limits(1):
        return cloudpickle.dumps(execute_task(function, pickle.loads(data), *arguments))


def connect_client(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise UserError("--scheduler needs Dask.", "Install riskbook with its `dask` extra.") from None
    try:
        return Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False, direct_to_workers=False)
    except OSError, ValueError, TypeError:
        raise UserError(
            f"No Dask scheduler answered at {address} within {CONNECT_TIMEOUT_SECONDS} seconds.",
            "Check that it is running and that its address, such as tcp://127.0.0.1:8786, can be reached from here.",
        ) from None


class DaskExecutor:
    """An executor for the Dask scheduler at `address`. Tasks with `needs_files` go to `local_executor`.

    Each dataset is submitted as a task, so the scheduler retains it and restores it if a worker is lost.
    """

    def __init__(self, address: str, local_executor: Executor) -> None:
        self.address, self.local_executor = address, local_executor
        self._data_futures: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()

    @cached_property
    def client(self) -> Any:
        return connect_client(self.address)

    def _submit_task(self, task: Task) -> Future[Any]:
        if (data := self._data_futures.get(task.data.key)) is None:
            data = self.client.submit(bytes, cloudpickle.dumps(task.data), key=f"rows-{uuid.uuid4().hex}")
            self._data_futures[task.data.key] = data
        # Keep the future alive as long as `task.data`, so that every round of a search reuses the upload.
        weakref.finalize(task.data, id, data)
        payload = cloudpickle.dumps((task.function, task.arguments))
        return self.client.get_executor(pure=False).submit(_execute_serialized_task, _get_environment(), data, payload)

    def __call__(self, tasks: Iterable[Task]) -> Iterator[tuple[Task, Any]]:
        from distributed import KilledWorker
        from distributed.client import ClosedClientError

        local_tasks = []

        def iterate_remote_tasks() -> Iterator[Task]:
            for task in tasks:
                if task.needs_files:
                    local_tasks.append(task)
                else:
                    yield task

        try:
            for task, result in iterate_completed(
                iterate_remote_tasks(), self._submit_task, lambda: self.client.close()
            ):
                yield task, pickle.loads(result)
        except KilledWorker:
            raise UserError(
                "Dask workers kept dying during one fit, perhaps for lack of memory.", _RESUME_ADVICE
            ) from None
        except CancelledError, ClosedClientError, ConnectionError:
            raise UserError(f"The Dask scheduler at {self.address} was lost.", _RESUME_ADVICE) from None
        except ImportError as error:
            raise UserError(f"A Dask worker lacks {error.name}.", "Start the workers from this environment.") from None
        yield from self.local_executor(local_tasks)
