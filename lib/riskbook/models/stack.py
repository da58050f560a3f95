"""The stacked ensemble: its base learners, their shared preprocessing, and the weights that combine them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import cycle
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import optimize
from scipy.special import expit, logit

from riskbook.config.settings import BOOSTERS, FORESTS
from riskbook.display_names import get_inline_name
from riskbook.metrics.scores import MIN_RISK, to_class_probabilities
from riskbook.models.conditional_imputer import ConditionalImputer
from riskbook.models.encoding import OneHot, TableEncoder
from riskbook.models.estimators import Candidate, create_estimator, limit_tree_count

BaseLearnerSpecs = Mapping[str, Mapping[str, Any]]

_RIDGE = {"solver": "lbfgs", "max_iter": 1000}
_LIGHTGBM = {"subsample": 0.7, "colsample_bytree": 0.4, "max_bin": 63, "reg_lambda": 5}
# Fixed hyperparameters, slowest learner first. They apply up to `REFERENCE_ROW_COUNT` rows; see `_scale_options`.
STACK: BaseLearnerSpecs = {
    "catboost": {
        "model": "catboost",
        "inputs": "with_gaps",
        "n_estimators": 150,
        "learning_rate": 0.05,
        "depth": 5,
        "rsm": 0.4,
        "l2_leaf_reg": 5,
        "border_count": 32,
        "leaf_estimation_iterations": 1,
        "boost_from_average": True,
    },
    "random_forest": {
        "model": "random_forest",
        "inputs": "filled",
        "n_estimators": 50,
        "max_features": "sqrt",
        "min_samples_leaf": 3,
    },
    "lightgbm_random_cuts": {
        "model": "lightgbm",
        "inputs": "with_gaps",
        "n_estimators": 200,
        "learning_rate": 0.05,
        "num_leaves": 8,
        "min_child_samples": 8,
        "extra_trees": True,
        **_LIGHTGBM,
    },
    "lightgbm": {
        "model": "lightgbm",
        "inputs": "with_gaps",
        "n_estimators": 150,
        "learning_rate": 0.04,
        "num_leaves": 6,
        "min_child_samples": 15,
        **_LIGHTGBM,
    },
    "lasso": {
        "model": "logistic",
        "inputs": "scaled",
        "C": 4,
        "l1_ratio": 1,
        "intercept_scaling": 10,
        "tol": 1e-3,
        "max_iter": 1000,
    },
    "spline": {"model": "logistic", "inputs": "splines", "C": 0.1, **_RIDGE},
    "ridge": {"model": "logistic", "inputs": "scaled", "C": 0.03, **_RIDGE},
}
REFERENCE_ROW_COUNT = 2000
MIN_MISSING_COUNT = 5  # for a column to get a missing-value indicator
MAX_Z_SCORE = 4
SPLINE_SEGMENT_COUNT = 5
WEIGHT_PENALTY = 5
PREDICTION_BATCH_SIZE = 20_000


def _impute_with_indicators(values: np.ndarray, medians: np.ndarray, indicator_columns: pd.DataFrame) -> np.ndarray:
    return np.hstack([np.where(np.isnan(values), medians, values), indicator_columns.isna().to_numpy(dtype=bool)])


@dataclass(frozen=True)
class StackPreprocessor:
    """Computes four representations of an encoded table: with missing values, imputed, standardised, and as splines."""

    encoder: TableEncoder
    one_hot: OneHot
    flagged: np.ndarray
    medians: np.ndarray
    is_number: np.ndarray
    means: np.ndarray
    scales: np.ndarray
    knots: np.ndarray

    @classmethod
    def fit(cls, X: pd.DataFrame) -> Self:
        encoder = TableEncoder().fit(X)
        encoded = encoder.transform(X)
        one_hot, flagged = OneHot().fit(encoded), (encoded.isna().sum() >= MIN_MISSING_COUNT).to_numpy()
        expanded = one_hot.transform(encoded)
        medians = expanded.median().to_numpy()
        imputed = _impute_with_indicators(expanded.to_numpy(), medians, encoded.loc[:, flagged])
        is_number = np.r_[expanded.columns.str.startswith(("number", "ordinal")), [False] * flagged.sum()] > 0
        deviation = np.where(np.ptp(imputed, axis=0) > 0, imputed.std(axis=0), np.inf)
        # Full z-scores would leave a level with three patients almost unpenalised.
        scales = np.where(is_number, deviation, np.sqrt(deviation / 2))
        knots = np.quantile(imputed[:, is_number], np.linspace(0, 1, SPLINE_SEGMENT_COUNT + 1), axis=0)
        return cls(encoder, one_hot, flagged, medians, is_number, imputed.mean(axis=0), scales, knots)

    def __call__(self, encoded: pd.DataFrame) -> dict[str, np.ndarray]:
        values = np.ascontiguousarray(self.one_hot.transform(encoded))
        imputed = _impute_with_indicators(values, self.medians, encoded.loc[:, self.flagged])
        limit = np.where(self.is_number, MAX_Z_SCORE, np.inf)
        scaled = np.clip((imputed - self.means) / self.scales, -limit, limit)
        ramps = [
            np.clip((imputed[:, self.is_number] - start) / np.where(width > 0, width, np.inf), 0, 1)
            for start, width in zip(self.knots, np.diff(self.knots, axis=0), strict=False)
        ]
        splines = np.hstack([scaled[:, ~self.is_number], *ramps])
        return {"with_gaps": values, "filled": imputed, "scaled": scaled, "splines": splines}


def get_learner_options(learner: Mapping[str, Any]) -> Candidate:
    return {name: value for name, value in learner.items() if name not in ("model", "inputs")}


def describe_base_learner(learner: Mapping[str, Any]) -> str:
    """Return the display name of the model family of `learner`, independently of its key."""
    if learner["model"] != "logistic":
        return get_inline_name(learner["model"])
    penalty = {0: "ridge", 1: "lasso"}.get(learner.get("l1_ratio", 0), "elastic net")
    return f"{penalty} logistic regression" + (" on splines" if learner["inputs"] == "splines" else "")


def _scale_options(learner: Mapping[str, Any], row_count: int) -> Candidate:
    """Return the options for `row_count` rows: trees grow with the rows, and a lasso's penalty with their square root."""
    options = get_learner_options(learner)
    growth_factor = max(1, row_count / REFERENCE_ROW_COUNT) ** 0.25
    if options.get("l1_ratio") == 1:
        options["C"] /= row_count**0.5
    if learner["model"] in BOOSTERS and "learning_rate" in options:
        options["learning_rate"] *= growth_factor
    for name in {"num_leaves", "min_samples_leaf"} & set(options):
        options[name] = round(options[name] * growth_factor)
    return options


@dataclass(frozen=True)
class LinearClassifier:
    """A logistic regression as its coefficients, the intercept first."""

    coefficients: np.ndarray

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        risk = expit(self.coefficients[0] + X @ self.coefficients[1:])
        return np.column_stack([1 - risk, risk])


class BaseLearner(NamedTuple):
    model: str
    inputs: str
    fitted: Any


@dataclass(frozen=True)
class FoldEnsemble:
    """Every base learner, fitted to the training rows of one fold."""

    inputs: StackPreprocessor
    members: list[BaseLearner]
    imputer: ConditionalImputer | None = None  # without one, the base learners handle missing values

    @classmethod
    def fit(
        cls,
        tables: Sequence[pd.DataFrame],
        y: np.ndarray,
        members: BaseLearnerSpecs,
        max_trees: int | None,
        seed: int,
        parallel: Parallel,
        weight: np.ndarray | None = None,
    ) -> Self:
        """The base learners take `tables`, which are imputations of the same rows, in turn."""
        inputs = StackPreprocessor.fit(tables[0])
        by_table = [inputs(inputs.encoder.transform(table)) for table in tables]
        representations = by_table[0]
        if (
            np.ptp(y) == 0
            or not (np.nanmax(representations["with_gaps"], 0) > np.nanmin(representations["with_gaps"], 0)).any()
        ):
            null_model = LinearClassifier(
                np.r_[logit((y.sum() + 0.5) / (len(y) + 1)), np.zeros(representations["filled"].shape[1])]
            )
            return cls(inputs, [BaseLearner("logistic", "filled", null_model)] * len(members))

        fit_parameters = {} if weight is None else {"sample_weight": weight}

        def fit_learner(learner: Mapping[str, Any], table: dict[str, np.ndarray]) -> BaseLearner:
            model = create_estimator(
                learner["model"], limit_tree_count(_scale_options(learner, len(y)), max_trees), seed
            )
            return BaseLearner(
                learner["model"], learner["inputs"], model.fit(table[learner["inputs"]], y, **fit_parameters)
            )

        pairs = zip(members.values(), cycle(by_table), strict=False)
        return cls(inputs, parallel(delayed(fit_learner)(*pair) for pair in pairs))

    def fit_imputer(self, tables: Sequence[pd.DataFrame], seed: int) -> Self:
        """Return a copy that imputes missing values as they are distributed in the completed `tables`."""
        encoded = pd.concat(map(self.inputs.encoder.transform, tables), ignore_index=True)
        return replace(self, imputer=ConditionalImputer.fit(encoded, len(tables[0]), seed))

    def _predict_risks(self, encoded: pd.DataFrame) -> np.ndarray:
        representations = self.inputs(encoded)
        return np.column_stack(
            [fitted.predict_proba(representations[inputs])[:, 1] for _, inputs, fitted in self.members]
        )

    def predict_log_odds(self, X: pd.DataFrame) -> np.ndarray:
        """Return log odds with a column for each base learner. An incomplete row's risk is averaged over imputations."""
        encoded = self.inputs.encoder.transform(X)
        if self.imputer and (is_incomplete := encoded.isna().any(axis=1).to_numpy()).any():
            completed = pd.concat([encoded[~is_incomplete], self.imputer.draw_values(encoded[is_incomplete])])
            risks = np.empty((len(X), len(self.members)))
            risks[~is_incomplete], drawn = np.split(self._predict_risks(completed), [(~is_incomplete).sum()])
            risks[is_incomplete] = drawn.reshape(-1, is_incomplete.sum(), len(self.members)).mean(axis=0)
        else:
            risks = self._predict_risks(encoded)
        # Fifty trees cannot resolve a risk under 0.005.
        margin = np.array([0.005 if learner.model in FORESTS else 1e-6 for learner in self.members])
        return logit(np.clip(risks, margin, 1 - margin))


def combine_log_odds(log_odds: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """Return the risk from the base learners' `log_odds`. `coefficients` has the intercept first."""
    return np.clip(expit(coefficients[0] + log_odds @ coefficients[1:]), MIN_RISK, 1 - MIN_RISK)


@dataclass(frozen=True)
class Stack:
    """An ensemble for each fold, and the intercept and weights that combine the base learners."""

    panels: list[FoldEnsemble]
    coefficients: np.ndarray

    def predict_proba(self, X: pd.DataFrame, n_jobs: int | None = -1) -> np.ndarray:
        batches = [X.iloc[start : start + PREDICTION_BATCH_SIZE] for start in range(0, len(X), PREDICTION_BATCH_SIZE)]
        parallel = Parallel(n_jobs if len(X) > 500 else 1, backend="threading")
        batch_log_odds = parallel(delayed(panel.predict_log_odds)(batch) for panel in self.panels for batch in batches)
        log_odds = np.vstack(batch_log_odds).reshape(len(self.panels), len(X), -1).mean(axis=0)
        return to_class_probabilities(combine_log_odds(log_odds, self.coefficients))


def fit_stack_weights(log_odds: np.ndarray, outcome: np.ndarray, row_weight: Any = 1) -> np.ndarray:
    """Return an intercept and non-negative weights that minimise log loss, shrunk toward equal weights with sum 1."""
    learner_count = log_odds.shape[1]

    def compute_loss_and_gradient(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        weights = coefficients[1:]
        linear, deviations, excess = coefficients[0] + log_odds @ weights, weights - weights.mean(), weights.sum() - 1
        loss = np.sum(row_weight * (np.logaddexp(0, linear) - outcome * linear)) + WEIGHT_PENALTY * (
            deviations @ deviations + excess**2
        )
        error = row_weight * (expit(linear) - outcome)
        return loss, np.r_[error.sum(), error @ log_odds + 2 * WEIGHT_PENALTY * (deviations + excess)]

    start, bounds = np.r_[0, np.full(learner_count, 1 / learner_count)], [(None, None)] + [(0, None)] * learner_count
    tolerances = {"ftol": 1e-15, "gtol": 1e-9}
    return optimize.minimize(
        compute_loss_and_gradient, start, jac=True, method="L-BFGS-B", bounds=bounds, options=tolerances
    ).x
