"""Harrell's C, computed without enumerating the pairs."""

import numpy as np
import pandas as pd

from riskbook.metrics.intervals import Z
from riskbook.metrics.predictions import as_predictions
from riskbook.metrics.risk_sets import get_entry_times, get_sampling_weights


def _count_later_with_lower_risk(time: np.ndarray, risk: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return, for each row, the sum of `counts` over rows with a strictly later `time` and a strictly lower `risk`."""
    order = np.lexsort((-risk, -time))  # so that no row of the same time comes first with a lower risk
    rank, counts, pair_counts = np.unique(risk, return_inverse=True)[1][order], counts[order], np.zeros(len(time))
    # A lower rank first differs at some bit, where it has 0 and the row's own has 1.
    for bit in range(int(rank.max()).bit_length()):
        is_set = (rank >> bit) & 1
        pair_counts += (
            is_set * pd.Series(counts * (1 - is_set)).groupby(rank >> (bit + 1), sort=False).cumsum().to_numpy()
        )
    return pair_counts[np.argsort(order)]


def _count_pairs(rows: pd.DataFrame) -> pd.DataFrame:
    """Return each row's weighted number of comparable `pairs`, and concordant minus discordant as `net_concordant`."""
    rows = rows[get_entry_times(rows) < rows["time"]]
    if rows.empty:
        return pd.DataFrame({"patient": rows["patient"], "net_concordant": 0.0, "pairs": 0.0})
    # A second copy of a delayed entrant, with a negative weight, cancels its pairs with the events before its entry.
    entry = get_entry_times(rows)
    is_delayed = np.isfinite(entry)
    source = np.r_[np.arange(len(rows)), np.flatnonzero(is_delayed)]
    is_copy = np.arange(len(source)) >= len(rows)
    event, risk = rows["outcome"].to_numpy()[source] * ~is_copy, rows["risk"].to_numpy()[source]
    weight = rows["sampling_weight"].to_numpy()[source] * np.where(is_copy, -1.0, 1.0)
    # A competing event precludes the event, so its row ranks after every event time.
    exit_time = np.r_[rows["time"].mask(rows["competing"], np.inf), entry[is_delayed]]
    time = 2 * np.unique(exit_time, return_inverse=True)[1] + 1 - event
    net_concordant, pairs = np.zeros(len(source)), np.zeros(len(source))
    for sign, own, others in ((1, weight * event, weight), (-1, weight, weight * event)):
        concordant, discordant = (
            _count_later_with_lower_risk(sign * time, side * sign * risk, others) for side in (1, -1)
        )
        order = np.argsort(sign * time)
        cumulative = np.r_[0, np.cumsum(others[order])]
        net_concordant += own * (concordant - discordant)
        pairs += own * (cumulative[-1] - cumulative[np.searchsorted(sign * time[order], sign * time, "right")])
    patient = rows["patient"].to_numpy()[source]
    return pd.DataFrame({"patient": patient, "net_concordant": net_concordant, "pairs": pairs})


def compute_harrell_c(rows: pd.DataFrame) -> list[float]:
    """Return Harrell's C and its interval clustered by patient. With a `centre`, only pairs within one are compared."""
    centre, rows = as_predictions(rows).centre, rows.assign(sampling_weight=get_sampling_weights(rows))
    parts = [rows] if centre is None else [subset for _, subset in rows.groupby(centre)]
    net_concordant, pairs = pd.concat(map(_count_pairs, parts)).groupby("patient").sum().to_numpy().T
    if pairs.sum() < 1e-9:
        return [np.nan] * 3
    excess = net_concordant.sum() / pairs.sum()
    margin = Z * np.linalg.norm(net_concordant - excess * pairs) / pairs.sum()
    return list(np.clip((1 + excess) / 2 + np.array([0, -margin, margin]), 0, 1))
