"""How one predictor enters the equation: as design columns, and as the text of a formula."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from math import floor
from typing import Any

import numpy as np
import pandas as pd

from riskbook.formula.parser import quote_column_name, quote_level

# Each of these parts of a term has its own penalty.
PARTS = LINE, CURVE, MISSING, INTERACTION = range(4)
INDICATOR_SCALE = 2  # the scale at which a balanced 0/1 column has a standard deviation of 1
DECIMALS = 4  # the precision of each printed product, in log odds


def format_decimal(value: float) -> str:
    return np.format_float_positional(value + 0.0, trim="-")


def _format_product(coefficient: float, factor: str) -> str:
    if factor and coefficient == 1:
        return factor
    return f"{format_decimal(coefficient)} * {factor}" if factor else format_decimal(coefficient)


def format_linear_combination(products: Iterable[tuple[float, str]]) -> str:
    """Format (coefficient, factor) `products` as a sum. An empty factor represents 1."""
    text = "".join(
        f" {'-' if value < 0 else '+'} {_format_product(abs(value), factor)}" for value, factor in products if value
    )
    return ("-" * text.startswith(" -") + text[3:]) or "0"


def format_subtraction(number: float) -> str:
    return f" {'+' if number < 0 else '-'} {format_decimal(abs(number))}" if number else ""


def round_significant(
    value: float, value_range: float, rounding: Callable[[float], int] = round, figures: int = 3
) -> float:
    """Round `value` to `figures` significant figures of itself, or of `value_range` if that is finer."""
    scale = min(abs(value) or value_range, value_range) or 1
    decimals = figures - 1 - floor(np.log10(scale))
    # The inner `round` removes floating-point error, which `ceil` or `floor` would turn into a whole step.
    return round(rounding(round(float(value) * 10.0**decimals, 6)) / 10.0**decimals, decimals)


def format_membership(name: str, levels: Iterable[str | float]) -> str:
    """Return a formula that is 1 where column `name` holds one of `levels`."""
    literals = (quote_level(level) if isinstance(level, str) else format_decimal(level) for level in levels)
    return f"({' or '.join(f'{quote_column_name(name)} == {literal}' for literal in literals)})"


@dataclass(frozen=True)
class Shape:
    """The columns of a predictor's recorded values. This base class has none, so only an indicator can enter.

    `typical` is the reference for contrasts.
    """

    name: str
    typical: Any

    @property
    def names(self) -> tuple[str, ...]:
        """The predictors whose values the methods take, in order."""
        return (self.name,)

    def mark_missing(self, *values: pd.Series) -> np.ndarray:
        return np.asarray(pd.isna(values[0].array))

    def compute_columns(self, *values: pd.Series) -> np.ndarray:
        """Return the columns that the printed coefficients multiply. A missing value's row is undefined."""
        return np.empty((len(values[0]), 0))

    def format_missing(self) -> str:
        """Return the formula of `mark_missing`."""
        return f"missing({quote_column_name(self.name)})"

    def format_value(self) -> str | None:
        """Return the formula of the transformed predictor, or None if it is used as it is."""
        return None

    def format_factors(self, value_names: Mapping[str, str]) -> list[str]:
        """Return the formulas of `compute_columns`. `value_names` has the name of each predictor's `format_value`."""
        return []

    def compute_basis(self, columns: np.ndarray) -> dict[int, np.ndarray]:
        """Return, for each part, the fitted combinations of the centred `columns`, scaled for its penalty."""
        return {}


@dataclass(frozen=True)
class Curve(Shape):
    """A restricted cubic spline of a number, clipped to `low` and `high`, and log-transformed if it has a `shift`."""

    low: float
    high: float
    shift: float | None
    knots: tuple[float, ...]

    def compute_columns(self, *values: pd.Series) -> np.ndarray:
        x = values[0].to_numpy(dtype=float).clip(self.low, self.high)[:, None]
        x = x if self.shift is None else np.log(x + self.shift)
        excess = np.maximum(x - self.knots, 0)
        return np.hstack([x, excess * excess * excess])

    def format_value(self) -> str:
        value = f"min(max({quote_column_name(self.name)}, {format_decimal(self.low)}), {format_decimal(self.high)})"
        return value if self.shift is None else f"log({value}{format_subtraction(-self.shift)})"

    def format_factors(self, value_names: Mapping[str, str]) -> list[str]:
        value = value_names[self.name]
        return [value, *(f"max({value}{format_subtraction(knot)}, 0) ** 3" for knot in self.knots)]

    def compute_basis(self, columns: np.ndarray) -> dict[int, np.ndarray]:
        line = np.eye(columns.shape[1], 1)
        if not self.knots:
            return {LINE: line * (1 / columns[:, 0].std())}
        # Each leading knot's cubic, minus the multiples of the last two that make the tail linear.
        *first, penultimate, last = self.knots
        tails = np.array([np.subtract(first, last), np.subtract(penultimate, first)]) / (last - penultimate)
        return _orthogonalize_basis(columns, line, np.vstack([np.zeros(len(first)), np.eye(len(first)), tails]))


@dataclass(frozen=True)
class Levels(Shape):
    """A category, or a number with two values. The `others` are set against the `typical` level.

    A level that is not in `members` counts as missing.
    """

    members: dict[Any, tuple[Any, ...]]  # each level with a coefficient, in order, and the levels that share it
    steps: tuple[int, ...] | None  # if the levels have an order, how far each other is from the typical

    @property
    def others(self) -> tuple[Any, ...]:
        return tuple(level for level in self.members if level != self.typical)

    @property
    def joined(self) -> dict[str, str]:
        """Each sparse ordinal level, with the neighbour whose coefficient it shares."""
        groups = self.members.items() if self.steps else ()
        return {member: level for level, members in groups for member in members if member != level}

    def mark_missing(self, *values: pd.Series) -> np.ndarray:
        return find_level_codes(values[0], list(self.members.values())) < 0

    def compute_columns(self, *values: pd.Series) -> np.ndarray:
        codes = find_level_codes(values[0], [self.members[level] for level in self.others])
        return np.eye(len(self.members), len(self.others))[codes]

    def format_missing(self) -> str:
        levels = (member for members in self.members.values() for member in members)
        return f"{super().format_missing()} or not {format_membership(self.name, levels)}"

    def format_factors(self, value_names: Mapping[str, str]) -> list[str]:
        return [format_membership(self.name, self.members[level]) for level in self.others]

    def compute_basis(self, columns: np.ndarray) -> dict[int, np.ndarray]:
        identity = np.eye(len(self.others))
        if len(identity) == 1:
            return {LINE: identity * INDICATOR_SCALE}
        if self.steps:
            return _orthogonalize_basis(columns, np.array(self.steps, dtype=float)[:, None], identity)
        # The typical level has a coefficient too, so that the penalty favours none.
        return {LINE: np.column_stack([identity, -np.ones(len(identity))]) * INDICATOR_SCALE / np.sqrt(2)}


def find_level_codes(values: pd.Series, groups: list[tuple[Any, ...]]) -> np.ndarray:
    """Return the index of the group that holds each value, or -1."""
    group_index = {level: index for index, group in enumerate(groups) for level in group}
    codes, distinct = pd.factorize(values.to_numpy() if values.dtype == float else values.array)
    return np.array([*(group_index.get(level, -1) for level in distinct.tolist()), -1])[codes]


def _orthogonalize_basis(columns: np.ndarray, line: np.ndarray, nonlinear: np.ndarray) -> dict[int, np.ndarray]:
    """Return `line`, and `nonlinear` orthogonalised against it and within itself. Each vector has a variance of 1."""
    line, tolerance = line / (columns @ line).std(), 1e-7 * np.abs(columns @ nonlinear).max()
    nonlinear = nonlinear - line @ ((columns @ line).T @ (columns @ nonlinear)) / len(columns)
    _, singular_values, right_vectors = np.linalg.svd(columns @ nonlinear / np.sqrt(len(columns)), full_matrices=False)
    is_nonzero = singular_values > tolerance
    return {LINE: line, CURVE: nonlinear @ right_vectors[is_nonzero].T / singular_values[is_nonzero]}


@dataclass(frozen=True)
class Term:
    """A shape, and the `transform` from the coefficients that are fitted to those that are printed.

    The columns are centred on the recorded values' `means`, and a missing value's are 0. With `has_indicator`, a last
    column marks missing values.
    """

    shape: Shape
    has_indicator: bool
    means: np.ndarray
    largest: np.ndarray
    transform: np.ndarray
    parts: np.ndarray  # of each fitted coefficient

    @classmethod
    def from_shape(cls, shape: Shape, *values: pd.Series, has_indicator: bool = False, is_linear: bool = False) -> Term:
        columns = shape.compute_columns(*values)[~shape.mark_missing(*values)]
        means, largest = columns.mean(axis=0), np.abs(columns).max(axis=0)
        basis = {
            part: item for part, item in shape.compute_basis(columns - means).items() if part != CURVE or not is_linear
        }
        parts = [part for part, vectors in basis.items() for _ in vectors.T]
        transform = np.hstack([np.empty((len(means), 0)), *basis.values()])
        if has_indicator:
            transform = np.pad(transform, (0, 1))
            transform[-1, -1], largest, parts = INDICATOR_SCALE, np.r_[largest, 1], [*parts, MISSING]
        return cls(shape, has_indicator, means, largest, transform, np.array(parts))

    def compute_columns(self, *values: pd.Series) -> np.ndarray:
        is_missing = self.shape.mark_missing(*values)[:, None]
        centred = np.where(is_missing, 0, self.shape.compute_columns(*values) - self.means)
        return np.hstack([centred, is_missing]) if self.has_indicator else centred

    def build_design(self, *values: pd.Series) -> np.ndarray:
        return self.compute_columns(*values) @ self.transform

    def round_coefficients(self, fitted: np.ndarray) -> np.ndarray:
        decimals = DECIMALS + np.ceil(np.log10(np.maximum(self.largest, 1e-9))).astype(int)
        return np.array(
            [
                round(float(value), int(decimal_count))
                for value, decimal_count in zip(self.transform @ fitted, decimals, strict=True)
            ]
        )

    def format_formula(self, fitted: np.ndarray, missing_name: str, value_names: Mapping[str, str]) -> str:
        """Return the term's formula. `missing_name` is the name of the shape's `format_missing`."""
        printed = self.round_coefficients(fitted)
        slopes, if_missing = printed[: len(self.means)], printed[-1] if self.has_indicator else 0
        constant = round(-float(slopes @ self.means), DECIMALS)
        products = [(constant, ""), *zip(slopes, self.shape.format_factors(value_names), strict=True)]
        return f"{format_decimal(if_missing)} if {missing_name} else {format_linear_combination(products)}"
