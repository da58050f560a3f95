import numpy as np
import pandas as pd
import pytest
from follow_up_tables import DATE_COLUMNS, TIME_FROM_DATES, format_dates, simulate_registry

import riskbook
from riskbook.cli.predict import predict_to_file
from riskbook.config.study import Study
from riskbook.errors import UserError
from riskbook.model_selection.external_validation import read_external_cohort
from riskbook.model_selection.overlap import find_overlap
from riskbook.models.equation import read_equation
from riskbook.reporting.export.calculator import render_calculator

KEYS = {"outcome": "died", "event": 1, "id": "patient", "horizon": [1826, 730]}
DATE_KEYS = KEYS | {"time": TIME_FROM_DATES, "derive": {"age": "(surgery - born) / 365.25"}}
REGISTRY = simulate_registry()
DATED = REGISTRY.drop(columns=["days", "age_days"])


@pytest.fixture(scope="module")
def expected():
    keys = KEYS | {"time": "days", "derive": {"age": "age_days / 365.25"}, "exclude": "age_days"}
    return riskbook.load_cohort(REGISTRY.drop(columns=DATE_COLUMNS), **keys)


def assert_same_cohort(cohort, expected):
    pd.testing.assert_frame_equal(cohort.predictors, expected.predictors, check_exact=True)
    for name in ("time", "event", "outcome"):
        np.testing.assert_array_equal(getattr(cohort.follow_up, name), getattr(expected.follow_up, name))
    assert (cohort.class_names, cohort.ids.tolist()) == (expected.class_names, expected.ids.tolist())
    assert not set(cohort.sources) & set(DATE_COLUMNS)


@pytest.mark.parametrize("date_format", ["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y %H:%M", "%d-%b-%Y", "%Y%m%d", "serial"])
def test_dates_in_csv_give_the_cohort_of_durations(tmp_path, expected, date_format):
    format_dates(DATED, date_format).to_csv(tmp_path / "a.csv", index=False)
    assert_same_cohort(riskbook.load_cohort(tmp_path / "a.csv", **DATE_KEYS), expected)


def test_datetime_columns_excel_dates_and_joined_sheets_give_the_cohort_of_durations(tmp_path, expected):
    assert_same_cohort(riskbook.load_cohort(DATED, **DATE_KEYS), expected)
    outcome_columns = ["death", "last_seen", "died"]
    DATED.to_excel(tmp_path / "one.xlsx", index=False)
    with pd.ExcelWriter(tmp_path / "two.xlsx") as writer:
        DATED[["patient", *outcome_columns]][::-1].to_excel(writer, sheet_name="survival", index=False)
        DATED.drop(columns=outcome_columns).to_excel(writer, sheet_name="baseline", index=False)
    assert_same_cohort(riskbook.load_cohort(tmp_path / "one.xlsx", **DATE_KEYS), expected)
    assert_same_cohort(riskbook.load_cohort(tmp_path / "two.xlsx", **DATE_KEYS, join={"sheet": "survival"}), expected)
    with pytest.raises(UserError, match=r"join: \[\{sheet: baseline\}\]"):
        riskbook.load_cohort(tmp_path / "two.xlsx", **KEYS, time="death", predictors="nodes")


@pytest.mark.parametrize(
    "formula", ["(last_seen if missing(death) else death) - surgery", "days_between(surgery, death, last_seen)"]
)
def test_derive_subtracts_dates(formula):
    cohort = riskbook.load_cohort(DATED, **KEYS, time="t", derive={"t": formula}, exclude="born")
    assert cohort.follow_up.time.tolist() == REGISTRY["days"].tolist()


def test_entry_date_is_converted_to_the_unit_of_time():
    entry_days = REGISTRY["days"] // 3 - 20
    table = DATED.assign(enrolled=DATED["surgery"] + pd.to_timedelta(entry_days, "D"))
    keys = DATE_KEYS | {"time": TIME_FROM_DATES | {"unit": "Year"}, "horizon": 5, "entry": "enrolled"}
    cohort = riskbook.load_cohort(table, **keys)
    np.testing.assert_allclose(cohort.follow_up.entry, entry_days.clip(lower=0) / 365.25)
    assert (str(cohort.follow_up.horizon), list(cohort.predictors)) == ("5 years", ["nodes", "sex", "age"])
    assert Study(**cohort.study.model_dump(exclude_defaults=True)).derive == cohort.study.derive


@pytest.mark.parametrize(
    "cells, keys, message",
    [
        ({"surgery": "2030-01-01"}, {}, r"before the start \('surgery'\) in 2 rows \(first in row 3, then 8\)"),
        ({"surgery": "2011-02-30"}, {}, r"'surgery' is used as a date.* 2 rows"),
        ({"surgery": "2011"}, {}, "'surgery' is used as a date"),
        (
            {"surgery": "03/04/2007"},
            {},
            r"day or the month first, in 2 rows \(first in row 3, then 8\)(?s:.*)date_format",
        ),
        ({"death": "9999-12-31"}, {}, r"placeholder(?s:.*)missing: \{death"),
        ({"born": "13/04/50"}, {"date_format": "%d/%m/%y"}, "century is unknown"),
        ({"death": None, "last_seen": None}, {}, "is blank in 2 rows"),
        ({}, {"predictors": ["nodes", "born"], "trusted": "born"}, "'born' is read as a date"),
        ({}, {"derive": {"dead": "not missing(death)"}}, "derived from the end of follow-up"),
        ({}, {"derive": {"born": "surgery - born"}}, "would replace the dates"),
        ({}, {"derive": {"x": "born * 2"}}, "is used as a number, but holds dates"),
        ({}, {"time": {"start": "surgery", "end": "death"}}, "'unit' is required"),
        ({}, {"time": TIME_FROM_DATES | {"start": "surgey"}}, "time names 'surgey'.*Did you mean 'surgery'"),
    ],
)
def test_invalid_dates_raise(cells, keys, message):
    table = format_dates(DATED, "%Y-%m-%d")
    for name, value in cells.items():
        table.loc[[2, 7], name] = value
    with pytest.raises(UserError, match=message):
        riskbook.load_cohort(table, **DATE_KEYS | keys)


@pytest.mark.filterwarnings("ignore:Noted in . rows?. outside the training range")
@pytest.mark.parametrize(
    ("ends", "message"),
    [
        (["last_seen", "death"], "'death' dates an event, but follow-up runs past it"),
        (["death"], "date of the last contact"),
    ],
)
def test_end_dates_in_the_wrong_order_or_without_a_last_contact_raise(ends, message):
    table = DATED.assign(last_seen=DATED["last_seen"].fillna(pd.Timestamp("2025-01-01")))
    with pytest.raises(UserError, match=message):
        riskbook.load_cohort(table, **DATE_KEYS | {"time": TIME_FROM_DATES | {"end": ends}}, predictors=["nodes"])


@pytest.mark.filterwarnings("ignore:Noted in 1 row. outside the training range")
def test_equation_file_reads_dates_and_discloses_none(tmp_path):
    format_dates(DATED, "serial").to_csv(tmp_path / "a.csv", index=False)
    cohort = riskbook.load_cohort(tmp_path / "a.csv", **DATE_KEYS | {"horizon": 1826})
    model = riskbook.fit_model(riskbook.EquationModel(max_predictors=2), cohort)
    equation = model.stored.description.equation
    (path := tmp_path / "equation.yaml").write_text(equation.as_text())
    assert sorted(read_equation(path).inputs) == sorted(equation.predictors) == ["age", "nodes"]
    assert "born" not in render_calculator(equation)

    other = simulate_registry(150, seed=1)
    format_dates(other.drop(columns="days"), "%d/%m/%Y").to_csv(tmp_path / "b.csv", index=False)
    risk = model.predict_risk(other[["nodes", "sex"]].assign(age=other["age_days"] / 365.25))
    predict_to_file(path, tmp_path / "b.csv", tmp_path / "risks.csv")
    np.testing.assert_allclose(pd.read_csv(tmp_path / "risks.csv")["risk"], risk, atol=1e-4)
    external = read_external_cohort(tmp_path / "b.csv", riskbook.load_model(path).stored, {})
    assert external.follow_up.time.tolist() == other["days"].tolist()
    assert find_overlap(model.stored, read_external_cohort(tmp_path / "a.csv", model.stored, {})).row_count == 240
