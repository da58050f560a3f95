"""Updating a model in another cohort: the candidates' cross-validated risks, and the updated model."""

from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass

import numpy as np
import pandas as pd

from riskbook.cohort.transforms import list_compared_levels
from riskbook.compute.store import FitStore
from riskbook.metrics.calibration import (
    LOG_ODDS_EPSILON,
    IsotonicCalibrator,
    LogisticCalibrator,
    compute_prevalence_offset,
    fit_intercept,
    fit_recalibration,
)
from riskbook.metrics.censoring import assign_censoring_weights
from riskbook.metrics.decision_rule import DecisionRule, HeldOutRisks
from riskbook.metrics.hazards import to_log_hazard
from riskbook.metrics.miscalibration import estimate_recalibration_size
from riskbook.metrics.predictions import as_predictions
from riskbook.metrics.proportional_hazards import estimate_period_hazard_ratios, run_proportional_hazards_test
from riskbook.metrics.scores import compute_effective_size, compute_log_losses, get_known_arrays
from riskbook.model_selection.cross_validation import CachedEstimator, IndexSplit
from riskbook.model_selection.external_validation import ExternalCohort
from riskbook.models.equation import Equation
from riskbook.models.equation_export import create_shareable_equation
from riskbook.models.equation_model import EquationModel
from riskbook.models.equation_printer import find_unused_prefix
from riskbook.models.predictor_description import describe_predictor
from riskbook.models.sampling import Sample
from riskbook.models.stored_model import StoredModel
from riskbook.models.terms import format_linear_combination
from riskbook.text import make_value_key

FitCalibrator = Callable[[np.ndarray, np.ndarray, np.ndarray], LogisticCalibrator]


def fit_calibrator(predictions: pd.DataFrame, fit: FitCalibrator) -> LogisticCalibrator:
    outcome, risk, _, weight = get_known_arrays(assign_censoring_weights(predictions))
    return fit(outcome, risk, weight)


def compute_log_hazard_trend(predictions: pd.DataFrame, cox_slope: float) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Test a model's log hazard for a trend over follow-up, and estimate its hazard ratio early and late.

    Parameters
    ----------
    predictions : DataFrame
        The `rows` of a `ValidationResult` for a time to event.
    cox_slope : float
        The estimate of its `cox_slope` metric.

    Returns
    -------
    tests, ratios : DataFrame
        The score test of proportional hazards, and the ratios for a doubling of the predicted hazard.
    """
    design, term = to_log_hazard(predictions["risk"].to_numpy())[:, None], "the model"
    tests = run_proportional_hazards_test(predictions, design, {term: [0]}, cox_slope * design[:, 0])
    contrasts = {"a doubling of its predicted hazard": [np.log(2)]}
    return tests, estimate_period_hazard_ratios(predictions, design, contrasts, np.zeros(len(design))).assign(term=term)


@dataclass(frozen=True, eq=False)
class CandidateUpdates:
    """The candidates "as_stored", "new_intercept", "recalibrated" and "refitted", in that order of complexity."""

    predictions: dict[str, pd.DataFrame]  # cross-validated
    log_loss: pd.Series
    effective_size: float  # the effective number of patients, which converts a log loss to a deviance
    recalibration: LogisticCalibrator  # of the base risks, fitted to all rows
    refit: CachedEstimator


def cross_validate_updates(
    predictions: pd.DataFrame,
    sample: Sample,
    refit: EquationModel,
    splits: Sequence[IndexSplit],
    fit_cache: FitStore | None = None,
) -> CandidateUpdates:
    """Cross-validate four updates of a model: none, a new intercept, logistic recalibration, and a refit.

    Parameters
    ----------
    predictions : DataFrame
        The `rows` of the model's external `ValidationResult`.
    sample : Sample
        The predictors and outcomes of those rows.
    refit : EquationModel
        The unfitted model for the refit, with the `prevalence` of a case-control sample.
    splits : sequence of (train, test) positions
        Folds whose test sets partition the rows.
    fit_cache : FitStore, optional
        Where fits are run and cached.
    """

    def cross_validate_calibrator(rows: pd.DataFrame, fit: FitCalibrator) -> pd.DataFrame:
        risk = rows["risk"].to_numpy().copy()
        for train, test in splits:
            risk[test] = fit_calibrator(rows.iloc[train], fit)(risk[test])
        return rows.assign(risk=risk)

    estimator = CachedEstimator(refit, fit_cache or FitStore())
    uncalibrated = predictions.assign(risk=predictions["base_risk"])
    refitted_risk = estimator.fit_and_score(sample, splits).sort_values("row")["risk"].to_numpy()
    updates = {
        "as_stored": predictions,
        "new_intercept": cross_validate_calibrator(predictions, fit_intercept),
        "recalibrated": cross_validate_calibrator(uncalibrated, fit_recalibration),
        "refitted": predictions.assign(risk=refitted_risk),
    }
    log_loss, effective_size = _compute_update_losses(updates, refit.prevalence)
    recalibration = fit_calibrator(uncalibrated, fit_recalibration)
    return CandidateUpdates(updates, log_loss, effective_size, recalibration, estimator)


def select_simplest_update(log_loss: pd.Series, effective_size: float) -> str:
    """Return the simplest update whose deviance is within 6, or 0.2%, of the best.

    Parameters
    ----------
    log_loss : Series
        Each update's cross-validated log loss, simplest first.
    effective_size : float
        The effective number of patients.
    """
    deviance = 2 * effective_size * log_loss
    tolerance = max(6, 0.002 * deviance.min())
    return (deviance - deviance.min() <= tolerance).idxmax()


def update_model(
    model: StoredModel, cohort: ExternalCohort, updates: CandidateUpdates, update: str, seed: int
) -> StoredModel:
    """Fit an update to the whole external cohort, and return the updated model.

    An equation remains an equation, and a refit is always one. Any other model gets a new calibrator.

    Parameters
    ----------
    model : StoredModel
        The model that scored `cohort`.
    cohort : ExternalCohort
        From `read_external_cohort`.
    updates : CandidateUpdates
        From `cross_validate_updates`.
    update : {"as_stored", "new_intercept", "recalibrated", "refitted"}
        The update to fit.
    seed : int
        For any conformal cut-offs, which are fitted again.
    """
    equation, predictions = model.description.equation, updates.predictions["as_stored"]
    if update == "refitted":
        equation = _export_refitted_equation(updates.refit.fit(cohort.sample).equation_, model, cohort)
    elif equation and update == "recalibrated":
        equation = _append_calibrator(equation, updates.recalibration)
    elif equation and update == "new_intercept":
        equation = _append_calibrator(equation, fit_calibrator(predictions, fit_intercept))
    elif update != "as_stored":
        model = model.replace_metadata(rule=fit_updated_rule(model.rule, predictions, update, seed))
    if update != "as_stored":
        missing_proportions = cohort.sample.X.isna().mean().to_dict()
        model = model.replace_metadata(title=f"{model.description.title}, updated", gap_shares=missing_proportions)
    if not equation:
        return model
    changes = {"title": model.description.title, "threshold": model.rule.threshold if model.rule.fixed else None}
    return model.replace_equation(_complete_predictors(equation.model_copy(update=changes), cohort))


def _compute_update_losses(updates: dict[str, pd.DataFrame], prevalence: float | None) -> tuple[pd.Series, float]:
    """Return each update's log loss, and the effective number of patients.

    A case-control sample is scored at its own event rate, since population weights would make its cases negligible.
    """
    losses = {}
    for name, predictions in updates.items():
        outcome, risk, patient, weight = get_known_arrays(predictions)
        if prevalence:
            sampling_odds, weight = np.exp(-compute_prevalence_offset(outcome.mean(), prevalence)), np.ones(len(risk))
            risk = risk * sampling_odds / (risk * sampling_odds + 1 - risk)
        losses[name] = np.average(compute_log_losses(outcome, risk), weights=weight)
    if as_predictions(updates["as_stored"]).has_weighted_case_mix:
        return pd.Series(losses), estimate_recalibration_size(updates["as_stored"])
    return pd.Series(losses), compute_effective_size(patient, weight)


def fit_updated_rule(rule: DecisionRule, predictions: pd.DataFrame, update: str, seed: int) -> DecisionRule:
    """Return `rule` with the calibrator of `update`, and with any conformal cut-offs fitted again."""
    uncalibrated = predictions.assign(risk=predictions["base_risk"])
    calibrator = rule.calibrator or LogisticCalibrator(0, 1)
    shift = fit_calibrator(predictions, fit_intercept)
    if update == "recalibrated":
        calibrator = fit_calibrator(uncalibrated, fit_recalibration)
    elif isinstance(calibrator, IsotonicCalibrator):
        calibrator = IsotonicCalibrator(calibrator.risks, tuple(shift(np.array(calibrator.rates)).tolist()))
    else:
        calibrator = LogisticCalibrator(calibrator.intercept + shift.intercept, calibrator.slope)
    if not (rule.cutoffs and rule.alpha):
        return rule.model_copy(update={"calibrator": calibrator})
    outcome, risk, patient, _ = get_known_arrays(uncalibrated)
    return DecisionRule.fit(
        HeldOutRisks(outcome, risk, patient, seed), rule.alpha, rule.threshold if rule.fixed else None, calibrator
    )


def _append_calibrator(equation: Equation, calibrator: LogisticCalibrator) -> Equation:
    """Return `equation` with its risk transformed by `calibrator`. Its interval and other horizons no longer apply."""
    prefix = find_unused_prefix([*equation.predictors, *equation.terms], "old_(risk|lp)")
    risk, log_odds = f"{prefix}old_risk", f"{prefix}old_lp"
    terms = {
        risk: f"min(max({equation.risk}, {LOG_ODDS_EPSILON}), {1 - LOG_ODDS_EPSILON})",
        log_odds: f"log({risk} / (1 - {risk}))",
    }
    linear = format_linear_combination([(round(calibrator.intercept, 4), ""), (round(calibrator.slope, 4), log_odds)])
    changes = {
        "terms": equation.terms | terms,
        "risk": f"logistic({linear})",
        "interval": None,
        "risk_at": {},
        "baseline_hazard": {},
    }
    return Equation.model_validate(dict(equation) | changes)


def _export_refitted_equation(refitted: Equation, model: StoredModel, cohort: ExternalCohort) -> Equation:
    """Return `refitted` as a shareable equation that reads tables by the rules of `model`, with the same redactions."""
    metadata, horizon = model.description, cohort.follow_up.horizon if cohort.follow_up else None
    equation = create_shareable_equation(
        refitted,
        cohort.columns,
        cohort.sample.patient,
        cohort.labels,
        cohort.model_study,
        cohort.private_rules,
        metadata.conventions.visit_columns,
        predicts=metadata.predicts,
        simulated=metadata.simulated,
        horizon=horizon and horizon.time,
        time_unit=horizon and horizon.unit,
    )
    predictors = dict(equation.predictors)
    for name, original in metadata.equation.predictors.items() if metadata.equation else ():
        if name in predictors:
            changes = {
                "withheld": original.withheld or predictors[name].withheld,
                "raw": original.raw or predictors[name].raw,
            }
            predictors[name] = predictors[name].model_copy(update=changes)
    return equation.model_copy(update={"predictors": predictors})


def _complete_predictors(equation: Equation, cohort: ExternalCohort) -> Equation:
    """Fill in from `cohort` the ranges, levels and time unit that a calculator needs and `equation` omits."""
    predictors, formulas = dict(equation.predictors), [*equation.derivations.values(), *equation.formulas.values()]
    for name in set(predictors) & set(cohort.columns):
        observed = describe_predictor(cohort.columns[name], cohort.labels, cohort.sample.patient)
        compared_levels = [
            level for formula in formulas for column, level in list_compared_levels(formula) if column == name and level
        ]
        levels = list({make_value_key(level): level for level in (*compared_levels, *observed.levels)}.values())
        declared = {field: value for field, value in predictors[name] if value}
        is_declared = declared.keys() & {"range", "levels"}
        defaults: dict[str, object] = (
            {"range": None, "levels": []} if is_declared else {"levels": levels if observed.levels else []}
        )
        predictors[name] = observed.model_copy(update=defaults | declared)
    changes: dict[str, object] = {"predictors": predictors}
    if cohort.follow_up and not equation.time_unit:
        changes["horizon"], changes["time_unit"] = astuple(cohort.follow_up.horizon)
    return Equation.model_validate(dict(equation) | changes)
