"""Test whether missingness is associated with the outcome."""

import numpy as np
import pandas as pd


def compare_missingness_by_outcome(X: pd.DataFrame, outcome: np.ndarray) -> pd.DataFrame:
    """For each incomplete predictor: the missing counts in `non_events` and `events`, Fisher's `p`, and whether it is
    `linked` (Bonferroni-corrected 5%).
    """
    from scipy.stats import fisher_exact  # slow to import, and most commands do not need it

    totals = np.bincount(outcome, minlength=2)
    missing_counts = {
        name: np.bincount(outcome[column.isna()], minlength=2) for name, column in X.items() if column.hasnans
    }
    rows = [(*counts, fisher_exact([counts, totals - counts]).pvalue) for counts in missing_counts.values()]
    table = pd.DataFrame(rows, list(missing_counts), ["non_events", "events", "p"])
    return table.assign(linked=table["p"] * len(table) < 0.05)
