"""Moving staged outputs into a run directory without overwriting a file that the manifest does not list."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from riskbook.errors import UserError
from riskbook.files import compute_digest, read_json, write_file_atomically, write_json
from riskbook.runner.backups import back_up_file, hash_file
from riskbook.runner.book import Book
from riskbook.runner.notebook import Notebook
from riskbook.runner.plan import Plan
from riskbook.runner.redaction import count_withheld_outputs, serialize_redacted
from riskbook.runner.run_directory import (
    CHAPTER_DIRECTORIES,
    FORMAT,
    OPTIONAL_EXPORTS,
    PAPER_FILES,
    REQUIRED_EXPORTS,
    SHARED_MODEL_DIRECTORY,
    CacheMetadata,
    RunDirectory,
)
from riskbook.runner.staleness import hash_artifacts, list_stale_reasons
from riskbook.text import pluralize_noun

WITHHELD_DIRECTORY = "private/withheld"


def _require_owned_files(run_directory: RunDirectory, names: Iterable[str]) -> None:
    owned = set(run_directory.read_manifest().get("files", []))
    for name in names:
        if name not in owned and (run_directory.root / name).exists():
            raise UserError(
                f"{run_directory.root / name} was not made by this run.",
                "Move it, or choose another directory with --out.",
            )


def list_run_outputs(book: Book) -> tuple[str, ...]:
    return (*PAPER_FILES, *REQUIRED_EXPORTS) if book.outline.manuscript else PAPER_FILES


def require_no_unowned_files(plan: Plan) -> None:
    """Raise UserError for an unowned output path now, rather than after the fitting."""
    run_directory, run_outputs = plan.run_directory, list_run_outputs(plan.book)
    if run_directory.root.is_file():
        raise UserError(f"{run_directory.root} is a file.", "Give --out a directory.")
    run_outputs += OPTIONAL_EXPORTS if plan.book.outline.manuscript else ()
    for directory in {(run_directory.root / name).parent for name in run_outputs}:
        if directory.is_file():
            raise UserError(f"{directory} is a file, and the run writes a directory of that name.", "Move it.")
    _require_owned_files(
        run_directory,
        run_outputs
        if run_directory.read_manifest()
        else (*run_outputs, *(part for part in CHAPTER_DIRECTORIES if part != SHARED_MODEL_DIRECTORY)),
    )


def update_manifest(plan: Plan, names: Iterable[str], released: Iterable[str] = (), **entries: Any) -> None:
    """Add `names` to the manifest and remove `released`. Call this before writing, so a crash leaves no unowned file."""
    manifest, names = plan.run_directory.read_manifest(), list(names)
    _require_owned_files(plan.run_directory, names)
    updated = manifest | {
        "format": FORMAT,
        **plan.run_directory.build_identity(plan.study),
        "budget": plan.settings.budget,
        "overrides": plan.overrides,
        "files": sorted({*manifest.get("files", []), *names} - set(released)),
        **entries,
    }
    if updated != manifest:
        write_json(plan.run_directory.manifest_path, updated)


def prepare_replacement(plan: Plan, checksums: dict[str, str | None], metadata_path: Path | None = None) -> None:
    """Back up user edits and record new checksums. Call this before replacing or deleting any published file.

    `checksums` maps each file name to the digest of its new content, or to None if the file is to be deleted.
    """
    recorded = plan.run_directory.read_manifest().get("exports", {})
    update_manifest(plan, [name for name, checksum in checksums.items() if checksum])
    for name, checksum in checksums.items():
        if name.startswith("private/"):
            continue
        current = hash_file(plan.run_directory.root / name)
        if current not in (None, checksum, *recorded.get(name, []), *_hash_executed_notebook(plan.run_directory, name)):
            back_up_file(plan.run_directory, name, name in recorded, metadata_path)
            current = None
        # Both checksums, since the process may be killed on either side of the write.
        recorded[name] = list(filter(None, [checksum, current]))
    update_manifest(plan, [], exports=recorded)


def _hash_executed_notebook(run_directory: RunDirectory, name: str) -> list[str]:
    """Return the digests of the complete and redacted forms of `name`, if it is an executed notebook."""
    path = run_directory.get_executed_path(Path(name).stem)
    executed = read_json(path) if name.startswith("notebooks/") else None
    return [compute_digest(path.read_bytes()), compute_digest(serialize_redacted(executed))] if executed else []


def publish_file(plan: Plan, name: str, content: bytes) -> None:
    prepare_replacement(plan, {name: compute_digest(content)})
    write_file_atomically(plan.run_directory.root / name, content)


def delete_files(plan: Plan, names: Iterable[str], metadata_path: Path | None = None) -> None:
    checksums: dict[str, str | None] = dict.fromkeys(sorted(names))
    prepare_replacement(plan, checksums, metadata_path)
    for name in checksums:
        (plan.run_directory.root / name).unlink(missing_ok=True)


def publish_chapter(plan: Plan, notebook: Notebook, staging: RunDirectory, metadata: dict[str, Any]) -> None:
    """Replace a chapter's files. Its cache metadata is invalidated first and rewritten last."""
    run_directory, previous, metadata_path = (
        plan.run_directory,
        plan.run_directory.read_metadata(notebook),
        plan.run_directory.get_metadata_path(notebook),
    )
    chapter_metadata = read_json(staging.private / "account.json") or {"headline": {}, "keys": []}
    staged = _list_staged_files(staging, {f"notebooks/{notebook.name}.ipynb", *chapter_metadata.pop("files", [])})
    checksums = {name: hash_file(path) for name, path in staged.items()}
    metadata = metadata | {"name": notebook.name, "products": hash_artifacts(staging, notebook), **chapter_metadata}
    outdated = set(previous["files"] if previous else []) - set(staged)
    _require_owned_files(run_directory, staged)
    _transfer_ownership(plan, notebook, checksums)
    prepare_replacement(plan, checksums, metadata_path if previous else None)
    if previous:
        delete_files(plan, outdated, metadata_path)
        write_json(metadata_path, _invalidate_metadata(previous))
    for name, path in staged.items():
        (run_directory.root / name).parent.mkdir(parents=True, exist_ok=True)
        path.replace(run_directory.root / name)
    write_json(metadata_path, metadata | {"files": sorted(staged)})
    update_manifest(plan, [], released=outdated)
    _report_withheld(plan, notebook, staged)


def _list_staged_files(staging: RunDirectory, allowed: set[str]) -> dict[str, Path]:
    """Map each destination name to its staged path. A file outside private/ and not in `allowed` is withheld."""
    paths = {
        f"{part}/{path.name}": path for part in CHAPTER_DIRECTORIES for path in sorted((staging.root / part).glob("*"))
    }
    return {
        name if name in allowed or name.startswith("private/") else f"{WITHHELD_DIRECTORY}/{name}": path
        for name, path in paths.items()
        if path.is_file()
    }


def _report_withheld(plan: Plan, notebook: Notebook, names: Iterable[str]) -> None:
    path = plan.run_directory.get_executed_path(notebook.name)
    if output_count := count_withheld_outputs(read_json(path), include_stderr=notebook.number in plan.book.copies):
        print(
            f"{notebook.name}: {pluralize_noun(output_count, 'cell output')} not published. Only what is passed "
            "to `chapter` "
            f"(say, table, figure, source) is published. The complete notebook is {path}",
            flush=True,
        )
    for name in names:
        if name.startswith(WITHHELD_DIRECTORY):
            print(
                f"{notebook.name}: a file not written by `chapter` is kept in {plan.run_directory.root / name}",
                flush=True,
            )


def _invalidate_metadata(metadata: CacheMetadata) -> CacheMetadata:
    return metadata | {"inputs": metadata["inputs"] | {"source": "being replaced"}}


def _transfer_ownership(plan: Plan, notebook: Notebook, checksums: dict[str, str | None]) -> None:
    """Remove the files in `checksums` from other chapters' cache metadata. Raise UserError if such a chapter is fresh."""
    run_directory = plan.run_directory
    changed = {
        name.casefold() for name, checksum in checksums.items() if hash_file(run_directory.root / name) != checksum
    }
    for other in plan.book.notebooks:
        if other.number == notebook.number or not (metadata := run_directory.read_metadata(other)):
            continue
        if not (conflicts := [name for name in metadata["files"] if name.casefold() in changed]):
            continue
        if not list_stale_reasons(run_directory, other, plan.collect_notebook_inputs(other)):
            raise UserError(
                f"{notebook.name} and {other.name} both write {conflicts[0]}.", "Rename it in your own notebook."
            )
        remaining = [name for name in metadata["files"] if name not in conflicts]
        write_json(run_directory.get_metadata_path(other), _invalidate_metadata(metadata) | {"files": remaining})


def remove_deleted_chapters(plan: Plan) -> bool:
    """Delete the files of chapters that are no longer in the book, and return True if there were any."""
    current_paths = set(map(plan.run_directory.get_metadata_path, plan.book.notebooks))
    orphans = sorted(set(plan.run_directory.private.glob("stamps/*.json")) - current_paths)
    for metadata_path in orphans:
        names = (read_json(metadata_path) or {}).get("files", [])
        delete_files(plan, names, metadata_path)
        metadata_path.unlink()
        # A remaining chapter that lists one of these files is now stale, and writes it again.
        update_manifest(plan, [], released=names)
    return bool(orphans)


def restore_executed_notebooks(plan: Plan) -> bool:
    """Reset each file under notebooks/ to its redacted form, and return True if any differed.

    A file differs if a reader saved over it, or if an earlier release published it with all its outputs.
    """
    run_directory, is_changed = plan.run_directory, False
    for name in run_directory.read_manifest().get("files", []):
        if not name.startswith("notebooks/") or not (path := run_directory.root / name).is_file():
            continue
        complete_path = run_directory.get_executed_path(path.stem)
        # Release 0.2.0 stored no complete copy.
        executed = read_json(complete_path if complete_path.is_file() else path)
        if executed and (content := serialize_redacted(executed)) != path.read_bytes():
            publish_file(plan, name, content)
            is_changed = True
    return is_changed
