"""`riskbook batch`: run each study at each seed, then write the synthesis."""

import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from riskbook.cli.jobs import Job, announce_cluster, fetch_weights, warn_if_long
from riskbook.config.settings import BUDGETS, DEFAULT_BUDGET, resolve_settings
from riskbook.config.study import COMPENDIUM, Study, load_study
from riskbook.errors import UserError
from riskbook.reporting.export.run_outputs import publish_paper
from riskbook.runner.book import Book
from riskbook.runner.forecast import ChapterKey, Forecast
from riskbook.runner.kernels import KernelPool
from riskbook.runner.plan import Plan
from riskbook.runner.progress import Progress
from riskbook.runner.publishing import require_no_unowned_files, update_manifest
from riskbook.runner.run_directory import RunDirectory
from riskbook.runner.runner import ExecutorConfig, Runner
from riskbook.runner.synthesis import Synthesis, read_summary
from riskbook.text import pluralize_noun, quote_names

RUNS_DIRECTORY = "runs"
NamedRun = tuple[str, Path]  # a cohort's name and one of its run directories


def run_batch(
    sources: Sequence[str | Path],
    out: Path,
    seeds: int = 1,
    overrides: dict[str, Any] | None = None,
    only: str | None = None,
    jobs: int | None = None,
    force: bool = False,
    scheduler: str | None = None,
    book: str | None = None,
) -> None:
    """Run and pool `sources`, each a study or a directory of finished results, into the directory `out`."""
    run_directory, executor_config, overrides = (
        RunDirectory(out.resolve()),
        ExecutorConfig(jobs, scheduler),
        overrides or {},
    )
    if run_directory.read_manifest() and run_directory.book != Synthesis.book:
        raise UserError(f"{out} holds a run or a validation.", "Choose another directory with --out.")
    require_no_unowned_files(empty := Plan(Synthesis(cohorts={}), run_directory, {}))
    received, batch_jobs = list[NamedRun](), list[Job]()
    for source in sources:
        with _add_error_context(source):
            received += (results := _find_results(Path(source)))
            batch_jobs += (
                [] if results else _create_jobs(load_study(source, book), run_directory, seeds, overrides, only, force)
            )
    _require_unique_runs(batch_jobs, received)
    fetch_weights(batch_jobs)

    progress = _prepare_jobs(batch_jobs, announce_cluster(executor_config), executor_config)
    if not run_directory.read_manifest():
        run_directory.create_private_directory()
        update_manifest(empty, [])  # so that `riskbook run` rejects this directory
    failed = _run_jobs(progress, executor_config)
    finished = [(job.study.name, job.run_directory.root) for job in batch_jobs if _format_job_name(job) not in failed]
    synthesis = _build_synthesis([*finished, *received], [f"{name} failed." for name in failed])
    if synthesis.cohorts:
        notebooks, plan = Book(Synthesis.book).list_in_execution_order(), Plan(synthesis, run_directory, {})
        with KernelPool(notebooks if any(plan.compute_staleness().values()) else []) as kernels:
            executed_count = Runner(plan, notebooks, kernels, Progress(Forecast({}), "The synthesis")).run_notebooks(
                publish_paper
            )
        has_changes = executed_count or any(job.pending for job in batch_jobs)
        print(f"{'Done' if has_changes else 'Nothing to run'}. The synthesis is {out / 'paper.html'}")
    else:
        print("No run is finished, so no synthesis was written.", *synthesis.left_out)
    if failed:
        raise UserError(
            f"{pluralize_noun(len(failed), 'run')} of {len(batch_jobs)} failed: {quote_names(failed)}.",
            "Fix the cause above; the same command then runs only what is left.",
        )


@contextmanager
def _add_error_context(source: str | Path) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"Nothing was run, because of {source}. {error.cause}", *error.fixes) from None


def _format_job_name(job: Job) -> str:
    return f"{job.study.name}, seed {job.plan.settings.seed}"


def _create_jobs(
    study: Study, batch: RunDirectory, seeds: int, overrides: dict[str, Any], only: str | None, force: bool
) -> list[Job]:
    first, base_directory = resolve_settings(study.settings, overrides).seed, batch.root / RUNS_DIRECTORY / study.name
    return [
        Job(study, RunDirectory(base_directory / f"seed-{seed}"), overrides | {"seed": seed}, only, force)
        for seed in range(first, first + seeds)
    ]


def _find_results(source: Path) -> list[NamedRun]:
    """Return the finished runs in `source`: a run directory, a batch directory, or one cohort's directory in it."""
    if (source / "study.yaml").is_file():
        return []
    source = source.resolve()
    summary_paths = sorted(
        [*source.glob(f"{RUNS_DIRECTORY}/*/seed-*/summary.json"), *source.glob("seed-*/summary.json")]
    )
    runs = [path.parent for path in summary_paths or source.glob("summary.json")]
    if any(read_summary(run).get("book", COMPENDIUM) not in (COMPENDIUM, "model") for run in runs):
        raise UserError("It holds no run of a study.", "Give the directory of a run, or of a batch with its runs.")
    return [((run.parent if run.name.startswith("seed-") else run).name, run) for run in runs]


def _get_cohort_identity(summary: dict[str, Any]) -> tuple[str, str]:
    return summary["title"], summary["data_hash"]


def _require_unique_runs(batch_jobs: list[Job], received: list[NamedRun]) -> None:
    """Raise UserError if two runs are duplicates, which would narrow every interval, or share a directory."""
    runs = [
        (job.study.path, (job.study.title, job.study.compute_data_hash()), job.plan.settings.seed) for job in batch_jobs
    ]
    runs += [(run, _get_cohort_identity(summary := read_summary(run)), summary["seed"]) for _, run in received]
    seen: dict[Any, Path] = {}
    for source, *run in runs:
        if earlier := seen.get(key := tuple(run)):
            raise UserError(
                f"{earlier} and {source} have the same table, title and seed.",
                "Give each cohort once. If these are different patients, give them different titles.",
            )
        seen[key] = source
    for job in batch_jobs:
        # Some file systems ignore case.
        if (earlier := seen.setdefault(job.study.name.casefold(), job.study.path)) != job.study.path:
            raise UserError(f"{earlier} and {job.study.path} would share a directory.", "Rename one of them.")


def _prepare_jobs(
    batch_jobs: list[Job], worker_count: int | None, executor_config: ExecutorConfig
) -> list[tuple[Job, Progress]]:
    """Validate each cohort that has pending notebooks, print the workload, and pair each job with its Progress."""
    headings = [f"[{index}/{len(batch_jobs)}] {_format_job_name(job)}" for index, job in enumerate(batch_jobs, 1)]
    expected, notes = dict[ChapterKey, float](), dict[str, None]()
    for job, heading in zip(batch_jobs, headings, strict=True):
        with _add_error_context(job.study.path):
            seconds, advice = (
                job.validate_and_estimate(worker_count or executor_config.core_count) if job.pending else ({}, [])
            )
        expected |= {(heading, chapter): value for chapter, value in seconds.items()}
        if job.study.book != COMPENDIUM:
            advice = [*advice, "Its model book tests no claim. For those, add --book compendium."]
        notes |= dict.fromkeys(f"{job.study.name}: {line}" for line in [*job.plan.list_notices(), *advice])
    pending_count = sum(bool(job.pending) for job in batch_jobs)
    print(f"{pluralize_noun(len(batch_jobs), 'run')}, of which {pending_count:,} to do", *notes, sep="\n", flush=True)
    warn_if_long(sum(expected.values()), batch_jobs)
    forecast = Forecast(expected)
    return [(job, Progress(forecast, heading)) for job, heading in zip(batch_jobs, headings, strict=True)]


def _run_jobs(batch_jobs: list[tuple[Job, Progress]], executor_config: ExecutorConfig) -> list[str]:
    """Run `batch_jobs` in order, and return the names of those that failed."""
    failed = []
    for job, progress in batch_jobs:
        started = time.monotonic()
        try:
            with KernelPool(job.pending) as kernels:
                if job.run_notebooks(kernels, executor_config, progress):
                    print(f"{progress.heading:<48}{time.monotonic() - started:6.0f} s", flush=True)
        except UserError as error:
            print(f"{progress.heading} failed. {error}", file=sys.stderr, flush=True)
            failed.append(_format_job_name(job))
            for notebook in job.pending:
                progress.finish_chapter(notebook.name)
    return failed


def _build_synthesis(runs: list[NamedRun], left_out: list[str]) -> Synthesis:
    """Group the finished `runs` by cohort. Simulated cohorts are pooled only if there is no real one."""
    summaries = {run: read_summary(run) for _, run in runs}
    has_real = any(not summary["simulated"] and not summary["missing_or_stale"] for summary in summaries.values())
    names, cohorts = dict[tuple[str, str], str](), dict[str, list[Path]]()
    for name, run in sorted(runs, key=lambda named_run: (named_run[0], summaries[named_run[1]]["seed"] or 0)):
        summary = summaries[run]
        if summary["missing_or_stale"]:
            left_out.append(f"{name}, seed {summary['seed']} is unfinished.")
        elif summary["simulated"] and has_real:
            left_out.append(f"{name} is simulated, and is not pooled with real cohorts.")
        else:
            unique = f"{name} ({len(cohorts) + 1})" if name in cohorts else name
            cohorts.setdefault(names.setdefault(_get_cohort_identity(summary), unique), []).append(run)
    budgets = {summaries[run]["budget"] for runs in cohorts.values() for run in runs}
    settings = {"budget": next((name for name in BUDGETS if name in budgets), DEFAULT_BUDGET)}
    return Synthesis(cohorts=cohorts, left_out=list(dict.fromkeys(left_out)), simulated=not has_real, settings=settings)
