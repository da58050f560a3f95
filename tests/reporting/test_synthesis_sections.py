"""The synthesis's sentences and plots, for inputs that its run in tests/cli does not have."""

import pandas as pd
import pytest

from riskbook.metrics.equivalence import evaluate_intervals
from riskbook.reporting.sections.pooled_claims import PooledClaims
from riskbook.reporting.sections.ranks import describe_ranks
from riskbook.reporting.sections.synthesis_runs import describe_cohorts
from riskbook.reporting.sections.trends import CohortTrends
from riskbook.runner.synthesis import Synthesis


def test_cohorts_are_said_to_share_a_table_only_with_equal_hashes():
    runs = pd.DataFrame({"cohort": list("aabcdee"), "data_hash": list("xxxyyzz"), "budget": "quick"})
    cohorts = pd.DataFrame({"rows": 100, "events": 20, "event_rate": 0.2, "missing_share": 0.1}, list("abcde"))
    sentences = describe_cohorts(Synthesis(cohorts={}), runs, cohorts)
    assert [sentence.partition(" come from")[0] for sentence in sentences[3:]] == [
        "The cohorts a and b",
        "The cohorts c and d",
    ]


def test_random_ranks_identify_no_model(generator):
    ranks = pd.DataFrame(generator.normal(size=(9, 4)), columns=["knn", "svm", "logistic", "xgboost"]).rank(axis=1)
    assert "no model was shown" in describe_ranks(ranks, "model", "f1")


def test_a_slope_whose_interval_contains_zero_is_not_reported_as_a_trend():
    slopes = {("A claim", "event_rate"): pd.Series({"estimate": 0.1, "low": -0.1, "high": 0.3})}
    estimates, labels = {"A claim": pd.DataFrame({"event_rate": [0.1] * 5})}, {"event_rate": "the event rate"}
    assert "none was shown" in CohortTrends(slopes, estimates, labels).describe_slopes(min_cohorts=5)
    assert "No trend was estimated" in CohortTrends({}, estimates, labels).describe_slopes(min_cohorts=5)


@pytest.mark.parametrize(
    ("contrast", "target", "expected"),
    [("Recall", 0.9, "Recall, minus the target"), ("Coverage of A minus B", 0, "Coverage of A minus B")],
)
def test_forest_label_mentions_the_target_only_if_it_is_nonzero(contrast, target, expected):
    intervals = pd.DataFrame({"estimate": 0, "low": -1, "high": 1, "new_low": -2, "new_high": 2}, [contrast])
    estimates = pd.DataFrame(
        {"contrast": contrast, "cohort": ["a", "b"], "estimate": 0, "variance": 1, "target": target}
    )
    pooled = PooledClaims(pd.DataFrame(), {"name": evaluate_intervals(intervals)}, {"name": estimates}, {})
    assert pooled.plot_forest("name").axes[0].get_xlabel() == expected
