"""Measure the time and memory of every command and Python entry point, at two cohort sizes a factor of 10 apart."""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from riskbook.cohort.simulate import simulate_cohort
from whole_runs import measure_command

ESTIMATOR_SCRIPT = """
import sys, pandas, riskbook
X = pandas.read_csv(sys.argv[2])
y = X.pop("outcome")
getattr(riskbook, sys.argv[1])().fit(X, y).predict_proba(X)
"""
SIMULATE_SCRIPT = "import sys, riskbook.cohort.simulate as s; s.simulate_cohort('lymphedema', int(sys.argv[1]), 1)"


def write_cohort(path: Path, patient_count: int, seed: int) -> Path:
    cohort = simulate_cohort("lymphedema", patient_count, seed)
    cohort.predictors.assign(outcome=cohort.outcome).to_csv(path, index=False)
    return path


def generate_commands(directory: Path, patient_count: int) -> Iterator[tuple[str, list[object]]]:
    """Yield each command's name and arguments, in dependency order."""
    table, other_table = (
        write_cohort(directory / "cohort.csv", patient_count, 1),
        write_cohort(directory / "other.csv", patient_count, 2),
    )
    study, model, compendium = directory / "study.yaml", directory / "model", directory / "compendium"
    study.write_text("data: cohort.csv\noutcome: outcome\nevent: 1\npredictors: all\n")
    commands = {
        "init": ["init", table, "--outcome", "outcome", "--out", directory / "draft"],
        "check": ["check", study],
        "run, the model book": ["run", study, "--book", "model", "--out", model],
        "run, the compendium": ["run", study, "--out", compendium],
        "run, with nothing stale": ["run", study, "--out", compendium],
        "batch, of one finished run": ["batch", compendium, "--out", directory / "pooled"],
        "run --only 09, with another alpha": ["run", study, "--out", compendium, "--only", "09", "--set", "alpha=0.2"],
        "status": ["status", compendium],
        "predict, the equation": ["predict", model, other_table, "--out", directory / "a.csv"],
        "predict, the equation, to Excel": ["predict", model, other_table, "--out", directory / "a.xlsx"],
        "predict, the stack": ["predict", compendium, other_table, "--out", directory / "b.csv"],
        "predict --explain, the stack": ["predict", compendium, other_table, "--out", directory / "c.csv", "--explain"],
        "predict --model ccirm": ["predict", compendium, other_table, "--out", directory / "d.csv", "--model", "ccirm"],
        "validate, the equation": ["validate", model, other_table, "--out", directory / "first"],
        "validate, the stack": ["validate", compendium, other_table, "--out", directory / "second"],
        "edit": ["edit", study, "09"],
    }
    yield from ((name, ["-m", "riskbook", *command]) for name, command in commands.items())
    yield from (
        (f"{name}: fit, then predict", ["-c", ESTIMATOR_SCRIPT, name, table]) for name in ("EquationModel", "RiskModel")
    )
    yield "prepare pbc, whose size is fixed", ["-m", "riskbook", "prepare", "pbc", "--out", directory / "pbc"]
    yield "simulate_cohort", ["-c", SIMULATE_SCRIPT, patient_count]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patients", type=int, default=1000)
    arguments, table = parser.parse_args(), {}
    for patient_count in (arguments.patients, 10 * arguments.patients):
        with tempfile.TemporaryDirectory() as temporary_directory:
            for name, command in generate_commands(Path(temporary_directory), patient_count):
                seconds, memory = measure_command(*command)
                table.setdefault(name, {}).update({(patient_count, "s"): seconds, (patient_count, "GB"): memory})
    print(pd.DataFrame(table).T.round(2).to_string())


if __name__ == "__main__":
    main()
