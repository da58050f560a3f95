"""Read an external cohort by the rules of a model's development study."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from riskbook.checks import input_validation
from riskbook.checks.audit import build_flow_table
from riskbook.cohort import provenance
from riskbook.cohort.columns import convert_to_subgroups
from riskbook.cohort.follow_up import FollowUp, Horizon
from riskbook.cohort.labels import Labels, apply_labels, redact_rare_levels, resolve_labels
from riskbook.cohort.new_data import NewTable, can_provide_column, read_new_table
from riskbook.cohort.private_rules import PrivateRules, find_private_rules
from riskbook.cohort.row_selection import Flow, Selection
from riskbook.config.study import Study
from riskbook.datasets.building import format_competing_name, read_cohort_rows
from riskbook.errors import UserError
from riskbook.io.table import Table, make_missing_column_error
from riskbook.metrics.scores import count_patients_by_outcome
from riskbook.model_selection.comparators import require_same_horizon
from riskbook.models.equation import UNNAMED_OUTCOME
from riskbook.models.sampling import MIN_PATIENTS_PER_CLASS, Sample
from riskbook.models.stored_model import StoredModel

_STUDY_FILE_FIX = "To change a key for this cohort, give validate a study file in place of the table."
_OPTIONAL_COLUMN_KEYS = ("centre", "entry", "weights")  # inherited only if the table has the column


@dataclass(frozen=True)
class ScoredCohort:
    """The rows of another cohort that a model could score, with their scores."""

    new: NewTable
    sample: Sample
    scores: pd.DataFrame  # as `StoredModel.score_rows` gives them
    follow_up: FollowUp | None
    accepted: Collection[str]  # the columns that are exempt from the checks against development
    weights: np.ndarray | None = field(default=None, kw_only=True)  # positive sampling weights

    @property
    def prevalence(self) -> float | None:
        """The event rate in the population, if this is a case-control sample."""
        return self.new.study.prevalence


@dataclass(frozen=True)
class ExternalCohort(ScoredCohort):
    """A `ScoredCohort` that was read by the rules of the model's study, with a record of how it was read."""

    ids: pd.Series  # the patient's id, or else the row's number in the file
    row_numbers: pd.Index
    subgroups: dict[str, pd.Series]
    centre: pd.Series | None
    columns: pd.DataFrame  # the predictors, and any that they are derived from
    labels: Labels
    model_study: Study  # with the model's rules, and without this cohort's own
    private_rules: PrivateRules
    flow: Flow
    changes: list[str]  # what was recoded, merged, derived or read at a limit
    unchecked_columns: list[str]  # columns of the eligibility rules that the table lacks
    missing_outcome_count: int
    unscored_count: int
    missing_code_counts: pd.Series  # for each predictor, how many missing-value codes were read as missing
    competing_name: str = ""  # the competing event's display name, if any row has one
    unavailable_keys: tuple[str, ...] = ()  # those of `entry` and `weights` whose inherited column the table lacks

    @property
    def flow_table(self) -> pd.DataFrame:
        """The number of rows that each selection step excluded and retained."""
        return build_flow_table(self.flow)

    @property
    def missing_outcome_proportion(self) -> float:
        return self.missing_outcome_count / (self.missing_outcome_count + len(self.sample))

    @property
    def unscored_proportion(self) -> float:
        return self.unscored_count / (self.unscored_count + len(self.sample))

    def drop_raw_table(self) -> Self:
        return replace(self, new=replace(self.new, table=Table(pd.DataFrame())))


def read_external_cohort(
    data: Path, model: StoredModel, options: dict[str, str], accepted: Collection[str] = ()
) -> ExternalCohort:
    """Read a table by the rules of a model's development study, and score it.

    Parameters
    ----------
    data : Path
        The table, or a study file that names one.
    model : StoredModel
        The `stored` attribute of a loaded model.
    options : dict
        The reading options of `riskbook validate`, such as `sheet`.
    accepted : collection of str
        Columns that skip the checks against development.
    """
    predictors = model.schema.predictors
    new = read_new_table(data, model.development, options, for_outcome=True)
    if new.study.outcome == UNNAMED_OUTCOME:
        raise UserError(
            "The equation file does not say which column holds the outcome.",
            new.suggest_keys("Name it", outcome="COLUMN", **({"time": "COLUMN"} if model.description.horizon else {})),
        )
    horizon, model_horizon = Horizon.from_study(new.study), model.description.horizon
    if horizon and model_horizon and "horizon" not in new.user_keys:
        # The model's further horizons are validated only as far as this cohort was followed, so they are not required.
        new = replace(new, study=new.study.replace_horizons([model_horizon.convert_to(horizon.unit).time]))
    require_same_horizon(model_horizon, Horizon.from_study(new.study))
    input_validation.check_accepted_names(accepted, [*model.schema.columns, *new.study.outcome_columns])
    try:
        raw_table = new.table.select_rows(~input_validation.mark_single_cell_rows(new.table, new.study, predictors))
        for key_name in (key_name for key_name in _OPTIONAL_COLUMN_KEYS if key_name in new.user_keys):
            if not can_provide_column(raw_table, new.study, column := getattr(new.study, key_name)):
                raise make_missing_column_error(column, key_name, raw_table.names)
        study, conventions = _restrict_study_to_table(new.study, raw_table), model.description.conventions
        rows = read_cohort_rows(
            raw_table, study, list(predictors), study.subgroups, conventions, "competing" in new.user_keys
        )
    except UserError as error:
        raise UserError(error.cause, *error.fixes, "" if new.user_keys else _STUDY_FILE_FIX) from None

    selection, follow_up, table = rows.selection, rows.follow_up, rows.selection.table
    validated_input = input_validation.validate_input(table, new, model.development, accepted)
    scores, flow = model.score_validated_input(validated_input, table.cells.index), list(selection.flow)
    if len(new.table.cells) > len(raw_table.cells):
        flow[:1] = [(flow[0][0], len(new.table.cells)), ("Leaving out rows with a single cell", len(raw_table.cells))]
    has_risk = is_retained = table.cells.index.isin(scores.index)
    steps = {
        "Leaving out rows in which most predictors are blank": ~validated_input.is_mostly_blank,
        "Leaving out rows with a value that the model cannot score": validated_input.scorable,
        "Leaving out rows that lack a value which the equation needs": has_risk,
    }
    if follow_up and study.centre:
        follow_up = follow_up.stratify(rows.centres[study.centre])
        steps["Leaving out centres with no follow-up to the horizon"] = is_retained = has_risk & follow_up.is_evaluable
    for step, remaining in steps.items():
        flow += [(step, int(remaining.sum()))] * int(remaining.sum() < flow[-1][1])

    def select_retained_rows(values: Any) -> Any:
        return values[is_retained].reset_index(drop=True) if len(values) else values

    follow_up = follow_up[is_retained] if follow_up else None
    sample = Sample(
        select_retained_rows(validated_input.X),
        rows.outcome[is_retained],
        pd.factorize(rows.patient[is_retained])[0],
        follow_up.truncate_to_horizon() if follow_up else None,
        None if rows.weights is None else rows.weights[is_retained],
    )
    _check_class_sizes(sample)
    subgroups, centres = select_retained_rows(convert_to_subgroups(rows.columns)), select_retained_rows(rows.centres)
    labels = redact_rare_levels(resolve_labels(table, study), [*subgroups.items(), *centres.items()], sample.patient)
    model_study, private_rules = _get_model_rules(model, study, raw_table, selection)
    return ExternalCohort(
        new=new,
        sample=sample,
        scores=scores[is_retained[has_risk]].reset_index(drop=True),
        ids=select_retained_rows(table.cells.index.to_series() if rows.ids is None else rows.ids),
        row_numbers=table.cells.index[is_retained],
        subgroups=apply_labels(subgroups, labels),
        centre=next((item for item in apply_labels(centres, labels).values() if item.nunique() > 1), None),
        follow_up=follow_up,
        weights=None if rows.weights is None else rows.weights[is_retained],
        competing_name=format_competing_name(rows, study),
        columns=select_retained_rows(validated_input.columns),
        labels=labels,
        model_study=model_study,
        private_rules=private_rules,
        flow=flow,
        changes=provenance.describe_changes(raw_table, rows.recoded_table, selection, study, validated_input.X),
        accepted=tuple(accepted),
        unchecked_columns=[name for name in new.study.eligibility_columns if name not in study.eligibility_columns],
        unavailable_keys=tuple(key for key in ("entry", "weights") if getattr(new.study, key) != getattr(study, key)),
        missing_outcome_count=len(selection.without_outcome.cells),
        unscored_count=int((~has_risk).sum()),
        missing_code_counts=validated_input.codes[is_retained].sum(),
    )


def _get_model_rules(
    model: StoredModel, study: Study, raw_table: Table, selection: Selection
) -> tuple[Study, PrivateRules]:
    """Return `study` under the model's own rules, and its private rules. An equation's rules are all public."""
    equation = model.description.equation
    original = (
        equation.to_study(study.path)
        if equation
        else Study(**model.description.study, path=study.path, data=study.data)
    )
    study = study.model_copy(
        update={
            name: getattr(original, name) for name in ("recode", "derive", "missing", "exclude_rows", "include_rows")
        }
    )
    if equation:
        return study, PrivateRules(formulas=dict(study.derive), redacted_sources={name: set() for name in study.derive})
    return study, find_private_rules(raw_table, selection, study, is_development=False)


def _restrict_study_to_table(study: Study, table: Table) -> Study:
    """Drop `split`, and any id, centre, entry, weights, subgroup or eligibility rule whose column `table` lacks."""
    has_ids = study.id is not None and can_provide_column(table, study, study.id)
    needs_order = has_ids and study.repeats in ("first", "last")
    for key_name, name in {
        "outcome": study.outcome,
        "time": study.time,
        "order_by": needs_order and study.order_by,
    }.items():
        if name and not can_provide_column(table, study, name):
            sources = [
                source for source in study.list_source_columns([name]) if source not in (*table.names, *study.derive)
            ]
            raise make_missing_column_error([*sources, name][0], key_name, table.names)
    repeats = (study.repeats or "all") if has_ids or study.repeats == "none" else None
    if repeats == "intervals" and study.order_by not in table.names:
        repeats = "all"
    rules = {
        key_name: {name: values for name, values in rule.items() if can_provide_column(table, study, name)}
        for key_name, rule in {"exclude_rows": study.exclude_rows, "include_rows": study.include_rows}.items()
    }
    subgroups = [name for name in dict.fromkeys(study.subgroups) if can_provide_column(table, study, name)]
    absent = [key for key in _OPTIONAL_COLUMN_KEYS if not can_provide_column(table, study, getattr(study, key) or "")]
    return study.model_copy(
        update={
            "split": None,
            **dict.fromkeys(absent),
            **rules,
            "subgroups": subgroups,
            "id": study.id if has_ids else None,
            "repeats": repeats,
        }
    )


def _check_class_sizes(sample: Sample) -> None:
    non_events, events = count_patients_by_outcome(sample.to_predictions_frame())
    if min(non_events, events) < MIN_PATIENTS_PER_CLASS:
        raise UserError(
            f"The cohort has {events} patients with the event and {non_events} without it, and a validation needs "
            f"at least {MIN_PATIENTS_PER_CLASS} of each.",
            "`riskbook predict` scores any number.",
        )
