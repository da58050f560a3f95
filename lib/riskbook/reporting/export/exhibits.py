"""The findings, tables and figures in the outputs of a run's up-to-date chapters, and a user's Markdown paragraphs."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import pairwise
from typing import Any

import pandas as pd
from markdown_it import MarkdownIt

from riskbook.runner.book import Book
from riskbook.runner.notebook import Notebook
from riskbook.runner.plan import Plan

NO_MANUSCRIPT_TAG = "no-manuscript"


@dataclass(frozen=True)
class Exhibit:
    """One output of a chapter. `user_heading` is the Results heading of a user's own output, and otherwise empty."""

    key: str
    kind: str
    text: str
    metadata: dict[str, str]
    user_heading: str = ""

    @property
    def is_display_item(self) -> bool:
        return self.kind in ("table", "figure")

    def read_table(self, variant: str) -> pd.DataFrame:
        """Return the table's `variant`: `saved` has the raw values, and `shown` the formatted text."""
        return pd.DataFrame(**json.loads(self.metadata[variant]), dtype=object)


def collect_exhibits(plan: Plan, staleness: dict[str, list[str]]) -> list[Exhibit]:
    exhibits: list[Exhibit] = []
    for notebook in plan.book.notebooks:
        if not staleness[notebook.name] and (executed := plan.run_directory.read_executed_notebook(notebook)):
            exhibits += _read_exhibits(plan.book, notebook, executed["cells"])
    return exhibits


def _read_exhibits(book: Book, notebook: Notebook, cells: list[dict[str, Any]]) -> Iterator[Exhibit]:
    original, is_copy = book.originals.get(notebook.number), notebook.number in book.copies
    heading = f"{notebook.title}: additional analyses" if original else notebook.title
    built_in_paragraphs = _extract_paragraphs(original.markdown) if original and is_copy else []
    for cell in cells:
        is_included = is_copy and NO_MANUSCRIPT_TAG not in cell["metadata"].get("tags", [])
        if is_included and cell["cell_type"] == "markdown":
            for paragraph in _extract_paragraphs("".join(cell["source"])):
                # A close match is a built-in paragraph with a correction, not an addition.
                if not get_close_matches(paragraph.split(), [text.split() for text in built_in_paragraphs], 1):
                    yield Exhibit("", "finding", paragraph, {}, heading)
        for output in cell.get("outputs", []):
            if metadata := output.get("metadata", {}).get("riskbook"):
                text = "".join(output["data"]["text/plain"])
                user_heading = heading if is_included and metadata.get("origin") == "user" else ""
                yield Exhibit(metadata.get("key", ""), metadata["kind"], text, metadata, user_heading)


def _extract_paragraphs(markdown: str) -> list[str]:
    """Return the plain text of each paragraph and list item in `markdown`."""
    return [
        "".join(
            " " if child.type.endswith("break") else "" if child.type == "html_inline" else child.content
            for child in inline.children or []
        )
        for opening, inline in pairwise(MarkdownIt("commonmark").parse(markdown))
        if opening.type == "paragraph_open"
    ]
