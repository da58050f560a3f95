"""Display names for a study's columns and levels."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from riskbook.cohort.disclosure import count_patients_by_value
from riskbook.config.study import Label, Study
from riskbook.errors import UserError
from riskbook.io.table import Table
from riskbook.limits import MIN_REPORTABLE_COUNT
from riskbook.text import make_value_key, normalize_number

Labels = dict[str, Label]
RARE_LEVEL_LABEL = "rare level"
# The keys of `levels` that name the two sides of an outcome whose `event` is a range.
NON_EVENT_LEVEL, EVENT_LEVEL = "non_event", "event"
# The text that `init` and `check` draft for the user to replace.
POPULATION_TEMPLATE = {"population": "WHO THE PATIENTS ARE"}
NAME_TEMPLATE, OUTCOME_TEMPLATE, UNIT_TEMPLATE, LEVEL_TEMPLATE = "NAME", "NAME OF THE EVENT", "UNIT", "MEANING"


def _reject_templates(study: Study) -> None:
    """Raise UserError if `labels` or `reporting` has drafted text, which would otherwise reach the model's files."""
    templates = {NAME_TEMPLATE, OUTCOME_TEMPLATE, UNIT_TEMPLATE, LEVEL_TEMPLATE, *POPULATION_TEMPLATE.values()}
    texts = [("reporting", key, text) for key, text in study.reporting.items()] + [
        ("labels", column, text or "")
        for column, label in study.labels.items()
        for text in (label.name, label.unit, *label.levels.values())
    ]
    for key, name, text in texts:
        if text in templates:
            raise UserError(f"`{key}` still has the template {text} for '{name}'.", "Replace it, or delete that entry.")


def resolve_labels(table: Table, study: Study) -> Labels:
    """Return the study's labels. In a file with value labels, a level may be named by its code or its label."""
    _reject_templates(study)
    labels = dict(study.labels)
    for column in {*table.value_labels, *table.spellings}:
        label, by_code = labels.get(column, Label()), table.value_labels.get(column, {})
        file_levels = {
            by_code[make_value_key(code)]: name
            for code, name in label.levels.items()
            if make_value_key(code) in by_code
        }
        # Otherwise Aa would take the label of AA.
        file_levels = {text: text for text in table.get_verbatim_spellings(column)} | file_levels
        if file_levels:
            labels[column] = label.model_copy(update={"levels": file_levels | label.levels})
    return labels


def find_rare_levels(column: pd.Series, patient: np.ndarray) -> list[str]:
    """Return the observed levels that have too few patients to be named outside private/."""
    if column.dtype == float:
        return []
    patient_counts = count_patients_by_value(column, patient)
    return list(patient_counts.index[patient_counts.between(1, MIN_REPORTABLE_COUNT - 1)])


def redact_rare_levels(labels: Labels, columns: Iterable[tuple[str, pd.Series]], patient: np.ndarray) -> Labels:
    """Return `labels` with a numbered placeholder for each rare level. Every table and figure uses these labels."""
    labels = dict(labels)
    for name, column in columns:
        if rare := find_rare_levels(column, patient):
            label = labels.get(name, Label())
            redacted = {level: f"({RARE_LEVEL_LABEL} {index})" for index, level in enumerate(rare, start=1)}
            displayed = {level: format_level_label(labels, name, level) for level in column.cat.categories}
            labels[name] = label.model_copy(update={"levels": label.levels | displayed | redacted})
    return labels


def append_unit(name: str, unit: str | None) -> str:
    return f"{name} ({unit})" if unit else name


def format_column_label(labels: Labels, column: str) -> str:
    label = labels.get(column, Label())
    return append_unit(label.name or column, label.unit)


def format_level_label(labels: Labels, column: str, level: str | float) -> str:
    levels = labels.get(column, Label()).levels
    if level in levels:
        return levels[str(level)]
    names_by_key = {make_value_key(code): name for code, name in levels.items()}
    return names_by_key.get(
        make_value_key(str(level)), level if isinstance(level, str) else normalize_number(str(level))
    )


def apply_labels(categories: pd.DataFrame, labels: Labels) -> dict[str, pd.Series]:
    """Rename each column and level of `categories` to its label. Levels that share a label are merged."""

    def relabel_column(name: str, column: pd.Series) -> pd.Series:
        displayed = {level: format_level_label(labels, name, level) for level in column.cat.categories}
        return column.astype(object).map(displayed).astype(pd.CategoricalDtype(list(dict.fromkeys(displayed.values()))))

    return {format_column_label(labels, name): relabel_column(name, column) for name, column in categories.items()}
