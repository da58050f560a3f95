from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from riskbook.config.study import load_study
from riskbook.datasets.loading import load_cohort
from riskbook.errors import UserError


@pytest.fixture
def patients():
    """A synthetic table that passes every check."""
    rng, n = np.random.default_rng(1), 160
    return pd.DataFrame(
        {
            "patient": [f"P{number:03}" for number in range(n)],
            "age": rng.integers(30, 80, n),
            "size": np.where(np.arange(n) % 10 == 3, np.nan, rng.uniform(1, 9, n).round(1)),
            "smoker": rng.choice(["no", "yes"], n),
            "stage": rng.choice(["I", "II", "III"], n),
            "y": (rng.random(n) < 0.4).astype(int),
        }
    )


class StudyDirectory:
    """A directory with one table and its study file. Keys are given as YAML text."""

    def __init__(self, path: Path):
        self.path = path

    def write_study(self, table, **keys):
        keys = {"data": "cohort.csv", "outcome": "y", "id": "patient", "predictors": "all"} | keys
        if isinstance(table, pd.DataFrame):
            table = table.to_csv(index=False)
        if table is not None:
            (self.path / keys["data"]).write_bytes(table.encode() if isinstance(table, str) else table)
        lines = [f"{name}: {value}\n" for name, value in keys.items() if value is not None]
        (self.path / "study.yaml").write_text("".join(lines), encoding="utf-8")
        return load_study(self.path / "study.yaml")

    def load_cohort(self, table, **keys):
        return load_cohort(self.write_study(table, **keys))

    def get_error_message(self, table, **keys):
        with pytest.raises(UserError) as error:
            self.load_cohort(table, **keys)
        return str(error.value)

    def load_with_fix(self, table, **keys):
        """Expect an error, add its last fix's keys to the study file, and return the message and the reloaded cohort."""
        message, lines = self.get_error_message(table, **keys), {}
        for line in reversed(message.splitlines()):
            if not line.startswith("    "):
                break
            lines |= dict([line.strip().split(": ", 1)])
        assert lines, message
        return message, self.load_cohort(table, **keys | lines)


@pytest.fixture
def study_directory(tmp_path):
    return StudyDirectory(tmp_path)


@pytest.fixture
def assert_matches_clean(patients, tmp_path_factory):
    """Return a function that asserts that a cohort equals the one loaded from `patients`."""
    clean = StudyDirectory(tmp_path_factory.mktemp("clean")).load_cohort(patients)

    def assert_cohort_equal(cohort):
        pd.testing.assert_frame_equal(cohort.predictors, clean.predictors)
        np.testing.assert_array_equal(cohort.outcome, clean.outcome)

    return assert_cohort_equal
