"""Fit a book's models on a simulated cohort, and evaluate the same models on a large test population."""

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from riskbook import EquationModel, RiskModel
from riskbook.cohort.simulate import simulate_cohort
from riskbook.compute.store import FitStore
from riskbook.metrics.decision_rule import DecisionRule
from riskbook.metrics.predictions import SET_COLUMNS
from riskbook.model_selection.cross_validation import CachedEstimator, make_fold_splits
from riskbook.models.baseline import create_plain_logistic
from riskbook.models.sampling import Sample

ALPHA, FOLD_COUNT, POPULATION_SIZE = 0.1, 5, 6000
MODELS = {"stack": RiskModel(n_jobs=1), "equation": EquationModel()}
WEAK_SIGNAL_SCALE = 0.3  # scales the true log odds, which gives an AUC near 0.62


def simulate_sample(patient_count: int, signal: str, seed: int) -> tuple[Sample, np.ndarray]:
    """Return a simulated sample and its true risks."""
    cohort = simulate_cohort("lymphedema", patient_count, seed)
    if signal == "strong":
        return Sample.from_cohort(cohort), cohort.true_risk
    risk = expit(-1.6 + WEAK_SIGNAL_SCALE * (logit(cohort.true_risk) + 2.2))
    outcome = (np.random.default_rng(seed).random(patient_count) < risk).astype(int)
    return Sample(cohort.predictors, outcome, cohort.patient), risk


def simulate_trial(patient_count: int, signal: str, seed: int, model: str) -> dict[str, pd.DataFrame]:
    """Return the predictions of nested cross-validation (`nested`) and of one held-out fold (`held_out`).

    Each has a `_truth` table of predictions for the population, from the model fitted on the whole cohort and on that
    fold's training rows respectively.
    """
    (sample, _), (population, _) = (
        simulate_sample(patient_count, signal, seed),
        simulate_sample(POPULATION_SIZE, signal, seed + 10**6),
    )

    def fit_and_predict(training: Sample, *groups: Sample) -> list[pd.DataFrame]:
        fitted_model = CachedEstimator(MODELS[model], FitStore()).fit(training)
        baseline = create_plain_logistic().fit(training.X, training.y)
        tables = []
        for group in groups:
            rows = group.to_predictions_frame().assign(
                risk=fitted_model.predict_risk(group.X), threshold=np.nan, age=group.X["age"].array
            )
            if model == "stack":
                rows[SET_COLUMNS] = DecisionRule.fit(fitted_model.out_of_fold_, ALPHA).predict_sets(
                    rows["risk"].to_numpy()
                )
            tables.append(rows.assign(plain=baseline.predict_proba(group.X)[:, 1], rate=training.y.mean()))
        return tables

    (training, test), *other_splits = make_fold_splits(sample, FOLD_COUNT, 42)
    held_out, held_out_truth = fit_and_predict(sample[training], sample[test], population)
    folds = [held_out, *(fit_and_predict(sample[training], sample[test])[0] for training, test in other_splits)]
    nested = pd.concat([rows.assign(fold=fold_index) for fold_index, rows in enumerate(folds)], ignore_index=True)
    [truth] = fit_and_predict(sample, population)
    return {"nested": nested, "nested_truth": truth, "held_out": held_out, "held_out_truth": held_out_truth}
