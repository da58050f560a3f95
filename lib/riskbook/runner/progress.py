"""The progress display, which polls the fit counts that each notebook writes."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.live import Live
from rich.text import Text

from riskbook.files import read_json, write_json
from riskbook.runner.forecast import Forecast, format_duration

LOG_INTERVAL_SECONDS = 20
ZERO_COUNTS = {"done": 0, "planned": 0, "computed": 0}


def throttle_progress(show: Callable[[dict[str, int]], None]) -> Callable[[Any], None]:
    """Return a FitStore callback that calls `show` when the total changes or is reached, or after 0.3 seconds."""
    last_report = {"at": 0.0, "planned": 0}

    def report_counts(store: Any) -> None:
        if (
            store.planned != last_report["planned"]
            or store.done == store.planned
            or time.monotonic() - last_report["at"] > 0.3
        ):
            last_report.update(at=time.monotonic(), planned=store.planned)
            show({"done": store.done, "planned": store.planned, "computed": store.computed})

    return report_counts


def write_counts(path: Path, counts: dict[str, int]) -> None:
    with suppress(PermissionError):  # Windows cannot replace an open file; the next update supersedes this one
        write_json(path, counts)


def read_counts(path: Path) -> dict[str, int]:
    with suppress(PermissionError):  # Windows cannot read a file during its replacement
        return read_json(path) or ZERO_COUNTS
    return ZERO_COUNTS


def format_progress_line(label: str, counts: dict[str, int] | None, seconds: float) -> str:
    fits = f"  {counts['done']:,} of {counts['planned']:,} fits" if counts and counts["planned"] else ""
    return f"{label:<38}{seconds:6.0f} s{fits}"


@dataclass(frozen=True)
class Progress:
    """Times and displays a run's chapters. The runs of a batch share `forecast`, and each has a `heading`."""

    forecast: Forecast
    heading: str = ""

    def start_chapter(self, chapter: str) -> None:
        self.forecast.start_chapter((self.heading, chapter))

    def finish_chapter(self, chapter: str, is_representative: bool = False, line: str = "") -> None:
        self.forecast.finish_chapter((self.heading, chapter), is_representative)
        if line and not self.heading:
            print(line, flush=True)

    def format_lines(self, chapters: list[str]) -> list[str]:
        """Return the lines of the display, given one line for each running chapter in `chapters`."""
        remaining = self.forecast.estimate_remaining_seconds()
        footer = (
            [f"About {format_duration(remaining)} left in the whole {'batch' if self.heading else 'run'}"]
            if remaining
            else []
        )
        if not (chapters and self.heading):
            return chapters and chapters + footer
        return [self.heading, *(f"  {line}" for line in chapters), *footer]


@contextmanager
def display_progress(get_lines: Callable[[], list[str]]) -> Iterator[None]:
    """Display `get_lines()` live on a terminal, or print it every LOG_INTERVAL_SECONDS if output is redirected."""
    console, finished = Console(), threading.Event()

    def print_periodically() -> None:
        while not finished.wait(LOG_INTERVAL_SECONDS):
            print("".join(f"{line}\n" for line in get_lines()), end="", flush=True)

    if console.is_terminal:
        with Live(
            get_renderable=lambda: Text("\n".join(get_lines())), console=console, transient=True, refresh_per_second=2
        ):
            yield
        return
    threading.Thread(target=print_periodically, daemon=True).start()
    try:
        yield
    finally:
        finished.set()
