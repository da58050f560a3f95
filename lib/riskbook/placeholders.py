"""Bracketed placeholders for text that the author must supply. The Word and HTML exports highlight them."""

import re

# One capturing group, so that `split` returns the placeholders at the odd indices.
PLACEHOLDER_PATTERN = re.compile(r"(\[(?:Author: [^\[\]<>]*|No chapter gives “[^”]*”\.)\])")


def format_author_placeholder(description: str) -> str:
    """Return a placeholder that the paper and the manuscript highlight in a sentence, caption or table cell.

    Parameters
    ----------
    description : str
        What the author must supply.

    Examples
    --------
    >>> f"Age was recorded in {format_author_placeholder('unit of age')}."
    'Age was recorded in [Author: unit of age].'
    """
    return f"[Author: {description.translate(str.maketrans('[]<>', '()‹›'))}]"


def format_missing_key(key: str) -> str:
    """Return the placeholder for a statement `key` that no chapter recorded."""
    return f"[No chapter gives “{key}”.]"


def highlight_placeholders(markup: str) -> str:
    """Wrap each placeholder in the HTML `markup` in a <mark> element. No attribute of `markup` may contain one."""
    return PLACEHOLDER_PATTERN.sub(r"<mark>\1</mark>", markup)
