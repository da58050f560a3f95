"""`PairedComparison`: two sets of risks for the same patients, and the differences in their performance."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from riskbook.metrics.intervals import Bootstrap, Scores, compute_simultaneous_intervals, inflate_intervals
from riskbook.metrics.performance import (
    MIN_CLASS_COUNT,
    _resample_net_benefit,
    compute_decision_curves,
    compute_horizon_metrics,
)
from riskbook.metrics.scores import count_patients_by_outcome


@dataclass(frozen=True, eq=False, repr=False)
class PairedComparison:
    """A model and its comparator on the same rows. Each difference is the model's value minus the comparator's.

    Parameters
    ----------
    name : str
        The label of the comparator, or of the predictors that it lacks.
    rows, comparator_rows : DataFrame
        The predictions of the model and of the comparator, in the same order.
    bootstrap : Bootstrap
        The resamples, which both share.
    score_rows : DataFrame, optional
        If the comparator is a recalibrated score, its ranks as risks. The AUC uses these, because recalibrating in each
        split reorders the patients of different splits.
    is_subset : bool
        Whether `rows` omits some of the model's validation patients.
    """

    name: str
    rows: pd.DataFrame
    comparator_rows: pd.DataFrame
    bootstrap: Bootstrap
    score_rows: pd.DataFrame | None = None
    is_subset: bool = False

    @property
    def is_recalibrated(self) -> bool:
        return self.score_rows is not None

    @property
    def ranked_rows(self) -> pd.DataFrame:
        """The comparator's predictions for the AUC and the ROC curve."""
        return self.comparator_rows if self.score_rows is None else self.score_rows

    @property
    def is_estimable(self) -> bool:
        return len(self.rows) > 0 and min(count_patients_by_outcome(self.rows)) >= MIN_CLASS_COUNT

    @cached_property
    def differences(self) -> pd.DataFrame:
        """The `estimate`, `low` and `high` of the difference in `auc`, `brier`, `log_loss` and `net_benefit`.

        Net benefit is at the model's threshold, and is NaN without one. All are NaN unless `is_estimable`.
        """
        table = pd.DataFrame(np.nan, ["auc", "brier", "log_loss", "net_benefit"], ["estimate", "low", "high"])
        if not self.is_estimable:
            return table
        risks = Scores({"model": self.rows, "comparator": self.comparator_rows}, self.bootstrap)
        ranks = Scores({"model": self.rows, "comparator": self.ranked_rows}, self.bootstrap)
        for metric, scores in {"auc": ranks, "brier": risks, "log_loss": risks}.items():
            draws = scores[metric]
            table.loc[metric] = _compute_pointwise_interval(draws["model"] - draws["comparator"])
        if len(threshold := self.rows["threshold"].dropna().unique()):
            table.loc["net_benefit"] = self.compare_net_benefit(threshold).iloc[0]
        return table

    def compare_net_benefit(self, thresholds: np.ndarray) -> pd.DataFrame:
        """Return the difference in net benefit at each of `thresholds`, with pointwise intervals."""
        model, comparator = (
            _resample_net_benefit(rows, thresholds, self.bootstrap) for rows in (self.rows, self.comparator_rows)
        )
        bounds = [_compute_pointwise_interval(pd.Series(draws)) for draws in (model - comparator).T]
        return inflate_intervals(pd.DataFrame(bounds, pd.Index(thresholds, name="threshold")), self.bootstrap.inflation)

    def compute_comparator_metrics(self) -> pd.DataFrame:
        """Return the comparator's own performance. Only a recalibration is refitted, which inflates its intervals."""
        fixed = replace(self.bootstrap, outer_folds=None)
        metrics = compute_horizon_metrics(self.comparator_rows, self.bootstrap if self.is_recalibrated else fixed)
        metrics.loc["auc"] = Scores({"": self.ranked_rows}, fixed).compute_intervals("auc").iloc[0]
        return metrics.loc[["auc", "brier", "observed_over_expected", "slope"]]

    def compute_decision_curves(self, thresholds: np.ndarray) -> pd.DataFrame:
        """Return the net benefit of `the_model`, its `comparator` and `treat_all` at each of `thresholds`."""
        curves = {"the_model": self.rows, "comparator": self.comparator_rows}
        return compute_decision_curves(curves, self.bootstrap, thresholds)


def _compute_pointwise_interval(draws: pd.Series) -> pd.Series:
    return compute_simultaneous_intervals(draws.to_frame()).iloc[0]
