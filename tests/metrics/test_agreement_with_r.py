"""Agreement with R's survival 3.8 under delayed entry, sampling weights and both."""

import numpy as np
import pandas as pd
import pytest
from follow_up_fixtures import make_rows, simulate_patients

from riskbook import evaluate_predictions
from riskbook.metrics.censoring import create_score_aggregator, estimate_cumulative_incidence
from riskbook.metrics.concordance import compute_harrell_c
from riskbook.metrics.hazards import CoxLikelihood
from riskbook.metrics.proportional_hazards import estimate_period_hazard_ratios, run_proportional_hazards_test
from riskbook.metrics.scores import compute_event_rate, get_known_arrays

DESIGNS = {
    "plain": {},
    "entry": {"entry": True},
    "weights": {"weights": True},
    "both": {"entry": True, "weights": True},
}
TERMS, TIMES = {"a": [0], "group": [1, 2]}, np.array([1, 3, 5])
# From survfit, coxph (Efron's ties, cluster = id), cox.zph, concordance and finegray, with the weights scaled to a mean
# of 1. finegray ignores weights in its censoring curve, so its rows were replicated by their integer weights instead.
R_VALUES = {
    "plain": {
        "kaplan_meier": [0.095230668, 0.23378646, 0.33258101],
        "kaplan_meier_error": [0.021802373],
        "at_risk": [506, 351, 264],
        "median_follow_up": [7.5],
        "coefficients": [0.76033705, 0.50537869, -0.32025816],
        "robust_errors": [0.083122413, 0.18207617, 0.20839277],
        "baseline_hazard": [0.20574704, 0.33375133],
        "zph": [0.28792898, 0.37846145, 0.73598105],
        "concordance": [0.70057667],
        "early": [1.5376475, 0.93356433, 2.532616],
        "late": [1.7622495, 1.0376152, 2.992943],
        "aalen_johansen": [0.091731942, 0.2149329, 0.2893409],
        "fine_gray": [0.80345838, 0.46387374, -0.48317621],
        "fine_gray_zph": [0.0021418735, 1.9811438, 2.0087832],
    },
    "entry": {
        "kaplan_meier": [0.095388054, 0.25186161, 0.35930937],
        "kaplan_meier_error": [0.03311927],
        "at_risk": [138, 206, 251],
        "median_follow_up": [7.25],
        "coefficients": [0.96637201, 0.86238396, -0.18208755],
        "robust_errors": [0.14673901, 0.28663417, 0.30565614],
        "baseline_hazard": [0.16555431, 0.27969367],
        "zph": [1.342402, 0.5659403, 1.6313166],
        "concordance": [0.70612642],
        "early": [1.7344735, 0.86229187, 3.48884],
        "late": [2.7074864, 1.216001, 6.0283523],
        "aalen_johansen": [0.095241469, 0.23304024, 0.31449547],
        "fine_gray": [0.97622007, 0.92042611, 0.020381054],
        "fine_gray_zph": [0.60801831, 0.0034061642, 0.66174621],
    },
    "weights": {
        "kaplan_meier": [0.096882482, 0.23428782, 0.33056501],
        "kaplan_meier_error": [0.024813814],
        "at_risk": [337, 234, 174],
        "median_follow_up": [7.5],
        "coefficients": [0.77126898, 0.58088363, -0.24842344],
        "robust_errors": [0.08846047, 0.2062768, 0.23458283],
        "baseline_hazard": [0.19866974, 0.32070778],
        "zph": [0.060969752, 0.2659426, 0.35935968],
        "concordance": [0.7080827],
        "early": [1.6997644, 0.99635801, 2.8997599],
        "late": [1.826754, 1.0429304, 3.1996673],
        "aalen_johansen": [0.093690654, 0.21661414, 0.28943541],
        "fine_gray": [0.76787403, 0.4616067, -0.35849035],
    },
    "both": {
        "kaplan_meier": [0.096069928, 0.24825776, 0.35767404],
        "kaplan_meier_error": [0.037273986],
        "at_risk": [87, 142, 165],
        "median_follow_up": [8],
        "coefficients": [1.0036704, 0.78743035, -0.21954946],
        "robust_errors": [0.16293389, 0.31042761, 0.3232703],
        "baseline_hazard": [0.1648669, 0.28737842],
        "zph": [0.84340842, 0.59438745, 1.1860997],
        "concordance": [0.70955835],
        "early": [1.5431518, 0.74490297, 3.1968155],
        "late": [2.5568838, 1.1220769, 5.8263874],
        "aalen_johansen": [0.10061573, 0.23773548, 0.32287078],
        "fine_gray": [0.97669256, 0.94452482, 0.12797267],
    },
}


@pytest.fixture(params=DESIGNS)
def design_name(request):
    return request.param


@pytest.fixture
def table(design_name):
    return simulate_patients(600, 1, step=0.25, **DESIGNS[design_name])


@pytest.fixture
def expected(design_name):
    return R_VALUES[design_name]


def fit_cox(table):
    """Return the likelihood, the centred design and the unpenalised coefficients."""
    likelihood, columns = CoxLikelihood(make_rows(table)), table[["a", "b", "c"]].to_numpy()
    design, coefficients = columns - columns.mean(axis=0), np.zeros(3)
    for _ in range(7):
        linear = design @ coefficients
        score = likelihood.compute_residuals(linear) @ design
        coefficients = coefficients + np.linalg.solve(likelihood.compute_information(design, linear), score)
    return likelihood, design, coefficients


def test_kaplan_meier_and_numbers_at_risk(table, expected):
    rows = make_rows(table)
    curve = estimate_cumulative_incidence(rows, TIMES)
    assert curve["incidence"].tolist() == pytest.approx(expected["kaplan_meier"])
    assert curve["at_risk"].tolist() == expected["at_risk"]
    assert compute_event_rate(rows) == pytest.approx(expected["kaplan_meier"][-1])


@pytest.mark.parametrize("design_name", ["entry", "both"])
def test_influence_function_gives_the_robust_standard_error(table, expected):
    rows = make_rows(table)
    outcome, _, _, weight = get_known_arrays(rows)
    scores = weight * (outcome - compute_event_rate(rows)) / weight.sum()
    influence = create_score_aggregator(rows)(scores[:, None])
    assert [np.linalg.norm(influence)] == pytest.approx(expected["kaplan_meier_error"])


def test_aalen_johansen(design_name, expected):
    rows = make_rows(simulate_patients(600, 1, step=0.25, competing=True, **DESIGNS[design_name]))
    assert estimate_cumulative_incidence(rows, TIMES)["incidence"].tolist() == pytest.approx(expected["aalen_johansen"])


def test_median_follow_up_and_concordance(table, expected):
    options = {"time": table["time"], "horizon": 5, "entry": table["entry"], "weights": table["weight"]}
    result = evaluate_predictions(table["status"], table["risk"], **options)
    assert [result.compute_median_follow_up()] == expected["median_follow_up"]
    assert compute_harrell_c(result.rows)[:1] == pytest.approx(expected["concordance"])


def test_cox_coefficients_robust_errors_and_baseline_hazard(table, expected):
    likelihood, design, coefficients = fit_cox(table)
    linear = design @ coefficients
    influence = likelihood.compute_score_residuals(design, linear) @ np.linalg.inv(
        likelihood.compute_information(design, linear)
    )
    assert coefficients == pytest.approx(expected["coefficients"])
    assert np.linalg.norm(influence, axis=0) == pytest.approx(expected["robust_errors"])
    uncentred = table[["a", "b", "c"]].to_numpy() @ coefficients
    hazards = [likelihood.compute_baseline_hazard(uncentred, 3), likelihood.compute_baseline_hazard(uncentred)]
    assert hazards == pytest.approx(expected["baseline_hazard"])


def test_proportional_hazards_test(table, expected):
    _, design, coefficients = fit_cox(table)
    tests = run_proportional_hazards_test(make_rows(table), design, TERMS, design @ coefficients, robust=False)
    assert tests["chi_squared"].tolist() == pytest.approx(expected["zph"], rel=1e-5)
    assert tests["df"].to_dict() == {"a": 1, "group": 2, "Global": 3}


def test_early_and_late_hazard_ratios(table, expected):
    design, offset = table[["b", "c"]].to_numpy(), 0.7 * table["a"].to_numpy()
    ratios = estimate_period_hazard_ratios(make_rows(table), design, {"b": [1, 0]}, offset).iloc[0]
    for period in ("early", "late"):
        assert ratios[[period, f"{period}_low", f"{period}_high"]].tolist() == pytest.approx(expected[period], rel=1e-4)


def test_fine_gray_coefficients(design_name, expected):
    table = simulate_patients(600, 1, competing=True, **DESIGNS[design_name])
    replicated = table.loc[table.index.repeat(table["weight"])].assign(weight=1)
    _, design, coefficients = fit_cox(table)
    assert coefficients == pytest.approx(expected["fine_gray"], abs=1e-6)
    assert fit_cox(replicated)[2] == pytest.approx(coefficients)
    if "fine_gray_zph" in expected:
        tests = run_proportional_hazards_test(make_rows(table), design, TERMS, design @ coefficients)
        assert tests["chi_squared"].tolist() == pytest.approx(expected["fine_gray_zph"], rel=1e-4)


@pytest.mark.parametrize(("name", "expected_risk"), [("delayed_entry", 0.478953), ("case_cohort", 0.070944)])
def test_reference_cases(real_cohorts, name, expected_risk):
    table = pd.read_csv(real_cohorts.parent / "cases" / "follow_up" / f"{name}.csv")
    time = table.filter(["exit_months", "months"]).iloc[:, 0]
    options = {"entry": table.get("entry_months"), "weights": table.get("sampling_weight")}
    result = evaluate_predictions(table["died"], table["age"] / 200, time=time, horizon=60, bootstraps=100, **options)
    assert result.compute_observed_risk()["estimate"] == pytest.approx(expected_risk, abs=1e-6)
