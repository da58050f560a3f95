import numpy as np
import pytest


@pytest.mark.parametrize(
    ("no", "yes", "keys"),
    [
        (["2"], ["1"], {"event": 1}),
        (["no", "No "], ["yes", " YES"], {"event": "yes"}),
        (["0.0"], ["1.0", "1"], {}),
        (["FALSE"], ["True"], {}),
        (["-1"], ["1"], {}),
        (["No"], ["yes", "YES"], {}),
        (["N"], ["Y"], {}),
        (["1"], ["0"], {"event": 0}),
        (["0", "0.5"], ["1", "3"], {"event": "{at_least: 1}"}),
        (["NO", ">30"], ["<30", "died"], {"event": "[<30, died]", "non_event": "[NO, '>30']"}),
    ],
)
def test_outcome_codings_give_the_same_cohort(study_directory, patients, assert_matches_clean, no, yes, keys):
    coded = np.where(patients["y"], np.resize(yes, 160), np.resize(no, 160))
    assert_matches_clean(study_directory.load_cohort(patients.assign(y=coded), **keys))


@pytest.mark.parametrize("values", [[1, 2], ["alive", "dead"], [0, "yes"]])
def test_non_default_coding_requires_event(study_directory, patients, values):
    assert study_directory.get_error_message(patients.assign(y=values * 80)).endswith("event: VALUE")


def test_undeclared_outcome_value_raises(study_directory, patients):
    patients.loc[4, "y"] = 9
    message, cohort = study_directory.load_with_fix(patients, event=1)
    assert "holds '9' (first in row 6)" in message
    assert cohort.outcome[4] == 0
    assert "holds '9'" in study_directory.get_error_message(patients, event=1, non_event=0)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"event": "yes"}, "No row has the event"),
        ({"event": "[0, 1]"}, "Every row has the event"),
        ({"event": 1, "non_event": "[0, 1]"}, "both cover '1'"),
        ({"missing": "[0]"}, "has 1 value"),
        ({"outcome": "age"}, "at_least"),
    ],
)
def test_invalid_event_definitions_raise(study_directory, patients, keys, expected):
    assert expected in study_directory.get_error_message(patients, **keys)
