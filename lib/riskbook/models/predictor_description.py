"""A predictor's entry in an equation file. Each range and level is supported by `MIN_REPORTABLE_COUNT` patients or more."""

import re
from math import floor
from typing import Any

import numpy as np
import pandas as pd

from riskbook.cohort.columns import MAX_DISCRETE_VALUES
from riskbook.cohort.disclosure import count_patients, count_patients_by_value, find_supported_range
from riskbook.cohort.labels import Labels, format_level_label
from riskbook.config.study import Label
from riskbook.limits import MIN_REPORTABLE_COUNT
from riskbook.models.equation import Predictor
from riskbook.models.terms import format_decimal, round_significant

_BAND_PATTERN = re.compile(
    r"(?P<below>[<≤]=?|under|below|up to)?[>≥=]* ?(?P<number>[0-9]+(?:\.[0-9]+)?)", re.IGNORECASE
)


def _round_range(low: float, high: float, common_values: pd.Index) -> tuple[float, float]:
    """Round each end outward, unless it is among `common_values`. A range of positive values stays positive."""
    power = int(np.floor(np.log10((high - low) / 2 or abs(high) or 1))) - 1
    step = 5 * 10.0**power
    lower, upper = (np.ceil(round(low / step, 6)) - 1) * step, (np.floor(round(high / step, 6)) + 1) * step
    lower = round(lower, -power)
    if low > 0 >= lower:
        lower = round_significant(low, low, floor, figures=1)
    lower = max(lower, 0) if low >= 0 else lower
    return (low if low in common_values else lower), (high if high in common_values else round(upper, -power))


def _sort_bands(levels: list[str]) -> list[str]:
    """Sort levels such as <=20, 20-50 and >50 by their numbers. Any other levels keep their order."""
    bands = {level: band for level in levels if (band := _BAND_PATTERN.match(level))}
    if len(bands) < len(levels):
        return levels
    return sorted(levels, key=lambda level: (float(bands[level]["number"]), not bands[level]["below"], level[0] == ">"))


def describe_predictor(column: pd.Series, labels: Labels, patient: np.ndarray) -> Predictor:
    """Return the entry for `column`, with every declared level if it is ordinal and otherwise only common levels."""
    name, is_recorded = str(column.name), column.notna().to_numpy()
    label, missing_proportion = labels.get(name, Label()), float(f"{1 - is_recorded.mean():.2g}")
    fields: dict[str, Any] = {"label": label.name, "unit": label.unit, "gaps": missing_proportion or None}
    if count_patients(patient[is_recorded]) < MIN_REPORTABLE_COUNT:
        return Predictor(**fields)
    patient_counts, levels = count_patients_by_value(column, patient), list[str]()
    common = patient_counts[patient_counts >= MIN_REPORTABLE_COUNT]
    is_coded = label.levels and len(common) == len(patient_counts) <= MAX_DISCRETE_VALUES
    if column.dtype != float:
        levels = list(patient_counts.index) if column.cat.ordered else _sort_bands(list(common.index))
        fields["typical"] = common.idxmax() if len(common) else "recorded"
    elif len(common) and (len(patient_counts) <= 2 or is_coded):
        levels, fields["typical"] = list(map(format_decimal, common.index)), format_decimal(common.idxmax())
    elif supported := find_supported_range(column.to_numpy()[is_recorded], patient[is_recorded]):
        median = np.clip(column.quantile(0.5, interpolation="lower"), *supported)
        fields["typical"] = format_decimal(round_significant(median, supported[1] - supported[0]))
        fields["range"] = _round_range(*supported, common.index)
    names = {
        level: display_name for level in levels if (display_name := format_level_label(labels, name, level)) != level
    }
    return Predictor(**fields, levels=levels, names=names)
