"""Measure bias and 95% interval coverage under delayed entry and case-cohort sampling, where the true risks are known.

Run: python benchmarks/follow_up_metrics.py [--repeats 400]
"""

import argparse

import numpy as np
import pandas as pd

from riskbook import evaluate_predictions
from riskbook.metrics.performance import compute_horizon_metrics
from riskbook.metrics.scores import compute_auc

HORIZON, RESAMPLE_COUNT = 5, 200
SCENARIOS = {
    "delayed entry": {"patient_count": 1500, "base_hazard": 0.08, "max_entry": 6},
    "delayed entry, competing event": {"patient_count": 1500, "base_hazard": 0.08, "max_entry": 6, "competing": 0.07},
    "case-cohort": {"patient_count": 5000, "base_hazard": 0.01, "subcohort": 0.1},
    "case-cohort, delayed entry": {"patient_count": 8000, "base_hazard": 0.01, "subcohort": 0.1, "max_entry": 6},
}


def simulate_population(patient_count: int, seed: int, base_hazard: float, competing: float) -> pd.DataFrame:
    """Return uncensored patients with their true `risk` by the horizon."""
    generator = np.random.default_rng(seed)
    hazard = base_hazard * np.exp(0.8 * generator.normal(size=patient_count))
    total_hazard = hazard + competing
    return pd.DataFrame(
        {
            "time": generator.exponential(1 / total_hazard),
            "is_event": generator.random(patient_count) < hazard / total_hazard,
            "risk": hazard / total_hazard * -np.expm1(-HORIZON * total_hazard),
        }
    )


def estimate_metrics(
    seed: int, patient_count: int, base_hazard: float, competing: float = 0, max_entry: float = 0, subcohort: float = 1
) -> pd.DataFrame:
    """Return the metrics of one study. Every case is sampled, and other patients with probability `subcohort`."""
    population = simulate_population(patient_count, seed, base_hazard, competing)
    generator = np.random.default_rng([seed, 1])
    entry = (max_entry * generator.uniform(-0.15, 1, patient_count)).clip(0)
    time = np.minimum(population["time"], entry + generator.exponential(12, patient_count))
    has_failed = time == population["time"]
    is_case = has_failed & population["is_event"] & (time <= HORIZON)
    probability = np.where(is_case, 1, subcohort)
    kept = (entry < time) & (generator.random(patient_count) < probability)
    result = evaluate_predictions(
        (has_failed & population["is_event"])[kept],
        population["risk"][kept],
        time=time[kept],
        horizon=HORIZON,
        competing=(has_failed & ~population["is_event"])[kept],
        entry=entry[kept],
        weights=1 / probability[kept],
        bootstraps=RESAMPLE_COUNT,
        seed=seed,
    )
    metrics = compute_horizon_metrics(result.rows, result.bootstrap)
    metrics.loc["observed_risk"] = result.compute_observed_risk()
    gain = result.compute_net_benefit([get_threshold(base_hazard)]).iloc[0]
    metrics.loc["net_benefit"] = gain[["the_model", "the_model_low", "the_model_high"]].to_numpy()
    return metrics


def get_threshold(base_hazard: float) -> float:
    return round(-np.expm1(-HORIZON * base_hazard), 2)


def compute_true_metrics(base_hazard: float, competing: float) -> pd.Series:
    population, threshold = simulate_population(2_000_000, 0, base_hazard, competing), get_threshold(base_hazard)
    outcome, risk = (population["is_event"] & (population["time"] <= HORIZON)).to_numpy(), population["risk"].to_numpy()
    return pd.Series(
        {
            "observed_risk": risk.mean(),
            "auc": float(compute_auc(outcome, risk)),
            "observed_over_expected": 1,
            "intercept": 0,
            "slope": 1,
            "net_benefit": np.mean((risk >= threshold) * (risk - threshold) / (1 - threshold)),
        }
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=400)
    repeats = parser.parse_args().repeats
    for name, scenario in SCENARIOS.items():
        truth = compute_true_metrics(scenario["base_hazard"], scenario.get("competing", 0))
        studies = pd.concat(estimate_metrics(seed, **scenario).loc[truth.index] for seed in range(1, repeats + 1))
        true_values = truth[studies.index].to_numpy()
        results = pd.DataFrame(
            {
                "truth": true_values,
                "bias": studies["estimate"] - true_values,
                "coverage": (studies["low"] <= true_values) & (true_values <= studies["high"]),
            }
        )
        print(f"\n{name}\n{results.groupby(level=0, sort=False).mean().round(4)}", flush=True)


if __name__ == "__main__":
    main()
