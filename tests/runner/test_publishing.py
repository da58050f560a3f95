"""Redaction, backups and name conflicts. Chapters are staged in-process; only the last test starts a kernel."""

import json
import linecache
import os
import shutil
import tempfile
import zipfile
from pathlib import Path

import docx
import jupytext
import nbformat
import pandas as pd
import pytest
from matplotlib.figure import Figure

from riskbook.cli.run import run_study
from riskbook.config.study import load_study
from riskbook.errors import UserError
from riskbook.files import read_json, write_file_atomically, write_json
from riskbook.reporting.chapter import Chapter
from riskbook.reporting.export.run_outputs import publish_paper
from riskbook.resources import get_resource_directory
from riskbook.runner.plan import Plan
from riskbook.runner.publishing import (
    publish_chapter,
    remove_deleted_chapters,
    require_no_unowned_files,
    restore_executed_notebooks,
)
from riskbook.runner.redaction import serialize_redacted
from riskbook.runner.run_directory import RunDirectory

SECRET = "PATIENT-4711"
FILES_WITH_USER_TEXT = ["manuscript.docx", "notebooks/20_mine.ipynb", "paper.html", "submission/manuscript.docx"]


class Project:
    """A study of the model book, with user notebooks and a run directory."""

    def __init__(self, directory):
        self.study_path = Path(shutil.copy(get_resource_directory("data") / "alnm.yaml", directory / "study.yaml"))
        self.notebook_directory, self.root = directory / "notebooks" / "model", directory / "out"
        self.notebook_directory.mkdir(parents=True)

    def make_plan(self):
        return Plan(load_study(self.study_path, "model"), RunDirectory(self.root), {"budget": "smoke"})

    def write_notebook(self, name, source):
        (self.notebook_directory / f"{name}.py").write_text(f"# %%\n{source}\n")

    def run_chapter(self, number, source=None):
        """Execute `source`, by default the notebook's own, and publish the result as chapter `number`."""
        plan = self.make_plan()
        notebook, staging = plan.book.find_notebook(number), RunDirectory(Path(tempfile.mkdtemp(dir=self.root.parent)))
        plan.book.require_runnable(notebook)
        chapter = Chapter(plan.book, notebook, plan.study, plan.settings, None, staging, None, is_interactive=False)
        chapter.show = lambda data, metadata: cell.outputs.append(
            nbformat.v4.new_output("display_data", data, metadata=metadata)
        )
        namespace = {"chapter": chapter, "frame": pd.DataFrame({"row": [0]}), "plot": Figure((1, 1))}
        executed = jupytext.reads(f"# %%\n{source}" if source else notebook.render_source(), "py:percent")
        for cell in (cell for cell in executed.cells if cell.cell_type == "code"):
            linecache.cache["<cell>"] = (0, None, cell.source.splitlines(keepends=True), "<cell>")  # as IPython does
            exec(compile(cell.source, "<cell>", "exec"), namespace)
            cell.source = ""  # so that a search of the run directory finds only outputs
        content = nbformat.writes(executed)
        write_file_atomically(staging.get_executed_path(notebook.name), content.encode())
        write_file_atomically(
            staging.root / f"notebooks/{notebook.name}.ipynb", serialize_redacted(json.loads(content))
        )
        publish_chapter(plan, notebook, staging, {"inputs": plan.collect_notebook_inputs(notebook)})

    def drop_checksums(self):
        """Rewrite the manifest as the previous release left it."""
        folder = RunDirectory(self.root)
        checksums = {name: value for name, value in folder.read_manifest()["exports"].items() if name.endswith("x")}
        write_json(folder.manifest_path, folder.read_manifest() | {"exports": checksums, "paper": "previous release"})

    def find_files(self, text):
        """Return the relative paths of the files that contain `text`, also inside .docx and .xlsx archives."""
        matches = []
        for path in sorted(filter(Path.is_file, self.root.rglob("*"))):
            content = path.read_bytes()
            if zipfile.is_zipfile(path):
                with zipfile.ZipFile(path) as archive:
                    content = b"".join(map(archive.read, archive.namelist()))
            matches += [path.relative_to(self.root).as_posix()] * (text.encode() in content)
        return matches

    def find_public_files(self, text):
        return [name for name in self.find_files(text) if not name.startswith("private/")]


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


FILE_SOURCES = {
    "model/equation.yaml": 'chapter.share("equation.yaml", "ours")',
    "model/calculator.html": 'chapter.share("calculator.html", "ours")',
    "tables/equation.csv": 'chapter.table("equation", frame, "Ours.")',
    "figures/nomogram.png": 'chapter.figure("nomogram", plot, "Ours.")',
}


@pytest.mark.parametrize("name", FILE_SOURCES)
@pytest.mark.parametrize("is_written_again", [True, False])
def test_an_edited_file_is_backed_up_before_it_is_replaced_or_deleted(project, name, is_written_again, capsys):
    project.run_chapter("05", FILE_SOURCES[name])
    original = (path := project.root / name).read_bytes()
    path.write_text("user edit")
    project.run_chapter("05", FILE_SOURCES[name] if is_written_again else "pass")
    [backup] = path.parent.glob(f"{path.stem}-edited-*{path.suffix}")
    assert backup.read_text() == "user edit" and backup.name in capsys.readouterr().out
    assert path.read_bytes() == original if is_written_again else not path.exists()


def test_an_unedited_file_is_replaced_without_a_backup(project):
    for version in ("first", "second"):
        project.run_chapter("05", f'chapter.share("points.yaml", "{version}")')
        publish_paper(project.make_plan())
    assert [path.name for path in project.root.glob("model/*")] == ["points.yaml"]
    assert not [*project.root.glob("*-edited-*"), *project.root.glob("private/replaced")]


def test_an_edited_paper_is_backed_up_and_an_edited_backup_is_not_overwritten(project):
    for version in ("first", "second"):
        publish_paper(project.make_plan())
        (project.root / "paper.html").write_text("user edit")
        project.run_chapter("05", f'chapter.share("{version}.txt", "")')
        publish_paper(project.make_plan())
        if version == "first":
            next(project.root.glob("paper-edited-*")).write_text("further edit")
    assert {path.read_text() for path in project.root.glob("paper-edited-*")} == {"user edit", "further edit"}


@pytest.mark.parametrize(("delay_seconds", "pattern"), [(60, "model/*-edited-*"), (0, "private/replaced/model/*")])
def test_a_file_without_a_checksum_is_backed_up(project, delay_seconds, pattern, capsys):
    project.run_chapter("05", FILE_SOURCES["model/equation.yaml"])
    project.drop_checksums()
    (path := project.root / "model/equation.yaml").write_text("user edit")
    os.utime(path, (mtime := (project.root / "private/stamps/05.json").stat().st_mtime + delay_seconds, mtime))
    project.run_chapter("05", FILE_SOURCES["model/equation.yaml"])
    [backup] = project.root.glob(pattern)
    assert backup.read_text() == "user edit" and backup.name in capsys.readouterr().out


def test_a_deleted_chapter_is_unpublished_and_its_edited_file_is_backed_up(project):
    project.write_notebook("20_mine", 'chapter.table("mine", frame, "Mine.")\nchapter.share("mine.txt", "text")')
    project.run_chapter("20")
    (project.root / "model/mine.txt").write_text("user edit")
    (project.notebook_directory / "20_mine.py").unlink()
    assert remove_deleted_chapters(project.make_plan())
    assert [path.read_text() for path in project.root.glob("[mnt]*/*")] == ["user edit"]


@pytest.mark.parametrize("has_private_copy", [True, False])
def test_outputs_that_an_earlier_release_published_are_redacted_without_rerunning(project, has_private_copy):
    project.write_notebook("20_mine", 'chapter.say("A finding.")')
    project.run_chapter("20")
    publish_paper(project.make_plan())
    executed = read_json(complete_path := project.root / "private/executed/20_mine.ipynb")
    executed["cells"][0]["outputs"].append({"output_type": "stream", "name": "stdout", "text": SECRET})
    for path in (complete_path, project.root / "notebooks/20_mine.ipynb", project.root / "paper.html"):
        write_json(path, executed)
    if not has_private_copy:
        complete_path.unlink()
        stamp = read_json(metadata_path := project.root / "private/stamps/20.json")
        write_json(metadata_path, stamp | {"files": [name for name in stamp["files"] if "executed" not in name]})
    project.drop_checksums()
    assert restore_executed_notebooks(project.make_plan()) and not restore_executed_notebooks(project.make_plan())
    publish_paper(project.make_plan())
    assert project.find_public_files(SECRET) == []
    assert any(name.endswith(".ipynb") for name in project.find_files(SECRET))
    assert project.find_public_files("A finding.") == FILES_WITH_USER_TEXT


def test_a_staged_file_that_chapter_did_not_write_stays_private(project):
    source = f'chapter.table("mine", frame, "Mine.")\n(chapter.root / "tables/rows.csv").write_text("{SECRET}")'
    project.run_chapter("05", source)
    assert project.find_files(SECRET) == ["private/withheld/tables/rows.csv"]


@pytest.mark.parametrize("order", [("03", "20"), ("20", "03")])
@pytest.mark.parametrize("expression", ['"roc"', '"ROC"', '"r" + "oc"', '"roc.v2"'])
def test_a_user_figure_never_replaces_a_built_in_one(project, order, expression):
    project.write_notebook("20_mine", f'plot.set_facecolor("red")\nchapter.figure({expression}, plot, "Mine.")')
    for number in order:
        project.run_chapter(number, 'chapter.figure("roc", plot, "Ours.")' if number == "03" else None)
    ours, mine = (read_json(project.root / f"private/stamps/{number}.json") for number in ("03", "20"))
    assert "figures/roc.png" in ours["files"] and "figures/roc.png" not in map(str.casefold, mine["files"])
    assert len({path.read_bytes() for path in project.root.glob("figures/*.png")}) == 2
    assert (
        "figure roc" not in mine["keys"] and project.make_plan().book.key_locations["figure roc"].notebook[:2] == "03"
    )


def test_conflicting_tables_files_and_summary_keys_get_the_chapter_number(project):
    source = """
chapter.table("performance", frame, "First.")
chapter.table("performance", frame, "Second.")
chapter.share("equation.yaml", "mine")
chapter.private_table("mine", frame)
chapter.headline(rows=1, simulated=False, mine=2)
"""
    project.write_notebook("20_mine", source)
    project.write_notebook("19_other", 'chapter.private_table("mine", frame)')
    project.run_chapter("20")
    stamp = read_json(project.root / "private/stamps/20.json")
    expected = {"tables/performance_20.csv", "tables/performance_20_20.csv", "model/equation_20.yaml"}
    assert expected | {"private/tables/mine_20.csv"} <= set(stamp["files"])
    assert stamp["headline"] == {"rows_20": 1, "simulated_20": False, "mine": 2}
    assert any("'equation.yaml' as 'equation_20.yaml'" in notice for notice in stamp["notices"])


def test_a_figure_that_is_moved_to_another_chapter_keeps_its_name(project):
    project.run_chapter("03", source := 'chapter.figure("roc", plot, "Moved.")')
    project.write_notebook("03_validation", "pass")
    project.write_notebook("20_mine", f'plot.set_facecolor("red")\n{source}')
    project.run_chapter("20")
    project.run_chapter("03")
    assert [path.name for path in project.root.glob("figures/*.png")] == ["roc.png"]


@pytest.mark.parametrize(
    ("name", "source", "message"),
    [
        ("20_mine", 'chapter.keep("usefulness", 1)', "03_validation already uses"),
        ("20_mine", 'chapter.keep("co" + "hort", 1)', "01_cohort already uses"),
        ("20_mine", 'chapter.share("../figures/roc.png", "")', "path separator"),
        ("03_validation", 'chapter.figure("roc", plot, "A.")\nchapter.figure("roc", plot, "B.")', "two figures"),
    ],
)
def test_a_conflict_that_renaming_cannot_resolve_raises(project, name, source, message):
    project.write_notebook(name, source)
    with pytest.raises(UserError, match=message):
        project.run_chapter(name[:2])


def test_two_chapters_that_compute_the_same_name_raise_before_the_file_is_replaced(project):
    for name in ("20_first", "21_second"):
        project.write_notebook(name, f'chapter.share("no" + "tes.txt", "{name}")')
    project.run_chapter("20")
    with pytest.raises(UserError, match="21_second and 20_first both write model/notes"):
        project.run_chapter("21")
    assert (project.root / "model/notes.txt").read_text() == "20_first"


USER_NOTEBOOK = """
# %% [markdown]
# # My question
#
# My *own*
# prose.

# %%
chapter.say("My sentence in [Author: unit].", lead="My lead")
chapter.table("mine", frame, "My table.")
chapter.figure("mine", plot, "My figure.")
chapter.say("My reference.", key="references", kind="reference")

# %% tags=["no-manuscript"]
chapter.say("My aside.")
"""


def read_manuscript(project, name="submission/manuscript.docx"):
    """Publish the paper, and return the non-empty paragraphs of the Word file `name`."""
    publish_paper(project.make_plan())
    return [paragraph.text for paragraph in docx.Document(project.root / name).paragraphs if paragraph.text]


@pytest.mark.parametrize("name", ["manuscript.docx", "submission/manuscript.docx"])
def test_a_user_chapter_reaches_the_results_of_the_manuscript(project, name):
    project.write_notebook("20_mine", USER_NOTEBOOK)
    project.run_chapter("20")
    texts = read_manuscript(project, name)
    assert texts[texts.index("My question") + 1 : texts.index("Discussion")] == [
        "My own prose.",
        "My lead. My sentence in [Author: unit]. See Table 1 and Figure 1.",
        "Table 1. My table. Simulated data.",
        "Figure 1. My figure. Simulated data.",
    ]
    assert texts[texts.index("References") + 1] == "1. My reference."
    assert "in <mark>[Author: unit]</mark>." in (project.root / "paper.html").read_text()


@pytest.fixture
def built_in_directory(tmp_path, monkeypatch):
    """Replace the model book with one that has a minimal outline and no notebooks, and return its directory."""
    (directory := tmp_path / "built_in" / "model").mkdir(parents=True)
    (directory / "book.yaml").write_text("kicker: ''\nmanuscript: {methods: {}, results: {First: [results.mine]}}")
    monkeypatch.setattr("riskbook.runner.book.get_resource_directory", lambda _: directory.parent)
    return directory


def test_only_the_additions_to_an_edited_chapter_reach_the_manuscript(project, built_in_directory):
    original = (
        "# %% [markdown]\n# # Topic\n#\n# The built-in prose uses 5 folds.\n\n# %%\n"
        'chapter.say(\n    "Built " + "in."\n)\nchapter.table("ours", frame, "Ours.")\n'
        'chapter.table("com" + "puted", frame, "Ours too.")\nchapter.say("Keyed.", key="results.mine")\n'
    )
    (built_in_directory / "01_topic.py").write_text(original)
    edited = original.replace("5 folds.", "9 folds.\n#\n# A new paragraph.").replace('"Ours."', '"Reworded."')
    additions = 'chapter.say("Added.")\nchapter.table("mine", frame, "Mine.")\nchapter.say("Too.", key="results.mine")'
    project.write_notebook("01_topic", edited + additions)
    project.run_chapter("01")
    texts = read_manuscript(project)
    assert texts[texts.index("Results") + 1 : texts.index("Discussion")] == [
        *("First", "Keyed. Too.", "Topic: additional analyses", "A new paragraph."),
        *("Added. See Table 1.", "Table 1. Mine. Simulated data."),
    ]


def test_stale_submission_files_are_deleted_and_edited_ones_are_backed_up(project, built_in_directory, capsys):
    project.write_notebook("20_mine", 'for index in range(8):\n    chapter.figure(f"mine{index}", plot, "Mine.")')
    project.run_chapter("20")
    publish_paper(project.make_plan())
    assert "'figure mine7'" in capsys.readouterr().out
    submission = project.root / "submission"
    for name in ("Fig2.tif", "supplement.docx", "manuscript.docx", "cover_letter.txt"):
        (submission / name).write_text("user edit")
    project.write_notebook("20_mine", 'chapter.figure("mine", plot, "Mine.")')
    project.run_chapter("20")
    publish_paper(project.make_plan())
    edited = {path.name for path in submission.iterdir() if path.read_bytes() == b"user edit"}
    assert len(edited) == 4 and capsys.readouterr().out.count("had been edited") == 3
    expected = {"Fig1.tif", "manuscript.docx", "tripod_ai_checklist.docx"}
    assert {path.name for path in submission.iterdir()} - edited == expected
    (submission / "Fig1.tif").unlink()
    publish_paper(project.make_plan())
    assert (submission / "Fig1.tif").is_file()


@pytest.mark.parametrize("name", ["submission", "submission/Fig3.tif"])
def test_an_unowned_submission_path_raises_before_the_run(project, name):
    write_file_atomically(project.root / name, b"mine")
    with pytest.raises(UserError, match="Move it"):
        require_no_unowned_files(project.make_plan())


def test_the_paper_links_to_a_calculator_only_if_there_is_one(project):
    for source, has_link in {FILE_SOURCES["model/calculator.html"]: True, "pass": False}.items():
        project.write_notebook("05_using", source)
        project.run_chapter("05")
        publish_paper(project.make_plan())
        assert ('href="model/calculator.html"' in (project.root / "paper.html").read_text()) == has_link


LEAKY_NOTEBOOK = """
import warnings
import matplotlib.pyplot as plt
import pandas as pd
from IPython.display import HTML, display
from riskbook.reporting.opening import open_chapter

chapter = open_chapter("20", globals())
secret = f"PATIENT-{4700 + 11}"
chapter.say("A " + "finding.")
print(secret)
warnings.warn(secret)
display(HTML(secret), metadata={"patient": secret})
plt.plot([0, 1])
plt.show()
pd.DataFrame({"id": [secret]}).head()
"""


@pytest.mark.slow
def test_only_outputs_of_chapter_methods_leave_private(project, capsys):
    project.write_notebook("20_mine", LEAKY_NOTEBOOK)
    run_study(project.study_path, project.root, {"budget": "smoke"}, only="20", jobs=1, book="model")
    assert project.find_public_files(SECRET) == project.find_public_files("image/png") == []
    assert project.find_public_files("A finding.") == FILES_WITH_USER_TEXT
    complete_path = project.root / "private/executed/20_mine.ipynb"
    cells = read_json(complete_path)["cells"]
    output_types = {output["output_type"] for cell in cells for output in cell.get("outputs", [])}
    assert output_types == {"stream", "display_data", "execute_result"}
    assert str(complete_path) in capsys.readouterr().out
    nbformat.validate(read_json(project.root / "notebooks/20_mine.ipynb"))

    project.write_notebook("20_mine", f"{LEAKY_NOTEBOOK}raise ValueError(secret)")
    with pytest.raises(UserError, match="failed in cell"):
        run_study(project.study_path, project.root, {"budget": "smoke"}, only="20", jobs=1, book="model")
    assert project.find_public_files(SECRET) == []
