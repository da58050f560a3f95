"""Paths of the bundled notebooks and built-in study files."""

from pathlib import Path
from typing import Literal

PACKAGE_DIRECTORY = Path(__file__).parent


def get_resource_directory(name: Literal["notebooks", "data"]) -> Path:
    """Return the directory `name`, which is inside the package in a wheel and at the repository root in a checkout."""
    bundled = PACKAGE_DIRECTORY / name
    return bundled if bundled.is_dir() else PACKAGE_DIRECTORY.parents[1] / name
