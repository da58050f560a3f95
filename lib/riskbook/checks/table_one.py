"""Table 1: summaries of the predictors by group, none of which is a single patient's value."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from riskbook.checks.cell_masking import mask_small_cells
from riskbook.cohort.cohort import Cohort
from riskbook.cohort.disclosure import count_patients, count_patients_by_value
from riskbook.cohort.labels import find_rare_levels, redact_rare_levels
from riskbook.limits import MAX_UNPOOLED_LEVELS, MIN_REPORTABLE_COUNT
from riskbook.text import format_rounded_number, make_value_key, normalize_number

MASKED = "masked"
MAX_CENTRE_COLUMNS = 5


def build_table_one(
    cohort: Cohort,
    groups: pd.Series,
    patient: np.ndarray | None = None,
    overall: bool = False,
    missing_rows: bool = False,
) -> pd.DataFrame:
    """Return the median [IQR], or n (% of non-missing), in each group.

    `groups` has a value for each row. `patient` replaces `cohort.patient` in deciding whether a group has enough
    patients for a median. `overall` adds a column for all rows. It also merges any group of under five patients with
    the largest, and masks a group's counts of under five patients, with those that would reveal them by subtraction.
    `missing_rows`, with `overall`, adds a row that counts each incomplete predictor's missing values in each group.
    """
    cohort = _categorize_coded_numbers(cohort)
    patient = cohort.patient if patient is None else patient
    groups = pd.Series(groups).set_axis(cohort.predictors.index)
    groups = _merge_small_groups(groups.astype("category"), patient) if overall else groups
    predictors = pd.DataFrame(
        {name: _pool_rare_levels(column, cohort.patient) for name, column in cohort.predictors.items()}
    )
    rows_by_group = {f"{group} (n = {len(rows):,})": rows for group, rows in predictors.groupby(groups, observed=True)}
    table = []
    for name, column in predictors.items():
        missing_text = _format_count(column.isna().sum(), len(column)) if column.hasnans else "0"
        masked = _find_masked_cells(column, groups, patient) if overall else set()
        for line, (label, level) in enumerate(_iterate_row_labels(cohort, name, column)):
            cells = [_format_summary(column.dropna(), level, patient)] if overall else []
            cells += [
                MASKED if (level, index) in masked else _format_summary(rows[name].dropna(), level, patient)
                for index, rows in enumerate(rows_by_group.values())
            ]
            table.append([cohort.get_label(name), label, *cells, "" if line else missing_text])
        if missing_rows and column.hasnans:
            table.append(
                [cohort.get_label(name), "missing", missing_text, *_format_missing_counts(column, groups, patient), ""]
            )
    headings = [*[f"Overall (n = {len(predictors):,})"] * overall, *rows_by_group]
    return pd.DataFrame(table, columns=["Predictor", "Level", *headings, "Missing"])


def build_centre_table(cohort: Cohort) -> pd.DataFrame:
    """Return Table 1 by centre, or an empty frame without centres. The smallest centres share the last column."""
    if cohort.centre is None:
        return pd.DataFrame()
    sizes = count_patients_by_value(cohort.centre, cohort.patient).sort_values(ascending=False, kind="stable")
    sizes, centre = sizes[sizes > 0], cohort.centre
    if len(sizes) > MAX_CENTRE_COLUMNS or sizes.min() < MIN_REPORTABLE_COUNT:
        named_count = min(MAX_CENTRE_COLUMNS - 1, (sizes >= MIN_REPORTABLE_COUNT).sum())
        while named_count and sizes.iloc[named_count:].sum() < MIN_REPORTABLE_COUNT:
            named_count -= 1
        pool = f"{len(sizes) - named_count:,} other centres"
        centre = centre.cat.set_categories([*sizes.index[:named_count], pool]).fillna(pool)
    return build_table_one(cohort, centre, overall=True, missing_rows=True)


def _categorize_coded_numbers(cohort: Cohort) -> Cohort:
    """Convert to a category each number, other than a 0/1 flag, that has two values or a label for every value."""
    converted = {}
    for name, column in cohort.predictors.items():
        if column.dtype != float or is_binary(column):
            continue
        codes = set(map(make_value_key, cohort.labels[name].levels)) if name in cohort.labels else set()
        if (value_count := column.nunique()) == 2 or value_count <= len(codes):
            levels = {value: normalize_number(str(value)) for value in sorted(column.dropna().unique())}
            if value_count == 2 or codes.issuperset(map(make_value_key, levels.values())):
                converted[name] = column.map(levels).astype(pd.CategoricalDtype(list(levels.values())))
    labels = redact_rare_levels(cohort.labels, converted.items(), cohort.patient)
    return replace(cohort, predictors=cohort.predictors.assign(**converted), labels=labels)


def _format_missing_counts(column: pd.Series, groups: pd.Series, patient: np.ndarray) -> list[str]:
    """Return n (%) missing in each group, masked like any other count."""
    is_missing = column.isna().astype(float)
    masked = _find_masked_cells(is_missing, groups, patient)
    return [
        MASKED if (1, index) in masked else _format_summary(rows, 1, patient)
        for index, (_, rows) in enumerate(is_missing.groupby(groups, observed=True))
    ]


def _merge_small_groups(groups: pd.Series, patient: np.ndarray) -> pd.Series:
    """Merge each group with too few patients to describe into the largest group."""
    sizes = count_patients_by_value(groups, patient)
    merged = list(dict.fromkeys([sizes.idxmax(), *sizes.index[sizes.between(1, MIN_REPORTABLE_COUNT - 1)]]))
    groups = groups.mask(groups.isin(merged), merged[0]).cat.remove_unused_categories()
    return groups.cat.rename_categories({merged[0]: " or ".join(map(str, merged))})


def _find_masked_cells(column: pd.Series, groups: pd.Series, patient: np.ndarray) -> set[tuple[str | float, int]]:
    """Return the (level, group index) of each count to withhold. A binary column's unprinted 0 counts as a level."""
    if column.dtype == float and not is_binary(column):
        return set()
    levels = column.astype("category")
    counts = pd.DataFrame(
        {
            group: count_patients_by_value(rows, patient[rows.index])
            for group, rows in levels.groupby(groups, observed=True)
        }
    )
    return {(counts.index[row], int(index)) for row, index in np.argwhere(mask_small_cells(counts.to_numpy()))}


def _pool_rare_levels(column: pd.Series, patient: np.ndarray) -> pd.Series:
    """Pool the rare levels, and those beyond the maximum number of levels, into one."""
    if column.dtype == float or column.cat.ordered:
        return column
    has_too_many = len(column.cat.categories) > MAX_UNPOOLED_LEVELS + 1
    rare = {
        *find_rare_levels(column, patient),
        *(column.value_counts().index[MAX_UNPOOLED_LEVELS:] if has_too_many else ()),
    }
    if len(rare) < 2:
        return column
    common = [level for level in column.cat.categories if level not in rare]
    pool = f"({len(rare):,} rarer levels)"
    return column.cat.add_categories(pool).mask(column.isin(rare), pool).cat.set_categories([*common, pool])


def is_binary(column: pd.Series) -> bool:
    return column.dtype == float and bool(column.dropna().isin([0, 1]).all())


def _iterate_row_labels(cohort: Cohort, name: str, column: pd.Series) -> Iterator[tuple[str, str | float | None]]:
    if column.dtype != float:
        yield from ((cohort.get_level_label(name, level), level) for level in column.cat.categories)
    elif is_binary(column):
        yield cohort.get_level_label(name, 1), 1
    else:
        yield "median [IQR]", None


def _format_summary(recorded: pd.Series, level: str | float | None, patient: np.ndarray) -> str:
    if level is not None:
        return _format_count((recorded == level).sum(), len(recorded)) if len(recorded) else "none recorded"
    if count_patients(patient[recorded.index]) < MIN_REPORTABLE_COUNT:
        return "too few"
    low, median, high = map(format_rounded_number, recorded.quantile([0.25, 0.5, 0.75]))
    return f"{median} [{low}, {high}]"


def _format_count(count: int, total: int) -> str:
    return f"{count:,} ({count / total:.1%})"
