"""Successive halving: every candidate runs on the first folds, and only the promising ones on the rest."""

import math
from typing import NamedTuple

import numpy as np

from riskbook.metrics.calibration import fit_sigmoid
from riskbook.metrics.scores import compute_log_losses

# Until the last rung a forest has only this many trees, which is enough to rank its settings.
SCREENING_TREE_COUNT = 40
# A search with more candidates than this eliminates no candidate of `CHEAP_MODELS`.
MAX_SHORT_SEARCH_CANDIDATES = 10
CHEAP_MODELS = ("logistic", "knn")


class Rung(NamedTuple):
    """A stage of successive halving, in which `candidates` candidates are each evaluated on `folds` folds."""

    candidates: int
    folds: int


def plan_rungs(search: str, candidates: int, folds: int) -> list[Rung]:
    """Return the stages. For 50 candidates and 10 folds, racing runs 50 on 1 fold, 10 on 3 and 3 on all 10."""
    if search == "exhaustive":
        return [Rung(candidates, folds)]
    folds_by_count = {
        candidates: math.ceil(folds / 10),
        min(candidates, max(3, candidates // 5)): math.ceil(folds * 0.3),
        min(candidates, max(2, candidates // 16)): folds,
    }
    return [Rung(*rung) for rung in folds_by_count.items()]


def compute_screening_score(outcome: np.ndarray, risk: np.ndarray) -> float:
    """Return the negative log loss after logistic recalibration.

    It has a much lower variance than F1 on a few folds. Unlike plain log loss, it does not penalise the inflated risks
    that follow deletion or SMOTE, which a tuned threshold compensates for.

    Parameters
    ----------
    outcome, risk : ndarray of shape (n_rows,)
        The 0/1 outcomes, and one candidate's out-of-fold risks.
    """
    calibrator = fit_sigmoid(outcome, risk)
    # A negative slope would reward a candidate for a reversed ranking.
    calibrated = calibrator(risk) if calibrator.slope > 0 else np.full(len(risk), outcome.mean())
    return -float(compute_log_losses(outcome, calibrated).mean())
