"""Estimating a run's remaining time from the book's cost formulas, rescaled by the measured chapters."""

import threading
import time
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from riskbook.formula.parser import parse_formula
from riskbook.runner.notebook import Notebook
from riskbook.runner.plan import Plan
from riskbook.text import pluralize_noun

if TYPE_CHECKING:
    from riskbook.cohort.cohort import Cohort

ChapterKey = tuple[str, str]  # the run's heading and the notebook's name
LONG_RUN_SECONDS = 600
DEFAULT_CHAPTER_SECONDS = 2
# The book's estimates have the weight of this many seconds of measured chapters.
PRIOR_WEIGHT_SECONDS = 30


def estimate_seconds(plan: Plan, cohort: Cohort, notebooks: Iterable[Notebook], cores: int) -> dict[str, float]:
    """Evaluate the book's `seconds` formulas for `cohort` and the plan's settings, by notebook name."""
    import pandas as pd

    from riskbook.cohort.formula_evaluation import evaluate_formulas
    from riskbook.limits import MAX_UNPOOLED_LEVELS

    X = cohort.predictors
    levels = [len(X[name].cat.categories) for name in X.select_dtypes("category") if not X[name].cat.ordered]
    variables = {
        name: len(value) if isinstance(value, tuple) else value
        for name, value in plan.settings
        if isinstance(value, int | tuple)
    } | {
        "rows": len(X),
        "columns": X.shape[1] + sum(min(count, MAX_UNPOOLED_LEVELS) - 1 for count in levels if count > 2),
        "incomplete": X.isna().any().sum(),
        "exhaustive": plan.settings.search == "exhaustive",
        "max_trees": plan.settings.max_trees or 1000,
        "cores": cores,
    }
    formulas = {name: parse_formula(text) for name, text in plan.book.outline.seconds.items()}
    values = evaluate_formulas(formulas, pd.DataFrame([variables], dtype=float))
    return {notebook.name: float(values.get(notebook.name[3:], [DEFAULT_CHAPTER_SECONDS])[0]) for notebook in notebooks}


def format_duration(seconds: float) -> str:
    """Format `seconds`, rounded to 10 seconds, to a minute or to half an hour according to its size."""
    if seconds < 55:
        return f"{max(10, 10 * round(seconds / 10))} seconds"
    return pluralize_noun(round(seconds / 60), "minute") if seconds < 5400 else f"{round(seconds / 1800) / 2:g} hours"


class Forecast:
    """A thread-safe estimate of the remaining time. Elapsed time is divided equally among concurrent chapters."""

    def __init__(self, expected: Mapping[ChapterKey, float]) -> None:
        self._expected, self._elapsed = dict(expected), dict[ChapterKey, float]()
        self._measured_total, self._estimated_total = float(PRIOR_WEIGHT_SECONDS), float(PRIOR_WEIGHT_SECONDS)
        self._last, self._lock = time.monotonic(), threading.Lock()

    def _accumulate_elapsed(self) -> None:
        interval, self._last = time.monotonic() - self._last, time.monotonic()
        self._elapsed = {name: elapsed + interval / len(self._elapsed) for name, elapsed in self._elapsed.items()}

    def start_chapter(self, name: ChapterKey) -> None:
        with self._lock:
            self._accumulate_elapsed()
            self._elapsed[name] = 0

    def finish_chapter(self, name: ChapterKey, is_representative: bool = False) -> None:
        with self._lock:
            self._accumulate_elapsed()
            elapsed, expected = self._elapsed.pop(name, 0), self._expected.pop(name, 0)
            if is_representative and expected:
                self._measured_total += elapsed
                self._estimated_total += expected

    def estimate_remaining_seconds(self) -> float | None:
        with self._lock:
            self._accumulate_elapsed()
            if not self._expected:
                return None
            elapsed, estimated = sum(self._elapsed.values()), sum(self._expected.get(name, 0) for name in self._elapsed)
            # A running chapter that exceeds its estimate increases the factor before it finishes.
            factor = max(
                self._measured_total / self._estimated_total,
                (self._measured_total + elapsed) / (self._estimated_total + estimated),
            )
            return sum(
                max(factor * seconds - self._elapsed.get(name, 0), factor * seconds / 10)
                for name, seconds in self._expected.items()
            )
