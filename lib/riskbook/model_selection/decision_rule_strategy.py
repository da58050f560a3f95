"""A validation strategy that evaluates each fit's own decision threshold and prediction sets."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from riskbook.cohort.cohort import Cohort
from riskbook.model_selection.cross_validation import CachedEstimator, IndexSplit, make_fold_splits
from riskbook.model_selection.strategies import ValidationStrategy
from riskbook.models.sampling import Sample


@dataclass(frozen=True)
class DecisionRuleStrategy(ValidationStrategy):
    """Splits for `cross_validate_risk` that also validate each fit's decision threshold and prediction sets.

    It is for a binary outcome at its natural rate, and ignores centres. Create it with a `from_` method.

    Parameters
    ----------
    alpha : float
        The target miscoverage of the prediction sets.
    threshold : float, optional
        A fixed decision threshold. By default, each fit takes the one with the best out-of-fold F1.
    """

    alpha: float = 0.1

    @classmethod
    def from_splits(
        cls, cohort: Cohort, splits: Sequence[IndexSplit], alpha: float = 0.1, threshold: float | None = None
    ) -> Self:
        """Use `splits`, each a pair of training and test row positions."""
        is_nested = len(splits) > 1
        return cls(
            kind="nested" if is_nested else "held-out",
            description=f"by {len(splits)}-fold nested cross-validation" if is_nested else "in held-out rows",
            sample=Sample.from_cohort(cohort),
            splits=list(splits),
            centre=None,
            prevalence=None,
            threshold=threshold,
            alpha=alpha,
        )

    @classmethod
    def from_folds(cls, cohort: Cohort, folds: int, seed: int, **rule_options: Any) -> Self:
        """Use stratified folds of patients. `rule_options` are `alpha` and `threshold`."""
        return cls.from_splits(cohort, make_fold_splits(Sample.from_cohort(cohort), folds, seed), **rule_options)

    @classmethod
    def from_test_mask(cls, cohort: Cohort, is_test: np.ndarray, **rule_options: Any) -> Self:
        """Hold out the rows where `is_test` is True. `rule_options` are `alpha` and `threshold`."""
        return cls.from_splits(cohort, [IndexSplit.from_test_mask(is_test)], **rule_options)

    def predict_out_of_sample(self, estimator: CachedEstimator, without: Collection[str] = ()) -> pd.DataFrame:
        sample = replace(self.sample, X=self.sample.X.drop(columns=list(without)))
        return replace(estimator, alpha=self.alpha, threshold=self.threshold).fit_and_score(sample, self.splits)
