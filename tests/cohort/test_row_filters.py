import numpy as np
import pandas as pd
import pytest

KEYS = {"repeats": "merge", "predictors": "[age, size]"}


@pytest.fixture
def entries(patients):
    """Each patient's record, after a discarded one with other values for every third patient."""
    valid = patients.assign(state="final", day=10 + patients.index % 70, surgery=5)
    discarded = valid[::3].assign(state="draft", day=-200 - valid.index[::3], age=99)
    return pd.concat([discarded, discarded, valid]).sort_values("patient", kind="stable")


@pytest.mark.parametrize(
    "keys",
    [
        {"exclude_rows": "{state: [draft]}"},
        {"exclude_rows": "{day: {below: 0}}"},
        {"exclude_rows": "{age: {above: 90}}"},
        {"exclude_rows": "{delay: {below: 0}}", "derive": "{delay: day - surgery}"},
    ],
)
def test_a_row_filter_never_drops_a_patient_who_has_other_rows(study_directory, entries, patients, keys):
    cohort = study_directory.load_cohort(entries, **KEYS, **keys)
    assert list(cohort.ids) == list(patients["patient"]) and list(cohort.predictors["age"]) == list(patients["age"])


def test_a_patient_is_dropped_if_no_row_is_allowed(study_directory, patients):
    rows = pd.concat(
        [patients.drop(columns="y").assign(consent=np.resize(["yes", "no"], 160)), patients[["patient", "y"]]]
    )
    assert list(study_directory.load_cohort(rows, exclude_rows="{consent: [no]}", **KEYS).ids) == list(
        patients["patient"][::2]
    )


def test_a_flag_that_is_blank_on_other_rows_is_ambiguous(study_directory, entries, patients):
    flagged = entries.assign(void=np.where(entries["state"] == "draft", "yes", ""))
    message, cohort = study_directory.load_with_fix(flagged, exclude_rows="{void: [yes]}", **KEYS)
    assert "either those rows or the patients" in message and list(cohort.predictors["age"]) == list(patients["age"])
    by_patient = study_directory.load_cohort(flagged, derive="{voided: void}", exclude_rows="{voided: [yes]}", **KEYS)
    assert list(by_patient.ids) == list(patients["patient"][patients.index % 3 > 0])


def test_rule_that_excludes_all_rows_raises(study_directory, patients):
    assert "exclude_rows leaves no rows: 'age' is above 0" in study_directory.get_error_message(
        patients, exclude_rows="{age: {above: 0}}"
    )
