"""`riskbook run`: bring a study's paper up to date."""

from pathlib import Path
from typing import Any

from riskbook.cli.jobs import Job, announce_cluster, fetch_weights, warn_if_long
from riskbook.config.study import load_study
from riskbook.runner.forecast import Forecast
from riskbook.runner.kernels import KernelPool
from riskbook.runner.progress import Progress
from riskbook.runner.run_directory import RunDirectory, get_default_directory
from riskbook.runner.runner import ExecutorConfig


def run_study(
    study_name: str | Path,
    out: Path | None = None,
    overrides: dict[str, Any] | None = None,
    only: str | None = None,
    jobs: int | None = None,
    force: bool = False,
    scheduler: str | None = None,
    book: str | None = None,
) -> Path:
    """Execute the study's stale notebooks in the run directory `out`, and return the path of the paper."""
    study, executor_config = load_study(study_name, book), ExecutorConfig(jobs, scheduler)
    out = out or get_default_directory(Path("outputs"), study)
    job = Job(study, RunDirectory(out.resolve()), overrides or {}, only, force)
    fetch_weights([job])
    print(f"{study.title}, at the {job.plan.settings.budget} budget", *job.plan.list_notices(), sep="\n", flush=True)
    worker_count = announce_cluster(executor_config)
    with KernelPool(job.pending) as kernels:
        expected, advice = (
            job.validate_and_estimate(worker_count or executor_config.core_count) if job.pending else ({}, [])
        )
        for line in advice:
            print(line, flush=True)
        warn_if_long(sum(expected.values()), [job])
        forecast = Forecast({("", name): seconds for name, seconds in expected.items()})
        executed_count = job.run_notebooks(kernels, executor_config, Progress(forecast))
    if stale_numbers := [name[:2] for name, reasons in job.plan.compute_staleness().items() if reasons]:
        print(f"Marked as missing or stale in the paper: {', '.join(sorted(stale_numbers))}.")
    print(f"{'Done' if executed_count else 'Nothing to run'}. The paper is {out / 'paper.html'}")
    return out / "paper.html"
