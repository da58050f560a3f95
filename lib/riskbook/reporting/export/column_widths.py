"""Column widths for a Word table, from the approximate width of its text in Times. All widths are in centimetres."""

import math
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

TABLE_FONT_SIZE = 9  # points
CELL_PADDING = 0.12  # on each side
MAX_WORD_WIDTH = 4.5  # a longer word is broken
MAX_UNWRAPPED_WIDTH = 3.0  # a shorter line, such as an interval, is wrapped only if the table does not otherwise fit
_EM_WIDTHS = {
    **dict.fromkeys(" .,:;'|ijlt/", 0.28),
    **dict.fromkeys("()[]-frI!", 0.34),
    **dict.fromkeys("acesz“”", 0.45),
    **dict.fromkeys("−+<>=≥≤×±", 0.6),
    **dict.fromkeys("mw%&", 0.84),
    **dict.fromkeys("MW@—…", 1.0),
}


class ColumnExtent(NamedTuple):
    """The widths at which a column breaks no word, wraps no short line, and wraps no line."""

    minimum: float
    preferred: float
    maximum: float


def measure_text(text: str) -> float:
    """Return the width of a cell that holds `text` on one line."""
    em_count = sum(
        _EM_WIDTHS.get(character)
        or (1.0 if unicodedata.east_asian_width(character) in "WF" else 0.73 if character.isupper() else 0.51)
        for character in text
    )
    return em_count * TABLE_FONT_SIZE * 2.54 / 72 + 2 * CELL_PADDING + 0.05


def count_lines(text: str, width: float) -> int:
    """Return the approximate number of lines that `text` takes in a column of `width`."""
    return sum(math.ceil(round(measure_text(line) / width, 6)) for line in text.split("\n"))


def measure_column(heading: str, cells: Sequence[str]) -> ColumnExtent:
    lines = {line for cell in cells for line in cell.split("\n")}
    word_widths = [measure_text(word) for word in {word for line in lines for word in line.split()}]
    word_widths += [1.1 * measure_text(word) for word in heading.split()]  # headings are bold
    minimum = min(MAX_WORD_WIDTH, max([measure_text("0"), *word_widths]))
    line_width, heading_width = max([minimum, *map(measure_text, lines)]), 1.1 * measure_text(heading)
    preferred = max(minimum, min(MAX_UNWRAPPED_WIDTH, max(line_width, heading_width / 4)))
    return ColumnExtent(minimum, preferred, max(line_width, heading_width))


def allocate_widths(extents: Sequence[ColumnExtent], total_width: float) -> list[float]:
    """Return widths that sum to `total_width`, interpolated between the two bounds of `extents` that enclose it."""
    lower = [0.0] * len(extents)
    for upper in map(list, zip(*extents, strict=True)):
        if sum(upper) >= total_width:
            fraction = (total_width - sum(lower)) / (sum(upper) - sum(lower))
            return [low + fraction * (high - low) for low, high in zip(lower, upper, strict=True)]
        lower = upper
    return [width * total_width / sum(lower) for width in lower]


def split_columns(extents: Sequence[ColumnExtent], total_width: float) -> list[list[int]]:
    """Return groups of column indices whose minimum widths each fit `total_width`. Every group starts with column 0."""
    groups = [[0]]
    for index in range(1, len(extents)):
        if sum(extents[column].minimum for column in [*groups[-1], index]) > total_width:
            groups.append([0])
        groups[-1].append(index)
    return groups
