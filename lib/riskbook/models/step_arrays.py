"""Fitted preprocessing steps as JSON and arrays.

Simple imputation and standardisation, which CCIRM uses, are stored as their constants and applied without
scikit-learn. Any other class in `STEP_PATHS` is stored as its fitted attributes.
"""

from dataclasses import dataclass, fields, is_dataclass
from pkgutil import resolve_name
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import BSpline
from sklearn.base import BaseEstimator
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import StandardScaler

from riskbook.models.recipes import CLASS_PATHS, UnstorableError, find_default_parameters, get_stored_name
from riskbook.models.trees import TreeArrays

# The `missforest` package keeps its own objects, and chained equations draw new values at each call.
_UNSTORABLE_STEPS = ("PackageMissForest", "ChainedEquations")
STEP_PATHS = {name: path for name, path in CLASS_PATHS.items() if name not in _UNSTORABLE_STEPS} | {
    "TableEncoder": "riskbook.models.encoding.TableEncoder",
    "ConstantImputer": "riskbook.models.step_arrays.ConstantImputer",
    "Standardizer": "riskbook.models.step_arrays.Standardizer",
    "TreeArrays": "riskbook.models.trees.TreeArrays",
    "ColumnForest": "riskbook.replication.imputers.ColumnForest",
}


@dataclass(frozen=True)
class ConstantImputer:
    """A fitted `SimpleImputer`, as one value for each column."""

    statistics: np.ndarray

    def transform(self, X: ArrayLike) -> np.ndarray:
        return np.where(np.isnan(np.asarray(X)), self.statistics, X)


@dataclass(frozen=True)
class Standardizer:
    """A fitted `StandardScaler`, as a mean and a scale for each column."""

    mean: np.ndarray
    scale: np.ndarray

    def transform(self, X: ArrayLike) -> np.ndarray:
        return (np.asarray(X) - self.mean) / self.scale


def _to_portable(value: Any) -> Any:
    """Return the equivalent of `value` that depends on no scikit-learn version, if there is one, or else `value`."""
    if not hasattr(value, "n_features_in_") and isinstance(value, BaseEstimator):  # an unfitted parameter
        return value
    if type(value) is SimpleImputer and not value.add_indicator and np.isnan(value.missing_values):
        statistics = value.statistics_.astype(float)
        return value if np.isnan(statistics).any() else ConstantImputer(statistics)  # NaN marks a dropped column
    if type(value) is StandardScaler and value.with_mean and value.with_std:
        return Standardizer(value.mean_, value.scale_)
    if isinstance(value, list) and value and hasattr(value[0], "node_count"):
        return TreeArrays.from_trees(value)
    return value


def dump_state(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """Return a fitted step as JSON data. Its numeric arrays are added to `arrays`, and referenced by key."""
    match value := _to_portable(value):
        case None | bool() | int() | float() | str():
            return value
        case np.generic():
            return value.item()
        case np.ndarray() if value.dtype == object:
            return {"names": value.tolist()}
        case np.ndarray():
            arrays[key := f"steps/{len(arrays)}"] = value
            return {"array": key}
        case np.dtype():
            return {"dtype": value.str}
        case list():
            return [dump_state(item, arrays) for item in value]
        case tuple():
            return {"tuple": dump_state(list(value), arrays)}
        case dict():
            return {"items": [dump_state(list(item), arrays) for item in value.items()]}
        case BSpline():
            return {"spline": dump_state([*value.tck, value.extrapolate], arrays)}
    if (class_name := get_stored_name(value, STEP_PATHS)) not in STEP_PATHS:
        raise UnstorableError(f"the function {value.__name__}" if hasattr(value, "__name__") else class_name)
    defaults = find_default_parameters(value) if isinstance(value, BaseEstimator) else set()
    names = [field.name for field in fields(value)] if is_dataclass(value) else list(vars(value))
    state = {name: dump_state(getattr(value, name), arrays) for name in names if name not in defaults}
    return {"class": class_name, "state": state}


def load_state(state: Any, arrays: dict[str, np.ndarray]) -> Any:
    """Invert `dump_state`. Only the classes in `STEP_PATHS` are instantiated, and none is fitted."""
    match state:
        case list():
            return [load_state(item, arrays) for item in state]
        case {"names": names}:
            return np.array(names, dtype=object)
        case {"array": key}:
            return arrays[key]
        case {"dtype": dtype}:
            return np.dtype(dtype)
        case {"tuple": items}:
            return tuple(load_state(items, arrays))
        case {"items": items}:
            return dict(load_state(items, arrays))
        case {"spline": arguments}:
            return BSpline(*load_state(arguments, arrays))
        case {"class": class_name, "state": attributes}:
            if class_name not in STEP_PATHS:
                raise UnstorableError(class_name)
            step_class = resolve_name(STEP_PATHS[class_name])
            attributes = {name: load_state(value, arrays) for name, value in attributes.items()}
            if not issubclass(step_class, BaseEstimator):
                return step_class(**attributes)
            vars(step := step_class()).update(attributes)
            return step
    return state
