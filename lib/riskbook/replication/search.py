"""Random search for the candidate and threshold with the best out-of-fold score, for each pipeline and model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from imblearn.pipeline import Pipeline

from riskbook.compute.store import FitStore
from riskbook.compute.tabpfn_checkpoints import find_checkpoint
from riskbook.compute.tasks import Failure
from riskbook.config.settings import FORESTS, PIPELINES, Settings
from riskbook.metrics.scores import THRESHOLDS, compute_f1_by_threshold, find_best_threshold
from riskbook.models.estimators import Candidate, limit_tree_count
from riskbook.models.sampling import Sample
from riskbook.replication.families import FAMILIES, sample_candidates
from riskbook.replication.fitting import CandidateResults, FitRequest, Fitter, build_cross_validation_folds
from riskbook.replication.racing import (
    CHEAP_MODELS,
    MAX_SHORT_SEARCH_CANDIDATES,
    SCREENING_TREE_COUNT,
    Rung,
    compute_screening_score,
    plan_rungs,
)
from riskbook.replication.tuning import BestCandidate, Tuning

Criterion = Callable[[np.ndarray, np.ndarray], Any]


def compute_best_f1(outcome: np.ndarray, risk: np.ndarray) -> float:
    """Return the published criterion: F1 at the best threshold."""
    return float(compute_f1_by_threshold(outcome, risk).max())


@dataclass
class _PairSearch:
    """The search state of one pipeline and model. `risks` has a row for each candidate, with NaN where it has not run."""

    pipeline: str
    model: str
    candidates: list[Candidate]
    fold: np.ndarray
    status: str = "ok"
    rounds: dict[int, list[int | None]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.is_long_search = len(self.candidates) > MAX_SHORT_SEARCH_CANDIDATES
        self.is_forest = self.model in FORESTS
        self.remaining = list(range(len(self.candidates)))
        self.risks = np.full((len(self.candidates), len(self.fold)), np.nan)
        self.training_f1 = np.full((len(self.candidates), self.fold.max() + 1, len(THRESHOLDS)), np.nan)

    def record_fit(self, fold_index: int, fit: CandidateResults | Failure) -> None:
        if isinstance(fit, Failure):
            self.status = fit.reason if self.status == "ok" else self.status
            return
        self.risks[np.ix_(self.remaining, self.fold == fold_index)] = fit.risks
        self.training_f1[self.remaining, fold_index] = fit.training_f1
        for candidate, rounds in zip(self.remaining, fit.rounds, strict=True):
            self.rounds.setdefault(candidate, []).append(rounds)

    def rank_candidates(self, criterion: Criterion, outcome: np.ndarray, rows: np.ndarray) -> list[int]:
        """Return the remaining candidates by descending `criterion` on `rows`. A tie goes to the earlier candidate."""
        return sorted(self.remaining, key=lambda candidate: -criterion(outcome[rows], self.risks[candidate, rows]))

    def prune_candidates(self, count: int, outcome: np.ndarray, completed_folds: int, to_finalists: bool) -> None:
        """Keep the best `count`. A forest's finalists are those that share the best candidate's `max_features`."""
        ranked = self.rank_candidates(compute_screening_score, outcome, self.fold < completed_folds)
        if to_finalists and self.is_forest:
            max_features = self.candidates[ranked[0]]["max_features"]
            if self.is_long_search:
                ranked, count = list(range(len(self.candidates))), len(self.candidates)
            ranked = [index for index in ranked if self.candidates[index]["max_features"] == max_features]
        self.remaining = sorted(ranked[:count])

    def get_capacity(self, rung: Rung) -> int:
        """Return the number of candidates that may reach `rung`."""
        is_exempt = self.is_long_search and self.model in CHEAP_MODELS
        return len(self.candidates) if is_exempt else min(len(self.candidates), rung.candidates)

    def get_folds_to_run(self, rung: Rung, completed_folds: int, is_last: bool) -> range:
        """Return the fold indices to fit at `rung`. A forest that had fewer trees in early folds repeats them."""
        return range(0 if is_last and self.is_forest else completed_folds, rung.folds)


def _create_pair_search(pipeline: str, model: str, fold: np.ndarray, settings: Settings) -> _PairSearch:
    if model != "tabpfn":
        return _PairSearch(pipeline, model, sample_candidates(model, settings), fold)
    checkpoint = find_checkpoint(settings.tabpfn_weights)
    if not checkpoint.path:
        return _PairSearch(pipeline, model, [], fold, f"not run: {checkpoint.identity}")
    if pipeline not in settings.tabpfn_pipelines:
        return _PairSearch(pipeline, model, [], fold, "not run: TabPFN is slow, and `tabpfn_pipelines` leaves this out")
    return _PairSearch(pipeline, model, [{"checkpoint": checkpoint, "members": settings.tabpfn_members}], fold)


def tune_hyperparameters(
    pipelines: dict[str, Pipeline],
    training: Sample,
    fold: np.ndarray,
    settings: Settings,
    store: FitStore,
    pairs: Sequence[tuple[str, str]] | None = None,
    criterion: Criterion = compute_best_f1,
) -> Tuning:
    """Run a random search for the hyperparameters and threshold of each pair of a pipeline and a model.

    Parameters
    ----------
    pipelines : dict of str to Pipeline
        The preprocessing pipelines, by name.
    training : Sample
        The rows to search on.
    fold : ndarray of shape (n_rows,)
        Each row's cross-validation fold.
    settings : Settings
        Gives the `models`, `spaces`, `candidates`, `search` and `seed`.
    store : FitStore
        Where fits are run and cached.
    pairs : sequence of (pipeline, model), optional
        The default is each pipeline that `settings` does not exclude, with each of its `models`.
    criterion : callable, optional
        The function of (outcome, risk) to maximise. The default is F1 at the best threshold.

    Returns
    -------
    Tuning
        The selected candidates and their out-of-fold predictions. Results can be combined with `+`.
    """
    if pairs is None:
        requested = [name for name in pipelines if name not in PIPELINES or name in settings.pipelines]
        pairs = [(pipeline, model) for pipeline in requested for model in settings.models]
    searches = [_create_pair_search(pipeline, model, fold, settings) for pipeline, model in pairs]
    folds, fitter = build_cross_validation_folds(training, fold), Fitter(store, settings.seed)
    rungs = plan_rungs(settings.search, settings.candidates, len(folds))
    stages = [
        (rung, completed_folds, rung == rungs[-1])
        for rung, completed_folds in zip(rungs, [0, *(rung.folds for rung in rungs)], strict=False)
    ]
    store.plan_fits(
        sum(
            search.get_capacity(stage[0]) * len(search.get_folds_to_run(*stage))
            for search in searches
            for stage in stages
        )
    )

    def make_request(search: _PairSearch, fold_index: int, is_last: bool = True) -> FitRequest:
        trees = SCREENING_TREE_COUNT if search.is_forest and not is_last else None
        candidates = [limit_tree_count(search.candidates[index], trees) for index in search.remaining]
        return FitRequest(folds[fold_index], pipelines[search.pipeline], search.model, candidates, stops_early=True)

    # Imputing every fold first maximises worker utilisation, and detects an unevaluable pipeline before any model fit.
    fitter.impute_folds(
        [
            make_request(search, fold_index)
            for search in searches
            if search.status == "ok"
            for fold_index in range(len(folds))
        ]
    )
    for rung, completed_folds, is_last in stages:
        running = [search for search in searches if search.status == "ok"]
        for search in running:
            if len(search.remaining) > search.get_capacity(rung):
                search.prune_candidates(rung.candidates, training.y, completed_folds, to_finalists=is_last)
        jobs = [
            (search, fold_index)
            for search in running
            for fold_index in search.get_folds_to_run(rung, completed_folds, is_last)
        ]
        jobs.sort(key=lambda job: -FAMILIES[job[0].model].scheduling_priority)
        for (search, fold_index), fit in zip(
            jobs, fitter.run([make_request(*job, is_last) for job in jobs]), strict=True
        ):
            search.record_fit(fold_index, fit)
    return sum((_select_best_candidate(search, training, criterion) for search in searches), Tuning(pipelines))


def _select_best_candidate(search: _PairSearch, training: Sample, criterion: Criterion) -> Tuning:
    pair, y = (search.pipeline, search.model), training.y
    if search.status != "ok":
        return Tuning(statuses={pair: search.status})
    best = search.rank_candidates(criterion, y, np.ones(len(y), dtype=bool))[0]
    threshold = find_best_threshold(y, search.risks[best])
    rounds = [rounds for rounds in search.rounds[best] if rounds]
    candidate = search.candidates[best] | ({"n_estimators": round(float(np.median(rounds)))} if rounds else {})
    training_f1 = float(search.training_f1[best].max(axis=1).mean())
    best_candidate = BestCandidate(
        *pair, candidate, threshold, float(criterion(y, search.risks[best])), training_f1, search.candidates[best]
    )

    # The selected candidate's score is optimistically biased, so each fold is also scored with a cross-fitted selection.
    risk, cross_fitted_threshold, published_threshold = np.empty((3, len(y)))
    for fold_index in np.unique(search.fold):
        is_held_out = search.fold == fold_index
        selected = search.rank_candidates(criterion, y, ~is_held_out)[0]
        risk[is_held_out], cross_fitted_threshold[is_held_out] = (
            search.risks[selected, is_held_out],
            find_best_threshold(y[~is_held_out], search.risks[selected, ~is_held_out]),
        )
        published_threshold[is_held_out] = THRESHOLDS[search.training_f1[selected, fold_index].argmax()]
    mean_fold_f1, fold_risk, fold_threshold = _score_by_fold_mean(search, y)
    rows = training.to_predictions_frame().assign(fold=search.fold, pipeline=search.pipeline, model=search.model)
    predictions = (
        rows.assign(split="tuning", risk=search.risks[best], threshold=threshold),
        rows.assign(
            split="validation", risk=risk, threshold=cross_fitted_threshold, published_threshold=published_threshold
        ),
        rows.assign(split="by_folds", risk=fold_risk, threshold=fold_threshold),
    )

    has_risk = ~np.isnan(search.risks)
    candidates = pd.DataFrame(
        {
            "pipeline": search.pipeline,
            "model": search.model,
            "settings": [
                {key: value for key, value in item.items() if key != "checkpoint"} for item in search.candidates
            ],
            "folds": [len(np.unique(search.fold[rows])) for rows in has_risk],
            "validation_f1": [
                compute_best_f1(y[rows], risk[rows]) for risk, rows in zip(search.risks, has_risk, strict=True)
            ],
            "mean_fold_f1": mean_fold_f1,
            "training_f1": np.nanmean(search.training_f1.max(axis=2), axis=1),
        }
    )
    return Tuning(
        statuses={pair: "ok"},
        best_candidates={pair: best_candidate},
        candidate_tables=(candidates,),
        prediction_tables=predictions,
    )


def _score_by_fold_mean(search: _PairSearch, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """As published, return each finalist's mean F1 over folds, and each fold's cross-fitted risks and threshold."""
    folds = [search.fold == fold_index for fold_index in np.unique(search.fold)]
    f1 = np.array(
        [
            [compute_f1_by_threshold(y[is_held_out], search.risks[item, is_held_out]) for is_held_out in folds]
            for item in search.remaining
        ]
    )
    means, (risk, cross_fitted_threshold) = np.full(len(search.candidates), np.nan), np.empty((2, len(y)))
    means[search.remaining] = f1.mean(axis=1).max(axis=1)
    for fold_index, is_held_out in enumerate(folds):
        other_folds_f1 = np.delete(f1, fold_index, axis=1).mean(axis=1)
        selected, index = np.unravel_index(other_folds_f1.argmax(), other_folds_f1.shape)
        risk[is_held_out], cross_fitted_threshold[is_held_out] = (
            search.risks[search.remaining[selected], is_held_out],
            THRESHOLDS[index],
        )
    return means, risk, cross_fitted_threshold
