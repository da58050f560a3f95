"""Random-effects pooling, compared with R's metafor and checked by simulation."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from riskbook.metrics.pooling import (
    average_repeats,
    compute_prediction_interval,
    fit_meta_regression,
    pool_random_effects,
)

# Colditz et al.'s (1994) trials of BCG: cases and non-cases with the vaccine, then without, and the latitude.
BCG = np.array(
    [
        [4, 119, 11, 128, 44], [6, 300, 29, 274, 55], [3, 228, 11, 209, 42], [62, 13536, 248, 12619, 52],
        [33, 5036, 47, 5761, 13], [180, 1361, 372, 1079, 44], [8, 2537, 10, 619, 19], [505, 87886, 499, 87892, 13],
        [29, 7470, 45, 7232, 27], [17, 1699, 65, 1600, 42], [186, 50448, 141, 27197, 18], [5, 2493, 3, 2338, 33],
        [27, 16886, 29, 17825, 33],
    ]
).T  # fmt: skip


def compute_log_risk_ratios():
    treated_cases, treated_non_cases, control_cases, control_non_cases, _ = BCG
    treated_count, control_count = treated_cases + treated_non_cases, control_cases + control_non_cases
    estimates = np.log(treated_cases / treated_count / (control_cases / control_count))
    return estimates, 1 / treated_cases - 1 / treated_count + 1 / control_cases - 1 / control_count


def test_the_bcg_trials_pool_as_in_metafor():
    """The values are those of `rma(yi, vi, method="PM", test="knha")`, and then of that with `mods=~ablat`."""
    assert list(pool_random_effects(*compute_log_risk_ratios())[:3]) == pytest.approx(
        [-0.715, -1.1091, -0.3208], abs=2e-4
    )
    assert list(fit_meta_regression(*compute_log_risk_ratios(), BCG[4])) == pytest.approx(
        [-0.0286, -0.0485, -0.0086], abs=2e-4
    )


@pytest.mark.parametrize("scale", [1e-4, 1, 1e3])
def test_the_prediction_interval_matches_numerical_integration_in_r(scale):
    """The expected limits average over 20,000 quantiles of tau², each results by `uniroot`."""
    estimates, variances = compute_log_risk_ratios()
    limits = pool_random_effects(estimates * scale, variances * scale**2)[["new_low", "new_high"]] / scale
    assert list(limits) == pytest.approx([-2.0758, 0.6264], abs=5e-4)


def test_the_prediction_interval_contains_the_confidence_interval_and_needs_three_cohorts():
    result = pool_random_effects(np.array([0.99, 1, 1.01]), np.full(3, 0.03))
    assert result["new_low"] <= result["low"] and result["high"] <= result["new_high"]
    assert pool_random_effects(np.array([0.9, 1.1]), np.full(2, 0.03))[["new_low", "new_high"]].isna().all()


@pytest.mark.parametrize("count", [3, 9, 20])
def test_with_negligible_variances_the_prediction_interval_is_students(generator, count):
    estimates = generator.normal(size=count)
    expected = stats.t.interval(0.95, count - 1, estimates.mean(), estimates.std(ddof=1) * np.sqrt(1 + 1 / count))
    assert compute_prediction_interval(estimates, np.full(count, 1e-12)) == pytest.approx(expected, rel=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize("count", [3, 9, 20])
@pytest.mark.parametrize("tau", [0.6, 1, 4])
def test_the_prediction_interval_has_nominal_coverage(generator, count, tau):
    variances = np.geomspace(0.5, 5, count)
    samples = generator.normal(0, np.sqrt(variances + tau**2), (500, count))
    limits = np.array([compute_prediction_interval(estimates, variances) for estimates in samples])
    assert 0.92 < np.diff(stats.norm.cdf(limits / tau)).mean() < 0.99


def simulate_cohorts(generator, mean, tau, cohort_count=9, seed_count=3):
    """Each seed scores a random fifth of a cohort's patients, and adds noise of its own."""
    rows = []
    for size, effect in zip(
        generator.integers(150, 2000, cohort_count), generator.normal(mean, tau, cohort_count), strict=True
    ):
        patients = generator.normal(effect, 0.4, size)
        scored = np.array([generator.permutation(patients)[: size // 5] for _ in range(seed_count)])
        estimates = scored.mean(axis=1) + generator.normal(0, 0.005, seed_count)
        rows.append(average_repeats(estimates, stats.sem(scored, axis=1), overlap=0.2))
    return np.array(rows).T


@pytest.mark.slow
@pytest.mark.parametrize(("mean", "tau"), [(0, 0), (0.03, 0.05)])
def test_intervals_cover_the_mean_and_a_new_cohort(generator, mean, tau):
    results = pd.DataFrame(pool_random_effects(*simulate_cohorts(generator, mean, tau)) for _ in range(400))
    new_effects = generator.normal(mean, tau, 400)
    assert 0.925 <= ((results["low"] < mean) & (mean < results["high"])).mean() < 1
    assert ((results["new_low"] < new_effects) & (new_effects < results["new_high"])).mean() >= 0.91


def test_seeds_do_not_count_as_independent_cohorts():
    _, variance = average_repeats(np.zeros(1000), np.ones(1000), overlap=0.2)
    assert variance > 0.2 and average_repeats(np.zeros(9), np.ones(9), overlap=1)[1] == 1
