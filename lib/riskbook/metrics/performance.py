"""Tables of one model's performance: overall, and by threshold, subgroup, centre and risk group."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from riskbook.limits import MIN_REPORTABLE_COUNT
from riskbook.metrics.calibration import estimate_calibration_line
from riskbook.metrics.classification import compute_censored_net_benefit, select_subset
from riskbook.metrics.concordance import compute_harrell_c
from riskbook.metrics.conformal import compute_coverage_intervals, sample_one_row_per_patient
from riskbook.metrics.hazards import estimate_cox_slope
from riskbook.metrics.intervals import (
    CONFIDENCE_LEVEL,
    Bootstrap,
    Scores,
    Z,
    compute_percentile_intervals,
    compute_simultaneous_intervals,
    inflate_intervals,
)
from riskbook.metrics.pooling import compute_logit_auc_variance, pool_random_effects
from riskbook.metrics.predictions import as_predictions
from riskbook.metrics.scores import compute_event_rate, compute_net_benefit, compute_risk_quantiles, get_known_arrays
from riskbook.metrics.tables import flatten_intervals, join_intervals
from riskbook.number_format import format_percent

MIN_CLASS_COUNT = 5  # with fewer rows of either outcome, the AUC and calibration are not estimated
MAX_SUBGROUPS = 20
MAX_TABULATED_THRESHOLDS = 9
RISK_METRICS = ["auc", "brier", "log_loss", "observed_over_expected"]
THRESHOLD_METRICS = ["sensitivity", "specificity", "precision", "npv"]
POOLED_METRICS = ["auc", "observed_over_expected", "intercept", "slope"]
SUBGROUP_METRICS = [*POOLED_METRICS, "sensitivity", "specificity", "coverage_event", "coverage_non_event"]


def compute_horizon_metrics(rows: pd.DataFrame, bootstrap: Bootstrap) -> pd.DataFrame:
    """Return the rows of `compute_performance` that concern the outcome at the horizon."""
    predictions, scores = as_predictions(rows), Scores({"": rows}, bootstrap)
    parts = [
        scores.summarize_group("", RISK_METRICS + ["scaled_brier"] * predictions.is_censored),
        estimate_calibration_line(rows, bootstrap.inflation),
    ]
    if pd.notna(predictions.threshold).any():
        parts.append(scores.summarize_group("", ["f1"] * (predictions.sets is not None) + THRESHOLD_METRICS))
    if predictions.sets is not None:  # coverage is measured on one row a patient
        selected = sample_one_row_per_patient(predictions.patient, bootstrap.seed)
        coverage = compute_coverage_intervals(predictions.outcome[selected], predictions.sets[selected], bootstrap)
        parts.append(coverage.drop(["coverage", "set_size"]))
    table = pd.concat(parts)
    if np.bincount(get_known_arrays(predictions)[0], minlength=2).min() < MIN_CLASS_COUNT:
        table.loc[["auc", "intercept", "slope"]] = np.nan
    return table


def compute_performance(rows: pd.DataFrame, bootstrap: Bootstrap) -> pd.DataFrame:
    """Return `estimate`, `low` and `high` for each metric that applies to `rows`."""
    table = compute_horizon_metrics(rows, bootstrap)
    if as_predictions(rows).is_censored and table.loc["auc"].notna().all():
        over_time = pd.DataFrame(
            [compute_harrell_c(rows), estimate_cox_slope(rows)], ["harrell_c", "cox_slope"], table.columns
        )
        table = pd.concat([table, inflate_intervals(over_time, bootstrap.inflation)])
        table.loc["harrell_c"] = table.loc["harrell_c"].clip(0, 1)
    return table.rename_axis("metric")


def make_threshold_grid(rows: pd.DataFrame, between: tuple[float, float] | None = None) -> np.ndarray:
    """Return whole percentages, or tenths if the range is narrow. Without `between`, they span the risks."""
    highest = max(float(compute_risk_quantiles(rows, 0.99)), 1.5 * compute_event_rate(rows))
    low, high = between or (0, np.clip(highest, 0.1 if highest > 0.05 else 0.01, 0.9))
    steps = np.arange(1, (step_count := 100 if high - low > 0.095 else 1000)) / step_count
    is_within = (steps >= low) & (steps < high + (not between) / 2 / step_count)
    return np.unique(np.r_[steps[is_within], between or []])


def is_round_threshold(thresholds: np.ndarray) -> np.ndarray:
    """Return a mask of at most `MAX_TABULATED_THRESHOLDS` multiples of a round step."""
    masks = ((1000 * thresholds).round(6) % step == 0 for step in (1, 2, 5, 10, 20, 50, 100))
    return next(mask for mask in masks if mask.sum() <= MAX_TABULATED_THRESHOLDS)


def _resample_net_benefit(rows: pd.DataFrame, thresholds: np.ndarray, bootstrap: Bootstrap) -> np.ndarray:
    predictions = as_predictions(rows)
    if predictions.is_censored:
        return compute_censored_net_benefit(rows, thresholds, bootstrap.get_resample_counts(predictions.patient))
    return compute_net_benefit(predictions.outcome, predictions.risk, thresholds, bootstrap.get_row_weights(rows))


def compute_decision_curves(
    curves: dict[str, pd.DataFrame], bootstrap: Bootstrap, thresholds: np.ndarray | None = None
) -> pd.DataFrame:
    """Return net benefit by threshold, for each model and `treat_all`. `gain` is the first's over the best default.

    Under censoring, it is NaN at a threshold above which no patient was followed to the horizon.
    """
    ordered = {name: rows.sort_values("row") for name, rows in curves.items()}
    first = next(iter(ordered.values()))
    predictions = as_predictions(first)
    thresholds = make_threshold_grid(first) if thresholds is None else thresholds
    draws = {
        name: pd.DataFrame(_resample_net_benefit(rows, thresholds, bootstrap), columns=thresholds)
        for name, rows in (ordered | {"treat_all": first.assign(risk=1.0)}).items()
    }
    bounds = {name: compute_percentile_intervals(model_draws) for name, model_draws in draws.items()}
    # The finding reads every threshold, so the band is simultaneous. Where the model predicts one class for all rows,
    # the resamples have no variance, so the standard error is at least the contribution of one patient.
    event_weight, non_event_weight = (
        predictions.sample_weight[predictions.outcome == label].max(initial=1e-9) for label in (1, 0)
    )
    min_error = np.maximum(event_weight, non_event_weight * thresholds / (1 - thresholds)) / len(first)
    bounds["gain"] = compute_simultaneous_intervals(
        next(iter(draws.values())) - draws["treat_all"].clip(lower=0), min_error
    )
    return join_intervals(
        {name: inflate_intervals(table, bootstrap.inflation) for name, table in bounds.items()}, "threshold"
    )


def _tabulate_subgroups(
    rows: pd.DataFrame, subgroups: dict[str, pd.Series], estimate: Callable[[pd.DataFrame], dict[str, float]]
) -> pd.DataFrame:
    table = []
    for name, column in subgroups.items():
        levels, common = column.iloc[rows["row"]], column.value_counts().index[:MAX_SUBGROUPS]
        masks = {str(level): levels == level for level in column.cat.categories if level in common}
        masks |= {"(other levels)": levels.notna() & ~levels.isin(common), "(not recorded)": levels.isna()}
        for level, is_member in masks.items():
            if len(subset := select_subset(rows, is_member.to_numpy())):
                size = {"n": len(subset), "events": int(subset["outcome"].sum())}
                table.append({"subgroup": name, "level": level, **size, **estimate(subset)})
    return pd.DataFrame(table)


def compute_subgroup_metrics(
    rows: pd.DataFrame, subgroups: dict[str, pd.Series], bootstrap: Bootstrap, metrics: Sequence[str] = SUBGROUP_METRICS
) -> pd.DataFrame:
    """Return a row for each level of `subgroups`, whose categorical series cover the whole cohort."""
    return _tabulate_subgroups(
        rows,
        subgroups,
        lambda subset: flatten_intervals(compute_horizon_metrics(subset, bootstrap).filter(metrics, axis=0)),
    )


def compute_subgroup_net_benefit(
    rows: pd.DataFrame, subgroups: dict[str, pd.Series], bootstrap: Bootstrap, threshold: float
) -> pd.DataFrame:
    """Return the net benefit of `the_model` and `treat_all`, and the `gain`, at `threshold` in each level of `subgroups`.

    It is NaN for a level with under `MIN_REPORTABLE_COUNT` patients.
    """

    def estimate_net_benefit(subset: pd.DataFrame) -> dict[str, float]:
        if subset["patient"].nunique() < MIN_REPORTABLE_COUNT:
            return {}
        curves = compute_decision_curves({"the_model": subset}, bootstrap, np.array([threshold]))
        return curves.drop(columns="threshold").iloc[0].to_dict()

    return _tabulate_subgroups(rows, subgroups, estimate_net_benefit)


def _convert_to_centre_table(table: pd.DataFrame) -> pd.DataFrame:
    return table.drop(columns="subgroup").rename(columns={"level": "centre"})


def compute_centre_metrics(rows: pd.DataFrame, centres: pd.Series, bootstrap: Bootstrap) -> pd.DataFrame:
    return _convert_to_centre_table(compute_subgroup_metrics(rows, {"": centres}, bootstrap, POOLED_METRICS))


def compute_centre_net_benefit(
    rows: pd.DataFrame, centres: pd.Series, bootstrap: Bootstrap, threshold: float
) -> pd.DataFrame:
    return _convert_to_centre_table(compute_subgroup_net_benefit(rows, {"": centres}, bootstrap, threshold))


def _transform_to_normal_scale(table: pd.DataFrame, metric: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the estimates of `metric` and their variances, on a scale where they are approximately normal."""
    estimate, low, high = (table[f"{metric}{suffix}"].to_numpy() for suffix in ("", "_low", "_high"))
    error = (high - low) / 2 / Z
    if metric == "auc":
        events, non_events = table["events"].to_numpy(), (table["n"] - table["events"]).to_numpy()
        auc = estimate.clip(margin := 0.5 / events / non_events, 1 - margin)
        return logit(auc), np.maximum(
            compute_logit_auc_variance(auc, events, non_events), (error / auc / (1 - auc)) ** 2
        )
    return (np.log(estimate), (error / estimate) ** 2) if metric == "observed_over_expected" else (estimate, error**2)


def pool_centre_metrics(table: pd.DataFrame, left_out: bool) -> pd.DataFrame:
    """For each metric that two centres have, return its mean, prediction interval and `p` for heterogeneity.

    `left_out` is True for internal-external cross-validation.
    """
    pooled = {}
    for metric in POOLED_METRICS:
        estimable = table.dropna(subset=["auc", metric])
        estimates, variances = _transform_to_normal_scale(estimable, metric)
        if len(estimable) > 1:
            inverse_transform = {"auc": expit, "observed_over_expected": np.exp}.get(metric, np.positive)
            pooled[metric] = inverse_transform(pool_random_effects(estimates, variances.clip(1e-12)))
            # Leaving out a centre whose event rate is high by chance also lowers the risks that it is compared with.
            inflation = 1 / (1 - estimable["n"].to_numpy() / table["n"].sum()) if left_out and metric != "auc" else 1
            pooled[metric]["p"] = pool_random_effects(estimates, variances.clip(1e-12) * inflation**2)["p"]
    return pd.DataFrame(pooled, ["estimate", "low", "high", "new_low", "new_high", "p"]).T.rename_axis("metric")


def compute_reported_metrics(rows: pd.DataFrame, centres: pd.Series | None, bootstrap: Bootstrap) -> pd.DataFrame:
    """Return `compute_performance`, with pooled estimates after internal-external cross-validation.

    Pooled estimates need three centres, because two cannot estimate the between-centre variance.
    """
    metrics = compute_performance(rows, bootstrap)
    if centres is not None and as_predictions(rows).centre is not None:
        metrics.update(pool_centre_metrics(compute_centre_metrics(rows, centres, bootstrap), left_out=True).dropna())
    return metrics


def is_heterogeneous(pooled: pd.DataFrame) -> pd.Series:
    """For each metric, return whether the centres differ, with a Bonferroni correction for the three tests used."""
    return pooled["p"] < (1 - CONFIDENCE_LEVEL) / 3


def split_by_risk(rows: pd.DataFrame, edges: Sequence[float]) -> dict[str, pd.DataFrame]:
    """Return the rows between ascending `edges`, by label. Groups under the disclosure limit are omitted."""
    limits = [format_percent(edge) for edge in edges]
    names = [f"Under {limits[0]}", *(f"{low} to {high}" for low, high in pairwise(limits)), f"{limits[-1]} or more"]
    group = np.searchsorted(edges, rows["risk"], side="right")
    subsets = {names[index]: select_subset(rows, group == index) for index in np.unique(group)}
    return {name: subset for name, subset in subsets.items() if subset["patient"].nunique() >= MIN_REPORTABLE_COUNT}
