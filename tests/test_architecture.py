import ast
import re
import shutil
import subprocess
import sys
import tarfile
import tomllib
import zipfile
from graphlib import TopologicalSorter
from importlib.metadata import packages_distributions
from pathlib import Path

import pandas as pd
import pytest

from riskbook.runner.book import Book

ROOT = Path(__file__).parents[1]
LIBRARY = ROOT / "lib" / "riskbook"
# Lowest first. A package imports only from those before it, and from the modules at the top of the library.
LAYERS = [
    *("formula", "config", "io", "cohort", "checks", "datasets", "metrics", "compute", "models", "plotting"),
    *("model_selection", "runner", "reporting", "replication", "cli", "presenting"),
]
DOCUMENTED_ALIASES = {"riskbook", "riskbook.__main__", "riskbook.cohort.simulate"}


def list_imported_modules(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield from (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


@pytest.fixture(scope="module")
def import_graph():
    paths = {
        ".".join(path.relative_to(LIBRARY.parent).with_suffix("").parts).removesuffix(".__init__"): path
        for path in LIBRARY.rglob("*.py")
    }
    # A package's `__init__` loads its exports on first use, so it closes no cycle.
    modules = {name for name, path in paths.items() if path.stem != "__init__"} - DOCUMENTED_ALIASES
    return {name: modules & set(list_imported_modules(paths[name])) for name in modules}


def get_layer_index(module):
    package = module.split(".")[1]
    return LAYERS.index(package) if package in LAYERS else -1


def test_packages_import_only_lower_layers(import_graph):
    assert {path.parent.name for path in LIBRARY.glob("*/__init__.py")} == set(LAYERS)
    edges = [(module, imported) for module, imports in import_graph.items() for imported in imports]
    assert [edge for edge in edges if get_layer_index(edge[1]) > get_layer_index(edge[0])] == []


def test_modules_have_no_import_cycle(import_graph):
    assert len(list(TopologicalSorter(import_graph).static_order())) == len(import_graph)


def test_only_the_compendium_imports_replication():
    paths = [*ROOT.glob("notebooks/*/*.py"), *(LIBRARY / "cli").glob("*.py")]
    assert not [module for path in paths for module in list_imported_modules(path) if "riskbook.replication" in module]


def test_the_library_names_no_chapter_heading_or_claim():
    source = "".join(path.read_text() for path in LIBRARY.rglob("*.py"))
    source = re.sub(r'Item\(\s*"\d+"', "", source)  # TRIPOD+AI's own numbers
    assert not re.findall(r"""(?i)(?:chapter|notebook)s? \d+|["'][01]\d(?:_\w+)?["']|Sadek|Gürfidan""", source)
    notebooks = [
        *Book().notebooks,
        *Book("model").notebooks,
        *Book("validation").notebooks,
        *Book("synthesis").notebooks,
    ]
    headings = [heading for one in notebooks for heading in re.findall(r"^# ##? (.+)$", one.render_source(), re.M)]
    claims = pd.read_csv(ROOT / "tests/books/snapshot/compendium/claims.csv")["claim"]
    phrases = [phrase for phrase in (*headings, *claims) if len(phrase.split()) > 3]
    assert len(phrases) > 30 and not [name for name in (*phrases, *(one.name for one in notebooks)) if name in source]


def test_every_package_that_is_imported_is_declared():
    def normalize_name(name):
        return re.split(r"[^\w.-]", name)[0].lower().replace("_", "-")

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [name for extra, names in project["optional-dependencies"].items() if extra != "test" for name in names]
    declared, makers = set(map(normalize_name, [*project["dependencies"], *extras])), packages_distributions()
    source = "".join(path.read_text() for folder in ("lib", "notebooks") for path in (ROOT / folder).rglob("*.py"))
    imported = set(re.findall(r"^ *(?:from (\w+)[\w.]* import |import (\w+)[\w.]*(?:$| as ))", source, re.M))
    for module in {first or second for first, second in imported} - sys.stdlib_module_names - {"riskbook"}:
        assert declared & set(map(normalize_name, makers.get(module, [module]))), module


def test_a_run_with_nothing_to_do_imports_nothing_heavy():
    code = "import sys, riskbook.cli.main, riskbook.cli.run, riskbook.cli.status; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "pandas", "sklearn", "torch", "papermill"} & set(loaded)


def test_scoring_with_an_equation_imports_no_fitting_library():
    code = "import sys, riskbook.cli.predict; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"sklearn", "scipy.stats", "scipy.special", "matplotlib", "statsmodels"} & set(loaded)


def test_archives_hold_the_notebooks_and_no_patient_data(tmp_path):
    for name in ("lib", "notebooks", "data"):
        shutil.copytree(ROOT / name, tmp_path / name)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    for name in (
        "data/secret.csv",
        "data/secret.yaml",
        "data/public/secret.csv",
        "notebooks/secret.xlsx",
        "notebooks/secret",
        "notebooks/validation/secret.csv",
        "outputs/a/private/secret.pkl",
        "secret.csv",
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("rows")
    build = [sys.executable, "-m", "build", "--no-isolation", "--sdist", "--wheel"]
    subprocess.run(build, cwd=tmp_path, check=True, capture_output=True)
    with (
        zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))) as wheel,
        tarfile.open(next(tmp_path.glob("dist/*.gz"))) as sdist,
    ):
        for names in (wheel.namelist(), sdist.getnames()):
            assert not [name for name in names if "secret" in name]
            for needed in (
                "notebooks/09_conformal.py",
                "notebooks/book.yaml",
                "validation/book.yaml",
                "validation/01_case_mix.py",
                "model/02_model.py",
                "templates/calculator.js",
                "data/alnm.yaml",
                "data/published.yaml",
                "data/public/heart_four_centres.yaml",
                "synthesis/02_claims.py",
                "templates/paper.css",
            ):
                assert any(name.endswith(needed) for name in names), needed
        assert all(name.startswith("riskbook") for name in wheel.namelist())
