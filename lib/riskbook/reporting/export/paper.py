"""Render the executed notebooks as one self-contained HTML file."""

import base64
import hashlib
import html
import re
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from jinja2 import Environment, PackageLoader
from latex2mathml.converter import convert
from markdown_it import MarkdownIt
from mdit_py_plugins.dollarmath import dollarmath_plugin
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from riskbook.placeholders import highlight_placeholders
from riskbook.reporting.export.csv_files import encode_csv
from riskbook.reporting.export.exhibits import Exhibit
from riskbook.runner.notebook import Notebook
from riskbook.runner.plan import Plan
from riskbook.runner.run_directory import SHARED_MODEL_DIRECTORY

CALCULATOR_PATH = f"{SHARED_MODEL_DIRECTORY}/calculator.html"
_NOTEBOOK_LINK = re.compile(r'href="(\d\d)_\w+\.ipynb(?:#([^"]*))?"')


def _render_mathml(latex: str, options: dict[str, Any]) -> str:
    return convert(latex, display="block" if options["display_mode"] else "inline")


MARKDOWN = MarkdownIt("commonmark").enable("table").use(dollarmath_plugin, renderer=_render_mathml, allow_digits=False)


@dataclass
class Section:
    """One chapter of the page. `headings` holds the anchor, number and title of each of its subsections."""

    anchor: str
    number: int
    title: str
    warning: str = ""
    blocks: list[str] = field(default_factory=list)
    headings: list[tuple[str, str, str]] = field(default_factory=list)

    def add_markdown(self, text: str) -> None:
        def number_heading(match: re.Match[str]) -> str:
            index = len(self.headings) + 1
            anchor, number = f"section-{self.number}-{index}", f"{self.number}.{index}" if self.number else ""
            self.headings.append((anchor, number, match[1]))
            return f'<h3 id="{anchor}"><span class="number">{number}</span>{match[1]}</h3>'

        markup = re.sub(r"<h1>.*?</h1>", "", MARKDOWN.render(text)).replace("h3>", "h4>")
        markup = markup.replace("<table>", '<div class="scrolls" tabindex="0"><table class="prose">').replace(
            "</table>", "</table></div>"
        )
        self.blocks.append(re.sub(r"<h2>(.*?)</h2>", number_heading, markup))

    def add_code(self, sources: list[str], is_expanded: bool = False) -> None:
        if sources:
            code = highlight("\n\n".join(sources), PythonLexer(), HtmlFormatter())
            self.blocks.append(
                f'<details class="code"{" open" if is_expanded else ""}><summary>Code</summary>{code}</details>'
            )


def _render_output(output: dict[str, Any]) -> str:
    data = {
        mime_type: "".join(content)
        for mime_type, content in output.get("data", {}).items()
        if not mime_type.endswith("json")
    }
    metadata = output["metadata"]["riskbook"]
    if "image/png" in data:
        caption = html.escape(metadata.get("caption", ""))
        width = output["metadata"].get("image/png", {}).get("width", 750)
        image = f'<img src="data:image/png;base64,{data["image/png"].strip()}" width="{width}" alt="{caption}">'
        figcaption = f"<figcaption><b>{metadata['label']}.</b> {highlight_placeholders(caption)}</figcaption>"
        return f'<figure id="figure-{metadata["name"]}">{image}{figcaption}</figure>'
    if "saved" in metadata:
        table = Exhibit(metadata["key"], metadata["kind"], "", metadata).read_table("saved").infer_objects()
        url = f"data:text/csv;base64,{base64.b64encode(encode_csv(table)).decode()}"
        link = f'<a download="{html.escape(metadata["name"])}.csv" href="{url}">Download as CSV</a>'
        return f'{data["text/html"].removesuffix("</figure>")}<p class="tools">{link}</p></figure>'
    if metadata.get("kind") in ("caption", "notice"):  # rendered with the figure, or in the page header
        return ""
    if metadata.get("kind") == "source":
        return f'<div class="source">{highlight(data["text/plain"], PythonLexer(), HtmlFormatter())}</div>'
    return data["text/html"]


def _drop_empty_sections(cells: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return `cells` without the sections tagged `optional` that have no output. A `closing` cell ends a section."""

    def is_section_start(cell: dict[str, Any]) -> bool:
        is_heading = "".join(cell["source"]).startswith("## ") and "outputs" not in cell
        return is_heading or "closing" in cell["metadata"].get("tags", [])

    starts = [index for index, cell in enumerate(cells) if is_section_start(cell)]
    kept = []
    for start, end in pairwise([0, *starts, len(cells)]):
        is_optional = "optional" in cells[start]["metadata"].get("tags", [])
        kept += [] if is_optional and not any(cell.get("outputs") for cell in cells[start:end]) else cells[start:end]
    return kept


def _build_section(plan: Plan, notebook: Notebook, stale_reasons: list[str]) -> Section:
    section = Section(f"chapter-{notebook.number}", int(notebook.number), notebook.title)
    executed = plan.run_directory.read_executed_notebook(notebook)
    if executed is None:
        section.warning = "This chapter is missing: it has not been run."
        return section
    if stale_reasons:
        section.warning = f"This chapter is stale, and shows an earlier run: {'; '.join(stale_reasons)}."
    pending_sources: list[str] = []  # consecutive code cells share one <details> element
    for cell in _drop_empty_sections(executed["cells"]):
        source, outputs = "".join(cell["source"]), list(filter(None, map(_render_output, cell.get("outputs", []))))
        is_expanded = "shown" in cell["metadata"].get("tags", [])
        if cell["cell_type"] == "code" and not is_expanded:
            pending_sources.append(source)
            if not outputs:
                continue
        section.add_code(pending_sources)
        pending_sources = []
        if cell["cell_type"] == "markdown":
            section.add_markdown(source)
        elif is_expanded:
            section.add_code([source], is_expanded=True)
        section.blocks += outputs
    section.add_code(pending_sources)
    return section


def _rewrite_notebook_links(sections: list[Section]) -> None:
    """Rewrite links between notebooks to the heading's anchor, or to the chapter's if the heading was renamed."""
    anchors = {
        (section.number, html.unescape(title).replace(" ", "-")): anchor
        for section in sections
        for anchor, _, title in section.headings
    }

    def rewrite_link(link: re.Match[str]) -> str:
        anchor = anchors.get((int(link[1]), html.unescape(link[2] or "")), f"chapter-{link[1]}")
        return f'href="#{anchor}"'

    for section in sections:
        section.blocks = [_NOTEBOOK_LINK.sub(rewrite_link, block) for block in section.blocks]


def _has_calculator(plan: Plan, staleness: dict[str, list[str]]) -> bool:
    """Return True if an up-to-date chapter published CALCULATOR_PATH."""
    fresh = [notebook for notebook in plan.book.notebooks if not staleness[notebook.name]]
    return any(CALCULATOR_PATH in (plan.run_directory.read_metadata(item) or {}).get("files", []) for item in fresh)


def render_paper(plan: Plan, staleness: dict[str, list[str]], warnings: list[str]) -> str:
    sections = [_build_section(plan, notebook, staleness[notebook.name]) for notebook in plan.book.notebooks]
    _rewrite_notebook_links(sections)
    environment = Environment(loader=PackageLoader("riskbook.reporting.export"), autoescape=True)
    script = environment.get_template("paper.js").render()
    return environment.get_template("paper.html").render(
        title=plan.study.title,
        kicker=plan.book.outline.kicker.format(budget=plan.settings.budget),
        warnings=warnings,
        sections=sections,
        calculator_path=CALCULATOR_PATH if _has_calculator(plan, staleness) else "",
        code_style=HtmlFormatter().get_style_defs(".highlight"),
        dark_code_style=HtmlFormatter(style="github-dark").get_style_defs(".highlight"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
