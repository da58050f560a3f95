"""The participant flow diagram."""

import textwrap
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from matplotlib.figure import Figure

from riskbook.plotting.style import BLUE, GREY, create_panels, truncate_label


def plot_participant_flow(steps: Sequence[tuple[str, int]], parts: dict[str, np.ndarray]) -> Figure:
    """Plot the participant flow diagram: the rows that each step excluded, and the outcomes of those that remain.

    Parameters
    ----------
    steps : sequence of (str, int)
        Each selection step and the row count after it, such as `cohort.flow`.
    parts : dict of str to ndarray
        The outcomes of all analysed rows and then of up to two partitions, by label. NaN is a row that was censored
        before the horizon, and 2 is a competing event.
    """
    exclusions = [(step, before - after) for (_, before), (step, after) in pairwise(steps) if after < before]
    figure, [axis] = create_panels(1, 0.95 * (len(exclusions) + 2 + (len(parts) > 1)), width=6.8)
    axis.set(xlim=(0, 1), ylim=(len(exclusions) + 1.5 + (len(parts) > 1), -0.5))
    axis.axis("off")

    def draw_box(
        x: float, y: float, text: str, start: tuple[float, float] | None = None, fill: str = "#e8f1f8"
    ) -> None:
        box_style = {"boxstyle": "square,pad=0.55", "facecolor": fill, "edgecolor": BLUE}
        arrow = {"arrowstyle": "->", "color": GREY, "shrinkA": 0, "shrinkB": 0}
        box = axis.text(x, y, text, ha="center", va="center", size=8.5, bbox=box_style, zorder=4)
        if start:
            axis.annotate("", (x, y), start, arrowprops=arrow | {"patchB": box.get_bbox_patch()}).set_zorder(5)

    def format_counts(name: str) -> str:
        outcome = parts[name]
        text = f"{name}: {len(outcome):,}\n{np.sum(outcome == 1):,} with the event, {np.sum(outcome == 0):,} without"
        censored_count = np.isnan(outcome).sum()
        if competing_count := np.sum(outcome == 2):
            censored = f", {censored_count:,} censored before the horizon" if censored_count else ""
            return (
                f"{name}: {len(outcome):,}\n{np.sum(outcome == 1):,} with the event, {competing_count:,} with a "
                f"competing event,\n{np.sum(outcome == 0):,} event-free{censored}"
            )
        return f"{text},\n{censored_count:,} censored before the horizon" if censored_count else text

    centre_x, (analysed, *partitions) = 0.32 if exclusions else 0.5, parts
    draw_box(centre_x, 0, f"{truncate_label(steps[0][0], 50)}: {steps[0][1]:,}")
    for index, (step, excluded_count) in enumerate(exclusions, start=1):
        text = textwrap.fill(truncate_label(step, 130), 42)
        draw_box(0.76, index, f"{text}: {excluded_count:,}", (centre_x, index), fill="0.96")
    analysed_y = len(exclusions) + 1
    draw_box(centre_x, analysed_y - 0.1, format_counts(analysed), (centre_x, 0.17))
    for x, name in zip([0.22, 0.76], partitions, strict=False):
        draw_box(x, analysed_y + 1.1, format_counts(name), (centre_x, analysed_y + 0.14))
    return figure
