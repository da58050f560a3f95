"""The formula parser. It builds a syntax tree of plain data, so user input is never executed as code."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NoReturn

from riskbook.errors import InvalidValueError, suggest_name
from riskbook.text import normalize_text, quote_names

MAX_FORMULA_LENGTH = 10_000
MAX_FORMULA_DEPTH = 30
DAYS_BETWEEN = "days_between"  # from a start date to the first of the end dates that is recorded
# The minimum and maximum argument count of each function.
FUNCTIONS = dict.fromkeys(("log", "exp", "sqrt", "abs", "logistic", "missing"), (1, 1.0)) | dict.fromkeys(
    ("min", "max", DAYS_BETWEEN), (2, math.inf)
)
EQUALITY_OPERATORS = ("==", "!=")
COMPARISON_OPERATORS = (*EQUALITY_OPERATORS, "<", "<=", ">", ">=")

_TOKEN_PATTERN = re.compile(
    r"""\s*(?:(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)
    |(?P<level>"(?:[^"]|"")*"|'[^']*'|“[^”]*”|‘[^’]*’)
    |(?P<quoted_name>`(?:[^`]|``)+`)
    |(?P<identifier>[^\W\d][\w.]*)
    |(?P<operator>\*\*|[<>=!]=|\S))""",
    re.VERBOSE,
)
_KEYWORDS = ("and", "or", "not", "if", "else")
_UNICODE_OPERATORS = {"−": "-", "–": "-", "×": "*", "·": "*", "÷": "/", "≤": "<=", "≥": ">=", "≠": "!="}
_HINTS = {
    "^": "Write a power as **.",
    "=": "Write == to compare.",
    "&": "Write `and`.",
    "|": "Write `or`.",
    "!": "Write `not`.",
    ",": "Write a decimal with a point.",
    **dict.fromkeys("\"'“‘`", "Close the quotes."),
}
_SYNTAX_FIX = "Put * between factors, a level in quotes, and a column name with spaces or symbols between `backticks`."
_UNCLOSED_FIX = "Close every bracket. Within { }, a formula that holds a comma needs quotes around it."


@dataclass(frozen=True)
class Node:
    """A syntax tree node. A chain of operators is one node with many `parts`, so a long sum does not add depth."""

    kind: Literal["number", "level", "name", "call", "negative", "arithmetic", "compare", "not", "and", "or", "if"]
    text: str = ""  # a numeric literal, a level, a column name or a function name
    parts: tuple[Node, ...] = ()  # for `if`: the true branch, the condition, the false branch
    operators: tuple[str, ...] = ()

    def walk(self) -> Iterator[Node]:
        yield self
        for part in self.parts:
            yield from part.walk()

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(node.text for node in self.walk() if node.kind == "name"))

    @property
    def result_type(self) -> Literal["number", "level", "cell"]:
        """The result type. A `cell` is a number or a level depending on its use, never on the values in other rows."""
        if self.kind == "if":
            branch_types = {self.parts[0].result_type, self.parts[2].result_type}
            return "level" if "level" in branch_types else "cell" if "cell" in branch_types else "number"
        return "level" if self.kind == "level" else "cell" if self.kind == "name" else "number"


@lru_cache(maxsize=1024)
def parse_formula(formula: str) -> Node:
    if len(formula) > MAX_FORMULA_LENGTH:
        raise InvalidValueError(
            f"The formula is over the limit of {MAX_FORMULA_LENGTH:,} characters.", "Split it into steps."
        )
    if surrogate := re.search(r"[\ud800-\udfff]", formula):
        raise InvalidValueError(f"Character {surrogate.start() + 1} of the formula is not valid Unicode.", "Delete it.")
    parser = _Parser(formula.rstrip())
    tree = parser.parse_expression()
    if parser.lookahead.kind != "end":
        parser.raise_unexpected_token()
    return tree


def quote_column_name(column: str) -> str:
    """Return `column` as a formula token: in backticks unless it is an identifier, with inner backticks doubled."""
    is_identifier = re.fullmatch(r"[^\W\d]\w*", column) and column.lower() not in _KEYWORDS
    return column if is_identifier else f"`{column.replace('`', '``')}`"


def quote_level(level: str) -> str:
    return '"' + level.replace('"', '""') + '"'


@dataclass(frozen=True)
class _Token:
    kind: str
    text: str
    position: int


def _tokenize_formula(formula: str) -> Iterator[_Token]:
    for match in _TOKEN_PATTERN.finditer(formula):
        kind = str(match.lastgroup)
        text, position = match[kind], match.start(kind) + 1
        if kind in ("level", "quoted_name"):
            yield _Token(kind, normalize_text(text[1:-1].replace(text[0] * 2, text[0])), position)
        elif kind == "operator" or text.lower() in _KEYWORDS:
            yield _Token("operator", _UNICODE_OPERATORS.get(text, text.lower()), position)
        else:
            yield _Token(kind, text, position)
    yield _Token("end", "", len(formula) + 1)


class _Parser:
    """A recursive descent parser with Python's operator precedence. Methods run from lowest to highest precedence."""

    def __init__(self, formula: str) -> None:
        self._tokens, self._depth = _tokenize_formula(formula), 0
        self.lookahead = next(self._tokens)

    def parse_expression(self) -> Node:
        value = self._parse_chain("or", ("or",), lambda: self._parse_chain("and", ("and",), self._parse_negation))
        if not self._accept_operator("if"):
            return value
        condition = self._require_numeric(self._parse_nested(self.parse_expression))
        if not self._accept_operator("else"):
            self._raise_syntax_error("`if` has no `else`", "Write: a if test else b.")
        return Node("if", parts=(value, condition, self._parse_nested(self.parse_expression)))

    def _parse_negation(self) -> Node:
        if self._accept_operator("not"):
            return Node("not", parts=(self._require_numeric(self._parse_nested(self._parse_negation)),))
        return self._parse_chain(
            "compare", COMPARISON_OPERATORS, lambda: self._parse_chain("arithmetic", ("+", "-"), self._parse_product)
        )

    def _parse_product(self) -> Node:
        return self._parse_chain("arithmetic", ("*", "/"), self._parse_unary)

    def _parse_unary(self) -> Node:
        if operator := self._accept_operator("-", "+"):
            value = self._require_numeric(self._parse_nested(self._parse_unary))
            return Node("negative", parts=(value,)) if operator == "-" else value
        base = self._parse_atom()
        if not self._accept_operator("**"):
            return base
        return Node(
            "arithmetic",
            "",
            (self._require_numeric(base), self._require_numeric(self._parse_nested(self._parse_unary))),
            ("**",),
        )

    def _parse_atom(self) -> Node:
        token = self.lookahead
        if self._accept_operator("("):
            return self._consume_closing_parenthesis(self._parse_nested(self.parse_expression))
        if token.kind in ("operator", "end"):
            self.raise_unexpected_token()
        if token.kind == "number" and not math.isfinite(float(token.text)):
            self._raise_syntax_error("the number is too large")
        self.lookahead = next(self._tokens)
        if token.kind == "identifier" and self._accept_operator("("):
            return self._parse_call(token.text.lower())
        return Node("number" if token.kind == "number" else "level" if token.kind == "level" else "name", token.text)

    def _parse_call(self, name: str) -> Node:
        if name not in FUNCTIONS:
            suggestion = suggest_name(name, FUNCTIONS)
            raise InvalidValueError(
                f"There is no function '{name[:40]}'.{suggestion}", f"The functions are {quote_names([*FUNCTIONS])}."
            )
        arguments = [self._parse_nested(self.parse_expression)]
        while self._accept_operator(","):
            arguments.append(self._parse_nested(self.parse_expression))
        call = self._consume_closing_parenthesis(
            Node("call", name, tuple(arguments if name == "missing" else map(self._require_numeric, arguments)))
        )
        min_count, max_count = FUNCTIONS[name]
        if not min_count <= len(arguments) <= max_count:
            self._raise_syntax_error(f"{name} takes {'one value' if max_count == 1 else 'two values or more'}")
        if name == DAYS_BETWEEN and any(argument.kind != "name" for argument in arguments):
            self._raise_syntax_error(f"{name} takes the names of date columns")
        return call

    def _parse_chain(
        self,
        kind: Literal["or", "and", "compare", "arithmetic"],
        accepted: tuple[str, ...],
        parse_operand: Callable[[], Node],
    ) -> Node:
        operands, operators = [parse_operand()], []
        while operator := self._accept_operator(*accepted):
            operators.append(operator)
            operands.append(parse_operand())
        if not set(operators) <= set(EQUALITY_OPERATORS):
            operands = list(map(self._require_numeric, operands))
        return Node(kind, "", tuple(operands), tuple(operators)) if operators else operands[0]

    def _parse_nested(self, parse_operand: Callable[[], Node]) -> Node:
        self._depth += 1
        if self._depth > MAX_FORMULA_DEPTH:
            self._raise_syntax_error(
                f"the formula is nested past the limit of {MAX_FORMULA_DEPTH} levels", "Split it into steps."
            )
        node = parse_operand()
        self._depth -= 1
        return node

    def _consume_closing_parenthesis(self, node: Node) -> Node:
        if not self._accept_operator(")"):
            self.raise_unexpected_token()
        return node

    def _require_numeric(self, node: Node) -> Node:
        if node.result_type == "level":
            self._raise_syntax_error(
                "a quoted level is used as a number", "Compare a level with == or !=. " + _SYNTAX_FIX
            )
        return node

    def _accept_operator(self, *operators: str) -> str | None:
        if self.lookahead.kind != "operator" or self.lookahead.text not in operators:
            return None
        token, self.lookahead = self.lookahead, next(self._tokens)
        return token.text

    def raise_unexpected_token(self) -> NoReturn:
        if self.lookahead.kind == "end":
            self._raise_syntax_error("the formula ends too soon", _UNCLOSED_FIX)
        self._raise_syntax_error(
            f"'{normalize_text(self.lookahead.text)[:40]}' is out of place",
            _HINTS.get(self.lookahead.text, _SYNTAX_FIX),
        )

    def _raise_syntax_error(self, problem: str, fix: str = "") -> NoReturn:
        raise InvalidValueError(f"At character {self.lookahead.position}, {problem}.", fix)
