"""The coefficient table's layout and caption, and the key to its codes and units."""

import pandas as pd

from riskbook.cohort.cohort import Cohort
from riskbook.cohort.missing_labels import find_unit, format_outcome_name, is_unlabelled_code
from riskbook.models.effect_summary import format_levels, format_predictor
from riskbook.models.equation import Equation
from riskbook.models.equation_model import EquationModel
from riskbook.models.terms import Curve, Levels, format_decimal
from riskbook.placeholders import format_author_placeholder


def format_coefficients(coefficients: pd.DataFrame) -> pd.DataFrame:
    """Format the result of `tabulate_coefficients` without rounding."""
    texts = ["" if pd.isna(value) else format_decimal(value).replace("-", "−") for value in coefficients["coefficient"]]
    return coefficients.assign(coefficient=texts).rename(columns=str.capitalize)


def describe_coefficients(model: EquationModel, cohort: Cohort) -> str:
    """Return the caption of `tabulate_coefficients`."""
    constant, risk = ("constant", "1 − S0^exp(lp)") if cohort.follow_up else ("intercept", "1 / (1 + exp(−lp))")
    shapes = [effect.term.shape for effect in model.effects_.values()]
    sentences = [
        f"Coefficients of the regression model for {format_outcome_name(cohort)}.",
        f"The linear predictor lp is the {constant} plus each coefficient times its term, and the risk is {risk}.",
        "A category's term is 1 if it applies and otherwise 0.",
        "The numbers in cubic terms are spline knots." * any(getattr(shape, "knots", ()) for shape in shapes),
        "“Not recorded” replaces a predictor's other terms."
        if model.missing_data == "indicator"
        else "A missing value needs the imputation formulas.",
    ]
    return " ".join(filter(None, sentences))


def tabulate_coding(model: EquationModel, cohort: Cohort, equation: Equation) -> pd.DataFrame:
    """Return the unit, or each code's meaning, of every predictor in `model`, with a placeholder where it is unknown."""
    rows = []
    for name, effect in model.effects_.items():
        shape, entries = effect.term.shape, list[tuple[str, str]]()
        if isinstance(shape, Levels):
            for level in (member for members in shape.members.values() for member in members):
                code = level if isinstance(level, str) else format_decimal(level)
                meaning = format_levels(cohort, cohort.study, name, level)
                is_unknown = is_unlabelled_code(cohort, name, level)
                entries.append((code, format_author_placeholder(f"meaning of code {code}") if is_unknown else meaning))
        elif isinstance(shape, Curve):
            unit = find_unit(cohort, name) or format_author_placeholder(f"unit of {cohort.get_label(name)}")
            entries.append(("a number", unit))
        else:
            entries.append(("any", "recorded"))
        if name in equation.derivations:
            entries.append(("derived as", equation.study["derive"][name]))
        rows += [(format_predictor(cohort, cohort.study, name), name, *entry) for entry in entries]
    return pd.DataFrame(rows, columns=["predictor", "column", "value", "meaning_or_unit"])
