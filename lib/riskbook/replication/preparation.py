"""Applying a pipeline to one fold.

A pipeline's head runs through its steps named `delete` and `impute`. It is slow, so it is fitted once per
fold and its output is cached. The tail is refitted for every inner split, so that no synthetic row is derived
from the rows used for early stopping or for Platt scaling.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from imblearn.pipeline import Pipeline
from sklearn.base import clone
from sklearn.preprocessing import StandardScaler

from riskbook.compute.keys import Keyed
from riskbook.models.encoding import OneHot, TableEncoder
from riskbook.models.limits import MAX_PREDICTED_TRAINING_ROWS
from riskbook.models.sampling import (
    MIN_PATIENTS_PER_CLASS,
    Sample,
    assign_folds,
    draw_holdout_mask,
    draw_subsample_mask,
)
from riskbook.models.steps import ColumnKindTransformer, apply_steps, fit_steps, is_resampler, transform_to_frame
from riskbook.models.svm import PLATT_FOLDS
from riskbook.replication.balancing import NotEvaluableError
from riskbook.replication.design import Design

EARLY_STOPPING_PROPORTION = 0.15
InnerSplit = Literal["stopping", "platt"] | None


@dataclass(frozen=True)
class Fold(Keyed):
    """Encoded training rows, the indices `kept` after case deletion, and the rows to score."""

    X: pd.DataFrame
    y: np.ndarray
    patient: np.ndarray
    kept: np.ndarray
    scored: pd.DataFrame

    @classmethod
    def from_sample(cls, training: Sample, scored: pd.DataFrame) -> Fold:
        encoder = TableEncoder().fit(training.X)
        X, scored = (encoder.transform(rows).reset_index(drop=True) for rows in (training.X, scored))
        return cls(X, training.y, training.patient, np.arange(len(X)), scored)


def _subsample_fold(fold: Fold, proportion: float, seed: int) -> Fold:
    """Return `fold` with a stratified `proportion` of its training patients."""
    is_sampled = draw_subsample_mask(fold.y, fold.patient, proportion, seed)
    if np.bincount(fold.y[is_sampled], minlength=2).min() < MIN_PATIENTS_PER_CLASS:
        raise NotEvaluableError(
            f"a subsample within the model's limit has under {MIN_PATIENTS_PER_CLASS} cases of one outcome"
        )
    kept = np.flatnonzero(np.isin(np.flatnonzero(is_sampled), fold.kept))
    return Fold(
        fold.X[is_sampled].reset_index(drop=True), fold.y[is_sampled], fold.patient[is_sampled], kept, fold.scored
    )


def split_pipeline(pipeline: Pipeline, skip_imputation: bool = False) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    steps = [
        (name, step)
        for name, step in pipeline.steps
        if step not in (None, "passthrough") and not (skip_imputation and name == "impute")
    ]
    head_length = max((index + 1 for index, (name, _) in enumerate(steps) if name in ("delete", "impute")), default=0)
    return tuple(step for _, step in steps[:head_length]), tuple(step for _, step in steps[head_length:])


def remove_standardization(tail: Sequence[Any]) -> tuple[Any, ...]:
    """Return `tail` without standardisation, which changes no tree split, unless another step may depend on it."""

    def is_standardization(step: Any) -> bool:
        return isinstance(step, ColumnKindTransformer) and step.codes is None and type(step.numbers) is StandardScaler

    is_scale_invariant = all(is_standardization(step) or isinstance(step, OneHot) for step in tail)
    return tuple(step for step in tail if not (is_scale_invariant and is_standardization(step)))


def run_head(fold: Fold, steps: Sequence[Any]) -> Fold | NotEvaluableError:
    """Fit `steps` on the kept rows, and transform all rows: deleted rows are still used for tuning and early stopping."""
    for step in map(clone, steps):
        X, y = fold.X.iloc[fold.kept], fold.y[fold.kept]
        if is_resampler(step):
            try:
                step.fit_resample(X, y)
            except NotEvaluableError as error:
                return error
            fold = replace(fold, kept=fold.kept[step.sample_indices_])
        else:
            step.fit(X, y)
            # Separate calls, so that a stochastic imputer's training rows do not depend on the scored rows.
            fold = replace(fold, X=transform_to_frame(step, fold.X), scored=transform_to_frame(step, fold.scored))
    return fold


def _run_tail(
    fold: Fold, steps: Sequence[Any], fitted: np.ndarray, query_indices: np.ndarray, includes_scored: bool
) -> Design:
    X, y = fold.X.iloc[fitted], fold.y[fitted]
    if np.ptp(y) == 0:
        raise NotEvaluableError("a fit would have only one class")
    query = pd.concat([fold.X.iloc[query_indices], fold.scored]) if includes_scored else fold.X.iloc[query_indices]
    steps, X, y = fit_steps(steps, X, y)
    return Design(
        np.ascontiguousarray(X, dtype=float), y, apply_steps(steps, query), fold.y[query_indices], tuple(X.columns)
    )


def _subsample_indices(indices: np.ndarray) -> np.ndarray:
    """Return at most `MAX_PREDICTED_TRAINING_ROWS` evenly spaced `indices`."""
    return indices[:: -(-len(indices) // MAX_PREDICTED_TRAINING_ROWS) or 1]


def make_design(fold: Fold, tail: Sequence[Any], inner: InnerSplit, seed: int) -> Design:
    """Apply `tail`. Inner splits are drawn from all training rows, before any is deleted or synthesised."""
    if inner == "stopping":
        is_stopping_row = draw_holdout_mask(fold.y, fold.patient, EARLY_STOPPING_PROPORTION, seed)
        fitted, stopping_count = fold.kept[~is_stopping_row[fold.kept]], int(is_stopping_row.sum())
        full_design = _run_tail(
            fold,
            tail,
            fitted,
            np.concatenate([np.flatnonzero(is_stopping_row), _subsample_indices(fitted)]),
            includes_scored=True,
        )
        stop = full_design.query[:stopping_count], full_design.query_y[:stopping_count]
        return replace(
            full_design,
            query=full_design.query[stopping_count:],
            query_y=full_design.query_y[stopping_count:],
            stop=stop,
        )
    design = _run_tail(fold, tail, fold.kept, _subsample_indices(fold.kept), includes_scored=True)
    if inner != "platt":
        return design
    fold_indices = assign_folds(fold.y, fold.patient, PLATT_FOLDS, seed)
    platt = [
        _run_tail(fold, tail, fold.kept[fold_indices[fold.kept] != index], np.flatnonzero(fold_indices == index), False)
        for index in np.unique(fold_indices)
    ]
    return replace(design, platt=tuple(platt))


def try_make_design(
    fold: Fold, tail: Sequence[Any], inner: InnerSplit, proportion: float, seed: int
) -> Design | NotEvaluableError:
    try:
        return make_design(fold if proportion == 1 else _subsample_fold(fold, proportion, seed), tail, inner, seed)
    except NotEvaluableError as error:
        return error
