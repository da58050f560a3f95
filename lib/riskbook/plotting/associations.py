"""The forest plot of unadjusted and adjusted ratios."""

import textwrap

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

from riskbook.plotting.style import BLUE, GREY, add_top_legend, create_panels, truncate_label

MAX_CONTRASTS = 30


def plot_associations(ratios: pd.DataFrame, ratio_name: str) -> Figure | None:
    """Draw a forest plot of unadjusted and adjusted ratios, or return None if there are none.

    Parameters
    ----------
    ratios : DataFrame
        From `summarize_associations`. The first 30 rows are plotted.
    ratio_name : str
        The axis label, such as "odds ratio".
    """
    if (ratios := ratios.head(MAX_CONTRASTS)).empty:
        return None
    is_first = (ratios["predictor"] != ratios["predictor"].shift()).to_numpy()
    positions = np.arange(len(ratios)) + 0.8 * is_first.cumsum()  # leaves a line for each predictor's heading
    figure, [axis] = create_panels(1, min(8.7, 1.2 + 0.25 * positions[-1]))
    axis.axvline(1, color="0.6", linewidth=0.8, linestyle=":")
    series = [
        ("Unadjusted", ["unadjusted", "unadjusted_low", "unadjusted_high"], -0.17, GREY, "o", "white"),
        ("Adjusted", ["estimate", "low", "high"], 0.17, BLUE, "s", BLUE),
    ]
    for label, (estimate, low, high), offset, color, marker, fill in series:
        axis.hlines(positions + offset, ratios[low], ratios[high], color=color, linewidth=1)
        axis.plot(ratios[estimate], positions + offset, marker, color=color, mfc=fill, mew=1, ms=4, label=label)
    steps = [textwrap.shorten(step, 70, placeholder="…") for step in ratios["step"]]
    headings = [truncate_label(label, 56) for label in ratios["predictor"][is_first]]
    axis.set_yticks([*positions, *(positions[is_first] - 0.8)], [*steps, *headings], size=8)
    for heading in axis.get_yticklabels()[len(steps) :]:
        heading.set_fontweight("bold")
    axis.set(xscale="log", xlabel=f"{ratio_name.capitalize()} (95% CI)", ylim=(positions[-1] + 0.7, -0.6))
    low_limit, high_limit = min(axis.get_xlim()[0], 0.45), max(axis.get_xlim()[1], 2.2)
    axis.set_xlim(low_limit, high_limit)
    axis.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high_limit < 5000 * low_limit else (1,)))
    axis.xaxis.set_major_formatter("{x:g}")
    axis.xaxis.set_minor_locator(NullLocator())
    axis.tick_params(axis="y", length=0)
    add_top_legend(figure, axis)
    return figure
