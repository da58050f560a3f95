import numpy as np
import pytest
from crepes import ConformalClassifier
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from riskbook.metrics.conformal import (
    compute_conformal_rank,
    compute_coverage_band,
    compute_coverage_distribution,
    compute_min_calibration_size,
    compute_mondrian_cutoffs,
    compute_nonconformity,
    compute_prediction_sets,
    sample_one_row_per_patient,
    summarize_sets,
)


@given(st.integers(0, 10_000), st.integers(4, 60))
def test_a_label_leaves_the_set_exactly_at_the_p_value_of_crepes(seed, rows):
    generator = np.random.default_rng(seed)
    outcome = np.r_[0, 1, generator.integers(2, size=rows)]
    risk, new = generator.integers(1, 16, len(outcome)) / 16, generator.integers(0, 17, 6) / 16
    crepes = ConformalClassifier().fit(compute_nonconformity(risk)[np.arange(len(risk)), outcome], bins=outcome)
    for label in (0, 1):
        p_values = crepes.predict_p(compute_nonconformity(new), bins=np.full(len(new), label), smoothing=False)[
            :, label
        ]
        for place, p in enumerate(p_values):
            assert compute_prediction_sets(new, compute_mondrian_cutoffs(outcome, risk, float(p - 1e-9)))[place, label]
            assert (
                p == 1
                or not compute_prediction_sets(new, compute_mondrian_cutoffs(outcome, risk, float(p + 1e-9)))[
                    place, label
                ]
            )


@pytest.mark.parametrize(("metric", "cases", "tested"), [("coverage_event", 23, 20), ("coverage_non_event", 39, 30)])
@pytest.mark.slow
def test_class_coverage_follows_its_exact_distribution(generator, metric, cases, tested):
    def draw_cases(events, others):
        return np.repeat([1, 0], [events, others]), np.r_[generator.beta(3, 2, events), generator.beta(1, 3, others)]

    covered = []
    for _ in range(4000):
        outcome, risk = draw_cases(20, 30)
        covered.append(
            summarize_sets(outcome, compute_prediction_sets(risk, compute_mondrian_cutoffs(*draw_cases(23, 39), 0.1)))[
                metric
            ]
        )
    law = compute_coverage_distribution(cases, tested, 0.1)
    assert law @ law.index == pytest.approx(np.ceil((cases + 1) * 0.9 - 1e-9) / (cases + 1))
    assert abs(np.mean(covered) - law @ law.index) < 3 * stats.sem(covered)
    observed = [np.mean(np.array(covered) <= level + 1e-9) for level in law.index]
    assert np.abs(observed - law.cumsum()).max() < 1.63 / np.sqrt(4000)  # Kolmogorov's 1% bound
    low, high = compute_coverage_band(law)
    assert law.loc[low:high].sum() >= 0.95


@pytest.mark.parametrize(("alpha", "needed"), [(0.1, 9), (0.05, 19), (0.3, 3)])
def test_with_too_few_cases_a_label_is_always_included(alpha, needed):
    assert compute_min_calibration_size(alpha) == needed
    for events, always in [(needed - 1, True), (needed, False)]:
        outcome = np.repeat([1, 0], [events, 30])
        assert (
            compute_prediction_sets(np.zeros(1), compute_mondrian_cutoffs(outcome, 0.1 + 0.8 * outcome, alpha))[0, 1]
            == always
        )


def test_rounding_adds_no_rank():
    assert compute_conformal_rank(9, 0.7) == 3  # in floating point, 10 * (1 - 0.7) is just over 3


def test_one_row_for_each_patient(generator):
    patient = generator.integers(30, size=200)
    assert sorted(patient[sample_one_row_per_patient(patient, 0)]) == sorted(set(patient))
    assert not np.array_equal(sample_one_row_per_patient(patient, 0), sample_one_row_per_patient(patient, 1))
