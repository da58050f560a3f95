"""Read a new table by the rules of a model's development study."""

from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from riskbook.cohort.columns import describe_non_numeric_cells, read_with_dtypes
from riskbook.cohort.joining import join_tables
from riskbook.cohort.row_filters import match_ineligible_rows
from riskbook.cohort.row_selection import find_summary_rows
from riskbook.cohort.schema import Column, Schema
from riskbook.cohort.spellings import find_verbatim_spellings
from riskbook.config.study import (
    YAML_SUFFIXES,
    Conventions,
    ReadOptions,
    Study,
    load_study,
    read_study_keys,
    validate_keys,
)
from riskbook.errors import Fix, UserError, suggest_name
from riskbook.formula.parser import Node
from riskbook.io.decimals import normalize_decimals, normalize_decimals_by_row
from riskbook.io.readers import convert_fixes_to_options, read_cells
from riskbook.io.table import Table
from riskbook.text import quote_names

_BY_COLUMN = ("recode", "derive", "missing", "labels", "exclude_rows", "include_rows")


@dataclass(frozen=True)
class Development:
    """The metadata that a model stores about its development cohort."""

    keys: dict[str, Any]  # of its study file
    conventions: Conventions
    data_hash: str
    schema: Schema
    # The rest describe an equation, so that its run's directory and its file score each row identically.
    formulas: tuple[Node, ...] = ()
    declared: dict[str, Column] = field(default_factory=dict)
    units: dict[str, str | None] = field(default_factory=dict)
    joined: dict[str, dict[str, str]] = field(default_factory=dict)
    withheld: dict[str, str] = field(default_factory=dict)  # empty if `keys` are the whole study's
    imputes_unseen_levels: bool = True


@dataclass(frozen=True)
class NewTable:
    study: Study  # the model's, with this table as `data`
    table: Table  # under the study's names, and not yet recoded
    user_keys: dict[str, Any]  # of the study file that was given in place of a table, if one was

    def suggest_keys(self, message: str, **keys: Any) -> Fix:
        """Return a fix that adds `keys` to the user's study file, or starts one with them."""
        if self.user_keys:
            existing = {name: self.user_keys[name] for name in keys if isinstance(self.user_keys.get(name), dict)}
            return Fix(f"{message}:", **keys | {name: rules | keys[name] for name, rules in existing.items()})
        assert self.study.data
        return Fix(
            f"{message}, in a study file that you give in place of the table:", data=self.study.data.name, **keys
        )


def read_new_table(data: Path, development: Development, options: dict[str, str], for_outcome: bool) -> NewTable:
    """Read `data`, a table or a study file that names one. With `for_outcome`, the outcome's columns are parsed too."""
    user_keys = read_study_keys(data) if data.suffix.lower() in YAML_SUFFIXES and data.is_file() else {}
    study, known = _merge_study_keys(data, user_keys, development, options), development.schema.predictors
    assert study.data
    inputs = [
        name for name in study.list_source_columns(known) if name not in study.derive or study.is_self_derived(name)
    ]
    try:
        table = read_cells(study.data, study, *(inputs or list(known)))
        evaluated = [*study.subgroups, *study.outcome_columns, *study.design_columns]
        others = [study.id, study.centre, study.order_by, *study.eligibility_columns, *evaluated]
        column_names = set(study.list_source_columns([*known, *filter(None, others)]))
        table = _normalize_column_names(table, column_names)
        if study.compute_data_hash() == development.data_hash:
            table = normalize_decimals(table, study.decimal)
        else:
            requested = [*known, *study.eligibility_columns, *(evaluated if for_outcome else [])]
            table = normalize_decimals_by_row(
                table, study.decimal, _get_development_ranges(table, study, development.schema.columns, requested)
            )
        table = _normalize_column_names(join_tables(table, study), column_names)
    except UserError as error:
        raise (error if user_keys else convert_fixes_to_options(error)) from None
    if absent := [name for name in known if not can_provide_column(table, study, name)]:
        absent_sources = [
            name for name in study.list_source_columns(absent) if name in inputs and name not in table.names
        ]
        raise UserError(
            f"{study.data.name} lacks {quote_names(absent_sources)}, which the model needs."
            f"{suggest_name(absent_sources[0], set(table.names) - set(inputs))}",
            "Give each column its name in the study's table, and leave it blank where the value is unknown.",
        )
    for row, text in find_summary_rows(table).items():
        if table.names[0] not in user_keys.get("exclude_rows", {}):
            raise UserError(
                f"Row {row} starts with '{text}', so it looks like a summary and not a patient.", "Delete it."
            )
    table = table.apply_study(study).mark_verbatim(development.conventions.verbatim)
    if for_outcome:
        groups = [name for name in study.subgroups if name in table.names and name not in inputs]
        table = table.mark_verbatim({name: find_verbatim_spellings(table.get_labelled_values(name)) for name in groups})
    return NewTable(study, table, user_keys)


def _merge_study_keys(
    data: Path, user_keys: dict[str, Any], development: Development, options: dict[str, str]
) -> Study:
    """Return the model's study overridden by the user's keys.

    Layout keys and `join` are inherited only for the development files.
    """
    # `prevalence` and `compare_with` describe only the development cohort.
    keys = {name: value for name, value in development.keys.items() if name not in ("prevalence", "compare_with")}
    if data.suffix.lower() in YAML_SUFFIXES and ({"outcome", "predictors"} <= set(user_keys) or not user_keys):
        # A complete study file inherits only the keys that define the model's predictors and horizon.
        if not user_keys:
            load_study(data)
        keys = {name: keys[name] for name in ("recode", "derive", "horizon") if name in keys} | {"title": data.stem}
    if user_keys and "data" not in user_keys:
        raise UserError(f"{data.name} names no table.", Fix("Name it:", data="cohort.csv"))
    if "prevalence" in user_keys:
        keys.pop("weights", None)
    if "event" in user_keys:
        keys = {name: value for name, value in keys.items() if name not in ("non_event", "competing")}
    user_keys = user_keys | (
        {"missing": {"*": user_keys["missing"]}} if not isinstance(user_keys.get("missing", {}), dict) else {}
    )
    # The user's formulas come first: they produce the inputs of the model's formulas.
    merged_rules = {
        name: user_keys[name] | {column: rule for column, rule in keys[name].items() if column not in user_keys[name]}
        for name in _BY_COLUMN
        if name in keys and isinstance(user_keys.get(name), dict)
    }
    merged_keys = {"data": data.name, **keys, **user_keys, **merged_rules, "path": data.absolute()}
    if "time" not in merged_keys and "horizon" not in user_keys:
        merged_keys.pop("horizon", None)
    study = validate_keys(Study, merged_keys, data.name if user_keys else "The model's study")
    layout = validate_keys(
        ReadOptions,
        {name: user_keys[name] for name in ReadOptions.model_fields if name in user_keys} | options,
        "The options",
    )
    if "join" not in user_keys and not _is_development_data(study, development):
        study = study.model_copy(update={"join": []})
    if _is_development_data(study, development):
        return study.model_copy(update=layout.model_dump(exclude_none=True))
    inherited = {"date_format", "columns"} if layout.header == "none" else {"date_format"}
    return study.model_copy(update=layout.model_dump(exclude=inherited))


def _is_development_data(study: Study, development: Development) -> bool:
    return all(file.is_file() for file in study.joined_files) and study.compute_data_hash() == development.data_hash


def can_provide_column(table: Table, study: Study, name: str) -> bool:
    """Return True if `table` has column `name` or all its sources.

    A column that replaces itself needs all its sources.
    """
    sources = study.formulas[name].names if name in study.derive else [name]
    if name not in study.derive or (name in table.names and name not in sources):
        return name in table.names
    earlier = [*table.names, *list(study.derive)[: list(study.derive).index(name)]]
    return all(source in earlier and (source == name or can_provide_column(table, study, source)) for source in sources)


def _get_development_ranges(
    table: Table, study: Study, known: dict[str, Column], requested: list[str]
) -> dict[str, tuple[float, float] | None]:
    """Return the columns whose decimal mark must be resolved, each with its development range if that is known."""
    ranges: dict[str, tuple[float, float] | None] = dict.fromkeys(
        name for name in study.list_source_columns(requested) if name in table.names
    )
    for name, column in known.items():
        if any("," in level for level in column.levels or []):
            ranges.pop(name, None)
        elif column.numbers and name in ranges and name not in (*study.derive, *study.recode):
            ranges[name] = column.numbers.low, column.numbers.high
    return ranges


def _normalize_column_names(table: Table, requested: set[str]) -> Table:
    """Rename each heading that differs from one `requested` name only in case or in spaces for underscores, if the
    match is unique.
    """

    def normalize_name(name: str) -> str:
        return name.casefold().replace("_", " ")

    table_counts, requested_counts = Counter(map(normalize_name, table.names)), Counter(map(normalize_name, requested))
    unique_matches = {
        normalize_name(name): name
        for name in requested
        if table_counts[normalize_name(name)] == requested_counts[normalize_name(name)] == 1
    }
    names = {name: unique_matches.get(normalize_name(name), name) for name in table.names}
    labels = {names[name]: codes for name, codes in table.value_labels.items() if name in names}
    return replace(table, cells=table.cells.rename(columns=names), value_labels=labels)


def read_predictors(table: Table, known: dict[str, Column], new: NewTable) -> pd.DataFrame:
    """Read the columns of `known` with their development dtypes. Raises for text in a numeric column."""
    X = read_with_dtypes(table, {name: column.dtype for name, column in known.items()})
    for name in X.select_dtypes(float):
        values = table.get_values(name)
        non_numeric = values[values.notna() & X[name].isna().to_numpy()]
        if len(non_numeric):
            cause, fix = describe_non_numeric_cells(non_numeric)
            missing_fix = new.suggest_keys(
                "Correct the cells, or say that they mean unknown", missing={name: list(non_numeric.unique())}
            )
            recode_fix = new.suggest_keys("Give each word its number", recode={name: {"NUMBER": [non_numeric.iloc[0]]}})
            default_fix = recode_fix if len(non_numeric) * 2 > values.count() else missing_fix
            raise UserError(f"'{name}' is numeric, but {cause}.", fix or default_fix)
    return X


def mark_ineligible_rows(table: Table, study: Study, columns: list[str]) -> pd.DataFrame:
    """For each of `columns` that `table` has, mark the rows that the study's eligibility rules leave out."""
    rules = {name: match_ineligible_rows(table, study, name) for name in columns if name in table.names}
    return pd.DataFrame(rules, table.cells.index, dtype=bool).reset_index(drop=True)
