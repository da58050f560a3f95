"""Parse numbers that may have a detection-limit sign, a percent sign, a decimal comma or thousands separators."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from riskbook.text import NUMBER_PATTERN

LIMIT_SIGN_PATTERN = r"(?:[<>]=?|[≤≥]) ?"
PERCENT_PATTERN = " ?%"
COMMA_NUMBER_PATTERN = rf"(?:{LIMIT_SIGN_PATTERN})?[+-]?[0-9.]*,[0-9.,]+(?:{PERCENT_PATTERN})?"
# A number with a sign, unit or grouping: <0.1, 12 mm, 45%, $1 200, (3).
MEASUREMENT_PATTERN = r"[<>≤≥~=$€£(' +-]*[0-9]*[.,]?[0-9][0-9.,'’ ]*(?:[^0-9]{0,10}[23]?)"


def map_unique_values(cells: pd.Series, convert: Callable[[pd.Series], pd.Series]) -> pd.Series:
    """Apply `convert` once to each unique value of `cells`, which is fast because clinical columns have few."""
    codes, unique_values = pd.factorize(cells, use_na_sentinel=False)
    return convert(pd.Series(unique_values)).take(codes).set_axis(cells.index).rename(cells.name)


def parse_numbers(cells: pd.Series, strip_pattern: str = "") -> pd.Series:
    """Return `cells` as floats, with NaN where a cell is not a finite number once `strip_pattern` is removed."""
    # Use Arrow directly: a wide table makes thousands of calls, and pandas' overhead would exceed the computation.
    array = pa.array(cells.astype("str").array)
    encoded = (array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array).dictionary_encode()
    text = pc.replace_substring_regex(encoded.dictionary, strip_pattern, "") if strip_pattern else encoded.dictionary
    numbers = pc.if_else(pc.match_substring_regex(text, f"^{NUMBER_PATTERN}$"), text, None).cast(pa.float64())
    values = numbers.take(encoded.indices).to_numpy(zero_copy_only=False)
    return pd.Series(np.where(np.isfinite(values), values, np.nan), cells.index, name=cells.name, copy=False)


def parse_measurements(cells: pd.Series) -> pd.Series:
    """Return `cells` as floats, ignoring limit and percent signs: "<0.01" gives 0.01 and "20%" gives 20."""
    return parse_numbers(cells, f"^{LIMIT_SIGN_PATTERN}|{PERCENT_PATTERN}$")


def has_limit_sign(cells: pd.Series) -> pd.Series:
    return cells.str.fullmatch(f"{LIMIT_SIGN_PATTERN}{NUMBER_PATTERN}(?:{PERCENT_PATTERN})?")


def get_other_mark(mark: str) -> str:
    return "," if mark == "." else "."


def can_be_decimal(text: pd.Series, mark: str) -> pd.Series:
    """Return a mask of the cells that are valid numbers with `mark` as the decimal mark."""
    return text.str.fullmatch(
        rf"(?:{LIMIT_SIGN_PATTERN})?[+-]?[0-9]*[{mark}][0-9]+(?:[eE][+-]?[0-9]+)?(?:{PERCENT_PATTERN})?"
    )


def can_be_grouped(text: pd.Series, mark: str) -> pd.Series:
    """Return a mask of the cells that are valid numbers with `mark` as the thousands separator."""
    digits = rf"[1-9][0-9]{{0,2}}(?:[{mark}][0-9]{{3}})+(?:[{get_other_mark(mark)}][0-9]+)?"
    return text.str.fullmatch(rf"(?:{LIMIT_SIGN_PATTERN})?[+-]?{digits}(?:{PERCENT_PATTERN})?")


def is_unambiguous_decimal(text: pd.Series, mark: str) -> pd.Series:
    """Return a mask of the cells in which `mark` can be a decimal mark and cannot be a thousands separator."""
    return can_be_decimal(text, mark) & ~can_be_grouped(text, mark)


def convert_to_decimal_point(text: pd.Series, decimal: str) -> pd.Series:
    """Replace the mark `decimal` with a point, and remove thousands separators."""
    return text.str.replace(get_other_mark(decimal), "").str.replace(decimal, ".")
