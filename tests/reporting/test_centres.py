import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from riskbook.metrics.intervals import Bootstrap, Scores
from riskbook.metrics.performance import (
    compute_centre_metrics,
    compute_decision_curves,
    compute_reported_metrics,
    make_threshold_grid,
    pool_centre_metrics,
)
from riskbook.metrics.pooling import pool_random_effects
from riskbook.reporting import verdicts
from riskbook.reporting.centres import assess_transportability

BOOTSTRAP = Bootstrap(100, 0)


def simulate_centres(generator, shifts=(0, 0, 0, 0), slopes=(1, 1, 1, 1), centre_size=250):
    centre = np.repeat(range(4), centre_size)
    linear = generator.normal(-0.5, 1.2, len(centre))
    outcome = generator.random(len(centre)) < expit(np.take(shifts, centre) + np.take(slopes, centre) * linear)
    rows = pd.DataFrame({"outcome": outcome * 1, "risk": expit(linear), "threshold": np.nan})
    return rows.assign(row=rows.index, patient=rows.index), pd.Series(pd.Categorical.from_codes(centre, list("ABCD")))


def assess_centres(rows, centre):
    table = compute_centre_metrics(rows, centre, BOOTSTRAP)
    return assess_transportability(table, pool_centre_metrics(table, left_out=False))


@pytest.mark.parametrize("between", [0, 0.3])
@pytest.mark.slow
def test_pooled_intervals_cover_the_mean_and_a_new_centre(generator, between):
    variances, is_covered = np.linspace(0.01, 0.06, 8), []
    for _ in range(300):
        pooled = pool_random_effects(generator.normal(0, np.sqrt(variances + between**2)), variances)
        new = generator.normal(0, between)
        is_covered.append([pooled["low"] < 0 < pooled["high"], pooled["new_low"] < new < pooled["new_high"]])
    assert (np.mean(is_covered, axis=0) > [0.92, 0.92]).all()


@pytest.mark.slow
def test_homogeneous_centres_rarely_differ_significantly(generator):
    assert sum(assess_centres(*simulate_centres(generator)).is_adverse for _ in range(40)) <= 5


@pytest.mark.parametrize(
    ("effects", "expected"),
    [
        ({"shifts": (-1, 0, 0, 1)}, "O/E ratio"),
        ({"slopes": (0, 1, 1, 2)}, "heterogeneity between centres in the AUC"),
        ({"slopes": [0.4] * 4, "centre_size": 600}, "overfitting"),
        ({"slopes": [2] * 4, "centre_size": 600}, "underfitting"),
    ],
)
@pytest.mark.slow
def test_true_heterogeneity_is_reported_in_the_abstract(generator, effects, expected):
    finding = assess_centres(*simulate_centres(generator, **effects))
    assert finding.is_adverse and expected in finding.brief


def test_between_centre_discrimination_does_not_beat_the_null_model(generator):
    rows, centre = simulate_centres(generator, shifts=(-2, -1, 1, 2), slopes=[0] * 4)
    rows = rows.assign(
        risk=rows.groupby(centre)["outcome"].transform("mean") + rows["risk"] / 1000, centre=centre.cat.codes
    )
    contest = Scores({"model": rows, "rate_alone": rows.assign(risk=0.5)}, BOOTSTRAP)
    assert "of no use" in verdicts.assess_against_null_model(contest).brief
    assert compute_reported_metrics(rows, centre, BOOTSTRAP).loc["auc", "estimate"] == pytest.approx(0.5, abs=0.06)


def test_no_net_benefit_at_the_threshold_is_an_adverse_finding(generator):
    rows, _ = simulate_centres(generator)
    curves = compute_decision_curves({"": rows}, BOOTSTRAP, make_threshold_grid(rows, (0.005, 0.5)))
    assert curves["threshold"].iloc[[0, -1]].tolist() == [0.005, 0.5]
    assert [
        verdicts.assess_benefit_at_threshold(curves, threshold).is_adverse for threshold in (0.005, 0.4, np.nan)
    ] == [True, False, False]
