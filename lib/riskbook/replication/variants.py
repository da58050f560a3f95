"""Row filtering, nested selection and selection bias, for sensitivity analyses of the search."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from imblearn.pipeline import Pipeline
from sklearn.base import clone

from riskbook.compute.store import FitStore
from riskbook.config.settings import Settings
from riskbook.model_selection.cross_validation import IndexSplit
from riskbook.models.sampling import Sample, draw_search_sample
from riskbook.replication.preparation import Fold
from riskbook.replication.search import tune_hyperparameters
from riskbook.replication.tuning import Tuning, concat_predictions, refit_best_candidates


def select_filtered_rows(pipeline: Pipeline, training: Sample, rows: Sample) -> pd.Index:
    """Return the row numbers that the `delete` step of a pipeline would keep, given the rows' outcomes.

    Parameters
    ----------
    pipeline : Pipeline
        If it has no `delete` step, every row is kept.
    training : Sample
        The rows that define the encoding of the predictors.
    rows : Sample
        The rows to filter.
    """
    if "delete" not in pipeline.named_steps:
        return rows.X.index
    step, encoded = clone(pipeline["delete"]), Fold.from_sample(training, rows.X).scored
    if hasattr(step, "compute_keep_mask"):
        return rows.X.index[step.compute_keep_mask(encoded, rows.y)]
    step.fit_resample(encoded, rows.y)
    return rows.X.index[step.sample_indices_]


def run_nested_selection(
    grid: Tuning, sample: Sample, splits: Sequence[IndexSplit], settings: Settings, store: FitStore
) -> pd.DataFrame:
    """In each split, search the whole grid again, then refit the selected pair and score the test rows."""
    parts = []
    store.plan_fits(len(splits) * int(grid.summarize_candidates()["folds"].sum()))
    for fold_index, (train_index, test_index) in enumerate(splits):
        training = sample[train_index].drop_unused_levels()
        search = tune_hyperparameters(
            grid.pipelines, *draw_search_sample(training, settings), settings, store, list(grid.statuses)
        )
        selected = refit_best_candidates(
            search.select_candidates([search.get_best_candidate()]), training, sample[test_index], settings.seed, store
        )
        selected.get_best_candidate()  # raises with the pair's status if the refit failed
        parts.append(selected.get_predictions("test").assign(fold=fold_index))
    return concat_predictions(parts)


def estimate_selection_bias(draws: pd.DataFrame) -> float:
    """Return the mean amount by which a resample's best column exceeds that column's own estimate."""
    values = np.nan_to_num(draws.to_numpy())
    return float(np.mean(values[1:].max(axis=1) - values[0, values[1:].argmax(axis=1)]))
