"""Check, before any fit, that a study's choices for the regression model suit its cohort."""

from riskbook.cohort.cohort import Cohort
from riskbook.config.settings import Settings
from riskbook.config.study import Study
from riskbook.errors import UserError
from riskbook.limits import MIN_REPORTABLE_COUNT
from riskbook.model_selection.strategies import ValidationStrategy
from riskbook.models.complete_cases import mark_complete_rows, require_complete_cases
from riskbook.models.equation_model import EquationModel
from riskbook.text import pluralize_noun


def validate_specification(study: Study, cohort: Cohort, strategy: ValidationStrategy, settings: Settings) -> None:
    """Raise UserError unless `keep`, `added`, `linear`, `interactions`, `reference` and `missing_data` can be fitted."""
    forced, max_predictors = study.forced_predictors, settings.max_predictors
    for name in (name for name in forced if name in cohort.unusable):
        raise UserError(
            f"'{name}' is {cohort.unusable[name]}, so it cannot be in the model.",
            "Take it out of keep, added and interactions.",
        )
    if settings.primary == "stack" and study.secondary_horizons:
        raise UserError(
            f"`horizon` has {len(study.horizons)} times, and `primary: stack` gives a risk at only one.",
            "Give one horizon, or remove `primary`.",
        )
    if settings.missing_data == "complete_case":
        for training in (strategy.sample[train] for train, _ in strategy.splits):
            require_complete_cases(training.y, mark_complete_rows(training.X))
    model = EquationModel(
        missing_data=settings.missing_data,
        linear=study.linear,
        interactions=study.interactions,
        reference=study.reference,
    )
    named = {*forced, *study.linear, *study.reference}
    terms, interaction_terms = model.build_terms(cohort.predictors.filter(named), cohort.patient)
    for name in (name for name in study.added if terms[name] is None):
        raise UserError(
            f"'{name}' differs from its commonest value in under {MIN_REPORTABLE_COUNT} patients, or in too few "
            "at each level, so it cannot have a coefficient.",
            "Take it out of added, or join its levels under recode.",
        )
    for first, second in (pair for pair, term in interaction_terms.items() if term is None):
        raise UserError(
            f"Too few patients have both '{first}' and '{second}', or differ in them, to estimate their interaction.",
            "Take the pair out of interactions.",
        )
    if max_predictors and len(forced) > max_predictors:
        raise UserError(
            f"keep, added and interactions name {len(forced)} predictors, and max_predictors is {max_predictors}.",
            "Change one.",
        )
    if study.added and len(set(study.added)) in (max_predictors, cohort.predictors.shape[1]):
        raise UserError(
            f"`added` has {pluralize_noun(len(set(study.added)), 'predictor')}, which is as many as `max_predictors` or "
            "`predictors` allows, so the baseline model would be empty.",
            "Increase `max_predictors`, or add to `predictors`.",
        )
