import hashlib
import io
import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from riskbook import EquationModel, RiskModel
from riskbook.cli.main import main
from riskbook.cli.predict import predict_to_file
from riskbook.cohort.follow_up import Horizon
from riskbook.cohort.simulate import simulate_cohort
from riskbook.config.study import load_study
from riskbook.datasets.loading import load_study_cohort
from riskbook.metrics.decision_rule import DecisionRule
from riskbook.models.equation_export import create_shareable_equation
from riskbook.models.sampling import Sample
from riskbook.models.stack import STACK
from riskbook.models.stored_model import StoredModel


class CommandResult:
    """The exit code and output of a `riskbook` command, with the chapters that it executed and their new fits."""

    def __init__(self, code, out, err):
        self.code, self.out, self.err = code, out, err
        finished = re.findall(r"^\[\d+/\d+\] (\d\d)_\w+ +\d+\.\d s(?:.*, ([\d,]+) new)?", self.out, re.M)
        self.executed_chapters = [number for number, _ in finished]
        self.new_fit_count = sum(int(fits.replace(",", "") or 0) for _, fits in finished)

    def assert_success(self):
        assert self.code == 0, self.err
        return self


@pytest.fixture(scope="session")
def riskbook():
    """A function that runs the command in a subprocess."""

    def run_command(*arguments, cwd=None, env=None):
        command = [sys.executable, "-m", "riskbook", *map(str, arguments)]
        process = subprocess.run(command, capture_output=True, errors="replace", cwd=cwd, env=env, check=False)
        return CommandResult(process.returncode, process.stdout, process.stderr)

    return run_command


@pytest.fixture(scope="session")
def call_main():
    """A function that runs the command in this process, which saves its imports."""

    def run_command(*arguments):
        with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
            code = main(list(map(str, arguments)))
        return CommandResult(code, out.getvalue(), err.getvalue())

    return run_command


@pytest.fixture(scope="module")
def fixture_book(tmp_path_factory):
    """Replace the compendium with tests/runner/fixture_book, in this process and its children. Yield its directory.

    Resources are located relative to the package, so the package is linked into a temporary checkout.
    """
    repository, checkout = Path(__file__).parents[2], tmp_path_factory.mktemp("checkout")
    directory = shutil.copytree(repository / "tests/runner/fixture_book", checkout / "notebooks")
    shutil.copytree(repository / "data", checkout / "data")
    (checkout / "lib").mkdir()
    for name in ("lib/riskbook", "notebooks/synthesis"):
        (checkout / name).symlink_to(repository / name)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr("riskbook.resources.PACKAGE_DIRECTORY", checkout / "lib/riskbook")
        monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(checkout / "lib"), str(directory)]))
        yield directory


@pytest.fixture(scope="session")
def write_study():
    """A function that writes NAME.csv with 160 rows and NAME.yaml at the smoke budget, and returns the latter's path."""

    def write_files(directory, name, seed, extra_keys=""):
        generator = np.random.default_rng(seed)
        table = pd.DataFrame(generator.normal(size=(160, 3)).round(2), columns=list("abc"))
        table["y"] = (generator.random(160) < 1 / (1 + np.exp(0.5 - 2 * table["a"]))) * 1
        table["b"] = (table["a"] + 0.3 * table["b"]).round(2)
        table.assign(a=table["a"].mask(generator.random(160) < 0.3)).to_csv(directory / f"{name}.csv", index=False)
        path = directory / f"{name}.yaml"
        path.write_text(f"data: {name}.csv\noutcome: y\npredictors: all\nsettings: {{budget: smoke}}\n{extra_keys}")
        return path

    return write_files


@pytest.fixture(scope="session")
def hash_published_files():
    """A function that maps each file in a directory, except those under private/, to its hash."""

    def hash_files(directory):
        paths = [
            path
            for path in directory.rglob("*")
            if path.is_file() and "private" not in path.relative_to(directory).parts
        ]
        return {str(path.relative_to(directory)): hashlib.sha256(path.read_bytes()).hexdigest() for path in paths}

    return hash_files


def read_results(run_directory):
    """Return a run's findings, tables and equation files as text, by file name."""
    results = {}
    for path in sorted((run_directory / "notebooks").iterdir()):
        outputs = [output for cell in json.loads(path.read_text())["cells"] for output in cell.get("outputs", [])]
        findings = [
            output for output in outputs if output.get("metadata", {}).get("riskbook", {}).get("kind") == "finding"
        ]
        results[f"{path.stem}.txt"] = "".join("".join(finding["data"]["text/plain"]) + "\n" for finding in findings)
    for path in (run_directory / "tables").iterdir():
        if path.stem != "provenance":
            results[path.name] = pd.read_csv(path).to_csv(index=False, float_format="%.4g", lineterminator="\n")
    results |= {path.name: path.read_text() for path in run_directory.glob("model/*.yaml")}
    platform_dependent = r"We used Python .*?\d\.(?=\s|$)|stored model is \w+|largest error of \S+|by riskbook [\d.]+"
    return {name: re.sub(platform_dependent, "…", text) for name, text in results.items()}


@pytest.fixture(scope="session")
def assert_snapshot():
    """Compare a run with tests/books/snapshot/NAME. `make snapshot` rewrites that; read the diff before committing it."""

    def compare_snapshot(name, run_directory):
        directory, results = Path(__file__).parents[1] / "books" / "snapshot" / name, read_results(run_directory)
        if os.environ.get("RISKBOOK_SNAPSHOT"):
            directory.mkdir(exist_ok=True)
            for path in directory.iterdir():
                path.unlink()
            for file_name, text in results.items():
                (directory / file_name).write_text(text)
        assert sorted(results) == sorted(path.name for path in directory.iterdir())
        for file_name, text in results.items():
            texts = text, (directory / file_name).read_text()
            actual, expected = (re.split(r"(-?\d+(?:\.\d+)?(?:e[-+]\d+)?)", content) for content in texts)
            assert actual[::2] == expected[::2], file_name
            expected_numbers = pytest.approx(list(map(float, expected[1::2])), rel=2e-3, abs=1e-3)
            assert list(map(float, actual[1::2])) == expected_numbers, file_name

    return compare_snapshot


@pytest.fixture(scope="session")
def store_model():
    """A function that fits a small RiskModel to a directory's study, saves it under run/, and returns it with its risks."""

    def fit_and_store(directory, **options):
        study = load_study(directory / "study.yaml")
        cohort = load_study_cohort(study)
        rows, metrics = (
            Sample.from_cohort(cohort),
            pd.DataFrame({"estimate": [0.7], "low": [0.6], "high": [0.8]}, ["auc"]),
        )
        fitted = rows.fit_clone(RiskModel(members=STACK, max_trees=8, folds=2, **options))
        rule = DecisionRule.fit(fitted.out_of_fold_, alpha=0.1)
        model = StoredModel.from_cohort("risk_model", fitted, rows, rule, study, cohort, metrics, "a test")
        model.save(directory / "run" / "private" / "model")
        return model, fitted.predict_risk(rows.X)

    return fit_and_store


@pytest.fixture(scope="session")
def store_equation():
    """Fit the equation to a directory's study, and write run/ and equation.yaml as the model book does."""

    def fit_and_store(directory):
        study = load_study(directory / "study.yaml")
        cohort = load_study_cohort(study)
        sample, horizon = Sample.from_cohort(cohort), Horizon.from_study(study)
        options = study.model_dump(include={"linear", "interactions", "reference"})
        missing_data = study.settings.get("missing_data", "multiple_imputation")
        fitted = sample.fit_clone(EquationModel(keep=list(sample.X), missing_data=missing_data, **options))
        columns, about = cohort.predictors.join(cohort.sources), {"horizon": horizon and horizon.time}
        equation = create_shareable_equation(
            fitted.equation_,
            columns,
            cohort.patient,
            cohort.labels,
            study,
            cohort.private_rules,
            cohort.conventions.visit_columns,
            **about,
        )
        model = StoredModel.from_cohort(
            "risk_model", equation, sample, DecisionRule(threshold=None), study, cohort, pd.DataFrame(), "a test"
        )
        model.save(directory / "run" / "private" / "model")
        (directory / "equation.yaml").write_text(equation.as_text(), "utf-8")
        return SimpleNamespace(cohort=cohort, equation=equation, model=model, risks=fitted.predict_risk(sample.X))

    return fit_and_store


@pytest.fixture(scope="session")
def read_predictions():
    def run_predict(model_path, data_path, **options):
        output_path = data_path.with_name("predictions.csv")
        predict_to_file(model_path, data_path, output_path, **options)
        return pd.read_csv(output_path, dtype={"notes": "str"}).fillna({"notes": ""})

    return run_predict


@pytest.fixture(scope="session")
def stored_model_project(tmp_path_factory, store_model):
    """A table, its study file, and a run directory with the risk model as notebook 12 stores it."""
    directory = tmp_path_factory.mktemp("modelled")

    def draw_table(patients, seed):
        cohort = simulate_cohort("lymphedema", patients, seed)
        drivers = sorted(cohort.true_drivers, key=cohort.true_drivers.get, reverse=True)[:4]
        table = cohort.predictors[[*(name for name in drivers if name != "age"), "age"]].copy()
        table["=site"] = np.resize(["north", "south", "<b>east</b>"], patients)
        table["dose"] = np.random.default_rng(seed).uniform(0, 9, patients).round(2)
        table.insert(0, "patient", [f"00{seed}-MARKER-{row}" for row in range(patients)])
        return table.assign(ward="a", outcome=np.where(cohort.outcome, "yes", "no"))

    table = draw_table(400, 1)
    table.to_csv(directory / "cohort.csv", index=False)
    (directory / "study.yaml").write_text(
        "data: cohort.csv\noutcome: outcome\nevent: yes\nid: patient\npredictors: all\nexclude: [ward]\n"
        "missing: {dose: [999]}\nexclude_rows: {age: {below: 18}}\nsubgroups: ['=site']\n"
    )
    model, risks = store_model(directory)
    return SimpleNamespace(run=directory / "run", table=table, draw=draw_table, risks=risks, model=model)
