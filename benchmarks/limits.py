"""Measure the time saved and AUC lost by each row limit: one fit on a large cohort, with and without the limit."""

import time
from unittest.mock import patch

import pandas as pd
from imblearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from riskbook.cohort.simulate import simulate_cohort
from riskbook.compute.store import FitStore
from riskbook.metrics.scores import compute_auc
from riskbook.models.encoding import OneHot
from riskbook.models.limits import MAX_MODEL_ROWS, MAX_TREE_ROWS
from riskbook.models.sampling import Sample
from riskbook.models.steps import ColumnKindTransformer, create_median_mode_imputer
from riskbook.replication.fitting import FitRequest, Fitter
from riskbook.replication.imputers import MissForest
from riskbook.replication.preparation import Fold

LIMIT_MULTIPLE = 4
ENCODING_STEPS = [("scale", ColumnKindTransformer(StandardScaler())), ("one_hot", OneHot())]
SIMPLE_PIPELINE = Pipeline([("impute", create_median_mode_imputer()), *ENCODING_STEPS])
UNRESTRICTED_FOREST = {"n_estimators": 100, "max_depth": None, "min_samples_split": 2, "max_features": "sqrt"}
CASES = {
    "svm": (SIMPLE_PIPELINE, "svm", {"C": 1, "gamma": 0.01}),
    "knn": (SIMPLE_PIPELINE, "knn", {"n_neighbors": 50, "weights": "uniform", "p": 1}),
    "unrestricted forest": (SIMPLE_PIPELINE, "random_forest", UNRESTRICTED_FOREST),
    "missforest": (Pipeline([("impute", MissForest(trees=10, sweeps=2)), *ENCODING_STEPS]), "logistic", {"C": 1}),
}


def benchmark_fit(request: FitRequest, test_sample: Sample) -> dict[str, float]:
    start_time = time.perf_counter()
    [fit] = Fitter(FitStore(), 0).run([request])
    return {"seconds": time.perf_counter() - start_time, "auc": float(compute_auc(test_sample.y, fit.risks[0]))}


def main() -> None:
    test_sample, table = Sample.from_cohort(simulate_cohort("lymphedema", 10_000, seed=2)), {}
    for name, (pipeline, model, candidate) in CASES.items():
        row_count = LIMIT_MULTIPLE * MAX_MODEL_ROWS.get(model, MAX_TREE_ROWS)
        fold = Fold.from_sample(Sample.from_cohort(simulate_cohort("lymphedema", row_count, seed=1)), test_sample.X)
        request = FitRequest(fold, pipeline, model, [candidate])
        table[name, row_count, "limited"] = benchmark_fit(request, test_sample)
        with patch.dict(MAX_MODEL_ROWS, clear=True), patch("riskbook.models.trees.TREE_ROWS", row_count):
            table[name, row_count, "every row"] = benchmark_fit(request, test_sample)
    print(pd.DataFrame(table).T.round(3))


if __name__ == "__main__":
    main()
