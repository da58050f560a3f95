"""The notebooks' Markdown uses the standard terms of prediction modelling."""

import re
from pathlib import Path

import jupytext

NOTEBOOK_DIRECTORY = Path(__file__).parents[1] / "notebooks"
CHECKED_GLOBS = ["*.py", "*/*.py"]
NONSTANDARD_TERMS = re.compile(r"\b(?:gaps?|the\s+\*?stack|judged)\b", re.IGNORECASE)


def test_markdown_has_no_nonstandard_terms():
    paths = [path for pattern in CHECKED_GLOBS for path in NOTEBOOK_DIRECTORY.glob(pattern)]
    matches = [
        (str(path.relative_to(NOTEBOOK_DIRECTORY)), term)
        for path in paths
        for cell in jupytext.read(path).cells
        if cell.cell_type == "markdown"
        for term in NONSTANDARD_TERMS.findall(cell.source)
    ]
    assert paths and matches == []
