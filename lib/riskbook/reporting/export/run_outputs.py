"""Publish the run-level files: paper.html, summary.json, the manuscript, submission/ and the workbook."""

import json
import platform
from pathlib import Path
from typing import Any

from riskbook.config.study import SIMULATION_NOTICE
from riskbook.files import (
    compute_digest,
    compute_source_digest,
    encode_json,
    get_package_versions,
    remove_partial_files,
)
from riskbook.runner.plan import Plan
from riskbook.runner.publishing import delete_files, list_run_outputs, publish_file, update_manifest
from riskbook.runner.run_directory import (
    MAX_MAIN_ITEMS,
    OPTIONAL_EXPORTS,
    PACKAGES,
    SUBMISSION_DIRECTORY,
    TABLES_WORKBOOK,
)
from riskbook.text import quote_names

SUMMARY_FORMAT = 1
SMOKE_WARNING = "The smoke budget only exercises the code. Its numbers are not results."


def publish_paper(plan: Plan) -> None:
    """Write the paper, its exports and the summary, unless they exist and their inputs are unchanged."""
    staleness, file_names = plan.compute_staleness(), list_run_outputs(plan.book)
    metadata_by_notebook = {
        notebook.name: plan.run_directory.read_metadata(notebook) for notebook in plan.book.notebooks
    }
    templates = [path.read_bytes() for path in sorted(Path(__file__).with_name("templates").iterdir())]
    fingerprint_inputs = [
        metadata_by_notebook,
        staleness,
        plan.study.title,
        plan.settings.budget,
        plan.book.digest,
        compute_source_digest("reporting/export"),
    ]
    fingerprint = compute_digest(json.dumps(fingerprint_inputs).encode(), *templates)
    if plan.run_directory.read_manifest().get("paper") != fingerprint or not all(
        (plan.run_directory.root / name).is_file() for name in (*file_names, *_list_optional_exports(plan))
    ):
        from riskbook.reporting.export.paper import render_paper

        fresh_metadata = [
            metadata for name, metadata in metadata_by_notebook.items() if metadata and not staleness[name]
        ]
        summary = _build_summary(plan, fresh_metadata, [name for name in metadata_by_notebook if staleness[name]])
        warnings = [
            *([SIMULATION_NOTICE] if plan.study.simulated else []),
            *([SMOKE_WARNING] if plan.settings.budget == "smoke" else []),
            *summary.get("warnings", []),
        ]
        update_manifest(plan, file_names, paper=None)
        publish_file(plan, "paper.html", render_paper(plan, staleness, warnings).encode())
        publish_file(plan, "summary.json", encode_json(summary))
        available_keys = {key for metadata in fresh_metadata for key in metadata["keys"]}
        if plan.book.outline.manuscript and not _publish_exports(plan, staleness, warnings, available_keys):
            return
    update_manifest(plan, [], paper=fingerprint)


def _publish_exports(
    plan: Plan, staleness: dict[str, list[str]], warnings: list[str], available_keys: set[str]
) -> bool:
    """Write the manuscript, submission/ and the workbook. Return False if any file raised PermissionError."""
    from riskbook.reporting.export.excel import build_tables_workbook
    from riskbook.reporting.export.exhibits import collect_exhibits
    from riskbook.reporting.export.manuscript_layout import ManuscriptLayout
    from riskbook.reporting.export.submission import render_submission

    assert plan.book.outline.manuscript
    exhibits, is_complete = collect_exhibits(plan, staleness), True
    omitted_chapters = sorted(name[:2] for name, reasons in staleness.items() if reasons)
    notices = list(warnings)
    if omitted_chapters:
        notices.append(f"Chapters {', '.join(omitted_chapters)} are missing or stale, and are left out.")
    layout = ManuscriptLayout(plan.book.outline.manuscript, exhibits, available_keys)
    files = render_submission(plan.study, layout, notices, plan.run_directory.root / "figures")
    files[TABLES_WORKBOOK] = build_tables_workbook(plan.study.title, plan.study.simulated, exhibits, notices)
    if layout.missing_keys and not omitted_chapters:
        print(
            f"No chapter gives {quote_names(layout.missing_keys)}. The manuscript has a placeholder for each.",
            flush=True,
        )
    if moved := [item.key for item in layout.supplementary_items if item.key in layout.user_keys]:
        print(
            f"The main text is limited to {MAX_MAIN_ITEMS} tables and figures, so the supplement has "
            f"{quote_names(moved)}.",
            flush=True,
        )
    remove_partial_files(plan.run_directory.root / SUBMISSION_DIRECTORY)
    for name in [*files, *sorted(_list_optional_exports(plan) - set(files))]:
        try:
            if name in files:
                publish_file(plan, name, files[name])
            else:
                delete_files(plan, [name])
                update_manifest(plan, [], released=[name])
        except PermissionError:  # on Windows, while Word or Excel has it open
            print(f"{name} is open or read-only, so it is out of date. Close it and rerun the command.", flush=True)
            is_complete = False
    return is_complete


def _list_optional_exports(plan: Plan) -> set[str]:
    """Return those of OPTIONAL_EXPORTS that the manifest lists."""
    return set(OPTIONAL_EXPORTS).intersection(plan.run_directory.read_manifest().get("files", []))


def _build_summary(plan: Plan, fresh_metadata: list[dict[str, Any]], stale_names: list[str]) -> dict[str, Any]:
    """Return the content of summary.json. Metrics come only from the up-to-date chapters in `fresh_metadata`."""
    summary: dict[str, Any] = {
        "format": SUMMARY_FORMAT,
        "book": plan.study.book,
        "title": plan.study.title,
        "simulated": plan.study.simulated,
        **dict.fromkeys(plan.book.outline.summary),
        "budget": plan.settings.budget,
    }
    for metadata in fresh_metadata:
        summary |= metadata["headline"]
    return summary | {
        "missing_or_stale": stale_names,
        "settings": {metadata["name"]: metadata["inputs"]["settings"] for metadata in fresh_metadata},
        "versions": {"python": platform.python_version(), **get_package_versions(PACKAGES)},
        "data_hash": plan.study.compute_data_hash(),
    }
