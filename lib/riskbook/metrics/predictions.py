"""The one type of predictions that every metric reads."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from riskbook.errors import InvalidValueError

RISK_AT = "risk_at_"  # the prefix of a column of risks at a further horizon
SET_COLUMNS = ["holds_non_event", "holds_event"]
FOLLOW_UP_COLUMNS = ["time", "censored", "competing", "stratum", "entry"]


def normalize_weights(weight: np.ndarray) -> np.ndarray:
    """Return `weight` scaled to a mean of 1. Equal weights become exactly 1."""
    if not weight.any():
        return weight
    relative = weight / weight.max()
    return relative / relative.mean()


def get_risk_column(horizon: float) -> str:
    """Return the name of the column that holds the risks at a further `horizon`."""
    return f"{RISK_AT}{horizon:.10g}"


def list_further_horizons(columns: Iterable[str]) -> list[float]:
    return [float(name.removeprefix(RISK_AT)) for name in columns if name.startswith(RISK_AT)]


@dataclass(frozen=True, eq=False)
class Predictions:
    """Outcomes and predicted risks, with the study design that selects each metric's estimator.

    Every field has one value a row. A field is None if the design does not have it.
    """

    outcome: np.ndarray  # 1 for the event (by the horizon), otherwise 0
    risk: np.ndarray  # NaN if no model has scored the row
    patient: np.ndarray  # the unit of resampling
    threshold: np.ndarray  # NaN if no decision is made
    weight: np.ndarray | None = None  # inverse probability that the outcome is observed: sampling, entry and censoring
    sampling_weight: np.ndarray | None = None  # the study's `weights`, on any scale
    follow_up: pd.DataFrame | None = None  # `FOLLOW_UP_COLUMNS`, truncated at the horizon
    centre: np.ndarray | None = None  # only if each centre was scored by a different model
    sets: np.ndarray | None = None  # conformal prediction sets, in the order of `SET_COLUMNS`

    def __post_init__(self) -> None:
        for name, values in vars(self).items():
            if values is not None and len(values) != len(self.outcome):
                raise InvalidValueError(f"`{name}` has {len(values):,} values and `outcome` has {len(self.outcome):,}.")
        if (is_invalid := (self.outcome != 0) & (self.outcome != 1)).any():
            raise InvalidValueError(
                f"`outcome` must be 0 or 1, and it contains {self.outcome[is_invalid].tolist()[0]!r}."
            )
        if (is_invalid := (self.risk < -1e-9) | (self.risk > 1 + 1e-9)).any():
            raise InvalidValueError(f"`risk` must be between 0 and 1, and it contains {self.risk[is_invalid][0]:g}.")
        if self.weight is not None and not (self.weight >= 0).all():
            raise InvalidValueError("`weight` must not be negative or missing.")
        if (
            self.sampling_weight is not None
            and not ((self.sampling_weight > 0) & (self.sampling_weight < np.inf)).all()
        ):
            raise InvalidValueError(
                "Sampling weights must be positive and finite.", "Drop the rows with other weights."
            )
        if self.follow_up is not None and not {"time", "censored"} <= set(self.follow_up):
            raise InvalidValueError(f"Follow-up needs `time` and `censored`, and it has only {list(self.follow_up)}.")

    @property
    def sample_weight(self) -> np.ndarray:
        """The number of patients in the population that each row represents."""
        return self._get_relative_sampling_weight() if self.weight is None else self.weight

    def _get_relative_sampling_weight(self) -> np.ndarray:
        return normalize_weights(np.ones(len(self.outcome)) if self.sampling_weight is None else self.sampling_weight)

    @property
    def case_mix_weight(self) -> np.ndarray:
        """The weight of each row in the population's distribution of `risk`.

        A censored row counts, since its risk is known. Patients who survive to a delayed entry are selected by their
        outcome, so under delayed entry only the weighted known outcomes represent the population at time 0.
        """
        if self.is_censored and not self.has_delayed_entry:
            return self._get_relative_sampling_weight()
        return self.sample_weight

    @property
    def entry(self) -> np.ndarray | None:
        """The time from which each row is at risk."""
        return self.follow_up["entry"].to_numpy() if self.follow_up is not None and "entry" in self.follow_up else None

    @property
    def has_delayed_entry(self) -> bool:
        return self.entry is not None and bool((self.entry > 0).any())

    @property
    def has_sampling_weights(self) -> bool:
        """Whether the rows were sampled with unequal probabilities."""
        return self.sampling_weight is not None and bool((self.sampling_weight != self.sampling_weight[:1]).any())

    @property
    def has_weighted_case_mix(self) -> bool:
        """Whether sampling weights or delayed entry make the rows' case mix differ from the population's."""
        return self.has_sampling_weights or self.has_delayed_entry

    @property
    def is_censored(self) -> bool:
        """Whether the outcome is a time to event, so that estimators must allow for censoring."""
        return self.follow_up is not None


def as_predictions(rows: pd.DataFrame | Predictions) -> Predictions:
    """Validate a table whose columns are named as the fields of `Predictions`. No other function infers the design."""
    if isinstance(rows, Predictions):
        return rows

    def get_values(name: str, default: np.ndarray) -> np.ndarray:
        return rows[name].to_numpy() if name in rows else default

    missing, follow_up_columns = np.full(len(rows), np.nan), [name for name in FOLLOW_UP_COLUMNS if name in rows]
    return Predictions(
        outcome=rows["outcome"].to_numpy(),
        risk=get_values("risk", missing),
        patient=get_values("patient", np.arange(len(rows))),
        threshold=get_values("threshold", missing),
        follow_up=rows[follow_up_columns] if follow_up_columns else None,
        sets=rows[SET_COLUMNS].to_numpy() if rows.columns.isin(SET_COLUMNS).any() else None,
        **{name: rows[name].to_numpy() for name in ("weight", "sampling_weight", "centre") if name in rows},
    )
