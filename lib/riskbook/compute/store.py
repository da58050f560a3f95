"""The fit cache, which computes each task at most once."""

import pickle
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from riskbook.compute.tasks import Failure, Task
from riskbook.compute.workers import Executor, execute_serially
from riskbook.files import write_file_atomically


class FitStore:
    """Submits tasks to `workers` and caches each result in `directory` on arrival, so an interrupted run resumes."""

    def __init__(
        self,
        directory: Path | None = None,
        workers: Executor = execute_serially,
        report: Callable[[FitStore], None] | None = None,
    ) -> None:
        self.directory, self.workers, self.report = directory, workers, report
        self.planned = self.done = self.computed = 0
        self.limits: set[str] = set()

    def list_reached_limits(self) -> list[str]:
        """Return a sentence for each limit that any fit so far has reached, whether computed or loaded from the cache."""
        return sorted(self.limits)

    def plan_fits(self, fit_count: int) -> None:
        """Raise `planned` to cover `fit_count` further fits, and report progress."""
        self.planned = max(self.planned, self.done + fit_count)
        if self.report:
            self.report(self)

    def run(self, tasks: Iterable[Task]) -> list[Any]:
        """Return the results of `tasks` in order. `tasks` is consumed lazily, so preparing one overlaps with fitting."""
        keys: list[str] = []
        results: dict[str, Any] = {}
        if isinstance(tasks, list):
            self.plan_fits(sum(task.fits for task in tasks))

        def iterate_uncached_tasks() -> Iterator[Task]:
            for task in tasks:
                keys.append(task.key)
                if task.key not in results:
                    results[task.key] = self._load_result(task.key)
                    if results[task.key] is None:
                        yield task
                        continue
                self._count_fits(task.fits)

        for task, completed in self.workers(iterate_uncached_tasks()):
            results[task.key] = completed
            if isinstance(completed.result, Failure):
                print(completed.result.details, end="", file=sys.stderr)
            elif self.directory:
                write_file_atomically(self.directory / task.key, zlib.compress(pickle.dumps(completed), 1))
            self.computed += task.fits
            self._count_fits(task.fits)
        self.limits.update(*(completed.limits_met for completed in results.values()))
        return [results[key].result for key in keys]

    def _load_result(self, key: str) -> Any:
        try:
            return pickle.loads(zlib.decompress((self.directory / key).read_bytes())) if self.directory else None
        except FileNotFoundError, zlib.error:  # a file truncated by a power failure is recomputed
            return None

    def _count_fits(self, fit_count: int) -> None:
        self.done += fit_count
        self.plan_fits(0)
