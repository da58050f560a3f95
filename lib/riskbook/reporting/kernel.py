"""Cell progress and interrupt handling in an interactive kernel."""

import time
from collections.abc import Callable
from functools import cache
from typing import Any

from IPython import get_ipython
from IPython.display import display

from riskbook.errors import UserError
from riskbook.runner.forecast import format_duration
from riskbook.runner.progress import format_progress_line


class Interrupted(UserError):
    """A KeyboardInterrupt in a cell, displayed without a traceback."""


def _show_interrupt_message(shell: Any, *_: Any, **__: Any) -> None:
    error = Interrupted("Interrupted. Finished fits are kept; run the cell again to go on.")
    shell.showtraceback((Interrupted, error, None))


class _CellProgress:
    """A progress line in the running cell, cleared when the cell ends."""

    def __init__(self) -> None:
        self.line: Any = None
        self.label, self.started, self.initial_count = "", 0.0, 0

    def __call__(self, label: str, counts: dict[str, int] | None) -> None:
        computed = counts["computed"] if counts else 0
        if self.line is None or label != self.label:
            # The time left is estimated from this cell's fits only.
            self.label, self.started, self.initial_count = label, time.monotonic(), computed
        seconds, new_count = time.monotonic() - self.started, computed - self.initial_count
        line = format_progress_line(label, counts, seconds)
        if counts and new_count and (remaining := counts["planned"] - counts["done"]):
            line += f", about {format_duration(remaining * seconds / new_count)} left"
        text = {"text/plain": line}
        if self.line is None:
            self.line = display(text, raw=True, display_id=True)
        else:
            self.line.update(text, raw=True)

    def clear_line(self, *_: Any) -> None:
        if self.line is not None:
            self.line.update({"text/plain": ""}, raw=True)
        self.line = None


@cache
def install_kernel_hooks() -> Callable[[str, dict[str, int] | None], None]:
    """Install the hooks, and return a callback that displays a label and fit counts. It is a no-op outside IPython."""
    if (shell := get_ipython()) is None:
        return lambda label, counts: None
    progress = _CellProgress()
    shell.events.register("post_run_cell", progress.clear_line)
    shell.set_custom_exc((KeyboardInterrupt,), _show_interrupt_message)
    return progress
