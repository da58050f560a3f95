"""`riskbook edit`: copy one notebook beside a study file, where it replaces the built-in one."""

import json

import jupytext

from riskbook.cli.new_files import format_shell_command, require_new_paths, write_new_files
from riskbook.config.study import load_study
from riskbook.errors import UserError
from riskbook.resources import get_resource_directory
from riskbook.runner.copies import record_origin
from riskbook.runner.notebook import KERNEL_SPEC
from riskbook.runner.subjects import get_user_notebook_directory, load_book

HEADER = {
    "jupytext": {
        "cell_metadata_filter": "tags,-all",
        "formats": "ipynb,py:percent",
        "notebook_metadata_filter": "-jupytext.text_representation",
    },
    "kernelspec": KERNEL_SPEC,
}


def copy_notebook(study_name: str, query: str, book_name: str | None = None) -> None:
    study = load_study(study_name, book_name)
    if study.path.parent == get_resource_directory("data"):
        raise UserError(
            f"'{study.name}' is a built-in study.",
            f"Copy {study.path} into a directory of your own, and give that copy.",
        )
    book, directory = load_book(study), get_user_notebook_directory(study)
    original = book.find_notebook(query)
    if original.path.parent == directory:
        raise UserError(
            f"{original.path} is already beside the study file, and yours to edit.",
            "For a fresh copy, first move it and its .ipynb away.",
        )
    notebook = jupytext.reads(
        original.render_source(study=json.dumps(study.path.name, ensure_ascii=False)), "py:percent"
    )
    notebook.metadata = HEADER
    script, paired = directory / f"{original.name}.py", directory / f"{original.name}.ipynb"
    require_new_paths([script, paired], "Move it away.")
    # The script last, since jupytext refuses a pair whose .ipynb is the newer.
    write_new_files({paired: jupytext.writes(notebook, "ipynb"), script: jupytext.writes(notebook, "py:percent")})
    record_origin(script, original)
    next_command = format_shell_command("run", study.path) + (f" --book {book_name}" if book_name else "")
    print(f"Wrote {script}. Edit it, or open {paired.name} in JupyterLab.\nThen: {next_command}")
