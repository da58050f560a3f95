from pathlib import Path

import pytest

from riskbook.errors import UserError
from riskbook.runner.book import Book
from riskbook.runner.notebook import read_notebook


def load_book_with(tmp_path, name, source):
    (tmp_path / name).write_text(source)
    book = Book(user_directory=tmp_path)
    book.require_runnable(book.find_notebook(name))
    return book


@pytest.mark.parametrize("artifact_name", ["test", "cohort", "splits", "study"])
def test_selection_notebook_cannot_read_test_rows(tmp_path, artifact_name):
    with pytest.raises(UserError, match="holds test rows"):
        load_book_with(tmp_path, "07_peek.py", f'chapter.keep("recalibration", chapter.read("{artifact_name}"))')


@pytest.mark.parametrize(
    ("source", "message"),
    [("chapter.read('trainig')", "Did you mean 'training'"), ("x = (", "not valid Python at line 1")],
)
def test_invalid_notebook_raises_before_execution(tmp_path, source, message):
    with pytest.raises(UserError, match=message):
        load_book_with(tmp_path, "20_mine.py", source)


def test_notebook_lookup_and_ancestors():
    book = Book()
    assert {
        book.find_notebook(name).number
        for name in ("9", "09", "conformal", "09_conformal", "notebooks/09_conformal.ipynb")
    } == {"09"}
    assert [notebook.number for notebook in book.list_ancestors(book.find_notebook("09"))] == ["01", "02"]
    assert book.list_in_execution_order()[-1].number == "00"


def test_risk_model_does_not_depend_on_the_grid():
    assert [notebook.number for notebook in Book().list_ancestors(Book().find_notebook("12"))] == ["01", "02"]


@pytest.mark.parametrize(
    ("old", "new", "is_an_edit"),
    [
        ("display_name: Python 3 (ipykernel)", "display_name: Mine", False),
        ("alpha = None", "alpha = 0.05  # a trial", False),
        ("alpha = None", "alpha = 5%\nalhpa = 1", False),
        ("study = None", "study = 'alnm'", False),
        ("# %% [markdown]\n# ## Scaled", "# %%\n\n# %% [markdown]\n#\n\n# %% [markdown]\n# ## Scaled", False),
        ("\n", "\r\n", False),
        ("alpha = None\n", "", True),
        ("## Scaled sums", "## Sums", True),
        ("range(40)", "range(4)", True),
    ],
)
def test_only_an_edit_changes_the_digest_and_source(tmp_path, old, new, is_an_edit):
    original = read_notebook(Path(__file__).with_name("fixture_book") / "02_sums.py")
    assert old in original.path.read_text()
    (path := tmp_path / original.path.name).write_text(original.path.read_text().replace(old, new))
    copy = read_notebook(path)
    assert (copy.digest != original.digest) == (copy.render_source() != original.render_source()) == is_an_edit
