import pandas as pd
import pytest
from follow_up_tables import simulate_registry, split_into_intervals

from riskbook import load_cohort
from riskbook.errors import UserError

KEYS = {"outcome": "died", "event": 1, "id": "patient", "predictors": ["nodes", "sex"], "time": "stop", "horizon": 1826}
COLLAPSED = KEYS | {"repeats": "intervals", "order_by": "start"}
REGISTRY = simulate_registry()
INTERVALS = split_into_intervals(REGISTRY)


def assert_equals_registry(cohort):
    actual = cohort.predictors.assign(days=cohort.follow_up.time, died=cohort.follow_up.event).set_axis(cohort.ids)
    columns = ["nodes", "days", "died"]
    assert actual.sort_index()[columns].to_numpy(float).tolist() == REGISTRY[columns].to_numpy(float).tolist()


@pytest.mark.parametrize("repeats", [None, "all", "first", "last", "merge"])
def test_error_has_the_keys_that_give_baseline_predictors(repeats):
    table = INTERVALS.assign(nodes=INTERVALS["nodes"] + INTERVALS["start"] // 700)
    with pytest.raises(UserError, match=r"start-stop intervals.*change over time \('nodes'\)") as error:
        load_cohort(table, **KEYS, repeats=repeats, order_by="stop")
    assert_equals_registry(load_cohort(table, **KEYS | error.value.fixes[-1].keys))


def test_last_row_is_accepted_if_nothing_changes():
    assert_equals_registry(load_cohort(INTERVALS, **KEYS, repeats="last", order_by="stop"))


def test_follow_up_ends_at_the_first_event():
    events = INTERVALS[INTERVALS["died"] == 1]
    later = events.assign(start=events["stop"], stop=events["stop"] + 50, died=0)
    assert_equals_registry(load_cohort(pd.concat([INTERVALS, later]), **COLLAPSED))


def test_intervals_may_be_dates():
    origin = INTERVALS["patient"].map(REGISTRY.set_index("patient")["surgery"])
    table = INTERVALS.assign(**{name: origin + pd.to_timedelta(INTERVALS[name], "D") for name in ("start", "stop")})
    keys = KEYS | {"time": {"start": "start", "end": "stop", "unit": "days"}}
    with pytest.raises(UserError, match="start-stop") as error:
        load_cohort(table, **keys, repeats="all")
    assert_equals_registry(load_cohort(table, **keys | error.value.fixes[-1].keys))


def test_late_first_interval_needs_entry():
    table = INTERVALS.assign(start=INTERVALS["start"].mask(INTERVALS["stop"] == 700, 100))
    with pytest.raises(UserError, match="entry: start"):
        load_cohort(table, **COLLAPSED)
    assert (load_cohort(table, **COLLAPSED, entry="start").follow_up.entry == 100).sum() == (
        REGISTRY["days"] >= 700
    ).sum()


def test_gap_raises_until_its_patient_is_excluded():
    table, row = INTERVALS.copy(), INTERVALS.index[INTERVALS["stop"] == 1400][0]
    table.loc[row, "start"] = 900
    with pytest.raises(UserError, match=rf"previous interval in 1 row \(first in row {row + 1}\)"):
        load_cohort(table, **COLLAPSED)
    assert len(load_cohort(table, **COLLAPSED, exclude_rows={"patient": table["patient"][row]}).outcome) == 239


def test_repeated_rows_that_are_not_intervals_are_kept():
    table = REGISTRY.assign(patient=REGISTRY["patient"].str[:-1] + (REGISTRY.index % 5).astype(str))
    assert len(load_cohort(table, **KEYS | {"time": "days"}, repeats="all").outcome) == 240
