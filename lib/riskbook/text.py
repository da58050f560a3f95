"""Normalize and compare text values, and format them for messages."""

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from functools import lru_cache

NUMBER_PATTERN = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,3})?"
# Control characters count as whitespace, so that a cell cannot send escape sequences to a terminal.
WHITESPACE_PATTERN = "[\\s\x00-\x1f\x7f-\xa0\u2000-\u200b\u2028\u2029\u202f\u3000\ufeff]+"


def normalize_text(text: str) -> str:
    """Return `text` in Unicode NFC form, with whitespace collapsed and stripped."""
    return unicodedata.normalize("NFC", re.sub(WHITESPACE_PATTERN, " ", text).strip())


def is_number(text: str) -> bool:
    return re.fullmatch(NUMBER_PATTERN, text) is not None


def normalize_number(text: str) -> str:
    """Return the canonical form of a number ("2.0" and "002" give "2"). Other `text` is returned unchanged."""
    return f"{Decimal(text).normalize() + 0:f}" if is_number(text) else text


@lru_cache(maxsize=2**16)
def make_value_key(text: str) -> str:
    """Return a comparison key that ignores case, Unicode compatibility forms and number formatting."""
    casefolded = normalize_number(unicodedata.normalize("NFKC", text)).casefold()
    return re.sub(r"(?<=[^\W\d])\.$", "", casefolded)  # drop a trailing period that follows a letter


def split_words(name: str) -> list[str]:
    """Return the lowercase words of a snake_case or camelCase `name`."""
    return re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())


def pluralize_noun(count: int, noun: str) -> str:
    """Return `count` followed by `noun`, in the plural unless `count` is 1."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def describe_rows(row_numbers: Iterable[int], max_count: int = 5) -> str:
    """Return text such as "1 row (first in row 7)" or "8 rows (first in row 2, then 3, 5, 8, 13)"."""
    first, *others = map(str, row_numbers)
    listed = f", then {', '.join(others[: max_count - 1])}" if others else ""
    return f"{pluralize_noun(len(others) + 1, 'row')} (first in row {first}{listed})"


def quote_names(names: list[str], max_count: int = 12) -> str:
    """Return `names` quoted and comma-separated. A long list is truncated, with a count of the omitted names."""
    suffix = f" and {len(names) - max_count:,} more" if len(names) > max_count else ""
    return ", ".join(f"'{name}'" for name in names[:max_count]) + suffix


def join_messages(messages: list[str], max_count: int = 10) -> str:
    """Join the first `max_count` of `messages`, and append a count of the omitted ones."""
    suffix = [f"There are {len(messages) - max_count:,} more like these."] * (len(messages) > max_count)
    return " ".join(messages[:max_count] + suffix)


def format_rounded_number(number: float) -> str:
    """Format `number` to three significant figures, or as an integer from 100 up, without an exponent."""
    return f"{number:,.0f}" if abs(number) >= 100 else normalize_number(f"{number:.3g}")


def join_labels(labels: list[str], max_count: int = 12) -> str:
    """Join `labels` as a list in prose. Those after `max_count` are counted."""
    *leading, last = labels[:max_count] + [f"{len(labels) - max_count:,} more"] * (len(labels) > max_count)
    return f"{', '.join(leading)} and {last}" if leading else last
