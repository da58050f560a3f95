"""`GridScores`: bootstrap metrics and paired comparisons for a grid of pipelines and models."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from riskbook.metrics.calibration import cross_calibrate, estimate_calibration_line
from riskbook.metrics.intervals import METRICS, Bootstrap, Scores, compute_percentile_intervals
from riskbook.metrics.scores import find_best_threshold
from riskbook.metrics.tables import flatten_intervals, join_intervals, summarize_differences
from riskbook.plotting.curves import plot_roc_curves
from riskbook.replication import contrasts
from riskbook.replication.plots import plot_metrics_by_pipeline
from riskbook.replication.sentences import format_pair
from riskbook.replication.tables import sort_pairs
from riskbook.replication.tuning import PAIR, Pair, Tuning
from riskbook.replication.variants import estimate_selection_bias


class GridScores(Scores):
    """Metrics and paired comparisons of the pairs of a pipeline and a model, on shared bootstrap resamples.

    `scores["f1"]` has a column for each pair. Its first row holds the estimates, and each later row one resample.

    Parameters
    ----------
    predictions : DataFrame
        From `Tuning.get_predictions`. Every pair must score the same rows.
    bootstrap : Bootstrap
        The number of resamples and their seed, such as `chapter.bootstrap`.
    """

    describe_contrast = contrasts.describe_contrast
    tabulate_contrasts = contrasts.tabulate_contrasts

    def __init__(self, predictions: pd.DataFrame, bootstrap: Bootstrap) -> None:
        super().__init__(predictions, bootstrap, by=PAIR)
        self.predictions = predictions

    def tabulate_pairs(self, tuning: Tuning, metrics: Sequence[str] = METRICS) -> pd.DataFrame:
        """Return the status of each pair in `tuning`, and any `metrics`, median threshold and intervals."""
        table = self.summarize(metrics)
        thresholds = [rows["threshold"].median() for rows in self.groups.values()]
        table.insert(table.columns.get_loc(f"{metrics[0]}_low"), "threshold", pd.Series(thresholds, dtype=float))
        key_types = dict.fromkeys(PAIR, str)
        joined = tuning.summarize_pairs().astype(key_types).merge(table.astype(key_types), on=PAIR, how="left")
        return sort_pairs(joined.astype({"n": "Int64", "events": "Int64"}))

    def tabulate_calibration(self) -> pd.DataFrame:
        """Return each pair's mean risk, and its calibration intercept and slope with intervals."""
        return pd.DataFrame(
            {"pipeline": pipeline, "model": model, "mean_risk": rows["risk"].mean()}
            | flatten_intervals(estimate_calibration_line(rows))
            for (pipeline, model), rows in self.groups.items()
        )

    def plot_metrics(self, metrics: Sequence[str]) -> Figure | None:
        """Plot each pair's `metrics` with their intervals, or return None if there are no pairs."""
        return plot_metrics_by_pipeline(sort_pairs(self.summarize(metrics)), metrics)

    def plot_roc(self, model: str, pipelines: Sequence[str]) -> Figure | None:
        """Plot the ROC curve of `model` under each of `pipelines` for which it has predictions."""
        return plot_roc_curves({name: self.groups[name, model] for name in pipelines if (name, model) in self.groups})

    def compute_contrast(self, metric: str, pipeline: str, reference: str) -> pd.Series:
        """Return draws of `metric` under `pipeline` minus `reference`, averaged over the models that both have."""
        return contrasts.compute_contrast(self[metric], pipeline, reference)

    def compare_pipelines(self, metric: str, pipeline: str, reference: str) -> pd.DataFrame:
        """Return each model's `metric` under `pipeline` minus `reference`, with simultaneous intervals."""
        return summarize_differences(contrasts.compute_pair_differences(self[metric], pipeline, reference), "model")

    def compare_by_model(self, metric: str, reference: GridScores) -> pd.DataFrame:
        """Return each model's `metric` minus that in `reference`, averaged over pipelines, with simultaneous intervals."""
        differences = self[metric] - reference[metric]
        return summarize_differences(differences.T.groupby("model", sort=False).mean().T, "model")

    def compare_with_pair(self, metric: str, reference: Pair) -> pd.DataFrame:
        """Return each pair's `metric` minus that of `reference`, with simultaneous intervals."""
        draws = self[metric]
        return summarize_differences({format_pair(pair): draws[pair] - draws[reference] for pair in draws}, "pair")

    def compare_with_true_risk(self, true_risk: np.ndarray) -> pd.DataFrame:
        """Return the AUC, Brier score and mean absolute error of `true_risk`, and then of each pair."""
        oracle = self.rows.assign(pipeline="simulation", model="true_risk", risk=true_risk[self.rows["row"]])
        scores = GridScores(pd.concat([oracle, sort_pairs(self.predictions)]), self._bootstrap)
        errors = [np.abs(rows["risk"] - true_risk[rows["row"]]).mean() for rows in scores.groups.values()]
        return scores.summarize(["auc", "brier"]).drop(columns=["n", "events"]).assign(mean_absolute_error=errors)

    def compare_filtered_rows(self, kept: pd.Index, reference: GridScores) -> pd.DataFrame:
        """For one pipeline, return each model's F1 on the `kept` rows, on all rows, and in `reference`."""
        tables = {
            "on_filtered_rows": self.predictions[self.predictions["row"].isin(kept)],
            "on_all_rows": self.predictions,
            "our_method": reference.predictions,
        }
        draws = {name: Scores(rows, self._bootstrap)["f1"] for name, rows in tables.items()}
        return join_intervals({name: compute_percentile_intervals(f1) for name, f1 in draws.items()}, "model")

    def estimate_selection_bias(self, metric: str) -> float:
        """Return the mean amount by which the highest `metric` in a resample exceeds that pair's estimate."""
        return estimate_selection_bias(self[metric])

    def tune_thresholds(self, out_of_fold: pd.DataFrame) -> GridScores:
        """For one pipeline, return the scores with each fold's threshold tuned on the other folds of `out_of_fold`."""
        tuned = self.predictions.copy()
        for (model, fold), rows in self.predictions.groupby(["model", "fold"]):
            other_folds = out_of_fold[(out_of_fold["model"] == model) & (out_of_fold["fold"] != fold)]
            outcome, risk = other_folds["outcome"].to_numpy(), other_folds["risk"].to_numpy()
            tuned.loc[rows.index, "threshold"] = find_best_threshold(outcome, risk)
        return GridScores(tuned, self._bootstrap)

    def cross_calibrate(self) -> GridScores:
        """Return the scores with each fold's risks recalibrated on the same pair's other folds."""
        calibrated = self.predictions.copy()
        for _, rows in self.predictions.groupby(PAIR):
            outcome, risk, fold = (rows[name].to_numpy() for name in ("outcome", "risk", "fold"))
            calibrated.loc[rows.index, "risk"] = cross_calibrate(outcome, risk, fold)
        return GridScores(calibrated, self._bootstrap)
