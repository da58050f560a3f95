import numpy as np
import pytest

from riskbook.cli.check import check_study_feasibility
from riskbook.cli.init import draft_study_file
from riskbook.cohort.follow_up import Horizon
from riskbook.config.settings import Settings
from riskbook.config.study import load_study
from riskbook.errors import UserError

KEYS = {"time": "months", "horizon": 60, "event": "relapse", "competing": "died", "non_event": "[well, moved]"}


@pytest.fixture
def survival_table(patients, generator):
    status = generator.choice(["relapse", "died", "well", "moved"], len(patients), p=[0.5, 0.1, 0.3, 0.1])
    return patients.assign(y=status, months=generator.integers(1, 120, len(patients)))


def test_the_outcome_is_the_status_at_the_horizon(study_directory, survival_table):
    cohort = study_directory.load_cohort(survival_table, **KEYS)
    assert "months" not in cohort.predictors and cohort.class_names[1] == "y: relapse within 60 months"
    assert list(cohort.outcome) == list((survival_table["y"] == "relapse") & (survival_table["months"] <= 60))
    rows = cohort.follow_up.truncate_to_horizon()
    assert list(rows["censored"]) == list(survival_table["y"].isin(["well", "moved"]) & (survival_table["months"] < 60))
    assert list(rows["competing"]) == list((survival_table["y"] == "died") & (survival_table["months"] <= 60))


@pytest.mark.parametrize(
    ("cell", "keys", "expected"),
    [
        (-1, {}, "negative in 1 row (first in row 5)"),
        (None, {}, "blank in 1 row (first in row 5)"),
        ("2020-01-01", {}, "no number in 1 row"),
        ("<3", {}, "no number in 1 row"),
        (3, {"horizon": 1826}, "past everyone's follow-up"),
        (3, {"horizon": 118}, "still at risk"),
        (3, {"horizon": 0.5}, "Nobody had the event"),
        (3, {"horizon": None}, "time needs a horizon"),
        (3, {"time": None}, "needs a time"),
        (3, {"horizon": 0}, "greater than 0"),
        (3, {"competing": "[died, dead]"}, "never holds"),
        (3, {"competing": "[died, relapse]"}, "cover the same value"),
        (3, {"predictors": "[age, months]"}, "serves as time"),
        (3, {"derive": "{years: months / 12}"}, "derived from the outcome"),
        (3, {"prevalence": 0.1}, "cannot correct a time to event"),
    ],
)
def test_invalid_follow_up_raises(study_directory, survival_table, cell, keys, expected):
    survival_table = survival_table.astype({"months": object})
    survival_table.loc[3, "months"] = cell
    assert expected in study_directory.get_error_message(survival_table, **KEYS | keys)


def test_compendium_rejects_time_to_event(study_directory, survival_table):
    with pytest.raises(UserError, match=r"(?s)for yes/no outcomes.*book: model"):
        check_study_feasibility(
            study_directory.write_study(survival_table, **KEYS),
            study_directory.load_cohort(survival_table, **KEYS),
            Settings(),
        )


@pytest.mark.parametrize(
    ("heading", "is_a_time"),
    [
        *(
            (name, True)
            for name in ("time", "futime", "OS_MONTHS", "Follow-up (days)", "days_to_death", "survivalTime")
        ),
        *(
            (name, False)
            for name in ("smoke_years", "year", "protime", "prothrombin time", "days in hospital", "age_years")
        ),
    ],
)
def test_init_detects_time_column_and_requires_horizon(survival_table, tmp_path, heading, is_a_time):
    survival_table.rename(columns={"months": heading}).to_csv(tmp_path / "t.csv", index=False)
    draft_study_file(tmp_path / "t.csv", "y", None, "relapse")
    draft = (tmp_path / "study.yaml").read_text()
    assert (f"\ntime: {heading} " in draft, f"\n  - {heading} " in draft) == (is_a_time, not is_a_time)
    if is_a_time:
        with pytest.raises(UserError, match="needs a horizon"):
            load_study(tmp_path)


def test_horizons_are_compared_in_their_units():
    others = [Horizon(60, "months"), Horizon(1825, "days"), Horizon(5), Horizon(5, "months"), Horizon(3, "years")]
    assert np.array_equal([Horizon(5, "years").equals(other) for other in others], [1, 1, 1, 0, 0])


def test_second_undeclared_status_raises(study_directory, survival_table):
    survival_table["y"] = survival_table["y"].replace("moved", "RELAPSED")
    message = study_directory.get_error_message(survival_table, **KEYS | {"non_event": None})
    assert "'RELAPSED', 'well'" in message and message.endswith("non_event: [VALUE]")
    cohort = study_directory.load_cohort(
        survival_table, **KEYS | {"non_event": None, "recode": "{y: {relapse: [RELAPSED]}}"}
    )
    assert cohort.follow_up.event.sum() == survival_table["y"].isin(["relapse", "RELAPSED"]).sum()


@pytest.mark.parametrize(
    ("heading", "are_ones_longer", "is_ambiguous"),
    [("CNSR", False, True), ("is_censored", False, True), ("status", True, True), ("died", False, False)],
)
def test_a_status_that_may_mark_censoring_requires_event(
    study_directory, survival_table, heading, are_ones_longer, is_ambiguous
):
    table = survival_table.drop(columns="y").assign(**{heading: (survival_table.index % 2)})
    table["months"] += 40 * (table[heading] == are_ones_longer)
    keys = {"outcome": heading, "time": "months", "horizon": 70}
    assert study_directory.load_cohort(table, **keys, event=0).follow_up.event.sum() == 80
    draft_study_file(study_directory.path / "cohort.csv", heading, study_directory.path / "draft")
    assert ("\nevent: 1" in (study_directory.path / "draft" / "study.yaml").read_text()) != is_ambiguous
    if is_ambiguous:
        assert "may mark censoring" in study_directory.get_error_message(table, **keys)
    else:
        assert list(study_directory.load_cohort(table, **keys).follow_up.event) == list(table[heading] == 1)


def test_yes_no_censoring_indicator_requires_event(study_directory, survival_table):
    table = survival_table.drop(columns="y").assign(censored=["yes", "no"] * 80)
    assert "may mark censoring with yes" in study_directory.get_error_message(
        table, outcome="censored", time="months", horizon=70
    )
