"""Multiple imputation by chained equations, with the outcome, for the rows that a model is fitted to.

Numbers, ordered levels and binary columns use predictive mean matching, and other levels a discriminant analysis. Each
imputation weights the patients by a Bayesian bootstrap, which carries the imputation model's own uncertainty.

Rows, columns and levels are first put in a canonical order, and numbers are ranked. So the draws do not depend on the
order of the table, on units, or on how levels are coded.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import ndtri

from riskbook.limits import MAX_UNPOOLED_LEVELS

SWEEP_COUNT = 5
# A column with fewer missing values hardly affects the others, so it is drawn at random until the last sweep.
MIN_ITERATED_PROPORTION = 0.05
MAX_REGRESSOR_COUNT = 30  # the encoded columns that are most correlated with the imputed one
RIDGE = 0.5  # the penalty on each standardised regressor, over their number
DONOR_POOL_SIZE = 10
MIN_STRATUM_DONORS, MIN_SPREAD_Z = 20, 3


@dataclass(frozen=True)
class Imputations:
    """For each incomplete column, its missing `rows`, and the `donors` whose values they take in each imputation."""

    count: int
    rows: dict[str, np.ndarray]
    donors: dict[str, np.ndarray]  # of shape (count, len(rows))

    def get_source_rows(self, name: str, row_count: int) -> np.ndarray:
        """Return, for each imputation, the row that supplies each value of the column `name`."""
        source_rows = np.tile(np.arange(row_count), (self.count, 1))
        if name in self.rows:
            source_rows[:, self.rows[name]] = self.donors[name]
        return source_rows

    def complete_table(self, X: pd.DataFrame, index: int) -> pd.DataFrame:
        """Return `X` with the values of imputation number `index`, which wraps around after `count`."""
        completed = X.copy(deep=False)
        for name in self.rows:
            completed[name] = X[name].array.take(self.get_source_rows(name, len(X))[index % self.count])
        return completed


NO_IMPUTATIONS = Imputations(1, {}, {})


def compute_normal_scores(values: pd.Series) -> np.ndarray:
    """Return the normal quantile of each value's rank, or NaN for a missing value."""
    return ndtri(((values.rank() - 0.5) / values.count()).to_numpy(dtype=float))


def get_ordered_values(column: pd.Series) -> pd.Series | None:
    """Return a column of over two numbers or ordered levels as floats, or None for any other column."""
    if column.nunique() <= 2 or not (column.dtype == float or getattr(column.dtype, "ordered", False)):
        return None
    return column if column.dtype == float else column.cat.codes.where(column.notna())


def encode_outcome(
    outcome: np.ndarray, follow_up: pd.DataFrame | None, sampling_weight: np.ndarray | None
) -> np.ndarray:
    """Return the event status, any design variables, and any Nelson-Aalen hazard (White and Royston, 2009)."""
    columns = [outcome] if sampling_weight is None else [outcome, np.log(sampling_weight / sampling_weight.mean())]
    if follow_up is not None:
        _, time_index, exit_counts = np.unique(follow_up["time"], return_inverse=True, return_counts=True)
        hazard = np.cumsum(np.bincount(time_index, outcome) / np.cumsum(exit_counts[::-1])[::-1])[time_index]
        columns += [
            hazard / hazard.max(),
            follow_up["competing"],
            follow_up.filter(["entry"]) / follow_up["time"].max(),
        ]
    return np.column_stack(columns).astype(float)


def _encode_columns(X: pd.DataFrame, outcome: np.ndarray) -> dict[str, np.ndarray]:
    """Return each varying column as a matrix of normal scores or level indicators, with NaN in its missing rows."""
    ordered = {name: get_ordered_values(X[name]) for name in sorted(X, key=str)}
    blocks = {name: compute_normal_scores(values)[:, None] for name, values in ordered.items() if values is not None}
    tie_breaker = np.nansum(np.hstack([np.pi * outcome, *blocks.values()]), axis=1)
    for name in (name for name in ordered if name not in blocks):
        codes, levels = pd.factorize(X[name], sort=True)
        if len(levels) > 1:
            sums = np.bincount(codes + 1, tie_breaker)[1:].round(6)
            ranks = np.argsort(np.lexsort([sums, -np.bincount(codes + 1)[1:]])).clip(max=MAX_UNPOOLED_LEVELS)
            blocks[name] = np.vstack([np.eye(ranks.max() + 1)[ranks, 1:], np.full(ranks.max(), np.nan)])[codes]
    return blocks


@dataclass(frozen=True)
class _Target:
    """An incomplete column. `columns`, `regressors` and `moderators` are positions in the encoded matrix."""

    columns: np.ndarray
    regressors: np.ndarray
    moderators: np.ndarray  # of the predictors that it interacts with
    is_missing: np.ndarray
    strata: list[tuple[np.ndarray, np.ndarray]]  # the rows of each stratum's recipients, and of its donors

    @cached_property
    def missing(self) -> np.ndarray:
        return np.concatenate([recipients for recipients, _ in self.strata])

    @cached_property
    def recorded(self) -> np.ndarray:
        return np.flatnonzero(~self.is_missing)


@dataclass(frozen=True)
class _Outcome:
    """The intercept and the rows of `encode_outcome`, with any preliminary Cox model of the encoded matrix."""

    columns: np.ndarray
    coefficients: np.ndarray | None = None
    baseline_hazard: np.ndarray | float = 0  # over each row's time at risk

    def get_regressors(self, target: _Target, data: np.ndarray) -> np.ndarray:
        """Add, for a time to event, the hazard that the other predictors imply. Without it, strong effects are diluted."""
        if self.coefficients is None:
            return self.columns
        linear = self.coefficients @ data - self.coefficients[target.columns] @ data[target.columns]
        expected = np.log1p(self.baseline_hazard * np.exp(linear.clip(max=30)))
        return np.vstack([self.columns, expected, expected * self.columns[1]])


def _predict_target(target: _Target, data: np.ndarray, outcome: _Outcome, weights: np.ndarray) -> np.ndarray:
    """Return a ridge regression's fitted values. `data` has a row for each column."""
    statuses = outcome.get_regressors(target, data)
    products = [data[moderator] * statuses[1:] for moderator in target.moderators]
    design = np.concatenate([data[target.regressors], *products, statuses])
    root_weights = np.sqrt(weights) * ~target.is_missing
    scaled, penalties = design * root_weights, np.full(len(design), 1e-6)
    penalties[: len(target.regressors)] = len(target.regressors) * RIDGE
    coefficients = np.linalg.solve(
        scaled @ scaled.T + np.diag(penalties), scaled @ (data[target.columns] * root_weights).T
    )
    return coefficients.T @ design


def _match_predicted_means(
    predicted: np.ndarray, weights: np.ndarray, recipients: np.ndarray, donors: np.ndarray, uniforms: np.ndarray
) -> np.ndarray:
    """Draw for each of `recipients` one of the `donors` with the nearest `predicted` values, by their `weights`."""
    donors = donors[np.argsort(predicted[donors], kind="stable")]
    ascending, cumulative, values = predicted[donors], np.cumsum(weights[donors]), predicted[recipients]
    edges, margin = np.concatenate([[0], cumulative]), min(DONOR_POOL_SIZE, len(donors) / 4) / 2
    low = np.maximum(edges[ascending.searchsorted(values, "left")] - margin, 0)
    high = np.minimum(edges[ascending.searchsorted(values, "right")] + margin, cumulative[-1])
    return donors[cumulative[:-1].searchsorted(low + uniforms * (high - low))]


def _draw_level_donors(
    target: _Target, level: np.ndarray, predicted: np.ndarray, weights: np.ndarray, generator: np.random.Generator
) -> np.ndarray:
    """Draw each missing row's level by linear discriminant analysis of `predicted`, then a donor with that level."""
    level, scores, weights = level[target.recorded], predicted.T[target.recorded], weights[target.recorded]
    indicators = np.eye(level.max() + 1)[level] * weights[:, None]
    totals = indicators.sum(axis=0)
    means = indicators.T @ scores / totals[:, None]
    covariance = np.cov(scores - means[level], rowvar=False, aweights=weights)
    slopes = np.linalg.solve(covariance + 1e-8 * np.eye(len(covariance)), means.T)
    log_posterior = predicted.T[target.missing] @ slopes - (means.T * slopes).sum(axis=0) / 2 + np.log(totals)
    drawn = (log_posterior + generator.gumbel(size=log_posterior.shape)).argmax(axis=1)
    counts = np.bincount(level)
    positions = (np.cumsum(counts) - counts)[drawn] + generator.integers(counts[drawn])
    return target.recorded[np.argsort(level, kind="stable")[positions]]


def _draw_donors(
    target: _Target, data: np.ndarray, outcome: _Outcome, weights: np.ndarray, generator: np.random.Generator
) -> np.ndarray:
    # Rounded, so that rows with equal regressors tie exactly.
    predicted = _predict_target(target, data, outcome, weights).round(9)
    if len(target.columns) > 1:
        indicators = data[target.columns]
        level = np.where(indicators.max(axis=0) > 0, indicators.argmax(axis=0) + 1, 0)
        return _draw_level_donors(target, level, predicted, weights, generator)
    return np.concatenate(
        [_match_predicted_means(predicted[0], weights, *rows, generator.random(len(rows[0]))) for rows in target.strata]
    )


def _run_chain(
    targets: Collection[_Target],
    matrix: np.ndarray,
    outcome: _Outcome,
    weights: np.ndarray,
    generator: np.random.Generator,
) -> list[np.ndarray]:
    """Return each target's donors after the last sweep."""
    data, donors = matrix.copy(), list[np.ndarray]()

    def assign_values(target: _Target, drawn: np.ndarray) -> None:
        data[target.columns[:, None], target.missing] = matrix[target.columns[:, None], drawn]

    for target in targets:
        assign_values(target, generator.choice(target.recorded, len(target.missing)))
    for sweep in range(1, SWEEP_COUNT + 1):
        donors = []
        for target in targets:
            if sweep == SWEEP_COUNT or len(target.missing) >= MIN_ITERATED_PROPORTION * len(weights):
                donors.append(_draw_donors(target, data, outcome, weights, generator))
                assign_values(target, donors[-1])
    return donors


def _differs_in_spread(scores: np.ndarray, is_event: np.ndarray) -> bool:
    """Return True if the variance of `scores` clearly differs by outcome, as it does under a U-shaped effect."""
    if np.bincount(is_event, minlength=2).min() < MIN_STRATUM_DONORS or len(np.unique(scores)) < 3:
        return False
    squares = [(group - group.mean()) ** 2 for group in (scores[is_event], scores[~is_event])]
    standard_error = np.sqrt(sum(group.var() / len(group) for group in squares))
    return bool(abs(squares[0].mean() - squares[1].mean()) > MIN_SPREAD_Z * standard_error)


def _split_strata(scores: np.ndarray, is_event: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Matching within an outcome class preserves a non-linear effect, which the regression does not model."""
    is_missing = np.isnan(scores)
    stratum = is_event & _differs_in_spread(scores[~is_missing], is_event[~is_missing])
    members = [stratum == value for value in np.unique(stratum[is_missing])]
    return [(np.flatnonzero(rows & is_missing), np.flatnonzero(rows & ~is_missing)) for rows in members]


def _list_targets(
    matrix: np.ndarray,
    positions: Mapping[str, np.ndarray],
    is_event: np.ndarray,
    interactions: Iterable[tuple[str, str]],
) -> dict[str, _Target]:
    """Return the incomplete columns of the standardised `matrix`, those with the fewest missing values first."""
    filled, targets = np.nan_to_num(matrix), {}
    pairs = [pair for first, second in interactions for pair in [(first, second), (second, first)]]
    for name, columns in positions.items():
        if (is_missing := np.isnan(matrix[columns[0]])).any():
            partners = [positions[other] for own, other in pairs if own == name and other in positions]
            strength = np.abs(filled[columns] @ filled.T).max(axis=0).round(6)
            ranked = np.argsort(-strength, kind="stable")
            targets[name] = _Target(
                columns,
                regressors=ranked[~np.isin(ranked, columns)][:MAX_REGRESSOR_COUNT],
                moderators=np.concatenate([np.empty(0, dtype=int), *partners]),
                is_missing=is_missing,
                strata=_split_strata(matrix[columns[0]], is_event),
            )
    return dict(sorted(targets.items(), key=lambda item: len(item[1].missing)))


def draw_imputations(
    X: pd.DataFrame,
    outcome: np.ndarray,
    patient: np.ndarray,
    count: int,
    seed: int,
    interactions: Iterable[tuple[str, str]] = (),
    fit_hazards: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]] | None = None,
) -> Imputations:
    """Draw `count` imputations of the columns of `X` that have two values or more. `outcome` is from `encode_outcome`.

    Each predictor in a pair of `interactions` is also imputed from the product of the other and the outcome. For a time
    to event, `fit_hazards` takes a design, and returns its Cox coefficients and each row's cumulative baseline hazard.
    """
    if not X.isna().any(axis=None) or not (blocks := _encode_columns(X, outcome)):
        return NO_IMPUTATIONS
    encoded = np.hstack(list(blocks.values())).T
    order = np.lexsort(np.vstack([encoded, outcome.T]))
    matrix = ((encoded - np.nanmean(encoded, axis=1)[:, None]) / np.nanstd(encoded, axis=1)[:, None]).take(
        order, axis=1
    )
    widths = [block.shape[1] for block in blocks.values()]
    positions = dict(zip(blocks, np.split(np.arange(len(matrix)), np.cumsum(widths)[:-1]), strict=True))
    if not (targets := _list_targets(matrix, positions, outcome[order, 0] > 0, interactions)):
        return NO_IMPUTATIONS
    generator, patient = np.random.default_rng(seed), pd.factorize(patient[order])[0]
    weights = generator.exponential(size=(count, patient.max() + 1))[:, patient]
    statuses = _Outcome(np.vstack([np.ones(len(X)), outcome[order].T]))
    if fit_hazards:
        coefficients, baseline_hazard = fit_hazards(np.nan_to_num(matrix.T[np.argsort(order)]))
        statuses = _Outcome(statuses.columns, coefficients, baseline_hazard[order])
    chains = [_run_chain(targets.values(), matrix, statuses, chain_weights, generator) for chain_weights in weights]
    return Imputations(
        count,
        rows={name: order[target.missing] for name, target in targets.items()},
        donors={name: order[np.array(donors)] for name, *donors in zip(targets, *chains, strict=True)},
    )
