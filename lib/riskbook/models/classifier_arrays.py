"""A fitted classifier as named arrays: coefficients, tree nodes, or a booster in its library's own format."""

import json
import tempfile
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.neighbors import NearestNeighbors

from riskbook.compute.startup import require_openmp
from riskbook.config.settings import FORESTS
from riskbook.metrics.scores import to_class_probabilities
from riskbook.models.stack import LinearClassifier
from riskbook.models.trees import TreeArrays

Arrays = dict[str, np.ndarray]


def encode_json(value: Any) -> np.ndarray:
    return np.frombuffer(json.dumps(value).encode(), dtype=np.uint8)


def decode_json(array: np.ndarray) -> Any:
    return json.loads(array.tobytes())


@dataclass(frozen=True)
class _BoostedTrees:
    """A fitted `HistGradientBoostingClassifier`: its log odds are `baseline` plus the sum of the `trees`."""

    baseline: np.ndarray
    trees: TreeArrays

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        tree_sum = self.trees.predict_mean(X, np.float64)[:, 0] * len(self.trees.roots)
        return to_class_probabilities(expit(self.baseline + tree_sum))


@dataclass(frozen=True)
class _KernelMachine:
    """A fitted `SVC`. `rows` are its support vectors, which are preprocessed training rows."""

    rows: np.ndarray
    coefficients: np.ndarray
    options: np.ndarray

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        kernel = pairwise_kernels(X, self.rows, filter_params=True, **decode_json(self.options))
        return self.coefficients[0] + kernel @ self.coefficients[1:]


class _NeighborVote:
    """A fitted `KNeighborsClassifier`. `rows` are its preprocessed training rows, which are indexed for search."""

    def __init__(self, rows: np.ndarray, outcome: np.ndarray, options: np.ndarray) -> None:
        parameters = decode_json(options)
        self.outcome, self.is_weighted = outcome, parameters.pop("weights") == "distance"
        self.index = NearestNeighbors(**parameters).fit(rows)

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        distances, indices = self.index.kneighbors(X)
        weights = compute_inverse_distances(distances) if self.is_weighted else None
        return to_class_probabilities(np.average(self.outcome[indices], axis=1, weights=weights))


def compute_inverse_distances(distances: np.ndarray) -> np.ndarray:
    """Return the weights of sorted neighbours. As in scikit-learn, exact matches take all of a row's weight."""
    is_exact = distances == 0
    return np.where(is_exact[:, :1], is_exact, 1 / np.where(is_exact, 1, distances))


class _LightGBMBooster:
    """A LightGBM model loaded from text, which `LGBMClassifier` cannot do."""

    def __init__(self, text: str) -> None:
        self.booster = import_module("lightgbm").Booster(model_str=text)

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        risk = self.booster.predict(X, num_threads=1)
        return np.column_stack([1 - risk, risk])


def _dump_booster(model: str, fitted: Any) -> bytes | bytearray:
    if model == "lightgbm":
        return fitted.booster_.model_to_string().encode()
    if model == "xgboost":
        return fitted.get_booster().save_raw("ubj")
    booster = fitted.copy()
    for key in {"model_guid", "train_finish_time"} & set(booster.get_metadata()):  # these differ between equal fits
        del booster.get_metadata()[key]
    with tempfile.TemporaryDirectory() as directory:
        booster.save_model(str(path := Path(directory) / "model.cbm"))
        return path.read_bytes()


def _dump_boosted_trees(fitted: Any) -> Arrays:
    tables = [predictor.nodes for [predictor] in fitted._predictors]
    nodes = np.concatenate(tables)
    trees = TreeArrays.from_concatenated(
        list(map(len, tables)),
        np.where(nodes["is_leaf"][:, None], -1, np.column_stack([nodes["left"], nodes["right"]]).astype(int)),
        *(nodes["feature_idx"], nodes["num_threshold"], nodes["missing_go_to_left"] == 0, nodes["value"]),
    )
    return vars(trees) | {"baseline": fitted._baseline_prediction.ravel()}


def dump_classifier(model: str, fitted: Any) -> Arrays:
    """Return the arrays of a `fitted` classifier of the family `model`. Any training rows are under `rows`."""
    if isinstance(fitted, LinearClassifier):
        return vars(fitted)
    if model == "logistic":
        return {"coefficients": np.r_[fitted.intercept_, *fitted.coef_]}
    if model in (*FORESTS, "decision_tree"):
        return vars(TreeArrays.from_trees(fitted.trees if model in FORESTS else [fitted.tree_]))
    if model == "hist_gradient_boosting":
        return _dump_boosted_trees(fitted)
    if model == "knn":
        return {"rows": fitted._fit_X, "outcome": fitted._y, "options": encode_json(fitted.get_params())}
    if model == "svm":
        options = {"metric": fitted.kernel, "gamma": fitted._gamma, "degree": fitted.degree, "coef0": fitted.coef0}
        coefficients = np.r_[fitted.intercept_, *fitted.dual_coef_]
        return {"rows": fitted.support_vectors_, "coefficients": coefficients, "options": encode_json(options)}
    return {"bytes": np.frombuffer(_dump_booster(model, fitted), dtype=np.uint8)}


def load_classifier(model: str, arrays: Arrays) -> Any:
    """Invert `dump_classifier`."""
    classes: dict[str, Any] = {"logistic": LinearClassifier, "knn": _NeighborVote, "svm": _KernelMachine}
    classes |= dict.fromkeys([*FORESTS, "decision_tree"], TreeArrays)
    if model in classes:
        return classes[model](**arrays)
    if model == "hist_gradient_boosting":
        return _BoostedTrees(arrays.pop("baseline"), TreeArrays(**arrays))
    require_openmp()
    content = arrays["bytes"].tobytes()
    if model == "lightgbm":
        return _LightGBMBooster(content.decode())
    if model == "catboost":
        return import_module("catboost").CatBoostClassifier().load_model(blob=content)
    booster = import_module("xgboost").XGBClassifier(n_jobs=1)
    booster.load_model(bytearray(content))
    return booster
