import ast
import re
from importlib import import_module
from pathlib import Path

import jupytext
import pytest

from riskbook.config.settings import Settings
from riskbook.runner.book import Book
from riskbook.runner.notebook import read_notebook

NOTEBOOK_DIRECTORY = Path(__file__).parents[1] / "notebooks"
SOURCES = sorted(NOTEBOOK_DIRECTORY.glob("*.py")) + sorted(NOTEBOOK_DIRECTORY.glob("[!.]*/*.py"))
parametrize_notebooks = pytest.mark.parametrize("path", SOURCES, ids=lambda path: path.stem)


def read_cells(path):
    return [(cell.cell_type, cell.source, cell.metadata.get("tags", [])) for cell in jupytext.read(path).cells]


def test_every_notebook_has_paired_script():
    paired_paths = [*NOTEBOOK_DIRECTORY.glob("*.ipynb"), *NOTEBOOK_DIRECTORY.glob("[!.]*/*.ipynb")]
    assert {path.with_suffix(".py") for path in paired_paths} == set(SOURCES) != set()


@parametrize_notebooks
def test_paired_files_match_and_have_no_outputs(path):
    assert read_cells(path) == read_cells(path.with_suffix(".ipynb")), "run `make notebooks`"
    assert not any(cell.get("outputs") for cell in jupytext.read(path.with_suffix(".ipynb")).cells)


@parametrize_notebooks
def test_parameters_are_settings_that_default_to_none(path):
    parameters = read_notebook(path).parameters
    assert sum("parameters" in tags for *_, tags in read_cells(path)) == 1
    assert set(parameters) - set(Settings.model_fields) <= {"study", "out"}
    assert set(parameters.values()) == {"None"}
    # A reassigned parameter would be read as an override when the notebook is run again.
    assigned = [
        node.id
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(getattr(node, "ctx", None), ast.Store) and isinstance(node, ast.Name)
    ]
    assert all(assigned.count(name) == 1 for name in parameters)


@parametrize_notebooks
def test_links_resolve_to_notebooks_and_cli_is_not_imported(path):
    source = path.read_text()
    book = Book("compendium" if path.parent == NOTEBOOK_DIRECTORY else path.parent.name)
    assert set(re.findall(r"\]\((\w+)\.ipynb\)", source)) <= {notebook.name for notebook in book.notebooks}
    assert "riskbook.cli" not in source


def test_notebooks_import_only_public_names_from_at_most_eight_modules():
    imports = {tuple(name.split(":")) for path in SOURCES for name in read_notebook(path).imports}
    assert len({module for module, _ in imports}) <= 8
    assert [
        (module, name) for module, name in imports if name not in getattr(import_module(module), "__all__", ())
    ] == []
