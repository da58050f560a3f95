"""Resample a whole modelling procedure: refit it on each training set, and score the test set."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import get_routing_for_object

from riskbook.compute.store import FitStore
from riskbook.compute.tasks import Task
from riskbook.errors import InvalidValueError
from riskbook.metrics.decision_rule import DecisionRule, HeldOutRisks
from riskbook.metrics.intervals import generate_resample_counts
from riskbook.models.sampling import MIN_PATIENTS_PER_CLASS, Sample, assign_folds, draw_subsample_mask

LEARNING_CURVE_FRACTIONS = (0.125, 0.25, 0.5, 1)


class IndexSplit(NamedTuple):
    """The row positions of a training set and a test set, as a scikit-learn splitter yields them."""

    train: np.ndarray
    test: np.ndarray

    @classmethod
    def from_test_mask(cls, is_test: np.ndarray) -> Self:
        return cls(np.flatnonzero(~is_test), np.flatnonzero(is_test))


def make_fold_splits(sample: Sample, folds: int, seed: int) -> list[IndexSplit]:
    """Split `sample` into stratified folds, each of which has all of a patient's rows.

    Parameters
    ----------
    sample : Sample
        The rows to split.
    folds, seed : int
        The number of folds, and the seed of their assignment.
    """
    fold = assign_folds(sample.y, sample.patient, folds, seed)
    return [IndexSplit.from_test_mask(fold == number) for number in np.unique(fold)]


def split_by_patient(cv: Any, sample: Sample, groups: np.ndarray) -> list[IndexSplit]:
    """Return the splits of `cv`, with every row on the side of its patient's first row."""
    splitter = check_cv(cv)
    _, first_rows, patient_index = np.unique(sample.patient, return_index=True, return_inverse=True)
    uses_groups = get_routing_for_object(splitter).consumes("split", ["groups"])
    splits = []
    for train, test in splitter.split(sample.X, sample.y, groups if uses_groups else None):
        is_train, is_test = (np.isin(first_rows[patient_index], np.arange(len(sample))[side]) for side in (train, test))
        if (is_train & is_test).any():
            raise InvalidValueError(
                f"`cv` puts {(is_train & is_test).sum():,} rows in both the training and the test set."
            )
        splits.append(IndexSplit(np.flatnonzero(is_train), np.flatnonzero(is_test)))
    return splits


def make_bootstrap_splits(sample: Sample, n: int, seed: int) -> list[IndexSplit]:
    """Return `n` resamples of patients, each tested on all rows. A patient's copies stay in one inner fold.

    Parameters
    ----------
    sample : Sample
        The rows to resample.
    n, seed : int
        The number of bootstrap resamples, and their seed.
    """
    all_rows, draws = np.arange(len(sample)), generate_resample_counts(sample.patient, seed)
    fittable = (counts for counts in draws if np.bincount(sample.y[counts > 0], minlength=2).min() >= 2)
    return [IndexSplit(np.repeat(all_rows, counts), all_rows) for counts in islice(fittable, n)]


class FoldResult(NamedTuple):
    """One split's test risks, and any `out_of_fold_` and `predictors_` of its fitted estimator."""

    risk: np.ndarray
    out_of_fold: HeldOutRisks | None
    predictors: list[str] | None
    further_risks: dict[str, np.ndarray]  # at any further horizons, by column name


def _fit_and_score(sample: Sample, estimator: Any, train: np.ndarray, test: np.ndarray) -> FoldResult:
    training = sample[train]
    # A resample's duplicates get new patient codes, unless inner folds must keep them together.
    if not hasattr(estimator, "folds"):
        copy_index = pd.Series(train).groupby(train).cumcount().to_numpy()
        training = replace(training, patient=training.patient * (copy_index.max() + 1) + copy_index)
    model = training.fit_clone(estimator)
    risk = model.predict_proba(sample.X.iloc[test])[:, 1]
    has_horizons = sample.whole_follow_up and hasattr(model, "predict_further_risks")
    further_risks = model.predict_further_risks(sample.X.iloc[test]) if has_horizons else {}
    return FoldResult(risk, getattr(model, "out_of_fold_", None), getattr(model, "predictors_", None), further_risks)


def _score_each_size(
    sample: Sample, estimator: Any, sizes: list[int], train: np.ndarray, test: np.ndarray
) -> list[Any]:
    training = sample[train]
    models = clone(estimator).fit_each_size(sizes, *training.fit_arguments, **training.get_fit_keywords(estimator))
    return [model.predict_proba(sample.X.iloc[test])[:, 1] for model in models]


@dataclass(frozen=True)
class CachedEstimator:
    """An estimator whose fits are cached, with methods that refit it on splits, resamples and subsamples.

    If the estimator has out-of-fold risks, a decision rule is fitted to them after the cached fit, so a change of
    `alpha` or `threshold` refits nothing.

    Parameters
    ----------
    estimator : classifier
        Its `fit` takes `X`, `y` and each row's patient.
    store : FitStore
        Where fits are run and cached.
    alpha : float
        The target miscoverage of the prediction sets.
    threshold : float, optional
        A fixed decision threshold. The default has the best out-of-fold F1.
    """

    estimator: Any
    store: FitStore
    alpha: float = 0.1
    threshold: float | None = None

    def fit(self, sample: Sample) -> Any:
        [fitted] = self.store.run([Task(Sample.fit_clone, sample, (self.estimator,))])
        return fitted

    def fit_decision_rule(self, out_of_fold: HeldOutRisks) -> DecisionRule:
        """Return the threshold and conformal cutoffs for a fitted estimator's `out_of_fold_` risks."""
        return DecisionRule.fit(out_of_fold, self.alpha, self.threshold)

    def run_splits(self, sample: Sample, splits: Sequence[IndexSplit]) -> list[FoldResult]:
        return self.store.run([Task(_fit_and_score, sample, (self.estimator, *split)) for split in splits])

    def fit_and_score(self, sample: Sample, splits: Sequence[IndexSplit]) -> pd.DataFrame:
        """Return the test rows' predictions, with each split's number as `fold`."""
        parts = []
        for number, (risk, out_of_fold, _, further_risks) in enumerate(self.run_splits(sample, splits)):
            rows = sample[splits[number].test].to_predictions_frame().assign(fold=number, **further_risks)
            if out_of_fold:
                parts.append(rows.join(self.fit_decision_rule(out_of_fold).apply(risk)))
            else:
                parts.append(rows.assign(risk=risk, threshold=np.nan))
        return pd.concat(parts, ignore_index=True)

    def score_each_size(
        self, sample: Sample, splits: Sequence[IndexSplit], sizes: list[int]
    ) -> dict[int, pd.DataFrame]:
        """Return an `EquationModel`'s predictions for each `max_predictors` in `sizes`."""
        fits = self.store.run([Task(_score_each_size, sample, (self.estimator, sizes, *split)) for split in splits])
        rows = sample[np.concatenate([split.test for split in splits])].to_predictions_frame()
        return {size: rows.assign(risk=np.concatenate(risks)) for size, *risks in zip(sizes, *fits, strict=True)}

    def predict_in_sample(self, sample: Sample) -> pd.DataFrame:
        all_rows = np.arange(len(sample))
        return self.fit_and_score(sample, [IndexSplit(train=all_rows, test=all_rows)])

    def predict_bootstrap_refits(self, sample: Sample, n: int, seed: int) -> pd.DataFrame:
        return self.fit_and_score(sample, make_bootstrap_splits(sample, n, seed))

    def compute_learning_curve(
        self, sample: Sample, splits: Sequence[IndexSplit], seed: int
    ) -> dict[int, pd.DataFrame]:
        """Return predictions from subsampled training sets, keyed by their mean row count."""
        minority_count, curve = min(np.bincount(sample.y[train]).min() for train, _ in splits), {}
        for fraction in LEARNING_CURVE_FRACTIONS:
            if fraction < 1 and fraction * minority_count < MIN_PATIENTS_PER_CLASS:
                continue
            subsampled = [
                IndexSplit(train[draw_subsample_mask(sample.y[train], sample.patient[train], fraction, seed)], test)
                for train, test in splits
            ]
            row_count = round(float(np.mean([len(train) for train, _ in subsampled])))
            curve[row_count] = self.fit_and_score(sample, subsampled)
        return curve
