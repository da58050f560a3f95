"""The columns that a study reads as dates. Their values stay out of models and papers."""

from collections.abc import Collection

from riskbook.cohort.formula_evaluation import list_date_columns
from riskbook.config.study import Study
from riskbook.errors import Fix, UserError
from riskbook.formula.parser import DAYS_BETWEEN, Node
from riskbook.io.table import Table


def find_date_columns(table: Table, study: Study) -> set[str]:
    """Return the columns that the formulas of `study` read as dates. Raises if a formula replaces its own date."""
    date_columns = set[str]()
    for name, formula in study.formulas.items():
        columns = {column for node in formula.walk() for column in list_date_columns(node, table)}
        if name in columns and name not in table.before_derive:
            raise UserError(f"The formula for '{name}' would replace the dates that it reads.", "Give it a new name.")
        date_columns |= columns
    return date_columns


def find_follow_up_dates(study: Study) -> Node | None:
    """Return the `days_between` call from which `study.time` is derived, or None."""
    formula = study.formulas.get(study.time or "", Node("name"))
    return next((node for node in formula.walk() if (node.kind, node.text) == ("call", DAYS_BETWEEN)), None)


def reject_date_predictors(predictors: Collection[str], date_columns: set[str], study: Study) -> None:
    """Raise if one of `predictors` is a date, or is derived from a date that ends the follow-up."""
    dates = find_follow_up_dates(study)
    ends = {part.text for part in dates.parts[1:]} if dates else set()
    for name in predictors:
        if name in date_columns or ends & set(study.list_source_columns([name])):
            problem = (
                "is read as a date by `time` or `derive`"
                if name in date_columns
                else "is derived from the end of follow-up"
            )
            raise UserError(
                f"'{name}' {problem}, so it cannot be a predictor.",
                Fix("Leave it out:", exclude=[*study.exclude, name]),
            )
