"""Paired comparisons of one model with others, on the same rows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from riskbook.cohort.cohort import Cohort
from riskbook.metrics.censoring import assign_censoring_weights
from riskbook.metrics.intervals import Bootstrap, Scores, compute_simultaneous_intervals
from riskbook.metrics.scores import compute_auc, count_patients_by_outcome
from riskbook.metrics.tables import flatten_intervals, join_intervals, summarize_differences
from riskbook.model_selection.cross_validation import IndexSplit
from riskbook.models.baseline import create_plain_logistic
from riskbook.models.sampling import Sample

# The equivalence margins: a smaller gain over a comparator is reported as slight or unimportant.
NEGLIGIBLE_GAINS = {"auc": 0.02, "log_loss": 0.01}


def tabulate_models(scores: Scores, metrics: Sequence[str] = ("auc", "brier", "log_loss")) -> pd.DataFrame:
    """Tabulate each model's metrics, with 95% intervals.

    Parameters
    ----------
    scores : Scores
        The models' predictions for the same rows.
    metrics : sequence of str
        The metrics to tabulate.
    """
    return scores.summarize(metrics).drop(columns=["n", "events"])


def compute_differences(scores: Scores, metric: str, others: Sequence[str] | None = None) -> pd.DataFrame:
    """Compute the first model's `metric` minus each other model's, with simultaneous 95% intervals.

    Parameters
    ----------
    scores : Scores
        Two or more models' predictions for the same rows.
    metric : str
        Such as "auc" or "log_loss".
    others : sequence of str, optional
        The models to subtract. The default is all but the first.
    """
    draws = scores[metric]
    return summarize_differences(draws[others or draws.columns[1:]].rsub(draws.iloc[:, 0], axis=0), "model")


def compute_gains(scores: Scores) -> pd.DataFrame:
    """Tabulate the first model's AUC and log loss minus each other model's, with simultaneous 95% intervals.

    Parameters
    ----------
    scores : Scores
        Two or more models' predictions for the same rows.
    """
    parts = [
        compute_differences(scores, metric)
        .set_index("model")
        .add_prefix(f"{metric}_")
        .rename(columns={f"{metric}_estimate": metric})
        for metric in NEGLIGIBLE_GAINS
    ]
    return pd.concat(parts, axis=1).reset_index()


def tabulate_differences_from_last(scores: Scores, metrics: Sequence[str]) -> pd.DataFrame:
    """Tabulate each model's metrics minus those of the last model, with simultaneous 95% intervals.

    Parameters
    ----------
    scores : Scores
        The models' predictions for the same rows.
    metrics : sequence of str
        The metrics to tabulate.
    """
    draws = {metric: scores[metric] for metric in metrics}
    differences = {metric: values.sub(values.iloc[:, -1], axis=0) for metric, values in draws.items()}
    bounds = {metric: compute_simultaneous_intervals(values) for metric, values in differences.items()}
    return join_intervals(bounds, str(scores.by))


def align_predictions(predictions: pd.DataFrame, risk: pd.Series) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the rows that have a comparator's `risk` twice: with the model's risks, and with the comparator's."""
    model_rows = assign_censoring_weights(predictions[predictions["row"].isin(risk.dropna().index)])
    return model_rows, model_rows.assign(risk=model_rows["row"].map(risk))


def compare_existing_scores(
    predictions: pd.DataFrame,
    cohort: Cohort,
    splits: Sequence[IndexSplit],
    bootstrap: Bootstrap,
    risks: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """Compare the model's AUC with that of each `compare_with` column and each of `risks`, where it is recorded."""
    table, comparators = [], {}
    for name, column in cohort.compare_with.items():
        comparators[cohort.get_label(name)] = orient_score(column, cohort, splits)
    for name, risk in [*comparators.items(), *([] if risks is None else risks.items())]:
        model_rows, comparator_rows = align_predictions(predictions, risk)
        metrics = {}
        if min(count_patients_by_outcome(model_rows)):
            scores = Scores({"risk_model": model_rows, "its_auc": comparator_rows}, bootstrap)
            difference = compute_differences(scores, "auc").set_axis(["difference"])
            bounds = pd.concat([scores.compute_intervals("auc"), difference[["estimate", "low", "high"]]])
            metrics = flatten_intervals(bounds) | {"difference_finding": difference["finding"].iloc[0]}
        size = {"n": len(comparator_rows), "events": int(comparator_rows["outcome"].sum())}
        table.append({"existing_score": name, **size, **metrics})
    return pd.DataFrame(table)


def orient_score(column: pd.Series, cohort: Cohort, splits: Sequence[IndexSplit]) -> pd.Series:
    """Return a score as risks by row. Its direction, or the order of its levels, is estimated from training rows."""
    sample = Sample(column.to_frame(), cohort.outcome, cohort.patient, sampling_weight=cohort.weights)
    is_ordered, is_recorded = column.dtype == float or column.cat.ordered, column.notna().to_numpy()
    # A regression refitted in each fold would reorder patients across folds, and so understate the score's AUC.
    percentile = (column if column.dtype == float else column.cat.codes.where(is_recorded)).rank(pct=True).to_numpy()
    risk = np.full(len(sample), np.nan)
    for split in splits:
        train, test = (rows[is_recorded[rows]] for rows in split)
        if len(set(sample.y[train])) < 2 or not len(test):
            continue
        if is_ordered:
            is_increasing = compute_auc(sample.y[train], percentile[train], sample[train].sampling_weight) >= 0.5
            risk[test] = percentile[test] if is_increasing else 1 - percentile[test]
        else:
            model = create_plain_logistic().fit(sample[train].X, sample.y[train])
            risk[test] = model.predict_proba(sample[test].X)[:, 1]
    return pd.Series(risk, column.index)
