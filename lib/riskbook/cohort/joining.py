"""`join`: add the columns of further tables to a study's table, matched on its `id`."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from riskbook.cohort.merging import normalize_patient_ids
from riskbook.config.study import Join, Study
from riskbook.errors import Fix, UserError
from riskbook.io import workbooks
from riskbook.io.dates import holds_dates
from riskbook.io.headers import mark_label_rows
from riskbook.io.readers import read_table
from riskbook.io.table import Table
from riskbook.text import describe_rows, pluralize_noun, quote_names


def join_tables(table: Table, study: Study) -> Table:
    """Left-join each table under `study.join`. The rows of `table` and their numbers never change."""
    for join, path in zip(study.join, study.joined_files, strict=True):
        assert study.id
        table.require_column(study.id, "id")
        try:
            table = _join_table(table, _read_joined_table(join, path, study), study.id, str(join))
        except UserError as error:
            has_read_option = any(fix.keys.keys() & Join.model_fields for fix in error.fixes)
            location = "Any key below goes in that table's entry under `join`." if has_read_option else ""
            raise UserError(f"Joining {join}: {error.cause}", location, *error.fixes) from None
    return table


def _read_joined_table(join: Join, path: Path, study: Study) -> Table:
    assert study.id
    if join.sheet and path.suffix.lower() not in workbooks.SUFFIXES:
        raise UserError(f"{path.name} is not a workbook, so it has no sheets.", "Name the joined file under `data`.")
    options = join if join.data or join.decimal else join.model_copy(update={"decimal": study.decimal})
    table = read_table(path, options, study.id)
    table.require_column(study.id, "id")
    table = table.select_rows(~mark_label_rows(table))
    if not join.date_format:
        return table
    # A table has one list of date formats, so this one's dates are rewritten in ISO 8601.
    dated = table.apply_study(study.model_copy(update={"date_format": join.date_format}))
    columns = {
        name: dated.get_dates(name).dt.strftime("%Y-%m-%d %H:%M:%S").str.removesuffix(" 00:00:00").fillna("")
        for name in study.list_source_columns([*study.derive, *study.design_columns, *study.eligibility_columns])
        if name in table.names and name != study.id and holds_dates(dated.get_values(name))
    }
    return replace(table, cells=table.cells.assign(**columns))


def _make_join_keys(left: pd.Series, right: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Return comparable ids. A spreadsheet drops leading zeros, so they count only if they tell two ids apart."""
    keys = normalize_patient_ids(left), normalize_patient_ids(right)
    left, right = (ids.str.replace(r"^0+([0-9]+)$", r"\1", regex=True) for ids in keys)
    return (left, right) if (left.nunique(), right.nunique()) == (keys[0].nunique(), keys[1].nunique()) else keys


def _join_table(table: Table, joined: Table, id_column: str, description: str) -> Table:
    values = joined.cells.drop(columns=id_column)
    if clashing_names := [name for name in values if name in table.cells]:
        raise UserError(
            f"Both tables have {quote_names(clashing_names)}.",
            "Rename or delete one of each, or give this table's names under `columns` in its entry under `join`.",
        )
    keys, joined_keys = _make_join_keys(table.get_values(id_column), joined.get_values(id_column))
    is_matched = joined_keys.isin(keys.dropna())
    if not is_matched.any():
        raise UserError(f"No '{id_column}' matches one in the study's table.", "Write the ids alike in both tables.")
    is_duplicate = is_matched & values.assign(**{id_column: joined_keys}).duplicated()
    retained_keys = joined_keys[is_matched & ~is_duplicate]
    if (is_conflicting := retained_keys.duplicated(keep=False)).any():
        raise UserError(
            f"'{id_column}' repeats with different values in {describe_rows(retained_keys.index[is_conflicting])}, "
            "and a joined table may have only one row for each patient.",
            Fix("Delete the surplus rows. Or make this the study's own table, with `repeats`, and join the other."),
        )
    added = values.loc[retained_keys.index].set_axis(retained_keys).reindex(keys).fillna("").set_axis(keys.index)
    unmatched_count = (~keys.isin(retained_keys) & ~mark_label_rows(table)).sum()
    counts = [
        f"{pluralize_noun(unmatched_count, 'row')} had no match in it" if unmatched_count else "every row matched"
    ]
    counts += [f"{(~is_matched).sum():,} of its rows matched no patient"] * int(not is_matched.all())
    counts += [f"{is_duplicate.sum():,} of its rows repeated another and were ignored"] * int(is_duplicate.any())
    return replace(
        table,
        cells=pd.concat([table.cells, added], axis=1),
        value_labels=joined.value_labels | table.value_labels,
        variable_labels=joined.variable_labels | table.variable_labels,
        joins=(*table.joins, f"{description} ({'; '.join(counts)})"),
    )
