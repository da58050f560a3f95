"""`riskbook init`: draft a commented study file for a table."""

import os
import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from riskbook.checks.column_inference import ColumnProfile, infer_provisional_outcome, profile_column, propose_id
from riskbook.checks.follow_up_inference import FollowUpColumns, FollowUpDetector
from riskbook.cli.new_files import format_shell_command, require_new_paths, write_new_files
from riskbook.cohort.intervals import collapse_rows, find_interval_columns, has_delayed_entry
from riskbook.cohort.joining import join_tables
from riskbook.cohort.labels import (
    EVENT_LEVEL,
    LEVEL_TEMPLATE,
    NAME_TEMPLATE,
    OUTCOME_TEMPLATE,
    POPULATION_TEMPLATE,
    UNIT_TEMPLATE,
)
from riskbook.cohort.merging import encode_patient_column, find_lost_columns, take_first_recorded
from riskbook.cohort.outcome import (
    MAX_OUTCOME_VALUES,
    can_indicate_censoring,
    find_default_event,
    is_named_for_censoring,
    list_levels,
)
from riskbook.config.study import DAYS_PER_UNIT, MODEL_BOOK, STUDY_FORMAT_VERSION, Range, Study, validate_keys
from riskbook.errors import UserError
from riskbook.formula.parser import quote_column_name
from riskbook.io.headers import mark_label_rows
from riskbook.io.numbers import parse_numbers
from riskbook.io.readers import convert_fixes_to_options, read_table_with_proposals
from riskbook.io.table import Table, make_missing_column_error
from riskbook.text import format_rounded_number, normalize_text, pluralize_noun, quote_names
from riskbook.yaml_writer import format_yaml

MAX_LISTED_COLUMNS = 150  # with more predictors than this, the draft has `predictors: all`
MAX_EXAMPLE_COLUMNS = 12
NON_EVENT_PATTERN = re.compile(r"(?i)alive|living|censor|lost|free|^(0|no|none)$")
OPTIONAL_KEYS_TEMPLATE = """\
# More keys, all optional. Remove the # and use your own columns and values.
# predicted_at: at discharge           # when every predictor must be known
# exclude_rows: {age: {below: 18}}     # who is not eligible
# include_rows: {region: [1, 2]}       # who is
# join: [{sheet: labs}]                # further sheets or files, matched on id
# recode: {sex: {female: [F, Female]}} # one name for several values
# derive: {bmi: kg / (cm / 100) ** 2}  # a new column, from the same row
# ordinal: {stage: [I, II, III]}       # categories with an order, lowest first
# trusted: [marker]                    # a near-perfect predictor that really is known in advance
# compare_with: [score, other.yaml]    # an existing score's column, or a published equation's file
# keep: [age]                          # predictors that selection may not drop
# added: [marker]                      # what does this add to the rest?
# interactions: [[age, sex]]           # also linear: [age], and reference: {stage: I}
# subgroups: [sex]
# centre: hospital                     # validate by leaving out each in turn
# split: {by: site, test: [B]}         # or {by: date, test_from: 2021}; cross-validation by default
# prevalence: 0.05                     # the population's, if this is a case-control sample
# weights: sampling_weight             # if patients were sampled with unequal probabilities
# settings: {max_predictors: 6}        # also threshold, the risk at which you would act
"""


def draft_study_file(
    data_path: Path,
    outcome: str,
    output_directory: Path | None,
    event: str | None = None,
    reader_options: dict[str, str] | None = None,
) -> None:
    """Write a draft `study.yaml` in `output_directory`, which defaults to the directory of `data_path`."""
    output_directory = output_directory or data_path.parent
    study_path = output_directory / "study.yaml"
    require_new_paths([study_path])
    draft = StudyDraft(data_path, output_directory, normalize_text(outcome), event, dict(reader_options or {}))
    write_new_files({study_path: draft.render_yaml()})
    print(f"Wrote {study_path}.", *draft.action_items, sep="\n- ")
    print(f"Then: {format_shell_command('check', study_path)}")


def _format_entry(key: str, value: Any, comment: str = "") -> str:
    return f"{key}: {format_yaml(value)}" + (f"  # {comment}" if comment else "")


def _wrap_list_items(names: list[str], indent: str) -> list[str]:
    """Format `names` as the items of a YAML flow sequence, wrapped at 110 characters."""
    lines = [indent]
    for item in map(format_yaml, names):
        lines += [indent] if len(lines[-1]) + len(item) > 110 else []
        lines[-1] += f"{item}, "
    return [line.rstrip() for line in lines]


class StudyDraft:
    """A draft study file, with the decisions that it leaves to the user in `action_items`."""

    def __init__(
        self, data_path: Path, output_directory: Path, outcome: str, event: str | None, reader_options: dict[str, Any]
    ) -> None:
        self.data_path, self.output_directory, self.outcome, self.reader_options = (
            data_path,
            output_directory,
            outcome,
            reader_options,
        )
        self.event = None if event is None else normalize_text(event)
        self.action_items: list[str] = []
        self.table = self._read_table()
        self.join_lines = self._join_other_sheets()

    def _read_table(self) -> Table:
        """Read the table. An ambiguous header takes its most likely interpretation and adds an action item to confirm it."""
        try:
            table, ambiguities = read_table_with_proposals(self.data_path, self.reader_options, self.outcome)
        except UserError as error:
            raise convert_fixes_to_options(error) from None
        for ambiguity in ambiguities:
            self.reader_options |= ambiguity.proposal
            self.action_items.append(f"{ambiguity.cause} Confirm {' and '.join(ambiguity.proposal)} in the study file.")
        is_label_row = mark_label_rows(table)
        for row, cells in table.cells[is_label_row].head(1).iterrows():
            self.action_items.append(f"Row {row} holds labels or units, so it is not counted as a patient.")
            # A row with blank cells probably holds only units, which are not usable as variable labels.
            table = replace(table, variable_labels=cells.to_dict() if (cells != "").all() else {})
        return table.select_rows(~is_label_row)

    def _join_other_sheets(self) -> list[str]:
        """Join to `table` each other sheet that has the same patients and new columns, and return the `join` entry."""
        if not (self.table.other_sheets and self.outcome in self.table.names):
            return []
        id_column, sheets, table = propose_id(self.table, self.outcome), list[str](), self.table
        keys = {"path": self.data_path.absolute(), "data": self.data_path.name, "title": "Draft", "predictors": "all"}
        keys |= {"outcome": self.outcome, "id": id_column, **self.reader_options}
        for sheet in self.table.other_sheets if id_column else ():
            with suppress(UserError):
                study = validate_keys(Study, keys | {"join": [{"sheet": name} for name in (*sheets, sheet)]}, "join")
                table, sheets = join_tables(self.table, study), [*sheets, sheet]
        if not sheets or propose_id(table, self.outcome) != id_column:
            return []
        self.table = table
        self.action_items.append(f"Confirm `join`, which adds the columns of {' and '.join(table.joins)}.")
        return [
            _format_entry("sheet", table.sheet),
            _format_entry("join", [{"sheet": name} for name in sheets], f"matched on '{id_column}'"),
        ]

    def render_yaml(self) -> str:
        data_path, output_directory = self.data_path.resolve(), self.output_directory.resolve()
        if data_path.parts[:2] == output_directory.parts[:2]:  # same top-level directory, so likely to move together
            data_path = Path(os.path.relpath(data_path, output_directory))
        header_lines = [
            "# A draft by riskbook init. Read it through, then run riskbook check on it.",
            f"format: {STUDY_FORMAT_VERSION}",
            _format_entry(
                "book", MODEL_BOOK, "a paper on your own question; or compendium, for the two studies' methods"
            ),
            _format_entry(
                "title",
                normalize_text(self.data_path.name.split(".")[0].replace("_", " ")) or "Study",
                "the paper's title",
            ),
            _format_entry("data", data_path.as_posix(), "absolute, or relative to this file"),
            *(_format_entry(name, value) for name, value in self.reader_options.items()),
            *self.join_lines,
        ]
        sections = [
            header_lines,
            *(self._build_sections() if self._resolve_outcome_column() else self._build_headerless_sections()),
        ]
        return "\n\n".join(["\n".join(lines) for lines in sections if lines] + [OPTIONAL_KEYS_TEMPLATE])

    def _resolve_outcome_column(self) -> bool:
        """Resolve a positional `outcome` to its column name. Return False if a headerless table has no such column."""
        names = self.table.names
        is_headerless = self.reader_options.get("header", "").lower() == "none"
        if is_headerless and self.outcome not in names:
            self.outcome = {"first": names[0], "last": names[-1]}.get(self.outcome, self.outcome)
            if f"column_{self.outcome}" in names:
                self.outcome = f"column_{self.outcome}"
        if self.outcome not in names and not is_headerless:
            raise make_missing_column_error(self.outcome, "--outcome", names)
        return self.outcome in names

    def _build_headerless_sections(self) -> list[list[str]]:
        """Return the sections for a headerless file whose outcome column the user must still identify."""
        self.action_items.append(f"Name the columns under `columns`, one of them '{self.outcome}'.")
        column_count = int(self.table.names[-1].removeprefix("column_"))
        return [
            ["columns:  # in the file's order", *(f"  - column_{number}" for number in range(1, column_count + 1))],
            [
                _format_entry("outcome", self.outcome),
                _format_entry("event", self.event) if self.event else "event:  # the outcome's value that is the event",
                "predictors: all",
                "# exclude: [column_1]",
                "# id: column_1",
            ],
        ]

    def _build_sections(self) -> list[list[str]]:
        table = self.table.select_rows(self.table.get_values(self.outcome).notna())
        if table.get_values(self.outcome).nunique() < 2:
            raise UserError(
                f"--outcome is '{self.outcome}', which has fewer than 2 distinct values.",
                "Name another column with --outcome.",
            )
        events: list[str | Range] | None = [self.event] if self.event else None
        id_column = propose_id(self.table, self.outcome)
        needs_merge, start, stop = False, None, None
        if id_column:
            all_patient_codes = encode_patient_column(self.table, id_column)
            if interval_columns := find_interval_columns(self.table, all_patient_codes, self.table.names):
                start, stop = interval_columns
                table = collapse_rows(self.table, all_patient_codes, start, [stop, self.outcome])
                table = table.select_rows(table.get_values(self.outcome).notna())
            elif needs_merge := bool(
                find_lost_columns(self.table, all_patient_codes, table.cells.index, self.table.names)
            ):
                table = take_first_recorded(self.table, all_patient_codes, all_patient_codes.index)
                table = table.select_rows(table.get_values(self.outcome).notna())
        patient_codes = encode_patient_column(table, id_column).to_numpy() if id_column else np.arange(len(table.cells))
        outcome = infer_provisional_outcome(table, self.outcome, events)
        follow_up = self._detect_follow_up(table, patient_codes, stop)
        if follow_up and start and follow_up.time:
            is_delayed = has_delayed_entry(table, pd.Series(patient_codes, table.cells.index), start)
            follow_up = replace(follow_up, entry=start if is_delayed else None)
        outcome_lines, patient_count = self._build_outcome_section(table, follow_up), int(patient_codes.max()) + 1
        reasons = (follow_up.exclusion_reasons if follow_up else {}) | (
            {start: "starts each interval"} if start else {}
        )
        assessments = [
            ColumnProfile(name, exclusion_reason=reasons[name])
            if name in reasons
            else profile_column(table, name, outcome, patient_codes)
            for name in table.names
            if name not in (self.outcome, id_column)
        ]
        assessments.sort(key=lambda assessment: -np.nan_to_num(assessment.auc))
        included = [assessment for assessment in assessments if not assessment.exclusion_reason]
        return [
            outcome_lines,
            self._build_interval_section(id_column, start, patient_count)
            if id_column and start
            else self._build_id_section(id_column, patient_count, len(patient_codes), needs_merge),
            self._build_predictor_section(
                included, [assessment for assessment in assessments if assessment.exclusion_reason]
            ),
            self._build_categorical_section(included),
            self._build_missing_section(included),
            self._build_label_section([self.outcome, *(assessment.name for assessment in included)]),
            [
                "# What only you can tell a journal. The paper lists the other keys, such as funding.",
                f"# {_format_entry('reporting', POPULATION_TEMPLATE)}",
            ],
        ]

    def _build_outcome_section(self, table: Table, follow_up: FollowUpColumns | None) -> list[str]:
        levels = list_levels(table.get_labelled_values(self.outcome))
        values_text = (
            quote_names(levels) if len(levels) <= MAX_OUTCOME_VALUES else pluralize_noun(len(levels), "different value")
        )
        lines = [_format_entry("outcome", self.outcome, f"holds {values_text}")]
        if self.event and not table.match_rows(self.outcome, [self.event]).any():
            raise UserError(
                f"--event is '{self.event}', and '{self.outcome}' holds {values_text}.",
                "Set --event to one of those values.",
            )
        if self.event:
            lines.append(_format_entry("event", self.event))
        elif (default_event := find_default_event(table.get_values(self.outcome))) and not (
            follow_up and can_indicate_censoring(table, self.outcome, follow_up.durations)
        ):
            lines.append(
                _format_entry("event", default_event, "change this if the other value is what you want to predict")
            )
            self.action_items.append(
                f"The event is taken to be {default_event}. Change `event` if it is the other value."
            )
        else:
            lines.append("event:  # REQUIRED: the value to predict, a [list], or a range such as {at_least: 1}")
            self.action_items.append(f"Fill in `event`: '{self.outcome}' holds {values_text}.")
        other_levels: list[str] = []
        if 2 < len(levels) <= MAX_OUTCOME_VALUES:
            other_levels = [level for level in levels if level.casefold() != (self.event or "").casefold()]
            lines.append(
                "# "
                + _format_entry(
                    "non_event", other_levels, f"keep the values that mean {'censored' if follow_up else 'no event'}"
                )
            )
            self.action_items.append(
                "The outcome has more than two values: list those that mean no event in `non_event`."
            )
        return lines + (self._build_time_section(follow_up, other_levels) if follow_up else [])

    def _detect_follow_up(self, table: Table, patient: np.ndarray, time: str | None) -> FollowUpColumns | None:
        event = self.event or find_default_event(table.get_values(self.outcome))
        is_event_known = bool(self.event or (event and not is_named_for_censoring(table, self.outcome)))
        is_event = infer_provisional_outcome(table, self.outcome, [event] if event else None)
        return FollowUpDetector(table, self.outcome, is_event, is_event_known, patient).find_columns(time)

    def _build_time_section(self, follow_up: FollowUpColumns, other_levels: list[str]) -> list[str]:
        """Return the time-to-event keys. `other_levels` lists a multi-level outcome's values besides the event."""
        time: Any = follow_up.time
        lines, durations, unit = [], follow_up.durations, "that column's units"
        question = f"Does follow-up run from '{follow_up.start}' to {quote_names(follow_up.ends)}?"
        if follow_up.has_dates:
            unit = "years" if durations.quantile(0.9) > 3 * DAYS_PER_UNIT["years"] else "days"
            time = {"start": follow_up.start, "end": follow_up.ends, "unit": unit}
            durations = durations / DAYS_PER_UNIT[unit]
        elif follow_up.start:
            time, formula = "follow-up", " - ".join(map(quote_column_name, [*follow_up.ends, follow_up.start]))
            lines.append(_format_entry("derive", {time: formula}))
        else:
            question = f"Is '{time}' the time to the event or to the last contact?"
        self.action_items.append(
            f"{question} If so, fill in `horizon`. If not, delete `time`. The check stops until you do."
        )
        lines += [
            _format_entry(
                "time", time, "DECIDE: the time to the event or to the last contact? If not, delete this line"
            ),
            f"horizon:  # REQUIRED with time: predict the risk by when, in {unit}; its median is "
            f"{format_rounded_number(durations.median())}, and a tenth are over "
            f"{format_rounded_number(durations.quantile(0.9))}",
        ]
        if follow_up.entry:
            self.action_items.append(
                f"Is '{follow_up.entry}' the time at which each patient came under observation? If not, delete `entry`."
            )
            lines.append(_format_entry("entry", follow_up.entry, "DECIDE: delayed entry? If not, delete this line"))
        elif follow_up.earlier_dates:
            origins = quote_names(follow_up.earlier_dates)
            self.action_items.append(f"If time runs from one of {origins}, make that the `start` and set `entry`.")
            lines.append("# " + _format_entry("entry", follow_up.start, "delayed entry, with an earlier start"))
        if other_levels:
            self.action_items.append(
                f"Is any of {quote_names(other_levels)} a competing event, after which the event cannot happen? List it "
                "under `competing`, and not `non_event`."
            )
            competing_levels = [level for level in other_levels if not NON_EVENT_PATTERN.search(level)]
            lines.append("# " + _format_entry("competing", competing_levels, "keep any that rule the event out"))
        if follow_up.weights:
            self.action_items.append(f"Is '{follow_up.weights}' a sampling weight? If not, delete `weights`.")
            lines.append(
                _format_entry("weights", follow_up.weights, "DECIDE: a sampling weight? If not, delete this line")
            )
        if follow_up.other_statuses:
            self.action_items.append(
                f"Is {quote_names(follow_up.other_statuses)} another outcome, observed during follow-up? If it rules the "
                "event out, derive one status from both and set `competing`. If it is known at baseline, restore it "
                "under `predictors`."
            )
        return lines

    def _build_interval_section(self, id_column: str, start: str, patient_count: int) -> list[str]:
        self.action_items.append(
            f"Each '{id_column}' has start-stop rows. Confirm `repeats: intervals`, which gives one follow-up for each "
            "patient. Predictors that change over time are not modelled: the first row's values are used."
        )
        return [
            _format_entry("id", id_column, f"{len(self.table.cells):,} rows of {patient_count:,} patients"),
            "repeats: intervals  # one follow-up a patient, with the predictors of the first row",
            _format_entry("order_by", start, "the start of each interval"),
        ]

    def _build_id_section(
        self, id_column: str | None, patient_count: int, row_count: int, needs_merge: bool
    ) -> list[str]:
        if id_column is None:
            return ["# id: patient  # none was found, so each row counts as a different patient"]
        if needs_merge:
            self.action_items.append(f"Each '{id_column}' is spread over several rows. Confirm `repeats: merge`.")
            return [
                _format_entry("id", id_column, f"{len(self.table.cells):,} rows of {patient_count:,} patients"),
                "# repeats: merge  # one row a patient, with each column's first recorded value",
                "# order_by: visit_date  # the file's order by default",
            ]
        if patient_count == row_count:
            return [_format_entry("id", id_column, "one row each")]
        self.action_items.append(
            f"'{id_column}' repeats: {row_count:,} rows of {patient_count:,} patients. Confirm `repeats`."
        )
        return [
            _format_entry("id", id_column, f"{row_count:,} rows of {patient_count:,} patients"),
            "repeats: all  # a patient's rows stay together; or first or last, with order_by",
            "# order_by: visit_date",
        ]

    def _build_predictor_section(self, included: list[ColumnProfile], excluded: list[ColumnProfile]) -> list[str]:
        def format_predictor(assessment: ColumnProfile, prefix: str = "  - ") -> str:
            auc = "AUC  -  " if np.isnan(assessment.auc) else f"AUC {assessment.auc:.2f}"
            warning = f"; DECIDE: {assessment.leakage_reason}" if assessment.leakage_reason else ""
            return f"{prefix}{format_yaml(assessment.name):<28}  # {auc}  {assessment.description}{warning}"

        self.action_items.append("Delete every predictor that is not known when the prediction would be made.")
        if suspected_leaks := [assessment.name for assessment in included if assessment.leakage_reason]:
            self.action_items.append(
                f"Decide on {quote_names(suspected_leaks)}, which may leak the outcome: `trusted` if it is "
                "known in time to "
                "predict, and `exclude` if not. The check stops until you do."
            )
        names_by_reason: dict[str | None, list[str]] = {}
        for assessment in excluded:
            names_by_reason.setdefault(assessment.exclusion_reason, []).append(assessment.name)
        self.action_items += [
            f"Left out {quote_names(names, max_count=5)}: {reason}." for reason, names in names_by_reason.items()
        ]
        if len(included) + len(excluded) <= MAX_LISTED_COLUMNS:
            excluded_lines = (
                f"  # - {format_yaml(assessment.name):<26}  # left out: {assessment.exclusion_reason}"
                for assessment in excluded
            )
            return [
                "# Highest AUC alone first. Delete what is not known in time to predict, not what is weak:",
                "# these figures use every row, so choosing by them would flatter the test results.",
                "predictors:",
                *map(format_predictor, included),
                *excluded_lines,
            ]
        return [
            f"# Of {len(included):,} predictors, these have the highest AUC alone. Exclude what is not known in time to",
            "# predict, not what is weak: these figures use every row, so choosing by them would flatter the results.",
            *(format_predictor(assessment, "#   ") for assessment in included[:MAX_EXAMPLE_COLUMNS]),
            "predictors: all",
            "exclude: [",
            *(
                line
                for reason, names in names_by_reason.items()
                for line in (f"  # {reason}", *_wrap_list_items(names, "  "))
            ),
            "  ]",
        ]

    def _build_categorical_section(self, included: list[ColumnProfile]) -> list[str]:
        candidates = [assessment for assessment in included if assessment.codes]
        if not candidates:
            return ["# categorical: [hospital]  # numbers that are codes"]
        self.action_items.append(
            f"Under `categorical`, say which are codes of {pluralize_noun(len(candidates), 'whole-number column')}."
        )
        if len(candidates) > MAX_LISTED_COLUMNS:
            return [
                f"# {len(candidates):,} columns hold a few whole numbers. List those that are codes, not amounts:",
                f"# {_format_entry('categorical', [assessment.name for assessment in candidates[:3]])}",
            ]
        return [
            "# Are any of these codes, not amounts? They are read as numbers unless you remove their #.",
            "categorical:",
            *(
                f"  # - {format_yaml(assessment.name):<26}  # {', '.join(assessment.codes)}"
                for assessment in candidates
            ),
        ]

    def _build_missing_section(self, included: list[ColumnProfile]) -> list[str]:
        codes_by_column = {assessment.name: assessment.sentinels for assessment in included if assessment.sentinels}
        if not codes_by_column:
            return ["# missing: {age: [999]}  # codes for unknown, besides blank, NA, N/A, NaN, ? and ."]
        self.action_items.append(
            f"Under `missing`, confirm the likely codes for unknown in {quote_names(list(codes_by_column))}."
        )
        if len(codes_by_column) > MAX_EXAMPLE_COLUMNS:
            codes = list(dict.fromkeys(code for codes in codes_by_column.values() for code in codes))
            return [
                f"# {len(codes_by_column):,} columns seem to hold codes for unknown. To cover every column:",
                f"# {_format_entry('missing', codes)}",
            ]
        return [
            "# Do these values mean unknown? Remove their # if so, or list the column under trusted.",
            "missing:",
            *(f"  # {_format_entry(format_yaml(name), codes)}" for name, codes in codes_by_column.items()),
        ]

    def _build_label_section(self, names: list[str]) -> list[str]:
        """Return the `labels` entry with the data file's variable labels for `names`, omitting those that are not unique.

        The columns without a label get a commented template.
        """
        labels = {name: label for name, label in self.table.variable_labels.items() if name in names}
        label_counts = Counter([*labels.values(), *self.table.names])
        lines = [
            f"  {_format_entry(format_yaml(name), label)}" for name, label in labels.items() if label_counts[label] == 1
        ]
        templates = [
            f"  # {_format_entry(format_yaml(name), self._draft_label(name))}"
            for name in (names if len(names) <= MAX_LISTED_COLUMNS else names[:1])
            if label_counts.get(labels.get(name, "")) != 1
        ]
        self.action_items.append(
            "Name the outcome and the units under `labels`, and the `population` under `reporting`."
        )
        heading = (
            "# The paper's words for the outcome, predictors, units and codes. Remove each #, and replace the capitals."
        )
        return [heading, "labels:" if lines else "# labels:", *lines, *templates]

    def _draft_label(self, name: str) -> dict[str, Any]:
        """Return the template of a column's label. It lists the values of a binary column only."""
        values = self.table.get_labelled_values(name).dropna()
        if name == self.outcome:
            event = self.event or find_default_event(self.table.get_values(name))
            is_measurement = values.nunique() > MAX_OUTCOME_VALUES
            return {"levels": {event or (EVENT_LEVEL if is_measurement else "VALUE"): OUTCOME_TEMPLATE}}
        if values.empty or parse_numbers(values).notna().mean() < 0.5:
            return {"name": NAME_TEMPLATE}
        if values.nunique() > 2:
            return {"name": NAME_TEMPLATE, "unit": UNIT_TEMPLATE}
        return {"name": NAME_TEMPLATE, "levels": dict.fromkeys(list_levels(values), LEVEL_TEMPLATE)}
