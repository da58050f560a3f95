"""The inputs that determine a notebook's results, and their comparison with the cache metadata."""

from functools import cache
from typing import Any

from riskbook.compute.tabpfn_checkpoints import find_checkpoint
from riskbook.config.settings import Settings
from riskbook.files import compute_digest, compute_source_digest, get_package_versions
from riskbook.runner.notebook import BOOK, STUDY, Notebook
from riskbook.runner.run_directory import PACKAGES, RunDirectory


def list_stale_reasons(run_directory: RunDirectory, notebook: Notebook, inputs: dict[str, Any]) -> list[str]:
    """Return the reasons that the stored results of `notebook` do not match `inputs`; empty if they do."""
    metadata = run_directory.read_metadata(notebook)
    if metadata is None:
        return ["it has not been run"]
    causes = {"library": "the library changed", "versions": "a package changed", "source": "the notebook changed"}
    reasons = [cause for part, cause in causes.items() if metadata["inputs"][part] != inputs[part]]
    missing = [f"{name} is missing" for name in metadata["files"] if not (run_directory.root / name).is_file()][:1]
    if not missing and run_directory.read_executed_notebook(notebook) is None:
        missing = ["its executed notebook is damaged"]
    return reasons + list_changed_inputs(metadata["inputs"], inputs) + missing


def list_changed_inputs(previous: dict[str, Any], inputs: dict[str, Any]) -> list[str]:
    settings = [
        f"{name} was {previous['settings'][name]} and is now {value}"
        for name, value in inputs["settings"].items()
        if previous["settings"].get(name, value) != value
    ]
    causes = {STUDY: "the study file or its data changed", BOOK: "a heading or a key changed"}
    return settings + [
        causes.get(name, f"its input '{name}' changed")
        for name, content in inputs["products"].items()
        if content and previous["products"].get(name) != content
    ]


@cache
def _hash_library() -> str:
    return compute_source_digest(".")


def get_declared_settings(notebook: Notebook, settings: Settings) -> dict[str, Any]:
    """Return the settings that `notebook` declares. `tabpfn_weights` is the checkpoint's identity, never a path."""
    values = settings.model_dump(mode="json")
    declared = {name: values[name] for name in notebook.declared}
    if "tabpfn_weights" in declared:
        declared["tabpfn_weights"] = (
            find_checkpoint(settings.tabpfn_weights).identity if "tabpfn" in settings.models else "not requested"
        )
    return declared


def collect_inputs(notebook: Notebook, settings: Settings, products: dict[str, str]) -> dict[str, Any]:
    """Return all inputs that determine the results of `notebook`. `products` maps artifact names to content hashes."""
    return {
        "source": notebook.digest,
        "library": _hash_library(),
        "versions": get_package_versions(PACKAGES),
        "settings": get_declared_settings(notebook, settings),
        "products": {name: products.get(name) for name in sorted(notebook.reads)},
    }


def hash_artifacts(run_directory: RunDirectory, notebook: Notebook) -> dict[str, str]:
    """Return the content hash of each artifact that `notebook` has written to `run_directory`."""
    paths = {name: run_directory.get_artifact_path(name) for name in sorted(notebook.keeps)}
    return {name: compute_digest(path.read_bytes()) for name, path in paths.items() if path.is_file()}
