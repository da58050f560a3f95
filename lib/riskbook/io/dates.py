"""Parse date columns whose cells may mix ISO 8601, day-month text and spreadsheet serial numbers."""

from functools import reduce

import pandas as pd

from riskbook.errors import Fix, UserError
from riskbook.io.numbers import map_unique_values, parse_numbers
from riskbook.text import describe_rows

SPREADSHEET_SERIAL_RANGE = (32_874, 51_136)  # 1990 to 2040
DECLARED_SERIAL_RANGE = (2_200, 110_000)  # 1906 to 2201, for a column of known dates; smaller numbers may be years
SPREADSHEET_ORIGIN = pd.Timestamp("1899-12-30", tz="UTC")
DAY_FIRST_FORMATS, MONTH_FIRST_FORMATS = (
    [
        f"{first}{separator}{second}{separator}%Y{time_format}"
        for separator in "/.-"
        for time_format in ("", " %H:%M", " %H:%M:%S")
    ]
    for first, second in (("%d", "%m"), ("%m", "%d"))
)
MONTH_NAME_FORMATS = ["%d %b %Y", "%d-%b-%Y", "%d%b%Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"]
MIN_SWAP_EVIDENCE = 8  # this many dates, all with a day of at most 12, suggest a day-month swap
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
DATE_PATTERN = (
    r"(?i)(?:[a-z]+,? )?(?:"
    r"[0-9]{4}[-/.] ?[0-9]{1,2}[-/.] ?[0-9]{1,2}\.?|[0-9]{1,2}[-/.] ?[0-9]{1,2}[-/.] ?(?:[0-9]{2}|[0-9]{4})"
    r"|(?:19|20)[0-9]{2}[-/][01][0-9]|[01]?[0-9][-/](?:19|20)[0-9]{2}|[0-9]{4}年.+"
    rf"|[0-9]{{1,2}}[-. ]*{_MONTH}(?:[-, ]*[0-9]{{2,4}})?|{_MONTH}[- ][0-9]{{1,4}}(?:,? [0-9]{{4}})?"
    r"|(?:19|20)[0-9]{2}(?:0[1-9]|1[0-2])(?:0[1-9]|[12][0-9]|3[01])"
    r")(?:[ T:,]+[0-9]{1,2}:[0-9]{2}.*)?"
)


def _parse_format(text: pd.Series, date_format: str) -> pd.Series:
    try:
        return pd.to_datetime(text, format=date_format, errors="coerce", utc=True).dt.as_unit("us")
    except ValueError as error:
        raise UserError(f"date_format: {error}.", Fix("An example:", date_format="%d/%m/%Y")) from None


def _parse_mixed_formats(values: pd.Series, date_formats: list[str], serial_range: tuple[int, int]) -> pd.Series:
    def parse_unique_dates(text: pd.Series) -> pd.Series:
        days = parse_numbers(text)
        elapsed = pd.to_timedelta(days.where(days.between(*serial_range)), "D")
        dates = (SPREADSHEET_ORIGIN + elapsed).dt.as_unit("us")
        # Exclude small numbers, because ISO 8601 would parse 2021 as a year.
        dates = dates.fillna(_parse_format(text.where(days.isna() | (days > 10**7)), "ISO8601"))
        for date_format in reversed(date_formats):
            dates = _parse_format(text, date_format).fillna(dates)
        return dates

    return map_unique_values(values, parse_unique_dates)


def _infer_formats(text: pd.Series) -> pd.Series:
    """Parse `text` with whichever of day first and month first fits more cells. Raises if both fit all."""

    def parse_unique_dates(formats: list[str]) -> tuple[str, pd.Series]:
        """Return the format that fits most cells, and the dates by any of `formats`."""
        candidates = {date_format: _parse_format(unique_text, date_format) for date_format in formats}
        return max(formats, key=lambda name: candidates[name].count()), reduce(pd.Series.fillna, candidates.values())

    unique_text = text.drop_duplicates()
    _, with_month_names = parse_unique_dates(MONTH_NAME_FORMATS)
    (best_format, best), (other_format, other) = sorted(
        map(parse_unique_dates, (DAY_FIRST_FORMATS, MONTH_FIRST_FORMATS)), key=lambda pair: -pair[1].count()
    )
    if (is_ambiguous := best.notna() & (best != other)).any() and best.notna().equals(other.notna()):
        raise UserError(
            f"The dates in '{text.name}' could have the day or the month first, in "
            f"{describe_rows(text.index[text.isin(unique_text[is_ambiguous])])}.",
            Fix(f"Give their format in a study file, {other_format} or:", date_format=best_format),
        )
    return best.fillna(with_month_names).set_axis(unique_text)[text].set_axis(text.index)


def parse_dates(
    values: pd.Series, date_formats: list[str], serial_range: tuple[int, int] = SPREADSHEET_SERIAL_RANGE
) -> pd.Series:
    """Return `values` as dates, with NaT for invalid cells. Without `date_formats`, an ambiguous day order raises."""
    dates = _parse_mixed_formats(values, date_formats, serial_range)
    unparsed = values[values.notna() & dates.isna()]
    return dates if date_formats or unparsed.empty else dates.fillna(_infer_formats(unparsed))


def require_dates(values: pd.Series, date_formats: list[str]) -> pd.Series:
    """Return `values`, which are known to be dates, as dates. Raises for a cell that is invalid or a placeholder."""
    dates = parse_dates(values, date_formats, DECLARED_SERIAL_RANGE)
    if (is_placeholder := (dates.dt.year >= 2999) | (dates <= pd.Timestamp("1900-01-01", tz="UTC"))).any():
        raise UserError(
            f"'{values.name}' holds a placeholder and not a date in {describe_rows(values.index[is_placeholder])}.",
            Fix("If it means that there is no date:", missing={values.name: list(values[is_placeholder].unique()[:5])}),
        )
    if (is_invalid := values.notna() & dates.isna()).any():
        raise UserError(
            f"'{values.name}' is used as a date, and cannot be read as one in {describe_rows(values.index[is_invalid])}.",
            "Correct those cells, or list a word that means no date under `missing`.",
            Fix("If they are dates, give their format, or a list of formats, such as:", date_format="%d/%m/%y"),
        )
    has_short_years = any("%y" in date_format for date_format in date_formats)
    if has_short_years and (is_future := dates > pd.Timestamp.now("UTC") + pd.Timedelta(days=1)).any():
        raise UserError(
            f"The two-digit years of '{values.name}' give a date in the future in "
            f"{describe_rows(values.index[is_future])}, so their century is unknown.",
            "Save the table again with four-digit years.",
        )
    return dates


def convert_to_serial_days(dates: pd.Series) -> pd.Series:
    """Return `dates` as days from the spreadsheet origin."""
    return (dates - SPREADSHEET_ORIGIN) / pd.Timedelta(days=1)


def holds_dates(values: pd.Series) -> bool:
    """Return True if most of the text `values` are written as dates, or all are plausible as serial numbers."""
    unique_values = values.dropna().drop_duplicates()
    is_serial = parse_numbers(unique_values).between(*SPREADSHEET_SERIAL_RANGE)
    is_text_date = unique_values.str.fullmatch(DATE_PATTERN)
    return bool((is_serial | is_text_date).mean() > 0.5 if is_text_date.any() else len(is_serial) and is_serial.all())


def reverse_day_month_swap(values: pd.Series, dates: pd.Series) -> pd.Series | None:
    """Return `dates` with day and month exchanged where a spreadsheet may have swapped them, or None if no swap is likely.

    A spreadsheet that expects the other order converts 03/04/2021 to the wrong date, and leaves 23/04/2021 as text.
    """
    converted = _parse_mixed_formats(values, [], DECLARED_SERIAL_RANGE).dropna()
    text_dates = dates.drop(converted.index).dropna()
    if (
        text_dates.empty
        or len(converted) < MIN_SWAP_EVIDENCE
        or converted.dt.day.max() > 12
        or text_dates.dt.day.min() <= 12
    ):
        return None
    return (
        _parse_format(converted.dt.strftime("%Y-%d-%m %H:%M:%S"), "%Y-%m-%d %H:%M:%S")
        .reindex(dates.index)
        .fillna(dates)
    )
