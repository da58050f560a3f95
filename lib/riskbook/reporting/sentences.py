"""Build sentences from estimates and lists, with verbs that follow the confidence intervals."""

from collections.abc import Iterable, Sequence
from string.templatelib import Template
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from riskbook.display_names import get_inline_name
from riskbook.metrics.intervals import compute_percentile_intervals, compute_simultaneous_intervals
from riskbook.metrics.tables import classify_direction
from riskbook.number_format import format_estimate


class Estimate(NamedTuple):
    """A point estimate and its 95% confidence interval, with the arguments of `format_estimate`."""

    estimate: float
    low: float
    high: float
    digits: int = 2
    signed: bool = False

    @classmethod
    def from_bounds(cls, bounds: Any, digits: int = 2, signed: bool = False) -> Self:
        return cls(float(bounds.estimate), float(bounds.low), float(bounds.high), digits, signed)

    def __str__(self) -> str:
        return format_estimate(self, self.digits, self.signed)

    @property
    def has_interval(self) -> bool:
        return not np.isnan(self.low)

    def format_without_interval(self) -> str:
        # A NaN `low` omits the interval. The limit nearest to zero still determines the number of digits.
        return str(self._replace(low=np.nan, high=min(self.low, self.high, key=abs)))


class Sentence(tuple[str | Estimate, ...]):
    """A sequence of strings and estimates, so that an interval can be omitted without parsing the text."""

    @classmethod
    def from_text(cls, text: object) -> Self:
        """Convert a template string, keeping each interpolated `Estimate`. Any other `text` is one string."""
        if not isinstance(text, Template):
            return cls(text if isinstance(text, Sentence) else [text if isinstance(text, Estimate) else str(text)])
        values = (
            item if isinstance(item, str) else format(item.value, item.format_spec) if item.format_spec else item.value
            for item in text
        )
        return cls(part for value in values for part in cls.from_text(value))

    def __str__(self) -> str:
        return "".join(map(str, self))


def format_list(items: Iterable[Any], conjunction: str = "and") -> str:
    *leading, last = [str(item) for item in items] or ["none"]
    return f"{', '.join(leading)} {conjunction} {last}" if leading else last


def format_truncated_list(items: Sequence[str], words: int) -> str:
    """Join as many `items` as fit in about `words` words, and count the rest."""
    count = max(1, int((np.cumsum([len(item.split()) for item in items]) <= words).sum()))
    return format_list(items if count >= len(items) - 1 else [*items[:count], f"{len(items) - count} more"])


def format_draws(draws: pd.Series, digits: int = 2) -> str:
    """Format the estimate and percentile interval of `draws`."""
    return format_estimate(compute_percentile_intervals(draws.to_frame()).iloc[0], digits)


def describe_difference(draws: pd.Series, subject: str, first: str, second: str) -> str:
    """Describe paired `draws` of `first` minus `second`, each a phrase such as "under Custom"."""
    if draws.isna().all():
        return f"{subject} could not be compared {first} and {second}, because at least one of them was not evaluated."
    if np.allclose(draws.dropna(), 0, atol=1e-12):
        return f"{subject} was identical {first} and {second}."
    bounds = compute_simultaneous_intervals(draws.to_frame()).iloc[0]
    direction, difference = classify_direction(bounds), format_estimate(bounds, 3, signed=True)
    conjunction = "and" if direction == "not distinguishable" else "than"
    return f"{subject} was {direction} {first} {conjunction} {second}: a difference of {difference}."


def describe_differences(differences: pd.DataFrame, subject: str, joint: str = "for") -> str:
    """Describe `differences` in one sentence, grouping the models by `finding`."""
    groups = differences.groupby("finding", sort=False)["model"]
    versus = {"not distinguishable": "from that of", "identical": "to that of"}
    clauses = [
        f"{finding} {versus.get(finding, 'than that of') if joint == 'against' else joint} "
        f"{format_list(map(get_inline_name, models))}"
        for finding, models in groups
    ]
    return f"{subject} was {'; '.join(clauses)}." if clauses else f"{subject} could not be compared for any model."
