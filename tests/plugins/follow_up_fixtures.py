"""Simulated follow-up with delayed entry, sampling weights and competing events."""

import numpy as np
import pandas as pd

from riskbook.cohort.follow_up import FollowUp, Horizon
from riskbook.models.sampling import Sample

HORIZON = 5


def simulate_patients(patient_count, seed, entry=False, weights=False, competing=False, step=None):
    """Return the patients who are observed: `a`, `b`, `c`, `entry`, `time`, `status`, `weight` and the true `risk`.

    `status` is 0 if censored, 1 for the event and 2 for a competing event. `step` rounds times, which ties them.
    """
    generator = np.random.default_rng(seed)
    group = generator.integers(3, size=patient_count)
    table = pd.DataFrame({"a": generator.normal(size=patient_count), "b": (group == 1) * 1.0, "c": (group == 2) * 1.0})
    hazard, competing_hazard = 0.08 * np.exp(table.to_numpy() @ [0.7, 0.5, -0.3]), 0.07 * competing + 1e-12
    event_time, competing_time, duration = generator.exponential(size=(3, patient_count))
    start = generator.uniform(-1, 6, patient_count).clip(0) * entry
    times = np.array([start + duration / 0.1, event_time / hazard, competing_time / competing_hazard])
    table = table.assign(entry=start, time=times.min(axis=0), status=times.argmin(axis=0))
    if step:
        table[["entry", "time"]] = np.ceil(table[["entry", "time"]] / step) * step
    table["weight"] = np.where(weights & (table["status"] != 1), generator.integers(2, 4, patient_count), 1)
    table["risk"] = hazard / (hazard + competing_hazard) * -np.expm1(-HORIZON * (hazard + competing_hazard))
    is_sampled = generator.random(patient_count) < 1 / table["weight"]
    return table[is_sampled & (table["entry"] < table["time"])].reset_index(drop=True)


def make_rows(table):
    """Return the predictions table of the patients in `table`."""
    time, status, entry, weight = (table[name].to_numpy() for name in ("time", "status", "entry", "weight"))
    follow_up = FollowUp(time, status == 1, status == 2, Horizon(HORIZON), entry=entry)
    X = table[["a", "b", "c"]].reset_index(drop=True)
    sample = Sample(X, follow_up.outcome, np.arange(len(table)), follow_up.truncate_to_horizon(), weight * 1.0)
    return sample.to_predictions_frame().assign(risk=table["risk"].to_numpy(), threshold=0.3)
