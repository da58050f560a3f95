import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from riskbook.cohort.formula_evaluation import evaluate_formulas, evaluate_on_table
from riskbook.errors import UserError
from riskbook.formula.parser import MAX_FORMULA_DEPTH, MAX_FORMULA_LENGTH, parse_formula
from riskbook.io.numbers import parse_numbers
from riskbook.io.table import Table
from riskbook.models.equation import RISK, Equation
from riskbook.reporting.export.calculator import render_calculator

FRAME = pd.DataFrame({"a": [-2, 0, 1, 3.5], "b": [0.5, 4, 0, 2], "sparse": [1, 0, np.nan, np.nan]})
TABLE = Table.from_frame(
    FRAME.assign(**{"sex": ["F", "m", "M ", None], "Hb (g/dL)": ["<5", "9", "n/a", "12"], "x.y": 1})
)
# These formulas are valid Python too, so `eval` is the reference implementation.
PYTHON_FUNCTIONS = {
    "log": math.log,
    "exp": math.exp,
    "sqrt": math.sqrt,
    "logistic": lambda x: (1 + math.tanh(x / 2)) / 2,
}


def evaluate_text(formula, table=TABLE):
    return list(evaluate_on_table(parse_formula(formula), table))


def make_compound_strategy(operand):
    parenthesized = operand | operand.map("({})".format)
    condition = st.builds(
        "({} {} {})".format, parenthesized, st.sampled_from(["<", "<=", "==", "!=", ">", ">="]), parenthesized
    )
    return st.one_of(
        st.builds("{} {} {}".format, parenthesized, st.sampled_from(["+", "-", "*", "/", "**"]), parenthesized),
        st.builds("-{}".format, parenthesized),
        st.builds("{}({})".format, st.sampled_from([*PYTHON_FUNCTIONS, "abs"]), operand),
        st.builds("{}({}, {})".format, st.sampled_from(["min", "max"]), operand, operand),
        st.builds("({} if {} else {})".format, operand, condition, operand),
        st.builds("({} {} not {})".format, condition, st.sampled_from(["and", "or"]), condition),
        st.builds("({} < {} <= {})".format, *[st.sampled_from(["a", "b", "1.0"])] * 3),
    )


def make_formula_strategy(*names):
    return st.recursive(st.sampled_from([*names, "2.0", "0.5", "1e1", "0.0"]), make_compound_strategy, max_leaves=10)


@settings(max_examples=300)
@given(make_formula_strategy("a", "b"), st.integers(0, 3))
def test_formula_result_matches_python_eval(formula, row):
    try:
        expected = float(eval(formula, PYTHON_FUNCTIONS | FRAME.iloc[row].to_dict()))
    except ArithmeticError, ValueError, TypeError:
        expected = math.nan
    single_row = TABLE.select_rows(pd.Series(TABLE.cells.index == row + 1, TABLE.cells.index))
    if math.isfinite(expected):
        assert float(evaluate_text(formula, single_row)[0]) == pytest.approx(expected, rel=1e-9, abs=1e-12)
    else:
        with pytest.raises(UserError, match=f"first in row {row + 1}"):
            evaluate_text(formula, single_row)


@settings(max_examples=100)
@given(make_formula_strategy("a", "sparse", "missing(sparse)", '(sex == "m")'))
@pytest.mark.slow
def test_row_result_is_independent_of_other_rows(formula):
    def try_evaluate(table):
        try:
            return evaluate_text(formula, table)
        except UserError:
            return [None]

    per_row = [try_evaluate(Table(TABLE.cells.iloc[[row]]))[0] for row in range(4)]
    assert try_evaluate(TABLE) == ([None] if None in per_row else per_row)


FRAGMENTS = [
    "a",
    "sex",
    "sparse",
    "`x.y`",
    "1",
    "0",
    "1e308",
    "9" * 30,
    '"m"',
    "'",
    "`",
    "(",
    ")",
    ",",
    " ",
    "\n",
    "\0",
    "[",
    ".",
]
FRAGMENTS += ["+", "-", "*", "/", "**", "<", "==", "!=", " if ", " else ", " and ", " not ", "log(", "min(", "missing("]
FRAGMENTS += ["__import__(", "lambda:", ";", "%", "٣", "²", "é", "\ud800"]


@settings(max_examples=500)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=12).map("".join) | st.text(max_size=20))
@pytest.mark.slow
def test_arbitrary_text_evaluates_or_raises_user_error(text):
    try:
        if set(parse_formula(text).names) <= set(TABLE.names):
            assert len(evaluate_text(text)) == 4
    except UserError as error:
        assert error.cause.endswith((".", "?"))


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("sparse + 1", ["2", "1", "", ""]),
        ("sparse ** 0", ["1", "1", "", ""]),
        ("max(sparse, a)", ["1", "0", "", ""]),
        ("missing(sparse)", ["0", "0", "1", "1"]),
        ("sparse or a > 2", ["1", "0", "", "1"]),
        ("sparse and a > 2", ["0", "0", "0", ""]),
        ("a if missing(sparse) else sparse", ["1", "0", "1", "3.5"]),
        ("1 if sparse else 2", ["1", "2", "", ""]),
        ('sex != "f"', ["0", "1", "1", ""]),
        ("\"man\" if sex == 'M' else sex", ["F", "man", "man", ""]),
        ("`Hb (g/dL)` × 2 − x.y", ["9", "17", "", "23"]),
        ("log(a) > 0 if a > 0 else -1", ["-1", "-1", "0", "1"]),
        ("b != 0 AND a / b > 1", ["0", "0", "0", "1"]),
        ('0 if sex != "x" else sex + 1', ["0", "0", "0", ""]),
        ("0.1 + 0.2 == 0.3", ["1"] * 4),
        ("logistic(a * 1000)", ["0", "0.5", "1", "1"]),
    ],
)
def test_formula_handles_missing_values_levels_and_conditionals(formula, expected):
    assert evaluate_text(formula) == expected


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("", "ends too soon"),
        ("(a + 1", "Close every bracket"),
        ("a ^ 2", r"Write a power as \*\*"),
        ("a = 1", "Write =="),
        ("2 a", "Put . between factors"),
        ("1,5 * a", "decimal with a point"),
        ('sex == "m', "Close the quotes"),
        ('"Hb" * 2', "backticks"),
        ('sex < "m"', "Compare a level"),
        ("a if b", "has no `else`"),
        ("ln(a)", "no function 'ln'"),
        ("log(a, 10)", "takes one value"),
        ("1e999", "too large"),
        ("'\ud800'", "Character 2 of the formula is not valid Unicode"),
        ("9 ** 9 ** 9 ** 9", "no finite number"),
        ("__import__('os').system('true')", "no function '__import__'"),
        ("a[0]", "out of place"),
        ("(" * (MAX_FORMULA_DEPTH + 1) + "a" + ")" * (MAX_FORMULA_DEPTH + 1), "nested past the limit"),
        ("-" * 5000 + "a", "nested past the limit"),
        ("a ** " * 1500 + "a", "nested past the limit"),
        ("a+" * MAX_FORMULA_LENGTH + "a", "over the limit"),
    ],
)
def test_invalid_formula_raises_specific_error(formula, expected):
    with pytest.raises(UserError, match=expected):
        evaluate_text(formula)


def test_formulas_near_length_and_depth_limits_evaluate():
    assert list(parse_numbers(pd.Series(evaluate_text("+".join("a" * 4000))))) == list(4000 * FRAME["a"])
    nested = "a"
    for _ in range(MAX_FORMULA_DEPTH):
        nested = f"0 or 1 and 0 <= 0 + 1 * abs({nested}) < 9"
    assert evaluate_text(nested) == ["1"] * 4


@settings(max_examples=150)
@given(make_formula_strategy("a", "b", "sparse", "missing(sparse)", '(sex == "M")'), st.integers(0, 3))
@pytest.mark.slow
def test_javascript_calculator_matches_python_with_missing_values(load_risk_function, formula, row):
    patient = FRAME.assign(sex=pd.Categorical(["f", "m", "m", None])).iloc[[row]]
    predictors = {"a": {}, "b": {}, "sparse": {}, "sex": {"levels": ["f", "m"]}}
    equation = Equation(predictors=predictors, risk=formula)
    try:
        expected = evaluate_formulas(equation.formulas, patient)[RISK][0]
    except UserError:
        with pytest.raises(Exception, match="not defined"):
            load_risk_function(render_calculator(equation))(patient.iloc[0].to_dict())
    else:
        actual = load_risk_function(render_calculator(equation))(patient.iloc[0].to_dict())
        assert actual == pytest.approx(expected, rel=1e-9, nan_ok=True)
