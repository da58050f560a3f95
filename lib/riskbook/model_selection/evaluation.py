"""The public functions that cross-validate an estimator, evaluate risks, and compare the results."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from riskbook.cohort.cohort import Cohort
from riskbook.cohort.columns import convert_to_subgroups
from riskbook.cohort.follow_up import FollowUp, Horizon
from riskbook.cohort.labels import apply_labels
from riskbook.compute.store import FitStore
from riskbook.config.settings import resolve_settings
from riskbook.errors import InvalidValueError, require_type
from riskbook.metrics.intervals import Scores
from riskbook.metrics.predictions import Predictions
from riskbook.metrics.scores import compute_event_rate, count_patients_by_outcome
from riskbook.model_selection.adapter import adapt_estimator
from riskbook.model_selection.comparisons import compute_differences
from riskbook.model_selection.cross_validation import CachedEstimator
from riskbook.model_selection.result import ValidationResult
from riskbook.model_selection.strategies import ValidationStrategy, assign_population_weights, group_centres


def cross_validate_risk(
    estimator: Any, cohort: Cohort, *, cv: Any = None, fit_cache: FitStore | None = None
) -> ValidationResult:
    """Validate a modelling procedure internally, by refitting it without the patients that it scores.

    Parameters
    ----------
    estimator : classifier
        `EquationModel`, `RiskModel`, or any scikit-learn classifier or pipeline with `predict_proba`. It receives
        `cohort.predictors`, a DataFrame of floats and categoricals that may have missing values. For a time to event,
        another classifier is fitted to the known outcomes, with inverse probability of censoring weights as the
        `sample_weight` of its final step. Those weights include any delayed entry and sampling weights. For a
        case-control sample, its log odds are shifted to the `prevalence`.
    cohort : Cohort
        From `load_cohort`. Its study's settings give the seed, the number of resamples and any thresholds.
    cv : int, splitter, ValidationStrategy or iterable of (train, test) positions, optional
        A number of stratified folds, or a scikit-learn splitter whose test sets do not overlap. A group splitter
        receives the centres, or else the patients. All of a patient's rows follow the first, so no patient is on both
        sides of a split. By default, the study's centres are left out in turn; without `centre`, its `split` is used;
        and without that, `nested_folds` folds.
    fit_cache : FitStore, optional
        Where fits are run and cached. By default they run in this process and nothing is written to disk.

    Returns
    -------
    ValidationResult

    Examples
    --------
    >>> import riskbook
    >>> from riskbook.cohort.simulate import simulate_cohort
    >>> cohort = simulate_cohort("lymphedema", 200, seed=1)
    >>> result = riskbook.cross_validate_risk(riskbook.EquationModel(max_predictors=3), cohort, cv=2)
    >>> result.strategy
    'by 2-fold cross-validation'
    >>> list(result.compute_metrics().index)
    ['auc', 'brier', 'log_loss', 'observed_over_expected', 'intercept', 'slope']
    """
    require_type("cohort", cohort, Cohort, "Pass the table to `load_cohort` first.")
    settings = resolve_settings(cohort.study.settings)
    if cv is None:
        strategy = ValidationStrategy.from_cohort(cohort, settings)
    elif isinstance(cv, Integral) and cv < 2:
        raise InvalidValueError(f"`cv` must be at least 2, and it is {cv}.")
    else:
        strategy = cv if isinstance(cv, ValidationStrategy) else ValidationStrategy.from_splitter(cv, cohort, settings)
    rows = strategy.predict_out_of_sample(
        CachedEstimator(adapt_estimator(estimator, cohort.prevalence), fit_cache or FitStore())
    )
    result = ValidationResult.from_cohort(
        cohort, rows, strategy.predict_null_model(), strategy=strategy.description, outer_folds=strategy.outer_folds
    )
    return result.apply_settings(settings)


def _read_column(name: str, values: Any, outcome: Any, dtype: Any = None, allow_missing: bool = False) -> pd.Series:
    """Return the argument `name` on a default index, after checking that it is aligned with `outcome`."""
    if np.shape(values) != (len(outcome),):
        raise InvalidValueError(f"`{name}` must have shape ({len(outcome)},), and it has shape {np.shape(values)}.")
    if isinstance(values, pd.Series) and isinstance(outcome, pd.Series) and not values.index.equals(outcome.index):
        raise InvalidValueError(f"`{name}` and `outcome` have different indexes.", "Align them, or pass arrays.")
    column = pd.Series(values).reset_index(drop=True)
    if column.hasnans and not allow_missing:
        raise InvalidValueError(
            f"`{name}` is missing in {column.isna().sum():,} of {len(column):,} rows.", "Drop those rows."
        )
    try:
        return column.astype(dtype) if dtype else column
    except (TypeError, ValueError) as error:
        raise InvalidValueError(f"`{name}` must be numeric: {error}.") from None


def evaluate_predictions(
    outcome: Any,
    risk: ArrayLike,
    *,
    patient: ArrayLike | None = None,
    centre: ArrayLike | None = None,
    time: ArrayLike | None = None,
    horizon: float | None = None,
    competing: ArrayLike | None = None,
    entry: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    prevalence: float | None = None,
    threshold: float | None = None,
    subgroups: pd.DataFrame | None = None,
    bootstraps: int = 1000,
    seed: int = 42,
) -> ValidationResult:
    """Evaluate predicted risks from any source.

    Parameters
    ----------
    outcome : array-like of shape (n_rows,)
        1 or True for the event. With `time`, it is whether follow-up ended in the event, before the horizon or after.
        The index of a Series becomes that of `predictions`.
    risk : array-like of shape (n_rows,)
        The predicted probability of the event, by any `horizon`.
    patient, centre : array-like of shape (n_rows,), optional
        Each row's patient id and centre name. A patient's rows are resampled together.
    time : array-like of shape (n_rows,), optional
        The follow-up time. It requires `horizon`.
    horizon : float, optional
        The time by which `risk` applies, in the unit of `time`.
    competing : array-like of shape (n_rows,), optional
        1 or True where follow-up ended in a competing event.
    entry : array-like of shape (n_rows,), optional
        With delayed entry, the time from which each row is at risk. It must be below `time`.
    weights : array-like of shape (n_rows,), optional
        Positive sampling weights, on any scale: the inverse of each row's probability of being sampled.
    prevalence : float, optional
        The event rate in the population, if the rows are a case-control sample.
    threshold : float, optional
        The decision threshold, for sensitivity, specificity and precision.
    subgroups : DataFrame, optional
        Columns for `compute_subgroup_metrics`.
    bootstraps, seed : int
        The number of bootstrap resamples, and their seed.

    Returns
    -------
    ValidationResult

    Examples
    --------
    >>> import riskbook
    >>> result = riskbook.evaluate_predictions([0, 0, 1, 1] * 10, [0.1, 0.6, 0.4, 0.9] * 10, threshold=0.5)
    >>> result.compute_metrics().loc[["auc", "sensitivity"], "estimate"].tolist()
    [0.75, 0.5]
    """
    if (time is None) != (horizon is None) or (time is None and not (competing is None and entry is None)):
        raise InvalidValueError(
            "`time` and `horizon` must be given together, and `competing` and `entry` require both."
        )
    if prevalence is not None and weights is not None:
        raise InvalidValueError("`weights` and `prevalence` both correct for the sampling design.", "Remove one.")
    if prevalence is not None and (time is not None or not 0 < prevalence < 1):
        raise InvalidValueError(f"`prevalence` must be above 0 and below 1, without `time`, and it is {prevalence}.")
    settings = resolve_settings({"bootstraps": bootstraps, "seed": seed, "threshold": threshold})
    arguments = {"patient": patient, "centre": centre}
    identifiers = {name: _read_column(name, value, outcome) for name, value in arguments.items() if value is not None}
    positions = np.arange(len(outcome))
    predictions = Predictions(
        outcome=_read_column("outcome", outcome, outcome, float).to_numpy(),
        risk=_read_column("risk", risk, outcome, float).to_numpy(),
        patient=positions if patient is None else pd.factorize(identifiers["patient"])[0],
        threshold=np.full(len(outcome), threshold or np.nan),
        sampling_weight=None if weights is None else _read_column("weights", weights, outcome, float).to_numpy(),
    )
    rows = pd.DataFrame({name: values for name, values in vars(predictions).items() if values is not None})
    rows = rows.assign(row=positions, outcome=predictions.outcome.astype(int))
    centres, follow_up = None if centre is None else identifiers["centre"].astype(str).astype("category"), None
    if horizon is not None:
        times, is_event = _read_column("time", time, outcome, float).to_numpy(), predictions.outcome == 1
        is_competing = (
            np.zeros(len(rows)) if competing is None else _read_column("competing", competing, outcome, float)
        )
        is_competing = np.asarray(is_competing) != 0
        if not 0 < horizon <= times.max() or times.min() < 0:
            raise InvalidValueError(
                f"`horizon` must be positive and within follow-up, and `time` must not be negative. `horizon` is "
                f"{horizon:g}, and `time` runs from {times.min():g} to {times.max():g}."
            )
        if (is_event & is_competing).any():
            raise InvalidValueError(
                f"`outcome` and `competing` are both 1 in {(is_event & is_competing).sum():,} rows."
            )
        entries = None if entry is None else _read_column("entry", entry, outcome, float).to_numpy()
        if entries is not None and (is_invalid := (entries < 0) | ((entries > 0) & (entries >= times))).any():
            raise InvalidValueError(
                f"`entry` is negative, or not below `time`, in {is_invalid.sum():,} of {len(rows):,} rows.",
                "Measure both from the same origin, or drop those rows.",
            )
        follow_up = FollowUp(times, is_event, is_competing, Horizon(horizon), entry=entries).stratify(centres)
        rows = rows.assign(outcome=follow_up.outcome).join(follow_up.truncate_to_horizon())[follow_up.is_evaluable]
    rows = assign_population_weights(rows, prevalence)
    require_both_outcomes(rows)
    covariates = pd.DataFrame()
    for name, values in [] if subgroups is None else subgroups.items():
        column = _read_column(f"subgroups[{name!r}]", values, outcome, allow_missing=True)
        is_numeric = pd.api.types.is_any_real_numeric_dtype(column)
        covariates[str(name)] = column.astype(float) if is_numeric else column.astype("str").astype("category")
    index = outcome.index if isinstance(outcome, pd.Series) else pd.RangeIndex(len(outcome))
    return ValidationResult(
        rows,
        rows.assign(risk=compute_event_rate(rows)),
        subgroups=apply_labels(convert_to_subgroups(covariates), {}) if len(covariates.columns) else {},
        centres=None if centres is None else group_centres(centres),
        follow_up=follow_up,
        identifiers=pd.DataFrame(identifiers, positions).rename(columns={"patient": "id"}).set_axis(index),
        covariates=covariates,
        independence="unknown",
    ).apply_settings(settings)


def require_both_outcomes(rows: pd.DataFrame) -> None:
    non_events, events = count_patients_by_outcome(rows)
    if not (non_events and events):
        raise InvalidValueError(
            f"Evaluation needs both outcomes, and {events:,} patients are known to have had the event and "
            f"{non_events:,} not to have had it."
        )


def compare_models(
    results: Mapping[str, ValidationResult], metrics: Sequence[str] = ("auc", "brier", "log_loss")
) -> pd.DataFrame:
    """Compute paired differences between the first model and each of the others, on shared bootstrap resamples.

    Parameters
    ----------
    results : mapping of str to ValidationResult
        Two or more results for the same rows, by name.
    metrics : sequence of str
        Any of "auc", "brier", "scaled_brier", "log_loss" and "observed_over_expected". If each result has a
        threshold, also "sensitivity", "specificity", "precision", "npv" and "f1".

    Returns
    -------
    DataFrame
        For each `metric` and other `model`, the first model's value minus that model's: `estimate`, `low`, `high`,
        and a `finding` of "higher", "lower", "identical" or "not distinguishable". The intervals of one metric are
        simultaneous. If any result left out centres, AUCs compare patients of the same centre only.

    Examples
    --------
    >>> import riskbook
    >>> outcome = [0, 0, 1, 1] * 20
    >>> full = riskbook.evaluate_predictions(outcome, [0.1, 0.3, 0.6, 0.9] * 20)
    >>> baseline = riskbook.evaluate_predictions(outcome, [0.1, 0.6, 0.4, 0.9] * 20)
    >>> differences = riskbook.compare_models({"full": full, "baseline": baseline})
    >>> print(*differences.loc["auc", ["model", "estimate", "finding"]])
    baseline 0.25 higher
    """
    require_type("results", results, Mapping, 'Name each result, as in {"full": result, "baseline": other}.')
    for name, result in results.items():
        require_type(f"results[{name!r}]", result, ValidationResult, "Pass what `cross_validate_risk` returns.")
    if len(results) < 2:
        raise InvalidValueError(f"`results` must have at least 2 models, and it has {len(results)}.")
    (first_name, first), *others = results.items()
    has_thresholds = not any(np.isnan(result.threshold) for result in results.values())
    available = ["auc", "brier", "scaled_brier", "log_loss", "observed_over_expected"]
    available += ["sensitivity", "specificity", "precision", "npv", "f1"] * has_thresholds
    metrics = [metrics] if isinstance(metrics, str) else metrics
    for metric in (metric for metric in metrics if metric not in available):
        raise InvalidValueError(f"`metrics` has '{metric}', and these results allow {', '.join(available)}.")
    for name, result in others:
        if not np.array_equal(*(compared.rows[["row", "patient", "outcome"]] for compared in (first, result))):
            raise InvalidValueError(
                f"A paired comparison needs the same rows, patients and outcomes, and those of '{first_name}' "
                f"({len(first.rows):,} rows) differ from those of '{name}' ({len(result.rows):,} rows)."
            )
    # Every model takes the weights and centres of one design, and the widest correction for overlapping folds.
    design = max(results.values(), key=lambda result: result.is_internal_external).rows
    outer_folds = max(results.values(), key=lambda result: result.bootstrap.inflation).outer_folds
    tables = {
        name: design.assign(**{column: result.rows[column].to_numpy() for column in ("risk", "threshold")})
        for name, result in results.items()
    }
    scores = Scores(tables, replace(first.bootstrap, outer_folds=outer_folds))
    return pd.concat({metric: compute_differences(scores, metric) for metric in metrics}, names=["metric"]).droplevel(1)
