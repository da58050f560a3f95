import numpy as np
import pandas as pd
import pytest

RNG = np.random.default_rng(0)
DAYS = pd.date_range("2019-03-01", periods=160, freq="3D")
IDENTIFYING = [
    *(("seen", DAYS.strftime(form)) for form in ("%Y-%m-%d", "%d/%m/%y", "%d-%b-%Y", "%B %d, %Y", "%Y%m%d")),
    ("opd", RNG.integers(43_000, 45_000, 160)),
    ("who", [f"Name {chr(65 + n % 26)}{chr(97 + n // 26)}" for n in range(160)]),
    ("note", [f"rang about {chr(97 + n)}" if n < 12 else "" for n in range(160)]),
    ("Surname", ["Aa", "Bb", "Cc", "Dd"] * 40),
    ("MRN", RNG.integers(100, 900, 160)),
    ("protokol", RNG.integers(10**7, 10**8, 160)),
    ("", RNG.permutation(160)),
    ("comments", [f"rang the daughter at home, {chr(97 + n)}" if n < 4 else "none" for n in range(160)]),
    ("remark", [f"see {chr(97 + n) * 3}" if n < 12 else ["no", "nil"][n % 2] for n in range(160)]),
    ("relapse", np.where(np.arange(160) < 3, DAYS.strftime("%d.%m.%Y"), "no")),
    ("relapse", np.where(np.arange(160) < 30, RNG.integers(43_000, 45_000, 160), 0)),
]
NON_IDENTIFYING = [
    ("platelets", RNG.integers(150, 4500, 160) * 1000),
    ("ANC", RNG.integers(700, 20_000, 160)),
    ("Number of nodes", RNG.integers(0, 60, 160)),
    ("admission_type_id", RNG.integers(1, 8, 160)),
    ("year", RNG.integers(1995, 2024, 160)),
    ("deprivation", [f"decile {n % 10}" for n in range(160)]),
    ("marker", RNG.random(160)),
    ("PT", RNG.normal(12, 1, 160).round(1)),
    ("pt", RNG.normal(90, 12, 160).round()),
    ("histology", ["Mucinous carcinoma", "Tubular carcinoma", "Invasive papillary carcinoma"] + ["IDC"] * 157),
]


@pytest.mark.parametrize(("name", "values"), IDENTIFYING)
@pytest.mark.slow
def test_identifiers_raise_without_quoting_values(study_directory, patients, assert_matches_clean, name, values):
    message, cohort = study_directory.load_with_fix(patients.assign(**{name: values}))
    assert f"'{name or 'column_7'}' seems to hold" in message
    assert not any(str(value) in message for value in values if len(str(value)) > 1 and value not in ("no", "none"))
    assert_matches_clean(cohort)


@pytest.mark.parametrize(("name", "values"), NON_IDENTIFYING)
def test_measurements_are_not_flagged(study_directory, patients, name, values):
    assert name in study_directory.load_cohort(patients.assign(**{name: values})).predictors


def test_identifier_subgroup_raises_and_trusted_overrides(study_directory, patients):
    table = patients.assign(rank=range(160))
    assert study_directory.load_with_fix(table, predictors="[age]", subgroups="[rank]")[1].subgroups.shape == (160, 0)
    assert "rank" in study_directory.load_cohort(table, trusted="[rank]").predictors


def test_repeated_measurement_is_not_flagged_as_record_number(study_directory, patients):
    visits = patients.assign(patient=np.arange(160) // 4, sbp=RNG.permutation(np.arange(160) // 4) + 110)
    assert "sbp" in study_directory.load_cohort(visits, repeats="all").predictors
