"""Fits a model's candidates on a fold under a pipeline, computing each shared intermediate result once."""

import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from imblearn.pipeline import Pipeline

from riskbook.compute.keys import serialize_argument
from riskbook.compute.store import FitStore
from riskbook.compute.tasks import Failure, Task
from riskbook.metrics.scores import compute_f1_by_threshold
from riskbook.models.estimators import Candidate
from riskbook.models.limits import compute_subsample_proportion, describe_row_limit
from riskbook.models.sampling import Sample
from riskbook.models.steps import is_resampler
from riskbook.replication.balancing import NotEvaluableError
from riskbook.replication.design import Design
from riskbook.replication.families import FAMILIES
from riskbook.replication.preparation import Fold, remove_standardization, run_head, split_pipeline, try_make_design

MAX_INLINE_RESAMPLING_ROWS = 10_000


@dataclass(frozen=True)
class CandidateResults:
    """For each candidate: the scored rows' risks, training F1 at each threshold, and the number of boosting rounds."""

    risks: np.ndarray
    training_f1: np.ndarray
    rounds: list[int | None]


def fit_candidates(
    design: Design, model: str, candidates: Sequence[Candidate], seed: int
) -> CandidateResults | Failure:
    """Fit each of `candidates` to `design`. An exception is returned as a `Failure`."""
    try:
        predicted = FAMILIES[model].predict(design, candidates, seed)
    except MemoryError:
        raise
    except Exception as error:
        return Failure(f"failed: {type(error).__name__}", f"A fit of {model} failed.\n{traceback.format_exc()}")
    training_count = len(design.query_y)
    # Rounding stops floating-point differences between batches and processors from changing ties and thresholds.
    risks = np.array([risk for risk, _ in predicted]).round(12)
    if not np.isfinite(risks).all():
        return Failure("failed: a risk was not a number")
    training_f1 = np.array([compute_f1_by_threshold(design.query_y, risk[:training_count]) for risk in risks])
    return CandidateResults(risks[:, training_count:], training_f1, [rounds for _, rounds in predicted])


@dataclass(frozen=True)
class FitRequest:
    """One fold, pipeline and model. With `stops_early`, a booster holds out training rows for early stopping.

    If `leaked_outcome` has the scored rows' outcomes, it stops on those rows instead. That is data leakage, for
    measuring its bias.
    """

    fold: Fold
    pipeline: Pipeline
    model: str
    candidates: Sequence[Candidate]
    stops_early: bool = False
    leaked_outcome: np.ndarray | None = None
    scored_mask: np.ndarray | None = None  # a mask of the rows of `fold.scored` to predict

    def split_steps(self) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        # As published, TabPFN gets the rows that remain after deletion, without imputation.
        head, tail = split_pipeline(self.pipeline, self.model == "tabpfn" and "delete" in self.pipeline.named_steps)
        return head, remove_standardization(tail) if FAMILIES[self.model].is_trees else tail


def build_cross_validation_folds(training: Sample, fold: np.ndarray) -> list[Fold]:
    return [
        Fold.from_sample(training[fold != fold_index], training.X[fold == fold_index]) for fold_index in np.unique(fold)
    ]


class Fitter:
    """Converts requests to tasks, and caches the preprocessed folds for its lifetime."""

    def __init__(self, store: FitStore, seed: int) -> None:
        self.store, self.seed = store, seed
        self._heads: dict[tuple[str, str], Fold | NotEvaluableError] = {}
        self._designs: dict[str, Design | NotEvaluableError] = {}

    def impute_folds(self, requests: Sequence[FitRequest]) -> list[Fold | NotEvaluableError]:
        """Return each request's fold after its pipeline's deletion and imputation steps."""
        keys, tasks = [], {}
        for request in requests:
            head, _ = request.split_steps()
            keys.append(key := (request.fold.key, serialize_argument(head)))
            if not head:
                self._heads[key] = request.fold
            elif key not in self._heads:
                tasks[key] = Task(run_head, request.fold, (head,), fits=0)
        self._heads |= zip(tasks, self.store.run(tasks.values()), strict=True)
        return [self._heads[key] for key in keys]

    def _create_design_task(self, request: FitRequest, fold: Fold) -> Task:
        """Return the task that builds the design of `request`. Its key identifies the design."""
        if request.scored_mask is not None:
            fold = replace(fold, scored=fold.scored[request.scored_mask])
        family, (_, tail) = FAMILIES[request.model], request.split_steps()
        inner = None if family.inner == "stopping" and not request.stops_early else family.inner
        proportion = compute_subsample_proportion(request.model, fold.y[fold.kept], tail)
        return Task(try_make_design, fold, (tail, inner, proportion, self.seed), fits=0)

    def _prepare_slow_designs(self, design_tasks: Iterable[Task]) -> None:
        """Build large resampled designs on the workers and cache them, since each takes minutes. Others are built inline."""
        slow_tasks = {}
        for design_task in design_tasks:
            tail, _, proportion, _ = design_task.arguments
            is_slow = (
                any(map(is_resampler, tail))
                and proportion * len(cast(Fold, design_task.data).kept) > MAX_INLINE_RESAMPLING_ROWS
            )
            if is_slow and design_task.key not in self._designs:
                slow_tasks[design_task.key] = design_task
        self._designs |= zip(slow_tasks, self.store.run(slow_tasks.values()), strict=True)

    def _get_design(self, request: FitRequest, design_task: Task | NotEvaluableError) -> Design:
        if isinstance(design_task, NotEvaluableError):
            raise design_task
        if design_task.key not in self._designs:
            self._designs[design_task.key] = design_task.function(design_task.data, *design_task.arguments)
        family, design = FAMILIES[request.model], self._designs[design_task.key]
        if isinstance(design, NotEvaluableError):
            raise design
        if request.leaked_outcome is not None:
            design = replace(design, stop=(design.query[len(design.query_y) :], request.leaked_outcome))
        if not family.accepts_missing and np.isnan(design.X).any():
            raise NotEvaluableError("the model cannot take missing values")
        _, _, proportion, _ = design_task.arguments
        if proportion < 1:
            self.store.limits.add(describe_row_limit(request.model))
        return design if family.accepts_missing else design.with_imputed_query

    def run(self, requests: Sequence[FitRequest], function: Callable[..., Any] = fit_candidates) -> list[Any]:
        """Return, for each of `requests`, the result of `function` or a `Failure` with the reason."""
        self.store.plan_fits(sum(len(request.candidates) for request in requests))
        design_tasks = [
            fold if isinstance(fold, NotEvaluableError) else self._create_design_task(request, fold)
            for request, fold in zip(requests, self.impute_folds(requests), strict=True)
        ]
        failures: dict[int, Failure] = {}
        self._prepare_slow_designs(design_task for design_task in design_tasks if isinstance(design_task, Task))

        def iterate_tasks() -> Iterator[Task]:
            for index, (request, design_task) in enumerate(zip(requests, design_tasks, strict=True)):
                try:
                    design = self._get_design(request, design_task)
                except NotEvaluableError as error:
                    failures[index] = Failure(f"not evaluated: {error}")
                    self.store.planned -= len(request.candidates)
                    continue
                arguments = request.model, request.candidates, self.seed
                is_tabpfn = request.model == "tabpfn"
                yield Task(
                    function, design, arguments, len(request.candidates), needs_files=is_tabpfn, uses_gpu=is_tabpfn
                )

        results = iter(self.store.run(iterate_tasks()))
        return [failures.get(index) or next(results) for index in range(len(requests))]
