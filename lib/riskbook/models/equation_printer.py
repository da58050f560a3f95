"""Print a fitted regression as an `Equation`, whose rounded formulas then give every prediction."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count

import numpy as np
import pandas as pd

from riskbook.config.settings import MissingData
from riskbook.models.equation import Equation, Interval, Predictor
from riskbook.models.regression import Regression
from riskbook.models.risk_variance import IMPUTATION_WEIGHT
from riskbook.models.term_imputation import format_imputation, format_mean_risk
from riskbook.models.terms import DECIMALS, format_decimal, format_linear_combination, format_subtraction

GENERATED_NAMES = "[xmfghwv][0-9]+|lp|u|v"
INTERVAL_DECIMALS = 5  # the precision of each product in a standard error
MAX_INTERVAL_CELLS = 40_000  # keeps an equation file within its size limit


def find_unused_prefix(names: Iterable[str], pattern: str) -> str:
    """Return the shortest run of underscores with which no generated name matching `pattern` is among `names`."""
    existing_names = pd.Series(list(names), dtype="str")
    return next("_" * n for n in count() if not existing_names.str.fullmatch(f"{'_' * n}(?:{pattern})").any())


def _round_row(row: np.ndarray, column_scale: float) -> list[float]:
    """Round `row` so that its product with a column of magnitude `column_scale` keeps `INTERVAL_DECIMALS`."""
    decimals = INTERVAL_DECIMALS + int(np.ceil(np.log10(max(column_scale, 1e-9))))
    return [round(value, decimals) + 0.0 for value in row.tolist()]


@dataclass(frozen=True)
class EquationPrinter:
    """Term number j has the transformed predictor `xj`, the missing-value flag `mj` and the contribution `fj`."""

    regression: Regression
    offset: float  # added to the intercept
    missing_data: MissingData
    prefix: str  # of every generated name, so that none is a column's name

    def get_names(self, letter: str) -> list[str]:
        return [f"{self.prefix}{letter}{index + 1}" for index in range(len(self.regression.effects))]

    @property
    def linear_name(self) -> str:
        return f"{self.prefix}lp"

    @property
    def intercept(self) -> float:
        return round(float(self.regression.fit.coefficients[0] + self.offset), DECIMALS)

    def format_link(self, horizon: float | None = None) -> str:
        """Return the formula of the risk by `horizon` (by default the primary one), with {} for the linear predictor."""
        if not self.regression.horizons:
            return "logistic({})"
        hazards = self.regression.baseline_hazard
        # One precision for all horizons, so that rounding cannot reverse their order.
        decimals = DECIMALS + 1 - min(0, int(np.log10(min(hazards[time] for time in self.regression.horizons))))
        survival = round(np.exp(-hazards[horizon or self.regression.horizons[0]]), decimals)
        return f"1 - {format_decimal(survival)} ** exp({{}})"

    def _format_risk(self, horizon: float | None = None) -> str:
        link = self.format_link(horizon)
        return (
            format_mean_risk(link, self.linear_name, f"{self.prefix}v")
            if self._imputes_terms
            else link.format(self.linear_name)
        )

    @property
    def _imputes_terms(self) -> bool:
        return self.missing_data != "indicator" and bool(self.regression.effects)

    @property
    def _value_names(self) -> dict[str, str]:
        shapes = (effect.term.shape for effect in self.regression.effects)
        return {shape.name: name for shape, name in zip(shapes, self.get_names("x"), strict=True)}

    def format_imputation(self) -> dict[str, str]:
        """Return the formulas that matter only if a value is missing."""
        if not self._imputes_terms:
            return {}
        regression, proportions = self.regression, [effect.missing_proportion for effect in self.regression.effects]
        return format_imputation(regression.term_means, regression.term_covariance, proportions, self.prefix)

    def print_equation(self) -> Equation:
        """Return the equation without its interval."""
        formulas, predictors, value_names = {}, {}, self._value_names
        missing_names: dict[str, str] = {}
        for effect, value, missing, name in zip(self.regression.effects, *map(self.get_names, "xmf"), strict=True):
            if len((shape := effect.term.shape).names) > 1:
                formulas[missing] = " or ".join(missing_names[predictor] for predictor in shape.names)
            else:
                predictors[shape.name] = Predictor(joined=getattr(shape, "joined", {}))
                missing_names[shape.name], formulas[missing] = missing, shape.format_missing()
            if transformed := shape.format_value():
                formulas[value] = transformed
            formulas[name] = effect.term.format_formula(effect.coefficients, missing, value_names)
        summands = [
            format_decimal(self.intercept),
            *self.get_names("f"),
            *([f"{self.prefix}u"] if self._imputes_terms else []),
        ]
        horizons = self.regression.horizons
        return Equation(
            predictors=predictors,
            terms=formulas | self.format_imputation() | {self.linear_name: " + ".join(summands)},
            risk=self._format_risk(),
            missing_data=self.missing_data,
            horizon=horizons[0] if horizons else None,
            risk_at={time: self._format_risk(time) for time in horizons[1:]},
            baseline_hazard={time: float(f"{value:.5g}") for time, value in self.regression.baseline_hazard.items()},
        )

    def print_interval(self) -> Interval:
        regression, variance = self.regression, self.regression.risk_variance
        columns, value_names, if_missing = ["1"], self._value_names, []
        transforms = [np.eye(1, len(variance.covariance))]
        for effect, missing in zip(regression.effects, self.get_names("m"), strict=True):
            term = effect.term
            for column, mean in zip(term.shape.format_factors(value_names), term.means, strict=True):
                columns.append(f"0 if {missing} else {column}{format_subtraction(float(f'{mean:.10g}'))}")
            columns += [missing] if term.has_indicator else []
            transforms.append(term.transform @ np.eye(len(variance.covariance))[effect.columns])
            if_missing.append((round(variance.compute_mean_variance(effect.columns), DECIMALS), missing))
        factor, constant = variance.factorize(max_rank=MAX_INTERVAL_CELLS // len(columns))
        rows: list[np.ndarray] = list(np.vstack(transforms) @ factor)
        scales = np.concatenate([[1], *(effect.term.largest for effect in regression.effects)])
        imputed = [(IMPUTATION_WEIGHT, f"{self.prefix}v")] if self._imputes_terms else []
        return Interval(
            patients=regression.patient_count,
            term=self.linear_name,
            risk=self.format_link().format(self.linear_name),
            variance=format_linear_combination([(round(constant, DECIMALS), ""), *imputed, *if_missing]),
            columns=columns,
            factor=[_round_row(row, scale) for row, scale in zip(rows, scales, strict=True)],
        )
