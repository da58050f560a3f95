import pickle

import numpy as np
import pandas as pd
import pytest

from riskbook.checks.audit import audit_cohort
from riskbook.datasets.loading import load_cohort


def audit_table(study_directory, table, **keys):
    study = study_directory.write_study(table, **keys)
    return audit_cohort(study, load_cohort(study))


NOISE = np.random.default_rng(5).random(160)
LEAKS = {
    "its AUC alone is": lambda y: y + NOISE * 1.2,
    "it is above 0 in": lambda y: y * (NOISE < 0.6) * (1 + NOISE),
    "it is at most": lambda y: np.where(y & (NOISE < 0.6), -NOISE, 1),
    "it is 'hospice' in": lambda y: np.where(y & (NOISE < 0.6), "hospice", "home"),
    "it is missing in": lambda y: np.where(y & (NOISE < 0.6), np.nan, NOISE[::-1]),
    "it is recorded in": lambda y: np.where(y & (NOISE < 0.6), NOISE, np.nan),
}


@pytest.mark.parametrize("reason", LEAKS)
@pytest.mark.slow
def test_leakage_raises_unless_excluded_or_trusted(study_directory, patients, assert_matches_clean, reason):
    table = patients.assign(leak=LEAKS[reason](patients["y"]))
    message, cohort = study_directory.load_with_fix(table)
    assert f"'leak' gives the outcome away: {reason}" in message
    assert_matches_clean(cohort)
    assert "exempts leak from" in audit_table(study_directory, table, trusted="[leak]").findings["leaks"]


def test_missingness_is_compared_by_outcome(study_directory, patients):
    patients["size"] = patients["size"].mask((patients["y"] == 0) & (NOISE < 0.5))
    audit = audit_table(study_directory, patients, labels="{size: Size}")
    proportions = patients["size"].isna().groupby(patients["y"]).mean()
    assert audit.missingness.loc[0, ["Predictor", "Non-events", "Events"]].tolist() == ["Size", *proportions]
    assert "associated with the outcome for Size" in audit.findings["missingness"]


def test_rows_with_a_blank_outcome_are_counted_and_compared(study_directory, patients):
    is_elderly = patients["age"] >= 70
    audit = audit_table(study_directory, patients.assign(y=patients["y"].mask(is_elderly)))
    assert audit.flow.iloc[-1].tolist() == [
        "Leaving out rows with a blank outcome",
        is_elderly.sum(),
        (~is_elderly).sum(),
    ]
    compared = audit.blank_outcome[f"Outcome missing (n = {is_elderly.sum()})"]
    assert compared[0].startswith(f"{patients['age'][is_elderly].median():g} [")


def test_trusted_missing_code_is_still_reported(study_directory, patients):
    patients.loc[:2, "age"] = 999
    audit = audit_table(study_directory, patients, trusted="[age]")
    assert audit.sentinels.to_numpy().tolist() == [["age", "999", 3]] and "in age." in audit.findings["sentinels"]


def test_single_plausible_code_warns_with_a_valid_fix(study_directory, patients):
    patients.loc[0, "age"] = 99
    assert audit_table(study_directory, patients).terminal_warnings[0].endswith("missing: {age: [99]}")
    assert not audit_table(study_directory, patients, missing="{age: [99]}").terminal_warnings


def test_outlier_values_appear_in_warnings_and_not_findings(study_directory, patients):
    patients.loc[0, "age"] = 317
    audit = audit_table(study_directory, patients)
    assert "'age' is 317" in audit.terminal_warnings[0]
    assert "Outliers in age" in audit.findings["sentinels"] and "317" not in str(audit.findings)


def test_repeats_duplicates_and_unusable_columns_are_reported(study_directory, patients):
    patients["size"] = NOISE
    audit = audit_table(study_directory, pd.concat([patients, patients[:7]]).assign(sex="F"), repeats="all")
    assert (audit.patients, audit.repeated_patients, audit.duplicate_rows) == (160, 7, 7)
    assert "sex (constant)" in audit.findings["unusable"]
    assert audit.sample_size.parameters == 9


def test_audit_contains_no_id_excluded_value_or_path(study_directory, patients):
    table = patients.assign(patient="MARKER" + patients["patient"], ward=["MARKERa", "MARKERb"] * 80)
    table["y"] = table["y"].mask(table.index > 150)
    audit = audit_table(study_directory, table, exclude="[ward]", exclude_rows="{patient: [MARKERP001], ward: MARKERb}")
    assert len(audit.flow) == 4
    assert b"MARKER" not in pickle.dumps(audit)
    assert str(study_directory.path).encode() not in pickle.dumps(audit)


@pytest.mark.parametrize(
    ("expected_auc", "expected_text"), [(0.6, "too few"), (None, "a stronger signal"), (0.95, "is enough")]
)
def test_sample_size_finding_depends_on_expected_auc(study_directory, patients, expected_auc, expected_text):
    table = pd.concat([patients] * 3).assign(patient=range(480), ward=np.resize([*"abcdefg"], 480))
    study = study_directory.write_study(table, repeats="none")
    audit = audit_cohort(study, load_cohort(study), expected_auc).findings["sample_size"]
    assert "on that assumption" in audit and ("is enough" in audit) == (expected_auc == 0.95)
    assert expected_text in audit


def test_before_the_table_steps_are_prepended_and_validated(study_directory, patients):
    audit = audit_table(study_directory, patients, before_the_table="{Screened: 200, Leaving out children: 160}")
    assert audit.flow.to_numpy().tolist() == [["Screened", 0, 200], ["Leaving out children", 40, 160]]
    assert audit.findings["rows"] == "Of 200 records at the start, 160 remained after leaving out children (40 fewer)."
    assert "must fall to the table's 160 rows" in study_directory.get_error_message(
        patients, before_the_table="{Screened: 200}"
    )


def test_the_sample_size_counts_spline_terms_and_missing_indicators(study_directory, patients):
    """Two splines and three binary predictors are 9 parameters, and not 5. A missing indicator is a tenth."""
    table = patients.assign(stage=patients["stage"] == "I", treated=NOISE < 0.5, y=(patients.index % 4 == 0) * 1)
    result = audit_table(study_directory, table)
    assert (result.sample_size.parameters, result.sample_size.required) == (9, 754)
    study = study_directory.write_study(table)
    with_indicators = audit_cohort(study, load_cohort(study), missing_data="indicator").sample_size
    assert (with_indicators.parameters, with_indicators.required) == (10, 838)
    assert "9 candidate parameters: up to three spline terms" in result.findings["sample_size"]
