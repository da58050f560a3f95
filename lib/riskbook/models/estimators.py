"""A factory for each model family's estimator, with the options that make its fits deterministic."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, Self

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from riskbook.config.settings import FORESTS
from riskbook.models.trees import Forest

Candidate = dict[str, Any]

CATBOOST_BORDERS = 32
# Pre-filtering would tie the bins to one candidate's leaf size.
LIGHTGBM_BINNING = {"feature_pre_filter": False, "verbosity": -1, "n_jobs": 1}
EstimatorFactory = Callable[[Candidate, int], Any]


def build_lightgbm_options(candidate: Candidate, seed: int) -> dict[str, Any]:
    # `subsample` has no effect without `subsample_freq`. By default, LightGBM picks a data layout by timing both.
    fixed_options = {"subsample_freq": 1, "force_col_wise": True, **LIGHTGBM_BINNING}
    return {"objective": "binary", "random_state": seed, **fixed_options, **candidate}


def build_xgboost_options(candidate: Candidate, seed: int) -> dict[str, Any]:
    return {"objective": "binary:logistic", "random_state": seed, "n_jobs": 1, **candidate}


def build_catboost_options(candidate: Candidate, seed: int) -> dict[str, Any]:
    fixed_options = {"thread_count": 1, "logging_level": "Silent", "allow_writing_files": False}
    # The default leaf iterations change under 200 rounds and 20 columns, so a refit would give a different model.
    fixed_options |= {"leaf_estimation_iterations": 1, "border_count": CATBOOST_BORDERS}
    return {"random_seed": seed, **fixed_options, **candidate}


def _create_seeded_factory(estimator_class: type) -> EstimatorFactory:
    return lambda candidate, seed: estimator_class(random_state=seed, **candidate)


def _create_lazy_factory(
    module: str, name: str, options: Callable[[Candidate, int], dict[str, Any]]
) -> EstimatorFactory:
    return lambda candidate, seed: getattr(import_module(module), name)(**options(candidate, seed))


class _CentredLogistic(LogisticRegression):
    """Centres `X`, without which liblinear converges slowly. With an unpenalised intercept the model is the same."""

    def fit(self, X: np.ndarray, y: np.ndarray, sample_weight: np.ndarray | None = None) -> Self:
        super().fit(X - (means := X.mean(axis=0)), y, sample_weight)
        self.intercept_ -= self.coef_ @ means
        return self


def _create_logistic(candidate: Candidate, seed: int) -> LogisticRegression:
    options = {"solver": "liblinear", "random_state": seed} | candidate
    return (_CentredLogistic if options.pop("centred", False) else LogisticRegression)(**options)


def _create_hist_gradient_boosting(candidate: Candidate, seed: int) -> HistGradientBoostingClassifier:
    options = {"max_iter" if name == "n_estimators" else name: value for name, value in candidate.items()}
    return HistGradientBoostingClassifier(random_state=seed, early_stopping=False, **options)


ESTIMATORS: dict[str, EstimatorFactory] = {
    "logistic": _create_logistic,
    "knn": lambda candidate, seed: KNeighborsClassifier(**candidate),
    "svm": _create_seeded_factory(SVC),
    "random_forest": _create_seeded_factory(RandomForestClassifier),
    "extra_trees": _create_seeded_factory(ExtraTreesClassifier),
    "lightgbm": _create_lazy_factory("lightgbm", "LGBMClassifier", build_lightgbm_options),
    "catboost": _create_lazy_factory("catboost", "CatBoostClassifier", build_catboost_options),
    "xgboost": _create_lazy_factory("xgboost", "XGBClassifier", build_xgboost_options),
    "hist_gradient_boosting": _create_hist_gradient_boosting,
    "decision_tree": _create_seeded_factory(DecisionTreeClassifier),
}


def create_estimator(model: str, candidate: Candidate, seed: int) -> Any:
    """Return an unfitted estimator that reproduces the search's risks, which scikit-learn's forests do not."""
    if model in FORESTS:
        return Forest(seed=seed, extra=model == "extra_trees", **candidate)
    return ESTIMATORS[model](candidate, seed)


def limit_tree_count(candidate: Candidate, max_trees: int | None) -> Candidate:
    """Return `candidate` with `n_estimators` limited to `max_trees`."""
    if max_trees and "n_estimators" in candidate:
        return candidate | {"n_estimators": min(candidate["n_estimators"], max_trees)}
    return candidate
