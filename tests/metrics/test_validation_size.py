import numpy as np
import pytest
from scipy import optimize

from riskbook.metrics import validation_size
from riskbook.metrics.censoring import assign_censoring_weights
from riskbook.metrics.hazards import to_log_hazard
from riskbook.metrics.scores import compute_event_rate
from riskbook.metrics.survival_simulation import compute_pseudo_values, simulate_calibrated_cohort
from riskbook.reporting.references import find_cited_references

WIDTHS = {"observed_over_expected": 0.2, "slope": 0.2, "auc": 0.1}


@pytest.fixture
def simulate_rows(followed):
    def simulate(patient_count, seed, **hazards):
        sample, risk = followed(patient_count, seed, **hazards)
        return sample.to_predictions_frame().assign(risk=risk)

    return simulate


def test_censoring_increases_every_size(simulate_rows):
    complete, censored = (simulate_rows(5000, 1, censoring=hazard) for hazard in (0, 0.2))
    binary = complete[["patient", "outcome", "risk"]]
    sizes = [validation_size.compute_required_sizes(rows, WIDTHS) for rows in (binary, complete, censored)]
    assert sizes[0]["slope"] == validation_size.compute_size_for_slope(binary["risk"].to_numpy(), 0.2)
    assert sizes[0].drop("slope").equals(sizes[1].drop("slope"))
    assert (sizes[2] > 1.3 * sizes[1]).all()


@pytest.mark.parametrize("whole", [False, True])
def test_the_simulated_cohort_has_the_observed_risk_and_censoring(simulate_rows, whole):
    rows = simulate_rows(5000, 2, competing=0.05, whole=whole)
    simulated = assign_censoring_weights(
        simulate_calibrated_cohort(rows.assign(risk=rows["risk"] / 2), 100_000, seed=0)
    )
    assert [compute_event_rate(simulated), simulated["risk"].mean()] == pytest.approx(
        [compute_event_rate(rows)] * 2, abs=0.01
    )
    columns = ["censored", "competing", "outcome"]
    assert list(simulated[columns].mean()) == pytest.approx(list(rows[columns].mean()), abs=0.01)


def test_constant_risks_need_infinitely_many_patients_for_the_slope(simulate_rows):
    assert validation_size.compute_required_sizes(simulate_rows(300, 1).assign(risk=0.3), WIDTHS)["slope"] == np.inf


@pytest.mark.slow
@pytest.mark.parametrize("competing", [0, 0.1])
def test_cohorts_of_the_required_size_give_the_target_width(simulate_rows, competing):
    def fit_slope(rows):
        linear, pseudo_values = to_log_hazard(rows["risk"].to_numpy()), compute_pseudo_values(rows)
        return optimize.least_squares(lambda b: pseudo_values + np.expm1(-np.exp(b[0] + b[1] * linear)), [0, 1]).x[1]

    size = int(validation_size.compute_required_sizes(simulate_rows(20_000, 0, competing=competing), WIDTHS)["slope"])
    slopes = [fit_slope(simulate_rows(size, seed, competing=competing)) for seed in range(1, 201)]
    assert 2 * 1.96 * np.std(slopes) == pytest.approx(0.2, rel=0.12)


def test_the_time_to_event_paper_is_in_the_references():
    assert find_cited_references("(Riley et al., 2022)")[0].endswith("doi:10.1002/sim.9275")
