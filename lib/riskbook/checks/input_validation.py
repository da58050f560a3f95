"""Validate new rows against a model's development data before they are scored."""

from collections.abc import Collection
from dataclasses import dataclass
from shlex import quote

import numpy as np
import pandas as pd

from riskbook.checks.drift import check_code_count, check_distribution, check_equation_file, get_table_name, mark_codes
from riskbook.checks.unseen_levels import get_declared_levels, get_observed_levels, mark_unlisted
from riskbook.cohort.new_data import Development, NewTable, read_predictors
from riskbook.cohort.schema import Column, Schema
from riskbook.cohort.transforms import add_raw_columns, find_source_names, get_raw_name, list_lineage
from riskbook.config.study import Study
from riskbook.errors import Fix, UserError, suggest_name
from riskbook.formula.rewriting import find_value_names
from riskbook.io.numbers import has_limit_sign
from riskbook.io.table import Table
from riskbook.text import join_messages

MIN_MISSINGNESS_SHIFT = 0.2  # in the proportion missing
MIN_ROWS = 5
SHIFT_SIGNIFICANCE_LEVEL = 1e-4


@dataclass(frozen=True)
class ValidatedInput:
    """The result of validating a table. Each frame has one row for each of the table's."""

    X: pd.DataFrame
    is_mostly_blank: np.ndarray
    columns: pd.DataFrame  # the predictors, and any that they are derived from
    unfamiliar: pd.DataFrame  # which of their cells hold an unseen level or are out of range
    codes: pd.DataFrame  # the cells that held a code for unknown, and are now missing
    at_a_limit: pd.DataFrame
    unseen: pd.DataFrame  # levels that are treated as missing
    joined: pd.DataFrame  # ordinal levels that take a neighbour's coefficient
    rejected: pd.DataFrame  # values that leave their row without a risk

    @property
    def scorable(self) -> np.ndarray:
        return ~self.is_mostly_blank & ~self.rejected.any(axis=1).to_numpy()

    @property
    def model_input(self) -> pd.DataFrame:
        """`X` with its unseen levels missing. Every scoring path uses the `scorable` rows of this."""
        return _mask_columns(self.X, {name: cells for name, cells in self.unseen.items() if name in self.X})


def _mask_columns(frame: pd.DataFrame, masks: dict[str, pd.Series]) -> pd.DataFrame:
    return frame.assign(**{name: frame[name].mask(cells) for name, cells in masks.items() if cells.any()})


def mark_single_cell_rows(table: Table, study: Study, predictors: Collection[str]) -> pd.Series:
    """Mark rows with a single cell, such as a footnote or an id, which must not reach formulas or type inference."""
    is_filled = table.cells != ""
    inputs = [name for name in study.list_source_columns(predictors) if name in table.names]
    is_possible_patient = is_filled[inputs].any(axis=1) & (len(inputs) < 3)
    return (is_filled.sum(axis=1) <= 1) & ~is_possible_patient


def mark_unfamiliar_values(X: pd.DataFrame, known: dict[str, Column]) -> pd.DataFrame:
    """Mark the cells with a level that development never had, or a number outside its range."""

    def mark_unfamiliar_cells(column: pd.Series, reference: Column) -> pd.Series:
        if reference.numbers is None:
            return column.notna() & ~column.isin(reference.seen.index) & (not reference.takes_anything)
        low, high = reference.numbers.low, reference.numbers.high
        tolerance = 1e-7 * max(abs(low), abs(high))  # single precision
        return column.notna() & ~column.between(low - tolerance, high + tolerance)

    return pd.DataFrame({name: mark_unfamiliar_cells(X[name], reference) for name, reference in known.items()})


def validate_input(table: Table, new: NewTable, development: Development, accepted: Collection[str]) -> ValidatedInput:
    """Convert the predictors of `table`, and raise for a column that is inconsistent with development and not
    `accepted`.
    """
    schema, study, table = development.schema, new.study, add_raw_columns(table)
    predictors = list(schema.predictors)
    # Under another formula, a column's raw values need not be like development's.
    overridden = {get_raw_name(name) for name in new.user_keys.get("derive", {})}
    available = set(list_lineage(study, predictors)) & set(table.names) - overridden
    known = {name: reference for name, reference in schema.columns.items() if name in available}
    lineage = {name: set(list_lineage(study, [name])) for name in known}
    accepted_names = {*accepted, *map(get_raw_name, accepted)}
    checked = [name for name in known if not lineage[name] & accepted_names]
    typed_columns = read_predictors(table, known, new)

    def to_frame(masks: dict[str, pd.Series]) -> pd.DataFrame:
        return pd.DataFrame(masks, typed_columns.index, dtype=bool)

    def mask_dependants(frame: pd.DataFrame, cells: pd.DataFrame, include_self: bool) -> pd.DataFrame:
        marked = set(cells.columns[cells.any()])
        sources = {name: (lineage[name] if include_self else lineage[name] - {name}) & marked for name in known}
        return _mask_columns(frame, {name: cells[list(names)].any(axis=1) for name, names in sources.items() if names})

    numeric = [name for name, reference in known.items() if reference.is_number]
    described = known | {
        name: reference for name, reference in development.declared.items() if name in numeric and reference.numbers
    }
    codes = to_frame(
        {name: mark_codes(table, typed_columns[name], described[name]) for name in numeric if name in checked}
    )
    columns = mask_dependants(typed_columns, codes, include_self=True)
    max_missing = max(len(predictors) / 2, schema.most_gaps)
    is_mostly_blank, is_unfamiliar = (
        columns[predictors].isna().sum(axis=1) > max_missing,
        mark_unfamiliar_values(columns, known),
    )

    errors = check_equation_file(table, new, development, available - accepted_names)
    for name in (name for name in checked if not lineage[name] & set(errors)):
        error = (
            check_code_count(typed_columns[name], known[name], codes[name], new, bool(schema.rows))
            if name in codes
            else None
        )
        if error := error or check_distribution(
            columns[name][~is_mostly_blank], known[name], is_unfamiliar[name][~is_mostly_blank], new
        ):
            errors[name] = error
    if errors:
        raise UserError(
            f"{join_messages([cause for cause, _ in errors.values()])} The model's risks would be wrong, so "
            "nothing was scored.",
            AcceptFix(
                [get_table_name(name, study) for name in errors], "If the values do mean what they meant in development"
            ),
            next(iter(errors.values()))[1],
        )

    discrete = columns[[name for name in known if name in checked or name not in numeric]]
    in_predictors, in_sources = map(to_frame, _mark_unseen_levels(discrete, study, development))
    unseen = to_frame({name: in_predictors.get(name, False) | in_sources.get(name, False) for name in discrete})
    columns = mask_dependants(columns, in_sources, include_self=False)
    is_missing = columns[predictors].isna() | in_predictors.reindex(columns=predictors, fill_value=False)
    is_rejected = (is_missing.sum(axis=1) > max_missing) | (not development.imputes_unseen_levels)
    rejected = {name: cells & is_rejected for name, cells in unseen.items()}
    rejected |= {
        name: is_unfamiliar[name] | unseen[name] for name in discrete if development.withheld.get(name) == "values"
    }
    for name in codes if schema.rows else ():
        # An equation's range omits the most extreme patients, so development may have had this value as an amount.
        is_ambiguous = (
            codes[name] & ~mark_codes(table, typed_columns[name], known[name]) if codes[name].any() else False
        )
        rejected[name] = rejected.get(name, False) | is_ambiguous
    return ValidatedInput(
        X=columns[predictors],
        is_mostly_blank=is_mostly_blank.to_numpy(),
        columns=columns,
        unfamiliar=is_unfamiliar,
        codes=codes,
        at_a_limit=to_frame({name: has_limit_sign(table.get_values(name)).to_numpy() for name in numeric}),
        unseen=unseen,
        joined=to_frame({name: columns[name].isin(levels) for name, levels in development.joined.items()}),
        rejected=to_frame(rejected),
    )


def _mark_unseen_levels(
    columns: pd.DataFrame, study: Study, development: Development
) -> tuple[dict[str, pd.Series], dict[str, pd.Series]]:
    """Mark the levels that the model has no coefficient for, and then those that its `derive` formulas had no rows for."""
    schema = development.schema
    model_names = find_value_names(development.formulas) if development.formulas else set(schema.predictors)
    source_names = find_source_names(study, schema.predictors)
    in_predictors, in_sources = {}, {}
    for name, values in columns.items():
        reference, declared = schema.columns[name], development.declared.get(name)
        listed = get_declared_levels(declared) if declared and declared.is_number == reference.is_number else []
        observed = get_observed_levels(reference) if schema.rows else []
        if name in model_names and name in schema.predictors:
            in_predictors[name] = mark_unlisted(values, listed if declared else observed)
        if name in source_names:
            bounds = [reference.numbers.low, reference.numbers.high] if listed and reference.numbers else []
            in_sources[name] = mark_unlisted(values, [*listed, *observed, *bounds])
    return in_predictors, in_sources


def check_accepted_names(accepted: Collection[str], names: list[str]) -> None:
    for name in set(accepted) - set(names):
        raise UserError(f"--accept names '{name}', which the model does not use.", suggest_name(name, names).strip())


class AcceptFix(Fix):
    """The `--accept` fix, which only `predict` and `validate` offer."""

    def __init__(self, names: Collection[str], condition: str) -> None:
        super().__init__(f"{condition}, add {' '.join(f'--accept {quote(name)}' for name in names)}.")


def _compute_binomial_tail(count: int, rows: int, proportion: float) -> float:
    """Return the one-sided binomial probability of a count at least as extreme as `count` in `rows` trials."""
    from scipy.special import bdtr, bdtrc

    return min(bdtr(count, rows, proportion), bdtrc(count - 1, rows, proportion))


def check_missingness_shift(shifted: dict[str, str], accepted: Collection[str]) -> None:
    """Raise UserError if `shifted`, from `describe_missingness_shifts`, has a column that is not `accepted`."""
    if causes := {name: cause for name, cause in shifted.items() if name not in accepted}:
        raise UserError(
            f"{join_messages(list(causes.values()))} The predicted risks would be biased, so nothing was scored.",
            "If these patients' outcomes are known, `riskbook validate` measures the bias and recalibrates the model.",
            AcceptFix(causes, "To score them anyway"),
        )


def describe_missingness_shifts(X: pd.DataFrame, schema: Schema, proportions: dict[str, float]) -> dict[str, str]:
    """Return a sentence for each predictor whose missingness was informative in development and has changed in
    frequency.

    `proportions` replace those of development, for a model that was recalibrated in another cohort.
    """
    sentences = {}
    for name, column in schema.predictors.items():
        if column.rates_by_gap is None or len(X) < MIN_ROWS:
            continue
        expected, missing_count = proportions.get(name, column.gap_share), X[name].isna().sum()
        if (
            abs(missing_count - expected * len(X)) >= MIN_MISSINGNESS_SHIFT * len(X)
            and _compute_binomial_tail(missing_count, len(X), expected) < SHIFT_SIGNIFICANCE_LEVEL
        ):
            rate_if_missing, rate_if_recorded = column.rates_by_gap
            sentences[name] = (
                f"'{name}' is missing in {missing_count / len(X):.0%} of these rows, "
                f"against {expected:.0%} where the model was made, "
                f"and its gaps carried risk: {rate_if_missing:.0%} had the event with one, "
                f"and {rate_if_recorded:.0%} without."
            )
    return sentences
