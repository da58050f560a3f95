import pickle

import numpy as np
import pandas as pd
import pytest

from riskbook import load_cohort
from riskbook.config.study import Study, load_study
from riskbook.errors import UserError

KEYS = {"outcome": "died", "event": 1, "time": "years", "horizon": [2, 5], "entry": "enrolled", "weights": "weight"}


@pytest.fixture
def frame(generator):
    years = generator.uniform(0.5, 8, 200).round(2)
    return pd.DataFrame(
        {
            "age": generator.normal(60, 10, 200).round(1),
            "years": years,
            "enrolled": (years * generator.uniform(0, 0.5, 200)).round(2),
            "weight": generator.choice([1.0, 4.5], 200),
            "died": generator.integers(2, size=200),
            "site": np.where((years < 4) & (np.arange(200) % 2 == 0), "A", "B"),
        }
    )


def test_entry_and_weights_are_read_and_are_not_predictors(frame):
    cohort = load_cohort(frame, **KEYS)
    assert list(cohort.predictors) == ["age", "site"]
    assert cohort.weights.tolist() == frame["weight"].tolist()
    assert cohort.follow_up[np.arange(5)].truncate_to_horizon()["entry"].tolist() == frame["enrolled"][:5].tolist()
    assert cohort.follow_up.count_at_risk(2) == ((frame["enrolled"] < 2) & (frame["years"] >= 2)).sum()


def test_at_horizon_equals_loading_with_that_horizon(frame):
    cohort = load_cohort(frame, **KEYS, centre="site")
    later, expected = cohort.at_horizon(5), load_cohort(frame, **KEYS | {"horizon": [5, 2]}, centre="site")
    assert cohort.follow_up.is_evaluable.all() and not later.follow_up.is_evaluable.all()
    assert (later.class_names, later.study.horizons) == (expected.class_names, [5, 2])
    assert later.outcome.tolist() == expected.outcome.tolist()
    pd.testing.assert_frame_equal(later.follow_up.truncate_to_horizon(), expected.follow_up.truncate_to_horizon())


def test_horizons_survive_serialization(frame):
    study = load_cohort(frame, **KEYS).study
    restored = Study(**study.model_dump(mode="json", exclude_defaults=True))
    assert (restored.horizon, restored.horizons) == (2, [2, 5])


def test_study_pickled_without_newer_keys_opens(frame):
    study = load_cohort(frame, outcome="died", predictors=["age"]).study
    for name in ("entry", "weights", "secondary_horizons"):
        del study.__dict__[name]
    restored = pickle.loads(pickle.dumps(study))
    assert (restored.design_columns, restored.horizons, restored.secondary_horizons) == ([], [], [])


@pytest.mark.parametrize(
    "cells, keys, message",
    [
        ({"enrolled": 9}, {}, r"at or after the exit 'years' in 1 row \(first in row 4\)"),
        ({"enrolled": 0.1, "years": 0.1}, {}, "at or after the exit"),
        ({"enrolled": -1}, {}, "negative in 1 row"),
        ({"weight": 0}, {}, r"not a positive number in 1 row \(first in row 4\)"),
        ({"weight": np.nan}, {}, "needs a sampling weight"),
        ({}, {"horizon": [2, 7.95]}, "still at risk"),
        ({}, {"horizon": [2, 2]}, "different positive numbers"),
        ({}, {"predictors": ["age", "weight"]}, "serves as weights"),
        ({}, {"time": None, "horizon": None}, "entry needs a time"),
        ({}, {"time": None, "horizon": None, "entry": None, "prevalence": 0.1}, "weights and prevalence"),
    ],
)
def test_invalid_design_raises(frame, cells, keys, message):
    for name, value in cells.items():
        frame.loc[3, name] = value
    with pytest.raises(UserError, match=message):
        load_cohort(frame, **KEYS | keys)


def test_exhausted_risk_set_raises(frame):
    frame["enrolled"] = frame["enrolled"].clip(lower=0.2)
    frame.loc[0, ["enrolled", "years", "died"]] = 0, 0.1, 1
    with pytest.raises(UserError, match="estimated survival is 0"):
        load_cohort(frame, **KEYS)


def test_compendium_rejects_weights(tmp_path):
    (tmp_path / "study.yaml").write_text("{data: a.csv, outcome: y, predictors: all, weights: w}")
    assert load_study(tmp_path, "model").weights == "w"
    with pytest.raises(UserError, match="book: model"):
        load_study(tmp_path)
