"""Convert a DataFrame's columns, reading its text by the same rules as a file's."""

from typing import Any

import numpy as np
import pandas as pd

from riskbook.cohort.columns import find_non_numeric_cells, infer_text_kind
from riskbook.cohort.spellings import find_spelling_ambiguity, find_verbatim_spellings
from riskbook.errors import InvalidValueError
from riskbook.io.numbers import parse_measurements
from riskbook.io.table import Table
from riskbook.text import normalize_text, quote_names

_CATEGORY_FIX = "To keep each value as a separate level, give the column the category dtype."


def _convert_to_table(column: pd.Series) -> Table:
    return Table.from_frame(column.to_frame("cells"))


def _is_numeric(column: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(column.infer_objects()) or pd.api.types.infer_dtype(column) == "boolean"


def _build_non_numeric_error(column: pd.Series, non_numeric: pd.Series) -> InvalidValueError:
    index = non_numeric.index[0] - 1
    return InvalidValueError(
        f"'{column.name}' is numeric, but row {column.index[index]} holds {column.iloc[index]!r}.",
        "Correct it, make it NaN, or fit with the column as a category.",
    )


def _read_numbers(column: pd.Series) -> pd.Series:
    if not _is_numeric(column):
        text = _convert_to_table(column).get_values("cells")
        numbers = parse_measurements(text)
        if len(non_numeric := text[text.notna() & numbers.isna()]):
            raise _build_non_numeric_error(column, non_numeric)
        return numbers
    values = column.to_numpy(dtype=float, na_value=np.nan)
    if np.isinf(values).any():
        raise InvalidValueError(f"'{column.name}' holds infinity.", "Correct it, or make it NaN.")
    return pd.Series(values)


class FrameReader:
    """Infers each column's kind from one DataFrame, and converts later ones in the same way."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self.verbatim: dict[Any, list[str]] = {}
        self.kinds = {name: self._infer_kind(column, frame) for name, column in frame.items()}

    def _infer_kind(self, column: pd.Series, frame: pd.DataFrame) -> str:
        if isinstance(column.dtype, pd.CategoricalDtype):
            return "category"
        if column.dtype == np.float64:
            return "number"
        if column.dtype.kind in "mM" or pd.api.types.infer_dtype(column) in ("date", "datetime"):
            raise InvalidValueError(
                f"'{column.name}' holds dates or times.", "Turn them into numbers, such as an age, or drop it."
            )
        if _is_numeric(column):
            return "number"
        table = _convert_to_table(column)
        text, kind = table.get_values("cells"), infer_text_kind(table.get_values("cells"))
        if kind == "malformed":
            raise _build_non_numeric_error(column, find_non_numeric_cells(text))
        if kind == "number":
            return "number"
        self.verbatim[column.name] = find_verbatim_spellings(text)
        if find_spelling_ambiguity(table.mark_verbatim({"cells": self.verbatim[column.name]}), "cells", None):
            full_table = Table.from_frame(frame).mark_verbatim(
                {normalize_text(str(column.name)): self.verbatim[column.name]}
            )
            if ambiguity := find_spelling_ambiguity(full_table, normalize_text(str(column.name)), None):
                raise InvalidValueError(
                    ambiguity.cause, "Spell each value one way, with NaN for a missing value.", _CATEGORY_FIX
                )
        return "text"

    def __call__(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the known columns in their fitted order: numbers as floats, and one spelling for each text level."""
        if absent := [str(name) for name in self.kinds if name not in frame]:
            raise InvalidValueError(
                f"X lacks {quote_names(absent)}.", "Add each column, with NaN where the value is unknown."
            )
        if repeated := [str(name) for name in frame.columns[frame.columns.duplicated()] if name in self.kinds]:
            raise InvalidValueError(
                f"More than one column is named {quote_names(repeated)}.", "Give each its own name."
            )
        is_converted = list(frame) == list(self.kinds) and all(
            kind == "category" or (kind == "number" and dtype == np.float64)
            for dtype, kind in zip(frame.dtypes, self.kinds.values(), strict=True)
        )
        if is_converted and not np.isinf(frame.select_dtypes(float).to_numpy()).any():
            return frame.reset_index(drop=True)
        readers = {"number": _read_numbers, "text": self._read_levels}
        return pd.DataFrame(
            {name: readers.get(kind, pd.Series)(frame[name]).array for name, kind in self.kinds.items()}
        )

    def _read_levels(self, column: pd.Series) -> pd.Series:
        table = _convert_to_table(column).mark_verbatim({"cells": self.verbatim.get(column.name, [])})
        return table.get_keys("cells").astype("str")
