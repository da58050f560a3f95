"""The runner on the fixture book: parameters, kernel reuse, staleness, editing, failures and locks."""

import json
import os
import pickle
import re
import shutil
import subprocess
import sys
from pathlib import Path

import docx
import nbformat
import pytest
from filelock import FileLock

from riskbook.cli.edit import copy_notebook

pytestmark = pytest.mark.slow


class Project:
    """A directory with study.yaml and the run directory out/."""

    def __init__(self, directory, call_main):
        self.directory, self.call_main = directory, call_main
        self.study_path, self.out = directory / "study.yaml", directory / "out"

    def run_study(self, *options):
        return self.call_main("run", self.study_path, "--out", self.out, *options)

    def read_status(self):
        return self.call_main("status", self.out)

    def read_artifact(self, name):
        return pickle.loads((self.out / "private" / "products" / f"{name}.pkl").read_bytes())

    def read_paper(self):
        return (self.out / "paper.html").read_text()

    def read_manuscript(self):
        return "\n".join(paragraph.text for paragraph in docx.Document(self.out / "manuscript.docx").paragraphs)

    def edit_notebook(self, number, old, new):
        if not list(self.directory.glob(f"notebooks/{number}_*.py")):
            copy_notebook(self.study_path, number)
        [path] = self.directory.glob(f"notebooks/{number}_*.py")
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))


@pytest.fixture(scope="module")
def original(tmp_path_factory, fixture_book, write_study, call_main):
    project = Project(tmp_path_factory.mktemp("original"), call_main)
    write_study(project.directory, "study", 1, "title: A study\n")
    assert project.run_study("--jobs", 2).assert_success().executed_chapters == ["01", "02", "03"]
    return project


@pytest.fixture
def project(original, tmp_path, call_main):
    return Project(shutil.copytree(original.directory, tmp_path / "moved"), call_main)


def test_executed_notebook_shows_its_parameters_and_no_local_path(original, fixture_book):
    for path in (original.out / "notebooks/02_sums.ipynb", original.out / "private/executed/02_sums.ipynb"):
        nbformat.validate(notebook := nbformat.read(path, 4))
        [cell] = [cell for cell in notebook.cells if "injected-parameters" in cell.metadata.get("tags", [])]
        assert (cell.cell_type, cell.source) == ("raw", '# Parameters\nbudget = "smoke"\nalpha = 0.1')
        assert original.directory.name not in path.read_text() and str(fixture_book) not in path.read_text()


def test_built_in_chapters_reuse_the_kernel_and_workers_but_no_other_state(original):
    first, second, third = (original.read_artifact(f"kernel_0{number}") for number in (1, 2, 3))
    assert first["changes"] == ["variable", "display name", "rcParams", "figure", "warnings filter"]
    assert second["changes"] == third["changes"] == []
    assert first["pid"] == second["pid"] == third["pid"]
    assert second["children"] == third["children"] and len(second["children"]) >= 2


def test_second_run_executes_nothing_even_after_a_move(project, hash_published_files):
    before = hash_published_files(project.out)
    assert project.run_study("--jobs", 1).assert_success().executed_chapters == []
    assert hash_published_files(project.out) == before
    assert project.read_status().out.count(" fresh") == 3


def test_changed_setting_reruns_only_its_notebook_from_cached_fits(project):
    command = project.run_study("--only", "02", "--set", "alpha=0.05").assert_success()
    assert (command.executed_chapters, command.new_fit_count) == (["02"], 0)
    assert json.loads((project.out / "summary.json").read_text())["alpha"] == 0.05
    assert "alpha = 0.05" in (project.out / "notebooks/02_sums.ipynb").read_text()
    assert "This chapter is stale" in project.read_paper()
    assert re.search(r"03_claims +stale", project.read_status().out)
    assert project.run_study("--only", "02").executed_chapters == ["02"]  # the override did not persist
    assert "This chapter is stale" not in project.read_paper()


def test_edited_chapter_reruns_alone_from_cached_fits_and_a_missing_key_is_marked(project):
    project.edit_notebook("02", "Each scaled sum", "My own caption")
    command = project.run_study().assert_success()
    assert (command.executed_chapters, command.new_fit_count) == (["02"], 0)
    assert "My own caption" in project.read_paper()

    project.edit_notebook("02", 'key="results.sums"', 'key="mine"')
    assert "No chapter gives 'results.sums'" in project.run_study().assert_success().out
    assert "[No chapter gives “results.sums”.]" in project.read_manuscript()


MULTITHREADED_FIT = """
import numpy as np
from lightgbm import LGBMClassifier

from riskbook.compute.keys import Keyed


def fit_booster(data, seed):
    X = np.random.default_rng(seed).normal(size=(2000, 5))
    return LGBMClassifier(n_estimators=5, n_jobs=2, verbose=-1).fit(X, X[:, 0] > 0).n_features_in_


fit_booster(None, 0)
assert chapter.fit_store.run([Task(fit_booster, Keyed(), (seed,)) for seed in range(4)]) == [5] * 4
"""


def test_multithreaded_fit_in_an_edited_chapter_does_not_deadlock_and_its_kernel_is_discarded(project):
    project.edit_notebook("02", "sums = chapter.fit_store", f"{MULTITHREADED_FIT}sums = chapter.fit_store")
    arguments = ["run", project.study_path, "--out", project.out, "--jobs", "2", "--force"]
    subprocess.run([sys.executable, "-m", "riskbook", *arguments], check=True, timeout=300)
    first, second, third = (project.read_artifact(f"kernel_0{number}")["pid"] for number in (1, 2, 3))
    assert first == second != third


def test_independent_chapters_run_concurrently_and_a_failure_keeps_the_earlier_one(project, monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "2")
    monkeypatch.setattr("joblib.cpu_count", lambda: 2)
    (project.directory / "notebooks").mkdir()
    marker = f"from pathlib import Path\nmarker = Path({str(project.directory / 'marker')!r})\n"
    opening = 'from riskbook.presenting.opening import open_chapter\nchapter = open_chapter("20", globals())\n'
    wait = "import time\nfor _ in range(2000):\n    time.sleep(0.1 * (not marker.exists()))\nassert marker.exists()\n"
    (project.directory / "notebooks/20_waits.py").write_text(f'# %%\n{marker}{opening}{wait}chapter.say("Waited.")')
    (project.directory / "notebooks/21_fails.py").write_text(f"# %%\n{marker}marker.touch()\n1 / 0")
    command = project.run_study()
    assert "21_fails failed in cell 1: ZeroDivisionError" in command.err and "20" in command.executed_chapters
    assert "Waited." in project.read_paper()


def run_papermill(project, **parameters):
    """Execute the project's input.ipynb with the papermill command, and write 02.ipynb."""
    command = [sys.executable, "-m", "papermill", project.directory / "input.ipynb", project.directory / "02.ipynb"]
    for name, value in ({"study": project.study_path, "out": project.out} | parameters).items():
        command += ["-p", name, value]
    environment = os.environ | {"PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])}
    return subprocess.run(command, capture_output=True, text=True, env=environment, check=False)


def test_plain_papermill_reads_the_run_and_does_not_modify_it(project, hash_published_files):
    before = hash_published_files(project.out)
    shutil.copy(project.out / "notebooks/02_sums.ipynb", project.directory / "input.ipynb")
    assert run_papermill(project, alpha="0.05").returncode == 0
    executed = (project.directory / "02.ipynb").read_text()
    assert "target of 95%" in executed and "were computed for this one" not in executed
    assert (project.out / "private/scratch/tables/sums.csv").is_file()
    assert hash_published_files(project.out) == before and project.run_study().executed_chapters == []
    assert "Did you mean 'alpha'" in run_papermill(project, alhpa="0.05").stderr


def test_plain_papermill_without_a_stored_run_computes_the_dependencies(project, hash_published_files):
    expected = (project.out / "tables/sums.csv").read_text()
    shutil.rmtree(project.out)
    copy_notebook(project.study_path, "02")
    shutil.copy(project.directory / "notebooks/02_sums.ipynb", project.directory / "input.ipynb")
    assert run_papermill(project).returncode == 0
    assert "There is no stored run. Notebooks 01 were computed" in (project.directory / "02.ipynb").read_text()
    assert (project.out / "private/scratch/tables/sums.csv").read_text() == expected
    assert hash_published_files(project.out) == {}


def assert_single_error(project, hash_published_files, pattern):
    before = hash_published_files(project.out)
    command = project.run_study()
    assert command.code == 2 and re.search(pattern, command.err) and "Traceback (" not in command.err
    assert command.err.count("riskbook: ") == 1
    assert hash_published_files(project.out) == before


@pytest.mark.parametrize(
    ("old", "new", "pattern"),
    [
        ("predictors:", "predicters:", "Did you mean 'predictors'"),
        ("outcome: y", "outcome: result", "result"),
        ("budget: smoke", "budget: smoke, folds: 100", "100 folds need"),
    ],
)
def test_invalid_study_gives_one_error_and_keeps_earlier_results(project, hash_published_files, old, new, pattern):
    project.study_path.write_text(project.study_path.read_text().replace(old, new))
    assert_single_error(project, hash_published_files, pattern)


@pytest.mark.parametrize(
    ("old", "new", "pattern"),
    [
        ("range(40)", "1 / 0", "02_sums failed in cell 3: ZeroDivisionError"),
        ("settings.alpha", "settings.folds", "Add `folds = None`"),
        (
            "import pandas",
            "from riskbook.files import removed\nimport pandas",
            "does not have.*'removed'.*edit STUDY 02",
        ),
    ],
)
def test_invalid_chapter_gives_one_error_and_keeps_earlier_results(project, hash_published_files, old, new, pattern):
    project.edit_notebook("02", old, new)
    assert_single_error(project, hash_published_files, pattern)


def test_import_of_a_removed_module_names_the_parameters_to_migrate(project, hash_published_files):
    project.edit_notebook("02", "import pandas", "from riskbook.removed import Page\nimport pandas")
    project.edit_notebook("02", "alpha = None", "alpha = 0.2")
    assert_single_error(
        project, hash_published_files, r"does not have.*'riskbook.removed'.*\(alpha = 0.2\) under `settings`"
    )


def test_run_does_not_overwrite_unowned_files(project, tmp_path, call_main, hash_published_files):
    before = hash_published_files(project.out)
    assert "holds another study" in call_main("run", "alnm", "--out", project.out).err
    assert hash_published_files(project.out) == before
    (tmp_path / "paper.html").write_text("mine")
    assert "was not made by this run" in call_main("run", "alnm", "--out", tmp_path).err
    (project.out / "tables/mine.csv").write_text("mine")
    project.edit_notebook("02", 'table("sums"', 'table("mine"')
    assert "was not made by this run" in project.run_study().err
    assert (tmp_path / "paper.html").read_text() == (project.out / "tables/mine.csv").read_text() == "mine"


def test_locked_run_directory_is_reported(project):
    with FileLock(project.out / "private" / "lock"):
        assert "Another run is using" in project.run_study().err


@pytest.mark.skipif(os.name != "posix", reason="needs file modes")
def test_only_the_private_directory_has_restricted_permissions(original):
    assert (original.out / "private").stat().st_mode & 0o077 == 0
    assert (original.out / "tables/sums.csv").stat().st_mode == original.study_path.stat().st_mode


def test_truncated_files_are_regenerated(project, hash_published_files):
    before, workbook = hash_published_files(project.out / "tables"), (project.out / "tables.xlsx").read_bytes()
    for name in ("private/run.json", "private/stamps/02.json", "private/executed/03_claims.ipynb"):
        (project.out / name).write_bytes((project.out / name).read_bytes()[:200])
    assert "is damaged" in project.read_status().err
    assert (
        project.run_study().assert_success().executed_chapters == ["02", "03"]
        and hash_published_files(project.out / "tables") == before != {}
    )
    # The workbook's checksum was lost with the manifest, so it is backed up.
    assert [path.read_bytes() for path in project.out.glob("tables-edited-*.xlsx")] == [workbook]
    assert "stale" not in project.read_status().assert_success().out
