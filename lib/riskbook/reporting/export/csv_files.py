"""CSV files that a spreadsheet opens safely."""

from typing import Any

import pandas as pd

_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")


def encode_csv(frame: pd.DataFrame) -> bytes:
    """Return CSV with a UTF-8 byte order mark. Text that Excel would run as a formula gets a leading apostrophe."""

    def escape_formula(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_PREFIXES) else cell

    def escape_column(column: pd.Series) -> pd.Series:
        if isinstance(column.dtype, pd.StringDtype):
            return column.mask(column.str.lstrip(" ").str.startswith(_FORMULA_PREFIXES), "'" + column)
        return column if pd.api.types.is_numeric_dtype(column) else column.map(escape_formula)

    return (
        frame.apply(escape_column)
        .rename(columns=escape_formula)
        .to_csv(index=False, float_format="%.10g", lineterminator="\n")
        .encode("utf-8-sig")
    )
