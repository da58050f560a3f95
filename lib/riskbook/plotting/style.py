"""The colour-blind-safe style and shared layout of every figure."""

import textwrap
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from io import BytesIO
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.font_manager import findSystemFonts, fontManager

from riskbook.config.settings import PIPELINES

PALETTE = sns.color_palette("colorblind")
BLUE, ORANGE, GREEN, GREY = PALETTE[0], PALETTE[3], PALETTE[2], "0.45"
MARKERS = "osD^vPX*"
_PIPELINE_COLORS = dict(zip(PIPELINES, [PALETTE[index] for index in (7, 1, 5, 0, 9, 4, 3)], strict=True))
# Journals require Arial. The next two have its metrics.
JOURNAL_FONTS = ("Arial", "Liberation Sans", "Arimo")
FALLBACK_FONT = "DejaVu Sans"  # bundled with matplotlib


class _DisplayableFigure(Figure):
    """A figure that Jupyter displays although pyplot does not manage it."""

    def _repr_png_(self) -> bytes:
        self.savefig(buffer := BytesIO(), format="png")
        return buffer.getvalue()


@cache
def find_font_families() -> tuple[str, ...]:
    """Return the first installed of JOURNAL_FONTS, if any, and then FALLBACK_FONT for the characters that it lacks."""
    if not set(JOURNAL_FONTS) & set(fontManager.get_font_names()):  # a cached list, which omits later installations
        prefixes = tuple(name.replace(" ", "").lower() for name in JOURNAL_FONTS)
        for path in sorted(path for path in findSystemFonts() if Path(path).name.lower().startswith(prefixes)):
            with suppress(RuntimeError, OSError):  # a font that FreeType cannot read
                fontManager.addfont(path)
    return (*[name for name in JOURNAL_FONTS if name in fontManager.get_font_names()][:1], FALLBACK_FONT)


def use_style() -> None:
    overrides = {
        "font.family": list(find_font_families()),
        "axes.spines.top": False,
        "axes.spines.right": False,
        "legend.frameon": False,
        "text.parse_math": False,  # a user's `$x$` is text
        "svg.fonttype": "none",
        "svg.hashsalt": "riskbook",
    }
    sns.set_theme(context="paper", style="ticks", palette="colorblind", rc=overrides)


def get_color(name: str, index: int) -> Any:
    """Return the fixed colour of the pipeline `name`, or else the palette's at `index`."""
    return _PIPELINE_COLORS.get(name, [BLUE, ORANGE, GREEN, *PALETTE[4:]][index % 9])


def get_marker(name: str, index: int) -> str:
    """Return the fixed marker of the pipeline `name`, or else that at `index`, so colour is not the only cue."""
    return MARKERS[(PIPELINES.index(name) if name in PIPELINES else index) % len(MARKERS)]


def create_panels(
    count: int = 1, height: float = 3.2, across: int = 4, width: float = 7.4, **subplot_options: Any
) -> tuple[Figure, list[Any]]:
    """Return a figure and its `count` axes, `across` to a row, each `height` inches tall."""
    columns = min(count, across)
    rows = -(-count // columns)
    figure = _DisplayableFigure(figsize=(width, height * rows), layout="constrained")
    axes = list(np.ravel(figure.subplots(rows, columns, **subplot_options)))
    for unused_axis in axes[count:]:
        unused_axis.set_visible(False)
    return figure, axes[:count]


def add_top_legend(figure: Figure, axis: Any, across: int = 4) -> None:
    figure.legend(*axis.get_legend_handles_labels(), loc="outside upper center", ncols=across)


def truncate_label(label: str, length: int = 40) -> str:
    """Truncate `label` to `length` characters, so that it leaves space for the axes."""
    return label if len(label) <= length else label[: length - 1] + "…"


def _get_common_prefix_length(first: str, second: str) -> int:
    return next((index for index, pair in enumerate(zip_longest(first, second)) if len(set(pair)) > 1), len(first))


def truncate_labels(labels: Iterable[str], length: int = 40) -> list[str]:
    """Truncate `labels` to about `length` characters, keeping the part in which those with a common prefix differ."""
    labels, head = list(labels), length // 3

    def truncate_one_label(label: str) -> str:
        shared = max((_get_common_prefix_length(label, other) for other in labels if other != label), default=0)
        if len(label) <= length or shared < length - 3:
            return truncate_label(label, length)
        tail_length = length - head - 1
        start = min(max(label.rfind(" ", 0, shared) + 1, shared - tail_length // 2), len(label) - tail_length)
        return f"{label[:head]}…{truncate_label(label[start:], tail_length)}"

    truncated = {label: truncate_one_label(label) for label in labels}
    duplicates = {
        label: [other for other in truncated if truncated[other] == text] for label, text in truncated.items()
    }
    return [
        truncated[label] + (f" ({duplicates[label].index(label) + 1})" if len(duplicates[label]) > 1 else "")
        for label in labels
    ]


def get_short_labels(names: Iterable[str], label: Callable[[str], str], length: int) -> dict[str, str]:
    """Map each of `names` to its `label`, truncated to `length` and distinct from the others."""
    names = list(names)
    return dict(zip(names, truncate_labels(map(label, names), length), strict=True))


def get_line_style(index: int, count: int) -> dict[str, Any]:
    """Return a wider, paler line for a lower `index`, so that later curves do not hide it."""
    depth = min(count - 1 - index, 3)
    return {"linewidth": 1.1 + 1.1 * depth, "alpha": 1 - 0.13 * depth}


def wrap_label(label: str, width: int = 30) -> str:
    return textwrap.fill(truncate_label(label, 2 * width), width)


def mark_simulated(figure: Figure) -> None:
    """Label `figure` as simulated, because it may be reused without its caption."""
    strip = 0.14 / figure.get_figheight()
    figure.set_layout_engine("constrained", rect=(0, strip, 1, 1 - strip))
    figure.text(0.995, strip / 4, "Simulated data", ha="right", size=8, color=GREY, style="italic")
