"""Migration of models that were stored as training rows: all of format 1, and those of format 2 with `holds_rows`.

Each is refitted once, checked against its stored risks, and saved in a subdirectory. The old files are not changed.
"""

import json
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from riskbook.cohort.schema import Schema
from riskbook.errors import UserError
from riskbook.files import get_package_versions
from riskbook.models.recipes import UnstorableError, from_recipe
from riskbook.models.risk_model import RiskModel
from riskbook.models.sampling import Sample
from riskbook.models.serialization import build_and_verify_model, decode_rows, read_arrays
from riskbook.models.stored_model import (
    FORMAT,
    ModelMetadata,
    StoredModel,
    compute_row_fingerprints,
    read_verified_file,
)

MIGRATED_DIRECTORY = f"format-{FORMAT}"
# The fields that describe the arrays, which a migration writes anew.
_ARRAY_FIELDS = {"format", "estimator", "holds_rows", "arrays_hash", "development"}


def migrate_model(directory: Path, old: dict[str, Any]) -> StoredModel:
    """Return the model whose JSON file in `directory` holds `old`, migrating it unless that has been done."""
    read_rows = _read_format_1 if old["format"] == 1 else _read_format_2
    sample, schema, check_rows, check_risks = read_rows(directory, old)
    name, fit_hash = old["name"], old.get("fit_hash") or old["rows_hash"]
    fields = {key: old[key] for key in old.keys() & ModelMetadata.model_fields.keys() - _ARRAY_FIELDS}
    fields["fit_hash"] = fit_hash
    for subdirectory in (directory / MIGRATED_DIRECTORY, directory / "format-2"):
        with suppress(UserError, OSError, ValueError):
            earlier = ModelMetadata(**json.loads((subdirectory / f"{name}.json").read_bytes()) | {"name": name})
            if earlier.fit_hash == fit_hash and (earlier.format == FORMAT or not earlier.holds_rows):
                content = read_verified_file(subdirectory / earlier.arrays_file, earlier.arrays_hash)
                metadata = ModelMetadata.model_validate(dict(earlier) | fields | {"format": FORMAT})
                return StoredModel(metadata, content, compute_row_fingerprints(sample.X))
    print(
        f"{name} has format {old['format']}, so it is being rebuilt from its rows, into {directory / MIGRATED_DIRECTORY}.",
        file=sys.stderr,
        flush=True,
    )
    recipe = _shorten_class_names(old["estimator"]) if old["format"] == 1 else old["estimator"]
    fix = _describe_xgboost_pin(recipe, old["versions"], directory)
    fitted = build_and_verify_model(lambda: _refit(recipe, sample), check_rows, check_risks, old["versions"], fix)
    model = StoredModel.from_estimator(fitted, sample, schema, **fields)
    # In a read-only directory, or with a step that the format cannot hold, the model is refitted at each load.
    with suppress(OSError, UnstorableError):
        model.save(directory / MIGRATED_DIRECTORY)
    return model


def _refit(recipe: Any, sample: Sample) -> Any:
    estimator = from_recipe(recipe)
    if isinstance(estimator, RiskModel):  # these formats predate imputation
        estimator.set_params(n_jobs=-1, missing_data="indicator")
    with threadpool_limits(1):
        return estimator.fit(sample.X, sample.y, sample.patient)


def _describe_xgboost_pin(recipe: Any, package_versions: dict[str, str], directory: Path) -> str:
    """Return the migration steps if `recipe` was fitted with another XGBoost version, which may grow other trees."""
    for package in ("xgboost-cpu", "xgboost"):
        version = package_versions.get(package)
        if (
            version
            and '"model": "xgboost"' in json.dumps(recipe)
            and version not in get_package_versions([package]).values()
        ):
            return (
                f"Migrating this model needs XGBoost {version}, which fitted it. Run\n"
                f"    pip install {package}=={version}\n"
                f"then repeat this command once, which saves the model in {directory / MIGRATED_DIRECTORY}. Then run\n"
                f"    pip install --upgrade {package}"
            )
    return ""


def _read_format_2(directory: Path, old: dict[str, Any]) -> tuple[Sample, Schema, pd.DataFrame, Any]:
    """Return the training rows, their schema, the check rows and the check risks."""
    metadata = ModelMetadata(**old)
    path, schema = directory / metadata.arrays_file, metadata.development
    arrays = read_arrays(read_verified_file(path, metadata.arrays_hash), path.name)
    sample = Sample(decode_rows(arrays["rows"], schema), arrays["outcome"], arrays["patient"])
    return sample, schema, decode_rows(arrays["check_rows"], schema), arrays["check_risks"]


def _read_format_1(directory: Path, old: dict[str, Any]) -> tuple[Sample, Schema, pd.DataFrame, Any]:
    """Return the training rows, their schema, the check rows and the check risks."""
    columns = {column["name"]: column for column in (*old["predictors"], *old.get("sources", []))}
    stored = json.loads(read_verified_file(directory / f"{old['name']}.rows.json", old["rows_hash"]))
    table = pd.DataFrame(
        {
            name: pd.Series(
                stored["columns"][name],
                dtype=float if column["levels"] is None else pd.CategoricalDtype(column["levels"], column["ordered"]),
            )
            for name, column in columns.items()
        }
    )
    X = table[[column["name"] for column in old["predictors"]]]
    sample = Sample(X, np.array(stored["outcome"]), np.array(stored["patient"]))
    schema = Schema.from_frame(
        X, table.drop(columns=list(X)), sample.y, sample.patient, lambda name: columns[name]["label"]
    )
    # The check rows were up to 300 evenly spaced rows, then the same rows with one missing value each.
    subset = X.iloc[:: -(-len(X) // 300)]
    is_missing = np.arange(len(subset))[:, None] % X.shape[1] == np.arange(X.shape[1])
    return sample, schema, pd.concat([subset, subset.mask(is_missing)], ignore_index=True), stored["check_risks"]


def _shorten_class_names(recipe: Any) -> Any:
    """Replace the import paths by which format 1 named each class with the keys of `CLASS_PATHS`."""
    if isinstance(recipe, dict) and "class" in recipe:
        package, name = recipe["class"].partition(".")[0], recipe["class"].rpartition(".")[2]
        name = "PreparedModel" if name == "KeptPair" else name
        parameters = {key: _shorten_class_names(value) for key, value in recipe["parameters"].items()}
        return {
            "class": name if package in ("riskbook", "sklearn", "imblearn") else recipe["class"],
            "parameters": parameters,
        }
    return [_shorten_class_names(item) for item in recipe] if isinstance(recipe, list) else recipe
