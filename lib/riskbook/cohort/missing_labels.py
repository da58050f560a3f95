"""Find the names, units and codes that a paper needs and that the study's `labels` do not give."""

import re
from typing import Any

from riskbook.cohort.cohort import Cohort
from riskbook.cohort.labels import EVENT_LEVEL, LEVEL_TEMPLATE, OUTCOME_TEMPLATE, UNIT_TEMPLATE
from riskbook.config.study import Label, Range
from riskbook.placeholders import format_author_placeholder

_CODE_PATTERN = re.compile(r"-?\d+(\.\d+)?")
_UNIT_PATTERN = re.compile(r"[(\[](.+)[)\]]$")


def find_unit(cohort: Cohort, column: str) -> str | None:
    """Return the unit of `column`: its label's `unit`, or else the bracketed suffix of its display name."""
    match = _UNIT_PATTERN.search(cohort.get_label(column))
    return cohort.labels.get(column, Label()).unit or (match[1] if match else None)


def is_unlabelled_code(cohort: Cohort, column: str, level: str | float) -> bool:
    """Return True if `level` is displayed as a bare number, and `column` has neither a unit nor a label for it."""
    text = cohort.get_level_label(column, level)
    is_labelled = text in cohort.labels.get(column, Label()).levels.values() or find_unit(cohort, column)
    return bool(_CODE_PATTERN.fullmatch(text)) and not is_labelled


def _has_range_event(cohort: Cohort) -> bool:
    return any(isinstance(value, Range) for value in cohort.study.event or [])


def is_outcome_named(cohort: Cohort) -> bool:
    """Return False if `cohort.predicts` is only a column's name, or that name with a code or a unitless cut-off."""
    column = cohort.study.outcome
    label, column_label = cohort.labels.get(column, Label()), cohort.get_label(column)
    if _has_range_event(cohort):
        return EVENT_LEVEL in label.levels or bool(find_unit(cohort, column))
    if cohort.predicts == column_label:
        return bool(label.name or label.levels)
    return not cohort.predicts.startswith(f"{column_label}: ")


def format_outcome_name(cohort: Cohort, with_horizon: bool = True) -> str:
    """Return the event's name for a paper, or an author placeholder. Never store it in a model."""
    name = cohort.predicts if is_outcome_named(cohort) else format_author_placeholder("name of the outcome")
    return cohort.follow_up.horizon.format_class_names(name)[1] if cohort.follow_up and with_horizon else name


def is_competing_event_named(cohort: Cohort) -> bool:
    """Return False if there is a competing event, and its name is only the status column's name with a code."""
    return not cohort.competing_name.startswith(f"{cohort.get_label(cohort.study.outcome)}: ")


def format_competing_event_name(cohort: Cohort) -> str:
    """Return the competing event's name for a paper, an author placeholder, or "" if there is no competing event."""
    is_named = is_competing_event_named(cohort)
    return cohort.competing_name if is_named else format_author_placeholder("name of the competing event")


def format_event_rule(cohort: Cohort) -> str:
    """Return how the data set records the event, if `format_outcome_name` does not say so, and otherwise ""."""
    if not _has_range_event(cohort):
        return "" if is_outcome_named(cohort) else cohort.predicts
    rule = f"{cohort.get_label(cohort.study.outcome)} {' or '.join(map(str, cohort.study.event or []))}"
    return "" if rule == format_outcome_name(cohort, with_horizon=False) else rule


def draft_missing_labels(cohort: Cohort) -> dict[str, dict[str, Any]]:
    """Return the `labels` entry of each column that lacks a name, unit or level, with a template for each."""
    study, additions = cohort.study, dict[str, dict[str, Any]]()
    if not is_outcome_named(cohort):
        codes = [EVENT_LEVEL] if _has_range_event(cohort) else list(map(str, study.event or []))
        additions[study.outcome] = (
            {"levels": dict.fromkeys(codes, OUTCOME_TEMPLATE)} if codes else {"name": OUTCOME_TEMPLATE}
        )
    if not is_competing_event_named(cohort):
        competing = {code: LEVEL_TEMPLATE for code in study.competing if isinstance(code, str)}
        entry = additions.setdefault(study.outcome, {})
        entry["levels"] = entry.get("levels", {}) | competing
    for name, column in cohort.predictors.items():
        levels = sorted(column.dropna().unique())
        if column.dtype == float and len(levels) > 2:
            additions |= {} if find_unit(cohort, name) else {name: {"unit": UNIT_TEMPLATE}}
        elif codes := [cohort.get_level_label(name, x) for x in levels if is_unlabelled_code(cohort, name, x)]:
            additions[name] = {"levels": dict.fromkeys(codes, LEVEL_TEMPLATE)}
    drafts = {}
    for name, addition in additions.items():
        existing = study.labels.get(name, Label())
        drafts[name] = existing.model_dump(exclude_defaults=True) | addition
        if "levels" in addition:
            drafts[name]["levels"] = existing.levels | addition["levels"]
    return drafts
