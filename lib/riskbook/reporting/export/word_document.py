"""An A4 Word document with page numbers, highlighted placeholders, and tables and figures that fit its margins."""

import io
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

import docx
import pandas as pd
from docx.enum.section import WD_ORIENT
from docx.enum.style import WD_STYLE_TYPE
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls, qn
from docx.shared import Cm, Pt, RGBColor
from docx.text.paragraph import Paragraph
from PIL import Image

from riskbook.placeholders import PLACEHOLDER_PATTERN
from riskbook.reporting.export.column_widths import (
    CELL_PADDING,
    TABLE_FONT_SIZE,
    allocate_widths,
    count_lines,
    measure_column,
    split_columns,
)

PAGE_SIZE, MARGIN, MAX_FIGURE_HEIGHT = (21, 29.7), 2.25, 20  # centimetres
PORTRAIT_WIDTH, LANDSCAPE_WIDTH = (length - 2 * MARGIN for length in PAGE_SIZE)
MAX_UNSPLIT_LINES = 28  # a table with more lines may span pages
_NAMESPACE = nsdecls("w")
_INVALID_XML_CHARACTERS = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")
# The font size, line spacing, and space before and after, in points. A line spacing of None is the document's.
_STYLES = {
    "Normal": (12, None, 0, 8),
    "Title": (18, 1.15, 0, 14),
    "Heading 1": (14, None, 12, 0),
    "Heading 2": (12, None, 6, 0),
    "Caption": (10, 1.15, 8, 10),
    "Figure": (12, 1, 6, 0),
    "Contents Entry": (10, 1, 0, 4),
    "Table Text": (TABLE_FONT_SIZE, 1, 1.5, 1.5),
    "Table End": (1, 1, 0, 12),
}


def _render_runs(text: str, is_bold: bool = False, is_highlighted: bool = False) -> str:
    """Return `text` as WordprocessingML runs. Placeholders are always highlighted."""
    runs = []
    for index, part in enumerate(PLACEHOLDER_PATTERN.split(_INVALID_XML_CHARACTERS.sub(" ", text))):
        properties = "<w:b/>" * is_bold + '<w:highlight w:val="yellow"/>' * (is_highlighted or index % 2)
        lines = "<w:br/>".join(f'<w:t xml:space="preserve">{escape(line)}</w:t>' for line in part.split("\n"))
        runs += [f"<w:r><w:rPr>{properties}</w:rPr>{lines}</w:r>"] if part else []
    return "".join(runs)


def _render_paragraph(runs: str, style: str, properties: str = "") -> str:
    return f'<w:p {_NAMESPACE}><w:pPr><w:pStyle w:val="{style.replace(" ", "")}"/>{properties}</w:pPr>{runs}</w:p>'


def _render_table(rows: Sequence[Sequence[str]], widths: list[float]) -> str:
    """Return a fixed-layout table. The first of `rows` is its header, which repeats on each page."""
    twips, padding, last_index = [int(Cm(width)) // 635 for width in widths], Cm(CELL_PADDING).twips, len(rows) - 1
    line_count = sum(max(map(count_lines, texts, widths, strict=True)) for texts in rows)
    markup = [
        f'<w:tbl {_NAMESPACE}><w:tblPr><w:tblW w:w="{sum(twips)}" w:type="dxa"/><w:jc w:val="center"/>'
        f'<w:tblLayout w:type="fixed"/><w:tblCellMar><w:left w:w="{padding}" w:type="dxa"/>'
        f'<w:right w:w="{padding}" w:type="dxa"/></w:tblCellMar></w:tblPr><w:tblGrid>',
        *(f'<w:gridCol w:w="{width}"/>' for width in twips),
        "</w:tblGrid>",
    ]
    for index, texts in enumerate(rows):
        sides = ["top", "bottom"] if index == 0 else ["bottom"] if index == last_index else []
        borders = "".join(f'<w:{side} w:val="single" w:sz="6"/>' for side in sides)
        keep_next = "<w:keepNext/>" * (index < last_index and (index < 2 or line_count <= MAX_UNSPLIT_LINES))
        markup.append(f"<w:tr><w:trPr><w:cantSplit/>{'<w:tblHeader/>' * (index == 0)}</w:trPr>")
        markup += [
            f'<w:tc><w:tcPr><w:tcW w:w="{width}" w:type="dxa"/><w:tcBorders>{borders}</w:tcBorders></w:tcPr>'
            f"{_render_paragraph(_render_runs(text, is_bold=index == 0), 'Table Text', keep_next)}</w:tc>"
            for text, width in zip(texts, twips, strict=True)
        ]
        markup.append("</w:tr>")
    return "".join([*markup, "</w:tbl>"])


class WordDocument:
    """A document that starts with `title` and the highlighted `notices`.

    With `is_review_format`, it is double spaced and its lines are numbered. `footer` precedes each page number.
    """

    def __init__(self, title: str, notices: Sequence[str], footer: str, is_review_format: bool = False) -> None:
        self.document: Any = docx.Document()
        self._is_landscape = self._has_pending_page_break = False
        self._last_paragraph: Any = None
        properties = self.document.core_properties
        properties.title = _INVALID_XML_CHARACTERS.sub(" ", title)[:255]
        properties.author = properties.comments = ""
        properties.created = properties.modified = datetime.now(UTC)
        self._set_styles(line_spacing=2 if is_review_format else 1.15)
        self._set_page_layout(footer, has_line_numbers=is_review_format)
        self.add_paragraph(title, style="Title")
        for notice in notices:
            self._append_paragraph(_render_runs(notice, is_highlighted=True), "Normal")

    def _set_styles(self, line_spacing: float) -> None:
        styles = self.document.styles
        for name, (size, spacing, before, after) in _STYLES.items():
            style = styles[name] if name in styles else styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH)
            font, layout = style.font, style.paragraph_format
            font.name, font.size, font.color.rgb = "Times New Roman", Pt(size), RGBColor(0, 0, 0)
            layout.line_spacing, layout.space_before, layout.space_after = (
                spacing or line_spacing,
                Pt(before),
                Pt(after),
            )
            layout.widow_control = True
            for theme in ("w:asciiTheme", "w:hAnsiTheme"):  # a theme font would override `font.name`
                style.element.rPr.rFonts.attrib.pop(qn(theme), None)
        styles["Caption"].font.bold, styles["Caption"].paragraph_format.keep_together = False, True
        styles["Footer"].paragraph_format.alignment = WD_ALIGN_PARAGRAPH.CENTER

    def _set_page_layout(self, footer: str, has_line_numbers: bool) -> None:
        section = self.document.sections[0]
        section.page_width, section.page_height = map(Cm, PAGE_SIZE)
        section.left_margin = section.right_margin = section.top_margin = section.bottom_margin = Cm(MARGIN)
        if has_line_numbers:
            numbering = f'<w:lnNumType {_NAMESPACE} w:countBy="1" w:restart="continuous"/>'
            section._sectPr.pgMar.addnext(parse_xml(numbering))
        page_number = '<w:fldSimple w:instr="PAGE"><w:r><w:t>1</w:t></w:r></w:fldSimple>'
        paragraph = _render_paragraph(_render_runs(footer) + page_number, "Footer", "<w:suppressLineNumbers/>")
        section.footer._element[:] = [parse_xml(paragraph)]

    def _append_element(self, markup: str) -> Any:
        self.document.element.body.sectPr.addprevious(element := parse_xml(markup))
        return element

    def _append_paragraph(self, runs: str, style: str, properties: str = "") -> Any:
        self._last_paragraph = paragraph = self._append_element(_render_paragraph(runs, style, properties))
        if self._has_pending_page_break:
            paragraph.pPr.pageBreakBefore_val, self._has_pending_page_break = True, False
        return paragraph

    def _set_orientation(self, is_landscape: bool) -> None:
        """Start a section, and so a page, if `is_landscape` differs from the current orientation."""
        if is_landscape == self._is_landscape:
            return
        # The break is stored in the last paragraph. In a paragraph of its own, it could overflow onto an empty page.
        self._last_paragraph.set_sectPr(self.document.element.body.sectPr.clone())
        section, self._is_landscape, self._has_pending_page_break = self.document.sections[-1], is_landscape, False
        section.orientation = WD_ORIENT.LANDSCAPE if is_landscape else WD_ORIENT.PORTRAIT
        section.page_width, section.page_height = section.page_height, section.page_width

    def start_page(self) -> None:
        """Put whatever is added next on a new page."""
        self._has_pending_page_break = True

    def add_paragraph(self, text: str, lead: str = "", style: str = "Normal") -> None:
        """Add `text` on a portrait page, after `lead` in bold."""
        self._set_orientation(is_landscape=False)
        self._append_paragraph(_render_runs(lead and f"{lead}. ", is_bold=True) + _render_runs(text), style)

    def add_heading(self, text: str, level: int = 1) -> None:
        self.add_paragraph(text, style=f"Heading {level}")

    def add_figure(self, label: str, caption: str, path: Path) -> None:
        """Add the image at `path`, reduced if it exceeds the margins, and its caption."""
        self._set_orientation(is_landscape=False)
        with Image.open(path) as image:
            native_width = 2.54 * image.width / (image.info.get("dpi", [0])[0] or 300)
            width = min(PORTRAIT_WIDTH, native_width, MAX_FIGURE_HEIGHT * image.width / image.height)
        element = self._append_paragraph("", "Figure", '<w:keepNext/><w:suppressLineNumbers/><w:jc w:val="center"/>')
        picture = Paragraph(element, self.document).add_run().add_picture(str(path), Cm(width))
        picture._inline.docPr.set("descr", _INVALID_XML_CHARACTERS.sub(" ", caption))
        self.add_paragraph(caption, label, "Caption")

    def add_table(self, label: str, caption: str, frame: pd.DataFrame) -> None:
        """Add `caption` and the strings in `frame`, in landscape and then in several parts if the columns need it."""
        headings, columns = list(map(str, frame.columns)), [list(map(str, cells)) for _, cells in frame.items()]
        columns[0] = [
            "" if text == above else text for above, text in zip([None, *columns[0]], columns[0], strict=False)
        ]
        # An interval is the second line of a cell. It joins its estimate if no cell would then wrap.
        joined = [[re.sub(r"\n(.*)", r" (\1)", text) for text in cells] for cells in columns]
        if sum(measure_column("", cells).maximum for cells in joined) <= 0.9 * PORTRAIT_WIDTH:
            columns = joined
        extents = list(map(measure_column, headings, columns, strict=True))
        is_landscape = sum(extent.preferred for extent in extents) > PORTRAIT_WIDTH
        self._set_orientation(is_landscape)
        text_width = LANDSCAPE_WIDTH if is_landscape else PORTRAIT_WIDTH
        for part, indices in enumerate(split_columns(extents, text_width)):
            runs = _render_runs(f"{label}. ", is_bold=True) + _render_runs("Continued." if part else caption)
            self._append_paragraph(runs, "Caption", "<w:keepNext/>")
            rows = list(zip(*([headings[index], *columns[index]] for index in indices), strict=True))
            self._append_element(_render_table(rows, allocate_widths([extents[i] for i in indices], text_width)))
            self._append_paragraph("", "Table End", "<w:suppressLineNumbers/>")

    def encode_docx(self) -> bytes:
        self.document.save(buffer := io.BytesIO())
        return buffer.getvalue()
