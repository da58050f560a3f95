import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot
from PIL import Image

from riskbook.plotting import style
from riskbook.plotting.style import create_panels, truncate_labels
from riskbook.reporting import fonts
from riskbook.reporting.page import NO_FONT, Page


@given(
    st.lists(st.lists(st.sampled_from(["Serum level of the marker ", "left ", "right ", "1"]), max_size=6).map("".join))
)
def test_truncated_labels_stay_distinct(labels):
    short = truncate_labels(labels, 26)
    assert len(set(short)) == len(set(labels)) and all(len(text) <= 31 for text in short)
    assert all(text == label for text, label in zip(short, labels, strict=True) if len(label) <= 26)


def test_the_part_that_differs_is_kept():
    labels = [f"Circumference of the upper arm on the {side} side, in centimetres" for side in ("left", "right")]
    assert truncate_labels(labels, 30) == ["Circumfere…left side, in cent…", "Circumfere…right side, in cen…"]


@pytest.mark.filterwarnings("ignore:Glyph")
@pytest.mark.parametrize(("heading", "is_drawn"), [("나이", False), ("Yaş, возраст", True)])
def test_unsupported_characters_are_reported(tmp_path, monkeypatch, heading, is_drawn):
    monkeypatch.setattr(fonts, "_list_installed_fonts", list)
    figure, [axis] = create_panels()
    axis.set_yticks([0], [heading])
    page = Page(tmp_path, "1.", simulated=False, svg=False, show=lambda data, _: shown.append(data["text/plain"]))
    shown = []
    page.figure("one", figure, "A caption.")
    assert (NO_FONT in shown[-1], "notices" in page.stated) == (not is_drawn, not is_drawn)


def test_a_pyplot_figure_is_displayed_once_and_not_clipped(tmp_path):
    figure, axis = pyplot.subplots(figsize=(3, 1))
    axis.set_yticks([0], ["A label wider than the margin"])
    outputs = []
    Page(tmp_path, "1.", simulated=False, svg=True, show=lambda data, _: outputs.append(data)).figure("a", figure, "A.")
    # The inline backend displays each figure that pyplot still manages at the end of a cell.
    assert sum("image/png" in data for data in outputs) == 1 and not pyplot.fignum_exists(figure.number)
    assert (np.asarray(Image.open(tmp_path / "figures" / "a.png"))[:, :5] == 255).all()


@pytest.mark.parametrize(("preferred", "expected"), [("STIXGeneral", ["STIXGeneral"]), ("Not installed", [])])
def test_figures_use_the_first_installed_journal_font(monkeypatch, preferred, expected):
    monkeypatch.setattr(style, "JOURNAL_FONTS", ("Absent", preferred))
    assert style.find_font_families.__wrapped__() == (*expected, "DejaVu Sans")


def test_an_installed_font_is_used_as_a_fallback(monkeypatch):
    stix = fonts.font_manager.findfont("STIXGeneral")
    monkeypatch.setattr(fonts, "_list_installed_fonts", lambda: [stix])
    figure, [axis] = create_panels()
    label = axis.set_xlabel("\N{MATHEMATICAL FRAKTUR CAPITAL A}")
    assert not fonts.apply_fallback_fonts(figure) and label.get_fontfamily()[-1] == "STIXGeneral"


@pytest.mark.parametrize(("index_name", "expected"), [("metric", "metric,estimate"), (None, "estimate")])
def test_only_a_named_index_becomes_a_table_column(tmp_path, index_name, expected):
    page = Page(tmp_path, "1.", simulated=False, svg=False, show=None)
    page.table("metrics", pd.DataFrame({"estimate": [0.7]}, pd.Index(["auc"], name=index_name)), "Metrics.")
    assert (tmp_path / "tables" / "metrics.csv").read_text("utf-8-sig").splitlines()[0] == expected
