"""Predictions for many candidates of one family from shared computation. Tests compare each with its estimator."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.neighbors import NearestNeighbors

from riskbook.models.classifier_arrays import compute_inverse_distances
from riskbook.models.estimators import Candidate
from riskbook.models.svm import compute_svm_margins, fit_platt_calibrators
from riskbook.models.trees import fit_trees
from riskbook.replication.design import CandidatePrediction, Design


def _predict_by_group(
    candidates: Sequence[Candidate],
    parameter: str,
    predict_group: Callable[[Any, list[Candidate]], Iterator[np.ndarray]],
) -> list[CandidatePrediction]:
    """Call `predict_group` on each group of `candidates` with equal `parameter`, and restore the original order."""
    groups: dict[str, list[Candidate]] = {}
    for candidate in candidates:
        groups.setdefault(repr(candidate[parameter]), []).append(candidate)
    risks = {name: iter(list(predict_group(group[0][parameter], group))) for name, group in groups.items()}
    return [CandidatePrediction(next(risks[repr(candidate[parameter])])) for candidate in candidates]


def predict_forests(
    design: Design, candidates: Sequence[Candidate], seed: int, extra: bool
) -> list[CandidatePrediction]:
    """Fit one maximal forest for each `max_features`, and prune it for each candidate."""

    def predict_group(max_features: Any, group: list[Candidate]) -> Iterator[np.ndarray]:
        depths = [candidate["max_depth"] for candidate in group]
        trees = fit_trees(
            design.X,
            design.y,
            max(candidate["n_estimators"] for candidate in group),
            seed,
            extra,
            max_features=max_features,
            max_depth=None if None in depths else max(depths),
            min_samples_split=min(candidate["min_samples_split"] for candidate in group),
        )
        return predict_pruned_forests(trees, design.query, group)

    return _predict_by_group(candidates, "max_features", predict_group)


def predict_knn(design: Design, candidates: Sequence[Candidate], seed: int) -> list[CandidatePrediction]:
    """Run one neighbour search for each `p`, with the largest `n_neighbors` of its candidates."""

    def predict_group(p: float, group: list[Candidate]) -> Iterator[np.ndarray]:
        max_neighbors = min(len(design.X), max(candidate["n_neighbors"] for candidate in group))
        distance, nearest = NearestNeighbors(n_neighbors=max_neighbors, p=p).fit(design.X).kneighbors(design.query)
        weights = {"uniform": np.ones_like(distance), "distance": compute_inverse_distances(distance)}
        outcomes = design.y[nearest]
        for candidate in group:
            neighbors = np.s_[:, : candidate["n_neighbors"]]
            yield np.average(outcomes[neighbors], axis=1, weights=weights[candidate["weights"]][neighbors])

    return _predict_by_group(candidates, "p", predict_group)


def predict_svm(design: Design, candidates: Sequence[Candidate], seed: int) -> list[CandidatePrediction]:
    """Compute every candidate's kernel from one distance matrix."""
    calibrators = fit_platt_calibrators(
        [(fold.X, fold.y, fold.query, fold.query_y) for fold in design.platt], candidates
    )
    margins = compute_svm_margins(design.X, design.y, design.query, candidates)
    return [
        CandidatePrediction(calibrator.transform_score(margin))
        for calibrator, margin in zip(calibrators, margins, strict=True)
    ]


def predict_pruned_forests(
    trees: Sequence[Any], X: np.ndarray, candidates: Sequence[dict[str, Any]]
) -> Iterator[np.ndarray]:
    """Yield each candidate's mean of the first `n_estimators` trees, pruned to `max_depth` and `min_samples_split`."""
    X = np.ascontiguousarray(X, dtype=np.float32)
    starts = np.cumsum([0, *(tree.node_count for tree in trees)])
    leaves = np.array([tree.apply(X) + start for tree, start in zip(trees, starts, strict=False)])
    value = np.concatenate([tree.value[:, 0, 0] for tree in trees])
    size = np.concatenate([tree.n_node_samples for tree in trees])
    depth = np.concatenate([tree.compute_node_depths() - 1 for tree in trees])
    node, offset = np.arange(starts[-1]), np.repeat(starts[:-1], np.diff(starts))
    parent = node.copy()
    for side in ("children_left", "children_right"):
        child = np.concatenate([getattr(tree, side) for tree in trees])
        parent[(child + offset)[child >= 0]] = node[child >= 0]
    parent_size = size[parent]

    for candidate in candidates:
        tree_count = candidate["n_estimators"]
        used = slice(starts[tree_count])
        is_retained = (depth[used] <= (candidate["max_depth"] or np.inf)) & (
            parent_size[used] >= candidate["min_samples_split"]
        )
        # Point each pruned node at its parent, then use pointer jumping until all reach a remaining node.
        terminal_node = np.where(is_retained, node[used], parent[used])
        for _ in range(int(depth.max()).bit_length()):
            terminal_node = terminal_node[terminal_node]
        yield value[terminal_node][leaves[:tree_count]].mean(axis=0)
