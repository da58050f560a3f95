"""Map a model's base risk to a calibrated risk, a decision threshold and a prediction set."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict

from riskbook.metrics.calibration import IsotonicCalibrator, LogisticCalibrator
from riskbook.metrics.conformal import compute_mondrian_cutoffs, compute_prediction_sets, sample_one_row_per_patient
from riskbook.metrics.predictions import SET_COLUMNS
from riskbook.metrics.scores import find_best_threshold


@dataclass(frozen=True)
class HeldOutRisks:
    """A model's out-of-sample risks. `seed` selects one row of each patient."""

    outcome: np.ndarray
    risk: np.ndarray
    patient: np.ndarray
    seed: int

    def sample_one_row_per_patient(self) -> Self:
        rows = sample_one_row_per_patient(self.patient, self.seed)
        return replace(self, outcome=self.outcome[rows], risk=self.risk[rows], patient=self.patient[rows])


class DecisionRule(BaseModel):
    """A `fixed` threshold was not chosen from the data. The conformal `cutoffs` are for uncalibrated risks."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    calibrator: LogisticCalibrator | IsotonicCalibrator | None = None
    threshold: float | None  # without one, there are no decisions
    fixed: bool = True
    alpha: float | None = None
    cutoffs: tuple[float, float] | None = None  # without them, there are no sets

    @classmethod
    def fit(cls, scored: HeldOutRisks, alpha: float, threshold: float | None = None, calibrator: Any = None) -> Self:
        """Fit the conformal cutoffs for error rate `alpha`. If `threshold` is None, use the one that maximises F1."""
        patients, risk = scored.sample_one_row_per_patient(), calibrator(scored.risk) if calibrator else scored.risk
        # No nonconformity score exceeds 1, so that replaces an infinite cutoff.
        first, second = np.minimum(compute_mondrian_cutoffs(patients.outcome, patients.risk, alpha), 1)
        return cls(
            calibrator=calibrator,
            threshold=threshold or find_best_threshold(scored.outcome, risk),
            fixed=bool(threshold),
            alpha=alpha,
            cutoffs=(first, second),
        )

    def calibrate_risk(self, base_risk: np.ndarray) -> np.ndarray:
        return self.calibrator(base_risk) if self.calibrator else base_risk

    def predict_sets(self, base_risk: np.ndarray) -> np.ndarray:
        return compute_prediction_sets(base_risk, np.array(self.cutoffs))

    def apply(self, base_risk: np.ndarray) -> pd.DataFrame:
        """Return each row's `base_risk`, `risk`, `threshold` and any prediction set."""
        columns = {
            "base_risk": base_risk,
            "risk": self.calibrate_risk(base_risk),
            "threshold": np.nan if self.threshold is None else self.threshold,
        }
        sets = dict(zip(SET_COLUMNS, self.predict_sets(base_risk).T, strict=True)) if self.cutoffs else {}
        return pd.DataFrame(columns | sets)
