"""The model families: each one's estimator, input requirements and hyperparameter candidates."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import stats
from sklearn.model_selection import ParameterSampler

from riskbook.config.search_spaces import SEARCH_SPACES
from riskbook.config.settings import Settings
from riskbook.models.estimators import ESTIMATORS, Candidate, EstimatorFactory, limit_tree_count
from riskbook.replication import boosters, shortcuts, tabpfn_fits
from riskbook.replication.design import CandidatePrediction, Design
from riskbook.replication.preparation import InnerSplit


@dataclass(frozen=True)
class ModelFamily:
    """`estimator` builds one candidate. `shortcut` predicts for many at once, and must give the same risks."""

    estimator: EstimatorFactory
    shortcut: Callable[[Design, Sequence[Candidate], int], Iterable[CandidatePrediction]] | None = None
    accepts_missing: bool = True
    is_trees: bool = True
    inner: InnerSplit = None
    scheduling_priority: int = 0  # higher values are scheduled first, to balance the workers' load

    def predict(self, design: Design, candidates: Sequence[Candidate], seed: int) -> list[CandidatePrediction]:
        if self.shortcut:
            return list(self.shortcut(design, candidates, seed))
        fitted = (self.estimator(candidate, seed).fit(design.X, design.y) for candidate in candidates)
        return [CandidatePrediction(model.predict_proba(design.query)[:, 1].astype(float)) for model in fitted]


FAMILIES = {
    "logistic": ModelFamily(ESTIMATORS["logistic"], accepts_missing=False, is_trees=False),
    "knn": ModelFamily(ESTIMATORS["knn"], shortcuts.predict_knn, accepts_missing=False, is_trees=False),
    "svm": ModelFamily(ESTIMATORS["svm"], shortcuts.predict_svm, accepts_missing=False, is_trees=False, inner="platt"),
    "random_forest": ModelFamily(
        ESTIMATORS["random_forest"], partial(shortcuts.predict_forests, extra=False), scheduling_priority=2
    ),
    "extra_trees": ModelFamily(
        ESTIMATORS["extra_trees"], partial(shortcuts.predict_forests, extra=True), scheduling_priority=1
    ),
    "lightgbm": ModelFamily(ESTIMATORS["lightgbm"], boosters.predict_lightgbm, inner="stopping"),
    "catboost": ModelFamily(ESTIMATORS["catboost"], boosters.predict_catboost, inner="stopping", scheduling_priority=3),
    "xgboost": ModelFamily(ESTIMATORS["xgboost"], boosters.predict_xgboost, inner="stopping"),
    "tabpfn": ModelFamily(
        tabpfn_fits.create_tabpfn_classifier, tabpfn_fits.predict_tabpfn, is_trees=False, scheduling_priority=4
    ),
    "hist_gradient_boosting": ModelFamily(ESTIMATORS["hist_gradient_boosting"]),
    "decision_tree": ModelFamily(ESTIMATORS["decision_tree"]),
}


def _create_distribution(values: Any) -> Any:
    if isinstance(values, list):
        return values
    [(kind, (low, high))] = values.items()
    if low == high:
        return [int(low) if kind == "integers" else low]
    if kind == "integers":
        return stats.randint(int(low), int(high) + 1)
    return stats.loguniform(low, high) if kind == "log_uniform" else stats.uniform(low, high - low)


def _unpenalize_intercept(candidate: Candidate) -> Candidate:
    """Avoid liblinear's intercept penalty, which biases risks toward 0.5: by scaling for a lasso, or by another solver."""
    lasso: Candidate = {"intercept_scaling": 1000, "tol": 1e-6, "centred": True} if candidate["l1_ratio"] == 1 else {}
    return candidate | (lasso or {"solver": "saga" if candidate["l1_ratio"] else "newton-cholesky"})


def sample_candidates(model: str, settings: Settings) -> list[Candidate]:
    """Return seeded random draws from the search space of `model`, which are the same for every pipeline."""
    space = {
        name: _create_distribution(values)
        for name, values in (SEARCH_SPACES[model] | settings.spaces.get(model, {})).items()
    }
    # A discrete space may hold fewer than `settings.candidates`, which is not an error.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        samples = list(ParameterSampler(space, settings.candidates, random_state=settings.seed))
    candidates = [
        {name: value.item() if isinstance(value, np.generic) else value for name, value in sample.items()}
        for sample in samples
    ]
    candidates = list(map(_unpenalize_intercept, candidates)) if model == "logistic" else candidates
    return [limit_tree_count(candidate, settings.max_trees) for candidate in candidates]
