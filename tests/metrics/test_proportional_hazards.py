import numpy as np
import pandas as pd
import pytest
from follow_up_fixtures import make_rows, simulate_patients

from riskbook.metrics.hazards import CoxLikelihood
from riskbook.metrics.proportional_hazards import estimate_period_hazard_ratios, run_proportional_hazards_test
from riskbook.reporting.table_layouts import TABLE_LAYOUTS
from riskbook.reporting.verdicts import assess_proportional_hazards

TERMS = {"a": [0], "group": [1, 2]}


def run_test_at_ridge_fit(table, penalty):
    rows, columns = make_rows(table), table[["a", "b", "c"]].to_numpy()
    likelihood, design, coefficients = CoxLikelihood(rows), columns - columns.mean(axis=0), np.zeros(3)
    for _ in range(3):
        linear = design @ coefficients
        score = likelihood.compute_residuals(linear) @ design - penalty * coefficients
        coefficients += np.linalg.solve(likelihood.compute_information(design, linear) + penalty * np.eye(3), score)
    return run_proportional_hazards_test(rows, design, TERMS, design @ coefficients)


@pytest.mark.slow
@pytest.mark.parametrize("design", [{}, {"entry": True, "weights": True}])
def test_size_is_nominal_at_a_penalised_fit(design):
    p_values = [run_test_at_ridge_fit(simulate_patients(600, seed, **design), 50)["p"].iloc[-1] for seed in range(100)]
    assert 1 <= np.sum(np.less(p_values, 0.05)) <= 10
    assert np.mean(p_values) == pytest.approx(0.5, abs=0.08)


@pytest.mark.parametrize(("early_ratio", "late_ratio", "direction"), [(2.8, 0.5, "lower"), (0.5, 2.8, "higher")])
def test_finding_gives_the_early_and_late_ratios_of_the_failing_term(generator, early_ratio, late_ratio, direction):
    table = simulate_patients(4000, 1)
    early, late = (0.1 * np.exp(0.5 * table["a"]) * ratio ** table["b"] for ratio in (early_ratio, late_ratio))
    change_time, first, second = (1.5 if direction == "lower" else 3), *generator.exponential(size=(2, len(table)))
    table = table.assign(
        status=1, time=np.where(first / early < change_time, first / early, change_time + second / late)
    )
    tests, contrasts = run_test_at_ridge_fit(table, 5), {"c against a": [0, 1], "b against a": [1, 0]}
    ratios = estimate_period_hazard_ratios(
        make_rows(table), table[["b", "c"]].to_numpy(), contrasts, 0.5 * table["a"].to_numpy()
    )
    finding = assess_proportional_hazards(tests, ratios.assign(term="group"), "years")
    [change] = finding.details["changes"]
    assert finding.direction == direction and finding.details["terms"] == ["group"]
    assert [change["early"].estimate, change["late"].estimate] == pytest.approx([early_ratio, late_ratio], rel=0.25)
    assert f"For group (b against a), the hazard ratio was {change['early']} up to " in str(finding)
    assert "the effect of group changed with time" in str(assess_proportional_hazards(tests))


def test_constant_and_duplicated_columns_add_no_degrees_of_freedom():
    table = simulate_patients(300, 2)
    rows, column = make_rows(table), table["a"].to_numpy()
    design = np.column_stack([np.ones(len(table)), column, 1e-6 * column])
    tests = run_proportional_hazards_test(rows, design, {"constant": [0], "a": [1, 2]}, 0.7 * column)
    expected = run_proportional_hazards_test(rows, column[:, None], {"a": [0]}, 0.7 * column)
    pd.testing.assert_frame_equal(tests.iloc[1:], expected)
    assert TABLE_LAYOUTS["tests"](tests.reset_index()).iloc[0].tolist() == ["constant", "–", "0", "–"]


def test_one_event_time_allows_no_test_and_no_late_ratio():
    table = simulate_patients(300, 3, step=5)
    rows, design = make_rows(table), table[["a"]].to_numpy()
    finding = assess_proportional_hazards(run_proportional_hazards_test(rows, design, {"a": [0]}, design[:, 0]))
    assert not finding.is_adverse and "too few distinct event times" in str(finding)
    ratios = estimate_period_hazard_ratios(rows, design, {"a": [1]}, np.zeros(len(rows))).iloc[0]
    assert ratios["early"] > 1 and np.isnan(ratios["late"])


@pytest.mark.parametrize("weights", [False, True])
def test_a_level_without_late_events_has_no_late_ratio(weights):
    table = simulate_patients(400, 4, weights=weights)
    table["status"] = table["status"].mask((table["b"] == 1) & (table["time"] > 1), 0)
    design, offset = table[["b", "c"]].to_numpy(), np.zeros(len(table))
    ratios = estimate_period_hazard_ratios(make_rows(table), design, {"b": [1, 0], "c": [0, 1]}, offset)
    assert ratios["early"].notna().all() and ratios["late"].isna().tolist() == [True, False]
