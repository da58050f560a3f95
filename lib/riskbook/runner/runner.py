"""Executing a book's stale notebooks, concurrently where dependencies allow, and publishing each as it finishes."""

import os
import shutil
import time
from collections.abc import Callable, Collection
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

from filelock import FileLock, Timeout

from riskbook.config.study import Study
from riskbook.errors import UserError
from riskbook.files import remove_partial_files
from riskbook.runner.forecast import Forecast
from riskbook.runner.kernels import KernelPool
from riskbook.runner.notebook import CONTEXT_PARAMETER, NOTICES, Notebook
from riskbook.runner.plan import Plan
from riskbook.runner.progress import Progress, display_progress, format_progress_line, read_counts
from riskbook.runner.publishing import publish_chapter, remove_deleted_chapters, restore_executed_notebooks
from riskbook.runner.run_directory import RunDirectory
from riskbook.runner.staleness import list_stale_reasons
from riskbook.runner.subjects import serialize_subject

# While one chapter plots on one core, another can fit on the others.
MAX_CONCURRENT_CHAPTERS = 2


@dataclass(frozen=True)
class ExecutorConfig:
    """Where fits execute. Setting `jobs` also serializes chapters, since each chapter has its own worker pool."""

    jobs: int | None = None
    scheduler: str | None = None

    @cached_property
    def core_count(self) -> int:
        from joblib import cpu_count

        return self.jobs or cpu_count()

    @property
    def chapter_concurrency(self) -> int:
        return 1 if self.jobs else min(MAX_CONCURRENT_CHAPTERS, self.core_count)


@dataclass(frozen=True)
class _Execution:
    notebook: Notebook
    label: str
    inputs: dict[str, Any]
    staging: RunDirectory
    started: float = field(default_factory=time.monotonic)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started

    def read_fit_counts(self) -> dict[str, int]:
        return read_counts(self.staging.private / "progress.json")


@dataclass
class Runner:
    """Executes the `selected` notebooks that are stale or in `forced`."""

    plan: Plan
    selected: list[Notebook]
    kernels: KernelPool
    progress: Progress = field(default_factory=lambda: Progress(Forecast({})))
    forced: Collection[Notebook] = ()
    executor_config: ExecutorConfig = field(default_factory=ExecutorConfig)

    def __post_init__(self) -> None:
        # Unique per PID, because a killed run's kernel may still be writing to its staging directory.
        self._staging = self.plan.run_directory.private / "staging" / str(os.getpid())
        self._waiting, self._running = list(self.selected), dict[Future[None], _Execution]()
        self._executed_count, self._printed_notices = 0, set[str]()
        self._failure: BaseException | None = None
        self._failure_index = len(self.selected)

    def run_notebooks(self, write_paper: Callable[[Plan], None]) -> int:
        """Lock the run directory, execute the notebooks, call `write_paper`, and return the number executed."""
        plan, run_directory = self.plan, self.plan.run_directory
        run_directory.create_private_directory()
        try:
            with FileLock(run_directory.private / "lock", timeout=0):
                if isinstance(plan.study, Study):
                    # Another run may have claimed the directory before the lock was acquired.
                    run_directory.require_same_study(plan.study)
                remove_partial_files(run_directory.root, run_directory.private, run_directory.private / "fits")
                is_cleaned = remove_deleted_chapters(plan) | restore_executed_notebooks(plan)
                try:
                    self._execute_notebooks()
                except BaseException:
                    # The paper must match any newly published chapters. If there are none, leave it unchanged.
                    if self._executed_count or is_cleaned:
                        write_paper(plan)
                    raise
                write_paper(plan)
        except Timeout:
            raise UserError(
                f"Another run is using {run_directory.root}.", "Wait for it, or choose another directory with --out."
            ) from None
        return self._executed_count

    def _execute_notebooks(self) -> None:
        shutil.rmtree(self._staging.parent, ignore_errors=True)
        with ThreadPoolExecutor(MAX_CONCURRENT_CHAPTERS) as threads, display_progress(self._format_progress):
            try:
                self._submit_ready_notebooks(threads)
                while self._running:
                    # On Windows, Ctrl-C interrupts only a wait that has a timeout.
                    for future in wait(self._running, 0.5, FIRST_COMPLETED).done:
                        self._finish_chapter(self._running.pop(future), future.exception())
                        self._submit_ready_notebooks(threads)
            finally:
                if self._running:
                    self.kernels.cancel_all()
        shutil.rmtree(self._staging.parent, ignore_errors=True)
        if self._failure:
            raise self._failure

    def _submit_ready_notebooks(self, threads: ThreadPoolExecutor) -> None:
        for notebook in list(self._waiting):
            index = self.selected.index(notebook)
            is_full = self._running and len(self._running) == self.executor_config.chapter_concurrency
            if is_full or index > self._failure_index:
                return
            unfinished = [*self._waiting, *(execution.notebook for execution in self._running.values())]
            if any(earlier in unfinished for earlier in self.plan.book.list_ancestors(notebook)):
                continue
            self._waiting.remove(notebook)
            inputs = self.plan.collect_notebook_inputs(notebook)
            if notebook in self.forced or list_stale_reasons(self.plan.run_directory, notebook, inputs):
                label = f"[{index + 1}/{len(self.selected)}] {notebook.name}"
                execution = _Execution(notebook, label, inputs, RunDirectory(self._staging / notebook.number))
                self.progress.start_chapter(notebook.name)
                self._running[threads.submit(self._execute_chapter, execution)] = execution
            else:
                self.progress.finish_chapter(notebook.name)

    def _build_parameters(self, execution: _Execution) -> dict[str, Any]:
        """Return the papermill parameters: the settings in the notebook's parameters cell, then the private context."""
        plan, settings = self.plan, self.plan.settings.model_dump(mode="json")
        # `tabpfn_weights` can be a local path, so it stays in the context with the undeclared settings.
        names = [name for name in execution.notebook.parameters if name in settings and name != "tabpfn_weights"]
        context = {
            "study": serialize_subject(plan.study),
            "book": plan.study.book,
            "out": str(plan.run_directory.root),
            "staging": str(execution.staging.root),
            "settings": {name: value for name, value in settings.items() if name not in names},
            **asdict(self.executor_config),
        }
        return {name: settings[name] for name in names} | {CONTEXT_PARAMETER: context}

    def _execute_chapter(self, execution: _Execution) -> None:
        from riskbook.runner.execution import execute_notebook
        from riskbook.runner.launching import manage_event_loop

        notebook, logs = execution.notebook, self.plan.run_directory.private / "logs"
        is_built_in = notebook.number not in self.plan.book.copies
        with manage_event_loop(), self.kernels.acquire_kernel(notebook, logs / "kernels.log", is_built_in) as kernel:
            execute_notebook(
                notebook, self._build_parameters(execution), kernel, execution.staging, logs / f"{notebook.name}.log"
            )

    def _finish_chapter(self, execution: _Execution, failure: BaseException | None) -> None:
        """Publish the chapter or record its `failure`. Earlier chapters continue, and the earliest failure is raised."""
        fits, seconds = execution.read_fit_counts(), execution.seconds
        if failure:
            self.progress.finish_chapter(execution.notebook.name)
            if (index := self.selected.index(execution.notebook)) < self._failure_index:
                self._failure, self._failure_index = failure, index
            return
        metadata = {"inputs": execution.inputs, "seconds": round(seconds, 1), "fits": fits}
        publish_chapter(self.plan, execution.notebook, execution.staging, metadata)
        self._executed_count += 1
        notices = (self.plan.run_directory.read_metadata(execution.notebook) or {}).get(NOTICES, [])
        for notice in sorted(set(notices) - self._printed_notices):
            print(notice, flush=True)
            self._printed_notices.add(notice)
        fit_summary = f"  {fits['done']:,} fits, {fits['computed']:,} new" if fits["done"] else ""
        is_mostly_new = 2 * fits["computed"] >= fits["done"]
        self.progress.finish_chapter(
            execution.notebook.name, is_mostly_new, f"{execution.label:<38}{seconds:6.1f} s{fit_summary}"
        )

    def _format_progress(self) -> list[str]:
        executions = list(self._running.values())  # a copy, because the main thread changes `_running`
        return self.progress.format_lines(
            [
                format_progress_line(execution.label, execution.read_fit_counts(), execution.seconds)
                for execution in executions
            ]
        )
