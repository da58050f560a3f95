"""The parts of a study's `recode`, `missing` and `derive` that could identify a patient."""

from dataclasses import dataclass, field, replace
from itertools import count

from riskbook.cohort.columns import MISSING_VALUE_CODES
from riskbook.cohort.row_selection import Selection, count_patients_with_value
from riskbook.cohort.transforms import (
    add_raw_columns,
    apply_recodes,
    derive_columns,
    get_raw_name,
    list_compared_levels,
)
from riskbook.config.study import Study
from riskbook.formula.parser import Node
from riskbook.formula.rewriting import format_formula, list_compared_numbers, map_nodes
from riskbook.io.table import NA_VALUES, Table
from riskbook.limits import MIN_REPORTABLE_COUNT
from riskbook.text import is_number


@dataclass(frozen=True)
class PrivateRules:
    """What an equation file must not copy from its study."""

    values: dict[str, set[str]] = field(default_factory=dict)  # by column, its rare values in any rule
    formulas: dict[str, str | None] = field(default_factory=dict)  # with rare levels redacted; None if that cannot be
    redacted_sources: dict[str, set[str]] = field(default_factory=dict)  # by formula, the columns with a redacted level
    replaced: frozenset[str] = frozenset()  # derived columns that the table also has
    row_filters: frozenset[str] = frozenset()  # columns of `exclude_rows` that left out rows before a merge


def is_conventional(value: str) -> bool:
    """Return True for 0 and for codes such as 999, which are no particular patient's value."""
    return is_number(value) and float(value) in (0, *MISSING_VALUE_CODES)


def _find_private_values(as_read: Table, selected: Table, study: Study, min_rare_count: int) -> dict[str, set[str]]:
    def is_rare(table: Table, column: str, value: str) -> bool:
        return (
            value.lower() not in NA_VALUES
            and min_rare_count <= count_patients_with_value(table, column, value, study) < MIN_REPORTABLE_COUNT
        )

    values = {}
    for column in as_read.names:
        codes = [
            code for code in as_read.get_missing_codes(column) if isinstance(code, str) and not is_conventional(code)
        ]
        values[column] = {code for code in codes if is_rare(as_read, column, code)}
    recoded_table = apply_recodes(as_read, study) if study.eligibility_columns else as_read
    outcome_values = [*(study.event or []), *(study.non_event or []), *study.competing]
    listed = [(recoded_table, *rule) for rule in (*study.exclude_rows.items(), *study.include_rows.items())] + [
        (selected, study.outcome, outcome_values)
    ]
    for table, column, column_values in listed:
        texts = [value for value in column_values if isinstance(value, str)]
        values.setdefault(column, set()).update(text for text in texts if is_rare(table, column, text))
    for formula in study.formulas.values():
        for column, number in list_compared_numbers(formula):
            names = (column, get_raw_name(column))
            if not is_conventional(number) and any(
                0 < count_patients_with_value(selected, name, number, study) < MIN_REPORTABLE_COUNT for name in names
            ):
                values.setdefault(column, set()).add(number)
    for column, rule in study.recode.items():
        recoded_name = get_raw_name(column) if column in selected.before_derive else column
        for new_value, old_values in rule.items():
            is_hidden = (
                column not in study.ordinal and not is_number(new_value) and is_rare(selected, recoded_name, new_value)
            )
            texts = [value for value in old_values if isinstance(value, str)]
            private = {text for text in texts if is_hidden or is_rare(as_read, column, text)}
            values.setdefault(column, set()).update(private, [new_value] * is_hidden)
    return values


def _redact_formula(name: str, selected: Table, study: Study) -> tuple[str | None, set[str]]:
    """Return the formula with a placeholder for each rare level, and the columns that those levels belong to."""
    formula, pending, numbers = study.formulas[name], list(study.derive)[list(study.derive).index(name) :], count(1)
    redacted_sources, reviewed = set[str](), set[str]()

    def resolve_name(column: str) -> str:
        return get_raw_name(column) if column in pending else column

    def redact_level(column: str, node: Node) -> Node:
        reviewed.add(node.text)
        is_public = column in study.ordinal or node.text.lower() in NA_VALUES
        if is_public or count_patients_with_value(selected, column, node.text, study) >= MIN_REPORTABLE_COUNT:
            return node
        redacted_sources.add(column)
        return Node("level", f"(withheld {next(numbers)})")

    def redact_comparison(node: Node) -> Node:
        if node.kind != "compare" or sorted(part.kind for part in node.parts) != ["level", "name"]:
            return node
        [(column, _)] = list_compared_levels(node)
        parts = (redact_level(resolve_name(column), part) if part.kind == "level" else part for part in node.parts)
        return replace(node, parts=tuple(parts))

    def redact_results(node: Node) -> Node:
        if node.kind == "if":
            return replace(node, parts=(redact_results(node.parts[0]), node.parts[1], redact_results(node.parts[2])))
        return redact_level(name, node) if node.kind == "level" else node

    redacted = redact_results(map_nodes(formula, redact_comparison))
    unreviewed = {node.text for node in formula.walk() if node.kind == "level"} - reviewed
    columns = list(map(resolve_name, formula.names))
    if study.id in (name, *formula.names) or any(
        0 < count_patients_with_value(selected, column, level, study) < MIN_REPORTABLE_COUNT
        for column in columns
        for level in unreviewed
    ):
        return None, set()
    return study.derive[name] if redacted == formula else format_formula(redacted), redacted_sources - {name}


def find_private_rules(as_read: Table, selection: Selection, study: Study, is_development: bool = True) -> PrivateRules:
    """`as_read` is the table before any rule, and `selection` is the result of them all.

    Unless `is_development`, a value that no patient has is private too, since it may have been rare in development.
    """
    selected = selection.table
    if study.id in study.derive and study.id not in as_read.names and study.id in selected.names:
        as_read = as_read.assign_column(
            study.id, derive_columns(as_read, study, [study.id]).cells[study.id], [], missing=[]
        )
    selected = add_raw_columns(selected)
    redactions = {name: _redact_formula(name, selected, study) for name in study.derive}
    return PrivateRules(
        values=_find_private_values(as_read, selected, study, min_rare_count=int(is_development)),
        formulas={name: text for name, (text, _) in redactions.items()},
        redacted_sources={name: sources for name, (_, sources) in redactions.items()},
        replaced=frozenset(study.derive) & set(as_read.names),
        row_filters=selection.row_filters,
    )
