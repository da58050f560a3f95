"""Internal validation strategies: leave-one-centre-out, a held-out test set, or cross-validation."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold

from riskbook.cohort.cohort import Cohort
from riskbook.config.settings import Settings
from riskbook.errors import InvalidValueError, UserError
from riskbook.metrics.censoring import assign_censoring_weights, compute_censoring_weights
from riskbook.metrics.predictions import RISK_AT
from riskbook.metrics.scores import count_patients_by_outcome
from riskbook.model_selection.cross_validation import CachedEstimator, IndexSplit, make_fold_splits, split_by_patient
from riskbook.models.sampling import MIN_PATIENTS_PER_CLASS, Sample
from riskbook.text import pluralize_noun

MAX_CENTRES, CENTRE_GROUPS = 20, 10


def group_centres(centre: pd.Series) -> pd.Series:
    """Return `centre`, merged into `CENTRE_GROUPS` groups of similar size if it has over `MAX_CENTRES` levels."""
    centre = centre.cat.remove_unused_categories()
    if centre.nunique() <= MAX_CENTRES:
        return centre
    group, names = np.empty(len(centre), dtype=int), []
    for number, (_, members) in enumerate(GroupKFold(CENTRE_GROUPS).split(centre, groups=centre.cat.codes)):
        group[members] = number
        names.append(f"Group {number + 1}, of {pluralize_noun(centre.iloc[members].nunique(), 'centre')}")
    return pd.Series(pd.Categorical.from_codes(group, names))


def assign_population_weights(rows: pd.DataFrame, prevalence: float | None) -> pd.DataFrame:
    """Assign weights that correct for censoring and delayed entry or, given `prevalence`, for case-control sampling."""
    if prevalence is None:
        return assign_censoring_weights(rows)
    rate = rows["outcome"].mean()
    return rows.assign(weight=np.where(rows["outcome"] == 1, prevalence / rate, (1 - prevalence) / (1 - rate)))


def _create_validation_sample(cohort: Cohort) -> Sample:
    sample, fix = Sample.from_cohort(cohort), "It is too small to build and test a model on."
    require_class_counts(sample, "The cohort has", 2 * MIN_PATIENTS_PER_CLASS, fix)
    return sample


@dataclass(frozen=True)
class ValidationStrategy:
    """The training and test sets of an internal validation. Pass it as the `cv` of `cross_validate_risk`.

    Create one with `ValidationStrategy.from_cohort(cohort, settings)`.

    Attributes
    ----------
    kind : {"centres", "held-out", "nested"}
        Internal-external cross-validation, one held-out test set, or k-fold cross-validation.
    description : str
        A phrase such as "by 5-fold cross-validation".
    sample : Sample
        All rows of the cohort.
    splits : list of (train, test)
        Row positions in `sample`.
    """

    kind: Literal["centres", "held-out", "nested"]
    description: str
    sample: Sample
    splits: list[IndexSplit]
    centre: pd.Series | None
    prevalence: float | None
    threshold: float | None

    @classmethod
    def from_cohort(cls, cohort: Cohort, settings: Settings) -> Self:
        """Choose centres, else the study's `split`, else folds. Raise UserError if the cohort is too small for it."""
        sample = _create_validation_sample(cohort)
        design = cohort.centre, cohort.prevalence, settings.threshold
        if cohort.centre is not None:
            groups, centre_count = group_centres(cohort.centre), cohort.centre.nunique()
            if centre_count < 2:
                raise UserError("Every row has the same centre, so none can be left out.", "Remove centre.")
            is_evaluable = cohort.follow_up.is_evaluable if cohort.follow_up else True
            test_masks = {
                name: rows
                for name in groups.cat.categories
                if (rows := np.asarray(groups == name) & is_evaluable).any()
            }
            # A patient with rows in the test centre has none in the training set, even from another centre.
            splits = [
                IndexSplit(np.flatnonzero(~np.isin(cohort.patient, cohort.patient[is_test])), np.flatnonzero(is_test))
                for is_test in test_masks.values()
            ]
            for name, split in zip(test_masks, splits, strict=True):
                require_class_counts(
                    sample[split.train], f"Leaving out '{name}' leaves", MIN_PATIENTS_PER_CLASS, "Remove centre."
                )
            scored_count = cohort.centre[np.logical_or.reduce(list(test_masks.values()))].nunique()
            grouping = "" if len(splits) == scored_count else f"{len(splits)} groups of the "
            unscored_count = centre_count - scored_count
            exclusions = f" (the other {unscored_count} had no follow-up to the horizon)" if unscored_count else ""
            return cls(
                "centres",
                f"by internal-external cross-validation across {grouping}{scored_count} centres{exclusions}",
                sample,
                splits,
                *design,
            )
        if cohort.held_out is not None:
            split = IndexSplit.from_test_mask(cohort.held_out)
            require_class_counts(
                sample[split.train], "For fitting, the split leaves", MIN_PATIENTS_PER_CLASS, "Change split."
            )
            require_class_counts(sample[split.test], "The split holds out", 1, "Change split.")
            description = f"in the {len(split.test):,} held-out {cohort.unit} with {cohort.held_out_rule}"
            return cls("held-out", description, sample, [split], *design)
        splits = make_fold_splits(sample, settings.nested_folds, settings.seed)
        return cls("nested", f"by {len(splits)}-fold cross-validation", sample, splits, *design)

    @classmethod
    def from_splitter(cls, cv: Any, cohort: Cohort, settings: Settings) -> Self:
        """Use `cv`, a fold count or a scikit-learn splitter, instead of the study's centres or `split`."""
        sample = _create_validation_sample(cohort)
        if isinstance(cv, Integral):
            splits = make_fold_splits(sample, int(cv), settings.seed)
        else:
            groups = cohort.patient if cohort.centre is None else cohort.centre.cat.codes.to_numpy()
            splits = split_by_patient(cv, sample, groups)
        is_evaluable = cohort.follow_up.is_evaluable if cohort.follow_up else np.ones(len(sample), dtype=bool)
        splits = [IndexSplit(train, test[is_evaluable[test]]) for train, test in splits if is_evaluable[test].any()]
        test_counts = np.bincount([row for _, test in splits for row in test], minlength=1)
        if test_counts.max() != 1:
            raise InvalidValueError(
                f"`cv` must put each row in at most one test set, and the maximum is {test_counts.max()}."
            )
        for train, _ in splits:
            require_class_counts(sample[train], "A training set of `cv` has", MIN_PATIENTS_PER_CLASS, "Change `cv`.")
        design = sample, splits, None, cohort.prevalence, settings.threshold
        if len(splits) == 1:
            return cls("held-out", f"in {test_counts.sum():,} held-out {cohort.unit}", *design)
        return cls("nested", f"by {len(splits)}-fold cross-validation", *design)

    @property
    def outer_folds(self) -> int | None:
        return len(self.splits) if self.kind == "nested" else None

    def assign_design(self, predictions: pd.DataFrame) -> pd.DataFrame:
        """Return the risks of `predictions` with their weights, centres and the clinical threshold, if there is one."""
        risk = predictions.set_index("row").sort_index().filter(regex=f"^risk$|^{RISK_AT}")
        rows = self.sample[risk.index].to_predictions_frame().join(risk.reset_index(drop=True))
        rows["threshold"] = self.threshold or np.nan
        if self.centre is not None:
            rows["centre"] = self.centre.cat.codes.to_numpy()[risk.index]
        return assign_population_weights(rows, self.prevalence)

    def predict_out_of_sample(self, estimator: CachedEstimator, without: Collection[str] = ()) -> pd.DataFrame:
        """Return each test row's risk from the fit to its training set, omitting the predictors in `without`."""
        sample = replace(self.sample, X=self.sample.X.drop(columns=list(without)))
        return self.assign_design(estimator.fit_and_score(sample, self.splits))

    def predict_null_model(self) -> pd.DataFrame:
        """Return the null model's predictions: each test row's risk is the event rate of its training set."""
        parts = [
            pd.DataFrame({"row": self.sample.X.index[test], "risk": self.sample[train].event_rate})
            for train, test in self.splits
        ]
        rows = self.assign_design(pd.concat(parts))
        return rows.assign(risk=self.prevalence) if self.prevalence else rows


def require_class_counts(sample: Sample, subject: str, required_count: int, fix: str) -> None:
    """Raise UserError unless `sample` has `required_count` patients of each outcome. `subject` starts the message."""
    if sample.follow_up is not None and not compute_censoring_weights(sample.follow_up).any():
        raise UserError(f"{subject} no patient who was followed to the horizon.", fix, "Or shorten the horizon.")
    non_events, events = count_patients_by_outcome(sample.to_predictions_frame())
    if min(non_events, events) < required_count:
        known = "" if sample.follow_up is None else " known to be"
        raise UserError(
            f"{subject} {pluralize_noun(events, 'patient')} with the event and {non_events:,}{known} without it, "
            f"and at least {required_count} of each are needed.",
            fix,
        )
