"""Apply a study's `recode` and `derive`, so that the data file needs no editing."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise

import pandas as pd

from riskbook.cohort.formula_evaluation import evaluate_on_table
from riskbook.cohort.spellings import find_clashing_levels
from riskbook.config.study import Range, Study
from riskbook.errors import UserError, suggest_name
from riskbook.formula.parser import Node
from riskbook.formula.rewriting import find_value_names
from riskbook.io.table import NA_VALUES, Table
from riskbook.limits import MIN_REPORTABLE_COUNT
from riskbook.text import make_value_key


def apply_recodes(table: Table, study: Study) -> Table:
    """Replace each listed value with its new name, simultaneously so that two codes can swap. Others are unchanged."""
    for column, rule in study.recode.items():
        if column in table.names:
            table = _recode_column(table, column, rule)
    return table


def _recode_column(table: Table, column: str, rule: dict[str, list[str | Range]]) -> Table:
    cells, inferred = table.cells[column], table.get_verbatim_spellings(column)
    assignments = [(text, name) for name, values in rule.items() for text in values if isinstance(text, str)]
    # Spellings that are listed under different names stay distinct, even with equal keys.
    distinct_spellings = [
        text
        for text, name in assignments
        if any(
            make_value_key(text) == make_value_key(other) and name != other_name for other, other_name in assignments
        )
    ]
    source = table.mark_verbatim({column: [*inferred, *distinct_spellings]})
    changed, assigned = source.get_labelled_values(column).fillna(""), pd.Series(None, cells.index, dtype="str")
    for name, values in rule.items():
        rows = source.match_cells(cells, [value for value in values if isinstance(value, str) and value])
        if ranges := [value for value in values if isinstance(value, Range)]:
            rows |= source.match_cells(source.get_values(column), ranges)
        if "" in values:  # "" matches every missing value, and NA only the cells spelled NA
            rows |= source.match_rows(column, [""])
        for row in cells.index[rows & assigned.notna()][:1]:
            raise UserError(
                f"recode puts row {row} of '{column}' under both '{assigned[row]}' and '{name}'.",
                "List each value under one name.",
            )
        changed, assigned = changed.mask(rows, name), assigned.mask(rows, name)
    verbatim = list(dict.fromkeys([*inferred, *find_clashing_levels(list(rule))]))
    return table.assign_column(column, changed, verbatim, missing=[])


def derive_columns(table: Table, study: Study, requested: Iterable[str]) -> Table:
    """Return `table` with those `requested` columns that the study derives.

    A formula named after a column replaces it. A column whose sources are absent is taken from the table.
    """
    needed = study.list_source_columns(requested)
    for name, formula in study.formulas.items():
        if name not in needed or not set(formula.names) <= set(table.names):
            continue
        try:
            cells = evaluate_on_table(formula, table)
        except UserError as error:
            raise UserError(f"Deriving '{name}': {error.cause}", *error.fixes) from None
        levels = list(dict.fromkeys(node.text for node in _list_result_nodes(formula) if node.kind == "level"))
        copied = [
            text
            for node in _list_result_nodes(formula)
            if node.kind == "name"
            for text in table.get_verbatim_spellings(node.text)
        ]
        own_codes = [] if name in table.names else study.missing.get(name, [])
        if name in formula.names:
            table = replace(table, before_derive=table.before_derive | {name: table})
        table = table.assign_column(name, cells, [*find_clashing_levels(levels), *copied], own_codes)
    return table


def get_raw_name(column: str) -> str:
    """Return the name for the values that `column` held before its own formula replaced them."""
    return f"{column} (before derive)"


def add_raw_columns(table: Table) -> Table:
    """Add each replaced column's earlier values, under `get_raw_name`."""
    for name, earlier in table.before_derive.items():
        cells = earlier.get_labelled_values(name).fillna("").loc[table.cells.index]
        table = table.assign_column(get_raw_name(name), cells, earlier.get_verbatim_spellings(name), missing=[])
    return table


def list_lineage(study: Study, columns: Iterable[str]) -> list[str]:
    """Return `columns` and all their sources, then the raw name of each column that its own formula replaces."""
    names = study.list_source_columns(columns)
    return [*names, *(get_raw_name(name) for name in names if study.is_self_derived(name))]


def find_source_names(study: Study, columns: Iterable[str], values_only: bool = True) -> set[str]:
    """Return the columns that the formulas behind `columns` read, each under its raw name if it is replaced later.

    With `values_only`, omit those that occur only in `missing(column)`.
    """
    needed, pending, sources = study.list_source_columns(columns), list(study.derive), set[str]()
    for name, formula in study.formulas.items():
        if name in needed:
            names = find_value_names([formula]) if values_only else formula.names
            sources |= {get_raw_name(source) if source in pending else source for source in names}
        pending.remove(name)
    return sources


def _list_result_nodes(formula: Node) -> list[Node]:
    """Return the nodes whose value `formula` can take."""
    return (
        [item for part in formula.parts[::2] for item in _list_result_nodes(part)]
        if formula.kind == "if"
        else [formula]
    )


def list_compared_levels(formula: Node) -> list[tuple[str, str]]:
    """Return (column, level) for each comparison of a column with a quoted level."""
    pairs = [pair for node in formula.walk() if node.kind == "compare" for pair in pairwise(node.parts)]
    pairs += [(second, first) for first, second in pairs]
    return [(column.text, level.text) for column, level in pairs if (column.kind, level.kind) == ("name", "level")]


def require_levels(study: Study, before: Table, after: Table) -> None:
    """Raise if a compared level is in neither `before` nor `after` deriving, since it would silently be false in every
    row.
    """
    for name, formula in study.formulas.items():
        for column, level in list_compared_levels(formula):
            tables = [table for table in (before, after) if column in table.names]
            if level.lower() not in NA_VALUES and not any(table.match_rows(column, [level]).any() for table in tables):
                counts = tables[0].get_labelled_values(column).value_counts()
                suggestion = suggest_name(level, counts.index[counts >= MIN_REPORTABLE_COUNT])
                raise UserError(
                    f"Deriving '{name}': '{column}' never holds '{level}'.{suggestion}", "Correct the formula."
                )
