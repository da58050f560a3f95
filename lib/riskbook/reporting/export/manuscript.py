"""Write the manuscript and its supplement in journal order, with placeholders for what the author must supply."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from riskbook.config.questions import REPORTING_QUESTIONS
from riskbook.placeholders import format_author_placeholder
from riskbook.reporting.export.exhibits import Exhibit
from riskbook.reporting.export.manuscript_layout import ABSTRACT_KEY, METHODS_KEY, REFERENCES_KEY, ManuscriptLayout
from riskbook.reporting.export.word_document import WordDocument
from riskbook.reporting.references import REFERENCES, Bibliography
from riskbook.reporting.sentences import format_list

# The keys of the author's answers in each section.
AUTHOR_SECTIONS = {
    "Introduction": ["background", "intended_use", "inequalities", "objectives"],
    "Discussion": ["interpretation", "limitations", "user_expertise", "next_steps"],
    "Declarations": [
        *("ethics", "funding", "conflicts", "protocol", "registration"),
        *("data_sharing", "code_sharing", "model_access", "public_involvement"),
    ],
}


@dataclass
class ManuscriptWriter:
    """Appends the exhibits of `layout` and the author's `answers` to `document`."""

    document: WordDocument
    layout: ManuscriptLayout
    answers: dict[str, str]
    figure_directory: Path

    def write_manuscript(self) -> None:
        document, outline = self.document, self.layout.outline
        self.bibliography = Bibliography(REFERENCES | outline.references)
        document.add_paragraph(self._format_answer("authors"))
        document.add_heading("Abstract")
        for finding in self.layout.select_exhibits(ABSTRACT_KEY):  # an abstract has no numbered citations
            lead = finding.metadata.get("lead", "")
            document.add_paragraph(self._append_questions(finding.text, outline.abstract.get(lead, [])), lead)
        document.start_page()
        self._write_author_section("Introduction")
        self._write_methods()
        self._write_results()
        self._write_author_section("Discussion")
        document.add_heading("Declarations")
        for key in AUTHOR_SECTIONS["Declarations"]:
            self._write_paragraph(self._format_answer(key), key.replace("_", " ").capitalize())
        # A reference that a user's chapter outputs has no citation key, so it follows the cited ones.
        known = self.bibliography.references.values()
        added = [item.text for item in self.layout.select_exhibits(REFERENCES_KEY) if item.text not in known]
        self._write_references("References", self.bibliography.format_entries(added))

    def write_supplement(self) -> None:
        """Write the supplement's contents, items and references. Its citations are numbered from S1."""
        self.bibliography = Bibliography(REFERENCES | self.layout.outline.references, prefix="S")
        for finding in self.layout.appendix:
            if not finding.is_display_item:
                self._write_paragraph(finding.text, finding.metadata.get("lead", ""))
        if items := self.layout.supplementary_items:
            for item in items:
                caption = self.bibliography.number_citations(item.metadata["caption"])
                self.document.add_paragraph(caption, self.layout.labels[item.key], "Contents Entry")
            self.document.start_page()
            self._write_items(items)
        if entries := self.bibliography.format_entries():
            self._write_references("Supplementary references", entries)

    def _format_answer(self, question_key: str) -> str:
        return self.answers.get(question_key) or format_author_placeholder(f"{REPORTING_QUESTIONS[question_key]}.")

    def _append_questions(self, text: str, keys: list[str]) -> str:
        """Return `text` followed by a placeholder for each question in `keys` that the author has not answered."""
        unanswered = [key for key in keys if key in REPORTING_QUESTIONS and key not in self.answers]
        return " ".join([text, *map(self._format_answer, unanswered)])

    def _write_paragraph(self, text: str, lead: str = "") -> None:
        self.document.add_paragraph(self.bibliography.number_citations(text), lead)

    def _write_author_section(self, heading: str) -> None:
        self.document.add_heading(heading)
        for key in AUTHOR_SECTIONS[heading]:
            if findings := self.layout.select_exhibits(*self.layout.outline.discussion.get(key, [])):
                self._write_paragraph(" ".join(finding.text for finding in findings))
            self._write_paragraph(self._format_answer(key))

    def _write_methods(self) -> None:
        self.document.add_heading("Methods")
        paragraphs: dict[str, list[str]] = {}
        for finding in self.layout.select_exhibits(METHODS_KEY):
            paragraphs.setdefault(finding.metadata.get("lead", ""), []).append(finding.text)
        for heading in sorted(paragraphs, key=bool):  # text without a heading comes first
            if heading:
                self.document.add_heading(heading, level=2)
            keys = self.layout.outline.methods.get(heading, [])
            self._write_paragraph(self._append_questions(" ".join(paragraphs[heading]), keys))

    def _write_results(self) -> None:
        labels, pending = self.layout.labels, {item.key: item for item in self.layout.main_items}
        self.document.add_heading("Results")
        for heading, exhibits in self.layout.results:
            self.document.add_heading(heading, level=2)
            for findings, items in _group_paragraphs(exhibits):
                citation = [f"See {self._format_labels(items)}."] if items else []
                lead = findings[0].metadata.get("lead", "") if findings else ""
                self._write_paragraph(" ".join([*(finding.text for finding in findings), *citation]), lead)
                self._write_items([pending.pop(item.key) for item in items if item.key in pending])
        if uncited := [item for item in self.layout.appendix if item.key in labels]:
            self._write_paragraph(f"Further results are in {self._format_labels(uncited)}.")

    def _format_labels(self, items: list[Exhibit]) -> str:
        return format_list(self.layout.labels[item.key] for item in items)

    def _write_items(self, items: Iterable[Exhibit]) -> None:
        for item in items:
            label, caption = self.layout.labels[item.key], self.bibliography.number_citations(item.metadata["caption"])
            if item.kind == "table":
                self.document.add_table(
                    label, caption, item.read_table("shown").map(self.bibliography.number_citations)
                )
            else:
                self.document.add_figure(label, caption, self.figure_directory / f"{item.metadata['name']}.png")

    def _write_references(self, heading: str, entries: list[str]) -> None:
        self.document.add_heading(heading)
        for entry in entries:
            self.document.add_paragraph(entry)


def _group_paragraphs(exhibits: list[Exhibit]) -> Iterator[tuple[list[Exhibit], list[Exhibit]]]:
    """Yield each paragraph's findings, and the tables and figures that follow them.

    A finding starts a paragraph if it follows a table or a figure, has a lead, or is a user's own and has no key.
    """
    findings: list[Exhibit] = []
    items: list[Exhibit] = []
    for exhibit in exhibits:
        starts_paragraph = items or exhibit.metadata.get("lead") or not exhibit.key
        if not exhibit.is_display_item and starts_paragraph and (findings or items):
            yield findings, items
            findings, items = [], []
        (items if exhibit.is_display_item else findings).append(exhibit)
    yield findings, items
