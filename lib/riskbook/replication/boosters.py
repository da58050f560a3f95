"""The three boosting libraries, with a fold binned once for all candidates, and early stopping on `design.stop`."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from riskbook.models.estimators import (
    CATBOOST_BORDERS,
    LIGHTGBM_BINNING,
    Candidate,
    build_catboost_options,
    build_lightgbm_options,
    build_xgboost_options,
)
from riskbook.replication.design import CandidatePrediction, Design

EARLY_STOPPING_ROUNDS = 50


def predict_lightgbm(design: Design, candidates: Sequence[Candidate], seed: int) -> Iterator[CandidatePrediction]:
    import lightgbm as lgb

    training = lgb.Dataset(design.X, design.y, params=LIGHTGBM_BINNING, free_raw_data=False)
    validation_sets = [training.create_valid(*design.stop)] if design.stop else []
    for candidate in candidates:
        options = build_lightgbm_options(candidate, seed)
        rounds = options.pop("n_estimators")
        tree_counts: list[int] = []
        callbacks: list[Any] = [
            lambda state, tree_counts=tree_counts: tree_counts.append(state.model.current_iteration())
        ]
        callbacks += [lgb.early_stopping(EARLY_STOPPING_ROUNDS, verbose=False)] if validation_sets else []
        booster = lgb.train(options, training, rounds, validation_sets, callbacks=callbacks, keep_training_booster=True)
        # LightGBM predicts with `best_iteration` trees, and a round that finds no split adds no tree.
        best_rounds = tree_counts.index(min(booster.best_iteration, tree_counts[-1])) + 1 if validation_sets else rounds
        yield CandidatePrediction(np.asarray(booster.predict(design.query, num_threads=1)), best_rounds)


def predict_xgboost(design: Design, candidates: Sequence[Candidate], seed: int) -> Iterator[CandidatePrediction]:
    import xgboost as xgb

    training = xgb.QuantileDMatrix(design.X, design.y, nthread=1)
    validation_sets = [(xgb.DMatrix(*design.stop, nthread=1), "stop")] if design.stop else []
    for candidate in candidates:
        options = build_xgboost_options(candidate, seed)
        rounds, stopping_rounds = options.pop("n_estimators"), EARLY_STOPPING_ROUNDS if validation_sets else None
        booster = xgb.train(
            options, training, rounds, evals=validation_sets, early_stopping_rounds=stopping_rounds, verbose_eval=False
        )
        best_rounds = booster.best_iteration + 1 if validation_sets else rounds
        yield CandidatePrediction(
            booster.inplace_predict(design.query, iteration_range=(0, best_rounds)).astype(float), best_rounds
        )


def predict_catboost(design: Design, candidates: Sequence[Candidate], seed: int) -> Iterator[CandidatePrediction]:
    from catboost import CatBoostClassifier, Pool

    training, query = Pool(design.X, design.y, thread_count=1), Pool(design.query, thread_count=1)
    training.quantize(border_count=CATBOOST_BORDERS)
    stopping_options = (
        {"eval_set": Pool(*design.stop, thread_count=1), "early_stopping_rounds": EARLY_STOPPING_ROUNDS}
        if design.stop
        else {}
    )
    for candidate in candidates:
        model = CatBoostClassifier(**build_catboost_options(candidate, seed)).fit(training, **stopping_options)
        yield CandidatePrediction(model.predict_proba(query, thread_count=1)[:, 1], model.tree_count_)
