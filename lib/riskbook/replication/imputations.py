"""Averaging over multiple imputations, whose pipelines are named `<pipeline> <draw>`."""

from collections.abc import Sequence

import pandas as pd

from riskbook.metrics.intervals import Bootstrap, Scores, compute_percentile_intervals
from riskbook.metrics.tables import join_intervals
from riskbook.replication.contrasts import describe_contrast, tabulate_contrasts
from riskbook.replication.tuning import PAIR

METRICS = ["f1", "auc", "brier"]


def drop_imputation_draws(table: pd.DataFrame) -> pd.DataFrame:
    """Return the first row of `table` for each pipeline and model, without the draw in the pipeline's name."""
    return table.assign(pipeline=table["pipeline"].str.partition(" ")[0]).drop_duplicates(PAIR)


def _group_by_pipeline(draws: pd.DataFrame) -> pd.api.typing.DataFrameGroupBy:
    return draws.T.rename(lambda name: name.partition(" ")[0], level="pipeline").groupby(PAIR)


def average_imputations(scores: Scores) -> dict[str, pd.DataFrame]:
    """Return each metric's draws, averaged over each pipeline's imputations."""
    groups = {metric: _group_by_pipeline(scores[metric]) for metric in METRICS}
    # The mean of equal values can have a rounding error, which would be reported as a difference.
    return {metric: group.mean().mask(group.min() == group.max(), group.min()).T for metric, group in groups.items()}


class ImputationScores:
    """Bootstrapped F1, AUC and Brier score of one model's pipelines, each averaged over its imputations.

    Parameters
    ----------
    predictions : DataFrame
        From `Tuning.get_predictions`, for one model. A pipeline named `<pipeline> <draw>` is one imputation.
    bootstrap : Bootstrap
        The resampling of patients, which all pipelines share.
    """

    def __init__(self, predictions: pd.DataFrame, bootstrap: Bootstrap) -> None:
        self._scores = Scores(predictions, bootstrap, by=PAIR)
        self._means = average_imputations(self._scores)

    def summarize(self, pipelines: Sequence[str]) -> pd.DataFrame:
        """Return the metrics of those `pipelines` that were evaluated, and the range of F1 over any imputations."""
        bounds = {name: compute_percentile_intervals(draws).droplevel("model") for name, draws in self._means.items()}
        f1 = _group_by_pipeline(self._scores["f1"].iloc[:1])[0].agg(lowest_f1="min", highest_f1="max", count="count")
        f1_ranges = f1.droplevel("model").query("count > 1").drop(columns="count")
        table = join_intervals(bounds, name="pipeline").set_index("pipeline")
        return table.assign(**f1_ranges).filter(pipelines, axis="index")

    def compute_contrasts(self, contrasts: Sequence[tuple[str, str]], metrics: Sequence[str]) -> pd.DataFrame:
        """Return the paired differences in `metrics` for each (pipeline, reference) of `contrasts`."""
        return tabulate_contrasts(self._means, contrasts, metrics)

    def describe_contrast(self, metric: str, pipeline: str, reference: str) -> str:
        """Return a sentence on the paired difference in `metric` between `pipeline` and `reference`."""
        return describe_contrast(self._means, metric, pipeline, reference)
