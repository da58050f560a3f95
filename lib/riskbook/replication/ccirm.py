"""CCIRM's calibration and conformal sets, ours and as published, on one split or many."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from riskbook.metrics import conformal
from riskbook.metrics.calibration import Calibrator, choose_calibrator, fit_isotonic, fit_sigmoid
from riskbook.metrics.decision_rule import DecisionRule, HeldOutRisks
from riskbook.metrics.intervals import Bootstrap, compute_mean_intervals
from riskbook.metrics.scores import compute_auc, compute_log_losses, compute_mean_metrics
from riskbook.models.sampling import assign_folds

CCIRM_THRESHOLD = 0.5
CALIBRATOR_FOLDS = 5


def choose_calibrator_as_published(calibration: HeldOutRisks) -> tuple[str, Calibrator]:
    """Return the calibrator with the lower log loss on its own training rows."""
    outcome, risk = calibration.outcome, calibration.risk
    fitted: dict[str, Calibrator] = {
        "sigmoid": fit_sigmoid(outcome, risk),
        "isotonic": fit_isotonic(outcome, risk, bounded=False),
    }
    return min(fitted.items(), key=lambda item: compute_log_losses(outcome, item[1](risk)).mean())


@dataclass(frozen=True)
class ConformalCalibrator:
    """Maps a base model's risks to calibrated risks and prediction sets.

    By default the calibration `method` is selected by cross-validation, and the sets use conformal cutoffs of the
    uncalibrated risks. With `as_published`, it is selected by training log loss, and the sets use empirical quantiles of
    the calibrated risks, which have no coverage guarantee.
    """

    calibration: HeldOutRisks
    method: str
    calibrate_risk: Calibrator
    as_published: bool = False

    @classmethod
    def fit(cls, calibration: HeldOutRisks, as_published: bool = False) -> Self:
        if as_published:
            return cls(calibration, *choose_calibrator_as_published(calibration), as_published=True)
        fold = assign_folds(calibration.outcome, calibration.patient, CALIBRATOR_FOLDS, calibration.seed)
        return cls(calibration, *choose_calibrator(calibration.outcome, calibration.risk, fold))

    def fit_rule(self, alpha: float, threshold: float = CCIRM_THRESHOLD) -> DecisionRule:
        """Return the calibrator, `threshold` and the conformal cutoffs for `alpha`, as a rule that can be stored."""
        return DecisionRule.fit(self.calibration, alpha, threshold, self.calibrate_risk)

    def predict_sets(self, base_risk: np.ndarray, alpha: float) -> np.ndarray:
        """Return each row's prediction set, as flags for the non-event and the event."""
        if not self.as_published:
            return self.fit_rule(alpha).predict_sets(base_risk)
        scores = conformal.compute_nonconformity(self.calibrate_risk(self.calibration.risk))
        cutoffs = [np.quantile(scores[self.calibration.outcome == label, label], 1 - alpha) for label in (0, 1)]
        return conformal.compute_prediction_sets(self.calibrate_risk(base_risk), np.array(cutoffs))

    def predict_set_names(self, base_risk: np.ndarray, alpha: float) -> np.ndarray:
        """Return each row's prediction set as "event", "non-event", "uncertain" or "empty"."""
        return conformal.get_set_names(self.predict_sets(base_risk, alpha))

    def compute_coverage(self, test: HeldOutRisks, alpha: float, bootstrap: Bootstrap) -> pd.DataFrame:
        """Return the sets' coverage and efficiency, with intervals. `test` must have one row for each patient."""
        return conformal.compute_coverage_intervals(test.outcome, self.predict_sets(test.risk, alpha), bootstrap)

    def count_patients(self, label: int) -> int:
        """Return the number of calibration patients in the class `label`."""
        return int((self.calibration.sample_one_row_per_patient().outcome == label).sum())

    def compute_coverage_distributions(self, test: HeldOutRisks, alpha: float) -> dict[str, pd.Series]:
        """Return the exact distribution of valid sets' observed coverage, for each class that occurs in `test`."""
        return {
            metric: conformal.compute_coverage_distribution(self.count_patients(label), test_count, alpha)
            for metric, (label, _) in conformal.CLASSES.items()
            if (test_count := int((test.outcome == label).sum()))
        }


def compute_split_metrics(
    splits: Iterable[tuple[HeldOutRisks, HeldOutRisks]], alphas: Sequence[float], threshold: float = CCIRM_THRESHOLD
) -> pd.DataFrame:
    """Return the test metrics of the calibrated risks and the sets, with a row for each split, recipe and alpha."""
    records = []
    for repeat, (calibration, test) in enumerate(splits):
        patients = test.sample_one_row_per_patient()
        for recipe in ("ours", "published"):
            calibrator = ConformalCalibrator.fit(calibration, as_published=recipe == "published")
            risk = calibrator.calibrate_risk(test.risk)
            scores = compute_mean_metrics(test.outcome, risk, risk >= threshold)
            risk_metrics = {metric: scores[metric] for metric in ("accuracy", "brier", "log_loss")} | {
                "auc": compute_auc(test.outcome, risk),
                "isotonic_chosen": np.array(calibrator.method == "isotonic"),
                "certain_risks": np.isin(risk, [0, 1]).mean(),
            }
            for alpha in alphas:
                set_metrics = conformal.summarize_sets(patients.outcome, calibrator.predict_sets(patients.risk, alpha))
                metrics = {name: float(value) for name, value in (risk_metrics | set_metrics).items()}
                records.append({"repeat": repeat, "recipe": recipe, "alpha": alpha} | metrics)
    return pd.DataFrame(records)


@dataclass(frozen=True)
class RepeatedSplits:
    """The `metrics` from `compute_split_metrics`. In `subsampled_count` splits, the fitting rows were subsampled."""

    metrics: pd.DataFrame
    subsampled_count: int = 0

    def __len__(self) -> int:
        return self.metrics["repeat"].nunique()

    def get_metrics(self, alpha: float) -> dict[str, pd.DataFrame]:
        """Return each recipe's metrics at `alpha`, with a row for each split."""
        groups = self.metrics[self.metrics["alpha"] == alpha].groupby("recipe")
        return {str(recipe): rows.drop(columns=["repeat", "recipe", "alpha"]) for recipe, rows in groups}

    def compute_means(self, alpha: float) -> dict[str, pd.DataFrame]:
        """Return each recipe's mean metrics at `alpha`, with t intervals for the Monte Carlo error."""
        unbounded = ["log_loss", "set_size"]
        return {
            recipe: pd.concat(
                [compute_mean_intervals(rows.drop(columns=unbounded)), compute_mean_intervals(rows[unbounded], False)]
            )
            for recipe, rows in self.get_metrics(alpha).items()
        }
