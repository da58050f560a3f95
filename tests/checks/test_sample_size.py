from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from riskbook import EquationModel
from riskbook.checks.sample_size import (
    compute_riley_sample_size,
    count_model_parameters,
    count_parameters,
    estimate_cox_snell_r2,
)
from riskbook.config.study import Study


@pytest.mark.parametrize(("prevalence", "expected"), [(0.174, (623, 662, 221)), (0.25, (623, 590, 289))])
def test_sample_size_matches_pmsampsize(prevalence, expected):
    size = compute_riley_sample_size(24, prevalence, r2=0.288)
    assert (size.for_shrinkage, size.for_optimism, size.for_overall_risk) == expected
    assert size.required == max(expected)


def test_default_r2_is_a_proportion_of_the_maximum():
    assert compute_riley_sample_size(10, 0.5).r2 == pytest.approx(0.15 * 0.75)


def test_sample_size_from_auc_matches_pmsampsize():
    rate = 356 / 2136
    assert compute_riley_sample_size(29, rate, estimate_cox_snell_r2(0.819, rate)).required == pytest.approx(
        1268, rel=0.01
    )


@pytest.mark.parametrize("patient_count", [150, 2000])
def test_parameter_count_matches_fitted_model(generator, patient_count):
    index = np.arange(patient_count)
    X = pd.DataFrame(
        {
            "normal": generator.normal(size=patient_count),
            "skewed": generator.lognormal(size=patient_count),
            "incomplete": np.where(index % 10, generator.normal(size=patient_count), np.nan),
            "rarely_missing": np.where(index > 2, generator.normal(size=patient_count), np.nan),
            "binary": index % 2 * 1.0,
            "rare_binary": (index < 3) * 1.0,
            "three_values": index % 3 * 1.0,
            "mostly_zero": np.where(index % 7, 0, generator.lognormal(size=patient_count)),
            "category": pd.Categorical(np.where(index < 2, "rare", generator.choice(list("abcd"), patient_count))),
            "incomplete_category": pd.Categorical(generator.choice(["x", "y", None], patient_count)),
        }
    )
    outcome = generator.integers(2, size=patient_count)
    model = EquationModel(keep=list(X)).fit(X, outcome)
    # A category's penalised design has one redundant column, so the rank counts the parameters.
    expected = {
        name: np.linalg.matrix_rank(effect.term.build_design(X[name])) for name, effect in model.effects_.items()
    }
    assert {name: count_parameters(X[name], index) for name in X} == {"rare_binary": 0} | expected
    keys = {"linear": ["normal"], "interactions": [("skewed", "category"), ("binary", "incomplete")]}
    study = Study(path=Path("study.yaml"), title="", data="cohort.csv", outcome="y", predictors=["all"], **keys)
    model = EquationModel(keep=list(X), missing_data="indicator", **keys).fit(X, outcome)
    design = model.regression_.build_design(dict(X.assign(category=X["category"].replace("rare", "a")).items()))
    assert count_model_parameters(X, index, study, has_indicators=True) == np.linalg.matrix_rank(design)
