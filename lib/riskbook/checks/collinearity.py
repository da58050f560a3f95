"""Find predictors that others determine. Such a predictor may be mislabelled, and has no identifiable effect."""

import numpy as np
import pandas as pd

MAX_PREDICTORS = 300
MAX_SEARCH_ROWS = 1000  # in the first fit; a tree that fits them is then refitted on every row
MAX_LEAVES = 8
MIN_MINORITY_ROWS = 20  # rows outside the mode; a small tree could fit fewer by chance
MIN_EXPLAINED_VARIANCE = 0.99  # R²


def find_determined_predictors(X: pd.DataFrame) -> dict[str, list[str]]:
    """Map each determined predictor to those that determine it. A mutually dependent group appears once."""
    if not 1 < X.shape[1] <= MAX_PREDICTORS:
        return {}
    codes = pd.DataFrame(
        {
            name: column if column.dtype == float else column.cat.codes.where(column.notna())
            for name, column in X.items()
        }
    ).astype("float32")
    numbers = X.loc[:, (X.dtypes == float) & (X.nunique() > MAX_LEAVES)]  # noqa: E721
    logs = np.log(numbers.loc[:, numbers.min() > 0])
    dependencies: dict[str, list[str]] = {}
    for name, others in (
        _find_tree_dependencies(codes) | _find_linear_dependencies(logs) | _find_linear_dependencies(numbers)
    ).items():
        if not any({name, *others} == {earlier, *earlier_sources} for earlier, earlier_sources in dependencies.items()):
            dependencies[name] = others
    return dependencies


def _find_tree_dependencies(codes: pd.DataFrame) -> dict[str, list[str]]:
    """Find discrete columns that a small decision tree on the other predictors reproduces exactly."""
    from sklearn.tree import DecisionTreeClassifier  # slow to import

    dependencies, values = {}, codes.to_numpy()
    for index, (name, column) in enumerate(codes.items()):
        rows, counts = np.flatnonzero(column.notna()), column.value_counts()
        if not 1 < len(counts) <= MAX_LEAVES or counts.iloc[1:].sum() < MIN_MINORITY_ROWS:
            continue
        target, others = pd.factorize(column)[0], np.arange(codes.shape[1]) != index
        subset = rows[:: -(-len(rows) // MAX_SEARCH_ROWS)]
        leaf_count = min(MAX_LEAVES, counts.iloc[1:].sum() // 10)
        tree = DecisionTreeClassifier(max_leaf_nodes=leaf_count, random_state=0)
        parts = ((values[part][:, others], target[part]) for part in (subset, rows))
        if all(tree.fit(*part).score(*part) == 1 for part in parts):
            dependencies[name] = list(codes.columns[others][tree.feature_importances_ > 0])
    return dependencies


def _find_linear_dependencies(numbers: pd.DataFrame) -> dict[str, list[str]]:
    """Find columns that are almost a linear combination of others. On logarithms, this finds products and ratios."""
    complete = numbers.loc[:, numbers.count() * 2 > len(numbers)].dropna()
    complete = complete.loc[:, complete.nunique() > 1]
    if complete.shape[1] < 2 or len(complete) < 5 * complete.shape[1]:
        return {}
    correlations = np.corrcoef(complete, rowvar=False) + 1e-6 * np.eye(complete.shape[1])
    is_determined = 1 / np.diag(np.linalg.inv(correlations)) <= 1 - MIN_EXPLAINED_VARIANCE
    return {
        complete.columns[index]: list(complete.columns[_eliminate_backwards(correlations, index)])
        for index in np.flatnonzero(is_determined).tolist()
    }


def _eliminate_backwards(correlations: np.ndarray, target: int) -> list[int]:
    """Return the indices left by backward elimination while they explain `MIN_EXPLAINED_VARIANCE` of `target`."""
    indices = [target, *(index for index in range(len(correlations)) if index != target)]
    while len(indices) > 2:
        precision = np.linalg.inv(correlations[np.ix_(indices, indices)])
        residual_variance = 1 / (precision[0, 0] - precision[0, 1:] ** 2 / np.diag(precision)[1:])
        if residual_variance.min() > 1 - MIN_EXPLAINED_VARIANCE:
            break
        del indices[1 + residual_variance.argmin()]
    return indices[1:]
