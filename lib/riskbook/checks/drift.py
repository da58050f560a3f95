"""Compare one new column with its development summary. Each failed check returns a cause and a fix."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from riskbook.checks.missing_codes import find_labelled_codes
from riskbook.checks.units import MIN_SCALE_RATIO, MIN_Z_SCORE, is_different_unit, is_far_from_typical
from riskbook.checks.unseen_levels import check_level_coding, get_declared_levels
from riskbook.cohort.columns import MISSING_VALUE_CODES
from riskbook.cohort.new_data import Development, NewTable
from riskbook.cohort.schema import QUANTILES, Column, Numbers
from riskbook.cohort.transforms import get_raw_name
from riskbook.config.study import Study
from riskbook.errors import Fix
from riskbook.formula.parser import Node, parse_formula, quote_column_name
from riskbook.formula.rewriting import format_formula, map_nodes
from riskbook.io.table import Table
from riskbook.limits import MIN_REPORTABLE_COUNT
from riskbook.text import format_rounded_number, pluralize_noun, quote_names

MIN_UNFAMILIAR_ROWS = 3  # under this many rows, only an implausible value raises
IMPLAUSIBLE_RANGE_WIDTHS = 3  # widths of the development range, beyond its end
MAX_CODE_PROPORTION = 0.1
SIGNIFICANCE_LEVEL = 0.001


def check_equation_file(
    table: Table, new: NewTable, development: Development, names: Collection[str]
) -> dict[str, tuple[str, Fix]]:
    """Check columns `names` against an equation's units, its withheld formulas and, if it lists no levels, its own."""
    errors = {}
    if not development.imputes_unseen_levels:
        derivations = [formula for name, formula in new.study.formulas.items() if name in names]
        for name in sorted(names):
            # A replaced column's derived values are the equation's input, and its raw values are its own formula's.
            is_replaced = name in table.before_derive
            checks = [(table, name, [*development.formulas, *derivations * (not is_replaced)])]
            checks += [(table.before_derive[name], get_raw_name(name), derivations)] if is_replaced else []
            for source, declared_name, formulas in checks:
                is_listed = get_declared_levels(development.declared.get(declared_name))
                if not is_listed and (error := check_level_coding(source, name, formulas, new)):
                    errors[name] = error
    for name in (name for name in development.units if name in names):
        unit = new.study.labels[name].unit if name in new.user_keys.get("labels", {}) else None
        if is_different_unit(unit, development.units[name]):
            cause = f"'{name}' is labelled as {unit}, and the equation takes {development.units[name]}."
            errors[name] = (
                cause,
                _suggest_conversion(name, new, "Otherwise convert it, and change its unit under labels"),
            )
        elif development.withheld.get(name) == "formula" and name not in new.user_keys.get("derive", {}):
            cause = f"The study changed '{name}' by a formula that could identify patients, so the file omits it."
            errors[name] = cause, new.suggest_keys("Otherwise give that formula", derive={name: "FORMULA"})
    return errors


def get_table_name(name: str, study: Study) -> str:
    return next((column for column in study.derive if get_raw_name(column) == name), name)


def _suggest_conversion(name: str, new: NewTable, message: str) -> Fix:
    """A study file's formula replaces the model's for the same column, so the suggestion includes the model's."""
    name = get_table_name(name, new.study)
    source = next((column for column in new.study.list_source_columns([name]) if column in new.table.names), name)
    formula = scaled = parse_formula(f"{quote_column_name(source)} * FACTOR")
    if new.study.is_self_derived(source):
        formula = map_nodes(new.study.formulas[source], lambda node: scaled if node == Node("name", source) else node)
    return new.suggest_keys(message, derive={source: format_formula(formula)})


def list_likely_codes(reference: Column) -> list[float]:
    """Return the codes such as 999 that lie far outside a column's range."""
    low, high = (reference.numbers.low, reference.numbers.high) if reference.numbers else (np.nan, np.nan)
    return [
        code
        for code in MISSING_VALUE_CODES
        if code > max(2 * high, high + 2) or code < 0 <= low or code < 2 * low - abs(high)
    ]


def mark_codes(table: Table, column: pd.Series, reference: Column) -> pd.Series:
    """Mark the cells with a code such as 999 far outside the development range, or that the file labels as a code."""
    labels = table.value_labels.get(str(column.name), {})
    # Where every value is labelled, they are this column's codes in development too.
    labelled = (
        find_labelled_codes(column, labels) if labels and reference.numbers and reference.numbers.distinct > 2 else {}
    )
    return column.isin(
        [*list_likely_codes(reference), *(float(code) for code in labelled if float(code) not in reference.seen.index)]
    )


def check_code_count(
    column: pd.Series, reference: Column, is_code: pd.Series, new: NewTable, has_counts: bool
) -> tuple[str, Fix] | None:
    """Return an error if codes are frequent, unlike in development. A single 999 near the range may be a real value."""
    recorded, counts = (
        column.count(),
        column[column.isin(MISSING_VALUE_CODES) & ~column.isin(reference.seen.index)].value_counts(),
    )
    if reference.numbers and not has_counts:
        # An equation file does not say which values were common, so a 9 or 98 within its range, or a bound, is accepted.
        low, high, values = reference.numbers.low, reference.numbers.high, counts.index.to_series()
        counts = counts[~(values.between(low, high) & ((values.abs() < 100) | values.isin([low, high])))]
    coded = column[
        is_code | column.isin(counts.index[counts > max(MIN_UNFAMILIAR_ROWS, MAX_CODE_PROPORTION * recorded)])
    ]
    if len(coded) < MIN_UNFAMILIAR_ROWS or len(coded) <= MAX_CODE_PROPORTION * recorded:
        return None
    codes = [f"{code:g}" for code in sorted(coded.unique())]
    count_text = f"in {len(coded):,} of {pluralize_noun(recorded, 'row')}"
    cause = f"'{coded.name}' is {' or '.join(codes)} {count_text}, which looks like a code for unknown."
    return cause, new.suggest_keys(
        "If that means unknown, say so", missing={get_table_name(str(coded.name), new.study): codes}
    )


def check_distribution(
    column: pd.Series, reference: Column, is_unfamiliar: pd.Series, new: NewTable
) -> tuple[str, Fix] | None:
    name, recorded, numbers = str(column.name), column.dropna(), reference.numbers
    if recorded.empty or not (reference.recorded or reference.has_declared_typical):
        return None
    unfamiliar, is_coded = column[is_unfamiliar], numbers is None or numbers.is_coded
    is_mostly_unfamiliar = len(unfamiliar) * 2 > len(recorded) and len(unfamiliar) >= MIN_UNFAMILIAR_ROWS
    if numbers:
        is_mostly_unfamiliar |= int(_mark_implausible(unfamiliar, numbers).sum()) * 2 > len(recorded)
    count_text = f"in {len(unfamiliar):,} of {pluralize_noun(len(recorded), 'row')}"
    if is_coded and (is_mostly_unfamiliar or _has_shifted_coding(unfamiliar, recorded, reference)):
        displayed = (
            unfamiliar.value_counts().loc[lambda counts: counts > 0],
            reference.seen[reference.seen >= MIN_REPORTABLE_COUNT],
        )
        new_values, known_values = ([f"{item:g}" if numbers else item for item in counts.index] for counts in displayed)
        cause = (
            f"'{name}' holds {quote_names(new_values, 5)} {count_text}, "
            f"where development had {quote_names(known_values, 8) or 'other levels'}."
        )
        return cause, new.suggest_keys(
            "Otherwise say which value is which",
            recode={get_table_name(name, new.study): {"ITS_NAME_IN_DEVELOPMENT": new_values[:1]}},
        )
    if not reference.is_number or not (
        is_mostly_unfamiliar
        or is_far_from_typical(recorded, reference)
        or (numbers and _has_different_scale(recorded, numbers))
    ):
        return None
    development_median = numbers.median if numbers else float(reference.typical or 0)
    cause = (
        f"'{name}' has a median of {format_rounded_number(recorded.median())}, against "
        f"{format_rounded_number(development_median)} in development"
        + f", and is outside the range seen there {count_text}"
        * is_mostly_unfamiliar
    )
    return f"{cause}.", _suggest_conversion(name, new, "If it is in other units, convert it")


def _mark_implausible(unfamiliar: pd.Series, reference: Numbers) -> pd.Series:
    """Mark the values that are impossible on the development scale. A binary column allows only its two values."""
    low, high = reference.low, reference.high
    margin = 0 if reference.distinct == 2 and high - low == 1 else IMPLAUSIBLE_RANGE_WIDTHS * (high - low)
    return ~unfamiliar.between(low - margin, high + margin) | ((unfamiliar > 0) & (unfamiliar * 10 < low))


def _has_shifted_coding(unfamiliar: pd.Series, recorded: pd.Series, reference: Column) -> bool:
    """Return True if new values have replaced a frequent one, as when 0/1 becomes 1/2 and few rows are 2."""
    proportions = reference.seen / reference.recorded
    absent_proportion = proportions[~proportions.index.isin(recorded.unique())].sum()
    is_shift = len(unfamiliar) >= max(MIN_UNFAMILIAR_ROWS, absent_proportion * len(recorded) / 3)
    if reference.numbers:
        is_shift |= unfamiliar.isin([reference.numbers.low - 1, reference.numbers.high + 1]).any()
    return bool(
        len(unfamiliar)
        and is_shift
        and absent_proportion >= 0.05
        and (1 - absent_proportion) ** len(recorded) < SIGNIFICANCE_LEVEL
    )


def _has_different_scale(recorded: pd.Series, reference: Numbers) -> bool:
    """Detect a skewed measurement in other units, which can stay within the range and cluster at one end of it."""
    recorded, quantiles = recorded[recorded > 0], np.array(reference.centiles)
    if len(recorded) < 5 or not len(quantiles):
        return False
    # Interpolate in both directions, so that tied values get their mid-rank.
    ranks = (np.interp(recorded, quantiles, QUANTILES) + np.interp(-recorded, -quantiles[::-1], QUANTILES[::-1])) / 2
    z_score = abs(ranks.mean() - 0.5) / np.sqrt((1 / len(recorded) + 1 / reference.positives) / 12)
    ratio = recorded.median() / np.interp(0.5, QUANTILES, quantiles)
    return bool(
        z_score > MIN_Z_SCORE and (max(ratio, 1 / ratio) >= MIN_SCALE_RATIO or abs(np.median(ranks) - 0.5) > 0.49)
    )
