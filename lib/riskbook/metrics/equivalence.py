"""Test claims by comparing confidence intervals with fixed margins."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Verdict:
    """The result of testing a claim, with the contrast that is least favourable to it.

    Parameters
    ----------
    verdict : str
        The category, such as "holds", "reversed", "not distinguishable" or "not tested".
    contrast : str
        The name of the least favourable contrast, or "" if none was tested.
    estimate, low, high : float
        That contrast's estimate and confidence limits.
    intervals : DataFrame
        `estimate`, `low` and `high` for every contrast.
    above, below : float
        The margins that the intervals were compared with.
    target : float
        The nominal value of each contrast, which is 0 for a difference.
    is_converse : bool
        Whether the claim is that some contrast lies outside the margins.
    """

    verdict: str
    contrast: str = ""
    estimate: float = np.nan
    low: float = np.nan
    high: float = np.nan
    intervals: pd.DataFrame = field(default_factory=pd.DataFrame, compare=False)
    above: float = 0
    below: float = np.inf
    target: float = 0
    is_converse: bool = False

    def negate_claim(self) -> Self:
        """Return the verdict on the claim that some contrast lies outside the margins."""
        opposite = {"holds": "reversed", "reversed": "holds"}.get(self.verdict, self.verdict)
        return replace(self, verdict=opposite, is_converse=not self.is_converse)


def evaluate_intervals(intervals: pd.DataFrame, above: float = 0, below: float = np.inf) -> Verdict:
    """Return "holds" if every interval lies within the margins, and "reversed" if any lies wholly outside them.

    Parameters
    ----------
    intervals : DataFrame
        `estimate`, `low` and `high` for each contrast. A row with a missing value is ignored.
    above, below : float
        The lower and upper margins.
    """
    intervals = intervals.dropna(subset=["estimate", "low", "high"])
    if intervals.empty:
        return Verdict("not tested")
    distance_inside = np.minimum(intervals["low"] - above, below - intervals["high"])
    distance_outside = np.maximum(above - intervals["high"], intervals["low"] - below)
    if (distance_outside > 0).any():
        verdict, contrast = "reversed", distance_outside.idxmax()
    else:
        verdict, contrast = "holds" if (distance_inside > 0).all() else "not distinguishable", distance_inside.idxmin()
    estimate, low, high = intervals.loc[contrast, ["estimate", "low", "high"]]
    return Verdict(verdict, str(contrast), estimate, low, high, intervals, above, below)
