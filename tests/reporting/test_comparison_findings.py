import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from riskbook.metrics.intervals import Bootstrap
from riskbook.model_selection import PairedComparison
from riskbook.models.nested_models import NestedTest
from riskbook.reporting import assess_comparison
from riskbook.reporting.sentences import Estimate


def simulate_comparison(model, comparator, row_count=6000):
    """`model` and `comparator` are each the standard deviation of the noise in the log odds, and their shift."""
    generator = np.random.default_rng(1)
    linear = generator.normal(-0.5, 1.3, row_count)
    outcome = (generator.random(row_count) < expit(linear)) * 1
    rows = pd.DataFrame({"row": range(row_count), "patient": range(row_count), "outcome": outcome, "threshold": 0.3})
    predictions = [
        rows.assign(risk=expit(linear + generator.normal(shift, noise, row_count)))
        for noise, shift in (model, comparator)
    ]
    return PairedComparison("NPI", *predictions, Bootstrap(100, 0))


@pytest.mark.parametrize(
    ("model", "comparator", "row_count", "expected", "metrics"),
    [
        ((0, 0), (1, 0), 6000, "discriminated better than", ["auc"]),
        ((0, 0), (0.35, 0), 6000, "discriminated slightly better than", ["auc"]),
        ((1, 0), (0, 0), 6000, "discriminated worse than", ["auc"]),
        ((0, 0), (0, 1), 6000, "had a lower log loss than", ["auc", "log_loss"]),
        ((0.6, 0), (0, 2), 6000, "gave mixed results against", ["auc", "log_loss"]),
        ((0.05, 0), (0.05, 0), 6000, "gave no important gain over", ["auc", "log_loss"]),
        ((0.7, 0), (0.7, 0), 100, "was not shown to predict better than", ["auc"]),
    ],
)
def test_a_verdict_weighs_size_and_gives_its_estimates(model, comparator, row_count, expected, metrics):
    comparison = simulate_comparison(model, comparator, row_count)
    finding = assess_comparison(comparison, "existing_model")
    conclusion = str(finding.summarize(is_conclusion=True))
    assert all(text.startswith(f"The model {expected} NPI") for text in (str(finding), finding.brief, conclusion))
    estimates = [part for part in finding.summarize() if isinstance(part, Estimate)]
    np.testing.assert_array_equal([part[:3] for part in estimates], comparison.differences.loc[metrics])
    assert (
        all(str(part) in str(finding) for part in estimates) and estimates[-1].format_without_interval() in conclusion
    )


def test_the_differences_match_their_definitions():
    comparison = simulate_comparison((0, 0), (1, 0), 500)

    def compute_metrics(rows):
        outcome, risk = rows["outcome"], rows["risk"]
        return np.array([((outcome - risk) ** 2).mean(), ((risk >= 0.3) * (outcome - (1 - outcome) * 3 / 7)).mean()])

    expected = compute_metrics(comparison.rows) - compute_metrics(comparison.comparator_rows)
    assert list(comparison.differences.loc[["brier", "net_benefit"], "estimate"]) == pytest.approx(expected, abs=1e-6)


def test_the_nested_test_and_the_validated_change_never_contradict_each_other():
    significant, non_significant = (NestedTest("likelihood-ratio", 1, 1, *pair) for pair in ((9, 0.003), (1, 0.32)))
    unchanged, improved = simulate_comparison((0.05, 0), (0.05, 0)), simulate_comparison((0, 0), (1, 0))
    summary = assess_comparison(unchanged, "added_value", significant).brief
    assert summary.startswith("Despite an independent association with the outcome, adding NPI gave no important gain")
    assert summary.endswith("likelihood-ratio test, p = 0.003.")
    assert assess_comparison(improved, "added_value", significant).brief.startswith(
        "Adding NPI improved discrimination"
    )
    assert assess_comparison(improved, "added_value", non_significant).verdict == "mixed"
    assert "too few events" in str(assess_comparison(improved, "added_value", NestedTest("likelihood-ratio", 3, 1)))
