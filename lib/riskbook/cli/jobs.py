"""One study's run, validated and estimated before any fitting."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from riskbook.compute.startup import require_openmp
from riskbook.compute.tabpfn_checkpoints import fetch_checkpoint
from riskbook.config.settings import parse_setting_value
from riskbook.config.study import Study
from riskbook.errors import UserError
from riskbook.reporting.export.run_outputs import publish_paper
from riskbook.runner.forecast import LONG_RUN_SECONDS, estimate_seconds, format_duration
from riskbook.runner.kernels import KernelPool
from riskbook.runner.notebook import Notebook
from riskbook.runner.plan import Plan
from riskbook.runner.progress import Progress
from riskbook.runner.publishing import require_no_unowned_files
from riskbook.runner.run_directory import RunDirectory
from riskbook.runner.runner import ExecutorConfig, Runner
from riskbook.text import pluralize_noun


def parse_overrides(pairs: list[str], budget: str | None) -> dict[str, Any]:
    overrides = {}
    for pair in pairs:
        name, equals, value = (part.strip() for part in pair.partition("="))
        if not equals:
            raise UserError(f"--set was given '{pair}'.", "It takes KEY=VALUE, such as alpha=0.05.")
        overrides[name] = parse_setting_value(name, value)
    return overrides | ({"budget": budget} if budget else {})


@dataclass
class Job:
    """The constructor raises UserError if the run directory or a notebook is unusable."""

    study: Study
    run_directory: RunDirectory
    overrides: dict[str, Any]
    only: str | None = None
    force: bool = False

    def __post_init__(self) -> None:
        self.plan = plan = Plan(self.study, self.run_directory, self.overrides)
        targets = [plan.book.find_notebook(self.only)] if self.only else plan.book.list_in_execution_order()
        self.selected = [*plan.book.list_ancestors(targets[0]), *targets] if self.only else targets
        self.forced = targets if self.force else []
        self.run_directory.require_same_study(self.study)
        require_no_unowned_files(plan)
        for notebook in [*plan.book.copies.values(), *plan.book.notebooks]:
            plan.book.require_runnable(notebook)

    @property
    def weights(self) -> str | None:
        """The `tabpfn_weights` setting, or None if no selected notebook fits TabPFN."""
        settings, is_used = self.plan.settings, any("tabpfn_weights" in notebook.declared for notebook in self.selected)
        return settings.tabpfn_weights if is_used and "tabpfn" in settings.models else None

    @cached_property
    def pending(self) -> list[Notebook]:
        staleness = self.plan.compute_staleness()
        return [notebook for notebook in self.selected if staleness[notebook.name] or notebook in self.forced]

    def validate_and_estimate(self, cores: int) -> tuple[dict[str, float], list[str]]:
        """Validate the cohort. Return the estimated seconds for each pending chapter, and advice on the data."""
        from riskbook.checks.audit import list_warnings
        from riskbook.cli.check import check_study_feasibility
        from riskbook.datasets.loading import load_cohort

        require_openmp()
        cohort = load_cohort(self.study)
        check_study_feasibility(self.study, cohort, self.plan.settings)
        return estimate_seconds(self.plan, cohort, self.pending, cores), list_warnings(self.study, cohort)

    def run_notebooks(self, kernels: KernelPool, executor_config: ExecutorConfig, progress: Progress) -> int:
        return Runner(self.plan, self.selected, kernels, progress, self.forced, executor_config).run_notebooks(
            publish_paper
        )


def fetch_weights(jobs: list[Job]) -> None:
    # An existing run has already tried the download, so retry with a shorter timeout.
    timeout = 1.5 if any(job.run_directory.read_manifest() for job in jobs) else 6
    for weights in filter(None, {job.weights for job in jobs}):
        fetch_checkpoint(weights, timeout)


def announce_cluster(executor_config: ExecutorConfig) -> int | None:
    """Print the scheduler that will receive patient data and return its worker count, or return None if local."""
    if not executor_config.scheduler:
        return None
    from riskbook.compute.cluster import connect_client

    with connect_client(executor_config.scheduler) as client:
        worker_count = len(client.nthreads())
    waiting = "" if worker_count else " The run will wait for some."
    print(
        f"Patients' rows go to {pluralize_noun(worker_count, 'Dask worker')} at {executor_config.scheduler}.{waiting}",
        flush=True,
    )
    return worker_count


def warn_if_long(seconds: float, jobs: list[Job]) -> None:
    if seconds > LONG_RUN_SECONDS:
        is_resumed = any((job.run_directory.private / "fits").is_dir() for job in jobs if job.pending)
        print(
            f"Expect about {format_duration(seconds)}{', less what stored fits save' if is_resumed else ''}. "
            "You can stop at any time; the same command goes on from there.",
            flush=True,
        )
