"""The subject of a book: a study, a stored model with an external cohort, or finished runs."""

from pathlib import Path
from typing import Any, ClassVar

from pydantic import BaseModel

from riskbook.config.study import YAML_SUFFIXES, Study, compute_file_hash, compute_files_hash, load_study
from riskbook.errors import UserError
from riskbook.files import compute_digest, read_json
from riskbook.runner.book import Book, get_book_directory
from riskbook.runner.synthesis import Synthesis

PRIMARY_MODEL, EQUATION_FILE = "risk_model", "equation.yaml"


class Validation(BaseModel):
    """A model and an external cohort. `data` is the user's argument: `table` itself, or a study file naming it."""

    model: Path
    name: str
    data: Path
    table: Path
    joined_files: list[Path] = []
    options: dict[str, str]
    accepted: list[str]
    title: str
    cautions: list[str]
    settings: dict[str, Any] = {}
    reporting: dict[str, str] = {}

    simulated: ClassVar[bool] = False
    book: ClassVar[str] = "validation"

    def compute_data_hash(self) -> str:
        return compute_files_hash([self.table, *self.joined_files])

    def compute_fingerprint(self) -> str:
        model_path, keys = find_model_file(self.model, self.name), self.model_dump_json(exclude_defaults=True)
        return compute_digest(
            model_path.read_bytes(),
            *(part.encode() for part in (self.compute_data_hash(), compute_file_hash(self.data), keys)),
        )


Subject = Study | Validation | Synthesis
# For each book whose subject is not a Study: the subject's class, and the command that runs the book.
OTHER_SUBJECTS: dict[str, tuple[type[Validation | Synthesis], str]] = {
    Validation.book: (Validation, "validate"),
    Synthesis.book: (Synthesis, "batch"),
}


def get_user_notebook_directory(study: Study) -> Path:
    return get_book_directory(study.path.parent / "notebooks", study.book)


def load_book(subject: Subject) -> Book:
    return Book(subject.book, get_user_notebook_directory(subject) if isinstance(subject, Study) else None)


def serialize_subject(subject: Subject) -> str | dict[str, Any]:
    """Return `subject` in the JSON form that `load_subject` accepts."""
    return str(subject.path) if isinstance(subject, Study) else subject.model_dump(mode="json")


def load_subject(reference: str | Path | dict[str, Any], book: str) -> Subject:
    return OTHER_SUBJECTS[book][0](**reference) if isinstance(reference, dict) else load_study(reference, book)


def find_model_file(root: Path, name: str) -> Path:
    """Return the model's description or equation file. `root` is that file, or a run, validation or model directory."""
    if name == PRIMARY_MODEL and (root.is_file() or root.suffix.lower() in YAML_SUFFIXES):
        return root
    paths = [root / f"{name}.json", root / "private" / "model" / f"{name}.json"]
    summary = read_json(root / "summary.json") or {}
    if name == PRIMARY_MODEL and summary.get("model", {}).get("primary") != "stack":
        paths += [root / "model" / EQUATION_FILE, root / EQUATION_FILE]
    for path in filter(Path.is_file, paths):
        return path
    is_validation = "validation" in (read_json(root / "private" / "run.json") or {})
    if is_validation or (root / "private" / "validation.json").is_file():
        raise UserError(
            f"The validation in {root} stored no updated {name.replace('_', ' ')}; its paper says why.",
            "Give the run's directory instead.",
        )
    raise UserError(
        f"{root} holds no stored {name.replace('_', ' ')}.",
        "Give the directory of a run that has made it; `riskbook status` shows which notebooks have finished.",
    )
