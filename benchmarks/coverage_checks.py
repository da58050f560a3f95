"""Simulations of net benefit under censoring, the size of a time-to-event validation, and prediction intervals."""

import argparse

import numpy as np
import pandas as pd
from scipy import optimize, special

from riskbook.metrics.calibration import estimate_calibration_line
from riskbook.metrics.censoring import assign_censoring_weights
from riskbook.metrics.hazards import to_log_hazard
from riskbook.metrics.intervals import Bootstrap, Scores, Z
from riskbook.metrics.performance import compute_decision_curves
from riskbook.metrics.pooling import pool_random_effects
from riskbook.metrics.survival_simulation import compute_pseudo_values
from riskbook.metrics.validation_size import compute_required_sizes

HORIZON, THRESHOLDS = 5, np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7])
WIDTHS = {"observed_over_expected": 0.2, "slope": 0.2, "auc": 0.1}
THRESHOLD_METRICS = ["sensitivity", "specificity", "precision", "npv"]


def simulate_rows(
    patient_count: int, seed: int, censoring: float = 0.14, competing: float = 0, censoring_slope: float = 0
) -> pd.DataFrame:
    """Return true risks and follow-up. `censoring_slope` is the log hazard ratio of censoring for the predictor."""
    generator = np.random.default_rng(seed)
    predictor = generator.normal(size=patient_count)
    hazard = 0.09 * np.exp(0.8 * predictor)
    hazards = [hazard, np.full(patient_count, competing), censoring * np.exp(censoring_slope * predictor)]
    times = generator.exponential(size=(3, patient_count)) / np.maximum(hazards, 1e-12)
    cause = np.where(times.min(axis=0) < HORIZON, times.argmin(axis=0), -1)
    risk = hazard / (hazard + competing) * -np.expm1(-HORIZON * (hazard + competing))
    rows = pd.DataFrame({"risk": risk, "outcome": (cause == 0) * 1, "competing": cause == 1, "censored": cause == 2})
    time = times.min(axis=0).clip(max=HORIZON)
    return assign_censoring_weights(rows.assign(time=time, row=rows.index, patient=rows.index, threshold=0.4))


def estimate_decision_metrics(rows: pd.DataFrame, bootstrap: Bootstrap) -> pd.DataFrame:
    curves = compute_decision_curves({"model": rows}, bootstrap, THRESHOLDS).set_index("threshold")
    parts = [
        curves[[name, f"{name}_low", f"{name}_high"]].set_axis(["estimate", "low", "high"], axis=1)
        for name in ("model", "gain")
    ]
    parts.append(Scores({"": rows}, bootstrap).summarize_group("", THRESHOLD_METRICS))
    return pd.concat(parts, keys=["net benefit", "gain", "cut-off"])


def check_net_benefit(cohort_count: int, patient_count: int, **scenario: float) -> pd.Series:
    population = simulate_rows(300_000, 0, **scenario | {"censoring": 0})
    expected = estimate_decision_metrics(population, Bootstrap(2, 0))["estimate"]
    is_covered = []
    for seed in range(1, cohort_count + 1):
        bounds = estimate_decision_metrics(simulate_rows(patient_count, seed, **scenario), Bootstrap(300, seed))
        is_covered.append(expected.between(bounds["low"], bounds["high"]).astype(float).mask(bounds["low"].isna()))
    table = pd.DataFrame(is_covered)
    summary = {"gain at all thresholds": table["gain"].min(axis=1).mean(), "not estimable": table.isna().mean().max()}
    return pd.concat([table["net benefit"].mean(), table["cut-off"].mean(), pd.Series(summary)])


def fit_pseudo_value_slope(rows: pd.DataFrame) -> float:
    linear, pseudo_values = to_log_hazard(rows["risk"].to_numpy()), compute_pseudo_values(rows)
    return optimize.least_squares(
        lambda coefficients: pseudo_values + np.expm1(-np.exp(coefficients[0] + coefficients[1] * linear)), [0, 1]
    ).x[1]


def check_validation_size(cohort_count: int, **scenario: float) -> pd.Series:
    sizes, results = compute_required_sizes(simulate_rows(20_000, 0, **scenario), WIDTHS).astype(int), {}
    slopes = [fit_pseudo_value_slope(simulate_rows(sizes["slope"], seed, **scenario)) for seed in range(cohort_count)]
    results["width of the pseudo-value slope"] = 2 * Z * np.std(slopes)
    for metric, size in sizes.items():
        cohorts = (simulate_rows(size, seed, **scenario) for seed in range(20))
        bounds = pd.DataFrame(
            estimate_calibration_line(rows).loc[metric]
            if metric == "slope"
            else Scores({"": rows}, Bootstrap(300, 0)).compute_intervals(metric).iloc[0]
            for rows in cohorts
        )
        results |= {f"size for {metric}": size, f"reported width of {metric}": (bounds["high"] - bounds["low"]).mean()}
    return pd.Series(results)


def check_prediction_interval(centre_count: int, i_squared: float, repeat_count: int = 1000) -> float:
    generator = np.random.default_rng(0)
    variances = 1075 / generator.uniform(150, 2000, (repeat_count, centre_count))
    tau = max(np.sqrt(i_squared / (1 - i_squared)), 1e-9)
    estimates = generator.normal(0, np.sqrt(variances + tau**2))
    limits = pd.DataFrame(map(pool_random_effects, estimates, variances, strict=True))[
        ["new_low", "new_high"]
    ].to_numpy()
    return float(np.diff(special.ndtr(limits / tau)).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cohorts", type=int, default=300)
    cohort_count = parser.parse_args().cohorts
    scenarios = {"censoring": {}, "competing": {"competing": 0.1, "censoring": 0.19}}
    net_benefit = {name: check_net_benefit(cohort_count, 700, **scenario) for name, scenario in scenarios.items()}
    net_benefit["risk-dependent"] = check_net_benefit(cohort_count, 700, censoring_slope=0.4)
    net_benefit["200 patients"] = check_net_benefit(cohort_count, 200)
    sizes = {name: check_validation_size(cohort_count, **scenario) for name, scenario in scenarios.items()}
    pooling = {
        f"I² {i_squared}": {count: check_prediction_interval(count, i_squared) for count in (3, 5, 9, 20)}
        for i_squared in (0, 0.1, 0.25, 0.5, 0.75, 0.95)
    }
    for table in (net_benefit, sizes, pooling):
        print(pd.DataFrame(table).round(3).to_string(), flush=True)


if __name__ == "__main__":
    main()
