"""Start-stop rows: recognise them, and collapse each patient's into one follow-up with baseline predictors."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import replace

import pandas as pd

from riskbook.cohort.date_columns import find_follow_up_dates
from riskbook.cohort.merging import get_patient_codes
from riskbook.cohort.outcome import find_default_event
from riskbook.cohort.transforms import derive_columns
from riskbook.config.study import Study
from riskbook.errors import Fix, UserError
from riskbook.io.dates import convert_to_serial_days, holds_dates
from riskbook.io.numbers import parse_numbers
from riskbook.io.table import Table
from riskbook.text import describe_rows, quote_names

MIN_LATER_ROWS = 3
MIN_CONTIGUOUS_PROPORTION = 0.6


def _read_positions(table: Table, column: str) -> pd.Series:
    """Return `column` as numbers, with dates in days."""
    values = table.get_values(column)
    return convert_to_serial_days(table.get_dates(column)) if holds_dates(values) else parse_numbers(values)


def _mark_contiguous_rows(start: pd.Series, stop: pd.Series, patient: pd.Series) -> pd.Series:
    """For each row after a patient's first by `stop`, return whether it starts where the previous one stopped.

    On a scale of whole numbers, such as days, it may also start 1 later.
    """
    order = stop.sort_values(kind="stable").index
    gap = (start[order] - stop[order].groupby(patient[order]).shift())[patient[order].duplicated()]
    return (gap.abs() < 1e-6) | ((gap == 1) & (stop[gap.index] % 1 == 0))


def find_interval_columns(table: Table, patient: pd.Series, stop_candidates: Iterable[str]) -> tuple[str, str] | None:
    """Return the start and stop columns if each patient's rows are consecutive intervals, and otherwise None."""
    if patient.duplicated().sum() < MIN_LATER_ROWS:
        return None
    table, patient = table.select_rows(is_repeated := patient.duplicated(keep=False)), patient[is_repeated]
    positions = {}
    for name in table.names:
        # Both ends of an interval differ between a patient's rows.
        if pd.DataFrame({"patient": patient, "value": table.cells[name]}).duplicated().mean() < 0.1:
            with suppress(UserError):
                positions[name] = _read_positions(table, name)
    for stop in (name for name in stop_candidates if name in positions):
        for start in (name for name in positions if (positions[name] < positions[stop]).mean() > 0.9):
            if _mark_contiguous_rows(positions[start], positions[stop], patient).mean() >= MIN_CONTIGUOUS_PROPORTION:
                return start, stop
    return None


def has_delayed_entry(table: Table, patient: pd.Series, start: str) -> bool:
    """Return True if `start` holds numbers, and some patients' first interval starts later than the time origin."""
    values = table.get_values(start)
    first_starts = parse_numbers(values).groupby(patient).min()
    return not holds_dates(values) and not ((first_starts == 0).all() or (first_starts == 1).all())


def _list_table_sources(table: Table, study: Study, columns: Iterable[str]) -> list[str]:
    return [name for name in study.list_source_columns(columns) if name in table.names]


def _mark_events(table: Table, study: Study) -> pd.Series:
    """Mark the rows with the event or a competing event."""
    table = derive_columns(table, study, [study.outcome])
    event = study.event or [*filter(None, [find_default_event(table.get_values(study.outcome))])]
    return table.match_rows(study.outcome, [*event, *study.competing])


def _needs_entry(table: Table, study: Study, patient: pd.Series, start: str) -> bool:
    if study.entry or start in study.list_source_columns(study.outcome_columns):
        return False
    if (dates := find_follow_up_dates(study)) and (origin := dates.parts[0].text) in table.names:
        return bool((_read_positions(table, start) - _read_positions(table, origin)).groupby(patient).min().max() > 1)
    return has_delayed_entry(table, patient, start)


def reject_undeclared_intervals(table: Table, study: Study, used_columns: Collection[str]) -> None:
    """Raise if `table` has start-stop rows, and `study.repeats` would not give one follow-up for each patient."""
    if not (study.id and study.time):
        return
    patient = get_patient_codes(table, study)
    if not (columns := find_interval_columns(table, patient, _list_table_sources(table, study, [study.time]))):
        return
    start, stop = columns
    inputs = _list_table_sources(table, study, set(used_columns) - {study.outcome})
    varying = [
        name
        for name in table.names
        if name in inputs and name not in columns and table.get_values(name).groupby(patient).nunique().max() > 1
    ]
    needs_entry = _needs_entry(table, study, patient, start)
    is_last_row_sufficient = stop == study.time and not (varying or needs_entry or study.entry == start)
    if study.repeats == "last" and is_last_row_sufficient:
        is_last = (positions := _read_positions(table, stop)) == positions.groupby(patient).transform("max")
        if not _mark_events(table, study)[~is_last].any():
            return
    raise UserError(
        f"The rows are start-stop intervals from '{start}' to '{stop}': {len(patient):,} rows of {patient.nunique():,} "
        "patients. Each would count as a whole follow-up.",
        f"Predictors that change over time ({quote_names(varying)}) are not modelled: only their baseline values can be."
        if varying
        else "",
        Fix(
            "To give each patient one follow-up, with the predictors of their first row:",
            repeats="intervals",
            order_by=start,
            **({"entry": start} if needs_entry else {}),
        ),
    )


def collapse_intervals(table: Table, study: Study) -> Table:
    """Return each patient's first row by `order_by`, with the time and status of their first event or last row."""
    if not (study.time and (start := study.order_by)):
        raise UserError("repeats: intervals needs a time.", Fix("Name the column where each one stops:", time="COLUMN"))
    table.require_column(start, "order_by")
    patient, starts = get_patient_codes(table, study), _read_positions(table, start)
    if starts.hasnans:
        raise UserError(
            f"'{start}' is not a number or a date in {describe_rows(starts.index[starts.isna()])}.",
            "Give the start of every interval.",
        )
    time_sources = _list_table_sources(table, study, [study.time])
    stop = (
        study.time if study.time in table.names else (find_interval_columns(table, patient, time_sources) or [""])[-1]
    )
    if stop and not (is_contiguous := _mark_contiguous_rows(starts, _read_positions(table, stop), patient)).all():
        raise UserError(
            f"'{start}' is not the '{stop}' of the patient's previous interval in "
            f"{describe_rows(is_contiguous.index[~is_contiguous].sort_values())}.",
            "Correct those gaps and overlaps, or leave those patients out by id under exclude_rows.",
        )
    if _needs_entry(table, study, patient, start):
        raise UserError(
            f"Some patients' first '{start}' is after 0, so they were not observed from the time origin.",
            Fix("Allow for that delayed entry:", entry=start),
        )
    columns = [name for name in _list_table_sources(table, study, study.outcome_columns) if name != start]
    return collapse_rows(table, patient, start, columns, _mark_events(table, study))


def collapse_rows(
    table: Table, patient: pd.Series, start: str, final_columns: list[str], is_event: pd.Series | None = None
) -> Table:
    """Return each patient's first row by `start`, with `final_columns` from their first event or their last row."""
    ordered = patient[_read_positions(table, start).sort_values(kind="stable").index]
    is_last = ~ordered.duplicated(keep="last")
    first_rows = ordered.drop_duplicates().sort_index()
    final_rows = ordered[is_last if is_event is None else is_last | is_event[ordered.index]].drop_duplicates()
    final_index = final_rows.index[pd.Index(final_rows).get_indexer(pd.Index(first_rows))]
    final_cells = table.cells.loc[final_index, final_columns].set_axis(first_rows.index)
    return replace(table, cells=table.cells.loc[first_rows.index].assign(**dict(final_cells.items())))
