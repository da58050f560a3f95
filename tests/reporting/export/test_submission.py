"""The Word files and figure files, rendered from synthetic exhibits without a run."""

import io
import re
from pathlib import Path
from types import SimpleNamespace

import docx
import numpy as np
import pandas as pd
import pytest
from docx.oxml.ns import qn
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from riskbook.placeholders import format_author_placeholder
from riskbook.reporting.checklists import TRIPOD
from riskbook.reporting.export.exhibits import Exhibit
from riskbook.reporting.export.journal_figures import encode_tiff
from riskbook.reporting.export.manuscript_layout import ManuscriptLayout
from riskbook.reporting.export.submission import render_submission
from riskbook.reporting.export.word_counts import count_abstract_words, count_main_text_words
from riskbook.reporting.export.word_document import WordDocument
from riskbook.reporting.references import REFERENCES, Bibliography
from riskbook.runner.book import ManuscriptOutline

ITEM_KEYS = [f"{kind} {kind[0]}{index}" for index in range(5) for kind in ("table", "figure")]
OUTLINE = ManuscriptOutline(
    methods={"Missing data": ["missing"], "Participants": ["setting"]},
    results={"First": ["results.cohort", *ITEM_KEYS[:4]], "Second": ["results.performance", *ITEM_KEYS[4:]]},
    priority=["figure f4", "table t4", "user", "table t3"],
    supplement=["table equation", "figure f0"],
)


def create_finding(key, text, lead=""):
    return Exhibit(key, "finding", text, {"lead": lead})


def create_item(key, caption="", user_heading=""):
    kind, name = key.split()
    shown = pd.DataFrame({"Name": [name]}).to_json(orient="split", index=False)
    return Exhibit(key, kind, "", {"name": name, "caption": caption or f"About {name}.", "shown": shown}, user_heading)


def create_layout(exhibits):
    return ManuscriptLayout(OUTLINE, exhibits, {"missing", *(exhibit.key for exhibit in exhibits)})


def list_texts(document, style=None):
    return [paragraph.text for paragraph in document.paragraphs if style in (None, paragraph._p.style)]


@pytest.fixture(scope="module")
def submission(tmp_path_factory):
    directory = tmp_path_factory.mktemp("submission")
    for index in range(5):
        Image.new("RGB", (900 + index, 300), "white").save(directory / f"f{index}.png", dpi=(300, 300))
    exhibits = [
        create_finding("abstract", "One two three.", "Aim"),
        create_finding("methods", "As before (Riley et al., 2021; Harrell, 2015).", "Missing data"),
        create_finding("methods", "One clinic.", "Participants"),
        create_finding("references", REFERENCES["Fine and Gray, 1999"]),
        create_finding("results.cohort", f"Age in {format_author_placeholder('unit [x]')} (Harrell, 2015)."),
        create_finding("results.performance", "It follows Debray et al. (2017)."),
        Exhibit("", "finding", "A user's sentence, which has no key.", {}, "Mine"),
        *map(create_item, ITEM_KEYS),
        create_item("table equation", "The model (Wood and Fasiolo, 2017)."),
    ]
    study = SimpleNamespace(title="A \x01<b>title", simulated=False, reporting={"setting": "One clinic."})
    files = render_submission(study, create_layout(exhibits), [], directory)
    documents = {name: docx.Document(io.BytesIO(data)) for name, data in files.items() if name.endswith(".docx")}
    return SimpleNamespace(
        files=files,
        combined=documents.pop("manuscript.docx"),
        **{Path(name).stem: document for name, document in documents.items()},
    )


def test_priority_selects_seven_main_items_and_the_supplement_has_the_rest(submission):
    assert list_texts(submission.manuscript, "Caption") == [
        *("Table 1. About t0.", "Table 2. About t1.", "Figure 1. About f1.", "Table 3. About t2."),
        *("Table 4. About t3.", "Table 5. About t4.", "Figure 2. About f4."),
    ]
    assert list_texts(submission.supplement, "Caption") == [
        *("Figure S1. About f0.", "Figure S2. About f2.", "Figure S3. About f3.", "Table S1. The model [S1].")
    ]
    figures = {name: Image.open(io.BytesIO(data)).width for name, data in submission.files.items() if ".tif" in name}
    assert figures == {"submission/Fig1.tif": 901, "submission/Fig2.tif": 904}


def test_every_item_is_cited_in_order(submission):
    text = " ".join(list_texts(submission.manuscript, "Normal"))
    for prefix, count in {"Table ": 5, "Figure ": 2, "Table S": 1, "Figure S": 3}.items():
        assert re.findall(rf"{prefix}(\d+)", text) == [str(number + 1) for number in range(count)]


@settings(max_examples=30, derandomize=True)
@given(st.sets(st.sampled_from(ITEM_KEYS)), st.integers(0, 9))
def test_every_item_has_one_label_and_user_items_displace_lower_priorities(keys, user_count):
    user_items = [create_item(f"table mine{index}", user_heading="Mine") for index in range(user_count)]
    layout = create_layout([*map(create_item, sorted(keys)), *user_items])
    main_keys = {item.key for item in layout.main_items}
    assert len(set(layout.labels.values())) == len(keys) + user_count
    assert len(main_keys) == min(7, len(keys - {"figure f0"}) + user_count)
    assert keys & {"figure f4", "table t4"} | {item.key for item in user_items[:5]} <= main_keys


def test_priority_must_name_items_of_the_results():
    with pytest.raises(ValueError, match="'table typo'"):
        ManuscriptOutline(methods={}, results={}, priority=["table typo"])


def test_only_cited_references_are_listed_in_order_of_first_citation(submission):
    texts = list_texts(submission.manuscript)
    cited = ["Riley et al., 2021", "Harrell, 2015", "Debray et al., 2017"]
    assert texts[texts.index("References") + 1 :] == [f"{n}. {REFERENCES[key]}" for n, key in enumerate(cited, 1)]
    assert all(part in " ".join(texts) for part in ("As before [1,2].", "[2]. See", "follows Debray et al. [3]."))
    assert list_texts(submission.supplement)[-1] == f"S1. {REFERENCES['Wood and Fasiolo, 2017']}"


def test_a_citation_inside_other_text_keeps_its_authors():
    bibliography = Bibliography({"Ng, 2020": "First.", "Ng and Li": "Second."})
    text = bibliography.number_citations("Ng and Li (after Ng, 2020), not (Wu, 2021).")
    assert text == "Ng and Li [1] (after Ng [2]), not (Wu, 2021)."
    assert bibliography.format_entries(["Third."]) == ["1. Second.", "2. First.", "3. Third."]


def test_every_author_year_citation_in_the_source_has_a_reference():
    root, citations = Path(__file__).parents[3], set()
    for path in [*root.glob("lib/riskbook/reporting/**/*.py"), *root.glob("notebooks/**/*.py")]:
        code = re.sub(r'(?m)^\s*#.*|"\s*\n\s*[ft]?"', "", path.read_text())
        citations |= set(re.findall(r"[A-Z]\w+(?: et al\.| and [A-Z]\w+), (?:19|20)\d\d\b", code))
    assert len(citations) > 10 and citations <= set(REFERENCES)


def test_manuscript_is_double_spaced_with_line_and_page_numbers(submission):
    assert submission.manuscript.styles["Normal"].paragraph_format.line_spacing == 2
    for section in submission.manuscript.sections:
        assert section._sectPr.find(qn("w:lnNumType")).get(qn("w:restart")) == "continuous"
        assert 'w:instr="PAGE"' in section.footer._element.xml


def test_placeholders_are_highlighted(submission):
    runs = [run for paragraph in submission.manuscript.paragraphs for run in paragraph.runs]
    assert "[Author: unit (x)]" in [run.text for run in runs]
    assert all(bool(run.font.highlight_color) == run.text.startswith("[Author: ") for run in runs)


def test_combined_file_is_the_manuscript_followed_by_the_supplement(submission):
    assert list_texts(submission.combined) == list_texts(submission.manuscript) + list_texts(submission.supplement)[1:]


def test_checklist_points_to_sections_and_items_of_the_manuscript(submission):
    [table] = submission.tripod_ai_checklist.tables
    rows = {row.cells[0].text: [cell.text for cell in row.cells[2:]] for row in table.rows[1:]}
    assert list(rows) == [item.number for item in TRIPOD]
    assert (rows["11"], rows["6a"]) == (["Methods: Missing data", ""], ["Methods: Participants", ""])
    assert rows["22"][0] == "Declarations; Table S1" and rows["22"][1].startswith("[Author: ")
    assert rows["23a"][0] == "Results: Second"
    assert rows["13"] == ["Not in the manuscript", "[Author: Report this item.]"]


def test_word_counts_exclude_the_title_captions_tables_and_declarations(tmp_path):
    document = WordDocument("A title", ["A notice."], "")
    for heading, text in {"Abstract": "One two three.", "Introduction": "One two.", "Results": "Introduction"}.items():
        document.add_heading(heading)
        document.add_paragraph(text, "Lead")
    document.add_table("Table 1", "A caption.", pd.DataFrame({"Name": ["a cell"]}))
    document.add_heading("Declarations")
    document.add_paragraph("None.")
    (path := tmp_path / "manuscript.docx").write_bytes(document.encode_docx())
    assert (count_abstract_words(path), count_main_text_words(path)) == (4, 6)


@pytest.mark.parametrize(
    ("column_count", "cell", "is_landscape", "part_count"),
    [
        (1, "x" * 300, False, 1),
        (3, "0.75\n0.70 to 0.80", False, 1),
        (3, "a long sentence " * 30, False, 1),
        (9, "0.750\n−0.700 to 0.800", True, 1),
        (40, "1,234.567", True, 3),
    ],
)
def test_tables_fit_the_margins_of_their_section(column_count, cell, is_landscape, part_count):
    writer = WordDocument("A title", [], "")
    frame = pd.DataFrame({f"C{index}": [cell] for index in range(column_count)})
    for label in ("Table 1", "Table 2"):
        writer.add_table(label, "A caption.", frame)
    writer.add_paragraph("Text.")
    document = docx.Document(io.BytesIO(writer.encode_docx()))
    assert [section.page_width > section.page_height for section in document.sections] == (
        [False, True, False] if is_landscape else [False]
    )
    assert len(document.tables) == 2 * part_count
    assert {cell.text for table in document.tables for cell in table.rows[0].cells} == set(frame)
    section = document.sections[is_landscape]
    for table in document.tables:
        widths = [column.width for column in table.columns]
        assert sum(widths) <= section.page_width - section.left_margin - section.right_margin
        assert not table.autofit and [cell.width for cell in table.rows[1].cells] == widths
        assert min(widths).pt >= 36 + 2 * 3.4  # "1,234.567" in 9-point Times, and the padding


@pytest.mark.parametrize("size", [(2220, 960), (300, 300), (3000, 900), (4800, 100), (600, 3000)])
def test_tiff_is_within_the_journal_limits(tmp_path, size):
    Image.new("RGBA", size, "navy").save(tmp_path / "figure.png")
    image = Image.open(io.BytesIO(encode_tiff(tmp_path / "figure.png")))
    dpi = image.info["dpi"][0]
    assert (image.format, image.mode, image.info["compression"]) == ("TIFF", "RGB", "tiff_lzw")
    assert 300 <= dpi <= 600 and 6.7 <= 2.54 * image.width / dpi <= 19 and 2.54 * image.height / dpi <= 22.2


def test_a_tiff_over_the_file_size_limit_is_resampled(tmp_path, monkeypatch):
    noise = np.random.default_rng(0).integers(256, size=(60, 4400, 3), dtype=np.uint8)
    Image.fromarray(noise).save(tmp_path / "figure.png")
    monkeypatch.setattr("riskbook.reporting.export.journal_figures.MAX_FILE_SIZE", noise.size)
    assert len(encode_tiff(tmp_path / "figure.png")) < noise.size
