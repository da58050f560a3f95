"""A subject, its book and a run directory, from which the staleness of each notebook is computed."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from riskbook.config.settings import Settings, resolve_settings
from riskbook.files import compute_digest
from riskbook.runner.book import Book
from riskbook.runner.copies import describe_origin
from riskbook.runner.notebook import BOOK, STUDY, Notebook
from riskbook.runner.run_directory import RunDirectory
from riskbook.runner.staleness import collect_inputs, list_changed_inputs, list_stale_reasons
from riskbook.runner.subjects import Subject, load_book


@dataclass(frozen=True)
class Plan:
    study: Subject
    run_directory: RunDirectory
    overrides: dict[str, Any]

    @cached_property
    def book(self) -> Book:
        return load_book(self.study)

    @cached_property
    def root_hashes(self) -> dict[str, str]:
        """The hashes of the artifacts that no notebook produces."""
        return {STUDY: self.study.compute_fingerprint(), BOOK: self.book.digest}

    @cached_property
    def settings(self) -> Settings:
        """The settings, by precedence: `--set`, the study file, the budget. Notebook parameters are ignored."""
        return resolve_settings(self.study.settings, self.overrides)

    def collect_notebook_inputs(self, notebook: Notebook) -> dict[str, Any]:
        products = dict(self.root_hashes)
        for producer in self.book.list_parents(notebook):
            products |= (self.run_directory.read_metadata(producer) or {}).get("products", {})
        return collect_inputs(notebook, self.settings, products)

    def compute_staleness(self) -> dict[str, list[str]]:
        """Map each notebook's name to the reasons that it is stale. The list is empty if it is fresh."""
        reasons: dict[str, list[str]] = {}
        for notebook in self.book.list_in_execution_order():
            stale_parents = [producer.name for producer in self.book.list_parents(notebook) if reasons[producer.name]]
            direct_reasons = list_stale_reasons(self.run_directory, notebook, self.collect_notebook_inputs(notebook))
            reasons[notebook.name] = direct_reasons or [
                f"it depends on {name}, which is stale" for name in stale_parents[:1]
            ]
        return reasons

    def list_user_changes(self, notebook: Notebook) -> list[str]:
        """Return the stale reasons caused by the study, data, settings or user notebooks, not by an upgrade."""
        metadata, inputs = self.run_directory.read_metadata(notebook), self.collect_notebook_inputs(notebook)
        if metadata is None:
            return []
        # An earlier release hashed the file's whole text.
        source_hashes = (inputs["source"], compute_digest(notebook.path.read_text("utf-8-sig", "replace").encode()))
        is_edited = notebook.number in self.book.copies and metadata["inputs"]["source"] not in source_hashes
        changes = list_changed_inputs(metadata["inputs"], inputs)
        return [f"notebook {notebook.number} changed", *changes] if is_edited else changes

    def list_notices(self) -> list[str]:
        """Return notices about replaced chapters, outdated copies and ignored parameter values."""
        notes = [describe_origin(copy, self.book.originals.get(number)) for number, copy in self.book.copies.items()]
        notes += [
            f"{notebook.name} has {', '.join(notebook.parameter_overrides)} in its parameters, which applies only by hand. "
            "To publish a setting, give it in the study file or with --set."
            for notebook in self.book.notebooks
            if notebook.parameter_overrides
        ]
        return list(filter(None, notes))
