"""Type inference: convert a text column to floats, a Categorical or an ordered Categorical."""

import re
from collections.abc import Collection
from typing import Any, Literal

import numpy as np
import pandas as pd

from riskbook import limits
from riskbook.cohort.spellings import find_spelling_ambiguity
from riskbook.config.study import Study, serialize_values
from riskbook.errors import Fix, UserError
from riskbook.io.numbers import (
    COMMA_NUMBER_PATTERN,
    MEASUREMENT_PATTERN,
    can_be_grouped,
    has_limit_sign,
    parse_measurements,
    parse_numbers,
)
from riskbook.io.table import Table, make_cell_key, make_cell_keys
from riskbook.text import is_number, normalize_number, pluralize_noun, quote_names

MAX_DISCRETE_VALUES = 10
_CODES = [9, 77, 88, 98, 99, 99.9, 777, 888, 997, 998, 999, 999.9, 7777, 8888, 9998, 9999, 99999, 999999]
MISSING_VALUE_CODES = [-1, *_CODES, *(-code for code in _CODES)]
_BAND = re.compile(r"([0-9]+(?:\.[0-9]+)?) ?(?:(?:[-–]|to) ?([0-9]+(?:\.[0-9]+)?) ?%?|\+)")


def infer_text_kind(values: pd.Series) -> Literal["number", "category", "malformed"]:
    """Classify the non-missing text `values`. "malformed" is a numeric column with some non-numeric cells."""
    if parse_numbers(values).count() == values.count():
        return "number"
    counts = values.value_counts()
    distinct, row_counts = pd.Series(counts.index, dtype="str"), counts.to_numpy()
    if _is_binned(distinct, row_counts):
        return "category"
    if find_non_numeric_cells(distinct).empty:
        return "number"
    is_numeric = parse_numbers(distinct).notna() | distinct.str.endswith("%") & parse_measurements(distinct).notna()
    is_malformed = (
        row_counts[is_numeric].sum() * 2 >= row_counts.sum()
        or row_counts[distinct.str.fullmatch(COMMA_NUMBER_PATTERN)].sum() * 2 >= row_counts.sum()
        or distinct.str.fullmatch(MEASUREMENT_PATTERN).sum() > MAX_DISCRETE_VALUES
        or distinct.str.match("[0-9]").sum() > 3 * MAX_DISCRETE_VALUES  # 120/80, 14:30
    )
    return "malformed" if is_malformed else "category"


def find_non_numeric_cells(values: pd.Series) -> pd.Series:
    """Return the cells that prevent a numeric reading.

    20% is one if any value is between 0 and 1, as its scale is ambiguous.
    """
    non_numeric = values.notna() & parse_measurements(values).isna()
    if (percent := values.str.endswith("%")).any() and parse_numbers(values).between(0, 1, "neither").any():
        non_numeric |= percent
    return values[non_numeric]


def _is_binned(distinct: pd.Series, row_counts: np.ndarray) -> bool:
    """Return True for a few values of which some denote ranges, such as <20, 20-50 and >50, or 0, 1, 2 and >2."""
    if len(distinct) > MAX_DISCRETE_VALUES:
        return False
    amounts, is_limit = parse_measurements(distinct), has_limit_sign(distinct)
    exact = amounts[~is_limit].dropna()
    bands = [_BAND.fullmatch(text) for text in distinct[amounts.isna()]]
    if not all(bands):
        return False
    if bands:
        overlap = any(exact.between(float(band[1]), float(band[2] or "inf")).any() for band in filter(None, bands))
        return not overlap and row_counts[amounts.isna()].sum() >= limits.MIN_REPORTABLE_COUNT
    is_capped_count = (exact % 1 == 0).all() and (amounts[distinct.str.match(">[^=]")] == exact.max()).any()
    return bool(is_limit.sum() > len(exact) or is_capped_count)


def read_columns(table: Table, names: list[str], study: Study) -> pd.DataFrame:
    """Read columns `names` as floats, or as Categoricals with one level for all spellings of a value."""
    columns, non_numeric = {}, {}
    for name in names:
        values = table.get_labelled_values(name)
        kind = "category" if name in (*study.categorical, *study.ordinal) else infer_text_kind(values)
        if kind == "number":
            columns[name] = parse_measurements(values)
        elif kind == "malformed":
            non_numeric[name] = find_non_numeric_cells(values)
        elif name in study.ordinal:
            columns[name] = _read_ordinal(table, name, study)
        else:
            columns[name] = _read_categorical(table, name, study)
    if non_numeric:
        raise _build_non_numeric_error(non_numeric, study)
    return pd.DataFrame(columns, index=table.cells.index).reset_index(drop=True)


def read_with_dtypes(table: Table, dtypes: dict[str, Any]) -> pd.DataFrame:
    """Read the columns of `dtypes` from `table`. New levels follow the known ones; text in a numeric column is NaN."""

    def read_column(name: str, dtype: Any) -> pd.Series:
        values, verbatim = table.get_values(name), table.get_verbatim_spellings(name)
        if not isinstance(dtype, pd.CategoricalDtype):
            return parse_measurements(values)
        levels, keys = {make_cell_key(level, verbatim): level for level in dtype.categories}, table.get_keys(name)
        # A file with value labels may match the known levels by its labels or by its codes.
        labels = {code: make_cell_key(text, verbatim) for code, text in table.value_labels.get(name, {}).items()}
        by_code = {code: levels[label] for code, label in labels.items() if label in levels}
        new_levels = convert_to_categorical(values[~keys.isin([*levels, *by_code])], verbatim).cat.categories
        column_levels = keys.map({make_cell_key(level, verbatim): level for level in new_levels} | levels | by_code)
        return column_levels.astype(pd.CategoricalDtype([*dtype.categories, *new_levels], dtype.ordered))

    return pd.DataFrame({name: read_column(name, dtype) for name, dtype in dtypes.items()}).reset_index(drop=True)


def _read_categorical(table: Table, column: str, study: Study) -> pd.Series:
    if ambiguity := find_spelling_ambiguity(table, column, study):
        raise ambiguity
    levels = convert_to_categorical(table.get_labelled_values(column), table.get_verbatim_spellings(column))
    if len(levels.cat.categories) > limits.MAX_CATEGORY_LEVELS:
        raise UserError(
            f"'{column}' has {len(levels.cat.categories):,} levels, and the limit is {limits.MAX_CATEGORY_LEVELS:,}.",
            Fix("Group them under recode, or leave the column out:", exclude=[*study.exclude, column]),
        )
    return levels


def _format_level_name(text: str, verbatim: Collection[str]) -> str:
    return text if text in verbatim or re.match("0[0-9]{2}", text) else normalize_number(text)


def convert_to_categorical(values: pd.Series, verbatim: Collection[str] = ()) -> pd.Series:
    """Name each level by its most frequent spelling, and sort numbers by value and then text alphabetically."""
    spellings = sorted(values.value_counts().items(), key=lambda pair: (pair[1], pair[0]))
    level_by_key = {make_cell_key(text, verbatim): _format_level_name(text, verbatim) for text, _ in spellings}

    def get_sort_key(name: str) -> tuple[float, str]:
        folded = name.partition("\t")[0]
        return float(folded) if is_number(folded) else np.inf, name

    order = sorted(level_by_key, key=get_sort_key)
    return _build_categorical(
        make_cell_keys(values, verbatim), order, [level_by_key[name] for name in order], ordered=False
    )


def _build_categorical(keys: pd.Series, order: list[str], levels: list[str], ordered: bool) -> pd.Series:
    codes = pd.Index(order, dtype="str").get_indexer(keys.astype("str"))
    categories = pd.Categorical.from_codes(codes, pd.Index(levels, dtype="str"), ordered=ordered)
    return pd.Series(categories, index=keys.index, name=keys.name)


def _read_ordinal(table: Table, column: str, study: Study) -> pd.Series:
    values, verbatim = table.get_labelled_values(column), table.get_verbatim_spellings(column)
    keys = make_cell_keys(values, verbatim)
    levels = [_format_level_name(level, verbatim) for level in study.ordinal[column]]
    is_listed = keys.dropna().isin([make_cell_key(level, verbatim) for level in levels]).all()
    if not is_listed and not values.equals(table.get_values(column)):
        # In a file with value labels, the study may list the codes.
        levels = [table.value_labels[column].get(make_cell_key(level, verbatim), level) for level in levels]
    order = [make_cell_key(level, verbatim) for level in levels]
    if len(set(order)) < len(order):
        raise UserError(f"ordinal lists a level of '{column}' twice.", "List each once, lowest first.")
    unlisted = values[values.notna() & ~keys.isin(order)]
    if len(unlisted):
        others = list(convert_to_categorical(unlisted, verbatim).cat.categories)
        raise UserError(
            f"'{column}' holds {quote_names(others)} (first in row {unlisted.index[0]}), which ordinal does not list.",
            Fix(
                "Declare what is missing under `missing`, or list every level, lowest first:",
                ordinal={**study.ordinal, column: levels + others[:30]},
            ),
        )
    return _build_categorical(keys, order, levels, ordered=True)


def extend_missing_codes(study: Study, codes: dict[str, list[str]]) -> dict[str, list[str | dict[str, str]]]:
    """Return the study's `missing` with `codes` appended for each column."""
    declared = {name: serialize_values(values) for name, values in study.missing.items()}
    return declared | {name: [*declared.get(name, []), *new_codes] for name, new_codes in codes.items()}


def _build_non_numeric_error(non_numeric: dict[str, pd.Series], study: Study) -> UserError:
    """Report all malformed columns in one error, so that the user need not rerun the check for each."""
    cause = " ".join(
        f"'{name}' looks numeric, but {describe_non_numeric_cells(cells)[0]}."
        for name, cells in list(non_numeric.items())[:MAX_DISCRETE_VALUES]
    )
    categorical_fix = Fix("If the values are categories:", categorical=[*study.categorical, *non_numeric])
    all_cells = pd.concat(non_numeric.values())
    commas = all_cells[all_cells.str.fullmatch(COMMA_NUMBER_PATTERN)]
    if study.decimal is None and len(commas) * 2 > len(all_cells):
        message = (
            "Otherwise name the decimal mark: comma if 1,234 is a little over one, point if it is over a thousand:"
        )
        return UserError(
            cause, categorical_fix, Fix(message, decimal="point" if can_be_grouped(commas, ",").all() else "comma")
        )
    if high_cardinality := [name for name, cells in non_numeric.items() if cells.nunique() > MAX_DISCRETE_VALUES]:
        message = "Remove units and signs from the table's cells or, if the values are categories:"
        return UserError(cause, Fix(message, categorical=[*study.categorical, *high_cardinality]))
    codes = {name: list(cells.unique()) for name, cells in non_numeric.items()}
    missing_fix = Fix("If those cells mean that the value is unknown:", missing=extend_missing_codes(study, codes))
    return UserError(cause, "If they stand for numbers, give each its own under recode.", categorical_fix, missing_fix)


def describe_non_numeric_cells(non_numeric: pd.Series) -> tuple[str, str]:
    """Return the cause and fix for text in a numeric column. The fix is empty if a code under `missing` suffices."""
    cause = (
        f"row {non_numeric.index[0]} holds '{non_numeric.iloc[0][:40]}' "
        f"({pluralize_noun(len(non_numeric), 'such cell')})"
    )
    if non_numeric.str.fullmatch(COMMA_NUMBER_PATTERN).all():
        return (
            cause,
            "If the comma is a decimal mark, say `decimal: comma` or --decimal comma; if it groups thousands, point.",
        )
    return (
        cause,
        "Remove units, signs and spaces from those cells." if non_numeric.nunique() > MAX_DISCRETE_VALUES else "",
    )


def get_column_kind(column: pd.Series) -> str:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "ordinal" if column.cat.ordered else "categorical"
    return "numeric"


def convert_to_subgroups(columns: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({name: _convert_to_subgroup(columns[name]) for name in columns}, columns.index)


def _convert_to_subgroup(column: pd.Series) -> pd.Series:
    """Return categories unchanged, discrete numbers as categories, and a continuous column split at its median."""
    if get_column_kind(column) != "numeric":
        return column
    if column.nunique() <= MAX_DISCRETE_VALUES:
        return convert_to_categorical(column.map(str, na_action="ignore").astype("str"))
    median = column.median()
    return pd.cut(column, [-np.inf, median, np.inf], labels=[f"up to {median:g}", f"above {median:g}"])
