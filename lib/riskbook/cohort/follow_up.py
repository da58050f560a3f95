"""Time-to-event outcomes: each row's follow-up time and final status."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from riskbook.cohort.date_columns import find_follow_up_dates
from riskbook.cohort.formula_evaluation import evaluate_on_table
from riskbook.cohort.row_selection import check_no_missing, require_matches
from riskbook.config.study import DAYS_PER_UNIT, Label, Study
from riskbook.errors import Fix, UserError
from riskbook.formula.parser import Node, parse_formula, quote_column_name
from riskbook.formula.rewriting import map_nodes
from riskbook.io.dates import holds_dates
from riskbook.io.numbers import parse_numbers
from riskbook.io.table import Table
from riskbook.text import describe_rows, format_rounded_number, quote_names, split_words

MIN_AT_RISK = 10
MIN_STRATUM_ROWS = 30
MAX_STRAY_PROPORTION = 0.05  # of censored rows that may have a value in a column of event dates


def find_time_unit(text: str) -> str | None:
    """Return the time unit that `text` names, or None unless it names exactly one."""
    words = split_words(text)
    units = {unit for unit in DAYS_PER_UNIT if unit in words or unit[:-1] in words}
    return units.pop() if len(units) == 1 else None


@dataclass(frozen=True)
class Horizon:
    time: float
    unit: str | None = None

    @classmethod
    def from_study(cls, study: Study) -> Self | None:
        if not (study.time and study.horizon):
            return None
        label = study.labels.get(study.time, Label())
        return cls(
            study.horizon, find_time_unit(label.unit or label.name or "") or label.unit or find_time_unit(study.time)
        )

    def __str__(self) -> str:
        if self.unit is None:
            return f"a time of {self.time:,.10g}"
        return (
            f"{self.time:,.10g} "
            f"{self.unit.removesuffix('s') if self.time == 1 and self.unit in DAYS_PER_UNIT else self.unit}"
        )

    def format_class_names(self, event_name: str) -> tuple[str, str]:
        """Return the names of the non-event and the event at this horizon."""
        return f"no event recorded within {self}", f"{event_name} within {self}"

    def convert_to(self, unit: str | None) -> Horizon:
        """Return the same horizon in `unit`, or this one if either unit is unknown."""
        if unit in DAYS_PER_UNIT and self.unit in DAYS_PER_UNIT:
            return Horizon(round(self.time * DAYS_PER_UNIT[self.unit] / DAYS_PER_UNIT[unit], 6), unit)
        return self

    def equals(self, other: Horizon) -> bool:
        """Return True if both are the same duration: 5 years equal 60 months and 1,825 days."""
        if self.unit in DAYS_PER_UNIT and other.unit in DAYS_PER_UNIT and self.unit != other.unit:
            return abs(self.time * DAYS_PER_UNIT[self.unit] / (other.time * DAYS_PER_UNIT[other.unit]) - 1) < 0.015
        return self.time == other.time


@dataclass(frozen=True)
class FollowUp:
    """The full follow-up, not truncated at the horizon."""

    time: np.ndarray
    event: np.ndarray
    competing: np.ndarray
    horizon: Horizon
    stratum: np.ndarray | None = None  # censoring is estimated within each; -1 where it cannot be
    entry: np.ndarray | None = None  # with delayed entry, a row is at risk over (entry, time]
    secondary_horizons: tuple[Horizon, ...] = ()
    centre_stratum: np.ndarray | None = None  # `stratum` before any becomes -1, which depends on the horizon

    def __getitem__(self, rows: np.ndarray) -> Self:
        arrays: dict[str, Any] = {name: item[rows] for name, item in vars(self).items() if isinstance(item, np.ndarray)}
        return replace(self, **arrays)

    @property
    def horizons(self) -> tuple[Horizon, ...]:
        """Every horizon, the primary one first."""
        return self.horizon, *self.secondary_horizons

    def at_horizon(self, horizon: Horizon | float) -> Self:
        """Return the same follow-up with `horizon` as primary. A number is in the unit of `time`."""
        horizon = horizon if isinstance(horizon, Horizon) else Horizon(horizon, self.horizon.unit)
        others = tuple(other for other in self.horizons if other != horizon)
        return replace(self, horizon=horizon, secondary_horizons=others)._assign_strata()

    def count_at_risk(self, times: np.ndarray | float) -> np.ndarray:
        """Count the rows that entered before each of `times`, and had not left before it."""
        entered = len(self.time) if self.entry is None else np.searchsorted(np.sort(self.entry), times)
        return np.asarray(entered - np.searchsorted(np.sort(self.time), times))

    def stratify(self, centre: pd.Series | None) -> Self:
        """Give each centre its own censoring distribution; those under `MIN_STRATUM_ROWS` rows share one.

        A larger centre whose follow-up ends before the horizon cannot estimate the risk at the horizon, and gets
        stratum -1.
        """
        if centre is None:
            return self
        codes = centre.cat.codes.to_numpy(dtype=int)
        is_large = np.bincount(codes)[codes] >= MIN_STRATUM_ROWS
        return replace(self, centre_stratum=np.where(is_large, codes + 1, 0))._assign_strata()

    def _assign_strata(self) -> Self:
        if (codes := self.centre_stratum) is None:
            return self
        is_at_risk = (self.time >= self.horizon.time) & (self.entry is None or self.entry < self.horizon.time)
        ends_early = np.isin(codes, codes[self.truncate_to_horizon()["censored"]]) & ~np.isin(codes, codes[is_at_risk])
        return replace(self, stratum=np.where(ends_early & (codes > 0), -1, codes))

    @property
    def is_evaluable(self) -> np.ndarray:
        """Whether each row's centre was followed to the horizon."""
        return np.ones(len(self.time), dtype=bool) if self.stratum is None else self.stratum >= 0

    @property
    def outcome(self) -> np.ndarray:
        return (self.event & (self.time <= self.horizon.time)).astype(int)

    def truncate_to_horizon(self) -> pd.DataFrame:
        """Return each row's follow-up to the horizon. A row whose `entry` is not below its `time` entered too late."""
        end = self.horizon.time
        censored, competing = ~self.event & ~self.competing & (self.time < end), self.competing & (self.time <= end)
        rows = pd.DataFrame({"time": np.minimum(self.time, end), "censored": censored, "competing": competing})
        rows = rows if self.entry is None else rows.assign(entry=self.entry)
        return rows if self.stratum is None else rows.assign(stratum=self.stratum)

    def get_states(self, competing_name: str = "") -> pd.Categorical:
        """Return each row's status at the horizon."""
        competing = f"Competing event ({competing_name})" if competing_name else "Competing event"
        rows, names = self.truncate_to_horizon(), ["Event", competing, "Censored earlier", "Free of the event"]
        codes = np.select([self.outcome == 1, rows["competing"], rows["censored"]], [0, 1, 2], 3)
        return pd.Categorical.from_codes(codes, names).remove_unused_categories()


def _read_times(table: Table, study: Study, column: str, key_name: str, fix: Fix | str) -> pd.Series:
    """Return `column`, which the study key `key_name` names, as non-negative numbers."""
    check_no_missing(cells := table.get_values(column), study, "every row needs its follow-up")
    times = parse_numbers(cells)
    for problem, is_invalid in {"no number": ~np.isfinite(times), "negative": times < 0}.items():
        if is_invalid.any():
            raise UserError(f"The {key_name} '{column}' is {problem} in {describe_rows(times.index[is_invalid])}.", fix)
    return times


def _convert_entry_dates(table: Table, study: Study, dates: Node) -> Table:
    """If `entry` holds dates, replace them by the formula of `time`, whose `days_between` call is `dates`.

    An entry before the start is an entry at 0.
    """
    assert study.entry and study.time
    if not holds_dates(table.get_values(study.entry)):
        return table
    days = parse_formula(f"max({quote_column_name(study.entry)} - {quote_column_name(dates.parts[0].text)}, 0)")
    formula = map_nodes(study.formulas[study.time], lambda node: days if node == dates else node)
    return table.assign_column(study.entry, evaluate_on_table(formula, table), [], missing=[])


def _read_entry(table: Table, study: Study, time: pd.Series) -> np.ndarray | None:
    if not study.entry:
        return None
    if dates := find_follow_up_dates(study):
        table = _convert_entry_dates(table, study, dates)
    entry = _read_times(table, study, study.entry, "entry", f"Give it on the scale of '{study.time}', from 0 on.")
    if (is_late := entry >= time).any():
        raise UserError(
            f"The entry '{study.entry}' is at or after the exit '{study.time}' in {describe_rows(time.index[is_late])}.",
            "Measure both from the same origin. Correct those rows, or leave them out under exclude_rows.",
        )
    return entry.to_numpy()


def _check_end_dates(table: Table, dates: Node, is_censored: pd.Series) -> None:
    """Raise if the end dates of the `days_between` call `dates` leave a row without one, or hide an event's date."""
    if any(part.kind != "name" for part in dates.parts):
        return
    start, *ends = (part.text for part in dates.parts)
    is_recorded = pd.DataFrame({end: table.get_values(end).notna() for end in ends})
    if is_censored.any() and not is_recorded[is_censored].any(axis=None):
        raise UserError(
            f"No row without the event has a date in {quote_names(ends)}, so their follow-up has no end.",
            "Add the column with the date of the last contact to `end`.",
        )
    formulas = {end: parse_formula(f"{quote_column_name(end)} - {quote_column_name(start)}") for end in ends}
    days = pd.DataFrame({end: parse_numbers(evaluate_on_table(formula, table)) for end, formula in formulas.items()})
    used_days = days.bfill(axis=1).iloc[:, 0]
    for end in ends[1:]:
        is_event_date = is_recorded.loc[is_censored, end].mean() < MAX_STRAY_PROPORTION
        if is_event_date and (is_hidden := ~is_censored & (days[end] < used_days)).any():
            raise UserError(
                f"'{end}' dates an event, but follow-up runs past it in {describe_rows(days.index[is_hidden])}, because "
                "`end` takes the first listed date that is recorded.",
                f"List '{end}' earlier under `end`, and the date of the last contact last.",
            )


def _check_horizon(follow_up: FollowUp, column: str) -> None:
    """Raise unless `follow_up`, whose times are from `column`, can estimate the risk at its primary horizon."""
    horizon, time = follow_up.horizon, follow_up.time
    if (at_risk := int(follow_up.count_at_risk(horizon.time))) < MIN_AT_RISK:
        supported = time[follow_up.count_at_risk(time) >= MIN_AT_RISK]
        raise UserError(
            f"At the horizon of {horizon}, only {at_risk} of the rows are still at risk, and a risk by then needs "
            f"{MIN_AT_RISK}."
            if horizon.time <= time.max()
            else f"The horizon of {horizon} is past everyone's follow-up: "
            f"'{column}' ends at {format_rounded_number(time.max())}.",
            Fix(
                f"Give it in the units of '{column}', and no later than:",
                horizon=f"{supported.max(initial=time.min()):.10g}",
            ),
        )
    if not follow_up.outcome.any():
        raise UserError(
            f"Nobody had the event within {horizon}: '{column}' has a median of "
            f"{format_rounded_number(float(np.median(time)))}.",
            f"Give the horizon in the units of '{column}'.",
        )
    has_failed = (follow_up.event | follow_up.competing) & (time < horizon.time)
    failure_times, failure_counts = np.unique(time[has_failed], return_counts=True)
    for failure_time in failure_times[failure_counts == follow_up.count_at_risk(failure_times)][:1]:
        raise UserError(
            f"Every row at risk at a '{column}' of {format_rounded_number(failure_time)} had an event then, before "
            "other rows entered, so the estimated survival is 0 from then on.",
            "Move the origin of `time` and `entry` to a later point, at which enough patients are at risk.",
        )


def read_follow_up(table: Table, study: Study, is_event: pd.Series, strict: bool = True) -> FollowUp | None:
    """Return None unless the study has `time`. With `strict`, a value of `competing` that no row has raises."""
    if not (study.time and (horizon := Horizon.from_study(study))):
        return None
    time_fix = Fix(
        "Give the time from the prediction to the event or the last contact, as a number or from two dates:",
        time={"start": "COLUMN", "end": ["COLUMN"], "unit": "days"},
    )
    if dates := find_follow_up_dates(study):
        _check_end_dates(table, dates, ~is_event & ~table.match_rows(study.outcome, study.competing))
    time = _read_times(table, study, study.time, "time", time_fix)
    if strict:
        require_matches(table, study.outcome, study.competing, "competing", is_displayed=True)
    competing = table.match_rows(study.outcome, study.competing)
    if (competing & is_event).any():
        raise UserError(
            "event and competing cover the same value.", "List it under only one of `event` and `competing`."
        )
    follow_up = FollowUp(
        time.to_numpy(),
        is_event.to_numpy(),
        competing.to_numpy(),
        horizon,
        entry=_read_entry(table, study, time),
        secondary_horizons=tuple(Horizon(later, horizon.unit) for later in study.secondary_horizons),
    )
    for horizon in follow_up.horizons:
        _check_horizon(follow_up.at_horizon(horizon), study.time)
    return follow_up
