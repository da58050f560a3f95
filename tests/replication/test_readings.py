import numpy as np

from riskbook.compute.store import FitStore
from riskbook.models.sampling import assign_folds
from riskbook.replication.tuning import BestCandidate, Tuning


def test_a_booster_whose_fit_fails_is_excluded_from_the_early_stopping_comparison(sample, pipelines):
    valid = BestCandidate("simple", "lightgbm", {"n_estimators": 5}, 0.5)
    invalid = BestCandidate("simple", "xgboost", {"n_estimators": 5, "max_depth": -1}, 0.5)
    fold = assign_folds(sample.y, sample.patient, 2, 0)
    predictions = Tuning(pipelines).compare_early_stopping([valid, invalid], sample, fold, 0, FitStore())
    sizes = predictions.groupby(["model", "pipeline"]).size().to_dict()
    assert sizes == {("lightgbm", "inner_split"): len(sample), ("lightgbm", "scored_fold"): len(sample)}
    assert np.isfinite(predictions["risk"]).all()


def test_synthetic_row_counts_include_the_smote_neighbor_count(sample, fold, pipelines):
    names = ["simple", "simple_norm_balance"]
    counts = Tuning(pipelines).count_synthetic_rows(names, sample, fold, 0, FitStore()).set_index("pipeline")
    assert counts["smote_neighbours"].dropna().to_dict() == {names[1]: pipelines[names[1]]["balance"].k_neighbors}
    assert counts.loc["simple", "rows"] == (fold != 0).sum() < counts.loc[names[1], "rows"]
