"""Verdicts on simulated draws with known effects, and their summary."""

import numpy as np
import pandas as pd
import pytest

from riskbook.config.settings import BOOSTERS, MODELS, PIPELINES
from riskbook.metrics.equivalence import Verdict
from riskbook.replication.claims import Claim
from riskbook.replication.sections.claims import ClaimResults

BOOSTER_CRITERION = {"pipeline": "missforest", "comparators": PIPELINES[:-1], "averaged_over": BOOSTERS}
EQUIVALENCE = Claim("", test="", **BOOSTER_CRITERION, equivalence_margin=0.05)
DIFFERENCE = Claim("", test="", **BOOSTER_CRITERION, difference_margin=0.05)
SUPERIORITY_CASES = {
    "pipeline": (Claim("", test="", pipeline="custom"), lambda pipeline, model: pipeline == "custom"),
    "model": (
        Claim("", test="", model="tabpfn", averaged_over=["none", "custom"]),
        lambda pipeline, model: (model == "tabpfn") * (1 if pipeline in ("none", "custom") else -1),
    ),
    "comparators": (
        Claim("", test="", pipeline="missforest", comparators=["simple"]),
        lambda pipeline, model: -(pipeline == "simple"),
    ),
    "inferior_to": (
        Claim("", test="", pipeline="missforest", comparators=["simple"], inferior_to=["custom"]),
        lambda pipeline, model: {"missforest": 1, "custom": 2}.get(pipeline, 0),
    ),
}


def simulate_scores(effect=lambda pipeline, model: 0, noise=0.005, duplicates=()):
    """Return draws with `effect` added to F1. The pipelines in `duplicates` have the same draws as "missforest"."""
    generator, scores = np.random.default_rng(0), {}
    for metric in ("f1", "brier"):
        columns = {
            (pipeline, model): 0.5
            + (metric == "f1") * effect(pipeline, model)
            + np.r_[0, generator.normal(0, noise, 200)]
            for pipeline in PIPELINES
            for model in MODELS
        }
        columns |= {(pipeline, model): columns["missforest", model] for pipeline in duplicates for model in MODELS}
        scores[metric] = pd.DataFrame(columns)
    return scores


@pytest.mark.parametrize("name", SUPERIORITY_CASES)
@pytest.mark.parametrize(("size", "expected"), [(0.1, "holds"), (-0.1, "reversed"), (0, "not distinguishable")])
def test_superiority_verdict_follows_the_effect(name, size, expected):
    claim, effect = SUPERIORITY_CASES[name]
    assert claim.evaluate(simulate_scores(lambda *pair: size * effect(*pair))).verdict == expected


@pytest.mark.parametrize("size", [0.1, -0.1])
@pytest.mark.parametrize(
    ("claim", "expected_within", "expected_outside"),
    [(EQUIVALENCE, "holds", "reversed"), (DIFFERENCE, "reversed", "holds")],
)
def test_equivalence_and_its_converse(claim, expected_within, expected_outside, size):
    def get_verdict(shifted_pipeline, shifted_models):
        scores = simulate_scores(
            lambda pipeline, model: size * (pipeline == shifted_pipeline and model in shifted_models)
        )
        return claim.evaluate(scores).verdict

    assert get_verdict("simple", BOOSTERS) == expected_outside
    assert get_verdict("simple", set(MODELS) - set(BOOSTERS)) == get_verdict("custom", MODELS) == expected_within
    assert claim.evaluate(simulate_scores(noise=0.1)).verdict == "not distinguishable"


def test_identical_pipelines_show_neither_equivalence_nor_superiority():
    scores = simulate_scores(duplicates=["none", "simple", "missforest_norm", "custom"])
    claims = [
        EQUIVALENCE,
        DIFFERENCE,
        Claim("", test="", pipeline="custom", distinct_from="missforest"),
        Claim("", test="", pipeline="missforest", comparators=["simple"]),
    ]
    assert {claim.evaluate(scores).verdict for claim in claims} == {"not tested"}
    scores = simulate_scores(
        lambda pipeline, model: 0.2 * ("balance" in pipeline), duplicates=["none", "simple", "missforest_norm"]
    )
    assert EQUIVALENCE.evaluate(scores).verdict == "reversed"


@pytest.mark.parametrize(
    ("interval", "expected"),
    [((0.9, 0.89, 0.91), "holds"), ((0.5, 0.4, 0.6), "reversed"), ((0.9, 0.8, 0.95), "not distinguishable")],
)
def test_noninferiority_verdict_follows_the_intervals(interval, expected):
    intervals = pd.DataFrame([interval] * 2, ["coverage_event", "coverage_non_event"], ["estimate", "low", "high"])
    claim = Claim("", test="", noninferiority_margin=0.02)
    assert claim.evaluate_noninferiority(intervals, target=0.9).verdict == expected


def test_the_summary_lists_each_claim_under_its_verdict():
    claims = {
        "Theirs": {name: Claim(name, test="") for name in "ABC"},
        "Ours": {name: Claim(name, test="") for name in "DE"},
    }
    verdicts = dict(zip("ABCDE", map(Verdict, ["holds", "not tested", "reversed", "reversed", "holds"]), strict=True))
    text = ClaimResults(claims, verdicts).describe_verdicts(own_source="Ours")
    assert "Held: “A”. Reversed: “C”. Of their other claims, 1 went untested." in text and text.endswith(
        "spoke against “D”."
    )
    verdicts = {"A": Verdict("reversed", "Custom minus Simple", -0.063, -0.12, -0.01)}
    assert "Reversed: “A” (Custom minus Simple: −0.063)." in ClaimResults(claims, verdicts).describe_verdicts("Ours")
