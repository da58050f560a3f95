"""Plot the missing values of a cohort's most incomplete predictors."""

import numpy as np
import pandas as pd
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from riskbook.cohort.cohort import Cohort
from riskbook.plotting.style import BLUE, ORANGE, add_top_legend, create_panels, truncate_labels

MAX_PREDICTORS = 30
MAX_DRAWN_ROWS = 3000  # a class with over twice as many is subsampled


def _mark_missing_values(cohort: Cohort) -> pd.DataFrame:
    """Return the missing-value mask of up to `MAX_PREDICTORS` incomplete predictors, most incomplete first."""
    is_missing = cohort.predictors.isna()
    proportions = is_missing.mean().sort_values(ascending=False, kind="stable")
    return is_missing[proportions[proportions > 0].index[:MAX_PREDICTORS]]


def plot_missingness_map(cohort: Cohort) -> Figure | None:
    """Plot each row's missing values by outcome, or return None if there are none.

    Rows are sorted by their pattern, so the figure does not reveal their order in the file.

    Parameters
    ----------
    cohort : Cohort
        From `load_cohort`.
    """
    is_missing, event_rate = _mark_missing_values(cohort), cohort.outcome.mean()
    if not (predictors := list(is_missing)):
        return None
    widths = np.clip([1 - event_rate, event_rate], 0.25, 0.75)
    figure, axes = create_panels(2, 1.2 + 0.17 * len(predictors), sharey=True, width_ratios=widths)
    panels = zip(axes, ["Non-events", "Events"], [BLUE, ORANGE], strict=True)
    for outcome, (axis, title, color) in enumerate(panels):
        rows = is_missing[cohort.outcome == outcome].sort_values(predictors, ascending=False)
        axis.imshow(
            rows.to_numpy()[:: max(1, len(rows) // MAX_DRAWN_ROWS)].T,
            aspect="auto",
            interpolation="nearest",
            cmap=ListedColormap(["0.95", color]),
            vmin=0,
            vmax=1,
            extent=(0, len(rows), len(predictors) - 0.5, -0.5),
        )
        axis.set(title=title, xlabel=cohort.unit.capitalize())
    axes[0].set_yticks(range(len(predictors)), truncate_labels(map(cohort.get_label, predictors)))
    return figure


def plot_missingness_by_outcome(cohort: Cohort) -> Figure | None:
    """Plot the proportion missing among events and non-events, or return None if no value is missing.

    Parameters
    ----------
    cohort : Cohort
        From `load_cohort`.
    """
    is_missing = _mark_missing_values(cohort)
    if not (predictors := list(is_missing)):
        return None
    figure, [axis] = create_panels(1, 1.3 + 0.17 * len(predictors))
    proportions, positions = is_missing.groupby(cohort.outcome).mean().to_numpy(), np.arange(len(predictors))
    axis.hlines(positions, *proportions, color="0.75")
    axis.plot(proportions[0], positions, "o", color=BLUE, label="Non-events")
    axis.plot(proportions[1], positions, "D", color=ORANGE, label="Events")
    axis.set_yticks(positions, truncate_labels(map(cohort.get_label, predictors)))
    axis.set(xlabel="Missing", xlim=(0, None), ylim=(len(positions) - 0.5, -0.5))
    axis.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    add_top_legend(figure, axis)
    return figure
