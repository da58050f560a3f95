"""A notebook's interface to its run: the settings and artifacts that it reads, and the outputs that it saves."""

import json
import pickle
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any, cast

import cloudpickle
import pandas as pd
from IPython.display import display

from riskbook.cohort.terminology import Terms
from riskbook.compute.store import FitStore
from riskbook.config.settings import Settings
from riskbook.config.study import SIMULATION_NOTICE, Study
from riskbook.errors import UserError
from riskbook.files import write_file_atomically, write_json
from riskbook.metrics.intervals import Bootstrap
from riskbook.reporting.authorship import is_user_call
from riskbook.reporting.export.csv_files import encode_csv
from riskbook.reporting.page import Page
from riskbook.reporting.sentences import format_list
from riskbook.reporting.statements import Statements, Text
from riskbook.runner.book import Book
from riskbook.runner.notebook import BOOK, NOTICES, RECORDS, SETTINGS, STATED, STUDY, Notebook
from riskbook.runner.run_directory import SHARED_MODEL_DIRECTORY, RunDirectory
from riskbook.runner.staleness import get_declared_settings
from riskbook.runner.subjects import Subject

if TYPE_CHECKING:
    from riskbook.models.stored_model import StoredModel


class _DeclaredSettings:
    """A view of the settings in a notebook's parameters cell. Staleness ignores the others, so reading one raises."""

    def __init__(self, settings: Settings, notebook: Notebook) -> None:
        self._settings, self._notebook = settings, notebook

    def __getattr__(self, name: str) -> Any:
        if name in Settings.model_fields and name not in self._notebook.declared:
            raise UserError(
                f"{self._notebook.name} uses the setting '{name}'.", f"Add `{name} = None` to its parameters cell."
            )
        return getattr(self._settings, name)


@dataclass
class Chapter(Page):
    """`locate_artifact` returns the directory that contains a named artifact. All outputs are written to `target`."""

    book: Book
    notebook: Notebook
    study: Subject
    all_settings: Settings
    locate_artifact: Callable[[str], RunDirectory]
    target: RunDirectory
    fit_store: FitStore
    quiet: bool = False
    is_interactive: bool = True  # a cell may be run again, so a repeated name is not a conflict
    _headline: dict[str, Any] = field(default_factory=dict)
    _kept: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        show = None if self.quiet else lambda data, metadata: display(data, raw=True, metadata=metadata)
        prefix = f"{int(self.notebook.number)}."
        super().__init__(self.target.root, prefix, self.study.simulated, self.all_settings.svg, show)
        self.keep(f"{SETTINGS}_{self.notebook.number}", get_declared_settings(self.notebook, self.all_settings))
        self._write_metadata()
        self.say(SIMULATION_NOTICE if self.study.simulated else "", kind="notice")

    @property
    def settings(self) -> Settings:
        return cast(Settings, _DeclaredSettings(self.all_settings, self.notebook))

    @property
    def bootstrap(self) -> Bootstrap:
        return Bootstrap(self.settings.bootstraps, self.settings.seed)

    @cached_property
    def terms(self) -> Terms:
        return self.read("terms")

    def read(self, name: str) -> Any:
        """Return an earlier notebook's artifact, the `study`, the `book`, or the accumulated `settings` or `stated` text."""
        if name in RECORDS:
            records = {
                item.number: self.read(f"{name}_{item.number}") for item in self.book.list_predecessors(self.notebook)
            }
            return records if name == SETTINGS else Statements(*records.values(), self.stated)
        run_directory = self.target if name in self._kept else self.locate_artifact(name)
        if name in (STUDY, BOOK):
            return self.study if name == STUDY else self.book
        return pickle.loads(run_directory.get_artifact_path(name).read_bytes())

    def keep(self, name: str, value: Any) -> None:
        """Pickle `value` as the artifact `name`, for later notebooks to read."""
        self.book.require_artifact_ownership(self.notebook, name)
        self._kept.add(name)
        write_file_atomically(self.target.get_artifact_path(name), cloudpickle.dumps(value))

    def state(self, key: str, *sentences: Text) -> None:
        super().state(key, *sentences)
        self._write_metadata()

    def _resolve_name(self, method: str, name: str) -> str:
        """Return `name`, with the chapter's number appended until no other output uses it."""
        name = resolved = str(name)
        if method != "headline" and set(name) & set("/\\"):
            raise UserError(f"chapter.{method} was given the name '{name}'.", "Use a name with no path separator.")
        if self._is_repeated(method, name) and self.book.is_built_in(self.notebook, (method, name.casefold())):
            raise UserError(f"{self.notebook.name} has two {method}s named '{name}'.", "Rename the one that you added.")
        extension = PurePosixPath(name).suffix if method == "share" else ""
        while self._is_repeated(method, resolved) or self.book.find_owner(self.notebook, (method, resolved.casefold())):
            resolved = f"{resolved.removesuffix(extension)}_{self.notebook.number}{extension}"
        if resolved != name:
            self.notice(
                f"{self.notebook.name}: chapter.{method} saved '{name}' as '{resolved}', as the name is in use."
            )
        return resolved

    def _get_origin(self, method: str, name: str = "") -> dict[str, str]:
        original = self.book.originals.get(self.notebook.number)
        if self.notebook.number not in self.book.copies or self.book.is_built_in(
            self.notebook, (method, name.casefold())
        ):
            return {}
        return {"origin": "user"} if original is None or is_user_call(self, self.notebook, original) else {}

    def _is_repeated(self, method: str, name: str) -> bool:
        return not self.is_interactive and name.casefold() in map(str.casefold, self._numbered.get(method.title(), []))

    def _save_file(self, relative_path: str, content: bytes) -> None:
        super()._save_file(relative_path, content)
        self._write_metadata()

    def private_table(self, name: str, rows: pd.DataFrame, ids: pd.Series | None = None) -> None:
        """Save a table with a `row` for each patient as CSV under private/, with the study's own ids."""
        name = self._resolve_name("private_table", name)
        table = rows.drop(columns="patient", errors="ignore")
        if ids is not None:
            table.insert(1, "id", ids.to_numpy()[table["row"]])
        write_file_atomically(self.target.private / "tables" / f"{name}.csv", encode_csv(table), private=True)

    def store_model(self, model: StoredModel) -> None:
        """Save a model for `riskbook predict` and `riskbook validate`."""
        if parts := model.unstorable_parts:
            return self.say(f"This model was not stored, since a stored model cannot hold {format_list(parts)}.")
        is_new = isinstance(self.study, Study)  # a validation's model keeps the budget that fitted it
        (model.replace_metadata(budget=self.all_settings.budget) if is_new else model).save(self.target.models)
        if model.development_rows is not None:
            path = self.target.get_fingerprints_path(model.description.fit_hash)
            write_file_atomically(path, model.development_rows.astype("<u8").tobytes(), private=True)

    def share(self, name: str, text: str) -> None:
        """Save `text` as the published file model/`name`."""
        self._save_file(f"{SHARED_MODEL_DIRECTORY}/{self._resolve_name('share', name)}", text.encode())

    def headline(self, **values: Any) -> None:
        """Add `values` to summary.json."""
        self._headline |= {self._resolve_name("headline", name): value for name, value in values.items()}
        self._write_metadata()

    def _write_metadata(self) -> None:
        self.keep(f"{STATED}_{self.notebook.number}", self.stated.copy_through_json())
        headline = json.loads(pd.Series(self._headline, dtype=object).to_json())
        metadata = {"headline": headline, "keys": list(self.stated), NOTICES: self.stated.get(NOTICES, [])}
        write_json(self.target.private / "account.json", metadata | {"files": sorted(self.saved_files)})
