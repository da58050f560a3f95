"""Fitting TabPFN. torch is imported only in a process that fits it."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from riskbook.compute.workers import DEVICE_VARIABLE
from riskbook.models.encoding import is_coded
from riskbook.models.estimators import Candidate
from riskbook.replication.design import CandidatePrediction, Design


def create_tabpfn_classifier(candidate: Candidate, seed: int) -> Any:
    import torch
    from tabpfn import TabPFNClassifier
    from tabpfn.utils import infer_devices

    return TabPFNClassifier(
        model_path=candidate["checkpoint"].path,
        n_estimators=candidate["members"],
        random_state=seed,
        # By default it opens every GPU, and selects a precision at which a risk depends on its batch.
        device=os.environ.get(DEVICE_VARIABLE) or infer_devices("auto")[0],
        inference_precision=torch.float32,
        # On a CPU it rejects over 1,000 rows, so the refit could fail after the smaller folds had succeeded.
        ignore_pretraining_limits=True,
    )


def predict_tabpfn(design: Design, candidates: Sequence[Candidate], seed: int) -> Iterator[CandidatePrediction]:
    categorical_indices = np.flatnonzero(is_coded(pd.Index(design.columns))).tolist()
    for candidate in candidates:
        model = create_tabpfn_classifier(candidate, seed).set_params(
            categorical_features_indices=categorical_indices or None
        )
        yield CandidatePrediction(model.fit(design.X, design.y).predict_proba(design.query)[:, 1].astype(float))
