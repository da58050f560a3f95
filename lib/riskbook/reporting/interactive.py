"""Opening a chapter in JupyterLab or under plain papermill. Nothing is published.

Fresh artifacts are read from the stored run. The others are computed in `private/scratch/` by executing the earlier
notebooks without output. The open notebook's saved file is not relied on, since its cells may have unsaved edits.
"""

import json
import runpy
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from riskbook.compute.store import FitStore
from riskbook.compute.tabpfn_checkpoints import fetch_checkpoint
from riskbook.compute.workers import create_local_executor
from riskbook.config.settings import Settings, parse_setting_value, resolve_settings
from riskbook.config.study import BUILT_IN_STUDIES, Study, load_study
from riskbook.errors import UserError
from riskbook.files import compute_digest, read_json, write_file_atomically, write_json
from riskbook.reporting.chapter import Chapter
from riskbook.reporting.kernel import install_kernel_hooks
from riskbook.runner.notebook import PATH_PARAMETERS, RELATIVE_RUN_DIRECTORY, Notebook, parse_assignments
from riskbook.runner.plan import Plan
from riskbook.runner.progress import throttle_progress
from riskbook.runner.run_directory import RunDirectory, get_default_directory
from riskbook.runner.staleness import collect_inputs, hash_artifacts, list_stale_reasons
from riskbook.runner.subjects import OTHER_SUBJECTS

_INJECTED_HEADER = "# Parameters\n"
_PREPARED_CHAPTER: ContextVar[Chapter | None] = ContextVar("prepared", default=None)


def open_interactive_chapter(number: str, namespace: dict[str, Any], book: str | None) -> Chapter:
    if prepared := _PREPARED_CHAPTER.get():
        return prepared
    names = _list_parameter_names(namespace)
    given = {name: parse_setting_value(name, namespace[name]) for name in names if namespace.get(name) is not None}
    plan = _build_plan(namespace.get("study"), namespace.get("out"), book)
    return _Session(plan, given).open_notebook(number, names)


def _list_parameter_names(namespace: dict[str, Any]) -> list[str]:
    """Return the names in the last executed parameters cell, and in papermill's, which may hold a misspelt one."""
    history = namespace.get("In", [])
    parameter_cells = [
        cell for cell in history if "out" in parse_assignments(cell) and not cell.startswith(_INJECTED_HEADER)
    ]
    cells = parameter_cells[-1:] + [cell for cell in history if cell.startswith(_INJECTED_HEADER)]
    names = {name for cell in cells for name in parse_assignments(cell)} or set(namespace) & set(Settings.model_fields)
    return sorted(names - set(PATH_PARAMETERS))


def _build_plan(study: str | None, out: str | None, book: str | None) -> Plan:
    # JupyterLab runs a notebook in its own directory, which is below the one where `riskbook run` is invoked.
    base_directory = next(
        (path.parent for path in (Path.cwd(), Path.cwd().parent) if path.name == "notebooks"), Path.cwd()
    )

    def resolve_path(path: str | Path) -> Path:
        given = Path(str(path)).expanduser()
        return (given if given.exists() else base_directory / given).resolve()

    run_directory = RunDirectory(resolve_path(out)) if out else None
    if out == RELATIVE_RUN_DIRECTORY and not (run_directory and run_directory.read_manifest()):
        run_directory = None
    subject = run_directory.read_subject() if run_directory and study is None else None
    if book in OTHER_SUBJECTS and not (subject and subject.book == book):
        raise UserError(
            f"This notebook belongs to a {book}.",
            f"Set `out` to the directory that `riskbook {OTHER_SUBJECTS[book][1]}` wrote.",
        )
    if isinstance(subject, Study) and book not in (None, subject.book):
        raise UserError(f"This notebook is of the {book} book, and `out` holds the {subject.book} book.")
    if book not in OTHER_SUBJECTS and not isinstance(subject, Study):
        if study is None and out == RELATIVE_RUN_DIRECTORY:
            raise UserError(
                "This notebook is from a run whose private/ directory is not here, so its study is unknown.",
                "Set `study` in the first code cell to the study file, or `out` to the run's directory.",
            )
        study = study or ("study.yaml" if (base_directory / "study.yaml").is_file() else BUILT_IN_STUDIES[0])
        subject = load_study(
            resolve_path(study) if resolve_path(study).is_file() else str(study),
            book or (run_directory.book if run_directory and run_directory.read_manifest() else None),
        )
        run_directory = run_directory or _find_run_directory(subject, base_directory)
        run_directory.require_same_study(subject)
    assert subject and run_directory
    return Plan(subject, run_directory, run_directory.read_manifest().get("overrides", {}))


def _find_run_directory(study: Study, base_directory: Path) -> RunDirectory:
    """Return the run directory of `study` among the conventional paths under `base_directory`, or else the default."""
    default = get_default_directory(base_directory / "outputs", study)
    for root in (
        default,
        *sorted(base_directory.glob("*/")),
        *sorted(base_directory.glob("outputs/*/")),
        base_directory.parent / "outputs" / study.name,
    ):
        with suppress(OSError, UserError):  # a directory of another user may be unreadable
            if RunDirectory(root).find_study_path() == study.path and RunDirectory(root).book == study.book:
                return RunDirectory(root)
    return RunDirectory(default)


class _Session:
    def __init__(self, plan: Plan, given: dict[str, Any]) -> None:
        self.plan, self.book, self.run_directory, self.given = plan, plan.book, plan.run_directory, given
        self.scratch = RunDirectory(plan.run_directory.private / "scratch")
        budget = {"budget": plan.run_directory.read_manifest().get("budget", "smoke")}
        self.settings = resolve_settings(plan.study.settings, budget, given)
        self.earlier_settings = resolve_settings(plan.study.settings, budget, plan.overrides, given)
        self.hashes, self.computed = dict(plan.root_hashes), list[str]()
        self.sources: dict[str, RunDirectory] = {}
        self.progress = install_kernel_hooks()

    def open_notebook(self, number: str, names: list[str]) -> Chapter:
        saved, is_new = self.book.find_notebook(number), not self.run_directory.read_manifest()
        notebook = replace(saved, parameters=saved.parameters | dict.fromkeys(names, ""))
        self.run_directory.create_private_directory()
        if is_new and "tabpfn" in self.settings.models and "tabpfn_weights" in notebook.declared:
            fetch_checkpoint(self.settings.tabpfn_weights, timeout=5)
        for parent in self.book.list_parents(notebook):
            self._prepare_artifacts(parent)
        chapter = self._create_chapter(notebook, self.settings, self.scratch, quiet=False)
        unused = [
            name for name in self.plan.overrides if name in notebook.declared and name not in (*self.given, "budget")
        ]
        chapter.say(
            f"Run by hand on “{self.plan.study.title}”, at the {self.settings.budget} budget, in {self.run_directory.root}.",
            "Results go to its private/scratch/, and nothing is published.",
            "There is no stored run." if is_new else "",
            f"Notebooks {', '.join(self.computed)} were computed for this one." if self.computed else "",
            f"The stored run overrode {', '.join(unused)}; this notebook uses the study's value." if unused else "",
            kind="notice",
        )
        return chapter

    def _create_chapter(self, notebook: Notebook, settings: Settings, target: RunDirectory, quiet: bool) -> Chapter:
        def locate_artifact(artifact_name: str) -> RunDirectory:
            self.book.require_readable(notebook, artifact_name)
            return (
                self._prepare_artifacts(self.book.producers[artifact_name])
                if artifact_name in self.book.producers
                else self.run_directory
            )

        store = FitStore(
            self.run_directory.private / "fits",
            create_local_executor(None),
            throttle_progress(partial(self.progress, notebook.name)),
        )
        return Chapter(self.book, notebook, self.plan.study, settings, locate_artifact, target, store, quiet)

    def _prepare_artifacts(self, earlier: Notebook) -> RunDirectory:
        """Bring the artifacts of `earlier` up to date, and return the directory that contains them."""
        if earlier.number not in self.sources:
            for parent in self.book.list_parents(earlier):
                self._prepare_artifacts(parent)
            inputs, source = collect_inputs(earlier, self.earlier_settings, self.hashes), self.run_directory
            if list_stale_reasons(source, earlier, inputs):
                source = RunDirectory(self.scratch.root / "earlier" / compute_digest(json.dumps(inputs).encode()))
                self.computed.append(earlier.number)
                if source.read_metadata(earlier) is None:
                    self._execute_silently(earlier, source)
            self.hashes |= read_json(source.get_metadata_path(earlier))["products"]
            self.sources[earlier.number] = source
        return self.sources[earlier.number]

    def _execute_silently(self, earlier: Notebook, target: RunDirectory) -> None:
        self.book.require_runnable(earlier)
        self.progress(earlier.name, None)
        write_file_atomically(script := target.private / f"{earlier.name}.py", earlier.render_source().encode())
        token = _PREPARED_CHAPTER.set(self._create_chapter(earlier, self.earlier_settings, target, quiet=True))
        try:
            runpy.run_path(str(script))
        finally:
            _PREPARED_CHAPTER.reset(token)
        write_json(target.get_metadata_path(earlier), {"products": hash_artifacts(target, earlier)})
