"""The search spaces, in the form that a study file's `spaces` setting overrides.

A list is a set of choices. A range is `{uniform | log_uniform | integers: [low, high]}`, ends included.
"""

from typing import Any

Space = dict[str, Any]

_FOREST_SPACE: Space = {
    "n_estimators": {"integers": [100, 500]},
    "max_depth": [3, 5, 8, 12, 20, None],
    "min_samples_split": {"integers": [2, 40]},
    "max_features": ["sqrt", 0.35, 0.5],
}
# For a booster, `n_estimators` is the maximum number of rounds under early stopping.
_BOOSTER_SPACE: Space = {"learning_rate": {"log_uniform": [0.02, 0.2]}, "n_estimators": [1000]}
_SAMPLING_SPACE: Space = {"subsample": {"uniform": [0.6, 1]}, "colsample_bytree": {"uniform": [0.6, 1]}}

SEARCH_SPACES: dict[str, Space] = {
    "logistic": {"C": {"log_uniform": [1e-3, 1e2]}, "l1_ratio": [0, 1]},
    "knn": {"n_neighbors": {"integers": [3, 50]}, "weights": ["uniform", "distance"], "p": [1, 2]},
    "svm": {"C": {"log_uniform": [0.1, 100]}, "gamma": {"log_uniform": [1e-3, 1]}},
    "random_forest": _FOREST_SPACE,
    "extra_trees": _FOREST_SPACE,
    "lightgbm": {
        **_BOOSTER_SPACE,
        **_SAMPLING_SPACE,
        "num_leaves": {"integers": [5, 39]},
        "min_child_samples": {"integers": [5, 99]},
        "reg_alpha": {"uniform": [0, 1]},
        "reg_lambda": {"uniform": [0, 1]},
    },
    "catboost": {**_BOOSTER_SPACE, "depth": {"integers": [3, 7]}, "l2_leaf_reg": {"log_uniform": [1, 10]}},
    "xgboost": {
        **_BOOSTER_SPACE,
        **_SAMPLING_SPACE,
        "max_depth": {"integers": [2, 8]},
        "min_child_weight": {"uniform": [1, 10]},
        "reg_lambda": {"log_uniform": [0.1, 10]},
    },
    "hist_gradient_boosting": {
        "learning_rate": {"log_uniform": [0.02, 0.2]},
        "n_estimators": {"integers": [50, 200]},
        "max_depth": {"integers": [2, 5]},
        "min_samples_leaf": {"integers": [5, 40]},
        "l2_regularization": {"uniform": [0, 1]},
    },
}
