"""CCIRM, the second study's method, as a scikit-learn classifier."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from imblearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits

from riskbook.config.settings import Settings
from riskbook.errors import InvalidValueError
from riskbook.models.classifier import Classifier, check_proportion
from riskbook.models.encoding import OneHot
from riskbook.models.estimators import ESTIMATORS
from riskbook.models.sampling import CALIBRATION_FRACTION, MIN_PATIENTS_PER_CLASS, Sample, draw_holdout_mask
from riskbook.models.steps import ColumnKindTransformer, create_median_mode_imputer
from riskbook.replication.ccirm import CCIRM_THRESHOLD
from riskbook.replication.ccirm_search import search_base_models
from riskbook.replication.families import FAMILIES

BASE_MODELS = ("logistic", "svm", "random_forest", "extra_trees", "hist_gradient_boosting")


def _create_pipelines() -> dict[str, Pipeline]:
    impute, one_hot = ("fill", create_median_mode_imputer()), ("one_hot", OneHot())
    scale = ("scale", ColumnKindTransformer(numbers=StandardScaler()))
    return {"median": Pipeline([impute, one_hot]), "median_norm": Pipeline([impute, scale, one_hot])}


class CCIRMClassifier(Classifier):
    """Model selection, probability calibration and class-conditional (Mondrian) conformal prediction sets.

    `fit` holds out a stratified calibration set of patients. On the other rows it imputes medians and modes, tunes
    each model family by cross-validated AUC, and fits the best one. On the calibration set it selects a sigmoid or
    isotonic calibrator by cross-validation, and computes a conformal cutoff for each class from the uncalibrated
    risks. `X` is a DataFrame of numbers, text, categories and missing values, or a numeric array.

    Parameters
    ----------
    alpha : float, default=0.1
        The probability, within each class, that a prediction set omits the true class.
    models : sequence of str, default=("logistic", "svm", "random_forest", "extra_trees", "hist_gradient_boosting")
        The model families to search. "knn", "lightgbm", "catboost" and "xgboost" are also available.
    candidates : int, default=10
        The number of hyperparameter candidates drawn for each family.
    folds : int, default=5
        The number of cross-validation folds in the search.
    spaces : dict, default=None
        Hyperparameter distributions by family, as in the `spaces` setting of a study file.
    max_trees : int, default=None
        The maximum number of trees in an ensemble.
    calibration_size : float, default=0.25
        The proportion of patients in the calibration set.
    threshold : float, default=0.5
        The calibrated risk from which `predict` returns the event.
    pos_label : object, default=None
        The event's label. Required unless the classes are 0/1, -1/1, false/true, no/yes or n/y.
    random_state : int, RandomState instance or None, default=42
        Seeds the split, the search and the models.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
        The class labels, in the column order of `predict_proba` and `predict_set`.
    best_model_ : str
        The selected model family.
    best_params_ : dict
        Its hyperparameters.
    search_results_ : DataFrame
        Each family's best hyperparameters, and the out-of-fold AUC that selected them, which is optimistic.
    calibration_method_ : {"sigmoid", "isotonic"}
        The selected calibrator.

    Notes
    -----
    Coverage is at least ``1 - alpha`` in each class, on average over calibration sets, for patients who are
    exchangeable with the calibration patients. A class with fewer than ``1 / alpha - 1`` calibration patients is in
    every set.

    Examples
    --------
    >>> from riskbook.cohort.simulate import simulate_cohort
    >>> from riskbook.replication import CCIRMClassifier
    >>> cohort, new = simulate_cohort("lymphedema", 300), simulate_cohort("lymphedema", 20, seed=1)
    >>> model = CCIRMClassifier(models=["logistic"], candidates=2, folds=2).fit(cohort.predictors, cohort.outcome)
    >>> model.best_model_
    'logistic'
    >>> model.predict_proba(new.predictors).shape, model.predict_set(new.predictors).dtype
    ((20, 2), dtype('bool'))
    """

    prevalence = None  # no correction for case-control sampling

    def __init__(
        self,
        alpha: float = 0.1,
        *,
        models: Sequence[str] = BASE_MODELS,
        candidates: int = 10,
        folds: int = 5,
        spaces: Mapping[str, Any] | None = None,
        max_trees: int | None = None,
        calibration_size: float = CALIBRATION_FRACTION,
        threshold: float = CCIRM_THRESHOLD,
        pos_label: Any = None,
        random_state: Any = 42,
    ) -> None:
        self.alpha = alpha
        self.models = models
        self.candidates = candidates
        self.folds = folds
        self.spaces = spaces
        self.max_trees = max_trees
        self.calibration_size = calibration_size
        self.threshold = threshold
        self.pos_label = pos_label
        self.random_state = random_state

    def _build_settings(self) -> Settings:
        check_proportion(self.alpha, "alpha")
        check_proportion(self.calibration_size, "calibration_size")
        supported = [model for model in ESTIMATORS if model != "decision_tree"]  # which has no search space
        if not len(self.models) or not set(self.models) <= set(supported):
            raise InvalidValueError(f"`models` is {self.models!r}.", f"Give a list of any of {', '.join(supported)}.")
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**30)
        return Settings(
            seed=int(seed) % 2**30,
            spaces=dict(self.spaces or {}),
            candidates=self.candidates,
            folds=self.folds,
            max_trees=self.max_trees,
        )

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Select, fit and calibrate a model. `groups` identifies each row's patient, whose rows stay together."""
        settings = self._build_settings()
        sample = Sample(*self._validate_fit_input(X, y, groups))
        is_calibration = draw_holdout_mask(sample.y, sample.patient, self.calibration_size, settings.seed)
        training, calibration = sample[~is_calibration].drop_unused_levels(), sample[is_calibration]
        counts = [np.bincount(subset.y, minlength=2).min() for subset in (training, calibration)]
        if counts[0] < MIN_PATIENTS_PER_CLASS or counts[1] < 2:
            raise InvalidValueError(
                f"With `calibration_size` {self.calibration_size}, the rarer class of `y` has {counts[0]} training "
                f"rows and {counts[1]} calibration rows, and the minimums are {MIN_PATIENTS_PER_CLASS} and 2."
            )
        if training.X.columns.empty:
            raise InvalidValueError("Every column of `X` is constant in the training rows.")
        pairs = [("median" if FAMILIES[model].is_trees else "median_norm", model) for model in self.models]
        with threadpool_limits(1):
            search = search_base_models(training, _create_pipelines(), pairs, settings)
        self.estimator_, self.search_results_ = search.estimator, search.summarize()
        self.best_model_, self.best_params_ = search.best.model, search.best.candidate
        self.calibrator_ = search.fit_calibrator(calibration)
        self.calibration_method_, self.threshold_ = self.calibrator_.method, self.threshold or CCIRM_THRESHOLD
        return self

    def _predict_base_risk(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "calibrator_")
        return self.estimator_.predict_proba(self._read_features(X, first=False))[:, 1]

    def _compute_risk(self, X: Any) -> np.ndarray:
        base_risk = self._predict_base_risk(X)
        return self.calibrator_.calibrate_risk(base_risk)

    def predict_set(self, X: Any, alpha: float | None = None) -> np.ndarray:
        """Return a boolean array that says, for each row of `X`, which of `classes_` are in its prediction set.

        `alpha` replaces the estimator's own for this call.
        """
        base_risk, alpha = self._predict_base_risk(X), check_proportion(self.alpha if alpha is None else alpha, "alpha")
        return self._reorder_by_class(self.calibrator_.predict_sets(base_risk, alpha))
