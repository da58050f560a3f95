import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.metrics import f1_score

from riskbook.metrics.calibration import LogisticCalibrator
from riskbook.metrics.decision_rule import DecisionRule, HeldOutRisks
from riskbook.metrics.predictions import SET_COLUMNS
from riskbook.metrics.scores import THRESHOLDS


def make_calibration_sample(generator):
    outcome = np.repeat([1, 0], [23, 18])
    return HeldOutRisks(outcome, expit(1.8 * outcome - 0.9 + generator.normal(size=41)), np.arange(41), seed=0)


def test_a_patient_with_many_rows_calibrates_the_sets_once(generator):
    one, rows = make_calibration_sample(generator), np.r_[np.arange(41), np.zeros(100, dtype=int)]
    many = HeldOutRisks(one.outcome[rows], one.risk[rows], one.patient[rows], seed=0)
    assert DecisionRule.fit(many, 0.1).cutoffs == DecisionRule.fit(one, 0.1).cutoffs


@given(st.integers(0, 1000), st.sampled_from([0.01, 0.1, 0.3]))
def test_a_calibrator_changes_risks_and_threshold_but_not_sets(seed, alpha):
    scored, line = make_calibration_sample(np.random.default_rng(seed)), LogisticCalibrator(-1.0, 0.5)
    rule, plain_rule = DecisionRule.fit(scored, alpha, calibrator=line), DecisionRule.fit(scored, alpha)
    told = rule.apply(scored.risk)
    np.testing.assert_array_equal(told[SET_COLUMNS], plain_rule.predict_sets(scored.risk))
    np.testing.assert_array_equal(told["risk"], line(scored.risk))
    best = max(
        2 * (called & (scored.outcome == 1)).sum() / (called.sum() + 23)
        for called in told["risk"].to_numpy() >= THRESHOLDS[:, None]
    )
    assert not rule.fixed and f1_score(scored.outcome, told["risk"] >= told["threshold"]) == pytest.approx(best)


def test_a_fixed_threshold_is_kept_and_the_rule_round_trips_through_json(generator):
    rule = DecisionRule.fit(make_calibration_sample(generator), 0.01, threshold=0.07)
    assert (rule.threshold, rule.fixed) == (0.07, True) and DecisionRule.model_validate_json(
        rule.model_dump_json()
    ) == rule
