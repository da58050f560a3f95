from functools import cache

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import logit
from sklearn.metrics import roc_auc_score

from riskbook.checks.leakage import detect_leakage
from riskbook.cohort.simulate import simulate_cohort
from riskbook.config.study import BUILT_IN_STUDIES, load_study
from riskbook.datasets.loading import load_cohort
from riskbook.errors import UserError


@cache
def simulate_large_cohort(name):
    return simulate_cohort(name, 60_000, seed=1)


@pytest.mark.parametrize(("name", "shape", "events"), [("lymphedema", (1328, 24), 228), ("alnm", (204, 23), 114)])
@pytest.mark.slow
def test_default_shapes_match_the_papers(name, shape, events):
    study = load_study(name)
    cohort = load_cohort(study)
    assert (cohort.predictors.shape, cohort.outcome.sum()) == (shape, events)
    assert study.simulated
    assert "simulated" in study.title
    assert not any(detect_leakage(column, cohort.outcome) for _, column in cohort.predictors.items())
    pd.testing.assert_frame_equal(simulate_cohort(name).predictors, cohort.predictors)
    assert not simulate_cohort(name, seed=1).predictors.equals(cohort.predictors)


@pytest.mark.parametrize("name", BUILT_IN_STUDIES)
@pytest.mark.slow
def test_columns_and_levels_are_the_same_at_every_size(name):
    def list_dtypes(cohort):
        return [(name, repr(kind)) for name, kind in cohort.predictors.dtypes.items()]

    assert all(
        list_dtypes(simulate_cohort(name, 20, seed)) == list_dtypes(simulate_large_cohort(name)) for seed in range(3)
    )


@pytest.mark.parametrize(("name", "low", "high"), [("lymphedema", 0.82, 0.85), ("alnm", 0.89, 0.91)])
@pytest.mark.slow
def test_true_risk_is_calibrated_and_sufficient(name, low, high):
    cohort = simulate_large_cohort(name)
    assert low < roc_auc_score(cohort.outcome, cohort.true_risk) < high
    numbers = cohort.predictors.select_dtypes(float)
    is_missing = cohort.predictors.isna().loc[:, lambda is_missing: is_missing.any()]
    log_odds = logit(cohort.true_risk)
    extras = np.column_stack([np.ones(len(log_odds)), log_odds, numbers.fillna(0), is_missing])
    fit = sm.GLM(cohort.outcome, extras.astype(float), sm.families.Binomial(), offset=log_odds).fit()
    assert fit.wald_test(np.eye(extras.shape[1]), scalar=True).pvalue > 0.001


def test_missingness_depends_on_surgery_and_outcome():
    cohort = simulate_large_cohort("lymphedema")
    is_missing = cohort.predictors.isna()
    assert is_missing.mean().max() == pytest.approx(0.63, abs=0.01)
    assert (is_missing.sum(axis=1) < 2)[cohort.outcome == 0].mean() == pytest.approx(1 / 3, abs=0.04)
    proportions = is_missing["nodes_harvested"].groupby([cohort.predictors["axillary_surgery"], cohort.outcome]).mean()
    assert proportions["sentinel biopsy", 0] > proportions["dissection", 0] + 0.2
    assert proportions["dissection", 0] > proportions["dissection", 1] + 0.1


def test_true_drivers_cover_every_predictor():
    cohort = simulate_large_cohort("alnm")
    proportion = cohort.predictors["multifocal"].mean()
    assert list(cohort.true_drivers) == list(cohort.predictors)
    assert cohort.true_drivers["side"] == 0
    assert cohort.true_drivers["multifocal"] == pytest.approx(2 * proportion * (1 - proportion))  # its coefficient is 1


def test_exceeding_patient_limit_raises():
    with pytest.raises(UserError, match="200000"):
        simulate_cohort("alnm", 10**9)
