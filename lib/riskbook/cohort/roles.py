"""Validate the role of each column in a study."""

from riskbook.cohort.date_columns import find_date_columns, reject_date_predictors
from riskbook.config.study import ALL_COLUMNS, Study
from riskbook.errors import Fix, UserError
from riskbook.io.table import Table, make_missing_column_error

_COLUMN_KEYS = (
    *("exclude", "exclude_rows", "include_rows", "categorical", "ordinal", "labels", "trusted", "subgroups"),
    *("keep", "added", "linear", "reference"),
)


def resolve_predictor_names(table: Table, study: Study) -> list[str]:
    """Return the predictors' names. Raises if a named column is absent or has conflicting roles."""
    uses_all = [name.casefold() for name in study.predictors] == ["all"]
    listed = [] if uses_all else study.predictors
    roles = {
        "outcome": [study.outcome],
        "id": [study.id] if study.id else [],
        "time": [study.time] if study.time else [],
        "entry": [study.entry] if study.entry else [],
        "weights": [study.weights] if study.weights else [],
        "compare_with": study.score_columns,
        "split": [study.split.by] if study.split else [],
        "centre": [study.centre] if study.centre else [],
    }
    order_by = [study.order_by] if study.order_by else []
    references = roles | {
        "predictors": listed,
        "order_by": order_by,
        **{f"The `risk` of '{formula.name}'": formula.columns for formula in study.score_formulas},
        "interactions": [name for pair in study.interactions for name in pair],
        "missing": [name for name in study.missing if name != ALL_COLUMNS],
        **{name: list(getattr(study, name)) for name in _COLUMN_KEYS},
    }
    for name in study.recode:
        table.require_column(name, "recode")
    available = table.names
    for name, formula in study.formulas.items():
        for column in set(formula.names) - set(available):
            if column in study.derive and column != name:
                raise UserError(
                    f"'{name}' is derived from '{column}', which comes after it.", "Change their order under `derive`."
                )
            raise make_missing_column_error(
                column, "time" if name == study.time else f"The formula for '{name}'", available
            )
        available = list(dict.fromkeys([*available, name]))
    for key_name, columns in references.items():
        for column in (column for column in columns if column not in available):
            error = make_missing_column_error(column, key_name, available)
            joins = [Fix("If it is on another sheet:", join=[{"sheet": name}]) for name in table.other_sheets[:1]]
            raise UserError(error.cause, *error.fixes, *joins)

    for column in (column for column in study.forced_predictors if column in study.exclude):
        raise UserError(
            f"'{column}' is under exclude, and under keep, added or interactions too.",
            "Remove it from `exclude`, or from `keep`, `added` and `interactions`.",
        )
    for role, columns in roles.items():
        for column in set(columns) & set(study.forced_predictors):
            raise UserError(
                f"'{column}' serves as {role}, so it cannot be a predictor too.",
                "Remove it from `keep`, `added` and `interactions`.",
            )
        for column in set(columns) & set(listed) - set(study.exclude):
            raise UserError(
                f"'{column}' serves as {role}, so it cannot be a predictor too.",
                Fix("Remove it from `predictors`, or:", exclude=[*study.exclude, column]),
            )
    for column in {*study.subgroups, *study.score_columns} & {*study.outcome_columns, *roles["id"]}:
        raise UserError(f"'{column}' is the outcome or the id.", "Remove it from `subgroups` and `compare_with`.")
    for entry in study.score_formulas:
        for column in set(study.list_source_columns(entry.columns)) & {*study.outcome_columns, *roles["id"]}:
            raise UserError(
                f"The `risk` of '{entry.name}' uses '{column}', which is the outcome, its time or the id.",
                "Use only columns that are known when the prediction is made.",
            )
    if study.centre in (*study.outcome_columns, *roles["id"]):
        raise UserError(f"'{study.centre}' is the outcome or the id, so it cannot be the centre.", "Change centre.")
    if study.time == study.outcome:
        raise UserError(f"'{study.time}' is both the time and the outcome.", "Name the status at that time as outcome.")
    if len({*study.outcome_columns, *study.design_columns}) < len([*study.outcome_columns, *study.design_columns]):
        raise UserError("`outcome`, `time`, `entry` and `weights` must name different columns.", "Change one.")
    date_columns = find_date_columns(table.apply_study(study), study)
    if uses_all:
        reserved = date_columns.union(order_by, study.transformed_score_columns, *roles.values())
        # The source columns of the outcome or the id would leak it.
        reserved |= set(study.list_source_columns([*study.outcome_columns, *roles["id"]]))
        listed = [name for name in available if name not in reserved]
    names = [name for name in dict.fromkeys([*listed, *study.forced_predictors]) if name not in study.exclude]
    for name in (
        name
        for name in names
        if name in study.derive and {*study.outcome_columns} & {*study.list_source_columns([name])}
    ):
        if name not in study.list_source_columns(study.outcome_columns):
            raise UserError(
                f"'{name}' is derived from the outcome, so it cannot be a predictor.",
                Fix("Leave it out:", exclude=[*study.exclude, name]),
            )
    reject_date_predictors(names, date_columns, study)
    return names
