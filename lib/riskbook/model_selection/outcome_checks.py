"""Detect miscoded outcomes and time units, by comparing them with a model's risks."""

import numpy as np

from riskbook.checks.input_validation import AcceptFix
from riskbook.cohort.follow_up import find_time_unit
from riskbook.config.study import DAYS_PER_UNIT
from riskbook.errors import Fix, UserError
from riskbook.formula.parser import quote_column_name
from riskbook.metrics.intervals import Z
from riskbook.metrics.scores import (
    compute_auc,
    compute_event_rate,
    compute_mean_risk,
    count_patients_by_outcome,
    get_known_arrays,
)
from riskbook.model_selection.external_validation import ScoredCohort
from riskbook.models.stored_model import StoredModel
from riskbook.text import format_rounded_number


def check_outcome_definition(model: StoredModel, cohort: ScoredCohort) -> None:
    """Raise if the unit of `time` or the coding of `outcome` appears wrong, unless that column is `accepted`."""
    if cohort.new.study.time not in cohort.accepted:
        check_time_unit(model, cohort)
    if cohort.new.study.outcome not in cohort.accepted:
        check_outcome_coding(model, cohort)


def check_time_unit(model: StoredModel, cohort: ScoredCohort) -> None:
    """Raise if the unit of `time` is unstated, and the follow-up and the events suggest another than the model's."""
    study, user_keys, model_horizon = cohort.new.study, cohort.new.user_keys, model.description.horizon
    if not (cohort.follow_up and study.time and model_horizon):
        return
    is_labelled = study.time in user_keys.get("labels", {}) and cohort.follow_up.horizon.unit in DAYS_PER_UNIT
    if (is_labelled or find_time_unit(study.time)) and (model_horizon.unit in DAYS_PER_UNIT or "horizon" in user_keys):
        return
    rows = cohort.sample.to_predictions_frame().assign(risk=cohort.scores["risk"])
    observed, expected = compute_event_rate(rows), compute_mean_risk(rows)
    upper_quartile = np.quantile(cohort.follow_up.time, 0.75)
    may_be_shorter = upper_quartile > 3 * cohort.follow_up.horizon.time and observed < 0.7 * expected
    may_be_longer = model_horizon.unit != "years" and observed > 2 * expected
    if not (may_be_shorter or may_be_longer):
        return
    suggest_keys = cohort.new.suggest_keys
    fixes: list[Fix] = (
        [suggest_keys("State its unit, such as days, months or years", labels={study.time: {"unit": "UNIT"}})]
        if model_horizon.unit in DAYS_PER_UNIT
        else [
            AcceptFix([study.time], "If the unit is the same"),
            suggest_keys("Otherwise convert it", derive={study.time: f"{quote_column_name(study.time)} * FACTOR"}),
        ]
    )
    raise UserError(
        f"The unit of '{study.time}' is not known to be the model's, which gives the risk within {model_horizon}. "
        f"A quarter of its times are over {format_rounded_number(upper_quartile)}, and {observed:.1%} had the event by "
        f"{format_rounded_number(cohort.follow_up.horizon.time)} where {expected:.1%} were expected.",
        *fixes,
    )


def check_outcome_coding(model: StoredModel, cohort: ScoredCohort) -> None:
    """Raise if the AUC is significantly below 0.5, or is below 0.5 with an event rate near the expected complement."""
    rows, name = cohort.sample.to_predictions_frame().assign(risk=cohort.scores["base_risk"]), cohort.new.study.outcome
    outcome, risk, _, weight = get_known_arrays(rows)
    auc, rate = compute_auc(outcome, risk, weight), compute_event_rate(rows)
    expected_rate = model.description.event_rate or np.average(risk, weights=weight)
    null_standard_error = np.sqrt(sum(1 / (12 * count) for count in count_patients_by_outcome(rows)))
    rate_difference = abs(rate - expected_rate)
    is_near_complement = rate_difference > 0.3 and abs(rate - (1 - expected_rate)) < rate_difference / 2
    if auc < 0.5 - Z * null_standard_error or (auc < 0.5 and is_near_complement):
        survival_fix = "Or the equation's formula may give survival, not risk: then write `risk` as 1 - (that formula)."
        raise UserError(
            f"The outcome '{name}' is probably coded the other way round: patients with the event were given lower risks "
            f"(an AUC of {auc:.2f}), and {rate:.0%} had it, where {expected_rate:.0%} would be usual. "
            f"The model's event is '{model.description.classes[1]}'.",
            "" if model.schema.rows else survival_fix,
            AcceptFix([name], "If the coding is right"),
            cohort.new.suggest_keys("Otherwise name this cohort's value for the event", event="VALUE"),
        )
