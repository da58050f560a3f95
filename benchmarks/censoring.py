"""Check mean risk and interval coverage on simulated times to event, with 40% censored before the horizon.

With --write, write one such cohort, its study file and a published equation, for timing the commands.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from riskbook import EquationModel, RiskModel
from riskbook.cohort.follow_up import FollowUp, Horizon
from riskbook.metrics.intervals import Bootstrap
from riskbook.metrics.performance import compute_performance
from riskbook.models.sampling import Sample

HORIZON, PATIENT_COUNT, POPULATION_SIZE = 5, 1000, 50_000
SCENARIOS = {"no competing event": (0, 0.145), "competing": (0.1, 0.19)}  # competing and censoring hazards
EFFECTS = np.array([0.7, 0.4, -0.3, 0.2, 0, 0, 0, 0])


def simulate_sample(
    patient_count: int, seed: int, competing_hazard: float, censoring_hazard: float
) -> tuple[Sample, np.ndarray]:
    """Return a simulated sample and its true risks."""
    generator = np.random.default_rng(seed)
    X = pd.DataFrame(generator.normal(size=(patient_count, len(EFFECTS))).round(2)).add_prefix("x")
    hazard = 0.09 * np.exp(X.to_numpy() @ EFFECTS)
    hazards = np.maximum(
        [hazard, np.full(patient_count, competing_hazard), np.full(patient_count, censoring_hazard)], 1e-12
    )
    times = generator.exponential(size=(3, patient_count)) / hazards
    follow_up = FollowUp(times.min(axis=0), times.argmin(axis=0) == 0, times.argmin(axis=0) == 1, Horizon(HORIZON))
    risk = hazard / (hazard + competing_hazard) * -np.expm1(-HORIZON * (hazard + competing_hazard))
    return Sample(X, follow_up.outcome, np.arange(patient_count), follow_up.truncate_to_horizon()), risk


def evaluate_cohort(seed: int, competing_hazard: float, censoring_hazard: float) -> dict[str, float]:
    """Fit on one cohort, validate on a second, and compare both with a large uncensored population."""
    (development, _), (validation, _) = (
        simulate_sample(PATIENT_COUNT, seed + offset, competing_hazard, censoring_hazard) for offset in (0, 10**5)
    )
    population, true_risk = simulate_sample(POPULATION_SIZE, 0, competing_hazard, censoring_hazard=0)
    equation, stack = (model.fit(*development.fit_arguments) for model in (EquationModel(), RiskModel(n_jobs=1)))
    bounds, true_metrics = (
        compute_performance(
            sample.to_predictions_frame().assign(risk=equation.predict_risk(sample.X), threshold=0.3),
            Bootstrap(resample_count, seed),
        )
        for sample, resample_count in ((validation, 500), (population, 2))
    )
    return {
        "censored": development.follow_up["censored"].mean(),
        "equation's mean risk, less the truth": equation.predict_risk(population.X).mean() - true_risk.mean(),
        "stack's mean risk, less the truth": stack.predict_risk(population.X[:2000]).mean() - true_risk[:2000].mean(),
        **true_metrics["estimate"].between(bounds["low"], bounds["high"]).add_suffix(" covered"),
    }


def write_study(directory: Path, patient_count: int) -> None:
    sample, _ = simulate_sample(patient_count, 1, *SCENARIOS["competing"])
    directory.mkdir(parents=True)
    status = sample.y + 2 * sample.follow_up["competing"]
    sample.X.assign(years=sample.follow_up["time"].round(4), status=status).to_csv(
        directory / "cohort.csv", index=False
    )
    study = "title: Simulated times to event\nbook: model\ndata: cohort.csv\noutcome: status\nevent: 1\ncompeting: 2\n"
    (directory / "study.yaml").write_text(f"{study}time: years\nhorizon: {HORIZON}\npredictors: all\n")
    equation = "simulated: true\npredictors: [x0, x1, x2]\nrisk: 1 - 0.6 ** exp(0.6 * x0 + 0.4 * x1 - 0.3 * x2)\n"
    (directory / "published.yaml").write_text(f"horizon: {HORIZON}\n{equation}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cohorts", type=int, default=100)
    parser.add_argument("--write", nargs=2, metavar=("DIR", "PATIENTS"))
    arguments = parser.parse_args()
    if arguments.write:
        return write_study(Path(arguments.write[0]), int(arguments.write[1]))
    tables = {
        name: pd.DataFrame(
            Parallel(-1)(delayed(evaluate_cohort)(seed, *hazards) for seed in range(1, arguments.cohorts + 1))
        )
        for name, hazards in SCENARIOS.items()
    }
    print(pd.DataFrame({name: table.mean() for name, table in tables.items()}).round(3).to_string())


if __name__ == "__main__":
    main()
