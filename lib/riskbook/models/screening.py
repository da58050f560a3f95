"""Reduce a wide table's candidate terms to a number that can be fitted."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from riskbook.compute.tasks import record_limit
from riskbook.models import penalised
from riskbook.models.design import Design
from riskbook.models.terms import Term

MAX_DESIGN_COLUMNS = 400


def screen_terms(
    terms: list[Term], X: pd.DataFrame, likelihood: penalised.Likelihood, keep: Collection[str]
) -> tuple[list[Term], np.ndarray]:
    """Screen `terms` to `MAX_DESIGN_COLUMNS` by score test. Also return the others' parts, scores and information."""
    if sum(len(term.parts) for term in terms) <= MAX_DESIGN_COLUMNS:
        return terms, np.empty((3, 0))
    record_limit(f"Each fit first screened the candidates, by their score tests, to {MAX_DESIGN_COLUMNS} coefficients.")
    ones = np.ones((len(X), 1))
    null = ones @ penalised.fit_fixed_penalties(Design(ones), likelihood, np.zeros(1)).coefficients
    residuals, univariate_statistics = likelihood.compute_residuals(null), []
    for term in terms:
        design = term.build_design(X[term.shape.name])
        design -= design.mean(axis=0)
        univariate_statistics.append(
            np.array([term.parts, residuals @ design, np.diag(likelihood.compute_information(design, null))])
        )
    strength = [
        (score**2 / (information + 1) - 1).sum() / np.sqrt(len(score))
        for _, score, information in univariate_statistics
    ]
    order = sorted(range(len(terms)), key=lambda item: (terms[item].shape.name not in keep, -strength[item]))
    term_count = max(
        len(keep), int(np.searchsorted(np.cumsum([len(terms[item].parts) for item in order]), MAX_DESIGN_COLUMNS))
    )
    return [terms[item] for item in sorted(order[:term_count])], np.hstack(
        [np.empty((3, 0)), *(univariate_statistics[item] for item in order[term_count:])]
    )
