"""Partition a cohort into training, calibration and test rows. A patient's rows are never separated."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import StratifiedKFold, train_test_split
from sklearn.utils.validation import has_fit_parameter

from riskbook.cohort.cohort import Cohort
from riskbook.cohort.follow_up import FollowUp
from riskbook.compute.keys import Keyed
from riskbook.config.settings import Settings
from riskbook.errors import Fix, UserError
from riskbook.metrics.censoring import assign_censoring_weights
from riskbook.metrics.scores import compute_event_rate
from riskbook.models.limits import MAX_SUBSAMPLE_PROPORTION, MIN_SEARCH_CASES
from riskbook.text import pluralize_noun

TEST_FRACTION = 0.2
CALIBRATION_FRACTION = 0.25  # of the rest, which makes 60 / 20 / 20
MIN_PATIENTS_PER_CLASS = 9


@dataclass(frozen=True)
class Sample(Keyed):
    """A subset of a cohort's rows. The index of `X` holds their positions in the cohort."""

    X: pd.DataFrame
    y: np.ndarray
    patient: np.ndarray
    follow_up: pd.DataFrame | None = None  # to the horizon
    sampling_weight: np.ndarray | None = None
    whole_follow_up: FollowUp | None = None  # only if there are several horizons

    @classmethod
    def from_cohort(cls, cohort: Cohort) -> Sample:
        follow_up = cohort.follow_up.truncate_to_horizon() if cohort.follow_up else None
        whole = cohort.follow_up if cohort.follow_up and cohort.follow_up.secondary_horizons else None
        return cls(cohort.predictors, cohort.outcome, cohort.patient, follow_up, cohort.weights, whole)

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: np.ndarray | pd.Series) -> Sample:
        rows = np.asarray(rows)
        follow_up = None if self.follow_up is None else self.follow_up.iloc[rows].reset_index(drop=True)
        sampling_weight = None if self.sampling_weight is None else self.sampling_weight[rows]
        whole = self.whole_follow_up and self.whole_follow_up[rows]
        return Sample(self.X.iloc[rows], self.y[rows], self.patient[rows], follow_up, sampling_weight, whole)

    @property
    def fit_arguments(self) -> tuple[Any, ...]:
        """The positional arguments of `fit` for riskbook's estimators."""
        return self.X, self.y, self.patient, *([] if self.follow_up is None else [self.follow_up])

    def get_fit_keywords(self, estimator: Any) -> dict[str, Any]:
        """Return the keywords that accompany `fit_arguments`. An estimator for one horizon gets no `whole_follow_up`."""
        whole = self.whole_follow_up if has_fit_parameter(estimator, "whole_follow_up") else None
        keywords = {"sampling_weight": self.sampling_weight, "whole_follow_up": whole}
        return {name: value for name, value in keywords.items() if value is not None}

    def fit_clone(self, estimator: Any) -> Any:
        return clone(estimator).fit(*self.fit_arguments, **self.get_fit_keywords(estimator))

    def at_last_horizon(self) -> Sample:
        """Return the same rows with the outcome and follow-up of the longest horizon."""
        if not self.whole_follow_up:
            return self
        last = self.whole_follow_up.at_horizon(max(horizon.time for horizon in self.whole_follow_up.horizons))
        return replace(self, y=last.outcome, follow_up=last.truncate_to_horizon())

    @property
    def event_rate(self) -> float:
        return compute_event_rate(self.to_predictions_frame())

    @property
    def known_outcome(self) -> np.ndarray:
        """`y`, with NaN for a row that was censored before the horizon."""
        return np.where(False if self.follow_up is None else self.follow_up["censored"], np.nan, self.y)

    @property
    def outcome_states(self) -> np.ndarray:
        """`known_outcome`, with 2 for a row that had a competing event by the horizon."""
        return np.where(False if self.follow_up is None else self.follow_up["competing"], 2, self.known_outcome)

    def drop_unused_levels(self) -> Sample:
        """Drop constant columns and unused unordered levels, which would leak information from the other rows."""
        X = self.X.loc[:, self.X.nunique(dropna=False) > 1].copy()
        for name in X.select_dtypes("category"):
            if not X[name].cat.ordered:
                X[name] = X[name].cat.set_categories(sorted(X[name].dropna().unique()))
        return replace(self, X=X)

    def describe_size(self, unit: str) -> str:
        """Format the number of rows, counted in `unit`, and the number of events."""
        return f"{len(self):,} {unit} with {pluralize_noun(int(self.y.sum()), 'event')}"

    def describe_outcomes(self, unit: str) -> str:
        """Return a sentence that counts the rows with the event, without it, and censored."""
        outcome = self.known_outcome
        censored = f"; {np.isnan(outcome).sum():,} were censored before the horizon" if np.isnan(outcome).any() else ""
        class_counts = f"{np.sum(outcome == 1):,} had the event and {np.sum(outcome == 0):,} did not{censored}"
        return f"Of the {len(self):,} {unit} analysed, {class_counts}."

    def to_predictions_frame(self) -> pd.DataFrame:
        """Return `row`, `patient`, `outcome` and any follow-up and weights: a predictions table without `risk`."""
        rows = pd.DataFrame({"row": self.X.index, "patient": self.patient, "outcome": self.y})
        rows = rows if self.sampling_weight is None else rows.assign(sampling_weight=self.sampling_weight)
        return rows if self.follow_up is None else assign_censoring_weights(rows.join(self.follow_up))


def _get_patient_strata(y: np.ndarray, patient: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each patient's stratum (whether any of their rows is an event), and each row's patient index."""
    _, patient_index = np.unique(patient, return_inverse=True)
    return np.bincount(patient_index, y) > 0, patient_index


def draw_holdout_mask(y: np.ndarray, patient: np.ndarray, share: float, seed: int) -> np.ndarray:
    """Return a mask of the rows of a stratified random sample of the proportion `share` of patients."""
    stratum, patient_index = _get_patient_strata(y, patient)
    _, test = train_test_split(np.arange(len(stratum)), test_size=share, stratify=stratum, random_state=seed)
    return np.isin(patient_index, test)


def draw_subsample_mask(y: np.ndarray, patient: np.ndarray, share: float, seed: int) -> np.ndarray:
    """Return the mask of a stratified sample of patients, or of all rows from `MAX_SUBSAMPLE_PROPORTION` up."""
    return (
        draw_holdout_mask(y, patient, share, seed) if share < MAX_SUBSAMPLE_PROPORTION else np.ones(len(y), dtype=bool)
    )


def draw_search_mask(sample: Sample, rows: int, seed: int) -> np.ndarray:
    """Return a mask of all rows or, above twice `rows`, of a stratified sample of patients with about `rows` rows."""
    proportion = max(rows / len(sample), MIN_SEARCH_CASES / np.bincount(sample.y).min())
    return draw_subsample_mask(sample.y, sample.patient, proportion if len(sample) > 2 * rows else 1, seed)


def draw_search_sample(sample: Sample, settings: Settings) -> tuple[Sample, np.ndarray]:
    """Return the rows for hyperparameter search, and their fold numbers."""
    searched = sample[draw_search_mask(sample, settings.search_rows, settings.seed)].drop_unused_levels()
    return searched, assign_folds(searched.y, searched.patient, settings.folds, settings.seed)


def assign_folds(y: np.ndarray, patient: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """Return each row's fold number, stratified by patient. `folds` is reduced to the minority class's size."""
    stratum, patient_index = _get_patient_strata(y, patient)
    folds = max(2, min(folds, int(np.unique(stratum, return_counts=True)[1].min())))
    fold = np.empty(len(stratum), dtype=int)
    for number, (_, test) in enumerate(StratifiedKFold(folds, shuffle=True, random_state=seed).split(stratum, stratum)):
        fold[test] = number
    return fold[patient_index]


def assign_partitions(sample: Sample, seed: int, test: np.ndarray | None = None) -> np.ndarray:
    """Return each row's partition: `fitting`, `calibration` or `test`. The first two are the training set."""
    test = draw_holdout_mask(sample.y, sample.patient, TEST_FRACTION, seed) if test is None else test
    part = np.full(len(sample), "test", dtype=object)
    is_calibration = draw_holdout_mask(sample.y[~test], sample.patient[~test], CALIBRATION_FRACTION, seed)
    part[~test] = np.where(is_calibration, "calibration", "fitting")
    return part


def make_splits(cohort: Cohort, settings: Settings) -> pd.DataFrame:
    """Return each row's `part`, and its cross-validation `fold` (-1 for test rows)."""
    designs = {
        "a time to event": cohort.follow_up,
        "a case-control sample": cohort.prevalence,
        "a weighted sample": cohort.weights is not None,
    }
    for kind, applies in designs.items():
        if applies:
            raise UserError(
                f"The compendium is for yes/no outcomes at their natural rate, and this study is {kind}.",
                Fix("The model book handles it:", book="model"),
            )
    sample = Sample.from_cohort(cohort)
    _check_class_counts(sample, cohort.held_out, settings.folds)
    splits = sample.to_predictions_frame().assign(
        part=assign_partitions(sample, settings.seed, cohort.held_out), fold=-1
    )
    training = (splits["part"] != "test").to_numpy()
    splits.loc[training, "fold"] = assign_folds(
        sample.y[training], sample.patient[training], settings.folds, settings.seed
    )
    return splits


def _check_class_counts(sample: Sample, held_out: np.ndarray | None, folds: int) -> None:
    if held_out is not None and len(np.unique(sample.y[held_out])) < 2:
        events = int(sample.y[held_out].sum())
        raise UserError(
            f"The test rows that `split` selects have {events} events and {held_out.sum() - events} non-events; "
            "scoring needs both.",
            "Choose other test rows in the study file.",
        )
    # Two cases of each class in every fold of the fitting rows, and never so few that inner splits fail.
    proportion = (1 - CALIBRATION_FRACTION) * (1 - TEST_FRACTION if held_out is None else 1)
    required_count = int(np.ceil(max(2 * folds, MIN_PATIENTS_PER_CLASS) / proportion))
    training = sample if held_out is None else sample[~held_out]
    without, with_event = np.bincount(_get_patient_strata(training.y, training.patient)[0], minlength=2)
    if min(without, with_event) < required_count:
        fitting = min(without, with_event) * proportion
        fix = Fix("Put this in the study file:", settings={"folds": f"{fitting // 2:.0f}"})
        raise UserError(
            f"There are {with_event + without} patients to learn from: {with_event} patients with the event and "
            f"{without} without it, and {folds} folds need {required_count} of each.",
            fix if fitting >= MIN_PATIENTS_PER_CLASS else "The cohort is too small to train and test a model on.",
        )
