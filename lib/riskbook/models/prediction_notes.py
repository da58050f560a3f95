"""The per-patient output columns: risk, decision, prediction set, input notes and explanations."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import pandas as pd

from riskbook.checks.input_validation import ValidatedInput
from riskbook.cohort.new_data import mark_ineligible_rows
from riskbook.cohort.schema import Schema
from riskbook.config.study import Study
from riskbook.errors import UserError
from riskbook.io.table import Table
from riskbook.metrics.conformal import get_set_names
from riskbook.metrics.predictions import RISK_AT, SET_COLUMNS
from riskbook.text import pluralize_noun, quote_names

IMPUTED_NOTE = "imputed"
UNSEEN_NOTE = "unseen level"
RARE_NOTE = "rare level, treated as missing"
JOINED_NOTE = "sparse level, joined with its neighbour"
REJECTED_NOTE = "no risk, since the model cannot score a value"
MAX_REASON_COUNT = 3
MIN_REASON_EFFECT = 0.001
BATCH_CELL_COUNT = 50_000


def format_decisions(scored: pd.DataFrame, interval: pd.DataFrame | None = None) -> pd.DataFrame:
    """Return the risk and any `interval`, with a decision if `scored` has a threshold, and any prediction set."""
    table = scored[["risk"]] if interval is None else scored[["risk"]].join(interval.add_prefix("risk_"))
    table = table.join(scored.filter(like=RISK_AT))
    if (threshold := scored["threshold"]).notna().any():
        table = table.assign(decision=np.where(scored["risk"] >= threshold, "event", "non-event"))
        if interval is not None:
            is_spanned = (table["risk_low"] < threshold) & (table["risk_high"] >= threshold)
            table = table.assign(interval_spans_threshold=np.where(is_spanned, "yes", "no"))
    return (
        table.assign(prediction_set=get_set_names(scored[SET_COLUMNS].to_numpy()))
        if SET_COLUMNS[0] in scored
        else table
    )


def _format_value(value: Any) -> str:
    return "missing" if pd.isna(value) else f"{value:.10g}" if isinstance(value, float) else str(value)


def compute_note_masks(
    validated: ValidatedInput, table: Table, study: Study, visit_columns: Collection[str]
) -> dict[str, pd.DataFrame]:
    """Return, for each kind of note, a mask of the cells that it applies to. `validated` was read from `table`.

    An eligibility rule on one of `visit_columns` selects visits, so it does not make a patient ineligible.
    """
    rule_columns = [name for name in study.eligibility_columns if name not in visit_columns]
    ineligible = mark_ineligible_rows(table, study, rule_columns)
    numeric = validated.columns.select_dtypes(float).columns
    unseen, rejected, joined = (
        mask.reindex(columns=validated.columns.columns, fill_value=False)
        for mask in (validated.unseen, validated.rejected, validated.joined)
    )
    is_unfamiliar = validated.unfamiliar & ~joined
    is_level = pd.Series(~validated.columns.columns.isin(numeric), validated.columns.columns)
    kinds = {
        IMPUTED_NOTE: validated.X.isna(),
        "taken as a code for unknown": validated.codes,
        "read at its limit": validated.at_a_limit,
        UNSEEN_NOTE: is_unfamiliar & (unseen | is_level),
        RARE_NOTE: unseen & ~is_unfamiliar,
        JOINED_NOTE: joined,
        "outside the training range": (is_unfamiliar & ~unseen)[numeric],
        "outside the study's eligibility": ineligible,
    }
    return {REJECTED_NOTE: _mask_rows(rejected, ~validated.is_mostly_blank)} | {
        kind: _mask_rows(mask, validated.scorable) for kind, mask in kinds.items()
    }


def _mask_rows(mask: pd.DataFrame, rows: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(mask.to_numpy(dtype=bool) & rows[:, None], columns=mask.columns)


def summarize_notes(note_masks: dict[str, pd.DataFrame]) -> list[str]:
    """Return a sentence for each kind of note that occurs, with its row count and columns."""
    return [
        f"Noted in {pluralize_noun(int(mask.any(axis=1).sum()), 'row')}: {kind} "
        f"({quote_names(list(mask.columns[mask.any()]), max_count=5)})."
        for kind, mask in note_masks.items()
        if mask.any(axis=None)
    ]


def format_notes(note_masks: dict[str, pd.DataFrame], X: pd.DataFrame) -> list[str]:
    """Return each row's notes: each kind with the columns that it applies to, and any unseen level."""
    row_notes = np.full(len(X), "", dtype=object)
    for kind, mask in note_masks.items():
        rows = np.flatnonzero(mask.any(axis=1))
        column_lists = np.full(len(rows), "", dtype=object)
        for name, is_flagged in zip(mask, mask.to_numpy(dtype=bool)[rows].T, strict=True):
            if kind in (UNSEEN_NOTE, RARE_NOTE, JOINED_NOTE, REJECTED_NOTE):
                values = map(_format_value, X[name].iloc[rows[is_flagged]])
                column_lists[is_flagged] += np.array([f", {name} ({value})" for value in values], dtype=object)
            else:
                column_lists[is_flagged] += f", {name}"
        row_notes[rows] += np.array([f"; {kind}:{names[1:]}" for names in column_lists], dtype=object)
    return [note[2:] for note in row_notes]


def explain_risks(predict_risk: Callable[[pd.DataFrame], np.ndarray], X: pd.DataFrame, schema: Schema) -> list[str]:
    """Return, for each row, the predictors whose replacement by their typical value changes its risk most."""
    typical = {name: column.typical for name, column in schema.predictors.items() if column.typical is not None}
    if not typical:
        raise UserError(
            "Reasons compare each value with a typical one.", "Give the predictors `typical` in their braces."
        )
    names, batch_size, texts = list(typical), max(1, BATCH_CELL_COUNT // len(typical)), []
    for start in range(0, len(X), batch_size):
        batch = X.iloc[start : start + batch_size]
        row, column_index = np.nonzero(np.column_stack([batch[name] != value for name, value in typical.items()]))
        counterfactuals = batch.iloc[row].reset_index(drop=True)
        for index, name in enumerate(names):
            counterfactuals.loc[column_index == index, name] = typical[name]
        risks, effects = (
            predict_risk(pd.concat([batch, counterfactuals], ignore_index=True)),
            np.zeros((len(batch), len(names))),
        )
        effects[row, column_index] = risks[row] - risks[len(batch) :]  # observed minus counterfactual
        for values, effect in zip(batch[names].to_numpy(dtype=object), effects, strict=True):
            leading = [
                i
                for i in np.argsort(-abs(effect), kind="stable")[:MAX_REASON_COUNT]
                if abs(effect[i]) >= MIN_REASON_EFFECT
            ]
            clauses = [
                f"{names[i]} = {_format_value(values[i])} "
                f"(typically {_format_value(typical[names[i]])}): {100 * effect[i]:+.1f} points"
                for i in leading
            ]
            texts.append("; ".join(clauses))
    return texts
