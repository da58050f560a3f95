"""Each kind of finding on one model, with a simulated effect in each direction and with none."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.special import expit, logit

from riskbook.metrics.calibration import estimate_calibration_line, make_spline_basis
from riskbook.metrics.conformal import compute_coverage_intervals
from riskbook.metrics.intervals import Bootstrap, Scores
from riskbook.metrics.miscalibration import run_miscalibration_test
from riskbook.metrics.performance import compute_decision_curves, compute_performance, compute_subgroup_metrics
from riskbook.metrics.scores import compute_auc
from riskbook.model_selection.comparisons import compare_existing_scores
from riskbook.replication.contrasts import describe_contrast
from riskbook.replication.tuning import PAIR
from riskbook.reporting import verdicts

OUTER_FOLDS = 5


def make_predictions(generator, count, truth=lambda linear: linear):
    """Simulate predictions. `truth` maps the predicted log odds to the true log odds."""
    linear = generator.normal(-1, 1.5, count)
    rows = pd.DataFrame({"row": range(count), "patient": range(count), "risk": expit(linear), "threshold": 0.3})
    outcome = (generator.random(count) < expit(truth(linear))).astype(int)
    return rows.assign(outcome=outcome, holds_non_event=True, holds_event=True)


def add_noise(generator, rows, noise):
    return rows.assign(risk=expit(logit(rows["risk"]) + generator.normal(0, noise, len(rows))))


def make_scores(stack, plain=None):
    models = {"stack": stack, "plain_logistic": stack if plain is None else plain}
    return Scores(models | {"rate_alone": stack.assign(risk=stack["outcome"].mean())}, Bootstrap(300, 0))


@pytest.mark.parametrize(
    ("truth", "expected"),
    [
        (lambda linear: linear, "predicted better than the null model"),
        (lambda linear: -linear - 2, "predicted worse.*worse than chance, so it is of no use"),
        (lambda linear: 0 * linear - 1, "predicted worse.*of no proven use"),
        (lambda linear: linear / 2 + 2, "discriminated better than chance, but its risks are of no proven use"),
    ],
)
def test_null_model_comparison_follows_the_intervals(generator, truth, expected):
    finding = verdicts.assess_against_null_model(make_scores(make_predictions(generator, 1000, truth)))
    assert pd.Series([str(finding)]).str.contains(expected).item() and finding.is_adverse == ("no " in expected)


def test_models_of_noise_are_not_ranked(generator):
    overconfident = make_predictions(generator, 1000, lambda linear: 0 * linear - 1)
    both = make_scores(overconfident.assign(risk=expit(logit(overconfident["risk"]) / 30 - 1)), overconfident)
    assert "not shown to predict better" in str(verdicts.assess_against_null_model(both))
    assert "Neither" in str(verdicts.assess_simple_model(both))


@pytest.mark.parametrize(
    ("count", "stack_noise", "plain_noise", "expected"),
    [
        (4000, 0, 1, "a higher AUC and a lower log loss"),
        (4000, 1, 0, "a lower AUC and a higher log loss"),
        (4000, 0, 0.05, "is enough"),
        (150, 0.4, 0.4, "may be enough"),
    ],
)
def test_simple_model_comparison_follows_the_intervals(generator, count, stack_noise, plain_noise, expected):
    rows = make_predictions(generator, count)
    finding = verdicts.assess_simple_model(
        make_scores(add_noise(generator, rows, stack_noise), add_noise(generator, rows, plain_noise))
    )
    assert expected in str(finding) and finding.is_adverse == (stack_noise > plain_noise)


def test_a_gain_in_only_one_metric_is_reported(generator):
    rows = make_predictions(generator, 4000)
    underconfident = rows.assign(risk=expit(logit(rows["risk"]) * 0.55 - 0.3))
    finding = verdicts.assess_simple_model(make_scores(underconfident, add_noise(generator, rows, 0.6)))
    assert "a higher AUC" in str(finding) and "neither shown" not in str(finding)


@pytest.mark.parametrize(
    ("truth", "expected", "in_folds"),
    [
        (lambda linear: linear + 0.6, "were too low on average", False),
        (lambda linear: linear - 0.6, "were too high on average", False),
        (lambda linear: (linear + 1) / 2 - 0.8, "overfitting", True),
        (lambda linear: (linear + 1) * 1.8 - 1.3, "underfitting", True),
        (lambda linear: linear + 0.9 * np.sin(linear + 2), "was non-linear (", True),
    ],
)
@pytest.mark.slow
def test_each_kind_of_miscalibration_is_reported(generator, truth, expected, in_folds):
    rows = make_predictions(generator, 4000, truth)
    finding, nested = verdicts.assess_calibration(rows, "It"), verdicts.assess_calibration(rows, "It", OUTER_FOLDS)
    assert expected in str(finding) and finding.is_adverse
    assert (expected in str(nested)) == in_folds and "in-the-large" not in str(nested)


def test_non_linear_calibration_is_worded_as_a_fitted_value(generator):
    for sign in (1, -1):
        rows = make_predictions(generator, 8000, lambda linear, sign=sign: linear + sign * np.exp(-((linear + 1) ** 2)))
        finding = verdicts.assess_calibration(rows, "It")
        assert "the fitted spline gives" in str(finding) and "had the event" not in str(finding) + finding.brief
        deviations = (
            pd.Series([str(finding)]).str.extractall(r"([\d.]+)% at a predicted risk of ([\d.]+)%").astype(float)
        )
        assert (sign * (deviations[0] - deviations[1])).max() > 8


@pytest.mark.parametrize("folds", [None, OUTER_FOLDS])
@pytest.mark.slow
def test_true_risks_are_rarely_reported_as_miscalibrated(generator, folds):
    assert (
        sum(verdicts.assess_calibration(make_predictions(generator, 300), "It", folds).is_adverse for _ in range(200))
        <= 16
    )


def test_miscalibration_test_matches_likelihood_ratio_and_clusters_by_patient(generator):
    rows = make_predictions(generator, 3000, lambda linear: linear + 0.1)
    y, risk, patient = (rows[name].to_numpy() for name in ("outcome", "risk", "patient"))
    fitted = sm.GLM(y, make_spline_basis(y, logit(risk))(logit(risk)), sm.families.Binomial()).fit()
    expected = stats.chi2.sf(2 * (fitted.llf - stats.bernoulli.logpmf(y, risk).sum()), 4)
    assert run_miscalibration_test(y, risk, patient).p_diagonal == pytest.approx(expected, rel=0.02)
    assert run_miscalibration_test(*(np.tile(values, 4) for values in (y, risk, patient))).p_diagonal == pytest.approx(
        expected, rel=0.3
    )


def test_outer_folds_with_a_weak_signal_give_no_verdict_on_the_slope(generator):
    finding = verdicts.assess_calibration(
        make_predictions(generator, 2000, lambda linear: linear / 4), "It", OUTER_FOLDS, auc_low=0.55
    )
    assert "overfitting" not in str(finding) and "too weak" in str(finding) and finding.is_adverse


def test_perfect_separation_has_no_slope(generator):
    rows = make_predictions(generator, 100).assign(outcome=lambda rows: (rows["risk"] > 0.4) * 1)
    assert estimate_calibration_line(rows).loc["slope"].isna().all()
    assert "separate the outcomes perfectly" in str(verdicts.assess_calibration(rows, "It"))


@pytest.mark.parametrize(
    ("threshold", "expected"), [(0, "classified everyone"), (1, "classified no one"), (0.3, ""), (0.8, "")]
)
def test_degenerate_threshold_is_adverse(generator, threshold, expected):
    finding = verdicts.assess_threshold(make_predictions(generator, 500).assign(threshold=threshold))
    assert expected in str(finding) and finding.is_adverse == bool(finding) == bool(expected)


@pytest.mark.parametrize(
    ("events", "others", "undercovered"), [(0.7, 0.9, "events"), (0.97, 0.7, "non-events"), (0.9, 0.9, None)]
)
def test_undercoverage_is_reported_by_class(generator, events, others, undercovered):
    rows, quantile = make_predictions(generator, 1000), np.arange(1000) % 100 / 100
    finding = verdicts.assess_coverage(
        compute_performance(
            rows.assign(holds_event=quantile < events, holds_non_event=quantile < others), Bootstrap(100, 0)
        ),
        0.1,
    )
    assert finding.is_adverse == bool(undercovered) == (f"Coverage of {undercovered} fell short" in str(finding))


@pytest.mark.parametrize(
    ("truth", "expected", "is_adverse"),
    [
        (lambda linear: linear, "exceeded that of both", False),
        (lambda linear: -linear - 2, "It was lower than", True),
        (lambda linear: 0 * linear - 1, "At no threshold", True),
    ],
)
def test_net_benefit_finding_follows_the_intervals(generator, truth, expected, is_adverse):
    finding = verdicts.assess_net_benefit(
        compute_decision_curves({"model": make_predictions(generator, 2000, truth)}, Bootstrap(200, 0))
    )
    assert expected in str(finding) and finding.is_adverse == is_adverse


def assess_sites(rows, sites=("a", "b", "c")):
    site = pd.Series(np.resize(sites, len(rows))).astype("category")
    table = compute_subgroup_metrics(rows, {"Site": site}, Bootstrap(200, 0))
    return verdicts.assess_subgroups(table, 0.1, compute_auc(rows["outcome"].to_numpy(), rows["risk"].to_numpy()))


@pytest.mark.parametrize(
    ("in_b", "expected"),
    [
        (lambda linear: linear + 1.2, "too low on average for “Site: b” (O/E ratio"),
        (lambda linear: linear - 1.2, "too high on average for “Site: b” (O/E ratio"),
        (lambda linear: -(linear + 1) / 2 - 0.7, "worse than chance for “Site: b” (AUC 0.3"),
        (lambda linear: (linear + 1) / 8 - 0.7, "lower than overall for “Site: b”"),
    ],
)
def test_defect_is_attributed_to_its_subgroup(generator, in_b, expected):
    finding = assess_sites(
        make_predictions(generator, 1500, lambda linear: np.where(np.arange(1500) % 3 == 1, in_b(linear), linear))
    )
    assert expected in str(finding) and finding.is_adverse and "Site: a" not in finding.brief
    assert [row["level"] for row in finding.details["affected"]] == ["b"]


def test_a_small_subgroup_with_an_auc_below_one_half_is_reported(generator):
    rows, in_b = make_predictions(generator, 600), np.arange(600) % 40 == 0
    rows.loc[in_b, "risk"], rows.loc[in_b, "outcome"] = (
        np.linspace(0.3, 0.5, 15),
        [1, 0, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 0, 0],  # 20 of the 54 pairs are in order
    )
    finding = assess_sites(rows, ["b", *"a" * 39])
    assert "“Site: b” (AUC 0.37)" in str(finding) and finding.is_adverse


@pytest.mark.slow
def test_homogeneous_subgroups_are_rarely_reported(generator):
    assert sum(assess_sites(make_predictions(generator, 600)).is_adverse for _ in range(30)) <= 3


@pytest.mark.parametrize(
    ("model_noise", "score_noise", "verb"), [(0, 2, "higher"), (2, 0, "lower"), (0.5, 0.5, "not distinguishable")]
)
def test_an_existing_score_is_compared_on_all_its_rows_in_either_direction(generator, model_noise, score_noise, verb):
    rows = make_predictions(generator, 900)
    score = -add_noise(generator, rows, score_noise)["risk"].mask(rows["row"] % 3 == 0)
    columns = pd.DataFrame({"falls": score, "blank": np.nan, "band": pd.cut(score, 3).astype(str).astype("category")})
    cohort = SimpleNamespace(
        weights=None, compare_with=columns, outcome=rows["outcome"].to_numpy(), patient=np.arange(900), get_label=str
    )
    splits = [(np.flatnonzero(rows["row"] % 5 != fold), np.flatnonzero(rows["row"] % 5 == fold)) for fold in range(5)]
    table = compare_existing_scores(add_noise(generator, rows, model_noise), cohort, splits, Bootstrap(200, 0))
    assert list(table["n"]) == [600, 0, 600]
    assert table["its_auc"][0] == pytest.approx(compute_auc(cohort.outcome[score.notna()], -score.dropna().to_numpy()))
    first, blank, _ = verdicts.assess_existing_scores(table)
    assert f"AUC was {verb}: " in str(first) and str(blank).endswith("not estimable.")


@pytest.mark.parametrize(
    ("noise", "verb"), [((0, 1), "lower"), ((1, 0), "higher"), ((0.3, 0.3), "not distinguishable")]
)
def test_paired_differences_are_first_model_minus_second(generator, noise, verb):
    rows = make_predictions(generator, 2000)
    first, second = (add_noise(generator, rows, scale) for scale in noise)
    finding = verdicts.assess_against_comparators(Scores({"first": first, "second": second}, Bootstrap(200, 0)), "It")
    assert f"log loss was {verb}" in str(finding) and finding.is_adverse == (verb == "higher")
    assert f"was {verb} after learning from 200" in verdicts.assess_learning_curve(
        Scores({100: second, 200: first}, Bootstrap(200, 0))
    )
    both = pd.concat([first.assign(pipeline="custom"), second.assign(pipeline="simple")]).assign(model="knn")
    assert f"was {verb} under Custom" in describe_contrast(
        Scores(both, Bootstrap(200, 0), by=PAIR), "brier", "custom", "simple"
    )


@pytest.mark.parametrize(("folds", "cases"), [(None, 130), (OUTER_FOLDS, 40)])
def test_coverage_in_outer_folds_allows_for_their_overlap_and_for_the_final_cut_offs(folds, cases):
    covered = np.arange(130) % 10 > 0
    bounds = compute_coverage_intervals(
        np.ones(130, int), np.column_stack([~covered, covered]), Bootstrap(100, 0, folds)
    )
    expected = stats.binomtest(cases * 9 // 10, cases).proportion_ci()
    assert list(bounds.loc["coverage_event", ["low", "high"]]) == pytest.approx(list(expected))


@pytest.mark.parametrize(("low", "includes_chance"), [(0.55, False), (0.45, True)])
def test_an_auc_interval_that_includes_one_half_is_reported(low, includes_chance):
    assert (
        "chance" in verdicts.describe_discrimination(pd.Series({"estimate": 0.6, "low": low, "high": 0.7}))
    ) == includes_chance
