"""Count the words of a manuscript as journals do."""

from pathlib import Path

import docx

MAX_ABSTRACT_WORDS, MAX_MAIN_TEXT_WORDS = 350, 3500


def count_abstract_words(path: Path) -> int:
    """Count the words of the abstract in the Word file at `path`, with its subheadings and placeholders."""
    return _count_words(path, "Abstract", "Introduction")


def count_main_text_words(path: Path) -> int:
    """Count the words from the Introduction to the Discussion, with placeholders but without tables or captions."""
    return _count_words(path, "Introduction", "Declarations")


def _count_words(path: Path, start_heading: str, end_heading: str) -> int:
    paragraphs = [(paragraph._p.style, paragraph.text) for paragraph in docx.Document(str(path)).paragraphs]
    start, end = (paragraphs.index(("Heading1", heading)) for heading in (start_heading, end_heading))
    return sum(len(text.split()) for style, text in paragraphs[start + 1 : end] if style != "Caption")
