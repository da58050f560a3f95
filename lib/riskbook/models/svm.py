"""SVM decision values for many candidates from one distance matrix, and their Platt calibration."""

from collections.abc import Sequence

import numpy as np
from sklearn import config_context
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.svm import SVC

from riskbook.metrics.calibration import LogisticCalibrator, fit_platt
from riskbook.models.estimators import Candidate

PLATT_FOLDS = 3
# Training X and y, then held-out X and y.
InnerFold = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


def resolve_gamma(gamma: float | str, X: np.ndarray) -> float:
    """Return the numeric value that `SVC` uses for `gamma` when it is fitted to `X`."""
    if gamma in ("scale", "auto"):
        return 1 / (X.shape[1] * (X.var() if gamma == "scale" else 1))
    return float(gamma)


def compute_svm_margins(X: np.ndarray, y: np.ndarray, query: np.ndarray, candidates: Sequence[Candidate]) -> np.ndarray:
    """Return the decision values for `query`, with a row for each of `candidates`."""
    training_distances = euclidean_distances(X, squared=True)
    query_distances = euclidean_distances(X, query, squared=True)
    kernel, margins = np.empty_like(training_distances), []

    def compute_rbf_kernel(squared_distances: np.ndarray, gamma: float, out: np.ndarray | None = None) -> np.ndarray:
        # exp(-80) is zero to an SVM, and underflow is many times slower than arithmetic.
        out = np.multiply(squared_distances, -gamma, out=out)
        return np.exp(np.maximum(out, -80, out=out), out=out)

    with config_context(assume_finite=True):
        for candidate in candidates:
            gamma = resolve_gamma(candidate["gamma"], X)
            svm = SVC(C=candidate["C"], kernel="precomputed").fit(
                compute_rbf_kernel(training_distances, gamma, kernel), y
            )
            margins.append(
                svm.dual_coef_[0] @ compute_rbf_kernel(query_distances[svm.support_], gamma) + svm.intercept_[0]
            )
    return np.array(margins)


def fit_platt_calibrators(
    inner_folds: Sequence[InnerFold], candidates: Sequence[Candidate]
) -> list[LogisticCalibrator]:
    """Return each candidate's Platt calibrator, fitted to its held-out decision values in `inner_folds`."""
    margins = np.hstack([compute_svm_margins(X, y, query, candidates) for X, y, query, _ in inner_folds])
    outcome = np.concatenate([query_y for *_, query_y in inner_folds])
    return [fit_platt(outcome, held_out_margins) for held_out_margins in margins]
