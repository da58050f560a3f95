"""Opening a chapter, under the runner or interactively."""

from functools import partial
from pathlib import Path
from typing import Any

from riskbook.compute.cluster import DaskExecutor
from riskbook.compute.store import FitStore
from riskbook.compute.workers import ProcessExecutor, create_local_executor
from riskbook.config.settings import Settings
from riskbook.config.study import Study
from riskbook.errors import UserError
from riskbook.plotting.style import use_style
from riskbook.reporting.chapter import Chapter
from riskbook.reporting.interactive import open_interactive_chapter
from riskbook.runner.notebook import CONTEXT_PARAMETER
from riskbook.runner.progress import throttle_progress, write_counts
from riskbook.runner.run_directory import RunDirectory
from riskbook.runner.subjects import load_book, load_subject


def open_chapter(number: str, namespace: dict[str, Any], book: str | None = None) -> Chapter:
    """Return chapter `number` of `book`, by default the study's. `namespace` holds the notebook's parameters."""
    use_style()
    if CONTEXT_PARAMETER not in namespace:
        return open_interactive_chapter(number, namespace, book)
    context = namespace[CONTEXT_PARAMETER]
    run_directory, staging = RunDirectory(Path(context["out"])), RunDirectory(Path(context["staging"]))
    study = load_subject(context["study"], context["book"])
    study_book = load_book(study)
    notebook, workers = study_book.find_notebook(number), create_local_executor(context["jobs"])
    workers = DaskExecutor(context["scheduler"], workers) if context["scheduler"] else workers
    if isinstance(workers, ProcessExecutor) and isinstance(study, Study) and not study_book.list_predecessors(notebook):
        # The first chapter fits nothing, so the other cores are free for the workers' imports.
        workers.preload_module("riskbook.models.equation_model")
    report_progress = throttle_progress(partial(write_counts, staging.private / "progress.json"))
    store = FitStore(run_directory.private / "fits", workers, report_progress)
    settings = Settings(**{name: namespace.get(name) for name in notebook.declared} | context["settings"])

    def locate_artifact(name: str) -> RunDirectory:
        # Staleness is computed from the `chapter.read` calls that are literal in the source.
        if name not in notebook.reads:
            raise UserError(f'Write `chapter.read("{name}")` in {notebook.path.name}, with the name as a literal.')
        return run_directory

    return Chapter(study_book, notebook, study, settings, locate_artifact, staging, store, is_interactive=False)
