"""Forests of scikit-learn trees without the per-tree overhead.

On 0/1 targets, squared error ranks splits exactly as Gini impurity does, so regression trees serve for
classification too and skip the class bookkeeping, which is a large proportion of a small tree's time.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn import config_context
from sklearn.tree import DecisionTreeRegressor

from riskbook.compute.tasks import record_limit
from riskbook.metrics.scores import to_class_probabilities
from riskbook.models.limits import MAX_TREE_ROWS

TRAVERSAL_BATCH_SIZE = 50_000
STEPS_PER_COMPACTION = 4  # removing finished traversals costs more than one step


def fit_trees(
    X: np.ndarray,
    target: np.ndarray,
    tree_count: int,
    seed: int,
    extra: bool = False,
    weight: Any = None,
    **tree_options: Any,
) -> list[Any]:
    """Return the `tree_` structures of a random forest or, with `extra`, of extremely randomised trees."""
    is_large = len(X) > MAX_TREE_ROWS
    if is_large:
        record_limit(f"Each tree of a large forest drew its own {MAX_TREE_ROWS:,} rows.")
    X, target = np.asarray(X, dtype=np.float32, order="C" if is_large else "F"), np.asarray(target, dtype=float)
    generator = np.random.RandomState(seed)
    # A tree detects the columns with missing values during its input check.
    has_missing = bool(np.isnan(X).any())
    tree = DecisionTreeRegressor(splitter="random" if extra else "best", random_state=generator, **tree_options)
    trees = []
    with config_context(skip_parameter_validation=True, assume_finite=True):
        for _ in range(tree_count):
            if is_large:
                rows = generator.randint(len(X), size=MAX_TREE_ROWS)
                tree.fit(
                    np.asfortranarray(X[rows]),
                    target[rows],
                    None if weight is None else weight[rows],
                    check_input=has_missing,
                )
            elif extra:
                tree.fit(X, target, weight, check_input=has_missing)
            else:
                counts = np.bincount(generator.randint(len(X), size=len(X)), minlength=len(X)) * 1.0
                tree.fit(X, target, counts if weight is None else weight * counts, check_input=has_missing)
            trees.append(tree.tree_)
    return trees


def predict_tree_mean(trees: Sequence[Any] | TreeArrays, X: np.ndarray) -> np.ndarray:
    """Return the mean prediction of `trees`, with a column for each target."""
    if isinstance(trees, TreeArrays):
        return trees.predict_mean(X)
    X = np.ascontiguousarray(X, dtype=np.float32)
    return np.asarray(sum(tree.predict(X).reshape(len(X), -1) for tree in trees)) / len(trees)


class Forest:
    """A forest classifier that retains its trees to score new rows."""

    def __init__(self, n_estimators: int, seed: int, extra: bool, **tree_options: Any) -> None:
        self.tree_count, self.seed, self.extra, self.tree_options = n_estimators, seed, extra, tree_options

    def fit(self, X: np.ndarray, y: np.ndarray, sample_weight: np.ndarray | None = None) -> Self:
        self.trees = fit_trees(X, y, self.tree_count, self.seed, self.extra, sample_weight, **self.tree_options)
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return to_class_probabilities(predict_tree_mean(self.trees, X)[:, 0])


@dataclass(frozen=True)
class TreeArrays:
    """A forest as arrays with an entry for each node, since scikit-learn's trees have no stable storage format."""

    roots: np.ndarray
    children: np.ndarray  # left and right, or -1 at a leaf
    feature: np.ndarray
    threshold: np.ndarray
    gaps_go_right: np.ndarray
    value: np.ndarray

    def __post_init__(self) -> None:
        if ((self.children >= 0) & (self.children <= np.arange(len(self.value))[:, None])).any():
            raise ValueError("`children` has a cycle: a child's index must exceed its parent's.")

    @classmethod
    def from_trees(cls, trees: Sequence[Any]) -> Self:
        """Convert the `tree_` structures of regressors, or of classifiers, whose last class is the event."""

        left, right, feature, threshold, is_missing_left, value = (
            np.concatenate([getattr(tree, name) for tree in trees])
            for name in ("children_left", "children_right", "feature", "threshold", "missing_go_to_left", "value")
        )
        sizes, children = [tree.node_count for tree in trees], np.column_stack([left, right])
        return cls.from_concatenated(sizes, children, feature, threshold, is_missing_left == 0, value[:, :, -1])

    @classmethod
    def from_concatenated(cls, sizes: list[int], children: np.ndarray, *node_arrays: np.ndarray) -> Self:
        """Join trees of `sizes` nodes, whose `children` are indices within each tree."""
        roots = np.cumsum([0, *sizes[:-1]])
        return cls(roots, np.where(children < 0, -1, children + np.repeat(roots, sizes)[:, None]), *node_arrays)

    def predict_mean(self, X: np.ndarray, dtype: type = np.float32) -> np.ndarray:
        """Return the trees' mean, with a column for each target. `dtype` is the precision they were fitted in."""
        X = np.ascontiguousarray(X, dtype=dtype)
        blocks = np.array_split(X, min(len(X), 1 + len(X) * len(self.roots) // TRAVERSAL_BATCH_SIZE))
        return np.concatenate([self._predict_block(block) for block in blocks])

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return to_class_probabilities(self.predict_mean(X)[:, 0])

    @cached_property
    def _transitions(self) -> tuple[np.ndarray, np.ndarray]:
        """Each node's feature index and its two successors. A leaf is its own successor."""
        node_indices, is_leaf = np.arange(len(self.value))[:, None], (self.children < 0).any(axis=1, keepdims=True)
        return np.maximum(self.feature, 0), np.where(is_leaf, node_indices, self.children).ravel()

    def _predict_block(self, X: np.ndarray) -> np.ndarray:
        """Traverse every tree for every row of `X`, vectorised."""
        cells, (column, transitions), has_missing = X.ravel(), self._transitions, np.isnan(X).any()
        node, start = np.repeat(self.roots, len(X)), np.tile(np.arange(len(X)) * X.shape[1], len(self.roots))
        leaf, traversal = np.empty_like(node), np.arange(len(node))
        while len(traversal):
            for _ in range(STEPS_PER_COMPACTION):
                cell = cells.take(start + column.take(node))
                is_right = cell > self.threshold.take(node)
                if has_missing:
                    is_right |= np.isnan(cell) & self.gaps_go_right.take(node)
                node = transitions.take(2 * node + is_right)
            leaf[traversal], active = node, np.flatnonzero(transitions.take(2 * node) != node)
            traversal, node, start = (values.take(active) for values in (traversal, node, start))
        return self.value.take(leaf, axis=0).reshape(len(self.roots), len(X), -1).mean(axis=0)
