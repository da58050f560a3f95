"""Withhold the small cells of a contingency table."""

import numpy as np

from riskbook.limits import MIN_REPORTABLE_COUNT


def mask_small_cells(counts: np.ndarray) -> np.ndarray:
    """Mark the cells to withhold from a two-way table of patient `counts` whose margins are published.

    They form a block of at least two rows and two columns that contains every count under the limit except 0, so that
    no cell follows from the margins by subtraction.
    """

    def add_complement(is_selected: np.ndarray, table: np.ndarray, is_crossed: np.ndarray) -> np.ndarray:
        """If one row is selected, also select the smallest other that has patients, in the crossed columns if any."""
        overlap, total = table[:, is_crossed].sum(axis=1), table.sum(axis=1)
        candidates = np.flatnonzero(~is_selected & (total > 0))
        if is_selected.sum() == 1 and len(candidates):
            is_selected[min(candidates, key=lambda index: (overlap[index] == 0, total[index]))] = True
        return is_selected

    is_small = (counts > 0) & (counts < MIN_REPORTABLE_COUNT)
    rows = add_complement(is_small.any(axis=1), counts, is_small.any(axis=0))
    return np.outer(rows, add_complement(is_small.any(axis=0), counts.T, rows))
