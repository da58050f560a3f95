"""A points score: an equation rounded to integer points, for manual calculation."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.tree import DecisionTreeRegressor

from riskbook.cohort.cohort import Cohort
from riskbook.cohort.follow_up import FollowUp
from riskbook.cohort.formula_evaluation import evaluate_formulas
from riskbook.formula.parser import quote_column_name
from riskbook.models import penalised
from riskbook.models.design import Design
from riskbook.models.effect_summary import format_levels, format_predictor
from riskbook.models.equation import RISK, Equation
from riskbook.models.equation_model import EquationModel
from riskbook.models.equation_printer import find_unused_prefix
from riskbook.models.regression import Effect
from riskbook.models.terms import DECIMALS, Curve, Levels, format_decimal, format_linear_combination, format_membership

MAX_POINTS = 10  # for the strongest predictor
MAX_BAND_COUNT = 5
MIN_BAND_PROPORTION = 0.03


@dataclass(frozen=True)
class PointsItem:
    """A predictor's `points`: for each group of its `levels`, or for each interval that its `cuts` delimit."""

    name: str
    levels: list[tuple[Any, ...]]
    cuts: list[float]
    points: list[int]
    if_missing: int

    @property
    def formula(self) -> str:
        name = quote_column_name(self.name)
        if self.levels:  # an unlisted level scores as a missing one
            base_points, increments = self.if_missing, np.subtract(self.points, self.if_missing)
            conditions = [format_membership(self.name, group) for group in self.levels]
        else:
            base_points, increments = self.points[0], np.diff(self.points)
            conditions = [f"({name} >= {format_decimal(cut)})" for cut in self.cuts]
        observed = format_linear_combination([(base_points, ""), *zip(map(int, increments), conditions, strict=True)])
        return f"{self.if_missing} if missing({name}) else {observed}"


def _find_round_cutpoints(values: np.ndarray) -> np.ndarray:
    """Return a round number near each of the 5% quantiles of `values`."""
    distinct, edges, cuts = np.unique(values), np.quantile(values, np.linspace(0.025, 0.975, 20)), []
    if len(distinct) <= 20 and (distinct % 1 == 0).all():
        return distinct[1:]
    for low, high in pairwise(edges):
        if high > low:
            power = np.ceil(np.log10(high - low))
            steps = [10**power, 10**power / 2, 10 ** (power - 1)]
            cuts += [
                next(
                    round(high // step * step, int(2 - power))
                    for step in steps
                    if high // step * step > low or step == steps[-1]
                )
            ]
    return np.unique(cuts)


def _discretize_effect(effect: Effect, column: pd.Series) -> tuple[list[tuple[Any, ...]], list[float], np.ndarray]:
    """Return the levels or the cutpoints, and the log odds of each band followed by that of a missing value."""
    shape, observed = effect.term.shape, column.dropna()

    def compute_log_odds(values: Any) -> np.ndarray:
        return effect.term.build_design(pd.Series(values, dtype=column.dtype)) @ effect.coefficients

    if isinstance(shape, Levels):
        return list(shape.members.values()), [], compute_log_odds([*shape.members, np.nan])
    row_log_odds, cuts, band = compute_log_odds(observed), np.empty(0), np.zeros(len(observed), dtype=int)
    if isinstance(shape, Curve):
        cuts = _find_round_cutpoints(observed.to_numpy().clip(shape.low, shape.high))
        tree = DecisionTreeRegressor(
            max_leaf_nodes=MAX_BAND_COUNT, min_samples_leaf=MIN_BAND_PROPORTION, random_state=0
        )
        splits = tree.fit(np.searchsorted(cuts, observed, "right")[:, None], row_log_odds).tree_
        cuts = np.sort(cuts[splits.threshold[splits.feature == 0].astype(int)])
        band = np.searchsorted(cuts, observed, "right")
    means = np.bincount(band, row_log_odds) / np.bincount(band)
    return [], cuts.tolist(), np.append(means, compute_log_odds([np.nan]))


def _format_bands(cuts: list[float], column: pd.Series) -> list[str]:
    """Return a label for each interval that `cuts` delimit. A `column` of integers gets inclusive limits."""
    if not cuts:
        return ["recorded"]
    if (column.dropna() % 1 == 0).all():
        starts = np.ceil(cuts).astype(int).tolist()
        inner = [f"{low} to {high - 1}" if high - 1 > low else str(low) for low, high in pairwise(starts)]
        suffix = " or less" if column.min() < starts[0] - 1 else ""
        return [f"{starts[0] - 1}{suffix}", *inner, f"{starts[-1]} or more"]
    limits = list(map(format_decimal, cuts))
    inner = [f"{low} to under {high}" for low, high in pairwise(limits)]
    return [f"under {limits[0]}", *inner, f"{limits[-1]} or more"]


class PointsCard(BaseEstimator):
    """A points score, made by fitting an `EquationModel` and rounding its terms to integers.

    The total is calibrated to the model's risks, which keeps its shrinkage. Pass it to `fit_model` or
    `cross_validate_risk`.

    Parameters
    ----------
    model : EquationModel
        It is cloned and refitted in each `fit`, without its interactions, since points only add.
    """

    def __init__(self, model: EquationModel) -> None:
        self.model = model

    def fit(
        self,
        X: pd.DataFrame,
        y: np.ndarray,
        groups: np.ndarray,
        follow_up: pd.DataFrame | None = None,
        sampling_weight: Any = None,
        whole_follow_up: FollowUp | None = None,
    ) -> Self:
        model = clone(self.model).set_params(keep=self.model.forced_predictors, interactions=())
        model.fit(X, y, groups, follow_up, sampling_weight, whole_follow_up)
        bands = {name: _discretize_effect(effect, X[name]) for name, effect in model.effects_.items()}
        unit = max([1e-9, *(np.ptp(log_odds) for *_, log_odds in bands.values())]) / MAX_POINTS
        self.items_ = []
        for name, (levels, cuts, log_odds) in bands.items():
            *points, if_missing = np.round((log_odds - log_odds.min()) / unit).astype(int).tolist()
            if not levels:  # merge adjacent bands with equal points
                changes = np.flatnonzero(np.diff(points))
                cuts, points = (
                    [cuts[index] for index in changes],
                    [points[0], *(points[index + 1] for index in changes)],
                )
            if any([*points, if_missing]):
                self.items_.append(PointsItem(name, levels, cuts, points, if_missing))
        prefix = find_unused_prefix(X.columns, "p[0-9]+|points")
        terms = {f"{prefix}p{index}": item.formula for index, item in enumerate(self.items_, start=1)}
        self.total_ = f"{prefix}points"
        card = {
            "predictors": {item.name: model.risk_equation_.predictors[item.name] for item in self.items_},
            "missing_data": model.missing_data,
            "terms": terms | {self.total_: " + ".join(terms) or "0"},
        }
        total = Equation.model_validate(card | {"risk": "0"}).evaluate_terms(X)[self.total_]
        design, target = Design(np.column_stack([np.ones(len(X)), total])), penalised.Logistic(model.predict_risk(X))
        self.coefficients_ = penalised.fit_fixed_penalties(design, target, np.array([0, 1e-6])).coefficients.round(
            DECIMALS
        )
        risk = f"logistic({format_linear_combination(zip(self.coefficients_, ['', self.total_], strict=True))})"
        self.equation_ = Equation.model_validate(card | {"risk": risk})
        return self

    def predict_proba(self, X: pd.DataFrame) -> np.ndarray:
        return self.equation_.predict_proba(X)

    def compute_totals(self, X: pd.DataFrame) -> np.ndarray:
        """Return each row's total of points."""
        return np.broadcast_to(self.equation_.evaluate_terms(X)[self.total_], len(X))

    def tabulate_points(self, cohort: Cohort) -> pd.DataFrame:
        """Return the `points` for each `value` of each `predictor`, under the labels of the development `cohort`."""
        rows: list[tuple[str, str, int]] = []
        for item in self.items_:
            column, label = cohort.predictors[item.name], format_predictor(cohort, cohort.study, item.name)
            levels = [format_levels(cohort, cohort.study, item.name, *group) for group in item.levels]
            bands = list(zip(levels or _format_bands(item.cuts, column), item.points, strict=True))
            if levels:
                bands.sort(key=lambda band: band[1])
            if column.hasnans:
                bands.append(("not recorded", item.if_missing))
            rows += [(label, value, points) for value, points in bands]
        return pd.DataFrame(rows, columns=["predictor", "value", "points"])

    def tabulate_risks(self) -> pd.DataFrame:
        """Return the `risk` for each `total` from 0 to the maximum."""
        totals = np.arange(sum(max(*item.points, item.if_missing) for item in self.items_) + 1)
        values = pd.DataFrame({self.total_: totals}, dtype=float)
        risks = evaluate_formulas({RISK: self.equation_.formulas[RISK]}, values)[RISK]
        return pd.DataFrame({"total": totals, "risk": risks})
