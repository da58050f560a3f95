"""The results of hyperparameter search, and refitting the best candidates to score new rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from imblearn.pipeline import Pipeline

from riskbook.compute.store import FitStore
from riskbook.compute.tasks import Failure
from riskbook.config.settings import BOOSTERS
from riskbook.errors import UserError
from riskbook.metrics.scores import THRESHOLDS, compute_mean_metrics
from riskbook.models.encoding import is_coded
from riskbook.models.estimators import Candidate
from riskbook.models.prepared import PipelineClassifier
from riskbook.models.sampling import Sample
from riskbook.replication.balancing import NotEvaluableError
from riskbook.replication.fitting import FitRequest, Fitter, build_cross_validation_folds
from riskbook.replication.preparation import Fold, make_design, split_pipeline

Pair = tuple[str, str]
PAIR = ["pipeline", "model"]
PREDICTION_COLUMNS = {
    "row": int,
    "patient": int,
    "split": str,
    "fold": int,
    "pipeline": str,
    "model": str,
    "outcome": int,
    "risk": float,
    "threshold": float,
    "published_threshold": float,
}


def concat_predictions(parts: tuple[pd.DataFrame, ...] | list[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate `parts` with the columns and types of `PREDICTION_COLUMNS`, even if there are no parts."""
    joined = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()
    return joined.reindex(columns=list(PREDICTION_COLUMNS)).astype(PREDICTION_COLUMNS)


@dataclass(frozen=True)
class BestCandidate:
    """The selected candidate of a pipeline and model, with the folds' median round count if it is a booster."""

    pipeline: str
    model: str
    candidate: Candidate
    threshold: float
    score: float = np.nan
    training_f1: float = np.nan
    sampled_candidate: Candidate | None = None  # before early stopping replaced `n_estimators`

    @property
    def pair(self) -> Pair:
        return self.pipeline, self.model

    @property
    def is_booster(self) -> bool:
        return self.model in BOOSTERS


@dataclass(frozen=True)
class Tuning:
    """The results of one search or, added together, of several."""

    pipelines: dict[str, Pipeline] = field(default_factory=dict)
    statuses: dict[Pair, str] = field(default_factory=dict)
    best_candidates: dict[Pair, BestCandidate] = field(default_factory=dict)
    candidate_tables: tuple[pd.DataFrame, ...] = ()
    prediction_tables: tuple[pd.DataFrame, ...] = ()

    def __add__(self, other: Tuning) -> Tuning:
        return Tuning(
            self.pipelines | other.pipelines,
            self.statuses | other.statuses,
            self.best_candidates | other.best_candidates,
            self.candidate_tables + other.candidate_tables,
            self.prediction_tables + other.prediction_tables,
        )

    def summarize_pairs(self) -> pd.DataFrame:
        """Return a row for each pair, whose status is `ok` or the reason that it has no selected candidate."""
        return pd.DataFrame([(*pair, status) for pair, status in self.statuses.items()], columns=[*PAIR, "status"])

    def get_evaluated_pipelines(self) -> dict[str, Pipeline]:
        """Return the pipelines for which some model has a selected candidate."""
        return {name: self.pipelines[name] for name, _ in self.best_candidates}

    def summarize_candidates(self) -> pd.DataFrame:
        """Return each candidate's training and validation F1, on the folds that it ran on."""
        return pd.concat(self.candidate_tables, ignore_index=True)

    def summarize_folds(self) -> pd.DataFrame:
        """Return each pair's highest `mean_fold_f1`, and the mean and SD over folds of its cross-fitted F1 and accuracy."""

        def compute_fold_metrics(rows: pd.DataFrame) -> pd.Series:
            outcome, risk, threshold = (rows[name].to_numpy() for name in ("outcome", "risk", "threshold"))
            metrics = compute_mean_metrics(outcome, risk, risk >= threshold)
            return pd.Series({name: float(metrics[name]) for name in ("f1", "accuracy")})

        by_fold = self.get_predictions("by_folds").groupby([*PAIR, "fold"], sort=False).apply(compute_fold_metrics)
        by_pair = by_fold.groupby(PAIR, sort=False)
        table = by_pair.mean().join(by_pair.std().add_suffix("_sd"))
        table["mean_fold_f1"] = self.summarize_candidates().groupby(PAIR)["mean_fold_f1"].max()
        return table[["mean_fold_f1", "f1", "f1_sd", "accuracy", "accuracy_sd"]].reset_index()

    def get_predictions(self, split: str = "validation") -> pd.DataFrame:
        """Return out-of-fold risks. If `split` is "tuning" they are the selected candidate's.

        If it is "validation", the selection is cross-fitted. If it is "by_folds", it is cross-fitted and by the mean of
        the folds' F1.
        """
        return concat_predictions([part for part in self.prediction_tables if part["split"].iloc[0] == split])

    def get_pair_predictions(self, pair: Pair, split: str) -> pd.DataFrame:
        rows = self.get_predictions(split)
        return rows[(rows["pipeline"] == pair[0]) & (rows["model"] == pair[1])]

    def select_candidates(self, best_candidates: Iterable[BestCandidate]) -> Tuning:
        """Return these pipelines with `best_candidates` as their selected candidates, for refitting."""
        by_pair = {best.pair: best for best in best_candidates}
        return Tuning(self.pipelines, dict.fromkeys(by_pair, "ok"), by_pair)

    def make_estimator(self, best: BestCandidate, seed: int) -> PipelineClassifier:
        """Return the unfitted pipeline and model of `best`. The search stores predictions only."""
        head, tail = split_pipeline(self.pipelines[best.pipeline])
        return PipelineClassifier([*head, *tail], best.model, best.candidate, seed)

    def get_best_candidate(self) -> BestCandidate:
        """Return the pair with the highest out-of-fold score. A tie goes to the earlier, simpler pair."""
        if not self.best_candidates:
            reasons = "; ".join(dict.fromkeys(self.statuses.values()))
            raise UserError(f"No pipeline and model could be evaluated ({reasons}).", "Widen `pipelines` or `models`.")
        return max(self.best_candidates.values(), key=lambda best: best.score)

    def compare_early_stopping(
        self, boosters: Iterable[BestCandidate], training: Sample, fold: np.ndarray, seed: int, store: FitStore
    ) -> pd.DataFrame:
        """Return out-of-fold risks of `boosters` with early stopping on an `inner_split`, and on the `scored_fold`."""
        folds, requests, tables = build_cross_validation_folds(training, fold), [], []
        for booster in boosters:
            pipeline, candidates = self.pipelines[booster.pipeline], [booster.sampled_candidate or booster.candidate]
            for fold_index, prepared in enumerate(folds):
                validation = training[fold == fold_index]
                for name, leaked_outcome in [("inner_split", None), ("scored_fold", validation.y)]:
                    requests.append(FitRequest(prepared, pipeline, booster.model, candidates, True, leaked_outcome))
                    labels = {"split": "validation", "fold": fold_index, "pipeline": name, "model": booster.model}
                    tables.append(validation.to_predictions_frame().assign(**labels, threshold=booster.threshold))
        results = list(zip(tables, Fitter(store, seed).run(requests), strict=True))
        # A paired comparison needs both variants in every fold, so one failed fit excludes its booster.
        failed_models = {rows["model"].iloc[0] for rows, fit in results if isinstance(fit, Failure)}
        return concat_predictions(
            [rows.assign(risk=fit.risks[0]) for rows, fit in results if rows["model"].iloc[0] not in failed_models]
        )

    def count_synthetic_rows(
        self, names: Sequence[str], training: Sample, fold: np.ndarray, seed: int, store: FitStore
    ) -> pd.DataFrame:
        """Count the rows that each pipeline in `names` outputs in the first fold, and those with an invalid code."""
        first_fold, records = Fold.from_sample(training[fold != 0], training.X[fold == 0]), []
        for name in names:
            pipeline = self.pipelines[name]
            [imputed] = Fitter(store, seed).impute_folds([FitRequest(first_fold, pipeline, "logistic", [])])
            if isinstance(imputed, NotEvaluableError):
                continue
            design = make_design(imputed, split_pipeline(pipeline)[1], None, seed)
            coded = np.flatnonzero(is_coded(pd.Index(design.columns)))
            is_invalid = np.array([~np.isin(design.X[:, index], design.query[:, index]) for index in coded], dtype=bool)
            sampler = pipeline.named_steps.get("balance")
            neighbor_count = (
                sampler.get_neighbor_count(first_fold.y) if hasattr(sampler, "get_neighbor_count") else None
            )
            records.append(
                [name, len(design.y), int(design.y.sum()), neighbor_count, int(is_invalid.any(axis=0).sum())]
            )
        columns = ["pipeline", "rows", "events", "smote_neighbours", "impossible_rows"]
        return pd.DataFrame(records, columns=columns).astype({"smote_neighbours": "Int64"})


def refit_best_candidates(tuning: Tuning, training: Sample, scored: Sample, seed: int, store: FitStore) -> Tuning:
    """Refit each pair's selected candidate, and predict new rows.

    Parameters
    ----------
    tuning : Tuning
        From `tune_hyperparameters`.
    training, scored : Sample
        The rows to fit, and the rows to predict.
    seed : int
        The models' random seed.
    store : FitStore
        Where fits are run and cached.

    Returns
    -------
    Tuning
        Its `get_predictions("test")` has the risks for `scored`. A pair whose fit failed has the reason as its status.
    """
    fold, statuses, parts = Fold.from_sample(training, scored.X), dict(tuning.statuses), []
    selected = list(tuning.best_candidates.values())
    requests = [FitRequest(fold, tuning.pipelines[best.pipeline], best.model, [best.candidate]) for best in selected]
    for best, fit in zip(selected, Fitter(store, seed).run(requests), strict=True):
        if isinstance(fit, Failure):
            statuses[best.pair] = fit.reason
            continue
        thresholds = {"threshold": best.threshold, "published_threshold": THRESHOLDS[fit.training_f1[0].argmax()]}
        names = {"split": "test", "fold": -1, "pipeline": best.pipeline, "model": best.model}
        parts.append(scored.to_predictions_frame().assign(**names, risk=fit.risks[0], **thresholds))
    refitted = {pair: best for pair, best in tuning.best_candidates.items() if statuses[pair] == "ok"}
    return Tuning(tuning.pipelines, statuses, refitted, prediction_tables=tuple(parts))
