"""Render an equation as a self-contained HTML calculator that works offline."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader

from riskbook.checks.drift import IMPLAUSIBLE_RANGE_WIDTHS, list_likely_codes
from riskbook.cohort.labels import append_unit
from riskbook.cohort.schema import Column
from riskbook.cohort.transforms import get_raw_name, list_compared_levels
from riskbook.config.study import ALL_COLUMNS, SIMULATION_NOTICE, Range, Study
from riskbook.formula.parser import Node, parse_formula
from riskbook.formula.rewriting import format_formula, map_nodes
from riskbook.io.table import NA_VALUES
from riskbook.metrics.intervals import Z
from riskbook.models.equation import RISK, Equation, Interval, Predictor
from riskbook.text import is_number, make_value_key

OTHER_LEVEL = "(other)"
_BOUND_OPERATORS = {"at_least": ">=", "above": ">", "at_most": "<=", "below": "<"}


def _normalize_levels(formula: Node, levels: dict[str, list[str]]) -> Node:
    """Replace each level in `formula` with its spelling in `levels`, because the page compares strings exactly."""

    def normalize_comparison(node: Node) -> Node:
        if node.kind != "compare":
            return node
        known_levels = [level for name in node.names for level in levels.get(name, [])]
        spellings = {make_value_key(level): level for level in known_levels} | {level: level for level in known_levels}
        parts = (
            replace(part, text=spellings.get(part.text, spellings.get(make_value_key(part.text), part.text)))
            if part.kind == "level"
            else part
            for part in node.parts
        )
        return replace(node, parts=tuple(parts))

    return map_nodes(formula, normalize_comparison)


def _build_condition(name: str, value: str | Range) -> Node | None:
    """Return a formula that is 1 where a numeric column matches `value`, or None if `value` is not numeric."""
    bounds = (
        {_BOUND_OPERATORS[bound]: text for bound, text in value.bounds.items()}
        if isinstance(value, Range)
        else {"==": value}
    )
    conditions = (
        Node("compare", "", (Node("name", name), Node("number", text)), (operator,))
        for operator, text in bounds.items()
    )
    return Node("and", parts=tuple(conditions)) if all(map(is_number, bounds.values())) else None


def _list_exclusions(name: str, study: Study) -> list[dict[str, Any]]:
    conditions = [(value, _build_condition(name, value)) for value in study.exclude_rows.get(name, [])]
    included = study.include_rows.get(name, [])
    if matches := tuple(filter(None, (_build_condition(name, value) for value in included))):
        conditions.append((f"not {' or '.join(map(str, included))}", Node("not", parts=(Node("or", parts=matches),))))
    return [{"text": str(value), "tree": asdict(condition)} for value, condition in conditions if condition]


def _build_value_rule(name: str, study: Study) -> Node:
    """Return the study's `missing` and `recode` for a numeric column as a formula."""
    column, recode = Node("name", name), study.recode.get(name, {})

    pairs = [(old_value, new_value) for new_value, old_values in recode.items() for old_value in old_values]
    missing_replacement = next((new_value for old_value, new_value in pairs if old_value == ""), "")
    # The same precedence as for a table: exact values, then missing-value codes, then ranges.
    ordered_pairs = [
        *(pair for pair in pairs if isinstance(pair[0], str)),
        *((code, missing_replacement) for code in (*study.missing.get(ALL_COLUMNS, []), *study.missing.get(name, []))),
        *(pair for pair in pairs if isinstance(pair[0], Range)),
    ]
    branches = [
        (Node("call", "missing", (column,)), missing_replacement),
        *((_build_condition(name, old_value), new_value) for old_value, new_value in ordered_pairs),
    ]
    formula = column
    for condition, new_value in reversed(branches) if ordered_pairs else ():
        if condition:
            result = (
                Node("number", new_value)
                if is_number(new_value)
                else Node("level", "" if new_value.lower() in NA_VALUES else new_value)
            )
            formula = Node("if", parts=(result, condition, formula))
    return formula


def _describe_limits(predictor: Predictor, column: Column | None, is_measured: bool) -> dict[str, Any]:
    """Return the `range` outside which a value gets a warning, and the `limits` outside which it gets no risk."""
    limits = predictor.range
    if predictor.range and predictor.withheld != "values":
        low, high = predictor.range
        width = high - low or abs(high) or 1
        # If the training range is non-negative, reject negative values; if it is far from 0, also those near 0.
        floor = low / 10 if low > width / 20 else 0
        limits = (
            floor if is_measured and low >= 0 else low - IMPLAUSIBLE_RANGE_WIDTHS * width,
            high + IMPLAUSIBLE_RANGE_WIDTHS * width,
        )
    return {"range": predictor.range, "limits": limits, "codes": list_likely_codes(column) if column else []}


def _describe_input(name: str, equation: Equation, columns: dict[str, Column]) -> dict[str, Any]:
    """Describe the field for column `name`, which takes its value before any `derive`."""
    formula, declared = equation.derivations.get(name), equation.predictors.get(name, Predictor())
    is_replaced = formula is not None
    predictor = declared.raw or Predictor(gaps=declared.gaps) if is_replaced else declared
    column = columns.get(get_raw_name(name) if is_replaced else name)
    formulas = [*equation.derivations.values(), *([] if is_replaced else equation.formulas.values())]
    compared_texts = {
        make_value_key(text): text
        for node in formulas
        for source, text in list_compared_levels(node)
        if source == name and text
    }
    is_numeric = column.is_number if column else not compared_texts
    options = [(level, predictor.names.get(level, level)) for level in predictor.levels]
    if not (options or is_numeric):
        options = [
            *((text, text) for text in compared_texts.values()),
            (OTHER_LEVEL, "anything else" if compared_texts else "recorded"),
        ]
    # An arithmetic `derive` may convert units, in which case `declared.unit` does not apply to the raw input.
    has_unit = formula is None or any(node.kind == "call" and node.text == "log" for node in formula.walk())
    hint = f"As it stands in the study's table. The model then takes {format_formula(formula)}." if formula else ""
    return {
        "name": name,
        "label": append_unit(declared.label or name, declared.unit if has_unit else None),
        "hint": "As the study derived it, by a formula that is withheld." if declared.withheld == "formula" else hint,
        "isNumber": is_numeric,
        "typical": column.typical if column else None,
        "options": options,
        "allowsMissing": bool(predictor.gaps) or equation.imputes_missing_values,
        **_describe_limits(predictor, column, is_measured=True),
    }


def _describe_interval(interval: Interval, levels: dict[str, list[str]]) -> dict[str, Any]:
    variance, *columns = (asdict(_normalize_levels(formula, levels)) for formula in interval.formulas.values())
    trees = {"variance": variance, "columns": columns, "risk": asdict(parse_formula(interval.risk))}
    return interval.model_dump() | trees | {"quantile": Z}


def render_calculator(equation: Equation) -> str:
    """Return the HTML page that computes the risk of `equation` from typed inputs."""
    schema, study = equation.to_schema(), equation.to_study(Path("equation.yaml"))
    inputs = [_describe_input(name, equation, schema.columns) for name in equation.inputs]
    levels = {field["name"]: [level for level, _ in field["options"]] for field in inputs}
    for field in (field for field in inputs if field["name"] not in equation.derivations):
        field["exclusions"] = _list_exclusions(field["name"], study)
    sources = {name: [name] for name in equation.inputs}
    formulas: list[dict[str, Any]] = [
        {"name": field["name"], "tree": asdict(_build_value_rule(field["name"], study)), "isRule": True}
        for field in inputs
        if not field["options"]
    ]
    for name, formula in (equation.derivations | equation.formulas).items():
        tree = asdict(_normalize_levels(formula, levels))
        sources[name] = list(dict.fromkeys(source for dependency in formula.names for source in sources[dependency]))
        formulas.append({"name": name, "tree": tree, "inputs": sources[name]})
        if predictor := equation.predictors.get(name):
            levels[name], column = predictor.levels, schema.columns[name]
            formulas[-1] |= {
                "label": f"The derived {column.label}",
                "levels": predictor.levels,
                "exclusions": _list_exclusions(name, study),
                **_describe_limits(predictor, column, is_measured=False),
            }
    model = {
        "inputs": inputs,
        "formulas": formulas,
        "risk": RISK,
        "used": equation.used,
        "maxMissing": max(len(equation.used) / 2, schema.most_gaps),
        "threshold": equation.threshold,
        "horizons": [
            {"time": time, "name": name, "label": str(replace(horizon, time=time))}
            for time, name in equation.risk_names.items()
        ]
        if (horizon := equation.prediction_horizon)
        else [],
        "baselineHazard": sorted(equation.baseline_hazard.items()),
        "interval": equation.interval and _describe_interval(equation.interval, levels),
    }
    template = Environment(loader=PackageLoader("riskbook.reporting.export"), autoescape=True).get_template(
        "calculator.html"
    )
    return template.render(equation=equation, model=model, simulated=SIMULATION_NOTICE if equation.simulated else "")
