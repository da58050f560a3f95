"""Inspect, rewrite and print parsed formulas."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace

from riskbook.formula.parser import EQUALITY_OPERATORS, Node, quote_column_name, quote_level

_PRECEDENCE = {
    "if": 0,
    "or": 1,
    "and": 2,
    "not": 3,
    "compare": 4,
    "+": 5,
    "-": 5,
    "*": 6,
    "/": 6,
    "negative": 7,
    "**": 8,
}


def _get_precedence(node: Node) -> int:
    return _PRECEDENCE.get(node.operators[0] if node.kind == "arithmetic" else node.kind, 9)


def format_formula(node: Node) -> str:
    """Return text that parses to `node`."""
    match node.kind:
        case "number":
            return node.text
        case "level":
            return quote_level(node.text)
        case "name":
            return quote_column_name(node.text)
        case "call":
            return f"{node.text}({', '.join(map(format_formula, node.parts))})"
    first, *others = (
        format_formula(part) if _get_precedence(part) > _get_precedence(node) else f"({format_formula(part)})"
        for part in node.parts
    )
    if not others:
        return f"-{first}" if node.kind == "negative" else f"not {first}"
    operators = ("if", "else") if node.kind == "if" else node.operators
    return first + "".join(f" {operator} {text}" for operator, text in zip(operators, others, strict=True))


def map_nodes(node: Node, transform: Callable[[Node], Node]) -> Node:
    """Apply `transform` to every node, children first."""
    return transform(replace(node, parts=tuple(map_nodes(part, transform) for part in node.parts)))


def _get_compared_number(node: Node) -> tuple[str, str] | None:
    if node.kind != "compare" or node.operators not in (("==",), ("!=",)):
        return None
    texts = {part.kind: part.text for part in node.parts}
    return (texts["name"], texts["number"]) if texts.keys() == {"name", "number"} else None


def list_compared_numbers(formula: Node) -> list[tuple[str, str]]:
    """Return each column that is tested for equality with a number, and that number."""
    return [pair for node in formula.walk() if (pair := _get_compared_number(node))]


def assume_unequal(formula: Node, pairs: Collection[tuple[str, str]]) -> Node:
    """Return `formula` for rows in which no column of `pairs` equals its number, without unreachable branches."""

    def simplify_node(node: Node) -> Node:
        if _get_compared_number(node) in pairs:
            return Node("number", str(int(node.operators == ("!=",))))
        if node.kind == "if" and node.parts[1].kind == "number":
            return node.parts[0 if float(node.parts[1].text) else 2]
        return node

    return map_nodes(formula, simplify_node)


def list_value_columns(node: Node) -> list[str]:
    """Return the columns of which `node` selects one value, through `if`, `min` and `max`."""
    if node.kind == "if" or (node.kind == "call" and node.text in ("min", "max")):
        return [name for part in node.parts[:: 2 if node.kind == "if" else 1] for name in list_value_columns(part)]
    return [node.text] if node.kind == "name" else []


def list_date_operands(node: Node) -> list[str]:
    """Return the columns that `node` itself subtracts or compares, and that may therefore be dates."""
    is_difference = node.kind == "arithmetic" and node.operators[0] == "-"
    is_ordering = node.kind == "compare" and not set(node.operators) & set(EQUALITY_OPERATORS)
    operands = node.parts[:2] if is_difference else node.parts if is_ordering else ()
    columns = list(map(list_value_columns, operands))
    return [name for names in columns for name in names] if all(columns) else []


def find_value_names(formulas: Iterable[Node]) -> set[str]:
    """Return the columns whose values the formulas read, which excludes those that occur only in `missing(column)`."""
    names: set[str] = set()
    for node in formulas:
        if node.kind == "name":
            names.add(node.text)
        elif (node.kind, node.text) != ("call", "missing") or node.parts[0].kind != "name":
            names |= find_value_names(node.parts)
    return names
