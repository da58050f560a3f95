"""The term for an interaction: the product of two predictors' centred linear parts."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from riskbook.cohort.disclosure import count_patients
from riskbook.errors import InvalidValueError
from riskbook.limits import MIN_REPORTABLE_COUNT
from riskbook.models.terms import INTERACTION, LINE, Curve, Shape, Term, format_subtraction, round_significant

MAX_INTERACTION_COLUMNS = 50


@dataclass(frozen=True)
class Factor:
    """One side of an interaction: the leading columns of `shape` minus `centres`, and their linear `basis`."""

    shape: Shape
    centres: np.ndarray
    basis: np.ndarray

    @classmethod
    def from_term(cls, term: Term) -> Factor:
        shape = term.shape
        if isinstance(shape, Curve):
            value_range = np.ptp(shape.compute_columns(pd.Series([shape.low, shape.high]))[:, 0])
            centres = np.array([round_significant(term.means[0], value_range)])
        else:
            centres = term.means.round(3)
        return cls(shape, centres, term.transform[: len(centres), term.parts == LINE])

    def compute_columns(self, values: pd.Series) -> np.ndarray:
        return self.shape.compute_columns(values)[:, : len(self.centres)] - self.centres

    def format_factors(self, value_names: Mapping[str, str]) -> list[str]:
        pairs = zip(self.shape.format_factors(value_names), self.centres, strict=False)
        return [f"({factor}{format_subtraction(centre)})" for factor, centre in pairs]


@dataclass(frozen=True)
class Interaction(Shape):
    """The products of each column of `first` with each of `second`. It is missing if either is."""

    first: Factor
    second: Factor

    @property
    def names(self) -> tuple[str, ...]:
        return self.first.shape.name, self.second.shape.name

    def mark_missing(self, *values: pd.Series) -> np.ndarray:
        return self.first.shape.mark_missing(values[0]) | self.second.shape.mark_missing(values[1])

    def compute_columns(self, *values: pd.Series) -> np.ndarray:
        products = self.first.compute_columns(values[0])[:, :, None] * self.second.compute_columns(values[1])[:, None]
        return products.reshape(-1, len(self.first.centres) * len(self.second.centres))

    def format_factors(self, value_names: Mapping[str, str]) -> list[str]:
        pairs = product(self.first.format_factors(value_names), self.second.format_factors(value_names))
        return [" * ".join(pair) for pair in pairs]

    def compute_basis(self, columns: np.ndarray) -> dict[int, np.ndarray]:
        return {INTERACTION: np.kron(self.first.basis, self.second.basis)}


def build_interaction(first: Term | None, second: Term | None, X: pd.DataFrame, patient: np.ndarray) -> Term | None:
    """Return the interaction's term, or None if either predictor has no slope or too few patients have both."""
    if first is None or second is None or None in (first.shape.typical, second.shape.typical):
        return None
    names = first.shape.name, second.shape.name
    shape = Interaction(" × ".join(names), None, Factor.from_term(first), Factor.from_term(second))
    if (column_count := len(shape.first.centres) * len(shape.second.centres)) > MAX_INTERACTION_COLUMNS:
        raise InvalidValueError(
            f"The interaction of '{names[0]}' and '{names[1]}' needs {column_count} coefficients, and the limit is "
            f"{MAX_INTERACTION_COLUMNS}.",
            "Join some of their levels.",
        )
    values = [X[name] for name in names]
    if count_patients(patient[~shape.mark_missing(*values)]) < MIN_REPORTABLE_COUNT:
        return None
    return Term.from_shape(shape, *values)
