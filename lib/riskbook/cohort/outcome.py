"""Read the binary outcome. The event is never inferred from the order of the values."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from riskbook.cohort.columns import convert_to_categorical
from riskbook.config.study import Range, Study, serialize_values
from riskbook.errors import Fix, UserError
from riskbook.io.numbers import parse_numbers
from riskbook.io.table import Table, make_cell_keys
from riskbook.text import pluralize_noun, quote_names, split_words

MAX_OUTCOME_VALUES = 20
# The (non-event, event) pairs that need no `event` in a study and no `pos_label` in a classifier.
DEFAULT_CODINGS = (("0", "1"), ("-1", "1"), ("false", "true"), ("no", "yes"), ("n", "y"))
_CENSORING_WORD = re.compile("(?:is)?(?:cens(?:or|ur|$)[a-z]*|cnsr|zensiert|alive|living|surviv(?:ed|or)|free)")


def find_default_event(values: pd.Series) -> str | None:
    """Return the event's key if the text `values` fit one of `DEFAULT_CODINGS`, and otherwise None."""
    keys = set(make_cell_keys(values).dropna())
    return next((event for non_event, event in DEFAULT_CODINGS if keys <= {non_event, event}), None)


def is_named_for_censoring(table: Table, status_column: str) -> bool:
    """Return True if the name of `status_column`, or its label for 1, says that 1 means censored."""
    label = table.value_labels.get(status_column, {}).get("1", "")
    return any(_CENSORING_WORD.fullmatch(word) for word in split_words(f"{status_column} {label}"))


def can_indicate_censoring(table: Table, status_column: str, times: pd.Series) -> bool:
    """Return True if the default event of `status_column` may mean censored: by its name or label, or because its `times`
    are longer.
    """
    is_one = table.match_rows(status_column, [event for _, event in DEFAULT_CODINGS])
    if is_named_for_censoring(table, status_column):
        return True
    percentiles = times.rank(pct=True)
    excess = percentiles[is_one].mean() - percentiles[~is_one].mean()  # the times' AUC for a 1, less one half
    return bool(excess > max(0.1, 3 * np.sqrt((1 / is_one.sum() + 1 / (~is_one).sum()) / 12)))


def list_levels(values: pd.Series, verbatim: Collection[str] = ()) -> list[str]:
    return list(convert_to_categorical(values, verbatim).cat.categories)


def read_outcome(table: Table, study: Study) -> pd.Series:
    """Return True for each row with the event. `table` must have no missing outcome."""
    column = study.outcome
    values = table.get_labelled_values(column)
    verbatim = table.get_verbatim_spellings(column)
    levels = list_levels(values, verbatim)
    if len(levels) < 2:
        raise UserError(
            f"The outcome '{column}' has {pluralize_noun(len(levels), 'value')} in the {pluralize_noun(len(values), 'row')} "
            "that are left.",
            "A study needs both events and non-events: check `outcome`, `missing` and `exclude_rows`.",
        )
    default_event = find_default_event(table.get_values(column))
    times = parse_numbers(table.get_values(study.time)) if study.time and not study.event else None
    if default_event and times is not None and can_indicate_censoring(table, column, times):
        raise UserError(
            f"The status '{column}' may mark censoring with {default_event}, based on its name or its follow-up times, and "
            "the study does not name the event.",
            Fix(f"Say which of {quote_names(levels)} is the event:", event="VALUE"),
        )
    event = study.event or ([default_event] if default_event else [])
    by_range = any(isinstance(value, Range) for value in event)
    if len(levels) > MAX_OUTCOME_VALUES and not (by_range or study.non_event):
        raise UserError(
            f"The outcome '{column}' has {len(levels):,} different values.",
            Fix("Name a yes/no column, or say where the event starts:", event={"at_least": "NUMBER"}),
        )
    is_event = table.match_rows(column, event)
    if not is_event.any():
        cause = "No row has the event that the study names" if event else "The study does not name the event"
        levels_note = f" '{column}' holds {quote_names(levels)}." if len(levels) <= MAX_OUTCOME_VALUES else ""
        raise UserError(f"{cause}.{levels_note}", Fix("Say which value is the event:", event="VALUE"))
    if is_event.all():
        raise UserError("Every row has the event.", Fix("Say which value alone is the event:", event="VALUE"))
    if study.non_event:
        is_non_event = table.match_rows(column, study.non_event) | (
            table.match_rows(column, study.competing) & ~is_event
        )
        if (is_event & is_non_event).any():
            overlap = list_levels(values[is_event & is_non_event])
            raise UserError(
                f"event and non_event both cover {quote_names(overlap)}.",
                "List each value under only one of `event` and `non_event`.",
            )
        uncovered = values[~is_event & ~is_non_event]
    else:
        remaining = values[~is_event & ~table.match_rows(column, study.competing)]
        keys = make_cell_keys(remaining, verbatim)
        uncovered = remaining[:0] if by_range or remaining.empty else remaining[keys != keys.mode()[0]]
    if len(uncovered):
        declared = serialize_values(study.non_event or [])
        unlisted = uncovered if declared else remaining
        if study.time:
            # The fix lists no values: to copy a misspelt event into non_event would censor it.
            raise UserError(
                f"The status '{column}' holds {quote_names(list_levels(unlisted, verbatim))} besides "
                f"the values under {'event, competing and non_event' if declared else 'event and competing'} (first in "
                f"row {unlisted.index[0]}), and the study does not say what each means.",
                "Add any that is the event or a competing event to that key, or join its spellings under recode.",
                Fix("If several mean censored, list them:", non_event=[*declared, "VALUE"]),
            )
        new_levels = list_levels(unlisted, verbatim)
        raise UserError(
            f"The outcome '{column}' holds {quote_names(list_levels(uncovered, verbatim))} (first in row "
            f"{uncovered.index[0]}), "
            "which the study does not cover.",
            Fix(
                "Correct the table, add the value to event or to missing, or count it as no event:",
                non_event=[*declared, *new_levels[:MAX_OUTCOME_VALUES]],
            ),
        )
    return is_event
