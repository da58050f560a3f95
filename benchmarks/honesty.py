"""Measure the coverage of the intervals behind the paper's verdicts, on simulated cohorts with a large test population."""

import argparse
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from riskbook.metrics.calibration import estimate_calibration_line
from riskbook.metrics.conformal import CLASSES, summarize_sets
from riskbook.metrics.intervals import Bootstrap, Scores
from riskbook.metrics.performance import compute_decision_curves, compute_performance
from riskbook.metrics.predictions import SET_COLUMNS
from riskbook.metrics.scores import compute_auc, compute_log_losses, compute_net_benefit
from riskbook.model_selection.comparisons import compute_differences
from riskbook.reporting import verdicts
from simulated_trials import FOLD_COUNT, MODELS, simulate_sample, simulate_trial

SCENARIOS = [(patient_count, signal) for patient_count in (200, 1328) for signal in ("strong", "weak")]
SUBGROUP_AGE = 60  # the subgroup is the patients above this age


def check_interval_coverage(rows: pd.DataFrame, truth: pd.DataFrame, fold_count: int | None) -> dict[str, float]:
    """Return, for each interval, whether it covers the value in `truth`; NaN where no verdict uses the interval."""
    bootstrap = Bootstrap(1000, 42, fold_count)
    y, risk, plain, rate = (truth[name].to_numpy() for name in ("outcome", "risk", "plain", "rate"))
    metrics, subgroup_truth = compute_performance(rows, bootstrap), truth[truth["age"] > SUBGROUP_AGE]
    subgroup = compute_performance(rows[rows["age"] > SUBGROUP_AGE], bootstrap)
    models = {"stack": rows, **{name: rows.assign(risk=rows[name]) for name in ("plain", "rate")}}
    comparison, loss = Scores(models, bootstrap), compute_log_losses(y, risk).mean()
    true_calibration = estimate_calibration_line(truth)["estimate"]
    pairs = {
        "AUC": (metrics.loc["auc"], compute_auc(y, risk)),
        "log loss, against the event rate": (
            compute_differences(comparison, "log_loss", ["rate"]).iloc[0],
            loss - compute_log_losses(y, rate).mean(),
        ),
        "log loss, against the plain model": (
            compute_differences(comparison, "log_loss", ["plain"]).iloc[0],
            loss - compute_log_losses(y, plain).mean(),
        ),
        "AUC, against the plain model": (
            compute_differences(comparison, "auc", ["plain"]).iloc[0],
            compute_auc(y, risk) - compute_auc(y, plain),
        ),
        "intercept": (metrics.loc["intercept"], true_calibration["intercept"]),
        "slope": (metrics.loc["slope"], true_calibration["slope"]),
        "observed over expected": (metrics.loc["observed_over_expected"], y.mean() / risk.mean()),
        "a subgroup's AUC": (
            subgroup.loc["auc"],
            compute_auc(subgroup_truth["outcome"].to_numpy(), subgroup_truth["risk"].to_numpy()),
        ),
        "a subgroup's intercept": (
            subgroup.loc["intercept"],
            estimate_calibration_line(subgroup_truth).loc["intercept", "estimate"],
        ),
    }
    if SET_COLUMNS[0] in truth:
        sets = summarize_sets(y, truth[SET_COLUMNS].to_numpy())
        pairs |= {f"coverage of {noun}s": (metrics.loc[metric], sets[metric]) for metric, (_, noun) in CLASSES.items()}
    results = {
        name: np.nan if pd.isna(bounds["low"]) else float(bounds["low"] <= true_value <= bounds["high"])
        for name, (bounds, true_value) in pairs.items()
    }
    if fold_count:
        results["slope, verdict or not"], results["intercept"] = results["slope"], np.nan
        results["slope"] = results["slope"] if metrics.loc["auc", "low"] > verdicts.MIN_INFORMATIVE_AUC else np.nan
    curves = compute_decision_curves({"stack": rows}, bootstrap)
    thresholds = curves["threshold"].to_numpy()
    gain = compute_net_benefit(y, risk, thresholds) - compute_net_benefit(y, np.ones(len(y)), thresholds).clip(min=0)
    results["net benefit, at every threshold"] = float(
        pd.Series(gain).between(curves["gain_low"], curves["gain_high"]).all()
    )
    return results | {"(the true AUC)": float(compute_auc(y, risk)), "(its estimate)": metrics.loc["auc", "estimate"]}


def evaluate_cohort(
    patient_count: int, signal: str, seed: int, model: str, cache_directory: Path | None
) -> pd.DataFrame:
    path = cache_directory / f"{model}-{patient_count}-{signal}-{seed}.pkl" if cache_directory else None
    tables = (
        pickle.loads(path.read_bytes())
        if path and path.is_file()
        else simulate_trial(patient_count, signal, seed, model)
    )
    if path and not path.is_file():
        path.write_bytes(pickle.dumps(tables))
    designs = {"nested": FOLD_COUNT, "held_out": None}
    return pd.DataFrame(
        {
            design: check_interval_coverage(tables[design], tables[f"{design}_truth"], fold_count)
            for design, fold_count in designs.items()
        }
    )


def estimate_false_positive_rate(patient_count: int, signal: str, cohort_count: int) -> dict[str, float]:
    """Return the proportion of cohorts in which the true risks are reported as miscalibrated."""
    generator, (_, population) = np.random.default_rng(0), simulate_sample(100_000, signal, 0)
    results = []
    for _ in range(cohort_count):
        risk = generator.choice(population, patient_count)
        rows = pd.DataFrame(
            {"risk": risk, "outcome": (generator.random(patient_count) < risk) * 1, "patient": range(patient_count)}
        )
        designs = {
            "nested": (rows, FOLD_COUNT),
            "held_out": (rows[: patient_count // 5], None),
            "external": (rows, None),
        }
        results.append(
            {
                design: verdicts.assess_calibration(subset, "It", fold_count).is_adverse
                for design, (subset, fold_count) in designs.items()
            }
        )
    return pd.DataFrame(results).mean().to_dict()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cohorts", type=int, default=200, help="of 200 patients; half as many have 1,328")
    parser.add_argument("--model", choices=list(MODELS), default="stack")
    parser.add_argument("--perfect", type=int, default=1000, help="cohorts that are given their true risks")
    parser.add_argument("--keep", type=Path, help="a directory in which to cache the fits for later runs")
    arguments = parser.parse_args()
    seeds, tables = range(7000, 7000 + arguments.cohorts), {}
    for patient_count, signal in SCENARIOS:
        subset = [seed for seed in seeds if patient_count == 200 or seed % 4 < 2]
        cohorts = Parallel(-1)(
            delayed(evaluate_cohort)(patient_count, signal, seed, arguments.model, arguments.keep) for seed in subset
        )
        by_interval = pd.concat(cohorts).groupby(level=0, sort=False)
        tables[patient_count, signal] = by_interval.mean().map("{:.3f}".format) + by_interval.count().map(" /{}".format)
    print("Share of 95% intervals that held the truth / simulated cohorts with one")
    print(pd.concat(tables, axis=1).swaplevel(0, 2, axis=1).sort_index(axis=1).to_string())
    false_positive_rates = Parallel(-1)(
        delayed(estimate_false_positive_rate)(*scenario, arguments.perfect) for scenario in SCENARIOS
    )
    print(
        "Share of perfect risks that were called miscalibrated", pd.DataFrame(false_positive_rates, SCENARIOS), sep="\n"
    )


if __name__ == "__main__":
    main()
