import numpy as np
import pandas as pd
import pytest
from follow_up_tables import DATE_COLUMNS, format_dates, simulate_registry, split_into_intervals

from riskbook import load_cohort
from riskbook.checks import audit_cohort
from riskbook.cli.init import StudyDraft
from riskbook.config.study import read_study_keys
from riskbook.reporting import build_cohort_report

REGISTRY = simulate_registry(400)
DURATIONS = REGISTRY.drop(columns=DATE_COLUMNS)
PREDICTORS = {"age_days", "nodes", "sex"}


@pytest.fixture
def draft_keys(tmp_path):
    """Return a function that drafts a study for a table, and returns its keys and its questions."""

    def draft_study(table, outcome, event=None):
        table.to_csv(tmp_path / "a.csv", index=False)
        draft = StudyDraft(tmp_path / "a.csv", tmp_path, outcome, event, {})
        (tmp_path / "study.yaml").write_text(draft.render_yaml(), encoding="utf-8")
        return read_study_keys(tmp_path / "study.yaml"), " ".join(draft.action_items)

    return draft_study


@pytest.mark.parametrize(
    "time, entry, status, levels",
    [
        ("Beobachtungsdauer", "Eintritt", "Zustand", ["lebt", "verstorben"]),
        ("duración", "inicio", "estado", ["vivo", "fallecido"]),
        ("v7", "v8", "v9", [0, 1]),
    ],
)
def test_time_and_entry_are_found_by_their_values(draft_keys, generator, time, entry, status, levels):
    table = DURATIONS.assign(entry=(DURATIONS["days"] * generator.uniform(0, 0.5, 400)).astype(int))
    table["died"] = np.take(levels, table["died"])
    keys, questions = draft_keys(table.rename(columns={"days": time, "entry": entry, "died": status}), status)
    assert (keys["time"], keys["entry"], set(keys["predictors"])) == (time, entry, PREDICTORS)
    assert f"Is '{entry}' the time at which" in questions


@pytest.mark.parametrize("date_format", ["%d.%m.%Y", "serial"])
def test_dates_are_drafted_as_time(draft_keys, tmp_path, date_format):
    table = format_dates(REGISTRY.drop(columns=["days", "age_days"]), date_format)
    keys, _ = draft_keys(table.rename(columns=dict(zip(DATE_COLUMNS, ["dob", "b", "c", "d"], strict=True))), "died")
    assert (keys["time"], set(keys["predictors"])) == (
        {"start": "b", "end": ["c", "d"], "unit": "years"},
        {"nodes", "sex"},
    )
    np.testing.assert_allclose(load_cohort(tmp_path, horizon=5).follow_up.time * 365.25, REGISTRY["days"])


def test_sheet_of_the_same_patients_is_drafted_as_a_join(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as writer:
        DURATIONS[:120].drop(columns=["days", "died"]).to_excel(writer, sheet_name="baseline", index=False)
        DURATIONS[:120][["patient", "days", "died"]].to_excel(writer, sheet_name="survival", index=False)
        pd.DataFrame({"column": ["days"], "meaning": ["follow-up"]}).to_excel(writer, sheet_name="notes", index=False)
    (tmp_path / "study.yaml").write_text(StudyDraft(tmp_path / "a.xlsx", tmp_path, "died", None, {}).render_yaml())
    cohort = load_cohort(tmp_path, horizon=1000)
    assert (set(cohort.predictors), len(cohort.study.join), len(cohort.outcome)) == (PREDICTORS, 1, 120)


def test_ages_at_entry_and_exit_are_drafted_as_a_difference(draft_keys):
    table = DURATIONS.assign(a=DURATIONS["age_days"] / 365, b=(DURATIONS["age_days"] + DURATIONS["days"]) / 365)
    keys, _ = draft_keys(table.drop(columns=["days", "age_days"]).round(2), "died")
    assert (keys["derive"], set(keys["predictors"])) == ({keys["time"]: "b - a"}, {"a", "nodes", "sex"})


def test_start_stop_rows_are_drafted_as_intervals(draft_keys, tmp_path):
    keys, questions = draft_keys(split_into_intervals(REGISTRY), "died")
    assert (keys["repeats"], set(keys["predictors"])) == ("intervals", PREDICTORS) and "change over time" in questions
    assert sorted(load_cohort(tmp_path, horizon=1826).follow_up.time) == sorted(REGISTRY["days"])


@pytest.mark.parametrize("outcome, time, other", [("died", "v1", "v3"), ("v3", "v2", "died")])
def test_second_outcome_is_asked_about(draft_keys, generator, outcome, time, other):
    relapse_days = np.ceil(generator.exponential(3000, 400))
    table = DURATIONS.assign(v2=np.minimum(relapse_days, DURATIONS["days"]), v3=(relapse_days < DURATIONS["days"]) * 1)
    keys, questions = draft_keys(table.rename(columns={"days": "v1"}), outcome)
    assert (keys["time"], set(keys["predictors"])) == (time, PREDICTORS)
    assert f"Is '{other}' another outcome" in questions


def test_third_status_is_asked_about_and_named_in_the_methods(draft_keys, tmp_path):
    table = DURATIONS.assign(died=DURATIONS["died"].mask((DURATIONS.index % 4 == 0) & (DURATIONS["died"] == 1), 2))
    assert "Is any of '0', '2' a competing event" in draft_keys(table, "died", "1")[1]
    cohort = load_cohort(tmp_path, horizon=1826, competing=2, labels={"died": {"levels": {2: "Transplant"}}})
    text = build_cohort_report(cohort, audit_cohort(cohort.study, cohort)).text
    count = ((table["died"] == 2) & (table["days"] <= 1826)).sum()
    assert "Transplant was treated as a competing event." in text["outcome"]
    assert f"{count} had the competing event (Transplant)" in text["flow"][-1]


def test_check_warns_of_an_undeclared_entry():
    cohort = load_cohort(
        DURATIONS.assign(v1=DURATIONS["days"] * (DURATIONS.index % 5) // 6),
        id="patient",
        outcome="died",
        time="days",
        horizon=1826,
    )
    assert "entry: v1" in audit_cohort(cohort.study, cohort).terminal_warnings[-1]


def test_protective_measurements_are_not_taken_for_time(draft_keys, patients, generator):
    score, marker = generator.uniform(0, 100, 160).round(1), generator.lognormal(0, 1, 160).round(2)
    outcome = (generator.logistic(size=160) > (score - 50) / 20 + np.log(marker)) * 1
    assert "time" not in draft_keys(patients.assign(score=score, marker=marker, y=outcome), "y")[0]
