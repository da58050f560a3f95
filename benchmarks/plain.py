"""The baseline: one pipeline's row of the grid, in efficient plain scikit-learn.

The pipeline is fitted once per fold with riskbook's own steps, so the baseline also benefits from its faster
MissForest. Each candidate on each fold is then one single-threaded fit of the library's own estimator, parallelized
with joblib. It predicts the fold's training and validation rows, as the published protocol requires.
"""

import time
import warnings
from importlib import import_module

import lightgbm
import numpy as np
from imblearn.pipeline import Pipeline
from joblib import Parallel, delayed
from sklearn.calibration import CalibratedClassifierCV

from riskbook.config.settings import BOOSTERS, Settings
from riskbook.models.estimators import Candidate
from riskbook.models.svm import PLATT_FOLDS
from riskbook.replication.balancing import NotEvaluableError
from riskbook.replication.boosters import EARLY_STOPPING_ROUNDS
from riskbook.replication.design import Design
from riskbook.replication.families import FAMILIES, sample_candidates
from riskbook.replication.preparation import Fold, make_design, run_head, split_pipeline


def prepare_designs(fold: Fold, pipeline: Pipeline, seed: int) -> tuple[Design, Design] | None:
    head, tail = split_pipeline(pipeline)
    if isinstance(imputed := run_head(fold, head), NotEvaluableError):
        return None
    return make_design(imputed, tail, None, seed), make_design(imputed, tail, "stopping", seed)


def fit_candidate(design: Design, model: str, candidate: Candidate, seed: int) -> np.ndarray:
    estimator, options = FAMILIES[model].estimator(candidate, seed), {}
    if model == "svm":
        estimator = CalibratedClassifierCV(estimator, cv=PLATT_FOLDS, ensemble=False)
    elif model == "lightgbm":
        stopping = lightgbm.early_stopping(EARLY_STOPPING_ROUNDS, verbose=False)
        options = {"eval_X": design.stop[0], "eval_y": design.stop[1], "callbacks": [stopping]}
    elif model in BOOSTERS:
        estimator.set_params(early_stopping_rounds=EARLY_STOPPING_ROUNDS)
        options = {"eval_set": [design.stop], "verbose": False}
    with warnings.catch_warnings(action="ignore"):
        return estimator.fit(design.X, design.y, **options).predict_proba(design.query)[:, 1]


def import_boosters() -> None:
    for booster in BOOSTERS:
        import_module(booster)


def time_pipeline(pipeline: Pipeline, folds: list[Fold], settings: Settings, job_count: int) -> dict[str, float]:
    """Return the seconds for preprocessing and for each model, excluding worker startup."""
    parallel = Parallel(job_count, max_nbytes=None)
    parallel(delayed(import_boosters)() for _ in range(job_count))
    start_time = time.perf_counter()
    designs = parallel(delayed(prepare_designs)(fold, pipeline, settings.seed) for fold in folds)
    seconds = {"preprocessing": time.perf_counter() - start_time}
    for model in settings.models if all(designs) else []:
        supports_missing = FAMILIES[model].accepts_missing
        if not supports_missing and any(np.isnan(full_design.X).any() for full_design, _ in designs):
            continue
        start_time = time.perf_counter()
        parallel(
            delayed(fit_candidate)(
                stopping if model in BOOSTERS else full_design if supports_missing else full_design.with_imputed_query,
                model,
                candidate,
                settings.seed,
            )
            for candidate in sample_candidates(model, settings)
            for full_design, stopping in designs
        )
        seconds[model] = time.perf_counter() - start_time
    return seconds
