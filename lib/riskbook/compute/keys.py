"""Cache keys for the data, code and arguments of a fit."""

from dataclasses import dataclass, fields, is_dataclass
from functools import cache, cached_property
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from riskbook.files import FITTING_PACKAGES, compute_digest, compute_source_digest, get_package_versions


def hash_content(value: Any) -> str:
    """Hash arrays, numeric or categorical tables, and tuples or dataclasses of them, independently of memory layout."""
    if isinstance(value, Keyed):
        return value.key
    if is_dataclass(value):
        return hash_content(tuple(getattr(value, field.name) for field in fields(value)))
    if isinstance(value, pd.DataFrame):
        return hash_content(tuple(value.items()))
    if isinstance(value, pd.Series) and isinstance(value.dtype, pd.CategoricalDtype):
        return hash_content((tuple(value.cat.categories), value.cat.ordered, value.cat.codes))
    if isinstance(value, pd.Series):
        return hash_content(value.to_numpy(dtype=float))
    if isinstance(value, np.ndarray):
        return compute_digest(repr((value.shape, value.dtype.str)).encode(), value.tobytes())
    if isinstance(value, tuple):
        return compute_digest(*(hash_content(part).encode() for part in value))
    return compute_digest(repr(value).encode())


@dataclass(frozen=True)
class Keyed:
    """A dataclass whose `key` is the hash of its fields."""

    @cached_property
    def key(self) -> str:
        return hash_content(tuple(getattr(self, field.name) for field in fields(self)))


@cache
def hash_fitting_code() -> str:
    """Hash the library source and the package versions that can change a fit."""
    return compute_digest(
        compute_source_digest("cohort", "compute", "metrics", "models", "model_selection", "replication").encode(),
        repr(get_package_versions(FITTING_PACKAGES)).encode(),
    )


def serialize_argument(value: Any) -> str:
    """Serialize `value` to text that changes whenever its behaviour can, including code defined in a notebook."""
    if isinstance(value, list | tuple):
        return repr([serialize_argument(item) for item in value])
    if isinstance(value, dict):
        return repr({name: serialize_argument(value[name]) for name in sorted(value)})
    if isinstance(value, np.ndarray) and value.dtype != object:
        return hash_content(value)
    if isinstance(value, BaseEstimator):
        return serialize_argument((type(value), value.get_params(deep=False)))
    # cloudpickle serializes importable code by reference, and a notebook's code by value.
    return compute_digest(cloudpickle.dumps(value))
