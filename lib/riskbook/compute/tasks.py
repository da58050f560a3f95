"""A task is a pure function of its data and arguments, so its result can be cached under their hash."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from riskbook.compute.keys import Keyed, hash_fitting_code, serialize_argument
from riskbook.files import compute_digest

# Process-wide, because a process executes one task at a time and the task may start threads.
_limits_met: set[str] = set()


class TaskResult(NamedTuple):
    result: Any
    limits_met: frozenset[str]


@dataclass(frozen=True)
class Failure:
    """The result of a failed fit. It is reported as failed and never cached."""

    reason: str
    details: str = field(default="", compare=False)  # may hold paths and values, so it goes to the private log


@dataclass(frozen=True)
class Task:
    function: Callable[..., Any]
    data: Keyed
    arguments: tuple[Any, ...]
    fits: int = 1
    needs_files: bool = False  # True if it reads local files, such as TabPFN's weights
    uses_gpu: bool = False  # ignored if no GPU is available

    @cached_property
    def key(self) -> str:
        return compute_digest(
            *(
                part.encode()
                for part in (hash_fitting_code(), self.data.key, serialize_argument((self.function, self.arguments)))
            )
        )


def record_limit(sentence: str) -> None:
    """Record that the current task has reached a limit. `sentence` is cached with its result."""
    _limits_met.add(sentence)


def execute_task(function: Callable[..., Any], data: Keyed, *arguments: Any) -> TaskResult:
    """Call `function(data, *arguments)` with warnings ignored: a search emits many harmless convergence warnings."""
    _limits_met.clear()
    with warnings.catch_warnings(action="ignore"):
        return TaskResult(function(data, *arguments), frozenset(_limits_met))
