"""Synthetic follow-up data in the layouts that hospitals use."""

import numpy as np
import pandas as pd

DATE_COLUMNS = ["born", "surgery", "death", "last_seen"]
TIME_FROM_DATES = {"start": "surgery", "end": ["death", "last_seen"], "unit": "days"}


def simulate_registry(patient_count: int = 240, seed: int = 0) -> pd.DataFrame:
    """Return one row for each patient, with the follow-up both as `days` and as dates."""
    generator = np.random.default_rng(seed)
    age_days, nodes = generator.integers(14_000, 30_000, patient_count), generator.poisson(2, patient_count)
    event_days = np.ceil(generator.exponential(2500 * np.exp(-0.3 * (nodes - 2) - (age_days - 22_000) / 8000)))
    censoring_days = generator.integers(600, 3600, patient_count)
    days, died = np.minimum(event_days, censoring_days).astype(int), event_days <= censoring_days
    surgery = pd.Series(pd.Timestamp("2008-01-01") + pd.to_timedelta(generator.integers(1500, size=patient_count), "D"))
    end = surgery + pd.to_timedelta(days, "D")
    return pd.DataFrame(
        {
            "patient": [f"P{index:06}" for index in range(patient_count)],
            "age_days": age_days,
            "nodes": nodes,
            "sex": generator.choice(["F", "M"], patient_count),
            "born": surgery - pd.to_timedelta(age_days, "D"),
            "surgery": surgery,
            "death": end.where(died),
            "last_seen": end.mask(died),
            "days": days,
            "died": died.astype(int),
        }
    )


def format_dates(frame: pd.DataFrame, date_format: str) -> pd.DataFrame:
    """Return `frame` with its dates as text in `date_format`, or as spreadsheet serial numbers for "serial"."""
    return frame.assign(
        **{
            name: (column - pd.Timestamp("1899-12-30")).dt.days.astype("Int64")
            if date_format == "serial"
            else column.dt.strftime(date_format)
            for name, column in frame.select_dtypes("datetime").items()
        }
    )


def split_into_intervals(frame: pd.DataFrame, length: int = 700) -> pd.DataFrame:
    """Return start-stop rows from `start` to `stop`, in shuffled order, with `died` only on a patient's last."""
    rows = frame.loc[frame.index.repeat(np.ceil(frame["days"] / length).astype(int))]
    start = rows.groupby("patient").cumcount() * length
    rows = rows.assign(start=start, stop=np.minimum(start + length, rows["days"]))
    rows = rows.assign(died=rows["died"] * (rows["stop"] == rows["days"]))
    return rows.drop(columns=["days", *DATE_COLUMNS]).sample(frac=1, random_state=0).reset_index(drop=True)
