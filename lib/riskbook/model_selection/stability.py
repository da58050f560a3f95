"""Bootstrap refits of a whole modelling procedure, which measure the stability of its predictors and risks."""

from typing import Any

import numpy as np
import pandas as pd

from riskbook.cohort.cohort import Cohort
from riskbook.compute.store import FitStore
from riskbook.model_selection.cross_validation import CachedEstimator, make_bootstrap_splits
from riskbook.model_selection.strategies import assign_population_weights
from riskbook.models.sampling import Sample, draw_search_mask


class BootstrapRefitter:
    """Refit an estimator to bootstrap resamples of a cohort's patients.

    Parameters
    ----------
    cohort : Cohort
        From `load_cohort`.
    subsample_size : int
        A cohort with over twice this many rows is first reduced to a stratified subsample of about this many.
    seed : int
        The seed of the subsample and of the resamples.
    fit_cache : FitStore
        Where fits are run and cached. Both methods draw the same resamples, so they share their fits.
    """

    def __init__(self, cohort: Cohort, *, subsample_size: int, seed: int, fit_cache: FitStore) -> None:
        sample, self.prevalence = Sample.from_cohort(cohort), cohort.prevalence
        self.sample, self.seed, self.fit_cache = sample[draw_search_mask(sample, subsample_size, seed)], seed, fit_cache

    def compute_selection_frequency(self, estimator: Any, refit_count: int) -> pd.Series:
        """Return, for each candidate predictor, the proportion of the refits that have it in `predictors_`."""
        splits = make_bootstrap_splits(self.sample, refit_count, self.seed)
        refits = CachedEstimator(estimator, self.fit_cache).run_splits(self.sample, splits)
        return pd.Series(
            {name: np.mean([name in (refit.predictors or ()) for refit in refits]) for name in self.sample.X}
        )

    def predict_risks(
        self, estimator: Any, refit_count: int, threshold: float | None = None
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return each row's risk from the original fit, and its risk from each refit, numbered by `fold`."""
        cached = CachedEstimator(estimator, self.fit_cache)
        original = assign_population_weights(cached.predict_in_sample(self.sample), self.prevalence)
        refits = cached.predict_bootstrap_refits(self.sample, refit_count, self.seed)
        return original.assign(threshold=threshold or np.nan), refits.assign(threshold=threshold or np.nan)
