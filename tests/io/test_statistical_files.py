from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyreadstat
import pytest

DATES = pd.date_range("2013-01-01", periods=160, freq="MS")
DAYS_SINCE_1960 = (DATES - pd.Timestamp("1960")).days.to_numpy(dtype=float)


def test_code_labelled_as_missing_raises_with_its_label(study_directory, patients):
    table = patients.assign(ecog=np.resize([0, 1, 2, 3, 4, 5], 160))
    pyreadstat.write_sav(table, study_directory.path / "t.sav", variable_value_labels={"ecog": {5: "Not asked"}})
    message, cohort = study_directory.load_with_fix(None, data="t.sav")
    assert "'ecog' is 5 in 26 rows, which the file labels 'Not asked'" in message
    assert cohort.predictors["ecog"].isna().sum() == 26


def test_stata_float32_reads_as_displayed(study_directory, patients, assert_matches_clean):
    patients.astype({"size": "float32"}).to_stata(study_directory.path / "t.dta", write_index=False)
    assert_matches_clean(study_directory.load_cohort(None, data="t.dta"))
    filtered = study_directory.load_cohort(None, data="t.dta", exclude_rows="{size: {above: 6.3}}")
    assert (patients["size"] == 6.3).any() and len(filtered.outcome) == (~(patients["size"] > 6.3)).sum()


@pytest.mark.parametrize(
    ("file_name", "display_format", "stored_values"),
    [
        ("t.dta", "%tdDD/NN/CCYY", DAYS_SINCE_1960),
        ("t.dta", "%-td", DAYS_SINCE_1960),
        ("t.dta", "%tcDDmonCCYY_HH:MM", DAYS_SINCE_1960 * 86_400_000),
        ("t.dta", "%tm", (DATES.year - 1960) * 12.0 + DATES.month - 1),
        ("t.dta", "%tq", (DATES.year - 1960) * 4.0 + DATES.quarter - 1),
        ("t.dta", "%tw", (DATES.year - 1960) * 52.0 + (DATES.day_of_year - 1) // 7),
        ("t.sav", "MOYR8", (DAYS_SINCE_1960 + 137_775) * 86_400),
        ("t.xpt", "MONYY7.", DAYS_SINCE_1960),
    ],
)
@pytest.mark.slow
def test_date_display_formats_parse_as_dates(study_directory, patients, file_name, display_format, stored_values):
    write = {"t.dta": pyreadstat.write_dta, "t.sav": pyreadstat.write_sav, "t.xpt": pyreadstat.write_xport}[file_name]
    table = patients.assign(seen=np.where(np.arange(160) == 0, np.nan, stored_values))
    write(table, study_directory.path / file_name, variable_format={"seen": display_format})
    assert "'seen' seems to hold dates" in study_directory.get_error_message(None, data=file_name)
    cohort = study_directory.load_cohort(None, data=file_name, exclude="[seen]", exclude_rows="{seen: {below: 2015}}")
    assert len(cohort.outcome) == 160 - 23


@pytest.fixture
def sas_file(study_directory, patients, monkeypatch):
    """No free library writes .sas7bdat, so write a transport file and patch pyreadstat's reader to read it."""
    pyreadstat.write_xport(patients.assign(smoker=patients["smoker"].str[0]), study_directory.path / "t.sas7bdat")

    def read_sas7bdat(path, **options):
        frame, metadata = pyreadstat.read_xport(path, **options)
        metadata.variable_to_label = {"smoker": "$A6."}
        return frame, metadata

    monkeypatch.setattr(pyreadstat, "read_sas7bdat", read_sas7bdat)
    (study_directory.path / "formats.sas7bcat").write_bytes(b"not a catalog")


def test_sas_format_with_width_keeps_value_labels(study_directory, sas_file, assert_matches_clean, monkeypatch):
    catalog = SimpleNamespace(value_labels={"$A": {"n": "no", "y": "yes"}})
    monkeypatch.setattr(pyreadstat, "read_sas7bcat", lambda path: (None, catalog))
    assert_matches_clean(study_directory.load_cohort(None, data="t.sas7bdat"))


def test_unreadable_catalog_is_named_in_error(study_directory, sas_file):
    assert study_directory.get_error_message(None, data="t.sas7bdat").startswith("Cannot read formats.sas7bcat")
