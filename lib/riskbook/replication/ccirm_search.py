"""The search for CCIRM's base model, and the uses of the model that it selects."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import batched
from typing import Any

import numpy as np
import pandas as pd
from imblearn.pipeline import Pipeline

from riskbook.cohort.cohort import Cohort
from riskbook.compute.store import FitStore
from riskbook.compute.tasks import Failure
from riskbook.config.settings import Settings
from riskbook.config.study import Study
from riskbook.errors import UserError
from riskbook.metrics.decision_rule import DecisionRule, HeldOutRisks
from riskbook.metrics.scores import compute_auc
from riskbook.model_selection.cross_validation import CachedEstimator
from riskbook.models.estimators import Candidate, limit_tree_count
from riskbook.models.sampling import Sample, draw_search_mask, draw_search_sample
from riskbook.models.stored_model import StoredModel
from riskbook.replication.ccirm import ConformalCalibrator, RepeatedSplits, compute_split_metrics
from riskbook.replication.fitting import FitRequest, Fitter
from riskbook.replication.preparation import Fold
from riskbook.replication.search import tune_hyperparameters
from riskbook.replication.tuning import BestCandidate, Pair, Tuning

MAX_BATCH_ROWS = 400_000  # bounds the memory that preprocessed splits take


@dataclass(frozen=True)
class BaseModelSearch:
    """A `tuning` on `search_sample`, and its `best` candidate as an `estimator` fitted to all of `fitting_sample`."""

    tuning: Tuning
    best: BestCandidate
    estimator: Any
    search_sample: Sample
    fitting_sample: Sample
    settings: Settings
    store: FitStore

    def summarize(self) -> pd.DataFrame:
        """Return each `model` family's best `params`, and the out-of-fold `auc` that selected them."""
        return pd.DataFrame(
            {"model": best.model, "auc": best.score, "params": best.candidate}
            for best in self.tuning.best_candidates.values()
        )

    def score_sample(self, sample: Sample) -> HeldOutRisks:
        """Return the base model's uncalibrated risks for `sample`."""
        return HeldOutRisks(sample.y, self.estimator.predict_proba(sample.X)[:, 1], sample.patient, self.settings.seed)

    def fit_calibrator(self, sample: Sample, as_published: bool = False) -> ConformalCalibrator:
        """Fit a `ConformalCalibrator` to the base model's risks for `sample`, which it must not have been fitted to."""
        return ConformalCalibrator.fit(self.score_sample(sample), as_published)

    def configure_comparators(self, hyperparameters: Mapping[Pair, Candidate], threshold: float) -> Tuning:
        """Return (pipeline, model) pairs with fixed `hyperparameters`, within `max_trees`, ready to be refitted."""
        return self.tuning.select_candidates(
            BestCandidate(*pair, limit_tree_count(candidate, self.settings.max_trees), threshold)
            for pair, candidate in hyperparameters.items()
        )

    def evaluate_splits(
        self, sample: Sample, splits: Sequence[np.ndarray], alphas: Sequence[float], threshold: float
    ) -> RepeatedSplits:
        """Refit the base model, calibrate it and evaluate it in each of `splits`, which give each row's partition.

        In a large cohort it is fitted to about `search_rows` rows, since coverage does not depend on its accuracy.
        """
        subsampled_count = sum(not self._draw_fitting_mask(sample[part == "fitting"]).all() for part in splits)
        metrics = compute_split_metrics(self._score_splits(sample, splits), alphas, threshold)
        return RepeatedSplits(metrics, subsampled_count)

    def _draw_fitting_mask(self, fitting: Sample) -> np.ndarray:
        return draw_search_mask(fitting, self.settings.search_rows, self.settings.seed)

    def _create_request(self, sample: Sample, part: np.ndarray) -> FitRequest:
        fitting = sample[part == "fitting"]
        fold = Fold.from_sample(
            fitting[self._draw_fitting_mask(fitting)].drop_unused_levels(), sample.X[part != "fitting"]
        )
        return FitRequest(fold, self.tuning.pipelines[self.best.pipeline], self.best.model, [self.best.candidate])

    def _score_splits(
        self, sample: Sample, splits: Sequence[np.ndarray]
    ) -> Iterator[tuple[HeldOutRisks, HeldOutRisks]]:
        """Yield the refitted base model's risks for the calibration and test rows of each of `splits`."""
        seed = self.settings.seed
        self.store.plan_fits(len(splits))
        for batch in batched(splits, max(2, min(50, MAX_BATCH_ROWS // len(sample))), strict=False):
            fits = Fitter(self.store, seed).run([self._create_request(sample, part) for part in batch])
            for part, fit in zip(batch, fits, strict=True):
                if isinstance(fit, Failure):
                    raise UserError(
                        f"CCIRM's base model, {self.best.model}, {fit.reason}.", "Check `spaces` in the study file."
                    )
                risk = np.full(len(part), np.nan)
                risk[part != "fitting"] = fit.risks[0]
                calibration, test = (
                    HeldOutRisks(sample.y[part == name], risk[part == name], sample.patient[part == name], seed)
                    for name in ("calibration", "test")
                )
                yield calibration, test

    def to_stored_model(
        self, rule: DecisionRule, study: Study, cohort: Cohort, performance: pd.DataFrame
    ) -> StoredModel:
        """Return the base model with `rule` and its `performance` on the test rows, for `chapter.store_model`."""
        return StoredModel.from_cohort(
            "ccirm", self.estimator, self.fitting_sample, rule, study, cohort, performance, "the held-out test set"
        )


def search_base_models(
    sample: Sample,
    pipelines: dict[str, Pipeline],
    pairs: Sequence[Pair],
    settings: Settings,
    store: FitStore | None = None,
) -> BaseModelSearch:
    """Tune CCIRM's model families by out-of-fold AUC, and fit the best one.

    Parameters
    ----------
    sample : Sample
        The fitting rows. The search uses a stratified subsample if there are over twice `search_rows`.
    pipelines : dict of str to Pipeline
        The preprocessing pipelines, by name.
    pairs : sequence of (str, str)
        The pipeline and the model family of each search.
    settings : Settings
        Gives the seed, the folds, the search spaces and the number of candidates.
    store : FitStore, optional
        Runs and caches the fits, which requires text columns to be categorical. By default nothing is cached.

    Returns
    -------
    BaseModelSearch
        Has the `best` candidate and its fitted `estimator`, and the methods `summarize`, `score_sample`,
        `fit_calibrator`, `configure_comparators`, `evaluate_splits` and `to_stored_model`.
    """
    search_sample, fold = draw_search_sample(sample, settings)
    tuning = tune_hyperparameters(pipelines, search_sample, fold, settings, store or FitStore(), pairs, compute_auc)
    best = tuning.get_best_candidate()
    estimator = tuning.make_estimator(best, settings.seed)
    estimator = CachedEstimator(estimator, store).fit(sample) if store else estimator.fit(*sample.fit_arguments)
    return BaseModelSearch(tuning, best, estimator, search_sample, sample, settings, store or FitStore())
