"""The decision rules that turn one model's metrics into findings. `findings` renders their text."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import groupby, product
from typing import Any

import numpy as np
import pandas as pd

from riskbook.cohort.follow_up import MIN_AT_RISK, Horizon
from riskbook.metrics.calibration import estimate_calibration_line, get_calibration_arrays, is_separated
from riskbook.metrics.censoring import estimate_cumulative_incidence
from riskbook.metrics.conformal import CLASSES
from riskbook.metrics.intervals import (
    CONFIDENCE_LEVEL,
    Bootstrap,
    Scores,
    compute_fold_inflation,
    compute_simultaneous_intervals,
)
from riskbook.metrics.miscalibration import find_largest_deviations, run_miscalibration_test
from riskbook.metrics.performance import MIN_CLASS_COUNT
from riskbook.metrics.predictions import as_predictions
from riskbook.metrics.proportional_hazards import find_nonproportional_terms
from riskbook.metrics.scores import compute_event_rate, compute_mean_risk
from riskbook.metrics.tables import classify_direction, compute_bonferroni_limit, summarize_differences
from riskbook.model_selection.comparisons import NEGLIGIBLE_GAINS, compute_differences
from riskbook.model_selection.result import ValidationResult
from riskbook.reporting.findings import Finding, describe_auc
from riskbook.reporting.margins import (
    AUC_MARGIN,
    RANGE_MARGINS,
    is_deviation_important,
    is_mean_error_important,
    is_ratio_important,
    mark_mean_errors,
)
from riskbook.reporting.sentences import Estimate, Sentence, describe_difference
from riskbook.text import pluralize_noun

# Below this AUC, the outer folds' calibration slope is uninformative about the final model's; see docs/methods.md.
MIN_INFORMATIVE_AUC = 0.65
DEGENERATE_PROPORTION = 0.95
MIN_POSITIVE_GAIN = 1e-9  # in net benefit; anything smaller is floating-point error
MAX_SPARSE_PROPORTION = 0.05  # of the time to the horizon, with under `MIN_AT_RISK` patients at risk
HAZARDS_TEST = (
    "Proportional hazards were assessed by the score test for an interaction with Kaplan–Meier-transformed time "
    "(Grambsch and Therneau, 1994)."
)


def select_adverse_findings(findings: Iterable[Finding]) -> list[str]:
    """Return the full text of each adverse finding."""
    return [str(finding) for finding in findings if finding.is_adverse]


def summarize_adverse_findings(findings: Iterable[Finding]) -> list[str]:
    """Return the summary of each adverse finding, for an abstract."""
    return [finding.brief for finding in findings if finding.is_adverse]


def describe_discrimination(auc: pd.Series) -> str:
    """Format `auc` with its interval, as a phrase."""
    return str(Sentence.from_text(describe_auc(auc)))


def _get_bounds(row: pd.Series, metric: str) -> pd.Series:
    return row.reindex([metric, f"{metric}_low", f"{metric}_high"]).set_axis(["estimate", "low", "high"])


def assess_performance(result: ValidationResult) -> list[Finding]:
    """Assess a model against the null model, then its calibration, its threshold and any prediction sets.

    Parameters
    ----------
    result : ValidationResult
        The model's predictions for validation patients.

    Returns
    -------
    list of Finding
        The findings, in that order.
    """
    findings = [
        compare_with_null_model(result.rows, result.null_rows, result.bootstrap),
        assess_calibration(result, "The model"),
        assess_threshold(result.rows, subject="Its threshold"),
    ]
    if result.alpha is not None and "coverage_event" in (metrics := result.compute_metrics()).index:
        findings.append(assess_coverage(metrics, result.alpha))
    return findings


def assess_against_null_model(contest: Scores, subject: str = "The risk model") -> Finding:
    """Assess whether a model has a lower log loss than the null model and, within centres, an AUC above 0.5.

    Parameters
    ----------
    contest : Scores
        The model first, and the null model under the name `rate_alone`.
    subject : str
        The model's name, as it starts a sentence.
    """
    loss = compute_differences(contest, "log_loss", ["rate_alone"]).iloc[0]
    auc = contest.compute_intervals("auc").iloc[0]
    auc_direction = classify_direction(auc, around=0.5)
    is_useful = loss["high"] < 0 and (auc_direction == "higher" or contest.design.centre is None)
    details = {"auc": float(auc["estimate"]), "auc_direction": auc_direction}
    return Finding.from_bounds("null_model", loss, is_adverse=not is_useful, subject=subject, details=details)


def compare_with_null_model(rows: pd.DataFrame, null_rows: pd.DataFrame, bootstrap: Bootstrap) -> Finding:
    """Apply `assess_against_null_model` to the predictions `rows`, with "The model" as its subject."""
    return assess_against_null_model(Scores({"model": rows, "rate_alone": null_rows}, bootstrap), "The model")


def assess_simple_model(
    contest: Scores, simple: str = "plain_logistic", words: str = "a plain logistic model"
) -> Finding:
    """Compare a stacked ensemble's AUC and log loss with a simpler model's, if either beats the null model.

    Parameters
    ----------
    contest : Scores
        The ensemble first, the simpler model, and the null model under the name `rate_alone`.
    simple : str
        The simpler model's name in `contest`.
    words : str
        Its name in a sentence.
    """
    losses = contest["log_loss"]
    null_differences = losses[[losses.columns[0], simple]].sub(losses["rate_alone"], axis=0)
    if not (summarize_differences(null_differences, "model")["high"] < 0).any():
        return Finding("simple_model", subject=words)
    auc, loss = (compute_differences(contest, metric, [simple]).iloc[0] for metric in NEGLIGIBLE_GAINS)
    is_worse = {"auc": auc["high"] < 0, "log_loss": loss["low"] > 0}
    is_better = {"auc": auc["low"] > 0, "log_loss": loss["high"] < 0}
    details = {
        "better": [metric for metric in NEGLIGIBLE_GAINS if is_better[metric]],
        "worse": [metric for metric in NEGLIGIBLE_GAINS if is_worse[metric]],
        "auc": Estimate.from_bounds(auc, 3, signed=True),
        "is_small": bool(
            auc["estimate"] < NEGLIGIBLE_GAINS["auc"] and -loss["estimate"] < NEGLIGIBLE_GAINS["log_loss"]
        ),
        "is_negligible": bool(auc["high"] < NEGLIGIBLE_GAINS["auc"] and -loss["low"] < NEGLIGIBLE_GAINS["log_loss"]),
    }
    return Finding.from_bounds("simple_model", loss, is_adverse=any(is_worse.values()), subject=words, details=details)


def assess_against_comparators(contest: Scores, subject: str) -> Finding:
    """Compare a model's log loss with that of each comparator.

    Parameters
    ----------
    contest : Scores
        The model first, then its comparators.
    subject : str
        The model's name, as it starts a sentence.
    """
    directions = compute_differences(contest, "log_loss").set_index("model")["finding"]
    return Finding(
        "comparators",
        _combine_directions(directions == "higher", directions == "lower"),
        is_adverse=bool((directions == "higher").any()),
        subject=subject,
        details={"directions": directions.to_dict()},
    )


def _combine_directions(is_higher: pd.Series, is_lower: pd.Series) -> str:
    if is_higher.any():
        return "mixed" if is_lower.any() else "higher"
    return "lower" if is_lower.any() else "not distinguishable"


def assess_existing_scores(table: pd.DataFrame, subject: str = "the risk model") -> list[Finding]:
    """Assess whether a model's AUC is higher than that of each existing score.

    Parameters
    ----------
    table : DataFrame
        The result of `compare_existing_scores`.
    subject : str
        The model's name in a sentence.
    """
    findings = []
    for _, row in table.iterrows():
        direction = row["difference_finding"] if pd.notna(row.get("difference_finding")) else "not estimable"
        finding = Finding.from_bounds(
            "existing_score",
            _get_bounds(row, "difference"),
            population="comparator_recorded",
            is_adverse=direction != "higher",
            subject=subject,
            details=row.reindex(["existing_score", "n", "risk_model", "its_auc"]).to_dict(),
        )
        findings.append(replace(finding, direction=direction))
    return findings


def assess_calibration(
    rows: pd.DataFrame | ValidationResult, subject: str = "It", outer_folds: int | None = None, auc_low: float = 1
) -> Finding:
    """Assess the calibration intercept, slope and curve.

    Miscalibration must be significant and exceed a margin: 0.9 to 1.1 for the slope and the O/E ratio. After
    internal-external cross-validation, the pooled estimates are assessed.

    Parameters
    ----------
    rows : ValidationResult or DataFrame
        The predictions. A `ValidationResult` supplies `outer_folds` and `auc_low`.
    subject : str
        The model's name, as it starts a sentence.
    outer_folds : int, optional
        The number of cross-validation folds. Their mean risk is correct by construction, so only the slope and
        non-linearity are tested.
    auc_low : float
        The AUC's lower confidence limit. With `outer_folds`, it must exceed 0.65 for calibration to be assessed.
    """
    metrics, is_pooled = None, False
    if isinstance(rows, ValidationResult):
        metrics, is_pooled, outer_folds, rows = rows.compute_metrics(), rows.is_pooled, rows.outer_folds, rows.rows
        auc_low = metrics.loc["auc", "low"]
    outcome, risk, patient, weight = get_calibration_arrays(rows)
    if np.bincount(outcome, minlength=2).min() < MIN_CLASS_COUNT:
        return Finding("calibration", subject=subject, details={"status": "too_few"})
    if metrics is None:
        line = estimate_calibration_line(rows, compute_fold_inflation(outer_folds))
        ratio = compute_event_rate(rows) / compute_mean_risk(rows)
    else:
        line, ratio = metrics, metrics.loc["observed_over_expected", "estimate"]
    test = run_miscalibration_test(outcome, risk, patient, weight)
    is_nested = outer_folds is not None
    # The global test ignores the folds and the centres, so the intervals alone decide for those designs.
    is_global = test.is_miscalibrated and not (is_nested or is_pooled)
    is_tested = is_global or is_nested or is_pooled
    is_important = {
        "intercept": not is_nested and is_mean_error_important(ratio, line.loc["intercept", "estimate"]),
        "slope": is_ratio_important(line.loc["slope", "estimate"]),
    }
    ideals = {"slope": 1} if is_nested else {"intercept": 0, "slope": 1}
    directions = {term: classify_direction(line.loc[term], ideal) for term, ideal in ideals.items()}
    departures = {term: direction for term, direction in directions.items() if direction != "not distinguishable"}
    defects = [(term, direction) for term, direction in departures.items() if is_tested and is_important[term]]
    deviations, is_nonlinear = [], test.is_nonlinear and (test.is_miscalibrated or is_nested)
    if is_nonlinear:
        points = find_largest_deviations(outcome, risk, patient, weight).to_dict("records")
        deviations = [point for point in points if is_deviation_important(point["risk"], point["fitted"])]
        is_nonlinear = bool(deviations or not points)
    if is_separated(outcome, risk):
        status, defects = "separated", []
    elif is_nested and not auc_low > MIN_INFORMATIVE_AUC:
        status, defects = "weak_signal", []
    elif is_nonlinear:
        status = "nonlinear"
    elif any(is_important.values()):
        status = "miscalibrated" if defects or is_global else "imprecise"
    else:
        status = "negligible" if departures or is_global else "calibrated"
    intercept = None if is_nested else Estimate.from_bounds(line.loc["intercept"])
    return Finding.from_bounds(
        "calibration",
        line.loc["slope"],
        null_value=1,
        population="all_centres" if is_pooled else "cohort",
        is_adverse=status not in ("calibrated", "negligible", "imprecise"),
        subject=subject,
        details={
            "status": status,
            "intercept": intercept,
            "ratio": float(ratio),
            "defects": defects,
            "deviations": deviations,
        },
    )


def assess_update(scores: Scores, update: str, subject: str, calibration: Finding, is_recommended: bool) -> Finding:
    """Assess an update by its change in log loss. It is worth adopting only if that interval excludes 0.

    Parameters
    ----------
    scores : Scores
        The cross-validated predictions of `update`, and of the unchanged model under the name `as_stored`.
    update, subject : str
        The update's name in `scores`, and in a sentence.
    calibration : Finding
        That of the unchanged model. Recalibration is optional unless it is adverse.
    is_recommended : bool
        Whether the selection rule chose `update`.
    """
    change = (scores["log_loss"][update] - scores["log_loss"]["as_stored"]).to_frame()
    bounds = compute_simultaneous_intervals(change).iloc[0]
    if not is_recommended:
        status = "none"
    elif not bounds["high"] < 0:
        status = "uncertain"
    else:
        status = "adopt" if calibration.is_adverse or update == "refitted" else "optional"
    return Finding.from_bounds("update", bounds, subject=subject, details={"status": status})


def assess_threshold(rows: pd.DataFrame, subject: str = "The threshold") -> Finding:
    """Assess whether a threshold puts nearly all rows in one class. If not, the finding has no text.

    Parameters
    ----------
    rows : DataFrame
        The predictions, with their `threshold`.
    subject : str
        The threshold's name, as it starts a sentence.
    """
    positive_rate, event_rate = (rows["risk"] >= rows["threshold"]).mean(), rows["outcome"].mean()
    if (predictions := as_predictions(rows)).has_weighted_case_mix:
        positive_rate = np.average(predictions.risk >= predictions.threshold, weights=predictions.case_mix_weight)
        event_rate = compute_event_rate(predictions)
    # The limits scale with the event rate, because a rare event has few predicted positives.
    is_low = positive_rate <= event_rate * (1 - DEGENERATE_PROPORTION)
    is_high = 1 - positive_rate <= (1 - event_rate) * (1 - DEGENERATE_PROPORTION)
    if rows["threshold"].isna().all():
        return Finding("threshold", subject=subject)
    return Finding(
        "threshold",
        "lower" if is_low else "higher" if is_high else "not distinguishable",
        float(positive_rate),
        is_adverse=bool(is_low or is_high),
        subject=subject,
        details={"has_sets": as_predictions(rows).sets is not None},
    )


def assess_coverage(figures: pd.DataFrame, alpha: float) -> Finding:
    """Assess whether prediction sets reach their target coverage in each class.

    Parameters
    ----------
    figures : DataFrame
        The metrics, with the rows `coverage_event`, `coverage_non_event` and `uncertain`.
    alpha : float
        One minus the target coverage.
    """
    undercovered = [metric for metric in CLASSES if figures.loc[metric, "high"] < 1 - alpha]
    details = {
        "target": 1 - alpha,
        "non_events": Estimate.from_bounds(figures.loc["coverage_non_event"], 3),
        "uncertain": float(figures.loc["uncertain", "estimate"]),
        "undercovered": undercovered,
    }
    return Finding.from_bounds(
        "coverage", figures.loc["coverage_event"], 1 - alpha, is_adverse=bool(undercovered), details=details
    )


def _find_threshold_ranges(thresholds: pd.Series, mask: pd.Series) -> list[tuple[float, float]]:
    """Return the first and last of `thresholds` in each consecutive run where `mask` is True."""
    groups = groupby(zip(thresholds, mask, strict=True), lambda pair: pair[1])
    runs = [[threshold for threshold, _ in run] for is_selected, run in groups if is_selected]
    return [(run[0], run[-1]) for run in runs]


def assess_net_benefit(curves: pd.DataFrame, threshold: float = np.nan, is_illustrative: bool = False) -> Finding:
    """Find the thresholds at which net benefit is above or below that of treating everyone or no one.

    Parameters
    ----------
    curves : DataFrame
        The result of `ValidationResult.compute_net_benefit`.
    threshold : float, optional
        The threshold of `curves` at which the text gives the net benefit.
    is_illustrative : bool
        Whether `threshold` is only an example, because the study set no decision threshold.
    """
    reference = {}
    for _, row in curves[curves["threshold"] == threshold].dropna().iterrows():
        estimate = Estimate.from_bounds(_get_bounds(row, curves.columns[1]), 3)
        reference = {"threshold": threshold, "model": estimate, "treat_all": float(row["treat_all"])}
    is_better, is_worse = curves["gain_low"] > 0, curves["gain_high"] < 0
    masks = {"better": is_better, "worse": is_worse, "not_estimable": curves["gain"].isna()}
    masks["point_better"] = curves["gain"] > MIN_POSITIVE_GAIN
    return Finding(
        "net_benefit",
        _combine_directions(is_better, is_worse),
        is_adverse=bool(is_worse.any() or not is_better.any()),
        details={name: _find_threshold_ranges(curves["threshold"], mask) for name, mask in masks.items()}
        | {"reference": reference, "is_illustrative": is_illustrative},
    )


def assess_benefit_at_threshold(curves: pd.DataFrame, threshold: float) -> Finding:
    """Assess whether a model has a net benefit at its own threshold. If so, the finding has no text.

    Parameters
    ----------
    curves : DataFrame
        The result of `ValidationResult.compute_net_benefit`.
    threshold : float
        The model's decision threshold, or NaN if it has none.
    """
    selected = curves[curves["threshold"] == threshold]
    if selected.empty:
        return Finding("benefit_at_threshold")
    gain = _get_bounds(selected.iloc[0], "gain")
    return Finding.from_bounds(
        "benefit_at_threshold", gain, is_adverse=not gain["low"] > 0, details={"threshold": threshold}
    )


def assess_subgroups(table: pd.DataFrame, alpha: float | None, overall_auc: float) -> Finding:
    """Find the subgroups with worse performance, after a Bonferroni correction of the intervals.

    A defect must also exceed its margin. Any other difference that exceeds a margin is reported as a range.

    Parameters
    ----------
    table : DataFrame
        The result of `ValidationResult.compute_subgroup_metrics`.
    alpha : float or None
        One minus the target coverage of any prediction sets.
    overall_auc : float
        The AUC in all patients.
    """
    if table.empty:
        return Finding("subgroups", population="subgroups")
    test_count = 5 * len(table)

    def get_adjusted_limit(metric: str, end: str) -> pd.Series:
        return compute_bonferroni_limit(table, metric, end, test_count)

    is_reversed = get_adjusted_limit("auc", "high") < 0.5
    is_lower = (
        (get_adjusted_limit("auc", "high") < overall_auc) & (table["auc"] <= overall_auc - AUC_MARGIN) & ~is_reversed
    )
    masks = {"reversed": is_reversed, "lower_auc": is_lower, **mark_mean_errors(table, test_count)}
    has_sets = alpha is not None and "coverage_event" in table
    for metric in CLASSES if has_sets else ():
        masks[metric] = get_adjusted_limit(metric, "high") < 1 - (alpha or 0)
    inconclusive_masks = {
        "imprecise": (table["auc"] <= 0.5) & ~is_reversed & ~is_lower,
        "not_estimable": table["auc"].isna(),
    }
    is_affected = pd.concat([*masks.values(), inconclusive_masks["imprecise"]], axis=1).any(axis=1)
    ranges = []
    is_reported = {
        "auc": is_reversed | is_lower | inconclusive_masks["imprecise"],
        "observed_over_expected": masks["overestimated"] | masks["underestimated"],
    }
    for (_, group), metric in product(table.dropna(subset="auc").groupby("subgroup", sort=False), is_reported):
        low, high = group[metric].idxmin(), group[metric].idxmax()
        if (
            group.loc[high, metric] - group.loc[low, metric] >= RANGE_MARGINS[metric]
            and not is_reported[metric][[low, high]].any()
        ):
            is_significant = bool(get_adjusted_limit(metric, "high")[low] < get_adjusted_limit(metric, "low")[high])
            extremes = group.loc[[low, high]].to_dict("records")
            ranges.append({"metric": metric, "levels": extremes, "is_significant": is_significant})
    defects, inconclusive = (
        {name: table[mask].to_dict("records") for name, mask in group.items() if mask.any()}
        for group in (masks, inconclusive_masks)
    )
    affected = table[is_affected].to_dict("records")
    return Finding(
        "subgroups",
        "lower" if defects else "not distinguishable",
        population="subgroups",
        is_adverse=bool(affected),
        details={"defects": defects, "inconclusive": inconclusive, "affected": affected, "ranges": ranges},
    )


def assess_risk_sets(result: ValidationResult) -> Finding:
    """Assess whether delayed entry leaves too few patients at risk for part of follow-up. If not, it has no text.

    Parameters
    ----------
    result : ValidationResult
        Predictions of a time-to-event outcome.
    """
    rows, entry = result.rows, as_predictions(result.rows).entry
    if entry is None or result.follow_up is None:
        return Finding("risk_sets")
    horizon = result.follow_up.horizon
    times = np.unique(np.r_[entry, rows["time"]])
    times = times[(times > 0) & (times <= entry[entry < horizon.time].max())]
    is_small = estimate_cumulative_incidence(rows, times)["at_risk"].to_numpy() < MIN_AT_RISK
    proportion = float(np.diff(times, prepend=0)[is_small].sum() / horizon.time)
    has_event = bool(np.isin(rows.loc[~rows["censored"], "time"], times[is_small]).any())
    details = {"last_time": replace(horizon, time=float(f"{times[is_small].max(initial=0):.2g}"))}
    is_adverse = has_event or proportion > MAX_SPARSE_PROPORTION
    return Finding(
        "risk_sets",
        "lower" if is_adverse else "not distinguishable",
        proportion,
        is_adverse=is_adverse,
        details=details,
    )


def assess_proportional_hazards(
    tests: pd.DataFrame, ratios: pd.DataFrame | None = None, unit: str | None = None
) -> Finding:
    """Assess the proportional hazards assumption. Predictors are named only if the global test is significant.

    Parameters
    ----------
    tests : DataFrame
        The score test of each term, and in the last row the global test.
    ratios : DataFrame, optional
        The `early` and `late` hazard ratios by `term` and `contrast`. For each term that fails the test, the finding
        gives the contrast whose ratio changes most clearly.
    unit : str, optional
        The unit of follow-up time.
    """
    p = float(tests["p"].iloc[-1])
    if not p < 1 - CONFIDENCE_LEVEL:
        return Finding(
            "proportional_hazards", "not estimable" if np.isnan(p) else "not distinguishable", details={"p": p}
        )
    terms = find_nonproportional_terms(tests)
    changes: list[dict[str, Any]] = []
    for term, contrasts in (
        [] if ratios is None else ratios[ratios["term"].isin(terms)].dropna().groupby("term", sort=False)
    ):
        widths = [np.log(contrasts[f"{period}_high"] / contrasts[f"{period}_low"]) for period in ("early", "late")]
        row = contrasts.iloc[np.argmax(np.abs(np.log(contrasts["late"] / contrasts["early"])) / np.hypot(*widths))]
        estimates = {period: Estimate.from_bounds(_get_bounds(row, period)) for period in ("early", "late")}
        split_time = Horizon(float(f"{row['split_time']:.2g}"), unit)
        change: dict[str, Any] = {"term": term, "contrast": row["contrast"], "split_time": split_time, **estimates}
        changes.append(change | {"is_important": is_ratio_important(row["late"] / row["early"])})
    is_rising = pd.Series([change["late"].estimate > change["early"].estimate for change in changes], dtype=bool)
    details = {"p": p, "terms": terms, "changes": changes}
    return Finding("proportional_hazards", _combine_directions(is_rising, ~is_rising), is_adverse=True, details=details)


def assess_instability(original: pd.DataFrame, refits: pd.DataFrame) -> str:
    """Describe how much individual risks and decisions change between bootstrap refits.

    Parameters
    ----------
    original : DataFrame
        The final model's predictions.
    refits : DataFrame
        Each refit's predictions for the same rows, identified by `fold`.
    """
    baseline = original.set_index("row").loc[refits["row"]].set_axis(refits.index)
    displacement = 100 * (refits["risk"] - baseline["risk"]).abs()
    is_reclassified = (refits["risk"] >= refits["threshold"]) != (baseline["risk"] >= baseline["threshold"])
    return (
        f"Over {pluralize_noun(refits['fold'].nunique(), 'refit')}, a predicted risk changed by a mean of "
        f"{displacement.mean():.1f} percentage points (95th percentile {displacement.quantile(0.95):.1f})."
        + (
            f" The decision changed {is_reclassified.mean():.0%} of the time."
            if refits["threshold"].notna().any()
            else ""
        )
    )


def assess_learning_curve(scores: Scores) -> str:
    """Describe the change in log loss between the two largest training sizes.

    Parameters
    ----------
    scores : Scores
        Predictions for the same rows, by ascending training size.
    """
    loss = scores["log_loss"]
    if loss.shape[1] < 2:
        return "The cohort is too small to be halved, so there is no curve."
    smaller, larger = loss.columns[-2:]
    return describe_difference(
        loss[larger] - loss[smaller], "Log loss", f"after learning from {larger:,} rows", f"from {smaller:,}"
    )
