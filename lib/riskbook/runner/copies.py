"""The origin of each notebook that `riskbook edit` has copied beside a study file."""

from pathlib import Path

from riskbook.files import read_json, write_json
from riskbook.runner.notebook import Notebook

ORIGINS_FILE = ".origins.json"


def record_origin(copy_path: Path, original: Notebook) -> None:
    path = copy_path.with_name(ORIGINS_FILE)
    write_json(path, (read_json(path) or {}) | {original.name: original.digest})


def describe_origin(copy: Notebook, original: Notebook | None) -> str:
    """Return a notice if `copy` replaces a chapter of another name or `original` has changed; otherwise ""."""
    origin = (read_json(copy.path.with_name(ORIGINS_FILE)) or {}).get(copy.name)
    if original and original.name != copy.name:
        return f"Your {copy.name} replaces {original.name}. To have both, number yours from 20 up."
    if original and origin and origin != original.digest:
        return (
            f"The original of your {copy.name} has changed since you copied it. To get the changes, move both of its "
            f"files away, run `riskbook edit STUDY {copy.number}`, and carry your edits into the new copy."
        )
    return ""
