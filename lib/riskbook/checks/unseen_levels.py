"""Levels that a model has no coefficient for. None of them may take another level's risk."""

import re
from collections.abc import Collection, Iterable
from typing import Any

import pandas as pd

from riskbook.cohort.new_data import NewTable
from riskbook.cohort.schema import Column
from riskbook.cohort.transforms import list_compared_levels
from riskbook.errors import Fix
from riskbook.formula.parser import Node
from riskbook.io.table import Table
from riskbook.text import is_number, make_value_key, pluralize_noun, quote_names


def get_declared_levels(column: Column | None) -> list[Any]:
    """Return the `levels` that an equation file lists for a column, or [] if it takes any value."""
    return list(column.seen.index) if column else []


def get_observed_levels(column: Column) -> list[Any]:
    """Return the levels of a development column, or [] for a number other than a pair of integer codes."""
    if column.numbers:
        return list(column.seen.index) if column.numbers.is_coded and column.numbers.distinct == 2 else []
    return list(column.levels or [] if column.ordered else column.seen.index)


def mark_unlisted(values: pd.Series, levels: Collection[Any]) -> pd.Series:
    """Mark the recorded values that are not among `levels`. With no `levels`, mark none."""
    return values.notna() & ~values.isin(levels) & bool(levels)


def mask_unlisted(X: pd.DataFrame, levels: dict[Any, list[Any]]) -> pd.DataFrame:
    """Return `X` with a missing value wherever a column of `levels` holds another level."""
    X = X.copy(deep=False)
    for name, listed in levels.items():
        if (is_unlisted := mark_unlisted(X[name], listed)).any():
            X[name] = X[name].mask(is_unlisted)
    return X


def _is_possible_abbreviation(first: str, second: str) -> bool:
    shorter, longer = sorted((make_value_key(first), make_value_key(second)), key=len)
    return longer.startswith(shorter) and not re.fullmatch("[ivx]+[abc]?|[0-9.]+", longer)


def check_level_coding(table: Table, name: str, formulas: Iterable[Node], new: NewTable) -> tuple[str, Fix] | None:
    """Return an error if column `name`, whose levels an equation file omits, is probably coded unlike `formulas`.

    `sex == "male"` is false for every other spelling. One other value is the reference level. It is an error if
    there are several and no row has a quoted level, or if one is a number or an abbreviation of a quoted level.
    """
    comparisons = (pair for formula in formulas for pair in list_compared_levels(formula))
    if not (levels := list(dict.fromkeys(level for column, level in comparisons if column == name and level))):
        return None
    is_matched = table.match_rows(name, levels)
    unmatched = table.get_labelled_values(name)[~is_matched].dropna()
    values = list(unmatched.value_counts().index)
    suspects = [
        value
        for value in values
        if any(_is_possible_abbreviation(value, level) for level in levels)
        or is_number(value) > any(map(is_number, levels))
    ]
    if not suspects and (len(set(map(make_value_key, values))) < 2 or is_matched.any()):
        return None
    cause = (
        f"'{name}' holds {quote_names(values, 5)} in {pluralize_noun(len(unmatched), 'row')}, but the equation "
        "compares it with "
        f"{quote_names(levels, 8)} and lists no `levels`, so all of those would count as its reference level."
    )
    return cause, new.suggest_keys(
        "Otherwise say which value is which", recode={name: {levels[0]: suspects[:1] or ["VALUE"]}}
    )
