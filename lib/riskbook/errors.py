"""Exceptions for invalid user input."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any, Self


class Fix:
    """A suggested correction: a `description`, and any `keys` to add to the study file."""

    def __init__(self, description: str = "", /, **keys: Any) -> None:
        self.description, self.keys = description, keys

    def __str__(self) -> str:
        from riskbook.yaml_writer import format_yaml  # deferred, so that `--help` does not import PyYAML

        return self.description + "".join(f"\n    {name}: {format_yaml(value)}" for name, value in self.keys.items())


class UserError(Exception):
    """An input error, displayed without a traceback as its `cause` followed by its `fixes`.

    Examples
    --------
    >>> print(UserError("The table has no column 'age'.", "Add it."))
    The table has no column 'age'. Add it.
    """

    def __init__(self, cause: str, *fixes: Fix | str) -> None:
        super().__init__(cause, *fixes)
        self.cause = cause
        self.fixes = [Fix(fix) if isinstance(fix, str) else fix for fix in fixes if fix]
        self.key_path: tuple[str, ...] = ()

    def set_key_path(self, *keys: str) -> Self:
        """Record the nested YAML `keys` at which the error occurred, and return `self`."""
        self.key_path = keys
        return self

    @property
    def fix_text(self) -> str:
        """All `fixes` as one string, with a newline after each fix that lists keys."""
        return "".join(str(fix) + ("\n" if fix.keys else " ") for fix in self.fixes).rstrip()

    def __str__(self) -> str:
        return f"{self.cause} {self.fix_text}".rstrip()

    def _render_traceback_(self) -> list[str]:
        """Return the lines that IPython displays instead of a traceback."""
        return [str(self)]


class InvalidValueError(UserError, ValueError):
    """A `UserError` for code in which pydantic or scikit-learn expects a `ValueError`."""


def require_type(name: str, value: Any, expected_type: type, fix: str = "") -> None:
    """Raise InvalidValueError unless the argument `name` is an instance of `expected_type`."""
    if not isinstance(value, expected_type):
        raise InvalidValueError(
            f"`{name}` must be a {expected_type.__name__}, and it is a {type(value).__name__}.", fix
        )


def suggest_name(name: str, candidates: Iterable[str]) -> str:
    """Return a sentence, with a leading space, that suggests the closest of `candidates`, or "" if none is close."""
    by_casefold = {candidate.casefold(): candidate for candidate in candidates}
    matches = get_close_matches(name.casefold(), by_casefold, n=1)
    return f" Did you mean '{by_casefold[matches[0]]}'?" if matches else ""
