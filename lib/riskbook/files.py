"""Content hashing and atomic file writes."""

import hashlib
import json
import uuid
from collections.abc import Iterable
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from riskbook.resources import PACKAGE_DIRECTORY

FITTING_PACKAGES = (
    "numpy",
    "scipy",
    "pandas",
    "scikit-learn",
    "imbalanced-learn",
    "lightgbm",
    "catboost",
    "xgboost",
    "xgboost-cpu",
    "missforest",
    "shap",
)


def compute_digest(*parts: bytes | memoryview) -> str:
    """Return a SHA-256 hash of `parts`, truncated to 32 hexadecimal digits."""
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()[:32]


def compute_source_digest(*directories: str) -> str:
    """Return a hash of the Python files in `directories`, which are relative to the package."""
    paths = sorted(path for directory in directories for path in (PACKAGE_DIRECTORY / directory).rglob("*.py"))
    return compute_digest(*(path.read_bytes() for path in paths if PACKAGE_DIRECTORY / "notebooks" not in path.parents))


@cache
def _get_package_version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def get_package_versions(packages: Iterable[str]) -> dict[str, str]:
    """Return the version of each of `packages` that is installed."""
    return {package: version for package in packages if (version := _get_package_version(package))}


def write_file_atomically(path: Path, content: bytes, private: bool = False) -> None:
    """Write `content` so that `path` holds the old file or the complete new one, even after a crash or a disk error.

    If `private` is True, the file is created with mode 0o600 before any content is written.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        temporary_path.touch(mode=0o600 if private else 0o666)
        temporary_path.write_bytes(content)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def remove_partial_files(*directories: Path) -> None:
    """Delete the temporary files that a killed process left in `directories`."""
    for directory in directories:
        for path in directory.glob(f".{'[0-9a-f]' * 32}.partial"):
            path.unlink(missing_ok=True)


def encode_json(value: Any) -> bytes:
    return json.dumps(value, indent=2, ensure_ascii=False).encode() + b"\n"


def write_json(path: Path, value: Any) -> None:
    write_file_atomically(path, encode_json(value))


def read_json(path: Path) -> Any:
    """Return the parsed file, or None if it is missing or truncated, so that the caller recomputes its content."""
    try:
        return json.loads(path.read_bytes()) if path.is_file() else None
    except ValueError:
        return None
