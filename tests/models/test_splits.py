from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from riskbook.cohort.simulate import simulate_cohort
from riskbook.config.settings import Settings
from riskbook.errors import UserError
from riskbook.models.sampling import make_splits

COHORT = simulate_cohort("alnm", 600)


@pytest.mark.parametrize(
    ("name", "sizes", "events"), [("lymphedema", (796, 266, 266), 46), ("alnm", (122, 41, 41), 23)]
)
def test_the_papers_split_sizes(name, sizes, events):
    splits = make_splits(simulate_cohort(name), Settings())
    assert tuple(splits["part"].value_counts()[["fitting", "calibration", "test"]]) == sizes
    assert splits.query("part == 'test'")["outcome"].sum() == events


@given(st.integers(0, 10_000))
def test_no_patient_straddles_a_part_or_a_fold(seed):
    patient = np.random.default_rng(seed).integers(300, size=600)
    splits = make_splits(replace(COHORT, patient=patient), Settings(seed=seed))
    assert (splits.groupby("patient")[["part", "fold"]].nunique() == 1).all(axis=None)
    assert (splits.groupby("fold")["outcome"].nunique() == 2).all()
    assert ((splits["fold"] == -1) == (splits["part"] == "test")).all()


def test_a_split_by_site_is_kept():
    held_out = np.arange(600) < 100
    assert ((make_splits(replace(COHORT, held_out=held_out), Settings())["part"] == "test") == held_out).all()


def test_too_few_events_are_refused_with_the_counts_and_a_fix_that_works():
    rare = replace(COHORT, outcome=(np.arange(600) < 20).astype(int))
    with pytest.raises(UserError, match=r"(?s)20 patients with the event and 580 without.*folds: 6"):
        make_splits(rare, Settings(folds=10))
    assert make_splits(rare, Settings(folds=6))["fold"].max() == 5
    with pytest.raises(UserError, match="too small"):
        make_splits(replace(COHORT, outcome=(np.arange(600) < 8).astype(int)), Settings())
