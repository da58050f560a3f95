import shutil

import jupytext
import pytest

from riskbook.cli.edit import copy_notebook
from riskbook.config.study import load_study
from riskbook.errors import UserError
from riskbook.resources import get_resource_directory
from riskbook.runner.book import Book
from riskbook.runner.plan import Plan
from riskbook.runner.run_directory import RunDirectory


@pytest.fixture
def study(tmp_path, fixture_book):
    shutil.copy(get_resource_directory("data") / "alnm.yaml", tmp_path / "mine.yaml")
    (tmp_path / "notebooks").mkdir()
    return tmp_path / "mine.yaml"


def build_plan(study):
    return Plan(load_study(study), RunDirectory(study.parent / "out"), {})


def test_copy_has_a_paired_notebook_and_the_original_digest(study):
    copy_notebook(study, "sums")
    copy, paired = (
        build_plan(study).book.find_notebook("02"),
        jupytext.read(study.parent / "notebooks" / "02_sums.ipynb"),
    )
    assert copy.path.parent == study.parent / "notebooks" and len(list(copy.path.parent.glob("[0-9]*"))) == 2
    assert copy.digest == Book().find_notebook("02").digest and build_plan(study).list_notices() == []
    assert paired.metadata.jupytext.formats == "ipynb,py:percent" and 'study = "mine.yaml"' in paired.cells[1].source


def test_existing_copy_is_not_overwritten(study):
    (study.parent / "notebooks" / "03_claims.ipynb").write_text("mine")
    copy_notebook(study, "2")
    for number, message in [("02", "already beside"), ("03", "exists already"), ("99", "no notebook")]:
        with pytest.raises(UserError, match=message):
            copy_notebook(study, number)
    with pytest.raises(UserError, match="built-in study"):
        copy_notebook("alnm", "02")


def test_changed_original_and_replaced_chapter_are_reported(study, tmp_path, monkeypatch):
    built_in = shutil.copytree(get_resource_directory("notebooks"), tmp_path / "ours")
    monkeypatch.setattr("riskbook.runner.book.get_resource_directory", lambda name: built_in)
    copy_notebook(study, "02")
    for path in (built_in / "02_sums.py", built_in / "01_data.py"):
        path.write_text(path.read_text() + "# A correction.\n")
    (tmp_path / "notebooks" / "03_mine.py").write_text("x = 1\n")
    changed, displaced = build_plan(study).list_notices()
    assert "original of your 02_sums has changed" in changed and "03_mine replaces 03_claims" in displaced
