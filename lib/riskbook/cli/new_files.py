"""Create files for the user without overwriting existing ones."""

import shlex
from collections.abc import Iterable
from pathlib import Path

from riskbook.errors import UserError


def require_new_paths(paths: Iterable[Path], fix: str = "Move it, or choose another directory with --out.") -> None:
    """Raise UserError with `fix` if any of `paths` exists, even as a broken symbolic link."""
    for path in paths:
        if path.exists() or path.is_symlink():
            raise UserError(f"{path} exists already.", fix)


def write_new_files(text_by_path: dict[Path, str]) -> None:
    """Write each text as UTF-8. Nothing is written if any of the paths exists."""
    require_new_paths(text_by_path)
    try:
        for path, text in text_by_path.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("x", encoding="utf-8", newline="\n") as file:
                file.write(text)
    except OSError as error:
        raise UserError(
            f"Cannot write {error.filename}: {error.strerror}.", "Choose another directory with --out."
        ) from None


def format_shell_command(subcommand: str, study_path: Path) -> str:
    """Return the shell-quoted command line `riskbook SUBCOMMAND STUDY_PATH`."""
    return shlex.join(["riskbook", subcommand, str(study_path)])
