"""The layout of a run directory, and the manifest that identifies its subject."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from riskbook.config.settings import DEFAULT_BUDGET
from riskbook.config.study import COMPENDIUM, Study
from riskbook.errors import UserError
from riskbook.files import FITTING_PACKAGES, compute_digest, read_json, write_file_atomically
from riskbook.runner.notebook import INJECTED_TAG, STUDY, Notebook
from riskbook.runner.redaction import redact_notebook
from riskbook.runner.subjects import Subject, load_subject, serialize_subject

FORMAT = 1
PACKAGES = ("riskbook", *FITTING_PACKAGES, "matplotlib", "seaborn", "papermill")
PAPER_FILES = ("paper.html", "summary.json")
COMBINED_MANUSCRIPT, TABLES_WORKBOOK = "manuscript.docx", "tables.xlsx"
MAX_MAIN_ITEMS = 7  # tables and figures in the main text
SUBMISSION_DIRECTORY = "submission"
SUBMISSION_MANUSCRIPT = f"{SUBMISSION_DIRECTORY}/manuscript.docx"
SUBMISSION_SUPPLEMENT = f"{SUBMISSION_DIRECTORY}/supplement.docx"
SUBMISSION_CHECKLIST = f"{SUBMISSION_DIRECTORY}/tripod_ai_checklist.docx"
SUBMISSION_FIGURES = tuple(f"{SUBMISSION_DIRECTORY}/Fig{number}.tif" for number in range(1, MAX_MAIN_ITEMS + 1))
# A book with a manuscript always writes REQUIRED_EXPORTS. Which OPTIONAL_EXPORTS it writes depends on its results.
REQUIRED_EXPORTS = (COMBINED_MANUSCRIPT, TABLES_WORKBOOK, SUBMISSION_MANUSCRIPT, SUBMISSION_CHECKLIST)
OPTIONAL_EXPORTS = (SUBMISSION_SUPPLEMENT, *SUBMISSION_FIGURES)
EDITABLE_FILES = (*REQUIRED_EXPORTS, *OPTIONAL_EXPORTS)
SHARED_MODEL_DIRECTORY = "model"
CHAPTER_DIRECTORIES = (
    "tables",
    "figures",
    "notebooks",
    SHARED_MODEL_DIRECTORY,
    *(f"private/{part}" for part in ("products", "tables", "model", "fingerprints", "executed")),
)
CacheMetadata = dict[str, Any]


@dataclass(frozen=True)
class RunDirectory:
    root: Path

    @property
    def private(self) -> Path:
        return self.root / "private"

    @property
    def models(self) -> Path:
        return self.private / "model"

    @property
    def manifest_path(self) -> Path:
        return self.private / "run.json"

    def get_metadata_path(self, notebook: Notebook) -> Path:
        return self.private / "stamps" / f"{notebook.number}.json"

    def get_executed_path(self, notebook_name: str) -> Path:
        """Return the path of the executed notebook with all its outputs."""
        return self.private / "executed" / f"{notebook_name}.ipynb"

    def get_artifact_path(self, name: str) -> Path:
        return self.private / "products" / f"{name}.pkl"

    def get_fingerprints_path(self, fit_hash: str) -> Path:
        """Return the path of a model's development row hashes, stored apart because the model may be shared."""
        return self.private / "fingerprints" / compute_digest(fit_hash.encode())

    def create_private_directory(self) -> None:
        """Create private/ with mode 0o700, and a .gitignore that excludes it from any enclosing repository."""
        self.private.mkdir(mode=0o700, parents=True, exist_ok=True)
        with suppress(PermissionError):  # chmod fails on some network drives, and for a non-owner
            self.private.chmod(0o700)
        if not (self.private / ".gitignore").is_file():
            write_file_atomically(self.private / ".gitignore", b"*\n")

    def read_manifest(self) -> dict[str, Any]:
        """Return the run's subject, last overrides and file list, or {} for a new directory."""
        manifest = read_json(self.manifest_path) or (self._recover_manifest() if self.manifest_path.is_file() else {})
        if manifest.get("format", FORMAT) > FORMAT:
            raise UserError(f"{self.root} was written by a newer riskbook.", "Upgrade, or choose another --out.")
        return manifest

    def _recover_manifest(self) -> dict[str, Any]:
        """Rebuild a corrupt manifest from the cache metadata and summary.json."""
        records = [read_json(path) for path in sorted(self.private.glob("stamps/*.json"))]
        metadata_records = list(filter(None, records))
        # If any cache metadata is corrupt, its file list is lost, so assume that the run owns every chapter file.
        unlisted = [
            f"{part}/{path.name}"
            for part in CHAPTER_DIRECTORIES
            for path in (self.root / part).glob("*")
            if None in records
        ]
        fingerprints = [metadata["inputs"]["products"].get(STUDY) for metadata in metadata_records]
        summary = read_json(self.root / "summary.json") or {}
        return {
            "study_fingerprint": next(filter(None, fingerprints), None),
            "title": summary.get("title", ""),
            "book": summary.get("book", COMPENDIUM),
            "budget": summary.get("budget", DEFAULT_BUDGET),
            "overrides": {},
            "files": sorted(
                {
                    *PAPER_FILES,
                    *EDITABLE_FILES,
                    *unlisted,
                    *(name for metadata in metadata_records for name in metadata["files"]),
                }
            ),
        }

    @property
    def book(self) -> str:
        return self.read_manifest().get("book", COMPENDIUM)

    def has_another_book(self, study: Study) -> bool:
        return self.read_manifest().get("study_fingerprint") is not None and self.book != study.book

    def find_study_path(self) -> Path | None:
        """Return the path of the run's study file, even if it has moved together with this directory."""
        paths = [(self.root / path).resolve() for path in self.read_manifest().get("study_paths", [])]
        return next((path for path in paths if path.is_file()), paths[0] if paths else None)

    def read_subject(self) -> Subject | None:
        """Load the run's subject, or return None if the manifest names none."""
        reference = self.read_manifest().get(self.book) or self.find_study_path()
        return load_subject(reference, self.book) if reference else None

    def build_identity(self, study: Subject) -> dict[str, Any]:
        fields = {"study_fingerprint": study.compute_fingerprint(), "title": study.title, "book": study.book}
        if not isinstance(study, Study):
            return {study.book: serialize_subject(study), **fields}
        paths = [str(study.path)]
        if study.path.anchor == self.root.anchor:
            paths.insert(0, os.path.relpath(study.path, self.root))
        return {"study_paths": paths, **fields}

    def require_same_study(self, study: Study) -> None:
        manifest = self.read_manifest()
        if (
            manifest.get("study_fingerprint") is not None
            and self.find_study_path() != study.path
            and manifest["study_fingerprint"] != study.compute_fingerprint()
        ):
            raise UserError(
                f"{self.root} holds another study, '{manifest['title']}'.", "Choose another directory with --out."
            )
        if self.has_another_book(study):
            raise UserError(
                f"{self.root} holds this study's {self.book} book.",
                f"Choose another directory with --out, or add --book {self.book}.",
            )

    def read_metadata(self, notebook: Notebook) -> CacheMetadata | None:
        return read_json(self.get_metadata_path(notebook))

    def read_executed_notebook(self, notebook: Notebook) -> dict[str, Any] | None:
        """Return the redacted executed notebook for the paper, which omits the injected parameters."""
        metadata = self.read_metadata(notebook) or {"files": []}
        # The private copy sorts last. A reader may have saved over the public one, which is all that 0.2.0 stored.
        names = sorted(name for name in metadata["files"] if name.endswith(".ipynb"))
        executed = read_json(self.root / names[-1]) if names else None
        if not executed:
            return None
        cells = [cell for cell in executed["cells"] if INJECTED_TAG not in cell["metadata"].get("tags", [])]
        return redact_notebook(executed | {"cells": cells})


def get_default_directory(outputs: Path, study: Study) -> Path:
    """Return `outputs`/NAME, or `outputs`/NAME-BOOK if the former contains another book's run."""
    default, suffixed = outputs / study.name, outputs / f"{study.name}-{study.book}"
    return suffixed if RunDirectory(default).has_another_book(study) else default
