"""Check the proportional hazards assumption of a fitted `EquationModel`."""

import pandas as pd

from riskbook.cohort.cohort import Cohort
from riskbook.metrics.proportional_hazards import (
    estimate_period_hazard_ratios,
    find_nonproportional_terms,
    run_proportional_hazards_test,
)
from riskbook.models.effect_summary import format_term_label, list_contrasts
from riskbook.models.equation_model import EquationModel
from riskbook.models.sampling import Sample


def compute_hazard_trends(model: EquationModel, cohort: Cohort) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """Test each term for proportional hazards, and estimate the hazard ratios early and late for any that fails.

    Parameters
    ----------
    model : EquationModel
        Fitted to `cohort`, with at least one predictor.
    cohort : Cohort
        With a time-to-event outcome. A missing value counts as its term's mean.

    Returns
    -------
    tests : DataFrame
        The score test of each term, and in the last row the global test.
    ratios : DataFrame or None
        The unpenalised `early` and `late` ratios by `term` and `contrast`, or None if no term fails.
    """
    rows, regression = Sample.from_cohort(cohort).to_predictions_frame(), model.regression_
    design = regression.build_design(dict(cohort.predictors.items()))
    effects = {format_term_label(cohort, effect): effect for effect in regression.effects}
    columns = {label: range(effect.columns.start, effect.columns.stop) for label, effect in effects.items()}
    tests = run_proportional_hazards_test(rows, design, columns, linear := design @ regression.fit.coefficients)
    tables = []
    for label in find_nonproportional_terms(tests):
        effect = effects[label]
        contrasts = list_contrasts(model, cohort, effect)
        # An interacting predictor's contrasts span several terms, which are refitted together.
        refitted = [other for other in effects.values() if any(row[other.columns].any() for _, row in contrasts)]
        indices = [index for other in refitted for index in range(other.columns.start, other.columns.stop)]
        offset = linear - design[:, indices] @ regression.fit.coefficients[indices]
        ratios = estimate_period_hazard_ratios(
            rows, design[:, indices], {step: row[indices] for step, row in contrasts}, offset
        )
        tables.append(ratios.assign(term=label)[["term", *ratios]])
    return tests, pd.concat(tables, ignore_index=True) if tables else None
