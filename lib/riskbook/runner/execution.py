"""Executing one notebook with papermill."""

import json
import logging
import os
import re
from pathlib import Path
from typing import Any

import jupytext
import nbformat
import papermill
from jupyter_client.manager import KernelManager
from nbclient.exceptions import DeadKernelError
from rich.text import Text

from riskbook.errors import UserError
from riskbook.files import write_file_atomically
from riskbook.runner.notebook import CONTEXT_PARAMETER, INJECTED_TAG, KERNEL_SPEC, RELATIVE_RUN_DIRECTORY, Notebook
from riskbook.runner.redaction import serialize_redacted
from riskbook.runner.run_directory import RunDirectory

logging.getLogger("papermill").addHandler(logging.NullHandler())


def execute_notebook(
    notebook: Notebook, parameters: dict[str, Any], kernel: KernelManager, staging: RunDirectory, log_path: Path
) -> None:
    """Execute `notebook` with `parameters`, and write the complete result and its redacted copy to `staging`."""
    log_path.parent.mkdir(parents=True, exist_ok=True)
    with log_path.open("w", encoding="utf-8") as log:
        try:
            executed = papermill.execute_notebook(
                jupytext.reads(notebook.render_source(out=repr(RELATIVE_RUN_DIRECTORY)), "py:percent"),
                None,
                parameters,
                kernel_name="python3",
                language="python",
                progress_bar=False,
                request_save_on_cell_execute=False,
                km=kernel,
            )
        except papermill.PapermillExecutionError as error:
            log.write(Text.from_ansi("\n".join(error.traceback)).plain)
            raise _convert_cell_error(error, notebook, log_path) from None
        except DeadKernelError:
            raise UserError(
                f"Notebook {notebook.name} was killed, perhaps for lack of memory.",
                "Finished fits are kept; run again, with a smaller --jobs if it recurs.",
            ) from None
        _normalize_notebook(executed)
        outputs = (output for cell in executed.cells for output in cell.get("outputs", []))
        log.writelines(output.text for output in outputs if output.get("name") == "stderr")
    content = nbformat.writes(executed).encode()
    write_file_atomically(staging.get_executed_path(notebook.name), content, private=True)
    write_file_atomically(
        staging.root / "notebooks" / f"{notebook.name}.ipynb", serialize_redacted(json.loads(content))
    )


def _convert_cell_error(error: papermill.PapermillExecutionError, notebook: Notebook, log_path: Path) -> Exception:
    """Return the exception that the command reports for an `error` raised in a cell of `notebook`."""
    if error.ename == UserError.__name__:
        return UserError(error.evalue)
    if error.ename == OSError.__name__ and (match := re.match(r"\[Errno (\d+)]", error.evalue)):
        return OSError(int(match[1]), f"{os.strerror(int(match[1]))}, in notebook {notebook.name}")
    if error.ename in ("ImportError", "ModuleNotFoundError") and "'riskbook" in error.evalue:
        return UserError(
            f"{notebook.path} imports a name that this riskbook does not have: {error.evalue.partition(' (')[0]}.",
            "If it is a copy from an earlier release and you do not need its edits, delete it and its .ipynb.",
            f"Otherwise move both files away, run `riskbook edit STUDY {notebook.number}`, and reapply your edits.",
            f"Put its parameters ({', '.join(notebook.parameter_overrides)}) under `settings` in the study file."
            if notebook.parameter_overrides
            else "",
        )
    # The source has no injected cell, so that one is not counted.
    is_after_injection = not notebook.parameters or error.exec_count > 1
    return UserError(
        f"Notebook {notebook.name} failed in cell {error.exec_count - is_after_injection}: {error.ename}: {error.evalue}",
        f"\nEarlier results are kept. The traceback is in {log_path}",
    )


def _normalize_notebook(executed: nbformat.NotebookNode) -> None:
    """Remove local paths, timings and widget state from the metadata and from the injected parameters.

    The injected cell becomes a raw cell. As code, it would override what a reader types in the parameters cell.
    """
    executed.metadata = {
        "kernelspec": KERNEL_SPEC,
        "language_info": executed.metadata.get("language_info", {"name": "python"}),
    }
    for index, cell in enumerate(executed.cells):
        tags = cell.metadata.get("tags")
        if tags and INJECTED_TAG in tags:
            # CONTEXT_PARAMETER is last, and spans several lines if papermill has formatted it with black.
            executed.cells[index] = nbformat.v4.new_raw_cell(cell.source.partition(f"\n{CONTEXT_PARAMETER} = ")[0])
        executed.cells[index].update(id=f"cell-{index}", metadata={"tags": tags} if tags else {})
