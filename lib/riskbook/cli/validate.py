"""`riskbook validate`: evaluate a model on an external cohort, and update it if needed."""

from collections.abc import Collection
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from riskbook.config.settings import resolve_settings
from riskbook.errors import UserError
from riskbook.files import read_json, write_json
from riskbook.reporting.export.run_outputs import publish_paper
from riskbook.runner.book import Book
from riskbook.runner.kernels import KernelPool
from riskbook.runner.plan import Plan
from riskbook.runner.publishing import delete_files, list_run_outputs, require_no_unowned_files, update_manifest
from riskbook.runner.run_directory import RunDirectory
from riskbook.runner.runner import Runner
from riskbook.runner.subjects import Validation

FORMAT_1_MANIFEST = "validation.json"


def run_validation(
    model_path: Path,
    data: Path,
    out: Path,
    name: str = "risk_model",
    options: dict[str, str] | None = None,
    accepted: Collection[str] = (),
) -> None:
    target = RunDirectory(out.resolve())
    subject = {"model": str(model_path.resolve()), "name": name, "data": str(data.resolve())}
    manifest = target.read_manifest() or _read_format_1_manifest(target)
    if out.is_file() or (manifest and not subject.items() <= manifest.get("validation", {}).items()):
        raise UserError(
            f"{out} is a file, or holds a run or another validation.", "Choose another directory with --out."
        )
    with KernelPool(Book(Validation.book).list_in_execution_order()) as kernels:
        plan = Plan(_build_validation(subject, options or {}, accepted), target, {})
        if manifest and not target.read_manifest():
            write_json(target.manifest_path, manifest | target.build_identity(plan.study))
        require_no_unowned_files(plan)
        Runner(plan, plan.book.list_in_execution_order(), kernels).run_notebooks(publish_paper)
    _remove_format_1_files(plan)

    from riskbook.number_format import format_estimate  # imports pandas, which would delay the kernel's start

    summary = read_json(target.root / "summary.json")
    auc = format_estimate(SimpleNamespace(**summary["performance"]["auc"]))
    print(*summary["warnings"], f"The AUC was {auc}.", f"Done. The paper is {out / 'paper.html'}", sep="\n")


def _build_validation(subject: dict[str, str], options: dict[str, str], accepted: Collection[str]) -> Validation:
    """Return the Validation, or raise UserError if the cohort is unsuitable. The kernel starts during these imports."""
    from riskbook.model_selection.external_validation import read_external_cohort
    from riskbook.model_selection.outcome_checks import check_outcome_definition
    from riskbook.runner.stored_models import list_model_warnings, load_run_model

    model = load_run_model(Path(subject["model"]), subject["name"])
    cohort = read_external_cohort(Path(subject["data"]), model, options, accepted)
    check_outcome_definition(model, cohort)
    study_keys = cohort.new.user_keys
    resolve_settings(study_keys.get("settings", {}))
    fields = {
        "options": options,
        "accepted": accepted,
        "table": cohort.new.study.data,
        "joined_files": cohort.new.study.joined_files,
        "title": study_keys.get("title") or f"External validation: {model.description.title}",
        "settings": study_keys.get("settings", {}),
        "reporting": cohort.new.study.reporting if "reporting" in study_keys else {},
        "cautions": [*list_model_warnings(Path(subject["model"]), model).values()],
    }
    return Validation.model_validate(subject | fields)


def _read_format_1_manifest(run_directory: RunDirectory) -> dict[str, Any]:
    """Convert the validation.json of a format 1 directory to a manifest. Return {} if there is none."""
    if not (legacy := read_json(run_directory.private / FORMAT_1_MANIFEST)):
        return {}
    model, name = legacy["model"]
    return {
        "validation": {"model": model, "name": name, "data": legacy["data"]},
        "files": legacy["files"],
        "overrides": {},
    }


def _remove_format_1_files(plan: Plan) -> None:
    """Delete the format 1 files that this run did not rewrite, in particular an outdated model."""
    run_directory = plan.run_directory
    current_files = {
        *list_run_outputs(plan.book),
        *(name for notebook in plan.book.notebooks for name in (run_directory.read_metadata(notebook) or {})["files"]),
    }
    if obsolete := set(_read_format_1_manifest(run_directory).get("files", [])) - current_files:
        delete_files(plan, obsolete)
        update_manifest(plan, [], released=obsolete)
    (run_directory.private / FORMAT_1_MANIFEST).unlink(missing_ok=True)
