from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from riskbook import EquationModel
from riskbook.cohort.follow_up import FollowUp, Horizon
from riskbook.cohort.simulate import simulate_cohort
from riskbook.compute.store import FitStore
from riskbook.config.settings import Settings
from riskbook.errors import UserError
from riskbook.metrics.scores import compute_event_rate
from riskbook.model_selection.cross_validation import CachedEstimator
from riskbook.model_selection.strategies import ValidationStrategy


@pytest.fixture(scope="module")
def cohort():
    return simulate_cohort("lymphedema", 400, seed=3)


def make_centre_strategy(cohort, centre, **changes):
    return ValidationStrategy.from_cohort(
        replace(cohort, centre=pd.Series(centre).astype(str).astype("category"), **changes), Settings()
    )


@pytest.mark.parametrize("centre_count", [3, 50])
def test_no_centre_or_patient_is_on_both_sides(cohort, centre_count):
    centre, patient = np.arange(400) % centre_count, np.arange(400) % 350
    strategy = make_centre_strategy(cohort, centre, patient=patient)
    assert len(strategy.splits) == min(centre_count, 10) and sorted(
        np.concatenate([split.test for split in strategy.splits])
    ) == [*range(400)]
    for train, test in strategy.splits:
        assert not set(centre[train]) & set(centre[test]) and not set(patient[train]) & set(patient[test])


def test_a_centres_risks_do_not_depend_on_its_own_outcomes(cohort):
    centre, estimator = np.arange(400) % 3, CachedEstimator(EquationModel(max_predictors=4), FitStore())
    flipped = np.where(centre == 0, 1 - cohort.outcome, cohort.outcome)
    before, after = (
        make_centre_strategy(cohort, centre, outcome=y).predict_out_of_sample(estimator)["risk"]
        for y in (cohort.outcome, flipped)
    )
    assert list(before == after) == list(centre == 0)


def test_a_case_control_sample_is_evaluated_at_its_prevalence(cohort):
    strategy = ValidationStrategy.from_cohort(replace(cohort, prevalence=0.02), Settings())
    rows = strategy.predict_out_of_sample(CachedEstimator(EquationModel(prevalence=0.02), FitStore()))
    assert compute_event_rate(rows) == pytest.approx(0.02) and rows["threshold"].isna().all()
    assert np.average(rows["risk"], weights=rows["weight"]) == pytest.approx(0.02, abs=0.004)


def test_centres_that_cannot_be_left_out_raise(cohort):
    for centre, message in ((np.zeros(400), "the same centre"), (cohort.outcome, "Leaving out '0' leaves")):
        with pytest.raises(UserError, match=message):
            make_centre_strategy(cohort, centre)


def test_a_test_period_without_enough_follow_up_raises(cohort):
    is_recent = np.arange(400) >= 300
    follow_up = FollowUp(
        np.where(is_recent, 3 - cohort.outcome, 6 - 4 * cohort.outcome),
        cohort.outcome == 1,
        is_recent & False,
        Horizon(5),
    )
    with pytest.raises(UserError, match="holds out no patient who was followed to the horizon"):
        ValidationStrategy.from_cohort(replace(cohort, follow_up=follow_up, held_out=is_recent), Settings())
