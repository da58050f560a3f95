import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from riskbook.compute.store import FitStore
from riskbook.config.settings import Settings
from riskbook.metrics.decision_rule import HeldOutRisks
from riskbook.metrics.intervals import compute_mean_intervals
from riskbook.models.sampling import Sample
from riskbook.replication.ccirm import compute_split_metrics
from riskbook.replication.ccirm_search import search_base_models
from riskbook.replication.sections.ccirm import describe_mean_coverage, describe_split_subsampling


def simulate_41_patients(generator):
    outcome = np.repeat([1, 0], [23, 18])
    return HeldOutRisks(outcome, expit(1.8 * outcome - 0.9 + generator.normal(size=41)), np.arange(41), seed=0)


@pytest.mark.slow
def test_conformal_sets_reach_target_coverage_and_empirical_quantiles_do_not(generator):
    table = compute_split_metrics(
        [(simulate_41_patients(generator), simulate_41_patients(generator)) for _ in range(300)], [0.1]
    )
    ours, published = (compute_mean_intervals(rows.filter(like="coverage_")) for _, rows in table.groupby("recipe"))
    assert (ours["low"] > 0.9).all()
    assert published.loc["coverage_event", "high"] < 0.9
    assert table.groupby("recipe")["certain_risks"].mean().tolist()[0] == 0


@pytest.mark.parametrize(("shift", "relation"), [(0.05, "above"), (-0.05, "below"), (0, "not distinguishable from")])
def test_mean_coverage_is_compared_with_the_target(shift, relation):
    coverage = 0.9 + shift + np.resize([-0.02, 0.02], 40)
    means = compute_mean_intervals(pd.DataFrame({"coverage_event": coverage, "coverage_non_event": coverage}))
    assert describe_mean_coverage(means, "They", 0.9).count(f"events, {relation} the target") == 2


@pytest.mark.parametrize(
    ("fitting_counts", "expected"), [([200, 200], ""), ([200, 2000], "In 1 of these"), ([2000, 2000], "In these")]
)
def test_subsampling_is_reported_from_the_repeated_splits(generator, pipelines, fitting_counts, expected):
    index = np.arange(2500)
    sample = Sample(pd.DataFrame({"x": generator.normal(size=2500) + index % 2}), index % 2, index)
    splits = [np.select([index < count, index < 2250], ["fitting", "calibration"], "test") for count in fitting_counts]
    settings = Settings(search_rows=100, seed=0, candidates=1, folds=2)
    search = search_base_models(sample[index < 200], pipelines, [("simple_norm", "logistic")], settings, FitStore())
    repeats = search.evaluate_splits(sample, splits, alphas=[0.1], threshold=0.5)
    assert describe_split_subsampling(repeats).partition(" splits ")[0] == expected
