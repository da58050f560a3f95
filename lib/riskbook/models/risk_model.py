"""`RiskModel`: the stacked ensemble as a scikit-learn classifier."""

from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from joblib import Parallel
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits

from riskbook.checks.unseen_levels import mask_unlisted
from riskbook.config.settings import MissingData
from riskbook.metrics.calibration import compute_prevalence_offset
from riskbook.metrics.decision_rule import DecisionRule, HeldOutRisks
from riskbook.metrics.predictions import as_predictions
from riskbook.models.chained_imputation import draw_imputations, encode_outcome
from riskbook.models.classifier import ImputingClassifier, check_proportion
from riskbook.models.limits import get_stack_fold_count
from riskbook.models.sampling import Sample, assign_folds
from riskbook.models.stack import STACK, BaseLearnerSpecs, FoldEnsemble, Stack, combine_log_odds, fit_stack_weights


def _is_nominal(column: pd.Series) -> bool:
    """Return True for unordered levels, or for a pair of integer codes."""
    if column.dtype == float:
        return column.nunique() == 2 and bool((column.dropna() % 1 == 0).all())
    return not getattr(column.dtype, "ordered", False)


class RiskModel(ImputingClassifier):
    """A stacked ensemble of regressions and trees for a binary outcome, on a DataFrame with missing values and text.

    Every base learner is fitted in each of `folds` folds. The out-of-fold risks determine the weights, by log loss,
    and then the threshold and conformal cutoffs. A prediction combines the base learners of all folds. No row is
    deleted or synthesised.

    Parameters
    ----------
    threshold : float, optional
        The risk from which `predict` returns the event. The default has the best out-of-fold F1.
    alpha : float
        The proportion of each class that `predict_set` may miss.
    pos_label : optional
        The event. It is required unless the classes are 0/1, -1/1, false/true, no/yes or n/y.
    folds : int, optional
        The number of inner folds: by default five, and fewer above 10,000 rows.
    members : mapping, optional
        Base learners in place of `stack.STACK`.
    max_trees : int, optional
        A cap on each base learner's trees.
    random_state, n_jobs : int
        The seed, and the number of threads.
    prevalence : float, optional
        The population's event rate, if the rows are a case-control sample.
    missing_data : {"multiple_imputation", "indicator", "complete_case"}
        How `fit` handles missing predictors. Except with "indicator", a prediction is averaged over several draws of
        each missing value, given the patient's other values.
    imputations : int
        The most imputations in each fold. Each base learner is fitted to one of them.

    Examples
    --------
    >>> import riskbook
    >>> cohort = riskbook.simulate_cohort("alnm", 120)
    >>> model = riskbook.RiskModel(folds=2, max_trees=5).fit(cohort.predictors, cohort.outcome)
    >>> model.predict_set(cohort.predictors).shape
    (120, 2)
    """

    def __init__(
        self,
        threshold: float | None = None,
        alpha: float = 0.1,
        pos_label: Any = None,
        folds: int | None = None,
        members: BaseLearnerSpecs | None = None,
        max_trees: int | None = None,
        random_state: Any = 42,
        n_jobs: int | None = -1,
        prevalence: float | None = None,
        missing_data: MissingData = "multiple_imputation",
        imputations: int = 10,
    ) -> None:
        self.threshold = threshold
        self.alpha = alpha
        self.pos_label = pos_label
        self.folds = folds
        self.members = members
        self.max_trees = max_trees
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.prevalence = prevalence
        self.missing_data = missing_data
        self.imputations = imputations

    def fit(
        self, X: Any, y: Any, groups: Any = None, follow_up: pd.DataFrame | None = None, sampling_weight: Any = None
    ) -> Self:
        """`groups` identifies each row's patient, whose rows share a fold. `follow_up` gives censoring weights."""
        check_proportion(self.alpha, "alpha")
        sample = self._read_sample(X, y, groups, follow_up, sampling_weight)
        X, weight = sample.X, as_predictions(sample.to_predictions_frame()).sample_weight
        self.levels_ = {name: list(column.dropna().unique()) for name, column in X.items() if _is_nominal(column)}
        folds = (
            get_stack_fold_count(len(X))
            if self.folds is None
            else check_scalar(self.folds, "folds", Integral, min_val=2)
        )
        is_weighted = follow_up is not None or sampling_weight is not None
        sample, weight = replace(sample[weight > 0], follow_up=None), weight[weight > 0] / weight[weight > 0].mean()
        X, outcome, patient = sample.X, sample.y, sample.patient
        seed = self._draw_seed()
        fold, members = assign_folds(outcome, patient, folds, seed), self.members or STACK
        held_out = [fold == fold_index for fold_index in np.unique(fold)]

        ensembles, log_odds = [], np.empty((len(X), len(members)))
        # Folds run sequentially: concurrent lasso fits would share liblinear's random state.
        with threadpool_limits(1), Parallel(self.n_jobs, backend="threading") as parallel:
            for fold_index, is_held_out in enumerate(held_out):
                training = sample[~is_held_out]
                fold_weight, fold_seed = weight[~is_held_out] if is_weighted else None, seed + fold_index
                tables = self._impute_tables(training, len(members), fold_seed)
                ensemble = FoldEnsemble.fit(
                    tables, training.y, members, self.max_trees, fold_seed, parallel, fold_weight
                )
                ensembles.append(
                    ensemble if self.missing_data == "indicator" else ensemble.fit_imputer(tables, fold_seed)
                )
                log_odds[is_held_out] = ensembles[-1].predict_log_odds(X[is_held_out])
            offset = np.r_[
                compute_prevalence_offset(np.average(outcome, weights=weight), self.prevalence), np.zeros(len(members))
            ]
            self.stack_ = Stack(ensembles, offset + fit_stack_weights(log_odds, outcome, weight))
            self.out_of_fold_risk_ = risk = np.empty(len(X))
            for is_held_out in held_out:
                risk[is_held_out] = combine_log_odds(
                    log_odds[is_held_out],
                    offset + fit_stack_weights(log_odds[~is_held_out], outcome[~is_held_out], weight[~is_held_out]),
                )

        self.weights_ = dict(zip(members, self.stack_.coefficients[1:].tolist(), strict=True))
        self.out_of_fold_ = HeldOutRisks(outcome, risk, patient, seed)
        self.threshold_ = DecisionRule.fit(self.out_of_fold_, self.alpha, self.threshold).threshold
        return self

    def _impute_tables(self, training: Sample, learner_count: int, seed: int) -> list[pd.DataFrame]:
        """Return the tables that the base learners of one fold are fitted to, in turn."""
        if self.missing_data == "indicator":
            return [training.X]
        count = min(self.imputations, learner_count)
        imputations = draw_imputations(
            training.X, encode_outcome(training.y, None, training.sampling_weight), training.patient, count, seed
        )
        # The chained equations skip a column that has one value.
        constants = {
            name: column.dropna().iloc[0]
            for name, column in training.X.items()
            if column.hasnans and column.nunique() == 1
        }
        return [imputations.complete_table(training.X.fillna(constants), index) for index in range(imputations.count)]

    def _compute_risk(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = mask_unlisted(self._read_features(X, first=False), self.levels_)
        return self.stack_.predict_proba(X, self.n_jobs)[:, 1]

    def predict_set(self, X: Any, alpha: float | None = None) -> np.ndarray:
        """Return a boolean array that says, for each row of `X`, which of `classes_` are in its prediction set.

        Each class has a coverage of about 1 - `alpha`. That is approximate, because the cutoffs come from
        out-of-fold risks and not from the final model's.
        """
        risk, alpha = self._compute_risk(X), check_proportion(self.alpha if alpha is None else alpha, "alpha")
        return self._reorder_by_class(DecisionRule.fit(self.out_of_fold_, alpha).predict_sets(risk))
