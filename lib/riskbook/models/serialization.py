"""A fitted estimator as plain arrays. Loading one fits nothing, and checks its risks for some synthetic rows."""

import io
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.impute import KNNImputer

from riskbook.cohort.schema import Schema
from riskbook.errors import UserError
from riskbook.files import FITTING_PACKAGES, compute_digest, get_package_versions
from riskbook.metrics.calibration import LogisticCalibrator
from riskbook.models.classifier_arrays import Arrays, decode_json, dump_classifier, encode_json, load_classifier
from riskbook.models.conditional_imputer import ConditionalImputer
from riskbook.models.encoding import OneHot, TableEncoder
from riskbook.models.prepared import PipelineClassifier
from riskbook.models.recipes import UnstorableError, get_stored_name, to_recipe
from riskbook.models.sampling import Sample
from riskbook.models.stack import BaseLearner, FoldEnsemble, Stack, StackPreprocessor
from riskbook.models.step_arrays import dump_state, load_state

CHECK_ROW_COUNT = 200
RISK_TOLERANCE = 1e-6
_PREPROCESSOR_ARRAYS = ("flagged", "medians", "is_number", "means", "scales", "knots")


def _add_prefix(prefix: str, arrays: Arrays) -> Arrays:
    return {f"{prefix}/{name}": values for name, values in arrays.items()}


def _select_prefix(prefix: str, arrays: Arrays) -> Arrays:
    return {name[len(prefix) + 1 :]: values for name, values in arrays.items() if name.startswith(f"{prefix}/")}


def _dump_stack(stack: Stack) -> Arrays:
    """`layout` is JSON with each fold's column encoding and base learners."""
    arrays, layout = {"coefficients": stack.coefficients}, []
    for fold, ensemble in enumerate(stack.panels):
        encoder, levels = ensemble.inputs.encoder, ensemble.inputs.one_hot.levels_
        layout.append(
            {
                "encoding": [encoder.columns_, encoder.kinds_, encoder.codes_],
                "one_hot": {name: codes.tolist() for name, codes in levels.items()},
                "members": [(learner.model, learner.inputs) for learner in ensemble.members],
            }
        )
        arrays |= _add_prefix(f"{fold}/inputs", {name: getattr(ensemble.inputs, name) for name in _PREPROCESSOR_ARRAYS})
        arrays |= _add_prefix(f"{fold}/imputer", vars(ensemble.imputer) if ensemble.imputer else {})
        for index, learner in enumerate(ensemble.members):
            if learner.model == "svm":  # its probabilities would come from libsvm's own calibration
                raise UnstorableError("an SVM as a base learner")
            arrays |= _add_prefix(f"{fold}/{index}", dump_classifier(learner.model, learner.fitted))
    return arrays | {"layout": encode_json(layout)}


def _load_stack(arrays: Arrays) -> Stack:
    ensembles = []
    for fold, layout in enumerate(decode_json(arrays["layout"])):
        encoder, one_hot = TableEncoder(), OneHot()
        encoder.columns_, encoder.kinds_, encoder.codes_ = layout["encoding"]
        one_hot.levels_ = {name: np.array(codes) for name, codes in layout["one_hot"].items()}
        learners = [
            BaseLearner(model, inputs, load_classifier(model, _select_prefix(f"{fold}/{index}", arrays)))
            for index, (model, inputs) in enumerate(layout["members"])
        ]
        inputs = StackPreprocessor(encoder, one_hot, **_select_prefix(f"{fold}/inputs", arrays))
        imputer_arrays = _select_prefix(f"{fold}/imputer", arrays)
        ensembles.append(
            FoldEnsemble(inputs, learners, ConditionalImputer(**imputer_arrays) if imputer_arrays else None)
        )
    return Stack(ensembles, arrays["coefficients"])


def _dump_pipeline(pipeline: PipelineClassifier) -> Arrays:
    """`pipeline` is JSON with the model family, the fitted steps and an SVM's Platt calibrator."""
    arrays = _add_prefix("classifier", dump_classifier(pipeline.model, pipeline.model_))
    platt = pipeline.calibrator_ and [pipeline.calibrator_.intercept, pipeline.calibrator_.slope]
    layout = {"model": pipeline.model, "steps": dump_state(pipeline.steps_, arrays), "platt": platt}
    return arrays | {"pipeline": encode_json(layout)}


def _load_pipeline(arrays: Arrays) -> PipelineClassifier:
    layout = decode_json(arrays["pipeline"])
    pipeline = PipelineClassifier([], layout["model"], {}, 0)
    pipeline.steps_ = load_state(layout["steps"], arrays)
    pipeline.model_ = load_classifier(layout["model"], _select_prefix("classifier", arrays))
    pipeline.calibrator_ = layout["platt"] and LogisticCalibrator(*layout["platt"])
    return pipeline


def _has_knn_imputer(fitted: Any) -> bool:
    steps = getattr(fitted, "steps_", [])
    nested = [value for step in steps for value in step.get_params().values()]
    return any(isinstance(step, KNNImputer) for step in [*steps, *nested])


def serialize_estimator(fitted: Any, sample: Sample, schema: Schema) -> tuple[bytes, dict[str, Any]]:
    """Return the content of the `.npz` file and its metadata fields, or raise `UnstorableError`."""
    if not isinstance(fitted, PipelineClassifier) and not hasattr(fitted, "stack_"):
        raise UnstorableError(get_stored_name(fitted, {}))
    arrays = _dump_pipeline(fitted) if isinstance(fitted, PipelineClassifier) else _dump_stack(fitted.stack_)
    check_rows = schema.draw_synthetic_rows(CHECK_ROW_COUNT)
    arrays["check_rows"] = TableEncoder.from_schema(schema).transform(check_rows).to_numpy()
    arrays["check_risks"] = fitted.predict_proba(check_rows)[:, 1]
    np.savez_compressed(buffer := io.BytesIO(), allow_pickle=False, **arrays)
    metadata = {
        "estimator": to_recipe(fitted),
        "holds_rows": _has_knn_imputer(fitted) or any(name.endswith("/rows") for name in arrays),
        "fit_hash": compute_digest(arrays["check_risks"].tobytes(), sample.key.encode()),
        "arrays_hash": compute_digest(buffer.getvalue()),
        "versions": get_package_versions(["riskbook", *FITTING_PACKAGES]),
    }
    return buffer.getvalue(), metadata


def decode_rows(matrix: np.ndarray, schema: Schema) -> pd.DataFrame:
    """Return a stored matrix of numbers and level codes as a table with the dtypes of `schema`."""
    dtypes = {name: column.dtype for name, column in schema.predictors.items()}
    return TableEncoder.from_schema(schema).inverse_transform(matrix).astype(dtypes)


def read_arrays(content: bytes, file_name: str) -> Arrays:
    with suppress(ValueError, BadZipFile), np.load(io.BytesIO(content), allow_pickle=False) as file:
        if {"check_rows", "check_risks"} <= set(file):
            return dict(file)
    raise UserError(f"{file_name} does not match the model's JSON file.", "Restore both files.")


def build_and_verify_model(
    build_model: Callable[[], Any],
    X: pd.DataFrame,
    expected_risks: ArrayLike,
    package_versions: dict[str, str],
    fix: str = "",
) -> Any:
    """Return `build_model()` if it gives `expected_risks` for `X`. Otherwise raise a `UserError` that suggests `fix`."""
    with warnings.catch_warnings(action="ignore"):
        try:
            difference = np.abs((model := build_model()).predict_proba(X)[:, 1] - expected_risks).max()
            if difference <= RISK_TOLERANCE:
                return model
            cause = f"Here, the model's risks differ from the stored ones by up to {difference:.2g}"
        except UserError, MemoryError:
            raise
        except Exception as error:  # another library version can raise any exception, and the fix is the same
            cause = f"The model cannot be loaded here ({type(error).__name__})"
    pins = " ".join(f"{package}=={version}" for package, version in package_versions.items())
    raise UserError(
        f"{cause}, so nothing was scored.",
        fix or f"Run the study again for a new model, or use the versions that made it:\n    {pins}",
    )


def deserialize_estimator(content: bytes, metadata: Any) -> Any:
    """Return the fitted estimator in the `.npz` `content`, once it has reproduced its check risks."""
    arrays = read_arrays(content, metadata.arrays_file)
    load = _load_pipeline if "pipeline" in arrays else _load_stack
    check_rows = decode_rows(arrays["check_rows"], metadata.development)
    return build_and_verify_model(lambda: load(arrays), check_rows, arrays["check_risks"], metadata.versions)
