import numpy as np
import pandas as pd
import pytest

from riskbook import EquationModel, fit_model, load_cohort
from riskbook.cohort.new_data import mark_ineligible_rows
from riskbook.errors import UserError
from riskbook.io.table import Table
from riskbook.reporting.export.calculator import render_calculator

JOIN = "[{data: labs.csv}]"


@pytest.fixture
def tables(patients):
    return patients.drop(columns=["size", "stage"]), patients[["patient", "size", "stage"]]


def test_unmatched_and_duplicate_ids_are_counted(study_directory, tables):
    main, labs = tables
    labs = pd.concat([labs[6:], labs[10:12], labs[:3].assign(patient=["X1", "X2", ""])]).sample(frac=1, random_state=0)
    labs.assign(patient=labs["patient"].str.lower()).to_csv(study_directory.path / "labs.csv", index=False, sep=";")
    cohort = study_directory.load_cohort(main, join=JOIN)
    assert cohort.flow[1] == (
        "Joining the table 'labs.csv' (6 rows had no match in it; 3 of its rows matched no patient; "
        "2 of its rows repeated another and were ignored)",
        160,
    )
    np.testing.assert_array_equal(cohort.predictors["size"], [*[np.nan] * 6, *tables[1]["size"][6:]])


def test_ids_match_without_leading_zeros(study_directory, tables):
    main, labs = tables
    labs.assign(patient=range(160)).to_csv(study_directory.path / "labs.csv", index=False)
    cohort = study_directory.load_cohort(main.assign(patient=main["patient"].str[1:]), join=JOIN)
    assert cohort.predictors["stage"].tolist() == labs["stage"].tolist()


@pytest.mark.parametrize(
    "change, message",
    [
        (
            lambda labs: pd.concat([labs, labs[:1].assign(size=0)]),
            r"different values in 2 rows \(first in row 2, then 162",
        ),
        (lambda labs: labs.assign(age=1), "Both tables have 'age'"),
        (lambda labs: labs.assign(patient="X" + labs["patient"]), "No 'patient' matches"),
        (lambda labs: labs.rename(columns={"patient": "code"}), "Joining the table 'labs.csv': id names 'patient'"),
    ],
)
def test_invalid_joined_table_raises(study_directory, tables, change, message):
    change(tables[1]).to_csv(study_directory.path / "labs.csv", index=False)
    with pytest.raises(UserError, match=message):
        study_directory.load_cohort(tables[0], join=JOIN)


def test_joined_file_changes_the_fingerprint(study_directory, tables):
    study, fingerprints = study_directory.write_study(tables[0], join=JOIN), set()
    for labs in (tables[1], tables[1][1:]):
        labs.to_csv(study_directory.path / "labs.csv", index=False)
        fingerprints |= {study.compute_fingerprint(), study.compute_data_hash()}
    assert len(fingerprints) == 4


def test_joined_table_has_its_own_date_format(study_directory, patients):
    labs = patients[["patient"]].assign(sampled=["02/03/2020", "03/03/2020"] * 80)
    labs.to_csv(study_directory.path / "labs.csv", index=False)
    keys = {"date_format": '"%d/%m/%Y"', "join": '{data: labs.csv, date_format: "%m/%d/%Y"}'}
    cohort = study_directory.load_cohort(patients.assign(seen="01/02/2020"), **keys, derive="{delay: sampled - seen}")
    assert cohort.predictors["delay"][:2].tolist() == [2, 31]


def test_include_rows_names_only_values_that_disclose_nobody(patients):
    table = patients.assign(
        region=[1, 2, 3, np.nan] * 39 + [7] * 4, seen=pd.date_range("2020-01-01", periods=160, freq="3D")
    )
    rules = {"region": [1, 2, 7], "age": {"at_least": 40}, "seen": {"at_least": "2020-01-01", "at_most": "2021-02-17"}}
    keys = {
        "outcome": "y",
        "id": "patient",
        "predictors": ["age", "size"],
        "labels": {"region": {"levels": {1: "North"}}},
    }
    cohort = load_cohort(table, **keys, include_rows=rules, exclude_rows={"age": {"above": 75}})
    is_eligible = table["region"].isin([1, 2, 7]) & table["age"].between(40, 75) & (table["seen"] <= "2021-02-17")
    assert cohort.index.tolist() == table.index[is_eligible].tolist()
    assert [step for step, _ in cohort.flow[1:]] == [
        "Keeping rows where region is North or 2 or a rare value",
        "Keeping rows where age is at least 40",
        "Keeping rows where seen is within the dates that the study lists",
        "Leaving out rows where age is above 75",
    ]
    ineligible = mark_ineligible_rows(Table.from_frame(table), cohort.study, cohort.study.eligibility_columns)
    assert ineligible.any(axis=1).tolist() == (~is_eligible).tolist()
    with pytest.raises(UserError, match="include_rows lists 'IIII'"):
        load_cohort(table, **keys, include_rows={"stage": "IIII"})


def test_include_rows_selects_visits_before_a_merge(patients):
    visits = pd.concat([patients.assign(visit="later", age=patients["age"] + 5), patients.assign(visit="first")])
    keys = {"outcome": "y", "id": "patient", "predictors": ["age"], "repeats": "merge"}
    cohort = load_cohort(visits, **keys, include_rows={"visit": "first"})
    assert cohort.predictors["age"].tolist() == patients["age"].tolist()


def test_include_rows_reaches_the_notes_and_the_equation_file(patients):
    cohort = load_cohort(patients, outcome="y", predictors="age", keep="age", include_rows={"age": {"at_least": 40}})
    model = fit_model(EquationModel(keep=["age"]), cohort)
    with pytest.warns(UserWarning) as notes:
        model.predict_risk(patients)
    assert f"{(patients['age'] < 40).sum()} rows: outside the study's eligibility" in " ".join(
        str(note.message) for note in notes
    )
    equation = model.stored.description.equation
    assert equation.study["include_rows"] == {"age": [{"at_least": "40"}]}
    assert "not at least 40" in render_calculator(equation)
