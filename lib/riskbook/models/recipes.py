"""An unfitted estimator as JSON data, a "recipe". Only classes in `CLASS_PATHS` are built, so data calls nothing else."""

import inspect
import json
from pkgutil import resolve_name
from typing import Any

from sklearn.base import BaseEstimator

from riskbook.errors import UserError
from riskbook.text import quote_names

_LIBRARY_CLASSES = {
    "sklearn.impute": ["SimpleImputer", "KNNImputer", "MissingIndicator"],
    "sklearn.preprocessing": [
        *("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler", "Normalizer"),
        *("PowerTransformer", "QuantileTransformer", "PolynomialFeatures", "SplineTransformer"),
    ],
    "sklearn.decomposition": ["PCA"],
    "sklearn.feature_selection": ["VarianceThreshold", "SelectKBest", "SelectPercentile"],
    "imblearn.over_sampling": ["SMOTE", "RandomOverSampler"],
    "imblearn.under_sampling": ["TomekLinks", "RandomUnderSampler"],
}
# The keys are written to model files, so they stay the same when a class is renamed or moved.
CLASS_PATHS = {name: f"{module}.{name}" for module, names in _LIBRARY_CLASSES.items() for name in names} | {
    "RiskModel": "riskbook.models.risk_model.RiskModel",
    "PreparedModel": "riskbook.models.prepared.PipelineClassifier",
    "ByKind": "riskbook.models.steps.ColumnKindTransformer",
    "OneHot": "riskbook.models.encoding.OneHot",
    # These are imported only for a model whose edited notebook used them.
    "MissForest": "riskbook.replication.imputers.MissForest",
    "PackageMissForest": "riskbook.replication.imputers.PackageMissForest",
    "ChainedEquations": "riskbook.replication.imputers.ChainedEquations",
    "MixedSMOTE": "riskbook.replication.balancing.MixedSMOTE",
    "Tomek": "riskbook.replication.balancing.Tomek",
    "DeleteIncompleteNonEvents": "riskbook.replication.balancing.DeleteIncompleteNonEvents",
}


class UnstorableError(UserError):
    """Raised for a step or classifier, named by `part`, that the model format cannot represent."""

    def __init__(self, part: str) -> None:
        super().__init__(
            f"The model uses {quote_names([part])}, which a stored model cannot hold.",
            "Run the study again without it.",
        )
        self.part = part


def get_stored_name(value: Any, class_paths: dict[str, str]) -> str:
    """Return the key in `class_paths` of the class of `value`, or the class's full path if it is not listed."""
    module, name = type(value).__module__, type(value).__name__
    paths = {module.partition("._")[0] + f".{name}", f"{module}.{name}"}
    return next((key for key, path in class_paths.items() if path in paths), f"{module}.{name}")


def find_default_parameters(estimator: BaseEstimator) -> set[str]:
    """Return the parameters that a third-party `estimator` leaves at their defaults, which vary between versions."""
    if type(estimator).__module__.startswith("riskbook"):
        return set()
    signature, parameters = inspect.signature(type(estimator)).parameters, estimator.get_params(deep=False)
    return {name for name, value in parameters.items() if repr(value) == repr(signature[name].default)}


def to_recipe(value: Any) -> Any:
    """Return the class and parameters of an estimator, recursively, without third-party defaults."""
    if isinstance(value, BaseEstimator):
        defaults = find_default_parameters(value)
        parameters = {key: to_recipe(item) for key, item in value.get_params(deep=False).items() if key not in defaults}
        return {"class": get_stored_name(value, CLASS_PATHS), "parameters": parameters}
    if isinstance(value, list | tuple):
        return [to_recipe(item) for item in value]
    if callable(value):
        return {"class": f"the function {getattr(value, '__name__', '')}", "parameters": {}}
    return json.loads(json.dumps(value, default=repr))


def from_recipe(recipe: Any) -> Any:
    """Build the unfitted estimator, or raise `UnstorableError` for a class that is not in `CLASS_PATHS`."""
    if isinstance(recipe, dict) and "class" in recipe:
        if recipe["class"] not in CLASS_PATHS:
            raise UnstorableError(recipe["class"])
        # scikit-learn requires a range to be a tuple, which JSON stores as a list.
        ranges = {name: tuple(bounds) for name, bounds in recipe["parameters"].items() if name.endswith("_range")}
        parameters = {name: from_recipe(value) for name, value in recipe["parameters"].items()}
        return resolve_name(CLASS_PATHS[recipe["class"]])(**parameters | ranges)
    return [from_recipe(item) for item in recipe] if isinstance(recipe, list) else recipe
