"""The summary of each development column that a model stores in place of patient rows."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel

from riskbook.cohort.columns import MAX_DISCRETE_VALUES, MISSING_VALUE_CODES
from riskbook.cohort.labels import find_rare_levels
from riskbook.cohort.missingness import compare_missingness_by_outcome
from riskbook.limits import MIN_REPORTABLE_COUNT

QUANTILES = np.r_[0, 0.01, 0.025, np.arange(1, 20) / 20, 0.975, 0.99, 1]
MAX_FREQUENT_VALUES = 100


class Numbers(BaseModel):
    low: float
    high: float
    median: float
    mean: float
    deviation: float
    distinct: int
    is_coded: bool  # a few distinct integers
    positives: int
    centiles: list[float]  # of the positive values, at QUANTILES

    @classmethod
    def from_values(cls, values: pd.Series) -> Self:
        positive, distinct = values[values > 0], values.nunique()
        return cls(
            low=values.min(),
            high=values.max(),
            median=values.median(),
            mean=values.mean(),
            deviation=values.std() if distinct > 1 else 0,
            distinct=distinct,
            is_coded=bool(distinct <= MAX_DISCRETE_VALUES and (values % 1 == 0).all()),
            positives=len(positive),
            centiles=positive.quantile(QUANTILES).tolist() if len(positive) >= MIN_REPORTABLE_COUNT else [],
        )


class Column(BaseModel):
    label: str
    levels: list[str] | None  # None for a number
    ordered: bool
    recorded: int
    gap_share: float
    rates_by_gap: tuple[float, float] | None  # event rates if missing and if not, where they differ significantly
    typical: float | str | None
    # Most frequent first. For a continuous column, only possible codes: values such as 999, and frequent integers.
    counts: list[tuple[float | str, int]]
    rare: list[str]
    numbers: Numbers | None
    takes_anything: bool = False  # an equation file gave it no range and no levels
    has_declared_typical: bool = False  # an equation file gave `typical`, which is otherwise inferred

    @classmethod
    def from_series(cls, column: pd.Series, label: str, patient: np.ndarray, rates_by_gap: Any = None) -> Self:
        values, is_number, counts = column.dropna(), column.dtype == float, column.value_counts()
        numbers, typical = None, None
        if len(values):
            numbers = Numbers.from_values(values) if is_number else None
            typical = float(values.quantile(0.5, interpolation="lower")) if is_number else values.mode().iloc[0]
        if numbers and not numbers.is_coded:
            frequent_values = counts.index[(counts >= MIN_REPORTABLE_COUNT) & (counts.index % 1 == 0)][
                :MAX_FREQUENT_VALUES
            ]
            counts = counts[counts.index.isin([*frequent_values, *MISSING_VALUE_CODES])]
        return cls(
            label=label,
            levels=None if is_number else list(column.cat.categories),
            ordered=not is_number and column.cat.ordered,
            recorded=len(values),
            gap_share=column.isna().mean(),
            rates_by_gap=rates_by_gap,
            typical=typical,
            counts=list(counts[counts > 0].items()),
            rare=find_rare_levels(column, patient),
            numbers=numbers,
        )

    @classmethod
    def from_declaration(
        cls, label: str, is_number: bool, levels: list[str], bounds: Any, typical: Any, gap_share: float
    ) -> Self:
        """Build from an equation file, which has no counts, so all levels are treated as equally frequent."""
        values: list[Any] = list(map(float, levels)) if is_number else levels
        numbers = Numbers.from_values(pd.Series(bounds or values)) if is_number and (bounds or values) else None
        if numbers:
            median = numbers.median if typical is None else float(typical)
            changes = {"median": median, "is_coded": bool(values), "distinct": len(values) or MAX_DISCRETE_VALUES + 1}
            numbers = numbers.model_copy(update=changes | {"centiles": []})
        return cls(
            label=label,
            levels=None if is_number else levels,
            ordered=False,
            recorded=MIN_REPORTABLE_COUNT * len(values) or int(bool(numbers)),
            gap_share=gap_share,
            rates_by_gap=None,
            typical=numbers.median
            if numbers
            else float(typical)
            if is_number and typical
            else typical or next(iter(levels), None),
            counts=[(value, MIN_REPORTABLE_COUNT) for value in values],
            rare=[],
            numbers=numbers,
            takes_anything=not (bounds or levels),
            has_declared_typical=typical is not None,
        )

    @property
    def is_number(self) -> bool:
        return self.levels is None

    @property
    def dtype(self) -> Any:
        return float if self.is_number else pd.CategoricalDtype(self.levels, self.ordered)

    @property
    def seen(self) -> pd.Series:
        """`counts`, by value."""
        return pd.Series(dict(self.counts), dtype=int)


class Schema(BaseModel):
    rows: int
    events: int
    most_gaps: int  # the maximum number of missing values in a row that is not entirely missing
    predictors: dict[str, Column]
    sources: dict[str, Column]  # the other columns that predictors are derived from

    @classmethod
    def from_frame(
        cls,
        X: pd.DataFrame,
        sources: pd.DataFrame,
        outcome: np.ndarray,
        patient: np.ndarray,
        label: Callable[[str], str],
    ) -> Self:
        is_missing, missingness = X.isna(), compare_missingness_by_outcome(X, outcome)
        linked = missingness.index[missingness["linked"].astype(bool)]
        rates = {name: (outcome[is_missing[name]].mean(), outcome[~is_missing[name]].mean()) for name in linked}
        missing_counts = is_missing.sum(axis=1).to_numpy()
        return cls(
            rows=len(X),
            events=int(outcome.sum()),
            most_gaps=int(missing_counts[missing_counts < X.shape[1]].max(initial=0)),
            predictors={
                name: Column.from_series(column, label(name), patient, rates.get(name)) for name, column in X.items()
            },
            sources={name: Column.from_series(column, label(name), patient) for name, column in sources.items()},
        )

    @property
    def columns(self) -> dict[str, Column]:
        return self.sources | self.predictors

    def draw_synthetic_rows(self, count: int) -> pd.DataFrame:
        """Draw `count` rows, each cell independently from this summary. Every second row has one missing value."""
        generator, columns = np.random.default_rng(0), {}
        for name, column in self.predictors.items():
            if (numbers := column.numbers) and not numbers.is_coded and numbers.distinct > 1:
                values = generator.triangular(numbers.low, numbers.median, numbers.high, count)
            else:
                values = generator.choice(column.seen.index, count) if column.counts else np.full(count, np.nan)
            columns[name] = pd.Series(values, dtype=column.dtype)
        missing_index = np.where(np.arange(count) % 2, generator.integers(len(columns), size=count), -1)
        return pd.DataFrame(columns).mask(missing_index[:, None] == np.arange(len(columns)))
