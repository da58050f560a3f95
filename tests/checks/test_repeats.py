import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from riskbook.checks.duplicates import DuplicateDetector
from riskbook.io.table import Table

IDS = {
    "counting": lambda n: np.arange(n) + 1,
    "scattered": lambda n: np.random.default_rng(3).choice(9000, n, replace=False) + 1000,
    "text": lambda n: np.array([f"K-{number * 37 % 1009}" for number in range(n)]),
}


@pytest.fixture
def anonymous_table(patients):
    return patients.drop(columns="patient")


@pytest.mark.parametrize("ids", IDS)
@pytest.mark.parametrize("repeated", [160, 12])
def test_id_column_is_detected_from_values(study_directory, anonymous_table, generator, ids, repeated):
    anonymous_table["번호"] = IDS[ids](160)
    visits = pd.concat([anonymous_table, anonymous_table[:repeated], anonymous_table[:repeated]]).sample(
        frac=1, random_state=0
    )
    visits["pulse"] = generator.integers(50, 110, len(visits))
    message, cohort = study_directory.load_with_fix(visits, id=None)
    assert "'번호' looks like a patient's id" in message and cohort.patient.max() + 1 == 160


def test_repeats_with_differing_outcomes_are_detected(study_directory, anonymous_table, generator):
    visits = pd.concat([anonymous_table.assign(k=range(160))] * 2).assign(y=generator.integers(2, size=320))
    assert study_directory.load_with_fix(visits, id=None)[1].patient.max() + 1 == 160


def test_repeats_are_detected_when_id_is_a_row_number(study_directory, anonymous_table):
    visits = pd.concat([anonymous_table.assign(k=range(160))] * 2).assign(row=range(320))
    assert study_directory.load_with_fix(visits, id="row", exclude="[k, row]")[1].patient.max() + 1 == 160
    assert study_directory.load_cohort(visits, id="row", exclude="[k]", repeats="none").patient.max() + 1 == 320


@pytest.mark.parametrize("predictors", [["age", "size", "smoker", "stage"], ["smoker", "stage"]])
def test_stacked_imputations_raise_and_fix_keeps_first_copy(study_directory, anonymous_table, generator, predictors):
    copies = [anonymous_table.fillna({"size": round(generator.uniform(1, 9), 1)}).assign(m=m) for m in (1, 2, 3, 4)]
    message, cohort = study_directory.load_with_fix(pd.concat(copies)[[*predictors, "m", "y"]], id=None)
    assert "480 of the 640 rows are near copies" in message and len(cohort.outcome) == 160


def test_duplicate_rows_raise_unless_repeats_is_none(study_directory, anonymous_table):
    oversampled = pd.concat([anonymous_table, anonymous_table[anonymous_table["y"] == 1][:25]]).sample(
        frac=1, random_state=0
    )
    assert "near copies" in study_directory.get_error_message(oversampled, id=None)
    assert len(study_directory.load_cohort(oversampled, id=None, repeats="none").outcome) == 185


@pytest.mark.parametrize("seed", range(12))
def test_distinct_patients_are_not_flagged_as_repeats(seed):
    """Columns that determine each other, clusters, a strong signal and a sorted file all make rows alike."""
    rng, rows = np.random.default_rng(seed), [150, 600, 3000][seed % 3]
    age, height, weight = rng.integers(25, 90, rows), rng.integers(150, 195, rows), rng.integers(45, 120, rows)
    hospital, town, fractions = (
        rng.integers(30, size=rows),
        rng.integers(rows // 4, size=rows),
        rng.integers(36, size=rows),
    )
    outcome = rng.random(rows) < expit((age - 60) / rng.uniform(1, 15))
    table = pd.DataFrame(
        {"age": age, "band": [f"{a // 10}0s" for a in age], "born": 2020 - age, "old": age > 64, "height": height}
        | {
            "weight": weight,
            "bmi": (weight / height**2 * 1e4).round(1),
            "fractions": fractions,
            "dose": fractions * 1.8,
        }
        | {"hospital": hospital + 100 * hospital**2 % 977, "teaching": rng.integers(2, size=30)[hospital]}
        | {
            "town": 10_000 + town * 83,
            "income": rng.integers(20, 90, rows)[town],
            "rural": rng.integers(2, size=rows)[town],
        }
        | {"days": np.where(outcome, rng.integers(900, size=rows), rng.integers(800, 900, rows)), "y": outcome}
        | {"sex": np.arange(rows) % 2}
    )
    detector = DuplicateDetector(
        Table.from_frame(table.sort_values(["y", "age"]) if seed % 2 else table), "y", np.arange(rows)
    )
    assert detector.find_id_column([], [], strict=False) is None and detector.find_duplicate_rows(set()) is None


@pytest.fixture
def long_table(patients):
    """A baseline row without the outcome, and two later ones with little else."""
    later = patients[["patient", "y"]].assign(size=9.9)
    visits = [patients.drop(columns="y").assign(visit="baseline", day=0), later.assign(visit="month 6", day=180)]
    return pd.concat([*visits, later.assign(visit="month 12", day=365)]).sort_values(["patient", "day"])


@pytest.mark.parametrize("keys", [{}, {"id": None}, {"repeats": "all"}, {"repeats": "first"}, {"repeats": "last"}])
def test_long_format_table_raises_and_fix_merges_it(study_directory, long_table, patients, keys):
    message, cohort = study_directory.load_with_fix(long_table, exclude="[visit]", order_by="day", **keys)
    assert message.endswith("repeats: merge") and cohort.unit == "patients"
    expected = study_directory.load_cohort(patients.fillna({"size": 9.9}))
    pd.testing.assert_frame_equal(cohort.predictors[list(expected.predictors)], expected.predictors)
    assert list(cohort.outcome) == list(patients["y"]) and [rows for _, rows in cohort.flow] == [480, 160]
    assert "480 records were merged into one for each of 160 patients" in cohort.changes[0]


def test_merge_sorts_by_order_by(study_directory, long_table, patients):
    cohort = study_directory.load_cohort(long_table[::-1], repeats="merge", order_by="day", exclude="[visit]")
    assert list(cohort.predictors["size"]) == list(patients["size"].fillna(9.9)[::-1])


def test_merge_drops_rows_for_visit_rules_and_patients_for_others(study_directory, long_table, patients):
    long_table.loc[long_table["day"] == 365, "y"] = 1
    keys = {"repeats": "merge", "predictors": "[age, size]"}
    assert "'y' differs between the rows" in study_directory.get_error_message(long_table, **keys)
    cohort = study_directory.load_cohort(
        long_table, exclude_rows="{visit: [month 12], age: {below: 40}, size: {above: 9}}", **keys
    )
    kept = patients[(patients["age"] >= 40) & patients["size"].notna()]
    assert list(cohort.ids) == list(kept["patient"]) and list(cohort.outcome) == list(kept["y"])


def test_formulas_are_evaluated_after_merge(study_directory, long_table, patients):
    long_table["died_on"] = np.where((long_table["day"] == 365) & (long_table["y"] == 1), "2020-01-01", "")
    cohort = study_directory.load_cohort(
        long_table, repeats="merge", derive="{died: not missing(died_on)}", outcome="died", predictors="[age]"
    )
    assert list(cohort.outcome) == list(patients["y"])


def test_entirely_missing_outcome_raises(study_directory, patients):
    assert "has 0 values in the 0 rows" in study_directory.get_error_message(patients.assign(y=np.nan))
