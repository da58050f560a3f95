"""The reference values are from R: `anova`, `survival::finegray`, `mice::D3`, and `mitml` with `sandwich::vcovCL`."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from riskbook import EquationModel
from riskbook.metrics.hazards import CoxLikelihood
from riskbook.models.design import Design
from riskbook.models.nested_models import compare_nested_models, run_added_value_tests
from riskbook.models.penalised import Logistic
from riskbook.models.sampling import Sample

IS_TESTED = np.array([False, False, True, True])
PATIENT = np.arange(300)


def stack_imputations(tables):
    matrices = np.concatenate([np.ones((*tables.shape[:2], 1)), tables], axis=2)
    return Design(matrices[0].copy(), np.arange(matrices[0].size), matrices.reshape(len(tables), -1))


@pytest.fixture(scope="module")
def reference_data():
    generator = np.random.default_rng(0)
    X = generator.normal(size=(300, 3))
    linear = X @ [0.7, 0.25, 0.15]
    rows = pd.DataFrame({"binary": (generator.random(300) < expit(linear)) * 1})
    times = np.ceil(20 * generator.exponential(size=(3, 300)) / [np.exp(linear), np.full(300, 0.5), np.full(300, 0.5)])
    cause = times.argmin(axis=0)
    rows = rows.assign(time=times.min(axis=0), outcome=(cause == 0) * 1, competing=cause == 1, censored=cause == 2)
    weight, tables = generator.uniform(0.5, 3, 300), np.repeat(X[None], 5, axis=0)
    tables[:, :60, 1:] = generator.normal(size=(5, 60, 2))
    return rows, weight, tables


def test_the_likelihood_ratio_matches_r(reference_data):
    rows, _, tables = reference_data
    logistic, cox, fine_gray = (
        compare_nested_models(stack_imputations(tables[:1]), likelihood, IS_TESTED, PATIENT)
        for likelihood in (
            Logistic(rows["binary"].to_numpy()),
            CoxLikelihood(rows.assign(competing=False)),
            CoxLikelihood(rows),
        )
    )
    assert (logistic.method, logistic.degrees_of_freedom) == ("likelihood-ratio", 2)
    assert (logistic.chi_squared, logistic.p) == pytest.approx((3.08296, 0.21406), rel=1e-4)
    assert (cox.chi_squared, cox.p) == pytest.approx((1.88905, 0.38886), rel=1e-4)
    assert fine_gray.chi_squared == pytest.approx(0.693585, rel=1e-4)


def test_the_pooled_likelihood_ratio_matches_mice(reference_data):
    rows, _, tables = reference_data
    test = compare_nested_models(stack_imputations(tables), Logistic(rows["binary"].to_numpy()), IS_TESTED, PATIENT)
    # mice estimates the intercept again at the pooled coefficients.
    assert (test.chi_squared / 2, test.p) == pytest.approx((1.136014, 0.324739), rel=2e-3)


def test_the_robust_wald_test_matches_r(reference_data):
    rows, weight, tables = reference_data
    logistic = Logistic(rows["binary"].to_numpy(), weight)
    test = compare_nested_models(stack_imputations(tables), logistic, IS_TESTED, PATIENT // 2)
    assert test.method == "robust Wald"
    assert (test.chi_squared / 2, test.p) == pytest.approx((1.3709515, 0.258035), rel=1e-4)
    cox = CoxLikelihood(rows.assign(competing=False, sampling_weight=weight))
    test = compare_nested_models(stack_imputations(tables[:1]), cox, IS_TESTED, PATIENT // 2)
    assert test.chi_squared * (150 / 149) * (299 / 296) == pytest.approx(1.6929154, rel=1e-4)  # coxph has no correction


def test_a_redundant_column_or_too_few_events_gives_no_p_value(reference_data):
    rows, _, tables = reference_data
    redundant = compare_nested_models(
        stack_imputations(tables[:1, :, [0, 0, 0]]), Logistic(rows["binary"].to_numpy()), IS_TESTED, PATIENT
    )
    assert redundant.degrees_of_freedom == 0 and np.isnan(redundant.p)
    assert np.isnan(compare_nested_models(stack_imputations(tables), Logistic((PATIENT < 5) * 1), IS_TESTED, PATIENT).p)


def simulate_sample(seed, marker_effect=0.0, marker_noise=1.0, row_count=300):
    generator = np.random.default_rng(seed)
    X = pd.DataFrame(generator.normal(size=(row_count, 2)), columns=["age", "marker"])
    X["marker"] = X["age"] + marker_noise * X["marker"]
    outcome = generator.random(row_count) < expit(0.8 * X["age"] + marker_effect * X["marker"])
    return Sample(X, outcome.to_numpy(dtype=int), np.arange(row_count))


def run_marker_test(sample, **parameters):
    model = sample.fit_clone(EquationModel(keep=["marker"], imputations=3, **parameters))
    return run_added_value_tests(model, sample, [["marker"]])[0]


def test_a_proxy_for_another_predictor_is_significant_at_the_nominal_rate():
    p_values = np.array([run_marker_test(simulate_sample(seed, marker_noise=0.3)).p for seed in range(40)])
    assert (p_values < 0.05).sum() <= 5 and 0.35 < p_values.mean() < 0.65


def test_the_degrees_of_freedom_and_method_follow_the_design():
    sample = simulate_sample(0, marker_effect=0.8)
    assert (test := run_marker_test(sample)).p < 0.001 and (test.degrees_of_freedom, test.imputation_count) == (3, 1)
    assert run_marker_test(sample, linear=["marker"], interactions=[["age", "marker"]]).degrees_of_freedom == 2
    levels = replace(sample, X=sample.X.assign(marker=pd.Categorical(np.resize(list("abcd"), 300))))
    assert run_marker_test(levels).degrees_of_freedom == 3
    incomplete = replace(sample, X=sample.X.assign(marker=sample.X["marker"].mask(PATIENT % 4 == 0)))
    assert (pooled := run_marker_test(incomplete)).imputation_count == 3 and pooled.chi_squared < test.chi_squared
    assert run_marker_test(incomplete, missing_data="complete_case").imputation_count == 1
    repeated = run_marker_test(sample[np.repeat(PATIENT, 3)])
    assert repeated.method == "robust Wald" and repeated.chi_squared == pytest.approx(test.chi_squared, rel=0.3)
