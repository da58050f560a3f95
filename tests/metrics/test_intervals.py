import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

from riskbook.metrics.equivalence import evaluate_intervals
from riskbook.metrics.intervals import Bootstrap, Scores, compute_percentile_intervals, compute_simultaneous_intervals
from riskbook.metrics.scores import compute_auc, compute_mean_metrics
from riskbook.metrics.tables import classify_direction
from riskbook.replication.claims import evaluate_differences
from riskbook.replication.contrasts import compute_contrast
from riskbook.replication.tuning import PAIR
from riskbook.replication.variants import estimate_selection_bias


def make_predictions(outcome, risks, patient=None):
    rows = pd.DataFrame({"row": range(len(outcome)), "outcome": outcome, "threshold": 0.3})
    rows["patient"] = rows["row"] if patient is None else patient
    return pd.concat(
        [rows.assign(pipeline=pipeline, model=model, risk=risk) for (pipeline, model), risk in risks.items()]
    )


def simulate_equivalent_models(generator, rows, events, count):
    outcome = (np.arange(rows) < events).astype(int)
    shared = 1.2 * outcome + generator.normal(size=rows) - 1.8
    return outcome, [expit(shared + 0.6 * generator.normal(size=rows)) for _ in range(count)]


@pytest.mark.parametrize(("rows", "events"), [(266, 46), (41, 23)])
@pytest.mark.slow
def test_equivalent_models_rarely_differ_significantly(generator, rows, events):
    weights, verbs = Bootstrap(300, 0).get_resample_counts(np.arange(rows)), []
    for _ in range(600):
        outcome, risks = simulate_equivalent_models(generator, rows, events, 2)
        first, second = (
            compute_mean_metrics(outcome, r, r >= 0.3, weights) | {"auc": compute_auc(outcome, r, weights)}
            for r in risks
        )
        draws = [(first[metric] - second[metric]) for metric in ("f1", "auc", "brier")]
        verbs.append([classify_direction(compute_simultaneous_intervals(pd.DataFrame(one)).iloc[0]) for one in draws])
    assert (np.array(verbs) != "not distinguishable").mean(axis=0).max() <= 0.07


@pytest.mark.slow
def test_simultaneous_intervals_control_the_familywise_error(generator):
    weights, claims = Bootstrap(300, 0).get_resample_counts(np.arange(266)), []
    for _ in range(300):
        outcome, risks = simulate_equivalent_models(generator, 266, 46, 12)
        f1 = pd.DataFrame([compute_mean_metrics(outcome, risk, risk >= 0.3, weights)["f1"] for risk in risks]).T
        claims.append((compute_simultaneous_intervals(f1.iloc[:, 1:].sub(f1[0], axis=0))["low"] > 0).any())
    assert np.mean(claims) <= 0.07


def test_intervals_cover_a_known_auc(generator):
    truth, weights, covered = (
        stats.norm.cdf(1 / np.sqrt(2)),
        Bootstrap(400, 0).get_resample_counts(np.arange(266)),
        [],
    )
    outcome = (np.arange(266) < 46).astype(int)
    for _ in range(400):
        bounds = compute_percentile_intervals(
            pd.DataFrame(compute_auc(outcome, outcome + generator.normal(size=266), weights))
        ).iloc[0]
        covered.append(bounds.low <= truth <= bounds.high)
    assert 0.91 <= np.mean(covered) <= 0.98


def test_repeating_a_patients_rows_does_not_narrow_an_interval(generator):
    outcome, [risk] = simulate_equivalent_models(generator, 100, 30, 1)
    once = Scores(make_predictions(outcome, {("a", "m"): risk}), Bootstrap(200, 0), by=PAIR)
    five = Scores(
        make_predictions(np.tile(outcome, 5), {("a", "m"): np.tile(risk, 5)}, np.tile(np.arange(100), 5)),
        Bootstrap(200, 0),
        by=PAIR,
    )
    pd.testing.assert_frame_equal(compute_percentile_intervals(once["auc"]), compute_percentile_intervals(five["auc"]))


def test_a_contrast_uses_only_the_models_that_both_sides_have(generator):
    outcome, risks = simulate_equivalent_models(generator, 100, 30, 3)
    draws = Scores(
        make_predictions(outcome, dict(zip([("a", "m"), ("a", "n"), ("b", "m")], risks, strict=True))),
        Bootstrap(100, 0),
        by=PAIR,
    )["auc"]
    assert compute_contrast(draws, "a", "b").to_numpy() == pytest.approx(draws["a", "m"] - draws["b", "m"])
    assert compute_contrast(draws, "a", "absent").isna().all()


def test_cells_on_different_rows_cannot_be_paired(generator):
    outcome, risks = simulate_equivalent_models(generator, 20, 8, 2)
    with pytest.raises(ValueError, match="same rows"):
        Scores(
            make_predictions(outcome, {("a", "m"): risks[0], ("b", "m"): risks[1]}).iloc[:-1],
            Bootstrap(100, 0),
            by=PAIR,
        )


def test_selection_bias_is_the_expected_maximum_of_the_noise(generator):
    draws = pd.DataFrame(np.vstack([np.zeros(2), generator.normal(size=(20_000, 2))]))
    assert estimate_selection_bias(draws) == pytest.approx(1 / np.sqrt(np.pi), abs=0.02)


@pytest.mark.parametrize(
    ("intervals", "margins", "verdict", "weakest"),
    [
        ([(0.1, 0.3), (0.01, 0.2)], {}, "holds", "1"),
        ([(0.1, 0.3), (-0.01, 0.2)], {}, "not distinguishable", "1"),
        ([(-0.3, -0.1), (-0.5, 0.5)], {}, "reversed", "0"),
        ([(-0.04, 0.03)], {"above": -0.05, "below": 0.05}, "holds", "0"),
        ([(-0.04, 0.06)], {"above": -0.05, "below": 0.05}, "not distinguishable", "0"),
        ([(0.06, 0.1)], {"above": -0.05, "below": 0.05}, "reversed", "0"),
    ],
)
def test_verdict_follows_the_intervals(intervals, margins, verdict, weakest):
    bounds = pd.DataFrame([(np.mean(ends), *ends) for ends in intervals], columns=["estimate", "low", "high"])
    found = evaluate_intervals(bounds, **margins)
    assert (found.verdict, found.contrast) == (verdict, weakest)


def test_missing_or_identical_contrasts_are_not_tested(generator):
    real = pd.Series(1 + generator.normal(size=200) / 10)
    assert evaluate_differences({"same": real * 0, "absent": real * np.nan}).verdict == "not tested"
    assert evaluate_differences({"real": real, "absent": real * np.nan}, min_count=2).verdict == "not tested"
    assert evaluate_differences({"real": real, "absent": real * np.nan}).verdict == "holds"
    assert evaluate_differences({"real": real, "tie": real * 0}).verdict == "not distinguishable"


def test_a_proportion_of_one_gets_the_exact_interval():
    outcome = np.repeat([1, 0], [10, 30])
    scores = Scores(
        make_predictions(outcome, {("a", "m"): np.where(np.arange(40) < 3, 0.9, 0.1)}), Bootstrap(200, 0), by=PAIR
    )
    assert scores.compute_intervals("precision").iloc[0].tolist() == pytest.approx(
        [1, *stats.binomtest(3, 3).proportion_ci()]
    )
    assert scores.compute_intervals("specificity").iloc[0]["low"] == pytest.approx(
        stats.binomtest(30, 30).proportion_ci().low
    )


def test_inflation_preserves_the_estimate_and_respects_bounds(generator):
    outcome = np.resize([0, 1], 200)
    risks = {("p", "fair"): expit(outcome + generator.normal(size=200)), ("p", "sharp"): outcome * 1.0}
    risks["p", "sharp"][0] = 1
    usual, wide = (
        Scores(make_predictions(outcome, risks), Bootstrap(200, 0, folds), by=PAIR).compute_intervals("auc")
        for folds in (None, 5)
    )
    assert list(wide["estimate"]) == list(usual["estimate"]) and wide["high"].max() == 1
    assert (wide["high"] - wide["low"]).iloc[0] == pytest.approx(1.5 * (usual["high"] - usual["low"]).iloc[0])


def test_scores_group_by_column_or_mapping(generator):
    outcome, (first, second) = simulate_equivalent_models(generator, 60, 20, 2)
    long = make_predictions(outcome, {("a", "m"): first, ("b", "m"): second}).rename(columns={"pipeline": "site"})
    by_column = Scores(long, Bootstrap(100, 0), by="site").summarize(["auc"])
    by_name = Scores(dict(list(long.groupby("site"))), Bootstrap(100, 0), by="site").summarize(["auc"])
    pd.testing.assert_frame_equal(by_column, by_name)
    assert list(by_name["site"]) == ["a", "b"] and by_name["auc"][1] == pytest.approx(compute_auc(outcome, second))
