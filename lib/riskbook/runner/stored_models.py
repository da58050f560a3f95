"""Loading a run's stored model, and the warnings that accompany its predictions."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from riskbook.config.study import load_study
from riskbook.errors import UserError
from riskbook.files import read_json
from riskbook.models.equation import read_equation
from riskbook.models.loading import load_model
from riskbook.models.stored_model import StoredModel
from riskbook.runner.plan import Plan
from riskbook.runner.run_directory import CacheMetadata, RunDirectory
from riskbook.runner.subjects import PRIMARY_MODEL, find_model_file

SIMULATED = "model fitted to simulated data"
SMOKE = "model from a smoke run"
STALE = "model is stale"


def load_run_model(root: Path, name: str = PRIMARY_MODEL) -> StoredModel:
    """Load the model `name` from `root`, with the budget and development row hashes that its run recorded."""
    path, run_directory = find_model_file(root, name), RunDirectory(root)
    if path.name != f"{name}.json":
        return StoredModel.from_equation(read_equation(path))
    model = load_model(path.parent, name)
    if model.description.budget is None and (metadata := _find_producer_metadata(run_directory, name)):
        model = model.replace_metadata(budget=metadata["inputs"]["settings"].get("budget"))
    with suppress(OSError, ValueError):
        rows = np.frombuffer(run_directory.get_fingerprints_path(model.description.fit_hash).read_bytes(), "<u8")
        model = replace(model, development_rows=rows)
    return model


def _find_producer_metadata(run_directory: RunDirectory, name: str) -> CacheMetadata | None:
    metadata_records = filter(None, map(read_json, sorted(run_directory.private.glob("stamps/*.json"))))
    return next((metadata for metadata in metadata_records if f"private/model/{name}.json" in metadata["files"]), None)


def list_model_warnings(root: Path, model: StoredModel) -> dict[str, str]:
    """Map the per-row note of each applicable warning to its full sentence."""
    description, warnings = model.description, {}
    if description.simulated:
        warnings[SIMULATED] = "The model was fitted to simulated data, and every development figure here is simulated."
    if description.budget == "smoke":
        warnings[SMOKE] = "The model is from a smoke run, which only exercises the code. Its risks are not results."
    if reasons := _list_model_stale_reasons(RunDirectory(root.resolve()), description.name):
        warnings[STALE] = f"The model is stale: {reasons[0]}. Run the study again for one that matches it."
    return warnings


def _list_model_stale_reasons(run_directory: RunDirectory, name: str) -> list[str]:
    """Return the user's changes since the model was fitted. Upgrades are ignored, as each load verifies the risks."""
    study_path, metadata = run_directory.find_study_path(), _find_producer_metadata(run_directory, name)
    if study_path is None or metadata is None or not study_path.is_file():
        return []
    try:
        study = load_study(study_path, run_directory.book)
        if study.data and not study.data.is_file():
            return []
        plan = Plan(study, run_directory, run_directory.read_manifest()["overrides"])
        producer = plan.book.find_notebook(metadata["name"][:2])
        return [
            reason
            for notebook in (*plan.book.list_ancestors(producer), producer)
            for reason in plan.list_user_changes(notebook)
        ]
    except UserError:
        return ["its study has changed, and no longer runs"]
