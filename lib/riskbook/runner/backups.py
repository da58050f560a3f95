"""Backing up a published file that a user has edited, before a run replaces or deletes it."""

from itertools import count
from pathlib import Path

from riskbook.files import compute_digest
from riskbook.runner.run_directory import EDITABLE_FILES, SHARED_MODEL_DIRECTORY, RunDirectory

UNVERIFIED_DIRECTORY = "private/replaced"
SAVED_NOTEBOOK_DIRECTORY = "private/scratch/saved"
MTIME_RESOLUTION_SECONDS = 2  # FAT's, the coarsest in use


def hash_file(path: Path) -> str | None:
    return compute_digest(path.read_bytes()) if path.is_file() else None


def back_up_file(run_directory: RunDirectory, name: str, has_checksum: bool, metadata_path: Path | None = None) -> None:
    """Move aside the published file `name`, whose content matches no checksum in the manifest.

    An edited file stays in its directory, unless it may hold cell outputs that were never redacted. With `has_checksum`
    False, the only evidence of an edit is an mtime later than that of `metadata_path`. Copying a directory resets mtimes,
    so a file without that evidence is backed up too, under UNVERIFIED_DIRECTORY.
    """
    path = run_directory.root / name
    suffix = compute_digest(path.read_bytes())[:6]
    is_newer = metadata_path and path.stat().st_mtime > metadata_path.stat().st_mtime + MTIME_RESOLUTION_SECONDS
    if name.startswith("notebooks/"):
        backup = _move_file(path, run_directory.root / SAVED_NOTEBOOK_DIRECTORY, suffix).relative_to(run_directory.root)
        print(f"{name} had been saved over, so that copy is now {backup}.", flush=True)
    elif has_checksum or name in EDITABLE_FILES or is_newer:
        backup = _move_file(path, path.parent, f"edited-{suffix}")
        print(f"{name} had been edited, so that copy is now {backup.name}.", flush=True)
    else:
        directory = run_directory.root / UNVERIFIED_DIRECTORY
        if not directory.exists():
            print(f"Replaced files that have no checksum to detect edits are backed up in {directory}", flush=True)
        backup = _move_file(path, directory / Path(name).parent, suffix).relative_to(run_directory.root)
        if name.startswith(f"{SHARED_MODEL_DIRECTORY}/"):
            print(f"The previous {name}, with any edits, is now {backup}.", flush=True)


def _move_file(path: Path, directory: Path, suffix: str) -> Path:
    """Move `path` into `directory` with `suffix` after its stem, without overwriting different content."""
    directory.mkdir(parents=True, exist_ok=True)
    candidates = (directory / f"{path.stem}-{suffix}{f'-{index}' if index else ''}{path.suffix}" for index in count())
    return path.replace(next(target for target in candidates if hash_file(target) in (None, hash_file(path))))
