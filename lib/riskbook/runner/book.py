"""A book: a directory of numbered notebooks, and the `book.yaml` that configures their execution and export."""

import json
from collections.abc import Iterable
from itertools import chain, takewhile
from pathlib import Path
from typing import NamedTuple, Self

import yaml
from pydantic import BaseModel, model_validator

from riskbook.config.study import COMPENDIUM
from riskbook.errors import UserError, suggest_name
from riskbook.files import compute_digest
from riskbook.resources import get_resource_directory
from riskbook.runner.notebook import BOOK, RECORDS, STUDY, Artifact, Notebook, read_notebook
from riskbook.text import quote_names

NOTEBOOK_PATTERN = "[0-9][0-9]_*.py"
USER_ITEMS = "user"  # in a manuscript's `priority`, the tables and figures that a user added
# The keys of summary.json that the runner writes.
SUMMARY_KEYS = (
    "format",
    "book",
    "title",
    "simulated",
    "budget",
    "missing_or_stale",
    "settings",
    "versions",
    "data_hash",
)


class ManuscriptOutline(BaseModel):
    """The statement keys to collect under each heading of the manuscript."""

    abstract: dict[str, list[str]] = {}  # keys of the author's answers to include
    methods: dict[str, list[str]]
    results: dict[str, list[str]]
    discussion: dict[str, list[str]] = {}  # keys to insert before each of the author's answers
    priority: list[str] = []  # the tables and figures of `results` to keep in the main text, highest priority first
    supplement: list[str] = []  # keys that are never in the main text, even if `results` cites them
    references: dict[str, str] = {}  # the book's additions to the library's references, by in-text citation

    @model_validator(mode="after")
    def validate_priority(self) -> Self:
        if unknown := set(self.priority) - {USER_ITEMS, *chain(*self.results.values())}:
            raise ValueError(f"`priority` has {quote_names(sorted(unknown))}, which `results` does not list.")
        return self


class Outline(BaseModel):
    """The schema of `book.yaml`. docs/architecture.md documents each field."""

    kicker: str
    borrows: dict[str, str] = {}
    runs_last: list[str] = []
    summary: list[str] = []
    blind: list[str] = []
    safe_for_blind: list[str] = []
    seconds: dict[str, str] = {}
    manuscript: ManuscriptOutline | None = None


class KeyLocation(NamedTuple):
    notebook: str
    heading: str


def get_book_directory(notebooks: Path, name: str) -> Path:
    return notebooks / ("" if name == COMPENDIUM else name)


def _index_by_number(notebooks: Iterable[Notebook]) -> dict[str, Notebook]:
    result: dict[str, Notebook] = {}
    for notebook in notebooks:
        if duplicate := result.get(notebook.number):
            raise UserError(
                f"{duplicate.path.name} and {notebook.path.name} in {duplicate.path.parent} share a number.",
                "Renumber or move one.",
            )
        result[notebook.number] = notebook
    return result


class Book:
    """The built-in book `name`. A notebook in `user_directory` replaces the one of its number, or adds a chapter."""

    def __init__(self, name: str = COMPENDIUM, user_directory: Path | None = None) -> None:
        self.name, directory = name, get_book_directory(root := get_resource_directory("notebooks"), name)
        self.outline = Outline(**yaml.safe_load((directory / "book.yaml").read_bytes()))
        borrowed = [read_notebook(root / f"{source}.py", alias, name) for alias, source in self.outline.borrows.items()]
        self.originals = _index_by_number([*map(read_notebook, sorted(directory.glob(NOTEBOOK_PATTERN))), *borrowed])
        user_paths = (
            sorted(user_directory.glob(NOTEBOOK_PATTERN)) if user_directory and user_directory != directory else []
        )
        self.copies = _index_by_number(map(read_notebook, user_paths))
        self.notebooks = [notebook for _, notebook in sorted((self.originals | self.copies).items())]
        self.producers = {artifact_name: notebook for notebook in self.notebooks for artifact_name in notebook.keeps}
        for notebook in self.notebooks:
            for kind in notebook.reads & set(RECORDS):
                notebook.reads.remove(kind)
                notebook.reads |= {f"{kind}_{earlier.number}" for earlier in self.list_predecessors(notebook)}
            notebook.conflicts = {artifact for artifact in notebook.artifacts if self.find_owner(notebook, artifact)}

    def is_built_in(self, notebook: Notebook, artifact: Artifact) -> bool:
        """Return True if both `notebook` and the built-in notebook of its number output `artifact`."""
        original = self.originals.get(notebook.number)
        return original is not None and artifact in original.artifacts and artifact in notebook.artifacts

    def find_owner(self, notebook: Notebook, artifact: Artifact) -> str | None:
        """Return the name of whatever has priority over `notebook` for `artifact`, or None if `notebook` may use it.

        A built-in chapter has priority, edited or not, and then the lowest number that has the name as a literal.
        """
        if notebook.number not in self.copies or self.is_built_in(notebook, artifact):
            return None
        method, name = artifact
        if name in {"headline": SUMMARY_KEYS, "keep": (STUDY, BOOK, *RECORDS)}.get(method, ()):
            return "riskbook"
        candidates = (other for other in self.notebooks if artifact in other.artifacts)
        owner = min(candidates, key=lambda other: not self.is_built_in(other, artifact), default=notebook)
        return None if owner.number == notebook.number else owner.name

    def require_artifact_ownership(self, notebook: Notebook, artifact_name: str) -> None:
        """Raise UserError on a name conflict. Renaming the artifact would make `chapter.read` ambiguous."""
        if owner := self.find_owner(notebook, ("keep", artifact_name.casefold())):
            raise UserError(
                f"{notebook.name} keeps '{artifact_name}', a name that {owner} already uses.",
                "Give `keep` another name.",
            )

    @property
    def key_locations(self) -> dict[str, KeyLocation]:
        """A mapping from each statement key to the first notebook and heading that state it."""
        return {
            key: KeyLocation(notebook.name, heading)
            for notebook in reversed(self.notebooks)
            for key, heading in notebook.headings.items()
            if tuple(key.casefold().split(" ", 1)) not in notebook.conflicts
        }

    @property
    def digest(self) -> str:
        return compute_digest(
            self.outline.model_dump_json(exclude={"seconds"}).encode(),
            json.dumps(self.key_locations, sort_keys=True).encode(),
        )

    def list_in_execution_order(self) -> list[Notebook]:
        positions = {number: index for index, number in enumerate(self.outline.runs_last)}
        return sorted(self.notebooks, key=lambda notebook: positions.get(notebook.number, -1))

    def list_predecessors(self, notebook: Notebook) -> list[Notebook]:
        """Return the notebooks that precede `notebook` in execution order."""
        return list(takewhile(lambda earlier: earlier.number != notebook.number, self.list_in_execution_order()))

    def find_notebook(self, query: str) -> Notebook:
        """Return the notebook whose number, name or topic equals `query`."""
        name = Path(query).stem
        for notebook in self.notebooks:
            if name.zfill(2) == notebook.number or name in (notebook.name, notebook.name[3:]):
                return notebook
        names = [notebook.name for notebook in self.notebooks]
        raise UserError(
            f"There is no notebook '{query}'.{suggest_name(name, names)}", f"Choose from {', '.join(names)}."
        )

    def list_parents(self, notebook: Notebook) -> list[Notebook]:
        """Return the notebooks that keep an artifact that `notebook` reads."""
        return [producer for producer in self.list_predecessors(notebook) if producer.keeps & notebook.reads]

    def list_ancestors(self, notebook: Notebook) -> list[Notebook]:
        """Return the transitive dependencies of `notebook`, in execution order."""
        needed, result = set(notebook.reads), []
        for earlier in reversed(self.list_predecessors(notebook)):
            if needed & earlier.keeps:
                needed |= earlier.reads
                result.append(earlier)
        return result[::-1]

    def require_runnable(self, notebook: Notebook) -> None:
        if notebook.parse_error:
            raise UserError(notebook.parse_error)
        for artifact_name in sorted(notebook.keeps):
            self.require_artifact_ownership(notebook, artifact_name)
        for artifact_name in sorted(notebook.reads):
            self.require_readable(notebook, artifact_name)

    def require_readable(self, notebook: Notebook, artifact_name: str) -> None:
        producer, blind = self.producers.get(artifact_name), self.outline.blind
        if producer is None and artifact_name not in (STUDY, BOOK):
            raise UserError(
                f"{notebook.name} reads '{artifact_name}', which no notebook keeps."
                f"{suggest_name(artifact_name, self.producers)}"
            )
        if producer and producer not in self.list_predecessors(notebook):
            raise UserError(f"{notebook.name} reads '{artifact_name}' from {producer.name}, which runs after it.")
        is_safe = artifact_name in self.outline.safe_for_blind or (producer and producer.number in blind)
        if notebook.number in blind and not is_safe:
            raise UserError(
                f"{notebook.name} may not read '{artifact_name}': it holds test rows.",
                f"It may read {quote_names(self.outline.safe_for_blind)}.",
            )
