"""The coefficients of a fitted `EquationModel` under the cohort's labels, in their conventional uncentred form."""

from itertools import product

import pandas as pd

from riskbook.cohort.cohort import Cohort
from riskbook.cohort.formula_evaluation import evaluate_formulas
from riskbook.formula.parser import parse_formula
from riskbook.models.effect_summary import format_levels, format_predictor, format_term_label
from riskbook.models.equation import RISK
from riskbook.models.equation_model import EquationModel
from riskbook.models.interactions import Factor, Interaction
from riskbook.models.terms import DECIMALS, Curve, Levels, Shape, format_decimal, format_subtraction


def _format_offset(number: float) -> str:
    return format_subtraction(number).replace("-", "−")


def _define_variable(shape: Curve, variable: str) -> str:
    value = "value" if shape.shift is None else f"ln(value{_format_offset(-shape.shift)})"
    return (
        f"{variable} = {value}, with the value limited to [{format_decimal(shape.low)}, {format_decimal(shape.high)}]"
    )


def _list_terms(cohort: Cohort, shape: Shape, variables: dict[str, str]) -> list[str]:
    """Return the text of each of `shape.compute_columns`."""

    def list_centred_terms(factor: Factor) -> list[str]:
        terms = _list_terms(cohort, factor.shape, variables)
        if isinstance(factor.shape, Levels):
            terms = [f"[{cohort.get_label(factor.shape.name)}: {level}]" for level in terms]
        return [f"({term}{_format_offset(centre)})" for term, centre in zip(terms, factor.centres, strict=False)]

    if isinstance(shape, Interaction):
        return [" × ".join(pair) for pair in product(list_centred_terms(shape.first), list_centred_terms(shape.second))]
    if isinstance(shape, Levels):
        return [format_levels(cohort, cohort.study, shape.name, *shape.members[level]) for level in shape.others]
    if isinstance(shape, Curve):
        variable = variables[shape.name]
        return [variable, *(f"max({variable}{_format_offset(knot)}, 0)³" for knot in shape.knots)]
    return []


def _compute_baseline_survival(model: EquationModel, horizon: float) -> float:
    formula = parse_formula(model.printer_.format_link(horizon).format("lp"))
    return round(1 - float(evaluate_formulas({RISK: formula}, pd.DataFrame({"lp": [0.0]}))[RISK][0]), 12)


def tabulate_coefficients(model: EquationModel, cohort: Cohort) -> pd.DataFrame:
    """Return the `coefficient` of each `term` of each `predictor`, after the intercept and any baseline survival.

    A row without a coefficient defines a variable. The terms' centring constants are added to the intercept.
    """
    variables = dict(zip(model.predictors_, model.printer_.get_names("x"), strict=False))
    intercept, rows = model.printer_.intercept, list[tuple[str, str, float | None]]()
    for effect in model.regression_.effects:
        term, shape = effect.term, effect.term.shape
        printed = term.round_coefficients(effect.coefficients)
        slopes = printed[: len(term.means)]
        constant = round(-float(slopes @ term.means), DECIMALS)
        intercept += constant
        if isinstance(shape, Interaction):
            label = format_term_label(cohort, effect)
        else:
            label = format_predictor(cohort, cohort.study, shape.name)
        if isinstance(shape, Curve):
            rows.append((label, _define_variable(shape, variables[shape.name]), None))
        if isinstance(shape, Levels):
            reference = format_levels(cohort, cohort.study, shape.name, *shape.members[shape.typical])
            rows.append((label, f"{reference} (reference)", 0.0))
        rows += [(label, *pair) for pair in zip(_list_terms(cohort, shape, variables), slopes + 0.0, strict=True)]
        if model.missing_data == "indicator":
            rows.append((label, "not recorded", round((printed[-1] if term.has_indicator else 0) - constant, 12)))
    baseline = [
        ("Baseline survival", f"S0 at {horizon}", _compute_baseline_survival(model, horizon.time))
        for horizon in (cohort.follow_up.horizons if cohort.follow_up else [])
    ]
    intercept_row = ("Constant" if baseline else "Intercept", "", round(intercept, DECIMALS))
    return pd.DataFrame([*baseline, intercept_row, *rows], columns=["predictor", "term", "coefficient"])
