"""Apply a study's rules and checks to a table, for model development and for external validation."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from riskbook.checks.identifiers import check_identifiers, detect_identifier_kind
from riskbook.checks.missing_codes import check_missing_codes
from riskbook.checks.repeats import check_undeclared_repeats
from riskbook.cohort import provenance
from riskbook.cohort.cohort import Cohort
from riskbook.cohort.columns import (
    convert_to_categorical,
    convert_to_subgroups,
    infer_text_kind,
    read_columns,
    read_with_dtypes,
)
from riskbook.cohort.date_columns import find_date_columns
from riskbook.cohort.follow_up import FollowUp, read_follow_up
from riskbook.cohort.labels import (
    EVENT_LEVEL,
    NON_EVENT_LEVEL,
    Labels,
    apply_labels,
    find_rare_levels,
    format_column_label,
    format_level_label,
    redact_rare_levels,
    resolve_labels,
)
from riskbook.cohort.merging import encode_patient_ids, find_visit_columns
from riskbook.cohort.outcome import read_outcome
from riskbook.cohort.private_rules import find_private_rules
from riskbook.cohort.roles import resolve_predictor_names
from riskbook.cohort.row_selection import Flow, Selection, check_no_missing, is_rare, select_rows
from riskbook.cohort.spellings import find_verbatim_spellings
from riskbook.cohort.transforms import add_raw_columns, apply_recodes, list_lineage
from riskbook.cohort.weights import read_weights
from riskbook.config.study import Conventions, Range, Study
from riskbook.errors import Fix, UserError
from riskbook.io.numbers import parse_measurements
from riskbook.io.table import Table
from riskbook.limits import MAX_UNPOOLED_LEVELS, MIN_REPORTABLE_COUNT
from riskbook.text import make_value_key, pluralize_noun

if TYPE_CHECKING:
    from riskbook.datasets import simulation


@dataclass(frozen=True)
class CohortRows:
    """The rows that a study selects, and the values of each that do not depend on a model."""

    recoded_table: Table  # before row selection
    visit_columns: list[str]
    selection: Selection
    is_event: np.ndarray  # at any time, if there is follow-up
    follow_up: FollowUp | None  # not yet stratified by centre
    ids: pd.Series | None
    patient: np.ndarray
    columns: pd.DataFrame
    centres: pd.DataFrame
    weights: np.ndarray | None

    @property
    def outcome(self) -> np.ndarray:
        """1 for the event, by the horizon if there is follow-up."""
        return self.follow_up.outcome if self.follow_up else self.is_event.astype(int)


def read_cohort_rows(
    raw_table: Table,
    study: Study,
    used_columns: list[str],
    typed_columns: list[str],
    model_conventions: Conventions | None = None,
    require_competing: bool = True,
) -> CohortRows:
    """Recode `raw_table`, select its rows and read their outcomes, ids, centres and `typed_columns`.

    `model_conventions` marks an external cohort, whose rules may list absent values and whose rows may be near copies.
    """
    is_development = model_conventions is None
    recoded_table = apply_recodes(raw_table, study)
    visits = find_visit_columns(recoded_table, study) if study.repeats == "merge" else []
    visits += model_conventions.visit_columns if model_conventions else []
    selection = select_rows(
        recoded_table, study, {*used_columns, *typed_columns, study.outcome}, visits, is_development
    )
    table = selection.table
    if not study.simulated:
        check_undeclared_repeats(selection, study, used_columns, is_development)
    is_event = read_outcome(table, study)
    follow_up = read_follow_up(table, study, is_event, require_competing)
    ids = table.get_values(study.id) if study.id else None
    patient = np.arange(len(is_event)) if ids is None else encode_patient_ids(ids)
    check_identifiers(table, study, typed_columns, patient)
    columns, centres = read_columns(table, typed_columns, study), _read_centres(table, study)
    weights = read_weights(table, study)
    return CohortRows(
        recoded_table, visits, selection, is_event.to_numpy(), follow_up, ids, patient, columns, centres, weights
    )


def build_cohort(table: Table, study: Study, sample: simulation.Sample | None = None) -> Cohort:
    """Build the development cohort of `table`. `sample` is the simulation that generated it, if any."""
    names = resolve_predictor_names(table, study)
    used_columns = list(dict.fromkeys([*names, *study.subgroups, *study.score_columns]))
    raw_table = table.apply_study(study)
    inputs = [
        name
        for name in study.list_source_columns([*used_columns, study.outcome, *study.eligibility_columns])
        if name in table.names
    ]
    raw_table = raw_table.mark_verbatim(
        {
            name: table.get_verbatim_spellings(name) or find_verbatim_spellings(raw_table.get_labelled_values(name))
            for name in inputs
        }
    )
    rows = read_cohort_rows(raw_table, study, used_columns, used_columns)
    selection, patient, columns = rows.selection, rows.patient, rows.columns
    table, unlabelled = selection.table, selection.without_outcome
    if sample:
        columns = sample.restore_levels(columns)
    else:
        check_missing_codes(table, columns, study)
    unusable = {
        name: "constant" if columns[name].count() else "empty"
        for name in names
        if columns[name].nunique(dropna=False) == 1 and not sample
    }
    names = [name for name in names if name not in unusable]
    if not names:
        raise UserError(
            "No predictor varies between rows.",
            Fix("List columns that vary under `predictors`:", predictors=["COLUMN"]),
        )
    held_out = None if selection.held_out is None else selection.held_out.to_numpy()
    if held_out is not None:
        _check_split(rows.is_event, held_out)

    subgroups, labels = (
        convert_to_subgroups(columns[list(dict.fromkeys(study.subgroups))]),
        resolve_labels(table, study),
    )
    _check_unique_labels(columns[names], subgroups, labels, [*used_columns, study.outcome])
    class_names, outcome_label = _format_class_names(rows, labels, study), format_column_label(labels, study.outcome)
    is_flag = make_value_key(class_names[1].removeprefix(f"{outcome_label}: ")) in ("1", "yes", "true")
    predicts = outcome_label if is_flag else class_names[1]
    if follow_up := rows.follow_up:
        class_names = follow_up.horizon.format_class_names(predicts)
    labels = redact_rare_levels(labels, [*columns.items(), *subgroups.items(), *rows.centres.items()], patient)
    centre = next(iter(apply_labels(rows.centres, labels).values()), None)
    return Cohort(
        study=study,
        index=table.cells.index,
        row_numbers=table.cells.index,
        predictors=columns[names],
        outcome=rows.outcome,
        patient=patient,
        ids=None if rows.ids is None else rows.ids.reset_index(drop=True),
        unit="patients" if rows.ids is not None and patient.max() + 1 == len(patient) else "records",
        held_out=held_out,
        subgroups=subgroups,
        compare_with=columns[study.score_columns],
        flow=_prepend_earlier_steps(study, selection.flow),
        held_out_rule=_describe_held_out_rule(table, study),
        class_names=class_names,
        predicts=predicts,
        centre=centre,
        follow_up=follow_up.stratify(centre) if follow_up else None,
        prevalence=study.prevalence,
        weights=rows.weights,
        competing_name=format_competing_name(rows, study),
        private_rules=find_private_rules(raw_table, selection, study),
        table=replace(raw_table, cells=raw_table.cells.loc[selection.unmerged_rows]),
        labels=labels,
        unusable=unusable,
        normalized_columns=tuple(
            name
            for name in columns[names].select_dtypes("category")
            if table.get_labelled_values(name).nunique() > columns[name].nunique()
        ),
        changes=provenance.describe_changes(raw_table, rows.recoded_table, selection, study, columns),
        conventions=Conventions(verbatim=raw_table.spellings, visit_columns=rows.visit_columns),
        sources=_read_source_columns(table, study, names, patient),
        without_outcome=_read_excluded_rows(unlabelled, columns[names]),
        without_outcome_patient=encode_patient_ids(
            unlabelled.get_values(study.id) if study.id else unlabelled.cells.index.to_series().astype("str")
        ),
        true_risk=sample.risk[table.cells.index - 1] if sample else None,
        true_drivers={name: sample.drivers[name] for name in names} if sample else None,
    )


def _read_centres(table: Table, study: Study) -> pd.DataFrame:
    """Return a frame with the `centre` column, or an empty one if the study has no centre."""
    if study.centre is None:
        return pd.DataFrame()
    check_no_missing(values := table.get_labelled_values(study.centre), study, "every row needs a centre")
    return (
        convert_to_categorical(values, table.get_verbatim_spellings(study.centre))
        .reset_index(drop=True)
        .to_frame(study.centre)
    )


def _prepend_earlier_steps(study: Study, flow: Flow) -> Flow:
    """Return `flow` after the steps of `before_the_table`, whose counts must decrease to the table's row count."""
    counts = list(study.before_the_table.values())
    if counts and (counts[-1] != flow[0][1] or counts != sorted(counts, reverse=True)):
        raise UserError(
            f"The counts under before_the_table must fall to the table's {pluralize_noun(flow[0][1], 'row')}.",
            "Give the rows in the source, then those left after each step.",
        )
    return [*study.before_the_table.items(), *flow[1:]] if counts else flow


def _describe_held_out_rule(table: Table, study: Study) -> str:
    if study.split is None:
        return ""
    name, labels = study.split.by, resolve_labels(table, study)
    if study.split.test is None:
        return f"{format_column_label(labels, name)} from {study.split.test_from} on"
    descriptions = [
        str(value)
        if isinstance(value, Range)
        else "a rare value"
        if is_rare(table, name, value, study)
        else format_level_label(labels, name, value)
        for value in study.split.test
    ]
    return f"{format_column_label(labels, name)} {' or '.join(dict.fromkeys(descriptions))}"


def _read_source_columns(table: Table, study: Study, predictors: list[str], patient: np.ndarray) -> pd.DataFrame:
    """Read the columns that `predictors` derive from.

    A model stores their summary to detect other units or levels, which a formula such as `age > 65` would hide.
    """
    sources, date_columns, table = {}, find_date_columns(table, study), add_raw_columns(table)
    for name in reversed(list_lineage(study, predictors)):
        values = table.get_labelled_values(name)
        if name in (*predictors, study.id, *date_columns) or detect_identifier_kind(values, patient):
            continue
        if name not in study.categorical and infer_text_kind(values) == "number":
            sources[name] = parse_measurements(values)
        elif values.nunique() <= MAX_UNPOOLED_LEVELS:
            sources[name] = convert_to_categorical(values, table.get_verbatim_spellings(name))
    return pd.DataFrame(sources, table.cells.index).reset_index(drop=True)


def _read_excluded_rows(table: Table, predictors: pd.DataFrame) -> pd.DataFrame:
    """Read `table` with the dtypes of `predictors`. A value that does not fit becomes missing and does not raise."""
    if table.cells.empty:
        return predictors[:0]
    rows = read_with_dtypes(table, predictors.dtypes.to_dict())
    for name in rows.select_dtypes("category"):
        rows[name] = rows[name].cat.set_categories(predictors[name].cat.categories)
    return rows


def _check_split(outcome: np.ndarray, held_out: np.ndarray) -> None:
    for partition, rows in (("held-out", held_out), ("development", ~held_out)):
        if len(np.unique(outcome[rows])) < 2:
            raise UserError(
                f"The split leaves {pluralize_noun(rows.sum(), 'row')} with "
                f"{pluralize_noun(outcome[rows].sum(), 'event')} on the "
                f"{partition} side, and each side needs rows with and without the event.",
                "Change split.",
            )


def _check_unique_labels(
    columns: pd.DataFrame, subgroups: pd.DataFrame, labels: Labels, used_columns: list[str]
) -> None:
    displayed = {"columns": [format_column_label(labels, name) for name in used_columns]}
    for name, column in [*columns.items(), *subgroups.items()]:
        if column.dtype != float:
            displayed[f"levels of '{name}'"] = [
                format_level_label(labels, name, level) for level in column.cat.categories
            ]
    for group, texts in displayed.items():
        if duplicates := [label for label, count in Counter(texts).items() if count > 1]:
            raise UserError(
                f"Two {group} would both be shown as '{duplicates[0]}'.", "Give each a different name under `labels`."
            )


def _format_status_name(rows: CohortRows, is_selected: np.ndarray, labels: Labels, study: Study) -> str:
    """Return the display name of the outcome's values in the rows that `is_selected` marks."""
    table = rows.selection.table
    categories = convert_to_categorical(
        table.get_labelled_values(study.outcome)[is_selected], table.get_verbatim_spellings(study.outcome)
    )
    rare = find_rare_levels(categories, rows.patient[is_selected]) if categories.nunique() > 1 else []
    levels = [level for level in categories.cat.categories if level not in rare] + ["a rare value"] * bool(rare)
    texts = [format_level_label(labels, study.outcome, level) for level in levels]
    column = format_column_label(labels, study.outcome)
    return f"{column}: {' or '.join(levels)}" if texts == levels else " or ".join(dict.fromkeys(texts))


def format_competing_name(rows: CohortRows, study: Study) -> str:
    """Return the competing event's display name, or "" if no row has one."""
    if not (rows.follow_up and (is_competing := rows.follow_up.competing).any()):
        return ""
    labels = resolve_labels(rows.selection.table, study)
    if len(np.unique(rows.patient[is_competing])) < MIN_REPORTABLE_COUNT:
        return f"{format_column_label(labels, study.outcome)}: a rare value"
    return _format_status_name(rows, is_competing, labels, study)


def _format_class_names(rows: CohortRows, labels: Labels, study: Study) -> tuple[str, str]:
    if study.event and any(isinstance(value, Range) for value in study.event):
        if study.outcome in labels and (name := labels[study.outcome].levels.get(EVENT_LEVEL)):
            return labels[study.outcome].levels.get(NON_EVENT_LEVEL, f"no {name}"), name
        column, rule = format_column_label(labels, study.outcome), " or ".join(map(str, study.event))
        return f"{column} not {rule}", f"{column} {rule}"
    non_event, event = (_format_status_name(rows, rows.is_event == outcome, labels, study) for outcome in (0, 1))
    if non_event == event:
        raise UserError(f"Both outcomes would be shown as '{event}'.", "Give each a different name under `labels`.")
    return non_event, event
