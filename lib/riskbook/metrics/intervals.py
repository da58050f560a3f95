"""Bootstrap intervals by patient, and paired comparisons.

"Draws" are a table with one column for each thing scored. Its first row holds the estimates and every later
row one resample. All columns share the resamples, so subtracting columns gives a paired comparison.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from statistics import NormalDist
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy  # its submodules load lazily, which keeps the import time of scoring low
from numpy.typing import ArrayLike

from riskbook.metrics.censoring import WeightEstimator
from riskbook.metrics.classification import compute_censored_classification_metrics
from riskbook.metrics.predictions import as_predictions
from riskbook.metrics.scores import (
    compute_auc,
    compute_effective_size,
    compute_mean_metrics,
    compute_weighted_sums,
    compute_within_group_auc,
    count_patients_by_outcome,
    divide_or_nan,
)

CONFIDENCE_LEVEL = 0.95
Z = NormalDist().inv_cdf((1 + CONFIDENCE_LEVEL) / 2)
SMALL_SAMPLE_COUNT = 50
# Every other metric is between 0 and 1.
BOUNDS = {"log_loss": (0, None), "observed_over_expected": (0, None), "scaled_brier": (None, 1)}
PROPORTION_METRICS = ("sensitivity", "specificity", "precision", "npv", "accuracy", "observed")
METRICS = ["f1", "accuracy", "brier", "auc", "sensitivity", "specificity", "precision"]


def compute_fold_inflation(outer_folds: int | None) -> float:
    """Return Nadeau and Bengio's (2003) standard error inflation for folds whose training sets overlap."""
    return (1 + outer_folds / (outer_folds - 1)) ** 0.5 if outer_folds else 1


def compute_small_sample_inflation(rows: pd.DataFrame) -> float:
    """Return the ratio of Student's quantile to the normal one if a class is small, which biases variance down."""
    min_count = min(count_patients_by_outcome(rows))
    return (
        float(scipy.stats.t.ppf((1 + CONFIDENCE_LEVEL) / 2, max(min_count - 1, 2)) / Z)
        if min_count < SMALL_SAMPLE_COUNT
        else 1
    )


def inflate_intervals(bounds: pd.DataFrame, inflation: float) -> pd.DataFrame:
    """Multiply the distance from `estimate` to `low` and to `high` by `inflation`."""
    return bounds.sub(bounds["estimate"], axis=0).mul(inflation).add(bounds["estimate"], axis=0)


def generate_resample_counts(patient: np.ndarray, seed: int) -> Iterator[np.ndarray]:
    """Yield, for each bootstrap resample of patients, the number of times that each row is drawn."""
    patients, patient_index = np.unique(patient, return_inverse=True)
    generator = np.random.default_rng(seed)
    while True:
        yield np.bincount(generator.integers(len(patients), size=len(patients)), minlength=len(patients))[patient_index]


@lru_cache(maxsize=2)
def _draw_resample_counts(patients: int, resamples: int, seed: int) -> np.ndarray:
    """Return a read-only row of ones, then each resample's counts. Cached, because many metrics share it."""
    weights = np.ones((resamples + 1, patients), dtype=np.uint8)  # floats would take gigabytes for a large cohort
    for row, times in zip(weights[1:], generate_resample_counts(np.arange(patients), seed), strict=False):
        row[:] = times
    weights.flags.writeable = False
    return weights


@dataclass(frozen=True)
class Bootstrap:
    """The bootstrap's settings. `outer_folds` is the number of overlapping fits that scored the rows, if several did."""

    resamples: int
    seed: int
    outer_folds: int | None = None

    def adjust_for_folds(self, outer_folds: int) -> Self:
        return replace(self, outer_folds=outer_folds)

    @property
    def inflation(self) -> float:
        return compute_fold_inflation(self.outer_folds)

    def get_resample_counts(self, patient: np.ndarray) -> np.ndarray:
        """Return a row of ones for the estimate, then the count of each row in each resample of `patient`."""
        patients, patient_index = np.unique(patient, return_inverse=True)
        counts = _draw_resample_counts(len(patients), self.resamples, self.seed)
        return (
            counts
            if np.array_equal(patient_index, np.arange(len(patient_index)))
            else counts.take(patient_index, axis=1)
        )

    def get_row_weights(self, rows: pd.DataFrame) -> np.ndarray:
        """Return the resample counts multiplied by any weights of `rows`.

        Under delayed entry, the weights are estimated again in each resample, since fixed ones understate the variance.
        """
        predictions = as_predictions(rows)
        counts = self.get_resample_counts(predictions.patient)
        if predictions.has_delayed_entry and predictions.sample_weight.any():
            estimator, weights = WeightEstimator(rows), np.empty(counts.shape, dtype=np.float32)
            for resample_weights, resample_counts in zip(weights, counts, strict=True):
                resample_weights[:] = estimator.estimate_weights(resample_counts)[0]
            return weights
        is_weighted = predictions.weight is not None or predictions.has_sampling_weights
        return counts * predictions.sample_weight.astype(np.float32) if is_weighted else counts


class Scores:
    """Draws of every metric for several groups of predictions, which all score the same rows.

    The groups are those of a table's columns `by`, or the named tables of a mapping. Where the rows have a
    `centre`, the AUC compares only patients of the same one.
    """

    def __init__(
        self,
        predictions: pd.DataFrame | Mapping[Any, pd.DataFrame],
        bootstrap: Bootstrap,
        by: str | list[str] = "model",
    ) -> None:
        if isinstance(predictions, pd.DataFrame):
            table, groups = predictions, predictions.groupby(by, sort=False)
        else:
            table, groups = pd.concat(predictions.values()), predictions.items()
        self.groups, self.by = {name: rows.sort_values("row") for name, rows in groups}, by
        self.rows = table.drop_duplicates("row").sort_values("row")
        if any(not np.array_equal(rows["row"], self.rows["row"]) for rows in self.groups.values()):
            raise ValueError("A paired comparison needs every group to score the same rows, once each.")
        self.design = as_predictions(self.rows)  # all but its risks, thresholds and sets are shared by the groups
        self.inflation = bootstrap.inflation * compute_small_sample_inflation(self.rows)
        self.weights, self._bootstrap = bootstrap.get_row_weights(self.rows), bootstrap

    @cached_property
    def _mean_metrics(self) -> list[dict[str, np.ndarray]]:
        counts = self._bootstrap.get_resample_counts(self.design.patient) if self.design.is_censored else None

        def compute_group_metrics(rows: pd.DataFrame) -> dict[str, np.ndarray]:
            risk, is_positive = rows["risk"].to_numpy(), (rows["risk"] >= rows["threshold"]).to_numpy()
            metrics = compute_mean_metrics(self.design.outcome, risk, is_positive, self.weights)
            if counts is None:
                return metrics
            if is_positive.any():
                metrics |= compute_censored_classification_metrics(rows, is_positive, counts)
            if self.design.has_delayed_entry:  # see `Predictions.case_mix_weight`
                return metrics
            # A censored row's risk is known, though its outcome is not.
            columns = np.column_stack([risk, is_positive, np.ones(len(risk))]) * self.design.case_mix_weight[:, None]
            sums = compute_weighted_sums(counts, columns).T
            expected, flagged = sums[:2] / sums[2]
            return metrics | {
                "expected": expected,
                "flagged": flagged,
                "observed_over_expected": divide_or_nan(metrics["observed"], expected),
            }

        return list(map(compute_group_metrics, self.groups.values()))

    @cached_property
    def _aucs(self) -> list[np.ndarray]:
        measure = (
            compute_auc if self.design.centre is None else partial(compute_within_group_auc, group=self.design.centre)
        )
        return [measure(self.design.outcome, rows["risk"].to_numpy(), self.weights) for rows in self.groups.values()]

    def __getitem__(self, metric: str) -> pd.DataFrame:
        """Return the draws of `metric`, with a column for each group."""
        columns = self._aucs if metric == "auc" else [group[metric] for group in self._mean_metrics]
        values = np.reshape(columns, (len(self.groups), len(self.weights))).T
        if self.inflation != 1:
            values = np.clip(values[0] + self.inflation * (values - values[0]), *BOUNDS.get(metric, (0, 1)))
        if isinstance(self.by, str):
            return pd.DataFrame(values, columns=pd.Index(self.groups, name=self.by))
        return pd.DataFrame(values, columns=pd.MultiIndex.from_tuples(list(self.groups), names=self.by))

    def compute_intervals(self, metric: str) -> pd.DataFrame:
        """Return `estimate`, `low` and `high` of `metric` for each group."""

        if metric not in PROPORTION_METRICS:
            return compute_percentile_intervals(self[metric])
        event, patient = self.design.outcome == 1, self.design.patient

        def count_patients(rows: pd.DataFrame) -> float:
            is_positive = rows["risk"].to_numpy() >= rows["threshold"].to_numpy()
            denominators = {"sensitivity": event, "specificity": ~event, "precision": is_positive, "npv": ~is_positive}
            is_counted = denominators.get(metric, True) & (self.design.sample_weight > 0)
            if self.design.has_weighted_case_mix:
                return compute_effective_size(patient[is_counted], self.design.sample_weight[is_counted])
            return len(pd.unique(patient[is_counted]))

        return compute_percentile_intervals(self[metric], list(map(count_patients, self.groups.values())))

    def summarize_group(self, group: Hashable, metrics: Sequence[str] = METRICS) -> pd.DataFrame:
        """Return `estimate`, `low` and `high` in `group` for each of `metrics`."""
        return pd.DataFrame({metric: self.compute_intervals(metric).loc[group] for metric in metrics}).T

    def summarize(self, metrics: Sequence[str] = METRICS) -> pd.DataFrame:
        """Return a row for each group: `n`, `events`, each of `metrics`, then their `_low` and `_high`."""
        bounds = {metric: self.compute_intervals(metric) for metric in metrics}
        columns = {metric: bounds[metric]["estimate"] for metric in metrics}
        columns |= {f"{metric}_{end}": bounds[metric][end] for metric in metrics for end in ("low", "high")}
        size = {"n": len(self.rows), "events": int(self.rows["outcome"].sum())}
        return pd.DataFrame(size | columns).reset_index()


# Anything that gives a metric's draws by its name.
Draws = Scores | dict[str, pd.DataFrame]


def compute_percentile_intervals(draws: pd.DataFrame, cases: ArrayLike = np.nan) -> pd.DataFrame:
    """Return each column's estimate and percentile interval, ignoring NaN resamples.

    A proportion of 0 or 1 has no bootstrap variance, so if its denominator is in `cases` it gets the exact binomial
    interval.
    """
    estimate, tail = draws.iloc[0].to_numpy(dtype=float), (1 - CONFIDENCE_LEVEL) / 2
    low, high = draws.iloc[1:].quantile([tail, 1 - tail]).to_numpy(dtype=float)
    exact_low, exact_high = compute_exact_interval(np.clip(estimate, 0, 1), cases)
    low = np.where(estimate == 1, np.fmin(low, exact_low), low)
    high = np.where(estimate == 0, np.fmax(high, exact_high), high)
    return pd.DataFrame({"estimate": estimate, "low": low, "high": high}, index=draws.columns)


def compute_simultaneous_intervals(differences: pd.DataFrame, min_error: ArrayLike = 0) -> pd.DataFrame:
    """Return simultaneous intervals for the columns of `differences`, from the bootstrap's maximum t statistic.

    `min_error` is added in quadrature to each standard error, for variance that resampling cannot show.
    """
    estimate, resamples = differences.iloc[0], differences.iloc[1:]
    error = resamples.std()
    max_statistic = ((resamples - resamples.mean()).abs() / error.where(error > 1e-12)).max(axis=1)
    # A discrete bootstrap distribution must not make the interval narrower than a normal one.
    margin = np.fmax(max_statistic.astype(float).quantile(CONFIDENCE_LEVEL), Z)
    error = np.hypot(error, min_error)
    return pd.DataFrame({"estimate": estimate, "low": estimate - margin * error, "high": estimate + margin * error})


def compute_exact_interval(share: ArrayLike, cases: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Return the Clopper-Pearson interval for the proportion `share` of `cases`, or NaN where `cases` is 0."""
    from statsmodels.stats.proportion import proportion_confint

    cases = np.where(np.asarray(cases) > 0, cases, np.nan) * np.ones_like(share)
    return proportion_confint(share * cases, cases, 1 - CONFIDENCE_LEVEL, method="beta")


def compute_mean_intervals(values: pd.DataFrame, shares: bool = True, comparison_count: int = 1) -> pd.DataFrame:
    """Return each column's mean over independent repeats with its t interval, clipped to [0, 1] if `shares`.

    The intervals have a Bonferroni correction for `comparison_count` comparisons.
    """
    mean = values.mean()
    margin = scipy.stats.t.isf((1 - CONFIDENCE_LEVEL) / 2 / comparison_count, values.count() - 1) * values.sem()
    bounds = pd.DataFrame({"estimate": mean, "low": mean - margin, "high": mean + margin})
    return bounds.clip(0, 1) if shares else bounds
