import pytest

from riskbook import EquationModel
from riskbook.cohort.simulate import simulate_cohort
from riskbook.compute.store import FitStore
from riskbook.model_selection.stability import BootstrapRefitter


def test_selection_frequency_and_risks_share_their_refits(tmp_path):
    cohort, fit_cache = simulate_cohort("lymphedema", 200, seed=1), FitStore(tmp_path)
    refitter = BootstrapRefitter(cohort, subsample_size=100, seed=1, fit_cache=fit_cache)
    frequency = refitter.compute_selection_frequency(EquationModel(max_predictors=2), 3)
    original, refits = refitter.predict_risks(EquationModel(max_predictors=2), 3, threshold=0.2)
    assert list(frequency.index) == list(cohort.predictors) and frequency.sum() == pytest.approx(2)
    assert (len(original), len(refits), set(refits["threshold"])) == (200, 600, {0.2})
    assert fit_cache.computed == 4  # three refits and the original fit


def test_a_large_cohort_is_subsampled():
    cohort = simulate_cohort("lymphedema", 4000, seed=1)
    assert len(BootstrapRefitter(cohort, subsample_size=1500, seed=1, fit_cache=FitStore()).sample) == 1500
