"""The observed and predicted risk at each total of a points card."""

import numpy as np
import pandas as pd

from riskbook.cohort.cohort import Cohort
from riskbook.limits import MIN_REPORTABLE_COUNT
from riskbook.metrics.censoring import assign_censoring_weights
from riskbook.metrics.scores import compute_event_rate, compute_mean_risk
from riskbook.model_selection.strategies import assign_population_weights
from riskbook.models.points import PointsCard
from riskbook.models.sampling import Sample


def _is_reportable(rows: pd.DataFrame) -> bool:
    """Return True if each outcome that occurs in `rows` has at least `MIN_REPORTABLE_COUNT` patients."""
    return bool(rows.groupby("outcome")["patient"].nunique().min() >= MIN_REPORTABLE_COUNT)


def tabulate_score_bands(card: PointsCard, cohort: Cohort) -> pd.DataFrame:
    """Return the row count `n`, `events`, mean `predicted` risk and `observed` risk by `score`.

    Adjacent scores are merged until no count is under the disclosure limit, so none follows by subtraction.
    """
    X = cohort.predictors
    rows = Sample.from_cohort(cohort).to_predictions_frame()
    rows = rows.assign(risk=card.predict_proba(X)[:, 1], total=np.asarray(card.compute_totals(X), dtype=int))
    rows = assign_population_weights(rows, cohort.prevalence)
    bands: list[pd.DataFrame] = []
    for _, scored in rows.groupby("total"):
        bands.append(pd.concat([bands.pop(), scored]) if bands and not _is_reportable(bands[-1]) else scored)
    while len(bands) > 1 and not _is_reportable(bands[-1]):
        bands[-2:] = [pd.concat(bands[-2:])]
    return pd.DataFrame(
        {
            "score": " to ".join(map(str, sorted({band["total"].min(), band["total"].max()}))),
            "n": len(band),
            "events": int(band["outcome"].sum()),
            "predicted": compute_mean_risk(band),
            "observed": compute_event_rate(assign_censoring_weights(band)),
        }
        for band in bands
    )
