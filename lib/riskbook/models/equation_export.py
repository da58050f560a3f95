"""An equation that can be shared: it describes its predictors, and discloses no individual patient's value.

A rule that names a rare value is withheld. The file then marks the column, so that a row which the rule might have
changed gets no risk instead of a risk that differs from the study's.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from riskbook.cohort.cohort import Cohort
from riskbook.cohort.disclosure import count_patients_by_value
from riskbook.cohort.labels import Labels
from riskbook.cohort.private_rules import PrivateRules
from riskbook.cohort.transforms import find_source_names, get_raw_name, list_lineage
from riskbook.config.study import ALL_COLUMNS, Label, Range, Study, serialize_values
from riskbook.formula.parser import parse_formula
from riskbook.formula.rewriting import assume_unequal, format_formula, list_compared_numbers
from riskbook.models.equation import Equation, Predictor
from riskbook.models.predictor_description import describe_predictor
from riskbook.text import is_number, make_value_key


def _is_listed(predictor: Predictor, value: str) -> bool:
    if predictor.range and is_number(value):
        return predictor.range[0] <= float(value) <= predictor.range[1]
    return make_value_key(value) in map(make_value_key, predictor.levels)


def _filter_value_rules(
    study: Study, private: PrivateRules, predictors: dict[str, Predictor], columns: list[str]
) -> tuple[dict[str, dict[str, Any]], set[str]]:
    """Return `recode` and `missing` for `columns` without their private values, and the columns that lost one."""
    redacted, general_codes = set[str](), study.missing.get(ALL_COLUMNS, [])
    public_codes = [code for code in general_codes if all(code not in private.values.get(name, ()) for name in columns)]

    def filter_values(column: str, values: list[str | Range], new_value: str = "") -> list[Any]:
        name = get_raw_name(column) if study.is_self_derived(column) else column
        predictor = predictors.get(name, Predictor())
        # The file could not tell that a listed value needs a rule, and it discloses that value anyway.
        hidden = {value for value in private.values.get(column, ()) if not _is_listed(predictor, value)}
        dropped = [value for value in values if value in hidden or new_value in hidden]
        # Text in a numeric column is already an error.
        if any(isinstance(value, Range) or is_number(value) or not predictor.range for value in dropped):
            redacted.add(name)
        return serialize_values([value for value in values if value not in dropped])

    recode, missing = {}, {ALL_COLUMNS: serialize_values(public_codes)}
    for column in columns:
        rule = study.recode.get(column, {})
        recode[column] = {new: kept for new, old in rule.items() if (kept := filter_values(column, old, new))}
        codes = [*(code for code in general_codes if code not in public_codes), *study.missing.get(column, [])]
        missing[column] = filter_values(column, codes)
    return {"recode": recode, "missing": missing}, redacted


def _redact_numbers(study: Study, private: PrivateRules, predictors: dict[str, Predictor]) -> PrivateRules:
    """Remove from the formulas each test for a rare number that the file's ranges and levels would not disclose."""
    formulas, sources = dict(private.formulas), dict(private.redacted_sources)
    for index, (name, text) in enumerate(private.formulas.items()):
        pending, pairs = list(study.derive)[index:], set()
        for column, number in list_compared_numbers(parse_formula(text)) if text else ():
            source = get_raw_name(column) if column in pending else column
            if number in private.values.get(column, ()) and not _is_listed(predictors.get(source, Predictor()), number):
                pairs.add((column, number))
                sources[name] = sources[name] | {source}
        if text and pairs:
            pruned = assume_unequal(parse_formula(text), pairs)
            # The file checks only the columns that a formula still reads.
            formulas[name] = format_formula(pruned) if {column for column, _ in pairs} <= set(pruned.names) else None
    return replace(private, formulas=formulas, redacted_sources=sources)


def _filter_formulas(
    study: Study, private: PrivateRules, predictors: dict[str, Predictor], redacted: set[str]
) -> dict[str, str]:
    """Return the formulas that can be shared: each `redacted` source must have levels or a range to check rows by."""
    checkable = {name for name, predictor in predictors.items() if predictor.levels or predictor.range}
    return {
        name: text
        for name, text in private.formulas.items()
        if text and private.redacted_sources[name] | (redacted & find_source_names(study, [name], False)) <= checkable
    }


def _drop_private(values: list[str | Range] | None, column: str, private: PrivateRules) -> list[Any]:
    return serialize_values([value for value in values or [] if value not in private.values.get(column, ())])


def _get_role_keys(study: Study, private: PrivateRules, has_outcome: bool, can_merge: bool) -> dict[str, Any]:
    """Return the study keys that identify each row's patient and, with `has_outcome`, those that define the outcome."""
    keys = study.model_dump(
        include={"id", "repeats", "order_by", *["outcome", "time", "entry", "weights"] * has_outcome}, exclude_none=True
    )
    for name in ("event", "non_event", "competing") if has_outcome else ():
        keys[name] = _drop_private(getattr(study, name), study.outcome, private)
    return {name: value for name, value in keys.items() if value} | ({} if can_merge else {"repeats": "all"})


def create_shareable_equation(
    equation: Equation,
    columns: pd.DataFrame,
    patient: np.ndarray,
    labels: Labels,
    study: Study,
    private: PrivateRules,
    visit_columns: Collection[str] = (),
    **metadata: Any,
) -> Equation:
    """Return `equation` with its predictors described, and the rules of `study` that disclose no patient's value.

    `columns` has the predictors and their source columns, and `metadata` has the equation file's other keys.
    """
    labels = labels | {name: study.labels.get(name, Label()) for name in study.ordinal}  # with its rare levels named
    names = [name for name in list_lineage(study, equation.used) if name in columns]
    predictors = {name: describe_predictor(columns[name], labels, patient) for name in names}
    private = _redact_numbers(study, private, predictors)
    # Under a merge, any rule can decide which rows make up a patient. Otherwise, they only mark ineligible values.
    is_merged = study.repeats == "merge"
    filters = [name for name in study.eligibility_columns if name != study.id and (is_merged or name in names)]
    targets = [*equation.used, *study.outcome_columns, *study.design_columns, *filters]
    _, redacted = _filter_value_rules(study, private, predictors, study.list_source_columns(targets))
    shared = study.model_copy(update={"derive": _filter_formulas(study, private, predictors, redacted)})
    needed = shared.list_source_columns(targets)
    rules, redacted = _filter_value_rules(study, private, predictors, needed)
    rules["derive"] = {name: text for name, text in shared.derive.items() if name in needed}
    redacted = redacted.union(*(private.redacted_sources[name] for name in rules["derive"]))
    for name in find_source_names(shared, equation.used) & set(predictors):
        # A formula gave a rare level its own result, which the file cannot tell from an unseen level's.
        if (
            predictors[name].levels
            and len(predictors[name].levels) < count_patients_by_value(columns[name], patient).gt(0).sum()
        ):
            redacted.add(name)
    unavailable = private.replaced & set(needed) - set(shared.derive)

    filters = [name for name in filters if name in shared.derive or name not in study.derive]
    rules["exclude_rows"] = {name: _drop_private(study.exclude_rows.get(name), name, private) for name in filters}
    # Without one of its values, a rule under include_rows would mark eligible patients as ineligible.
    rules["include_rows"] = {
        name: serialize_values(values)
        for name, values in study.include_rows.items()
        if name in filters and len(_drop_private(values, name, private)) == len(values)
    }
    complete_filters = {
        name
        for name in filters
        if len(rules["exclude_rows"][name]) == len(study.exclude_rows.get(name, []))
        and (name in rules["include_rows"] or name not in study.include_rows)
        and not redacted & set(list_lineage(study, [name])) - set(names)
    }

    def annotate_predictor(name: str) -> Predictor:
        is_checkable = predictors[name].levels or predictors[name].range
        withheld = "values" if is_checkable and name not in unavailable else "formula"
        has_raw = shared.is_self_derived(name) and get_raw_name(name) in predictors
        return predictors[name].model_copy(
            update={
                "withheld": withheld if name in redacted | unavailable else None,
                "raw": annotate_predictor(get_raw_name(name)) if has_raw else None,
                "joined": equation.predictors.get(name, Predictor()).joined,
            }
        )

    missing_counts = columns[equation.used].isna().sum(axis=1)
    rules = {kind: {name: rule for name, rule in by_column.items() if rule} for kind, by_column in rules.items()}
    has_outcome = not unavailable & set(shared.list_source_columns(study.outcome_columns))
    return Equation(
        **metadata,
        study=_get_role_keys(study, private, has_outcome, can_merge=private.row_filters <= complete_filters)
        | {kind: rule for kind, rule in rules.items() if rule},
        most_gaps=int(missing_counts[missing_counts < len(equation.used)].to_numpy().max(initial=0)),
        unseen_levels="missing",
        visit_columns=[name for name in visit_columns if name in complete_filters],
        predictors={
            name: annotate_predictor(name) for name in shared.list_source_columns(equation.used) if name in predictors
        },
        terms=equation.terms,
        risk=equation.risk,
        missing_data=equation.missing_data,
        risk_at=equation.risk_at,
        baseline_hazard=equation.baseline_hazard,
        interval=equation.interval,
    )


def export_equation(equation: Equation, cohort: Cohort, **metadata: Any) -> Equation:
    """Call `create_shareable_equation` with the columns, rules and event of `cohort`, the development cohort."""
    study, horizon = cohort.study, cohort.follow_up.horizon if cohort.follow_up else None
    return create_shareable_equation(
        equation,
        cohort.predictors.join(cohort.sources),
        cohort.patient,
        cohort.labels,
        study,
        cohort.private_rules,
        cohort.conventions.visit_columns,
        title=study.title,
        predicts=cohort.predicts,
        horizon=horizon and horizon.time,
        time_unit=horizon and horizon.unit,
        simulated=study.simulated,
        **metadata,
    )
