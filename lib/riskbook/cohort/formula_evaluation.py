"""Evaluate a formula on every row of a table. Each row's value depends only on that row."""

from collections.abc import Callable
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from riskbook.cohort.columns import describe_non_numeric_cells
from riskbook.cohort.spellings import find_clashing_levels
from riskbook.errors import UserError
from riskbook.formula.parser import DAYS_BETWEEN, EQUALITY_OPERATORS, Node
from riskbook.formula.rewriting import list_date_operands, list_value_columns
from riskbook.io.dates import DATE_PATTERN, convert_to_serial_days, holds_dates
from riskbook.io.numbers import map_unique_values, parse_measurements
from riskbook.io.table import Table, format_cell_value, make_cell_keys
from riskbook.text import describe_rows, pluralize_noun, quote_names

_OPERATIONS: dict[str, Callable[..., np.ndarray]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "**": np.power,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "log": np.log,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "abs": np.abs,
    "logistic": lambda x: np.exp(-np.logaddexp(0, -x)),
    "min": lambda *values: reduce(np.minimum, values),
    "max": lambda *values: reduce(np.maximum, values),
}
_UNDEFINED = {
    "/": "divides by zero",
    "log": "takes the log of zero or less",
    "sqrt": "takes the root of a negative number",
    "**": "takes a power that is no finite number",
}


def evaluate_on_table(formula: Node, table: Table) -> pd.Series:
    """Return the values as text cells, which are empty where they depend on a missing value."""
    return _Evaluator(table).evaluate_text(formula, np.ones(len(table.cells), dtype=bool)).fillna("")


def list_date_columns(node: Node, table: Table) -> list[str]:
    """Return the columns that `node` itself reads as dates. If one operand holds dates, then all are dates."""
    if (node.kind, node.text) == ("call", DAYS_BETWEEN):
        return node.names
    operands = list_date_operands(node)
    return operands if any(holds_dates(table.get_values(name)) for name in operands if name in table.cells) else []


def evaluate_formulas(formulas: dict[str, Node], frame: pd.DataFrame) -> dict[str, np.ndarray]:
    """Evaluate `formulas` in order on the typed columns of `frame`. A formula may use earlier ones."""
    evaluator, all_rows, values = _TypedEvaluator(frame), np.ones(len(frame), dtype=bool), {}
    for name, formula in formulas.items():
        evaluate = evaluator.evaluate_text if formula.result_type == "level" else evaluator.evaluate_number
        values[name] = evaluator.columns[name] = evaluate(formula, all_rows)
    return values


class _Evaluator:
    """Each method takes a mask of the `active` rows, so that a branch cannot raise for a row that does not take it."""

    def __init__(self, table: Table) -> None:
        self.table, self.rows = table, table.cells.index
        self._amounts: dict[str, np.ndarray] = {}
        self._serial_days: dict[str, np.ndarray] = {}

    def evaluate_text(self, node: Node, active: np.ndarray) -> pd.Series:
        if node.kind == "level":
            return pd.Series(node.text or None, self.rows, dtype="str")
        if node.kind == "name":
            return self._get_cells(node.text)
        if node.kind == "if" and node.result_type != "number":
            test = self.evaluate_condition(node.parts[1], active)
            if_true, if_false = (
                self.evaluate_text(node.parts[0], active & (test == 1)),
                self.evaluate_text(node.parts[2], active & (test == 0)),
            )
            return if_true.where(test == 1, if_false.where(test == 0))
        # Fifteen significant digits, so that 0.1 + 0.2 is 0.3 to a later range or level.
        numbers = pd.Series(self.evaluate_number(node, active) + 0.0, self.rows)
        return map_unique_values(numbers, lambda subset: subset.map("{:.15g}".format, na_action="ignore").astype("str"))

    def evaluate_condition(self, node: Node, active: np.ndarray) -> np.ndarray:
        return np.abs(np.sign(self.evaluate_number(node, active)))

    def evaluate_number(self, node: Node, active: np.ndarray) -> np.ndarray:
        first, *others = node.parts or [node]
        match node.kind:
            case "number":
                return np.full(len(active), float(node.text))
            case "name":
                return self._read_numbers(node.text, active)
            case "negative":
                return -self.evaluate_number(first, active)
            case "not":
                return 1 - self.evaluate_condition(first, active)
            case "call" if node.text == "missing":
                return self._mark_missing(first, active).astype(float)
            case "call" if node.text == DAYS_BETWEEN:
                return self._count_days(first.text, [part.text for part in others], active)
            case "call":
                return self._apply_operation(
                    node.text, active, *(self.evaluate_number(part, active) for part in node.parts)
                )
            case "arithmetic":
                date_count = 2 * self._has_text_dates(node)
                value, *operands = (
                    (self._evaluate_date if index < date_count else self.evaluate_number)(part, active)
                    for index, part in enumerate(node.parts)
                )
                for sign, operand in zip(node.operators, operands, strict=True):
                    value = self._apply_operation(sign, active, value, operand)
                return value
            case "if":
                test = self.evaluate_condition(others[0], active)
                if_true, if_false = (
                    self.evaluate_number(first, active & (test == 1)),
                    self.evaluate_number(others[1], active & (test == 0)),
                )
                return np.select([test == 1, test == 0], [if_true, if_false], np.nan)
            case "compare":
                return self._evaluate_comparison(node, active)
        return self._evaluate_logical(node, active)

    def _has_text_dates(self, node: Node) -> bool:
        """Return True if the operands of `node` need parsing as dates. Serial numbers already subtract to days."""
        columns = list_date_columns(node, self.table)
        return any(self.table.get_values(name).str.fullmatch(DATE_PATTERN).any() for name in columns)

    def _evaluate_date(self, node: Node, active: np.ndarray) -> np.ndarray:
        """Return the date that `node` selects, in days from the spreadsheet origin."""
        if node.kind == "name":
            return self._read_dates(node.text)
        if not list_value_columns(node):
            return np.full(len(active), np.nan) if node.kind == "level" else self.evaluate_number(node, active)
        if node.kind == "call":
            return _OPERATIONS[node.text](*(self._evaluate_date(part, active) for part in node.parts))
        test = self.evaluate_condition(node.parts[1], active)
        return np.select(
            [test == 1, test == 0], [self._evaluate_date(part, active) for part in node.parts[::2]], np.nan
        )

    def _read_dates(self, name: str) -> np.ndarray:
        if name not in self._serial_days:
            self._serial_days[name] = convert_to_serial_days(self.table.get_dates(name)).to_numpy()
        return self._serial_days[name]

    def _count_days(self, start: str, ends: list[str], active: np.ndarray) -> np.ndarray:
        """Return the days from column `start` to the first of the columns `ends` that is recorded."""
        end = reduce(lambda chosen, later: np.where(np.isnan(chosen), later, chosen), map(self._read_dates, ends))
        days = end - self._read_dates(start)
        # An end with no time of day is on the same day as a start that has one.
        days = np.where((days < 0) & (days > -1) & (end % 1 == 0), 0.0, days)
        if (is_reversed := active & (days < 0)).any():
            raise UserError(
                f"The end ({quote_names(ends)}) is before the start ('{start}') in "
                f"{describe_rows(self.rows[is_reversed])}.",
                "Correct those dates, check `date_format`, or leave those patients out by id under exclude_rows.",
            )
        return days

    def _get_cells(self, name: str) -> pd.Series:
        return self.table.get_labelled_values(name)

    def _mark_missing(self, node: Node, active: np.ndarray) -> np.ndarray:
        return self.evaluate_text(node, active).isna().to_numpy()

    def _evaluate_logical(self, node: Node, active: np.ndarray) -> np.ndarray:
        """Three-valued logic: a false operand decides `and`, and a true one `or`, even if another is missing."""
        dominant = float(node.kind == "or")
        combined = np.full(len(active), 1 - dominant)
        for part in node.parts:
            combined = _combine_conditions(
                combined, self.evaluate_condition(part, active & (combined != dominant)), dominant
            )
        return combined

    def _evaluate_comparison(self, node: Node, active: np.ndarray) -> np.ndarray:
        """Evaluate a chain such as `18 <= age < 65`.

        Each operand is evaluated once, or nesting would take exponential time.
        """
        result_kinds = {part.result_type for part in node.parts}
        as_text = "level" in result_kinds or (
            result_kinds == {"cell"} and set(node.operators) <= set(EQUALITY_OPERATORS)
        )
        evaluate_number = self._evaluate_date if self._has_text_dates(node) else self.evaluate_number
        values: list[Any] = [(self.evaluate_text if as_text else evaluate_number)(part, active) for part in node.parts]
        combined = np.ones(len(active))
        for sign, parts, pair in zip(node.operators, pairwise(node.parts), pairwise(values), strict=True):
            if as_text:
                comparison = self._compare_levels(parts, pair)
            else:
                comparison = self._apply_operation("==" if sign == "!=" else sign, active, *map(_round_mantissa, pair))
            combined = _combine_conditions(combined, 1 - comparison if sign == "!=" else comparison, 0)
        return combined

    def _compare_levels(self, parts: tuple[Node, Node], values: tuple[pd.Series, pd.Series]) -> np.ndarray:
        for column, level in (parts, parts[::-1]):
            if (column.kind, level.kind) == ("name", "level"):
                same = self.table.match_rows(column.text, [level.text])
                return np.where(self.table.get_values(column.text).notna() | (not level.text), same, np.nan)
        verbatim = [text for part in parts for name in part.names for text in self.table.get_verbatim_spellings(name)]
        left, right = (make_cell_keys(item, verbatim) for item in values)
        return np.where(left.notna() & right.notna(), left == right, np.nan)

    def _read_numbers(self, name: str, active: np.ndarray) -> np.ndarray:
        values = self.table.get_values(name)
        if name not in self._amounts:
            self._amounts[name] = parse_measurements(values).to_numpy()
        non_numeric = values[active & np.isnan(self._amounts[name]) & values.notna().to_numpy()]
        if len(non_numeric):
            if holds_dates(non_numeric):
                raise UserError(
                    f"'{name}' is used as a number, but holds dates in {describe_rows(non_numeric.index)}.",
                    "Dates can be subtracted from each other, as in (end - start) / 365.25, or compared.",
                )
            cause, fix = describe_non_numeric_cells(non_numeric)
            raise UserError(
                f"'{name}' is used as a number, but {cause}.",
                fix
                or 'Compare a level in quotes, as in sex == "female". Or settle those cells under missing or recode.',
            )
        return self._amounts[name]

    def _apply_operation(self, operation: str, active: np.ndarray, *values: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            result = _OPERATIONS[operation](*values)
        if operation in ("+", "-", "*", "min", "max") and np.isfinite(result).all():
            return result
        is_known = ~reduce(np.logical_or, map(np.isnan, values))
        if (has_failed := active & is_known & ~np.isfinite(result)).any():
            raise UserError(
                f"The formula {_UNDEFINED.get(operation, 'gives too large a number')} in "
                f"{pluralize_noun(has_failed.sum(), 'row')} (first in row {self.rows[has_failed][0]}).",
                "Say what those rows get, as in `log(x) if x > 0 else 0`, or list the value under `missing`.",
            )
        return np.where(is_known & np.isfinite(result), result, np.nan)


class _TypedEvaluator(_Evaluator):
    """Evaluates typed columns: intermediate numbers are not converted to text, and levels match categories."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self.rows = frame.index
        self.columns: dict[str, Any] = {
            name: item.to_numpy() if item.dtype == float else item for name, item in frame.items()
        }

    def _has_text_dates(self, node: Node) -> bool:
        return False

    def _read_dates(self, name: str) -> np.ndarray:
        raise UserError(f"An equation's terms cannot read '{name}' as a date.", "Subtract dates under study > derive.")

    def _get_cells(self, name: str) -> pd.Series:
        return (
            pd.Series(self.columns[name], self.rows)
            .astype(object)
            .map(format_cell_value, na_action="ignore")
            .astype("str")
        )

    def _read_numbers(self, name: str, active: np.ndarray) -> np.ndarray:
        values = self.columns[name]
        return np.asarray(values if values.dtype == float else parse_measurements(self._get_cells(name)))

    def _mark_missing(self, node: Node, active: np.ndarray) -> np.ndarray:
        return np.asarray(pd.isna(self.columns[node.text] if node.kind == "name" else self.evaluate_text(node, active)))

    def _evaluate_comparison(self, node: Node, active: np.ndarray) -> np.ndarray:
        column, level = node.parts[:2]
        if node.operators == ("==",) and level.kind == "level" and column.kind == "name":
            values = self.columns[column.text]
            if isinstance(values.dtype, pd.CategoricalDtype) and level.text in values.cat.categories:
                return np.append(values.cat.categories == level.text, np.nan)[values.cat.codes]
        return super()._evaluate_comparison(node, active)

    def _compare_levels(self, parts: tuple[Node, Node], values: tuple[pd.Series, pd.Series]) -> np.ndarray:
        known = [self.columns[part.text] for part in parts if part.kind == "name"]
        levels = [
            level for item in known if isinstance(item.dtype, pd.CategoricalDtype) for level in item.cat.categories
        ]
        left, right = (make_cell_keys(item, find_clashing_levels(levels)) for item in values)
        return np.where(left.notna() & right.notna(), left == right, np.nan)


def _combine_conditions(first: np.ndarray, second: np.ndarray, dominant: float) -> np.ndarray:
    return np.where((first == dominant) | (second == dominant), dominant, np.minimum(first, second))


def _round_mantissa(values: np.ndarray) -> np.ndarray:
    """Round to 42 bits, so that a BMI of exactly 25 does not compare as 24.999999999999996."""
    mantissa, exponent = np.frexp(values)
    return np.ldexp(np.round(mantissa * 2**42) / 2**42, np.minimum(exponent, 1023))
