"""Find the columns that describe follow-up in a table that has no study file, by their values and headings."""

import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import permutations

import numpy as np
import pandas as pd

from riskbook.checks.identifiers import DATE_WORDS, detect_identifier_kind
from riskbook.checks.leakage import compute_univariable_auc
from riskbook.cohort.columns import MAX_DISCRETE_VALUES
from riskbook.errors import UserError
from riskbook.io.dates import DAY_FIRST_FORMATS, DECLARED_SERIAL_RANGE, convert_to_serial_days, holds_dates, parse_dates
from riskbook.io.numbers import parse_measurements
from riskbook.io.table import Table
from riskbook.text import split_words

MIN_EXPECTED_VIOLATIONS = 8  # an order that chance would break this often, and that holds, is structural
MAX_PAIRED_COLUMNS = 60
# A heading is taken for follow-up if it has a word for that, or is made only of words for time and for outcomes.
_FOLLOW_UP = re.compile(
    r"\b(?:follow ?up|fu(?:p|time)?|surv\w*|os|dfs|pfs|rfs|dss|efs|tte|ttp|last contact|censor\w*"
    r"|nachbeobachtung\w*|(?:über|ueber)leben\w*|seguim(?:i?ento)|supervivencia|sobrevida|suivi|sopravvivenza)\b"
)
_TIME = re.compile(
    r"\b(?:[a-z]{0,2}time|stime|days?|weeks?|months?|years?|yrs|mos|duration|t"
    r"|zeit|tage|monate|tiempo|tempo|d[ií]as|meses|temps|jours|mois|giorni|mesi)\b"
)
_EVENT_WORDS = {"event", "death", "recurrence", "relapse", "progression"}
_STOP_WORDS = {"to", "in", "of", "until", "at", "risk", "n", "obs", *_EVENT_WORDS}
_STATUS_WORDS = {*_EVENT_WORDS, "died", "dead", "recur", "relapsed", "status", "vital", "censored"}
_STATUS_WORDS |= {"os", "dfs", "pfs", "rfs", "dss", "efs"}


@dataclass(frozen=True)
class FollowUpColumns:
    """The likely follow-up: a `time` column, or the interval from `start` to the first of `ends` that is recorded."""

    durations: pd.Series  # in days, if they come from dates
    time: str | None = None
    start: str | None = None
    ends: list[str] = field(default_factory=list)
    has_dates: bool = False
    earlier_dates: list[str] = field(default_factory=list)  # other possible time origins
    entry: str | None = None
    other_times: list[str] = field(default_factory=list)
    other_statuses: list[str] = field(default_factory=list)
    weights: str | None = None

    @property
    def exclusion_reasons(self) -> dict[str, str]:
        """Why each of these columns is not a predictor. A `start` that is no date, such as an age, may be one."""
        return {
            **dict.fromkeys(self.other_statuses, "may be another outcome"),
            **dict.fromkeys(filter(None, [self.weights]), "may be a sampling weight"),
            **dict.fromkeys(self.other_times, "may be the time of another outcome"),
            **dict.fromkeys(filter(None, [self.entry]), "may be the time of entry"),
            **dict.fromkeys(filter(None, [self.time, *self.ends]), "may be the follow-up time"),
            **dict.fromkeys([str(self.start), *self.ends] if self.has_dates else [], "seems to hold dates"),
        }


def find_time_columns(table: Table, outcome: str, is_event: np.ndarray) -> list[str]:
    """Return the columns whose headings suggest follow-up time, most probable first."""
    scores, outcome_words = {}, set(split_words(outcome))
    for name in (name for name in table.names if name != outcome):
        words = " ".join(split_words(f"{name} {table.variable_labels.get(name, '')}"))
        other_words = set(_TIME.sub("", words).split())
        has_time_word = _TIME.search(words) and words != "year"
        if _FOLLOW_UP.search(words) or (has_time_word and (other_words <= _STOP_WORDS | outcome_words)):
            times = parse_measurements(table.get_values(name))
            if times.count() > 0.9 * len(times) and times.nunique() > MAX_DISCRETE_VALUES and (times >= 0).mean() > 0.9:
                scores[name] = len(outcome_words & other_words), np.nan_to_num(compute_univariable_auc(times, is_event))
    return sorted(scores, key=scores.__getitem__, reverse=True)


def _is_censored_duration(values: pd.Series, is_event: np.ndarray, min_auc: float) -> bool:
    """Return True if `values` are distributed like follow-up times.

    Events start near 0 and come earlier than censoring. The end of the study bounds the censored times, whereas a
    measurement that is near 0 has a long right tail or a spike at 0.
    """
    events, censored = values[is_event].dropna(), values[~is_event].dropna()
    if min(len(events), len(censored)) < 5 or values.count() < 0.9 * len(values) or (values < 0).mean() > 0.02:
        return False
    percentiles = values.rank(pct=True)
    excess_auc = percentiles[~is_event].mean() - percentiles[is_event].mean()
    standard_error = np.sqrt((1 / len(events) + 1 / len(censored)) / 12)
    # Events deplete the longer times, so with many events the times cannot be uniform, as a score may be.
    is_uniform = is_event.mean() > 0.2 and (percentiles - values / values.max()).abs().max() < 1.5 / len(values) ** 0.5
    return bool(
        excess_auc >= max(min_auc - 0.5, 2.8 * standard_error)
        and events.quantile(0.05) <= 0.15 * values.quantile(0.9)
        and censored.quantile(0.99) <= 4 * censored.median()
        and (values == 0).mean() < 0.05
        and values[values < values.max()].value_counts().max() < 0.15 * len(values)
        and not is_uniform
    )


def _is_bounded_by(smaller: pd.Series, larger: pd.Series) -> bool:
    """Return True if `smaller` is at most `larger` in each row, although their ranges overlap."""
    is_recorded = smaller.notna() & larger.notna()
    if not is_recorded.any() or (violations := (smaller > larger).sum()) > 0.02 * is_recorded.sum():
        return False
    expected = np.searchsorted(np.sort(larger[is_recorded]), smaller[is_recorded]).sum() / is_recorded.sum()
    return bool(expected >= MIN_EXPECTED_VIOLATIONS and violations <= 0.05 * expected)


def is_entry_time(values: pd.Series, times: pd.Series) -> bool:
    """Return True if `values` are non-negative and below `times` in each row, more often than by chance."""
    return bool(values.min() >= 0 and (values < times).mean() >= 0.95 and _is_bounded_by(values, times))


def _compute_agreement(first: np.ndarray, second: np.ndarray) -> float:
    """Return the absolute correlation of two boolean arrays, or 0 if either is constant."""
    return float(abs(np.corrcoef(first, second)[0, 1])) if first.std() and second.std() else 0.0


class FollowUpDetector:
    """Searches the columns of `table`, whose `outcome` is complete. Unless `is_event_known`, the event may be 0."""

    def __init__(
        self, table: Table, outcome: str, is_event: np.ndarray, is_event_known: bool, patient: np.ndarray
    ) -> None:
        self.table, self.outcome, self.is_event, self.is_event_known = table, outcome, is_event == 1, is_event_known
        self.numbers: dict[str, pd.Series] = {}
        self.dates: dict[str, pd.Series] = {}
        self.flags: dict[str, np.ndarray] = {}
        for name in (name for name in table.names if name != outcome):
            values = table.get_values(name)
            if (distinct_count := values.nunique()) == 2 and values.count() > 0.9 * len(values):
                self.flags[name] = (values == values.dropna().iloc[0]).to_numpy()
            elif distinct_count > 2 and (
                holds_dates(values)
                or (DATE_WORDS & set(split_words(name)) and detect_identifier_kind(values, patient) == "dates")
            ):
                self.dates[name] = self._read_days(values)
            elif distinct_count > 2 and (numbers := parse_measurements(values)).count() > 0.9 * values.count():
                self.numbers[name] = numbers
        self.patient = patient

    @staticmethod
    def _read_days(values: pd.Series) -> pd.Series:
        """Return dates as days. An ambiguous format takes a likely reading here, and `riskbook check` asks about it."""
        with suppress(UserError):
            if (dates := parse_dates(values, [], DECLARED_SERIAL_RANGE)).count() * 2 > values.count():
                return convert_to_serial_days(dates)
        formats = [*DAY_FIRST_FORMATS[::3], "%d/%m/%y", "%d.%m.%y", "%d-%b-%y", "%m/%d/%y"]
        return convert_to_serial_days(max((parse_dates(values, [item]) for item in formats), key=pd.Series.count))

    def _is_duration(self, values: pd.Series) -> bool:
        if self.is_event_known:
            return _is_censored_duration(values, self.is_event, min_auc=0.57)
        return any(_is_censored_duration(values, rows, min_auc=0.62) for rows in (self.is_event, ~self.is_event))

    def find_columns(self, time: str | None = None) -> FollowUpColumns | None:
        """Return the follow-up, or None if there seems to be none. `time` names its column, if that is known."""
        if not (columns := self._find_times(time)):
            return None
        # In a case-cohort sample, every event has a weight of 1.
        for name in columns.other_statuses:
            values = parse_measurements(self.table.get_values(name))
            # The event may not be known yet, so any status will do.
            has_unit_status = values.groupby(self.table.get_values(self.outcome)).max().min() == 1
            if values.min() == 1 and values.max() != 2 and has_unit_status:
                others = [other for other in columns.other_statuses if other != name]
                return replace(columns, weights=name, other_statuses=others)
        return columns

    def _find_times(self, time: str | None) -> FollowUpColumns | None:
        by_heading = find_time_columns(self.table, self.outcome, self.is_event.astype(int))
        by_heading = [name for name in by_heading if name in self.numbers]
        by_values = [
            name
            for name, values in self.numbers.items()
            if values.nunique() > MAX_DISCRETE_VALUES
            and self._is_duration(values)
            and not detect_identifier_kind(self.table.get_values(name), self.patient)
        ]
        by_values.sort(key=lambda name: -compute_univariable_auc(self.numbers[name], self.is_event.astype(int)))
        if time in self.numbers:
            return self._describe_time_column([str(time)], is_certain=True)
        if by_heading or by_values:
            candidates = sorted(dict.fromkeys([*by_heading, *by_values]), key=lambda name: name not in by_values)
            return self._describe_time_column(candidates, is_certain=False)
        return self._find_date_interval() or self._find_numeric_interval()

    def _mark_earlier_rows(self, name: str, time: str) -> np.ndarray:
        return (self.numbers[name] < self.numbers[time]).to_numpy()

    def _is_outcome_time(self, shorter: str, longer: str) -> bool:
        """Return True if the outcome, more than any other status, is what makes `shorter` end before `longer`."""
        is_earlier = self._mark_earlier_rows(shorter, longer)
        agreements = [_compute_agreement(is_earlier, flag) for flag in self.flags.values()]
        return _compute_agreement(is_earlier, self.is_event) > max([0.6, *agreements])

    def _describe_time_column(self, candidates: list[str], is_certain: bool) -> FollowUpColumns:
        def list_related(time: str) -> tuple[list[str], list[str]]:
            """Return the columns that `time` bounds, and those that bound it and often equal it."""
            others = {name: values for name, values in self.numbers.items() if name != time}
            times = self.numbers[time]
            tied = [name for name, values in others.items() if (values == times).mean() > 0.1]
            return (
                [name for name, values in others.items() if values.min() >= 0 and _is_bounded_by(values, times)],
                [name for name in tied if _is_bounded_by(times, others[name])],
            )

        def is_entry(name: str, time: str) -> bool:
            return is_entry_time(self.numbers[name], self.numbers[time])

        time = next(name for name in candidates if not any(is_entry(name, other) for other in candidates))
        if not is_certain:
            shorter, longer = list_related(time)
            alternatives = [name for name in longer if not self._is_outcome_time(time, name)] + [
                name for name in shorter if not self.numbers[name].hasnans and self._is_outcome_time(name, time)
            ]
            time = next(iter(alternatives), time)
        shorter, longer = list_related(time)
        has_repeats = self.patient.max() + 1 < len(self.patient)  # then an earlier time is a visit's
        entry = next((name for name in shorter if is_entry(name, time) and not has_repeats), None)
        other_times = [name for name in dict.fromkeys([*shorter, *longer, *candidates]) if name not in (time, entry)]
        statuses = [
            name
            for other in other_times
            for name in self._find_status(self.numbers[other], self._mark_earlier_rows(other, time))
        ]
        return FollowUpColumns(
            self.numbers[time], time, entry=entry, other_times=other_times, other_statuses=self._list_statuses(statuses)
        )

    def _find_status(self, times: pd.Series, is_marked: np.ndarray) -> list[str]:
        """Return the yes/no column that agrees with `is_marked`, or else one for which `times` look like follow-up."""
        agreeing = [name for name, flag in self.flags.items() if _compute_agreement(is_marked, flag) > 0.7]
        return agreeing or [
            name
            for name, flag in self.flags.items()
            if any(_is_censored_duration(times, rows, min_auc=0.7) for rows in (flag, ~flag))
        ]

    def _list_statuses(self, known: list[str]) -> list[str]:
        """Return `known`, and each yes/no column that is headed as a status, or implies or excludes the outcome."""

        def is_status(name: str, flag: np.ndarray) -> bool:
            counts = np.bincount(2 * flag + self.is_event, minlength=4).reshape(2, 2)
            expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
            words = set(split_words(name))
            return bool(words and words <= _STATUS_WORDS) or bool(
                (expected[counts == 0] >= MIN_EXPECTED_VIOLATIONS).any()
            )

        return [name for name, flag in self.flags.items() if name in known or is_status(name, flag)]

    def _find_date_interval(self) -> FollowUpColumns | None:
        """Take the latest complete date that others follow as the start, and any date of the event as the first end."""
        complete = [name for name, days in self.dates.items() if days.count() >= 0.9 * len(days)]
        complete.sort(key=lambda name: -self.dates[name].median())
        for index, start in enumerate(complete):
            later = {
                name: days - self.dates[start]
                for name, days in self.dates.items()
                if (days > self.dates[start]).sum() > 0.9 * days.count()
            }
            agreement = {
                name: _compute_agreement(days.notna().to_numpy(), self.is_event) for name, days in later.items()
            }
            ends = [
                name for name in sorted(later, key=agreement.__getitem__, reverse=True)[:1] if agreement[name] > 0.8
            ]
            durations = later[ends[0]] if ends else pd.Series(np.nan, self.table.cells.index)
            while remaining := [name for name, days in later.items() if days[durations.isna()].count()]:
                ends.append(
                    max(remaining, key=lambda name: (later[name][durations.isna()].count(), later[name].median()))
                )
                durations = durations.fillna(later[ends[-1]])
            # The interval from birth to a visit does not start near 0.
            starts_near_zero = durations.quantile(0.02) <= 0.15 * durations.quantile(0.9)
            if durations.count() < 0.9 * len(durations) or not (starts_near_zero or agreement[ends[0]] > 0.8):
                continue
            statuses = [
                name
                for days in later.values()
                for name, flag in self.flags.items()
                if _compute_agreement(days.notna().to_numpy(), flag) > 0.8
            ]
            return FollowUpColumns(
                durations,
                start=start,
                ends=ends,
                has_dates=True,
                earlier_dates=complete[index + 1 :],
                other_statuses=self._list_statuses(statuses),
            )
        return None

    def _find_numeric_interval(self) -> FollowUpColumns | None:
        """Find two ages or calendar years whose difference is a follow-up time."""
        for start, end in permutations(self.numbers, 2) if len(self.numbers) <= MAX_PAIRED_COLUMNS else ():
            starts, ends = self.numbers[start], self.numbers[end]
            is_ordered = (starts.to_numpy() > ends.to_numpy()).mean() <= 0.02 and _is_bounded_by(starts, ends)
            if is_ordered and starts.min() > 0 and self._is_duration(ends - starts):
                return FollowUpColumns(ends - starts, start=start, ends=[end], other_statuses=self._list_statuses([]))
        return None
