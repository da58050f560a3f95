import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def visits(patients):
    """Two rows for each of 80 patients, the later visit first."""
    days = pd.to_datetime("2020-12-01") + pd.to_timedelta(np.arange(160)[::-1], unit="D")
    return patients.assign(patient=np.repeat(patients["patient"][:80].to_numpy(), 2), seen=days)


def test_each_exclusion_is_counted_in_the_flow(study_directory, patients):
    patients["y"] = patients["y"].mask(patients.index < 10)
    cohort = study_directory.load_cohort(
        patients, exclude_rows="{stage: [iii], age: [{below: 35}, {above: 75}], size: ['']}"
    )
    rules = [patients["stage"] != "III", patients["age"].between(35, 75), *patients[["size", "y"]].notna().T.values]
    assert [rows for _, rows in cohort.flow] == [160, *np.logical_and.accumulate(rules).sum(axis=1)]
    assert cohort.flow[2][0] == "Leaving out rows where age is below 35 or above 75"


def test_a_missing_code_is_outside_every_range(study_directory, patients):
    patients.loc[0, "age"] = 999
    assert len(study_directory.load_cohort(patients, missing="[999]", exclude_rows="{age: {above: 90}}").outcome) == 160


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("{smoker: [yess]}", "Did you mean 'yes'"),
        ("{age: {below: 35, above: 75}}", "list two ranges"),
        ("{age: {below: old}}", "'old' cannot bound 'age'"),
        ("{stage: {below: 2}}", "only numbers or only dates"),
    ],
)
def test_invalid_exclusion_rules_raise(study_directory, patients, rule, expected):
    assert expected in study_directory.get_error_message(patients, exclude_rows=rule)


def test_repeats_must_be_declared(study_directory, visits):
    visits.loc[0, "patient"] = "p000 "
    message, cohort = study_directory.load_with_fix(visits, exclude="[seen]")
    assert "160 rows belong to 80 patients" in message
    assert cohort.unit == "records"
    np.testing.assert_array_equal(cohort.patient, np.arange(160) // 2)


def test_repeats_are_found_when_the_study_names_no_id(study_directory, visits):
    assert study_directory.load_with_fix(visits, id=None, predictors="[age]")[1].patient.max() == 79


@pytest.mark.parametrize("date_format", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y %H:%M"])
@pytest.mark.parametrize(("repeats", "start"), [("first", 1), ("last", 0)])
def test_first_and_last_sort_by_date(study_directory, visits, repeats, start, date_format):
    cohort = study_directory.load_cohort(
        visits.to_csv(index=False, date_format=date_format), repeats=repeats, order_by="seen"
    )
    assert list(cohort.predictors["age"]) == list(visits["age"][start::2])
    assert cohort.unit == "patients"
    assert "seen" not in cohort.predictors


@pytest.mark.parametrize("separator", "/.-")
def test_ambiguous_date_order_raises(study_directory, visits, separator):
    visits["seen"] = [date.replace("/", separator) for date in ["01/02/2021", "02/01/2021"] * 80]
    message, cohort = study_directory.load_with_fix(visits, repeats="first", order_by="seen")
    assert "day or the month first" in message
    assert list(cohort.predictors["age"]) == list(visits["age"][1::2])


def test_later_visit_does_not_replace_first_with_missing_outcome(study_directory, visits):
    visits["y"] = visits["y"].mask(visits.index == 1)
    assert "P000" not in set(study_directory.load_cohort(visits, repeats="first", order_by="seen").ids)


def test_missing_ids_and_summary_rows_raise(study_directory, patients):
    for label, cause in (("", "'patient' is blank in 1 row"), ("Total", "looks like a summary")):
        patients.loc[159, "patient"] = label
        message, cohort = study_directory.load_with_fix(patients)
        assert cause in message
        assert len(cohort.outcome) == 159


def test_split_holds_out_the_listed_site(study_directory, patients):
    table = patients.assign(site=["A", "B"] * 80)
    cohort = study_directory.load_cohort(table, split="{by: site, test: [b]}")
    np.testing.assert_array_equal(cohort.held_out, table["site"] == "B")
    assert "site" not in cohort.predictors
    assert "development side" in study_directory.get_error_message(table, split="{by: site, test: [A, B]}")


def test_split_by_time_keeps_each_patient_on_one_side(study_directory, visits):
    cohort = study_directory.load_cohort(visits, repeats="all", split="{by: seen, test_from: 2021}")
    # December has 31 rows, so one patient has a visit in each year.
    assert ((~cohort.held_out).sum(), cohort.held_out.sum()) == (31, 128)
    assert not set(cohort.patient[cohort.held_out]) & set(cohort.patient[~cohort.held_out])


DAYS = pd.date_range("2020-09-01", periods=160, freq="2D")
AS_TEXT = DAYS.strftime("%d/%m/%Y")
SERIAL = (DAYS - pd.Timestamp("1899-12-30")).days.astype(str)
DATE_CELLS = {
    "day numbers": SERIAL,
    "digits": DAYS.strftime("%Y%m%d"),
    "text and dates": np.where(np.arange(160) % 2, AS_TEXT, DAYS.strftime("%Y-%m-%d")),
    "text and day numbers": np.where(np.arange(160) % 2, AS_TEXT, SERIAL),
}


@pytest.mark.parametrize("date_format", [None, '"%d/%m/%Y"'])
@pytest.mark.parametrize("start", ["2021", "2021-03-05"])
@pytest.mark.parametrize("cells", DATE_CELLS)
def test_temporal_split_accepts_every_date_format(study_directory, patients, cells, start, date_format):
    table = patients.assign(seen=DATE_CELLS[cells])
    cohort = study_directory.load_cohort(table, split=f"{{by: seen, test_from: {start}}}", date_format=date_format)
    np.testing.assert_array_equal(cohort.held_out, pd.Timestamp(start) <= DAYS)


def test_month_names_are_parsed(study_directory, patients):
    cohort = study_directory.load_cohort(
        patients.assign(seen=DAYS.strftime("%d %b %Y")), split="{by: seen, test_from: 2021}"
    )
    np.testing.assert_array_equal(cohort.held_out, DAYS.year == 2021)


def test_year_bound_compares_numerically_with_numbers(study_directory, patients):
    table = patients.assign(year=np.resize([2019, 2020, 2021, 2022], 160))
    assert study_directory.load_cohort(table, split="{by: year, test_from: 2021}").held_out.sum() == 80


def test_swapped_day_and_month_raise_only_if_split_changes(study_directory, patients):
    table = patients.assign(seen=np.where(DAYS.day > 12, AS_TEXT, DAYS.strftime("%Y-%d-%m")))
    np.testing.assert_array_equal(
        study_directory.load_cohort(table, split="{by: seen, test_from: 2021}").held_out, DAYS.year == 2021
    )
    message, cohort = study_directory.load_with_fix(table, split="{by: seen, test_from: 2021-03-05}")
    assert "may have swapped" in message
    np.testing.assert_array_equal(cohort.held_out, pd.Timestamp("2021-03-05") <= DAYS)
