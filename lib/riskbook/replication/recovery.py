"""Imputation error on deliberately masked values."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from riskbook.compute.store import FitStore
from riskbook.compute.tasks import Task
from riskbook.metrics.intervals import Bootstrap, compute_percentile_intervals
from riskbook.metrics.scores import divide_or_nan
from riskbook.models.encoding import is_coded
from riskbook.models.sampling import Sample
from riskbook.replication.preparation import Fold, run_head
from riskbook.reporting.sentences import describe_difference

MASKED_FRACTION = 0.2
COLUMNS_PER_KIND = 6


class ImputationErrors(dict[str, pd.DataFrame]):
    """Bootstrap draws of the error in any "numbers" and "codes", with a column for each imputer."""

    def summarize(self) -> pd.DataFrame:
        """Return each imputer's errors with their percentile intervals."""
        labels = {"numbers": "RMSE of numbers (SD units)", "codes": "Proportion of codes misclassified"}
        tables = {labels[kind]: compute_percentile_intervals(draws) for kind, draws in self.items()}
        return pd.concat(tables, names=["error", "imputer"]).reset_index()

    def describe_difference(self, kind: str, imputer: str, reference: str) -> str:
        """Describe the paired difference in the error of `kind` between `imputer` and `reference`."""
        labels = {"simple": "simple imputation", "missforest": "MissForest", "package": "the package", "mice": "MICE"}
        phrases = (f"with {labels.get(name, name)}" for name in (imputer, reference))
        return describe_difference(self[kind][imputer] - self[kind][reference], f"The error in {kind}", *phrases)


def _mask_values(X: pd.DataFrame, columns: pd.Index, generator: np.random.Generator) -> pd.DataFrame:
    return X.mask((generator.random(X.shape) < MASKED_FRACTION) & X.columns.isin(columns))


def compute_imputation_errors(
    imputers: dict[str, Sequence[Any]], training: Sample, scored: Sample, bootstrap: Bootstrap, store: FitStore
) -> ImputationErrors:
    """Compute each imputer's error on observed values that are masked at random.

    A fifth of the observed values is masked in the most incomplete columns of each kind. The error is the RMSE in
    standard deviations for numbers, and the misclassification rate for codes.

    Parameters
    ----------
    imputers : dict of str to sequence of transformers
        The imputations of the transformers under one name are averaged.
    training, scored : Sample
        The rows to fit the imputers to, and the rows to evaluate them on.
    bootstrap : Bootstrap
        Gives the resamples, and the seed of the mask.
    store : FitStore
        Where fits are run and cached.
    """
    true_values, generator = Fold.from_sample(training, scored.X), np.random.default_rng(bootstrap.seed)
    usable = true_values.X.loc[:, (true_values.X.nunique() > 1) & (true_values.X.count() >= 20)]
    by_missing_count = usable.isna().sum().sort_values(ascending=False, kind="stable").index
    columns_by_kind = {
        "numbers": by_missing_count[~is_coded(by_missing_count)][:COLUMNS_PER_KIND],
        "codes": by_missing_count[is_coded(by_missing_count)][:COLUMNS_PER_KIND],
    }
    masked_columns = columns_by_kind["numbers"].append(columns_by_kind["codes"])
    masked = replace(
        true_values,
        X=_mask_values(true_values.X, masked_columns, generator),
        scored=_mask_values(true_values.scored, masked_columns, generator),
    )
    is_masked = masked.scored.isna() & true_values.scored.notna()

    results = iter(store.run([Task(run_head, masked, ((step,),)) for draws in imputers.values() for step in draws]))
    imputations = {name: sum(next(results).scored for _ in draws) / len(draws) for name, draws in imputers.items()}
    weights = bootstrap.get_resample_counts(scored.patient)

    def compute_error(imputed: pd.DataFrame, kind: str) -> np.ndarray:
        columns = columns_by_kind[kind]
        if kind == "numbers":
            cell_errors = ((imputed[columns] - true_values.scored[columns]) / true_values.X[columns].std()) ** 2
        else:
            cell_errors = pd.DataFrame(
                {
                    name: _round_to_observed_values(imputed[name], true_values.X[name]) != true_values.scored[name]
                    for name in columns
                }
            )
        totals = cell_errors.astype(float).where(is_masked[columns]).sum(axis=1).to_numpy()
        mean = divide_or_nan(weights @ totals, weights @ is_masked[columns].sum(axis=1).to_numpy())
        return np.sqrt(mean) if kind == "numbers" else mean

    return ImputationErrors(
        {
            kind: pd.DataFrame({name: compute_error(imputed, kind) for name, imputed in imputations.items()})
            for kind, columns in columns_by_kind.items()
            if is_masked[columns].any(axis=None)
        }
    )


def _round_to_observed_values(imputed: pd.Series, observed: pd.Series) -> np.ndarray:
    codes = np.unique(observed.dropna())
    return codes[np.abs(imputed.to_numpy()[:, None] - codes).argmin(axis=1)]
