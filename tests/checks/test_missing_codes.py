import numpy as np
import pandas as pd
import pytest

from riskbook.checks.missing_codes import find_definite_codes, find_labelled_codes, find_outliers, find_suspected_codes


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([*range(30, 80), 999, 999], {"999": 2}),
        ([0, 1, 2, 9], {"9": 1}),
        ([*range(40), -1, 99], {"-1": 1, "99": 1}),
        ([*range(10, 3000, 7), *[999] * 20], {"999": 20}),
        ([*range(60, 101)], {}),
        ([*range(10)], {}),
        ([-1, 0, 1], {}),
    ],
)
def test_suspected_codes_are_detected(values, expected):
    assert find_suspected_codes(pd.Series(values, dtype=float)) == expected


def test_skewed_tails_are_rarely_flagged_as_codes(generator):
    columns = [generator.lognormal(generator.uniform(0, 4), generator.uniform(0.3, 1.2), 300) for _ in range(1000)]
    assert sum(bool(find_definite_codes(pd.Series(column.round()))) for column in columns) <= 2


def test_code_raises_unless_declared_missing_or_trusted(study_directory, patients):
    patients.loc[:9, "size"] = 999
    message, cohort = study_directory.load_with_fix(patients)
    assert "'size' is 999 in 10 rows" in message and cohort.predictors["size"].max() < 10
    assert study_directory.load_cohort(patients, trusted="[size]").predictors["size"].max() == 999
    assert "'size' is 999" in study_directory.get_error_message(
        patients, derive="{root: sqrt(size)}", predictors="[root]"
    )


@pytest.mark.parametrize(
    ("values", "labels", "expected"),
    [
        ([*range(5), 8], {"8": "Unbekannt"}, ["8"]),
        ([*range(70)], {"66": "Nicht gefragt"}, ["66"]),
        ([*range(5), 8], {"0": "fully active", "8": "?"}, ["8"]),
        ([*range(11), 12], {"0": "none", "5": "moderate", "10": "worst", "12": "asleep"}, ["12"]),
        ([*range(10)], {"0": "none", "9": "don't know"}, ["9"]),
        ([*range(7)], {"0": "not at all", "10": "worst"}, []),
        ([*range(40)], {"0": "never smoked", "999": "refused"}, []),
        ([*range(18, 91)], {"90": "90 or older"}, []),
    ],
)
def test_labelled_value_is_a_code_unless_it_bounds_a_scale(values, labels, expected):
    assert list(find_labelled_codes(pd.Series(values, dtype=float), labels)) == expected


@pytest.mark.parametrize(
    ("inliers", "outliers"),
    [(range(35, 88), [300] * 5), (range(150, 195), [1.7, 1700]), ([2, 3, 4, 5], [55]), ([0, 1], [11]), ([0, 1], [])],
)
def test_outliers_are_detected(inliers, outliers):
    assert find_outliers(pd.Series([*np.resize(inliers, 120), *outliers], dtype=float)) == sorted(set(outliers))


def test_normal_sample_has_no_outliers(generator):
    assert not any(find_outliers(pd.Series(generator.normal(size=100))) for _ in range(300))
