"""SHAP values for held-out rows, summed over each predictor's encoded columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_mutual_info_score
from sklearn.metrics.pairwise import rbf_kernel

from riskbook.compute.store import FitStore
from riskbook.compute.tasks import Failure
from riskbook.config.settings import BOOSTERS
from riskbook.models.encoding import get_source_index
from riskbook.models.estimators import Candidate
from riskbook.models.limits import FULL_EXPLANATION_MAX_ROWS
from riskbook.models.sampling import Sample
from riskbook.models.svm import resolve_gamma
from riskbook.replication.design import Design
from riskbook.replication.families import FAMILIES
from riskbook.replication.fitting import FitRequest, Fitter, build_cross_validation_folds
from riskbook.replication.tuning import Pair, Tuning

# TabPFN is absent: explaining one row would take thousands of its slow predictions.
SHAP_SCALES = {
    "logistic": "log odds",
    "knn": "risk",
    "svm": "SVM margin",
    "random_forest": "risk",
    "extra_trees": "risk",
    "lightgbm": "log odds",
    "catboost": "log odds",
    "xgboost": "log odds",
}
BACKGROUND_ROWS = 10


def compute_model_output(model: str, fitted: Any, X: np.ndarray) -> np.ndarray:
    """Return the model's output for the event, on the scale of its SHAP values."""
    if model in ("logistic", "svm"):
        return fitted.decision_function(X)
    risk = fitted.predict_proba(X)[:, 1].astype(float)
    return np.log(risk / (1 - risk)) if SHAP_SCALES[model] == "log odds" else risk


def _create_output_function(model: str, fitted: Any, training: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Return a vectorised output function: sampling needs thousands of predictions a row, and libsvm's are slow."""
    if model != "svm":
        return partial(compute_model_output, model, fitted)
    gamma = resolve_gamma(fitted.gamma, training)
    return lambda X: rbf_kernel(X, fitted.support_vectors_, gamma) @ fitted.dual_coef_[0] + fitted.intercept_[0]


def compute_shap_values(
    model: str, fitted: Any, training: np.ndarray, X: np.ndarray, seed: int
) -> tuple[np.ndarray, float]:
    """Return a SHAP value for each row and column of `X`, and the base value."""
    if model == "logistic":
        means = training.mean(axis=0)
        return (X - means) * fitted.coef_[0], float(fitted.decision_function(means[None])[0])
    import shap

    if FAMILIES[model].is_trees:
        explainer = shap.TreeExplainer(fitted)
        values = explainer.shap_values(X, check_additivity=False)
    else:
        np.random.seed(seed)  # KernelExplainer has no seed parameter
        background = shap.sample(training, BACKGROUND_ROWS, seed)
        explainer = shap.KernelExplainer(_create_output_function(model, fitted, training), background)
        values = explainer.shap_values(X, nsamples=4 * X.shape[1] + 100, l1_reg=0, silent=True)
    # Forests return a value for each class, and the event is the last class.
    return values[..., -1] if values.ndim == 3 else values, float(np.ravel(explainer.expected_value)[-1])


def _explain_fold(design: Design, model: str, candidates: Sequence[Candidate], seed: int) -> pd.DataFrame | Failure:
    sources = [get_source_index(name) for name in design.columns]
    if None in sources:
        return Failure("a step has mixed the predictors")
    fitted = FAMILIES[model].estimator(candidates[0], seed).fit(design.X, design.y)
    scored = design.query[len(design.query_y) :]
    values, base = compute_shap_values(model, fitted, design.X, scored, seed)
    by_source = pd.DataFrame(values.T).groupby(np.array(sources)).sum().T
    return by_source.assign(base=base, output=compute_model_output(model, fitted, scored))


@dataclass(frozen=True)
class Explanation:
    """`values` has a column for each predictor, and each row adds up to `output` minus `base`."""

    values: pd.DataFrame
    X: pd.DataFrame
    fold: np.ndarray
    base: np.ndarray
    output: np.ndarray
    scale: str

    def compute_importance(self) -> pd.Series:
        """Return each predictor's mean absolute SHAP value, in descending order."""
        return self.values.abs().mean().sort_values(ascending=False, kind="stable")

    def compute_importance_proportions(self) -> pd.Series:
        """Return each predictor's proportion of the total importance."""
        return (importance := self.compute_importance()) / (importance.sum() or np.nan)

    def compute_fold_ranks(self) -> pd.DataFrame:
        """Return each predictor's rank by importance in each fold, most important first."""
        by_fold = self.values.abs().groupby(self.fold).mean()
        return by_fold.rank(axis=1, ascending=False).T.loc[self.compute_importance().index]

    def compute_rank_correlations(self) -> pd.Series:
        """Return the rank correlation of each ordered predictor with its SHAP value."""
        ordered = pd.DataFrame({name: convert_to_numeric(column) for name, column in self.X.items()})
        varying = ordered.columns[(ordered.nunique() > 1) & (self.values.where(ordered.notna()).nunique() > 1)]
        return (
            ordered[varying].corrwith(self.values[varying], method="spearman").reindex(self.compute_importance().index)
        )

    def compute_additivity_error(self) -> float:
        """Return the maximum absolute difference between a row's SHAP sum plus `base` and its `output`."""
        return float(np.abs(self.values.sum(axis=1).to_numpy() + self.base - self.output).max())


def get_higher_level(column: pd.Series) -> str | None:
    """Return the alphabetically later level (such as yes) of an unordered two-level category, or else None."""
    is_unordered = isinstance(column.dtype, pd.CategoricalDtype) and not column.cat.ordered
    return max(column.dropna(), key=str.casefold) if is_unordered and column.nunique() == 2 else None


def convert_to_numeric(column: pd.Series) -> pd.Series:
    """Return numbers unchanged, ordered levels as their index, two levels as 0/1, and other categories as NaN."""
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return column
    if higher := get_higher_level(column):
        return (column == higher).astype(float).where(column.notna())
    return column.cat.codes.where(column.notna() & column.cat.ordered).astype(float)


def find_related_predictor(X: pd.DataFrame, name: str, min_mutual_information: float) -> str | None:
    """Return the column with the highest adjusted mutual information with `name`, if above `min_mutual_information`."""

    def discretize_column(column: pd.Series) -> np.ndarray:
        is_continuous = column.dtype == float and column.nunique() > 5
        return pd.factorize(pd.qcut(column, 5, duplicates="drop") if is_continuous else column)[0]

    scores = {
        other: adjusted_mutual_info_score(discretize_column(X[name]), discretize_column(X[other]))
        for other in X.columns.drop(name)
    }
    return max(scores, key=scores.__getitem__) if max(scores.values(), default=0) > min_mutual_information else None


@dataclass(frozen=True)
class ShapExplainer:
    """Computes out-of-fold SHAP values, by refitting a tuned model in each fold and explaining its held-out rows.

    Parameters
    ----------
    training : Sample
        The rows that the models were tuned on.
    fold : ndarray of int
        Each row's cross-validation fold.
    row_count : int
        The approximate total number of rows to explain. It is reduced for slow models in a large cohort.
    seed : int
        Seeds the selection of rows, the models and any sampling of SHAP values.
    store : FitStore
        Runs and caches the fits.

    Attributes
    ----------
    supported_models : tuple of str
        The model families that can be explained.
    """

    training: Sample
    fold: np.ndarray
    row_count: int
    seed: int
    store: FitStore

    supported_models = tuple(SHAP_SCALES)

    def explain_pair(self, tuning: Tuning, pair: Pair) -> Explanation | None:
        """Explain the best candidate of `pair`, or return None if a step mixes the predictors or cannot be fitted."""
        best, row_count = tuning.best_candidates[pair], self.row_count
        if best.model not in ("logistic", *BOOSTERS):
            row_count = int(row_count * min(1, FULL_EXPLANATION_MAX_ROWS / len(self.training)))
        folds, generator = build_cross_validation_folds(self.training, self.fold), np.random.default_rng(self.seed)
        requests = []
        explained_indices: list[int] = []
        for fold_index, fold in zip(np.unique(self.fold), folds, strict=True):
            held_out = np.flatnonzero(self.fold == fold_index)
            mask = np.isin(held_out, generator.permutation(held_out)[: max(3, row_count // len(folds))])
            explained_indices.extend(held_out[mask])
            # The whole fold is preprocessed, as in the search, so that its cached imputations are reused.
            requests.append(
                FitRequest(fold, tuning.pipelines[best.pipeline], best.model, [best.candidate], scored_mask=mask)
            )
        results = Fitter(self.store, self.seed).run(requests, _explain_fold)
        if any(isinstance(result, Failure) for result in results):
            return None
        combined = pd.concat(results, ignore_index=True)
        X = self.training.X.iloc[explained_indices].reset_index(drop=True)
        values = combined.reindex(columns=range(X.shape[1])).fillna(0).set_axis(X.columns, axis=1)
        base, output = combined["base"].to_numpy(), combined["output"].to_numpy()
        return Explanation(values, X, self.fold[explained_indices], base, output, SHAP_SCALES[best.model])
